"""Tests in a form that can be compared, so that `if (done)` and a later `if (!done)` are seen to exclude each other."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from tsuba.host.known import Known, uncast
from tsuba.parse import tree
from tsuba.program import Binding

Term = Hashable
"""A variable, a `Constant`, or a tuple of an operator and its operands."""

_DEEPEST_TERM = 5
_WORDS = {"true": True, "false": False}


class Constant(NamedTuple):
    value: float | str | bool | None


class Condition(NamedTuple):
    subject: Term
    equals: Constant | None = None
    """Without it, the condition is that the subject is truthy."""

    def given(self, value: Constant) -> bool:
        return value == self.equals if self.equals else bool(value.value)


def constant_of(known: Known, expr: tree.Expr) -> Constant | None:
    origin = known.origin(expr)
    if isinstance(origin, tree.Keyword) and origin.word in _WORDS:
        return Constant(_WORDS[origin.word])
    value = known.constant(origin)
    return Constant(value) if value is not None or known.is_undefined(origin) else None


def term_of(known: Known, expr: tree.Expr, depth: int = 0) -> Term | None:
    expr = uncast(expr)
    if depth > _DEEPEST_TERM:
        return None
    if found := constant_of(known, expr) or known.binding(expr):
        return found
    match expr:
        case tree.Name() | tree.Keyword():
            return expr.span.text
        case tree.Member():
            head, operands = f".{expr.name}", [expr.object]
        case tree.Index():
            head, operands = "[]", [expr.object, expr.index]
        case tree.Binary():
            head, operands = expr.op, [expr.left, expr.right]
        case tree.Unary() if expr.op != "await":
            head, operands = expr.op, [expr.operand]
        case _:
            return None
    terms = [term_of(known, each, depth + 1) for each in operands]
    return None if None in terms else (head, *terms)


def condition_of(known: Known, test: tree.Expr) -> tuple[Condition, bool] | None:
    """The condition, and whether the test is true when it holds."""
    term = term_of(known, test)
    return None if term is None else _normal(term)


def _normal(term: Term) -> tuple[Condition, bool]:
    match term:
        case ("!", operand):
            condition, holds = _normal(operand)
            return condition, not holds
        case ("&&" | "||" as op, left, right):
            # `a || b` is `!(!a && !b)`.
            sides = [(*condition, holds == (op == "&&")) for condition, holds in (_normal(left), _normal(right))]
            return Condition(("&&", *sides[0], *sides[1])), op == "&&"
        case ("===" | "==" | "!==" | "!=" as op, left, right):
            return equality(left, right), op[0] == "="
        case ("<" | ">=" as op, left, right) | (">" | "<=" as op, right, left):
            return Condition(("<", left, right)), "=" not in op
    return Condition(term), True


def equality(left: Term, right: Term) -> Condition:
    if isinstance(right, Constant):
        return Condition(left, right)
    return Condition(right, left) if isinstance(left, Constant) else Condition(("===", left, right))


def counter_of(known: Known, loop: tree.For) -> Binding | None:
    """`i`, in `for (...; ...; i++)`, if nothing else changes it."""
    match loop.step:
        case tree.Update(op="++") | tree.Assign(op="+=", value=tree.Number(value=1)):
            counter = known.binding(loop.step.target)
            return counter if counter and len(counter.assignments) == 1 else None
    return None


def last_round(known: Known, loop: tree.For, counter: Binding) -> list[tuple[Condition, bool]]:
    """The ways to write `i === n - 1`, in `for (...; i < n; i++)`."""
    match term_of(known, loop.test) if loop.test else None:
        case ("<=", left, last) if left is counter:
            return [_normal((op, counter, last)) for op in ("===", ">=")]
        case ("<", left, bound) if left is counter:
            size = bound.value if isinstance(bound, Constant) else None
            last = Constant(size - 1) if isinstance(size, float) else ("-", bound, Constant(1.0))
            pairs = (counter, last), (("+", counter, Constant(1.0)), bound)
            return [_normal((op, *pair)) for op in ("===", ">=") for pair in pairs]
    return []


def equated(condition: Condition) -> Sequence[Term]:
    """The terms to which it gives one value."""
    subject, value = condition
    return [subject] if value else subject[1:] if type(subject) is tuple and subject[0] == "===" else ()


def parts(term: Term) -> Iterator[Term]:
    yield term
    for operand in term[1:] if type(term) is tuple else ():
        yield from parts(operand)
