"""A thread whose values are certain, as a witness needs."""

from __future__ import annotations

import math
from collections.abc import Iterable

from tsuba.races.data import Data
from tsuba.races.orbits import conjuncts, leaves
from tsuba.races.order import Frame, Round, Step
from tsuba.races.threads import START, Common, Thread
from tsuba.ranges.loops import Head, Loop, head_of
from tsuba.ranges.paths import Path
from tsuba.ranges.polynomials import TRUE, Atom, Poly
from tsuba.ranges.witness import UnknownError

_LARGEST_OF_USE = 1 << 31


class ExactThread(Thread):
    """Its values follow exactly from the launch and from unknowns that are free to choose: indices and rounds.

    It is in the first round of each loop whose later rounds have no formula. It raises `UnknownError` for data.
    """

    def __init__(self, common: Common, loops: Iterable[Loop], frame: Frame = START, data: Data | None = None) -> None:
        """Given `data`, it takes memory to hold whatever passes each test, and an index that is loaded is free too."""
        super().__init__(common, loops)
        self._frame, self._data = frame, data
        self.has_chosen = False
        """It has passed a test in that way."""
        self.loaded: dict[Atom, None] = {}
        """The unknowns that stand for data."""
        self.free: dict[Atom, Atom] = {}
        """Each unknown, and the atom that it stands for."""

    def _in_any_round(self, head: Head, frame: Frame) -> Poly:
        loop = head.loop
        is_elsewhere = any(frame.get(outer) is not self._frame.get(outer) for outer in self.common.in_step or ())
        if loop not in self.inside or loop in frame or (loop in self._own_pace and is_elsewhere):
            raise UnknownError
        if not self.skips_rounds(loop):
            return self.value(head.first, frame)
        if head.atom is loop.round:
            return self._unknown(head.atom, frame)
        if head.linear is None or head.linear_needs is None:
            raise UnknownError
        for clause in sorted(head.linear_needs, key=repr):
            is_first = self.algebra.is_zero(self.value(loop.round.poly, frame))
            self.facts.append(self.algebra.any([is_first, *map(self.algebra.at_least_zero, sorted(clause, key=repr))]))
        return self.value(head.linear, frame)

    def skips_rounds(self, loop: Loop) -> bool:
        heads = (head for atom in leaves(loop.test) if (head := head_of(atom)) and head.loop is loop)
        is_linear = all(head.atom is loop.round or head.linear_needs is not None for head in heads)
        return loop in self._own_pace and loop.can_skip_rounds and is_linear

    def _unknown(self, atom: Atom, frame: Frame) -> Poly:
        is_loaded = atom.kind == "data" and self._data is not None and self._data.decides(atom.poly)
        if atom.kind not in ("index", "round") and not (is_loaded and math.isfinite(atom.high)):
            raise UnknownError
        value = super()._unknown(atom, frame)
        self.loaded |= dict.fromkeys(value.atoms if is_loaded else ())
        self.free |= dict.fromkeys(value.atoms, atom)
        return value

    def conditions(self, path: Path, frame: Frame = START, since: Path | None = None) -> list[Poly]:
        found = []
        for step in path.steps(since):
            tests = [(step.condition, frame)] if step.role == "branch" else []
            if step.round and (head := head_of(step.round)) and self.skips_rounds(head.loop):
                # A test that holds in the first round and in this one holds in all between.
                tests.append((head.loop.test, {**frame, head.loop: Round("first", frame)}))
            for test, its_frame in tests:
                found += self._passes(test, its_frame)
        return found[::-1]

    def takes(self, steps: Iterable[Step]) -> list[Poly]:
        return [part for step in steps if not step.is_implied for part in self._passes(step.holds, step.frame)]

    def _passes(self, test: Poly, frame: Frame) -> list[Poly]:
        parts = (self._with_best_data(part) for part in conjuncts(test))
        return [each for part in parts for each in conjuncts(self.value(part, frame))]

    def _with_best_data(self, test: Poly) -> Poly:
        """What the launch must be for any data to pass it, as `n > 0` is for `x[i] < n`."""
        if self._data is None or not self._data.decides(test):
            return test
        self.has_chosen = True
        if (atom := test.atom) is None or atom.kind != "ge":
            return TRUE
        varying, fixed = atom.operands[0].by_launch()
        return self.algebra.at_least_zero(fixed + int(varying.high)) if varying.high < _LARGEST_OF_USE else TRUE
