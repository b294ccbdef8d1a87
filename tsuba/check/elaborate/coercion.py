"""Gives a value the type that an annotation asks for."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tsuba.check.elaborate import aggregates, memory, slices, slots
from tsuba.check.elaborate.aliasing import choice_of, note
from tsuba.check.elaborate.context import Context, Reported
from tsuba.check.elaborate.conversions import How, convert, numeric
from tsuba.check.elaborate.shapes import (
    ArrayShape,
    Loose,
    OptionalShape,
    PointerShape,
    RecordShape,
    Shape,
    TupleShape,
    ViewShape,
    find_layout,
    same_layout,
)
from tsuba.check.elaborate.values import (
    Array,
    Nothing,
    Pointer,
    Record,
    Site,
    Slot,
    Stored,
    Text,
    Typed,
    Unknown,
    Value,
    describe,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import Scalar

_OWN = ("local", "table")


def coerce(cx: Context, value: Value, shape: Shape, at: Position, how: How = "implicit") -> Value:
    if isinstance(value, Unknown):
        return value
    if isinstance(shape, Scalar):
        return convert(cx, value, shape, at, how)
    if isinstance(shape, Loose):
        if shape.kind == "string" and not isinstance(value, Text):
            raise _mismatch(value, shape, at)
        return numeric(value, at) if shape.kind == "number" else value
    if isinstance(shape, OptionalShape):
        return value if isinstance(value, Nothing) else coerce(cx, value, shape.inner, at, how)
    if isinstance(shape, PointerShape):
        return _to_pointer(cx, value, shape, at)
    if isinstance(shape, ViewShape):
        if not (isinstance(value, Record) and value.is_view):
            raise _mismatch(value, shape, at)
        if shape.rank not in (None, aggregates.length_of(value.slots["shape"].value)):
            raise CompileError("type-mismatch", f"expected {shape}, but this view has another rank", at)
        return _to_record(cx, value, RecordShape(str(shape), (("data", shape.data),)), at, how)
    if isinstance(shape, RecordShape):
        if not isinstance(value, Record):
            raise _mismatch(value, shape, at)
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
        _check_elements(cx, value, element, at)
    return value


def _mismatch(value: Value, shape: Shape, at: Position) -> CompileError:
    return CompileError("type-mismatch", f"expected {shape}, but this is {describe(value)}", at)


def _to_record(cx: Context, record: Record, shape: RecordShape, at: Position, how: How) -> Record:
    site, made = cx.site((at.span, "record")), dict(record.slots)
    for name, field in shape.fields:
        if name in made:
            made[name] = _to_slot(cx, made[name], field, aggregates.part_site(cx, site, name), at, how, record.named)
        elif not isinstance(field, OptionalShape):
            raise CompileError("type-mismatch", f"this lacks the field `{name}` of {shape}", at)
    return record if made == record.slots else Record(made, cx.now(), is_view=record.is_view)


def _to_array(cx: Context, array: Array, shape: TupleShape | ArrayShape, at: Position, how: How) -> Value:
    cx.spend(len(array.slots), at)
    site = cx.site((at.span, "array"))
    element = shape.element if isinstance(shape, ArrayShape) else None
    shapes = shape.elements if isinstance(shape, TupleShape) else [shape.element] * len(array.slots)
    shared = [slot.site for slot in array.slots if array.named or slot.site in cx.linked]
    made = [
        _to_slot(cx, slot, each, aggregates.part_site(cx, site, key), at, how, array.named)
        for key, (slot, each) in enumerate(zip(array.slots, shapes, strict=True))
    ]
    if made == array.slots:
        if array.owner is cx.owner and element and not isinstance(element, Loose):
            array.element = array.element or element
        return array
    owner = array.owner if cx.static else cx.owner
    result = aggregates.placed(cx, Array(made, owner, site, cx.now(), name=array.name, element=element), at)
    for source in shared if isinstance(result, Stored) else ():
        note(cx, "added", site, at, source)
    return result


def _to_slot(cx: Context, slot: Slot, shape: Shape, site: Site, at: Position, how: How, is_named: bool) -> Slot:
    """The slot itself where it can be shared, else a converted copy."""
    if slot.shape == shape or isinstance(slot.value, Unknown):
        return slot
    value = slots.read(cx, slot, at)
    result = coerce(cx, value, shape, at, how)
    if cx.static and slot.owner is cx.owner:
        slot.value, slot.shape = result, shape
        return slot
    has_type = isinstance(value, Typed) and value.type is shape and not value.hint and not value.type.is_narrow
    if (result is value and not isinstance(shape, PointerShape)) or (is_named and (has_type or result is value)):
        return slot
    if cx.static:
        return Slot(result, slot.owner, slot.name, shape)
    made = aggregates.link(cx, slots.new_slot(cx, result, site, at, shape), slot, at)
    made.original = slot if is_named else slot.original
    return made


def _check_elements(cx: Context, value: Stored | Pointer, element: Shape, at: Position) -> None:
    layout = value.layout if isinstance(value, Stored) else ir.pointer_of(value.expr).element
    held = layout.element if isinstance(value, Stored) and isinstance(layout, types.Array) else layout
    wanted = find_layout(element)
    if wanted and isinstance(value, Stored) and value.inferred is not None:
        memory.learn_layout(cx, value.inferred, held, wanted)
    if wanted and not same_layout(held, wanted):
        help = "`reinterpret<T>(p)` sees the same bytes as another type, and `map` converts an array"
        raise CompileError("type-mismatch", f"expected elements of {wanted}, but these are {held}", at, help)


def _space_of(value: Value) -> str | None:
    if isinstance(value, Pointer):
        return ir.pointer_of(value.expr).space
    return value.space if isinstance(value, Stored) else "local" if isinstance(value, Array) else None


def _wrong_space(found: str, wanted: str, at: Position) -> CompileError:
    help = "a pointer never changes space: copy the data, or write one helper for each space or a generic one"
    return CompileError("address-space", f"expected {wanted} memory, but this points to {found} memory", at, help)


def _to_pointer(cx: Context, value: Value, shape: PointerShape, at: Position) -> Value:
    if isinstance(value, Nothing) and shape.nullable:
        return value
    space = _space_of(value)
    if space is None:
        raise _mismatch(value, shape, at)
    if space != shape.space and not (space in _OWN and shape.space in _OWN):
        raise _wrong_space(space, shape.space, at)
    if isinstance(value, Array):
        return _to_array(cx, value, ArrayShape(shape.element), at, "implicit")
    assert isinstance(value, Pointer | Stored)
    _check_elements(cx, value, shape.element, at)
    if space != "global":
        return value
    expr = pointer_to(cx, value, at)
    pointer = ir.pointer_of(expr)
    if pointer.readonly and not shape.readonly:
        raise CompileError("read-only", "a const_ptr cannot become a global_ptr", at, "ask for a `const_ptr` there too")
    if isinstance(value, Pointer) and pointer.readonly == shape.readonly:
        return value
    return Pointer(make.reinterpret(expr, pointer.element, readonly=shape.readonly), getattr(value, "nullable", False))


def pointer_to(cx: Context, value: Value, at: Position) -> ir.Expr:
    """A pointer, or an array's first element."""
    if isinstance(value, Pointer):
        return value.expr
    if isinstance(value, Stored) and isinstance(value.layout, types.Array):
        return memory.part(cx, value, 0, at).address
    if isinstance(value, Array) and value.slots:
        aggregates.need_memory(cx, value, at)
        raise Reported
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
        raise CompileError("read-only", "a const_ptr cannot become a global_ptr", at, "ask for a `const_ptr` there too")
    return make.reinterpret(expr, to.element, readonly=to.readonly)


def merge_pointers(
    cx: Context, values: Sequence[Value], at: Position, choose: Callable[[list[ir.Expr]], ir.Expr]
) -> Value:
    """One of several pointers, or arrays in memory, which must be of one space and type."""
    arrays = [value for value in values if isinstance(value, Stored)]
    if len(arrays) == len(values) and all(each.address.type == arrays[0].address.type for each in arrays):
        address = choose([memory.whole(each).address for each in arrays])
        return Stored(address, choice_of(cx, arrays), born=cx.now(), named=True)
    given = [value for value in values if not isinstance(value, Nothing)]
    spaces = list(dict.fromkeys(space for value in given if (space := _space_of(value))))
    if len(spaces) > 1:
        raise _wrong_space(spaces[1], spaces[0], at)
    found = [ir.pointer_of(pointer_to(cx, value, at)) for value in given]
    to = found[0]._replace(readonly=any(each.readonly for each in found))
    nullable = any(isinstance(value, Nothing) or getattr(value, "nullable", False) for value in values)
    return Pointer(choose([exact_pointer(cx, value, to, at) for value in values]), nullable)
