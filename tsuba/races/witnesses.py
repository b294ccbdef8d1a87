"""Names two threads that race, by formulas of the launch.

Which threads to name is only a guess. Each witness carries the whole condition under which those two do race, so a
host that finds it true is never wrong.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import islice, product
from typing import NamedTuple

from tsuba.races.accesses import Access, Family
from tsuba.races.data import Data
from tsuba.races.digits import substituted
from tsuba.races.exact import ExactThread
from tsuba.races.guesses import Chosen, all_inverted, earliest, inverted, landmarks
from tsuba.races.launches import with_facts
from tsuba.races.lemmas import without_quotient
from tsuba.races.orbits import leaves
from tsuba.races.pairs import Pair, are_two, gaps, overlap
from tsuba.races.smt import atoms_under
from tsuba.races.subject import Axis, Subject
from tsuba.races.threads import Common, Thread
from tsuba.ranges.algebra import Algebra
from tsuba.ranges.polynomials import FALSE, ONE, TRUE, ZERO, Atom, Poly, number
from tsuba.ranges.witness import UnknownError
from tsuba.target import MAX_THREADS

_MOST_LANDMARKS = 48
_LAST_ROWS = (1, 3, 7, 15)
"""Of the usual tiles of one thread."""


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
    is_up_to_data: bool = False
    """It takes the arrays to hold what leads there."""
    loaded: tuple[Poly, ...] = ()
    """What it takes an index that is loaded to be."""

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


def place_of(thread: Thread, chosen: Chosen) -> dict[Axis, Poly]:
    subject = thread.subject
    return {axis: substituted(subject, thread.value(axis.index.poly), chosen) for axis in subject.axes}


def samples(family: Family) -> list[Access]:
    members = family.members
    return list(dict.fromkeys([members[0], members[min(1, len(members) - 1)], members[-1]]))


class Landmark(NamedTuple):
    """One of an encounter's threads."""

    chosen: Chosen
    conditions: tuple[Poly, ...]
    offset: Poly


