"""Chooses the threads and the barriers that a question needs: those that it is about, and any that pass the word on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, permutations

from tsuba.ir.access import Root
from tsuba.races.protocol.crews import Crew, crews_of
from tsuba.races.protocol.machines import Machine
from tsuba.races.protocol.script import Cut, Script
from tsuba.races.protocol.signals import Bank, Barrier
from tsuba.races.protocol.teams import Member, Share, Team

_MOST_TEAMS, _MOST_TEAMS_FOR_A_RING, _LARGEST_TEAM = 10, 2, 5


class Casting:
    def __init__(self, script: Script) -> None:
        self._script = script
        self.crews = crews_of(script)
        self.banks: set[Bank] = {signal.bank for signal in script.signals.values()}
        """Those that are followed."""
        self.shares: dict[Crew, dict[Barrier, Share]] = defaultdict(dict)
        self._machines: dict[object, Machine] = {}
        self._teams: dict[object, Team] = {}
        self._warps: dict[tuple[int, int], list[Crew]] = defaultdict(list)
        for crew in self.crews:
            self._warps[crew.block, crew.warp].append(crew)

    def forget(self) -> None:
        self.shares.clear()
        self._teams.clear()

    def machine(self, crew: Crew, cut: Cut) -> Machine:
        outline = self._script.outline(cut)
        values = frozenset(item for item in crew.role.values if item[0] in outline.start.live)
        if (cut, values) not in self._machines:
            self._machines[cut, values] = Machine(self._script, cut, dict(values))
        return self._machines[cut, values]

    def kind_of(self, crews: Sequence[Crew]) -> object:
        """What holds of some crews holds of all others of their kind."""
        mates = (frozenset(mate.role for mate in self._warps[crew.block, crew.warp]) for crew in crews)
        return _places(crews), tuple(crew.role for crew in crews), tuple(mates)

    def teams(self, crews: Sequence[Crew], roots: frozenset[Root], banks: frozenset[Bank]) -> Iterator[Team]:
        """Each starts with a thread of each crew. It follows their accesses to `roots`, and at least these banks."""
        # Several rings have far more states together than apart, and each usually needs only its own barriers.
        own = self._script.ring_of(banks)
        if own and len({signal.bank for signal in self._script.signals.values()}) > len(own):
            yield from islice(self._teams_with(crews, roots, banks, own), _MOST_TEAMS_FOR_A_RING)
        yield from islice(self._teams_with(crews, roots, banks, frozenset(self.banks)), _MOST_TEAMS)

    def _teams_with(
        self, crews: Sequence[Crew], roots: frozenset[Root], banks: frozenset[Bank], among: frozenset[Bank]
    ) -> Iterator[Team]:
        tried: set[object] = set()
        for helpers, has_all in self._helpers(crews, banks):
            members = [*crews, *helpers]
            if (kind := (_places(members), tuple(helper.role for helper in helpers), has_all)) not in tried:
                tried.add(kind)
                pairs = (both for both in combinations(members, 2) if has_all or not _are_in_one_warp(*both))
                linked = banks.union(*(self._links(*both) for both in pairs))
                linked |= self._links(crews[0], crews[0]) if len(members) == 1 else set()
                linked &= among | banks
                syncwarps = self._script.syncwarps if has_all else self._script.syncwarps_beside(roots, linked)
                yield self._team(members, len(crews), Cut(roots, linked, syncwarps))

    def _helpers(self, crews: Sequence[Crew], banks: frozenset[Bank]) -> Iterator[tuple[list[Crew], bool]]:
        """The likeliest first. With each choice comes whether to follow every `syncwarp`."""
        free = [each for each in self.crews if crews.count(each) < len(each.threads)]
        mates = [each for each in free if any(_are_in_one_warp(each, crew) for crew in crews)]
        mates = [mate for mate in mates if mate.role.gives | mate.role.waits and mate not in crews]
        linked = [each for each in free if any(self._links(each, crew) for crew in crews)]
        if len(crews) == 1:
            answering = (each for each in linked if each.role.waits & banks and self._reaches(each, crews[0]))
            yield from (([each], False) for each in answering if self._reaches(crews[0], each, banks))
        elif self._links(*crews):
            # A lane that only waits is often spoken for by another.
            for mute, other in (both for both in permutations(crews) if not self._reaches(both[0], both[1])):
                yield from (
                    ([mate], False) for mate in mates if _are_in_one_warp(mate, mute) and self._reaches(mate, other)
                )
        yield [], False
        yield from (([each], False) for each in linked if each in mates)
        if len(crews) == 1 or self._links(*crews) or _are_in_one_warp(*crews):
            yield mates[: _LARGEST_TEAM - len(crews)], True
        yield from (([each], False) for each in linked if all(self._may_order(each, crew) for crew in crews))

    def _reaches(self, giver: Crew, waiter: Crew, among: frozenset[Bank] | None = None) -> bool:
        banks = waiter.role.waits & (waiter.role.waits if among is None else among)
        return any(barrier.bank in banks and barrier.block == waiter.block for barrier in self.shares[giver])

    def _may_order(self, one: Crew, other: Crew) -> bool:
        return bool(self._links(one, other)) or (one.block == other.block and "block" in self._script.meetings.values())

    def _links(self, one: Crew, other: Crew) -> set[Bank]:
        return self.banks & ((one.role.gives & other.role.waits) | (one.role.waits & other.role.gives))

    def _team(self, crews: list[Crew], asked: int, cut: Cut) -> Team:
        members = []
        for number, (crew, (block, warp)) in enumerate(zip(crews, _places(crews), strict=True)):
            has_mate = sum(_are_in_one_warp(crew, other) for other in crews) > 1
            own = Cut(
                cut.roots if number < asked else frozenset(),
                cut.banks & (crew.role.gives | crew.role.waits),
                cut.syncwarps if has_mate else frozenset(),
            )
            members.append(Member(self.machine(crew, own).graph, block, warp))
        shares = [self.shares[crew] for crew in crews]
        key = *members, *(frozenset(item for item in own.items() if item[0].bank in cut.banks) for own in shares)
        if key not in self._teams:
            self._teams[key] = Team(self._script, members, shares)
        return self._teams[key]


def _are_in_one_warp(one: Crew, other: Crew) -> bool:
    return (one.block, one.warp) == (other.block, other.warp)


def _places(crews: Sequence[Crew]) -> tuple[tuple[int, int], ...]:
    """The block of each, and the first of them that is in its warp."""
    warps = [(crew.block, crew.warp) for crew in crews]
    return tuple((warp[0], warps.index(warp)) for warp in warps)
