"""Notes what the names of one file evaluate to, for an editor. An ordinary build has no observer."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tsuba.check.elaborate.context import Attempt, Context
from tsuba.check.elaborate.values import Site, Slot, Value
from tsuba.check.rules.uniformity import Values, analyse
from tsuba.diagnostics import Source
from tsuba.ir import nodes as ir
from tsuba.parse import tree


class Sighting(NamedTuple):
    """One evaluation of a node. A slot stands for a variable over its whole life."""

    node: tree.Expr
    value: Value | Slot
    varies: Callable[[ir.Expr], bool] | None = None
    """Whether a block's threads may disagree on an expression. None outside a kernel."""


class Observer:
    def __init__(self, watches: Callable[[Source], bool]) -> None:
        self.sightings: list[Sighting] = []
        self._watches = cache(watches)
        self._pass: Context | None = None
        self._pending: list[tuple[Sighting, Site | None]] = []
        self._inlined: set[Site] = set()

    def see(self, cx: Context, node: tree.Expr, value: Value | Slot) -> None:
        attempt = cx.owner.site if isinstance(cx.owner, Attempt) else None
        if cx.static and attempt is None:
            if self._watches(node.span.source):
                self.sightings.append(Sighting(node, value))
            return
        if cx is not self._pass:
            self._pass, self._pending, self._inlined = cx, [], set()
        if attempt is None:
            self._inlined.add(cx.frame.site)
        if self._watches(node.span.source):
            self._pending.append((Sighting(node, value), attempt))

    def keep(self, cx: Context, kernel: ir.Kernel) -> None:
        """The pass was the kernel's last. Its IR is not tidied yet, so every value's temporaries are still there."""
        if cx is self._pass and self._pending:
            analyse(kernel, variation := _Variation(kernel))
            # A call that was inlined after all says nothing true in its attempt at compile time.
            kept = (each for each, attempt in self._pending if attempt not in self._inlined)
            self.sightings += [each._replace(varies=variation.varies) for each in kept]


class _Variation(Values):
    """The barrier rule's analysis, which also remembers each variable that varies anywhere."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self._ever: set[ir.Var] = set()

    def transfer(self, stmt: ir.Stmt, state: frozenset[ir.Var]) -> frozenset[ir.Var]:
        after = super().transfer(stmt, state)
        made = (stmt.var,) if isinstance(stmt, ir.Let | ir.Assign) else getattr(stmt, "results", ())
        self._ever.update(after.intersection(made))
        return after

    def varies(self, expr: ir.Expr) -> bool:
        return self._varies(expr, frozenset(self._ever))
