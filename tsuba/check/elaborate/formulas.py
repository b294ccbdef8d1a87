"""Turns a spec's `grid` and `expects` into the formulas that a launch evaluates. They are elaborated like a kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tsuba.check.elaborate import aggregates, calls, kernels
from tsuba.check.elaborate.context import Context, Reported, Runaway, World
from tsuba.check.elaborate.conversions import integer, truth
from tsuba.check.elaborate.values import Closure, KernelValue, Record, Typed, Value, describe, is_numeric, is_undefined
from tsuba.diagnostics import CompileError, Position, Report, Span
from tsuba.ir import nodes as ir
from tsuba.ir.formulas import formulas_of
from tsuba.ir.types import BOOL, U32
from tsuba.manifest import Expectation, Formula
from tsuba.parse import tree
from tsuba.resolve.model import TILES

_Results = Callable[[Context, Value, Position], list[ir.Expr]]


def add_formulas(world: World, value: KernelValue, kernel: ir.Kernel, report: Report) -> None:
    """A field that is not a function is skipped, as `forms/spec.py` has reported it."""
    assert isinstance(value.spec, Record)
    kernel.expects = []
    given = {key: slot.value for key, slot in value.spec.slots.items() if isinstance(slot.value, Closure)}
    grid = given.get("grid")
    # The tile library's grid goes through the body, and would report its errors again, with no line of the author's.
    if isinstance(grid, Closure) and not (report.failed and grid.function.span.source.name.startswith(f"{TILES}/")):
        sizes = evaluate(world, value, grid, _sizes, report)
        kernel.grid = sizes and [*sizes, 1, 1][:3]
    if isinstance(expects := given.get("expects"), Closure):
        for span, part in _conditions(expects.function):
            for holds in evaluate(world, value, replace(expects, function=part), _holds, report) or ():
                if holds != 1:
                    text = " ".join(span.text.split())
                    kernel.expects.append(Expectation(text=text, holds=holds, file=span.source.name, line=span.line))


def _conditions(function: tree.Function) -> list[tuple[Span, tree.Function]]:
    """A function for each operand of the `&&` that is returned, so that a launch can name the one that failed."""
    body = function.body
    result: tree.Expr | None = None
    if not isinstance(body, tree.Block):
        result = body
    elif body.body and isinstance(last := body.body[-1], tree.Return) and not any(map(_returns, body.body[:-1])):
        result = last.value
    if result is None:
        return [(function.span, function)]
    operands, pending = [], [result]
    while pending:
        if isinstance(node := pending.pop(), tree.Binary) and node.op == "&&":
            pending += [node.right, node.left]
        else:
            operands.append(node)

    def returning(node: tree.Expr) -> tree.Block | tree.Expr:
        if not isinstance(body, tree.Block):
            return node
        return tree.Block(body.span, [*body.body[:-1], tree.Return(node.span, node)])

    return [(node.span, replace(function, body=returning(node), returns=None)) for node in operands]


def _returns(node: tree.Node) -> bool:
    if isinstance(node, tree.Function):
        return False
    return isinstance(node, tree.Return) or any(map(_returns, node.children()))


def _sizes(cx: Context, result: Value, at: Position) -> list[ir.Expr]:
    sizes = [result] if aggregates.length_of(result) is None else aggregates.elements(cx, result, at)
    if not 1 <= len(sizes) <= 3 or not all(map(is_numeric, sizes)):
        message = f"`grid` returns a number of blocks, or an array of up to three, and this is {describe(result)}"
        raise CompileError("kernel-spec", message, at, "write `grid: (x, n) => ceilDiv(n, 256)`")
    return [integer(cx, size, at, "a size of the grid").expr for size in sizes]


def _holds(cx: Context, result: Value, at: Position) -> list[ir.Expr]:
    if is_undefined(result) or isinstance(result, Closure | Record):
        message = f"`expects` returns a condition, and this is {describe(result)}"
        raise CompileError("kernel-spec", message, at, "write `expects: (x, n) => n % 4 === 0`")
    return [result.expr if isinstance(result, Typed) and result.type is BOOL else truth(cx, result, at)]


def evaluate(
    world: World, value: KernelValue, function: Closure, results: _Results, report: Report
) -> list[Formula] | None:
    at = Position(function.function.body.span)
    found: list[ir.Expr] = []

    def call(cx: Context, arguments: list[Value]) -> Value:
        result = cx.known(calls.call(cx, function, arguments, at), at)
        found.extend(results(cx, result, at))
        return result

    def run(cx: Context) -> tuple[ir.Param, ...]:
        cx.multiprocessors = ir.Var("multiprocessors", U32)
        cx.remembered = dict(world.kept_for_spec.get(value, {}))
        params, arguments = kernels.declare_params(cx, value)
        found.clear()
        cx.recover(partial(call, cx, arguments))
        return tuple(params)

    try:
        cx, kernel = kernels.emit(world, value.head, run)
        report.extend(cx.report)
        if cx.report.failed or not found:
            return None
        assert cx.multiprocessors is not None
        return formulas_of(kernel.body, found, kernel.arguments, cx.multiprocessors)
    except (CompileError, Runaway) as error:
        report.add(error.diagnostic)
    except Reported:
        pass
    return None
