"""Gives a kernel's values as one of two threads has them, each with unknowns of its own."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from tsuba.races.accesses import Access, Family
from tsuba.races.orbits import conjuncts, is_power_of_two, leaves
from tsuba.races.order import Frame, Round, Step
from tsuba.races.smt import is_leaf
from tsuba.races.solver import Model
from tsuba.races.subject import Subject
from tsuba.ranges.loops import Head, Loop, head_of
from tsuba.ranges.needs import NOTHING
from tsuba.ranges.paths import Path
from tsuba.ranges.polynomials import FALSE, TRUE, ZERO, Atom, Poly

START: Frame = {}
_DIGITS = ("floor", "mod", "div", "rem", "index", "round", "data", "choice")
_Key = tuple[Atom, tuple[Round | None, ...]]
"""An atom, in these rounds of the loops around it."""


class Fit(NamedTuple):
    """What is known of the operands of an atom that wraps or clamps."""

    margins: tuple[Poly, ...]
    """They are at least 0 wherever the path leads."""
    path: Path
    same: Poly | None
    """The operand that it is then equal to, if any."""


class Common:
    """What two threads share. With no `in_step` they may be anywhere in the launch, and otherwise are in one block."""

    def __init__(
        self, subject: Subject, in_step: frozenset[Loop] | None, fit_of: Callable[[Atom], Fit | None] | None = None
    ) -> None:
        """`fit_of` tells which wraps and clamps can be left out."""
        self.subject, self.in_step, self.fit_of = subject, in_step, fit_of
        self.unknowns: dict[_Key, Poly] = {}
        self.counters: Collection[Atom] = ()
        """Variables of loops that are left as unknowns, though they have a formula."""
        self.last_frames: dict[Loop, Frame] = {}


class Thread:
    """Any thread, at a place inside these loops. Its values allow for at least all that a real one could have."""

    def __init__(self, common: Common, loops: Iterable[Loop]) -> None:
        self.common, self.subject, self.algebra = common, common.subject, common.subject.algebra
        self.inside = frozenset(loops)
        self._own_pace = self.inside - (common.in_step or frozenset())
        self._unknowns: dict[_Key, Poly] = {}
        self._known: dict[tuple[Atom, int], Poly] = {}
        self._fixed: frozenset[Atom] = frozenset()
        self._frames: list[Frame] = []
        self._fits: list[tuple[Path, Poly, Frame]] = []
        self._carried: list[Head] = []
        """The variables of loops that have been asked for, and have no formula."""
        self.facts: list[Poly] = []
        """What holds of its unknowns."""
        self.divisions: dict[Atom, tuple[Poly, Poly]] = {}
        """The operands that it has for each quotient and remainder."""

    def fix(self, indices: Iterable[Atom]) -> None:
        """Takes these to be 0."""
        self._fixed = frozenset(indices)

    def value(self, value: Poly, frame: Frame = START) -> Poly:
        changed = {atom: self._atom(atom, frame) for atom in sorted(value.atoms) if not atom.is_launch}
        return value.replaced(changed) if changed else value

    def _atom(self, atom: Atom, frame: Frame) -> Poly:
        key = atom, id(frame or START)
        if key not in self._known:
            self._frames.append(frame)  # So that no other gets its `id`.
            if is_leaf(atom):
                self._known[key] = self._leaf(atom, frame)
            elif (same := self._unchanged(atom, frame)) is not None:
                self._known[key] = self.value(same, frame)
            else:
                operands = [self.value(operand, frame) for operand in atom.operands]
                if atom.kind in ("floor", "mod", "div", "rem"):
                    self.divisions[atom] = operands[0], operands[1]
                self._known[key] = self.algebra.remade(atom.kind, operands)
        return self._known[key]

    def _unchanged(self, atom: Atom, frame: Frame) -> Poly | None:
        if (fit := self.common.fit_of and self.common.fit_of(atom)) is not None:
            margins = (self.algebra.at_least_zero(self.value(margin, frame)) for margin in fit.margins)
            self._fits.append((fit.path, self.algebra.all(margins), frame))
        return fit and fit.same

    def _leaf(self, atom: Atom, frame: Frame) -> Poly:
        if atom in self._fixed:
            return ZERO
        if atom.kind == "lane" and atom in self.subject.in_warp.copied:
            return self.value(self.subject.in_warp.copied[atom], frame)
        head = head_of(atom)
        round = frame.get(head.loop) if head else None
        if head and round and round.kind == "last":
            is_round = atom is head.loop.round
            return self.value(atom.poly, round.before) - 1 if is_round else self._in_any_round(head, frame)
        if head and round and round.kind != "later":
            return self.value(head.first if round.kind == "first" else head.next or head.first, round.before)
        return self._in_any_round(head, frame) if head else self._unknown(atom, frame)

    def _in_any_round(self, head: Head, frame: Frame) -> Poly:
        if head.linear is None or head.atom in self.common.counters:
            if not frame and head.atom is not head.loop.round:
                self._carried.append(head)
            return self._unknown(head.atom, frame)
        value, wrap = self.value(head.linear, frame), head.next.atom if head.next else None
        if head.linear_needs != NOTHING and wrap and wrap.kind == "wrap":
            return self.algebra.wrap(value, *wrap.operands[1:])
        return value

    def _unknown(self, atom: Atom, frame: Frame) -> Poly:
        loops = list(self.subject.nesting.owners(atom))
        in_step = self.common.in_step
        is_agreed = self.subject.in_block.is_agreed
        is_shared = in_step is not None and self._own_pace.isdisjoint(loops) and is_agreed(atom, in_step)
        known = self.common.unknowns if is_shared or atom in self.subject.skews else self._unknowns
        key = atom, tuple(frame.get(loop) for loop in loops)
        if key not in known:
            step = min(atom.multiple, 1 << 32) if atom.high - atom.low < 1 << 200 else 1
            low, high = (atom.low, atom.high) if step == 1 else (-(-atom.low // step), atom.high // step)
            if (head := head_of(atom)) and (states := self.subject.states(head.loop)) and atom in states[0]:
                step, low, high = 1, min(state[atom] for state in states), max(state[atom] for state in states)
            known[key] = self.algebra.fresh("data", low, max(low, high), atom).poly * step
        if atom.kind == "index":
            self.facts.append(self.algebra.at_least_zero(atom.operands[0] - 1 - known[key]))
        elif (head := head_of(atom)) and atom is head.loop.round and (later := frame.get(head.loop)):
            self.facts.append(self.algebra.at_least_zero(known[key] - self.value(atom.poly, later.before) - 1))
        return known[key]

    # Getting to a place

    def conditions(self, path: Path, frame: Frame = START, since: Path | None = None) -> list[Poly]:
        steps = (step for step in path.steps(since) if step.parent)
        return [part for step in steps for part in conjuncts(self.value(step.condition, frame))][::-1]

    def takes(self, steps: Iterable[Step]) -> list[Poly]:
        return [part for step in steps for part in conjuncts(self.value(step.holds, step.frame))]

    def arrives(self, access: Access, frame: Frame = START, since: Path | None = None) -> list[Poly]:
        own = [part for holds in (access.goes_there, access.is_inside) for part in conjuncts(self.value(holds, frame))]
        return [*self.conditions(access.path, frame, since), *own]

    def invariants(self, path: Path, frame: Frame = START, *, of_all: bool = True) -> list[Poly]:
        """Of the loops that a thread on this path has been in, if any variable of theirs has been asked for.

        Unless `of_all`, they are only of those that have been asked for, and have no formula.
        """
        subject, algebra, found = self.subject, self.algebra, []
        on_the_way = set(path.steps())
        for loop in reversed(subject.analysis.loops.values()):
            is_used = any((head.atom, id(frame or START)) in self._known for head in loop.heads)
            if is_used and loop.entry in on_the_way and (loop not in frame or frame[loop].kind == "later"):
                heads = [head for head in loop.heads if of_all or head in self._carried]
                facts = (fact for head in heads for fact in subject.analysis.search.invariants.get(head.atom, ()))
                found += [algebra.at_least_zero(self.value(fact.value, frame)) for fact in facts if not fact.needs]
                if not heads:
                    continue
                states = [
                    algebra.all(algebra.is_zero(self.value(atom.poly - value, frame)) for atom, value in state.items())
                    for state in subject.states(loop)
                ]
                found += [algebra.any(states)] if states else self._powers_of_two(loop, frame)
        return found

    def history(self, path: Path) -> list[Poly]:
        """What holds on the path of the values that have been asked for: the invariants, and more."""
        algebra, found = self.algebra, self.invariants(path, of_all=False)
        for ended, holds in self.subject.ways_out.items():
            is_used = any((head.atom, id(START)) in self._known for head in ended.heads)
            if is_used and ended not in self.inside and ended.entry in path.steps():
                found.append(self.value(holds))
        ends = {id(START): (FALSE, set(path.steps()))}
        """For each frame: the condition that there is no such round, and where the thread has been in it."""
        # A variable that only carries a value into the next round has what the last round gave it.
        for head in self._carried:
            if head.next is None or (loop := head.loop).again is None or self._feeds_on_others(head):
                continue
            if not _leads_past(ends[id(START)][1], loop.entry):
                continue
            last = self.common.last_frames.setdefault(loop, {loop: Round("last", START)})
            is_first, own = algebra.is_zero(self.value(loop.round.poly)), self.value(head.atom.poly)
            if id(last) not in ends:
                ends[id(last)] = is_first, set(loop.again.steps())
                found += [algebra.any([is_first, test]) for test in self.conditions(loop.again, last, loop.entry)]
            found.append(algebra.any([algebra.negation(is_first), algebra.is_zero(own - self.value(head.first))]))
            found.append(algebra.any([is_first, algebra.is_zero(own - self.value(head.next, last))]))
        for place, holds, frame in self._fits:
            is_void, steps = ends.get(id(frame or START), (TRUE, set()))
            if _leads_past(steps, place):
                found.append(algebra.any([is_void, holds]))
        return found

    def _feeds_on_others(self, head: Head) -> bool:
        others = (head_of(atom) for atom in leaves(head.next or head.first) if atom.kind == "head")
        return any(other and other.linear is None and other.loop.round >= head.loop.round for other in others)

    def _powers_of_two(self, loop: Loop, frame: Frame) -> list[Poly]:
        algebra, atoms = self.algebra, (head.atom for head in loop.heads if head.linear is None)
        return [
            algebra.any(algebra.is_zero(self.value(atom.poly, frame) - (1 << power >> 1)) for power in range(bits + 1))
            for atom in atoms
            if atom.high < 1 << 64 and is_power_of_two(atom.poly) and (bits := int(atom.high).bit_length())
        ]

    def skews(self) -> list[Poly]:
        """Those that it has been asked for."""
        return [self._known[key] for atom in sorted(self.subject.skews) if (key := (atom, id(START))) in self._known]

    def differences_from(self, other: Thread) -> list[Poly]:
        """Of the quotients, remainders and unknowns that both have been asked for."""
        keys = (key for key in self._known if key in other._known and key[0].kind in _DIGITS)
        return [gap for key in keys if (gap := self._known[key] - other._known[key]).terms]

    def indices_in(self, model: Model) -> dict[Atom, int]:
        """Its indices and rounds in the solver's answer."""
        known = (self._unknowns | self.common.unknowns).items()
        return {key[0]: model.get(value.atom, 0) for key, value in known if value.atom and not any(key[1])}