class Encounter:
    """Two accesses, with all that it takes for them to race.

    It raises `UnknownError` if that depends on data. Given `data`, it takes memory to hold whatever leads there.
    """

    def __init__(
        self, subject: Subject, pair: Pair, accesses: Sequence[Access], single: set[Axis], data: Data | None = None
    ) -> None:
        self._subject, self.pair, self.accesses = subject, pair, accesses
        common, frame = Common(subject, pair.scope.in_step), pair.way.frame
        one = ExactThread(common, pair.earlier.loops, data=data)
        other = ExactThread(common, pair.loops_of_later, frame, data)
        self.threads = one, other
        for thread in self.threads:
            thread.fix(axis.index for axis in single)
            place_of(thread, {})
        self.offsets = one.value(accesses[0].offset), other.value(accesses[1].offset, frame)
        self._ways = one.arrives(accesses[0]), [*other.arrives(accesses[1], frame), *other.takes(pair.way.steps)]
        self._are_two = are_two(pair, one, other)
        self._conditions = [*self._are_two, *self._ways[0], *self._ways[1], *one.facts, *other.facts]
        self._free = sorted({*one.free, *other.free})
        self._earliest = earliest(subject, [*self._ways[0], *self._ways[1]], self._free)
        self._differences = gaps(subject, pair, *self.offsets) if pair.earlier.root is pair.later.root else []
        self._has_data = data is not None
        self.may_be_ordered = False
        """By signals, which its conditions leave out."""
        self.distance = ZERO
        """From the later access's array to the earlier one's, in bytes."""
        self.gate = TRUE

    @property
    def is_exact(self) -> bool:
        """If not, a replay must confirm its witnesses."""
        return not (self._has_data or self.may_be_ordered)

    def across(self, distance: Poly, gate: Poly, premises: list[Poly]) -> Encounter:
        """For two arrays that overlap. A host tests the gate first."""
        moved = copy(self)
        moved.distance, moved._differences = distance, [self.offsets[0] + distance - self.offsets[1]]
        moved.gate, moved._conditions = gate, [gate, *self._conditions, *premises]
        return moved

    def witnesses(self, *, from_landmarks: bool = False) -> Iterator[Witness]:
        """One thread is an early one or its neighbour, and the other is the one that has its address."""
        start, weights = self._earliest, self._weights
        for moved in (None, *self._free[::-1]):
            chosen = start if moved is None else start | {moved: start[moved] + 1}
            for thread in self.threads:
                free = frozenset(thread.free.keys() - {moved})
                in_block = frozenset(atom for atom in free if thread.free[atom] not in self._subject.block_indices)
                lighter = frozenset(atom for atom in free if moved is None or weights[atom] < weights[moved])
                for some in dict.fromkeys([lighter, in_block, free]):
                    yield self._witness(chosen, some)
        for thread in self.threads:  # The end of one tile's last row reaches into the next tile's first.
            for row in (atom for atom in sorted(self._own(thread.free)) if weights[atom] > atom.high):
                if row.high < MAX_THREADS:
                    lighter = frozenset(atom for atom in thread.free if weights[atom] < weights[row])
                    yield self._witness(start | {row: number(int(row.high))}, lighter)
        yield from self._in_a_partial_warp()
        yield from self._past_a_wrap()
        yield from self._in_rows_that_overlap()
        if from_landmarks:
            for marks, thread in zip(self.landmarks, self.threads[::-1], strict=True):
                for mark, keeps_row in product(marks[:0:-1], (False, True)):
                    yield self._witness(start | mark.chosen, thread.free, keeps_row)

    def _in_a_partial_warp(self) -> Iterator[Witness]:
        """Where each warp takes a row, a block's last few threads have the same one as the next block's first."""
        subject = self._subject
        for (one, other), offset in zip((self.threads, self.threads[::-1]), self.offsets, strict=True):
            mine, theirs = ({meant: atom for atom, meant in each.free.items()} for each in (one, other))
            groups = [atom for atom in atoms_under([offset]) if atom.kind == "floor" and not atom.operands[1].terms]
            for axis, group, of_grid in product(subject.axes, groups, subject.axes):
                if axis.is_of_grid or not axis.size.terms or not of_grid.is_of_grid or of_grid.number != axis.number:
                    continue
                own, (dividend, by) = mine.get(axis.index), group.operands
                if own is None or own not in dividend.atoms:
                    continue
                partial = self._earliest | {own: subject.algebra.floor(axis.size, by) * by}
                # A single block that strides over the rows meets its own next round.
                for round in (atom for meant, atom in theirs.items() if meant.kind == "round"):
                    yield _where_one(subject, self._witness(partial | {round: ONE}, ()), of_grid.size)
                block, next_block = mine.get(of_grid.index), theirs.get(of_grid.index)
                if block is None or next_block is None or block == next_block:
                    continue
                for first, second in ((ZERO, ONE), (of_grid.size - 1, of_grid.size - 2)):
                    blocks = {block: first, next_block: second}
                    yield self._witness(partial | blocks, ())
                    if not axis.number and dividend == one.value(subject.launch.rank):
                        yield from self._beyond_the_first_row(self._earliest | blocks, mine)

    def _beyond_the_first_row(self, start: Chosen, unknowns: dict[Atom, Atom]) -> Iterator[Witness]:
        """A block's second row or layer has warps that `blockDimX() / 32` does not count."""
        subject = self._subject
        for axis in (axis for axis in subject.axes if axis.number and not axis.is_of_grid and axis.index in unknowns):
            witness = self._witness(start | {unknowns[axis.index]: ONE}, ())
            yield witness if axis.number == 1 else _where_one(subject, witness, subject.launch.ops["blockDimY"])

    def _in_rows_that_overlap(self) -> Iterator[Witness]:
        """If a pitch is too short, a thread's last row reaches into the next thread's first. Or back, if below 0."""
        subject, size = self._subject, self.accesses[0].kind.size
        owns = [self._own(thread.free) for thread in self.threads]
        shared = {atom: value for atom, value in self._earliest.items() if atom not in owns[0] | owns[1]}
        pitches = [atom for atom in self.offsets[0].atoms if atom.kind == "fact" and atom.high > MAX_THREADS]
        if len(pitches) != 1 or len(self._differences) != 1 or self.pair.earlier.root is not self.pair.later.root:
            return
        parts = [substituted(subject, offset, shared).split(pitches[0]) for offset in self.offsets]
        has_rows = any(self.threads[0].free[atom].kind == "round" for atom in owns[0] & parts[0][0].atoms)
        shift = pitches[0].poly * size
        for last, columns in product(_LAST_ROWS if has_rows else (), ((shift, ZERO), (ZERO, -shift))):
            chosen = dict(self._earliest)
            for (rows, rest), own, row, column in zip(parts, owns, (last, last + 1), columns, strict=True):
                chosen |= all_inverted(subject, [rows - row * size, rest - column], own)
            if all(value.is_launch for value in chosen.values()):
                yield self._witness(chosen, ())

    def _past_a_wrap(self) -> Iterator[Witness]:
        """In a very large grid, an index of 32 bits comes round to that of the first thread."""
        subject, thread = self._subject, self.threads[1]
        for wrap in (atom for atom in atoms_under([self.offsets[1]]) if atom.kind == "wrap" and not atom.is_launch):
            value, least, most = wrap.operands
            own = self._own(thread.free).intersection(leaves(value))
            once_round = substituted(subject, value, self._earliest) + most - least + 1
            others = {atom: first for atom, first in self._earliest.items() if atom not in own}
            if chosen := inverted(subject, substituted(subject, value, others) - once_round, own):
                yield self._witness(self._earliest | chosen, ())

    def witnesses_near(self, indices: Sequence[dict[Atom, int]]) -> Iterator[Witness]:
        """With one of the threads that the solver found, and with both."""
        found = zip(self.threads, indices, strict=True)
        chosen = {atom: number(its.get(meant, 0)) for thread, its in found for atom, meant in thread.free.items()}
        for free in (*(thread.free for thread in self.threads), ()):
            yield self._witness(chosen, free)
        # The nearest threads that lie the same way round as those.
        steps = dict(self._earliest)
        for thread, own, others in zip(self.threads, indices, indices[::-1], strict=True):
            steps |= {
                atom: steps[atom] + 1 for atom, meant in thread.free.items() if own.get(meant, 0) > others.get(meant, 0)
            }
        for thread in self.threads:
            for most in sorted({self._weights[atom] for atom in thread.free} - {0}):
                yield self._witness(steps, [atom for atom in thread.free if self._weights[atom] <= most])

    @cached_property
    def _weights(self) -> dict[Atom, int]:
        """How far each index and round moves its address, in a usual launch."""
        usual, gap = self._subject.analysis.search.usual, self.offsets[0] - self.offsets[1]
        return {atom: abs(usual.value(part)) if (part := gap.split(atom)[0]).is_launch else 0 for atom in self._free}

    @cached_property
    def landmarks(self) -> list[list[Landmark]]:
        """For each thread. What the two share stays as early as it can be."""
        subject, sides = self._subject, []
        offsets = self.offsets[0] + self.distance, self.offsets[1]
        for thread, way, offset in zip(self.threads, self._ways, offsets, strict=True):
            own, conditions = sorted(self._own(thread.free)), [*way, *thread.facts]
            guesses = landmarks(subject, self._earliest, own, [offset, *conditions, *self._are_two])
            distinct = {tuple(chosen[atom] for atom in own): chosen for chosen in islice(guesses, _MOST_LANDMARKS)}
            marks = (
                Landmark(
                    {atom: chosen[atom] for atom in own},
                    settled(subject, conditions, own, chosen),
                    substituted(subject, offset, chosen),
                )
                for chosen in distinct.values()
            )
            sides.append([mark for mark in marks if FALSE not in mark.conditions and mark.offset.is_launch])
        return sides

    def may_be_two(self, one: Landmark, other: Landmark) -> bool:
        return FALSE not in settled(self._subject, self._are_two, (), self._earliest | one.chosen | other.chosen)

    def witness_at(self, one: Landmark, other: Landmark) -> Witness:
        return self._witness(self._earliest | one.chosen | other.chosen, ())

    def _own(self, free: Iterable[Atom]) -> set[Atom]:
        return set(free) - (self.threads[0].free.keys() & self.threads[1].free.keys())

    def _witness(self, start: Chosen, free: Iterable[Atom], keeps_row: bool = False) -> Witness:
        subject, (one, other) = self._subject, self.threads
        left, found = self._own(free), dict[Atom, Poly]()
        for gap in self._differences if left else ():
            kept = {atom: value for atom, value in (start | found).items() if atom not in left}
            found |= inverted(subject, substituted(subject, gap, kept), left, keeps_row)
            left -= found.keys()
        chosen = start | found
        conditions = [*self._conditions, *overlap(subject.algebra, self.pair, self._differences)]
        width = subject.launch.ops["blockDimX"]
        if width.terms and any(atom.operands[1:] == (width,) for value in found.values() for atom in value.atoms):
            # A thread that was found by its number in the grid is also told from the other by that.
            differ = are_two(self.pair, one, other, by_number=True)[0]
            conditions = [differ if holds == self._are_two[0] != TRUE else holds for holds in conditions]
        # An index that is below its axis's size is in its range too.
        indices = (
            atom for atom, meant in (one.free | other.free).items() if meant.kind == "index" and meant.operands[0].terms
        )
        implied = {subject.algebra.at_least_zero(number(int(atom.high)) - chosen[atom]) for atom in indices} - {FALSE}
        needed = (holds for holds in settled(subject, conditions, self._free, chosen) if holds not in implied)
        return Witness(
            tuple(plain for holds in needed if (plain := without_quotient(subject.algebra, holds)) != TRUE),
            Party(self.accesses[0], place_of(one, chosen)),
            Party(self.accesses[1], place_of(other, chosen)),
            substituted(subject, self.offsets[0], chosen),
            is_up_to_data=one.has_chosen or other.has_chosen or bool(one.loaded or other.loaded),
            loaded=tuple(chosen[atom] for atom in (*one.loaded, *other.loaded)),
        )


def _where_one(subject: Subject, witness: Witness, size: Poly) -> Witness:
    """For the launches in which this size is 1, which spares its conditions a product."""
    plain = with_facts(subject, witness.conditions, dict.fromkeys(size.atoms, ONE))
    conditions = (*plain, subject.algebra.is_zero(size - 1))
    return witness._replace(conditions=tuple(holds for holds in conditions if holds != TRUE))


def encounters(subject: Subject, pair: Pair, single: set[Axis], data: Data | None = None) -> Iterator[Encounter]:
    for accesses in product(samples(pair.earlier), samples(pair.later)) if pair.way.is_exact else ():
        for chosen in dict.fromkeys([None, data]):
            with suppress(UnknownError):
                yield Encounter(subject, pair, accesses, single, chosen)
                break
