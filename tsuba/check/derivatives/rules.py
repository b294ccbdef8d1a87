"""The derivative of each operation on floats. A rule takes the result, the operands, and then the operands' tangents.

At a corner of `Math.abs`, `Math.min` or `Math.max` it is the mean of both sides. So it is right where corners cancel,
as in `Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)))`.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable

from tsuba.check.derivatives.terms import ZERO, Tangent, Term
from tsuba.ir.types import F64

_LN2, _ERF_SLOPE = math.log(2), 2 / math.sqrt(math.pi)
_GREATEST_F32 = float.fromhex("0x1.fffffep127")


def _unless_overflowed(change: Tangent, quotient: Term, by_divisor: Tangent) -> Tangent:
    """In `1 / (1 + Math.exp(-x))` the divisor's tangent overflows as the quotient vanishes. The limit is 0."""
    if by_divisor.value is None:
        return ZERO
    greatest, tiny = (sys.float_info.max, 2.0**-900) if quotient.type is F64 else (_GREATEST_F32, 2.0**-90)
    is_finite = by_divisor.value.apply("Math.abs").apply("le", greatest)
    return change if is_finite.constant else change.where(is_finite | ~(quotient.apply("Math.abs") < tiny))


def _divide(quotient: Term, _: Term, b: Term, da: Tangent, db: Tangent) -> Tangent:
    return da / b - _unless_overflowed(db / b * quotient, quotient, db)


def _divide_fast(quotient: Term, _: Term, b: Term, da: Tangent, db: Tangent) -> Tangent:
    inverse = b.apply("fast.rcp")
    return da * inverse - _unless_overflowed(db * inverse * quotient, quotient, db)


def _power(power: Term, base: Term, exponent: Term, by_base: Tangent, by_exponent: Tangent) -> Tangent:
    is_nonzero = base.differs_from(0)
    through_base = by_base * (exponent * base.apply("Math.pow", exponent - 1))
    through_exponent = by_exponent * (power * base.apply("Math.log"))
    return through_base.where(is_nonzero | exponent.differs_from(0)) + through_exponent.where(
        is_nonzero | (exponent < 0)
    )


def _extreme(first_wins: Term, second_wins: Term, a: Term, da: Tangent, db: Tangent) -> Tangent:
    """The operands share a tie."""
    first_share, second_share = (wins.choose(a.like(1), 0.5) for wins in (first_wins, second_wins))
    return (da * first_share).where(~second_wins) + (db * second_share).where(~first_wins)


def _hypot(length: Term, x: Term, y: Term, dx: Tangent, dy: Tangent) -> Tangent:
    return (dx * (x / length) + dy * (y / length)).where(length.differs_from(0))


def _atan2(_: Term, y: Term, x: Term, dy: Tangent, dx: Tangent) -> Tangent:
    length = y.apply("Math.hypot", x)
    return ((dy * (x / length) - dx * (y / length)) / length).where(length.differs_from(0))


def _one_less_square(x: Term) -> Term:
    """In the form that keeps its digits near 1."""
    return (1 - x) * (x + 1)


def _flat(*_: object) -> Tangent:
    return ZERO


RULES: dict[str, Callable[..., Tangent]] = {
    "add": lambda _, a, b, da, db: da + db,
    "sub": lambda _, a, b, da, db: da - db,
    "mul": lambda _, a, b, da, db: da * b + db * a,
    "div": _divide,
    "rem": lambda rest, a, b, da, db: da - db * ((a - rest) / b).apply("Math.round"),
    "neg": lambda _, x, d: -d,
    "fma": lambda _, a, b, c, da, db, dc: dc + da * b + db * a,
    "copysign": lambda _, a, b, da, db: da * (a.apply("Math.sign") * a.like(1).apply("copysign", b)),
    "Math.abs": lambda _, x, d: (d * x.like(1).apply("copysign", x)).where(x.differs_from(0)),
    "Math.min": lambda _, a, b, da, db: _extreme(a < b, a > b, a, da, db),
    "Math.max": lambda _, a, b, da, db: _extreme(a > b, a < b, a, da, db),
    **dict.fromkeys(("Math.floor", "Math.ceil", "Math.trunc", "Math.round", "Math.sign"), _flat),
    "Math.sqrt": lambda root, x, d: d * 0.5 / root,
    **dict.fromkeys(("rsqrt", "fast.rsqrt"), lambda inverse, x, d: d * -0.5 * inverse * inverse * inverse),
    "Math.cbrt": lambda root, x, d: d / (root * root * 3),
    "Math.hypot": _hypot,
    "Math.pow": _power,
    **dict.fromkeys(("Math.exp", "expf", "fast.exp"), lambda power, x, d: d * power),
    **dict.fromkeys(("exp2", "fast.exp2"), lambda power, x, d: d * _LN2 * power),
    "Math.expm1": lambda _, x, d: d * x.apply("Math.exp"),
    "Math.log": lambda _, x, d: d / x,
    "Math.log2": lambda _, x, d: d * (1 / _LN2) / x,
    "Math.log10": lambda _, x, d: d * (1 / math.log(10)) / x,
    "Math.log1p": lambda _, x, d: d / (x + 1),
    "Math.sin": lambda _, x, d: d * x.apply("Math.cos"),
    "Math.cos": lambda _, x, d: -d * x.apply("Math.sin"),
    "Math.tan": lambda tangent, x, d: d * (tangent * tangent + 1),
    "Math.asin": lambda _, x, d: d / _one_less_square(x).apply("Math.sqrt"),
    "Math.acos": lambda _, x, d: -d / _one_less_square(x).apply("Math.sqrt"),
    "Math.atan": lambda _, x, d: d / (x * x + 1),
    "Math.atan2": _atan2,
    "Math.sinh": lambda _, x, d: d * x.apply("Math.cosh"),
    "Math.cosh": lambda _, x, d: d * x.apply("Math.sinh"),
    **dict.fromkeys(("Math.tanh", "fast.tanh"), lambda tanh, x, d: d * (1 - tanh * tanh)),
    "Math.asinh": lambda _, x, d: d / x.apply("Math.hypot", 1),
    "Math.acosh": lambda _, x, d: d / ((x - 1).apply("Math.sqrt") * (x + 1).apply("Math.sqrt")),
    "Math.atanh": lambda _, x, d: d / _one_less_square(x),
    "erf": lambda _, x, d: d * _ERF_SLOPE * (-(x * x)).apply("Math.exp"),
    "erfc": lambda _, x, d: d * -_ERF_SLOPE * (-(x * x)).apply("Math.exp"),
    "fast.log": lambda _, x, d: d * x.apply("fast.rcp"),
    "fast.log2": lambda _, x, d: d * (1 / _LN2) * x.apply("fast.rcp"),
    "fast.sin": lambda _, x, d: d * x.apply("fast.cos"),
    "fast.cos": lambda _, x, d: -d * x.apply("fast.sin"),
    "fast.sqrt": lambda _, x, d: d * 0.5 * x.apply("fast.rsqrt"),
    "fast.rcp": lambda inverse, x, d: -_unless_overflowed(d * inverse * inverse, inverse, d),
    "fast.div": _divide_fast,
}
