"""Refuses a launch that races because two of its array arguments are one buffer, or overlap."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import cycle

from tsuba.ir import nodes as ir
from tsuba.ir.access import Root
from tsuba.ir.types import Pointer
from tsuba.races.accesses import Family
from tsuba.races.confirming import Confirming
from tsuba.races.pairs import Pair, coordinates
from tsuba.races.probing import Probing
from tsuba.races.solver import Model
from tsuba.races.subject import Subject
from tsuba.races.witnesses import Encounter, Witness
from tsuba.ranges.polynomials import ZERO, Atom, Poly

_MOST_WITNESSES, _MOST_IN_PLACE, _MOST_SHIFTED = 24, 3, 2
_GUESSES, _LEAST_GUESSES = 240, 30
_HIGHEST_ADDRESS, _AN_ADDRESS = 2**51, 2**30
_SHIFTS = (1, -1, 4, -4, 7, -7, 32, -32, 100, -100, 1000)
"""In elements."""
Encounters = Callable[[Iterable[Pair]], Iterator[Encounter]]


class Overlaps:
    def __init__(self, subject: Subject, confirming: Confirming) -> None:
        self._subject, self._confirming = subject, confirming
        self._addresses: dict[Root, Atom] = {}
        self._listed: dict[frozenset[Root], list[tuple[Pair, bool]]] = {}

    def add(self, pair: Pair, *, is_sound_in_place: bool) -> None:
        """For accesses to two arrays that no barrier separates."""
        self._listed.setdefault(frozenset({pair.earlier.root, pair.later.root}), []).append((pair, is_sound_in_place))

    def __bool__(self) -> bool:
        return bool(self._listed)

    def witnesses(self, encounters: Encounters, launches: Sequence[Model], others: list[Witness]) -> list[Witness]:
        """For launches that the others do not refuse. Those on the very same buffer come first."""
        guesses = max(_GUESSES // len(self._listed), _LEAST_GUESSES)
        in_place: list[Witness] = []
        shifted: list[Witness] = []
        for pairs in list(self._listed.values())[:_MOST_WITNESSES]:
            one, other = (family.root for family in pairs[0][0][:2])
            unsound = (self._in_place(each) for each in encounters(pair for pair, is_sound in pairs if not is_sound))
            in_place += self._probing(launches, guesses, others).choose(unsound, _MOST_IN_PLACE)
            size = max(map(_element_size, (one, other)))
            moved = [
                launch | {self._address(one): _AN_ADDRESS, self._address(other): _AN_ADDRESS + shift * size}
                for launch, shift in zip(launches, cycle(_SHIFTS))
            ]
            every = map(self._shifted, encounters(pair for pair, _ in pairs))
            shifted += self._probing(moved, guesses // 3, others).choose(every, _MOST_SHIFTED)
        return [*in_place, *shifted][:_MOST_WITNESSES]

    def _probing(self, launches: Sequence[Model], guesses: int, others: list[Witness]) -> Probing:
        probing = Probing(self._subject, self._confirming, launches, guesses)
        probing.exclude(others)
        return probing

    def _in_place(self, encounter: Encounter) -> Encounter:
        one, other = (self._address(access.root).poly for access in encounter.accesses)
        return encounter.across(ZERO, self._subject.algebra.is_zero(one - other), self._are_inside(encounter))

    def _shifted(self, encounter: Encounter) -> Encounter:
        algebra, roots = self._subject.algebra, [access.root for access in encounter.accesses]
        first, second = sorted(roots, key=self._subject.places.roots.index)
        gap = self._address(second).poly - self._address(first).poly
        is_first_lower = algebra.at_least_zero(gap)
        # This follows from the rest. It ends the test for most launches, and reads only the lower array's length.
        cases = (
            (is_first_lower, self._bytes(first) - gap),
            (algebra.negation(is_first_lower), self._bytes(second) + gap),
        )
        overlap = algebra.choice([(holds, algebra.at_least_zero(part - 1)) for holds, part in cases])
        return encounter.across(-gap if roots[0] is first else gap, overlap, self._are_inside(encounter))

    def _address(self, root: Root) -> Atom:
        assert isinstance(root, ir.Var)
        if root not in self._addresses:
            fact = "argument", self._subject.launch.positions[root]
            self._addresses[root] = self._subject.algebra.fresh("fact", 0, _HIGHEST_ADDRESS, fact)
        return self._addresses[root]

    def _bytes(self, root: Root) -> Poly:
        """For a view, as far as its first axis reaches."""
        assert isinstance(root, ir.Var)
        launch, view = self._subject.launch, self._subject.view(root)
        length = view.shape[0] * view.strides[0] if view and view.shape else launch.length(launch.positions[root])
        return length * _element_size(root)

    def _are_inside(self, encounter: Encounter) -> list[Poly]:
        """An access that leaves its array is another fault, even if it would land in the next array."""
        sides = zip(encounter.pair[:2], encounter.offsets, strict=True)
        return [self._subject.algebra.at_least_zero(each) for side in sides for each in self._margins(*side)]

    def _margins(self, family: Family, offset: Poly) -> list[Poly]:
        if (view := self._subject.view(family.root)) is None:
            return [offset, self._bytes(family.root) - offset - family.kind.size]
        size = _element_size(family.root)
        parts = coordinates(self._subject, family, offset) or [ZERO - 1] * len(view.shape)
        return [
            side for part, length in zip(parts, view.shape, strict=True) for side in (part, length * size - part - 1)
        ]


def _element_size(root: Root) -> int:
    assert isinstance(root, ir.Var) and isinstance(root.type, Pointer)
    return root.type.element.size
