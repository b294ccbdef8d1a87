"""`a[i]`: finds the slot or the place in memory that an index names."""

from __future__ import annotations

from collections.abc import Sequence

from tsuba.check.elaborate import aggregates, coercion, memory, slices, slots
from tsuba.check.elaborate.aggregates import Picked
from tsuba.check.elaborate.choices import select_by, table
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import blend, common_type, convert, integer, numeric, traps_of
from tsuba.check.elaborate.memory import Cell
from tsuba.check.elaborate.values import (
    UNDEFINED,
    Array,
    Choice,
    Number,
    Pointer,
    Record,
    Slot,
    Stored,
    Typed,
    Unknown,
    Value,
    constant_of,
    describe,
    is_numeric,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir


def locate(cx: Context, array: Value, index: Value, at: Position, *, writing: bool = False) -> Slot | Cell | Value:
    if isinstance(array, Pointer):
        return Cell(make.offset(array.expr, integer(cx, index, at).expr, at))
    if isinstance(array, Typed) and slices.slice_type(array):
        return Cell(slices.address(array.expr, slices.wide_index(cx, index, at), 1, at))
    length = aggregates.length_of(array)
    if length is None:
        raise CompileError("type-mismatch", f"{describe(array)} cannot be indexed by a number", at)
    if isinstance(index, Number) and cx.static and isinstance(index.value, float) and index.value.is_integer():
        index = Number(int(index.value))
    known = index.value if isinstance(index, Number) and not index.is_float else None
    position = integer(cx, index, at) if known is None else None
    known = position.constant if position else known
    if known is not None:
        return _at_constant(cx, array, int(known), length, at, writing=writing)
    assert position is not None
    if isinstance(array, Stored):
        if not isinstance(array.layout, types.Array):
            raise CompileError("not-constant", "a tuple of mixed types needs a constant index", at)
        return memory.part(cx, array, position.expr, at)
    assert isinstance(array, Array)
    if not array.slots:
        raise CompileError("out-of-bounds", "this array is empty", at)
    if not writing and (picked := _pick(cx, array, position.expr, at)):
        return picked
    aggregates.need_memory(cx, array, at)
    return array.slots[0] if not writing else Slot(UNDEFINED, Picked(array))


def _at_constant(cx: Context, array: Value, index: int, length: int, at: Position, *, writing: bool) -> Slot | Cell:
    if isinstance(array, Array) and writing and cx.static and array.owner is cx.owner and index >= length:
        if array.element is None or not length:
            cx.spend(index + 1 - length, at)
            array.slots.extend(Slot(UNDEFINED, cx.owner, shape=array.element) for _ in range(length, index + 1))
            length = index + 1
    if not 0 <= index < length:
        help = f"its indices are 0 to {length - 1}" if length else ""
        raise CompileError("out-of-bounds", f"index {index} is outside this array of {length}", at, help)
    if isinstance(array, Array):
        return array.slots[index]
    assert isinstance(array, Stored)
    return memory.part(cx, array, index, at)


def _pick(cx: Context, array: Array, index: ir.Expr, at: Position) -> Value | Cell | None:
    """Reads at a run-time index with no local memory, where that is possible or nothing else is."""
    first = array.slots[0]
    is_own = array.owner is cx.owner and not first.loaded
    if not is_own and (found := _typed_table(array)):
        layout, contents = found
        assert isinstance(layout, types.Array)
        address = make.address_of(table(cx, array.name, layout, tuple(contents), at), at)
        return Cell(make.element(address, index, at))
    values = [slots.read(cx, slot, at) for slot in array.slots]
    if all(isinstance(each, Pointer) or aggregates.is_reference(each) for each in values) or _lists_arrays(array):
        return coercion.merge_pointers(cx, values, at, lambda options: select_by(cx, index, options, at))
    if is_own and not all(map(_is_constant, array.slots)):
        return None
    return _choose(cx, values, index, Picked(array), array.name, at)


def _lists_arrays(array: Array) -> bool:
    """Whether it is like `[a, b]`, whose rows have their own names and so must stay where they are."""
    rows = [slot.value for slot in array.slots]
    return all(isinstance(row, Stored) and not row.is_storage and row.is_listed for row in rows)


def _is_constant(slot: Slot) -> bool:
    value = slot.value
    if isinstance(value, Record | Array):
        inner = value.slots.values() if isinstance(value, Record) else value.slots
        return not value.is_storage and all(map(_is_constant, inner))
    return slot.var is None and constant_of(value) is not None


def _typed_table(value: Value) -> tuple[types.Layout, list[ir.Number]] | None:
    if isinstance(value, Typed) and value.constant is not None:
        return value.type, [value.constant]
    if not isinstance(value, Array) or any(slot.var for slot in value.slots):
        return None
    rows = [row for slot in value.slots if (row := _typed_table(slot.value))]
    if not rows or len(rows) < len(value.slots) or any(layout != rows[0][0] for layout, _ in rows):
        return None
    return types.Array(rows[0][0], len(rows)), [number for _, contents in rows for number in contents]


def _choose(cx: Context, values: Sequence[Value], index: ir.Expr, owner: Picked, name: str, at: Position) -> Value:
    """Chooses each field of an element by itself, so that each keeps its own type, or none."""
    cx.spend(len(values), at)
    untyped = [each for each in values if isinstance(each, Number | Choice)]
    if len(untyped) == len(values):
        return Choice(index, untyped, name)
    if all(isinstance(each, Typed) or is_numeric(each) for each in values):
        return _choose_scalar(cx, values, index, name, at)
    records = [each.slots for each in values if isinstance(each, Record)]
    rows = [each.slots for each in values if isinstance(each, Array)]

    def column(key: str | int, parts: list[Slot]) -> Slot:
        try:
            chosen = _choose(cx, [slots.read(cx, part, at) for part in parts], index, owner, f"{name}_{key}", at)
        except CompileError as error:
            chosen = Unknown(error.diagnostic)  # A field such as a label does no harm unless it is read.
        return Slot(chosen, owner, f"{name}_{key}")

    if len(records) == len(values) and all(each.keys() == records[0].keys() for each in records):
        return Record({key: column(key, [each[key] for each in records]) for key in records[0]}, cx.now(), named=True)
    if len(rows) == len(values) and all(len(each) == len(rows[0]) for each in rows):
        columns = [column(key, list(parts)) for key, parts in enumerate(zip(*rows, strict=True))]
        return Array(columns, owner, born=cx.now(), named=True, name=name)
    help = "index it with constants, as in `for (const i of unroll(n))`, or give its elements one type and size"
    raise CompileError("type-mismatch", "these elements cannot be chosen among at run time", at, help)


def _choose_scalar(cx: Context, values: Sequence[Value], index: ir.Expr, name: str, at: Position) -> Typed:
    kinds = {each.type if isinstance(each, Typed) else None for each in values}
    to = (kinds.pop() if len(kinds) == 1 else None) or common_type([numeric(each, at) for each in values], at)
    options = [convert(cx, each, to, at) for each in values]
    known = tuple(each.constant for each in options if each.constant is not None)
    if len(known) == len(options):
        address = make.address_of(table(cx, name, types.Array(to, len(known)), known, at), at)
        return Typed(cx.hold(make.load(make.element(address, index, at), at)))
    hint = blend([each for each in values if isinstance(each, Typed)])
    return Typed(cx.hold(select_by(cx, index, [each.expr for each in options], at)), hint, traps_of(*values))
