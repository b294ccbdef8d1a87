"""Proves that only one thread may reach each element of global memory, where tiles are dealt out by divisions."""

from __future__ import annotations

from functools import partial

from tsuba.races.accesses import Access, Family, is_writable
from tsuba.races.fits import Fits
from tsuba.races.launches import with_facts
from tsuba.races.lemmas import of_digits
from tsuba.races.linear import linear_question
from tsuba.races.pairs import Pair, Scope, are_two, gaps, overlap
from tsuba.races.regions import has_coordinates, regions_of
from tsuba.races.smt import about, atoms_under
from tsuba.races.subject import Axis, Subject
from tsuba.races.threads import Common, Thread
from tsuba.ranges.polynomials import Atom, Poly, number

_STEPS_FOR_A_CONDITION = 200


class Owners:
    def __init__(self, subject: Subject) -> None:
        families = [each for each in subject.accesses.families if not each.is_shared and is_writable(each.root)]
        self._subject, self._regions = subject, regions_of(subject, families)
        self._own = {
            family: region if region.path is family.path else regions_of(subject, [family])[family]
            for family, region in self._regions.items()
        }
        self._fits = Fits(subject, (family.base for family in families if family.root in subject.accesses.written))
        self._known: dict[object, bool] = {}

    def are_apart(self, one: Family, other: Family, single: set[Axis]) -> bool:
        """Whether two threads can never meet there, at any time. Along the axes `single` the launch has one index."""
        if has_coordinates(self._subject, one) != has_coordinates(self._subject, other):
            return False
        # Each family's own tests may be what keeps it inside its tile.
        return any(
            self._are_apart(Pair(each[one], each[other], Scope()), single) for each in (self._regions, self._own)
        )

    def _are_apart(self, pair: Pair, single: set[Axis]) -> bool:
        if (key := (frozenset(pair[:2]), frozenset(single))) not in self._known:
            conditions = self.conditions(pair, single)
            self._subject.solver.spend(_STEPS_FOR_A_CONDITION * len(conditions))
            self._known[key] = self._subject.solver.rules_out(conditions, partial(linear_question, is_thorough=False))
        return self._known[key]

    def conditions(self, pair: Pair, single: set[Axis]) -> list[Poly]:
        """Those for a race that are about nothing but what the addresses follow from."""
        subject, algebra, common = (
            self._subject,
            self._subject.algebra,
            Common(self._subject, None, self._fits.fit_of),
        )
        one, other = threads = Thread(common, pair.earlier.loops), Thread(common, pair.later.loops)
        sides = [(one, pair.earlier.first), (other, pair.later.first)]
        for thread in threads:
            thread.fix(axis.index for axis in single)
        differences = gaps(subject, pair, *(thread.value(access.offset) for thread, access in sides))
        found = [*overlap(algebra, pair, differences), *are_two(pair, one, other)]
        found += [fact for thread, access in sides for fact in thread.history(access.path)]
        tests = [test for thread, access in sides for test in thread.arrives(access)]
        tests += [
            *one.facts,
            *other.facts,
            *subject.expected,
            *(algebra.is_zero(axis.size - 1) for axis in subject.axes if axis in single),
        ]
        found += about([*found, *one.skews()], tests)
        found += of_digits(algebra, one.differences_from(other), found)
        counts = self._fixed_counts(pair.earlier.first)
        return with_facts(subject, found, counts) if counts else found

    def _fixed_counts(self, access: Access) -> dict[Atom, Poly]:
        """Such as the one column of tiles that `expects` leaves room for, in any launch that makes the access."""
        highest, path = self._subject.analysis.search.highest, access.path
        counts = (atom for atom in atoms_under([access.offset]) if atom.is_launch and atom.kind == "floor")
        ends = ((atom, highest(atom.poly, path)) for atom in counts)
        return {atom: number(int(end)) for atom, end in ends if end == 1 == -highest(-atom.poly, path)}
