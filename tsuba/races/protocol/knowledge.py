"""What a thread knows at a place: the values of some atoms, and the outcomes of its comparisons with sizes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from tsuba.races.protocol.counters import Counters
from tsuba.races.protocol.outline import NewRound, is_renewed
from tsuba.races.protocol.relevance import Live, Relevance, Topic
from tsuba.races.protocol.spans import EITHER, Evaluator, Form, Span, Value, span_of
from tsuba.ranges.polynomials import Atom, Poly

_ANY = Span(-math.inf, math.inf)
_OUTCOMES = {"ge": [(0, math.inf), (-math.inf, -1)], "eq": [(0, 0), (1, math.inf), (-math.inf, -1)]}
_FARTHEST_LIMIT = 64
_Limit = tuple[Topic, Form, Span]


class Knowledge(NamedTuple):
    values: frozenset[tuple[Atom, Value]]
    limits: frozenset[_Limit] = frozenset()

    def about(self, live: Live) -> Knowledge:
        limits = self.limits and frozenset([item for item in self.limits if item[0] in live])
        return Knowledge(frozenset([item for item in self.values if item[0] in live]), limits)

    def given(self, atom: Atom, value: int) -> Knowledge:
        return Knowledge(self.values | {(atom, value)}, self.limits)


class _Sparing(Evaluator):
    """It does not look into the sizes that a test compares with, and takes it that no counter wraps."""

    def __init__(self, known: Knowledge, relevance: Relevance, counters: Counters) -> None:
        super().__init__(dict(known.values), {form: span for _, form, span in known.limits})
        self._relevance, self._steps = relevance, counters.steps

    def work_out(self, atom: Atom) -> Value:
        if atom in self._steps and span_of(value := self(atom.operands[0])).low >= atom.low:
            return value
        if atom.kind in ("ge", "eq") and self._relevance.topic_of(atom):
            if not self._relevance.is_remembered(atom):
                return EITHER
            self.leave_open(atom)
        return super().work_out(atom)

    def leave_open(self, test: Atom) -> None:
        self.known |= {size: Span(size.low, size.high) for size in self._relevance.topic_of(test)}


class Reasoner:
    """It keeps its answers, by just the part of the knowledge that they follow from."""

    def __init__(self, relevance: Relevance, counters: Counters) -> None:
        self._relevance, self._counters = relevance, counters
        self._asked = cache(relevance.asked_about)
        self._values, self._outcomes = cache(self._find_value), cache(self._find_outcomes)

    def _evaluator(self, known: Knowledge) -> _Sparing:
        return _Sparing(known, self._relevance, self._counters)

    def value(self, value: Poly, known: Knowledge) -> Value:
        return self._values(value, known.about(self._asked(value))) if value.terms else value.constant

    def _find_value(self, value: Poly, known: Knowledge) -> Value:
        return self._evaluator(known)(value)

    def outcomes(self, test: Poly, known: Knowledge) -> Iterator[tuple[bool, Knowledge]]:
        """Each way in which the test can come out, with what is known then."""
        part = known.about(self._asked(test))
        for holds, more in self._outcomes(test, part):
            yield holds, Knowledge(known.values | more.values, (known.limits - part.limits) | more.limits)

    def _find_outcomes(self, test: Poly, known: Knowledge) -> list[tuple[bool, Knowledge]]:
        if isinstance(holds := (evaluate := self._evaluator(known))(test), int):
            return [(bool(holds), known)]
        if (open_test := evaluate.open_test(test)) is None:
            return [(True, known), (False, known)]
        sides: Iterable[Knowledge] = (known.given(open_test, value) for value in (1, 0))
        if open_test.kind in _OUTCOMES and self._relevance.is_remembered(open_test):
            limits = (self._limited(known, open_test, Span(*ends)) for ends in _OUTCOMES[open_test.kind])
            sides = filter(None, limits)
        return [outcome for side in sides for outcome in self._outcomes(test, side)]

    def _limited(self, known: Knowledge, test: Atom, gap: Span) -> Knowledge | None:
        """Given that the comparison's two sides are so far apart. None if they cannot be."""
        (evaluate := self._evaluator(known)).leave_open(test)
        (form, sign, constant), topic = evaluate.form(test.operands[0]), self._relevance.topic_of(test)
        old = next((item for item in known.limits if item[1] == form), (topic, form, _ANY))
        low, high = sorted((end - constant) * sign for end in gap[:2])
        span = Span(max(low, old[2].low), min(high, old[2].high))
        return known._replace(limits=known.limits - {old} | {(topic, form, span)}) if span.low <= span.high else None

    def in_new_round(self, node: NewRound, known: Knowledge) -> Knowledge | None:
        assert node.loop is not None
        before, loop, changes = dict(known.values), node.loop, node.changes()
        values = [item for item in known.values if not is_renewed(item[0], loop)]
        for atom, value in changes.items():
            last = None if node.is_first else before.get(atom)
            if (kept := self._counters.kept(atom, self.value(value, known), last)) is not None:
                values.append((atom, kept))
        limits = (item for item in known.limits if not any(is_renewed(frozenset(term[0]), loop) for term in item[1]))
        after: Knowledge | None = Knowledge(frozenset(values), frozenset(limits))
        # How far a counter is from its end tells which of the copies that run ahead have been started.
        for test in self._relevance.ends_of(loop) if known.limits else ():
            if after and (gap := self._next_gap(test, changes, known)) != _ANY:
                after = self._limited(after, test, gap)
        return after

    def _next_gap(self, test: Atom, changes: dict[Atom, Poly], known: Knowledge) -> Span:
        sizes, gap = self._relevance.topic_of(test), test.operands[0]
        if not changes.keys() >= gap.atoms - sizes:
            return _ANY
        steps = {
            atom: value.atom.operands[0] if value.atom in self._counters.steps else value
            for atom, value in changes.items()
        }
        (evaluate := self._evaluator(known)).leave_open(test)
        low, high, *_ = evaluate.limited(gap.replaced(steps), _ANY)
        return Span(
            low if abs(low) <= _FARTHEST_LIMIT else -math.inf, high if abs(high) <= _FARTHEST_LIMIT else math.inf
        )
