"""Recognises loops that count."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tsuba.ir import nodes as ir
from tsuba.ir.fold import COMPARE, fold
from tsuba.ir.operators import ARITHMETIC, SHIFTS
from tsuba.ir.walk import all_bodies, assigned

_MOST_UNROLLED_ROUNDS = 64
_STRIDES = (ARITHMETIC | SHIFTS) - {"neg"}


class Counter(NamedTuple):
    """An integer that is declared just before its loop, and that one statement of the step alone changes."""

    loop: ir.Loop
    var: ir.Var
    start: ir.Expr
    step: ir.Assign

    def compared(self) -> tuple[str, ir.Expr] | None:
        """The operator and the bound, if the loop's test is `counter OP bound`."""
        test = self.loop.test
        if isinstance(test, ir.Op) and test.op in COMPARE and _reads(test.args[0], self.var):
            return test.op, test.args[1]
        return None

    def stride(self) -> tuple[str, ir.Number] | None:
        """The operator and the constant, if the step is `counter = counter OP constant`."""
        value = self.step.value
        if isinstance(value, ir.Op) and value.op in _STRIDES and _reads(value.args[0], self.var):
            amount = value.args[-1]
            return (value.op, amount.value) if isinstance(amount, ir.Const) else None
        return None

    def few_values(self) -> list[ir.Number] | None:
        """The counter in each round, if there are a few and all are known."""
        compared, stride, of = self.compared(), self.stride(), ir.scalar_of(self.start)
        if not (compared and stride and isinstance(self.start, ir.Const) and isinstance(compared[1], ir.Const)):
            return None
        values: list[ir.Number] = []
        value: ir.Number | None = self.start.value
        while value is not None and len(values) <= _MOST_UNROLLED_ROUNDS:
            if not COMPARE[compared[0]](value, compared[1].value):
                return values
            values.append(value)
            value = fold(stride[0], (value, stride[1]), of, of)
        return None


def counters(body: ir.Body) -> Iterator[Counter]:
    for statements in all_bodies(body):
        declared: list[ir.Let] = []
        for stmt in statements:
            if isinstance(stmt, ir.Let):
                declared.append(stmt)
                continue
            if isinstance(stmt, ir.Loop):
                yield from _counters_of(stmt, declared)
            declared = []


def _counters_of(loop: ir.Loop, declared: list[ir.Let]) -> Iterator[Counter]:
    starts = {let.var: let.value for let in declared}
    for step in loop.step:
        if isinstance(step, ir.Assign) and (start := starts.get(step.var)) is not None:
            others = [stmt for stmt in loop.step if stmt is not step]
            if getattr(start.type, "is_int", False) and step.var not in assigned(loop.body + others):
                yield Counter(loop, step.var, start, step)


def _reads(expr: ir.Expr, var: ir.Var) -> bool:
    return isinstance(expr, ir.Read) and expr.var is var
