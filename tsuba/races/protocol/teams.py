"""Runs a few threads together, in every order that their barriers allow. All other threads arrive in good time.

It takes each thread to add its share to every phase of a barrier. A phase is ended as late as it can be, when a thread
waits for it, so a thread that adds to a phase which may not have begun is noticed.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple

from tsuba.races.protocol.script import Script
from tsuba.races.protocol.signals import Barrier, Give, Meet, Step, Use, Wait
from tsuba.races.protocol.stretches import Graph

Share = tuple[int, int]
"""Arrivals and bytes."""
_NOTHING: Share = 0, 0
Made = tuple[int, Use]
"""A member's number, and its use."""


class Member(NamedTuple):
    graph: Graph
    block: int
    warp: int
    """Only whether two are equal matters."""

    def resolved(self, barrier: Barrier) -> Barrier:
        return barrier if barrier.block is not None else barrier._replace(block=self.block)


class _Phase(NamedTuple):
    parity: int
    given: tuple[Share, ...]
    copies: frozenset[Made] = frozenset()


class _Move(NamedTuple):
    """A way out of a stretch."""

    step: Step
    to: int
    place: int | None
    """That of its barrier in a state. None for a meeting, and for a barrier to which no member gives."""
    outcomes: dict[int, tuple[int | None, bool]]
    """For each phase: the one after it, if it can be taken, and whether it is safe to take at once."""


_State = tuple[int, ...]
"""Each member's stretch, and then the number of each barrier's phase."""


def _copies_in_branches(member: Member) -> dict[Barrier, set[Use]]:
    """All its copies for each barrier at which it has a choice of them, as of a whole tile or its pieces."""
    copies: dict[Barrier, set[Use]] = {}
    with_choice: set[Barrier] = set()
    for stretch in member.graph:
        gives = (step for step, _ in stretch.exits if isinstance(step, Give))
        own = [(member.resolved(give.barrier), give.copy) for give in gives if give.copy]
        with_choice.update(one[0] for one, other in combinations(own, 2) if one[0] == other[0])
        for barrier, copy in own:
            copies.setdefault(barrier, set()).add(copy)
    return {barrier: copies[barrier] for barrier in with_choice}


