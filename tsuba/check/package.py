"""Checks one package: finds its kernels, elaborates them for each target, and applies the rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tsuba.check import rules
from tsuba.check.elaborate import exploring, formulas, kernels, names, statements, typenames
from tsuba.check.elaborate.context import Context, Reported, Runaway, World
from tsuba.check.elaborate.shapes import find_layout
from tsuba.check.elaborate.values import Array, KernelValue, Record, Scope, Unknown, Value
from tsuba.check.escapes import report_escapes
from tsuba.check.every_card import lack_in, report_skipped
from tsuba.check.observer import Observer
from tsuba.check.result import CheckedKernel, CheckedPackage, Outlines, PlansAlone, Tunable, Wanted
from tsuba.check.reuse import Reuse
from tsuba.check.routines import plan_routines, refuse_shared_names
from tsuba.check.simd import check_simd
from tsuba.check.sites import KernelSites, origin_of
from tsuba.check.slicing import host_only_statements
from tsuba.check.tuning import report_misfits
from tsuba.diagnostics import CompileError, Diagnostic, Note, Report, Span
from tsuba.ir import nodes as ir
from tsuba.ir.plans import Routine
from tsuba.ir.printer import print_kernel
from tsuba.ir.types import Layout
from tsuba.ir.verify import verify
from tsuba.limits import deep_recursion
from tsuba.manifest import Export
from tsuba.parse import tree
from tsuba.resolve import Binding, Module, Program
from tsuba.target import Target

_DEEPEST_EXPORT = 32


def check_package(
    program: Program,
    modules: Sequence[Module],
    targets: Sequence[Target],
    report: Report,
    wanted: Wanted | None = None,
    observer: Observer | None = None,
    reuse: Reuse | None = None,
    every_card: bool = False,
) -> CheckedPackage:
    """`modules` are the package's own. After an error in the report, the result is incomplete.

    With `every_card`, a target that lacks something which the package needs is left out, with a warning.
    """
    own = Report()
    own.extend(report)  # What failed to load or link leaves the IR incomplete too.
    skipped: dict[Target, Report] = {}
    found: dict[str, CheckedKernel] = {}
    planned: dict[str, dict[Target, Routine]] = {}
    with deep_recursion():
        package = _Package(program, modules, wanted, observer, reuse)
        for target in targets:
            on_target = Report()
            on_target.extend(own)
            made, plans = package.made_for(target, on_target)
            if every_card and lack_in(on_target):
                skipped[target] = on_target
                continue
            own.extend(on_target)
            for name, kernel in made.items():
                found.setdefault(name, CheckedKernel(name, {})).variants[target] = kernel
            for name in sorted(plans):
                planned.setdefault(name, {})[target] = plans[name]
        report_skipped(skipped, targets, own)
        check_simd(program, modules, own)
    report.extend(_without_echoes(own))
    in_order = [found[name] for name in sorted(found)]
    exports = _exports(modules, package.bindings, report)
    return CheckedPackage(
        in_order, exports, sorted(package.names), package.bindings, package.choices, planned, package.files
    )


class _Made(NamedTuple):
    """Each by its name."""

    kernels: dict[str, ir.Kernel]
    routines: dict[str, Routine]


class _Package:
    """Elaborates a package's kernels for one target after another. Targets share the IR where they can."""

    def __init__(
        self,
        program: Program,
        modules: Sequence[Module],
        wanted: Wanted | None,
        observer: Observer | None,
        reuse: Reuse | None,
    ) -> None:
        self.names: set[str] = set()
        self.files: dict[str, str] = {}
        self.bindings: dict[Binding, Export] = {}
        self.choices: dict[str, Tunable] = {}
        self._program, self._modules = program, modules
        self._wanted, self._observer, self._reuse = wanted, observer, reuse
        self._sites = KernelSites(program)
        self._host_only = host_only_statements(self._sites)
        self._elaborated: list[tuple[World, _Made]] = []

    def made_for(self, target: Target, report: Report) -> _Made:
        """Its kernels are checked against what the target has."""
        made = next((made for world, made in self._elaborated if world.holds_for(target)), None)
        if made is None:
            made = self._make_kernels(self._new_world(target, report))
        for kernel in made.kernels.values():
            if not (self._reuse and kernel in self._reuse.reused):
                rules.check_for_target(kernel, target, report)
        return made

    def _new_world(self, target: Target, report: Report) -> World:
        world = World(self._program, target, report)
        world.observer = self._observer
        world.makes_kernels = self._sites.around_calls
        world.kernel_calls = self._sites.calls
        world.factories = self._sites.factories
        world.host_only = self._host_only
        return world

    def _make_kernels(self, world: World) -> _Made:
        modules = set(self._modules)
        self.bindings = _evaluate(world, self._sites, modules) | self.bindings
        values = [value for value in world.kernels if value.module in modules]
        own_routines = [value for value in world.routines if value.module in modules]
        self.names.update(value.head.name for value in values)
        self.files |= {value.head.name: value.module.source.name for value in (*values, *own_routines) if value.module}
        wanted = self._wanted(self._program, self.bindings) if self._wanted else None
        are_outlines = isinstance(wanted, Outlines)
        asked = [each for each in own_routines if wanted is None or are_outlines or each.head.name in wanted]
        plans, launched = plan_routines(world, asked, are_outlines=are_outlines)
        refuse_shared_names(world, own_routines, [*values, *launched])
        chosen = [value for value in values if wanted is None or value.head.name in wanted]
        # A kernel of another package that a routine launches becomes one of this package.
        chosen += [] if isinstance(wanted, PlansAlone) else launched
        made = _elaborate(world, list(dict.fromkeys(chosen)), modules, self._reuse)
        self.choices |= world.choices
        if not lack_in(world.report):
            self._elaborated.append((world, _Made(made, plans)))
        if world.choices and modules and not world.report.failed:
            by_name = {f"{self._modules[0].package}/{name}": kernel for name, kernel in made.items()}
            report_misfits(world.choices, by_name, world.target, world.report)
        return _Made(made, plans)


