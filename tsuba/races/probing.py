"""Picks the witnesses that refuse the most of a sample of launches, where the solver cannot cover them all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple, TypeVar

from tsuba.races import report
from tsuba.races.confirming import Confirming
from tsuba.races.launches import neighbours, usual_value
from tsuba.races.shortening import is_plain, shortened
from tsuba.races.smt import atoms_under
from tsuba.races.solver import Model
from tsuba.races.subject import Subject
from tsuba.races.witnesses import Encounter, Witness
from tsuba.ranges.algebra import value_at
from tsuba.ranges.polynomials import FALSE, TRUE, Poly

_MOST_FOR_AN_ENCOUNTER, _MOST_SHORTENED, _NEARLY_ALL = 6, 8, 0.9
_T = TypeVar("_T")
Launches = frozenset[int]
"""By their places in the sample."""


class _Candidate(NamedTuple):
    witness: Witness
    encounter: Encounter
    refused: Launches
    size: int
    is_short: bool = False
    """It is known to make a check."""


class Probing:
    def __init__(self, subject: Subject, confirming: Confirming, launches: Sequence[Model], guesses: int) -> None:
        """It tries about that many guesses."""
        self._subject, self._confirming, self._launches, self._guesses = subject, confirming, launches, guesses
        self._known = [dict(launch) for launch in launches]
        self._open: Launches = frozenset(range(len(launches)))

    def exclude(self, witnesses: Iterable[Witness]) -> None:
        """Leaves out the launches that these refuse."""
        for witness in witnesses:
            self._open -= self._refused([witness.holds(self._subject.algebra)])

    def best_for(self, launch: Model, guesses: Iterable[Witness]) -> Witness | None:
        """Of those that refuse this launch, the one that refuses most others, in a form that suits the solver."""
        known, algebra = dict(launch), self._subject.algebra
        distinct = {witness.conditions: witness for witness in guesses}.values()
        fitting = [each for each in distinct if all(value_at(holds, known, usual_value) for holds in each.conditions)]

        near = neighbours(launch)

        def merit(witness: Witness) -> tuple[int, int, int]:
            refused = self._refused(witness.conditions, frozenset(range(len(self._launches))))
            nearby = sum(all(value_at(holds, each, usual_value) for holds in witness.conditions) for each in near)
            return len(refused & self._open) + nearby, len(refused), -len(atoms_under(witness.conditions))

        best = sorted(fitting, key=merit, reverse=True)[:_MOST_SHORTENED]
        plain = (each if is_plain(each) else shortened(algebra, each, [known], TRUE) for each in best)
        return max(plain, key=merit, default=None)

    def choose(self, encounters: Iterable[Encounter], most: int) -> list[Witness]:
        candidates, chosen = self._candidates(encounters), list[Witness]()
        while len(chosen) < most and (candidates := [each for each in candidates if each.refused & self._open]):
            best = max(
                candidates, key=lambda each: (len(each.refused & self._open), each.encounter.is_exact, -each.size)
            )
            launches = [self._launches[at] for at in sorted(best.refused)]
            if not best.is_short:
                candidates.remove(best)
                candidates += self._short_form(best)
            elif best.encounter.is_exact or self._confirming.races(best.witness, best.encounter, launches):
                chosen.append(best.witness)
                self._open -= best.refused
            else:
                candidates = [each for each in candidates if each.encounter is not best.encounter]
        return chosen

    def _short_form(self, candidate: _Candidate) -> list[_Candidate]:
        subject = self._subject
        launches = [self._known[at] for at in sorted(candidate.refused)]
        if report.check_of_witness(subject, candidate.witness) is None:
            short = shortened(subject.algebra, candidate.witness, launches, candidate.encounter.gate)
            candidate = self._candidate(short, candidate.encounter)
            if report.check_of_witness(subject, candidate.witness) is None:
                return []
        return [candidate._replace(is_short=True)]

    def _candidates(self, encounters: Iterable[Encounter]) -> list[_Candidate]:
        found: dict[tuple[Poly, ...], _Candidate] = {}
        for encounter, witness in self._guess(encounters) if self._open else ():
            self._guesses -= 1
            if witness.conditions not in found and (candidate := self._candidate(witness, encounter)).refused:
                found[witness.conditions] = candidate
                if encounter.is_exact and len(candidate.refused) >= _NEARLY_ALL * len(self._open):
                    break
            if self._guesses <= 0:
                break
        return list(found.values())

    def _candidate(self, witness: Witness, encounter: Encounter) -> _Candidate:
        refused = self._refused(witness.conditions)
        return _Candidate(witness, encounter, refused, len(atoms_under(witness.conditions)) if refused else 0)

    def _guess(self, encounters: Iterable[Encounter]) -> Iterator[tuple[Encounter, Witness]]:
        """Half of the guesses are pairs of landmarks, which are cheap to rule out. The rest solve for one thread."""
        met, half = [], self._guesses // 2
        for encounter in encounters:
            met.append(encounter)
            yield from ((encounter, witness) for witness in self._at_landmarks(encounter))
            if self._guesses <= half:
                break
        yield from in_turns(zip(repeat(each), each.witnesses(from_landmarks=True)) for each in met)

    def _at_landmarks(self, encounter: Encounter) -> Iterator[Witness]:
        """For the pairs of landmarks that have one address in some of the launches."""
        sides, width = encounter.landmarks, max(access.kind.size for access in encounter.accesses)
        self._guesses -= sum(map(len, sides)) // 2
        at_address: dict[tuple[int, int], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, marks in enumerate(sides):
            for number, mark in enumerate(marks):
                for at in self._refused(mark.conditions):
                    at_address[at, value_at(mark.offset, self._known[at], usual_value) // width][side].append(number)
        meetings: dict[tuple[int, int], set[int]] = defaultdict(set)
        for (at, _), (mine, theirs) in at_address.items():
            for both in ((one, other) for one in mine for other in theirs):
                meetings[both].add(at)
        covered, count = set[int](), 0
        for one, other in sorted(meetings, key=lambda both: (-len(meetings[both]), sum(both), both)):
            if meetings[one, other] <= covered or not encounter.may_be_two(sides[0][one], sides[1][other]):
                continue
            yield (witness := encounter.witness_at(sides[0][one], sides[1][other]))
            covered |= self._refused(witness.conditions)
            if (count := count + 1) == _MOST_FOR_AN_ENCOUNTER:
                return

    def _refused(self, conditions: Sequence[Poly], among: Launches | None = None) -> Launches:
        left = frozenset() if FALSE in conditions else among or self._open
        for condition in conditions:
            left = frozenset(at for at in left if value_at(condition, self._known[at], usual_value))
        return left


def in_turns(sources: Iterable[Iterator[_T]]) -> Iterator[_T]:
    """The first of each, then the second, and so on, as there may not be time for all."""
    while sources:
        going = []
        for source in sources:
            if item := next(source, None):
                going.append(source)
                yield item
        sources = going
