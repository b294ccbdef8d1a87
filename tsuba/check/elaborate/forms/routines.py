"""`routine`, and what only its body can do: launch kernels, take scratch, and rearrange views."""

from __future__ import annotations

from collections.abc import Iterator

from tsuba.check.elaborate import aggregates, calls, unions
from tsuba.check.elaborate.context import Planning
from tsuba.check.elaborate.conversions import convert, integer, truth
from tsuba.check.elaborate.forms import views
from tsuba.check.elaborate.forms.spec import made_by
from tsuba.check.elaborate.forms.tiles import insist
from tsuba.check.elaborate.forms.views import View
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.shapes import layout_of
from tsuba.check.elaborate.values import (
    NULL,
    UNDEFINED,
    Closure,
    KernelValue,
    Pointer,
    Record,
    RoutineValue,
    Typed,
    Union,
    Value,
    describe,
)
from tsuba.diagnostics import CompileError, Note, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, I64, U32
from tsuba.limits import MAX_VIEW_RANK
from tsuba.manifest import OVERLOADS

_OWN_MEMBERS = ("launch", OVERLOADS)


def _routine(call: Invocation) -> Value:
    made = made_by(call, RoutineValue)
    call.cx.world.routines.append(made)
    return made


def _overloads(call: Invocation) -> Value:
    call.takes(1, 2)
    cx, at = call.cx, call.places[0]
    routines = [cx.known(routine, at) for routine in aggregates.elements(cx, call.args[0], at)]
    if not routines or not all(isinstance(routine, RoutineValue) for routine in routines):
        help = "to take a kernel, write a routine that launches it"
        raise CompileError("type-mismatch", "`overloads` takes an array of one or more routines", at, help)
    members = aggregates.fields(cx, call.args[1], call.places[1]) if call.has(1) else {}
    if taken := next((name for name in _OWN_MEMBERS if name in members), None):
        raise CompileError("kernel-spec", f"overloads cannot have a member called `{taken}`", call.places[1])
    return aggregates.new_record(cx, {**members, OVERLOADS: call.new_array(routines)}, call.site(), call.at)


def _planning(call: Invocation) -> Planning:
    call.cx.need_thread(f"`{call.name}`", call.at)
    if call.cx.planning is None:
        raise call.cx.refuse(f"`{call.name}`", call.at, "only the body of a `routine` can")
    return call.cx.planning


# Launches


def _launch(call: Invocation) -> Value:
    planning, launched = _planning(call), call.receiver
    assert isinstance(launched, KernelValue)
    params = planning.params_of(launched)
    if len(call.args) != 1 + len(params):
        names = ", ".join(param.name for param in params)
        message = (
            f"after its configuration, `{launched.head.name}` takes ({names}), and got {len(call.args) - 1} arguments"
        )
        notes = [Note("it is made here", launched.head.at.span)]
        raise CompileError("launch-config", message, call.at, "write `launch({}, ...arguments)`", notes)
    given = list(zip(params, call.args[1:], call.places[1:], strict=True))
    if isinstance(launched, RoutineValue):
        return _run_routine(call, launched, given)
    leaves = [leaf for param, value, at in given for leaf in _leaves(call, param, value, at)]
    config = call.options(0, "grid", "block")
    sizes = {key: _sizes(call, value) for key, value in config.items()}
    has_own = {"grid": _is_given(call, launched, "grid"), "block": True}
    if missing := next((key for key, has in has_own.items() if not has and key not in sizes), None):
        message = f"kernel `{launched.head.name}` has no `{missing}` in its spec, so this launch needs one"
        raise CompileError("launch-config", message, call.places[0], f"write `{{ {missing}: ... }}`")
    options = {"kernel": len(planning.launched), **{key: int(key in sizes) for key in ("grid", "block")}}
    planning.launched.append(launched)
    call.emit([*leaves, *sizes.get("grid", ()), *sizes.get("block", ())], options=options, op="launch")
    return UNDEFINED


def _is_given(call: Invocation, made: KernelValue, key: str) -> bool:
    return isinstance(aggregates.fields(call.cx, made.spec, call.at).get(key), Closure)


def _sizes(call: Invocation, value: Value) -> list[ir.Expr]:
    cx, at = call.cx, call.places[0]
    sizes = [value] if aggregates.length_of(value) is None else aggregates.elements(cx, value, at)
    if not 1 <= len(sizes) <= 3:
        raise CompileError("launch-config", f"a grid or a block has one to three sizes, not {len(sizes)}", at)
    return [*(integer(cx, size, at).expr for size in sizes), *[make.const(1, U32, at)] * (3 - len(sizes))]


