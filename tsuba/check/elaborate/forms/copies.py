"""Asynchronous copies, and hints to the caches."""

from __future__ import annotations

from tsuba.check.elaborate import aggregates, memory
from tsuba.check.elaborate.conversions import constant_integer, convert, integer
from tsuba.check.elaborate.forms.bits import regroup
from tsuba.check.elaborate.forms.matrices import flag, pointer_in
from tsuba.check.elaborate.forms.pipelines import BARRIER_BYTES, barrier_at
from tsuba.check.elaborate.forms.pointers import vector_at
from tsuba.check.elaborate.forms.tiles import Tile, calculate, insist, positive, tile_at, word
from tsuba.check.elaborate.forms.views import as_copy_of_pointer, view_in, with_unit_stride
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.values import UNDEFINED, Cell, Number, Pointer, Record, Typed, Value, describe
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.products import MOST_PENDING
from tsuba.ir.tensor_maps import CHUNK_BYTES
from tsuba.ir.types import F32, I32, U16, U32, Scalar, exact

_MOST_RANK, _LARGEST_BOX, _BOX_ALIGN = 5, 256, 128
_MOST_PENDING_COPIES = 31
_LOAD_HINTS = {"streaming": "cs", "l2": "cg", "last-use": "lu"}
_STORE_HINTS = {"streaming": "cs", "l2": "cg", "write-through": "wt"}


def _one_of(call: Invocation, value: Value, known: list[str]) -> str:
    text = call.need_text(value, call.places[-1])
    if text not in known:
        help = f"it has {', '.join(known)}"
        raise CompileError("type-mismatch", f"`{call.name}` has no hint {text!r}", call.at, help)
    return text


def _eviction(call: Invocation, options: dict[str, Value]) -> dict[str, str | int]:
    evict = _one_of(call, options["evict"], ["first", "last"]) if "evict" in options else ""
    return {"evict": evict, "self_checked": 1}


def _ends(call: Invocation) -> tuple[ir.Expr, ir.Expr, Scalar, int]:
    """The destination and source of a copy from global to shared memory, its element type and its size in bytes."""
    to, element = pointer_in(call, 0, "shared")
    source, held = pointer_in(call, 1, "global")
    if held is not element:
        raise CompileError("type-mismatch", f"a copy cannot convert {held} to {element}", call.at)
    return to, source, element, positive(call, 2, "the number of elements") * element.size


def _copy_async(call: Invocation) -> Value:
    if call.has(1) and aggregates.is_view(call.args[1]):
        call = as_copy_of_pointer(call)
    call.takes(3, 4)
    to, source, element, size = _ends(call)
    options = call.options(3, "valid", "evict")
    if size not in (4, 8, 16):
        raise CompileError("type-mismatch", f"`cpAsync` copies 4, 8 or 16 bytes, not {size}", call.places[2])
    count = size // element.size
    valid = call.cx.hold(word(call, options.get("valid", Number(count)), call.places[-1], "`valid`"))
    insist(call, calculate("le", valid, count), f"`valid` must be from 0 to {count}", call.places[-1])
    touches = [ir.Touch(0, size, size, True), ir.Touch(1, element.size, size, False, size_operand=2)]
    valid_bytes = calculate("mul", valid, element.size)
    call.emit([to, source, valid_bytes], [], {"bytes": size, **_eviction(call, options)}, touches)
    return UNDEFINED


def _bulk_load(call: Invocation) -> Value:
    call.takes(4)
    to, source, _, size = _ends(call)
    if size % CHUNK_BYTES:
        raise CompileError("misaligned", f"`bulkLoad` copies a multiple of 16 bytes, not {size}", call.places[2])
    touches = [ir.Touch(0, size, CHUNK_BYTES, True), ir.Touch(1, size, CHUNK_BYTES, False)]
    touches.append(ir.Touch(2, BARRIER_BYTES, BARRIER_BYTES, False))
    call.emit([to, source, barrier_at(call, 3)], [], {"bytes": size, "self_checked": 1}, touches)
    return UNDEFINED


def _wait(call: Invocation) -> Value:
    is_store = call.name == "tmaStoreWait"
    call.takes(1, 1 + is_store)
    pending = call.constant(0, "the number of pending groups")
    most = MOST_PENDING if call.name == "wgmmaWait" else _MOST_PENDING_COPIES
    if not 0 <= pending <= most:
        raise CompileError("literal-range", f"0 to {most} groups may be pending, not {pending}", call.places[0])
    wholly = flag(call, call.options(1, "written"), "written") if is_store else 1
    call.emit([], options={"pending": pending, "wholly": wholly, "read": "" if wholly else ".read"})
    return UNDEFINED


