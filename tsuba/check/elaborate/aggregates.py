"""Making, copying and indexing local records and arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tsuba.check.elaborate import memory, slots
from tsuba.check.elaborate.aliasing import note
from tsuba.check.elaborate.context import Attempt, Context
from tsuba.check.elaborate.shapes import Shape, shape_of_layout
from tsuba.check.elaborate.values import (
    Aggregate,
    Array,
    Number,
    Owner,
    Record,
    Several,
    Site,
    Slot,
    Stored,
    Typed,
    Unknown,
    Value,
    describe,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir.types import Layout, Scalar


class Picked(Owner):
    """Owns the fields of a constant array's element that was chosen at run time."""

    __slots__ = ("source",)

    def __init__(self, source: Array) -> None:
        self.source = source


def refuse_loaded(at: Position) -> CompileError:
    help = "write to memory itself, as in `items[i].x = 1`, or change a copy: `const p = { ...items[i] }`"
    return CompileError("aliasing", "this record is a copy of one in memory, which would not change", at, help)


def part_site(cx: Context, site: Site, key: str | int) -> Site:
    return -1 if cx.static else cx.inference.site(site, key)


def new_record(
    cx: Context, values: Mapping[str, Value], site: Site, at: Position, shapes: Mapping[str, Shape] | None = None
) -> Record:
    made = {
        name: slots.new_slot(cx, value, part_site(cx, site, name), at, shapes.get(name) if shapes else None)
        for name, value in values.items()
    }
    return Record(made, cx.now())


def new_array(cx: Context, values: Sequence[Value], site: Site, at: Position, element: Shape | None = None) -> Value:
    cx.spend(len(values), at)
    made = [slots.new_slot(cx, value, part_site(cx, site, key), at, element) for key, value in enumerate(values)]
    return placed(cx, Array(made, cx.owner, site, cx.now(), element=element), at)


def placed(cx: Context, array: Array, at: Position) -> Array | Stored:
    """Moves a new array to local memory if an earlier pass found that it must be there."""
    if cx.static or not array.slots or not cx.inference.knows("in-memory", array.site):
        return array
    return memory.spill(cx, array, array.site, at)


def need_memory(cx: Context, array: Array, at: Position) -> None:
    """For a run-time index or an address. This pass goes on with a stand-in, and the next has the array in memory."""
    if isinstance(array.owner, Picked):
        need_memory(cx, array.owner.source, at)
    elif isinstance(array.owner, Attempt):
        cx.inference.learn("inline", array.owner.site)
    elif any(slot.loaded for slot in array.slots):
        raise refuse_loaded(at)
    elif array.owner is not cx.owner:
        help = "copy it inside the kernel first, as in `[...table]`"
        raise CompileError("read-only", "an array made outside the kernel is a read-only table", at, help)
    else:
        for slot in array.slots:
            if slot.original:
                slots.claim(cx, slot, at)
        cx.inference.learn("in-memory", array.site)


def zeros(cx: Context, layout: Layout, site: Site, at: Position) -> Value:
    if isinstance(layout, Scalar):
        return Typed(make.const(0, layout, at))
    if isinstance(layout, types.Array):
        if not cx.static:
            return memory.allocate(cx, layout, site, at)
        cx.spend(layout.length, at)
        values = [zeros(cx, layout.element, site, at) for _ in range(layout.length)]
        return new_array(cx, values, site, at, shape_of_layout(layout.element))
    fields = {name: zeros(cx, each, part_site(cx, site, name), at) for name, each in layout.fields}
    record = new_record(cx, fields, site, at, {name: shape_of_layout(each) for name, each in layout.fields})
    return Array(list(record.slots.values()), cx.owner, site, record.born) if layout.is_tuple else record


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
    length = value.length if isinstance(value, Several) else length_of(value)
    if length is None:
        help = "a pointer has no length: loop over indices, or take elements with `loadVec`"
        raise CompileError("type-mismatch", f"expected a fixed array, but this is {describe(value)}", at, help)
    return length


def element(cx: Context, array: Value, index: int, at: Position) -> Value:
    if isinstance(array, Several):
        cx.need_thread("shared memory", at)
        return array.pick(Number(index), at)
    if isinstance(array, Array):
        return settle(cx, slots.read(cx, array.slots[index], at), at)
    assert isinstance(array, Stored)
    return settle(cx, memory.fetch(cx, memory.part(cx, array, index, at), at), at)


def elements(cx: Context, array: Value, at: Position) -> list[Value]:
    cx.spend(length := need_length(array, at), at)
    return [element(cx, array, index, at) for index in range(length)]


def fields(cx: Context, record: Value, at: Position, *, lazily: bool = False) -> dict[str, Value]:
    """With `lazily`, a field that only the host knows is passed on unread."""
    if not isinstance(record, Record):
        raise CompileError("type-mismatch", f"expected a record, but this is {describe(record)}", at)
    return {
        name: slot.value if lazily and isinstance(slot.value, Unknown) else settle(cx, slots.read(cx, slot, at), at)
        for name, slot in record.slots.items()
    }


