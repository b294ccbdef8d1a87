"""Conversions between scalars, the common type of operands, and the traps on the way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from tsuba.check.elaborate import constants, doubts, presence, unions
from tsuba.check.elaborate.choices import build_choice
from tsuba.check.elaborate.context import Context, NotConstant
from tsuba.check.elaborate.inference import firm_type
from tsuba.check.elaborate.values import (
    NO_TRAPS,
    Choice,
    Hint,
    How,
    Nothing,
    Number,
    Numeric,
    Pointer,
    Shifted,
    Text,
    Trap,
    Typed,
    Union,
    Value,
    constant_of,
    describe,
    is_numeric,
    is_opaque,
    is_register_tile,
    is_scalar,
    is_spelled_as_float,
    outgrows_f32,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.diagnostics.diagnostic import Fix
from tsuba.ir import fold, make
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, F32, F64, I32, I64, INT, U32, U64, Scalar, declared, exact, join_exact, word_of
from tsuba.ir.vectors import Slice, Vector

_LARGEST_TREE = 40
_WHOLE_IN_F32 = 1 << 24
_Observed = TypeVar("_Observed", Typed, Numeric)


def numeric(value: Value, at: Position) -> Numeric:
    """Checks that the value is a number."""
    if isinstance(value, Numeric) and is_numeric(value):
        return value
    _refuse_missing_field(value, at)
    help = "use `addr(p, i)`" if isinstance(value, Pointer) else ""
    if is_register_tile(value):
        help = "use `add`, `sub`, `mul` or `div`, or work on its elements, as in `tile.map((value) => Math.exp(value))`"
    if isinstance(value, Typed):
        help = "use `unpack`, or `packedAdd` and its kin" if value.type.is_opaque else "write `flag ? 1 : 0`"
        help = _simd_help(value.type) or help
    if isinstance(value, Union):
        help = 'test which it is first, as in `typeof x === "number"`'
    raise CompileError("type-mismatch", f"expected a number, but this is {describe(value)}", at, help)


def number_in(cx: Context, value: Value, at: Position) -> Numeric:
    """Like `numeric`. If the value may also be `undefined` or `null`, that stops the kernel."""
    return numeric(unions.present(cx, value, at) if type(value) is Union else value, at)


def _refuse_missing_field(value: Value, at: Position) -> None:
    if isinstance(value, Nothing) and value.missing:
        raise CompileError("unknown-name", f"this record has no field `{value.missing}`", at, "check its spelling")


def _simd_help(of: object) -> str:
    if isinstance(of, Vector) and of.is_mask:
        return "a comparison such as `a.lt(b)` makes a mask, and `any()`, `all()` and `select` use it"
    if isinstance(of, Vector):
        return f"vectors have methods such as `add`, `lane` and `reduceSum`; `{of}.splat` and `{of}.from` make one"
    return "take an element, as in `a[i]`" if isinstance(of, Slice) else ""


def to_number(cx: Context, value: Value, at: Position) -> Numeric:
    """`+x` and `Number(x)`."""
    value = unions.present(cx, value, at)
    if isinstance(value, Typed) and value.type is BOOL:
        return Choice(value.expr, [Number(0), Number(1)]) if value.constant is None else Number(int(value.constant))
    if isinstance(value, Text):
        raise cx.refuse("a string as a number", at, "write the number itself")
    return constants.number(value.value) if isinstance(value, Number) and value.form == "bigint" else numeric(value, at)


def constants_in(value: Numeric) -> list[Number]:
    if isinstance(value, Typed):
        return []
    return [value] if isinstance(value, Number) else list(value.constants())


def is_float(value: Numeric) -> bool:
    return (
        value.type.is_float if isinstance(value, Typed) else any(constant.is_float for constant in constants_in(value))
    )


def traps_of(*values: Value) -> Trap:
    traps = NO_TRAPS
    for value in values:
        if isinstance(value, Typed):
            traps |= value.traps
        elif isinstance(value, Number | Choice) and any(part.unbounded is not None for part in constants_in(value)):
            traps |= Trap.TURNED
    return traps


def refuse_quotient(value: Value, reaches: str, at: Position) -> None:
    if isinstance(value, Typed) and value.traps & Trap.QUOTIENT:
        message = f"an integer quotient reaches {reaches}: it truncates here, but would not in JavaScript"
        help = "write `Math.trunc(a / b)` to truncate, or `(a as f32) / b` to keep the fraction"
        raise CompileError("ambiguous-conversion", message, at, help)


def observed(cx: Context, value: _Observed, by: doubts.Observer, at: Position) -> _Observed:
    """The operand of something that sees its whole value, and not only its low bits."""
    if not isinstance(value, Typed):
        constants.observe(*constants_in(value), at=at)
        return value
    if not value.traps:
        return value
    if value.traps & Trap.TURNED:
        message = "this comes from a constant that a bit operator has wrapped to 32 bits, as it does `1 << 31`"
        raise CompileError("ambiguous-conversion", message, at, constants.TURNED_HELP)
    if value.traps & Trap.QUOTIENT and by not in ("a division", "`Math`"):  # Those pass the trap on.
        cx.inference.used(value.hint, "as a float" if by == "a float" else "as an integer")
    return replace(value, expr=doubts.of_observed(cx, value, by, at))


def widens(source: Scalar, to: Scalar) -> bool:
    """Whether the language converts without being asked."""
    if source is BOOL or to is BOOL:
        return source is to
    if to.is_float:
        return source.is_int or source is to or source.bits < to.bits
    if source.is_exact and not to.is_exact:  # Naming a width says that it may wrap.
        return to.bits >= word_of(source).bits
    return source.is_int and to.min <= source.min and source.max <= to.max


def convert(cx: Context, value: Value, to: Scalar, at: Position, how: How = "implicit") -> Typed:
    """The value as a `to`, with no hint and no trap left."""
    if type(value) is Union:
        is_cast = how == "cast"
        value = unions.require(cx, value, is_scalar, "a number", at) if is_cast else unions.present(cx, value, at)
    if (to.is_opaque or is_opaque(value)) and not (isinstance(value, Typed) and value.type is to):
        help = "`pack` and `unpack` go between numbers and packed registers"
        help = _simd_help(to) or _simd_help(getattr(value, "type", None)) or help
        raise CompileError("type-mismatch", f"expected {to}, but this is {describe(value)}", at, help)
    if isinstance(value, Number | Choice):
        return _from_constants(
            cx, value, to, at, partial(constants.cast if how == "cast" else constants.fit, to=to, at=at)
        )
    if isinstance(value, Shifted):
        has_width = to.is_int and not to.is_narrow and to is not INT
        value = value.build(word_of(to) if has_width else shifted_type(value.base))
    if not isinstance(value, Typed):
        _refuse_missing_field(value, at)
        raise CompileError("type-mismatch", f"expected {to}, but this is {describe(value)}", at)
    source = value.type
    if source is to:
        return Typed(value.expr, size=value.size, whole=value.whole)
    if to.is_float and value.as_float and (how != "implicit" or widens(source, to)):
        return convert(
            cx, value.as_float(F64 if to is F64 else common_type([value], at, as_float=True)), to, at, "cast"
        )
    if to.is_int and source.is_float and value.whole and how != "cast":
        return convert(cx, value.whole, to, at, "store")
    same_kind = (source.is_int and to.is_int) or (source.is_float and to.is_float)
    may_narrow = how == "store" or (to is F32 and cx.inference.is_widened(value.hint))
    if not (how == "cast" or widens(source, to) or (may_narrow and same_kind)):
        raise _mismatch(source, to, at)
    if to.is_float:
        value = observed(cx, value, "a float", at)
        refuse_quotient(value, "a float", at)
    elif to.is_int and not to.is_exact:
        if value.traps & Trap.QUOTIENT:
            cx.inference.used(value.hint, "as an integer")
        if to.bits == 64 > word_of(source).bits:
            cx.inference.used(value.hint, "beside 64 bits")
            value = observed(cx, value, "a wider integer", at)
    return sized(cx, make.convert(value.expr, to, at), value)


def _mismatch(source: Scalar, to: Scalar, at: Position) -> CompileError:
    source, to = declared(source), declared(to)
    if BOOL in (source, to):
        help = "compare it, as in `x !== 0`" if to is BOOL else "write `flag ? 1 : 0`"
        return CompileError("type-mismatch", f"expected {to}, but this is {source}", at, help)
    effect = "truncates and saturates" if source.is_float else "wraps"
    if to.is_float:
        effect = "rounds"
    fix = Fix(f"Convert with `as {to}`", at.span, f"(({at.span.text}) as {to})")
    help = f"convert it with `as {to}`, which {effect}, or annotate the variable with the type that it needs"
    if source is F32 and to.is_int and not to.is_narrow:
        help = (
            "an f32 rounds integers above 2 ** 24, so if this is computed from integers, keep it one: write its "
            f"constants with no point or exponent. To truncate and saturate a true float, write `as {to}`"
        )
    return CompileError("type-mismatch", f"expected {to}, but this is {source}", at, help, fixes=[fix])


def as_spelled(cx: Context, value: Value, at: Position) -> Value:
    """An integer such as `n % 1e6` as the float that its spelling says, for uses that tell the two apart."""
    if isinstance(value, Typed) and is_spelled_as_float(value):
        return convert(cx, value, _float_type([value.type]), at)
    return value


def saturated(cx: Context, value: Typed, to: Scalar, at: Position) -> Typed:
    """The nearest integer that the type holds."""
    expr, of = observed(cx, value, "a comparison", at).expr, value.type
    for op, limit, is_passed in (("lt", to.min, of.min < to.min), ("gt", to.max, of.max > to.max)):
        if is_passed:
            expr, end = cx.hold(expr), make.const(limit, of, at)
            expr = make.select(make.op(op, at, expr, end), end, expr, at)
    return sized(cx, expr, value)


def _from_constants(
    cx: Context, value: Number | Choice, to: Scalar, at: Position, typed: Callable[[Number], ir.Const]
) -> Typed:
    if isinstance(value, Number):
        return Typed(typed(value))
    held = holder(constants_in(value), I32, U32, I64) if to.is_exact else to
    chosen = cx.hold(build_choice(cx, value, held, at, lambda number: _as(typed(number), held)))
    return Typed(make.convert(chosen, to))


def _as(constant: ir.Const, to: Scalar) -> ir.Const:
    return constant if constant.type is to else constants.fit(Number(constant.value), to, constant.at)


def shifted_type(base: Number) -> Scalar:
    """The type of an untyped constant on the left of a shift."""
    if base.form == "bigint" or not I32.min <= base.value <= U32.max:
        return U64 if base.value >= 0 else I64
    return U32 if base.value > I32.max else I32


def sized(cx: Context, expr: ir.Expr, *operands: Typed, hint: Hint | None = None, traps: Trap = NO_TRAPS) -> Typed:
    """An operation's result. A large expression goes into a temporary, so that trees stay small even when shared."""
    size = 1 if isinstance(expr, ir.Const) else 1 + sum([operand.size for operand in operands])
    return Typed(cx.hold(expr), hint, traps) if size > _LARGEST_TREE else Typed(expr, hint, traps, size)


