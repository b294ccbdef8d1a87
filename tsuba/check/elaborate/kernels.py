"""A kernel's parameters and body to IR."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tsuba import limits
from tsuba.check.derivatives import differentiate
from tsuba.check.elaborate import (
    aggregates,
    aliasing,
    builtins,
    doubts,
    expressions,
    field_order,
    loops,
    marks,
    patterns,
    placement,
    presence,
    statements,
    typenames,
    unions,
)
from tsuba.check.elaborate.context import Context, Runaway, World
from tsuba.check.elaborate.conversions import truth
from tsuba.check.elaborate.inference import Inference
from tsuba.check.elaborate.shapes import (
    CLASSES_HELP,
    ArrayShape,
    Loose,
    OptionalShape,
    PointerShape,
    RecordShape,
    Shape,
    TupleShape,
    ViewShape,
    layout_of,
)
from tsuba.check.elaborate.values import (
    NULL,
    Closure,
    KernelValue,
    Pointer,
    Record,
    Scope,
    Site,
    Typed,
    Unknown,
    Value,
    describe,
)
from tsuba.diagnostics import CompileError, Position, Report
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.tidy import tidy
from tsuba.ir.types import I32, I64, U32, Scalar
from tsuba.parse import tree

_MOST_PASSES = 20

_Run = Callable[[Context, KernelValue], tuple[ir.Param, ...]]
"""One pass over the body, which gives the parameters."""

Context.builtin_handlers.update(builtins.HANDLERS)
Context.expression_handlers.update(expressions.HANDLERS)
Context.statement_handlers.update(statements.HANDLERS | loops.HANDLERS)


def elaborate(world: World, value: KernelValue, report: Report, run: _Run | None = None) -> ir.Kernel | None:
    """The kernel's tidied IR. After an error it is incomplete, and is useful only for finding more errors."""
    try:
        cx, kernel = emit(world, value.head, lambda cx: (run or run_body)(cx, value))
    except (CompileError, Runaway) as error:
        report.add(error.diagnostic)
        return None
    if cx.block and isinstance(cx.block[-1], ir.Return):
        cx.block.pop()
    if cx.observer:
        cx.observer.keep(cx, kernel)
    tidy(kernel.body)
    doubts.resolve(cx, kernel)
    world.kept_for_spec[value] = {key: kept for key, kept in cx.remembered.items() if key.startswith("spec.")}
    report.extend(cx.report)
    if not cx.report.failed:
        _check_early_reads(kernel, report)
    return kernel


def _check_early_reads(kernel: ir.Kernel, report: Report) -> None:
    types_of = {param.name: [var.type for var in param.leaves()] for param in kernel.params}
    for name in kernel.early_reads:
        pointers = [type_ for type_ in types_of.get(name, ()) if isinstance(type_, types.Pointer)]
        if not pointers or not all(pointer.readonly for pointer in pointers):
            message = f"`reads` names `{name}`, which is no read-only array of this kernel"
            help = "name a `const_ptr` or a `const_view` parameter, or a record of those"
            report.add(CompileError("kernel-spec", message, kernel.at, help).diagnostic)


def emit(world: World, head: ir.Kernel, run: Callable[[Context], tuple[ir.Param, ...]]) -> tuple[Context, ir.Kernel]:
    """Gives the IR of what `run` evaluates, not yet tidied, and the context, whose report has any errors."""
    cx, params = _infer(world, head, run)
    kernel = replace(head, params=params, body=cx.block, shared=cx.shared, tables=list(cx.tables.values()))
    kernel.unit_strides = {
        var: cx.unit_strides[var] for param in params for var in param.leaves() if var in cx.unit_strides
    }
    if launch := cx.launch:
        kernel = replace(kernel, block=launch.block, cluster=launch.cluster, min_blocks=launch.min_blocks)
    cx.placed = placement.place_windows(cx)
    aliasing.check(cx, kernel)
    marks.remove(kernel.body)
    if cx.has_derivatives and not cx.report.failed:
        differentiate(kernel, cx.report)
    return cx, kernel


