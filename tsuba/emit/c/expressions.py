"""Expressions in C++, with the parentheses that they need and those that help a reader."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tsuba.emit.c.names import Names, quote
from tsuba.emit.c.types import SCALAR_NAMES, Types, literal
from tsuba.intrinsics import subject_of
from tsuba.ir import nodes as ir
from tsuba.ir.operators import OPERATORS, SHIFTS
from tsuba.ir.types import BF16, BOOL, F16, F32, Pointer, Scalar, Struct

_ANY, _OR, _AND, _BITS, _COMPARISON, _SHIFT, _SUM, _PRODUCT, _UNARY, _POSTFIX = range(10)
_INFIX = {
    "or": ("||", _OR), "and": ("&&", _AND),
    "bit_or": ("|", _BITS), "bit_xor": ("^", _BITS), "bit_and": ("&", _BITS),
    "eq": ("==", _COMPARISON), "ne": ("!=", _COMPARISON), "lt": ("<", _COMPARISON),
    "le": ("<=", _COMPARISON), "gt": (">", _COMPARISON), "ge": (">=", _COMPARISON),
    "shl": ("<<", _SHIFT), "shr": (">>", _SHIFT), "add": ("+", _SUM), "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT), "div": ("/", _PRODUCT), "rem": ("%", _PRODUCT),
}  # fmt: skip
_PREFIX = {"neg": "-", "bit_not": "~", "not": "!"}
_TO_HALF = {F16: "ts::to_half", BF16: "ts::to_bfloat16"}


class _Text(NamedTuple):
    text: str
    level: int = _POSTFIX

    def at_least(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"


class _Field(str):
    """A template's field. `{name:quoted}` is a string literal, and `{name:more}` continues a list of arguments."""

    def __format__(self, how: str) -> str:
        return quote(self) if how == "quoted" else f", {self}" if how == "more" and self else str(self)