class Team:
    def __init__(self, script: Script, members: Sequence[Member], shares: Sequence[Mapping[Barrier, Share]]) -> None:
        self._members, self._size = members, len(members)
        steps = ((member, step) for member in members for stretch in member.graph for step, _ in stretch.exits)
        given = dict.fromkeys(member.resolved(step.barrier) for member, step in steps if isinstance(step, Give))
        self._barriers = dict(enumerate(given, len(members)))
        self._shares = {at: tuple(own.get(each, _NOTHING) for own in shares) for at, each in self._barriers.items()}
        self._moves = list(map(self._moves_of, members))
        self._either_copy = list(map(_copies_in_branches, members))
        self._phases = [_Phase(0, (_NOTHING,) * len(members))]
        self._numbers = {self._phases[0]: 0}
        self.too_early: set[tuple[int, Barrier]] = set()
        """The members that may add more than their share to a phase of a barrier."""
        self.at_once: set[tuple[Made, Made]] = set()
        """The accesses that may be under way at one time."""
        self._settled = self._states(script)
        self._note_uses(self._settled)

    @cached_property
    def left_at_end(self) -> set[tuple[Barrier, Share]]:
        """What the first member may have added to phases that no member has waited for when all have ended."""
        ends = (
            state
            for state in self._settled
            if all(member.graph[at].may_end for member, at in zip(self._members, state, strict=False))
        )
        given = {
            (barrier, self._phases[state[at]].given[0]) for state in ends for at, barrier in self._barriers.items()
        }
        return {item for item in given if item[1] != _NOTHING}

    def _moves_of(self, member: Member) -> list[list[_Move]]:
        places = {barrier: place for place, barrier in self._barriers.items()}
        return [
            [
                _Move(step, to, None if isinstance(step, Meet) else places.get(member.resolved(step.barrier)), {})
                for step, to in stretch.exits
            ]
            for stretch in member.graph
        ]

    def _states(self, script: Script) -> set[_State]:
        """Those in which no member is free to go first. Any other leads to one with the same accesses, or more."""
        pending: list[_State] = [(0,) * (self._size + len(self._barriers))]
        seen, settled = set(pending), set()
        while pending:
            state = pending.pop()
            script.spend(self._size)
            successors, is_settled = self._successors(state)
            if is_settled:
                settled.add(state)
            pending += [each for each in successors if each not in seen]
            seen.update(successors)
        return settled

    def _successors(self, state: _State) -> tuple[list[_State], bool]:
        found: list[_State] = []
        for number, member in enumerate(self._members):
            own: list[_State] = []
            stretch = member.graph[state[number]]
            # A thread that touches nothing, and only adds its share to a phase, may as well go first.
            is_free = not stretch.uses and not stretch.may_end
            for move in self._moves[number][state[number]]:
                after = list(state)
                after[number] = move.to
                if move.place is None:
                    is_free = False
                    own += self._meet(number, move.step, state) if isinstance(move.step, Meet) else [tuple(after)]
                    continue
                if (phase := state[move.place]) not in move.outcomes:
                    move.outcomes[phase] = self._outcome(number, move, self._phases[phase])
                changed, is_safe = move.outcomes[phase]
                is_free &= is_safe
                if changed is not None:
                    after[move.place] = changed
                    own.append(tuple(after))
            if is_free and own:
                return own, False
            found += own
        return found, True

    def _outcome(self, number: int, move: _Move, phase: _Phase) -> tuple[int | None, bool]:
        assert move.place is not None and isinstance(move.step, Give | Wait)
        shares, step = self._shares[move.place], move.step
        after = _Phase(phase.parity ^ 1, self._phases[0].given) if phase.given == shares else None
        is_safe = False
        if isinstance(step, Wait):
            has_passed = phase.given[number] == _NOTHING if step.parity is None else phase.parity != step.parity
            after = phase if has_passed else after
        else:
            # If another team shows that it is never early, then the phase has ended by now.
            is_safe = phase.given[number] != shares[number]
            after = self._given(number, step, phase if is_safe else after)
            if after and after.given[number] > shares[number]:
                after, is_safe = None, False
            if after and after.given[number] == shares[number]:
                after = self._with_either_copy(number, self._barriers[move.place], after)
            if not is_safe:
                self.too_early.add((number, self._barriers[move.place]))
        if after and after not in self._numbers:
            self._numbers[after] = len(self._phases)
            self._phases.append(after)
        return after and self._numbers[after], is_safe

    def _with_either_copy(self, number: int, barrier: Barrier, phase: _Phase) -> _Phase:
        """To remember which way each stage was filled would take a state for each combination of them."""
        places = {use.values for _, use in phase.copies}
        others = {(number, use) for use in self._either_copy[number].get(barrier, ()) if use.values in places}
        return phase._replace(copies=phase.copies | others)

    def _given(self, number: int, give: Give, phase: _Phase | None) -> _Phase | None:
        if phase is None:
            return None
        given, copies = list(phase.given), phase.copies
        given[number] = given[number][0] + give.arrivals, given[number][1] + give.bytes
        if give.copy:
            self.at_once.update((copy, (number, give.copy)) for copy in copies)
            copies |= {(number, give.copy)}
        return _Phase(phase.parity, tuple(given), copies)

    def _meet(self, number: int, meet: Meet, state: _State) -> Iterator[_State]:
        one, options = self._members[number], []
        for other, at in zip(self._members, state, strict=False):
            stretch = other.graph[at]
            passed = [to for step, to in stretch.exits if step == meet]
            if meet.reach == "cluster":  # A block that has ended counts as having come.
                options.append(passed + [len(other.graph) - 1] * (stretch.may_end and other.block != one.block))
            else:
                is_near = one.block == other.block and (meet.reach == "block" or one.warp == other.warp)
                options.append(passed if is_near else [at])
        return (stretches + state[self._size :] for stretches in product(*options))

    def _note_uses(self, states: set[_State]) -> None:
        """Each member's stretch and each barrier's phase has a set of accesses."""
        sets: dict[frozenset[Made], int] = {frozenset(): 0}
        of_stretches = [
            [sets.setdefault(frozenset((number, use) for use in each.uses), len(sets)) for each in member.graph]
            for number, member in enumerate(self._members)
        ]
        of_phases = [sets.setdefault(phase.copies, len(sets)) for phase in self._phases]
        tables = [*of_stretches, *[of_phases] * len(self._barriers)]
        together = {tuple(filter(None, map(list.__getitem__, tables, state))) for state in states}
        made = list(sets)
        for one, other in {both for each in together for both in combinations(each, 2)}:
            self.at_once.update(product(made[one], made[other]))
