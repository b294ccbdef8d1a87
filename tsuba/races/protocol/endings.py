"""Proves that nothing reaches a block's shared memory once the block has ended: no copy, and no other block."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from tsuba.ir import nodes as ir
from tsuba.races.accesses import VISITS
from tsuba.races.agreement import threads_of
from tsuba.races.orbits import tests_on
from tsuba.races.protocol.casting import Casting
from tsuba.races.protocol.crews import Crew
from tsuba.races.protocol.occasions import Occasion, Occasions
from tsuba.races.protocol.script import Cut, Script
from tsuba.races.protocol.signals import Bank, Barrier, Give, Wait, is_remote
from tsuba.races.protocol.stretches import Graph
from tsuba.races.protocol.teams import Member, Share, Team
from tsuba.races.subject import Subject
from tsuba.ranges.polynomials import Atom

_Amounts = list[tuple[Occasion, int]]
"""Arrivals or bytes, each time that an occasion comes about."""


def late_visit(subject: Subject) -> ir.Effect | None:
    """A thread's access to another block, or arrival there, that no barrier of the cluster is proved to follow."""
    effects, paths, occasions = subject.effects, subject.analysis.paths, Occasions(subject)
    barriers = [effect for effect in effects if effect.op.startswith("clusterSync")]
    visits = [
        effect for effect in effects if effect.op in VISITS or (effect.op == "mbarrierArrive" and is_remote(effect))
    ]
    if len(occasions.blocks) == 1 or not visits:
        return None
    # A block that has ended counts as having come, so all blocks must get to the same barriers.
    if any(len({occasions.of(each, block, {}) for block in range(len(occasions.blocks))}) > 1 for each in barriers):
        return visits[0]

    def follows(barrier: ir.Effect, visit: ir.Effect) -> bool:
        return (
            effects.index(barrier) > effects.index(visit)
            and set(occasions.loops_around(barrier)) <= set(occasions.loops_around(visit))
            and set(tests_on(paths[barrier])) <= set(tests_on(paths[visit]))
        )

    return next((visit for visit in visits if not any(follows(barrier, visit) for barrier in barriers)), None)


class Landings:
    """Of the copies that report to one array of mbarriers, whose phases can be counted on."""

    def __init__(self, script: Script, casting: Casting, bank: Bank) -> None:
        self._script, self._casting, self._bank = script, casting, bank
        self._cut = Cut(frozenset(), frozenset({bank}))
        self._signals = {effect: signal for effect, signal in script.signals.items() if signal.bank == bank}
        self._occasions = Occasions(script.subject)
        self._threads = threads_of(script.subject.kernel, script.analysis)

    def are_waited_for(self) -> bool:
        return all(self._lands(crew) for crew in self._casting.crews if self._bank in crew.role.gives)

    def _lands(self, crew: Crew) -> bool:
        """Either its copies are over whenever it and its helpers can end, or another thread waits as often."""
        member = Member(self._casting.machine(crew, self._cut).graph, crew.block, crew.warp)
        gives = (step for stretch in member.graph for step, _ in stretch.exits if isinstance(step, Give))
        if not (filled := {member.resolved(give.barrier) for give in gives if not give.arrivals}):
            return True
        teams = self._casting.teams([crew], frozenset(), self._cut.banks)
        first, shares = next(teams), self._casting.shares[crew]

        def left(team: Team) -> list[tuple[Barrier, Share]]:
            return [(barrier, given) for barrier, given in team.left_at_end if barrier in filled]

        # Phases are counted by their arrivals, which would miss a last copy that has none.
        can_count = all(given[0] or not shares[barrier][0] for barrier, given in left(first))
        blocks = sorted({barrier.block or 0 for barrier in filled})
        if left(first) and can_count and all(self._is_kept_up_with(crew, block) for block in blocks):
            return True
        return any(not left(team) for team in chain([first], teams))

    def _is_kept_up_with(self, crew: Crew, block: int) -> bool:
        """Whether a thread of the block waits for as many phases as each of the crew's threads adds to there.

        No phase ends without their shares, so it then has waited for all.
        """
        shares = {
            barrier: share
            for barrier, share in self._casting.shares[crew].items()
            if (barrier.bank, barrier.block) == (self._bank, block)
        }
        by_arrivals = any(arrivals for arrivals, _ in shares.values())
        units = {barrier: share[not by_arrivals] for barrier, share in shares.items()}
        if min(units.values()) <= 0:
            return False
        waiters = [each for each in self._casting.crews if each.block == block and self._bank in each.role.waits]
        return all(
            any(self._covers(self._waited(waiter, units), given) for waiter in waiters)
            for thread in self._threads_of(crew)
            for given in [self._given(crew, thread, block, by_arrivals)]
        )

    def _threads_of(self, crew: Crew) -> Iterator[dict[Atom, int]]:
        return (thread for rank, thread in enumerate(self._threads) if crew.ranks >> rank & 1)

    def _given(self, crew: Crew, thread: dict[Atom, int], block: int, by_arrivals: bool) -> _Amounts:
        found = []
        for effect, signal in self._signals.items():
            copy = self._script.copies.get(effect)
            counts = signal.gives and (copy is None) == by_arrivals and (block == crew.block or is_remote(effect))
            if counts and (occasion := self._occasions.of(effect, crew.block, thread)) is not None:
                found.append((occasion, copy.kind.size if copy else 1))
        return found

    def _waited(self, crew: Crew, units: dict[Barrier, int]) -> _Amounts:
        machine, thread, found = self._casting.machine(crew, self._cut), next(self._threads_of(crew)), []
        for effect in self._signals if _waits_for_each_phase_once(machine.graph) else ():
            barriers = machine.waits_at.get(effect, ()) if effect.op == "mbarrierWait" else ()
            least = min((units.get(each._replace(block=crew.block), 0) if each else 0 for each in barriers), default=0)
            if least and (occasion := self._occasions.of(effect, crew.block, thread)) is not None:
                found.append((occasion, least))
        return found

    def _covers(self, waited: _Amounts, given: _Amounts) -> bool:
        room = [amount for _, amount in waited]
        for occasion, amount in given:
            alike_first = sorted(range(len(waited)), key=lambda at: waited[at][0] != occasion)
            fitting = (at for at in alike_first if room[at] >= amount)
            if (at := next((at for at in fitting if self._occasions.implies(occasion, waited[at][0])), None)) is None:
                return False
            room[at] -= amount
        return True


def _waits_for_each_phase_once(graph: Graph) -> bool:
    """Whether its waits at each barrier have the parities 0, 1, 0 and so on."""
    pending = [(0, frozenset[Barrier]())]
    seen = set(pending)
    while pending:
        at, odd = pending.pop()
        for step, to in graph[at].exits:
            if isinstance(step, Wait) and step.parity != (step.barrier in odd):
                return False
            if (after := (to, odd ^ {step.barrier} if isinstance(step, Wait) else odd)) not in seen:
                seen.add(after)
                pending.append(after)
    return True
