"""Shortens a witness, by narrowing it to the launches in which its quotients and choices come out as usual."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import reduce

from tsuba.races.launches import usual_value
from tsuba.races.smt import atoms_under
from tsuba.races.solver import Model
from tsuba.races.witnesses import Party, Witness
from tsuba.ranges.algebra import Algebra, value_at
from tsuba.ranges.polynomials import TRUE, ZERO, Atom, Poly, number

_DIVISIONS = ("floor", "mod", "div", "rem")


def shortened(algebra: Algebra, witness: Witness, launches: Sequence[Model], gate: Poly) -> Witness:
    """It holds in those launches, and will hold in most of them still. The gate among its conditions stays as it is."""
    plain = _Plain(algebra, launches)
    conditions = [holds if holds == gate else plain.value(holds) for holds in witness.conditions]
    offset = witness.offset and plain.value(witness.offset)
    earlier, later = (
        Party(party.access, {axis: plain.value(index) for axis, index in party.place.items()})
        for party in (witness.earlier, witness.later)
    )
    kept = tuple(holds for holds in dict.fromkeys([*conditions, *plain.premises]) if holds != TRUE)
    return witness._replace(conditions=kept, earlier=earlier, later=later, offset=offset)


def is_plain(witness: Witness) -> bool:
    """Whether it neither divides by a size nor multiplies one by a quotient, with which the solver struggles."""
    return not any(
        (atom.kind in _DIVISIONS and atom.operands[1].terms) or any(map(_rows_in, atom.operands))
        for atom in atoms_under(witness.conditions)
    )


def _rows_in(value: Poly) -> list[Atom]:
    return sorted(
        {atom for monomial in value.terms if len(monomial) > 1 for atom in monomial if atom.kind in _DIVISIONS}
    )


class _Plain:
    def __init__(self, algebra: Algebra, launches: Sequence[Model]) -> None:
        self._algebra, self._launches = algebra, launches
        self._known: dict[Atom, Poly] = {}
        self.premises: list[Poly] = []
        """Where these hold, the values are unchanged."""

    def value(self, value: Poly) -> Poly:
        for atom in sorted(value.atoms):
            if atom not in self._known:
                self._known[atom] = self._step(atom, [*map(self.value, atom.operands)]) if atom.operands else atom.poly
        return value.replaced({atom: self._known[atom] for atom in value.atoms})

    def _without_rows(self, value: Poly) -> Poly:
        for row in _rows_in(value):
            usual = self._usual(row.poly)
            if self._assume(row.poly - usual, -row.poly + usual):
                value = value.replaced({row: number(usual)})
        return value

    def _step(self, atom: Atom, operands: list[Poly]) -> Poly:
        algebra, kind, first, last = self._algebra, atom.kind, operands[0], operands[-1]
        if kind in ("ge", "eq"):
            return algebra.remade(kind, [self._without_rows(first)])
        if kind == "wrap" and self._assume(first - operands[1], last - first):
            return first
        if kind in ("min", "max"):
            for low, high in ((first, last), (last, first)):
                if self._assume(high - low):
                    return low if kind == "min" else high
        if kind == "choice":
            for holds, case in zip(operands[::2], operands[1::2], strict=True):
                if self._assume(holds - 1):
                    return case
        if kind in ("div", "rem") and self._assume(first, last - 1):
            kind = "floor" if kind == "div" else "mod"
        if kind in ("floor", "mod") and last.terms and (quotient := self._quotient(first, last)) is not None:
            return quotient if kind == "floor" else first - quotient * last
        return algebra.remade(kind, operands)

    def _quotient(self, dividend: Poly, divisor: Poly) -> Poly | None:
        """`(rows * size + column) / size` is `rows`, and a small carry."""
        algebra, rows, factor = self._algebra, ZERO, 1
        if len(divisor.items()) == 1 and divisor.low >= 0:
            ((sizes, factor),) = divisor.items()
            rows, divisor = reduce(lambda part, size: part.split(size)[0], sizes, dividend), divisor.shrunk(factor)
        rest = dividend - rows * divisor
        carry = self._usual(algebra.floor(rest, divisor))
        if self._assume(left := rest - divisor * carry, divisor - left - 1):
            return algebra.floor(rows + carry, number(factor))
        return None

    def _usual(self, value: Poly) -> int:
        return Counter(value_at(value, each, usual_value) for each in self._launches).most_common(1)[0][0]

    def _assume(self, *margins: Poly) -> bool:
        """That they are at least 0, if they are in most of the launches."""
        left = [each for each in self._launches if all(value_at(margin, each, usual_value) >= 0 for margin in margins)]
        if 3 * len(left) < 2 * len(self._launches):
            return False
        self._launches = left
        self.premises += map(self._algebra.at_least_zero, margins)
        return True
