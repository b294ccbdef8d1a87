"""Arithmetic that writes IR: each result is named once, and equal results are shared."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tsuba.diagnostics import Position
from tsuba.intrinsics import INTRINSICS
from tsuba.ir import fold, make
from tsuba.ir import nodes as ir
from tsuba.ir.operators import OPERATORS
from tsuba.ir.types import F32, F64, Scalar


def tangent_type(of: Scalar) -> Scalar:
    return F64 if of is F64 else F32


class Code:
    """The body that is being written."""

    def __init__(self, at: Position) -> None:
        self.at = at
        self.body: ir.Body = []
        self.definitions: dict[ir.Var, ir.Op] = {}
        self._shared: dict[Hashable, Term] = {}

    @contextmanager
    def inside(self) -> Iterator[ir.Body]:
        outer = self.body, self._shared
        self.body, self._shared = [], dict(self._shared)
        try:
            yield self.body
        finally:
            self.body, self._shared = outer

    def term(self, expr: ir.Expr) -> Term:
        """The expression's value now."""
        if isinstance(expr, ir.Const) or (isinstance(expr, ir.Read) and not expr.var.mutable):
            return Term(self, expr)
        key = _key_of(expr)
        if key in self._shared:
            return self._shared[key]
        var = ir.Var("", expr.type)
        self.body.append(ir.Let(self.at, var, expr))
        made = Term(self, make.read(var, self.at))
        if key and isinstance(expr, ir.Op):
            self._shared[key], self.definitions[var] = made, expr
        return made

    def constant(self, value: float, of: Scalar) -> Term:
        return Term(self, ir.Const(of, self.at, fold.convert(value, of)))


def _key_of(expr: ir.Expr) -> Hashable:
    """Equal for operations that always give the same value. None if that is not certain."""
    if isinstance(expr, ir.Const):
        return expr.type, repr(expr.value)
    if isinstance(expr, ir.Read):
        return None if expr.var.mutable else expr.var
    if not isinstance(expr, ir.Op):
        return None
    operands = tuple(map(_key_of, expr.args))
    return None if None in operands else (expr.op, expr.type, operands)


@dataclass(frozen=True, eq=False)
class Term:
    """A constant, or a variable that never changes."""

    code: Code
    expr: ir.Expr

    @property
    def type(self) -> Scalar:
        return ir.scalar_of(self.expr)

    @property
    def constant(self) -> ir.Number | None:
        return self.expr.value if isinstance(self.expr, ir.Const) else None

    @property
    def factors(self) -> tuple[ir.Expr, ...]:
        """Those of a product."""
        made = self.code.definitions.get(self.expr.var) if isinstance(self.expr, ir.Read) else None
        return made.args if made and made.op == "mul" else ()

    def like(self, other: Term | float) -> Term:
        return other if isinstance(other, Term) else self.code.constant(other, self.type)

    def apply(self, name: str, *others: Term | float) -> Term:
        """An operator or an intrinsic, with this as its first operand."""
        args, at = [self.expr, *(self.like(other).expr for other in others)], self.code.at
        if name in OPERATORS:
            return self.code.term(make.op(name, at, *args))
        known = [arg.value for arg in args if isinstance(arg, ir.Const)]
        if len(known) == len(args) and (evaluate := INTRINSICS[name].evaluate):
            return self.like(evaluate(*known))
        return self.code.term(ir.Op(self.type, at, name, tuple(args)))

    def converted(self, to: Scalar) -> Term:
        return self.code.term(make.convert(self.expr, to, self.code.at))

    def choose(self, then: Term, otherwise: Term | float) -> Term:
        return self.code.term(make.select(self.expr, then.expr, then.like(otherwise).expr, self.code.at))

    def __add__(self, other: Term | float) -> Term:
        for product, addend in (self.like(other), self), (self, self.like(other)):
            if product.factors:
                return self.code.term(ir.Op(self.type, self.code.at, "fma", (*product.factors, addend.expr)))
        return self.apply("add", other)

    def __sub__(self, other: Term | float) -> Term:
        if factors := self.like(other).factors:
            return (-Term(self.code, factors[0])).apply("fma", Term(self.code, factors[1]), self)
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __mul__(self, other: Term | float) -> Term:
        for one, factor in (self, self.like(other)), (self.like(other), self):
            if one.constant in (1, -1):
                return factor if one.constant == 1 else -factor
        return self.apply("mul", other)

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply("div", other)

    def __neg__(self) -> Term:
        return self.apply("neg")

    def __lt__(self, other: Term | float) -> Term:
        return self.apply("lt", other)

    def __gt__(self, other: Term | float) -> Term:
        return self.apply("gt", other)

    def differs_from(self, other: Term | float) -> Term:
        return self.apply("ne", other)

    def __and__(self, other: Term) -> Term:
        return self.code.term(make.both(self.expr, other.expr))

    def __or__(self, other: Term) -> Term:
        return self.code.term(make.either(self.expr, other.expr))

    def __invert__(self) -> Term:
        return self.code.term(make.negation(self.expr))


@dataclass(frozen=True)
class Tangent:
    """How fast a value changes with the argument.

    Where a branch made the value independent of the argument, the tangent is not `live`. It then stays 0 whatever it is
    multiplied by, so `Math.sqrt(Math.max(x, 0))` has the derivative 0 below zero, and not 0 times infinity.
    """

    value: Term | None = None
    """None if it is always 0."""
    live: Term | None = None
    """None if it always is."""
    is_zeroed: bool = True
    """Whether `value` is 0 where it is not live."""

    def where(self, holds: Term) -> Tangent:
        live = holds if self.live is None else self.live & holds
        if self.value is None or live.constant is not None:
            return self if live.constant else ZERO
        return Tangent(self.value, live, is_zeroed=False)

    def settled(self) -> Tangent:
        """With a value that is right everywhere."""
        if self.value is None or self.live is None or self.is_zeroed:
            return self
        return Tangent(self.live.choose(self.value, 0), self.live)

    def converted(self, to: Scalar) -> Tangent:
        return replace(self, value=self.value and self.value.converted(tangent_type(to)))

    def __mul__(self, factor: Term | float) -> Tangent:
        return self._with(self.value and self.value * factor)

    def __truediv__(self, divisor: Term) -> Tangent:
        return self._with(self.value and self.value / divisor)

    def __neg__(self) -> Tangent:
        return replace(self, value=self.value and -self.value)

    def __add__(self, other: Tangent) -> Tangent:
        if self.value is None or other.value is None:
            return other if self.value is None else self
        if self.live is other.live:
            return Tangent(self.value + other.value, self.live, self.is_zeroed and other.is_zeroed)
        left, right = self.settled().value, other.settled().value
        assert left and right
        return Tangent(left + right, self.live and other.live and self.live | other.live)

    def __sub__(self, other: Tangent) -> Tangent:
        return self + other * -1

    def _with(self, value: Term | None) -> Tangent:
        return Tangent(value, self.live, self.live is None)


ZERO = Tangent()


def choice(test: Term, then: Tangent, otherwise: Tangent) -> Tangent:
    if then.value is None or otherwise.value is None:
        return otherwise.where(~test) if then.value is None else then.where(test)
    live = None
    if then.live or otherwise.live:
        live = test.choose(then.live or test.like(True), otherwise.live or test.like(True))
    return Tangent(test.choose(then.value, otherwise.value), live, then.is_zeroed and otherwise.is_zeroed)
