"""Refuses a launch with a second thread or block along an axis that a write ignores, as both would make that write."""

from __future__ import annotations

from tsuba.races.accesses import Access, Family
from tsuba.races.confirming import Confirming
from tsuba.races.data import Data
from tsuba.races.digits import substituted
from tsuba.races.exact import ExactThread
from tsuba.races.guesses import earliest
from tsuba.races.idle_axes import idle_axes
from tsuba.races.launches import all_hold
from tsuba.races.signals import Signals
from tsuba.races.subject import Axis, Subject
from tsuba.races.threads import START, Common, Thread, offset_in
from tsuba.races.witnesses import Party, Witness, place_of, settled
from tsuba.ranges.needs import NOTHING
from tsuba.ranges.polynomials import FALSE, TRUE, ZERO, Atom, Poly, number
from tsuba.ranges.witness import UnknownError

_MOST_TRIES, _MOST_WITNESSES, _FEW_MEMBERS, _STEPS_FOR_A_CONDITION = 3, 16, 4, 200


class Twins:
    def __init__(self, subject: Subject, signals: Signals, data: Data, confirming: Confirming) -> None:
        self._subject, self._signals, self._data, self._confirming = subject, signals, data, confirming
        self._ignored = {axis for axis in subject.axes if subject.ignores(axis)}
        self._idle = idle_axes(subject) if subject.kernel.grid else set()
        self.witnesses: list[Witness] = []
        self.single: dict[Family, set[Axis]] = {}
        """In a launch that passes and in which the family writes, these axes have one index."""
        # A write that every launch makes spares the replays for those that depend on data.
        for family in sorted(subject.accesses.families, key=self._is_up_to_data):
            is_plain = family.kind.writes and not family.kind.scope and not (family.is_shared and family.kind.doubt)
            subject.solver.spend(_STEPS_FOR_A_CONDITION * is_plain * sum(each.path.depth for each in family.members))
            axes = self._unused_axes(family) if is_plain and not subject.solver.is_spent else ()
            self.single[family] = set(axes) if axes and self._covers(family, axes) else set()

    def _is_up_to_data(self, family: Family) -> bool:
        return any(step.condition.is_data for step in family.path.steps() if step.role == "branch")

    def _unused_axes(self, family: Family) -> tuple[Axis, ...]:
        subject, last = self._subject, family.members[-1]
        tests = {step.condition for member in family.members for step in member.path.steps() if step.role == "branch"}
        sources = subject.sources(family.base, *(member.goes_there for member in family.members), *tests)
        has_data = family.kind.is_box or any(atom.kind in ("data", "lane") for atom in sources)
        return tuple(
            axis
            for axis in subject.axes
            if axis in self._ignored or not (has_data or axis.index in sources)
            # Blocks do not share shared memory, and a race in it that the source fixes is refused at once.
            if not family.is_shared or (not axis.is_of_grid and axis.size.terms and axis.number > 0)
            if not self._signals.may_order(family.first, last, not axis.is_of_grid)
            and (axis.size.terms or not has_data)
        )

    def _covers(self, family: Family, axes: tuple[Axis, ...]) -> bool:
        """Adds witnesses. Gives whether one of them holds in every launch in which the family writes."""
        subject, algebra = self._subject, self._subject.algebra
        if () in self._arrivals(axes):
            return True
        # The kernel's own `grid` gives a simpler check, so only a witness that comes cheaply is worth having.
        is_optional = self._idle.issuperset(axes)
        if is_optional and len(family.members) > _FEW_MEMBERS:
            return False
        try:
            found = [self._witness(member, axes, None) for member in family.members]
        except UnknownError:
            return False
        if all(is_first for _, is_first in found):
            weakest = _weakest([witness for witness, _ in found])
            return all(self._add(witness) for witness in weakest)
        if is_optional:
            return False
        witness, anyone = found[0][0], Thread(Common(subject, None), family.loops)
        _, limits, way = offset_in(family, anyone, START)
        arrives = [*limits, *way, *anyone.invariants(family.path), *anyone.facts, *subject.expected]
        for _ in range(_MOST_TRIES):
            self._add(witness)
            missed = [algebra.negation(algebra.all(conditions)) for conditions in self._arrivals(axes)]
            if isinstance(model := subject.solver.solve([*arrives, *missed]), str):
                return model == "impossible"
            # Some kernels take their rows from the last, which are still in the cache.
            last = {axis.index: axis.size - 1 for axis in subject.axes if axis.is_of_grid}
            choices = None, last, {atom: number(index) for atom, index in anyone.indices_in(model).items()}
            others = (self._witness(member, axes, chosen)[0] for chosen in choices for member in family.members)
            if (better := next((each for each in others if all_hold(each.conditions, model)), None)) is None:
                break
            witness = better
        return False

    def _arrivals(self, axes: tuple[Axis, ...]) -> list[tuple[Poly, ...]]:
        return [witness.conditions for witness in self.witnesses if set(witness.axes) >= set(axes)]

    def _add(self, witness: Witness) -> bool:
        known = self._arrivals(witness.axes)
        if FALSE in witness.conditions or any(_implies(witness.conditions, other) for other in known):
            return True
        if len(self.witnesses) == _MOST_WITNESSES or (witness.is_up_to_data and not self._may_happen(witness)):
            return False
        self.witnesses.append(witness)
        return True

    def _may_happen(self, witness: Witness) -> bool:
        """Only a write that a replay has made can fail the build. One that is out of its reach may refuse a launch."""
        happens = self._confirming.happens(witness)
        return witness.holds(self._subject.algebra) != TRUE if happens is None else happens

    def _witness(
        self, access: Access, axes: tuple[Axis, ...], indices: dict[Atom, Poly] | None
    ) -> tuple[Witness, bool]:
        """Its conditions are those for making the access. Also tells whether any thread that makes it would."""
        subject = self._subject
        thread = ExactThread(Common(subject, None), access.loops, data=self._data)
        thread.fix(axis.index for axis in axes)
        place_of(thread, {})
        conditions = [*thread.conditions(access.path), thread.value(access.goes_there)]
        if thread.loaded:
            raise UnknownError
        if indices is None:
            chosen = earliest(subject, conditions, thread.free)
        else:
            chosen = {atom: indices.get(meant, ZERO) for atom, meant in thread.free.items()}
        found = settled(subject, [*conditions, *thread.facts], thread.free, chosen)
        is_first = all(value == ZERO for value in chosen.values()) and all(
            holds.is_launch or _only_falls(holds) or substituted(subject, holds, chosen) == TRUE for holds in conditions
        )
        is_first &= all(loop.can_skip_rounds and thread.skips_rounds(loop) for loop in access.loops) or not found
        is_first &= not found or not self._may_wrap_into(access)
        party = Party(access, place_of(thread, chosen))
        return Witness(found, party, party, None, axes, thread.has_chosen), is_first

    def _may_wrap_into(self, access: Access) -> bool:
        """Whether a counter that wraps could pass a test inside its loop that it failed in the first round."""
        for loop in access.loops:
            wrapping = {head.atom for head in loop.heads if head.linear and head.linear_needs != NOTHING}
            steps = (step for step in access.path.steps(loop.entry) if step.role == "branch")
            tests = (step.condition for step in steps if step.condition != loop.test)
            if wrapping and not wrapping.isdisjoint(self._subject.sources(*tests)):
                return True
        return False


def _only_falls(condition: Poly) -> bool:
    """Whether it is a test from above, such as `i < n`, which the first thread passes if any does."""
    atom = condition.atom
    if atom is None or atom.kind != "ge":
        return False
    varying = atom.operands[0].by_launch()[0]
    is_plain = all(part.low >= 0 and (part.is_launch or not part.operands) for part in varying.atoms)
    return is_plain and all(factor < 0 for factor in varying.terms.values())


def _implies(conditions: tuple[Poly, ...], others: tuple[Poly, ...]) -> bool:
    def follows(holds: Poly, given: Poly) -> bool:
        atom, known = holds.atom, given.atom
        if atom and known and atom.kind == known.kind == "ge":
            return (atom.operands[0] - known.operands[0]).low >= 0
        return holds == given

    return all(any(follows(holds, given) for given in conditions) for holds in others)


def _weakest(witnesses: list[Witness]) -> list[Witness]:
    kept: list[Witness] = []
    for witness in witnesses:
        if not any(_implies(witness.conditions, other.conditions) for other in kept):
            kept = [*(other for other in kept if not _implies(other.conditions, witness.conditions)), witness]
    return kept