def _infer(
    world: World, head: ir.Kernel, run: Callable[[Context], tuple[ir.Param, ...]]
) -> tuple[Context, tuple[ir.Param, ...]]:
    """Walks the kernel until a walk has guessed nothing wrong. Only that one is kept, with its errors."""
    inference = Inference()
    for _ in range(_MOST_PASSES):
        cx = Context(world, inference)
        params = run(cx)
        presence.finish(cx)
        if inference.finish_pass():
            field_order.check(cx)
            return cx, params
    if inference.wrong_guesses:
        guess, other = inference.wrong_guesses[0]
        name = f"`{guess.name or guess.at.span.text}`"
        message = (
            f"the type of {name} does not settle: as {types.declared(guess.type)}, it is given {types.declared(other)}"
        )
        raise CompileError("type-mismatch", message, guess.at, f"annotate it, as in `: {types.declared(other)}`")
    message = f"this kernel is still not understood after {_MOST_PASSES} passes"
    raise CompileError("limit", message, head.at, "annotate its variables, records and arrays")


def declare_params(cx: Context, value: KernelValue) -> tuple[list[ir.Param], list[Value]]:
    """Starts the kernel's scope. Gives its parameters, and their values."""
    if value.body.function.span.source.is_shipped:
        # A library such as the tile layer wrote the body, so what happens in it leads back to the call that made it.
        cx.frame.call = value.head.at.outside_library()
    if (wrapped := _wrapped_by(cx, value.body)) is None:
        return _declare_own_params(cx, value.body)
    params, values = _declare_own_params(cx, wrapped)
    function = cx.frame.function = value.body.function
    cx.scope = Scope(value.body.scope, function)
    rest = function.params[0]
    patterns.bind(cx, rest.target, aggregates.new_array(cx, values, cx.site(rest), cx.at(rest)))
    return params, values


def _wrapped_by(cx: Context, body: Closure) -> Closure | None:
    """The `f` of a body `(...args: Parameters<typeof f>) => ...`, whose parameters become the kernel's."""
    match body.function.params:
        case [tree.Element(rest=True, type=tree.TypeName(args=[tree.TypeValue(form="typeof") as of]) as written)]:
            if written.root.name == "Parameters":
                cx.scope = Scope(body.scope, body.function)
                wrapped = cx.known(cx.evaluate(of.value), cx.at(of))
                if not isinstance(wrapped, Closure):
                    message = f"a kernel's body is a function, not {describe(wrapped)}"
                    raise CompileError("type-mismatch", message, cx.at(of))
                return _wrapped_by(cx, wrapped) or wrapped
    return None


def _declare_own_params(cx: Context, body: Closure) -> tuple[list[ir.Param], list[Value]]:
    function = cx.frame.function = body.function
    cx.scope = Scope(body.scope, function)
    cx.recover(lambda: _bind_types(cx, body))
    params: list[ir.Param] = []
    values: list[Value] = []
    for index, element in enumerate(function.params):
        name = element.target.name if isinstance(element.target, tree.Name) else f"argument{index}"
        values.append(cx.recover(partial(_declare_param, cx, element, name, params)))
        patterns.poison(cx, element.target, Unknown())
    return params, values


def run_body(cx: Context, value: KernelValue) -> tuple[ir.Param, ...]:
    function = value.body.function
    params, _ = declare_params(cx, value)
    size = 0
    for var in (leaf for param in params for leaf in param.leaves()):
        width = var.type.size if isinstance(var.type, Scalar) else 8
        size = types.align_up(size, width) + width
    if size > limits.MAX_ARGUMENT_BYTES:
        message = f"the parameters take {size:,} bytes, and the limit is {limits.MAX_ARGUMENT_BYTES:,}"
        cx.report.error("limit", message, cx.at(function), "pass large data through a pointer")
    body = function.body
    statements.run_body(cx, body.body if isinstance(body, tree.Block) else [tree.Return(body.span, body)])
    return tuple(params)


def _bind_types(cx: Context, body: Closure) -> Value:
    function = body.function
    assert cx.scope is not None
    typenames.bind_type_params(cx, cx.scope, function.type_params, body.type_args)
    if function.is_async or function.is_generator:
        raise cx.refuse("an async function or a generator", cx.at(function), "write a plain function")
    return body


