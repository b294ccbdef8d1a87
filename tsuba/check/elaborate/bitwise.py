"""The bit operators. They see the low 32 bits of their operands, or 64 if one comes from a 64-bit type."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tsuba.check.elaborate import constants, doubts, wholes
from tsuba.check.elaborate.choices import map_choice
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import (
    common_hint,
    common_type,
    computed,
    constants_in,
    convert,
    integer,
    is_float,
    number_in,
    observed,
    refuse_mixed_signs,
    shifted_type,
    sized,
    traps_of,
)
from tsuba.check.elaborate.values import (
    NO_TRAPS,
    Choice,
    Hint,
    Number,
    Numeric,
    Shifted,
    Trap,
    Typed,
    Value,
    constant_of,
    describe,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import EXACT, I32, INT, MIXED, U32, Scalar, exact, word_of

SHIFTS = ("shl", "shr", "ushr")


def combine(cx: Context, op: str, left: Numeric, right: Numeric, at: Position) -> Typed:
    """`&`, `|` or `^`."""
    values = [_whole(left, at), _whole(right, at)]
    refuse_mixed_signs(values, at)
    of = common_type(values, at)
    is_masked = op == "bit_and" and any(0 <= (constant_of(value) or -1) <= I32.max for value in values)
    a, b = (_low_bits(cx, value, of, None if is_masked else 0, at) for value in values)
    traps = NO_TRAPS if is_masked else traps_of(*values) & Trap.TURNED
    return _result(cx, make.op(op, at, a.expr, b.expr), of, values, traps, a, b)


def invert(cx: Context, value: Value, at: Position) -> Numeric:
    value = number_in(cx, value, at)
    if isinstance(value, Number):
        return constants.invert(value, at)
    if isinstance(value, Choice):
        return map_choice(value, partial(constants.invert, at=at))
    if isinstance(value, Shifted):
        return Shifted(value.base, lambda to: computed(cx, invert(cx, value.build(to), at), at))
    operand = computed(cx, _whole(value, at), at)
    bits = _low_bits(cx, operand, operand.type, 0, at)
    return _result(cx, make.op("bit_not", at, bits.expr), operand.type, [operand], operand.traps & Trap.TURNED, bits)


def shift(cx: Context, op: str, left: Numeric, right: Numeric, at: Position) -> Numeric:
    left, by = _whole(left, at), integer(cx, right, at, "a shift's count")
    count = sized(cx, make.convert(by.expr, U32), by)
    if not isinstance(left, Number):
        return _shift(cx, op, computed(cx, left, at), count, at)
    if count.constant is not None:
        return constants.calculate(op, left, Number(constant_of(by) or 0), at)

    def shifted(to: Scalar) -> Typed:
        return _shift(cx, op, Typed(constants.fit(left, to, at, either_sign=True)), count, at)

    if op == "shl":
        return Shifted(left, lambda to: _untyped(shifted(to)) if to is I32 else shifted(to))
    to = shifted_type(left)
    return shifted(to) if to.bits == 64 or op == "ushr" else _untyped(shifted(I32))


def _untyped(value: Typed) -> Typed:
    return Typed(make.convert(value.expr, INT), size=value.size + 1)


def _shift(cx: Context, op: str, value: Typed, count: Typed, at: Position) -> Typed:
    of, word = value.type, word_of(value.type)
    if of is INT and (count.constant or 0) >= word.bits:
        help = "give the left side a type, as in `(x as u64) << 40`"
        raise CompileError("literal-range", f"an untyped number cannot be shifted by {count.constant}", at, help)
    if op == "shr" and of.is_exact and not word.signed:
        # Its true value may be below zero, which the low bits do not show.
        held = value.expr if isinstance(value.expr, ir.Read) else cx.hold(value.expr)
        return sized(cx, make.op("shr", at, held, count.expr), count, hint=_unmultiplied([value]))
    bits = _low_bits(cx, value, of, int(31 if count.constant is None else count.constant) * (op == "shl"), at)
    if op == "ushr":
        unsigned = make.convert(bits.expr, types.integer(word.bits, signed=False))
        return sized(cx, make.op("shr", at, unsigned, count.expr), bits, count)
    return _result(cx, make.op(op, at, bits.expr, count.expr), of, [value], value.traps & Trap.TURNED, bits, count)


def to_word(cx: Context, value: Value, to: Scalar, at: Position) -> Numeric:
    """`x | 0` and `~~x`, or for u32 `x >>> 0`. They take any number, and are JavaScript's in every way."""
    value = number_in(cx, value, at)
    if isinstance(value, Number):
        return constants.to_word(value, to, at)
    if isinstance(value, Choice):
        return map_choice(value, partial(constants.to_word, to=to, at=at))
    operand = computed(cx, value, at)
    if operand.type.is_float and operand.operands and operand.operands[0].type.is_int:
        operand = sized(cx, make.op("div", at, *(part.expr for part in operand.operands)), *operand.operands)
    if operand.type.is_float:
        operand = wholes.truncated(cx, operand, at)
    bits = convert(cx, operand, to, at, "cast")
    # An exact result may go into a u32 too, so that `h = (h * 31 + c) | 0` suits either type of `h`.
    return sized(cx, make.convert(bits.expr, EXACT[I32]), bits) if to is I32 else bits


