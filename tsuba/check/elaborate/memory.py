"""Values in memory: loads, stores, and the layout of local arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tsuba import limits
from tsuba.check.elaborate import aggregates, slots
from tsuba.check.elaborate.aliasing import height_of, note
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import How, computing_type, convert, is_float, numeric
from tsuba.check.elaborate.shapes import Shape, find_layout, shape_of_layout
from tsuba.check.elaborate.values import (
    Array,
    Hint,
    Numeric,
    Record,
    Site,
    Slot,
    Stored,
    Typed,
    Value,
    constant_of,
    describe,
    is_numeric,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, Layout, Scalar


class Cell(NamedTuple):
    """A place in memory. The rest is known of local arrays alone: see `Stored`."""

    address: ir.Expr
    site: Site | None = None
    inferred: Site | None = None
    is_storage: bool = False

    @property
    def layout(self) -> Layout:
        return ir.pointer_of(self.address).element


def whole(stored: Stored) -> Cell:
    stored.is_blank = False
    return Cell(stored.address, stored.site, stored.inferred, stored.is_storage)


def part(cx: Context, stored: Stored | Cell, key: ir.Expr | int | str, at: Position) -> Cell:
    cell = whole(stored) if isinstance(stored, Stored) else stored
    if isinstance(cell.layout, types.Array):
        assert not isinstance(key, str)
        return cell._replace(address=make.element(cell.address, key, at))
    inferred = None if cell.inferred is None else cx.inference.site(cell.inferred, str(key))
    return cell._replace(address=make.field(cell.address, str(key), at), inferred=inferred)


def fetch(cx: Context, cell: Cell, at: Position) -> Value:
    """Loads a scalar. A record or an array stays where it is, until `aggregates.settle`."""
    if not isinstance(cell.layout, Scalar):
        return Stored(cell.address, cell.site, cell.inferred, cx.now(), True, cell.is_storage, is_part=True)
    note(cx, "read", cell.site, at)
    is_soft = cell.inferred is not None and cx.inference.infers(cell.inferred) and cell.layout is not BOOL
    is_soft = is_soft and not cell.layout.is_opaque
    return Typed(cx.hold(make.load(cell.address, at)), Hint(frozenset({cell.inferred or 0})) if is_soft else None)


def _keys(layout: Layout) -> Sequence[int | str]:
    assert not isinstance(layout, Scalar)
    return range(layout.length) if isinstance(layout, types.Array) else list(layout.members)


def load(cx: Context, stored: Stored, site: Site, at: Position) -> Record | Array | Stored:
    """A copy of a record or a tuple, which cannot be written."""
    made: dict[str, Slot] = {}
    cx.spend(len(_keys(stored.layout)), at)
    for key in _keys(stored.layout):
        cell, inner = part(cx, stored, key, at), cx.inference.site(site, key)
        value = fetch(cx, cell, at)
        value = load(cx, value, cx.inference.site(inner, "load"), at) if isinstance(value, Stored) else value
        is_fixed = cell.inferred is None or cx.inference.knows("shape", cell.inferred) is cell.layout
        shape = shape_of_layout(cell.layout) if is_fixed else None
        made[str(key)] = slots.new_slot(cx, value, inner, at, shape)
        made[str(key)].loaded = True
        note(cx, "copied", inner, at, stored.site)
    if aggregates.length_of(stored) is None:
        return Record(made, cx.now())
    return Array(list(made.values()), cx.owner, site, cx.now())


def check_writable(cell: Cell, at: Position) -> None:
    pointer = ir.pointer_of(cell.address)
    if pointer.space == "table":
        raise CompileError("read-only", "an array made outside the kernel is a read-only table", at, "copy it first")
    if pointer.readonly:
        raise CompileError("read-only", "this writes through a const_ptr", at, "declare the parameter as `global_ptr`")


def write(cx: Context, cell: Cell, value: Value, at: Position, *, is_swap: bool = False) -> None:
    """An assignment to memory."""
    check_writable(cell, at)
    layout = cell.layout
    for row in _rows_in(layout):
        if cell.site is not None:
            for site in (cell.site, *cx.chosen.get(cell.site, ())):
                cx.inference.learn("rows-replaced", site)
        elif row is layout:
            raise CompileError("unsupported", "a row of memory cannot be replaced", at, "assign its elements")
        else:
            cx.inference.learn("rows-replaced", _rows_like(cx, cell.address, row))
    if cell.site is not None and not isinstance(layout, Scalar):
        cx.replaced += [((site, "part"), at) for site in cx.chosen.get(cell.site, [cell.site])]
    store(cx, cell, value, at, "store")
    note(cx, "written", cell.site, at, height=height_of(layout))
    note_elements(cx, cell.site, [value], at, is_swap=is_swap)


def _rows_in(layout: Layout) -> Iterator[types.Array]:
    """The arrays in it that a name can point to, where a record or a tuple would be copied."""
    if isinstance(layout, types.Array):
        yield from () if layout.is_tuple else (layout,)
        yield from _rows_in(layout.element)
    elif isinstance(layout, types.Struct):
        for _, field in layout.fields:
            yield from _rows_in(field)


def may_be_replaced(cx: Context, row: Stored) -> bool:
    """Whether the kernel stores records, in global or shared memory, that could hold this row."""
    is_writable = row.site is None and not ir.pointer_of(row.address).readonly
    return is_writable and bool(cx.inference.knows("rows-replaced", _rows_like(cx, row.address, row.layout)))


def _rows_like(cx: Context, address: ir.Expr, row: Layout) -> Site:
    """Stands for all the rows of one type in global, or in shared, memory."""
    return cx.inference.site("rows", ir.pointer_of(address).space, str(row))


def note_elements(
    cx: Context, site: Site | None, values: Sequence[Value], at: Position, *, is_swap: bool = False
) -> None:
    """Records that a local array has taken copies of records or arrays that JavaScript would share."""
    for value in values:
        for source in aggregates.leaf_sites(value):
            note(cx, "added" if is_swap else "listed", site, at, source)


def store(cx: Context, cell: Cell, value: Value, at: Position, how: How, *, is_zeroed: bool = False) -> None:
    layout = cell.layout
    if isinstance(layout, Scalar):
        if cell.inferred is not None and cx.inference.infers(cell.inferred) and not layout.is_opaque:
            cx.inference.assigned(cell.inferred, value if isinstance(value, Typed) else numeric(value, at))
        was_narrow = layout.is_narrow or cx.inference.knows("widened", cell.inferred)
        if cell.inferred is not None and was_narrow and not is_zeroed:
            cx.inference.learn("written", cell.inferred)
        converted = convert(cx, value, layout, at, how)
        if not (is_zeroed and repr(constant_of(converted)) in ("0", "0.0", "False")):
            cx.emit(ir.Store(at, cell.address, converted.expr))
        return
    if is_zeroed and isinstance(value, Stored) and value.is_blank and value.layout == layout:
        return
    parts: Sequence[Value]
    if isinstance(layout, types.Array) or layout.is_tuple:
        parts = aggregates.elements(cx, value, at)
        if len(parts) != len(_keys(layout)):
            message = f"expected {len(_keys(layout))} elements, but this has {len(parts)}"
            raise CompileError("type-mismatch", message, at)
    else:
        given = aggregates.fields(cx, value, at)
        if missing := [name for name in layout.members if name not in given]:
            raise CompileError("type-mismatch", f"this lacks the field `{missing[0]}` of {layout}", at)
        parts = [given[name] for name in layout.members]
    for key, each in zip(_keys(layout), parts, strict=True):
        store(cx, part(cx, cell, key, at), each, at, how, is_zeroed=is_zeroed)


def allocate(cx: Context, layout: types.Array, site: Site, at: Position, inferred: Site | None = None) -> Stored:
    """A zeroed local array."""
    if layout.size > limits.MAX_LOCAL_BYTES:
        message = f"this array needs {layout.size:,} bytes, and a thread can have {limits.MAX_LOCAL_BYTES:,}"
        raise CompileError("limit", message, at, "pass a buffer instead")
    allocation = ir.Allocation("", "local", types.Array(layout.element, layout.length), layout.align, at)
    cx.emit(ir.Declare(at, allocation, zeroed=True))
    note(cx, "made", site, at)
    cx.heights[site] = height_of(layout)
    return Stored(make.address_of(allocation, at), site, inferred, cx.now(), is_blank=True)


def spill(cx: Context, array: Array, site: Site, at: Position) -> Stored:
    """The array's elements, in local memory."""
    inferred = cx.inference.site(site, "elements")
    element = _common_layout(cx, [_item(cx, slot, at) for slot in array.slots], inferred, at)
    stored = allocate(cx, types.Array(element, len(array.slots)), site, at, inferred)
    store(cx, whole(stored), array, at, "implicit", is_zeroed=True)
    note_elements(cx, site, [slot.value for slot in array.slots], at)
    return stored


