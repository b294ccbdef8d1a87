"""Indices, barriers, warp operations and atomics."""

from __future__ import annotations

from dataclasses import replace

from tsuba.check.elaborate import aggregates, coercion, memory
from tsuba.check.elaborate.arithmetic import apply
from tsuba.check.elaborate.conversions import computed, computing_type, constant_integer, convert, integer, traps_of
from tsuba.check.elaborate.forms.pointers import vector_size
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.values import UNDEFINED, Array, Cell, Number, Typed, Value
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, U8, U16, U32, Scalar

_WARP = 32
_SCOPES = ("block", "cluster", "device", "system")


def _plain(call: Invocation) -> Value:
    """An intrinsic whose record gives all its types."""
    intrinsic = call.intrinsic
    call.takes(len(intrinsic.params))
    args = [call.scalar(index, to) for index, to in enumerate(intrinsic.params)]
    if intrinsic.effect == "none":
        return apply(call.cx, call.name, args, call.at, intrinsic.result)
    return _run(call, [arg.expr for arg in args])


def _run(call: Invocation, args: list[ir.Expr]) -> Value:
    result = call.intrinsic.result
    made = call.emit(args, [result] if result else [])
    return made[0] if made else UNDEFINED


def _word(call: Invocation, value: Value, at: Position) -> ir.Expr:
    """A lane or a mask: any integer's low 32 bits."""
    return make.convert(integer(call.cx, value, at, "a lane or a mask").expr, U32)


def _mask(call: Invocation, options: dict[str, Value]) -> ir.Expr:
    return _word(call, options.get("mask", Number(U32.max)), call.at)


def _vote(call: Invocation) -> Value:
    count = len(call.intrinsic.params)
    call.takes(count, count + 1)
    conditions = [call.scalar(index, BOOL).expr for index in range(count)]
    return _run(call, [*conditions, _mask(call, call.options(count, "mask"))])


def _shuffle(call: Invocation) -> Value:
    call.takes(2, 3)
    given, options = call.args[0], call.options(2, "mask", "width")
    value = given if isinstance(given, Typed) else computed(call.cx, given, call.places[0])
    width = constant_integer(options["width"], call.places[2], "`width`") if "width" in options else _WARP
    if not 0 < width <= _WARP or width & (width - 1):
        raise CompileError("literal-range", "`width` must be a power of two up to 32", call.places[2])
    # A narrow value travels in the low bits of a word.
    of, word = value.type, value.expr
    bits = U8 if value.type.bits == 8 else U16
    if of.bits < 32:
        word = make.convert(make.bitcast(word, bits) if of.is_float else word, U32)
    lane = _word(call, call.args[1], call.places[1])
    (result,) = call.emit([word, lane, _mask(call, options), make.const(width, U32, call.at)], [ir.scalar_of(word)])
    if of.is_float and of.is_narrow:
        back = make.bitcast(make.convert(result.expr, bits), of)
    else:
        back = make.convert(result.expr, of)
    return Typed(back, value.hint, traps_of(value))


def _atomic_target(call: Invocation, *, writes: bool) -> tuple[ir.Expr, Scalar, list[ir.Touch]]:
    at = call.places[0]
    call.cx.need_thread(f"`{call.name}`", call.at)
    address = None if isinstance(call.args[0], Array) else coercion.pointer_to(call.cx, call.args[0], at)
    if address is None or ir.pointer_of(address).space not in ("global", "shared"):
        help = "no other thread can reach it, so plain arithmetic will do"
        message = f"`{call.name}` takes a global or shared pointer, not a local one"
        raise CompileError("address-space", message, at, help)
    if writes:
        memory.check_writable(Cell(address), at)
    element, accepts = ir.pointer_of(address).element, call.intrinsic.accepts
    if not isinstance(element, Scalar) or element not in accepts:
        help = f'it takes {", ".join(map(str, accepts))}; for a record\'s field, write `addr(p, i, "field")`'
        raise CompileError("type-mismatch", f"`{call.name}` does not take {element}", at, help)
    return address, element, [ir.Touch(0, element.size, element.size, writes)]


def _ordering(call: Invocation, index: int, *orders: str) -> dict[str, str | int]:
    """The first of `orders` is the default."""
    chosen: dict[str, str | int] = {"order": orders[0], "scope": "device"}
    for key, value in call.options(index, "order", "scope").items():
        allowed = orders if key == "order" else _SCOPES
        chosen[key] = call.need_text(value, call.places[index])
        if chosen[key] not in allowed:
            message = f"`{call.name}` has no {key} {chosen[key]!r}"
            raise CompileError("type-mismatch", message, call.places[index], f"it has {', '.join(allowed)}")
    return chosen


def _operand(call: Invocation, index: int, element: Scalar, part: Value | None = None) -> ir.Expr:
    """The argument, or that `part` of it."""
    value, adds = part or call.args[index], call.name in ("atomicAdd", "atomicAddVec", "atomicSub")
    if adds and isinstance(value, Number) and element.is_int and not value.is_float:
        value = replace(value, form="bits") if value.value < 0 else value
    elif call.name in ("atomicAnd", "atomicOr", "atomicXor") and isinstance(value, Number) and not value.is_float:
        value = replace(value, form="bits")
    # Wrapping would change which value is the lesser, or whether two are equal.
    by_value = call.name in ("atomicMin", "atomicMax") and element.is_int
    return convert(call.cx, value, element, call.places[index], "implicit" if by_value else "store").expr


def _atomic_update(call: Invocation) -> Value:
    count = 2 if call.name == "atomicCAS" else 1
    call.takes(1 + count, 2 + count)
    address, element, touches = _atomic_target(call, writes=True)
    operands, op = [_operand(call, 1 + index, element) for index in range(count)], call.name
    if op == "atomicSub":
        negated = make.op("neg", call.at, make.convert(operands[0], computing_type(element)))
        operands, op = [make.convert(negated, element)], "atomicAdd"
    options = _ordering(call, 1 + count, "relaxed", "acquire", "release", "acq_rel")
    return call.emit([address, *operands], [element], options, touches, op)[0]


def _atomic_add_vector(call: Invocation) -> Value:
    call.takes(2)
    address, element, _ = _atomic_target(call, writes=True)
    values = [_operand(call, 1, element, part) for part in aggregates.elements(call.cx, call.args[1], call.places[1])]
    size = vector_size(element, len(values), call.places[1])
    options: dict[str, str | int] = {"order": "relaxed", "scope": "device", "has_sm_90": call.cx.world.target_has(90)}
    call.emit([address, *values], [], options, [ir.Touch(0, size, size, writes=True)])
    return UNDEFINED


def _atomic_load(call: Invocation) -> Value:
    call.takes(1, 2)
    address, element, touches = _atomic_target(call, writes=False)
    return call.emit([address], [element], _ordering(call, 1, "acquire", "relaxed"), touches)[0]


def _atomic_store(call: Invocation) -> Value:
    call.takes(2, 3)
    address, element, touches = _atomic_target(call, writes=True)
    call.emit([address, _operand(call, 1, element)], [], _ordering(call, 2, "release", "relaxed"), touches)
    return UNDEFINED


FORMS: dict[str, Handler] = {
    "plain": _plain,
    "vote": _vote,
    "shuffle": _shuffle,
    "atomic-update": _atomic_update,
    "atomic-add-vector": _atomic_add_vector,
    "atomic-load": _atomic_load,
    "atomic-store": _atomic_store,
}
