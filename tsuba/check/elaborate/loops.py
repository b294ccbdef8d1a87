"""Loops: run at compile time, unrolled, or kept."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tsuba.check.elaborate import (
    aggregates,
    copying,
    expressions,
    field_order,
    indexing,
    marks,
    members,
    patterns,
    slices,
    unions,
)
from tsuba.check.elaborate.context import Context, JumpTarget
from tsuba.check.elaborate.narrowing import Known
from tsuba.check.elaborate.statements import enclose, jump_target, land, run_one, test_of
from tsuba.check.elaborate.values import Record, Scope, Stored, Text, Typed, Unknown, Value
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.tidy import collapse
from tsuba.ir.types import BOOL, U32, U64
from tsuba.parse import tree

_LONGEST_UNROLLED_MEMORY = 64
_STEPS_PER_ROUND = 2


class _Parts(NamedTuple):
    """What a loop evaluates in each round besides its body."""

    before: tree.Expr | None = None
    step: tree.Expr | None = None
    after: tree.Expr | None = None


def _for(cx: Context, stmt: tree.For) -> bool:
    with cx.scoped():
        if stmt.init:
            cx.run(stmt.init)
        return _loop(cx, stmt, _Parts(stmt.test, stmt.step))


def _while(cx: Context, stmt: tree.While) -> bool:
    with cx.scoped():
        return _loop(cx, stmt, _Parts(before=stmt.test) if stmt.tests_first else _Parts(after=stmt.test))


def _loop(cx: Context, stmt: tree.For | tree.While, parts: _Parts) -> bool:
    with jump_target(cx, stmt, "loop") as target:
        if cx.static:
            return _run_now(cx, stmt, target, parts)
        with cx.narrowing.repeating(stmt):
            goes_on = _emit_loop(cx, stmt, target, parts)
        cx.narrowing.meet(target.at_breaks)
        copying.end_loop(cx)
        return goes_on


def _run_now(cx: Context, stmt: tree.For | tree.While, target: JumpTarget, parts: _Parts) -> bool:
    before, step, after = parts

    def holds(test: tree.Expr | None) -> bool:
        known = None if test is None else test_of(cx, test)
        return not isinstance(known, ir.Const) or bool(known.value)

    at, closures = cx.at(stmt), cx.closures
    while holds(before):
        cx.spend(_STEPS_PER_ROUND, at)
        target.continues = 0
        with cx.scoped():
            if not run_one(cx, stmt.body) and not target.continues:
                return target.breaks > 0
        # Each round has its own variables, which a closure may keep.
        if cx.scope and cx.closures > closures:
            fresh = {binding: replace(slot) for binding, slot in cx.scope.slots.items()}
            cx.scope = Scope(cx.scope.parent, slots=fresh)
            closures = cx.closures
        if step:
            cx.evaluate(step)
        if not holds(after):
            break
    return True


def _emit_loop(cx: Context, stmt: tree.For | tree.While, target: JumpTarget, parts: _Parts) -> bool:
    before, step, after = parts
    at, label = cx.at(stmt), target.after
    target.next = label
    with cx.inside([], loop=True) as body:
        test, if_true = None, cx.narrowing.known
        if before is not None:
            test, if_true = _test_round(cx, target, before)
    if isinstance(test, ir.Const) and not test.value:
        cx.block.extend(body)
        return True
    if test is not None:
        _refuse_endless_countdown(test)
    can_end = test is not None and not isinstance(test, ir.Const)
    # A test that is one expression goes in the loop's head. Any other stays in the body, with a `break`.
    head = collapse(marks.code_of(body), test) if test and can_end else None
    if head:
        folded, body = body, []
        with cx.inside(body):
            marks.keep_folded(cx, ir.Const(BOOL, at, True), folded, [])
    elif test and can_end:
        body.append(ir.If(test.at, make.negation(test), [ir.Break(test.at, label)], []))
    with cx.inside(body, loop=True):
        cx.narrowing.known = if_true
        goes_on = run_one(cx, stmt.body)
        land(cx, target.at_continues, goes_on)
        repeats, at_the_end = goes_on or target.continues > 0, cx.narrowing.known
    with cx.inside([], loop=True) as foot:
        cx.narrowing.known = at_the_end
        if step:
            cx.recover(lambda: expressions.discard(cx, step))
        if after and not (isinstance(again := _test_round(cx, target, after)[0], ir.Const) and again.value):
            cx.emit(ir.If(cx.at(after), make.negation(again), [ir.Break(cx.at(after), label)], []))
            can_end |= repeats
    cx.emit(ir.Loop(at, label, head, body, foot))
    return can_end or target.breaks > 0


def _test_round(cx: Context, target: JumpTarget, node: tree.Expr) -> tuple[ir.Expr, Known]:
    """Gives a loop's test, and what holds if the loop goes on."""
    test, if_true, if_false = cx.narrowing.split(test_of(cx, node))
    if not (isinstance(test, ir.Const) and test.value):
        target.at_breaks.append(if_false)
    return test, if_true


