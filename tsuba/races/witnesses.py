"""Names two threads that race, by formulas of the launch.

Which threads to name is only a guess. Each witness carries the whole condition under which those two do race, so a
host that finds it true is never wrong.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from tsuba.races.accesses import Access, Family
from tsuba.races.digits import solved, substituted
from tsuba.races.exact import ExactThread
from tsuba.races.launches import all_hold
from tsuba.races.pairs import Pair, are_two, gaps, overlap
from tsuba.races.smt import atoms_under
from tsuba.races.solver import Model
from tsuba.races.subject import Axis, Subject
from tsuba.races.threads import Common, Thread
from tsuba.ranges.algebra import Algebra
from tsuba.ranges.polynomials import FALSE, TRUE, ZERO, Atom, Poly, number
from tsuba.ranges.witness import UnknownError

Chosen = dict[Atom, Poly]
_SIZES, _PROBES = (1, 2, 700, 3, 40, 0, 2, 17, 1, 5000, 64, 33, 257), 39


class Party(NamedTuple):
    access: Access
    place: dict[Axis, Poly]
    """The thread's indices. Those that it lacks are 0."""


class Witness(NamedTuple):
    conditions: tuple[Poly, ...]
    """If all hold, the launch races."""
    earlier: Party
    later: Party
    offset: Poly | None
    """In the earlier access's array. None if it depends on data."""
    axes: tuple[Axis, ...] = ()
    """If there are any, the later thread is the earlier one's neighbour along whichever of them has two indices."""

    def holds(self, algebra: Algebra) -> Poly:
        has_twin = algebra.any(algebra.at_least_zero(axis.size - 2) for axis in self.axes) if self.axes else TRUE
        return algebra.all([has_twin, *self.conditions])


def settled(subject: Subject, conditions: Iterable[Poly], free: Iterable[Atom], chosen: Chosen) -> tuple[Poly, ...]:
    """What the conditions come to for these values, which must also be ones that the free atoms can have."""
    algebra, known, found = subject.algebra, dict[Atom, Poly](), []
    ends = (margin for atom in free for margin in (chosen[atom], number(int(atom.high)) - chosen[atom]))
    for condition in conditions:
        if (holds := substituted(subject, condition, chosen, known)) == FALSE:
            return (FALSE,)
        found.append(holds)
    return tuple(holds for holds in dict.fromkeys([*found, *map(algebra.at_least_zero, ends)]) if holds != TRUE)


def earliest(subject: Subject, conditions: Iterable[Poly], free: Iterable[Atom]) -> Chosen:
    """The least values that pass the tests from below, such as `x > 0` and `i === n - 1`."""
    chosen: Chosen = {}
    left = set(free)
    for test in (condition.atom for condition in conditions):
        if test is None or test.kind not in ("ge", "eq") or left.isdisjoint(test.operands[0].atoms):
            continue
        value = substituted(subject, test.operands[0], chosen)
        at_zero = substituted(subject, value, dict.fromkeys(left, ZERO))
        if test.kind == "ge":
            rising = [atom for atom in left if value.split(atom)[0].low > 0]
            if at_zero.low >= 0 or not rising:
                continue
            value = substituted(subject, value, dict.fromkeys(left.difference(rising), ZERO))
            value += subject.algebra.min(at_zero, ZERO) - at_zero
        chosen |= solved(subject, value, left) if at_zero != ZERO else {}
        left -= chosen.keys()
    return dict.fromkeys(left, ZERO) | chosen


def place_of(thread: Thread, chosen: Chosen) -> dict[Axis, Poly]:
    subject = thread.subject
    return {axis: substituted(subject, thread.value(axis.index.poly), chosen) for axis in subject.axes}


def samples(family: Family) -> list[Access]:
    members = family.members
    return list(dict.fromkeys([members[0], members[min(1, len(members) - 1)], members[-1]]))


