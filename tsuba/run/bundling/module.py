"""One module's host code and kernels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypedDict

from tsuba.build.model import Request
from tsuba.build.passes import compile_units
from tsuba.build.unit import Unit
from tsuba.check import check_package
from tsuba.check.host import rewrite
from tsuba.check.host.edits import Edit
from tsuba.check.result import PlansAlone
from tsuba.check.sites import KernelSites
from tsuba.diagnostics import CompileError, Report
from tsuba.diagnostics.internal import Contained
from tsuba.limits import deep_recursion
from tsuba.manifest import Export, Manifest
from tsuba.parse import tree
from tsuba.resolve import Binding, External, Module, Program
from tsuba.resolve.reach import Outlets, Sight
from tsuba.run.bundling.changes import outlets_of
from tsuba.run.bundling.traces import keep_regions, trace
from tsuba.run.deferred import with_orders
from tsuba.run.kernels import Compiled, described, exported_at, members_after, only_requested
from tsuba.toolchain.cache import Cache
from tsuba.workspace import SHIPPED, Inputs, Workspace
from tsuba.workspace.layout import list_sources

_ONLY_IN_RUNS = ("@tsuba/std/simd", "@tsuba/tensor", "@tsuba/tch")


class Script(TypedDict):
    text: str
    """TypeScript, which ends in a source map if it was edited."""
    name: str
    sites: list[str]
    """The calls that it traces."""
    builds: list[dict[str, object]]
    awaits: bool
    """Whether it calls `__tsubaKeep`."""
    passesOn: bool
    """Whether its importers can make kernels through it."""
    outlets: Outlets


def compile_module(
    workspace: Workspace, file: Path, request: Request, defers: bool, sight: Sight, report: Report
) -> tuple[Script | None, Inputs]:
    """None after an error. The inputs are known even then.

    With `defers`, a kernel that a routine of the library may launch is compiled only when a call needs it. A module
    that makes no kernel is read with `sight.only` alone, as it may import the whole of a large program.
    """
    if sight.only is not None and not _makes_kernels(workspace, file, sight):
        script, inputs = _compile(workspace, file, request, defers, sight, found := Report())
        if script:  # An error may be for lack of the other files.
            report.extend(found)
            return script, inputs
    return _compile(workspace, file, request, defers, sight._replace(only=None), report)


def _makes_kernels(workspace: Workspace, file: Path, sight: Sight) -> bool:
    program = Program(workspace, Report())
    program.only, program.redirects = sight
    modules = program.load_files([file])
    return any(program.module_of(call) in modules for call in KernelSites(program).calls)


def _compile(
    workspace: Workspace, file: Path, request: Request, defers: bool, sight: Sight, report: Report
) -> tuple[Script | None, Inputs]:
    loaded: list[tuple[Program, Module]] = []

    def load(program: Program) -> list[Module]:
        program.only, program.redirects = sight
        loaded.extend((program, module) for module in program.load_files([file]))
        for _, module in loaded:
            _refuse_native_modules(program, module)
        return [module for _, module in loaded]

    unit = Unit(file.name, workspace, load)
    for output in compile_units([unit], request, report):
        program, module = loaded[0]
        with Contained(report), deep_recursion():
            sites = KernelSites(program)
            _check_changed_constants(sites, module, request, report)
            own = only_requested(output.manifest, output.files, request)
            builds = [described([own])] if any(_origins(own.manifest)) else []
            for holder, paths in _library_uses(sites, module).items():
                parts = _library_build(workspace, holder, sorted(paths), request, defers, unit.inputs, report)
                if parts and defers:
                    builds.append(
                        with_orders(holder.module.package, parts, [holder.module.source.name], workspace, [request])
                    )
                elif parts:
                    builds.append(described(parts))
            if report.failed:
                break
            awaits = list(keep_regions(module)) if request.device == "webgpu" else []
            return _script(sites, module, set(_origins(own.manifest)), builds, awaits), unit.inputs
    return None, unit.inputs


def shipped_scripts(package: str) -> dict[str, Script]:
    """Those of a whole package of Tsuba's, by their paths. Its kernels go with the modules that name them."""
    program = Program(None, Report())
    with deep_recursion():
        modules = program.load_files(list_sources(SHIPPED / package, include_tests=False))
        sites = KernelSites(program)
        return {module.source.path: _script(sites, module, set(), []) for module in modules}


