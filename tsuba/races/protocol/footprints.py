"""The shared memory that threads may reach, as sets of cells. A set is an integer, with a bit for each cell."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cache, reduce
from itertools import product
from operator import or_
from typing import NamedTuple

from tsuba.ir import nodes as ir
from tsuba.races.accesses import Family
from tsuba.races.digits import substituted
from tsuba.races.protocol.crews import Crew
from tsuba.races.protocol.relevance import is_own
from tsuba.races.protocol.script import Script
from tsuba.races.protocol.signals import Use
from tsuba.races.protocol.spans import Evaluator, Span, Value, plus, span_of, tidied
from tsuba.ranges.polynomials import Atom, Poly, number

_LARGEST_CELL, _STEPS_FOR_A_THREAD, _MOST_ROUNDS = 16, 4, 160


class _Shape(NamedTuple):
    """Some of a use's accesses, with all worked out that is the same in every thread."""

    varying: Poly
    starts: tuple[Value, ...]
    """What each access adds to that."""
    conditions: tuple[Poly, ...]
    values: frozenset[tuple[Atom, Value]]
    """Those of the loops that are still needed."""
    size: int
    length: int
    """That of the array."""


class _InThread(Evaluator):
    """It takes what follows from the indices alone from an evaluator that is kept for the thread."""

    def __init__(self, values: Mapping[Atom, Value], own: Evaluator, is_own: Callable[[Atom], bool]) -> None:
        super().__init__(values, {})
        self._own, self._is_own = own, is_own

    def work_out(self, atom: Atom) -> Value:
        return self._own.atom(atom) if self._is_own(atom) else super().work_out(atom)


