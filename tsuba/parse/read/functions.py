"""Reads functions, arrows, methods and their parameters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from tree_sitter import Node

from tsuba.parse import tree
from tsuba.parse.read import classes, expressions, patterns, statements, types
from tsuba.parse.read.reader import Context, Reader, child_kinds, fail, field

MODIFIERS = ("accessibility_modifier", "override_modifier", "static", "readonly")


def function(
    reader: Reader, node: Node, read_arrow_body: Callable[[], tree.Block | tree.Expr] | None = None
) -> tree.Function:
    kinds, outer = child_kinds(node), reader.context
    is_async, is_generator, is_arrow = "async" in kinds, "*" in kinds, read_arrow_body is not None
    new_target = outer.new_target or not is_arrow
    with reader.inside(Context(new_target=new_target, ambient=outer.ambient)):
        type_params = types.type_parameters(reader, node)
        params = parameters(reader, node)
        returns = types.optional_annotation(reader, node, "return_type")
    with reader.inside(Context(is_async, is_generator, returns=True, new_target=new_target, ambient=outer.ambient)):
        body = read_arrow_body() if read_arrow_body else statements.block(reader, field(node, "body"))
    return tree.Function(reader.span(node), None, type_params, params, returns, body, is_arrow, is_async, is_generator)


def signature(reader: Reader, node: Node) -> tree.FunctionType:
    """A function with no body. What a function type returns is left to the caller."""
    type_params = types.type_parameters(reader, node)
    params = parameters(reader, node)
    for param in params:
        if param.default:
            raise fail("a parameter of a function with no body cannot have a default", param.default.span)
    annotation = next((child for child in node.children if child.type.endswith("_annotation")), None)
    returns = annotation and types.annotation(reader, annotation)
    return tree.FunctionType(reader.span(node), type_params, [param.type for param in params], returns)


def method(reader: Reader, node: Node, start: int, in_class: bool) -> tree.Property:
    kinds = child_kinds(node)
    if not in_class:
        refuse_modifiers(reader, node, (*MODIFIERS, "?"))
    key = expressions.property_key(reader, field(node, "name"), allows_private=in_class)
    value = function(reader, node)
    kind: Literal["get", "set", "method"] = "get" if "get" in kinds else "set" if "set" in kinds else "method"
    if kind != "method":
        refuse_modifiers(reader, node, ("async", "?"))
    if kind == "get" and (value.params or value.type_params):
        raise fail("a getter takes no parameters", key.span)
    if kind == "set" and (len(value.params) != 1 or value.params[0].rest or value.type_params or value.returns):
        raise fail("a setter takes exactly one parameter, and has no return type", key.span)
    return tree.Property(
        reader.between(start, node.end_byte), key, value, kind, is_static=not {"static", "static get"}.isdisjoint(kinds)
    )


def refuse_modifiers(reader: Reader, node: Node, kinds: tuple[str, ...]) -> None:
    for child in node.children:
        if child.type in kinds:
            raise fail(f"`{reader.spelling(child)[:40]}` cannot be used here", child)


def parameters(reader: Reader, function: Node) -> list[tree.Element]:
    """A `this` parameter takes no argument, and is left out."""
    if single := function.child_by_field_name("parameter"):
        return [tree.Element(reader.span(single), None, reader.new_name(single), None, None, False, False)]
    listed = field(function, "parameters")
    name = function.child_by_field_name("name")
    is_constructor = name is not None and reader.spelling(name).strip("'\"") == "constructor"
    found: list[tree.Element] = []
    follows_optional = False
    for index, node in enumerate(listed.named_children):
        target = field(node, "pattern")
        if target.start_byte > node.start_byte:
            refuse_modifiers(reader, node, () if is_constructor else MODIFIERS)
            classes.check_decorators(reader, node)
        if target.type == "this" and index == 0:
            refuse_modifiers(reader, node, ("?", "="))
            types.optional_annotation(reader, node, "type")
            continue
        parameter = _parameter(reader, node, target)
        if parameter.rest and (node != listed.children[-2] or parameter.default or parameter.optional):
            raise fail("a `...` parameter comes last, with no `?`, no default and no comma", node)
        if follows_optional and not (parameter.optional or parameter.rest or parameter.default):
            raise fail("a required parameter cannot follow an optional one", target)
        follows_optional |= parameter.optional
        found.append(parameter)
    return found


def _parameter(reader: Reader, node: Node, target: Node) -> tree.Element:
    is_rest, is_optional = target.type == "rest_pattern", node.type == "optional_parameter"
    declared = patterns.pattern(reader, target.children[1] if is_rest else target, declares=True)
    annotation = types.optional_annotation(reader, node, "type")
    default = expressions.optional_expression(reader, node, "value")
    if is_optional and default:
        raise fail("a parameter cannot have both `?` and a default", node, "remove the `?`")
    span = reader.between(target.start_byte, node.end_byte)
    is_field = target.start_byte > node.start_byte and any(child.type in MODIFIERS for child in node.children)
    return tree.Element(span, None, declared, annotation, default, is_rest, is_optional, is_field=is_field)
