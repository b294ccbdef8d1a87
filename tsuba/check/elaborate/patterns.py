"""Declarations, parameters and destructuring."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

from tsuba.check.elaborate import (
    aggregates,
    annotated,
    coercion,
    copying,
    exploring,
    members,
    merge,
    presence,
    slots,
    typenames,
    unions,
)
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import computing_type, convert
from tsuba.check.elaborate.shapes import Loose, RecordShape, Shape, TupleShape
from tsuba.check.elaborate.values import (
    UNDEFINED,
    UNSET,
    Choice,
    Number,
    Record,
    Shifted,
    Slot,
    Typed,
    Union,
    Unknown,
    Value,
    is_undefined,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import Scalar
from tsuba.parse import tree
from tsuba.resolve import Binding

_Leaf = Callable[[tree.Expr, Callable[[], Value], Shape | None], None]
"""Declares or assigns one target of a pattern, given a function that reads its part, and that part's type."""


def declare(cx: Context, node: tree.Declarator) -> None:
    shape: Shape | None = None

    def initial() -> Value:
        nonlocal shape
        shape = typenames.resolve(cx, node.type) if node.type else None
        if node.value is None:
            return UNSET
        value = cx.evaluate(node.value)
        annotated.check_never(cx, node.type, value, cx.at(node.value))
        return coercion.coerce(cx, value, shape, cx.at(node.value)) if shape else value

    value = cx.recover(initial) if exploring.goes_on(cx) else initial()
    if isinstance(value, Unknown):
        if value.reason and node.value:
            exploring.explore(cx, node.value, value)
        if isinstance(shape, Scalar) and not cx.static:
            # Its type is known, so what uses it can still be checked.
            value = Typed(ir.Read(shape, cx.at(node), ir.Var("", shape)))
    bind(cx, node.target, value, shape)


def bind(cx: Context, target: tree.Target, value: Value, shape: Shape | None = None) -> None:
    """Declares the pattern's names."""
    if isinstance(target, tree.Name):
        _bind_name(cx, target, value, shape)
    elif isinstance(value, Unknown):
        poison(cx, target, value)
    else:
        _destructure(cx, target, value, shape, lambda name, part, of: bind(cx, name, cx.deferring(part), of))


def _bind_name(cx: Context, name: tree.Name, value: Value, shape: Shape | None) -> None:
    binding, at = cx.program.values[name], cx.at(name)
    assert isinstance(binding, Binding) and cx.scope is not None
    varies = bool(binding.assignments) or (binding.kind == "let" and isinstance(value, Number | Choice | Shifted))
    if isinstance(shape, Loose):
        shape = slots.kept_shape(shape) if varies and not cx.static else None
    is_narrow_let = binding.kind == "let" and not varies and isinstance(value, Typed) and value.type.is_narrow
    if ((cx.static and varies) or is_narrow_let) and shape is None and isinstance(value, Typed):
        of = computing_type(value.type)
        value, shape = replace(convert(cx, value, of, at), traps=value.traps), None if of.is_int else of
    cx.scope.slots[binding] = Slot(Unknown(), cx.owner)
    slot = slots.new_slot(cx, value, cx.site(name), at, shape, name=name.name, varies=varies)
    slots.give_name(cx, slot, name.name, at, is_argument=binding.kind == "param" and not varies)
    cx.scope.slots[binding] = slot
    if cx.observer:
        cx.observer.see(cx, name, slot)


def poison(cx: Context, target: tree.Target, value: Unknown) -> None:
    """Declares the pattern's names as failed, so that their uses add no errors of their own."""
    assert cx.scope is not None
    for name in names_in(target):
        if isinstance(binding := cx.program.values.get(name), Binding):
            cx.scope.slots.setdefault(binding, Slot(value, cx.owner, name.name))


