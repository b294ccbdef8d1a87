"""Turns the elements of a small local array of integers into variables, which the ranges can follow."""

from __future__ import annotations

from collections import Counter

from tsuba.ir import fold, make, walk
from tsuba.ir import nodes as ir
from tsuba.ir.types import Scalar
from tsuba.ranges.survey import is_tracked

_LONGEST = 32


def name_elements(kernel: ir.Kernel) -> None:
    """Of the arrays that are only read and written, at constant indices."""
    uses, plain = Counter[ir.Allocation](), Counter[ir.Allocation]()
    for stmt in walk.statements(kernel.body):
        parts = [part for expr in walk.expressions(stmt) for part in walk.subexpressions(expr)]
        uses.update(part.allocation for part in parts if isinstance(part, ir.AddressOf))
        accesses = (each for each in (stmt, *parts) if isinstance(each, ir.Load | ir.Store))
        plain.update(element[0] for each in accesses if (element := _element(each.address)))
    named = {array for array, count in plain.items() if count == uses[array]}
    variables: dict[tuple[ir.Allocation, int] | None, ir.Var] = {}

    def read(expr: ir.Expr) -> ir.Expr:
        var = variables.get(_element(expr.address)) if isinstance(expr, ir.Load) else None
        return make.read(var, expr.at) if var else expr

    def rewritten(stmt: ir.Stmt) -> ir.Body:
        if isinstance(stmt, ir.Declare) and (array := stmt.allocation) in named:
            of = array.layout.element
            assert isinstance(of, Scalar)
            own = {(array, index): ir.Var(array.name, of, True) for index in range(array.layout.length)}
            variables.update(own.items())
            return [
                ir.Let(stmt.at, var, ir.Const(of, stmt.at, fold.convert(0, of)) if stmt.zeroed else None)
                for var in own.values()
            ]
        walk.replace_expressions(stmt, lambda expr: walk.rewrite(expr, read))
        for body in walk.bodies(stmt):
            body[:] = [each for inner in body for each in rewritten(inner)]
        if isinstance(stmt, ir.Store) and (var := variables.get(_element(stmt.address))):
            return [ir.Assign(stmt.at, var, stmt.value)]
        return [stmt]

    if named:
        kernel.body = [each for stmt in kernel.body for each in rewritten(stmt)]


def _element(address: ir.Expr) -> tuple[ir.Allocation, int] | None:
    match address:
        case ir.Element(base=ir.AddressOf(allocation=array), index=ir.Const(value=int(index))):
            is_small = array.space == "local" and 0 <= index < array.layout.length <= _LONGEST
            return (array, index) if is_small and is_tracked(array.layout.element) else None
    return None