def _refuse_endless_countdown(test: ir.Expr) -> None:
    match test:
        case ir.Op(op="ge", args=(counter, ir.Const(value=0))) if counter.type in (U32, U64):
            message = f"this is declared as {counter.type}, so it is never below 0, and the loop cannot end here"
            raise CompileError("unsigned-compare", message, test.at, "leave out the annotation, or make it signed")


def _for_each(cx: Context, stmt: tree.ForEach) -> bool:
    at = cx.at(stmt.iterable)
    if stmt.op == "await of" or stmt.kind not in ("const", "let", None):
        raise cx.refuse("this kind of loop", cx.at(stmt), "write `for (const x of array)`")
    items = cx.evaluate(stmt.iterable) if cx.static else cx.recover(lambda: _checked_iterable(cx, stmt))
    if stmt.op == "in" or isinstance(items, Text):
        if not isinstance(items, Record | Text):
            help = "write `for (const i of unroll(n))`"
            raise cx.refuse("`for ... in` over anything but a record", cx.at(stmt), help)
        keys = aggregates.keys_of(items) if isinstance(items, Record) else list(items.value)
        field_order.note_listed(cx, keys if isinstance(items, Record) else (), at)
        items = aggregates.new_array(cx, [Text(key) for key in keys], cx.site(stmt), at)

    def run_round(item: Value) -> bool:
        with cx.scoped():
            if stmt.kind:
                patterns.bind(cx, stmt.target, item)
            elif isinstance(stmt.target, tree.Expr):
                members.assign(cx, stmt.target, lambda: item)
            else:
                patterns.assign(cx, stmt.target, item)
            return run_one(cx, stmt.body)

    def run_round_at(place: members.Place) -> bool:
        return run_round(copying.settle(cx, members.get(cx, place, at), at))

    with jump_target(cx, stmt, "loop") as target:
        if isinstance(items, Unknown):
            with cx.inside([]):
                run_round(items)
            return True
        is_long = isinstance(items, Stored) and aggregates.need_length(items, at) > _LONGEST_UNROLLED_MEMORY
        if is_long or slices.slice_type(items):
            target.next = target.after
            count_over(cx, items, target.after, at, run_round_at)
            return True
        return _unroll(cx, target, items, run_round, at)


def _checked_iterable(cx: Context, stmt: tree.ForEach) -> Value:
    items = cx.evaluate(stmt.iterable)
    items = unions.present(cx, items, cx.at(stmt.iterable)) if stmt.op == "of" else items
    if stmt.op == "of" and not isinstance(items, Text) and not slices.slice_type(items):
        aggregates.need_length(items, cx.at(stmt.iterable))
    return items


def _unroll(cx: Context, target: JumpTarget, items: Value, run_round: Callable[[Value], bool], at: Position) -> bool:
    start, index, goes_on = len(cx.block), 0, True
    while goes_on and index < aggregates.need_length(items, at):
        target.next, target.continues = ir.Label("round"), 0
        round_start = len(cx.block)
        goes_on = run_round(aggregates.element(cx, items, index, at))
        land(cx, target.at_continues, goes_on)
        goes_on |= target.continues > 0
        enclose(cx, round_start, target.next, target.continues, at)
        index += 1
    enclose(cx, start, target.after, target.breaks, at)
    land(cx, target.at_breaks, goes_on)
    return goes_on or target.breaks > 0


def count_over(
    cx: Context, array: Value, label: ir.Label, at: Position, visit: Callable[[members.Place], object]
) -> None:
    """A run-time loop over an array that is too long to unroll."""
    var = ir.Var("i", U32, mutable=True)
    index = make.read(var, at)
    cx.emit(ir.Let(at, var, make.const(0, U32, at)))
    with cx.narrowing.repeating(at.span), cx.inside([], loop=True) as body:
        visit(indexing.locate(cx, array, Typed(cx.hold(index)), at))
    copying.end_loop(cx)
    if isinstance(array, Typed):
        length = make.convert(slices.length(array.expr, at).expr, U32)
    else:
        length = make.const(aggregates.need_length(array, at), U32, at)
    test = make.op("lt", at, index, length)
    cx.emit(ir.Loop(at, label, test, body, [ir.Assign(at, var, make.op("add", at, index, make.const(1, U32, at)))]))


HANDLERS: dict[type, Callable[..., bool]] = {tree.For: _for, tree.While: _while, tree.ForEach: _for_each}
