"""Looks for faults in shared memory by replaying launches: those that the solver suggests, and a few small ones."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tsuba.ir import nodes as ir
from tsuba.races.accesses import Access, is_signal
from tsuba.races.data import Choice, Data
from tsuba.races.digits import substituted
from tsuba.races.faults import leaves_an_array
from tsuba.races.launches import (
    Shape,
    launch_of,
    other_shapes,
    reshaped,
    scalars_in,
    small_model,
    usual_blocks,
    usual_shapes,
    value_in,
)
from tsuba.races.orbits import conjuncts
from tsuba.races.pairs import Pair, Question
from tsuba.races.replay import Findings, Replayer, Run, Triple, Use
from tsuba.races.replay.machine import COPIES
from tsuba.races.replay.translation import orders
from tsuba.races.solver import Model
from tsuba.races.subject import Subject
from tsuba.ranges.polynomials import TRUE, ZERO, Atom, Poly, number

_MOST_LEADS = 4
_SIZES, _SIZES_IF_PROVED = (64, 1024, 4), (64, 4)
_WORK, _WORK_IF_PROVED, _WORK_FOR_A_LEAD = 130_000, 70_000, 500_000


class Finding(NamedTuple):
    """A race, a read of what nobody has written, or a wait that never ends. A race with a block's end has one use."""

    code: str
    uses: tuple[Use, ...]
    launch: Model
    is_too_early: bool = False
    is_up_to_data: bool = False


class Refusal(NamedTuple):
    """Of the launches for which the conditions hold."""

    finding: Finding
    conditions: list[Poly]


