"""Reads an address whose digits are the quotients and remainders of a thread's number, put in another order.

So `(b * heads + h) * size + i` tells `b`, `h` and `i` if those count up to `heads` and `size`, whatever their signs.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from tsuba.races.orbits import conjuncts
from tsuba.races.subject import Subject
from tsuba.ranges.paths import Path
from tsuba.ranges.polynomials import ONE, ZERO, Atom, Monomial, Poly, number

QUOTIENTS, REMAINDERS = {"floor": "mod", "div": "rem"}, ("mod", "rem")
_MOST_TERMS = 16


def are_digits(subject: Subject, path: Path, weights: Mapping[Atom, Poly], size: int) -> bool:
    """Whether two threads with sums less than `size` apart have the same value for each atom."""
    left, reach = dict(weights), number(size)
    while left:
        # `reach` is more than the lower digits can differ by, and is not 0.
        ratios = ((atom, _ratio(weight, reach)) for atom, weight in left.items())
        lowest = min(((ratio, atom) for atom, ratio in ratios if ratio >= 1), default=None)
        if lowest is None:
            return False
        weight = left.pop(lowest[1])
        reaches = (weight * count for count in _counts(subject, path, lowest[1]) if left)
        reach = next((each for each in reaches if any(_ratio(higher, each) for higher in left.values())), ZERO)
        if left and reach == ZERO:
            return False
    return True


def _ratio(value: Poly, unit: Poly) -> int:
    """How many whole times the one has the other's size at least, if they differ by a constant factor. Or else 0."""
    if value == ZERO:
        return 0
    plain, plain_unit = value.shrunk(value.common_factor), unit.shrunk(unit.common_factor)
    if plain in (plain_unit, -plain_unit):
        return value.common_factor // unit.common_factor
    # A row of `size` has room for `parts` times `size / parts`.
    for part in sorted(atom for atom in unit.atoms if atom.kind in QUOTIENTS):
        (dividend, by), (others, rest) = part.operands, unit.split(part)
        if rest != ZERO or (part.kind == "floor" and min(dividend.low, by.low) < 0):
            continue
        if not by.terms and by.constant > 0 and (times := _ratio(value * by.constant, others * dividend)):
            return times
        if by.terms and (left := exact_quotient(others, by)) is not None and (times := _ratio(value, left * dividend)):
            return times
    return 0


def _counts(subject: Subject, path: Path, atom: Atom) -> Iterator[Poly]:
    """Values of the launch other than 0. Two threads' values of the atom differ by less than the size of each."""
    search = subject.analysis.search
    if (
        atom.kind in REMAINDERS
        and atom.operands[1].is_launch
        and (atom.kind == "mod" or _has_one_sign(atom.operands[0]))
    ):
        yield atom.operands[1]
    if atom.kind == "index":
        yield atom.operands[0]
    if atom.kind in QUOTIENTS and atom.operands[1].is_launch and atom.operands[0].low >= 0:
        is_even = atom.kind == "div" or atom.operands[1].low >= 0
        shares = (exact_quotient(end, atom.operands[1]) for end in ends_of(path, atom.operands[0]) if is_even)
        yield from filter(None, shares)
    if atom.low >= 0:
        yield from ends_of(path, atom.poly)
    if (spread := search.highest(atom.poly, path) + search.highest(-atom.poly, path)) < 1 << 32:
        yield number(int(spread) + 1)


def _has_one_sign(value: Poly) -> bool:
    """In all threads of a launch."""
    atom = value.atom
    is_quotient = atom is not None and atom.kind in QUOTIENTS and atom.operands[1].is_launch
    return value.low >= 0 or (atom is not None and is_quotient and _has_one_sign(atom.operands[0]))


def ends_of(path: Path, value: Poly) -> Iterator[Poly]:
    """For a value that is at least 0: values of the launch whose size it is below."""
    if (atom := value.atom) and atom.kind in REMAINDERS and atom.operands[1].is_launch:
        yield atom.operands[1]
    for test in (part.atom for step in path.steps() for part in conjuncts(step.condition)):
        if test and test.kind == "ge" and (end := test.operands[0] + value + 1).is_launch:
            yield end


def exact_quotient(dividend: Poly, divisor: Poly) -> Poly | None:
    """If it leaves no remainder."""

    def highest(value: Poly) -> tuple[Monomial, int]:
        return max(value.items(), key=lambda term: (len(term[0]), term[0][::-1]))

    found, (by_atoms, by) = ZERO, highest(divisor)
    for _ in range(_MOST_TERMS):
        if dividend == ZERO:
            return found
        atoms, factor = highest(dividend)
        lead = Poly({atoms: factor}) if atoms else number(factor)
        if (term := lead.divided_by(Poly({by_atoms: by}) if by_atoms else ONE * by)) is None:
            return None
        found, dividend = found + term, dividend - term * divisor
    return None