def refuse_negative_mask(values: Sequence[Numeric], at: Position) -> None:
    """In `x === ~0`, the constant is -1, which no unsigned number equals."""
    masks = [part for value in values for part in constants_in(value) if part.form == "bits" and part.value < 0]
    types = [value.type for value in values if isinstance(value, Typed) and value.type.is_int]
    if masks and any(not word_of(of).signed for of in types):
        for mask in masks:
            constants.observe(mask, at=at)
        message = f"this mask is {masks[0].value}, which is below every unsigned number"
        word = next(word_of(of) for of in types if not word_of(of).signed)
        help = f"for the {word} with these bits, write `{int(masks[0].value) & word.max:#x}` or `(...) as {word}`"
        raise CompileError("ambiguous-conversion", message, at, help)


def _whole(value: Numeric, at: Position) -> Numeric:
    if isinstance(value, Typed) and value.whole:
        return value.whole
    if is_float(value):
        help = "truncate it with `x | 0`, or see its bits with `bitcast<u32>(x)`"
        raise CompileError("type-mismatch", f"a bit operator needs integers, but this is {describe(value)}", at, help)
    return value


def _low_bits(cx: Context, value: Numeric, of: Scalar, shift: int | None, at: Position) -> Typed:
    """An operand of an operation of the type `of`. `shift` is None if its higher bits could not matter."""
    word = word_of(of)
    if isinstance(value, Number | Choice):
        for constant in constants_in(value):
            constants.fit(constant, word, at, either_sign=True)  # For its errors.
    elif isinstance(value, Typed) and exact(of) is INT and shift is not None:
        value = Typed(doubts.of_untyped_bits(cx, value, shift, at), value.hint, value.traps, value.size)
    if isinstance(value, Typed) and word.bits == 64 and value.traps & Trap.TURNED:
        observed(cx, value, "a wider integer", at)  # Raises the error.
    return convert(cx, value, word, at, "cast")


def _result(cx: Context, bits: ir.Expr, of: Scalar, values: Sequence[Numeric], traps: Trap, *parts: Typed) -> Typed:
    """The result remembers if it has no declared type, or both i32 and u32. A type settles what `1 << 31` means."""
    to = INT if exact(of) is INT else EXACT[I32] if of is MIXED else word_of(of)
    return sized(cx, make.convert(bits, to), *parts, hint=_unmultiplied(values), traps=traps if to is INT else NO_TRAPS)


def _unmultiplied(values: Sequence[Numeric]) -> Hint | None:
    hint = common_hint(values)
    return hint and hint._replace(multiplied=frozenset())