def settle(cx: Context, value: Value, at: Position) -> Value:
    """The value as something that may be kept: records leave memory, and storage is copied."""
    if not isinstance(value, Aggregate):
        return value
    if isinstance(value, Stored) and value.is_part:
        layout = value.layout
        if not isinstance(layout, types.Array) or layout.is_tuple or memory.may_be_replaced(cx, value):
            return memory.load(cx, value, cx.site((at.span, "load")), at)
        if any(cx.inference.knows("rows-replaced", site) for site in cx.chosen.get(value.site or -1, [value.site])):
            return copy(cx, value, cx.site((at.span, "snapshot")), at)
    if not value.is_storage:
        return value
    cx.need_thread("this", at)
    return copy(cx, value, cx.site((at.span, "snapshot")), at)


def copy(cx: Context, value: Aggregate, site: Site, at: Position, *, as_storage: bool = False) -> Aggregate:
    """A deep copy of what JavaScript would share. The aliasing check makes sure that nobody can tell."""
    result: Aggregate
    if isinstance(value, Stored):
        result = memory.duplicate(cx, value, site, at)
    elif isinstance(value, Record):
        made = {
            name: _copy_slot(cx, slot, part_site(cx, site, name), at, as_storage) for name, slot in value.slots.items()
        }
        result = Record(made, cx.now(), is_view=value.is_view)
    elif cx.inference.knows("in-memory", site) and value.slots:
        result = memory.spill(cx, value, site, at)
        for source in leaf_sites(value):
            note(cx, "added", site, at, source)
    else:
        copies = [
            _copy_slot(cx, slot, part_site(cx, site, key), at, as_storage) for key, slot in enumerate(value.slots)
        ]
        result = Array(copies, cx.owner, site, cx.now(), element=value.element)
    result.is_storage = as_storage
    keep_kind(result, getattr(value, "typed_array", None))
    return result


def _copy_slot(cx: Context, source: Slot, site: Site, at: Position, as_storage: bool) -> Slot:
    value = slots.read(cx, source, at)
    if isinstance(value, Aggregate) and not as_storage and not is_reference(value):
        value = copy(cx, value, part_site(cx, site, "copy"), at)
    return link(cx, slots.new_slot(cx, value, site, at, source.shape, varies=as_storage), source, at)


def link(cx: Context, slot: Slot, source: Slot, at: Position) -> Slot:
    """Records that JavaScript would have one slot for these two."""
    note(cx, "copied", slot.site, at, source.site)
    slot.loaded |= source.loaded
    return slot


def is_reference(value: Value) -> bool:
    """Whether it is an array that other threads see, and so is never copied."""
    return isinstance(value, Stored) and value.space in ("shared", "global")


def copy_into(cx: Context, storage: Aggregate, value: Value, at: Position) -> None:
    """Assigns a whole record or array to its variable."""
    cx.replaced.append((storage.site if isinstance(storage, Stored) else storage, at))
    if isinstance(storage, Stored):
        memory.store(cx, memory.whole(storage), value, at, "implicit")
        note(cx, "made", storage.site, at)
        memory.note_elements(cx, storage.site, [slot.value for slot in getattr(value, "slots", ())], at)
        for source in leaf_sites(value):
            note(cx, "added", storage.site, at, source)
        return
    if isinstance(storage, Array) and isinstance(value, Stored) and length_of(value) == len(storage.slots):
        for slot, each in zip(storage.slots, elements(cx, value, at), strict=True):
            slots.assign(cx, slot, each, at)
            note(cx, "copied", slot.site, at, value.site or -1)
        return
    targets, sources_by_key = _keyed(storage), _keyed(value) if type(value) is type(storage) else {}
    if targets.keys() != sources_by_key.keys():
        message = f"the variable holds {describe(storage)} with {', '.join(map(str, targets)) or 'nothing'}"
        raise CompileError("type-mismatch", message + ", and this differs", at, "keep one length, or one set of fields")
    for key, slot in targets.items():
        slots.assign(cx, slot, slots.read(cx, sources_by_key[key], at), at)
        if link(cx, slot, sources_by_key[key], at).loaded:
            cx.inference.learn("loaded", slot.site)


def _keyed(value: Value) -> Mapping[str | int, Slot]:
    assert isinstance(value, Record | Array)
    return dict(value.slots.items() if isinstance(value, Record) else enumerate(value.slots))


def leaf_sites(value: Value) -> Iterator[Site]:
    """All the storage that a record or an array consists of."""
    if isinstance(value, Stored) and value.site is not None:
        yield value.site
    elif isinstance(value, Record | Array):
        for slot in _keyed(value).values():
            yield slot.site
            yield from leaf_sites(slot.value)


def keep_kind(array: Value, kind: Scalar | None) -> Value:
    """Marks a JavaScript typed array, whose `map` converts what the callback returns."""
    if isinstance(array, Array | Stored):
        array.typed_array = kind
    return array
