"""Takes indices with an annotation for their true values, and refuses the launches that are large enough to wrap them.

Until its first wrap, a thread computes the true values. So bounds on those show that there is no first wrap.
"""

from __future__ import annotations

from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.operators import LAZY
from tsuba.ir.types import I32, U32
from tsuba.manifest import LaunchCheck
from tsuba.races.checks import check_of
from tsuba.races.data import Data
from tsuba.races.exact import ExactThread
from tsuba.races.launches import value_in, with_facts
from tsuba.races.magnitudes import magnitude
from tsuba.races.orbits import leaves, tests_on
from tsuba.races.solver import Model
from tsuba.races.subject import Subject
from tsuba.races.threads import Common
from tsuba.ranges.needs import NOTHING
from tsuba.ranges.paths import Path
from tsuba.ranges.polynomials import FALSE, Atom, Poly, number
from tsuba.ranges.witness import UnknownError

_MOST_ANALYSES, _MOST_STEPS = 6, 24
_DIVISIONS = ("floor", "mod", "div", "rem")
_STARTS = (32, 32, 4), (5, 64, 3), (32, 32, 60_000), (1000, 32, 40)
"""Launches, by the size of each argument, of the block and of the grid along each axis."""
_NEARLY = 0.75
"""Where a check begins to refuse, some thread must have come this near to the wrap."""


class Unwrapped(NamedTuple):
    subject: Subject
    checks: list[tuple[LaunchCheck, str]]
    """Each with its cause. What is proved of the subject holds for the launches that pass them."""


def wrapping_steps(subject: Subject) -> set[int]:
    """The operations that may wrap a written array's index or its limit, by their places among all expressions."""
    families = [family for family in subject.accesses.families if family.root in subject.accesses.written]
    wraps = {atom for atom in subject.ingredients(*(family.base for family in families)) if atom.kind == "wrap"}
    paths = dict.fromkeys(member.path for family in families for member in family.members)
    for test in {test.atom for path in paths for test in tests_on(path)}:
        if test and test.kind == "ge" and not test.is_launch:
            wraps.update(atom for atom in test.operands[0].atoms if atom.kind == "wrap" and atom.is_launch)
    analysis = subject.analysis
    return {
        place
        for place, expr in enumerate(walk.all_expressions(subject.kernel.body) if wraps else ())
        if isinstance(expr, ir.Op) and expr.type in (I32, U32) and expr.op not in LAZY and analysis.reaches(expr)
        if analysis.value(expr).atom in wraps and not expr.exact
    }


def unwrapped(kernel: ir.Kernel, steps: set[int]) -> Unwrapped | None:
    """With as many of the steps as have a fair check. Each one that is taken may bring others to light."""
    unfair: set[int] = set()
    for _ in range(_MOST_ANALYSES):
        if not steps or len(steps) > _MOST_STEPS:
            break
        subject = Subject(kernel, steps)
        if more := wrapping_steps(subject) - unfair:
            steps = steps | more
            continue
        limits, expressions = _Limits(subject), list(walk.all_expressions(subject.kernel.body))
        failed = {place for place in sorted(steps) if not limits.add(expressions[place])}
        if not failed:
            return Unwrapped(subject, [*limits.checks.values()])
        steps, unfair = steps - failed, unfair | failed
    return None


