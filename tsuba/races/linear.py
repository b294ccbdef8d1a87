"""Writes a question without products of unknowns, which Z3 is slow and fitful with.

A product becomes an unknown of its own, of which it is only said that it grows with its factors. So "impossible" is
still a proof, and any other answer means nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, islice

from tsuba.races.smt import Integers, Question, atoms_under
from tsuba.ranges.polynomials import Atom, Monomial, Poly

_MOST_COFACTORS, _MOST_OF_ALL_SHAPES, _HIGHEST_DEGREE, _SMALL = 10, 24, 5, 32
_CASES = {"min": 2, "max": 2, "wrap": 1}
"""How many of their first operands such atoms may be equal to."""


def linear_question(conditions: Sequence[Poly], *, is_thorough: bool = True) -> Question:
    """Unless it is thorough, it compares only products of one shape, such as those that two threads have."""
    atoms = atoms_under(conditions)
    writer = _Linear(atoms, is_thorough)
    for atom in atoms:
        writer.define(atom)
    writer.claims += map(writer.condition, conditions)
    writer.claims += list(writer.orders())
    return Question(writer.text(), {}, is_in_bits=False, is_linear=True)


class _Linear(Integers):
    def __init__(self, atoms: list[Atom], is_thorough: bool) -> None:
        super().__init__(atoms)
        self._is_thorough = is_thorough
        self._with_products: dict[Poly, None] = {}
        self._products: dict[Monomial, str] = {}
        self._floors = {atom.operands: atom for atom in atoms if atom.kind == "floor"}
        self._by_sizes: list[Atom] = []
        """Those by divisors other than constants."""
        self.declarations += [
            *(f"(declare-fun {name} (Int Int) Int)" for name in ("times", "quotient", "rest", "wrapped")),
            "(declare-fun dividend (Int Int Int) Int)",
        ]

    def value(self, value: Poly) -> str:
        if _degree(value) > 1:
            self._with_products[value] = None
        return super().value(value)

    def product(self, monomial: Monomial) -> list[str]:
        if len(monomial) < 2:
            return super().product(monomial)
        if monomial not in self._products:
            (first,), (others,) = self.product(monomial[:1]), self.product(monomial[1:])
            name = self._products[monomial] = f"(times {first} {others})"
            low, high = Poly({monomial: 1}).range
            self.claims += [f"(>= {name} 0)"] * (low >= 0) + [f"(<= {name} 0)"] * (high <= 0)
            self.claims += list(self._by_small_factor(monomial))
            self.claims += list(self._by_cases(monomial) if self._is_thorough else ())
        return [self._products[monomial]]

    def _by_small_factor(self, monomial: Monomial) -> Iterator[str]:
        """A block's rank in a cluster of 8, times its size, is at most 7 times that."""
        for small, size in (monomial, monomial[::-1]) if len(monomial) == 2 else ():
            if small.kind == "mod" and 0 <= small.low <= small.high <= _SMALL and size.is_launch and size.low >= 0:
                yield f"(<= {self._products[monomial]} (* {int(small.high)} {self.product((size,))[0]}))"

    def _by_cases(self, monomial: Monomial) -> Iterator[str]:
        """A factor that is one of its operands makes the product one of theirs."""
        for atom in monomial:
            cases = atom.operands[1::2] if atom.kind == "choice" else atom.operands[: _CASES.get(atom.kind, 0)]
            for case in (case for case in cases if len(monomial) - 1 + _degree(case) <= _HIGHEST_DEGREE):
                own, product = (
                    Integers.value(self, each) for each in (case, Poly({monomial: 1}).split(atom)[0] * case)
                )
                yield f"(=> (= {self.names[atom]} {own}) (= {self._products[monomial]} {product}))"

    def own_step(self, atom: Atom, a: str, b: str) -> str | None:
        """A wrap is followed for one lap."""
        if atom.kind != "wrap":
            return super().own_step(atom, a, b)
        value, (least, most) = atom.operands[0], (part.constant for part in atom.operands[1:])
        span, ends = most - least + 1, (self.number(least), self.number(most))
        outside = f"(- {a} {span})"
        if value.low < least or value.high > most + span:
            self.claims.append(f"(<= {ends[0]} (wrapped {a} {ends[0]}) {ends[1]})")
            outside = f"(ite (< {ends[1]} {a} {most + span + 1}) {outside} (wrapped {a} {ends[0]}))"
        return f"(ite (<= {ends[0]} {a} {ends[1]}) {a} {outside})"

    def divided(self, atom: Atom, a: str, b: str) -> tuple[str, str]:
        divisor = atom.operands[1]
        if not divisor.terms and divisor.constant > 0:
            return super().divided(atom, a, b)
        floor, mod = f"(quotient {a} {b})", f"(rest {a} {b})"
        self.claims += [
            f"(= {a} (dividend {floor} {mod} {b}))",
            f"(=> (= {b} 0) (and (= {floor} {a}) (= {mod} 0)))",
            f"(=> (> {b} 0) (and (<= 0 {mod}) (< {mod} {b})))",
            f"(=> (> {b} 0) (ite (>= {a} 0) (and (<= 0 {floor} {a}) (<= {mod} {a})) (< {floor} 0)))",
            f"(=> (and (<= 0 {a}) (< {a} {b})) (and (= {floor} 0) (= {mod} {a})))",
        ]
        if divisor.low < 0:
            self.claims.append(f"(=> (< {b} 0) (and (< {b} {mod}) (<= {mod} 0)))")
        if (whole := self._floors.pop(atom.operands, None)) is not None:
            self.claims.append(f"(or (= {b} 0) (= {a} (+ {self.value(whole.poly * divisor)} {mod})))")
            self._by_sizes.append(whole)
        return floor, mod

    def orders(self) -> Iterator[str]:
        """`size * rows` is 0, or at least a whole size away from it, on the side that `rows` is."""
        for size, rows in dict.fromkeys(self._compared()):
            for sign in (sign for sign in (1, -1) if (size * sign).high > 0):
                count, least, product = (Integers.value(self, each) for each in (rows, size * sign, size * sign * rows))
                below = f"(ite (< {count} 0) (<= (+ {product} {least}) 0) (= {product} 0))"
                yield f"(=> (>= {least} 0) (ite (> {count} 0) (>= {product} {least}) {below}))"
                yield f"(=> (= {least} 0) (= {product} 0))"

    def _compared(self) -> Iterator[tuple[Poly, Poly]]:
        """Sizes, each with something that is multiplied by it, or the difference of two such."""
        cofactors = self._cofactors()
        for size, all_rows in cofactors.items():
            some = list(islice(all_rows, _MOST_COFACTORS if self._is_thorough else _MOST_OF_ALL_SHAPES))
            both = [pair for pair in combinations(some, 2) if self._is_thorough or _shape(pair[0]) == _shape(pair[1])]
            sums = [one + other for one, other in both if self._is_thorough]
            for rows in (*some, *(one - other for one, other in both), *sums):
                yield from [(Poly({size: 1}), _plain(rows))] if rows.terms else []
        for quotient in (each for each in self._by_sizes if self._is_thorough and not each.operands[1].is_launch):
            yield from ((quotient.operands[1], quotient.poly - size[0].poly) for size in cofactors if len(size) == 1)

    def _cofactors(self) -> dict[Monomial, dict[Poly, None]]:
        """A size is a factor of the launch, or a product of several that something is divided by."""
        factors = (atom for value in self._with_products for term in value.terms if len(term) > 1 for atom in term)
        divisors = (each.operands[1] for each in self._by_sizes)
        sizes: set[Monomial] = {(atom,) for atom in factors if atom.is_launch}
        sizes.update(term for by in divisors if by.is_launch and len(by.items()) == 1 for term in by.terms)
        found: dict[Monomial, dict[Poly, None]] = defaultdict(dict)
        values = list(self._with_products)
        for value in values:
            for size in sorted(sizes):
                if (rows := _times(value, size)).terms and rows not in found[size]:
                    found[size][rows] = None
                    # Comparing these may tell something about their own factors.
                    values += [rows] * (self._is_thorough and _degree(rows) > 1)
        return found


def _times(value: Poly, size: Monomial) -> Poly:
    """What the size is multiplied by in the value, but for a constant."""
    for atom in size:
        value = value.split(atom)[0]
    return value - value.constant


def _shape(value: Poly) -> list[tuple[int, list[Atom]]]:
    return sorted((factor, [atom for atom in monomial if atom.is_launch]) for monomial, factor in value.terms.items())


def _plain(value: Poly) -> Poly:
    return value.shrunk(value.common_factor) * (-1 if value.terms[max(value.terms)] < 0 else 1)


def _degree(value: Poly) -> int:
    return max(map(len, value.terms), default=0)