def computing_type(of: Scalar) -> Scalar:
    """The type of arithmetic on it. Integers are exact, and narrow floats compute in 32 bits."""
    return exact(of) if of.is_int else F32 if of.is_narrow else of


def common_type(values: Sequence[Numeric], at: Position, *, as_float: bool = False) -> Scalar:
    """A type that holds all these values. Integers keep a declared type only if they all have it, or fit it."""
    types = [value.type for value in values if isinstance(value, Typed)]
    if as_float or any(map(is_float, values)):
        return _float_type(types)
    untyped = [constant for value in values for constant in constants_in(value)]
    if not types:
        shifts = (shifted_type(value.base) for value in values if isinstance(value, Shifted))
        return join_exact([constants.default_type(untyped), *(of for of in shifts if of is not I32)])
    first = types[0]
    if not first.is_narrow and all(of is first for of in types) and not any(isinstance(v, Shifted) for v in values):
        if all(first.min <= constant.value <= first.max for constant in untyped):
            return first
    return join_exact(types)


def clashing_signs(values: Sequence[Value]) -> list[Scalar]:
    """Their integer types, if those are a u64 and a signed one."""
    types = [of for value in values if isinstance(value, Typed) and (of := firm_type(value)) and of.is_int]
    sources = {exact(of).source for of in types}
    return types if U64 in sources and not sources.isdisjoint({I32, I64}) else []