def _script(
    sites: KernelSites, module: Module, origins: set[str], builds: list[dict[str, object]], awaits: Sequence[Edit] = ()
) -> Script:
    places, edits = trace(sites, module, origins)
    has_factory = any(sites.program.module_of(factory) is module for factory in sites.factories)
    reexports = any(
        isinstance(value, Module) or getattr(value, "module", module) is not module for value in module.exports.values()
    )
    return {
        "text": rewrite(sites.program, module, [*edits, *awaits]),
        "name": module.source.name,
        "sites": places,
        "builds": builds,
        "awaits": bool(awaits),
        "passesOn": has_factory or reexports,
        "outlets": outlets_of(sites, module) if origins else {},
    }


def _origins(manifest: Manifest) -> Iterator[str]:
    """Each call that leads to a kernel or a routine."""
    chains = [calls for kernel in manifest["kernels"] for calls in kernel.get("origins", ())]
    chains += [calls for routine in manifest.get("routines", ()) for calls in routine.get("origins", ())]
    return (call for calls in chains for call in calls)


def _refuse_native_modules(program: Program, module: Module) -> None:
    for statement in module.syntax.body:
        if not isinstance(statement, tree.Import) or all(item.type_only for item in statement.specifiers):
            continue
        target = program.imported(statement.module)
        if isinstance(target, External) and target.module.startswith(_ONLY_IN_RUNS):
            message = f"{target.module} needs native code that is built for one machine, so it cannot be bundled"
            advice = "run this program with `tsuba run` or `tsuba test`"
            raise CompileError("unsupported", message, statement.module.span, advice)


def _check_changed_constants(sites: KernelSites, module: Module, request: Request, report: Report) -> None:
    """An imported module's kernels were compiled without this one, which may change a constant that they hold."""
    program = sites.program
    with_kernels = {program.module_of(call) for call in sites.calls} - {module}
    others = [other for other in program.modules if other in with_kernels and not other.source.is_shipped]
    reached = list(others)
    for other in reached:
        reached += [imported for imported in dict.fromkeys(other.imports) if imported not in reached]
    own = {other for other in reached if not other.source.is_shipped}
    bindings = (value for value in program.values.values() if isinstance(value, Binding))
    if any(binding.mutation and binding.function is None and binding.module in own for binding in bindings):
        check_package(program, others, request.targets()[-1:], found := Report())
        report.extend(diagnostic for diagnostic in found if diagnostic.code == "not-constant")


def _library_uses(sites: KernelSites, module: Module) -> dict[Binding, set[tuple[str, ...]]]:
    """The library's constants that the module names, with the members that it takes of them, as in `softmax.f32`."""
    program, uses = sites.program, dict[Binding, set[tuple[str, ...]]]()
    lists = (statement for statement in module.syntax.body if isinstance(statement, tree.ExportList))
    exports = [module.exports.get(item.alias.name) for statement in lists for item in statement.specifiers]
    for holder in (holder for holder in sites.holders if holder.module.source.is_shipped):
        if holder in exports:
            uses.setdefault(holder, set()).add(())
        for use in (use for use in holder.uses if use.span.source is module.source):
            uses.setdefault(holder, set()).add(members_after(program, use))
    return uses


def _library_build(
    workspace: Workspace,
    holder: Binding,
    paths: list[tuple[str, ...]],
    request: Request,
    defers: bool,
    inputs: Inputs,
    report: Report,
) -> list[Compiled]:
    """It is kept apart from the module's own build, so that an edit does not compile it again."""
    package, file, place = holder.module.package, Path(holder.module.source.path), holder.name.span.start

    def load(program: Program) -> list[Module]:
        program.load_files([file])
        return [module for module in program.modules if module.package == package]

    def wanted(_: Program, holders: dict[Binding, Export]) -> frozenset[str]:
        same = (found for found in holders if (Path(found.module.source.path), found.name.span.start) == (file, place))
        names = (name for found in same for path in paths for name in exported_at(holders[found], path))
        return PlansAlone(names) if defers else frozenset(names)

    cache = Cache()
    key = cache.key("named", repr((str(file), place, paths, defers, workspace.inputs.files)), request.identity())
    if not (known := cache.get(key)) or not Inputs(known[0]).unchanged():
        unit, found = Unit(package, workspace, load, wanted), Report()
        if not (outputs := compile_units([unit], request, found)):
            report.extend(found)
            return []
        known = unit.inputs.records(), *only_requested(outputs[0].manifest, outputs[0].files, request).plain()
        cache.put(key, known)
    inputs.extend(known[0])
    return [Compiled(*known[1:])]
