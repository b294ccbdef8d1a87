"""Which alternatives each union can still be, at the place that a walk has reached.

It looks at the IR of a test, and not at its syntax. An alternative is ruled out of a branch if, with that tag, the test
could not lead there. So it follows a test through names and inlined functions, and a kernel with no union pays nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from tsuba.check.elaborate.inference import Inference
from tsuba.check.elaborate.readings import Readings
from tsuba.check.elaborate.values import Variant
from tsuba.ir import nodes as ir
from tsuba.ir.fold import fold
from tsuba.ir.operators import COMPARISONS
from tsuba.ir.types import Scalar

_FOLLOWED = frozenset({*COMPARISONS, "not", "and", "or", "select", "convert"})
_MOST_FOLLOWED = 2_000
_BOTH = frozenset({False, True})

_Outcomes = frozenset[ir.Number] | None
"""The values that an expression may have. None stands for any."""


@dataclass(slots=True, eq=False)
class _Tag:
    """One run-time value of a tag. A variable has a new one after each assignment."""

    numbers: frozenset[int]


class Known(NamedTuple):
    """What holds at one place. Neither table is ever changed."""

    narrowed: Mapping[_Tag, frozenset[int]]
    held: Mapping[Variant, _Tag]

    def numbers(self, tag: _Tag) -> frozenset[int]:
        return self.narrowed.get(tag, tag.numbers)


class Narrowing:
    def __init__(self, inference: Inference, readings: Readings) -> None:
        self.known = Known({}, {})
        self.loops: list[Hashable] = []
        """The run-time loops that are open."""
        self._inference, self._readings = inference, readings
        self._tags: dict[ir.Var, _Tag] = {}
        self._named: dict[Hashable, _Tag] = {}
        self._definitions: dict[ir.Var, ir.Expr] = {}

    @property
    def has_unions(self) -> bool:
        return bool(self._tags)

    # Tags

    def add_tag(self, var: ir.Var, numbers: Iterable[int], name: Hashable = None) -> None:
        """Variables that are given one `name` have one value."""
        tag = _Tag(frozenset(numbers))
        self._tags[var] = tag if name is None else self._named.setdefault(name, tag)

    def define(self, var: ir.Var, value: ir.Expr) -> None:
        """Says what a variable equals that the arms of a branch set."""
        self._definitions[var] = value

    def read(self, variant: Variant, into: ir.Var) -> None:
        if variant not in self.known.held:
            self._hold(variant, _Tag(frozenset(variant.options)))
        self._tags[into] = self.known.held[variant]

    def assign(self, variant: Variant, tag: ir.Expr, numbers: Iterable[int]) -> None:
        for loop in self.loops[variant.loops :]:
            self._inference.learn("reassigned", self._inference.site(variant.site, loop))
        given = self._tags.get(tag.var) if isinstance(tag, ir.Read) else None
        if given is None or not self.known.numbers(given) <= frozenset(numbers):
            given = _Tag(frozenset(numbers))
        self._hold(variant, given)

    def _hold(self, variant: Variant, tag: _Tag) -> None:
        self.known = self.known._replace(held={**self.known.held, variant: tag})

    # Paths

    @contextmanager
    def repeating(self, loop: Hashable) -> Iterator[None]:
        """Around a run-time loop. It leaves what holds in every round, and so also after the last."""
        if self.known.held:
            site, knows = self._inference.site, self._inference.knows
            held = self.known.held.items()
            kept = {variant: tag for variant, tag in held if not knows("reassigned", site(variant.site, loop))}
            self.known = self.known._replace(held=kept)
        always = self.known
        self.loops.append(loop)
        try:
            yield
        finally:
            self.loops.pop()
            self.known = always

    def meet(self, paths: Sequence[Known]) -> None:
        """Control goes on from any of these. With none, it does not go on."""
        for index, path in enumerate(paths):
            self.known = path if index == 0 or path is self.known else _common(self.known, path)

    def split(self, test: ir.Expr) -> tuple[ir.Expr, Known, Known]:
        """The test, or a constant if the tags decide it; then what holds if it is true, and if it is false."""
        if not self._tags or isinstance(test, ir.Const):
            return test, self.known, self.known
        if_true, if_false = self.where(test, bool), self.where(test, lambda value: not value)
        if if_true is None or if_false is None:
            return ir.Const(test.type, test.at, if_true is not None), self.known, self.known
        return test, if_true, if_false

    def where(self, expr: ir.Expr, accepts: Callable[[ir.Number], bool]) -> Known | None:
        """What holds where the expression has a value that is accepted. None if it cannot have one."""
        narrowed = {}
        for tag, cases in self._by_tag(expr):
            kept = frozenset(number for number, found in cases.items() if found is None or any(map(accepts, found)))
            if not kept:
                return None
            if len(kept) < len(cases):
                narrowed[tag] = kept
        return self.known._replace(narrowed={**self.known.narrowed, **narrowed}) if narrowed else self.known

    def possible(self, tag: ir.Expr, numbers: Iterable[int]) -> list[int]:
        """Those of the numbers that the tag can be here."""
        kept = list(numbers)
        for _, cases in self._by_tag(tag):
            if None not in cases.values():
                kept = [number for number in kept if any(number in (found or ()) for found in cases.values())]
        return kept

    # Evaluation

    def _by_tag(self, expr: ir.Expr) -> Iterator[tuple[_Tag, dict[int, _Outcomes]]]:
        """For each tag that the expression depends on: its outcomes, for each number that the tag can be."""
        if not self._tags:
            return
        tags: dict[_Tag, None] = {}
        followed: dict[ir.Var, ir.Expr] = {}
        pending = [expr]
        for part in pending:
            if isinstance(part, ir.Op) and part.op in _FOLLOWED:
                pending += part.args
            elif isinstance(part, ir.Read) and part.var not in followed:
                if part.var in self._tags:
                    tags[self._tags[part.var]] = None
                definition = self._definitions.get(part.var) or self._readings.definition(part.var)
                if definition and len(pending) < _MOST_FOLLOWED:
                    followed[part.var] = definition
                    pending.append(definition)
        for tag in tags:
            numbers = sorted(self.known.numbers(tag))
            yield tag, {number: _Case(self.known, self._tags, followed, tag, number).of(expr) for number in numbers}


class _Case:
    """Evaluates expressions as far as one tag's number decides them."""

    def __init__(
        self, known: Known, tags: Mapping[ir.Var, _Tag], followed: Mapping[ir.Var, ir.Expr], tag: _Tag, number: int
    ) -> None:
        self._known, self._tags, self._followed, self._tag, self._number = known, tags, followed, tag, number
        self._found: dict[ir.Var, _Outcomes] = {}

    def of(self, expr: ir.Expr) -> _Outcomes:
        if not isinstance(expr.type, Scalar) or expr.type.is_float:
            return None
        if isinstance(expr, ir.Const):
            return frozenset({expr.value})
        if isinstance(expr, ir.Read):
            if expr.var not in self._found:
                self._found[expr.var] = self._of_variable(expr.var)
            return self._found[expr.var]
        return self._of_operation(expr) if isinstance(expr, ir.Op) and expr.op in _FOLLOWED else None

    def _of_variable(self, var: ir.Var) -> _Outcomes:
        tag = self._tags.get(var)
        if tag is self._tag:
            return frozenset({self._number})
        found = self.of(self._followed[var]) if var in self._followed else None
        if tag is None:
            return found
        return self._known.numbers(tag) if found is None else found & self._known.numbers(tag)

    def _of_operation(self, expr: ir.Op) -> _Outcomes:
        first = self.of(expr.args[0])
        if expr.op in ("select", "and", "or"):
            found: frozenset[ir.Number] = frozenset()
            for truth in _BOTH if first is None else first:
                if expr.op == "select":
                    side = self.of(expr.args[1 if truth else 2])
                else:
                    side = self.of(expr.args[1]) if truth == (expr.op == "and") else frozenset({truth})
                if side is None:
                    return None
                found |= side
            return found
        second = self.of(expr.args[1]) if len(expr.args) > 1 else frozenset({0})
        if first is None or second is None:
            return None
        of, to, count = ir.scalar_of(expr.args[0]), ir.scalar_of(expr), len(expr.args)
        results = [fold(expr.op, (left, right)[:count], of, to) for left in first for right in second]
        return None if None in results else frozenset(result for result in results if result is not None)


def _common(one: Known, other: Known) -> Known:
    narrowed = {tag: numbers | other.narrowed[tag] for tag, numbers in one.narrowed.items() if tag in other.narrowed}
    held = {}
    for variant, tag in one.held.items():
        if theirs := other.held.get(variant):
            held[variant] = tag if tag is theirs else _Tag(one.numbers(tag) | other.numbers(theirs))
    return Known({tag: numbers for tag, numbers in narrowed.items() if numbers != tag.numbers}, held)
