"""Arithmetic on untyped constants: JavaScript's, but with whole numbers exact to 64 bits."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from tsuba.check.elaborate.values import Number
from tsuba.diagnostics import CompileError, Position
from tsuba.intrinsics.floats import power
from tsuba.ir import nodes as ir
from tsuba.ir.fold import FLOAT_ARITHMETIC, convert, round_to, truncated_quotient, wrap
from tsuba.ir.types import BOOL, EXACT, F32, F64, I32, I64, INT, U32, U64, Scalar, word_of
from tsuba.scalars import number_text

TURNED_HELP = (
    "for a positive number write `2 ** 31`, `(a | b) >>> 0`, or `>>>` for `>>`, for JavaScript's value `(...) | 0`, "
    "and for 64 bits give an operand that type, as in `~(0xffffffff as u64)`"
)

_EXACT, _WHOLE_IN_DOUBLES = 1 << 64, 1 << 53
_LARGEST_BIGINT_BITS = 1000
"""Small enough that converting to a double cannot overflow."""
_RING: dict[str, Callable[[int, int], int]] = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_BITWISE: dict[str, Callable[[int, int], int]] = {
    "bit_and": operator.and_, "bit_or": operator.or_, "bit_xor": operator.xor,
}  # fmt: skip


def number(value: int | float, *operands: Number) -> Number:
    """A result, which is a float if an operand was spelled as one."""
    forms = [operand.form for operand in operands]
    if "float" in forms:
        return Number(as_double(value), "float")
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) <= _EXACT and (value != 0 or math.copysign(1, value) > 0)
        return Number(int(value) if is_whole else value)
    if "bigint" in forms:
        return Number(value, "bigint")
    return Number(int(value) if abs(value) <= _EXACT else as_double(value))


def as_whole(constant: Number) -> Number | None:
    """The integer that a constant such as `1e6` or `2.0` equals."""
    is_whole = abs(constant.value) <= _WHOLE_IN_DOUBLES and constant.value == int(constant.value)
    return Number(int(constant.value)) if is_whole else None


def check_size(value: int, at: Position) -> int:
    if value.bit_length() > _LARGEST_BIGINT_BITS:
        raise CompileError("literal-range", "this constant is too large", at, "keep it within 64 bits with `%` or `&`")
    return value


def as_double(value: int | float) -> float:
    return round_to(value, F64) if isinstance(value, int) and abs(value) > _EXACT else float(value)


def negate(value: Number) -> Number:
    result = number(-value.value if value.value or value.form == "bigint" else -float(value.value), value)
    result.is_literal, result.unbounded = value.is_literal, value.unbounded and -value.unbounded
    return result


def invert(value: Number, at: Position) -> Number:
    return _bits(~_whole(value, at), ~_unbounded(value, at), value)


def to_word(value: Number, to: Scalar, at: Position) -> Number:
    """`x | 0` or `x >>> 0`, which say that 32 bits are meant."""
    return Number(wrap(_whole(value, at), to), "bits")


def calculate(op: str, left: Number, right: Number, at: Position) -> Number:
    if op in _BITWISE:
        unbounded = _BITWISE[op](_unbounded(left, at), _unbounded(right, at))
        return _bits(_BITWISE[op](_whole(left, at), _whole(right, at)), unbounded, left, right)
    if op in ("shl", "shr", "ushr"):
        return _shift(op, left, right, at)
    if left.unbounded is None and right.unbounded is None:
        return _arithmetic(op, left, right, at)
    if op not in _RING or left.is_float or right.is_float:
        observe(left, right, at=at)
    result, unbounded = _arithmetic(op, left, right, at), _RING[op](_unbounded(left, at), _unbounded(right, at))
    return Number(int(result.value), "bits", None if unbounded == result.value else wrap(unbounded, I64))


def observe(*values: Number, at: Position) -> None:
    """Refuses a constant whose value depends on whether bit operators are taken to have 32 bits."""
    for value in values:
        if value.unbounded is not None:
            message = f"bit operators have 32 bits, so this constant is {value.value}, and not {value.unbounded}"
            raise CompileError("ambiguous-conversion", message, at, TURNED_HELP)


def _arithmetic(op: str, left: Number, right: Number, at: Position) -> Number:
    a, b = left.value, right.value
    if isinstance(a, int) and isinstance(b, int):
        is_bigint = "bigint" in (left.form, right.form)
        exact = _exact(op, a, b, is_bigint=is_bigint)
        if exact is not None and is_bigint:
            check_size(exact, at)
        if exact or (exact == 0 and is_bigint):
            return number(exact, left, right)
        if exact == 0:
            is_negative = a < 0 if op == "rem" else op in ("mul", "div") and (a < 0) != (b < 0)
            return Number(-0.0 if is_negative else 0)
        if op == "div" and b and not is_bigint:
            return number(a / b)
    return number((power if op == "pow" else FLOAT_ARITHMETIC[op])(as_double(a), as_double(b)), left, right)


def _exact(op: str, a: int, b: int, *, is_bigint: bool) -> int | None:
    """The result, or None if it is not a whole number or is too large to compute."""
    if op in _RING:
        return _RING[op](a, b)
    if op == "pow":
        if b >= 0 and (abs(a) < 2 or (a.bit_length() - 1) * b <= _LARGEST_BIGINT_BITS):
            return int(a**b)
        return 1 << _LARGEST_BIGINT_BITS if is_bigint and b >= 0 else None
    if b == 0:
        return None
    quotient = truncated_quotient(a, b)
    if op == "rem":
        return a - quotient * b
    return quotient if is_bigint or quotient * b == a else None


def _shift(op: str, left: Number, right: Number, at: Position) -> Number:
    value, count = _whole(left, at), _whole(right, at)
    if not 0 <= count < (_LARGEST_BIGINT_BITS if left.form == "bigint" else 32):
        help = f"give the left side a type, as in `({number_text(value)} as u64) << {count}`"
        raise CompileError("literal-range", f"an untyped constant cannot be shifted by {count}", at, help)
    if left.form == "bigint":
        return Number(check_size(value << count, at) if op == "shl" else value >> count, "bigint")
    if op == "shl":
        return _bits(value << count, _unbounded(left, at) << count, left)
    if left.is_literal and not I32.min <= value <= U32.max:
        help = f"write `({value:#x} as {U64 if value > 0 else I64})` to shift all its bits"
        raise CompileError("literal-range", f"a shift would keep only the low 32 bits of {value:#x}", at, help)
    if op == "ushr":
        return Number(wrap(value, U32) >> count, "bits")
    # `(x << 24) >> 24` is the way to extend a sign, so it leaves no doubt.
    return _bits(wrap(value, I32) >> count, value >> count, left)


def _unbounded(value: Number, at: Position) -> int:
    return _whole(value, at) if value.unbounded is None else value.unbounded


def _whole(value: Number, at: Position) -> int:
    if not _is_finite(value):
        return 0
    if abs(value.value) > _EXACT and value.form != "bigint":
        message = f"{number_text(value.value)} has more than 64 bits, so its low bits are lost"
        raise CompileError("literal-range", message, at, "compute it with a type, as in `(x as u64) * y`")
    return int(value.value)


def _is_finite(value: Number) -> bool:
    return isinstance(value.value, int) or math.isfinite(value.value)


def _bits(value: int, unbounded: int, *operands: Number) -> Number:
    if any(operand.form == "bigint" for operand in operands):
        return Number(unbounded, "bigint")
    word = wrap(value, I32)
    # Only the low bits are kept, or a hash in a long loop would grow without end.
    return Number(word, "bits", None if unbounded == word else wrap(unbounded, I64))


def default_type(constants: list[Number]) -> Scalar:
    """The type of constants whose use asks for none."""
    if any(constant.is_float for constant in constants):
        return F32
    if any(constant.form == "bigint" for constant in constants):
        return EXACT[U64 if any(constant.value > I64.max for constant in constants) else I64]
    return INT


def fits(constant: Number, to: Scalar, *, either_sign: bool = False) -> bool:
    if to.is_float and to.bits == 8:  # Only a conversion saturates.
        return not abs(constant.value) > round_to(math.inf, to)
    if to.is_float:
        return math.isfinite(round_to(constant.value, to)) or not _is_finite(constant)
    if (either_sign or constant.form == "bits") and not to.is_exact:
        return -(1 << (to.bits - 1)) <= constant.value < 1 << to.bits
    return to.min <= constant.value <= to.max


def fit(constant: Number, to: Scalar, at: Position, *, either_sign: bool = False) -> ir.Const:
    """The constant in the type that its use needs."""
    shown = number_text(constant.value)
    if to is BOOL:
        raise CompileError("type-mismatch", f"expected bool, but this is {shown}", at, "write `true` or `false`")
    if to.is_int and constant.is_float:
        help = "write a whole number with no point or exponent, or round it with `Math.floor`"
        raise CompileError("type-mismatch", f"expected {to}, but {shown} is a float here", at, help)
    if to.is_float or word_of(to).bits == 64:
        observe(constant, at=at)
    if not fits(constant, to, either_sign=either_sign):
        limits = f", which holds {to.min} to {to.max}" if to.is_int else ""
        raise CompileError("literal-range", f"{shown} does not fit in {to}{limits}", at, _range_help(constant, to))
    return cast(constant, to, at)


def cast(constant: Number, to: Scalar, at: Position) -> ir.Const:
    """The constant as `as` converts it."""
    if to.is_float or to in (I64, U64):
        observe(constant, at=at)
    value = convert(constant.value, to)
    if to.is_float and constant.is_literal and constant.value and not value:
        help = "use a wider float, or write 0 if that is what you mean"
        raise CompileError("literal-range", f"{number_text(constant.value)} would be 0 as {to}", at, help)
    return ir.Const(to, at, value)


def check_spelled_cast(constant: Number, to: Scalar, at: Position) -> None:
    """For `as` on a literal. It may read the bits with the other sign, as in `-1 as u32`, or drop a fraction."""
    if to.is_int and _is_finite(constant):
        whole = Number(int(constant.value))
        if not fits(whole, to, either_sign=not constant.is_float):
            message = f"{number_text(constant.value)} as {to} would be {convert(constant.value, to)}"
            help = _range_help(constant, to)
            if not constant.is_float and 0 <= (low := wrap(int(constant.value), to)) < to.max:
                help += f", or {low}, which is its low {to.bits} bits"
            raise CompileError("literal-range", message, at, help)


def _range_help(constant: Number, to: Scalar) -> str:
    if to.is_float:
        return f"use a wider float, or write `{'-' * (constant.value < 0)}Infinity`"
    end, limit = ("greatest", to.max) if constant.value > 0 else ("least", to.min)
    return f"use a type that holds it, or write {limit}, which is the {end} {to}"
