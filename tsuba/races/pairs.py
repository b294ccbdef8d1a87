"""The question whether two accesses, by two threads, can reach the same byte."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tsuba.ir import nodes as ir
from tsuba.ir.types import Pointer
from tsuba.races.accesses import Family
from tsuba.races.lemmas import implies, of_digits, of_products, of_quotients
from tsuba.races.linear import linear_question
from tsuba.races.order import Way
from tsuba.races.smt import about, atoms_under, bits_of, has_large_products
from tsuba.races.subject import Axis, Subject
from tsuba.races.threads import START, Common, Thread, offset_in
from tsuba.ranges.algebra import Algebra
from tsuba.ranges.loops import Loop
from tsuba.ranges.polynomials import TRUE, ZERO, Atom, Poly, number

_SMALL_BITS = 22


class Scope(NamedTuple):
    """Which two threads a question is about."""

    in_step: frozenset[Loop] | None = None
    """Set if they are in one block."""
    together: int = 0
    """They are in the same group of this many threads, such as a warp."""
    apart: int = 0
    """They are in different groups of this many."""
    are_in_other_blocks: bool = False


class Pair(NamedTuple):
    earlier: Family
    later: Family
    scope: Scope
    way: Way = Way()

    @property
    def loops_in_step(self) -> list[Loop]:
        """Those around the start of the way."""
        return [loop for loop in self.earlier.loops if loop in (self.scope.in_step or ())]

    @property
    def loops_of_later(self) -> list[Loop]:
        return [*self.later.loops, *self.loops_in_step]

    @property
    def may_be_one_thread(self) -> bool:
        """A thread can race with a copy of its own that it has not waited for."""
        earlier, later = self.earlier, self.later
        is_after = later.members[-1].order > earlier.first.order or bool(self.way.steps)
        repeats = bool(set(earlier.loops) & set(later.loops) - (self.scope.in_step or set()))
        return self.way.is_running and (earlier is not later or bool(self.way.steps)) and (is_after or repeats)


def are_two(pair: Pair, one: Thread, other: Thread, *, by_number: bool = False) -> list[Poly]:
    """That they are two threads of the pair's scope. `by_number` says the same with their numbers along x."""
    subject, algebra, scope = one.subject, one.algebra, pair.scope

    def are_equal(value: Poly) -> Poly:
        return algebra.is_zero(one.value(value) - other.value(value))

    axes = [axis for axis in subject.axes if axis.is_of_grid or not scope.are_in_other_blocks]
    indices, ops = [axis.index.poly for axis in axes], subject.launch.ops
    if by_number and not scope.are_in_other_blocks:
        indices = [
            ops["blockIdxX"] * ops["blockDimX"] + ops["threadIdxX"],
            *(axis.index.poly for axis in axes if axis.number),
        ]
    differ = algebra.negation(algebra.all(map(are_equal, indices)))
    found = [TRUE if pair.may_be_one_thread else differ]
    if scope.together:
        found.append(are_equal(algebra.floor(subject.launch.rank, number(scope.together))))
    if scope.apart:
        found.append(algebra.negation(are_equal(algebra.floor(subject.launch.rank, number(scope.apart)))))
    return found


def coordinates(subject: Subject, family: Family, offset: Poly) -> list[Poly] | None:
    """In a view: the offset's part for each dimension, in bytes. The last has what no stride multiplies."""
    if (view := subject.view(family.root)) is None:
        return None
    strides = [stride.atom for stride in view.strides]
    parts, rest = [], offset
    for stride in strides:
        assert stride is not None
        part, rest = rest.split(stride)
        parts.append(part)
    parts[-1] += rest
    return parts if set(strides).isdisjoint(subject.ingredients(*parts) | subject.index_ingredients) else None


def gaps(subject: Subject, pair: Pair, mine: Poly, theirs: Poly) -> list[Poly]:
    """Two offsets are the same if all of these are 0, and they overlap if the last is small enough instead.

    The launch sees to it that a view which the kernel writes has memory for each element.
    """
    if pair.earlier.is_element_of_view and pair.later.is_element_of_view:
        left, right = coordinates(subject, pair.earlier, mine), coordinates(subject, pair.later, theirs)
        if left and right:
            return [a - b for a, b in zip(left, right, strict=True)]
    return [mine - theirs]