def layout_of_type(program: Program, node: tree.Type) -> Layout | None:
    """How a type written in host code lies in memory, if it is sized."""
    try:
        return find_layout(typenames.resolve(Context(World(program, Target("cpu", 0), Report())), node))
    except (CompileError, Reported, Runaway):
        return None


def _evaluate(world: World, sites: KernelSites, modules: set[Module]) -> dict[Binding, Export]:
    """Makes the package's kernels, and tells which constants hold them."""
    program = world.program
    holders = [binding for binding in sites.holders if binding.module in modules]
    held = {binding.declaration for binding in holders}
    for binding in sorted(holders, key=lambda holder: _order(holder.name)):
        cx = Context(world)
        names.initial_value(cx, binding, cx.at(binding.name))
    for root in sorted(sites.roots, key=_order):
        if (module := program.module_of(root)) in modules and program.parent(root) not in held:
            world.exploring = module
            _evaluate_root(Context(world), root)
    if not world.report.failed:
        report_escapes(world, sites, modules)
    shapes = {binding: _export_of(world.constants[binding], modules, 0) for binding in holders}
    return {binding: shape for binding, shape in shapes.items() if shape}


def _order(node: tree.Node) -> tuple[str, int]:
    return node.span.source.name, node.span.start


def _evaluate_root(cx: Context, root: tree.Node) -> None:
    cx.scope = Scope(None)
    try:
        if isinstance(root, tree.Stmt):
            statements.run_one(cx, root)
        elif isinstance(root, tree.Function):
            reason = CompileError("not-constant", "only the host knows this function's arguments", root.span)
            exploring.explore(cx, root, Unknown(reason.diagnostic))
        elif isinstance(root, tree.Expr):
            statements.run_one(cx, tree.ExprStmt(root.span, root))
    except Runaway as error:
        cx.report.add(error.diagnostic)


