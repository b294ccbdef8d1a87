"""Puts each pair of accesses to the test: by the ranges, then by the solver, and last by looking for a witness."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, combinations_with_replacement

from tsuba.ir import nodes as ir
from tsuba.races.accesses import Family, is_block_barrier, is_writable
from tsuba.races.digits import is_evident
from tsuba.races.groups import group_barriers
from tsuba.races.order import Order, Step, TooManyWaysError
from tsuba.races.pairs import Pair, Question, Scope
from tsuba.races.refuter import TOO_LARGE, Doubt, Refuter
from tsuba.races.subject import Axis, Subject
from tsuba.races.threads import Common, Thread
from tsuba.ranges.polynomials import FALSE

_MOST_FAMILIES, _MOST_PAIRS, _MOST_DOUBTS = 1_000, 20_000, 12
_STEPS_FOR_RANGES, _STEPS_FOR_A_CONDITION = 1_000, 200
_ANYWHERE, _OTHER_BLOCKS = Scope(), Scope(are_in_other_blocks=True)


class Prover:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.groups = group_barriers(subject)
        self.barriers: set[ir.Stmt] = {effect for effect in subject.effects if is_block_barrier(effect)}
        self._never_meet: dict[frozenset[object], bool] = {}
        self.doubts: list[Doubt] = []
        self.refuter = Refuter(subject, self.groups)

    def run(self) -> None:
        families = [family for family in self._subject.accesses.families if is_writable(family.root)]
        solver = self._subject.solver
        try:
            if len(families) > _MOST_FAMILIES:
                raise TooManyWaysError
            for count, pair in enumerate(chain(self.pairs_in_a_block(self.barriers), self._distant_pairs(families))):
                if count == _MOST_PAIRS or solver.is_spent:
                    raise TooManyWaysError
                self._test(pair)
                if self.doubts:
                    solver.hurry()
                if self.refuter.replayed or len(self.doubts) == _MOST_DOUBTS:
                    return
        except TooManyWaysError:
            self.doubts.append(Doubt(families[0].first, families[-1].first, TOO_LARGE))

    # Pairs

    def pairs_in_a_block(self, barriers: set[ir.Stmt]) -> Iterator[Pair]:
        """With a barrier in the kernel, or else with shared memory or an asynchronous access."""
        subject, sizes = self._subject, sorted(set(self.groups.values()))
        for together, apart in zip([*sizes, 0], [0, *sizes], strict=True):
            held = barriers | {effect for effect, size in self.groups.items() if together and size >= together}
            order = Order(subject, held, self._is_false)
            scope = Scope(order.in_step, together, apart)
            for earlier, later, way in order.meetings():
                if self.barriers or self.groups or earlier.is_shared or way.is_running:
                    yield Pair(earlier, later, scope, way)

    def _is_false(self, step: Step) -> bool:
        return bool(step.frame) and self._anyone.value(step.holds, step.frame) == FALSE

    @cached_property
    def _anyone(self) -> Thread:
        return Thread(Common(self._subject, None), ())

    def _distant_pairs(self, families: list[Family]) -> Iterator[Pair]:
        families = list({family.likeness: family for family in families[::-1]}.values())[::-1]
        scope = _OTHER_BLOCKS if self.barriers or self.groups else _ANYWHERE
        for earlier, later in combinations_with_replacement([each for each in families if not each.is_shared], 2):
            yield Pair(earlier, later, scope)
        for earlier, later in combinations_with_replacement([each for each in families if each.is_shared], 2):
            if any(family.kind.op in ("clusterLoad", "clusterStore") for family in (earlier, later)):
                yield Pair(earlier, later, _OTHER_BLOCKS)

    # Tests

    def _test(self, pair: Pair) -> None:
        earlier, later = pair.earlier, pair.later
        if not (earlier.kind.writes or later.kind.writes) or _are_atomic_together(pair):
            return
        single = self.refuter.single_axes(pair)
        can_witness = self.refuter.can_witness(pair)
        if earlier.root is not later.root:
            if not earlier.is_shared and not later.is_shared:
                self.refuter.test_overlap(pair, single, can_witness)
        elif self.doubts and not can_witness:
            return
        elif (reason := earlier.kind.doubt or later.kind.doubt) or (
            not self.is_proved(pair, single) and (reason := self.refuter.look_for_witness(pair, single, can_witness))
        ):
            self.doubts.append(Doubt(earlier.first, later.first, reason))

    def is_proved(self, pair: Pair, single: set[Axis]) -> bool:
        if pair.earlier.is_shared or pair.way.is_running:
            return self._is_impossible(pair, single)
        # One proof for any two threads at any time spares one for each way between barriers.
        if (both := frozenset({pair.earlier.likeness, pair.later.likeness})) not in self._never_meet:
            self._never_meet[both] = self._is_impossible(Pair(pair.earlier, pair.later, _ANYWHERE), single)
        return self._never_meet[both] or (pair.scope != _ANYWHERE and self._is_impossible(pair, single))

    def _is_impossible(self, pair: Pair, single: set[Axis]) -> bool:
        subject = self._subject
        subject.solver.spend(_STEPS_FOR_RANGES)
        if is_evident(subject, pair, single):
            return True
        if subject.solver.is_spent:
            return False
        question = Question(subject, pair, single)
        subject.solver.spend(_STEPS_FOR_A_CONDITION * len(question.whole))
        small_part = question.small_part
        return (small_part is not None and subject.solver.rules_out(small_part)) or subject.solver.rules_out(
            question.whole
        )


def _are_atomic_together(pair: Pair) -> bool:
    kinds = pair.earlier.kind, pair.later.kind
    is_in_block = pair.scope.in_step is not None
    return all(kind.scope and (is_in_block or kind.scope != "block") for kind in kinds)
