"""Finds the pairs of accesses that no barrier separates, for two threads that share those barriers.

Such threads take the statements that hold a barrier *in step*. From each run of other statements, a *segment*, this
follows every way up to the next barrier: into loops, out of them, and round into the next round.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.races.accesses import COMMITS, WAITS, Family
from tsuba.races.subject import Subject
from tsuba.ranges.loops import Loop
from tsuba.ranges.polynomials import FALSE, Poly

_MOST_STEPS, _MOST_ROUNDS = 20_000, 12
_Jump = tuple[type, ir.Label | None]


class TooManyWaysError(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Round:
    """One round of a loop, on a way. `later` is any after the one before, and `last` the one before it."""

    kind: Literal["first", "next", "later", "last"]
    before: Frame
    """The rounds as they were just before it."""
    progress: tuple[object, ...] = ()
    count: int = 0


Frame = Mapping[Loop, Round]
"""A loop that it lacks is in the round that it was in at the start of the way."""


class Step(NamedTuple):
    """A condition for taking a way."""

    holds: Poly
    frame: Frame
    is_implied: bool = False


@dataclass(frozen=True)
class Way:
    frame: Frame = field(default_factory=dict)
    steps: tuple[Step, ...] = ()
    is_exact: bool = True
    """A thread takes it if its steps hold, and not only the other way round."""
    is_running: bool = False
    """The access from which it starts is asynchronous, and has not been waited for."""
    commits: int = 0
    """Since that started."""

    @property
    def progress(self) -> tuple[object, ...]:
        return self.is_running, self.commits


class Meeting(NamedTuple):
    earlier: Family
    later: Family
    way: Way


@dataclass(eq=False)
class _Segment:
    families: list[Family]
    jumps: list[ir.Break | ir.Continue | ir.Return]
    """Those that leave it."""
    falls_through: bool = True


_Part = _Segment | ir.Stmt


class Order:
    def __init__(
        self, subject: Subject, families: list[Family], barriers: set[ir.Stmt], is_false: Callable[[Step], bool]
    ) -> None:
        """`is_false` tells the steps that cannot hold."""
        self._subject, self._analysis, self._barriers, self._is_false = subject, subject.analysis, barriers, is_false
        waits = [effect for effect in subject.effects if effect.op in {*WAITS, *COMMITS}]
        self._events = barriers | {effect for effect in waits if not subject.in_block.is_divergent(effect)}
        self._most_pending = max((_pending(effect) for effect in waits if effect.op in WAITS), default=0)
        self._families: dict[ir.Stmt, list[Family]] = {}
        for family in families:
            self._families.setdefault(family.first.stmt, []).append(family)
        self._parts: dict[int, list[_Part]] = {}
        self._around: dict[_Segment, set[ir.Stmt]] = {}
        self._split(subject.kernel.body, set())
        held = {stmt for around in self._around.values() for stmt in around}
        self.in_step = frozenset(loop for stmt, loop in self._analysis.loops.items() if stmt in held)

    def _split(self, body: ir.Body, around: set[ir.Stmt]) -> None:
        parts = self._parts[id(body)] = []
        segment = None
        for stmt in (stmt for stmt in body if stmt in self._analysis.paths):
            inner = list(walk.statements([stmt]))
            is_in_step = not self._events.isdisjoint(inner)
            if segment is None:
                parts.append(segment := _Segment([], []))
                self._around[segment] = around
            # What a branch or a barrier reads comes before it. A loop's test is read in each round.
            own = inner[: not isinstance(stmt, ir.Loop)] if is_in_step else inner
            segment.families += [family for each in own for family in self._families.get(each, ())]
            if is_in_step:
                parts.append(stmt)
                segment = None
                self._split_inside(stmt, around | {stmt})
                continue
            labels = {getattr(each, "label", None) for each in inner if walk.bodies(each)} - {None}
            jumps = (each for each in inner if isinstance(each, ir.Break | ir.Continue | ir.Return))
            segment.jumps += [jump for jump in jumps if getattr(jump, "label", None) not in labels]
            # Where only some threads get to a jump, the others may be at any place that it skips.
            segment.falls_through = stmt not in segment.jumps or self._subject.in_block.is_divergent(stmt)

    def _split_inside(self, stmt: ir.Stmt, around: set[ir.Stmt]) -> None:
        if isinstance(stmt, ir.Loop):
            self._parts[id(stmt)] = [test := _Segment(self._families.get(stmt, []), [])]
            self._around[test] = around
        for body in walk.bodies(stmt):
            self._split(body, around)

    def meetings(self) -> Iterator[Meeting]:
        """Raises `TooManyWaysError`."""
        for segment, around in self._around.items():
            for queue in dict.fromkeys(family.kind.queue for family in segment.families):
                start = Way(is_running=queue is not None)
                starts = [family for family in segment.families if family.kind.queue == queue]
                for position, earlier in enumerate(starts):
                    others = starts[position:] if queue is None else segment.families
                    yield from (Meeting(earlier, later, start) for later in others)
                run = _Run(self, segment, around, queue, start)
                run.follow(self._subject.kernel.body)
                yield from (Meeting(earlier, later, way) for later, way in run.met for earlier in starts)


def _pending(wait: ir.Effect) -> int:
    return int(wait.options["pending"])


class _Run:
    """Follows the ways from one segment."""

    def __init__(self, order: Order, start: _Segment, around: set[ir.Stmt], queue: str | None, way: Way) -> None:
        self._order, self._analysis = order, order._analysis
        self._start, self._around, self._queue, self._first = start, around, queue, way
        self._has_started, self._steps = False, 0
        self._jumped: dict[_Jump, list[Way]] = {}
        self.met: list[tuple[Family, Way]] = []

    def follow(self, body: object, ways: list[Way] | None = None) -> list[Way]:
        """Gives the ways that get to the end of a body, or of a loop's test."""
        ways = ways or []
        for part in self._order._parts[id(body)]:
            if self._has_started and not ways:
                break
            self._steps += len(ways)
            if self._steps > _MOST_STEPS:
                raise TooManyWaysError
            if isinstance(part, _Segment):
                ways = self._through_segment(part, ways)
            elif ways or (not self._has_started and part in self._around):
                ways = _merged(self._through(part, ways))
        return ways

    def _through_segment(self, segment: _Segment, ways: list[Way]) -> list[Way]:
        self.met += [(family, way) for way in ways for family in segment.families]
        if segment is self._start and not self._has_started:
            self._has_started, ways = True, [self._first]
        for jump in segment.jumps:
            if not isinstance(jump, ir.Return) and jump in self._analysis.paths:
                steps = () if self._order._subject.in_block.is_divergent(jump) else self._analysis.paths[jump].steps()
                taken = self._taking(ways, [(step.condition, step.role != "branch") for step in steps])
                is_exact = not self._order._subject.in_block.is_divergent(jump)
                jumped = self._jumped.setdefault((type(jump), jump.label), [])
                jumped += [replace(way, is_exact=way.is_exact and is_exact) for way in taken]
        return ways if segment.falls_through else []

    def _taking(self, ways: list[Way], conditions: list[tuple[Poly, bool]]) -> list[Way]:
        longer = []
        for way in ways:
            steps = [Step(holds, way.frame, is_implied) for holds, is_implied in conditions]
            if not any(step.holds == FALSE or self._order._is_false(step) for step in steps):
                longer.append(replace(way, steps=(*way.steps, *steps)))
        return longer

    def _landed(self, jump: type, stmt: ir.Loop | ir.Block | ir.Switch) -> list[Way]:
        return self._jumped.pop((jump, stmt.label), [])

    def _through(self, stmt: ir.Stmt, ways: list[Way]) -> list[Way]:
        if isinstance(stmt, ir.Effect):
            return [after for way in ways if (after := self._past(stmt, way))]
        if isinstance(stmt, ir.If):
            test = self._analysis.value(stmt.test)
            sides = (stmt.then, test), (stmt.otherwise, self._analysis.algebra.negation(test))
            return [way for body, holds in sides for way in self.follow(body, self._taking(ways, [(holds, False)]))]
        if isinstance(stmt, ir.Block):
            return self.follow(stmt.body, ways) + self._landed(ir.Break, stmt)
        if isinstance(stmt, ir.Switch):
            entered, fallen = [replace(way, is_exact=False) for way in ways], list[Way]()
            for case in stmt.cases:
                fallen = self.follow(case.body, _merged(fallen + entered))
            unmatched = [] if any(case.is_default for case in stmt.cases) else entered
            return fallen + unmatched + self._landed(ir.Break, stmt)
        assert isinstance(stmt, ir.Loop)
        return self._through_loop(stmt, ways)

    def _past(self, effect: ir.Effect, way: Way) -> Way | None:
        if effect in self._order._barriers:
            return way if way.is_running else None
        if way.is_running and COMMITS.get(effect.op) == self._queue:
            return replace(way, commits=min(way.commits, self._order._most_pending) + 1)
        is_over = WAITS.get(effect.op) == self._queue and way.is_running and way.commits > _pending(effect)
        return replace(way, is_running=False, commits=0) if is_over else way

    def _through_loop(self, stmt: ir.Loop, ways: list[Way]) -> list[Way]:
        loop, left = self._analysis.loops[stmt], []
        ways = [self._in_round(way, loop, Round("first", way.frame, way.progress)) for way in ways]
        while True:
            ways = self.follow(stmt, ways)
            left += self._taking(ways, [(self._analysis.algebra.negation(loop.test), False)])
            ways = self.follow(stmt.body, self._taking(ways, [(loop.test, False)]))
            ways = self.follow(stmt.step, _merged(ways + self._landed(ir.Continue, stmt)))
            left += self._landed(ir.Break, stmt)
            again = [(step.condition, step.role != "branch") for step in loop.again.steps()] if loop.again else None
            ways = [after for way in self._taking(ways, again) if (after := self._again(way, loop))] if again else []
            if not ways:
                return left

    def _again(self, way: Way, loop: Loop) -> Way | None:
        last = way.frame.get(loop)
        if last is None or (last.progress != way.progress and last.count < _MOST_ROUNDS):
            return self._in_round(way, loop, Round("next", way.frame, way.progress, last.count + 1 if last else 0))
        if last.kind == "later" and last.progress == way.progress:
            return None
        later = Round("later", way.frame, way.progress, last.count + 1)
        return replace(self._in_round(way, loop, later), is_exact=False)

    def _in_round(self, way: Way, loop: Loop, round: Round) -> Way:
        outer = {other: its for other, its in way.frame.items() if not loop.round < other.round <= loop.newest}
        return replace(way, frame=outer | {loop: round})


def _merged(ways: list[Way]) -> list[Way]:
    """Ways in the same rounds become one, with the steps that they share."""
    merged: dict[object, Way] = {}
    for way in ways:
        key = frozenset(way.frame.items()), way.progress
        if (known := merged.get(key)) is not None:
            shared = tuple(step for step, other in zip(known.steps, way.steps, strict=False) if step is other)
            way = replace(way, steps=shared, is_exact=False)
        merged[key] = way
    return list(merged.values())
