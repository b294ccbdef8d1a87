"""The text of `console.log` and of an assertion. Only there may a string hold numbers that are known at run time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from tsuba.check.elaborate import aggregates, merge
from tsuba.check.elaborate.conversions import computed, convert, is_float
from tsuba.check.elaborate.invocation import Invocation
from tsuba.check.elaborate.values import (
    UNDEFINED,
    Choice,
    Nothing,
    Number,
    Record,
    Text,
    Typed,
    Union,
    Value,
    describe,
    is_numeric,
    typed_array_of,
)
from tsuba.diagnostics import CompileError
from tsuba.intrinsics.console.formatting import Instance, Items, Printable, String, to_string
from tsuba.ir import fold
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, F64, I64, U64
from tsuba.parse import tree
from tsuba.scalars import TYPED_ARRAYS

_ARRAY_CLASSES = {scalar: name for name, scalar in TYPED_ARRAYS.items()}

_Chosen = Mapping[Union, int]
Draft = Callable[[_Chosen], Printable]
"""All that a value held when it was read. It can be printed once each union in it has an alternative."""


class _Undecided(Exception):
    def __init__(self, union: Union) -> None:
        self.union = union


def drafts_of(call: Invocation, given: Sequence[Value], nodes: Sequence[tree.Expr]) -> list[Draft]:
    """For the arguments that are already evaluated, and then for those that are not."""
    arguments: list[Value | Draft] = list(given)
    for node in nodes:
        if isinstance(node, tree.Spread):
            arguments += aggregates.elements(call.cx, call.cx.evaluate(node.value), call.at)
        else:
            arguments.append(_text(call, node) if _is_text(node) else call.cx.evaluate(node))
    # A later argument may change a record, so records are read only once all the arguments are evaluated.
    return [_read(call, argument) if isinstance(argument, Value) else argument for argument in arguments]


def for_each_wording(
    call: Invocation, drafts: Sequence[Draft], use: Callable[[list[Printable]], object], chosen: _Chosen | None = None
) -> Value:
    """Uses the drafts, under one branch for each combination of their unions' alternatives."""
    known = chosen or {}
    try:
        printables = [draft(known) for draft in drafts]
    except _Undecided as undecided:
        union = undecided.union
    else:
        use(printables)
        return UNDEFINED

    def go_on(number: Value) -> Value:
        assert isinstance(number, Number)
        return for_each_wording(call, drafts, use, {**known, union: int(number.value)})

    numbers = Union(union.tag, {number: Number(number) for number in union.options})
    return merge.for_each_alternative(call.cx, numbers, go_on, call.at)


def _read(call: Invocation, value: Value, around: tuple[Value, ...] = (), *, as_string: bool = False) -> Draft:
    """`around` are the arrays and records that the value lies in."""
    cx, at = call.cx, call.at
    if any(value is outer for outer in around):
        raise CompileError("unsupported", f"`{call.name}` cannot print what contains itself", at, "print its parts")

    def read(part: Value) -> Draft:
        return _read(call, part, (*around, value), as_string=as_string)

    if isinstance(value, Union):
        options = {number: read(option) for number, option in value.options.items()}

        def chosen_option(chosen: _Chosen) -> Printable:
            if value not in chosen:
                raise _Undecided(value)
            return options[chosen[value]](chosen)

        return chosen_option
    if isinstance(value, Record):
        if as_string and aggregates.has_member(value, "toString"):
            raise cx.refuse("`toString` in a template", at, "print the fields")
        fields = {name: read(field) for name, field in aggregates.fields(cx, value, at).items()}
        name = value.of_class.name if value.of_class else ""
        return lambda chosen: Instance(name, {key: field(chosen) for key, field in fields.items()})
    if aggregates.length_of(value) is not None:
        items, kind = list(map(read, aggregates.elements(cx, value, at))), str(typed_array_of(value))
        return lambda chosen: Items([item(chosen) for item in items], _ARRAY_CLASSES.get(kind, ""))
    plain = _plain(call, value)
    return lambda _: plain


def _plain(call: Invocation, value: Value) -> Printable:
    cx, at = call.cx, call.at
    if isinstance(value, Text):
        return String([value.value])
    if isinstance(value, Nothing):
        return "null" if value.word == "null" else "undefined"
    if isinstance(value, Number):
        if isinstance(value.value, int) and I64.min <= value.value <= U64.max:
            return ir.Const(I64 if value.value < 0 else U64, at, value.value)
        return ir.Const(F64, at, fold.round_to(value.value, F64))
    if isinstance(value, Typed) and value.type is BOOL:
        return value.expr
    if isinstance(value, Choice):
        # Its constants have no type yet, and the widest one keeps them all exact.
        return convert(cx, value, F64 if is_float(value) else I64, at).expr
    if is_numeric(value):
        return computed(cx, value, at).expr
    raise CompileError("type-mismatch", f"`{call.name}` cannot print {describe(value)}", at, "print its elements")


def _text(call: Invocation, node: tree.Expr) -> Draft:
    """A template, or a sum with a string."""
    parts: list[str | Draft]
    if isinstance(node, tree.Template) and node.tag is None:
        parts = [node.texts[0]]
        for value, text in zip(node.values, node.texts[1:], strict=True):
            parts += [_text(call, value), text]
    elif isinstance(node, tree.Binary) and _is_text(node):
        parts = [_text(call, node.left), _text(call, node.right)]
    else:
        parts = [_read(call, call.cx.evaluate(node), as_string=True)]

    def joined(chosen: _Chosen) -> Printable:
        strings = (String([part]) if isinstance(part, str) else to_string(part(chosen)) for part in parts)
        return String([piece for string in strings for piece in string.pieces])

    return joined


def _is_text(node: tree.Expr) -> bool:
    if isinstance(node, tree.Binary):
        return node.op == "+" and (_is_text(node.right) or _is_text(node.left))
    return isinstance(node, tree.String | tree.Template)
