"""Facts about all integers that Z3 is slow to find for itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, permutations

from tsuba.races.smt import atoms_under
from tsuba.ranges.algebra import Algebra
from tsuba.ranges.polynomials import ONE, TRUE, Poly

_MOST_LEMMAS = 48


def implies(algebra: Algebra, premises: Iterable[Poly], claim: Poly) -> Poly:
    return algebra.any([algebra.negation(algebra.all(premises)), claim])


def without_quotient(algebra: Algebra, condition: Poly) -> Poly:
    """The same test. `a / size <= n` is `a < (n + 1) * size`, and a remainder is always below its divisor."""
    if (test := condition.atom) is None or test.kind != "ge":
        return condition
    margin = test.operands[0]
    for atom in sorted(atom for atom in margin.atoms if atom.kind == "floor" and atom.operands[1].low >= 1):
        (dividend, by), (factor, rest) = atom.operands, margin.split(atom)
        if factor == -ONE:
            return algebra.at_least_zero((rest + 1) * by - dividend - 1)
        if (factor == -by and (rest - dividend).low >= 0) or (factor == by and (rest + dividend - by + 1).low >= 0):
            return TRUE
    return condition


def of_products(algebra: Algebra, value: Poly) -> Iterator[Poly]:
    """`size * rows` is 0, or at least a whole row away from it."""
    return islice(_of_products(algebra, value), _MOST_LEMMAS)


def _of_products(algebra: Algebra, value: Poly) -> Iterator[Poly]:
    counts = Counter(atom for monomial in value.terms if len(monomial) > 1 for atom in set(monomial))
    if not counts:
        return
    size = max(counts, key=lambda atom: (counts[atom], atom.is_launch, -atom))
    rows, rest = value.split(size)
    rows = rows.shrunk(rows.common_factor)
    at_least_zero, product = algebra.at_least_zero, rows * size.poly
    yield implies(algebra, [algebra.is_zero(rows)], algebra.is_zero(product))
    for sign in (1, -1) if size.low < 0 else (1,):
        for side in (1, -1):
            premises = at_least_zero(size.poly * sign), at_least_zero(rows * side - 1)
            yield implies(algebra, premises, at_least_zero((product * side - size.poly) * sign))
    for part in (rows, rest):
        yield from _of_products(algebra, part)


def of_digits(algebra: Algebra, gaps: Iterable[Poly], conditions: Iterable[Poly]) -> Iterator[Poly]:
    """Two digits are equal, or a whole one apart. Told to try each, Z3 need not search among fractions."""
    used = set(atoms_under(conditions))
    for gap in (gap for gap in gaps if used >= gap.atoms):
        yield algebra.any([algebra.is_zero(gap), algebra.at_least_zero(gap - 1), algebra.at_least_zero(-gap - 1)])


def of_quotients(algebra: Algebra, divisions: Iterable[tuple[Poly, Poly]]) -> Iterator[Poly]:
    """Dividing by a product is dividing twice, as in taking an index apart into a row, a column and a channel."""
    by_sizes = dict.fromkeys(division for division in divisions if division[1].terms)
    for (dividend, whole), (other, part) in islice(permutations(by_sizes, 2), _MOST_LEMMAS):
        if (times := whole.divided_by(part)) is None or times == ONE:
            continue
        are_positive = [algebra.at_least_zero(size - 1) for size in (part, times)]
        if other == dividend:
            twice = algebra.floor(algebra.floor(dividend, part), times)
            yield implies(algebra, are_positive, algebra.is_zero(algebra.floor(dividend, whole) - twice))
        is_less = algebra.at_least_zero(whole - 1 - other)
        yield implies(algebra, [*are_positive, is_less], algebra.at_least_zero(times - 1 - algebra.floor(other, part)))
