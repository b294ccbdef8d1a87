"""Tells whether two expressions read the same thing, as the two `a[i]` in `a[i] + b < a[i]` do."""

from __future__ import annotations

from bisect import bisect
from collections import defaultdict

from tsuba.check.elaborate.values import Reading
from tsuba.ir import nodes as ir
from tsuba.ir import walk

_MOST_COMPARED = 256
_Holder = ir.Var | ir.Allocation | None


class Readings:
    """It follows the order of the text, and not loops or aliases, so it is fit only for finding likely mistakes."""

    def __init__(self) -> None:
        self._definitions: dict[ir.Var, Reading] = {}
        self._writes: dict[_Holder, list[int]] = defaultdict(list)

    def note(self, stmt: ir.Stmt, time: int) -> None:
        if isinstance(stmt, ir.Let) and stmt.value and not stmt.var.mutable:
            self.define(stmt.var, Reading(stmt.value, time))
        elif isinstance(stmt, ir.Assign):
            self.note_write(stmt.var, time)
        elif isinstance(stmt, ir.Store):
            self.note_write(self._array_of(stmt.address), time)
        elif isinstance(stmt, ir.Effect):
            for touch in stmt.touches:
                if touch.writes:
                    self.note_write(self._array_of(stmt.args[touch.operand]), time)

    def define(self, var: ir.Var, reading: Reading) -> None:
        self._definitions[var] = reading

    def definition(self, var: ir.Var) -> ir.Expr | None:
        """The value of a variable that never changes."""
        return self._definitions[var].expr if var in self._definitions else None

    def note_write(self, holder: _Holder, time: int) -> None:
        self._writes[holder].append(time)

    def are_same(self, one: Reading, other: Reading) -> bool:
        pending = [(one, other)]
        for _ in range(_MOST_COMPARED):
            if not pending:
                return True
            left, right = map(self._defined, pending.pop())
            if self._own_part(left) != self._own_part(right):
                return False
            pairs = zip(walk.operands(left.expr), walk.operands(right.expr), strict=True)
            pending += [(Reading(a, left.time), Reading(b, right.time)) for a, b in pairs]
        return False

    def _defined(self, reading: Reading) -> Reading:
        while isinstance(reading.expr, ir.Read) and reading.expr.var in self._definitions:
            reading = self._definitions[reading.expr.var]
        return reading

    def _own_part(self, reading: Reading) -> tuple[object, ...]:
        """All that tells it from another expression, but its operands."""
        expr = reading.expr
        holder = self._array_of(expr.address) if isinstance(expr, ir.Load) else getattr(expr, "var", None)
        version = bisect(self._writes[holder], reading.time) if holder else 0
        details = (getattr(expr, name, None) for name in ("op", "name", "allocation", "value"))
        return type(expr), expr.type, len(walk.operands(expr)), holder, version, *details

    def _array_of(self, address: ir.Expr) -> _Holder:
        address = self._defined(Reading(address, 0)).expr
        while isinstance(address, ir.Offset | ir.Element | ir.Field | ir.Reinterpret):
            address = self._defined(Reading(address.base, 0)).expr
        return address.var if isinstance(address, ir.Read) else getattr(address, "allocation", None)
