"""`Math`, and the other functions of numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from tsuba.check.elaborate import arithmetic, bitwise, constants, presence, wholes
from tsuba.check.elaborate.arithmetic import apply
from tsuba.check.elaborate.choices import map_choice
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import (
    as_floats,
    choice_hint,
    common_hint,
    common_type,
    computed,
    constants_in,
    convert,
    holding_type,
    is_float,
    observed,
    refuse_mixed_signs,
    refuse_quotient,
    sized,
    traps_of,
    unify,
)
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.values import (
    Choice,
    Nothing,
    Number,
    Numeric,
    Typed,
    Value,
    boolean,
    describe,
    is_numeric,
    outgrows_f32,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.intrinsics import INTRINSICS
from tsuba.ir import fold, make
from tsuba.ir.types import F32, exact

_QUOTIENTS = {"Math.floor": "floorDiv", "Math.ceil": "ceilDiv", "Math.round": "roundDiv"}


def _untyped(args: Sequence[Numeric], at: Position, work: Callable[..., Number]) -> Numeric | None:
    """The result, if the operands are untyped and so it is too."""
    constants.observe(*(constant for arg in args for constant in constants_in(arg)), at=at)
    choices = [arg for arg in args if not isinstance(arg, Number)]
    if not choices:
        return work(*args)
    if len(choices) > 1 or not isinstance(choice := choices[0], Choice):
        return None
    return map_choice(choice, lambda one: work(*(one if arg is choice else arg for arg in args)))


def _in_doubles(name: str) -> Callable[..., Number]:
    evaluate = INTRINSICS[name].evaluate
    assert evaluate is not None
    return lambda *args: constants.number(float(evaluate(*(constants.as_double(arg.value) for arg in args))), *args)


def _exactly(name: str) -> Callable[..., Number]:
    evaluate = INTRINSICS[name].evaluate
    assert evaluate is not None
    return lambda *args: constants.number(evaluate(*(arg.value for arg in args)), *args)


def _on_floats(call: Invocation, args: list[Numeric]) -> Numeric:
    if not call.intrinsic.accepts and (result := _untyped(args, call.at, _in_doubles(call.name))):
        return result
    if call.intrinsic.accepts:
        return apply(call.cx, call.name, [convert(call.cx, arg, F32, call.at) for arg in args], call.at)
    typed = as_floats(call.cx, args, call.at)
    return replace(apply(call.cx, call.name, typed, call.at), hint=common_hint(args, as_float=True))


def _float(call: Invocation) -> Value:
    call.takes(len(call.intrinsic.params))
    return _on_floats(call, call.numbers())


def _hypot(call: Invocation) -> Value:
    args = call.numbers()
    if all(isinstance(arg, Number) for arg in args):
        return _in_doubles(call.name)(*args)
    typed: list[Numeric] = [*as_floats(call.cx, args, call.at), *[Number(0)] * (len(args) == 1)]
    return reduce(lambda left, right: _on_floats(call, [left, right]), typed)


def _power(call: Invocation) -> Value:
    call.takes(2)
    base, exponent = call.numbers()
    return arithmetic.power(call.cx, base, exponent, call.at)


def _rounding(call: Invocation) -> Value:
    call.takes(1)
    (value,) = call.numbers()
    in_doubles = _in_doubles(call.name)
    if result := _untyped([value], call.at, lambda x: x if isinstance(x.value, int) else in_doubles(Number(x.value))):
        return result
    typed = computed(call.cx, value, call.at)
    is_quotient = call.node and getattr(call.node.args[0], "op", None) == "/"
    if not (is_quotient and typed.operands and typed.operands[0].type.is_int):
        if typed.type.is_float:
            return wholes.marked(call.cx, computed(call.cx, _on_floats(call, [value]), call.at), call.at)
        refuse_quotient(typed, f"`{call.name}`", call.at)
        return typed
    for operand in typed.operands:
        refuse_quotient(operand, f"`{call.name}`", call.at)
    a, b = typed.operands
    if call.name == "Math.trunc" or (call.name == "Math.floor" and not a.type.signed):
        result = sized(call.cx, make.op("div", call.at, a.expr, b.expr), a, b)
    else:
        result = apply(call.cx, _QUOTIENTS[call.name], [a, b], call.at)
    if typed.type.is_int:
        return replace(result, hint=typed.hint)
    # A fraction such as `t / 4294967296` has `as_float`. Any other float quotient has an operand spelled as a float.
    return result if typed.as_float else wholes.spelled_as_float(result)


def _ceil_div(call: Invocation) -> Value:
    call.takes(2)
    args = call.numbers()

    def on_constants(a: Number, b: Number) -> Number:
        if isinstance(a.value, int) and isinstance(b.value, int) and b.value:
            return _exactly("ceilDiv")(a, b)
        return _in_doubles("Math.ceil")(Number(constants.calculate("div", a, b, call.at).value))

    if result := _untyped(args, call.at, on_constants):
        return result
    for value, place in zip(args, call.places, strict=True):
        if is_float(value):
            message = f"`ceilDiv` takes integers, but this is {describe(value)}"
            raise CompileError("type-mismatch", message, place, "write `Math.ceil(a / b)`")
    refuse_mixed_signs(args, call.at)
    to = common_type(args, call.at)
    operands = [observed(call.cx, value, "a division", call.at) for value in args]
    result = apply(call.cx, "ceilDiv", unify(call.cx, operands, call.at, exact(to) if to.signed else to), call.at)
    return replace(result, hint=common_hint(args))


def _magnitude(call: Invocation) -> Value:
    call.takes(1)
    if result := _untyped(call.numbers(), call.at, _exactly(call.name)):
        return result
    cx, at = call.cx, call.at
    value = observed(cx, computed(cx, call.args[0], at), "`Math`", at)
    if call.name == "Math.abs" and value.type.is_int:
        if not value.type.signed:
            return value
        value = replace(value, expr=make.convert(value.expr, exact(value.type)))
    result = replace(apply(cx, call.name, [value], at), hint=value.hint, traps=value.traps)
    if value.whole:
        return wholes.unrounded(cx, result, [value], apply(cx, call.name, [value.whole], at), at)
    return result


def _extreme_of(cx: Context, name: str, args: list[Numeric], at: Position) -> Numeric:
    exactly = _exactly(name)
    start = Number(math.inf if name == "Math.min" else -math.inf)
    if result := _untyped(args, at, lambda *numbers: reduce(exactly, numbers) if numbers else start):
        return result
    if any(map(is_float, args)) and any(map(outgrows_f32, args)) and (integers := wholes.spelled_integers(args)):
        return wholes.spelled_as_float(computed(cx, _extreme_of(cx, name, integers, at), at))
    to, operands = holding_type(args, at), args
    if to.is_int:
        refuse_mixed_signs(args, at)
        bitwise.refuse_negative_mask(args, at)
        operands = [observed(cx, value, "`Math`", at) for value in args]
    best = reduce(lambda left, right: apply(cx, name, [left, right], at), unify(cx, operands, at, to))
    best = Typed(best.expr, choice_hint(args), traps_of(*args) if to.is_int else best.traps, best.size)
    if to.is_float and (integers := wholes.as_integers([wholes.saturated(value, at) for value in args])):
        return wholes.unrounded(cx, best, [best], computed(cx, _extreme_of(cx, name, integers, at), at), at)
    return best


def _clamp(call: Invocation) -> Value:
    call.takes(3)
    value, low, high = call.numbers()
    if isinstance(high, Typed) and not (isinstance(value, Typed) or isinstance(low, Typed)):
        value = unify(call.cx, [value], call.at, common_type([value, low, high], call.at))[0]
    return _extreme_of(call.cx, "Math.min", [_extreme_of(call.cx, "Math.max", [value, low], call.at), high], call.at)


def _fround(call: Invocation) -> Value:
    call.takes(1)
    if result := _untyped(call.numbers(), call.at, lambda x: Number(fold.round_to(x.value, F32), "float")):
        return result
    return convert(call.cx, call.args[0], F32, call.at, "cast")


def classify(call: Invocation) -> Value:
    call.takes(1)
    presence.note_test(call.cx, call.args[0])
    if isinstance(given := call.args[0], Nothing) and call.callee.name in ("isNaN", "isFinite"):
        return boolean((given.word == "undefined") == (call.name == "isNaN"), call.at)  # They convert it first.
    cx, at, test = call.cx, call.at, call.name.removeprefix("Number.")
    if not is_numeric(call.args[0]):
        return boolean(False, at)
    (value,) = call.numbers()
    if isinstance(value, Number):
        x = constants.as_double(value.value)
        return boolean({"isNaN": math.isnan, "isFinite": math.isfinite}.get(test, float.is_integer)(x), at)
    if not is_float(value):
        refuse_quotient(value, f"`{call.name}`", at)
        return boolean(test != "isNaN", at)
    held = Typed(cx.hold(computed(cx, value, at).expr))
    if test == "isNaN":
        return sized(cx, make.op("ne", at, held.expr, held.expr), held)
    finite = make.op("lt", at, apply(cx, "Math.abs", [held], at).expr, make.const(math.inf, held.type, at))
    whole = make.op("eq", at, apply(cx, "Math.trunc", [held], at).expr, held.expr)
    return sized(cx, finite if test == "isFinite" else make.both(finite, whole), held)


FORMS: dict[str, Handler] = {
    "float": _float,
    "hypot": _hypot,
    "power": _power,
    "rounding": _rounding,
    "quotient": _ceil_div,
    "magnitude": _magnitude,
    "extreme": lambda call: _extreme_of(call.cx, call.name, call.numbers(), call.at),
    "clamp": _clamp,
    "fround": _fround,
    "classify": classify,
}
