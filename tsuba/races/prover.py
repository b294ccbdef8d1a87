"""Puts each pair of accesses to the test: by the ranges, then by the solver, and last by looking for a witness."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, combinations_with_replacement

from tsuba.ir import nodes as ir
from tsuba.ir.access import Root
from tsuba.manifest import LaunchCheck
from tsuba.races.accesses import COMMITS, VISITS, Family, is_block_barrier, is_writable
from tsuba.races.digits import is_evident, own_counters
from tsuba.races.flat_ids import with_flat_ids
from tsuba.races.groups import group_barriers
from tsuba.races.idle_axes import idle_axes, idle_axes_of_block, one_block_along, second_index_along
from tsuba.races.order import Order, Step, TooManyWaysError
from tsuba.races.owners import Owners
from tsuba.races.pairs import Pair, Question, Scope
from tsuba.races.protocol import Protocol, is_made_in_time, late_visit
from tsuba.races.refuter import TOO_LARGE, Doubt, Refuter
from tsuba.races.subject import Axis, Subject
from tsuba.races.threads import Common, Thread
from tsuba.races.visits import are_visits_apart
from tsuba.ranges.polynomials import FALSE

_MOST_FAMILIES, _MOST_PAIRS, _MOST_DOUBTS = 1_000, 20_000, 12
_STEPS_FOR_RANGES, _STEPS_FOR_A_CONDITION = 1_000, 200
_ANYWHERE, _OTHER_BLOCKS = Scope(), Scope(are_in_other_blocks=True)


class Prover:
    def __init__(self, subject: Subject, only_global: bool = False) -> None:
        self._subject, self.only_global = subject, only_global
        self.groups = group_barriers(subject)
        self.barriers: set[ir.Stmt] = {effect for effect in subject.effects if is_block_barrier(effect)}
        self._apart: dict[frozenset[object], bool] = {}
        self._was_too_hard = False
        self._idle = idle_axes(subject) | idle_axes_of_block(subject)
        self.launch_checks: list[tuple[LaunchCheck, str]] = []
        """Each with its cause."""
        self.doubts: list[Doubt] = []
        self.refuter = Refuter(subject, self.groups)
        self._protocol, self._owners = Protocol(subject, self.groups), Owners(subject)
        # Copies and rings leave many ways between barriers, or none, so there the protocol is asked first.
        self._is_pipelined = any(
            each.op in COMMITS or each.op.startswith(("mbarrier", "namedBarrierA", "cluster"))
            for each in subject.effects
        )
        roots = dict.fromkeys(
            family.root
            for family in subject.accesses.families
            if family.is_shared and self._is_pipelined and family.kind.op != "mbarrierInit"
        )
        self._cleared: set[Root] = (
            {*subject.kernel.shared} if only_global else {root for root in roots if self._protocol.clears_all(root)}
        )

    def run(self, most_doubts: int = _MOST_DOUBTS) -> None:
        if self.refuter.has_found:
            return
        self._test_pairs(most_doubts)
        if not (self.doubts or self.refuter.has_found or self.only_global):
            self._test_ends()

    def _test_ends(self) -> None:
        subject = self._subject
        if copy := self._protocol.late_copy():
            self.doubts.append(Doubt(copy.first, copy.first, "a block may end before a thread has waited for the copy"))
        elif visit := late_visit(subject):
            # An arrival is no access, so it is reported in place of one to the same array.
            roots = subject.places.found[visit.args[0]].roots
            first = next(family.first for family in subject.accesses.families if family.root in roots)
            access = replace(first, at=visit.at)
            self.doubts.append(Doubt(access, access, "the other block may have ended, unless `clusterSync()` follows"))

    def _test_pairs(self, most_doubts: int) -> None:
        families, solver = self._left(self._cleared), self._subject.solver
        for made in {each.root: each.first for each in families if each.kind.op == "mbarrierInit"}.values():
            if not is_made_in_time(self._subject, made.root):
                self.doubts.append(Doubt(made, made, "a thread may use the mbarrier before it is made"))
        try:
            if len(families) > _MOST_FAMILIES:
                raise TooManyWaysError
            for count, pair in enumerate(
                chain(self.pairs_in_a_block(self.barriers, self._cleared), self._distant_pairs(families))
            ):
                if count == _MOST_PAIRS or solver.is_spent:
                    raise TooManyWaysError
                self._test(pair)
                if self.doubts:
                    solver.hurry()
                if self.refuter.replayed or len(self.doubts) >= most_doubts:
                    return
        except TooManyWaysError:
            self.doubts.append(Doubt(families[0].first, families[-1].first, TOO_LARGE))

    # Pairs

    def _left(self, cleared: Collection[Root]) -> list[Family]:
        return [each for each in self._subject.accesses.families if is_writable(each.root) and each.root not in cleared]

    def pairs_in_a_block(self, barriers: set[ir.Stmt], cleared: Collection[Root] = ()) -> Iterator[Pair]:
        """With a barrier in the kernel, or else with shared memory or an asynchronous access."""
        families = [family for family in self._left(cleared) if not family.kind.is_box]
        subject, sizes = self._subject, sorted(set(self.groups.values()))
        for together, apart in zip([*sizes, 0], [0, *sizes], strict=True) if families else ():
            held = barriers | {effect for effect, size in self.groups.items() if together and size >= together}
            order = Order(subject, families, held, self._is_false)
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
        of_global = combinations_with_replacement([each for each in families if not each.is_shared], 2)
        # A write that meets itself gives the simplest checks, which often cover the other pairs too.
        for earlier, later in sorted(of_global, key=lambda both: both[0] is not both[1]):
            yield Pair(earlier, later, _ANYWHERE if earlier.kind.is_box or later.kind.is_box else scope)
        for earlier, later in combinations_with_replacement([each for each in families if each.is_shared], 2):
            if any(family.kind.op in VISITS for family in (earlier, later)):
                yield Pair(earlier, later, _OTHER_BLOCKS)

    # Tests

    def _test(self, pair: Pair) -> None:
        earlier, later = pair.earlier, pair.later
        if not (earlier.kind.writes or later.kind.writes) or _are_atomic_together(pair):
            return
        single = self.single_axes(pair)
        can_witness = self.refuter.can_witness(pair)
        if earlier.root is not later.root:
            if not earlier.is_shared and not later.is_shared:
                self.refuter.test_overlap(pair, single, can_witness)
        elif (
            (self.doubts and not can_witness)
            or (earlier.is_shared and self._is_pipelined and self._protocol.clears(earlier, later))
            or (can_witness and self.refuter.is_covered(pair, single))
            or self.is_proved(pair, single)
            or (earlier.is_shared and self._protocol.clears(earlier, later))
        ):
            return
        elif reason := self.refuter.look_for_witness(pair, single, can_witness):
            self.doubts.append(Doubt(earlier.first, later.first, earlier.kind.doubt or later.kind.doubt or reason))

    def single_axes(self, pair: Pair) -> set[Axis]:
        """Those along which a launch that passes has one index, if it makes these accesses."""
        single, earlier = self.refuter.single_axes(pair), pair.earlier
        if earlier is pair.later and not earlier.is_shared and earlier.kind.writes and not self._idle <= single:
            check = one_block_along(self._subject, self._idle, earlier.first)
            self.launch_checks = self.launch_checks or [(check, second_index_along(self._idle))]
        return single | self._idle if self.launch_checks else single

    def is_proved(self, pair: Pair, single: set[Axis]) -> bool:
        """By the barriers of the pair's way alone."""
        earlier, later = pair.earlier, pair.later
        if earlier.kind.doubt or later.kind.doubt:
            if earlier.kind.op in VISITS or later.kind.op in VISITS:
                return are_visits_apart(self._subject, earlier, later)
            # Nothing is known to order these, but two threads may still have boxes of their own.
            return earlier.kind.op == later.kind.op == "tmaStore" and self._never_meet(earlier, later, single)
        if earlier.is_shared or pair.way.is_running:
            return self._is_impossible(pair, single)
        # One proof for any two threads at any time spares one for each way between barriers.
        if pair.scope == _ANYWHERE:
            return self._never_meet(earlier, later, single)
        # Only the threads of one block agree on what they load.
        is_worth_trying = not self.refuter.is_by_data(earlier, later)
        return (is_worth_trying and self._never_meet(earlier, later, single, is_optional=True)) or self._is_impossible(
            pair, single
        )

    def _never_meet(self, one: Family, other: Family, single: set[Axis], *, is_optional: bool = False) -> bool:
        if (both := frozenset({one.likeness, other.likeness})) not in self._apart:
            pair = Pair(one, other, _ANYWHERE)
            self._apart[both] = (
                is_evident(self._subject, pair, single)
                or self._owners.are_apart(one, other, single)
                or self._is_impossible(pair, single, is_optional=is_optional)
            )
        return self._apart[both]

    def _is_impossible(self, pair: Pair, single: set[Axis], *, is_optional: bool = False) -> bool:
        subject = self._subject
        subject.solver.spend(_STEPS_FOR_RANGES * bool(pair.earlier.base.terms or pair.later.base.terms))
        if is_evident(subject, pair, single):
            return True
        if subject.solver.is_spent:
            return False
        counters = own_counters(subject, pair, single)
        without_products = Question(subject, pair, single, counters).small_part if counters else None
        if without_products is not None and subject.solver.rules_out(without_products):
            return True
        question = Question(subject, pair, single)
        subject.solver.spend(_STEPS_FOR_A_CONDITION * len(question.whole))
        small_part = question.small_part
        if small_part is not None and subject.solver.rules_out(small_part):
            return True
        flat = with_flat_ids(subject, pair, question)
        if flat is not None and subject.solver.rules_out(flat):
            return True
        if question.is_ruled_out_plainly():
            return True
        # Where another proof may follow, one costly failure is enough.
        if is_optional and self._was_too_hard:
            return False
        answer = subject.solver.solve(question.whole)
        self._was_too_hard |= answer == "too hard"
        return answer == "impossible"


def _are_atomic_together(pair: Pair) -> bool:
    kinds = pair.earlier.kind, pair.later.kind
    is_in_block = pair.scope.in_step is not None
    return all(kind.scope and (is_in_block or kind.scope != "block") for kind in kinds)
