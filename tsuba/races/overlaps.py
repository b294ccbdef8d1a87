"""Refuses a launch that races because two of its array arguments are one buffer, or overlap."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from tsuba.ir import nodes as ir
from tsuba.ir.access import Root
from tsuba.ir.types import Pointer
from tsuba.races.accesses import Family
from tsuba.races.launches import all_hold
from tsuba.races.orbits import leaves
from tsuba.races.pairs import Pair, coordinates
from tsuba.races.subject import Axis, Subject
from tsuba.races.witnesses import Encounter, Witness, encounters
from tsuba.ranges.polynomials import FALSE, ZERO, Poly

_MOST_ENCOUNTERS, _MOST_WITNESSES, _MOST_FOR_TWO_ARRAYS = 24, 16, 3
_HIGHEST_ADDRESS = 2**51
_USUAL_SIZES = (64,), (64, 96, 80), (96, 64, 80), (80, 96, 64)


class Overlaps:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._addresses: dict[Root, Poly] = {}
        self._tries = 0
        self._in_place: dict[frozenset[Root], list[Witness]] = {}
        self._shifted: dict[frozenset[Root], list[Witness]] = {}

    @property
    def witnesses(self) -> list[Witness]:
        groups = (*self._in_place.values(), *self._shifted.values())
        return [witness for group in groups for witness in group][:_MOST_WITNESSES]

    def look_at(self, pair: Pair, single: set[Axis], *, is_sound_in_place: bool) -> None:
        """For accesses to two arrays that nothing orders."""
        subject, roots = self._subject, frozenset({pair.earlier.root, pair.later.root})
        in_place, shifted = self._in_place.setdefault(roots, []), self._shifted.setdefault(roots, [])
        needs_in_place = not is_sound_in_place and len(in_place) < _MOST_FOR_TWO_ARRAYS
        if self._tries == _MOST_ENCOUNTERS or (shifted and not needs_in_place):
            return
        self._tries += 1
        distance = self._address(pair.earlier.root) - self._address(pair.later.root)
        for encounter in islice(encounters(subject, pair, single), 1):
            inside = list(self._are_inside(pair, encounter))
            gap = encounter.offsets[0] - encounter.offsets[1]
            if needs_in_place:
                found = list(encounter.witnesses([gap], [subject.algebra.is_zero(distance), *inside]))
                for sizes in _USUAL_SIZES:
                    if not any(self._holds_for(each, sizes) for each in in_place):
                        in_place += islice((each for each in found if self._holds_for(each, sizes)), 1)
            if not shifted and not any(map(subject.view, roots)):
                premises = [*self._overlap(pair), *inside]
                found = list(islice(encounter.witnesses([gap + distance], premises), 2))
                shifted += [each for each in found if FALSE not in each.conditions]

    def _holds_for(self, witness: Witness, sizes: tuple[int, ...]) -> bool:
        """In a launch on one long buffer, whose numbers take these values in turn."""
        facts = (atom for atom in leaves(*witness.conditions) if atom.poly not in self._addresses.values())
        numbers = (atom for atom in facts if isinstance(atom.detail, tuple) and atom.detail[0] != "length")
        launch = {atom: int(min(max(sizes[atom % len(sizes)], atom.low), atom.high)) for atom in numbers}
        return all_hold(witness.conditions, launch)

    def _address(self, root: Root) -> Poly:
        assert isinstance(root, ir.Var)
        if root not in self._addresses:
            fact = "argument", self._subject.launch.positions[root]
            self._addresses[root] = self._subject.algebra.fresh("fact", 0, _HIGHEST_ADDRESS, fact).poly
        return self._addresses[root]

    def _bytes(self, root: Root) -> Poly:
        assert isinstance(root, ir.Var) and isinstance(root.type, Pointer)
        launch = self._subject.launch
        return launch.length(launch.positions[root]) * root.type.element.size

    def _overlap(self, pair: Pair) -> Iterator[Poly]:
        """It follows from the rest, but is the first thing to test, as it ends the test for most launches."""
        roots = pair.earlier.root, pair.later.root
        for one, other in (roots, roots[::-1]):
            yield self._subject.algebra.at_least_zero(self._address(one) + self._bytes(one) - self._address(other) - 1)

    def _are_inside(self, pair: Pair, encounter: Encounter) -> Iterator[Poly]:
        """An access that leaves its array is another fault, even if it would land in the next array."""
        for family, offset in zip((pair.earlier, pair.later), encounter.offsets, strict=True):
            yield from map(self._subject.algebra.at_least_zero, self._margins(family, offset))

    def _margins(self, family: Family, offset: Poly) -> list[Poly]:
        if (view := self._subject.view(family.root)) is None:
            return [offset, self._bytes(family.root) - offset - family.kind.size]
        assert isinstance(family.root, ir.Var) and isinstance(family.root.type, Pointer)
        size = family.root.type.element.size
        parts = coordinates(self._subject, family, offset) or [ZERO - 1] * len(view.shape)
        return [
            side for part, length in zip(parts, view.shape, strict=True) for side in (part, length * size - part - 1)
        ]
