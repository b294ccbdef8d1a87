"""The operations on a running thread's values: Python's numbers, and `UNKNOWN`."""

from __future__ import annotations

import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from tsuba.intrinsics import INTRINSICS
from tsuba.ir import fold
from tsuba.ir.operators import OPERATORS
from tsuba.ir.types import F32, Scalar

Operation = Callable[..., Any]
_EXACT_ON_FLOATS = {f"Math.{name}" for name in ("abs", "min", "max", "floor", "ceil", "trunc", "round", "sqrt")}
_LARGEST_EXPONENT, _LARGEST_PRODUCT = 256, 1 << 256
_F32 = struct.Struct("<f")


class LostError(Exception):
    """What the thread does next depends on something unknown."""


class FaultError(Exception):
    """The thread would stop with a fault."""


class _Unknown:
    """Whatever is computed from it is unknown too, so the code that runs a thread needs no test at each step."""

    def _spread(self, *_: object) -> Any:
        return self

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __invert__ = _spread
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _spread
    __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _spread
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _spread
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise LostError


UNKNOWN: Any = _Unknown()


def product(left: Any, right: Any) -> Any:
    """Of exact integers, which a loop could otherwise square until memory ran out."""
    result = left * right
    if result is not UNKNOWN and abs(result) > _LARGEST_PRODUCT:
        raise FaultError
    return result


@cache
def operation(op: str, source: Scalar, of: Scalar, is_on_data: bool) -> Operation | None:
    """None if its result is never known. `source` is the first operand's type."""
    if source.is_opaque or of.is_opaque or (on_known := _on_known(op, source, of, is_on_data)) is None:
        return None

    def apply(*values: Any) -> Any:
        for value in values:
            if value is UNKNOWN:
                return UNKNOWN
        result = on_known(*values)
        return UNKNOWN if result is None else result

    return apply


def _on_known(op: str, source: Scalar, of: Scalar, is_on_data: bool) -> Operation | None:
    intrinsic = INTRINSICS.get(op)
    if of.is_int and op in ("div", "rem"):
        return partial(_divide, op, of)
    if of.is_float and op in fold.FLOAT_ARITHMETIC:
        calculate = fold.FLOAT_ARITHMETIC[op]
        return lambda *values: convert(calculate(*values), of)
    if op in OPERATORS:
        return lambda *values: fold.fold(op, values, source, of)
    if op == "power":
        return lambda base, times: fold.wrap(base**times, of) if 0 <= times <= _LARGEST_EXPONENT else None
    if op == "mulHi":
        return lambda left, right: left * right >> of.bits
    if op == "fma":
        return (lambda a, b, c: convert(a * b + c, of)) if is_on_data else partial(fold.fused_multiply_add, to=of)
    # Devices round the other functions differently. That is as good as other data, which a witness may choose.
    if intrinsic and intrinsic.evaluate and (source.is_int or op in _EXACT_ON_FLOATS or is_on_data):
        return partial(_evaluate, intrinsic.evaluate, intrinsic.divides, of)
    return None


def convert(value: int | float, to: Scalar) -> int | float:
    if to is F32 and isinstance(value, float):
        with suppress(OverflowError):
            return float(_F32.unpack(_F32.pack(value))[0])
    return fold.convert(value, to)


def _divide(op: str, of: Scalar, left: int, right: int) -> int | float | None:
    if left >= 0 and right > 0:
        return left // right if op == "div" else left % right
    if right == 0:
        raise FaultError
    return fold.fold(op, (left, right), of, of)


def _evaluate(function: Operation, divides: bool, of: Scalar, *values: Any) -> int | float:
    if divides and of.is_int and values[1] == 0:
        raise FaultError
    return convert(function(*values), of)
