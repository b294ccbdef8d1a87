"""The compiled kernels of every package that a program reaches."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tsuba.build import build
from tsuba.build.model import Progress, Request
from tsuba.build.passes import compile_units
from tsuba.build.publishing.index import read_index, read_intact
from tsuba.build.publishing.lock import locked
from tsuba.build.unit import Unit
from tsuba.check.result import PlansAlone, Wanted
from tsuba.diagnostics import CompileError, Report
from tsuba.emit.plan import merge_manifests
from tsuba.manifest import Export, Manifest, exported
from tsuba.parse import tree
from tsuba.resolve import Binding, Module, Program
from tsuba.run.cards import cards_present
from tsuba.run.loading import Loader
from tsuba.toolchain.cache import Cache
from tsuba.workspace import Inputs, Package, Selection, Workspace


class Compiled(NamedTuple):
    manifest: Manifest
    files: dict[str, bytes]

    def plain(self) -> tuple[Manifest, dict[str, bytes]]:
        """As the cache can hold it."""
        return json.loads(json.dumps(self.manifest)), self.files


def described(parts: Sequence[Compiled]) -> dict[str, object]:
    """One package's builds for several devices, as the Node runtime takes them."""
    files = {name: b64encode(data).decode() for part in parts for name, data in part.files.items()}
    return {"manifest": merge_manifests([part.manifest for part in parts]), "files": files}


def compile_packages(
    loader: Loader, names: Sequence[str], request: Request, publish: bool, report: Report, progress: Progress
) -> dict[str, Compiled]:
    """With `publish`, the workspace's packages are built into their generated folders, where those can be written.

    The rest is compiled for this machine's GPUs alone, and kept in the cache: the shipped packages, and checked builds
    and tests' kernels, which must stay out of the folders that users ship.
    """
    workspace, chosen = loader.selection
    found: dict[str, Compiled] = {}
    known = [workspace.packages[name] for name in names if name in workspace.packages]
    if published := [package for package in known if publish and package.is_writable()]:
        is_built = build(Selection(workspace, published), request, report, progress)
        found = {package.name: _read(package, request) for package in published if is_built}
    private = [] if report.failed else [name for name in names if name not in found]
    if private:
        request = for_this_machine(request)
    for name in private:
        is_chosen = workspace.packages.get(name) in chosen
        if name in workspace.packages:
            unit = Unit.of_package(workspace, workspace.packages[name], request.tests and is_chosen)
        else:
            wanted = _probes(request, workspace) if name == "@tsuba/bench" else _named_outside
            is_shipped = name.startswith("@tsuba/")
            unit = Unit(name, workspace, _reached(name, chosen, request.tests), wanted if is_shipped else None)
        # The packages that were asked for show their warnings on every run. Those of the others are not shown.
        if compiled := _compile(unit, loader, request, is_chosen, report, progress):
            found[name] = compiled
    return found


def for_this_machine(request: Request) -> Request:
    return replace(request, cards=cards_present()) if request.device == "cuda" else request


def _reached(name: str, roots: Sequence[Package], tests: bool) -> Callable[[Program], list[Module]]:
    """Of an npm package, or one that ships with Tsuba, only the modules that the program imports are compiled."""

    def load(program: Program) -> list[Module]:
        program.load_alone(roots, tests)
        return [module for module in program.modules if module.package == name]

    return load


def _named_outside(program: Program, holders: dict[Binding, Export]) -> PlansAlone:
    """What the user's code names of a shipped package. All else waits until a call needs it."""
    own = {module for module in program.modules if not module.package.startswith("@tsuba/")}
    statements = (statement for module in own for statement in module.syntax.body)
    written = (node for part in statements if not isinstance(part, tree.Import) for node in tree.walk(part))
    used = ((node, program.referent(node)) for node in written if isinstance(node, tree.Name | tree.Member))
    paths = ((holders[value], members_after(program, node)) for node, value in used if value in holders)
    return PlansAlone(name for export, path in paths for name in exported_at(export, path))


def members_after(program: Program, use: tree.Node) -> tuple[str, ...]:
    """`f32` and `launch`, for the `sum` of `sum.f32.launch()`."""
    members = []
    while isinstance(outer := program.parent(use), tree.Member):
        use = outer
        members.append(outer.name)
    return tuple(members)


def exported_at(export: Export, path: Sequence[str]) -> Iterator[str]:
    """The kernels and routines as far down as the path leads: it may go on to `launch`."""
    if path and isinstance(export, dict) and path[0] in export:
        return exported_at(export[path[0]], path[1:])
    return exported(export)


def _probes(request: Request, workspace: Workspace) -> Wanted:
    """The kernels that the runner of benchmarks launches. Tests need none, and tuning no ceilings."""
    ceilings = [] if workspace.trial else ["bench_f32", *["bench_tensor16"] * (request.device == "cuda")]
    return lambda *_: [] if request.checked else ["bench_read", *ceilings]


def _read(package: Package, request: Request) -> Compiled:
    with locked(package.generated, shared=True):
        index = read_index(package.generated)
        files = read_intact(package.generated, index.files) if index and request.flavour in index.flavours else None
    if not files:
        raise CompileError("output", f"another build has just changed {package.generated}", help="run it again")
    return only_requested(json.loads(files["manifest.json"]), files, request)


def _compile(
    unit: Unit, loader: Loader, request: Request, warns: bool, report: Report, progress: Progress
) -> Compiled | None:
    """With `warns`, a unit that has warnings is compiled again, since the cache does not keep them."""
    cache, selection = Cache(), loader.selection
    settings = unit.name, selection.packages, selection.workspace.inputs.files, selection.workspace.trial
    key = cache.key("run", repr(settings), request.identity())
    if (known := cache.get(key)) and not (warns and known[1]) and Inputs(known[0]).unchanged():
        return Compiled(*known[2:])
    if unit.name.startswith("@tsuba/") and (program := loader.program) and not loader.report.failed:
        unit.loaded = program, [module for module in program.modules if module.package == unit.name]
    own = Report()
    outputs = compile_units([unit], request, own, progress)
    report.extend(own if own.failed or warns else ())
    if not outputs:
        return None
    if unit.loaded:
        cache.put(_makers_key(unit.name), makers_in(unit.name) | unit.files)
    compiled = only_requested(outputs[0].manifest, outputs[0].files, request)
    cache.put(key, (unit.inputs.records(), any(own), *compiled.plain()))
    return compiled


def makers_in(package: str) -> dict[str, str]:
    """The file that makes each kernel and routine of a shipped package, as far as earlier builds have seen them."""
    return Cache().get(_makers_key(package)) or {}


def _makers_key(package: str) -> str:
    return Cache.key("makers", package)


def only_requested(manifest: Manifest, files: Mapping[str, bytes], request: Request) -> Compiled:
    """The request's variants, and the files that they load."""
    needed = set()
    for kernel in manifest["kernels"]:
        kernel["variants"] = [variant for variant in kernel["variants"] if request.made(variant)]
        needed |= {name for variant in kernel["variants"] for name in (variant["binary"], variant.get("runtime"))}
        needed |= {variant["general"]["binary"] for variant in kernel["variants"] if "general" in variant}
    for routine in manifest.get("routines", ()):
        routine["variants"] = [variant for variant in routine["variants"] if request.made(variant)]
    return Compiled(manifest, {name: data for name, data in files.items() if name in needed})
