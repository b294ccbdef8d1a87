"""Intrinsics that a program declares for itself, and the question of what a target has."""

from __future__ import annotations

import re

from tsuba.check.elaborate import aggregates, calls, coercion, typenames
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.shapes import VOID, PointerShape, Shape, find_layout
from tsuba.check.elaborate.values import (
    UNDEFINED,
    Builtin,
    Closure,
    Number,
    Pointer,
    Scope,
    Text,
    Typed,
    Value,
    boolean,
    constant_of,
    describe,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import nodes as ir
from tsuba.ir import types
from tsuba.ir.types import Scalar

_OPERANDS = "use numbers of 16 bits or more, packed registers, and global or shared pointers"


def _generation(value: Value, at: Position) -> tuple[int, bool]:
    text = value.value if isinstance(value, Text) else str(constant_of(value))
    found = re.fullmatch(r"(?:sm_)?([0-9]{2,3}|0)(a?)", text)
    if not found:
        raise CompileError("type-mismatch", f"{describe(value)} is no GPU generation", at, 'write 90 or "90a"')
    return int(found[1]), bool(found[2])


def _target_has(call: Invocation) -> Value:
    call.takes(1)
    sm, specific = _generation(call.args[0], call.places[0])
    return boolean(call.cx.world.target_has(sm, specific=specific), call.at)


def _is_register(shape: object) -> bool:
    return isinstance(shape, Scalar) and shape.bits >= 16


def _signature(call: Invocation, body: Closure) -> tuple[list[Shape], list[Scalar], bool]:
    """The operands, the results, and whether those are a tuple."""
    cx, function = call.cx, body.function
    written = [param.type for param in function.params if param.type and not (param.rest or param.optional)]
    if len(written) < len(function.params) or function.returns is None or function.type_params:
        help = "as in `(x: u32): u32 => ...`"
        raise CompileError("type-mismatch", "an intrinsic's body must state all its types", cx.at(function), help)
    with cx.scoped(Scope(body.scope)):
        *operands, result = [typenames.resolve(cx, node) for node in (*written, function.returns)]
    layout = find_layout(result)
    results = [layout.element] * layout.length if isinstance(layout, types.Array) else [layout] * (result != VOID)
    for shape, node in zip(operands, written, strict=True):
        is_pointer = isinstance(shape, PointerShape) and shape.space != "local" and find_layout(shape.element)
        if not (is_pointer or _is_register(shape)):
            raise CompileError("type-mismatch", f"PTX has no operand of {shape}", cx.at(node), _OPERANDS)
    if not all(map(_is_register, results)):
        help = "return nothing, a number of 16 bits or more, or a tuple of one such type"
        raise CompileError("type-mismatch", f"PTX has no result of {result}", cx.at(function.returns), help)
    return operands, [part for part in results if isinstance(part, Scalar)], isinstance(layout, types.Array)


def _declare(call: Invocation) -> Value:
    call.takes(2)
    spec, body = call.options(0, "ptx", "sm"), call.args[1]
    if not isinstance(body, Closure):
        raise CompileError("type-mismatch", f"an intrinsic's body is a function, not {describe(body)}", call.places[1])
    text = call.need_text(spec.get("ptx", UNDEFINED), call.places[0])
    _generation(spec.setdefault("sm", Number(0)), call.places[0])
    operands, results, _ = _signature(call, body)
    count = len(operands) + len(results)
    for found in re.finditer(r"%%|%([0-9]+)", text):
        if found[1] and int(found[1]) >= count:
            help = "`%0` and on are the results, then the operands"
            message = f"the PTX uses {found[0]}, but has {count} values"
            raise CompileError("type-mismatch", message, call.places[0], help)
    return Builtin("intrinsic#call", aggregates.new_record(call.cx, {**spec, "body": body}, call.site(), call.at))


def _use(call: Invocation) -> Value:
    cx = call.cx
    cx.need_thread("an intrinsic", call.at)
    spec, target = aggregates.fields(cx, call.receiver, call.at), cx.world.target
    body, (sm, specific) = spec["body"], _generation(spec["sm"], call.at)
    assert isinstance(body, Closure)
    operands, results, is_tuple = _signature(call, body)
    call.takes(len(operands))
    if target.sm and not cx.world.target_has(sm, specific=specific):
        needed = f"{sm}{'a' * specific}"
        message = f"this intrinsic needs sm_{needed}, but the target is {target.arch}"
        raise CompileError("capability", message, call.at, f'put it under `if (targetHas("{needed}"))`')
    given = zip(call.args, operands, call.places, strict=True)
    values = [coercion.coerce(cx, arg, shape, place) for arg, shape, place in given]
    if target.backend != "cuda" or cx.open_derivatives:  # Only the body can be differentiated.
        return calls.call(cx, body, values, call.at)
    args = [arg.expr if isinstance(arg, Typed | Pointer) else coercion.pointer_to(cx, arg, call.at) for arg in values]
    touches = [
        ir.Touch(index, arg.type.element.size, arg.type.element.align, not arg.type.readonly)
        for index, arg in enumerate(args)
        if isinstance(arg.type, types.Pointer)
    ]
    # A special register, such as %laneid, is no operand.
    text = re.sub(r"%%|%(?![0-9])", "%%", call.need_text(spec["ptx"], call.at))
    text = " ".join(re.sub(r"//.*", "", text).split())
    made = call.emit(args, results, {"ptx": text}, touches, "declared")
    if is_tuple:
        return call.new_array(made, results[0])
    return made[0] if made else UNDEFINED


FORMS: dict[str, Handler] = {"declare": _declare, "target-has": _target_has}
FUNCTIONS: dict[str, Handler] = {"intrinsic#call": _use}