def _run_routine(call: Invocation, routine: RoutineValue, given: list[tuple[ir.Param, Value, Position]]) -> Value:
    """Its plan becomes part of the caller's."""
    cx, arguments = call.cx, []
    call.options(0)
    for param, value, at in given:
        if param.name in routine.padded and aggregates.is_view(value):
            view = views.view_in(call, value)
            lacking = len(param.parts[1].parts) - view.rank
            sizes, strides = [make.const(1, U32, at)] * lacking, [make.const(0, I64, at)] * lacking
            value = views.as_value(call, view._replace(sizes=sizes + view.sizes, strides=strides + view.strides))
        list(_leaves(call, param, value, at))
        arguments.append(value)
    if isinstance(expects := aggregates.fields(cx, routine.spec, call.at).get("expects"), Closure):
        holds = truth(cx, calls.call(cx, expects, arguments, call.at), call.at)
        text = " ".join(expects.function.body.span.text.split())
        insist(call, holds, f"`{routine.head.name}` expects `{text}`", call.at, "expects")
    calls.call(cx, routine.body, arguments, call.at)
    return UNDEFINED


def _leaves(call: Invocation, param: ir.Param, value: Value, at: Position) -> Iterator[ir.Expr]:
    cx = call.cx
    if param.var and isinstance(of := param.var.type, types.Scalar):
        yield truth(cx, value, at) if of is BOOL else convert(cx, value, of, at).expr
    elif param.var:
        yield _pointer(param, value, at)
    elif param.kind == "view" and value is NULL and param.parts[0].nullable:
        yield from (unions.zero(var.type, at) for var in param.leaves())
    elif param.kind == "view" and param.parts[0].nullable and isinstance(value, Union):
        # A launch is compiled once for each alternative of an argument, but not for those of its fields.
        (_, leaves), *others = [(tag, list(_leaves(call, param, one, at))) for tag, one in value.options.items()]
        for tag, own in others:
            is_chosen = unions.is_among(cx, value, [tag], at)
            leaves = [make.select(is_chosen, *both, at) for both in zip(own, leaves, strict=True)]
        yield from leaves
    elif param.kind == "view":
        view = views.view_in(call, value) if aggregates.is_view(value) else None
        if view is None or view.rank != len(param.parts[1].parts):
            got = describe(value) if view is None else f"one of rank {view.rank}"
            raise _mismatch(param, f"a view of rank {len(param.parts[1].parts)}", got, at)
        named = ir.Param(param.name, "pointer", param.parts[0].var)
        yield from (_pointer(named, Pointer(view.data), at), *view.sizes, *view.strides)
    else:
        items = aggregates.elements(cx, value, at) if param.kind == "tuple" else []
        fields = dict(zip(map(str, range(len(items))), items, strict=True)) or aggregates.fields(cx, value, at)
        if fields.keys() != {part.name for part in param.parts}:
            raise _mismatch(param, f"the parts {', '.join(part.name for part in param.parts)}", ", ".join(fields), at)
        yield from (leaf for part in param.parts for leaf in _leaves(call, part, fields[part.name], at))


def _pointer(param: ir.Param, value: Value, at: Position) -> ir.Expr:
    wanted = param.leaves()[0].type
    assert isinstance(wanted, types.Pointer)
    if value is NULL and param.nullable:
        return ir.Const(wanted, at, 0)
    if isinstance(value, Record) and value.is_view:
        raise _mismatch(param, "a pointer", "a view", at, "pass its `data`, if it is contiguous")
    if not isinstance(value, Pointer):
        raise _mismatch(param, f"a pointer to {wanted.element}", describe(value), at)
    got = ir.pointer_of(value.expr)
    if got.element != wanted.element:
        raise _mismatch(param, f"elements of {wanted.element}", str(got.element), at)
    if got.readonly and not wanted.readonly:
        raise CompileError("read-only", f"the kernel may write `{param.name}`, and this array is read-only", at)
    return value.expr


def _mismatch(param: ir.Param, wanted: str, got: str, at: Position, help: str = "") -> CompileError:
    return CompileError("type-mismatch", f"the parameter `{param.name}` takes {wanted}, and got {got}", at, help)


# Arrays


def _scratch(call: Invocation) -> Value:
    _planning(call)
    call.takes(1)
    cx, at = call.cx, call.places[0]
    sizes = [cx.hold(integer(cx, size, at, "a size").expr) for size in aggregates.elements(cx, call.args[0], at)]
    if not 1 <= len(sizes) <= MAX_VIEW_RANK:
        raise CompileError("limit", f"scratch has 1 to {MAX_VIEW_RANK} dimensions, not {len(sizes)}", at)
    strides: list[ir.Expr] = [make.const(1, I64, at)]
    for size in reversed(sizes):
        insist(call, views.exactly("ge", size, 0, at), "a size of scratch cannot be negative", at, "out-of-range")
        strides.insert(0, cx.hold(make.convert(views.exactly("mul", strides[0], size, at), I64)))
    array = ir.Var("", types.Pointer("global", layout_of(call.type_arg(), call.at)))
    cx.emit(ir.Effect(call.at, "scratch", (strides[0],), (array,)))
    narrow = [make.convert(size, U32) for size in sizes]
    return views.as_value(call, View("scratch", make.read(array, at), narrow, strides[1:]))


