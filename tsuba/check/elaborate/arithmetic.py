"""The arithmetic operators. On integers they give the true value."""

from __future__ import annotations

import math
from dataclasses import replace

from tsuba.check.elaborate import bitwise, constants, wholes
from tsuba.check.elaborate.choices import map_choice
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import (
    as_floats,
    common_hint,
    common_type,
    computed,
    constants_in,
    convert,
    is_float,
    number_in,
    observed,
    refuse_mixed_signs,
    sized,
    traps_of,
    unify,
)
from tsuba.check.elaborate.values import (
    NO_TRAPS,
    Choice,
    Number,
    Numeric,
    Reading,
    Shifted,
    Trap,
    Typed,
    Value,
    constant_of,
    is_spelled_as_float,
)
from tsuba.diagnostics import Position
from tsuba.intrinsics import INTRINSICS
from tsuba.ir import fold, make
from tsuba.ir import nodes as ir
from tsuba.ir.operators import BITWISE
from tsuba.ir.types import F32, I32, I64, INT, NEGATED, U32, Scalar, exact, join_exact, word_of

OPERATORS = {
    "+": "add", "-": "sub", "*": "mul", "/": "div", "%": "rem", "**": "pow",
    "&": "bit_and", "|": "bit_or", "^": "bit_xor", "<<": "shl", ">>": "shr", ">>>": "ushr",
}  # fmt: skip
_RING = ("add", "sub", "mul")
_ANY_WIDTH = frozenset({"add", "sub", "mul", "bit_and", "bit_or", "bit_xor"})
"""The low bits of their results depend only on the operands' low bits, so the width can be chosen later."""
_MOST_MULTIPLIED_POWER = 4
_MOST_CROSSED_OUTCOMES = 64
_HASHING_FACTOR, _SCRAMBLING_FACTOR = 1 << 16, 1 << 24
_BELOW_ONE = 1 - 2**-24
_Factors = tuple[Typed, Typed] | None


def calculate(
    cx: Context, op: str, left: Value, right: Value, at: Position, products: tuple[bool, bool] = (False, False)
) -> Numeric:
    """`products` tells which operands are written as a product, and so may fuse."""
    if type(left) is Number and type(right) is Number:
        return constants.calculate(op, left, right, at)
    left, right = number_in(cx, left, at), number_in(cx, right, at)
    if untyped := _stay_untyped(cx, op, left, right, at):
        return untyped
    if op in bitwise.SHIFTS:
        return bitwise.shift(cx, op, left, right, at)
    if op in BITWISE:
        return bitwise.combine(cx, op, left, right, at)
    if op == "pow":
        return power(cx, left, right, at)
    if is_float(left) or is_float(right) or (op == "div" and traps_of(left, right) & Trap.SPELLED_AS_FLOAT):
        if (spelled := wholes.spelled_integers([left, right])) and (op in _RING or constant_of(right) != 0):
            return _on_spelled_floats(cx, op, (left, right), spelled, at, products)
        result = _on_floats(cx, op, left, right, at, products)
        if op != "div" and (integers := wholes.as_integers([left, right])):
            whole = _on_integers(cx, op, integers[0], integers[1], at)
            if op == "rem":
                return wholes.unrounded(cx, result, [left, right], whole, at)
            result.whole = whole
        return result
    if op == "div" and _is_unit_fraction(left, right):
        return _unit_fraction(cx, left, right, at)
    if op == "add" and isinstance(right, Number) and right.value < 0 and right.form != "bits":
        return _on_integers(cx, "sub", left, constants.negate(right), at)  # So `k + -1` is the same index as `k - 1`.
    result = _on_integers(cx, op, left, right, at)
    if op in ("mul", "div") and any(isinstance(side, Typed) and side.as_float for side in (left, right)):
        result.as_float = lambda to: _on_floats(cx, op, convert(cx, left, to, at), convert(cx, right, to, at), at)
    return result


def _on_floats(
    cx: Context, op: str, left: Numeric, right: Numeric, at: Position, products: tuple[bool, bool] = (False, False)
) -> Typed:
    a, b = as_floats(cx, [left, right], at)
    factors = _factors(left, is_product=products[0]), _factors(right, is_product=products[1])
    result = _fused(cx, op, a, b, factors, at) or sized(cx, make.op(op, at, a.expr, b.expr), a, b)
    hint = common_hint([left, right], as_float=not (is_float(left) or is_float(right)))
    return replace(result, hint=hint, operands=(a, b) if op == "mul" else None)