def duplicate(cx: Context, source: Stored, site: Site, at: Position) -> Stored:
    layout = source.layout
    assert isinstance(layout, types.Array)
    inferred = None
    if source.inferred is not None:
        inferred = cx.inference.site(site, "elements")
        _inherit(cx, source.inferred, inferred, layout)
        layout = types.Array(_common_layout(cx, _items(cx, source, at)[:1], inferred, at), layout.length)
    stored = allocate(cx, layout, site, at, inferred)
    store(cx, whole(stored), source, at, "implicit", is_zeroed=True)
    note(cx, "copied", site, at, source.site)
    return stored


def learn_layout(cx: Context, site: Site, held: Layout, wanted: Layout) -> None:
    """An annotation decides the scalars of a local array that were being inferred, however deep they lie."""
    if isinstance(held, types.Array) and isinstance(wanted, types.Array):
        learn_layout(cx, site, held.element, wanted.element)
    elif isinstance(held, types.Struct) and isinstance(wanted, types.Struct):
        if held.members.keys() == wanted.members.keys() and not cx.inference.knows("order", site):
            cx.inference.learn("order", site, tuple(wanted.members))
        for name in held.members.keys() & wanted.members.keys():
            learn_layout(cx, cx.inference.site(site, name), held.members[name], wanted.members[name])
    elif isinstance(wanted, Scalar) and not cx.inference.knows("shape", site):
        cx.inference.learn("shape", site, wanted)