def _view_and_axes(call: Invocation, count: int) -> tuple[View, list[int]]:
    _planning(call)
    call.takes(3)
    if not aggregates.is_view(call.args[0]):
        raise CompileError("type-mismatch", f"expected a view, but this is {describe(call.args[0])}", call.places[0])
    view, axes = views.view_in(call, call.args[0]), [call.constant(1 + each, "a dimension") for each in range(count)]
    for axis, at in zip(axes, call.places[1:], strict=False):
        if not -view.rank <= axis < view.rank:
            raise CompileError("out-of-bounds", f"a view of rank {view.rank} has no dimension {axis}", at)
    return view, [axis % view.rank for axis in axes]


def _swap_axes(call: Invocation) -> Value:
    view, (one, other) = _view_and_axes(call, 2)
    order = [other if axis == one else one if axis == other else axis for axis in range(view.rank)]
    sizes, strides = ([parts[axis] for axis in order] for parts in (view.sizes, view.strides))
    return views.as_value(call, view._replace(sizes=sizes, strides=strides))


def _joined(call: Invocation) -> tuple[View, ir.Expr]:
    """The view with the dimensions as one, and whether that has the same elements."""
    view, (first, last) = _view_and_axes(call, 2)
    cx, at = call.cx, call.at
    if first > last:
        raise CompileError("out-of-bounds", f"dimension {first} comes after dimension {last}", call.places[1])
    size, stride = view.sizes[last], view.strides[last]
    fits: ir.Expr = make.const(True, BOOL, at)
    for outer, step in reversed(list(zip(view.sizes[first:last], view.strides[first:last], strict=True))):
        # The stride of a dimension with one element means nothing.
        is_single, follows = views.exactly("eq", size, 1, at), views.exactly("mul", size, stride, at)
        goes_on = make.either(views.exactly("eq", outer, 1, at), views.exactly("eq", step, follows, at))
        fits = cx.hold(make.both(fits, make.either(is_single, goes_on)))
        size, stride = cx.hold(views.exactly("mul", size, outer, at)), cx.hold(make.select(is_single, step, stride, at))
    sizes = [*view.sizes[:first], make.convert(size, U32), *view.sizes[last + 1 :]]
    for each in sizes:
        fits = make.either(fits, views.exactly("eq", each, 0, at))
    return view._replace(sizes=sizes, strides=[*view.strides[:first], stride, *view.strides[last + 1 :]]), fits


def _can_join_axes(call: Invocation) -> Value:
    return Typed(call.cx.hold(_joined(call)[1]))


def _join_axes(call: Invocation) -> Value:
    view, fits = _joined(call)
    insist(call, fits, f"no one stride leads through those dimensions of {view.name}", call.at, "not-contiguous")
    return views.as_value(call, view)


def _split_axis(call: Invocation) -> Value:
    view, (axis,) = _view_and_axes(call, 1)
    cx, at, size, stride = call.cx, call.places[2], view.sizes[axis], view.strides[axis]
    if view.rank == MAX_VIEW_RANK:
        raise CompileError("limit", f"a view has at most {MAX_VIEW_RANK} dimensions", call.at)
    parts = cx.hold(integer(cx, call.args[2], at, "a number of parts").expr)
    insist(call, views.exactly("gt", parts, 0, at), "a dimension has at least one part", at, "out-of-range")
    is_even = views.exactly("eq", views.exactly("rem", size, parts, at), 0, at)
    insist(call, is_even, f"the parts of dimension {axis} of {view.name} must be equal", at, "out-of-range")
    each = cx.hold(make.convert(views.exactly("div", size, parts, at), U32))
    step = cx.hold(make.convert(views.exactly("mul", each, stride, at), I64))
    sizes = [*view.sizes[:axis], make.convert(parts, U32), each, *view.sizes[axis + 1 :]]
    return views.as_value(call, view._replace(sizes=sizes, strides=[*view.strides[:axis], step, *view.strides[axis:]]))


FORMS: dict[str, Handler] = {
    "routine": _routine,
    "overloads": _overloads,
    "scratch": _scratch,
    "swap-axes": _swap_axes,
    "can-join-axes": _can_join_axes,
    "join-axes": _join_axes,
    "split-axis": _split_axis,
}
FUNCTIONS: dict[str, Handler] = {"kernel#launch": _launch}
