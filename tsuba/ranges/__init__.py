"""The analysis of ranges. It tells what an integer of a kernel can be, in terms that the host can check at a launch.

Values       polynomials, algebra (the kinds of atom), launch (arguments, indices and `expects`)
The walk     survey comes first, then walker for statements and values for expressions. paths holds the conditions
Questions    search bounds a value, loops finds invariants with it, and alignment finds multiples
Answers      needs are conditions on the launch, witness finds a thread that goes wrong, and formulas writes them down
"""

from __future__ import annotations

from itertools import islice

from tsuba.ir import nodes as ir
from tsuba.ranges.algebra import Algebra
from tsuba.ranges.alignment import is_multiple
from tsuba.ranges.launch import Launch
from tsuba.ranges.needs import NOTHING, ON_DATA, Clause, Needs, together
from tsuba.ranges.paths import Path
from tsuba.ranges.polynomials import ONE, Limit, Poly, number
from tsuba.ranges.search import Search, congruence_of
from tsuba.ranges.survey import Survey
from tsuba.ranges.values import Values
from tsuba.ranges.walker import Walker
from tsuba.ranges.witness import Witness

__all__ = ["Analysis"]

_MOST_PREMISES, _MOST_STEPS_BACK = 4, 32


class Analysis:
    """Of a kernel in which no expression but a constant stands in two places: see `walk.copy`."""

    def __init__(self, kernel: ir.Kernel, *, elects_lane_zero: bool = False) -> None:
        self.algebra = Algebra()
        self.search = Search(self.algebra)
        self.survey = Survey(kernel.body)
        self.launch = launch = Launch(self.algebra, kernel)
        if elects_lane_zero:
            launch.ops["electOne"] = self.algebra.is_zero(launch.ops["laneId"])
        values = Values(self.search, launch, self.survey)
        for var, position in launch.positions.items():
            if (value := launch.argument(position)) is not None:
                values.variables[var] = value
            if var in kernel.lengths:
                values.variables[kernel.lengths[var]] = launch.length(position)
        self._start = Path()
        for condition in launch.expected:
            self._start = self.search.assume(self._start, condition, "given") or self._start
        walker = Walker(values)
        walker.run(kernel.body, self._start)
        self._found, self.sources, self.paths, self.loops = values.found, values.sources, walker.paths, walker.loops

    def reaches(self, expr: ir.Expr | ir.Effect) -> bool:
        return isinstance(expr, ir.Const) or expr in self._found

    def value(self, expr: ir.Expr | ir.Effect) -> Poly:
        return number(int(expr.value)) if isinstance(expr, ir.Const) else self._found[expr][0]

    def path(self, expr: ir.Expr | ir.Effect) -> Path:
        return self._start if isinstance(expr, ir.Const) else self._found[expr][1]

    def range(self, expr: ir.Expr) -> tuple[Limit, Limit]:
        """In any launch."""
        value, path = self.value(expr), self.path(expr)
        return -self.search.highest(-value, path), self.search.highest(value, path)

    def is_always_within(self, expr: ir.Expr, least: int, most: int) -> bool:
        margins = self.value(expr) - least, number(most) - self.value(expr)
        return all(self.search.at_least_zero(margin, self.path(expr)) == NOTHING for margin in margins)

    def holds(self, condition: Poly, path: Path) -> Needs | None:
        """What a launch must meet for the condition to hold there. None if only the kernel can tell."""
        needs = self._holds(condition, path)
        if not needs:
            return needs
        # A launch that never gets there needs nothing.
        steps = (step for step in islice(path.launch_steps(), _MOST_STEPS_BACK) if step.role == "branch")
        premises = [part for step in islice(steps, _MOST_PREMISES) for part in _launch_parts(step.condition)]
        excuses = frozenset(_as_margin(self.algebra.negation(premise)) for premise in premises)
        return frozenset(clause | excuses for clause in needs)

    def _holds(self, condition: Poly, path: Path) -> Needs | None:
        if not condition.terms:
            return NOTHING if condition.constant else None
        atom, denied = condition.atom, (ONE - condition).atom
        if atom and atom.kind == "all":
            return together(self._holds(part, path) for part in atom.operands)
        if atom and atom.kind == "ge":
            return self._at_least_zero(atom.operands[0], path)
        if self.search.is_at_least_zero(condition - 1, path):
            return NOTHING
        found: Needs | None = None
        if atom and atom.kind == "eq":
            zero, (value, modulus) = atom.operands[0], congruence_of(atom.operands[0])
            if zero.atom and value != zero and zero.atom.operands[1] == number(modulus):
                found = is_multiple(self.search, value, modulus, path)
            else:
                found = together(self._at_least_zero(side, path) for side in (zero, -zero))
        elif denied and denied.kind in ("eq", "all"):
            gap = denied.operands[0]
            signs = [self.algebra.at_least_zero(side - 1) for side in (gap, -gap)]
            ways = signs if denied.kind == "eq" else map(self.algebra.negation, denied.operands)
            found = min((needs for way in ways if (needs := self._holds(way, path)) is not None), key=len, default=None)
        is_by_sign = denied and denied.kind == "eq" and denied.operands[0].low >= 0 and found is not None
        if condition.is_launch and found != NOTHING and not is_by_sign:
            return frozenset({frozenset({condition - 1})})
        return found

    def _at_least_zero(self, value: Poly, path: Path) -> Needs | None:
        needs = self.search.at_least_zero(value, path)
        return None if needs is None or needs & ON_DATA else needs

    def either_holds(self, clause: Clause, condition: Poly) -> bool:
        """Whether every launch is proved to meet the one or the other."""
        failed = self.algebra.all(self.algebra.at_least_zero(-part - 1) for part in sorted(clause, key=repr))
        path = self.search.assume(self._start, failed, "given")
        return path is None or self._holds(condition, path) == NOTHING

    def witness(self, path: Path, raised: Poly) -> Witness:
        """Raises `UnknownError`."""
        return Witness(self.search, self.launch.indices, path, raised)


def _launch_parts(condition: Poly) -> list[Poly]:
    atom = condition.atom
    if condition.is_launch or not atom or atom.kind != "all":
        return [condition] if condition.is_launch else []
    return [found for part in atom.operands for found in _launch_parts(part)]


def _as_margin(condition: Poly) -> Poly:
    """A value that is at least 0 if the condition holds."""
    return condition.atom.operands[0] if condition.atom and condition.atom.kind == "ge" else condition - 1