def refuse_mixed_signs(values: Sequence[Value], at: Position) -> None:
    """A bit operator on the result would have no sign to follow."""
    if types := clashing_signs(values):
        names = " and ".join(dict.fromkeys(str(declared(of)) for of in types))
        raise CompileError("type-mismatch", f"no type holds both {names}", at, "convert one with `as i64` or `as u64`")


def holder(values: list[Number], *candidates: Scalar) -> Scalar:
    """The first type that holds them all."""
    least, most = min(constant.value for constant in values), max(constant.value for constant in values)
    return next((to for to in candidates if to.min <= least and most <= to.max), U64)


def _float_type(types: list[Scalar]) -> Scalar:
    floats = [scalar for scalar in types if scalar.is_float]
    return F64 if any(scalar.bits == 64 for scalar in floats or types) else F32


def common_hint(values: Sequence[Numeric], *, as_float: bool = False) -> Hint | None:
    """The hint of a result whose type is the common type of the values."""
    inferred = [value for value in values if isinstance(value, Typed) and value.hint]
    firm = [scalar for value in values if (scalar := firm_type(value))] if inferred else []
    if any(scalar.is_float for scalar in firm):
        # Beside a float, an integer's type has no say in the result's.
        inferred = [value for value in inferred if value.type.is_float]
    hints = [value.hint for value in inferred if value.hint]
    if not hints:
        return None
    as_float = as_float or any(is_float(value) for value in values if not isinstance(value, Typed))
    is_firm_float = any(of.is_float for of in firm) or (as_float and not any(value.type.is_float for value in inferred))
    return Hint(
        sites=frozenset().union(*(hint.sites for hint in hints)),
        firm=None if not firm else _float_type(firm) if is_firm_float else join_exact(firm),
        is_float=as_float or any(hint.is_float for hint in hints),
        multiplied=frozenset().union(*(hint.multiplied for hint in hints)),
    )


