"""Assertions, `uniform` and `console.log`."""

from __future__ import annotations

from tsuba.check.elaborate import aggregates
from tsuba.check.elaborate.context import Attempt
from tsuba.check.elaborate.conversions import computed, convert, is_float
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.values import (
    UNDEFINED,
    Choice,
    Nothing,
    Number,
    Record,
    Text,
    Typed,
    Value,
    describe,
    is_numeric,
    is_run_time,
    is_scalar,
    typed_array_of,
)
from tsuba.diagnostics import CompileError
from tsuba.intrinsics.console.formatting import Items, Printable, String, format_line, to_string
from tsuba.ir import fold
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, F64, I64, U64
from tsuba.parse import tree
from tsuba.resolve.model import TILES
from tsuba.scalars import TYPED_ARRAYS

_ARRAY_CLASSES = {scalar: name for name, scalar in TYPED_ARRAYS.items()}


def _assert(call: Invocation) -> Value:
    call.takes(1, 2)
    cx, holds = call.cx, call.scalar(0, BOOL)
    message = call.text(1) if call.has(1) else ""
    if holds.constant:
        return UNDEFINED
    if holds.constant is not None and cx.is_always_reached and not isinstance(cx.owner, Attempt):
        raise _never_holds(call, message)
    call.emit([holds.expr], options={"message": message})
    return UNDEFINED


def _static_assert(call: Invocation) -> Value:
    call.takes(1, 3)
    holds, message = call.scalar(0, BOOL).constant, call.text(1) if call.has(1) else ""
    if holds:
        return UNDEFINED
    help = call.text(2) if call.has(2) else ""
    if message and call.at.span.source.name.startswith(f"{TILES}/"):  # These are the tile layer's error messages.
        raise CompileError("tile", message, call.at, help)
    if holds is None:
        help = "use `assert`, which a checked run tests"
        raise CompileError("not-constant", "this condition is known only at run time", call.places[0], help)
    raise _never_holds(call, message, help)


def _never_holds(call: Invocation, message: str, help: str = "") -> CompileError:
    text = f"this never holds{': ' * bool(message)}{message}"
    return CompileError("assertion", text, call.at, help or "check the constants that reach it")


def _uniform(call: Invocation) -> Value:
    call.takes(1)
    given = call.args[0]
    if not is_run_time(given) and is_scalar(given):
        return given
    value = given if isinstance(given, Typed) else computed(call.cx, given, call.places[0])
    return Typed(call.emit([value.expr], [value.type])[0].expr, value.hint, value.traps)


def _printable(call: Invocation, value: Value, around: tuple[Value, ...] = ()) -> Printable:
    """Reads all that a value holds now. `around` are the arrays and records that it lies in."""
    cx, at = call.cx, call.at
    if any(value is outer for outer in around):
        raise CompileError("unsupported", "`console.log` cannot print what contains itself", at, "print its parts")
    if isinstance(value, Record):
        fields = aggregates.fields(cx, value, at)
        return {name: _printable(call, field, (*around, value)) for name, field in fields.items()}
    if aggregates.length_of(value) is not None:
        items = [_printable(call, item, (*around, value)) for item in aggregates.elements(cx, value, at)]
        return Items(items, _ARRAY_CLASSES.get(str(typed_array_of(value)), ""))
    if isinstance(value, Text):
        return String([value.value])
    if isinstance(value, Nothing):
        return "null" if value.word == "null" else "undefined"
    if isinstance(value, Number):
        if isinstance(value.value, int) and I64.min <= value.value <= U64.max:
            return ir.Const(I64 if value.value < 0 else U64, at, value.value)
        return ir.Const(F64, at, fold.round_to(value.value, F64))
    if isinstance(value, Typed) and value.type is BOOL:
        return value.expr
    if isinstance(value, Choice):
        # Its constants have no type yet, and the widest one keeps them all exact.
        return convert(cx, value, F64 if is_float(value) else I64, at).expr
    if is_numeric(value):
        return computed(cx, value, at).expr
    raise CompileError("type-mismatch", f"`console.log` cannot print {describe(value)}", at, "print its elements")


def _string(call: Invocation, node: tree.Expr) -> String:
    """Only inside `console.log` may a template, or a sum with a string, hold run-time values."""
    if isinstance(node, tree.Template) and node.tag is None:
        pieces: list[str | ir.Expr] = [node.texts[0]]
        for value, text in zip(node.values, node.texts[1:], strict=True):
            pieces += [*_string(call, value).pieces, text]
        return String(pieces)
    if isinstance(node, tree.Binary) and _is_text(node):
        return String([*_string(call, node.left).pieces, *_string(call, node.right).pieces])
    return to_string(_printable(call, call.cx.evaluate(node)))


def _is_text(node: tree.Expr) -> bool:
    if isinstance(node, tree.Binary):
        return node.op == "+" and (_is_text(node.right) or _is_text(node.left))
    return isinstance(node, tree.String | tree.Template)


def _log(call: Invocation) -> Value:
    """A direct call comes with its arguments unevaluated."""
    call.cx.need_thread("`console.log`", call.at)
    given: list[Value | String] = list(call.args)
    for node in call.node.args if call.node else ():
        if isinstance(node, tree.Spread):
            given += aggregates.elements(call.cx, call.cx.evaluate(node.value), call.at)
        else:
            given.append(_string(call, node) if _is_text(node) else call.cx.evaluate(node))
    # A later argument may change a record, so records are read only once all the arguments are evaluated.
    values = [value if isinstance(value, String) else _printable(call, value) for value in given]
    operands, options = format_line(values, call.at)
    call.emit(operands, options=options)
    return UNDEFINED


FORMS: dict[str, Handler] = {"assert": _assert, "staticAssert": _static_assert, "uniform": _uniform, "log": _log}
