"""Treats an address as a number whose digits are indices and rounds, such as `(block * 256 + thread) * 4`.

That shows with no solver that most threads have addresses of their own, and finds the thread that has a given one.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tsuba.races.orbits import conjuncts, tests_on
from tsuba.races.pairs import Pair, coordinates
from tsuba.races.radices import QUOTIENTS, REMAINDERS, are_digits, ends_of
from tsuba.races.smt import is_leaf
from tsuba.races.subject import Axis, Subject
from tsuba.races.threads import gcd_of
from tsuba.ranges.loops import head_of
from tsuba.ranges.needs import NOTHING
from tsuba.ranges.paths import Path, last_in_common
from tsuba.ranges.polynomials import ZERO, Atom, Poly


class _Digit(NamedTuple):
    atom: Atom
    weight: Poly


def is_evident(subject: Subject, pair: Pair, single: set[Axis]) -> bool:
    """Whether the ranges alone show that the two threads do not meet."""
    earlier, later = pair.earlier, pair.later
    mine, theirs = ([member.offset.constant for member in family.members] for family in (earlier, later))
    for (low, own), (high, other) in ((earlier, mine), (later, theirs)), ((later, theirs), (earlier, mine)):
        if subject.view(low.root) is None and low.base.high + max(own) + low.kind.size <= high.base.low + min(other):
            return True
    if _are_in_other_launches(subject, earlier.path, later.path):
        return True
    if pair.may_be_one_thread:
        return False
    if (earlier.base, earlier.loops) == (later.base, later.loops):
        return has_own_addresses(subject, pair, single)
    joined = _as_one_loop(subject, pair) if pair.scope.in_step is None else None
    return joined is not None and has_own_addresses(subject, pair, single, *joined)


def _are_in_other_launches(subject: Subject, one: Path, other: Path) -> bool:
    """As the two sides of `if (isFirstPass)` are."""
    mine, theirs = ({test for test in tests_on(path) if test.is_launch} for path in (one, other))
    sides = (mine - theirs, theirs), (theirs - mine, mine)
    return any(
        known.issuperset(conjuncts(subject.algebra.negation(test)))
        for own, known in sides
        for test in sorted(own, key=repr)
    )


def _as_one_loop(subject: Subject, pair: Pair) -> tuple[Poly, Path] | None:
    """For two loops over one row: a base with a counter that stands for both, and what holds of it."""
    one, other = pair.earlier, pair.later
    mine, theirs = (sorted(a.base.atoms - b.base.atoms) for a, b in ((one, other), (other, one)))
    if len(mine) != 1 or len(theirs) != 1 or min(mine[0].low, theirs[0].low) < 0:
        return None
    ends = [end for end in ends_of(one.path, mine[0].poly) if end in ends_of(other.path, theirs[0].poly)]
    if not ends or not (head_of(mine[0]) and head_of(theirs[0])):
        return None
    algebra, counter = subject.algebra, subject.algebra.data(0, max(mine[0].high, theirs[0].high))
    base = one.base.replaced({mine[0]: counter})
    is_inside = algebra.at_least_zero(ends[0] - counter - 1)
    path = subject.analysis.search.assume(last_in_common(one.path, other.path), is_inside)
    return (base, path) if path and base == other.base.replaced({theirs[0]: counter}) else None


def has_own_addresses(
    subject: Subject, pair: Pair, single: set[Axis], base: Poly | None = None, path: Path | None = None
) -> bool:
    """For families with one base: whether two threads at the same address must be the same thread."""
    earlier, later, in_step = pair.earlier, pair.later, pair.scope.in_step
    base = earlier.base if base is None else base
    proof = _Digits(subject, path or last_in_common(earlier.path, later.path))
    if in_step is not None:
        proof.known |= subject.block_indices
        if not pair.way.frame:
            heads = (head.atom for loop in pair.loops_in_step for head in loop.heads)
            proof.known |= {atom for atom in heads if subject.in_block.is_agreed(atom, in_step)}
    proof.known |= {axis.index for axis in single}
    constants = sorted({member.offset.constant for family in (earlier, later) for member in family.members})
    size, step = max(earlier.kind.size, later.kind.size), gcd_of(constants)
    spread = subject.algebra.data(0, (constants[-1] - constants[0]) // step) * step if step else ZERO
    if subject.view(earlier.root) is None:
        proof.learn(base + spread, size)
    elif earlier.is_element_of_view and later.is_element_of_view:
        parts = coordinates(subject, earlier, base + spread) or []
        for part in parts:
            proof.learn(part, size if part is parts[-1] else 1)
    for step_of_path in proof.path.steps():
        for condition in conjuncts(step_of_path.condition):
            if condition.atom and condition.atom.kind == "eq":
                proof.learn(condition.atom.operands[0], 1)
    proof.join_parts()
    has_rank = not subject.kernel.block and subject.launch.rank.atom in proof.known
    return all(axis.index in proof.known or (has_rank and not axis.is_of_grid) for axis in subject.axes)


def own_counters(subject: Subject, pair: Pair, single: set[Axis]) -> list[Atom]:
    """Those that no two threads of a block have the same value of, such as one that steps by the block's size."""
    found = []
    is_in_block = pair.scope.in_step is not None and not (pair.may_be_one_thread or pair.way.frame)
    for loop in (loop for loop in pair.earlier.loops if loop in pair.later.loops and is_in_block):
        for head in (head for head in loop.heads if head.linear and any(len(term) > 1 for term in head.linear.terms)):
            proof = _Digits(subject, last_in_common(pair.earlier.path, pair.later.path))
            proof.known |= subject.block_indices | {axis.index for axis in single}
            proof.learn(head.atom.poly, 1)
            found += [head.atom] * all(axis.index in proof.known for axis in subject.axes)
    return found


