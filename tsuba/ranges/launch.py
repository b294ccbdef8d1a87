"""The atoms for the facts of a launch, and for where a thread is in it."""

from __future__ import annotations

from collections.abc import Callable

from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, Scalar
from tsuba.manifest import Formula
from tsuba.ranges.algebra import LONGEST_ARRAY, Algebra
from tsuba.ranges.polynomials import TRUE, ZERO, Atom, Poly, number
from tsuba.target import MAX_BLOCK, MAX_GRID, MAX_THREADS

_WARP, _WARPGROUP, _LARGEST_CLUSTER = 32, 128, 16


class Launch:
    def __init__(self, algebra: Algebra, kernel: ir.Kernel) -> None:
        self._algebra, self._arguments = algebra, kernel.arguments
        self.positions = {var: position for position, var in enumerate(self._arguments)}
        self._facts: dict[tuple[str, int], Poly] = {}
        for expectation in kernel.expects:
            self._unite(expectation["holds"])
        self.unfollowed: list[Formula] = []
        """The parts of `expects` that `expected` leaves out."""
        self.expected = [self.condition(expectation["holds"]) for expectation in kernel.expects]
        """The conditions of `expects`, which every launch has met."""
        self.ops: dict[str, Poly] = {}
        """The values of the intrinsics that say where a thread is."""
        self.indices: list[Atom] = []
        for kind, name, limits in (("grid", "blockIdx", MAX_GRID), ("block", "threadIdx", MAX_BLOCK)):
            for axis in (2, 1, 0):
                is_known = kind == "block" and kernel.block
                size = (
                    number(kernel.block[axis]) if is_known and kernel.block else self._new(kind, axis, 1, limits[axis])
                )
                self.ops[f"{kind}Dim{'XYZ'[axis]}"] = size
                self.ops[f"{name}{'XYZ'[axis]}"] = self._index(size, is_block=kind == "grid")
        x, y, z = (self.ops[f"threadIdx{axis}"] for axis in "XYZ")
        rank = (z * self.ops["blockDimY"] + y) * self.ops["blockDimX"] + x
        if not kernel.block and (atom := algebra.make("same", rank).atom):
            atom.high, rank = MAX_THREADS - 1, atom.poly
        self.rank = rank
        """A thread's place in its block."""
        self.ops |= {
            "laneId": algebra.mod(rank, number(_WARP)),
            "warpId": self.quotient(rank, number(_WARP)),
            "warpgroupId": self.quotient(rank, number(_WARPGROUP)),
            "clusterRank": self._rank_in(kernel.cluster) if kernel.cluster else algebra.data(0, _LARGEST_CLUSTER - 1),
        }

    def _rank_in(self, cluster: tuple[int, int, int]) -> Poly:
        x, y, z = (self._algebra.mod(self.ops[f"blockIdx{'XYZ'[axis]}"], number(cluster[axis])) for axis in range(3))
        return (z * cluster[1] + y) * cluster[0] + x

    def quotient(self, dividend: Poly, divisor: Poly) -> Poly:
        """`floor`, knowing that the lanes of a warp agree on the number of their warp."""
        result = self._algebra.floor(dividend, divisor)
        if dividend == self.rank and not divisor.terms and divisor.constant % _WARP == 0 and result.atom:
            result.atom.is_warp_uniform = True
        return result

    def _index(self, size: Poly, *, is_block: bool) -> Poly:
        if size.high == 1:
            return ZERO
        atom = self._algebra.fresh("index", 0, size.high - 1, None, size)
        atom.is_warp_uniform = is_block
        self.indices.append(atom)
        return atom.poly

    def _new(self, kind: str, index: int, low: int, high: int) -> Poly:
        if (kind, index) not in self._facts:
            self._facts[kind, index] = self._algebra.fresh("fact", low, high, (kind, index)).poly
        return self._facts[kind, index]

    def argument(self, position: int) -> Poly | None:
        """None for a float. For a pointer, whether it is other than null."""
        of = self._arguments[position].type
        if not isinstance(of, Scalar):
            return self._new("given", position, 0, 1)
        if of is BOOL or of.is_int:
            return self._new("argument", position, of.min, 1 if of is BOOL else of.max)
        return None

    def length(self, position: int) -> Poly:
        return self._new("length", position, 0, LONGEST_ARRAY)

    def _unite(self, holds: Formula) -> None:
        """Where `expects` says that two sizes are equal, or that one is a constant, they become one value."""
        match holds:
            case ["and", left, right]:
                self._unite(left)
                self._unite(right)
            case ["eq", left, right]:
                sides = [side for part in (left, right) if (side := self._value(part)) is not None]
                facts = [side for side in sides if side.atom and side.atom.kind == "fact"]
                if len(sides) == 2 and facts and all(side in facts or not side.terms for side in sides):
                    gone = max(facts, key=lambda side: (side.high - side.low, side.atom))
                    kept = sides[0] if gone is sides[1] else sides[1]
                    self._facts = {key: kept if value == gone else value for key, value in self._facts.items()}

    def condition(self, formula: Formula) -> Poly:
        """What cannot be followed, such as a test of a float, is left out of a conjunction."""
        if isinstance(formula, list) and formula[0] == "and":
            return self._algebra.all(map(self.condition, formula[1:]))
        value = self._value(formula)
        self.unfollowed += [formula] * (value is None)
        return TRUE if value is None else self._truth(value)

    def _truth(self, value: Poly) -> Poly:
        low, high = value.range
        return value if low >= 0 and high <= 1 else self._algebra.negation(self._algebra.is_zero(value))

    def _value(self, formula: Formula) -> Poly | None:
        if not isinstance(formula, list):
            return number(formula) if isinstance(formula, int) else None
        step, *parts = formula
        if step == "length":
            return self.length(parts[0])
        if step == "argument":
            return self.argument(parts[0]) if isinstance(self._arguments[parts[0]].type, Scalar) else None
        operands = [operand for part in parts if (operand := self._value(part)) is not None]
        algebra, truth = self._algebra, self._truth
        steps: dict[str, Callable[..., Poly]] = {
            "add": Poly.__add__,
            "sub": Poly.__sub__,
            "mul": lambda a, b: algebra.short(a * b),
            "floor": lambda a: a,
            "floor_div": algebra.floor,
            "mod": algebra.mod,
            "min": algebra.min,
            "max": algebra.max,
            "bit_and": lambda a, b: masked(algebra, a, b),
            "eq": lambda a, b: algebra.is_zero(a - b),
            "ne": lambda a, b: algebra.negation(algebra.is_zero(a - b)),
            "ge": lambda a, b: algebra.at_least_zero(a - b),
            "gt": lambda a, b: algebra.at_least_zero(a - b - 1),
            "le": lambda a, b: algebra.at_least_zero(b - a),
            "lt": lambda a, b: algebra.at_least_zero(b - a - 1),
            "and": lambda a, b: algebra.all([truth(a), truth(b)]),
            "or": lambda a, b: algebra.any([truth(a), truth(b)]),
            "not": lambda a: algebra.negation(truth(a)),
            "select": lambda test, a, b: algebra.choice([(truth(test), a), (algebra.negation(truth(test)), b)]),
        }
        return steps[step](*operands) if step in steps and len(operands) == len(parts) else None


def masked(algebra: Algebra, left: Poly, right: Poly) -> Poly:
    """`left & right`, as a remainder where the mask is low bits or all but those."""
    value, mask = (left, right) if left.terms else (right, left)
    if not mask.terms:
        bits = mask.constant
        if bits >= 0 and bits & (bits + 1) == 0:
            return algebra.mod(value, mask + 1)
        low = bits & -bits
        top = bits + low
        if top == 0 or (top > 0 and top & (top - 1) == 0 and value.low >= 0 and value.high < top):
            return algebra.floor(value, number(low)) * low
    return algebra.make("and", value, mask)
