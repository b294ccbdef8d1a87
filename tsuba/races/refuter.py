"""Looks for a witness where there is no proof: one that fails the build, or those that refuse launches."""

from __future__ import annotations

from typing import NamedTuple

from tsuba.diagnostics import Diagnostic
from tsuba.ir import nodes as ir
from tsuba.ir.access import Root
from tsuba.manifest import LaunchCheck
from tsuba.races import report
from tsuba.races.accesses import GROUP_BARRIERS, Access, is_far_signal, is_signal
from tsuba.races.digits import has_own_addresses
from tsuba.races.faults import leaves_an_array
from tsuba.races.launches import small_model, usual_blocks, value_in
from tsuba.races.overlaps import Overlaps
from tsuba.races.pairs import Pair, Question
from tsuba.races.replay import CONTENTS, Replay, Replayed
from tsuba.races.subject import Axis, Subject
from tsuba.races.twins import Twins
from tsuba.races.unwritten import unwritten_read
from tsuba.races.witnesses import Encounter, Witness, best_of, encounters
from tsuba.ranges.polynomials import TRUE, Poly

_MOST_WITNESSES_FOR_A_PAIR, _MOST_WITNESSES, _MOST_REPLAYS = 6, 24, 4
_STEPS_FOR_TWO, _STEPS_FOR_A_BLOCK, _STEPS_FOR_A_GUESS = 40_000, 300_000, 1_500
TOO_LARGE = "the kernel is too large to follow"


class Doubt(NamedTuple):
    earlier: Access
    later: Access
    reason: str


