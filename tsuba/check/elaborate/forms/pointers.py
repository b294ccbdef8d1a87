"""Shared and local arrays, addresses and vector access."""

from __future__ import annotations

from tsuba.check.elaborate import aggregates, arithmetic, coercion, indexing, members, memory
from tsuba.check.elaborate.context import NotConstant
from tsuba.check.elaborate.conversions import constant_integer, convert, index_of
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.shapes import layout_of
from tsuba.check.elaborate.typenames import size_in
from tsuba.check.elaborate.values import UNDEFINED, Array, Cell, Number, Pointer, Stored, Typed, Value, constant_of
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, U32, Scalar

_WIDEST_ACCESS = 16
_LARGEST_ALIGNMENT = 1024


def _array_layout(call: Invocation) -> types.Array:
    element = layout_of(call.type_arg(), call.at)
    length = call.constant(0, "an array's length") if call.has(0) else size_in(call.type_args[-1])
    if length is None:
        help = f"pass it as an argument, as in `{call.name}<{element}>(256)`"
        raise NotConstant("not-constant", "an array's length must be known at compile time", call.at, help)
    if length < 1:
        raise CompileError("literal-range", f"an array needs at least one element, not {length}", call.at)
    return types.Array(element, length)


def _shared_array(call: Invocation) -> Value:
    call.takes(0, 2)
    call.cx.need_thread("shared memory", call.at)
    layout, options = _array_layout(call), call.options(1, "align")
    align = constant_integer(options["align"], call.places[1], "`align`") if options else 1
    if not 0 < align <= _LARGEST_ALIGNMENT or align & (align - 1):
        raise CompileError("misaligned", f"`align` must be a power of two up to {_LARGEST_ALIGNMENT}", call.places[1])
    # The widest alignment is free, and lets the compiler merge neighbouring accesses.
    allocation = ir.Allocation("", "shared", layout, max(align, _WIDEST_ACCESS), call.at)
    call.cx.shared.append(allocation)
    return Stored(make.address_of(allocation, call.at), born=call.cx.now())


def _local_array(call: Invocation) -> Value:
    call.takes(0, 1)
    return aggregates.zeros(call.cx, _array_layout(call), call.site(), call.at)


def _element_address(call: Invocation, count: int) -> ir.Expr:
    """`addr(args[0], args[1])`, from which `count` elements are reached."""
    cx, (base, index) = call.cx, call.args[:2]
    cx.need_thread(f"`{call.name}`", call.at)
    start = coercion.pointer_to(cx, base, call.places[0])
    known, length = constant_of(index), aggregates.length_of(base)
    if length is not None and known is not None and not 0 <= known <= length - count:
        raise CompileError("out-of-bounds", f"index {known} reaches outside this array of {length}", call.places[1])
    return make.offset(start, index_of(cx, index, call.places[1]).expr, call.at)


def _address(call: Invocation) -> Value:
    call.takes(2, 3)
    address = _element_address(call, 0)
    if call.has(2):
        place = members.locate(call.cx, Stored(address, is_part=True), call.args[2], call.places[2])
        if not isinstance(place, Cell):
            raise CompileError("type-mismatch", "only a record's element has fields", call.places[2])
        address = place.address
    return Pointer(address)


def _reinterpret(call: Invocation) -> Value:
    call.takes(1)
    call.cx.need_thread("`reinterpret`", call.at)
    source = coercion.pointer_to(call.cx, call.args[0], call.places[0])
    result = make.reinterpret(source, layout_of(call.type_arg(), call.at), readonly=ir.pointer_of(source).readonly)
    return Pointer(result, getattr(call.args[0], "nullable", False))


def _unchecked(call: Invocation) -> Value:
    call.takes(1)
    call.cx.need_thread("`unchecked`", call.at)
    source = coercion.pointer_to(call.cx, call.args[0], call.places[0])
    return Pointer(ir.Reinterpret(source.type, call.at, source, "all"), getattr(call.args[0], "nullable", False))


def _is_aligned(call: Invocation) -> Value:
    call.takes(2)
    cx, given, at = call.cx, call.args[0], call.places[0]
    cx.need_thread("`isAligned`", call.at)
    address = coercion.pointer_to(
        cx, aggregates.fields(cx, given, at)["data"] if aggregates.is_view(given) else given, at
    )
    if ir.pointer_of(address).space not in ("global", "shared"):
        help = "a local array is always aligned for its vectors"
        raise CompileError("address-space", "`isAligned` takes a view, or a global or shared pointer", at, help)
    size = call.constant(1, "the number of bytes")
    if not 0 < size <= _WIDEST_ACCESS or size & (size - 1):
        raise CompileError("literal-range", f"`isAligned` takes a power of two up to {_WIDEST_ACCESS}", call.places[1])
    return Typed(cx.hold(ir.Op(BOOL, call.at, "isAligned", (address, make.const(size, U32, call.at)))))


def vector_size(element: Scalar, count: int, at: Position) -> int:
    """In bytes, if one access can take that many."""
    size = count * element.size
    if count < 1 or count & (count - 1) or size > _WIDEST_ACCESS:
        counts = ", ".join(str(1 << power) for power in range(5) if element.size << power <= _WIDEST_ACCESS)
        message = f"no one access takes {count} elements of {element}"
        raise CompileError("type-mismatch", message, at, f"it can take {counts}")
    return size


def vector_at(call: Invocation, count: int, *, writes: bool) -> tuple[ir.Expr, Scalar, ir.Touch]:
    address = _element_address(call, count)
    element = ir.pointer_of(address).element
    if not isinstance(element, Scalar):
        message = f"`{call.name}` takes scalars, not {element}"
        raise CompileError("type-mismatch", message, call.at, "`reinterpret` it first")
    size = vector_size(element, count, call.places[2])
    if (known := constant_of(call.args[1])) is not None and known % count:
        message = f"index {known} is not a multiple of {count}"
        raise CompileError("misaligned", message, call.places[1], "use plain loads and stores")
    return address, element, ir.Touch(0, size, size, writes)


def _load_vector(call: Invocation) -> Value:
    call.takes(3)
    count = call.constant(2, "a vector's length")
    if isinstance(call.args[0], Array):
        # Taking its address would turn its elements into variables, and a read must not change their types.
        indices = (arithmetic.calculate(call.cx, "add", call.args[1], Number(n), call.at) for n in range(count))
        return call.new_array([indexing.read(call.cx, call.args[0], index, call.at) for index in indices])
    address, element, touch = vector_at(call, count, writes=False)
    if count == 1:
        return call.new_array([memory.fetch(call.cx, Cell(address), call.at)], element)
    return call.new_array(call.emit([address], [element] * count, {"count": count}, [touch]), element)


def _store_vector(call: Invocation) -> Value:
    call.takes(3)
    values = aggregates.elements(call.cx, call.args[2], call.places[2])
    address, element, touch = vector_at(call, len(values), writes=True)
    memory.check_writable(Cell(address), call.at)
    converted = [convert(call.cx, value, element, call.places[2], "store").expr for value in values]
    call.emit([address, *converted], touches=[touch])
    return UNDEFINED


def _size_of(call: Invocation) -> Value:
    call.takes(0)
    return Number(layout_of(call.type_arg(), call.at).size)


FORMS: dict[str, Handler] = {
    "shared-array": _shared_array,
    "local-array": _local_array,
    "address": _address,
    "reinterpret": _reinterpret,
    "unchecked": _unchecked,
    "is-aligned": _is_aligned,
    "load-vector": _load_vector,
    "store-vector": _store_vector,
    "size": _size_of,
}