class Encounter:
    """Two accesses, with all that it takes for them to race. Raises `UnknownError` if that depends on data."""

    def __init__(self, subject: Subject, pair: Pair, accesses: Sequence[Access], single: set[Axis]) -> None:
        self._subject, self._pair, self.accesses = subject, pair, accesses
        common, frame = Common(subject, pair.scope.in_step), pair.way.frame
        self._threads = ExactThread(common, pair.earlier.loops), ExactThread(common, pair.loops_of_later, frame)
        one, other = self._threads
        for thread in self._threads:
            thread.fix(axis.index for axis in single)
            place_of(thread, {})
        self.offsets = one.value(accesses[0].offset), other.value(accesses[1].offset, frame)
        self._arrivals = [*one.arrives(accesses[0]), *other.arrives(accesses[1], frame), *other.takes(pair.way.steps)]
        self._conditions = [*are_two(pair, one, other), *self._arrivals, *one.facts, *other.facts]
        self._free = sorted({*one.free, *other.free})
        self._earliest = earliest(subject, self._arrivals, self._free)

    def witnesses(self, differences: list[Poly] | None = None, premises: Sequence[Poly] = ()) -> Iterator[Witness]:
        """One thread is an early one or its neighbour, and the other is the one that has its address."""
        start, usual = self._earliest, self._subject.analysis.search.usual
        gap = self.offsets[0] - self.offsets[1]
        weights = {atom: abs(usual.value(part)) if (part := gap.split(atom)[0]).is_launch else 0 for atom in self._free}
        for moved in (None, *self._free[::-1]):
            chosen = start if moved is None else start | {moved: start[moved] + 1}
            for thread in self._threads:
                free = frozenset(thread.free.keys() - {moved})
                in_block = frozenset(atom for atom in free if thread.free[atom] not in self._subject.block_indices)
                lighter = frozenset(atom for atom in free if moved is None or weights[atom] < weights[moved])
                for some in dict.fromkeys([lighter, in_block, free]):
                    yield self._witness(chosen, some, differences, premises)

    def witnesses_near(self, indices: Sequence[dict[Atom, int]]) -> Iterator[Witness]:
        """With one of the threads that the solver found, and then with both."""
        found = zip(self._threads, indices, strict=True)
        chosen = {atom: number(its.get(meant, 0)) for thread, its in found for atom, meant in thread.free.items()}
        for free in (*(thread.free for thread in self._threads), ()):
            yield self._witness(chosen, free, None, ())

    def _witness(
        self, start: Chosen, free: Iterable[Atom], differences: list[Poly] | None, premises: Sequence[Poly]
    ) -> Witness:
        subject, (one, other) = self._subject, self._threads
        differences = differences or gaps(subject, self._pair, *self.offsets)
        left, found = set(free) - (one.free.keys() & other.free.keys()), dict[Atom, Poly]()
        for gap in differences:
            kept = {atom: value for atom, value in (start | found).items() if atom not in left}
            found |= solved(subject, substituted(subject, gap, kept), left)
            left -= found.keys()
        chosen = start | found
        conditions = [*premises, *self._conditions, *overlap(subject.algebra, self._pair, differences)]
        return Witness(
            settled(subject, conditions, self._free, chosen),
            Party(self.accesses[0], place_of(one, chosen)),
            Party(self.accesses[1], place_of(other, chosen)),
            substituted(subject, self.offsets[0], chosen),
        )


def best_of(subject: Subject, witnesses: Iterable[Witness], model: Model) -> Witness | None:
    """Of those that hold in this launch, the one that seems to hold in most others."""

    def merit(witness: Witness) -> tuple[int, int]:
        atoms = atoms_under(witness.conditions)
        facts = [atom for atom in atoms if atom.kind == "fact"]
        launches = (
            {
                atom: int(min(max(_SIZES[(atom * seed * 7 + seed // 3) % len(_SIZES)], atom.low), atom.high))
                for atom in facts
            }
            for seed in range(_PROBES)
        )
        return sum(all_hold(witness.conditions, launch) for launch in launches), -len(atoms)

    distinct = {witness.conditions: witness for witness in witnesses}.values()
    return max((each for each in distinct if all_hold(each.conditions, model)), key=merit, default=None)


def encounters(subject: Subject, pair: Pair, single: set[Axis]) -> Iterator[Encounter]:
    for accesses in product(samples(pair.earlier), samples(pair.later)) if pair.way.is_exact else ():
        with suppress(UnknownError):
            yield Encounter(subject, pair, accesses, single)
