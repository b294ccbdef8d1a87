"""Makes a loop's counter finite. Past its first few values, only its place in a cycle matters, as in `k % stages`."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable

from tsuba.races.protocol.relevance import Relevance
from tsuba.races.protocol.spans import Span, Value, span_of, tidied
from tsuba.races.smt import is_leaf
from tsuba.ranges.loops import head_of
from tsuba.ranges.polynomials import Atom, Limit, Poly

_LARGEST_KEPT, _LONGEST_CYCLE, _MOST_FIRST_ROUNDS = 1 << 12, 1 << 16, 24


class Counters:
    def __init__(self, relevance: Relevance, values: Iterable[Poly]) -> None:
        """For the counters that these values follow from."""
        self._relevance = relevance
        self._cycles: dict[Atom, int] = defaultdict(lambda: 1)
        self._limits: dict[Atom, int] = defaultdict(int)
        self._seen: set[tuple[Atom, int, int]] = set()
        steps: set[Atom] = set()
        pending = [(value, 1, 0) for value in values]
        while pending:
            pending += self._ask(*pending.pop())
        for head in filter(None, map(head_of, self._cycles)):
            steps.update(_wraps_of_steps(head.next) if head.next else ())
        self.steps = frozenset(steps)
        """The atoms that wrap a counter to which a constant has been added."""

    def _ask(self, value: Poly, cycle: int, limit: int) -> list[tuple[Poly, int, int]]:
        """Notes that its remainder by `cycle` matters, and its exact value below `limit`. Gives what follows."""
        more: list[tuple[Poly, int, int]] = []
        for monomial, factor in value.terms.items():
            own_cycle, own_limit = cycle // math.gcd(cycle, factor), -(-limit // abs(factor))
            for atom in monomial:
                if own_cycle <= _LONGEST_CYCLE and (atom, own_cycle, own_limit) not in self._seen:
                    self._seen.add((atom, own_cycle, own_limit))
                    more += self._parts(atom, own_cycle, own_limit)
        return more

    def _parts(self, atom: Atom, cycle: int, limit: int) -> list[tuple[Poly, int, int]]:
        if head := head_of(atom):
            self._cycles[atom], self._limits[atom] = math.lcm(self._cycles[atom], cycle), max(self._limits[atom], limit)
            return [(part, cycle, limit) for part in (head.first, head.next) if part]
        if is_leaf(atom):
            return []
        first, last = atom.operands[0], atom.operands[-1]
        by = last.constant if not last.terms and last.constant > 0 else 0
        if atom.kind in ("ge", "eq"):
            parts = self._relevance.parts(atom)
            followed = Poly({monomial: factor for monomial, factor in first.terms.items() if monomial[-1] in parts})
            return [(followed, 1, abs(first.constant) + 1)]
        if by and atom.kind in ("mod", "rem", "and"):
            return [(first, 1 << by.bit_length() if atom.kind == "and" else by, 0)]
        if by and atom.kind in ("floor", "div"):
            return [(first, cycle * by if cycle > 1 else 1, min(limit * by, _LARGEST_KEPT))]
        return [(operand, cycle, limit) for operand in atom.operands]

    def kept(self, atom: Atom, value: Value, before: Value | None) -> Value | None:
        """What is remembered of a variable's new value, if anything. `before` is its value in the last round."""
        span = span_of(value)
        limit: Limit = self._limits[atom]
        if isinstance(value, int) and isinstance(before, int) and value != before:
            is_small = max(-atom.low, atom.high) <= _LARGEST_KEPT
            is_early = before < value < min(limit, _MOST_FIRST_ROUNDS * (value - before))
            if is_early or ((is_small or value < before) and not _counts(atom)):
                return value
            limit = min(limit, value) if value > before else atom.low
        elif isinstance(value, int) or value == before:
            return value
        elif isinstance(before, Span):
            limit = min(limit, before.low)
        cycle = math.gcd(self._cycles[atom], span.step)
        found = tidied(max(limit, atom.low) if span.low >= limit else atom.low, atom.high, cycle, span.rest)
        return None if found == Span(atom.low, atom.high) else found


def _counts(atom: Atom) -> bool:
    head = head_of(atom)
    return head is not None and head.linear is not None


def _wraps_of_steps(value: Poly) -> Iterable[Atom]:
    for atom in value.atoms:
        if atom.kind == "choice":
            yield from (wrap for case in atom.operands[1::2] for wrap in _wraps_of_steps(case))
        elif atom.kind == "wrap" and atom.operands[2].constant >= (1 << 31) - 1:
            inner = atom.operands[0]
            start = (inner - inner.constant).atom
            if start and start.kind in ("head", "choice", "wrap") and 0 < inner.constant <= _LONGEST_CYCLE:
                yield from (atom, *_wraps_of_steps(inner))