class ExpressionPrinter:
    hides_from_gcc = True
    """Whether to call the helpers of `cpu.h` for the float operations that GCC 12 optimises wrongly."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel = kernel
        self.types = Types()
        self.names = Names()
        self.spelled: dict[ir.Var | ir.Allocation, str] = {}

    def intrinsic(self, use: ir.Op | ir.Effect) -> str:
        """The back end's call, from the table of intrinsics."""
        raise NotImplementedError

    def fill(self, template: str, use: ir.Op | ir.Effect, **more: str) -> str:
        """A lowering's template, with its fields filled in."""
        args = [self.expr(arg) for arg in use.args]
        subject, block = subject_of(use), self.kernel.block
        has_whole_warps = block[0] * block[1] * block[2] % 32 == 0 if block else self.kernel.max_warps
        first = use.args[0].type if use.args else None
        fields: Mapping[str, object] = {
            "args": ", ".join(args),
            "type": subject,
            "bits": subject and subject.bits,
            "space": isinstance(first, Pointer) and first.space,
            "whole_warps": "true" if has_whole_warps else "false",
            **(use.options if isinstance(use, ir.Effect) else {}),
            **more,
        }
        return template.format(*args, **{name: _Field(value) for name, value in fields.items()})

    def expr(self, expr: ir.Expr) -> str:
        return self._value(expr).text

    def place(self, address: ir.Expr) -> str:
        """What the pointer points to."""
        return self._place(address).text

    def update(self, target: str, value: ir.Expr) -> str:
        """An assignment, as `x += y` or `++x` where it can be."""
        if isinstance(value, ir.Op) and value.op in _INFIX and value.type is not BOOL and not _helper(value):
            left, right = value.args
            if isinstance(left, ir.Read | ir.Load) and self.expr(left) == target:
                symbol = _INFIX[value.op][0]
                if symbol in "+-" and isinstance(right, ir.Const) and right.value == 1:
                    return f"{symbol * 2}{target}"
                return f"{target} {symbol}= {self._right_operand(value).text}"
        return f"{target} = {self.expr(value)}"

    def _value(self, expr: ir.Expr) -> _Text:
        if isinstance(expr, ir.Read):
            return _Text(self.spelled[expr.var])
        if isinstance(expr, ir.Op):
            return self._operation(expr) if expr.op in OPERATORS else _Text(self.intrinsic(expr), _UNARY)
        if isinstance(expr, ir.Const):
            if isinstance(expr.type, Pointer):
                return _Text(f"({self.types.declare(expr.type)})nullptr", _UNARY)
            return _Text(literal(expr.value, expr.type), _UNARY)
        if isinstance(expr, ir.Load):
            return self._place(expr.address)
        if isinstance(expr, ir.Reinterpret):
            return self._cast(self.types.declare(expr.type), self._value(expr.base))
        if isinstance(expr, ir.Offset):
            return _Text(
                f"{self._value(expr.base).at_least(_SUM)} + {self._index(expr.index).at_least(_PRODUCT)}", _SUM
            )
        return _Text("&" + self._place(expr).at_least(_UNARY), _UNARY)

    def _place(self, address: ir.Expr) -> _Text:
        if isinstance(address, ir.AddressOf):
            return _Text(self.spelled[address.allocation])
        if isinstance(address, ir.Offset | ir.Element):
            base = self._value(address.base) if isinstance(address, ir.Offset) else self._place(address.base)
            if self.hides_from_gcc and isinstance(address, ir.Offset) and " ? " in base.text:
                # GCC copies the index of `(c ? a : b)[i]` into both sides, and may work it out in only one.
                return _Text(f"*({self._value(address).text})", _UNARY)
            return _Text(f"{base.at_least(_POSTFIX)}[{self._index(address.index).text}]")
        if isinstance(address, ir.Field):
            record = ir.pointer_of(address.base).element
            assert isinstance(record, Struct)
            return _Text(f"{self._place(address.base).at_least(_POSTFIX)}.{self.types.field(record, address.name)}")
        return _Text("*" + self._value(address).at_least(_UNARY), _UNARY)

    def _index(self, index: ir.Expr) -> _Text:
        if isinstance(index, ir.Const) and abs(index.value) < 1 << 31:
            return _Text(str(index.value), _UNARY)
        return self._value(index)

    def _operation(self, expr: ir.Op) -> _Text:
        op, args = expr.op, expr.args
        if op == "convert":
            return self._convert(self._value(args[0]), ir.scalar_of(args[0]), ir.scalar_of(expr))
        if op == "select":
            test, then, otherwise = (self._value(arg) for arg in args)
            return _Text(f"{test.at_least(_OR)} ? {then.at_least(_OR)} : {otherwise.text}", _ANY)
        if self.hides_from_gcc and (negated := _negated_float(expr)) is not None:
            return _Text(f"ts::negated({self.expr(negated)})")
        if self.hides_from_gcc and op == "sub" and isinstance(args[0], ir.Const) and repr(args[0].value) == "0.0":
            return _Text(f"ts::from_zero({self.expr(args[1])})")
        if helper := _helper(expr):
            return _Text(f"{helper}({', '.join(map(self.expr, args))})")
        if op in _PREFIX:
            operand = self._value(args[0])
            return _Text(_PREFIX[op] + operand.at_least(_POSTFIX if operand.text[0] == "-" else _UNARY), _UNARY)
        symbol, level = _INFIX[op]
        left, right = self._value(args[0]), self._right_operand(expr)
        tighter = {_OR: _BITS, _BITS: _UNARY, _SHIFT: _UNARY}.get(level, level + 1)
        chains = level in (_SUM, _PRODUCT) or (getattr(args[0], "op", "") == op and level != _COMPARISON)
        return _Text(f"{left.at_least(level if chains else tighter)} {symbol} {right.at_least(tighter)}", level)

    def _right_operand(self, expr: ir.Op) -> _Text:
        right = expr.args[1]
        if expr.op not in SHIFTS:
            return self._value(right)
        mask = ir.scalar_of(expr).bits - 1
        if isinstance(right, ir.Const):
            return _Text(str(int(right.value) & mask))
        return _Text(f"{self._value(right).at_least(_UNARY)} & {mask}", _BITS)

    def _convert(self, value: _Text, source: Scalar, to: Scalar) -> _Text:
        if source.is_float and source.bits == 8:
            value, source = _Text(f"ts::from_{source.name[2:]}({value.text})"), F32
        if source in _TO_HALF:
            value, source = _Text(f"ts::to_float({value.text})"), F32
        if to is source:
            return value
        if to.is_float and to.bits == 8:
            return _Text(f"ts::to_{to.name[2:]}({value.text})")
        if to in _TO_HALF:
            if not source.is_float:
                # The result must round only once. This step is exact, or else the value overflows f16 anyway.
                wide = "float" if to is F16 or source.bits < 32 else "double"
                value = _Text(f"ts::to_odd_double({value.text})") if source.bits >= 64 else self._cast(wide, value)
            return _Text(f"{_TO_HALF[to]}({value.text})")
        if source.is_float and not to.is_float:
            function = "ts::is_truthy" if to is BOOL else f"ts::saturate_{to}"
            return _Text(f"{function}({value.text})")
        if source.is_float and to is F32 and self.hides_from_gcc:
            return _Text(f"ts::to_single({value.text})")
        return self._cast(SCALAR_NAMES[to.name], value)

    def _cast(self, to: str, value: _Text) -> _Text:
        return _Text(f"({to}){value.at_least(_UNARY)}", _UNARY)


def _negated_float(expr: ir.Op) -> ir.Expr | None:
    """The `x` of `-x`, `x * -1`, `-1 * x` or `x / -1`."""
    if not (isinstance(expr.type, Scalar) and expr.type.is_float):
        return None
    match expr.op, expr.args:
        case ("neg", (x,)) | ("mul" | "div", (x, ir.Const(value=-1))) | ("mul", (ir.Const(value=-1), x)):
            return x
    return None


def _helper(expr: ir.Op) -> str | None:
    """The function to call where C++'s own operator would be undefined or missing."""
    op, of = expr.op, ir.scalar_of(expr)
    if op == "bitcast":
        return f"ts::bit_cast<{SCALAR_NAMES[of.name]}>"
    if of.is_float:
        return None if op != "rem" else "fmodf" if of is F32 else "fmod"
    if op in ("div", "rem"):
        divisor = expr.args[1]
        is_plain = divisor.value not in (0, -1) if isinstance(divisor, ir.Const) else not of.signed
        return None if is_plain else f"ts::safe_{op}"
    return f"ts::wrap_{op}" if of.signed and not expr.exact and op in ("add", "sub", "mul", "neg", "shl") else None
