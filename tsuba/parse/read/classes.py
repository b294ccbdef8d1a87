"""Reads classes. Decorators, signatures and most modifiers are checked, and have no place in the tree."""

from __future__ import annotations

from itertools import pairwise

from tree_sitter import Node

from tsuba.parse import tree
from tsuba.parse.read import expressions, functions, object_types, statements, types
from tsuba.parse.read.reader import Context, Reader, child_kinds, fail, field

_OPERATORS = (tree.Binary, tree.Unary, tree.Update, tree.Assign, tree.Conditional, tree.Cast, tree.Yield)


def class_value(reader: Reader, node: Node, name: tree.Name | None = None) -> tree.Class:
    reader.descend(node.start_byte)
    check_decorators(reader, node)
    type_params = types.type_parameters(reader, node)
    base = None
    heritage = child_kinds(node).get("class_heritage")
    for clause in heritage.children if heritage else ():
        if clause.type == "extends_clause":
            base = _base(reader, clause)
        else:
            types.inherited_types(reader, clause)
    members = _members(reader, field(node, "body").children[1:])
    reader.depth -= 1
    body = field(node, "body")
    holders = (node.parent, node, body, *body.children)
    is_decorated = any(child.type == "decorator" for holder in holders if holder for child in holder.children)
    return tree.Class(reader.span(node), name, type_params, base, members, is_decorated=is_decorated)


def check_decorators(reader: Reader, node: Node) -> None:
    for child in node.children:
        if child.type == "decorator":
            expressions.expression(reader, child.children[1])


def _base(reader: Reader, clause: Node) -> tree.Expr:
    functions.refuse_modifiers(reader, clause, (",",))
    node = field(clause, "value")
    base = expressions.expression(reader, node)
    is_operation = isinstance(base, _OPERATORS) or (isinstance(base, tree.Function) and base.is_arrow)
    if is_operation and base.span.start == node.start_byte:
        raise fail("this base class needs parentheses around it", node)
    if type_args := clause.child_by_field_name("type_arguments"):
        types.type_arguments(reader, type_args)
    return base.value if isinstance(base, tree.Instantiation) else base


def _members(reader: Reader, nodes: list[Node]) -> list[tree.Property]:
    members = []
    start = None  # Of the first decorator, which the grammar puts beside a method and not in it.
    for node, following in pairwise(nodes):
        start = start or node.start_byte
        match node.type:
            case "decorator":
                expressions.expression(reader, node.children[1])
                continue
            case "method_definition":
                members.append(functions.method(reader, node, start, in_class=True))
            case "public_field_definition":
                members.append(_field(reader, node, following))
            case "class_static_block":
                members.append(_static_block(reader, node))
            case "method_signature" | "abstract_method_signature":
                expressions.property_key(reader, field(node, "name"), allows_private=True)
                functions.signature(reader, node)
            case "index_signature":
                object_types.check_index_signature(reader, node)
            case ",":
                raise reader.expected("`;`", node.start_byte)
        start = None
    return members


def _field(reader: Reader, node: Node, following: Node) -> tree.Property:
    check_decorators(reader, node)
    key = expressions.property_key(reader, field(node, "name"), allows_private=True)
    object_types.refuse_unfinished(reader, node)
    annotation = types.optional_annotation(reader, node, "type")
    with reader.inside(Context(new_target=True, ambient=reader.context.ambient)):
        value = expressions.optional_expression(reader, node, "value")
    statements.check_definite_mark(reader, node)
    end = following.end_byte if reader.spelling(following) == ";" else node.end_byte
    made = tree.Property(reader.between(node.start_byte, end), key, value, "value", annotation)
    # The skeleton has some modifiers masked.
    made.is_ambient = not {"declare", "abstract"}.isdisjoint(reader.text[node.start_byte : key.span.start].split())
    made.is_static, made.optional = "static" in child_kinds(node), "?" in child_kinds(node)
    return made


def _static_block(reader: Reader, node: Node) -> tree.Property:
    with reader.inside(Context(new_target=True)):
        body = statements.block(reader, field(node, "body"))
    span = reader.span(node)
    return tree.Property(
        span, None, tree.Function(span, None, [], [], None, body, False, False, False), "static-block", is_static=True
    )
