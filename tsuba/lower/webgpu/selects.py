"""WGSL's `select` evaluates both choices, so one that would load from memory becomes an `if`."""

from __future__ import annotations

from tsuba.ir import make, walk
from tsuba.ir import nodes as ir
from tsuba.ir.operators import LAZY
from tsuba.lower.webgpu.editing import expand, move_test_inside


def branch_around_loads(kernel: ir.Kernel) -> None:
    expand(kernel.body, _statement)


def _statement(stmt: ir.Stmt) -> ir.Body:
    before: ir.Body = []
    walk.replace_expressions(stmt, lambda expr: _value(expr, before))
    if before and isinstance(stmt, ir.Loop) and stmt.test:
        move_test_inside(stmt, before, stmt.test)
        return [stmt]
    return [*before, stmt]


def _loads(expr: ir.Expr) -> bool:
    return any(isinstance(part, ir.Load) for part in walk.subexpressions(expr))


def _value(expr: ir.Expr, before: ir.Body) -> ir.Expr:
    operands = walk.operands(expr)
    if not isinstance(expr, ir.Op) or expr.op not in LAZY:
        return walk.with_operands(expr, [_value(each, before) for each in operands]) if operands else expr
    at, test = expr.at, _value(operands[0], before)
    branches: list[ir.Body] = [[] for _ in operands[1:]]
    choices = [_value(each, branch) for each, branch in zip(operands[1:], branches, strict=True)]
    if not any(branches) and not (expr.op == "select" and any(map(_loads, choices))):
        return walk.with_operands(expr, [test, *choices])
    chosen = ir.Var("chosen", expr.type, True)
    for choice, branch in zip(choices, branches, strict=True):
        branch.append(ir.Assign(at, chosen, choice))
    result = make.read(chosen, at)
    if expr.op == "select":
        before += [ir.Let(at, chosen, None), ir.If(at, test, *branches)]
    else:
        undecided = result if expr.op == "and" else make.negation(result)
        before += [ir.Let(at, chosen, test), ir.If(at, undecided, branches[0], [])]
    return result
