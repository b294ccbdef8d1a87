"""Prints expressions in WGSL. Where WGSL's operator means something other than the language's, it calls a helper."""

from __future__ import annotations

import math
from typing import NamedTuple

from tsuba.emit.wgsl.operations import template_for
from tsuba.emit.wgsl.types import TYPES, from_word, late, literal, to_word, wgsl_names
from tsuba.intrinsics import subject_of
from tsuba.ir import nodes as ir
from tsuba.ir.access import Root
from tsuba.ir.operators import BITWISE, COMPARISONS, OPERATORS, SHIFTS
from tsuba.ir.types import BOOL, F32, I32, U32, Scalar

_LOGIC, _BITS, _COMPARISON, _SHIFT, SUM, PRODUCT, UNARY, _ATOM = range(8)
_INFIX = {
    "or": ("||", _LOGIC), "and": ("&&", _LOGIC),
    "bit_or": ("|", _BITS), "bit_xor": ("^", _BITS), "bit_and": ("&", _BITS),
    "eq": ("==", _COMPARISON), "ne": ("!=", _COMPARISON), "lt": ("<", _COMPARISON),
    "le": ("<=", _COMPARISON), "gt": (">", _COMPARISON), "ge": (">=", _COMPARISON),
    "shl": ("<<", _SHIFT), "shr": (">>", _SHIFT), "add": ("+", SUM), "sub": ("-", SUM),
    "mul": ("*", PRODUCT), "div": ("/", PRODUCT), "rem": ("%", PRODUCT),
}  # fmt: skip
_PREFIX = {"neg": "-", "bit_not": "~", "not": "!"}
_ORDER_TESTS = {
    "lt": "{} == -1", "le": "{} <= 0", "eq": "{} == 0", "ne": "{} != 0", "gt": "{} == 1", "ge": "u32({}) <= 1u",
}  # fmt: skip
_OPERANDS = {_LOGIC: _COMPARISON, _BITS: UNARY, _COMPARISON: SUM, _SHIFT: UNARY, SUM: PRODUCT, PRODUCT: UNARY}
"""The loosest operand that an operator of each level takes without parentheses."""