def _inherit(cx: Context, source: Site, site: Site, layout: Layout) -> None:
    """What an annotation fixed in an array holds for its copy."""
    for fact in ("shape", "order"):
        if (known := cx.inference.knows(fact, source)) and not cx.inference.knows(fact, site):
            cx.inference.learn(fact, site, known)
    if isinstance(layout, types.Array):
        _inherit(cx, source, site, layout.element)
    elif isinstance(layout, types.Struct):
        for name, field in layout.fields:
            _inherit(cx, cx.inference.site(source, name), cx.inference.site(site, name), field)


_Item = tuple[Value, Shape | None]


def _item(cx: Context, slot: Slot, at: Position) -> _Item:
    return slots.read(cx, slot, at), slot.shape


def _items(cx: Context, array: Value, at: Position) -> list[_Item]:
    if isinstance(array, Array):
        return [_item(cx, slot, at) for slot in array.slots]
    return [(each, element_shape(cx, array)) for each in aggregates.elements(cx, array, at)]


def element_shape(cx: Context, array: Value) -> Shape | None:
    """Of an array in memory, if an annotation has fixed it."""
    if not (isinstance(array, Stored) and isinstance(layout := array.layout, types.Array)):
        return None
    is_fixed = array.inferred is None or cx.inference.knows("shape", array.inferred) is layout.element
    return shape_of_layout(layout.element) if is_fixed else None


