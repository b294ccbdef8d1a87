"""The declared type of a name, for those checks of tsc that the name's value cannot decide."""

from __future__ import annotations

from tsuba.check.elaborate import conformance, typenames
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.shapes import ANY, OPAQUE, ArrayShape, OptionalShape, RecordShape, Shape, one_of
from tsuba.check.elaborate.unions import RecordKind, kind_of
from tsuba.check.elaborate.values import Builtin, Closure, Record, Scope, Text, Union, Value, describe
from tsuba.diagnostics import CompileError, Position
from tsuba.parse import tree
from tsuba.resolve import Binding, External

_TYPE_NAMES = ("bigint", "boolean", "function", "number", "object", "string", "symbol", "undefined")


def check_field(cx: Context, record: tree.Node, name: str, at: Position) -> None:
    """Refuses `record.name` if the declared type has no such field. `record` may also be a pattern."""
    shape = type_of(cx, record)
    options = conformance.alternatives(shape) if shape else ()
    shapes = [option for option in options if isinstance(option, RecordShape) and not option.is_open]
    known = [key for option in shapes for key, _ in option.fields]
    if shapes and len(shapes) == len(options) and name not in known:
        raise conformance.no_field(" | ".join(map(str, shapes)), name, known, at)


def check_comparison(cx: Context, node: tree.Expr, other: tree.Expr) -> None:
    """Refuses `mode === "fsat"` if `mode` is declared as `"fast" | "exact"`."""
    if isinstance(other, tree.String) and isinstance(node, tree.Unary) and node.op == "typeof":
        conformance.check(cx, Text(other.value), one_of(_TYPE_NAMES), cx.at(other))
    elif isinstance(other, tree.String) and (shape := type_of(cx, node)):
        options = conformance.alternatives(shape)
        # A constant with one value is a switch that people edit, so it may be compared with any other.
        if len(conformance.words_in(options)) == len(options) > 1:
            conformance.check(cx, Text(other.value), shape, cx.at(other))


def check_called(cx: Context, test: tree.Expr, value: Value, at: Position) -> None:
    """Refuses `if (electOne)`. A name that could also hold `undefined`, such as an optional callback, may be tested."""
    if not isinstance(test, tree.Name) or not isinstance(value, Builtin | Closure):
        return
    referent = cx.program.values.get(test)
    holder = cx.program.parent(referent.name) if isinstance(referent, Binding) else None
    is_constant = isinstance(holder, tree.Declarator) and not holder.type and isinstance(holder.value, tree.Function)
    if isinstance(referent, External) or is_constant or isinstance(holder, tree.Function | tree.FunctionDecl):
        message = f"`{test.name}` is a function, so this test is always true"
        raise CompileError("type-mismatch", message, at, f"call it: `{test.name}()`")


def check_never(cx: Context, written: tree.Type | None, value: Value, at: Position) -> None:
    """Refuses `const _: never = shape` where the tests before it have left an alternative."""
    if not isinstance(written, tree.TypeName) or written.root.name != "never" or cx.static:
        return
    for option in value.options.values() if isinstance(value, Union) else [value]:
        kind = kind_of(option)
        words = [f'"{option.value}"'] if isinstance(option, Text) else []
        words += [f'{key}: "{word}"' for key, word in sorted(kind.words)] if isinstance(kind, RecordKind) else []
        if words or isinstance(value, Union):
            found = ", ".join(words) or describe(option)
            raise CompileError("type-mismatch", f"this should be `never`, but it can be {found}", at, "add that case")


def check_argument(cx: Context, param: tree.Element, record: Record, at: Position) -> None:
    """For a parameter with no annotation, such as `{ gain = 1 } = {}`, whose type tsc infers."""
    if shape := _declared_type(cx, param.target):
        conformance.check_keys(cx, record, conformance.alternatives(shape), at)


def type_of(cx: Context, node: tree.Node | None) -> Shape | None:
    """The type of a name, a field or a pattern, where the source spells that out."""
    if isinstance(node, tree.Member):
        return _field_type(type_of(cx, node.object), node.name)
    if isinstance(node, tree.Name):
        binding = cx.program.values.get(node)
        if not isinstance(binding, Binding):
            return None
        if isinstance(enum := binding.declaration, tree.Enum) and not binding.merged:
            return RecordShape(f"`{node.name}`", tuple((member.name.name, OPAQUE) for member in enum.members))
        return _declared_type(cx, binding.name)
    return _declared_type(cx, node) if isinstance(node, tree.ObjectPattern) else None