def _coordinate(call: Invocation, value: Value, at: Position) -> ir.Expr:
    """The hardware takes 32 bits. A number that does not fit must not wrap into the tensor."""
    given = call.cx.hold(integer(call.cx, value, at, "a coordinate").expr)
    narrow, of = make.convert(given, I32), ir.scalar_of(given)
    if of.is_exact or of.bits > I32.bits:
        whole, ends = make.convert(given, exact(of)), (make.const(end, exact(of), at) for end in (I32.min, I32.max))
        fits = make.both(make.op("ge", at, whole, next(ends)), make.op("le", at, whole, next(ends)))
        narrow = make.select(fits, narrow, ir.Const(I32, at, I32.min), at)
    return call.cx.hold(narrow)


def _tensor(call: Invocation, index: int, tile: Tile) -> tuple[list[ir.Expr], list[ir.Expr]]:
    """The coordinates, which are the argument after the tensor map, and the tensor's data, sizes and strides."""
    cx, at, view = call.cx, call.places[index], call.args[index]
    if not (isinstance(view, Record) and view.is_view):
        help = "take a `tensor_map` or a `const_tensor_map` as the kernel's parameter"
        raise CompileError("type-mismatch", f"expected a tensor map, but this is {describe(view)}", at, help)
    fields = aggregates.fields(cx, view, at)
    data = fields["data"]
    sizes = [size for key in ("shape", "strides") for size in aggregates.elements(cx, fields[key], at)]
    assert isinstance(data, Pointer)
    if (held := ir.pointer_of(data.expr).element) is not tile.element:
        raise CompileError("type-mismatch", f"the tensor holds {held}, and the tile {tile.element}", call.at)
    rank = len(sizes) // 2
    place = call.places[index + 1]
    given = aggregates.elements(cx, call.args[index + 1], place)
    if rank > _MOST_RANK:
        raise CompileError("type-mismatch", f"a tensor map has at most {_MOST_RANK} dimensions, not {rank}", at)
    if len(given) != rank:
        message = f"a tensor of rank {rank} takes as many coordinates, not {len(given)}"
        raise CompileError("type-mismatch", message, place)
    coordinates = [_coordinate(call, value, place) for value in given]
    unit = CHUNK_BYTES // tile.element.size
    is_aligned = calculate("eq", calculate("rem", make.convert(coordinates[-1], U32), unit), 0)
    insist(call, is_aligned, f"the last coordinate must be a multiple of {unit}", place, "misaligned")
    return coordinates, [data.expr, *(integer(cx, size, at).expr for size in sizes)]


def _box(call: Invocation, tile: Tile, rank: int, options: dict[str, Value]) -> dict[str, str | int]:
    """Describes the box of the tensor that one instruction copies, which is one panel of the tile."""
    axis = constant_integer(options["rowAxis"], call.places[-1], "`rowAxis`") if "rowAxis" in options else rank - 2
    if not 0 <= axis < rank - 1 and (rank > 1 or tile.rows > 1 or "rowAxis" in options):
        help = "its columns run along the last dimension, and its rows along an earlier one"
        raise CompileError("type-mismatch", f"a tile's rows cannot run along dimension {axis} of {rank}", call.at, help)
    if tile.transposed:
        help = "pass `transposed(tile)` to `wgmma` alone"
        raise CompileError("type-mismatch", "a copy cannot transpose", call.at, help)
    if tile.first or tile.columns % tile.width:
        raise CompileError("misaligned", f"a copy takes a tile's columns in whole panels of {tile.width}", call.at)
    if max(tile.rows, tile.width) > _LARGEST_BOX:
        message = f"a copy takes at most {_LARGEST_BOX} rows, and as many columns without a swizzle"
        raise CompileError("type-mismatch", message, call.at, "copy it in parts, with `subtile`")
    box = {"rank": rank, "row_axis": axis, "rows": tile.rows, "columns": tile.width, "swizzle": tile.swizzle}
    return {**box, **_eviction(call, options)}