def _declare_param(cx: Context, element: tree.Element, name: str, params: list[ir.Param]) -> Value:
    at = cx.at(element)
    if element.rest or element.default or element.optional:
        raise cx.refuse("a rest, default or optional parameter", at, "an optional pointer is `global_ptr<T> | null`")
    if element.type is None:
        raise CompileError("type-mismatch", f"the parameter `{name}` needs a type", at, "annotate it, as in `n: u32`")
    shape = typenames.resolve(cx, element.type)
    if isinstance(shape, OptionalShape) and "undefined" in (part.span.text for part in element.type.children()):
        help = "only a pointer or a view can be optional, with `| null`"
        raise CompileError("type-mismatch", f"a kernel's parameter cannot be `{shape}`", at, help)
    param, value = _param(cx, name, name, shape, cx.site(element), at)
    params.append(param)
    patterns.bind(cx, element.target, value, shape if isinstance(shape, Scalar | PointerShape) else None)
    return value


def _param(cx: Context, name: str, path: str, shape: Shape, site: Site, at: Position) -> tuple[ir.Param, Value]:
    shape = I32 if isinstance(shape, Loose) and shape.is_enum else shape
    if isinstance(shape, Scalar) and not shape.is_opaque:
        var = ir.Var(path, shape)
        return ir.Param(name, "scalar", var), Typed(make.read(var, at))
    if isinstance(shape, PointerShape):
        if shape.space != "global":
            help = "take a `global_ptr` or a `const_ptr`, and make shared and local arrays inside the kernel"
            raise CompileError("address-space", f"a kernel's parameter cannot point to {shape.space} memory", at, help)
        var = ir.Var(path, types.Pointer("global", layout_of(shape.element, at), shape.readonly))
        return ir.Param(name, "pointer", var, nullable=shape.nullable), Pointer(make.read(var, at), shape.nullable)
    if isinstance(shape, OptionalShape) and isinstance(view := shape.inner, ViewShape):
        param, value = _param(cx, name, path, view._replace(data=view.data._replace(nullable=True)), site, at)
        return param, _view_or_null(cx, value, at)
    fields = _parts_of(shape, at)
    made = {
        key: _param(cx, key, f"{path}_{key}", field, cx.inference.site(site, key, "part"), at)
        for key, field in fields.items()
    }
    parts = tuple(param for param, _ in made.values())
    scalars = {key: field for key, field in fields.items() if isinstance(field, Scalar | PointerShape)}
    record = aggregates.new_record(cx, {key: value for key, (_, value) in made.items()}, site, at, scalars)
    if isinstance(shape, TupleShape | ArrayShape):
        return ir.Param(name, "tuple", parts=parts), aggregates.array_of(cx, list(record.slots.values()))
    if isinstance(shape, ViewShape):
        cx.view_parameters.add(record.identity)
        return ir.Param(name, "view", parts=parts), aggregates.as_view(record, f"`{name}`")
    return ir.Param(name, "record", parts=parts), record


def _view_or_null(cx: Context, view: Value, at: Position) -> Value:
    assert isinstance(view, Record)
    data = view.slots["data"]
    assert isinstance(data.value, Pointer) and isinstance(data.shape, PointerShape)
    is_there = truth(cx, data.value, at)
    data.value, data.shape = Pointer(data.value.expr), data.shape._replace(nullable=False)
    return unions.or_nothing(cx, is_there, view, NULL, at)


def _parts_of(shape: Shape, at: Position) -> dict[str, Shape]:
    if isinstance(shape, ViewShape) and shape.rank and shape.rank <= limits.MAX_VIEW_RANK:
        return {"data": shape.data, "shape": ArrayShape(U32, shape.rank), "strides": ArrayShape(I64, shape.rank)}
    if isinstance(shape, ArrayShape) and shape.length and shape.length <= limits.MAX_ARGUMENT_BYTES:
        shape = TupleShape((shape.element,) * shape.length)
    if isinstance(shape, TupleShape) and shape.elements:
        return {str(index): element for index, element in enumerate(shape.elements)}
    if isinstance(shape, RecordShape) and shape.is_class:
        raise CompileError("type-mismatch", f"a kernel's parameter cannot be the class `{shape}`", at, CLASSES_HELP)
    if isinstance(shape, RecordShape):
        return dict(shape.fields)
    if isinstance(shape, ArrayShape) and shape.length is None:
        help = f"a buffer is passed as a `global_ptr<{shape.element}>`, or a `const_ptr` if the kernel only reads it"
        raise CompileError("type-mismatch", "a kernel's parameter cannot be an array of unknown length", at, help)
    help = "use a sized scalar such as u32 or f32, a record or tuple of them, a `global_ptr`, a `const_ptr` or a `view`"
    raise CompileError("type-mismatch", f"a kernel's parameter cannot be `{shape}`", at, help)