class _Limits:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._analysis, self._algebra = subject, subject.analysis, subject.algebra
        self._data = Data(subject)
        self.checks: dict[tuple[Poly, ...], tuple[LaunchCheck, str]] = {}
        self._near_wraps: list[list[Poly]] = []
        """For each check: the conditions for a thread whose index is about to wrap."""
        self._fitting: list[tuple[Poly, Path, int]] = []
        """Values that are from 0 up to a number, wherever a path leads."""

    def add(self, step: ir.Expr) -> bool:
        """Gives whether the step now keeps its true value in every launch that passes."""
        analysis, algebra, of = self._analysis, self._algebra, ir.scalar_of(step)
        if not analysis.reaches(step):
            return True
        value, path = analysis.value(step), analysis.path(step)
        if not self._is_part_of_another(value, path, of.max):
            below, above = (
                analysis.holds(algebra.at_least_zero(side), path) for side in (value - of.min, -value + of.max)
            )
            if of.min == 0 and below != NOTHING:
                return False
            # Either bound is a proof. The first is closer, and the second asks nothing of the arguments' signs.
            conditions = []
            with suppress(UnknownError):
                conditions.append(algebra.at_least_zero(magnitude(algebra, value) - of.max - 1))
            if below is not None and above is not None:
                clauses = sorted((sorted(clause, key=repr) for clause in below | above), key=repr)
                fits = algebra.all(algebra.any(map(algebra.at_least_zero, clause)) for clause in clauses)
                conditions.append(algebra.negation(fits))
            choices = dict.fromkeys([tuple(conditions), *((alone,) for alone in conditions)])  # Both may be too long.
            if FALSE not in conditions and not any(self._refuse(step, choice) for choice in choices if choice):
                return False
        if value.low >= 0:
            self._fitting.append((value, path, of.max))
        return True

    def _is_part_of_another(self, value: Poly, path: Path, most: int) -> bool:
        """A copy, a quotient or a remainder of a number that fits needs no check of its own."""
        atom = value.atom
        if any(value == other and top <= most and place in path.steps() for other, place, top in self._fitting):
            return True
        if atom is None or atom.kind not in _DIVISIONS:
            return False
        stays_inside = min(part.low for part in atom.operands) >= 0 or (most == I32.max and atom.kind in ("div", "rem"))
        return stays_inside and self._is_part_of_another(atom.operands[0], path, most)

    def _refuse(self, step: ir.Expr, conditions: tuple[Poly, ...]) -> bool:
        subject, of, line = self._subject, ir.scalar_of(step), step.at.authors.line
        if conditions in self.checks:
            return True
        message = (
            f"In kernel `{subject.kernel.name}`, a launch this large may take an index on line {line} past {of.max}. "
            f"As it has the type `{of.name}` it would wrap, and two threads could reach one element. "
            "Leave out its annotation or its `as`, and write `*` for `<<`. It then keeps its true value."
        )
        check = check_of("race", conditions, step.at, lambda _: [message])
        if check is None or not self._is_fair(step, self._algebra.all(conditions)):
            return False
        self.checks[conditions] = check, f"if an index on line {line} is too large for its `{of.name}`"
        return True

    def _is_fair(self, step: ir.Expr, refuses: Poly) -> bool:
        """Whether it refuses only near a wrap. It is tried where that begins, as one number after another grows."""
        subject, algebra, path = self._subject, self._algebra, self._analysis.path(step)
        rounds = {test.round for test in path.steps()}
        loops = [loop for loop in self._analysis.loops.values() if loop.round in rounds]
        thread = ExactThread(Common(subject, None), loops, data=self._data)
        thread.fix(subject.skews)
        try:
            value = thread.value(self._analysis.value(step))
            is_near = algebra.at_least_zero(algebra.max(value, -value) - int(_NEARLY * ir.scalar_of(step).max))
            conditions = [is_near, *thread.conditions(path), *thread.facts]
        except UnknownError:
            return False
        cases = [conditions, *self._near_wraps]
        facts = [atom for atom in leaves(refuses, *chain.from_iterable(cases)) if atom.kind == "fact"]
        starts = [_launch(facts, *sizes) for sizes in _STARTS]
        if value_in(refuses, starts[0]):  # Such a number is meant to wrap, as a hash is.
            return False
        edges = (_edge(refuses, start, fact) for start in starts for fact in leaves(refuses))
        for edge in {tuple(edge.values()): edge for edge in edges if edge}.values():
            numbers = {fact: number(value) for fact, value in edge.items()}
            if all(isinstance(subject.solver.solve(with_facts(subject, case, numbers)), str) for case in cases):
                return False
        self._near_wraps.append(conditions)
        return True


def _launch(facts: list[Atom], size: int, block: int, grid: int) -> Model:
    sizes = {"block": block, "grid": grid}
    kinds = ((fact, fact.detail[0]) for fact in facts if isinstance(fact.detail, tuple))
    return {fact: int(min(max(sizes.get(kind, size), fact.low), fact.high)) for fact, kind in kinds}


def _edge(refuses: Poly, start: Model, fact: Atom) -> Model | None:
    """The launch with about the least value of the fact that is refused, if there is one."""
    low, high = max(start[fact], 1), int(fact.high)
    if value_in(refuses, start):
        return start
    if not value_in(refuses, start | {fact: high}):
        return None
    while high - low > max(1, low // 16):
        middle = max(int((low * high) ** 0.5), low + 1)
        low, high = (low, middle) if value_in(refuses, start | {fact: middle}) else (middle, high)
    return start | {fact: high}