def _elaborate(world: World, values: list[KernelValue], own: set[Module], reuse: Reuse | None) -> dict[str, ir.Kernel]:
    made: dict[str, ir.Kernel] = {}
    origins: dict[str, list[tuple[Span, ...]]] = {}
    for value in values:
        if world.observer and not world.observer.needs(world, value):
            continue
        report = Report()
        kernel = reuse.kernel(world, value, report, _check_kernel) if reuse else _check_kernel(world, value, report)
        world.report.extend(_with_maker(diagnostic, value) for diagnostic in report)
        if kernel is None:
            continue
        first = made.setdefault(kernel.name, kernel)
        first.origins = origins.setdefault(kernel.name, [])
        if value.module in own:  # Host code finds any other in the package that made it.
            first.origins.append(origin_of(world.program, value.head.at))
        # One call may be reached in several ways, and a factory may be called twice with the same arguments.
        if first is not kernel and (first.at.span != kernel.at.span or _meaning(first) != _meaning(kernel)):
            message = f"another kernel of this package is named {kernel.name!r}"
            help = "give each its own name; a factory can build one from its arguments"
            note = Note("the other is made here", [first.at.span, *first.at.callers()][-1])
            world.report.error("kernel-spec", message, [kernel.at.span, *kernel.at.callers()][-1], help, [note])
    return made


def _with_maker(diagnostic: Diagnostic, kernel: KernelValue) -> Diagnostic:
    """An error inside another file's factory also names the call that made the kernel."""
    call = [kernel.head.at.span, *kernel.head.at.callers()][-1]
    is_named = diagnostic.position and call in (diagnostic.position.span, *diagnostic.position.callers())
    if diagnostic.severity != "error" or call.source is kernel.head.at.span.source or is_named:
        return diagnostic
    return diagnostic._replace(notes=(*diagnostic.notes, Note("the kernel is made here", call)))


def _check_kernel(world: World, value: KernelValue, report: Report) -> ir.Kernel | None:
    if kernel := kernels.elaborate(world, value, report):
        if not report.failed and not world.report.failed:
            verify(kernel)
        formulas.add_formulas(world, value, kernel, report)
        rules.check(kernel, report)
    return kernel


def _meaning(kernel: ir.Kernel) -> object:
    return print_kernel(kernel), kernel.grid, kernel.expects


def _export_of(value: Value, modules: set[Module], depth: int) -> Export | None:
    if isinstance(value, KernelValue):
        return value.head.name if value.module in modules else None
    if depth > _DEEPEST_EXPORT:
        return None
    if isinstance(value, Record):
        fields = {name: _export_of(slot.value, modules, depth + 1) for name, slot in value.slots.items()}
        return {name: export for name, export in fields.items() if export} or None
    items = [_export_of(slot.value, modules, depth + 1) for slot in value.slots] if isinstance(value, Array) else []
    return items if any(items) else None


def _exports(modules: Sequence[Module], bindings: dict[Binding, Export], report: Report) -> dict[str, Export]:
    found: dict[str, tuple[Export, Binding]] = {}
    clashing: set[str] = set()
    for module in modules:
        if module.is_test:
            continue
        for name, binding in module.exports.items():
            if not isinstance(binding, Binding) or not (shape := bindings.get(binding)):
                continue
            name = shape if name == "default" and isinstance(shape, str) else name
            if found.setdefault(name, (shape, binding))[0] != shape:
                clashing.add(name)
                message = f"two files export different kernels as `{name}`, so host code in other languages has neither"
                help = "rename one, or look them up by their specs' names"
                report.warn("kernel-spec", message, binding.name.span, help)
    return {name: shape for name, (shape, _) in sorted(found.items()) if name not in clashing}


def _without_echoes(report: Report) -> list[Diagnostic]:
    """A kernel's write to a constant table is one error, not one more for each use of the table."""
    writes = [found.position.span for found in report if found.code == "read-only" and found.position]

    def is_echo(diagnostic: Diagnostic) -> bool:
        causes = [note.span for note in diagnostic.notes] if diagnostic.code == "not-constant" else []
        return any(cause.source is write.source and cause.line == write.line for cause in causes for write in writes)

    return [found for found in report if not is_echo(found)]