def _copy_panels(
    call: Invocation, tile: Tile, tensor: int, middle: list[ir.Expr], options: dict[str, Value], **more: int
) -> Value:
    """Emits one copy for each panel. Its operands are the panel, `middle`, the coordinates and the tensor's parts."""
    coordinates, parts = _tensor(call, tensor, tile)
    box = _box(call, tile, len(coordinates), options)
    loads = bool(middle)
    if not loads:
        memory.check_writable(Cell(parts[0]), call.places[tensor])
    touches = [
        ir.Touch(0, tile.rows * tile.width * tile.element.size, _BOX_ALIGN, loads),
        ir.Touch(1 + len(middle) + len(coordinates), 0, tile.element.size, not loads),
    ]
    if loads:
        touches.append(ir.Touch(1, BARRIER_BYTES, BARRIER_BYTES, False))
    for panel in range(tile.columns // tile.width):
        column = make.op("add", call.at, coordinates[-1], ir.Const(I32, call.at, panel * tile.width))
        start = tile.moved(panel * tile.pitch, call.at).data
        operands = [start, *middle, *coordinates[:-1], column, *parts]
        call.emit(operands, [], {**box, **more, "panel": panel}, touches)
    return UNDEFINED


def _tma_load(call: Invocation) -> Value:
    call.takes(4, 5)
    tile, options = tile_at(call, 0), call.options(4, "multicast", "rowAxis", "evict")
    blocks = make.convert(word(call, options.get("multicast", Number(0)), call.places[-1], "`multicast`"), U16)
    return _copy_panels(call, tile, 1, [barrier_at(call, 3), blocks], options, multicast=int("multicast" in options))


def _tma_store(call: Invocation) -> Value:
    call.takes(3, 4)
    tile, options = tile_at(call, 2), call.options(3, "rowAxis", "evict", "add")
    if not flag(call, options, "add"):
        return _copy_panels(call, tile, 0, [], options, adds=0)
    if tile.element is not F32:
        raise CompileError("type-mismatch", f"the copy engine adds f32, and this tile holds {tile.element}", call.at)
    return _copy_panels(call, tile, 0, [], options, adds=1)


def _cached(call: Invocation, count: int, *, writes: bool) -> tuple[ir.Expr, Scalar, ir.Touch, dict[str, str | int]]:
    pointer_in(call, 0, "global")
    address, element, touch = vector_at(call, count, writes=writes)
    hints = _STORE_HINTS if writes else _LOAD_HINTS
    if touch.size < U32.size or element.name == "bool":
        raise CompileError("type-mismatch", f"`{call.name}` takes 4, 8 or 16 bytes of numbers", call.places[2])
    hint = hints[_one_of(call, call.args[3], list(hints))]
    return address, element, touch, {"hint": hint, "count": touch.size // U32.size}


def _load_cached(call: Invocation) -> Value:
    call.takes(4)
    address, element, touch, options = _cached(call, call.constant(2, "a vector's length"), writes=False)
    words = call.emit([address], [U32] * int(options["count"]), options, [touch])
    return call.new_array([Typed(make.bitcast(bits, element)) for bits in regroup(call, words, element.bits)], element)


def _store_cached(call: Invocation) -> Value:
    call.takes(4)
    values = aggregates.elements(call.cx, call.args[2], call.places[2])
    address, element, touch, options = _cached(call, len(values), writes=True)
    memory.check_writable(Cell(address), call.at)
    converted = [convert(call.cx, value, element, call.places[2], "store") for value in values]
    words = [make.bitcast(bits, U32) for bits in regroup(call, converted, U32.bits)]
    call.emit([address, *words], [], options, [touch])
    return UNDEFINED


def _prefetch(call: Invocation) -> Value:
    call.takes(1)
    if not aggregates.is_view(call.args[0]):
        call.emit([pointer_in(call, 0, "global")[0]])
        return UNDEFINED
    run = view_in(call, call.args[0])
    if run.rank != 1:
        message = f"`prefetch` takes a view of rank 1, not {run.rank}"
        raise CompileError("type-mismatch", message, call.places[0], "take a `row`, or use `joinAxes`")
    run = with_unit_stride(call, run)
    call.emit([run.data, run.sizes[0]], op="prefetch.run")
    return UNDEFINED


FORMS: dict[str, Handler] = {
    "copy-async": _copy_async,
    "bulk-load": _bulk_load,
    "wait-for-groups": _wait,
    "tma-load": _tma_load,
    "tma-store": _tma_store,
    "load-cached": _load_cached,
    "store-cached": _store_cached,
    "prefetch": _prefetch,
}
