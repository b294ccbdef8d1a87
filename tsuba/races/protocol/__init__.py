"""Proves that a ring of stages, or any other use of barriers, keeps threads apart in shared memory, for all sizes.

As far as its barriers go, a thread has few states: a stage, a parity, whether this is the first round. So this follows
every state of two threads, with a third where that passes the word on, and lists the accesses that can be under way at
once.

Values     spans works out what is known of one, and counters makes loops finite
A thread   script lists the signals, outline cuts the kernel down, and machines runs it. crews groups the threads
Several    teams runs them together, casting chooses them, and discipline vets the barriers
Memory     footprints tells whether two accesses overlap
The end    endings shows that a block outlasts its copies and visitors, and occasions compares what two threads run
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import combinations_with_replacement
from operator import attrgetter

from tsuba.ir import nodes as ir
from tsuba.ir.access import Root
from tsuba.races.accesses import Family, Kind
from tsuba.races.protocol.casting import Casting
from tsuba.races.protocol.crews import Crew, Role
from tsuba.races.protocol.discipline import find_sound_banks, is_made_in_time
from tsuba.races.protocol.endings import Landings, late_visit
from tsuba.races.protocol.footprints import Footprints
from tsuba.races.protocol.machines import UnknownBarrierError
from tsuba.races.protocol.script import Cut, Script, TooLongError
from tsuba.races.protocol.signals import COPIES, Bank, Use
from tsuba.races.protocol.spans import Evaluator
from tsuba.races.subject import Subject

__all__ = ["Protocol", "is_made_in_time", "late_visit"]

_Clash = tuple[Use, Use]
_Suspects = set[frozenset[Family]]


class Protocol:
    def __init__(self, subject: Subject, groups: dict[ir.Effect, int]) -> None:
        self._subject, self._groups = subject, groups
        self._suspects: dict[Root, _Suspects | None] = {}

    def clears(self, one: Family, other: Family) -> bool:
        """Whether these, of one shared array, are proved not to race."""
        suspects = self._suspects_in(one.root)
        return suspects is not None and frozenset({one, other}) not in suspects

    def clears_all(self, root: Root) -> bool:
        return self._suspects_in(root) == set()

    def late_copy(self) -> Family | None:
        """One that is not proved to land before its block ends."""
        lands: dict[Bank, bool] = {}
        for family in self._subject.accesses.families:
            if family.is_shared and family.kind.op in COPIES and not self._lands(family, lands):
                return family
        return None

    def _lands(self, copy: Family, known: dict[Bank, bool]) -> bool:
        if self._suspects_in(copy.root) is None:
            return False
        assert isinstance(copy.first.stmt, ir.Effect)
        if (bank := self._script.signals[copy.first.stmt].bank) not in known:
            known[bank] = False
            with suppress(TooLongError, UnknownBarrierError):
                known[bank] = Landings(self._script, self._casting, bank).are_waited_for()
        return known[bank]

    @cached_property
    def _script(self) -> Script:
        return Script(self._subject, self._groups)

    @cached_property
    def _casting(self) -> Casting:
        find_sound_banks(self._script, casting := Casting(self._script))
        return casting

    def _suspects_in(self, root: Root) -> _Suspects | None:
        if root not in self._suspects:
            self._suspects[root] = None
            if isinstance(root, ir.Allocation) and self._subject.kernel.block:
                with suppress(TooLongError, UnknownBarrierError):
                    # Those that one ring fills are best followed together.
                    filled = self._script.banks_of
                    roots = frozenset(other for other, banks in filled.items() if banks == filled.get(root)) | {root}
                    self._suspects |= dict.fromkeys(roots, _Arrays(self._script, self._casting, roots).suspects())
        return self._suspects[root]


class _Clashes:
    """The shortest of some ever shorter lists, as far as they have been needed."""

    def __init__(self, lists: Iterator[list[_Clash]]) -> None:
        self._lists = lists
        self.narrow()

    def narrow(self) -> bool:
        if (left := next(self._lists, None)) is not None:
            self.left, self.sides = left, [frozenset(clash[side] for clash in left) for side in (0, 1)]
        return left is not None


class _Arrays:
    def __init__(self, script: Script, casting: Casting, roots: frozenset[Root]) -> None:
        self._script, self._casting, self._roots = script, casting, roots
        self._families = [family for family in script.families if family.root in roots]
        self._copies = [each for each in script.signals if each in script.copies and script.copies[each].root in roots]
        self._banks = frozenset(script.signals[copy].bank for copy in self._copies)
        self._order_of = cache(attrgetter("order"))
        self._made: dict[Role, set[Kind]] = {}
        self._footprints = Footprints(script, self._families)
        self._by_rounds = Footprints(script, self._families, by_rounds=True)
        self._clashes: dict[object, _Clashes] = {}

    def suspects(self) -> _Suspects | None:
        """The pairs of families that may race. None if any may."""
        script, casting = self._script, self._casting
        is_far = any(script.block_of(family) for family in self._families)
        if (
            len(self._copies) < sum(family.kind.op in COPIES for family in self._families)
            or not self._banks <= casting.banks
            or any(family.kind.op == "declared" for family in self._families)
            or (is_far and not script.subject.kernel.cluster)
        ):
            return None
        is_far |= any(script.signals[copy].blocks is not None for copy in self._copies)
        users = {crew: kinds for crew in casting.crews if (kinds := self._kinds(crew.role))}
        found: _Suspects = set()
        for crew, kinds in users.items():
            if any(kind.writes for kind in kinds) and any(kind.queue or kind.op in COPIES for kind in kinds):
                found |= self._suspects_of([crew], found)
        for one, two in combinations_with_replacement(users, 2):
            are_two = one is not two or len(one.threads) > 1
            if are_two and any(kind.writes for kind in users[one] | users[two]) and (is_far or one.block == two.block):
                found |= self._suspects_of([one, two], found)
        return found

    def _suspects_of(self, crews: list[Crew], known: _Suspects) -> _Suspects:
        """For two threads, or for one whose asynchronous accesses may meet its others."""
        if (kind := self._casting.kind_of(crews)) not in self._clashes:
            self._clashes[kind] = _Clashes(self._ever_fewer_clashes(crews))
        clashes = self._clashes[kind]
        while self._may_overlap(crews, clashes) and any(
            self._overlap(crews, *clash) for clash in clashes.left if _families(clash) not in known
        ):
            if not clashes.narrow():
                return self._confirmed(crews, [clash for clash in clashes.left if self._overlap(crews, *clash)], known)
        return set()

    def _confirmed(self, crews: list[Crew], clashes: list[_Clash], known: _Suspects) -> _Suspects:
        """Those that are left after a closer look."""
        found = set(known)
        for use, other in clashes:
            is_new = _families((use, other)) not in found
            if is_new and (len(crews) == 1 or self._by_rounds.meet_in_two_threads(crews[0], use, crews[1], other)):
                found.add(_families((use, other)))
        return found

    def _may_overlap(self, crews: list[Crew], clashes: _Clashes) -> bool:
        """Most crews have memory of their own, which one test shows."""
        if crews[0] is crews[-1] or not clashes.left or self._overlap(crews, *clashes.left[0]):
            return True
        return bool(
            self._footprints.of_crew(clashes.sides[0], crews[0]) & self._footprints.of_crew(clashes.sides[1], crews[1])
        )

    def _overlap(self, crews: list[Crew], use: Use, other: Use) -> bool:
        self._script.spend(1)
        if len(crews) == 1:
            return self._footprints.meet_in_one_thread(crews[0], use, other)
        return self._footprints.meet_in_two_threads(crews[0], use, crews[1], other)

    def _kinds(self, role: Role) -> set[Kind]:
        """Of the accesses that such a thread may make."""
        if role not in self._made:
            tests = Evaluator(dict(role.values), {})
            paths = ((family, [step.condition for step in family.path.steps()]) for family in self._families)
            self._made[role] = {family.kind for family, way in paths if tests.may_hold(way[::-1])}
        return self._made[role]

    def _ever_fewer_clashes(self, crews: Sequence[Crew]) -> Iterator[list[_Clash]]:
        """Lists of the accesses that may be under way at once, and near each other. Each has all that really are."""
        last, own = len(crews) - 1, set[_Clash]()
        if not last:
            own = self._casting.machine(crews[0], Cut(self._roots, self._banks)).own_overlaps
        found: list[_Clash] | None = None
        for team in self._casting.teams(crews, self._roots, self._banks) if last or self._copies else [None]:
            pairs = (sorted(pair, key=lambda made: made[0]) for pair in (team.at_once if team else ()))
            at_once = own.union((use, other) for (one, use), (two, other) in pairs if (one, two) == (0, last))
            if found is None:
                near = (clash for clash in at_once if self._may_clash(crews, *clash))
                found = sorted(near, key=lambda clash: tuple(map(self._order_of, clash)))
            yield (found := [clash for clash in found if clash in at_once or (not last and clash[::-1] in at_once)])

    def _may_clash(self, crews: Sequence[Crew], use: Use, other: Use) -> bool:
        mine, theirs = use.family.kind, other.family.kind
        if (
            use.family.root is not other.family.root
            or not (mine.writes or theirs.writes)
            or (mine.scope and theirs.scope)
        ):
            return False
        return bool(
            self._footprints.of_anyone(use, crews[0].block) & self._footprints.of_anyone(other, crews[-1].block)
        )


def _families(clash: _Clash) -> frozenset[Family]:
    return frozenset(use.family for use in clash)
