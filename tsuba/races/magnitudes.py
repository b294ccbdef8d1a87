"""Bounds how far a value can be from 0, by a formula of the launch that holds whatever the arguments' signs are."""

from __future__ import annotations

from functools import reduce

from tsuba.races.orbits import conjuncts
from tsuba.races.radices import QUOTIENTS, REMAINDERS, exact_quotient
from tsuba.ranges.algebra import Algebra
from tsuba.ranges.loops import head_of
from tsuba.ranges.needs import NOTHING
from tsuba.ranges.polynomials import ZERO, Atom, Poly, number, product
from tsuba.ranges.witness import UnknownError

_LARGEST_RANGE = 1 << 16
"""A wider one says too little, and would soon take a formula past what a host can work out."""


def magnitude(algebra: Algebra, value: Poly) -> Poly:
    """Raises `UnknownError`."""
    terms = (product(_of_atom(algebra, atom) for atom in atoms) * abs(factor) for atoms, factor in value.items())
    return algebra.short(sum(terms, ZERO))


def _absolute(algebra: Algebra, value: Poly) -> Poly:
    return value if value.low >= 0 else algebra.max(value, -value)


def _of_atom(algebra: Algebra, atom: Atom) -> Poly:
    if atom.is_launch:
        return _absolute(algebra, atom.poly)
    if atom.kind == "index":
        return atom.operands[0] - 1
    if atom.kind in (*QUOTIENTS, *REMAINDERS) and atom.operands[1].is_launch:
        return _of_division(algebra, atom)
    if atom.kind in ("min", "max", "same"):
        return reduce(algebra.max, (magnitude(algebra, operand) for operand in atom.operands))
    if (head := head_of(atom)) and head.linear is not None and head.linear_needs == NOTHING:
        step = head.linear.split(head.loop.round)[0]
        tests = (test.atom for test in conjuncts(head.loop.test) if step.low >= 0)
        for last in (test.operands[0] + atom.poly for test in tests if test and test.kind == "ge"):
            if last.newest_source < head.loop.round:
                return algebra.max(magnitude(algebra, head.first), magnitude(algebra, last) + magnitude(algebra, step))
    if max(-atom.low, atom.high) > _LARGEST_RANGE:
        raise UnknownError
    return number(int(max(-atom.low, atom.high)))


def _truncates(division: Atom) -> bool:
    return division.kind in ("div", "rem") or all(operand.low >= 0 for operand in division.operands)


def _of_division(algebra: Algebra, atom: Atom) -> Poly:
    dividend, divisor = atom.operands
    by = _absolute(algebra, divisor)
    if not _truncates(atom):
        return by if atom.kind == "mod" else algebra.floor(magnitude(algebra, dividend), by) + 1
    whole = dividend
    while whole.atom and whole.atom.kind in REMAINDERS and _truncates(whole.atom):
        whole = whole.atom.operands[0]
    if atom.kind in REMAINDERS:
        return algebra.min(magnitude(algebra, whole), algebra.max(by - 1, ZERO))
    # A digit in the middle, such as `i % (height * width) / width`, is below its own count.
    rest = dividend.atom if whole != dividend else None
    if rest and rest.operands[1].is_launch and (count := exact_quotient(rest.operands[1], divisor)):
        return algebra.min(
            algebra.floor(magnitude(algebra, whole), by), algebra.max(_absolute(algebra, count) - 1, ZERO)
        )
    return algebra.floor(magnitude(algebra, dividend), by)