def _common_layout(cx: Context, items: list[_Item], site: Site, at: Position) -> Layout:
    """One layout for all the values. What no annotation fixes is inferred at `site`."""
    values = [value for value, _ in items]
    declared = {
        value.layout if isinstance(value, Stored) and value.inferred is None else shape and find_layout(shape)
        for value, shape in items
    }
    if len(declared) == 1 and (layout := next(iter(declared))) and not any(map(aggregates.is_reference, values)):
        learn_layout(cx, site, layout, layout)
        return layout
    if all(isinstance(value, Typed) and value.type is BOOL for value in values):
        return BOOL
    if isinstance(first := values[0], Typed) and first.type.is_opaque:
        return first.type
    if all(map(is_numeric, values)):
        learnt = cx.inference.knows("shape", site)
        firm = {each.type if isinstance(each, Typed) and not each.hint else None for each in values}
        if len(firm) > 1 or cx.inference.knows("written", site):
            firm = {each and computing_type(each) for each in firm}
        # As with a `let`, only what starts as a constant takes its type from later assignments.
        common = learnt or (firm.pop() if len(firm) == 1 else None)
        if not isinstance(common, Scalar):
            common = cx.inference.type_for(site, [numeric(each, at) for each in values])
        if not learnt:
            _refuse_changed_types(cx, declared, common, site, at)
        return common
    records = [value.slots for value in values if isinstance(value, Record)]
    if len(records) == len(values) and records[0] and all(each.keys() == records[0].keys() for each in records):
        order = cx.inference.knows("order", site)
        names = order if isinstance(order, tuple) and set(order) == records[0].keys() else records[0]
        columns = {name: [_item(cx, each[name], at) for each in records] for name in names}
        return _struct(cx, "record", columns, site, at)
    lengths = {None if aggregates.is_reference(value) else aggregates.length_of(value) for value in values}
    if len(lengths) == 1 and (length := lengths.pop()):
        rows = [_items(cx, value, at) for value in values]
        if any(map(_is_mixed, rows)):
            return _struct(cx, "tuple", {str(key): [row[key] for row in rows] for key in range(length)}, site, at)
        return types.Array(_common_layout(cx, [item for row in rows for item in row], site, at), length)
    help = "index it with constants, as in `for (const i of unroll(n))`, or give its elements one sized type"
    message = f"a run-time index needs elements of one sized type, but here is {describe(values[-1])}"
    raise CompileError("type-mismatch", message, at, help)


def _refuse_changed_types(cx: Context, declared: set[Layout | None], common: Scalar, site: Site, at: Position) -> None:
    """Only a store can tell a narrow type from the one in which it computes."""
    for each in sorted((each for each in declared if isinstance(each, Scalar) and each is not common), key=str):
        if computing_type(each) is not common or cx.inference.knows("written", site):
            message = f"a run-time index needs elements of one type, but {each} would become {common} here"
            raise CompileError("type-mismatch", message, at, "give them all one type, or index with constants")
        cx.inference.learn("widened", site)


def _struct(cx: Context, name: str, columns: dict[str, list[_Item]], site: Site, at: Position) -> Layout:
    laid_out = ((key, _common_layout(cx, column, cx.inference.site(site, key), at)) for key, column in columns.items())
    return types.Struct(name, tuple(laid_out))


def _is_mixed(row: list[_Item]) -> bool:
    """Whether an inner array is a tuple of different types."""
    typed: list[Numeric] = [value for value, _ in row if isinstance(value, Typed) and not value.hint]
    kinds = {(is_numeric(value), isinstance(value, Record)) for value, _ in row}
    # An aggregate with no annotation of its own is compared part by part, later.
    shapes = {shape and (find_layout(shape) or shape) for value, shape in row if shape or is_numeric(value)}
    return len(kinds) > 1 or len({is_float(value) for value in typed}) > 1 or len(shapes) > 1