class Text(NamedTuple):
    text: str
    level: int = _ATOM

    def at_least(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"

    @property
    def argument(self) -> str:
        """In parentheses if it has a `<`, since WGSL would read `f(a < b, c > d)` as a template."""
        return f"({self.text})" if self.level in (_LOGIC, _COMPARISON) and "<" in self.text else self.text


def _call(function: str, *args: Text) -> Text:
    return Text(f"{function}({', '.join([*(arg.argument for arg in args[:-1]), args[-1].text])})")


class ExpressionPrinter:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel = kernel
        self.threads = f"{math.prod(kernel.block)}u" if kernel.block else "block_dim.x * block_dim.y * block_dim.z"
        self.names = wgsl_names()
        self.spelled: dict[Root, str] = {}
        self.arguments: dict[ir.Var, str] = {}
        """The two words of each pointer argument."""

    def load(self, address: ir.Expr) -> str:
        raise NotImplementedError

    def expr(self, expr: ir.Expr) -> str:
        return self.value(expr).text

    def value(self, expr: ir.Expr) -> Text:
        if isinstance(expr, ir.Read):
            return Text(self.arguments.get(expr.var) or self.spelled[expr.var])
        if isinstance(expr, ir.Const):
            text = literal(expr.value, ir.scalar_of(expr))
            return Text(text, UNARY if text[0] == "-" else _ATOM)
        if isinstance(expr, ir.Load):
            return Text(self.load(expr.address))
        assert isinstance(expr, ir.Op), expr
        return self._operation(expr) if expr.op in OPERATORS else Text(self.intrinsic(expr))

    def intrinsic(self, use: ir.Op | ir.Effect) -> str:
        args = [operand.argument for operand in self._operands(use)]
        facts = {"type": subject_of(use), "threads": self.threads, "reach": _reach(use)}
        return template_for(use).format(*args, args=", ".join(args), **facts)

    def update(self, target: str, value: ir.Expr) -> str:
        """An assignment, as `x += y` where it can be."""
        if isinstance(value, ir.Op) and value.op in ("add", "sub", "mul") and ir.scalar_of(value).bits == 32:
            if isinstance(value.args[0], ir.Read | ir.Load) and self.expr(value.args[0]) == target:
                return f"{target} {_INFIX[value.op][0]}= {self.expr(value.args[1])}"
        return f"{target} = {self.expr(value)}"

    def _operands(self, use: ir.Op | ir.Effect) -> list[Text]:
        """Hides the last operand from WGSL if all are constant or a divisor is 0, since it might refuse the result."""
        texts = [self.value(arg) for arg in use.args]
        known = [arg for arg in use.args if isinstance(arg, ir.Const)]
        if known and known[-1] is use.args[-1] and isinstance(use, ir.Op):
            if len(known) == len(texts) or (use.op in ("div", "rem") and known[-1].value == 0):
                texts[-1] = Text(late(known[-1].value, ir.scalar_of(known[-1])))
        return texts

    def _operation(self, expr: ir.Op) -> Text:
        op, args, of = expr.op, self._operands(expr), ir.scalar_of(expr.args[0])
        if op == "convert":
            return _convert(args[0], of, ir.scalar_of(expr))
        if op == "bitcast":
            return (
                args[0] if of.bits == 64 else Text(from_word(to_word(args[0].at_least(UNARY), of), ir.scalar_of(expr)))
            )
        if op == "select":
            return _call("select", *reversed(args))
        if of.bits == 64 and op not in BITWISE:
            return _long(op, of, args)
        if op == "neg" and of is U32:
            return Text(f"0u - {args[0].at_least(PRODUCT)}", SUM)
        if op in _PREFIX:
            return Text(_PREFIX[op] + args[0].at_least(_ATOM), UNARY)
        if of is F32 and (op == "rem" or (op == "div" and not _is_power_of_two(expr.args[1]))):
            return _call(f"ts_{op}_f32", *args)
        if of is F32 and op == "div":
            assert isinstance(expr.args[1], ir.Const)
            return self._operation(ir.Op(F32, expr.at, "mul", (expr.args[0], _reciprocal(expr.args[1]))))
        if of is F32 and op in COMPARISONS and any(map(_is_infinity, expr.args)):
            return _compare_bits(op, args)
        if of is F32 and op in ("eq", "ne"):
            # Drivers fold `x == x`, and some give false for `NaN != x`.
            if args[0] == args[1]:
                return Text("!" * (op == "eq") + _call("ts_is_nan", args[0]).text, UNARY)
            if op == "ne":
                return Text(f"!({args[0].at_least(SUM)} == {args[1].at_least(SUM)})", UNARY)
        if op in SHIFTS:
            count = expr.args[1]
            is_plain = isinstance(count, ir.Const) and count.value < 32
            args[1] = args[1] if is_plain else Text(f"{args[1].at_least(UNARY)} & 31u", _BITS)
        symbol, level = _INFIX[op]
        first = expr.args[0]
        chains = level in (SUM, PRODUCT) or (level in (_LOGIC, _BITS) and isinstance(first, ir.Op) and first.op == op)
        left = args[0].at_least(level if chains else _OPERANDS[level])
        return Text(f"{left} {symbol} {args[1].at_least(_OPERANDS[level])}", level)


def _reach(use: ir.Op | ir.Effect) -> int:
    """A shuffle stays within aligned groups of this many lanes."""
    if not use.op.startswith("shfl"):
        return 0
    _, lanes, _, width = use.args
    reach = int(width.value) if isinstance(width, ir.Const) else 32
    if use.op == "shflXor" and isinstance(lanes, ir.Const):
        return min(reach, 1 << int(lanes.value).bit_length())
    return reach


def _is_power_of_two(expr: ir.Expr) -> bool:
    """Whether it is one whose reciprocal is a normal f32 too."""
    return (
        isinstance(expr, ir.Const) and abs(math.frexp(expr.value)[0]) == 0.5 and abs(math.log2(abs(expr.value))) < 126
    )


def _reciprocal(constant: ir.Const) -> ir.Const:
    return ir.Const(F32, constant.at, 1 / constant.value)


def _is_infinity(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Const) and math.isinf(expr.value)


def _compare_bits(op: str, args: list[Text]) -> Text:
    """Compares with an infinity. A driver may assume that floats are finite, and fold the plain comparison."""
    return Text(_ORDER_TESTS[op].format(_call("ts_order", *args).text), _COMPARISON)


def _long(op: str, of: Scalar, args: list[Text]) -> Text:
    if op in ("eq", "ne"):
        return Text(
            f"{'all' if op == 'eq' else 'any'}({args[0].at_least(SUM)} {_INFIX[op][0]} {args[1].at_least(SUM)})"
        )
    if op in COMPARISONS:
        less = _call(f"ts_less_{of}", *(args if op in ("lt", "ge") else reversed(args)))
        return less if op in ("lt", "gt") else Text(f"!{less.text}", UNARY)
    return _call(f"ts_{op}_{of if op in ('div', 'rem', 'shr') else 64}", *args)


def _convert(value: Text, source: Scalar, to: Scalar) -> Text:
    if source.is_float and source.is_narrow:
        value, source = _call(f"ts_f32_from_{source}", value), F32
    elif source.is_narrow:
        source = I32 if source.signed else U32
    if source is to:
        return value
    if to is BOOL:
        if source is F32:
            return _call("ts_is_truthy", value)
        return Text(f"any({value.at_least(SUM)} != vec2u())") if source.bits == 64 else _call("bool", value)
    if source is BOOL:
        return _convert(_call("u32", value), U32, to)
    if to.is_float:
        if source is not F32:
            # The step to f32 rounds to odd, so that the two steps together round correctly.
            wide = source if source.bits == 64 else "i64" if source.signed else "u64"
            if to is F32 and source.bits == 32:
                return _call("f32", value)
            value = value if source.bits == 64 else _call(f"ts_widen_{source}", value)
            value = _call(f"ts_f32_from_{wide}", value, Text("false" if to is F32 else "true"))
        return value if to is F32 else _call(f"ts_{to}_from_f32", value)
    if source is F32:
        if to.is_narrow:
            whole = _call(f"ts_{TYPES[to]}_from_f32", value)
            return _call("clamp", whole, Text(literal(to.min, to)), Text(literal(to.max, to)))
        return _call(f"ts_{to}_from_f32", value)
    if to.bits == 64:
        return value if source.bits == 64 else _call(f"ts_widen_{source}", value)
    if source.bits == 64:
        value, source = Text(f"{value.at_least(_ATOM)}.x"), U32
    if to.is_narrow:
        return Text(from_word(to_word(value.text, source), to))
    return value if source is to else _call(to.name, value)
