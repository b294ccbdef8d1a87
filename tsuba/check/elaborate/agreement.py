"""Answers a rehearsal's questions: whether values are the same in every thread, or follow from a loop's counter alone.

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
    is_about_loop: bool
    answer: bool | None = None


def answer_questions(body: ir.Body, windows: Iterable[Window]) -> None:
    if not any(isinstance(stmt, Question) for stmt in walk.statements(body)):
        return
    # A variable in a window can be written through a run-time index or a pointer.
    members = {member for window in windows for _, member in window.members}
    _Spread(members, is_about_loop=False, trusts_arrays=False).answer(body)
    # An inner loop comes later, so its answer stays.
    for loop in (stmt for stmt in walk.statements(body) if isinstance(stmt, ir.Loop)):
        inside = list(walk.statements(loop.body))
        carried = walk.assigned(loop.body) - {var for stmt in inside for var in walk.declared(stmt)}
        stores = any(isinstance(stmt, ir.Store) or getattr(stmt, "stored", None) for stmt in inside)
        sources = carried | members if stores else carried
        _Spread(sources, is_about_loop=True, trusts_arrays=not stores and not carried).answer(loop.body)


class _Spread:
    def __init__(self, sources: Iterable[object], *, is_about_loop: bool, trusts_arrays: bool) -> None:
        self.differing = set(sources)
        """Variables, and the labels to which only some threads jump."""
        self.is_about_loop, self.trusts_arrays = is_about_loop, trusts_arrays

    def answer(self, body: ir.Body) -> None:
        count = -1
        while count < len(self.differing):
            count = len(self.differing)
            self._visit(body, is_divergent=False)

    def _visit(self, body: ir.Body, *, is_divergent: bool) -> None:
        for stmt in body:
            if isinstance(stmt, Question):
                if stmt.is_about_loop == self.is_about_loop:
                    stmt.answer = not is_divergent and all(value and not self._differs(value) for value in stmt.values)
                continue
            differs = is_divergent or any(map(self._differs, walk.expressions(stmt)))
            if isinstance(stmt, ir.Effect):
                self.differing.update(stmt.results)
            elif isinstance(stmt, WindowAccess) and not self.trusts_arrays:
                self.differing.add(stmt.result)
            elif differs and isinstance(stmt, ir.Let | ir.Assign):
                self.differing.add(stmt.var)
            elif differs and isinstance(stmt, ir.Break | ir.Continue):
                self.differing.add(stmt.label)
            is_left_early = isinstance(stmt, ir.Block | ir.Loop | ir.Switch) and stmt.label in self.differing
            for part in walk.bodies(stmt):
                self._visit(part, is_divergent=differs or is_left_early)

    def _differs(self, expr: ir.Expr) -> bool:
        for part in walk.subexpressions(expr):
            if isinstance(part, ir.Read) and part.var in self.differing:
                return True
            is_load = isinstance(part, ir.Load) and ir.pointer_of(part.address).space in ("local", "shared")
            if is_load and not self.trusts_arrays:
                return True
            if isinstance(part, ir.Op) and part.op in INTRINSICS and not self.is_about_loop:
                if INTRINSICS[part.op].varies or part.op.startswith(("blockIdx", "clusterRank")):
                    return True
        return False
