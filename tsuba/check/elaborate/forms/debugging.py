"""Assertions, `uniform` and `console.log`."""

from __future__ import annotations

from tsuba.check.elaborate import aggregates, expressions
from tsuba.check.elaborate.context import Attempt
from tsuba.check.elaborate.conversions import computed, constants_in, convert, is_float, numeric
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.values import (
    UNDEFINED,
    Choice,
    Record,
    Text,
    Typed,
    Value,
    describe,
    is_numeric,
    is_run_time,
)
from tsuba.diagnostics import CompileError
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, F64, I64, U32
from tsuba.parse import tree

_FORMATS = {"i32": "%d", "u32": "%u", "i64": "%lld", "u64": "%llu", "f32": "%.9g", "f64": "%.17g"}
_MOST_PRINTED_VALUES = 32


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
    call.takes(1, 2)
    holds, message = call.scalar(0, BOOL).constant, call.text(1) if call.has(1) else ""
    if holds is None:
        help = "use `assert`, which a checked run tests"
        raise CompileError("not-constant", "this condition is known only at run time", call.places[0], help)
    if not holds:
        raise _never_holds(call, message)
    return UNDEFINED


def _never_holds(call: Invocation, message: str) -> CompileError:
    text = f"this never holds{': ' * bool(message)}{message}"
    return CompileError("assertion", text, call.at, "check the constants that reach it")


def _uniform(call: Invocation) -> Value:
    call.takes(1)
    given = call.args[0]
    if not is_run_time(given) and (isinstance(given, Typed) or is_numeric(given)):
        return given
    value = given if isinstance(given, Typed) else computed(call.cx, given, call.places[0])
    return Typed(call.emit([value.expr], [value.type])[0].expr, value.hint, value.traps)


class _Line:
    """A printf format and its operands."""

    def __init__(self, call: Invocation) -> None:
        self.call, self.format = call, ""
        self.operands: list[ir.Expr] = []

    def add_text(self, text: str) -> None:
        self.format += text.replace("%", "%%").replace("\0", "\\0")

    def add_written(self, node: tree.Expr) -> None:
        """Here alone, a template or a sum with a string may hold run-time values."""
        if isinstance(node, tree.Template) and node.tag is None:
            for text, value in zip(node.texts, [*node.values, None], strict=True):
                self.add_text(text)
                if value:
                    self.add_written(value)
        elif isinstance(node, tree.Binary) and _is_text(node):
            self.add_written(node.left)
            self.add_written(node.right)
        elif isinstance(node, tree.Spread):
            self.add_all(
                "", aggregates.elements(self.call.cx, self.call.cx.evaluate(node.value), self.call.at), " ", ""
            )
        else:
            self.add(self.call.cx.evaluate(node))

    def add(self, value: Value) -> None:
        cx, at = self.call.cx, self.call.at
        if isinstance(value, Record):
            fields = aggregates.fields(cx, value, at)
            self.add_all("{ ", list(fields.values()), ", ", " }", [f"{name}: " for name in fields])
        elif aggregates.length_of(value) is not None:
            self.add_all("[", aggregates.elements(cx, value, at), ", ", "]")
        elif not is_run_time(value):
            self.add_text(expressions.text_of(cx, value, at))
        elif isinstance(value, Typed) and value.type is BOOL:
            self.format += "%u"
            self.operands.append(make.convert(value.expr, U32))
        elif is_numeric(value):
            is_wide = isinstance(value, Choice) and any(abs(each.value) >= 1 << 31 for each in constants_in(value))
            number = (
                convert(cx, value, F64 if is_float(numeric(value, at)) else I64, at)
                if is_wide
                else computed(cx, value, at)
            )
            self.format += _FORMATS[number.type.name]
            self.operands.append(number.expr)
        else:
            raise CompileError(
                "type-mismatch", f"`console.log` cannot print {describe(value)}", at, "print its elements"
            )

    def add_all(self, start: str, values: list[Value], between: str, end: str, labels: list[str] | None = None) -> None:
        self.add_text(start)
        for index, value in enumerate(values):
            self.add_text(between * bool(index) + (labels[index] if labels else ""))
            self.add(value)
        self.add_text(end)


def _is_text(node: tree.Expr) -> bool:
    if isinstance(node, tree.Binary):
        return node.op == "+" and (_is_text(node.right) or _is_text(node.left))
    return isinstance(node, tree.String | tree.Template)


def _log(call: Invocation) -> Value:
    """A direct call comes with its arguments unevaluated."""
    call.cx.need_thread("`console.log`", call.at)
    line = _Line(call)
    line.add_all("", call.args, " ", "")
    for index, node in enumerate(call.node.args if call.node else ()):
        line.add_text(" " * bool(index))
        line.add_written(node)
    if len(line.operands) > _MOST_PRINTED_VALUES:
        message = f"`console.log` prints at most {_MOST_PRINTED_VALUES} run-time numbers, not {len(line.operands)}"
        raise CompileError("limit", message, call.at, "print them in several calls")
    line.add(Text("\n"))
    call.emit(line.operands, options={"format": line.format})
    return UNDEFINED


FORMS: dict[str, Handler] = {"assert": _assert, "staticAssert": _static_assert, "uniform": _uniform, "log": _log}
