"""The checks of tsc that decide a result, for those who compile without tsc.

A misspelt option, field or string would otherwise be dropped without a word. Each check here refuses only what tsc
refuses too.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence

from tsuba.check.elaborate import aggregates, slots
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.shapes import (
    ANY,
    NUMBER,
    OPAQUE,
    ArrayShape,
    Loose,
    OptionalShape,
    RecordShape,
    Shape,
    TupleShape,
    is_optional,
    takes_anything,
)
from tsuba.check.elaborate.values import (
    Array,
    Builtin,
    Class,
    Closure,
    KernelValue,
    Nothing,
    Number,
    Record,
    Text,
    Typed,
    Union,
    Unknown,
    Value,
    describe,
    is_numeric,
    is_scalar,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.diagnostics.diagnostic import Fix
from tsuba.diagnostics.suggest import nearest
from tsuba.ir.types import BOOL, Scalar
from tsuba.parse import tree
from tsuba.scalars import number_text

_PASSES_TYPE_DOWN = (tree.Conditional, tree.Binary, tree.Property, tree.ObjectLiteral, tree.ArrayLiteral)


def check(cx: Context, value: Value, shape: Shape, at: Position, *, is_cast: bool = False) -> None:
    """Checks a value against a type without converting it."""
    if shape is ANY or shape is NUMBER:
        return
    if isinstance(value, Union):
        return
    if is_cast:
        if shape == OPAQUE and is_numeric(value):
            help = "name a sized type such as `f32`, or drop the cast"
            raise CompileError("unsupported", "Tsuba cannot work out this type, so it cannot convert to it", at, help)
        # A cast may claim any type, except that something else is a string.
        is_to_string = isinstance(shape, Loose) and shape.kind == "string"
        if not is_to_string or isinstance(value, Text):
            return
    options = alternatives(shape)
    only = options[0] if len(options) == 1 else None
    if isinstance(value, Record):
        check_keys(cx, value, options, at)
    if isinstance(value, Record) and isinstance(only, RecordShape):
        for name, field in only.fields:
            if name in value.slots:
                check(cx, slots.sample(value.slots[name], at), field, at)
    elif isinstance(value, Array) and isinstance(only, ArrayShape):
        for slot in value.slots:
            check(cx, slots.sample(slot, at), only.element, at)
    if not fits(value, shape, at):
        raise _refusal(value, shape, at)


def alternatives(shape: Shape) -> Sequence[Shape]:
    """The members of a union, without `null` and `undefined`."""
    if isinstance(shape, OptionalShape):
        return alternatives(shape.inner)
    if isinstance(shape, Loose) and shape.options:
        return [alternative for option in shape.options for alternative in alternatives(option)]
    return [shape]


def fits(value: Value, shape: Shape, at: Position) -> bool:
    """False only if the value certainly does not have the type."""
    if isinstance(value, Unknown) or (is_optional(shape) and isinstance(value, Nothing)):
        return True
    if isinstance(value, Union):
        return any(fits(option, shape, at) for option in value.options.values())
    if (options := alternatives(shape)) != [shape]:
        return any(fits(value, option, at) for option in options)
    if isinstance(shape, Scalar):
        return is_scalar(value) and (shape is BOOL) == _is_bool(value)
    if isinstance(shape, RecordShape) and isinstance(value, Record):
        return (shape.is_class and value.of_class is not None) or all(
            fits(slots.sample(value.slots[name], at), field, at)
            if name in value.slots
            else is_optional(field) or aggregates.has_member(value, name)
            for name, field in shape.fields
        )
    if not isinstance(shape, Loose):
        is_primitive = isinstance(value, Number | Nothing) or _is_bool(value)
        return not is_primitive and not (isinstance(value, Text) and isinstance(shape, ArrayShape | TupleShape))
    if shape.is_literal and isinstance(value, Text | Number):
        return value.value == shape.value
    match shape.kind:
        case "string":
            return isinstance(value, Text)
        case "number":
            return is_numeric(value)
        case "function":
            return isinstance(value, Closure | Builtin | Class | KernelValue)
    return True


def converts(union: Loose) -> bool:
    """Whether it is a union such as `f32 | "auto"` or `Circle | Square`, whose members give a value its types."""
    return len(union.options) > 1 and union.kind != "number" and any(map(_has_sized_number, union.options))


def _has_sized_number(shape: Shape) -> bool:
    if isinstance(shape, RecordShape):
        return any(_has_sized_number(field) for _, field in shape.fields)
    if isinstance(shape, TupleShape | ArrayShape):
        return any(map(_has_sized_number, shape.elements if isinstance(shape, TupleShape) else [shape.element]))
    if isinstance(shape, OptionalShape | Loose):
        return any(map(_has_sized_number, shape.options if isinstance(shape, Loose) else [shape.inner]))
    return isinstance(shape, Scalar) and shape is not BOOL


def member_for(value: Value, union: Loose, at: Position) -> Shape | None:
    """The member of a union whose types the value takes. Of several records that fit, it has what they agree on."""
    if not converts(union):
        return None
    options = alternatives(union)
    if is_numeric(value):
        numbers = [option for option in options if fits(value, option, at)]
        return numbers[0] if len(numbers) == 1 and isinstance(numbers[0], Scalar) else None
    if isinstance(value, Array):
        arrays = [option for option in options if _may_hold(option, value, at)]
        return arrays[0] if len(arrays) == 1 and not any(map(takes_anything, options)) else None
    if not isinstance(value, Record) or value.is_view:
        return None
    records = [option for option in options if isinstance(option, RecordShape) and fits(value, option, at)]
    if value.of_class and any(record.is_class for record in records):
        return None
    declared = [field for record in records for field in record.fields if field[0] in value.slots]
    agreed = {key: shape for key, shape in declared if all(shape == other for name, other in declared if name == key)}
    return RecordShape(records[0].name, tuple(agreed.items()), is_open=True) if agreed else None


def _may_hold(shape: Shape, array: Array, at: Position) -> bool:
    if not isinstance(shape, TupleShape) or len(shape.elements) != len(array.slots):
        return isinstance(shape, ArrayShape)
    return all(fits(slots.sample(slot, at), part, at) for slot, part in zip(array.slots, shape.elements, strict=True))


def _is_bool(value: Value) -> bool:
    return isinstance(value, Typed) and value.type is BOOL


def _refusal(value: Value, shape: Shape, at: Position) -> CompileError:
    options = alternatives(shape)
    wanted = " | ".join(dict.fromkeys(map(str, options)))
    close = isinstance(value, Text) and nearest(value.value, words_in(options))
    found = json.dumps(value.value, ensure_ascii=False) if isinstance(value, Text) else describe(value)
    help = f"did you mean {json.dumps(close, ensure_ascii=False)}?" if close else ""
    return CompileError("type-mismatch", f"expected {wanted}, but this is {found}", at, help)


def words_in(options: Sequence[Shape]) -> list[str]:
    """The string literal types among the options."""
    return [option.value for option in options if isinstance(option, Loose) and isinstance(option.value, str)]


def check_keys(cx: Context, record: Record, options: Sequence[Shape], at: Position) -> None:
    """Refuses an object literal with a key that the expected type lacks, as in `{ maks: 1 }` for `{ mask?: u32 }`."""
    shapes = [option for option in options if isinstance(option, RecordShape)]
    # In a union, a field such as `kind` tells which member is meant.
    shapes = [shape for shape in shapes if len(shapes) > 1 and _is_told_by_word(record, shape, at)] or shapes
    takes_any = any(map(takes_anything, options))
    if record.literal is None or not shapes or takes_any or any(shape.is_open for shape in shapes):
        return
    known = [name for shape in shapes for name, _ in shape.fields]
    written = {key_of(member): member for member in record.literal.members if isinstance(member, tree.Property)}
    unknown = [key for key in written if key is not None and key not in known]
    if not unknown:
        return
    # tsc also refuses a named object that has none of the keys, if all are optional.
    all_optional = all(is_optional(field) for shape in shapes for _, field in shape.fields)
    is_unrelated = all_optional and record.slots.keys().isdisjoint(known) and _is_named(cx, record.literal, at)
    if is_unrelated or _stands_at(cx, record.literal, at):
        key = written[unknown[0]].key
        assert key is not None
        raise no_field(" | ".join(map(str, shapes)), unknown[0], known, Position(key.span, at.caller), can_fix=True)


def _is_told_by_word(record: Record, shape: RecordShape, at: Position) -> bool:
    words = [
        (name, field) for name, field in shape.fields if len(words_in(alternatives(field))) == len(alternatives(field))
    ]
    given = [(record.slots[name], field) for name, field in words if name in record.slots]
    return not words or all(fits(slots.sample(slot, at), field, at) for slot, field in given)


def key_of(member: tree.Property) -> str | None:
    if isinstance(member.key, tree.Number):
        return number_text(member.key.value)
    return member.key.value if isinstance(member.key, tree.String) else None


def _stands_at(cx: Context, literal: tree.Expr, at: Position) -> bool:
    """Whether the literal is the expression at `at`, or is nested in it by literals and choices alone."""
    node: tree.Node | None = literal
    while node is not None and node.span != at.span:
        node = cx.program.parent(node)
        if not isinstance(node, _PASSES_TYPE_DOWN) and not _is_as_const(node):
            return False
    return node is not None


def _is_named(cx: Context, literal: tree.Expr, at: Position) -> bool:
    """Whether the expression at `at` is a name that was declared with this literal, and with no type."""
    declarator = cx.program.parent(literal)
    if declarator and _is_as_const(declarator):
        declarator = cx.program.parent(declarator)
    if not isinstance(declarator, tree.Declarator) or declarator.type:
        return False
    return declarator.target.span.text == at.span.text


def _is_as_const(node: tree.Node | None) -> bool:
    return isinstance(node, tree.Cast) and node.type is None


def no_field(owner: str, name: str, known: Collection[str], at: Position, *, can_fix: bool = False) -> CompileError:
    lower = name.lower()
    close = nearest(name, known) or next((key for key in known if len(key) > 2 and key.lower() in lower), None)
    help = f"did you mean `{close}`?" if close else f"it has {', '.join(list(known)[:12])}"
    fixes = [Fix(f"Change to {close}", at.span, close)] if close and can_fix and close.isidentifier() else []
    return CompileError("unknown-name", f"{owner} has no field `{name}`", at, help, fixes=fixes)