class Trials:
    def __init__(self, subject: Subject, data: Data, replayer: Replayer) -> None:
        self._subject, self._data, self._replayer = subject, data, replayer
        self._has_signals = any(map(is_signal, subject.effects))
        self._leads = 0
        self._before_faults: list[Finding | None] = []
        self._has_faulted = self._has_ended = False
        self._has_visits = bool(subject.kernel.cluster) or not subject.ops.isdisjoint(COPIES)
        self.found: Finding | None = None
        """One that fails the build. If the spec has no block, blocks of every usual size have one."""
        self.refusals: list[Refusal] = []

    def follow(self, pair: Pair, question: Question) -> bool:
        """Replays the launch in which the solver says that these two may meet. Gives whether there is a race."""
        subject, one = self._subject, question.threads[0]
        if self._leads >= _MOST_LEADS or all(subject.is_data(family.base) for family in pair[:2]):
            return False
        if (model := small_model(subject, [*question.whole, *usual_blocks(subject)[0]])) is None:
            self._leads += _MOST_LEADS // 2  # A question that is too hard takes far longer than a replay.
            return False
        self._leads += 1
        along = {axis.number: one.indices_in(model).get(axis.index, 0) for axis in subject.axes if axis.is_of_grid}
        block, findings = (along.get(0, 0), along.get(1, 0), along.get(2, 0)), []
        facts = {atom: value for atom, value in model.items() if atom.kind == "fact"}
        for launch in (reshaped(subject, facts, shape) for shape in usual_shapes(subject)):
            if (
                launch is None
                or (finding := self._try(Run(launch, _WORK_FOR_A_LEAD, [block]), is_thorough=True)) is None
            ):
                return False
            findings.append(finding)
        self.found = findings[0]
        return True

    def try_small_launches(self, *, is_proved: bool) -> None:
        """A kernel that is proved free of races may still read what nobody has written."""
        subject = self._subject
        for size in () if not subject.kernel.shared else _SIZES_IF_PROVED if is_proved else _SIZES:
            self._has_faulted = False
            findings = [self._try_shape(size, shape, is_proved) for shape in usual_shapes(subject)]
            if all(findings):
                self.found = findings[0]
                return
            if any(findings) and not self.refusals:
                findings += (self._try_shape(size, shape, is_proved) for shape in other_shapes(subject))
                self.refusals = [refusal for each in findings if each and (refusal := self._widened(each))]
            if is_proved and not self._has_faulted and (self._has_ended or not self._has_visits):
                return
        # A launch that faults is no witness, unless all do, and all race before that.
        if self._before_faults and all(self._before_faults):
            self.found = self._before_faults[0]

    def _try_shape(self, size: int, shape: Shape, is_proved: bool) -> Finding | None:
        if (launch := launch_of(self._subject, size, shape)) is None:
            return None
        return self._try(Run(launch, _WORK_IF_PROVED if is_proved else _WORK), is_thorough=not is_proved)

    def _try(self, run: Run, *, is_thorough: bool) -> Finding | None:
        found, faults = None, False
        for findings, choice in self._replays(run, is_thorough):
            finding = self._finding(findings, run.launch, choice)
            if choice is None:
                faults |= findings.has_faulted or (finding is not None and leaves_an_array(self._subject, run.launch))
                found, self._has_ended = found or finding, findings.is_whole
            if findings.race and (faults or not findings.has_faulted):
                found = finding
                break
        faults = faults and not (found and self._is_in_every_launch(found))
        self._has_faulted |= faults
        self._before_faults.append(found if faults and found and found.code == "race" else None)
        return None if faults else found

    def _replays(self, run: Run, is_thorough: bool) -> Iterator[tuple[Findings, Choice | None]]:
        subject, shared = self._subject, self._subject.kernel.shared

        def counts(one: Access, other: Access) -> bool:
            return isinstance(one.root, ir.Allocation)

        def counts_with_data(one: Access, other: Access) -> bool:
            return counts(one, other) and not (subject.is_data(one.offset) and subject.is_data(other.offset))

        yield (findings := self._replayer.run(run, shared, counts)), None
        if is_thorough and self._has_signals:
            yield self._replayer.run(run._replace(turns="last ahead"), shared, counts), None
            yield self._replayer.run(run._replace(turns="first ahead"), shared, counts), None
        if is_thorough and findings.has_met_unknown:
            for choice in self._data.choices(scalars_in(run.launch)):
                yield self._replayer.run(run._replace(choice=choice), shared, counts_with_data), choice

    def _finding(self, findings: Findings, launch: Model, choice: Choice | None) -> Finding | None:
        if race := findings.race:
            return Finding("race", race[:2], launch, race.is_too_early, choice is not None)
        if findings.unwritten and not self._is_a_dry_run(findings.unwritten.access):
            return Finding("uninitialized", (findings.unwritten,), launch)
        if findings.too_late:
            return Finding("race", (findings.too_late,), launch)
        stuck = (use for use in findings.stuck if not self._is_arrived_at(use.access))
        return next((Finding("deadlock", (use,), launch) for use in stuck), None)

    def _is_a_dry_run(self, read: Access) -> bool:
        """One measures the tensor cores and the copy engine on tiles that nothing ever fills."""
        return read.kind.queue is not None and read.root not in self._subject.accesses.written

    def _is_arrived_at(self, barrier: Access) -> bool:
        """Any other wait may be stuck only for scalars that no real launch has."""
        subject = self._subject
        arrivals = (effect for effect in subject.effects if effect.op == "mbarrierArrive")
        return any(barrier.root in subject.places.found[effect.args[0]].roots for effect in arrivals)

    # Other launches

    def _is_in_every_launch(self, finding: Finding) -> bool:
        """Then it does not matter whether this one goes on to fault."""
        refusal = self._widened(finding) if self._subject.kernel.block else None
        return refusal is not None and all(holds == TRUE for holds in refusal.conditions)

    def _widened(self, finding: Finding) -> Refusal | None:
        """To the launches with its block in which all that led to it goes the same way."""
        subject, uses = self._subject, finding.uses
        accesses = [use.access for use in uses]
        if finding.code == "uninitialized":
            families = (family for family in subject.accesses.families if family.root is accesses[0].root)
            accesses += [access for family in families if family.kind.writes for access in family.members]
        paths = [subject.analysis.path(effect) for effect in subject.effects if orders(effect)]
        paths += [access.path for access in accesses[len(uses) :]]
        ways = [*((use.access.path, use) for use in uses), *((path, None) for path in paths)]
        values = [value for access in accesses for value in (access.offset, access.goes_there, access.is_inside)]
        values += (subject.launch.ops[f"blockDim{axis}"] for axis in "XYZ")
        conditions = []
        for path, use in ways:
            place = self._place(use.thread.index if use else None)
            for test in (part for step in path.steps() if step.role == "branch" for part in conjuncts(step.condition)):
                if not subject.is_data(test) and (there := substituted(subject, test, place)).is_launch:
                    conditions.append(there if value_in(there, finding.launch) else subject.algebra.negation(there))
                else:
                    values.append(test)
        if subject.is_data(*values) or self._has_signals:
            return None
        facts = (atom.poly for atom in sorted(subject.sources(*values)) if atom.kind == "fact")
        fixed = [subject.algebra.is_zero(fact - value_in(fact, finding.launch)) for fact in facts]
        return Refusal(finding, [*fixed, *conditions])

    def _place(self, thread: Triple | None) -> dict[Atom, Poly]:
        """In the first block."""
        return {
            axis.index: ZERO if axis.is_of_grid else number(thread[axis.number]) if thread else axis.index.poly
            for axis in self._subject.axes
        }