def _declared_type(cx: Context, target: tree.Node) -> Shape | None:
    """For what a declaration or a parameter declares: its annotation, or else the type of what it is given."""
    declaration = cx.program.parent(target)
    if not isinstance(declaration, tree.Declarator | tree.Element):
        return None
    owner = cx.program.parent(declaration)
    if declaration.type:
        return _resolved(cx, declaration.type)
    if isinstance(declaration, tree.Declarator):
        if isinstance(target, tree.Name):
            return _type_of_literal(declaration.value, f"`{target.name}`")
        return type_of(cx, declaration.value)
    if isinstance(declaration.key, tree.String):
        return _field_type(type_of(cx, owner), declaration.key.value)
    if not isinstance(owner, tree.Function):
        return None
    holder = cx.program.parent(owner)
    if isinstance(holder, tree.Declarator) and holder.type:
        return _parameter_type(cx, holder.type, owner.params.index(declaration))
    # Elsewhere a function may be a callback, whose parameters get their types from its use.
    return _type_of_default(declaration) if isinstance(holder, tree.Declarator | tree.FunctionDecl) else None


def _resolved(cx: Context, node: tree.Type) -> Shape:
    """A type parameter stands for its constraint, or for any type."""
    declaration = _declaration_of(cx, node)
    if isinstance(declaration, tree.TypeParam) and declaration.constraint:
        node = declaration.constraint
    with cx.scoped(Scope(None)):
        return typenames.resolve(cx, node)


def _declaration_of(cx: Context, node: tree.Type) -> tree.Node | None:
    referent = cx.program.types.get(node.root) if isinstance(node, tree.TypeName) else None
    return referent.declaration if isinstance(referent, Binding) else None


def _parameter_type(cx: Context, function_type: tree.Type, position: int) -> Shape | None:
    if isinstance(alias := _declaration_of(cx, function_type), tree.TypeDecl):
        function_type = alias.type
    params = function_type.params if isinstance(function_type, tree.FunctionType) else []
    return _resolved(cx, param) if position < len(params) and (param := params[position]) else None


def _type_of_default(param: tree.Element) -> Shape | None:
    shape = _type_of_literal(param.default, "the default")
    if not isinstance(shape, RecordShape) or not isinstance(param.target, tree.ObjectPattern):
        return shape
    keys = [element.key.value if isinstance(element.key, tree.String) else None for element in param.target.elements]
    optional = {key: OptionalShape(OPAQUE) for key in keys if key is not None}
    return None if None in keys else RecordShape("this parameter", tuple((optional | dict(shape.fields)).items()))


def _field_type(record: Shape | None, name: str) -> Shape | None:
    options = conformance.alternatives(record) if record else ()
    fields = [dict(option.fields).get(name) if isinstance(option, RecordShape) else None for option in options]
    known = tuple(field for field in fields if field)
    return ANY._replace(options=known) if known and len(known) == len(fields) else None


def _type_of_literal(node: tree.Expr | None, name: str) -> Shape | None:
    """Only its keys, or the strings of an array that is `as const`."""
    is_exact = isinstance(node, tree.Cast) and node.type is None
    node = node.value if isinstance(node, tree.Cast) and is_exact else node
    if is_exact and isinstance(node, tree.ArrayLiteral):
        words = [item.value for item in node.items if isinstance(item, tree.String)]
        return ArrayShape(one_of(words)) if words and len(words) == len(node.items) else None
    if not isinstance(node, tree.ObjectLiteral):
        return None
    fields = []
    for member in node.members:
        if not isinstance(member, tree.Property) or (key := conformance.key_of(member)) is None:
            return None
        inner = _type_of_literal(member.value, f"`{key}`")
        fields.append((key, inner if isinstance(inner, RecordShape) and inner.fields else OPAQUE))
    return RecordShape(name, tuple(fields))
