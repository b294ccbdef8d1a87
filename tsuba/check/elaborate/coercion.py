"""Gives a value the type that an annotation asks for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tsuba.check.elaborate import aggregates, conformance, memory, presence, slices, slots, unions, windows
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import convert, numeric
from tsuba.check.elaborate.shapes import (
    POINTERS_HELP,
    ArrayShape,
    Loose,
    OptionalShape,
    PointerShape,
    RecordShape,
    Shape,
    TupleShape,
    ViewShape,
    find_layout,
    is_optional,
    same_layout,
)
from tsuba.check.elaborate.values import (
    Array,
    Closure,
    How,
    Key,
    Nothing,
    Pointer,
    Record,
    Site,
    Slot,
    Stored,
    Typed,
    Union,
    Unknown,
    Value,
    describe,
    is_storage,
    lookup_of,
    slots_of,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import Scalar

_PRIVATE_SPACES = {"local", "table"}
"""A `local_ptr` may point to either."""


def coerce(cx: Context, value: Value, shape: Shape, at: Position, how: How = "implicit") -> Value:
    if isinstance(value, Unknown):
        return value
    if type(value) is Union:
        return _of_union(cx, value, shape, at, how)
    if isinstance(shape, Scalar):
        return presence.with_lookup(convert(cx, value, shape, at, how), lookup_of(value))
    if isinstance(shape, Loose):
        conformance.check(cx, value, shape, at, is_cast=how == "cast")
        if isinstance(value, Closure) and shape.signature and not value.signature:
            return replace(value, signature=shape.signature, original=value)
        if shape.kind == "number":
            return numeric(value, at)
        member = conformance.member_for(value, shape, at) if len(shape.options) > 1 else None
        return coerce(cx, value, member, at, how) if member else value
    if isinstance(shape, OptionalShape):
        return value if isinstance(value, Nothing) else coerce(cx, value, shape.inner, at, how)
    if isinstance(shape, PointerShape):
        return _to_pointer(cx, value, shape, at)
    if isinstance(shape, ViewShape):
        if not (isinstance(value, Record) and value.is_view):
            raise _mismatch(value, shape, at)
        if shape.rank not in (None, aggregates.length_of(slots.sample(value.slots["shape"], at))):
            raise CompileError("type-mismatch", f"expected {shape}, but this view has another rank", at)
        return _with_shapes(cx, value, {"data": shape.data}, at, how)
    # A record that has a name, and that needed no conversion once, needs none the next time.
    if (value, id(shape)) in cx.conforming:
        return value
    result = _to_aggregate(cx, value, shape, at, how)
    if result is value and how == "implicit" and _is_settled(cx, value):
        cx.conforming[value, id(shape)] = shape
    return result


def _of_union(cx: Context, union: Union, shape: Shape, at: Position, how: How) -> Value:
    """`undefined` and `null` pass any annotation, as they do after `!`. They stop the kernel only if they are used."""

    def is_meant(option: Value) -> bool:
        return not isinstance(option, Nothing) and conformance.fits(option, shape, at)

    # A cast, or a test that only tsc can follow, may have ruled the others out. If none is meant, that is an error.
    is_any_meant = any(map(is_meant, union.options.values()))

    def convert_option(option: Value) -> Value:
        if is_meant(option):
            return coerce(cx, option, shape, at, how)
        is_passed = isinstance(option, Nothing) or how == "cast" or (is_any_meant and isinstance(option, Record))
        return option if is_passed else coerce(cx, option, shape, at, how)

    return unions.changed(union, convert_option)


def _is_settled(cx: Context, value: Value) -> bool:
    """Whether none of its parts can still be replaced, or change its type."""
    if not isinstance(value, Record | Array):
        return False
    owner = value.identity.owner
    is_running = cx.static and owner is cx.owner
    return not is_running and (value.named or owner is not cx.first_owner)


def _to_aggregate(
    cx: Context, value: Value, shape: RecordShape | TupleShape | ArrayShape, at: Position, how: How
) -> Value:
    if isinstance(shape, RecordShape):
        return _to_record(cx, value, shape, at, how)
    if (lent := slices.slice_type(value)) and isinstance(shape, ArrayShape) and shape.length is None:
        if shape.element is lent.element or isinstance(shape.element, Loose):
            return value
    length = aggregates.length_of(value)
    wanted = len(shape.elements) if isinstance(shape, TupleShape) else shape.length
    if length is None:
        raise _mismatch(value, shape, at)
    if wanted not in (None, length):
        raise CompileError("type-mismatch", f"expected {wanted} elements, but this has {length}", at)
    if isinstance(value, Array):
        return _to_array(cx, value, shape, at, how)
    assert isinstance(value, Stored)
    for element in set(shape.elements) if isinstance(shape, TupleShape) else [shape.element]:
        _check_elements(value, element, at)
    return value


def _mismatch(value: Value, shape: Shape, at: Position) -> CompileError:
    return CompileError("type-mismatch", f"expected {shape}, but this is {describe(value)}", at)


def _to_record(cx: Context, record: Value, shape: RecordShape, at: Position, how: How) -> Value:
    if not isinstance(record, Record):
        raise _mismatch(record, shape, at)
    if shape.is_class and record.of_class:
        return record
    if how != "cast":
        conformance.check_keys(cx, record, [shape], at)
    for name, field in shape.fields:
        if not aggregates.has_member(record, name) and not is_optional(field) and how != "cast":
            raise CompileError("type-mismatch", f"this lacks the field `{name}` of {shape}", at)
    return _with_shapes(cx, record, {name: field for name, field in shape.fields if name in record.slots}, at, how)


def _to_array(cx: Context, array: Array, shape: TupleShape | ArrayShape, at: Position, how: How) -> Value:
    cx.spend(len(array.slots), at)
    shapes = shape.elements if isinstance(shape, TupleShape) else [shape.element] * len(array.slots)
    result = _with_shapes(cx, array, dict(enumerate(shapes)), at, how)
    assert isinstance(result, Array)
    if isinstance(shape, ArrayShape) and not isinstance(shape.element, Loose):
        if result is not array or (array.identity.owner is cx.owner and not array.element):
            result.element = shape.element
    return result


def _with_shapes(
    cx: Context, whole: Record | Array, shapes: Mapping[Key, Shape], at: Position, how: How
) -> Record | Array:
    """The same record or array, with its parts in these types. Nothing is copied.

    A part that no name can reach yet, as in a fresh literal, is converted for good. Any other part keeps its type, and
    the result has a view of it.
    """
    site = cx.site((at.span, "typed"))
    parts = slots_of(whole)
    views = {}
    for key, shape in shapes.items():
        slot = parts[key]
        if slot.shape == shape or isinstance(slot.value, Unknown):
            continue
        value = slots.peek(cx, slot, at)
        converted = coerce(cx, value, shape, at, how)
        if cx.static and slot.owner is cx.owner:
            slot.value, slot.shape = converted, shape
        elif not _matters(shape, value, converted):
            continue
        elif slot.owner is cx.owner and not (slot.name or slot.original or slot.is_frozen) and slots.is_fixed(slot):
            _replace_part(cx, whole, key, converted, aggregates.part_site(cx, site, key), shape, at)
        elif not _has_shape(value, converted, shape):
            views[key] = Slot(converted, slot.owner, slot.name, shape, part_of=slot.part_of, original=slot, how=how)
    if not views:
        return whole
    parts = {**slots_of(whole), **views}
    if isinstance(whole, Record):
        fields = {str(key): slot for key, slot in parts.items()}
        is_view = whole.is_view and views.keys() == {"data"}  # Converted sizes or strides may name other memory.
        return replace(whole, slots=fields, born=cx.now(), named=False, is_view=is_view)
    return replace(whole, slots=list(parts.values()), born=cx.now(), named=False, home=None)


def _matters(shape: Shape, value: Value, converted: Value) -> bool:
    """Whether a slot must remember its type, for its value or for those that it may be assigned."""
    if isinstance(shape, Loose):
        return conformance.converts(shape)
    return not isinstance(shape, OptionalShape) or converted is not value or isinstance(value, Nothing)


def _replace_part(
    cx: Context, whole: Record | Array, key: Key, value: Value, site: Site, shape: Shape, at: Position
) -> None:
    slot = slots.new_slot(cx, value, site, at, shape)
    slot.part_of = whole.identity, key
    if isinstance(whole, Record):
        whole.slots[str(key)] = slot
    else:
        whole.slots[int(key)] = slot


def _has_shape(value: Value, converted: Value, shape: Shape) -> bool:
    """Whether a slot with this value, and no annotation, already acts as if it had one."""
    if isinstance(value, Typed):
        return value.type is shape and not value.hint and not value.type.is_narrow
    return converted is value


def _check_elements(value: Stored | Pointer, element: Shape, at: Position) -> None:
    layout = value.layout if isinstance(value, Stored) else ir.pointer_of(value.expr).element
    held = layout.element if isinstance(value, Stored) and isinstance(layout, types.Array) else layout
    wanted = find_layout(element)
    if wanted and not same_layout(held, wanted):
        help = "`reinterpret<T>(p)` sees the same bytes as another type, and `map` converts an array"
        raise CompileError("type-mismatch", f"expected elements of {wanted}, but these are {held}", at, help)


def _space_of(value: Value) -> str | None:
    if isinstance(value, Pointer):
        return ir.pointer_of(value.expr).space
    if isinstance(value, Stored):
        return value.space
    return "local" if isinstance(value, Array) else None


def _wrong_space(found: str, wanted: str, at: Position) -> CompileError:
    help = "a pointer never changes space: copy the data, or write one helper for each space or a generic one"
    return CompileError("address-space", f"expected {wanted} memory, but this points to {found} memory", at, help)


def _not_writable(at: Position) -> CompileError:
    return CompileError("read-only", "a const_ptr cannot become a global_ptr", at, "ask for a `const_ptr` there too")


def _to_pointer(cx: Context, value: Value, shape: PointerShape, at: Position) -> Value:
    if isinstance(value, Nothing) and shape.nullable:
        return value
    space = _space_of(value)
    if space is None:
        help = POINTERS_HELP if isinstance(value, Typed) and value.type.is_int else ""
        raise CompileError("type-mismatch", f"expected {shape}, but this is {describe(value)}", at, help)
    if space != shape.space and not (space in _PRIVATE_SPACES and shape.space in _PRIVATE_SPACES):
        raise _wrong_space(space, shape.space, at)
    if isinstance(value, Array):
        return _to_array(cx, value, ArrayShape(shape.element), at, "implicit")
    assert isinstance(value, Pointer | Stored)
    _check_elements(value, shape.element, at)
    if space != "global":
        return value
    expr = pointer_to(cx, value, at)
    pointer = ir.pointer_of(expr)
    if pointer.readonly and not shape.readonly:
        raise _not_writable(at)
    if isinstance(value, Pointer) and pointer.readonly == shape.readonly:
        return value
    expr = make.reinterpret(expr, pointer.element, readonly=shape.readonly)
    return Pointer(expr, getattr(value, "nullable", False), value.lookup)


def pointer_to(cx: Context, value: Value, at: Position) -> ir.Expr:
    """A pointer's own address, or that of an array's first element."""
    value = unions.present(cx, value, at)
    if isinstance(value, Pointer):
        return value.expr
    if isinstance(value, Array) and value.slots:
        value = windows.in_memory(cx, value, at)
    if isinstance(value, Stored) and isinstance(value.layout, types.Array):
        return memory.part(value, 0, at).address
    raise CompileError("type-mismatch", f"expected a pointer or an array, but this is {describe(value)}", at)


def exact_pointer(cx: Context, value: Value, to: types.Pointer, at: Position) -> ir.Expr:
    if isinstance(value, Nothing):
        return ir.Const(to, at, 0)
    if (space := _space_of(value)) and space != to.space:
        raise _wrong_space(space, to.space, at)
    expr = pointer_to(cx, value, at)
    found = ir.pointer_of(expr)
    if not same_layout(found.element, to.element):
        raise CompileError("type-mismatch", f"expected {to}, but this is {found}", at, "use `reinterpret<T>(p)`")
    if found.readonly and not to.readonly:
        raise _not_writable(at)
    return make.reinterpret(expr, to.element, readonly=to.readonly)


def merge_pointers(
    cx: Context, values: Sequence[Value], at: Position, choose: Callable[[list[ir.Expr]], ir.Expr]
) -> Value:
    """A run-time choice among pointers or arrays, of one space and type. `choose` makes the code for it."""
    arrays = [value for value in values if isinstance(value, Stored)]
    if len(arrays) == len(values) and all(array.address.type == arrays[0].address.type for array in arrays):
        address = choose([memory.whole(array).address for array in arrays])
        sites = frozenset().union(*(array.arrays for array in arrays))
        chosen = Stored(address, sites, cx.now(), is_storage=any(array.is_storage for array in arrays))
        return aggregates.inherit_kind(chosen, *arrays)
    given = [value for value in values if not isinstance(value, Nothing)]
    spaces = list(dict.fromkeys(space for value in given if (space := _space_of(value))))
    if len(spaces) > 1:
        raise _wrong_space(spaces[1], spaces[0], at)
    if any(map(is_storage, values)):
        raise CompileError("type-mismatch", "these arrays differ in type or length", at, "give each the same")
    found = [ir.pointer_of(pointer_to(cx, value, at)) for value in given]
    to = found[0]._replace(readonly=any(pointer.readonly for pointer in found))
    nullable = any(isinstance(value, Nothing) or getattr(value, "nullable", False) for value in values)
    return Pointer(choose([exact_pointer(cx, value, to, at) for value in values]), nullable)
