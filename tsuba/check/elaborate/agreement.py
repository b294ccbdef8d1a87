"""Answers `askIfAllAgree`: whether values in a rehearsal are the same in every thread of the grid.

It ignores the order of statements, so a variable that differs anywhere differs everywhere.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from tsuba.check.elaborate.windows import Window, WindowAccess
from tsuba.intrinsics import INTRINSICS
from tsuba.ir import nodes as ir
from tsuba.ir import walk


@dataclass(slots=True, eq=False)
class Question(ir.Stmt):
    values: list[ir.Expr | None]
    """None stands for a value that cannot be followed."""
    answer: bool | None = None


def answer_questions(body: ir.Body, windows: Iterable[Window]) -> None:
    if not any(isinstance(stmt, Question) for stmt in walk.statements(body)):
        return
    # A variable in a window can be written through a run-time index or a pointer.
    differing: set[object] = {member for window in windows for _, member in window.members}
    count = -1
    while count < len(differing):
        count = len(differing)
        _spread(body, differing, is_divergent=False)


def _spread(body: ir.Body, differing: set[object], *, is_divergent: bool) -> None:
    """`differing` holds variables, and the labels to which only some threads jump."""
    for stmt in body:
        if isinstance(stmt, Question):
            stmt.answer = not is_divergent and not any(not value or _differs(value, differing) for value in stmt.values)
            continue
        differs = is_divergent or any(_differs(expr, differing) for expr in walk.expressions(stmt))
        if isinstance(stmt, ir.Effect):
            differing.update(stmt.results)
        elif isinstance(stmt, WindowAccess):
            differing.add(stmt.result)
        elif differs and isinstance(stmt, ir.Let | ir.Assign):
            differing.add(stmt.var)
        elif differs and isinstance(stmt, ir.Break | ir.Continue):
            differing.add(stmt.label)
        is_left_early = isinstance(stmt, ir.Block | ir.Loop | ir.Switch) and stmt.label in differing
        for part in walk.bodies(stmt):
            _spread(part, differing, is_divergent=differs or is_left_early)


def _differs(expr: ir.Expr, differing: set[object]) -> bool:
    for part in walk.subexpressions(expr):
        if isinstance(part, ir.Read) and part.var in differing:
            return True
        if isinstance(part, ir.Load) and ir.pointer_of(part.address).space in ("local", "shared"):
            return True
        if isinstance(part, ir.Op) and part.op in INTRINSICS:
            if INTRINSICS[part.op].varies or part.op.startswith(("blockIdx", "clusterRank")):
                return True
    return False
