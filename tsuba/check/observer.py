"""Records the values of the expressions on one line, for the editor's hovers. A build has no observer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

from tsuba.check.elaborate.context import Attempt, Context, World
from tsuba.check.elaborate.values import Cell, KernelValue, Site, Slot, Stored, Typed, Value
from tsuba.check.reuse import parts_of
from tsuba.check.rules.uniformity import Values, analyse
from tsuba.diagnostics import Position, Source
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.types import Scalar
from tsuba.parse import tree
from tsuba.resolve.dependence import Dependence
from tsuba.target import Target

_MOST_STATEMENTS = 10_000
"""No more kernels are examined once those seen have this many statements, so that a hover stays quick."""


@dataclass(frozen=True, eq=False)
class Examined:
    """A kernel in which something was seen. Its code is final once the check is over."""

    code: ir.Kernel
    target: Target
    is_whole: bool
    """No error has left a statement out."""


class Sighting(NamedTuple):
    """One evaluation of a node. A slot stands for a variable over its whole life."""

    node: tree.Expr
    at: Position
    value: Value | Slot
    varies: Callable[[ir.Expr], bool] | None = None
    """Whether a block's threads may disagree on an expression. None outside a kernel."""
    kernel: Examined | None = None
    is_planned: bool = False
    """It is in a routine, so the host works it out."""


class Observer:
    def __init__(self, is_watched: Callable[[Source], bool], line: int) -> None:
        self.sightings: list[Sighting] = []
        self.is_partial = False
        self._is_watched, self._line = cache(is_watched), line
        self._watches = cache(self._is_on_the_line)
        self._dependence = cache(Dependence)
        self._statements = 0
        self._pass: Context | None = None
        self._pending: list[tuple[Sighting, Site | None]] = []
        self._inlined: set[Site] = set()

    def needs(self, world: World, kernel: KernelValue) -> bool:
        dependence = self._dependence(world.program)
        sources = [module.source for module in world.program.modules if self._is_watched(module.source)]
        parts = parts_of(dependence, kernel)
        if all(parts.isdisjoint(dependence.parts_on(source, self._line)) for source in sources):
            return False
        self.is_partial = self._statements > _MOST_STATEMENTS
        return not self.is_partial

    def see(self, cx: Context, node: tree.Expr, value: Value | Slot) -> None:
        attempt = cx.owner.site if isinstance(cx.owner, Attempt) else None
        if cx.static and attempt is None:
            if self._watches(node):
                self.sightings.append(Sighting(node, cx.at(node), value))
            return
        if cx is not self._pass:
            self._pass, self._pending, self._inlined = cx, [], set()
        if attempt is None:
            self._inlined.add(cx.frame.site)
        if self._watches(node):
            self._pending.append((Sighting(node, cx.at(node), value), attempt))

    def see_name(self, cx: Context, node: tree.Name, value: Value) -> Value:
        """Gives the same value. If it is watched, the IR reads it at this place, where its range may be narrower."""
        if isinstance(value, Typed) and isinstance(value.expr, ir.Read) and not cx.static and self._watches(node):
            value = replace(value, expr=ir.Read(value.type, cx.at(node), value.expr.var))
        self.see(cx, node, value)
        return value

    def see_target(self, cx: Context, node: tree.Expr, cell: Cell) -> None:
        """Memory that is assigned to is described as a read of it would be."""
        of = cell.layout
        self.see(
            cx, node, Typed(ir.Load(of, cx.at(node), cell.address)) if isinstance(of, Scalar) else Stored(cell.address)
        )

    def keep(self, cx: Context, kernel: ir.Kernel) -> None:
        """Call this after a kernel's last pass, before its IR is tidied and the values' temporaries are removed."""
        if cx is self._pass and self._pending:
            self._statements += sum(1 for _ in walk.statements(kernel.body))
            analyse(kernel, variation := _Variation(kernel, cx.placed))
            # If a call was tried at compile time and then inlined, the values seen in that try are not real.
            kept = (sighting for sighting, attempt in self._pending if attempt not in self._inlined)
            examined = Examined(kernel, cx.world.target, not cx.report.failed)
            self.sightings += [sighting._replace(varies=variation.ever_varies, kernel=examined) for sighting in kept]

    def keep_plan(self, cx: Context) -> None:
        """The same for a routine."""
        if cx is self._pass:
            kept = (sighting for sighting, attempt in self._pending if attempt not in self._inlined)
            self.sightings += [sighting._replace(is_planned=True) for sighting in kept]

    def _is_on_the_line(self, node: tree.Expr) -> bool:
        source, _, end = node.span
        return self._is_watched(source) and node.span.line <= self._line <= source.locate(end)[0]


class _Variation(Values):
    """The barrier rule's analysis, which also remembers each variable that varies anywhere."""

    def __init__(self, kernel: ir.Kernel, placed: dict[ir.Var | ir.Allocation, ir.Expr]) -> None:
        super().__init__(kernel)
        self._placed = placed
        self._ever: set[ir.Var] = set()

    def transfer(self, stmt: ir.Stmt, state: frozenset[ir.Var]) -> frozenset[ir.Var]:
        after = super().transfer(stmt, state)
        made = (stmt.var,) if isinstance(stmt, ir.Let | ir.Assign) else getattr(stmt, "results", ())
        self._ever.update(after.intersection(made))
        return after

    @cached_property
    def _at_the_end(self) -> frozenset[ir.Var]:
        return frozenset(self._ever)

    def ever_varies(self, expr: ir.Expr) -> bool:
        if isinstance(expr, ir.Read) and expr.var in self._placed:
            expr = ir.Load(expr.type, expr.at, self._placed[expr.var])
        return self.varies(expr, self._at_the_end)
