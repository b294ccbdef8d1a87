"""Refuses a block-wide barrier that only some of the block's threads may reach.

Values that vary between threads make branches vary, and what is assigned under such a branch varies in turn. The two
analyses below feed each other until neither finds more.
"""

from __future__ import annotations

import math

from tsuba.diagnostics import Note, Position, Report
from tsuba.intrinsics import INTRINSICS
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.access import Origins, Root
from tsuba.ir.flow import Forward
from tsuba.target import MAX_BLOCK

_Varying = frozenset[ir.Var]
_Jumps = dict[tuple[type, ir.Label | None], Position]
"""The jumps that only some threads took, and the condition to blame for each."""


def check_barriers(kernel: ir.Kernel, report: Report) -> None:
    barriers = [stmt for stmt in walk.effects(kernel.body) if INTRINSICS[stmt.op].effect == "barrier"]
    if not barriers or kernel.block == (1, 1, 1):
        return
    values = analyse(kernel, Values(kernel))
    for barrier in barriers:
        if cause := values.divergent.get(barrier):
            report.error(
                "divergent-barrier",
                f"only some threads of the block may reach this `{barrier.op}`",
                barrier.at,
                "move it out of the branch, and guard the work instead; if all threads agree, say so with `uniform(x)`",
                [Note("threads may disagree here", cause.span)],
            )


def analyse(kernel: ir.Kernel, values: Values) -> Values:
    """Fills in `values.branches` and `values.divergent`."""
    while True:
        before = len(values.branches), len(values.arrays)
        values.run(kernel.body, frozenset())
        _mark_divergent(kernel.body, None, values.branches, values.divergent)
        if before == (len(values.branches), len(values.arrays)):
            return values


class Values(Forward[_Varying]):
    """Finds the variables whose values may differ between a block's threads.

    A `Let` whose variable never changes is kept out of the state, which would otherwise be copied for each.
    """

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self.branches: set[ir.Stmt] = set()
        self.arrays: set[Root] = set()
        """Local arrays whose contents vary."""
        self.divergent: dict[ir.Stmt, Position] = {}
        self.varying_constants: set[ir.Var] = set()
        self._origins = Origins(kernel)
        self._fixed = walk.fixed_values(kernel.body)
        sizes = kernel.block or MAX_BLOCK
        self._counts = {f"threadIdx{axis}": size for axis, size in zip("XYZ", sizes, strict=True)}
        self._counts["warpId"] = math.ceil(math.prod(sizes) / 32)

    def join(self, left: _Varying, right: _Varying) -> _Varying:
        return left | right

    def transfer(self, stmt: ir.Stmt, state: _Varying) -> _Varying:
        if isinstance(stmt, ir.Let) and stmt.var in self.varying_constants:
            return state
        varies = any(self.varies(expr, state) for expr in walk.expressions(stmt))
        if isinstance(stmt, ir.Let | ir.Assign):
            if not stmt.var.mutable:
                self.varying_constants.update([stmt.var] * varies)
                return state
            varies |= isinstance(stmt, ir.Assign) and stmt in self.divergent
            return state if varies == (stmt.var in state) else state ^ {stmt.var}
        if isinstance(stmt, ir.Store) and (varies or stmt in self.divergent):
            self._write(stmt.address)
        elif isinstance(stmt, ir.Effect):
            for touch in stmt.touches:
                if touch.writes and (varies or stmt in self.divergent):
                    self._write(stmt.args[touch.operand])
                varies |= self._holds_varying(stmt.args[touch.operand])
            intrinsic = INTRINSICS[stmt.op]
            agrees = stmt.op == "uniform" or intrinsic.effect == "barrier"
            return state.union(stmt.results) if (varies or intrinsic.varies) and not agrees else state
        elif varies and walk.bodies(stmt):
            self.branches.add(stmt)
        return state

    def _write(self, address: ir.Expr) -> None:
        if ir.pointer_of(address).space == "local":
            self.arrays |= self._origins.of(address)

    def _holds_varying(self, address: ir.Expr) -> bool:
        return bool(self.arrays) and not self.arrays.isdisjoint(self._origins.of(address))

    def varies(self, expr: ir.Expr, state: _Varying) -> bool:
        if isinstance(expr, ir.Read):
            return expr.var in state or expr.var in self.varying_constants
        if isinstance(expr, ir.Load) and self._holds_varying(expr.address):
            return True
        if isinstance(expr, ir.Op):
            if expr.op in INTRINSICS and INTRINSICS[expr.op].varies:
                return self._counts.get(expr.op) != 1
            if expr.op in ("lt", "ge") and self._is_always_below(*expr.args):
                return False
        return any(self.varies(operand, state) for operand in walk.operands(expr))

    def _is_always_below(self, index: ir.Expr, bound: ir.Expr) -> bool:
        while isinstance(index, ir.Read) and index.var in self._fixed:
            index = self._fixed[index.var]
        count = self._counts.get(index.op) if isinstance(index, ir.Op) else None
        return count is not None and isinstance(bound, ir.Const) and count <= bound.value


def _mark_divergent(
    body: ir.Body, cause: Position | None, branches: set[ir.Stmt], marks: dict[ir.Stmt, Position]
) -> _Jumps:
    """Marks the statements that only some threads may reach. Gives the jumps by which only some leave the body."""
    leaving: _Jumps = {}
    for stmt in body:
        if cause:
            marks.setdefault(stmt, cause)
            if isinstance(stmt, ir.Break | ir.Continue | ir.Return):
                leaving[type(stmt), getattr(stmt, "label", None)] = cause
        if walk.bodies(stmt):
            inner = cause or (walk.expressions(stmt)[0].at if stmt in branches else None)
            jumps = _mark_parts(stmt, inner, branches, marks)
            leaving |= jumps
            cause = cause or next(iter(jumps.values()), None)
    return leaving


def _mark_parts(
    stmt: ir.Stmt, cause: Position | None, branches: set[ir.Stmt], marks: dict[ir.Stmt, Position]
) -> _Jumps:
    jumps: _Jumps = {}
    for part in walk.bodies(stmt):
        fallen = next(iter(jumps.values()), None) if isinstance(stmt, ir.Switch) else None
        jumps |= _mark_divergent(part, cause or fallen, branches, marks)
    if isinstance(stmt, ir.Loop):
        jumps.pop((ir.Continue, stmt.label), None)
        if jumps and not cause:
            # Some threads have left the loop, so the whole of its next round is divergent.
            return _mark_parts(stmt, next(iter(jumps.values())), branches, marks)
    jumps.pop((ir.Break, getattr(stmt, "label", None)), None)
    return jumps
