"""Classes. An instance is a record that knows its class, so it is shared and copied as any other record is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tsuba.check.elaborate import aggregates, calls, coercion, members, slots, typenames, unions
from tsuba.check.elaborate.context import Attempt, Context
from tsuba.check.elaborate.presence import note_test
from tsuba.check.elaborate.shapes import ANY, Shape
from tsuba.check.elaborate.values import (
    UNSET,
    Class,
    Closure,
    Method,
    Record,
    Scope,
    Slot,
    Union,
    Unknown,
    Value,
    describe,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL
from tsuba.parse import tree
from tsuba.resolve import Binding


def define(cx: Context, node: tree.Class, name: str, declare: Callable[[Class], object] = id) -> Class:
    """`declare` gives the class its name, which its static fields may use."""
    at = cx.at(node)
    if isinstance(cx.owner, Attempt):
        cx.need_thread("a class", at)
    if node in cx.world.makes_kernels:
        raise cx.refuse("a class that makes kernels", at)
    scope = Scope(cx.scope)
    made = Class(node, scope, name, cx.now(), not cx.static, aggregates.record_of(cx, {}), _empty_function(node))
    declare(made)
    if node.name and isinstance(binding := cx.program.values.get(node.name), Binding):
        scope.slots[binding] = Slot(made, cx.owner, name)
    if made.is_local:
        cx.classes[node] = made
    if _refusal(cx, made, at):
        return made
    statics: list[tuple[str, tree.Property]] = []
    for member in node.members:
        assert member.key is not None
        if member.is_ambient or member.key.span.text.startswith("Symbol."):  # A kernel has no symbols to name it by.
            continue
        key = members.key_text(cx.evaluate(member.key), cx.at(member.key))
        if isinstance(member.value, tree.Function) and (key, member.is_static) == ("constructor", False):
            made.constructor = member.value
        elif isinstance(member.value, tree.Function) and member.kind != "value":
            methods = made.static_methods if member.is_static else made.methods
            methods[key] = methods.get(key, Method())._replace(**{member.kind: member.value})
        else:
            (statics if member.is_static else made.fields).append((key, member))
    made.statics.named = True
    with cx.scoped(Scope(scope, _empty_function(node), this=made)):
        for key, member in statics:
            try:
                _add_field(cx, made.statics, name, key, member)
            except CompileError as error:  # It may be for the host alone, so only a use of it is an error.
                if not cx.static:
                    raise
                made.statics.slots[key] = Slot(Unknown(error.diagnostic), cx.owner, key)
    return made


def _refusal(cx: Context, made: Class, at: Position) -> CompileError | None:
    node = made.node
    if node.extends:
        help = "keep the base as a field, or make the classes a union such as `Circle | Square`"
        return cx.refuse(f"`{made.name}`, a class that extends another", at, help)
    if node.is_decorated:
        return cx.refuse(f"`{made.name}`, a class with decorators", at)
    if any(member.key is None for member in node.members):
        return cx.refuse(f"`{made.name}`, a class with a `static` block", at, "give each static field a value")
    if any(member.key and member.key.span.text == "Symbol.hasInstance" for member in node.members):
        return cx.refuse(f"`{made.name}`, a class with its own `instanceof`", at)
    return None


def need_class(cx: Context, value: Value, at: Position) -> Class:
    if not isinstance(value, Class):
        raise cx.refuse(f"{describe(value)} as a class", at, "declare it with `class`")
    if refusal := _refusal(cx, value, at):
        raise refusal
    return value


def _empty_function(node: tree.Class) -> tree.Function:
    return tree.Function(node.span, None, [], [], None, tree.Block(node.span, []), False, False, False)


def _add_field(cx: Context, record: Record, owner: str, key: str, member: tree.Property) -> None:
    shape = typenames.of_field(cx, member) if member.type else None

    def initial() -> Value:
        assert member.value is not None
        value = cx.evaluate(member.value)
        return coercion.coerce(cx, value, shape, cx.at(member.value)) if shape else value

    value = cx.deferring(initial) if member.value else UNSET
    _add_slot(cx, record, owner, key, value, shape, cx.at(member))


def _add_slot(
    cx: Context, record: Record, owner: str, key: str, value: Value, shape: Shape | None, at: Position
) -> None:
    slot = slots.new_slot(cx, value, cx.site((at.span, "field")), at, slots.kept_shape(shape))
    slot.part_of, record.slots[key] = (record.identity, key), slot
    slots.give_name(cx, slot, f"{owner[:1].lower()}{owner[1:]}_{key.removeprefix('#')}", at)
    if not cx.static:
        cx.answers.clear()


def with_type_args(cx: Context, made: Class, type_args: Sequence[Shape]) -> Class:
    """`Box<f32>`, whose methods see that type."""
    origin, key = made.origin or made, tuple(type_args)
    if all(shape is ANY for shape in key):
        return origin
    if key not in origin.instantiations:
        scope = Scope(origin.scope)
        typenames.bind_type_params(cx, scope, origin.node.type_params, key)
        origin.instantiations[key] = replace(origin, scope=scope, origin=origin, type_args=key)
    return origin.instantiations[key]


def construct(cx: Context, node: tree.New, callee: Value) -> Value:
    at = cx.at(node)
    made = need_class(cx, callee, cx.at(node.callee))
    made = with_type_args(cx, made, [typenames.resolve(cx, written) for written in node.type_args])
    args, places = calls.arguments(cx, node.args)
    function = made.constructor
    if len(args) > len(function.params) and not (function.params and function.params[-1].rest):
        message = f"`new {made.name}` takes {len(function.params)} argument(s), not {len(args)}"
        raise CompileError("type-mismatch", message, places[len(function.params)])
    closure = Closure(function, made.scope, made.name, made.born)
    return calls.Call(cx, closure, args, places, at, constructs=made).result()


def start_instance(cx: Context, made: Class, scope: Scope) -> None:
    """Makes `this` for a constructor that has not bound its parameters yet."""
    scope.this = record = aggregates.record_of(cx, {})
    record.of_class, record.named = made, True
    if not cx.static and not any(isinstance(node, tree.Return) for node in _statements_in(made.constructor.body)):
        cx.frame.building = record, cx.branches


def add_fields(cx: Context, made: Class, record: Value | None) -> None:
    """Runs before the constructor's body."""
    assert isinstance(record, Record)
    for param in made.constructor.params:
        if param.is_field and isinstance(param.target, tree.Name):
            shape = typenames.of_field(cx, param) if param.type else None
            _add_slot(cx, record, made.name, param.target.name, cx.evaluate(param.target), shape, cx.at(param))
    for key, member in made.fields:
        _add_field(cx, record, made.name, key, member)


def _statements_in(node: tree.Node) -> list[tree.Node]:
    inner = (child for child in node.children() if isinstance(child, tree.Stmt | tree.Case))
    return [node, *(found for child in inner for found in _statements_in(child))]


def defines(cx: Context, holder: Value, slot: Slot) -> bool:
    """Whether an assignment gives a field its first value, on every path through the constructor.

    The field is then as it would be in a literal: a constant stays one, and a record is shared.
    """
    if cx.frame.building != (holder, cx.branches) or cx.frame.targets or not isinstance(holder, Record):
        return False
    return slot.value is UNSET and slots.is_fixed(slot) and not holder.identity.is_copied


def is_instance(cx: Context, value: Value, made: Class, at: Position) -> ir.Expr:
    note_test(cx, value)
    if isinstance(value, Union):
        return unions.holds(cx, value, partial(is_instance, cx, made=made, at=at), at)
    own = value.of_class if isinstance(value, Record) else None
    return ir.Const(BOOL, at, own is not None and (own.origin or own) is (made.origin or made))
