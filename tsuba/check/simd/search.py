"""Finds the SIMD functions: follows each use of a vector type outward, to the function that host code calls."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from tsuba.check.elaborate import names, typenames
from tsuba.check.elaborate.context import Context, Reported, Runaway, World
from tsuba.check.elaborate.shapes import ANY
from tsuba.check.elaborate.values import Array, Record, Unknown, Value
from tsuba.check.simd import boundary, rules
from tsuba.check.simd.boundary import Native
from tsuba.diagnostics import CompileError, Diagnostic, Note, Position, Report, Span
from tsuba.ir.types import I32
from tsuba.ir.vectors import SIMD, VECTORS
from tsuba.ir.verify import verify
from tsuba.parse import tree
from tsuba.resolve import Binding, External, Module, Program
from tsuba.resolve.model import takes_kernel_body
from tsuba.target import Target


@dataclass
class Found:
    natives: list[Native] = field(default_factory=list)
    """The functions that the host may call."""
    helpers: list[tree.Function] = field(default_factory=list)
    """Those that are only inlined."""
    constants: list[tree.Declarator] = field(default_factory=list)
    """The modules' constants that are made from vectors. The host has no value for them."""
    lane_counts: dict[tree.Node, int] = field(default_factory=dict)
    """Each `f32x8.lanes` in host code."""


@dataclass
class _Candidate:
    """A named function that uses vectors, and that reads no variable of a function around it."""

    name: str
    at: Position
    binding: Binding | None
    cause: Span
    report: Report = field(default_factory=Report)
    native: Native | None = None
    obstacle: Diagnostic | None = None
    """Why the host cannot call it."""
    gives_vectors: bool = False


