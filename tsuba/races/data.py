"""Tells what depends on the contents of memory, and has the contents that a witness may choose."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.operators import COMPARISONS
from tsuba.races.subject import Subject
from tsuba.ranges.polynomials import Poly

Choice = Callable[[int, int, bool], int | float]
"""The value of an element, from its index, the number of its array, and whether it is a float."""


def _mixed(index: int, array: int) -> int:
    return (index * 2654435761 + array * 40503 + 12345) ** 2 >> 13


def everywhere(whole: int) -> Choice:
    return lambda index, array, is_float: _mixed(index, array) % 23 / 8 if is_float else whole


class Data:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject

    def decides(self, condition: Poly) -> bool:
        """Whether it depends on something loaded, and not only on what the ranges do not follow, such as floats."""
        known = self._subject.analysis.sources
        sources = [known[atom] for atom in self._subject.sources(condition) if atom in known]
        return any(
            not self._loaded.isdisjoint(source.results) if isinstance(source, ir.Effect) else self.is_loaded(source)
            for source in sources
        )

    def is_loaded(self, expr: ir.Expr) -> bool:
        return _reads(expr, self._loaded)

    @cached_property
    def _loaded(self) -> set[ir.Var]:
        found: set[ir.Var] = set()
        while True:
            count = len(found)
            for stmt in walk.statements(self._subject.kernel.body):
                touches = isinstance(stmt, ir.Effect) and stmt.touches
                if touches or any(_reads(expr, found) for expr in walk.expressions(stmt)):
                    inner = walk.assigned([stmt]) if walk.bodies(stmt) else ()
                    found.update(walk.declared(stmt), [stmt.var] if isinstance(stmt, ir.Assign) else inner)
            if len(found) == count:
                return found

    def choices(self, scalars: list[int]) -> list[Choice]:
        """Between them they pass most tests. `scalars` are the launch's, with which the kernel may compare its data.

        Only such a comparison makes any negative, as distances and weights never are.
        """
        compared = (
            arg.value
            for expr in walk.all_expressions(self._subject.kernel.body)
            if isinstance(expr, ir.Op) and expr.op in COMPARISONS and self.is_loaded(expr)
            for arg in expr.args
            if isinstance(arg, ir.Const)
        )
        near = [value + step for value in dict.fromkeys([*compared, *scalars, 1]) for step in (0, 0, 1, -1)]
        return [
            lambda index, array, is_float: _mixed(index, array) % 23 / (8 if is_float else 1),
            lambda index, array, is_float: near[_mixed(index, array) % len(near)],
            lambda index, array, is_float: 100 / (index + 1) if is_float else index,
            lambda index, array, is_float: _mixed(index, array) % 256 / (256 if is_float else 1),
            lambda index, array, is_float: 0,
        ]


def _reads(expr: ir.Expr, loaded: set[ir.Var]) -> bool:
    return any(
        part.var in loaded if isinstance(part, ir.Read) else ir.pointer_of(part.address).space in ("global", "shared")
        for part in walk.subexpressions(expr)
        if isinstance(part, ir.Read | ir.Load)
    )
