"""`derivative(f)`. A call of it inlines `f` into a block that `check/derivatives` rewrites."""

from __future__ import annotations

from tsuba.check.derivatives import Differentiated
from tsuba.check.elaborate import aggregates, calls, coercion, typenames
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import as_floats, common_hint, computed, constant_integer, is_float, numeric
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.values import Builtin, Closure, Number, Scope, Typed, Value, describe, is_numeric
from tsuba.diagnostics import CompileError
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import Scalar

_CALL = "derivative#call"


def _derivative(call: Invocation) -> Value:
    call.takes(1, 2)
    function, by = call.args[0], call.constant(1, "the argument's position") if call.has(1) else 0
    if not isinstance(function, Closure | Builtin):
        message = f"`derivative` takes a function, not {describe(function)}"
        raise CompileError("type-mismatch", message, call.places[0])
    source = _source_of(call, function)
    params = source.function.params if isinstance(source, Closure) else None
    if by < 0 or (params is not None and by >= len(params) and not any(param.rest for param in params)):
        raise CompileError("derivative", f"the function has no argument {by}", call.places[-1], "the first is 0")
    return Builtin(_CALL, aggregates.new_record(call.cx, {"body": function, "by": Number(by)}, call.site(), call.at))


def _source_of(call: Invocation, function: Value) -> Value:
    """The function whose parameters it has."""
    while isinstance(function, Builtin) and function.name == _CALL and function.receiver:
        function = aggregates.fields(call.cx, function.receiver, call.at)["body"]
    return function


def _declared_type(cx: Context, function: Value, position: int) -> Scalar | None:
    if not isinstance(function, Closure) or position >= len(function.function.params):
        return None
    if (written := function.function.params[position].type) is None:
        return function.signature[1 + position] if 1 + position < len(function.signature) else None
    with cx.scoped(Scope(function.scope)) as scope:
        typenames.bind_type_params(cx, scope, function.function.type_params, function.type_args)
        shape = typenames.resolve(cx, written)
    return shape if isinstance(shape, Scalar) else None


def _argument(call: Invocation, function: Value, by: int) -> Typed:
    """As a float, in the type that the function asks for."""
    if by >= len(call.args):
        raise CompileError("type-mismatch", f"this call lacks argument {by}, which its derivative is by", call.at)
    cx, value, at = call.cx, call.args[by], call.places[by]
    wanted = _declared_type(cx, _source_of(call, function), by)
    if not is_numeric(value) or (wanted and not wanted.is_float):
        message = f"a derivative is by a float, but argument {by} is {wanted or describe(value)}"
        raise CompileError("derivative", message, at, "give the float's position, as in `derivative(f, 1)`")
    if wanted and not isinstance(value, Typed):
        value = coercion.coerce(cx, value, wanted, at)
    return value if isinstance(value, Typed) and is_float(value) else as_floats(cx, [numeric(value, at)], at)[0]


def _call(call: Invocation) -> Value:
    cx, at = call.cx, call.at
    cx.need_thread("a derivative", at)
    fields = aggregates.fields(cx, call.receiver, at)
    function, by = fields["body"], constant_integer(fields["by"], at, "the argument's position")
    given = _argument(call, function, by)
    argument, args = ir.Var("", given.type), list(call.args)
    args[by] = Typed(make.read(argument, at), given.hint)
    outer, cx.block = cx.block, []
    cx.has_derivatives = True
    cx.open_derivatives += 1
    try:
        cx.emit(ir.Let(at, argument, given.expr))
        value = calls.call(cx, function, args, at)
        if not is_numeric(value):
            message = f"only a number has a derivative, and this function gives {describe(value)}"
            raise CompileError("derivative", message, at, "take the derivative of a function for each part")
        # A constant or an integer never changes smoothly, so its derivative is 0.
        is_smooth = isinstance(value, Typed) and is_float(value)
        value = computed(cx, value if is_smooth else given, at)
        result = ir.Var("", value.type, mutable=True)
        cx.emit(ir.Assign(at, result, value.expr if is_smooth else make.const(0, value.type, at)))
    finally:
        body, cx.block = cx.block, outer
        cx.open_derivatives -= 1
    cx.emit(ir.Let(at, result, None))
    cx.emit(Differentiated(at, ir.Label("derivative"), body))
    return Typed(cx.hold(make.read(result, at)), common_hint([value]))


FORMS: dict[str, Handler] = {"derivative": _derivative}
FUNCTIONS: dict[str, Handler] = {_CALL: _call}
