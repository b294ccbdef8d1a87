"""Looks for a witness where there is no proof: one that fails the build, or those that refuse launches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import combinations_with_replacement, islice, product
from typing import NamedTuple

from tsuba.diagnostics import Diagnostic
from tsuba.ir import nodes as ir
from tsuba.ir.access import Root
from tsuba.manifest import LaunchCheck
from tsuba.races import report
from tsuba.races.accesses import Access, Family, is_writable
from tsuba.races.confirming import Confirming
from tsuba.races.data import Data
from tsuba.races.digits import has_own_addresses
from tsuba.races.launches import model_among, neighbours, probes, reshaped, small_model
from tsuba.races.overlaps import Overlaps
from tsuba.races.pairs import Pair, Question, Scope
from tsuba.races.probing import Probing, in_turns
from tsuba.races.replay import Replayer
from tsuba.races.replay.translation import orders
from tsuba.races.signals import Signals
from tsuba.races.solver import Model
from tsuba.races.subject import Axis, Subject
from tsuba.races.trials import Trials
from tsuba.races.twins import Twins
from tsuba.races.unwritten import unwritten_read
from tsuba.races.witnesses import Encounter, Witness, encounters
from tsuba.ranges.polynomials import TRUE, Poly

_MOST_WITNESSES_FOR_A_PAIR, _MOST_WITNESSES, _MOST_PROBED, _MOST_PAIRS = 6, 24, 10, 64
_STEPS_FOR_A_GUESS, _GUESSES = 1_500, 700
TOO_LARGE = "the kernel is too large to follow"
_BY_DATA = "an index depends on data"


class Doubt(NamedTuple):
    earlier: Access
    later: Access
    reason: str


class Refuter:
    def __init__(self, subject: Subject, groups: dict[ir.Effect, int]) -> None:
        self._subject, self._signals, self._data = subject, Signals(subject, groups), Data(subject)
        replayer = Replayer(subject, self._data)
        self._trials = Trials(subject, self._data, replayer)
        self._confirming = Confirming(subject, self._data, replayer)
        self._twins = Twins(subject, self._signals, self._data, self._confirming)
        self._overlaps = Overlaps(subject, self._confirming)
        self._witnesses: list[Witness] = []
        self._open: list[Pair] = []
        """Some launches have neither a proof nor a witness for these."""
        self.assumed_apart: dict[frozenset[Root], None] = {}
        """The pairs of array arguments that are not proved sound as one buffer."""

    @property
    def replayed(self) -> bool:
        return self._trials.found is not None

    @property
    def has_found(self) -> bool:
        """Whether the build fails already."""
        return bool(self.replayed or self._certain())

    def _certain(self) -> Witness | None:
        witnesses = (*self._twins.witnesses, *self._witnesses)
        return next((each for each in witnesses if each.holds(self._subject.algebra) == TRUE), None)

    # Once the prover has ended

    def error(self, doubts: list[Doubt], *, only_global: bool) -> Diagnostic | None:
        subject, trials = self._subject, self._trials
        has_given_up = any(doubt.reason == TOO_LARGE for doubt in doubts)
        if not (self.has_found or only_global):
            is_shared = (isinstance(access.root, ir.Allocation) for doubt in doubts for access in doubt[:2])
            trials.try_small_launches(is_proved=not (has_given_up or any(is_shared)))
        if trials.found:
            return report.of_finding(subject, trials.found)
        if doubts and not self.has_found:
            self._probe([*self._open, *(self._between_blocks() if has_given_up else ())])
        if certain := self._certain():
            return report.of_witness(subject, certain)
        with subject.solver.briefly():
            read = None if only_global else unwritten_read(subject, self._signals)
        return read and report.of_unwritten(subject, read)

    def launch_checks(self, doubts: list[Doubt]) -> list[tuple[LaunchCheck, str]]:
        """Each with its cause. Adds to the doubts what no check can cover."""
        subject, checks = self._subject, []
        witnesses = [*self._twins.witnesses, *self._witnesses]
        if self._overlaps:
            witnesses += self._overlaps.witnesses(self._encounters, self._probes[::2], witnesses)
        for witness in witnesses:
            earlier, later = witness.earlier.access, witness.later.access
            if check := report.check_of_witness(subject, witness):
                checks.append((check, report.cause_of(subject, witness)))
            elif earlier.root is later.root:
                doubts.append(Doubt(earlier, later, "the launches that race take too long to describe"))
        refusals = (report.check_of_refusal(subject, refusal) for refusal in self._trials.refusals)
        return [*checks, *((check, "with some shapes of the block") for check in refusals if check)]

    @cached_property
    def _probes(self) -> list[Model]:
        return probes(self._subject)

    @cached_property
    def _probing(self) -> Probing:
        probing = Probing(self._subject, self._confirming, self._probes, _GUESSES)
        probing.exclude(self._twins.witnesses)
        return probing

    def _probe(self, pairs: list[Pair]) -> None:
        if pairs:
            self._witnesses += self._probing.choose(self._encounters(pairs), _MOST_PROBED)

    def _between_blocks(self) -> Iterator[Pair]:
        """Those that the prover may not have got to."""
        families = [each for each in self._subject.accesses.families if not each.is_shared and is_writable(each.root)]
        scope = Scope(are_in_other_blocks=any(map(orders, self._subject.effects)))
        for earlier, later in combinations_with_replacement(families[:_MOST_PAIRS], 2):
            if earlier.root is later.root and (earlier.kind.writes or later.kind.writes):
                yield Pair(earlier, later, scope)

    def _encounters(self, pairs: Iterable[Pair]) -> Iterator[Encounter]:
        return in_turns(map(self._encounters_of, islice(pairs, _MOST_PAIRS)))

    def _encounters_of(self, pair: Pair) -> Iterator[Encounter]:
        earlier, later = pair.earlier, pair.later
        if earlier.kind.doubt or later.kind.doubt:
            return
        if earlier.kind.scope and later.kind.scope:
            if "block" not in (earlier.kind.scope, later.kind.scope) or pair.scope.in_step is not None:
                return
            pair = pair._replace(scope=Scope(are_in_other_blocks=True))
        is_ordered = self._may_be_ordered(pair)
        # A replay of one launch speaks for the others only if the signals act alike in all.
        if is_ordered and (earlier.epoch != later.epoch or pair.way.frame) and not self._signals.are_fixed:
            if pair.scope == Scope():  # The signals of a warp or a block order no other block.
                yield from self._encounters_of(pair._replace(scope=Scope(are_in_other_blocks=True)))
            return
        for encounter in encounters(self._subject, pair, self.single_axes(pair), self._data):
            encounter.may_be_ordered = is_ordered
            if _may_choose(self._subject, encounter):
                yield encounter

    # For each pair

    def single_axes(self, pair: Pair) -> set[Axis]:
        return self._twins.single[pair.earlier] | self._twins.single[pair.later]

    def is_by_data(self, one: Family, other: Family) -> bool:
        return self._data.decides(one.base) and self._data.decides(other.base)

    def can_witness(self, pair: Pair) -> bool:
        """Whether it is worth a look. A kernel's signals need not order this pair."""
        return not (pair.earlier.kind.doubt or pair.later.kind.doubt) and not (
            pair.earlier.is_shared and self._may_be_ordered(pair)
        )

    def _may_be_ordered(self, pair: Pair) -> bool:
        ends = product(*((family.first, family.members[-1]) for family in pair[:2]))
        return any(self._signals.may_order(one, other, not pair.scope.are_in_other_blocks) for one, other in ends)

    def test_overlap(self, pair: Pair, single: set[Axis], can_witness: bool) -> None:
        subject, earlier, later = self._subject, pair.earlier, pair.later
        is_alike = (earlier.base, earlier.loops) == (later.base, later.loops) and not pair.way.is_running
        is_sound = is_alike and not (subject.view(earlier.root) or subject.view(later.root))
        is_sound = is_sound and has_own_addresses(subject, pair, single)
        if not is_sound:
            self.assumed_apart[frozenset({earlier.root, later.root})] = None
        if can_witness:
            self._overlaps.add(pair, is_sound_in_place=is_sound)

    def is_covered(self, pair: Pair, single: set[Axis]) -> bool:
        """Whether the witnesses for such addresses leave no launch that races. That spares a vain proof."""
        earlier, later = pair.earlier, pair.later
        places = {(each.earlier.access.root, each.earlier.access.offset.key) for each in self._witnesses}
        if earlier.is_shared or earlier.base != later.base or (earlier.root, earlier.base.key) not in places:
            return False
        return Question(self._subject, pair, single).is_ruled_out_plainly(self._passes())

    def _passes(self) -> list[Poly]:
        """What holds of a launch that no witness refuses."""
        algebra = self._subject.algebra
        return [algebra.negation(each.holds(algebra)) for each in (*self._twins.witnesses, *self._witnesses)]

    def look_for_witness(self, pair: Pair, single: set[Axis], can_witness: bool) -> str | None:
        """Gives the reason if some launches are left with neither a proof nor a witness."""
        reason = self._cover(pair, single, can_witness)
        if reason and (not pair.earlier.is_shared or not self._subject.kernel.block):
            self._open.append(pair)
        return reason

    def _cover(self, pair: Pair, single: set[Axis], can_witness: bool) -> str | None:
        subject = self._subject
        if subject.solver.is_spent:
            return TOO_LARGE
        if not can_witness or self._may_be_ordered(pair) or (pair.earlier.kind.scope and pair.later.kind.scope):
            if self.is_by_data(pair.earlier, pair.later):
                return _BY_DATA
            return "atomics, fences or barriers that Tsuba does not follow may order them"
        question = Question(subject, pair, single)
        if pair.earlier.is_shared and self._trials.follow(pair, question):
            return None
        before = len(self._witnesses)
        is_for_launch = not pair.earlier.is_shared or not subject.kernel.block
        if is_for_launch and not self._open and self._refuse(pair, question, single):
            return None
        if subject.is_data(pair.earlier.base, pair.later.base):
            return _BY_DATA
        tests = (step.condition for family in pair[:2] for step in family.first.path.steps())
        if subject.is_data(*tests):
            return "it depends on data whether they happen"
        if subject.may_wrap(pair.earlier.base, pair.later.base):
            return "an index may wrap in a very large launch, because of an annotation, an `as` or a shift"
        if len(self._witnesses) > before:
            return "only some of the launches that race are refused; a `block` and an `expects` may rule out the rest"
        return "Tsuba found neither a proof nor a launch that races"

    def _next_door(self, pair: Pair) -> Iterator[Encounter]:
        """Where a thread writes several rows, two that are neighbours meet in the most launches."""
        own = pair.earlier
        if own is pair.later and not (pair.way.steps or pair.way.frame):
            kin = own.root, own.kind, own.epoch, own.loops
            families = self._subject.accesses.families
            for other in [each for each in families if (each.root, each.kind, each.epoch, each.loops) == kin][1:2]:
                if not self._may_be_ordered(pair := pair._replace(later=other)):
                    yield from islice(encounters(self._subject, pair, self.single_axes(pair)), 1)

    def _to_try(self, pair: Pair) -> list[Model]:
        """Only the longest grids make a thread's index wrap."""
        subject, length = self._subject, self._subject.launch.ops["gridDimX"].atom
        if subject.has_open_warps:
            others = (reshaped(subject, self._probes[-1], shape) for shape in ((32, 2, 1), (32, 1, 2)) if self._probes)
            return [*(launch | {length: 2} for launch in others if launch and length), *self._probes]
        if length is None or not self._subject.may_wrap(pair.earlier.base, pair.later.base):
            return self._probes
        return [*(launch | {length: int(length.high)} for launch in self._probes[:1]), *self._probes]

    def _refuse(self, pair: Pair, question: Question, single: set[Axis]) -> bool:
        """Adds witnesses until no launch is left that races. Gives whether it got there."""
        subject = self._subject
        made: list[Encounter] = []
        guesses: list[Witness] = []
        model: Model = {}
        was_hard = False
        for count in range(_MOST_WITNESSES_FOR_A_PAIR + 1):
            passes = self._passes()
            if self._witnesses and question.is_ruled_out_plainly(passes):
                return True
            conditions = [*question.whole, *passes]
            among = partial(model_among, subject, conditions, [*neighbours(model), *self._to_try(pair)])
            # A question that was too hard once is likely to be so again, and given launches are much quicker.
            if was_hard and (sampled := among()):
                model = sampled
            elif (answer := subject.solver.solve(conditions)) == "impossible":
                return True
            elif not isinstance(answer, str):
                model = small_model(subject, conditions) or answer
            elif was_hard or not (model := among() or {}):
                break
            else:
                was_hard = True
            if count == _MOST_WITNESSES_FOR_A_PAIR or len(self._witnesses) == _MOST_WITNESSES:
                break
            if not made:
                made = list(encounters(subject, pair, single))
                guesses = [witness for each in (*made, *self._next_door(pair)) for witness in each.witnesses()]
                subject.solver.spend(_STEPS_FOR_A_GUESS * len(guesses))
            indices = [thread.indices_in(model) for thread in question.threads]
            near = [witness for each in made for witness in each.witnesses_near(indices)]
            witness = self._probing.best_for(model, [*guesses, *near])
            if witness is None or report.check_of_witness(subject, witness) is None:
                break
            self._witnesses.append(witness)
            self._probing.exclude([witness])
        return False


def _may_choose(subject: Subject, encounter: Encounter) -> bool:
    """Whether its data is not chosen too freely. Real data often keeps a promise, such as that ids differ."""
    one, other = encounter.accesses
    by_data = [subject.is_data(access.offset) for access in encounter.accesses]
    if one.root is not other.root:
        return not all(by_data)
    if any(by_data):  # Only for a barrier that is missing.
        return not all(by_data) and encounter.pair.scope.in_step is not None
    is_counter = one.offset == other.offset and one.offset.is_launch and one.kind.writes != other.kind.writes
    return is_counter or not all(thread.has_chosen for thread in encounter.threads)
