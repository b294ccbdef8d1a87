"""Chains such as `a?.b[i].c(x)`, whose rest depends on what one link turns out to be.

A link that is a union has the whole chain evaluated again for each alternative, under its tag. So a write or a method
reaches the alternative itself, and not a copy. What came before that link is given, and is not evaluated twice.
"""

from __future__ import annotations

from collections.abc import Callable

from tsuba.check.elaborate import merge
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.values import UNDEFINED, Union, Value
from tsuba.diagnostics import Position
from tsuba.parse import tree


class Ended(Exception):
    """`?.` met null or undefined."""


class Forked(Exception):
    def __init__(self, node: tree.Expr, union: Union, given: dict[tree.Expr, Value] | None = None) -> None:
        self.node, self.union, self.given = node, union, given or {}


def follow(cx: Context, work: Callable[[], Value], at: Position) -> Value:
    """Runs `work`, which must begin by evaluating a chain."""
    try:
        return work()
    except (Ended, Forked) as turn:
        return after(cx, turn, work, at)


def after(cx: Context, turn: Ended | Forked, work: Callable[[], Value], at: Position) -> Value:
    if isinstance(turn, Ended):
        return UNDEFINED

    def again(option: Value) -> Value:
        cx.given = {**turn.given, turn.node: option}
        return follow(cx, work, at)

    return merge.for_each_alternative(cx, turn.union, again, at)