class _Digits:
    def __init__(self, subject: Subject, path: Path) -> None:
        self._subject, self.path = subject, path
        self.known: set[Atom] = set()
        """The atoms that are equal in the two threads."""

    def _is_known(self, atom: Atom) -> bool:
        if atom.is_launch or atom in self.known:
            return True
        if (head := head_of(atom)) and head.linear is not None and head.linear_needs == NOTHING:
            return all(map(self._is_known, head.linear.atoms))
        is_derived = bool(atom.operands) and atom.kind not in ("index", "lane")
        return is_derived and all(self._is_known(part) for operand in atom.operands for part in operand.atoms)

    def learn(self, value: Poly, size: int) -> None:
        """From the value's being less than `size` apart in the two."""
        self._learn(by_rounds := _by_rounds(value), size)
        # A loop's test bounds its counter, which may then be a digit where its round is none.
        if by_rounds != value and not all(map(self._is_known, by_rounds.atoms)):
            self._learn(value, size)
            for counter in sorted(atom for atom in value.atoms if head_of(atom) and atom in self.known):
                self._learn(_by_rounds(counter.poly), 1)

    def _learn(self, value: Poly, size: int) -> None:
        weights = dict[Atom, Poly]()
        for monomial, factor in value.terms.items():
            unknown = [atom for atom in monomial if not self._is_known(atom)]
            if len(unknown) > 1:
                return
            if unknown:
                weight = Poly({monomial: factor}).split(unknown[0])[0]
                weights[unknown[0]] = weights.get(unknown[0], ZERO) + weight
        search = self._subject.analysis.search
        if not all(weight.is_launch for weight in weights.values()):
            return
        if weights and are_digits(self._subject, self.path, weights, size):
            self.known.update(weights)
            return
        signed = (
            _Digit(atom, weight if search.usual.value(weight) > 0 else -weight) for atom, weight in weights.items()
        )
        digits = sorted(signed, key=lambda digit: search.usual.value(digit.weight))
        while digits:
            top = digits.pop()
            lower = sum((atom.poly * weight for atom, weight in digits), ZERO)
            is_plain = all(weights[atom] == weight for atom, weight in digits) or not any(
                weights[atom] == weight for atom, weight in digits
            )
            margins = lower, top.weight - size - lower
            if not is_plain or not all(search.is_at_least_zero(margin, self.path) for margin in margins):
                return
            self.known.add(top.atom)

    def join_parts(self) -> None:
        """A quotient and its remainder give the dividend."""
        algebra, joined, before = self._subject.algebra, set[Atom](), 0
        while before < len(self.known):
            before = len(self.known)
            for atom in sorted(atom for atom in self.known - joined if atom.kind in QUOTIENTS):
                dividend, divisor = atom.operands
                rest = algebra.remade(QUOTIENTS[atom.kind], atom.operands)
                if divisor.is_launch and all(map(self._is_known, rest.atoms)):
                    joined.add(atom)
                    self.learn(dividend, 1)
                self.known.update(list(self._in_two_steps(atom)))
            for atom in sorted(atom for atom in self.known - joined if atom.kind in REMAINDERS):
                self._undo_rotation(atom)

    def _undo_rotation(self, rest: Atom) -> None:
        """`(x + shift) % size` tells an `x` that is below the size, if both threads shift alike."""
        (dividend, size), search = rest.operands, self._subject.analysis.search
        own = Poly({term: by for term, by in dividend.terms.items() if not all(map(self._is_known, term))})
        if (
            size.is_launch
            and own.terms
            and all(search.is_at_least_zero(side, self.path) for side in (own, size - own - 1))
        ):
            self.learn(own, 1)

    def _in_two_steps(self, whole: Atom) -> Iterator[Atom]:
        """`i / (a * b)` is also `i / a / b`, which goes with a known `i / a % b`."""
        dividend, divisor = whole.operands
        for rest in [atom for atom in self.known if atom.kind == QUOTIENTS[whole.kind]]:
            first, by = rest.operands[0].atom, rest.operands[1]
            is_quotient = first is not None and first.kind == whole.kind
            if first and is_quotient and (first.operands[0], first.operands[1] * by) == (dividend, divisor):
                is_alike = whole.kind == "div" or by.low >= 0
                if is_alike and (second := self._subject.algebra.remade(whole.kind, rest.operands).atom):
                    yield second