def _on_spelled_floats(
    cx: Context,
    op: str,
    operands: tuple[Numeric, Numeric],
    integers: list[Numeric],
    at: Position,
    products: tuple[bool, bool],
) -> Typed:
    """For `n % 1e6` and the like. A remainder is exact. Any other result is a float that remembers its integers."""
    left, right = integers
    in_integers = _on_integers(cx, op, left, right, at)
    if op == "rem":
        return wholes.spelled_as_float(in_integers)
    result = _on_floats(cx, op, *operands, at, products)
    if op != "div":
        return replace(result, unrounded=in_integers)
    if _is_unit_fraction(left, right):
        result = _kept_below_one(cx, result, in_integers, at)
    return replace(result, operands=in_integers.operands)


def _on_integers(cx: Context, op: str, left: Numeric, right: Numeric, at: Position) -> Typed:
    refuse_mixed_signs([left, right], at)
    hint, traps = common_hint([left, right]), traps_of(left, right)
    to = common_type([left, right], at)
    if op not in _RING:
        bitwise.refuse_negative_mask([left, right], at)
        if op == "rem" and isinstance(left, Typed) and _ignores_wrapping(left, right):
            left = replace(left, traps=left.traps & ~(Trap.HASHED | Trap.SCRAMBLED))
        left, right = observed(cx, left, "a division", at), observed(cx, right, "a division", at)
        traps &= Trap.QUOTIENT | Trap.UNNAMED_QUOTIENT | Trap.SPELLED_AS_FLOAT
    # A remainder and an unsigned quotient cannot leave their type.
    a, b = unify(cx, [left, right], at, to if op == "rem" or (op == "div" and not to.signed) else exact(to))
    if op == "mul" and hint:
        factors = ((left, b.constant), (right, a.constant))
        grown = (getattr(side, "hint", None) for side, by in factors if by is None or (by % 2 and abs(by) > 1))
        hint = hint._replace(multiplied=hint.multiplied.union(*(part.sites for part in grown if part)))
    result = sized(cx, make.op(op, at, a.expr, b.expr), a, b, hint=hint, traps=_traps(cx, op, a, b, traps, at))
    if op == "div":
        result.operands = a, b
    elif op == "add" and all(isinstance(side, Typed) and not word_of(side.type).signed for side in (left, right)):
        result.addends = tuple(Reading(side.expr, cx.now()) for side in (left, right) if isinstance(side, Typed))
    if op in ("div", "rem") and b.constant == 0:
        cx.report.warn("division-by-zero", "this divides an integer by zero", at, "a launch that gets here fails")
    return result


def _ignores_wrapping(dividend: Typed, modulus: Numeric) -> bool:
    """Whether the remainder is the same if the dividend first wraps to 32 bits. An i32 might change its sign."""
    known = constant_of(modulus)
    if not isinstance(known, int) or known <= 0 or 2**32 % known:
        return False
    return known > I32.max or not word_of(dividend.type).signed


def _is_unit_fraction(left: Numeric, right: Numeric) -> bool:
    """Whether it is `x / 4294967296` with an `x` of 32 bits, which only makes sense as a float."""
    is_narrower = isinstance(left, Typed) and word_of(left.type).bits == 32 and not left.traps & Trap.QUOTIENT
    return is_narrower and isinstance(right, Number) and right.value > U32.max and right.form != "bigint"


def _unit_fraction(cx: Context, left: Numeric, right: Numeric, at: Position) -> Typed:
    in_integers = _on_integers(cx, "div", left, right, at)

    def as_float(to: Scalar) -> Typed:
        return _kept_below_one(cx, _on_floats(cx, "div", convert(cx, left, to, at), right, at), in_integers, at)

    # With the operands, rounding that is written directly around it is done in integers.
    return replace(as_float(F32), as_float=as_float, operands=in_integers.operands)