def names_in(target: tree.Target) -> Iterator[tree.Name]:
    if isinstance(target, tree.Name):
        yield target
    elif isinstance(target, tree.ArrayPattern | tree.ObjectPattern):
        for element in target.elements:
            yield from names_in(element.target) if element else ()


def assign(cx: Context, pattern: tree.Target, value: Value) -> None:
    def leaf(node: tree.Expr, part: Callable[[], Value], _: Shape | None) -> None:
        members.assign(cx, node, part)

    _destructure(cx, pattern, value, None, leaf)


def _destructure(cx: Context, pattern: tree.Target, value: Value, shape: Shape | None, leaf: _Leaf) -> None:
    at = cx.at(pattern)
    value = unions.present(cx, value, at)
    parts: list[tuple[tree.Element, Callable[[], Value], Shape | None]] = []
    taken: set[str] = set()
    if isinstance(pattern, tree.ArrayPattern):
        length = aggregates.need_length(value, at)
        for index, element in enumerate(pattern.elements):
            part_shape = shape.elements[index] if isinstance(shape, TupleShape) and index < length else None
            if element:
                parts.append(
                    (element, partial(_element, cx, value, index, element), None if element.rest else part_shape)
                )
    else:
        assert isinstance(pattern, tree.ObjectPattern)
        for field in pattern.elements:
            key = "" if field.key is None else members.key_text(cx.evaluate(field.key), at)
            if isinstance(value, Record) and key not in value.slots and isinstance(field.key, tree.String):
                annotated.check_field(cx, pattern, key, cx.at(field))
            part_shape = dict(shape.fields).get(key) if isinstance(shape, RecordShape) else None
            parts.append((field, partial(_field, cx, value, key, taken, field), part_shape))
    for element, part, part_shape in parts:
        given = partial(with_default, cx, part, element, part_shape)
        if isinstance(element.target, tree.Expr):
            leaf(element.target, given, part_shape)
        else:
            _destructure(cx, element.target, given(), part_shape, leaf)


def with_default(cx: Context, part: Callable[[], Value], element: tree.Element, shape: Shape | None) -> Value:
    value, default = part(), element.default
    if default is None:
        return value

    def fallback() -> Value:
        given = cx.evaluate(default)
        return coercion.coerce(cx, given, shape, cx.at(default)) if shape else given

    return fallback() if is_undefined(value) else or_else(cx, value, ["undefined"], fallback, cx.at(element))


def or_else(cx: Context, value: Value, words: Collection[str], fallback: Callable[[], Value], at: Position) -> Value:
    """The value, or `fallback()` if it is one of the `words`: `undefined`, `null` or both."""
    is_there = make.negation(presence.is_nothing(cx, value, words, at))
    if isinstance(is_there, ir.Const):
        return value if is_there.value else fallback()
    return merge.branch(cx, is_there, lambda: presence.without_lookup(unions.narrowed(cx, value)), fallback, at)


def _element(cx: Context, array: Value, index: int, element: tree.Element) -> Value:
    at, length = cx.at(element), aggregates.need_length(array, cx.at(element))
    if element.rest:
        return aggregates.new_array(cx, aggregates.elements(cx, array, at)[index:], cx.site(element), at)
    if index < length:
        return aggregates.element(cx, array, index, at)
    if element.default or cx.static:
        return UNDEFINED
    raise CompileError("out-of-bounds", f"this takes element {index} of an array of {length}", at)


def _field(cx: Context, record: Value, key: str, taken: set[str], element: tree.Element) -> Value:
    at = cx.at(element)
    if isinstance(record, Union):
        return merge.for_each_alternative(cx, record, lambda option: _field(cx, option, key, taken, element), at)
    if element.rest:
        rest = {name: value for name, value in aggregates.fields(cx, record, at).items() if name not in taken}
        return aggregates.new_record(cx, rest, cx.site(element), at)
    taken.add(key)
    return copying.settle(cx, members.get(cx, members.locate(cx, record, key, at), at), at)
