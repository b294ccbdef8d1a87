"""The methods of a view: its elements, vectors, rows and slices.

The launch checks that every element of a view lies in the array that was passed. A row or a slice has only elements of
its view, and nothing else can make a view or change one. So an index that is inside its dimension needs no other check.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tsuba.check.elaborate import aggregates, memory, presence
from tsuba.check.elaborate.conversions import convert, index_of
from tsuba.check.elaborate.forms.tiles import insist, positive
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.values import UNDEFINED, Builtin, Cell, Number, Pointer, Record, Typed, Value
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import I64, INT, U32, Layout, join_exact


class View(NamedTuple):
    name: str
    """For messages, such as "a row of `x`"."""
    data: ir.Expr
    sizes: list[ir.Expr]
    strides: list[ir.Expr]

    @property
    def rank(self) -> int:
        return len(self.sizes)

    def address(self, indices: Sequence[ir.Expr], at: Position) -> ir.Expr:
        """Of the element with these first indices. The others are 0."""
        address = self.data
        for axis, index in enumerate(indices):
            address = _moved(address, index, self.strides[axis], at)
        return address


def _moved(address: ir.Expr, index: ir.Expr, stride: ir.Expr, at: Position) -> ir.Expr:
    """With a stride of 1 the index keeps its own type, so it may take 32 bits."""
    if _is_constant(index, 0) or _is_constant(stride, 1):
        return make.offset(address, index, at)
    return make.offset(address, exactly("mul", index, stride, at), at)


def _is_constant(expr: ir.Expr, value: int) -> bool:
    return isinstance(expr, ir.Const) and expr.value == value


def exactly(op: str, left: ir.Expr, right: ir.Expr | int, at: Position) -> ir.Expr:
    right = make.const(right, INT, at) if isinstance(right, int) else right
    of = join_exact([ir.scalar_of(left), ir.scalar_of(right)])
    return make.op(op, at, make.convert(left, of), make.convert(right, of))


def view_in(call: Invocation, record: Value) -> View:
    cx, at = call.cx, call.at
    cx.need_thread(f"`{call.name}`", at)
    fields = aggregates.fields(cx, record, at)
    data = fields["data"]
    assert isinstance(record, Record)
    assert isinstance(data, Pointer)
    sizes, strides = (
        [convert(cx, part, of, at, "cast").expr for part in aggregates.elements(cx, fields[key], at)]
        for key, of in (("shape", U32), ("strides", I64))
    )
    return View(record.view_name, data.expr, sizes, strides)


def as_value(call: Invocation, view: View) -> Record:
    cx, at = call.cx, call.at
    fields = {
        "data": Pointer(cx.hold(view.data)),
        "shape": call.new_array([Typed(size) for size in view.sizes], U32),
        "strides": call.new_array([Typed(stride) for stride in view.strides], I64),
    }
    return aggregates.as_view(aggregates.new_record(cx, fields, call.site(), at), view.name)


def _wide(number: int, at: Position) -> ir.Expr:
    return make.const(number, I64, at)


def _need_inside(call: Invocation, view: View, axis: int, index: ir.Expr) -> None:
    what = f"dimension {axis} of {view.name}"
    if isinstance(index, ir.Const) and index.value < 0:
        raise CompileError("out-of-bounds", f"index {index.value} is outside {what}", index.at, "indices start at 0")
    call.emit([index, make.convert(view.sizes[axis], I64)], options={"message": what}, op="require.index")


def _held(call: Invocation, index: ir.Expr) -> ir.Expr:
    """Computes it once, but for the 4 of `base + 4`, which the hardware can add to an address for nothing."""
    match index:
        case ir.Op(op="add", args=(base, ir.Const() as step)):
            return replace(index, args=(call.cx.hold(base), step))
    return call.cx.hold(index)


def _indices(call: Invocation, view: View, count: int) -> list[ir.Expr]:
    """The first arguments, each checked against its dimension."""
    indices = []
    for axis in range(count):
        index = _held(call, index_of(call.cx, call.args[axis], call.places[axis]).expr)
        _need_inside(call, view, axis, index)
        indices.append(index)
    return indices


def _trusted(address: ir.Expr, extent: Layout) -> ir.Expr:
    """Points to an `extent` that is known to lie in the view. Accesses through it need only stay inside that."""
    return ir.Reinterpret(ir.pointer_of(address)._replace(element=extent), address.at, address, trust="bounds")


def _neighbours(address: ir.Expr, count: int) -> Pointer:
    run = _trusted(address, types.Array(ir.pointer_of(address).element, count))
    return Pointer(make.element(run, 0, address.at))


def _need_layout(call: Invocation, view: View, holds: ir.Expr, axis: int, code: str, message: str) -> None:
    """Requires something of one stride, unless the view has no two elements that it lies between."""
    if isinstance(holds, ir.Const) and holds.value:
        return
    for other, size in enumerate(view.sizes):
        holds = make.either(holds, make.op("le", call.at, size, make.const(other == axis, U32, call.at)))
    insist(call, holds, message, call.at, code)


def with_unit_stride(call: Invocation, view: View) -> View:
    one = _wide(1, call.at)
    message = f"the elements along the last dimension of {view.name} must be neighbours, with a stride of 1"
    _need_layout(call, view, make.op("eq", call.at, view.strides[-1], one), view.rank - 1, "not-contiguous", message)
    return view._replace(strides=[*view.strides[:-1], one])


def _for_vectors(call: Invocation, view: View, count: int) -> View:
    """Requires the layout in which every row has its vectors at the same indices."""
    at = call.at
    view = with_unit_stride(call, view)
    for axis, stride in enumerate(view.strides[:-1]):
        is_multiple = make.op("eq", at, make.op("rem", at, stride, _wide(count, at)), _wide(0, at))
        message = f"stride {axis} of {view.name} must be a multiple of {count}, as its rows are moved in such vectors"
        _need_layout(call, view, is_multiple, axis, "misaligned", message)
    return view


def _run_at(call: Invocation, view: View, count: int) -> Pointer:
    """Points to `count` elements along the last dimension, from the one that the first arguments name."""
    at = call.at
    if count < 1:
        raise CompileError("literal-range", f"`{call.name}` takes at least one element, not {count}", call.places[-1])
    indices = _indices(call, view, view.rank)
    if count > 1:
        _need_inside(call, view, view.rank - 1, call.cx.hold(exactly("add", indices[-1], count - 1, at)))
    return _neighbours(view.address(indices, at), count)


def _cell(call: Invocation, more: int) -> Cell:
    view = view_in(call, call.receiver)
    _takes(call, view, more)
    address = view.address(_indices(call, view, view.rank), call.at)
    return Cell(_trusted(address, ir.pointer_of(address).element))


def _takes(call: Invocation, view: View, more: int, optional: int = 0) -> None:
    try:
        call.takes(view.rank + more, view.rank + more + optional)
    except CompileError as error:
        help = f"this view has rank {view.rank}, and the arguments start with one index for each dimension"
        raise CompileError("type-mismatch", error.diagnostic.message, call.at, help) from None


def _get(call: Invocation) -> Value:
    value = memory.fetch(call.cx, _cell(call, 0), call.at)
    return presence.from_memory(call.cx, value, call.node) if call.node else value


def _set(call: Invocation) -> Value:
    memory.write(call.cx, _cell(call, 1), call.args[-1], call.at)
    return UNDEFINED


def _address(call: Invocation) -> Value:
    view = view_in(call, call.receiver)
    _takes(call, view, 0, 1)
    count = call.constant(view.rank, "the number of elements") if call.has(view.rank) else 1
    return _run_at(call, with_unit_stride(call, view) if count > 1 else view, count)


def _vector(call: Invocation) -> Value:
    """`loadVec` and `storeVec`, which hand their address and their last argument to the intrinsic of that name."""
    view = view_in(call, call.receiver)
    _takes(call, view, 1)
    last, place = call.args[-1], call.places[-1]
    count = aggregates.need_length(last, place) if call.name == "storeVec" else call.constant(-1, "a vector's length")
    view = _for_vectors(call, view, count) if count > 1 else view
    args: list[Value] = [_run_at(call, view, count), Number(0), last]
    return replace(call, callee=Builtin(call.name), args=args, places=[call.at, call.at, place]).run()


def _row(call: Invocation) -> Value:
    view = view_in(call, call.receiver)
    call.takes(1)
    if view.rank == 1:
        raise CompileError("type-mismatch", "a view of rank 1 has no rows", call.at, "`get` gives its elements")
    start = view.address(_indices(call, view, 1), call.at)
    return as_value(call, View(_part_name("row", view), start, view.sizes[1:], view.strides[1:]))


def _unit_stride(call: Invocation) -> Value:
    call.takes(0)
    return as_value(call, with_unit_stride(call, view_in(call, call.receiver)))


def _prefer_unit_stride(call: Invocation) -> Value:
    call.takes(0)
    if isinstance(stride := view_in(call, call.receiver).strides[-1], ir.Read):
        call.cx.unit_strides.setdefault(stride.var, call.at)
    return UNDEFINED


def _aligned_rows(call: Invocation) -> Value:
    call.takes(1)
    view = view_in(call, call.receiver)
    return as_value(call, _for_vectors(call, view, positive(call, 0, "the number of elements")))


def _part_name(kind: str, view: View) -> str:
    return f"a {kind} of {view.name.rpartition(' of ')[2]}"


def _position(call: Invocation, value: Value, at: Position, what: str) -> ir.Expr:
    """A place along a dimension, which may lie past the end."""
    position = call.cx.hold(index_of(call.cx, value, at).expr)
    insist(call, exactly("ge", position, 0, at), f"{what} cannot be negative", at, "out-of-bounds")
    return position


def _left_after(start: ir.Expr, end: ir.Expr, at: Position) -> ir.Expr:
    """It is never below 0 on the way, so it can be worked out in u32."""
    if _is_constant(start, 0):
        return end
    return exactly("sub", end, exactly("Math.min", start, end, at), at)


def _slice(call: Invocation) -> Value:
    view, at = view_in(call, call.receiver), call.at
    call.takes(1, 3)
    axis = call.constant(2, "a slice's dimension") if call.has(2) else 0
    if not 0 <= axis < view.rank:
        message = f"a view of rank {view.rank} has no dimension {axis}"
        raise CompileError("out-of-bounds", message, call.places[2], "it is `slice(start, end, dimension)`")
    start, end = _position(call, call.args[0], call.places[0], "a slice's start"), view.sizes[axis]
    if call.has(1):
        end = call.cx.hold(exactly("Math.min", _position(call, call.args[1], call.places[1], "a slice's end"), end, at))
    sizes = list(view.sizes)
    sizes[axis] = call.cx.hold(make.convert(_left_after(start, end, at), U32))
    data = _moved(view.data, start, view.strides[axis], at)
    return as_value(call, View(_part_name("slice", view), data, sizes, view.strides))


def as_copy_of_pointer(call: Invocation) -> Invocation:
    """Turns `cpAsync(to, view, at, count, options)` into the form that takes a pointer, with `valid` worked out."""
    call.takes(4, 5)
    cx, at, place = call.cx, call.at, call.places[2]
    view, count = view_in(call, call.args[1]), positive(call, 3, "the number of elements")
    given = aggregates.elements(cx, call.args[2], place)
    if len(given) != view.rank:
        message = f"a view of rank {view.rank} takes as many indices, not {len(given)}"
        raise CompileError("type-mismatch", message, place)
    indices = [_position(call, index, place, "an index of a copy") for index in given]
    valid = make.convert(exactly("Math.min", _left_after(indices[-1], view.sizes[-1], at), count, at), U32)
    for index, size in zip(indices[:-1], view.sizes, strict=False):
        valid = make.select(exactly("lt", index, size, at), valid, make.const(0, U32, at), at)
    view = _for_vectors(call, view, count) if count > 1 else view
    options = aggregates.new_record(cx, {**call.options(4, "evict"), "valid": Typed(cx.hold(valid))}, call.site(), at)
    # It is no row, as only its valid elements need be there.
    address = view.address(indices, at)
    source = ir.Reinterpret(address.type, at, _trusted(address, types.Array(ir.pointer_of(address).element, count)))
    args: list[Value] = [call.args[0], Pointer(source), call.args[3], options]
    return replace(call, args=args, places=[*call.places[:2], call.places[3], call.places[-1]])


FUNCTIONS: dict[str, Handler] = {
    "view#get": _get,
    "view#set": _set,
    "view#addr": _address,
    "view#loadVec": _vector,
    "view#storeVec": _vector,
    "view#row": _row,
    "view#slice": _slice,
    "view#withUnitStride": _unit_stride,
    "view#preferUnitStride": _prefer_unit_stride,
    "view#withAlignedRows": _aligned_rows,
}