def _kept_below_one(cx: Context, quotient: Typed, in_integers: Typed, at: Position) -> Typed:
    """A fraction that rounded up to 1 would make `Math.floor(fraction * n)` an index past the end."""
    if quotient.type is not F32:
        return quotient
    assert in_integers.operands
    a, b = in_integers.operands
    rounded = cx.hold(quotient.expr)
    has_rounded_up = make.both(make.op("eq", at, rounded, make.const(1, F32, at)), make.op("lt", at, a.expr, b.expr))
    kept = make.select(has_rounded_up, make.const(_BELOW_ONE, F32, at), rounded, at)
    return sized(cx, kept, a, b, hint=quotient.hint)


def _stay_untyped(cx: Context, op: str, left: Numeric, right: Numeric, at: Position) -> Numeric | None:
    """The result, if the operands are untyped and it can be too."""
    if isinstance(right, Number):
        if isinstance(left, Number):
            return constants.calculate(op, left, right, at)
        if isinstance(left, Choice):
            return map_choice(left, lambda constant: constants.calculate(op, constant, right, at))
        if isinstance(left, Shifted) and op in _ANY_WIDTH and not right.is_float:
            return Shifted(left.base, lambda to: _typed(calculate(cx, op, left.build(to), right, at)))
    elif isinstance(left, Number):
        if isinstance(right, Choice):
            return map_choice(right, lambda constant: constants.calculate(op, left, constant, at))
        if isinstance(right, Shifted) and op in _ANY_WIDTH and not left.is_float:
            return Shifted(right.base, lambda to: _typed(calculate(cx, op, left, right.build(to), at)))
    elif isinstance(left, Choice) and isinstance(right, Choice) and op in ("div", "pow"):
        return _cross(op, left, right, at)
    return None


def _cross(op: str, left: Choice, right: Choice, at: Position) -> Choice | None:
    """Works out every pair of outcomes, so that `(p ? 1 : 3) / (q ? 2 : 4)` keeps its fraction as in JavaScript."""
    if len(constants_in(left)) * len(constants_in(right)) > _MOST_CROSSED_OUTCOMES:
        return None
    return map_choice(left, lambda a: map_choice(right, lambda b: constants.calculate(op, a, b, at)))


def _typed(value: Numeric) -> Typed:
    assert isinstance(value, Typed)
    return Typed(value.expr, size=value.size)


def _traps(cx: Context, op: str, a: Typed, b: Typed, traps: Trap, at: Position) -> Trap:
    if op == "mul" and traps & Trap.UNNAMED_QUOTIENT:
        message = "an integer quotient is multiplied: it truncates first here, but would not in JavaScript"
        help = "write `Math.trunc(a / b) * c` to truncate first, or `(a as f32) / b * c` to keep the fraction"
        cx.report.error("ambiguous-conversion", message, at, help)
        return NO_TRAPS
    x, y = a.constant, b.constant
    if op == "div" and not (x is not None and y and x % y == 0):
        return traps | Trap.QUOTIENT | (Trap.UNNAMED_QUOTIENT if y is None else NO_TRAPS)
    if op == "mul" and word_of(a.type).bits == 32:
        factor = max((abs(known) for known in (x, y) if known and known % 2), default=0)
        traps |= Trap.HASHED * (factor > _HASHING_FACTOR) | Trap.SCRAMBLED * (factor > _SCRAMBLING_FACTOR)
    return Trap(traps)


def _factors(value: Numeric, *, is_product: bool) -> _Factors:
    return value.operands if is_product and isinstance(value, Typed) else None


def _fused(cx: Context, op: str, a: Typed, b: Typed, factors: tuple[_Factors, _Factors], at: Position) -> Typed | None:
    """`x * y + b` or `a + x * y` as one `fma`, and likewise for a difference."""
    if op not in ("add", "sub"):
        return None
    left, right = factors
    if left and left[0].type is a.type:
        return apply(cx, "fma", [*left, _negated(b, at) if op == "sub" else b], at)
    if right and right[0].type is a.type:
        x, y = right
        return apply(cx, "fma", [_negated(x, at) if op == "sub" else x, y, a], at)
    return None


def _negated(value: Typed, at: Position) -> Typed:
    return Typed(make.op("neg", at, value.expr), size=value.size + 1)