def choice_type(values: Sequence[Value], at: Position) -> Scalar:
    """The type of whichever of these values a run-time choice gives."""
    kinds = {value.type if isinstance(value, Typed) else None for value in values}
    own = kinds.pop() if len(kinds) == 1 else _narrow_type(values)
    refuse_mixed_signs(values, at)
    return own or holding_type([numeric(value, at) for value in values], at)


def holding_type(values: Sequence[Numeric], at: Position) -> Scalar:
    """The common type of values of which one is chosen. A marker such as `Infinity` makes no integer round."""
    return F64 if _is_integer_or_marker(values) else common_type(values, at)


def choice_hint(values: Sequence[Numeric]) -> Hint | None:
    """The hint of whichever of these values is chosen."""
    hint = Hint(frozenset(), F64) if _is_integer_or_marker(values) else common_hint(values)
    typed = [value for value in values if isinstance(value, Typed)]
    may_be_integer = any(outgrows_f32(value) or (value.hint and value.hint.may_be_integer) for value in typed)
    return hint and hint._replace(may_be_integer=may_be_integer)


def _is_integer_or_marker(values: Sequence[Numeric]) -> bool:
    if not any(map(outgrows_f32, values)) or any(isinstance(value, Typed) and is_float(value) for value in values):
        return False
    untyped = (constant for value in values for constant in constants_in(value))
    return any(constant.is_float and abs(constant.value) > _WHOLE_IN_F32 for constant in untyped)


def _narrow_type(values: Sequence[Value]) -> Scalar | None:
    """`inside ? halves[i] : 0` stays narrow, as that type holds the constant exactly."""
    typed = [value for value in values if not isinstance(value, Number)]
    to = typed[0].type if typed and isinstance(typed[0], Typed) else None
    if to is None or not to.is_narrow or any(getattr(value, "type", None) is not to for value in typed):
        return None
    untyped = [value for value in values if isinstance(value, Number)]
    if not to.is_float and any(constant.is_float for constant in untyped):
        return None
    return to if all(fold.convert(constant.value, to) == constant.value for constant in untyped) else None