def overlap(algebra: Algebra, pair: Pair, differences: list[Poly]) -> list[Poly]:
    *outer, gap = differences
    mine, theirs = pair.earlier.kind.size, pair.later.kind.size
    unit = gap.common_factor
    gap = gap.shrunk(unit)
    least, most = -((mine - 1) // unit), (theirs - 1) // unit
    near = [algebra.at_least_zero(gap - least), algebra.at_least_zero(-gap + most)]
    return [*map(algebra.is_zero, outer), *(near if least < most else [algebra.is_zero(gap)])]


class Question:
    def __init__(self, subject: Subject, pair: Pair, single: set[Axis], counters: Collection[Atom] = ()) -> None:
        """Along the axes `single`, the launch has one index. Two threads of a block differ in each of `counters`."""
        algebra, (earlier, later, scope, way) = subject.algebra, pair
        self.common = common = Common(subject, scope.in_step)
        common.counters = counters
        self.threads = one, other = Thread(common, earlier.loops), Thread(common, pair.loops_of_later)
        for thread in self.threads:
            thread.fix(axis.index for axis in single)
        mine, my_limits, my_way = offset_in(earlier, one, START)
        theirs, their_limits, their_way = offset_in(later, other, way.frame)
        differences = gaps(subject, pair, mine, theirs)
        self.core = [*overlap(algebra, pair, differences), *are_two(pair, one, other), *my_limits, *their_limits]
        for counter in counters:
            gap = one.value(counter.poly) - other.value(counter.poly, way.frame)
            self.core.append(algebra.negation(algebra.is_zero(gap)))
        self.rest = [*my_way, *their_way, *other.takes(way.steps), *subject.expected, *_of_ranks(one, other)]
        self.rest += [*one.invariants(earlier.path), *other.invariants(later.path, way.frame)]
        if scope.in_step is None:
            self.rest += [*one.history(earlier.path), *other.history(later.path)]
        if way.frame:
            self.rest += [
                fact for loop in pair.loops_in_step[-1:] if loop.again for fact in other.invariants(loop.entry)
            ]
        self.rest += [
            *one.facts,
            *other.facts,
            *(algebra.is_zero(axis.size - 1) for axis in subject.axes if axis in single),
        ]
        if len(differences) == 1:
            self.rest += _in_a_view(subject, pair, mine, theirs)
        for atom in one.divisions.keys() & other.divisions.keys():
            (a, by), (b, by_too) = one.divisions[atom], other.divisions[atom]
            if by == by_too and by.terms:
                quotients = algebra.floor(a, by) - algebra.floor(b, by)
                differences += [a - b, quotients * by]
        self.lemmas = [lemma for gap in differences for lemma in of_products(algebra, gap)]
        divisions = (thread.divisions.values() for thread in self.threads)
        self._of_quotients = [lemma for each in divisions for lemma in of_quotients(algebra, each)]
        self.lemmas += self._of_quotients

    @property
    def whole(self) -> list[Poly]:
        return [*self.core, *self.rest, *self.lemmas]

    def is_ruled_out_plainly(self, more: Sequence[Poly] = ()) -> bool:
        """Given some more conditions, by a proof that knows little about products. It is quick if there is one."""
        (one, other), conditions = self.threads, [*self.core, *more]
        conditions += about(conditions, self.rest)
        if not has_large_products(conditions):
            return False
        conditions += of_digits(one.algebra, one.differences_from(other), conditions)
        return one.subject.solver.rules_out([*conditions, *self._of_quotients], linear_question)

    @property
    def small_part(self) -> list[Poly] | None:
        """Without the conditions on large numbers, if the addresses are small. It is much quicker to settle."""

        def is_small(condition: Poly) -> bool:
            values = (atom.operands[0] if atom.kind == "wrap" else atom.poly for atom in atoms_under([condition]))
            return all(bits_of(value) <= _SMALL_BITS for value in values)

        return [*self.core, *filter(is_small, self.rest)] if all(map(is_small, self.core)) else None


def _of_ranks(one: Thread, other: Thread) -> list[Poly]:
    """Where the launch shapes the block, it takes products to see that each thread has a rank of its own."""
    subject, algebra, rank = one.subject, one.algebra, one.subject.launch.rank
    if not subject.has_open_warps:
        return []
    axes = [axis for axis in subject.axes if not axis.is_of_grid]
    same = [algebra.is_zero(one.value(axis.index.poly) - other.value(axis.index.poly)) for axis in axes]
    found = [implies(algebra, [algebra.is_zero(one.value(rank) - other.value(rank))], algebra.all(same))]
    is_flat = [algebra.is_zero(axis.size - 1) for axis in axes if axis.number]
    for thread in (one, other):
        along_x = algebra.is_zero(thread.value(rank - subject.launch.ops["threadIdxX"]))
        found.append(implies(algebra, is_flat, along_x))
    return found


def _in_a_view(subject: Subject, pair: Pair, mine: Poly, theirs: Poly) -> list[Poly]:
    """For a kernel that works out a view's addresses itself: different elements do not overlap."""
    algebra, view = subject.algebra, subject.view(pair.earlier.root)
    sides = [coordinates(subject, *side) for side in ((pair.earlier, mine), (pair.later, theirs))]
    if view is None or sides[0] is None or sides[1] is None:
        return []
    assert isinstance(pair.earlier.root, ir.Var) and isinstance(pair.earlier.root.type, Pointer)
    size, premises = pair.earlier.root.type.element.size, []
    for family, offset, parts in ((pair.earlier, mine, sides[0]), (pair.later, theirs, sides[1])):
        is_scaled = sum((part * stride for part, stride in zip(parts, view.strides, strict=True)), ZERO) == offset
        if not is_scaled or family.kind.size > size:
            premises.append(algebra.is_zero(view.strides[-1] - 1))
        if not family.is_element_of_view:
            if any(part.multiple < size for part in parts[:-1]):
                return []
            lasts = [length * size - size for length in view.shape[:-1]] + [view.shape[-1] * size - family.kind.size]
            premises += [algebra.at_least_zero(side) for a, b in zip(parts, lasts, strict=True) for side in (a, b - a)]
    same = overlap(algebra, pair, [a - b for a, b in zip(sides[0], sides[1], strict=True)])
    return [implies(algebra, premises, algebra.all(same))]
