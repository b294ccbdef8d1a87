"""Works out a polynomial as far as it can be when only some of its atoms are known."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tsuba.ranges.algebra import EVALUATE, cases_of
from tsuba.ranges.loops import head_of
from tsuba.ranges.needs import NOTHING
from tsuba.ranges.polynomials import Atom, Limit, Monomial, Poly, product_range


class Span(NamedTuple):
    """The numbers from `low` to `high` that leave `rest` when divided by `step`."""

    low: Limit
    high: Limit
    step: int = 1
    rest: int = 0


Value = int | Span
"""A span always has several numbers."""
Form = frozenset[tuple[Monomial, int]]
"""The terms of a comparison that are not known."""
EITHER = Span(0, 1)


def span_of(value: Value) -> Span:
    return Span(value, value, 0, value) if isinstance(value, int) else value


def tidied(low: Limit, high: Limit, step: int = 1, rest: int = 0) -> Value:
    if step == 0:
        return rest
    low = low if math.isinf(low) else low + (rest - low) % step
    high = high if math.isinf(high) else high - (high - rest) % step
    return int(low) if low >= high else Span(low, high, step, rest % step)


def plus(left: Value, right: Value) -> Value:
    if isinstance(left, int) and isinstance(right, int):
        return left + right
    a, b = span_of(left), span_of(right)
    return tidied(a.low + b.low, a.high + b.high, math.gcd(a.step, b.step), a.rest + b.rest)


def _product(left: Value, right: Value) -> Value:
    if isinstance(left, int) and isinstance(right, int):
        return left * right
    if left == 1:
        return right
    a, b = span_of(left), span_of(right)
    step = math.gcd(a.step * b.step, a.step * b.rest, b.step * a.rest)
    return tidied(*product_range(a[:2], b[:2]), step, a.rest * b.rest)


def _either(values: Iterable[Value]) -> Value:
    spans = [span_of(value) for value in values]
    step = math.gcd(*(span.step for span in spans), *(span.rest - spans[0].rest for span in spans))
    return tidied(min(span.low for span in spans), max(span.high for span in spans), step, spans[0].rest)


class Evaluator:
    def __init__(self, known: Mapping[Atom, Value], limits: Mapping[Form, Span]) -> None:
        """`limits` are what earlier tests have shown."""
        self.known, self._limits = dict(known), limits

    def __call__(self, value: Poly) -> Value:
        exact = value.constant
        rest: Value = 0
        for monomial, factor in value.terms.items():
            term: Value = factor
            for atom in monomial:
                term = _product(term, self.atom(atom))
            if isinstance(term, int):
                exact += term
            else:
                rest = plus(rest, term) if rest else term
        return plus(rest, exact) if rest else exact

    def may_hold(self, conditions: Iterable[Poly]) -> bool:
        return all(self(condition) != 0 for condition in conditions)

    def assume(self, conditions: Iterable[Poly]) -> bool:
        """Narrows the atoms that they compare. Gives whether they may hold."""
        for condition in conditions:
            if (holds := self(condition)) == 0:
                return False
            if holds != 1 and (test := condition.atom) and test.kind == "ge":
                for atom in test.operands[0].atoms:
                    self._narrow(atom, *test.operands[0].split(atom))
        return True

    def _narrow(self, atom: Atom, factor: Poly, rest: Poly) -> None:
        """Given that `factor * atom + rest` is at least 0."""
        span, most = self.atom(atom), span_of(self(rest)).high
        if isinstance(span, Span) and not factor.terms and math.isfinite(most):
            end = int(most) // abs(factor.constant)
            low, high = (span.low, min(span.high, end)) if factor.constant < 0 else (max(span.low, -end), span.high)
            self.known[atom] = tidied(low, high, span.step, span.rest)

    def atom(self, atom: Atom) -> Value:
        if (value := self.known.get(atom)) is None:
            value = self.work_out(atom)
            if not isinstance(value, int):
                value = tidied(max(value.low, atom.low), min(value.high, atom.high), value.step, value.rest)
            self.known[atom] = value
        return value

    def work_out(self, atom: Atom) -> Value:
        kind, anything = atom.kind, Span(atom.low, atom.high, min(atom.multiple, 1 << 32))
        if not atom.operands or kind in ("index", "lane"):
            head = head_of(atom)
            return self(head.linear) if head and head.linear and head.linear_needs == NOTHING else anything
        if kind == "all":
            parts = []
            for operand in atom.operands:
                parts.append(self(operand))
                if parts[-1] == 0:
                    return 0
            return 1 if all(part == 1 for part in parts) else EITHER
        if kind == "choice":
            cases = [(test, value) for holds, value in cases_of(atom) if (test := self(holds)) != 0]
            certain = [value for test, value in cases if test == 1]
            return _either(map(self, certain[:1] or [value for _, value in cases])) if cases else anything
        operands = [self(operand) for operand in atom.operands]
        if all(isinstance(operand, int) for operand in operands):
            return EVALUATE[kind](*operands)
        if kind in ("ge", "eq"):
            return _compared(kind, self.limited(atom.operands[0], span_of(operands[0])))
        found = _operation(kind, [span_of(operand) for operand in operands])
        return anything if found is None else found

    def form(self, value: Poly) -> tuple[Form, int, int]:
        """The value is `sign * form + constant`."""
        terms: dict[Monomial, int] = {}
        for monomial, factor in value.items():
            values = [self.atom(atom) for atom in monomial]
            unknown = tuple(atom for atom, known in zip(monomial, values, strict=True) if not isinstance(known, int))
            terms[unknown] = terms.get(unknown, 0) + math.prod([factor, *(v for v in values if isinstance(v, int))])
        constant = terms.pop((), 0)
        sign = -1 if terms and terms[max(terms)] < 0 else 1
        return frozenset((monomial, factor * sign) for monomial, factor in terms.items()), sign, constant

    def limited(self, value: Poly, span: Span) -> Span:
        if self._limits:
            form, sign, constant = self.form(value)
            if limit := self._limits.get(form):
                low, high = sorted((limit.low * sign + constant, limit.high * sign + constant))
                return span._replace(low=max(span.low, low), high=min(span.high, high))
        return span

    def open_test(self, condition: Poly) -> Atom | None:
        """A comparison or a flag that is not known, and on which the condition depends."""
        for atom in sorted(condition.atoms):
            if self.atom(atom) == EITHER:
                parts = atom.operands if atom.kind in ("all", "choice") else ()
                return next(filter(None, map(self.open_test, parts)), atom)
        return None


def _compared(kind: str, gap: Span) -> Value:
    if kind == "ge":
        return 1 if gap.low >= 0 else 0 if gap.high < 0 else EITHER
    return 0 if gap.rest or not gap.low <= 0 <= gap.high else 1 if gap.low == gap.high else EITHER


def _operation(kind: str, operands: list[Span]) -> Value | None:
    first, last = operands[0], operands[-1]
    if kind in ("same", "end"):
        return first
    if kind in ("min", "max"):
        pick = min if kind == "min" else max
        either = span_of(_either(operands))
        return tidied(pick(first.low, last.low), pick(first.high, last.high), either.step, either.rest)
    if kind == "wrap":
        least, most = operands[1].rest, last.rest
        if first.low >= least and first.high <= most:
            return first
        return tidied(least, most, math.gcd(first.step, most - least + 1), first.rest)
    if kind in ("and", "or", "xor"):
        step = math.gcd(first.step, last.step, 1 << 32)
        return Span(-math.inf, math.inf, step, EVALUATE[kind](first.rest, last.rest) % step)
    if kind in ("floor", "mod") or (kind in ("div", "rem") and first.low >= 0):
        return _divided(first, last.rest, kind in ("floor", "div")) if not last.step and last.rest > 0 else None
    return None


def _divided(span: Span, by: int, is_quotient: bool) -> Value:
    low, high = (end if math.isinf(end) else end // by for end in span[:2])
    if is_quotient:
        return tidied(low, high, span.step // by, span.rest // by) if span.step % by == 0 else tidied(low, high)
    if low == high:
        return plus(span, -int(low) * by)
    return tidied(0, by - 1, math.gcd(span.step, by), span.rest)