class Footprints:
    """Each is in its family's array, of each block of the cluster in turn."""

    def __init__(self, script: Script, families: list[Family], *, by_rounds: bool = False) -> None:
        """`by_rounds` takes the rounds of short loops one at a time, which is slower and sees through a swizzle."""
        self._by_rounds = by_rounds
        self._script, self._cell = script, math.gcd(_LARGEST_CELL, *(family.kind.size for family in families))
        self._blocks = math.prod(script.subject.kernel.cluster or ())
        self._is_own = cache(lambda atom: is_own(atom.poly))
        self._sources = cache(lambda atom: script.subject.sources(atom.poly))
        self._shapes = cache(self._find_shapes)
        self._of_anyone: dict[tuple[Use, int], int] = {}
        self._of_threads: dict[tuple[Use, Crew], tuple[list[int], int]] = {}
        self._of_crews: dict[tuple[frozenset[Use], Crew], int] = {}
        self._of_shapes: dict[object, list[int]] = {}

    def of_anyone(self, use: Use, block: int) -> int:
        """A quick estimate for all threads of a block."""
        if (use, block) not in self._of_anyone:
            (self._of_anyone[use, block],) = self._of_each(use, block, None)
        return self._of_anyone[use, block]

    def of_crew(self, uses: frozenset[Use], crew: Crew) -> int:
        if (uses, crew) not in self._of_crews:
            self._of_crews[uses, crew] = reduce(or_, (self._of_crew(use, crew)[1] for use in uses), 0)
        return self._of_crews[uses, crew]

    def meet_in_one_thread(self, crew: Crew, use: Use, other: Use) -> bool:
        return any(a & b for a, b in zip(self._of_crew(use, crew)[0], self._of_crew(other, crew)[0], strict=True))

    def meet_in_two_threads(self, crew: Crew, use: Use, other_crew: Crew, other: Use) -> bool:
        (mine, all_mine), (theirs, all_theirs) = self._of_crew(use, crew), self._of_crew(other, other_crew)
        if crew is not other_crew or not all_mine & all_theirs:
            return bool(all_mine & all_theirs)
        mine_so_far = theirs_so_far = 0
        for a, b in zip(mine, theirs, strict=True):
            if a & theirs_so_far or b & mine_so_far:
                return True
            mine_so_far, theirs_so_far = mine_so_far | a, theirs_so_far | b
        return False

    def _of_crew(self, use: Use, crew: Crew) -> tuple[list[int], int]:
        """Each thread's, and all together."""
        if (use, crew) not in self._of_threads:
            each = self._of_each(use, crew.block, crew)
            self._of_threads[use, crew] = each, reduce(or_, each)
        return self._of_threads[use, crew]

    def _of_each(self, use: Use, block: int, crew: Crew | None) -> list[int]:
        threads = crew.threads if crew else [Evaluator({}, {})]
        found = [0] * len(threads)
        for shape in self._shapes(use.family, use.values):
            is_by_block = not self._script.subject.block_indices.isdisjoint(
                self._needs(shape.varying, *shape.conditions)
            )
            if (key := (shape, crew and crew.ranks, block if is_by_block else None)) not in self._of_shapes:
                self._script.spend(len(threads) * (_STEPS_FOR_A_THREAD + len(shape.starts)))
                self._of_shapes[key] = [self._of_thread(shape, own) for own in threads]
            found = list(map(or_, found, self._of_shapes[key]))
        assert isinstance(use.family.root, ir.Allocation)
        width = use.family.root.layout.size // self._cell + 1
        if (rank := self._script.block_of(use.family)) is None:
            return [cells << width * (block if use.block is None else use.block) for cells in found]
        ranks = (span_of(_InThread(dict(use.values), own, self._is_own)(rank)) for own in threads)
        return [
            sum(cells << width * each for each in range(self._blocks) if span.low <= each <= span.high)
            for cells, span in zip(found, ranks, strict=True)
        ]

    def _needs(self, *values: Poly) -> set[Atom]:
        return set().union(*(self._sources(atom) for value in values for atom in value.atoms))

    def _find_shapes(self, family: Family, values: frozenset[tuple[Atom, Value]]) -> list[_Shape]:
        counters = sorted(self._script.heads_of(family) - dict(values).keys()) if self._by_rounds else []
        short = [atom for atom in counters if atom.high - atom.low < _MOST_ROUNDS]
        if math.prod(atom.high - atom.low + 1 for atom in short) > _MOST_ROUNDS:
            short = []
        rounds = product(*([(atom, value) for value in range(int(atom.low), int(atom.high) + 1)] for atom in short))
        return [shape for round in rounds for shape in self._shapes_in(family, values.union(round))]

    def _shapes_in(self, family: Family, values: frozenset[tuple[Atom, Value]]) -> list[_Shape]:
        assert isinstance(family.root, ir.Allocation)
        shapes, subject = [], self._script.subject
        # With the numbers put in, the copies of one piece of code come out alike.
        known = {atom: number(value) for atom, value in values if isinstance(value, int)}
        done: dict[Atom, Poly] = {}
        base = substituted(subject, family.base, known, done)
        for tests, constants in self._script.conditions_of(family).items():
            common, conditions = (
                Evaluator(dict(values), {}),
                [substituted(subject, each, known, done) for each in tests],
            )
            left = tuple(each for each in conditions if common(each) != 1 and self._varies(each))
            if common.assume(conditions):
                terms = {key: by for key, by in base.terms.items() if self._varies(Poly({key: 1}), common)}
                starts = tuple(common(base - Poly(terms) + constant) for constant in constants)
                needed = self._needs(Poly(terms), *left)
                kept = frozenset(item for item in values if item[0] in needed)
                shapes.append(_Shape(Poly(terms), starts, left, kept, family.kind.size, family.root.layout.size))
        return shapes

    def _varies(self, value: Poly, common: Evaluator | None = None) -> bool:
        is_known = common is not None and isinstance(common(value), int)
        return not is_known and any(atom.kind == "index" for atom in self._needs(value))

    def _of_thread(self, shape: _Shape, own: Evaluator) -> int:
        if not (evaluate := _InThread(dict(shape.values), own, self._is_own)).assume(shape.conditions):
            return 0
        varying = evaluate(shape.varying)
        return reduce(or_, (self._cells(span_of(plus(varying, start)), shape) for start in shape.starts))

    def _cells(self, offsets: Span, shape: _Shape) -> int:
        """An access that leaves the array is another fault."""
        low, high, size = max(offsets.low, 0), min(offsets.high, shape.length - shape.size), shape.size
        if low > high:
            return 0
        starts, cell = span_of(tidied(low, high, offsets.step, offsets.rest)), self._cell
        first, last = int(starts.low), int(starts.high)
        if starts.step <= size or starts.step % cell:
            return (1 << -(-(last + size) // cell)) - (1 << first // cell)
        cells, distance = self._cells(span_of(first), shape), starts.step
        while first + distance <= last:
            cells |= cells << distance // cell
            distance *= 2
        return cells & ((1 << -(-(last + size) // cell)) - 1)