def _by_rounds(value: Poly) -> Poly:
    """With each loop's counter written in terms of its round."""
    while True:
        heads = (head for atom in value.atoms if (head := head_of(atom)))
        linear = {head.atom: head.linear for head in heads if head.linear and head.linear_needs == NOTHING}
        if not linear:
            return value
        value = value.replaced(linear)


def solved(subject: Subject, zero: Poly, free: Collection[Atom]) -> dict[Atom, Poly]:
    """Values of the launch for some of the free atoms, which are likely to make this 0 if the others are 0."""
    algebra, usual = subject.algebra, subject.analysis.search.usual
    weights = {atom: weight for atom in sorted(free) if (weight := zero.split(atom)[0]) != ZERO and weight.is_launch}
    if not weights:
        return {}
    order = sorted(weights, key=lambda atom: -abs(usual.value(weights[atom])))
    sign = 1 if usual.value(weights[order[0]]) > 0 else -1
    left = -substituted(subject, zero, dict.fromkeys(free, ZERO)) * sign
    chosen = {}
    for atom in (atom for atom in order if usual.value(weights[atom]) * sign > 0):
        weight = weights[atom] * sign
        unit = math.gcd(weight.common_factor, left.common_factor) if left != ZERO else 1
        chosen[atom] = algebra.floor(left.shrunk(unit), weight.shrunk(unit)) if left != ZERO else ZERO
        left -= chosen[atom] * weight
    return chosen


def substituted(subject: Subject, value: Poly, chosen: dict[Atom, Poly], known: dict[Atom, Poly] | None = None) -> Poly:
    """With the atoms replaced at any depth."""
    known = {} if known is None else known
    for atom in sorted(value.atoms):
        if atom not in known:
            if atom in chosen or atom.is_launch or is_leaf(atom):
                known[atom] = chosen.get(atom, atom.poly)
            else:
                operands = [substituted(subject, operand, chosen, known) for operand in atom.operands]
                known[atom] = subject.algebra.remade(atom.kind, operands)
    return value.replaced({atom: known[atom] for atom in value.atoms})