def apply(cx: Context, name: str, args: list[Typed], at: Position, result: Scalar | None = None) -> Typed:
    """An intrinsic with no effect, on operands of the right types."""
    intrinsic, result = INTRINSICS[name], result or args[0].type
    known = [arg.constant for arg in args if arg.constant is not None]
    if len(known) == len(args) and intrinsic.evaluate and not (intrinsic.divides and known[1] == 0):
        if name == "fma":
            value = fold.fused_multiply_add(known[0], known[1], known[2], result)
        else:
            value = intrinsic.evaluate(*known)
        return Typed(ir.Const(result, at, fold.convert(value, result)))
    cx.need_thread(f"`{name}`", at)
    return sized(cx, ir.Op(result, at, name, tuple(arg.expr for arg in args)), *args)


def power(cx: Context, base: Numeric, exponent: Numeric, at: Position) -> Numeric:
    if untyped := _stay_untyped(cx, "pow", base, exponent, at):
        return untyped
    times = constant_of(exponent)
    is_whole = times is not None and math.isfinite(times) and times >= 0 and times == int(times)
    are_integers = not is_float(base) and not is_float(exponent)
    if are_integers and times is None and not traps_of(base, exponent) & (Trap.QUOTIENT | Trap.SPELLED_AS_FLOAT):
        return _integer_power(cx, base, exponent, at)
    keeps_integer = is_whole and are_integers and not is_spelled_as_float(base)
    if times is None or not (keeps_integer or (is_whole and times <= _MOST_MULTIPLIED_POWER)):
        result = apply(cx, "Math.pow", as_floats(cx, [base, exponent], at), at)
        return replace(result, hint=common_hint([base, exponent], as_float=True))
    if keeps_integer:
        (typed_base,) = unify(cx, [base], at, exact(common_type([base], at)))
    else:
        typed_base = as_floats(cx, [base, exponent], at)[0]
    hint = common_hint([base], as_float=not keeps_integer)
    if hint and keeps_integer and times > 1:
        hint = hint._replace(multiplied=hint.sites)
    return Typed(_by_squaring(cx, typed_base, int(times), at), hint, typed_base.traps & ~Trap.UNNAMED_QUOTIENT)


def _by_squaring(cx: Context, base: Typed, times: int, at: Position) -> ir.Expr:
    result: ir.Expr | None = None
    factor = base.expr
    while times:
        factor = factor if isinstance(factor, ir.Read) else cx.hold(factor)
        if times & 1:
            result = factor if result is None else cx.hold(make.op("mul", at, result, factor))
        times >>= 1
        factor = make.op("mul", at, factor, factor)
    return result or make.const(1, base.type, at)


def _integer_power(cx: Context, base: Numeric, exponent: Numeric, at: Position) -> Typed:
    """A power by a run-time exponent. Where it goes straight into a float, it may be a fraction or have any size."""
    to = exact(common_type([base], at))
    (a,), b = unify(cx, [base], at, to), observed(cx, computed(cx, exponent, at), "`Math`", at)
    whole = Typed(cx.hold(ir.Op(to, at, "power", (a.expr, b.expr))), common_hint([base]))

    def as_float(of: Scalar) -> Typed:
        rounded = Typed(cx.hold(apply(cx, "Math.pow", [convert(cx, a, of, at), convert(cx, b, of, at)], at).expr))
        is_small = make.op("lt", at, apply(cx, "Math.abs", [rounded], at).expr, make.const(2**62, of, at))
        is_whole = make.both(make.op("ge", at, b.expr, make.const(0, b.type, at)), is_small)
        true_value = make.convert(make.convert(ir.Op(to, at, "power", (a.expr, b.expr)), I64), of)
        return Typed(cx.hold(make.select(is_whole, true_value, rounded.expr, at)))

    return replace(whole, as_float=as_float)


def negate(cx: Context, value: Value, at: Position) -> Numeric:
    value = number_in(cx, value, at)
    if isinstance(value, Number):
        return constants.negate(value)
    if isinstance(value, Choice):
        return map_choice(value, constants.negate)
    operand = computed(cx, value, at)
    hint, to = operand.hint, operand.type
    if to.is_int:
        to = NEGATED if word_of(to) is U32 else exact(to)
        hint = hint and hint._replace(firm=join_exact([hint.firm or INT, NEGATED]) if to is NEGATED else hint.firm)
    result = sized(cx, make.op("neg", at, make.convert(operand.expr, to)), operand, hint=hint, traps=operand.traps)
    if operand.whole:
        result.whole = _typed(negate(cx, operand.whole, at))
    if as_float := operand.as_float:
        result.as_float = lambda of: _negated(as_float(of), at)
    return result
