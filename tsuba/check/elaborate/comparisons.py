"""Comparisons. Numbers of different types compare by their values, so `-1 < n` holds for any u32."""

from __future__ import annotations

import math

from tsuba.check.elaborate import bitwise, constants, presence, unions
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import (
    common_type,
    convert,
    is_float,
    numeric,
    observed,
    refuse_quotient,
    sized,
    unify,
)
from tsuba.check.elaborate.values import (
    Choice,
    Closure,
    Nothing,
    Number,
    Numeric,
    Pointer,
    Reading,
    Stored,
    Text,
    Trap,
    Typed,
    Union,
    Value,
    boolean,
    describe,
    is_numeric,
    is_opaque,
    is_scalar,
    is_undefined,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.fold import COMPARE
from tsuba.ir.types import BOOL, F32, F64, I64, U64, word_of
from tsuba.ir.vectors import Slice, Vector

OPERATORS = {"==": "eq", "===": "eq", "!=": "ne", "!==": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def compare(cx: Context, symbol: str, left: Value, right: Value, at: Position) -> Typed:
    if type(left) is Union or type(right) is Union:
        return _of_union(cx, symbol, left, right, at)
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Text) and one.lookup and isinstance(other, Text) and OPERATORS[symbol] in ("eq", "ne"):
            same = _is_type_name(cx, one, other.value, at)
            return Typed(same if OPERATORS[symbol] == "eq" else make.negation(same))
    return _compare(cx, symbol, left, right, at)


def _of_union(cx: Context, symbol: str, left: Value, right: Value, at: Position) -> Typed:
    if OPERATORS[symbol] == "ne":
        return Typed(make.negation(_of_union(cx, symbol.replace("!", "="), left, right, at).expr))

    if isinstance(left, Nothing) or isinstance(right, Nothing):
        presence.note_test(cx, right if isinstance(left, Nothing) else left)

    def holds(one: Value, other: Value) -> ir.Expr:
        if isinstance(one, Union):
            return unions.holds(cx, one, lambda option: holds(option, other), at)
        if isinstance(other, Union):
            return unions.holds(cx, other, lambda option: holds(one, option), at)
        one, other = (Nothing(side.word) if isinstance(side, Nothing) else side for side in (one, other))
        if symbol == "===" and not any(isinstance(side, Nothing) for side in (one, other)):
            if is_scalar(one) != is_scalar(other):
                return ir.Const(BOOL, at, False)
        return compare(cx, symbol, one, other, at).expr

    return Typed(cx.hold(holds(left, right)))


def _is_type_name(cx: Context, found: Text, name: str, at: Position) -> ir.Expr:
    """For `typeof a[i] === name`."""
    if name == "undefined":
        return presence.is_absent(cx, found, at)
    # For an argument the answer must be constant, as a function may have one branch for each kind of argument.
    is_argument = found.lookup is not None and presence.is_argument(cx, found.lookup)
    if name == found.value and not is_argument:
        return make.negation(presence.is_absent(cx, found, at))
    return ir.Const(BOOL, at, name == found.value)


def _compare(cx: Context, symbol: str, left: Value, right: Value, at: Position) -> Typed:
    op = OPERATORS[symbol]
    if isinstance(left, Text) and isinstance(right, Text):
        a, b = (side.value.encode("utf-16-be", "surrogatepass") for side in (left, right))
        return boolean(COMPARE[op]((a > b) - (a < b), 0), at)
    if op in ("eq", "ne") and not (is_numeric(left) and is_numeric(right)):
        if is_scalar(left) and is_scalar(right):
            for register in filter(is_opaque, (left, right)):
                numeric(register, at)  # Raises the error.
        same = _same(cx, left, right, at, strict=len(symbol) == 3)
        return Typed(same if op == "eq" else make.negation(same))
    if cx.narrowing.has_unions and any(isinstance(side, Nothing) and not side.missing for side in (left, right)):
        # An alternative of a union, or all that is left of one. `undefined` has no order, and `null` counts as 0.
        if is_undefined(left) or is_undefined(right):
            return boolean(False, at)
        left, right = (Number(0) if isinstance(side, Nothing) else side for side in (left, right))
    left, right = numeric(left, at), numeric(right, at)
    if isinstance(left, Number):
        if isinstance(right, Number):
            constants.observe(left, right, at=at)
            return boolean(COMPARE[op](left.value, right.value), at)
        op, left, right = _MIRRORED[op], right, left
    if isinstance(left, Choice) and isinstance(right, Number) and (is_float(left) or right.is_float):
        left = convert(cx, left, F64, at)  # The default type would round its constants.
    if isinstance(left, Typed) and left.type.is_int and isinstance(right, Number) and right.is_float:
        left, right = _with_fraction(cx, op, left, right, at)
    if not (is_float(left) or is_float(right)):
        bitwise.refuse_negative_mask([left, right], at)
        if op not in ("eq", "ne"):
            _refuse_carry_test(cx, *((left, right) if op in ("lt", "ge") else (right, left)), at)
        elif isinstance(left, Typed) and isinstance(right, Number):
            _warn_of_negative(cx, left, right, at)
        left, right = observed(cx, left, "a comparison", at), observed(cx, right, "a comparison", at)
    x, y = unify(cx, [left, right], at, common_type([left, right], at))
    return sized(cx, make.op(op, at, x.expr, y.expr), x, y)


def _warn_of_negative(cx: Context, value: Typed, constant: Number, at: Position) -> None:
    of = value.type
    if constant.is_literal and constant.value < 0 and not (of.signed or of.is_exact):
        message = f"this is declared as {of}, so it never equals {constant.value}"
        help = f"to compare its bits, write `({constant.value} as {of})`"
        cx.report.warn("unsigned-compare", message, at, help)


def _refuse_carry_test(cx: Context, total: Numeric, part: Numeric, at: Position) -> None:
    """`a + b < a` asks whether an unsigned sum has wrapped, which a true value never does."""
    if not (isinstance(total, Typed) and isinstance(part, Typed)):
        return
    if any(cx.readings.are_same(addend, Reading(part.expr, cx.now())) for addend in total.addends):
        word = word_of(total.type)
        message = "a sum has its true value, so it is never less than what was added"
        help = f"to find a carry, wrap the sum first: `const sum: {word} = a + b`"
        raise CompileError("ambiguous-conversion", message, at, help)


def _with_fraction(cx: Context, op: str, left: Typed, right: Number, at: Position) -> tuple[Numeric, Numeric]:
    """The operands that compare an integer with a float constant exactly. For example, `n < 2.5` becomes `n < 3`."""
    if left.as_float:
        return left, right
    if left.traps & Trap.QUOTIENT:
        refuse_quotient(observed(cx, left, "a float", at), "a float", at)
    if I64.min <= right.value <= U64.max and (op not in ("eq", "ne") or right.value == int(right.value)):
        return left, Number((math.ceil if op in ("lt", "ge") else math.floor)(right.value))
    # No integer equals it, or all lie on one side of it, which an infinity says without an f64.
    return convert(cx, left, F32, at, "cast"), Number(right.value * math.inf, "float")


def _same(cx: Context, left: Value, right: Value, at: Position, *, strict: bool) -> ir.Expr:
    left, right = (side.original or side if isinstance(side, Closure) else side for side in (left, right))
    if isinstance(left, Nothing):
        left, right = right, left
    if isinstance(right, Nothing):
        return presence.is_nothing(cx, left, [right.word] if strict else presence.NULLISH, at)
    if strict and isinstance(left, Text) != isinstance(right, Text):
        return ir.Const(BOOL, at, False)
    if isinstance(left, Typed) and isinstance(right, Typed) and left.type is right.type:
        if isinstance(left.type, Vector | Slice):
            help = "compare the lanes, as in `a.eq(b).all()`" * isinstance(left.type, Vector)
            raise CompileError("type-mismatch", f"one {left.type} cannot be compared with another", at, help)
        return cx.hold(make.op("eq", at, left.expr, right.expr))
    if isinstance(left, Pointer) and isinstance(right, Pointer):
        a, b = ir.pointer_of(left.expr), ir.pointer_of(right.expr)
        if a.space == b.space:
            both = tuple(make.reinterpret(side.expr, a.element, readonly=True) for side in (left, right))
            return ir.Op(BOOL, at, "eq", both)
    elif not any(isinstance(side, Typed | Pointer | Stored) for side in (left, right)):
        # A kernel copies records where run-time paths merge, so their identity is known only at compile time.
        is_decided = cx.static if type(left) is type(right) else strict
        if is_decided:
            return ir.Const(BOOL, at, getattr(left, "identity", left) is getattr(right, "identity", right))
    message = f"cannot compare {describe(left)} with {describe(right)}"
    raise CompileError("type-mismatch", message, at, "compare numbers, or the fields one by one")