def _leads_past(steps: set[Path], place: Path) -> bool:
    """Whether a thread that has taken these steps has passed every test on the way to the place."""
    return steps.issuperset(step for step in place.steps() if step.role == "branch")


def offset_in(family: Family, thread: Thread, frame: Frame) -> tuple[Poly, list[Poly], list[Poly]]:
    """The offset of any of the family's accesses, what limits it to theirs, and the conditions for making that one."""
    algebra, base, members = thread.algebra, thread.value(family.base, frame), family.members
    shared = thread.conditions(family.path, frame)
    constants = sorted({member.offset.constant for member in members})
    if len(members) == 1:
        return base + constants[0], [], thread.arrives(family.first, frame)
    step = gcd_of(constants)
    rest = (
        algebra.data(0, (constants[-1] - constants[0]) // step) * step + constants[0] if step else ZERO + constants[0]
    )
    is_full = not step or len(constants) == (constants[-1] - constants[0]) // step + 1
    limits = [] if is_full else [algebra.any(algebra.is_zero(rest - constant) for constant in constants)]
    each = (
        algebra.all([algebra.is_zero(rest - member.offset.constant), *thread.arrives(member, frame, family.path)])
        for member in members
    )
    return base + rest, limits, [*shared, algebra.any(each)]


def gcd_of(constants: list[int]) -> int:
    """Of their differences."""
    return math.gcd(*(constant - constants[0] for constant in constants))
