"""Assertions, `uniform` and `console.log`."""

from __future__ import annotations

import json
import re
from functools import partial

from tsuba import limits
from tsuba.check.elaborate import expressions
from tsuba.check.elaborate.context import Attempt
from tsuba.check.elaborate.conversions import computed
from tsuba.check.elaborate.forms.messages import drafts_of, for_each_wording
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.values import UNDEFINED, Typed, Value, is_run_time, is_scalar
from tsuba.diagnostics import CompileError, Position
from tsuba.intrinsics.console.formatting import Instance, Items, Printable, String, format_line, to_string
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, F64, I64, U64, word_of
from tsuba.parse import tree
from tsuba.resolve.model import TILES
from tsuba.scalars import number_text


def _assert(call: Invocation) -> Value:
    """A direct call comes with its arguments unevaluated."""
    cx, nodes = call.cx, call.node.args if call.node else []
    count = len(call.args) + len(nodes)
    if (
        not count
        or (count > 2 and call.name == "assert" and call.node)
        or (nodes and isinstance(nodes[0], tree.Spread))
    ):
        raise CompileError("type-mismatch", f"`{call.name}` takes a condition, and then a message", call.at)
    holds = expressions.condition(cx, nodes[0]) if nodes else call.scalar(0, BOOL).expr
    drafts = drafts_of(call, call.args[1:2], nodes[1:])
    if isinstance(holds, ir.Const) and holds.value:
        return UNDEFINED
    is_certain = isinstance(holds, ir.Const) and cx.is_always_reached and not isinstance(cx.owner, Attempt)
    return for_each_wording(call, drafts, partial(_emit_assertion, call, holds, is_certain))


def _emit_assertion(call: Invocation, holds: ir.Expr, is_certain: bool, given: list[Printable]) -> None:
    cx, at = call.cx, call.at
    texts, values = _message(call, [] if given == ["undefined"] else given)
    if is_certain:
        raise _never_holds(call, "…".join(texts))
    options: dict[str, str | int] = {"message": "…".join(texts)}
    if values and (cx.world.is_native or cx.planning):
        where = "a SIMD function" if cx.world.is_native else "a routine"
        raise CompileError("unsupported", f"in {where}, an assertion's message must be constant", at, "drop its values")
    if len(values) > limits.MAX_ASSERTION_VALUES:
        message = (
            f"an assertion shows at most {limits.MAX_ASSERTION_VALUES} run-time values, and this has {len(values)}"
        )
        raise CompileError("limit", message, at, "print the others with `console.log`")
    words = [_as_word(value, at) for value in values]
    if words:
        options["parts"] = json.dumps(
            [texts[0], *(part for (of, _), text in zip(words, texts[1:], strict=True) for part in (of, text))]
        )
    call.emit([holds, *(word for _, word in words)], options=options, op="assert")


def _message(call: Invocation, given: list[Printable]) -> tuple[list[str], list[ir.Expr]]:
    """The run-time values in it, and the texts around them."""
    if any(isinstance(part, Items | Instance) for part in given):
        raise call.cx.refuse("a record or an array as a message", call.at, "put its parts in a template")
    if len(given) > 1 and isinstance(given[0], String):
        if any(isinstance(piece, str) and re.search("%[sdifjoOc%]", piece) for piece in given[0].pieces):
            raise call.cx.refuse("a specifier such as `%d` in an assertion", call.at, "write a template")
    texts, values = [""], []
    for piece in [piece for part in given for piece in (" ", *to_string(part).pieces)][1:]:
        if isinstance(piece, str | ir.Const):
            texts[-1] += piece if isinstance(piece, str) else number_text(piece.value)
        else:
            texts.append("")
            values.append(piece)
    return texts, values


def _as_word(value: ir.Expr, at: Position) -> tuple[str, ir.Expr]:
    """The value in 64 bits, and the type by which a host reads those."""
    of = ir.scalar_of(value)
    if of is BOOL:
        return "bool", make.select(value, make.const(1, I64, at), make.const(0, I64, at), at)
    if of.is_float:
        return "f64", make.bitcast(make.convert(value, F64), I64)
    return "u64" if word_of(of) is U64 else "i64", make.convert(value, I64)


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


def _log(call: Invocation) -> Value:
    """A direct call comes with its arguments unevaluated."""
    call.cx.need_thread("`console.log`", call.at)

    def print_line(values: list[Printable]) -> None:
        operands, options = format_line(values, call.at)
        call.emit(operands, options=options)

    return for_each_wording(call, drafts_of(call, call.args, call.node.args if call.node else ()), print_line)


FORMS: dict[str, Handler] = {"assert": _assert, "staticAssert": _static_assert, "uniform": _uniform, "log": _log}
FUNCTIONS: dict[str, Handler] = {"console.assert": _assert}