class Refuter:
    def __init__(self, subject: Subject, groups: dict[ir.Effect, int]) -> None:
        self._subject, self.groups = subject, groups
        signals = [effect for effect in subject.effects if is_signal(effect)]
        named = [effect for effect in subject.effects if effect.op in GROUP_BARRIERS]
        self._signals = [*signals, *(effect for effect in named if signals or effect not in self.groups)]
        far = [effect for effect in subject.effects if is_far_signal(effect)]
        self._far_signals = [*far, *self._signals] if far else []
        self._twins, self._overlaps = Twins(subject, self.is_unordered), Overlaps(subject)
        self._witnesses: list[Witness] = []
        self._replays = 0
        self.replayed: Replayed | None = None
        self.assumed_apart: dict[frozenset[Root], None] = {}
        """The pairs of array arguments that are not proved sound as one buffer."""

    @property
    def witnesses(self) -> list[Witness]:
        return [*self._twins.witnesses, *self._witnesses, *self._overlaps.witnesses]

    @property
    def has_found(self) -> bool:
        """Whether the build fails already."""
        return bool(self.replayed or self._certain())

    def _certain(self) -> Witness | None:
        return next((witness for witness in self.witnesses if witness.holds(self._subject.algebra) == TRUE), None)

    def error(self, doubts: list[Doubt]) -> Diagnostic | None:
        """Once the prover has ended, with these doubts."""
        subject = self._subject
        if self.replayed:
            return report.of_replay(subject, self.replayed)
        if certain := self._certain():
            return report.of_witness(subject, certain)
        read = unwritten_read(subject, self.is_unordered)
        return read and report.of_unwritten(subject, read)

    def launch_checks(self, doubts: list[Doubt]) -> list[LaunchCheck]:
        """Adds to the doubts what no check can cover."""
        checks = []
        for witness in self.witnesses:
            earlier, later = witness.earlier.access, witness.later.access
            if check := report.launch_check(self._subject, witness):
                checks.append(check)
            elif earlier.root is later.root:
                doubts.append(Doubt(earlier, later, "the launches that race take too long to describe"))
        return checks

    def is_unordered(self, access: Access, in_one_block: bool) -> bool:
        """Whether nothing but the barriers that are followed can order it after another thread's access."""
        return not self._subject.may_follow(access.stmt, self._signals if in_one_block else self._far_signals)

    def single_axes(self, pair: Pair) -> set[Axis]:
        return self._twins.single[pair.earlier] | self._twins.single[pair.later]

    def can_witness(self, pair: Pair) -> bool:
        earlier, later = pair.earlier.members[-1], pair.later.members[-1]
        if earlier.kind.doubt or later.kind.doubt or (earlier.kind.scope and later.kind.scope):
            return False
        return all(self.is_unordered(access, not pair.scope.are_in_other_blocks) for access in (earlier, later))

    def test_overlap(self, pair: Pair, single: set[Axis], can_witness: bool) -> None:
        subject, earlier, later = self._subject, pair.earlier, pair.later
        is_alike = (earlier.base, earlier.loops) == (later.base, later.loops) and not pair.way.is_running
        is_sound = is_alike and not (subject.view(earlier.root) or subject.view(later.root))
        is_sound = is_sound and has_own_addresses(subject, pair, single)
        if not is_sound:
            self.assumed_apart[frozenset({earlier.root, later.root})] = None
        if can_witness:
            self._overlaps.look_at(pair, single, is_sound_in_place=is_sound)

    def look_for_witness(self, pair: Pair, single: set[Axis], can_witness: bool) -> str | None:
        """Gives the reason if some launches are left with neither a proof nor a witness."""
        subject = self._subject
        if subject.solver.is_spent:
            return TOO_LARGE
        if not can_witness:
            return "atomics, fences or barriers that Tsuba does not follow may order them"
        question = Question(subject, pair, single)
        if pair.earlier.is_shared and self._replay(pair, question):
            return None
        if (not pair.earlier.is_shared or not subject.kernel.block) and self._refuse(pair, question, single):
            return None
        if subject.is_data(pair.earlier.base, pair.later.base):
            return "an index depends on data"
        tests = (step.condition for family in pair[:2] for step in family.first.path.steps())
        if subject.is_data(*tests):
            return "it depends on data whether they happen"
        return "Tsuba found neither a proof nor a launch that races"

    def _refuse(self, pair: Pair, question: Question, single: set[Axis]) -> bool:
        """Adds witnesses until no launch is left that races. Gives whether it got there."""
        subject, algebra = self._subject, self._subject.algebra
        made: list[Encounter] = []
        guesses: list[Witness] = []
        for _ in range(_MOST_WITNESSES_FOR_A_PAIR + 1):
            passes = [
                algebra.negation(each.holds(subject.algebra)) for each in (*self._twins.witnesses, *self._witnesses)
            ]
            conditions = [*question.whole, *passes]
            if isinstance(answer := subject.solver.solve(conditions), str):
                return answer == "impossible"
            made = made or list(encounters(subject, pair, single))
            if not made or len(self._witnesses) == _MOST_WITNESSES:
                return False
            model = small_model(subject, conditions) or answer
            indices = [thread.indices_in(model) for thread in question.threads]
            guesses = guesses or [witness for each in made for witness in each.witnesses()]
            subject.solver.spend(_STEPS_FOR_A_GUESS * len(guesses))
            near = (witness for each in made for witness in each.witnesses_near(indices))
            if (witness := best_of(subject, guesses, model) or best_of(subject, near, model)) is None:
                return False
            self._witnesses.append(witness)
        return False

    def _replay(self, pair: Pair, question: Question) -> bool:
        subject = self._subject
        if self._replays == _MOST_REPLAYS or all(subject.is_data(family.base) for family in pair[:2]):
            return False
        one, other = question.threads
        first_rounds: list[Poly] = [
            subject.algebra.is_zero(one.value(head.atom.poly - head.first))
            for loop in pair.loops_in_step
            for head in loop.heads
        ]
        # With an open block, it must race in blocks of every usual size.
        models = [
            small_model(subject, [*question.whole, *shape, *first_rounds])
            or small_model(subject, [*question.whole, *shape])
            for shape in usual_blocks(subject)
        ]
        if (model := models[0]) is None or None in models or leaves_an_array(subject, model):
            return False
        self._replays += 1
        indices = [thread.indices_in(model) for thread in (one, other)]
        block = {axis: indices[0].get(axis.index, 0) for axis in subject.axes if axis.is_of_grid}
        ops = {f"blockIdx{axis}": 0 for axis in "XYZ"} | {axis.op: index for axis, index in block.items()}
        ranks = sorted(
            {
                value_in(subject.launch.rank, model | {axis.index: its.get(axis.index, 0) for axis in subject.axes})
                for its in indices
            }
        )
        for contents in CONTENTS:
            for is_whole in (False, True):
                replay = Replay(subject, self.groups, model, contents)
                chosen, steps = (range(replay.threads), _STEPS_FOR_A_BLOCK) if is_whole else (ranks, _STEPS_FOR_TWO)
                if uses := replay.race(ops, chosen, steps):
                    self.replayed = Replayed(*uses, block, model)
                    return True
            if not subject.is_data(*(step.condition for family in pair[:2] for step in family.first.path.steps())):
                break
        return False
