"""Moves an index's constant part into the address, where the hardware adds it for nothing.

The language leaves an index unspecified if its true value overflows its type. So `p[base + 4]` may be `(p + base)[4]`,
unless `base` is an unsigned number that has wrapped below zero and relies on the sum to wrap back.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.loops import counters
from tsuba.ir.types import I32, I64, U32
from tsuba.ir.walk import definitions, rewrite_body

_Term = tuple[bool, ir.Expr]
"""Whether it is subtracted, and its value."""


def split_offsets(kernel: ir.Kernel) -> None:
    rewrite_body(kernel.body, _Splitter(kernel).split)


class _Splitter:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.unrolled = {counter.var for counter in counters(kernel.body) if counter.loop.unroll}
        self.wrapped: set[ir.Var] = set()
        given = definitions(kernel.body)
        grown = True
        while grown:
            grown = False
            for var, values in given.items():
                if var.type is U32 and var not in self.wrapped and any(map(self.may_have_wrapped, values)):
                    self.wrapped.add(var)
                    grown = True

    def split(self, expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Offset | ir.Element):
            return expr
        if ir.scalar_of(expr.index).signed:
            return replace(expr, index=_assume_exact(expr.index))
        if isinstance(expr, ir.Element) or expr.index.type is not U32:
            return expr
        terms = _terms(expr.index, subtracted=False)
        fixed = [term for term in terms if self.is_fixed(term[1])]
        moving = [term for term in terms if not self.is_fixed(term[1])]
        if not fixed or not moving or any(minus for minus, _ in moving):
            return expr
        if any(self.may_have_wrapped(value) for _, value in terms):
            return expr
        if any(minus for minus, _ in fixed):
            fixed = [(minus, make.convert(value, I64)) for minus, value in fixed]
        base = ir.Offset(expr.type, expr.at, expr.base, _sum(moving))
        return ir.Offset(expr.type, expr.at, base, _assume_exact(_sum(fixed)))

    def is_fixed(self, expr: ir.Expr) -> bool:
        """Whether it is a constant, once loops are unrolled."""
        if isinstance(expr, ir.Op):
            return expr.op in ("add", "mul", "shl") and all(map(self.is_fixed, expr.args))
        return isinstance(expr, ir.Const) or (isinstance(expr, ir.Read) and expr.var in self.unrolled)

    def may_have_wrapped(self, expr: ir.Expr) -> bool:
        """Whether a u32 may stand for a negative number."""
        if isinstance(expr, ir.Const):
            return expr.value > I32.max
        if isinstance(expr, ir.Read):
            return expr.var in self.wrapped
        if not isinstance(expr, ir.Op) or expr.op in ("div", "rem", "shr"):
            return False
        if expr.op in ("convert", "bitcast"):
            source = ir.scalar_of(expr.args[0])
            return source.signed or not source.is_narrow
        if expr.op in ("sub", "neg", "bit_not"):
            return True
        wrapped = [self.may_have_wrapped(arg) for arg in expr.args if arg.type is U32]
        return all(wrapped) if expr.op == "bit_and" else any(wrapped)


def _terms(expr: ir.Expr, *, subtracted: bool) -> list[_Term]:
    if isinstance(expr, ir.Op) and expr.op in ("add", "sub"):
        left, right = expr.args
        return _terms(left, subtracted=subtracted) + _terms(right, subtracted=subtracted != (expr.op == "sub"))
    return [(subtracted, expr)]


def _sum(terms: list[_Term]) -> ir.Expr:
    zero: ir.Expr = make.const(0, ir.scalar_of(terms[0][1]), terms[0][1].at)
    return reduce(lambda total, term: make.op("sub" if term[0] else "add", term[1].at, total, term[1]), terms, zero)


def _assume_exact(index: ir.Expr) -> ir.Expr:
    """Signed sums and products that make an index do not overflow."""
    if isinstance(index, ir.Op) and index.op in ("add", "sub", "mul", "neg") and ir.scalar_of(index).signed:
        return replace(index, args=tuple(map(_assume_exact, index.args)), exact=True)
    return index
