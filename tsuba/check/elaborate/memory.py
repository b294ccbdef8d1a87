"""Places in memory, and the loads and stores of their scalars."""

from __future__ import annotations

from collections.abc import Iterator

from tsuba import limits
from tsuba.check.elaborate import copying, merge, unions
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import convert
from tsuba.check.elaborate.values import UNDEFINED, Cell, Key, Site, Stored, Typed, Union, Value
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import Layout, Scalar


def whole(stored: Stored) -> Cell:
    """The array's own place. As that may now be written, the array no longer counts as blank."""
    stored.is_blank = False
    return Cell(stored.address, stored.arrays, stored.is_storage)


def part(stored: Stored | Cell, key: ir.Expr | Key, at: Position) -> Cell:
    cell = whole(stored) if isinstance(stored, Stored) else stored
    if isinstance(cell.layout, types.Array):
        assert not isinstance(key, str)
        return Cell(make.element(cell.address, key, at), cell.arrays, cell.is_storage)
    return Cell(make.field(cell.address, str(key), at), cell.arrays, cell.is_storage)


def parts(cx: Context, cell: Cell, at: Position) -> dict[Key, Cell]:
    layout = cell.layout
    assert not isinstance(layout, Scalar)
    count = layout.length if isinstance(layout, types.Array) else len(layout.fields)
    cx.spend(count, at)
    keys = range(count) if isinstance(layout, types.Array) or layout.is_tuple else layout.members
    return {key: part(cell, key, at) for key in keys}


def fetch(cx: Context, cell: Cell, at: Position) -> Value:
    """Loads a scalar. A record or an array stays where it is, until `copying.settle`."""
    if not isinstance(cell.layout, Scalar):
        return Stored(cell.address, cell.arrays, cx.now(), is_storage=cell.is_storage, is_part=True)
    if cx.is_copying:
        cx.unseen.add(cell.address)
    return Typed(cx.hold(make.load(cell.address, at)))


def store(cx: Context, cell: Cell, value: Typed, at: Position) -> None:
    if cx.is_copying:
        cx.unseen.add(cell.address)
    cx.emit(ir.Store(at, cell.address, value.expr))


def write(cx: Context, cell: Cell, value: Value, at: Position) -> None:
    """An assignment to memory."""
    check_writable(cell, at)
    layout = cell.layout
    if isinstance(layout, Scalar):
        store(cx, cell, convert(cx, value, layout, at, "store"), at)
        return
    if isinstance(value, Union):

        def write_option(option: Value) -> Value:
            write(cx, cell, option, at)
            return UNDEFINED

        merge.for_each_alternative(cx, unions.present(cx, value, at), write_option, at)
        return
    if is_row(layout) and not cell.arrays:
        raise CompileError("unsupported", "a row of memory cannot be replaced", at, "assign its elements")
    for row in _rows_in(layout):
        for site in _sites_of_rows(cx, cell, row):
            cx.inference.learn("rows-replaced", site)
    copying.store(cx, cell, value, at)


def check_writable(cell: Cell, at: Position) -> None:
    pointer = ir.pointer_of(cell.address)
    if pointer.space == "table":
        raise CompileError("read-only", "an array made outside the kernel is a read-only table", at, "copy it first")
    if pointer.readonly:
        raise CompileError("read-only", "this writes through a const_ptr", at, "declare the parameter as `global_ptr`")


def is_row(layout: Layout) -> bool:
    """Whether it is an inner array that is not a tuple. A name points to a row, but copies a record or a tuple."""
    return isinstance(layout, types.Array) and not layout.is_tuple


def stays_in_place(cx: Context, inner: Stored) -> bool:
    """Whether a name can point to this part of memory. It cannot if the kernel may store another row over it."""
    if not is_row(inner.layout):
        return False
    sites = () if ir.pointer_of(inner.address).readonly else _sites_of_rows(cx, whole(inner), inner.layout)
    return not any(cx.inference.knows("rows-replaced", site) for site in sites)


def _rows_in(layout: Layout) -> Iterator[Layout]:
    if is_row(layout):
        yield layout
    if isinstance(layout, types.Array):
        yield from _rows_in(layout.element)
    elif isinstance(layout, types.Struct):
        for _, field in layout.fields:
            yield from _rows_in(field)


def _sites_of_rows(cx: Context, cell: Cell, row: Layout) -> frozenset[Site]:
    """The local arrays that the cell may be in. For other memory, one site stands for all rows of this type there."""
    return cell.arrays or frozenset({cx.inference.site("rows", ir.pointer_of(cell.address).space, str(row))})


def allocate(cx: Context, layout: types.Array, site: Site, at: Position) -> Stored:
    """A zeroed local array."""
    allocation = local_allocation(layout, "", at)
    cx.emit(ir.Declare(at, allocation, zeroed=True))
    return Stored(make.address_of(allocation, at), frozenset({site}), cx.now(), is_blank=True)


def local_allocation(layout: types.Array, name: str, at: Position) -> ir.Allocation:
    if layout.size > limits.MAX_LOCAL_BYTES:
        message = f"this array needs {layout.size:,} bytes, and a thread can have {limits.MAX_LOCAL_BYTES:,}"
        raise CompileError("limit", message, at, "pass a buffer instead")
    return ir.Allocation(name, "local", types.Array(layout.element, layout.length), layout.align, at)
