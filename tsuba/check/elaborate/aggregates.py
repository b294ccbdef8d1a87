"""Making records and arrays, and reading their parts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeVar

from tsuba.check.elaborate import copying, memory, slots, unions
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.shapes import Shape, shape_of_layout
from tsuba.check.elaborate.values import (
    Aggregate,
    Array,
    Identity,
    Key,
    Number,
    Record,
    Site,
    Slot,
    Stored,
    TileOrBarrierArray,
    Typed,
    Unknown,
    Value,
    describe,
    typed_array_of,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir.types import Layout, Scalar

_Kind = TypeVar("_Kind", bound=Value)


def part_site(cx: Context, site: Site, key: Key) -> Site:
    return -1 if cx.static else cx.inference.site(site, key)


def record_of(cx: Context, parts: Mapping[str, Slot], identity: Identity | None = None) -> Record:
    record = Record(dict(parts), identity or cx.new_identity(), cx.now())
    for name, slot in parts.items():
        slot.part_of = record.identity, name
    return record


def array_of(cx: Context, parts: Sequence[Slot], identity: Identity | None = None) -> Array:
    array = Array(list(parts), identity or cx.new_identity(), cx.now())
    for index, slot in enumerate(parts):
        slot.part_of = array.identity, index
    return array


def like(cx: Context, model: Aggregate, parts: Mapping[Key, Slot], identity: Identity) -> Record | Array:
    """A record or an array made of `parts`, of the same kind as `model`."""
    if length_of(model) is None:
        record = record_of(cx, {str(name): slot for name, slot in parts.items()}, identity)
        record.of_class = model.of_class if isinstance(model, Record) else None
        return as_view(record) if is_view(model) else record
    array = array_of(cx, list(parts.values()), identity)
    array.element = element_shape(model)
    return array


def is_view(value: Value) -> bool:
    return isinstance(value, Record) and value.is_view


def as_view(record: Record, name: str = "a view") -> Record:
    """Makes `data`, `shape` and `strides` a view. Its methods trust them, so the source cannot change them."""
    record.is_view, record.view_name = True, name
    for part in record.slots.values():
        for slot in (part, *(part.value.slots if isinstance(part.value, Array) else ())):
            slot.is_frozen = True
    return record


def new_record(
    cx: Context, values: Mapping[str, Value], site: Site, at: Position, shapes: Mapping[str, Shape] | None = None
) -> Record:
    made = {
        name: slots.new_slot(cx, value, part_site(cx, site, name), at, shapes.get(name) if shapes else None)
        for name, value in values.items()
    }
    return record_of(cx, made)


def new_array(cx: Context, values: Sequence[Value], site: Site, at: Position, element: Shape | None = None) -> Array:
    cx.spend(len(values), at)
    made = [slots.new_slot(cx, value, part_site(cx, site, key), at, element) for key, value in enumerate(values)]
    array = array_of(cx, made)
    array.element = element
    return array


def zeros(cx: Context, layout: Layout, site: Site, at: Position) -> Value:
    if isinstance(layout, Scalar):
        return Typed(make.const(0, layout, at))
    if isinstance(layout, types.Array):
        if not cx.static and not cx.inference.knows("in-slots", site):
            return memory.allocate(cx, layout, site, at)
        cx.spend(layout.length, at)
        values = [zeros(cx, layout.element, _zeros_site(cx, site, index), at) for index in range(layout.length)]
        return new_array(cx, values, site, at, shape_of_layout(layout.element))
    fields = {name: zeros(cx, field, _zeros_site(cx, site, name), at) for name, field in layout.fields}
    record = new_record(cx, fields, site, at, {name: shape_of_layout(field) for name, field in layout.fields})
    return array_of(cx, list(record.slots.values())) if layout.is_tuple else record


def _zeros_site(cx: Context, site: Site, key: Key) -> Site:
    return part_site(cx, part_site(cx, site, key), "zeros")


def length_of(value: Value) -> int | None:
    if isinstance(value, Array):
        return len(value.slots)
    if not isinstance(value, Stored):
        return None
    layout = value.layout
    if isinstance(layout, types.Struct):
        return len(layout.fields) if layout.is_tuple else None
    return layout.length if isinstance(layout, types.Array) else None


def need_length(value: Value, at: Position) -> int:
    length = value.length if isinstance(value, TileOrBarrierArray) else length_of(value)
    if length is None:
        help = "a pointer's length is known only at run time: loop over indices, or take elements with `loadVec`"
        raise CompileError("type-mismatch", f"expected a fixed array, but this is {describe(value)}", at, help)
    return length


def element_shape(array: Value) -> Shape | None:
    """The type of all its elements, if an annotation or its memory fixes one."""
    if isinstance(array, Stored) and isinstance(array.layout, types.Array):
        return shape_of_layout(array.layout.element)
    return array.element if isinstance(array, Array) else None


def element(cx: Context, array: Value, index: int, at: Position) -> Value:
    if isinstance(array, TileOrBarrierArray):
        cx.need_thread("shared memory", at)
        return array.pick(Number(index), at)
    if isinstance(array, Array) and array.entries_of:
        pair = Number(index), element(cx, array.entries_of, index, at)
        return new_array(cx, pair, cx.site((at.span, "entry")), at)
    if isinstance(array, Array):
        return copying.settle(cx, slots.read(cx, array.slots[index], at), at)
    assert isinstance(array, Stored)
    return copying.settle(cx, memory.fetch(cx, memory.part(array, index, at), at), at)


def elements(cx: Context, array: Value, at: Position) -> list[Value]:
    array = unions.present(cx, array, at)
    cx.spend(length := need_length(array, at), at)
    return [element(cx, array, index, at) for index in range(length)]


def fields(cx: Context, record: Value, at: Position, *, lazily: bool = False) -> dict[str, Value]:
    """With `lazily`, a field that only the host knows is passed on unread."""
    record = unions.present(cx, record, at)
    if not isinstance(record, Record):
        raise CompileError("type-mismatch", f"expected a record, but this is {describe(record)}", at)

    def read(slot: Slot) -> Value:
        is_passed_on = lazily and isinstance(slot.value, Unknown)
        return slot.value if is_passed_on else copying.settle(cx, slots.read(cx, slot, at), at)

    return {name: read(record.slots[name]) for name in keys_of(record)}


def keys_of(record: Record) -> list[str]:
    """Those that a spread or a listing sees."""
    return [key for key in record.slots if not (record.of_class and key.startswith("#"))]


def has_member(record: Record, name: str) -> bool:
    return name in record.slots or (record.of_class is not None and name in record.of_class.methods)


def need_one_class(values: Sequence[Value], at: Position, since: int | None = None) -> None:
    """For records of one kind that become one. With `since`, their class must outlive the branches that began then."""
    made = {value.of_class for value in values if isinstance(value, Record)}
    if len(made) > 1 or any(one and one.is_local and since is not None and one.born > since for one in made):
        message = "this instance's class is declared inside a branch, a loop or a call, and cannot leave it"
        raise CompileError("unsupported", message, at, "declare the class at the top of its module")


def is_reference(value: Value) -> bool:
    """Whether it lies in shared or global memory, where a name points to an array and never copies it."""
    return isinstance(value, Stored) and value.space in ("shared", "global")


def keep_kind(array: _Kind, kind: Scalar | None) -> _Kind:
    """Marks a JavaScript typed array, whose `map` converts what the callback returns."""
    if isinstance(array, Array | Stored):
        array.typed_array = kind
    return array


def inherit_kind(array: _Kind, *sources: Value) -> _Kind:
    """Makes it a typed array if all its sources are the same kind of one."""
    kinds = {typed_array_of(source) for source in sources}
    return keep_kind(array, kinds.pop() if len(kinds) == 1 else None)