def unify(cx: Context, values: Sequence[Numeric], at: Position, to: Scalar) -> list[Typed]:
    """The operands in the type `to`, with their traps but no hints."""

    def operand(value: Numeric) -> Typed:
        if isinstance(value, Typed):
            if to.is_int and word_of(to).bits == 64:
                cx.inference.used(value.hint, "beside 64 bits")
            if value.type is to:
                return Typed(value.expr, None, value.traps, value.size)
        try:
            result = convert(cx, value, to, at)
        except CompileError as error:
            if not any(getattr(other, "hint", None) for other in values):
                raise
            # A guessed type may be to blame, and the rest of the statement may tell the right one.
            cx.report.add(error.diagnostic)
            return Typed(make.read(ir.Var("", to), at))
        result.traps = traps_of(value) if to.is_int else NO_TRAPS
        return result

    return [operand(value) for value in values]


def as_floats(cx: Context, values: Sequence[Numeric], at: Position) -> list[Typed]:
    return unify(cx, values, at, common_type(values, at, as_float=True))


def computed(cx: Context, value: Value, at: Position) -> Typed:
    """A number by itself, with a type that is not narrow, and with its hint and traps."""
    if isinstance(value, Typed) and is_numeric(value) and not value.type.is_narrow:
        return value
    alone = [number_in(cx, value, at)]
    return unify(cx, alone, at, common_type(alone, at))[0]


def integer(cx: Context, value: Value, at: Position, what: str = "an index") -> Typed:
    """An integer that is not narrow. A constant takes whichever type holds it."""
    value = number_in(cx, value, at)
    if isinstance(value, Typed) and value.whole:
        value = value.whole
    if is_float(value):
        help = "round it with `Math.floor`, or truncate it with `as i32`"
        if getattr(value, "unrounded", None) or (isinstance(value, Number) and constants.as_whole(value)):
            help = "a point or an exponent makes a constant a float: write `100` or `10 ** 2`, and not `1e2` or `100.0`"
        raise CompileError("type-mismatch", f"{what} must be an integer, but this is {describe(value)}", at, help)
    if isinstance(value, Number | Choice):
        return convert(cx, value, holder(constants_in(value), U32, I32, I64), at)
    return computed(cx, value, at)


def index_of(cx: Context, value: Value, at: Position) -> Typed:
    return observed(cx, integer(cx, value, at), "an index", at)


def constant_integer(value: Value, at: Position, what: str) -> int:
    known = constant_of(numeric(value, at))
    if isinstance(value, Number):
        constants.observe(value, at=at)
    if known is None:
        help = "use a literal, a `const`, a factory's parameter or an `unroll` variable; a `let` is a run-time value"
        raise NotConstant("not-constant", f"{what} must be known at compile time", at, help)
    if isinstance(known, float) and not known.is_integer():
        help = "round it, as in `ceilDiv(a, b)` or `Math.floor(a / b)`"
        raise CompileError("type-mismatch", f"{what} must be a whole number, but this is {known}", at, help)
    return int(known)


def truth(cx: Context, value: Value, at: Position) -> ir.Expr:
    """JavaScript's truthiness."""
    if isinstance(value, Union):
        presence.note_test(cx, value)
        return unions.holds(cx, value, lambda option: truth(cx, option, at), at)
    if isinstance(value, Typed | Choice):
        presence.note_test(cx, value)
    elif not isinstance(value, Text) and isinstance(absent := presence.is_absent(cx, value, at), ir.Read):
        return make.negation(absent)
    if isinstance(value, Typed):
        if value.type is BOOL:
            return value.expr
        if value.type.is_int:
            whole = computed(cx, value, at)
            if value.traps & ~Trap.TURNED:
                whole = observed(cx, replace(whole, traps=value.traps & ~Trap.TURNED), "a test", at)
            return make.op("ne", at, whole.expr, make.const(0, whole.type, at))
    if is_numeric(value) or is_opaque(value):
        return convert(cx, value, BOOL, at, "cast").expr
    if isinstance(value, Pointer) and value.nullable:
        return ir.Op(BOOL, at, "ne", (value.expr, ir.Const(value.expr.type, at, 0)))
    return ir.Const(BOOL, at, bool(value.value) if isinstance(value, Text) else not isinstance(value, Nothing))