class Search:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.world = World(program, Target("cpu", 0), Report())
        self.world.is_native = True
        self.candidates: dict[tree.Function, _Candidate] = {}
        self.constants: dict[tree.Declarator, None] = {}
        self.lane_counts: dict[tree.Node, int] = {}
        self.strays: list[tree.Node] = []
        self.pending: list[tree.Node] = list(self._uses())

    def run(self, modules: set[Module], report: Report) -> Found:
        for use in self.pending:
            self._follow(use)
        found = Found(constants=list(self.constants))
        found.lane_counts = {node: count for node, count in self.lane_counts.items() if self._is_host(node)}
        for function, candidate in self.candidates.items():
            if not self._is_host(function):
                continue
            native = self._native(candidate, report if self.program.module_of(function) in modules else Report())
            if native:
                found.natives.append(native)
            else:
                found.helpers.append(function)
        for use in self.strays:
            if self.program.module_of(use) in modules and self._is_host(use):
                message = f"`{use.span.text}` works with vectors, which host code cannot hold"
                help = (
                    "move this into a function with a name and typed parameters, which returns numbers, and call that"
                )
                report.error("kernel-only", message, use.span, help)
        for binding in (binding for declarator in self.constants for binding in self._declared(declarator)):
            # The host will not compute it, so it must be constant even if nothing reads it.
            for reason in _unknowns(names.initial_value(Context(self.world), binding, Position(binding.name.span))):
                note = Note(f"`{binding.name.name}` is made from vectors, so it must be constant", binding.name.span)
                report.add(reason._replace(notes=(*reason.notes, note)))
        report.extend(self.world.report)
        return found

    def _uses(self) -> Iterator[tree.Node]:
        for name, referent in self.program.values.items():
            if not isinstance(referent, External | Module):
                continue
            use: tree.Node | None = name
            # It may be reached through namespaces.
            while isinstance(use, tree.Expr) and (found := self.program.referent(use)):
                outer = self.program.parent(use)
                if isinstance(found, External) and found.module == SIMD and found.name in VECTORS:
                    if isinstance(outer, tree.Member) and outer.name == "lanes":
                        self.lane_counts[outer] = VECTORS[found.name].lanes
                    elif self._is_computed(use):
                        yield use
                    break
                use = outer if isinstance(outer, tree.Member) else None

    def _is_computed(self, use: tree.Node) -> bool:
        return not any(isinstance(outer, tree.Specifier | tree.Type) for outer in self.program.ancestors(use))

    def _is_host(self, node: tree.Node) -> bool:
        """Whether nothing around it is compiled. A kernel's body is, and reports its own errors."""
        for outer in self.program.ancestors(node):
            if outer in self.candidates or outer in self.constants:
                return False
            call = self.program.parent(outer) if isinstance(outer, tree.Function) else None
            if isinstance(call, tree.Call) and takes_kernel_body(self.program.referent(call.callee)):
                return False
        return True

    def _follow(self, use: tree.Node) -> None:
        for outer in self.program.ancestors(use):
            if outer in self.candidates or outer in self.constants:
                return
            if isinstance(outer, tree.Function) and (candidate := self._candidate(outer, use)):
                self.candidates[outer] = candidate
                self._examine(outer, candidate)
                if candidate.gives_vectors and candidate.binding:
                    self.pending += filter(self._is_computed, candidate.binding.uses)
                return
            if isinstance(outer, tree.Declarator) and self._is_constant(outer, use):
                self.constants[outer] = None
                self.pending += (
                    later for own in self._declared(outer) for later in own.uses if self._is_computed(later)
                )
                return
        self.strays.append(use)

    def _declared(self, declarator: tree.Declarator) -> list[Binding]:
        found = (self.program.values.get(name) for name in tree.walk(declarator.target) if isinstance(name, tree.Name))
        return [binding for binding in found if isinstance(binding, Binding) and binding.declaration is declarator]

    def _is_constant(self, declarator: tree.Declarator, use: tree.Node) -> bool:
        is_outermost = not any(isinstance(outer, tree.Function) for outer in self.program.ancestors(use))
        is_plain = isinstance(declarator.target, tree.Name)
        return is_outermost and is_plain and all(binding.kind == "const" for binding in self._declared(declarator))

    def _candidate(self, function: tree.Function, use: tree.Node) -> _Candidate | None:
        outer = self.program.parent(function)
        name: tree.Node | None = None
        if isinstance(outer, tree.FunctionDecl | tree.Declarator):
            name = outer.name if isinstance(outer, tree.FunctionDecl) else outer.target
        elif isinstance(outer, tree.Property) and outer.kind in ("value", "method"):
            name = outer.key
        if not isinstance(name, tree.Name | tree.String) or function.is_async or self._needs_a_caller(function):
            return None
        if isinstance(name, tree.String):
            return _Candidate(name.value, Position(name.span), None, use.span)
        binding = self.program.values.get(name)
        return _Candidate(name.name, Position(name.span), binding if isinstance(binding, Binding) else None, use.span)

    def _needs_a_caller(self, function: tree.Function) -> bool:
        """Whether it reads a variable of a function around it, perhaps through that one's constants."""
        around = {outer for outer in self.program.ancestors(function) if isinstance(outer, tree.Function)}
        pending: list[tree.Node] = [function] if around else []
        for node in pending:
            for name in tree.walk(node):
                binding = self.program.values.get(name) if isinstance(name, tree.Name) else None
                if isinstance(binding, Binding) and binding.function in around and binding.declaration not in pending:
                    if binding.kind not in ("const", "function", "enum") or binding.mutation:
                        return True
                    if isinstance(binding.declaration, tree.ForEach):
                        return True
                    pending.append(binding.declaration)
        return False

    def _examine(self, function: tree.Function, candidate: _Candidate) -> None:
        cx = Context(self.world)
        try:
            returns = typenames.resolve(cx, function.returns) if function.returns else ANY
            candidate.gives_vectors = boundary.holds_vectors(returns) or (returns == ANY and _returns_a_value(function))
            if boundary.holds_vectors(returns):
                return
            list(boundary.parameter_shapes(cx, function))
        except (CompileError, Runaway) as error:
            candidate.obstacle = error.diagnostic
        except Reported:
            return
        else:
            candidate.native = boundary.elaborate(self.world, function, candidate.name, candidate.at, candidate.report)
            native = candidate.native
            if candidate.gives_vectors and candidate.report.failed:
                # It may be a helper, whose `number` is an index or whose arguments are constants.
                again = Report()
                native = boundary.elaborate(self.world, function, candidate.name, candidate.at, again, number=I32)
                native.returns_vectors |= any(error.code == "not-constant" and not error.notes for error in again)
            candidate.gives_vectors = native.returns_vectors

    def _native(self, candidate: _Candidate, report: Report) -> Native | None:
        """The function as the host calls it. None for a helper, which is checked where it is inlined."""
        binding, native = candidate.binding, candidate.native
        uses = [use for use in binding.uses if self._is_computed(use)] if binding else []
        called = next(filter(self._is_host, uses), None)
        if candidate.obstacle and called and not candidate.gives_vectors:
            report.add(candidate.obstacle._replace(notes=(Note("host code uses it here", called.span),)))
        elif candidate.obstacle and candidate.obstacle.code == "unknown-name":
            report.add(candidate.obstacle)
        if native is None or candidate.gives_vectors:
            return None
        if native.kernel:
            if not candidate.report.failed and not self.world.report.failed:
                verify(native.kernel)
            rules.check(native.kernel, candidate.report)
        is_inlined = not called and any(native.node not in self.program.ancestors(use) for use in uses)
        if is_inlined and (candidate.report.failed or (binding and binding not in binding.module.exports.values())):
            return None
        report.extend(self._explained(error, candidate) for error in candidate.report)
        return None if candidate.report.failed else native

    def _explained(self, diagnostic: Diagnostic, candidate: _Candidate) -> Diagnostic:
        """Ends the error's chain of calls at the function, and notes why the kernel language applies there."""
        notes = list(diagnostic.notes)
        if diagnostic.code in ("unsupported", "not-constant"):
            notes.append(Note(f"this puts `{candidate.name}` in the kernel language", candidate.cause))
        position = diagnostic.position and _within(diagnostic.position, candidate.at)
        return diagnostic._replace(position=position, notes=tuple(notes))


def _unknowns(value: Value) -> Iterator[Diagnostic]:
    pending = [value]
    for held in pending:
        if isinstance(held, Unknown) and held.reason:
            yield held.reason
        elif isinstance(held, Record | Array):
            slots = held.slots.values() if isinstance(held, Record) else held.slots
            parts = (slot.value for slot in slots if isinstance(slot.value, Record | Array | Unknown))
            pending += [part for part in parts if part not in pending]


def _within(position: Position, entry: Position) -> Position:
    span, caller = position
    return Position(span) if caller is None or caller is entry else Position(span, _within(caller, entry))


def _returns_a_value(function: tree.Function) -> bool:
    pending: list[tree.Node] = [function.body]
    for node in pending:
        if isinstance(node, tree.Expr) or (isinstance(node, tree.Return) and node.value):
            return True
        pending += (child for child in node.children() if isinstance(child, tree.Stmt | tree.Case))
    return False
