"""`a[i]`: finds the slot or the place in memory that an index names."""

from __future__ import annotations

from tsuba.check.elaborate import aggregates, members, memory, merge, picks, presence, slices, slots, unions
from tsuba.check.elaborate.choices import is_inside, table
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import index_of
from tsuba.check.elaborate.values import (
    UNDEFINED,
    UNSET,
    Array,
    Axis,
    Cell,
    Lookup,
    Nothing,
    Number,
    Pointer,
    Slot,
    Stored,
    Text,
    Typed,
    Value,
    describe,
    is_run_time,
    lookup_of,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import Scalar


def locate(cx: Context, array: Value, index: Value, at: Position, *, writing: bool = False) -> Slot | Cell:
    if isinstance(array, Pointer):
        return Cell(make.offset(array.expr, index_of(cx, index, at).expr, at))
    if isinstance(array, Typed) and slices.slice_type(array):
        return Cell(slices.address(array.expr, slices.wide_index(cx, index, at), 1, at))
    length = aggregates.length_of(array)
    if length is None:
        raise CompileError("type-mismatch", f"{describe(array)} cannot be indexed by a number", at)
    if isinstance(index, Number) and float(index.value).is_integer() and (cx.static or not index.is_float):
        return _at_constant(cx, array, int(index.value), length, at, writing=writing)
    position = index_of(cx, index, at)
    if position.constant is not None:
        return _at_constant(cx, array, int(position.constant), length, at, writing=writing)
    if isinstance(array, Stored):
        if not isinstance(array.layout, types.Array):
            raise CompileError("not-constant", "a tuple of mixed types needs a constant index", at)
        return memory.part(array, position.expr, at)
    assert isinstance(array, Array)
    if not array.slots:
        raise CompileError("out-of-bounds", "this array is empty", at)
    if array.identity.owner is not cx.owner and not writing and (found := _typed_table(array)):
        layout, contents = found
        assert isinstance(layout, types.Array)
        address = make.address_of(table(cx, array.name, layout, tuple(contents), at), at)
        return Cell(make.element(address, position.expr, at))
    slot = picks.slot_at(array, position.expr)
    if writing:
        slots.make_writable(cx, slot, at)
    return slot


def _at_constant(cx: Context, array: Value, index: int, length: int, at: Position, *, writing: bool) -> Slot | Cell:
    if isinstance(array, Array) and writing and cx.static and array.identity.owner is cx.owner and index >= length:
        # At compile time, writing past the end makes an array grow, as in JavaScript.
        if array.element is None or not length:
            cx.spend(index + 1 - length, at)
            array.slots.extend(Slot(UNSET, cx.owner, shape=array.element) for _ in range(length, index + 1))
            length = index + 1
    if not 0 <= index < length:
        help = f"its indices are 0 to {length - 1}" if length else ""
        raise CompileError("out-of-bounds", f"index {index} is outside this array of {length}", at, help)
    if isinstance(array, Array):
        return array.slots[index]
    assert isinstance(array, Stored)
    return memory.part(array, index, at)


def _typed_table(value: Value) -> tuple[types.Layout, list[ir.Number]] | None:
    """The layout and contents of a constant array, if all its numbers have one type."""
    if isinstance(value, Typed) and value.constant is not None and not value.type.is_exact:
        return value.type, [value.constant]
    if not isinstance(value, Array) or not all(map(slots.is_fixed, value.slots)):
        return None
    rows = [row for slot in value.slots if (row := _typed_table(slot.value))]
    if not rows or len(rows) < len(value.slots) or any(layout != rows[0][0] for layout, _ in rows):
        return None
    return types.Array(rows[0][0], len(rows)), [number for _, contents in rows for number in contents]


def read(cx: Context, array: Value, index: Value, at: Position) -> Value:
    """`array[index]`. If the kernel tests the result for `undefined`, that is a union: see `presence.py`."""

    def read_at(index: Value) -> Value:
        return members.get(cx, members.locate(cx, array, index, at), at)

    length = aggregates.length_of(array)
    if not length or not is_run_time(index) or (position := index_of(cx, index, at)).constant is not None:
        return read_at(index)
    site = cx.site((at.span, "lookup"))
    if not cx.inference.knows("tested", site):
        value = read_at(position)
        # The element may itself be such a read, as in `[a[i], a[j]][k]`.
        lookup = Lookup("read", site, cx.now(), [inner] if (inner := lookup_of(value)) else [])
        if isinstance(value, Text | Nothing):
            cx.inference.learn("tested", site)  # All elements are this, so no code has looked at the index.
        return presence.with_lookup(value, lookup)
    inside = cx.hold(is_inside(Axis(position.expr, length), at))
    if isinstance(array, Stored) and isinstance(getattr(array.layout, "element", None), Scalar):
        return merge.branch(cx, inside, lambda: read_at(position), lambda: UNDEFINED, at)
    # The first element stands in for one that is outside, so that a record is not copied.
    value = read_at(Typed(cx.hold(make.select(inside, position.expr, make.const(0, position.type, at), at))))
    return unions.or_nothing(cx, inside, value, UNDEFINED, at)
