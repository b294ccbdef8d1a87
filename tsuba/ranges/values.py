"""The polynomial for each integer or bool expression."""

from __future__ import annotations

import math

from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.operators import BITWISE, COMPARISONS, LAZY
from tsuba.ir.types import BOOL, Pointer, Scalar, word_of
from tsuba.ranges.launch import Launch, masked
from tsuba.ranges.paths import Path
from tsuba.ranges.polynomials import FALSE, ONE, TRUE, ZERO, Atom, Poly, number
from tsuba.ranges.search import Search
from tsuba.ranges.survey import Survey, array_of, is_tracked

_COUNTS = {"popcount": 64, "Math.clz32": 32, "syncthreadsCount": 1024, "skew": 15}
_MOST_EXACT_POWER = 1 << 200


class Values:
    def __init__(self, search: Search, launch: Launch, survey: Survey) -> None:
        self.search, self.algebra, self.launch, self.survey = search, search.algebra, launch, survey
        self.variables: dict[ir.Var, Poly] = {}
        self.found: dict[ir.Expr | ir.Effect, tuple[Poly, Path]] = {}
        """The value of each expression that is reached, and what holds there. An effect's is its last result."""
        self.sources: dict[Atom, ir.Expr | ir.Effect] = {}
        """Where each atom of data comes from, if that is one place."""
        self.guarded: list[Poly] = []
        """Values that are at least 0 once the current statement's checks have passed."""

    def of(self, expr: ir.Expr, path: Path) -> Poly | None:
        """None for a float or a pointer, whose operands it still visits."""
        if isinstance(expr, ir.Const):
            return number(int(expr.value)) if is_tracked(expr.type) else None
        if isinstance(expr, ir.Read):
            value = self.variables.get(expr.var)
        elif isinstance(expr, ir.Op):
            value = self._lazy(expr, path) if expr.op in LAZY else self._operation(expr, path)
        else:
            value = None
            for operand in walk.operands(expr):
                self.of(operand, path)
        if not is_tracked(expr.type):
            return None
        if value is None:
            value = self.unknown(ir.scalar_of(expr), expr)
            self.sources[self.algebra.atoms[-1]] = expr
        self.found[expr] = value, path
        return value

    def whole(self, expr: ir.Expr, path: Path) -> Poly:
        value = self.of(expr, path)
        assert value is not None
        return value

    def unknown(self, of: Scalar, source: ir.Expr | None = None) -> Poly:
        is_loaded = isinstance(source, ir.Load)
        if of.is_exact:
            is_positive = isinstance(source, ir.Load) and array_of(source.address) not in self.survey.may_be_negative
            return self.algebra.data(0 if is_positive else -math.inf, math.inf)
        if isinstance(source, ir.Load) and (contents := _table_of(source.address)):
            return self.algebra.data(int(min(contents)), int(max(contents)))
        return self.algebra.fresh("data", of.min, 1 if of is BOOL else of.max, "loaded" if is_loaded else None).poly

    def _lazy(self, expr: ir.Op, path: Path) -> Poly | None:
        algebra, guarded = self.algebra, len(self.guarded)
        test = self.whole(expr.args[0], path)
        sides = test, algebra.negation(test)
        parts = {"select": expr.args[1:], "and": (expr.args[1], FALSE), "or": (TRUE, expr.args[1])}[expr.op]
        cases: list[tuple[Poly, Poly | None]] = []
        for holds, part in zip(sides, parts, strict=True):
            if isinstance(part, Poly | ir.Const):
                cases.append((holds, part if isinstance(part, Poly) else self.of(part, path)))
            elif (inside := self.search.assume(path, holds)) is not None:
                cases.append((holds, self.of(part, inside)))
        del self.guarded[guarded:]
        known = [(holds, value) for holds, value in cases if value is not None]
        if not known:
            return None
        return algebra.choice_of_conditions(known) if expr.type is BOOL else algebra.choice(known)

    def _operation(self, expr: ir.Op, path: Path) -> Poly | None:
        op, of = expr.op, expr.type
        operands = [self.of(operand, path) for operand in expr.args]
        if not is_tracked(of):
            return None
        assert isinstance(of, Scalar)
        if op in self.launch.ops:
            return self.launch.ops[op]
        if op in _COUNTS:
            return self.algebra.data(0, _COUNTS[op])
        if op in ("eq", "ne") and isinstance(expr.args[0].type, Pointer):
            return self._is_null(expr)
        args = [operand for operand in operands if operand is not None]
        if len(args) < len(operands) or not args:
            return None
        if op.startswith("check."):
            if op == "check.index":
                index, position, low, high, scale, size = args[:6]
                self.guarded += [position + index * scale - low, high - position - index * scale - size]
            return args[0]
        if of is BOOL:
            return self._condition(op, args)
        result = (
            self._bits(op, of, args, path)
            if op in BITWISE or op in ("shl", "shr")
            else self._arithmetic(op, of, args, path)
        )
        if result is None:
            return None
        result = self.algebra.short(result)
        return result if of.is_exact or expr.exact else self.wrapped(result, of, path)

    def wrapped(self, value: Poly, of: Scalar, path: Path) -> Poly:
        least, most = number(of.min), number(of.max)
        if self.search.is_at_least_zero(most - value, path) and self.search.is_at_least_zero(value - least, path):
            return value
        return self.algebra.wrap(value, least, most)

    def _is_null(self, expr: ir.Op) -> Poly | None:
        pointer, other = expr.args
        while isinstance(pointer, ir.Reinterpret):
            pointer = pointer.base
        given = self.variables.get(pointer.var) if isinstance(pointer, ir.Read) else None
        if given is None or not isinstance(other, ir.Const):
            return None
        return given if expr.op == "ne" else ONE - given

    def _condition(self, op: str, args: list[Poly]) -> Poly | None:
        algebra, gap = self.algebra, args[0] - args[-1]
        if op == "not":
            return algebra.negation(args[0])
        if op == "convert":
            return algebra.negation(algebra.is_zero(args[0]))
        if op not in COMPARISONS:
            return None
        if op in ("eq", "ne"):
            return algebra.is_zero(gap) if op == "eq" else algebra.negation(algebra.is_zero(gap))
        return algebra.at_least_zero({"ge": gap, "gt": gap - 1, "le": -gap, "lt": -gap - 1}[op])

    def _arithmetic(self, op: str, of: Scalar, args: list[Poly], path: Path) -> Poly | None:
        algebra, a, b = self.algebra, args[0], args[-1]

        def is_positive(value: Poly) -> bool:
            return self.search.is_at_least_zero(value, path)

        match op:
            case "convert":
                return a
            case "view.end":
                return algebra.make("end", a)
            case "add" | "sub":
                return a + b if op == "add" else self._difference(a, b)
            case "mul" | "neg":
                return a * b if op == "mul" else -a
            case "div" | "rem" | "floorDiv" | "ceilDiv" | "roundDiv" if b == ZERO:
                return None
            case "div" | "rem" if not (is_positive(a) and is_positive(b)):
                return algebra.make(op, a, b)
            case "div" | "floorDiv":
                return self.launch.quotient(a, b)
            case "rem":
                return algebra.mod(a, b)
            case "ceilDiv":
                return algebra.floor(a + b - 1, b) if b.low >= 1 else -algebra.floor(-a, b)
            case "roundDiv":
                return algebra.floor(a * 2 + b, b * 2)
            case "Math.min" | "Math.max" if is_positive(a - b):
                return b if op == "Math.min" else a
            case "Math.min" | "Math.max" if is_positive(b - a):
                return a if op == "Math.min" else b
            case "Math.min" | "Math.max":
                return algebra.min(a, b) if op == "Math.min" else algebra.max(a, b)
            case "Math.abs":
                magnitude = algebra.max(a, -a)
                if magnitude.atom and magnitude.atom.kind == "max" and magnitude.atom.operands == (a, -a):
                    magnitude.atom.low = max(magnitude.atom.low, 0)
                return magnitude
            case "Math.sign":
                return algebra.min(algebra.max(a, -ONE), ONE)
            case "mulHi":
                return algebra.floor(algebra.short(a * b), number(1 << of.bits))
            case "power":
                return self._power(a, b, path)
        return None

    def _difference(self, left: Poly, right: Poly) -> Poly:
        """`i - floor(i / n) * n` is a remainder."""
        for whole in (atom for atom in right.atoms if atom.kind in ("floor", "div") and atom.operands[0] == left):
            if right == whole.poly * whole.operands[1]:
                return self.algebra.remade("mod" if whole.kind == "floor" else "rem", whole.operands)
        return left - right

    def _power(self, base: Poly, exponent: Poly, path: Path) -> Poly:
        most = max(self.search.highest(exponent, path), 0)
        if base == number(2) and most < 63:
            return self.algebra.make("pow2", exponent)
        size = max(-base.low, base.high, 1)
        high = size**most if size == 1 or most * math.log2(size) < math.log2(_MOST_EXACT_POWER) else math.inf
        return self.algebra.data(0 if base.low >= 0 else -high, 1 if size == 1 else high)

    def _bits(self, op: str, of: Scalar, args: list[Poly], path: Path) -> Poly:
        algebra, a, b = self.algebra, args[0], args[-1]
        if op == "bit_not":
            return -a - 1
        if op == "bit_and":
            return masked(algebra, a, b)
        if op in ("bit_or", "bit_xor"):
            are_apart = any(low.low >= 0 and low.high < high.multiple for low, high in ((a, b), (b, a)))
            return a + b if are_apart else algebra.make(op.removeprefix("bit_"), a, b)
        word = word_of(of)
        factor = algebra.make("pow2", algebra.mod(b, number(word.bits)))
        if op == "shl":
            return a * factor
        if of.is_exact:
            span = 1 << word.bits
            if self.search.is_at_least_zero(a, path):
                a = self.wrapped(a, word, path)
            elif not (
                self.search.is_at_least_zero(a + span, path) and self.search.is_at_least_zero(-a + span - 1, path)
            ):
                low = algebra.wrap(a, ZERO, number(span - 1))
                a = algebra.choice([(algebra.at_least_zero(a), low), (algebra.at_least_zero(-a - 1), low - span)])
        return self.launch.quotient(a, factor)


def _table_of(address: ir.Expr) -> tuple[ir.Number, ...]:
    """The contents of the constant table that the address is an element of."""
    while isinstance(address, ir.Element):
        address = address.base
    return address.allocation.contents if isinstance(address, ir.AddressOf) else ()
