"""Finds the values that the kernel tests for `undefined`, though their types do not mention it.

In JavaScript `a[i]` is `undefined` if `i` is outside the array, and so is `let x` until it is assigned. Each has a
`Lookup`, and so has each variable or run-time choice that may hold its value. When a pass finds a test of one, the next
pass makes a union of what is behind it. Nothing else pays. The same test of `p[i]`, through a pointer, is refused.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from tsuba.check.elaborate import unions
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.values import (
    UNSET,
    Lookup,
    MayBeAbsent,
    Nothing,
    Pointer,
    Slot,
    Text,
    Union,
    Value,
    lookup_of,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL
from tsuba.parse import tree

NULLISH = ("undefined", "null")
_TESTS = ("==", "!=", "===", "!==", "??", "typeof")


def with_lookup(value: Value, lookup: Lookup | None) -> Value:
    return replace(value, lookup=lookup) if lookup and isinstance(value, MayBeAbsent) else value


def without_lookup(value: Value) -> Value:
    """The value where it is known to be there."""
    return replace(value, lookup=None) if isinstance(value, MayBeAbsent) and value.lookup else value


def is_nothing(cx: Context, value: Value, words: Collection[str], at: Position) -> ir.Expr:
    """Whether the value is one of the `words`: `undefined`, `null` or both."""
    if isinstance(value, Union):
        note_test(cx, value)
        return unions.holds(cx, value, lambda option: is_nothing(cx, option, words, at), at)
    if "undefined" in words and not isinstance(value, Text) and isinstance(absent := is_absent(cx, value, at), ir.Read):
        return absent
    if "null" in words and isinstance(value, Pointer) and value.nullable:
        return ir.Op(BOOL, at, "eq", (value.expr, ir.Const(value.expr.type, at, 0)))
    return ir.Const(BOOL, at, isinstance(value, Nothing) and value.word in words)


def is_absent(cx: Context, value: Value, at: Position) -> ir.Expr:
    """Notes a test of the value. If that calls for another pass, the answer is a placeholder."""
    lookup = lookup_of(value)
    if lookup and lookup.kind == "memory" and not is_argument(cx, lookup):
        message = "a pointer or a view gives no `undefined` outside its array, so this test would guard nothing"
        help = "test the index, as in `i < n ? a[i] : 0`, or drop the test if the index is always inside"
        raise CompileError("unsupported", message, at, help)
    note_test(cx, value)
    return make.read(ir.Var("", BOOL), at) if lookup and lookup.kind == "read" else ir.Const(BOOL, at, False)


def note_test(cx: Context, value: Value) -> None:
    if lookup := _followed(value):
        cx.tested.append(lookup)


def is_argument(cx: Context, lookup: Lookup) -> bool:
    """A function that asks what it was given is not asking about its caller's index."""
    return lookup.born < cx.frame.began


def from_memory(cx: Context, value: Value, read: tree.Expr) -> Value:
    """Marks a read through a pointer or a view, if the source tests it on the spot or names it with `const`."""
    parent = cx.program.parent(read)
    is_tested = getattr(parent, "op", None) in _TESTS or getattr(parent, "optional", False)
    is_named = isinstance(parent, tree.Declarator) and parent.type is None
    if (is_tested or is_named) and not getattr(read, "optional", False):
        return with_lookup(value, Lookup("memory", born=cx.now()))
    return value


def _followed(value: Value) -> Lookup | None:
    lookup = lookup_of(value)
    return lookup if lookup and lookup.kind != "memory" else None


def of_choice(cx: Context, values: Sequence[Value]) -> Lookup | None:
    """The lookup of whichever of the values is chosen at run time."""
    sources = [lookup for value in values if (lookup := _followed(value))]
    return Lookup("holder", born=cx.now(), sources=sources) if sources else None


def start_variable(cx: Context, slot: Slot) -> None:
    slot.lookup = Lookup("unset" if slot.value is UNSET else "holder", slot.site, cx.now())
    assign(slot, slot.value)


def assign(slot: Slot, value: Value) -> None:
    if slot.lookup and (source := _followed(value)):
        slot.lookup.sources.append(source)


def finish(cx: Context) -> None:
    """Tells the next pass what is tested. It runs after the pass, as an assignment may follow the line of the test."""
    found, pending = set(), list(cx.tested)
    while pending:
        if (lookup := pending.pop()) not in found:
            found.add(lookup)
            pending += lookup.sources
            if lookup.kind != "holder":
                cx.inference.learn("tested", lookup.site)
            if lookup.kind == "unset":
                cx.inference.distrust_models()
