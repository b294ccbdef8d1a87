"""Variables, fields and elements: making, naming, reading and writing them."""

from __future__ import annotations

from dataclasses import replace

from tsuba.check.elaborate import aggregates, coercion
from tsuba.check.elaborate.aliasing import height_of, note
from tsuba.check.elaborate.context import Attempt, Context, NotConstant, Reported
from tsuba.check.elaborate.conversions import How, computing_type, convert, numeric, traps_of
from tsuba.check.elaborate.inference import firm_type
from tsuba.check.elaborate.shapes import PointerShape, Shape, find_layout, layout_of
from tsuba.check.elaborate.values import (
    NO_TRAPS,
    NULL,
    UNDEFINED,
    Aggregate,
    Array,
    Closure,
    Hint,
    Number,
    Pointer,
    Record,
    Site,
    Slot,
    Stored,
    Text,
    Trap,
    Typed,
    Unknown,
    Value,
    describe,
    is_numeric,
    is_run_time,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, Scalar


def new_slot(
    cx: Context,
    value: Value,
    site: Site,
    at: Position,
    shape: Shape | None = None,
    *,
    name: str = "",
    varies: bool = False,
) -> Slot:
    """The value must already have the shape. The slot is a variable if it `varies`, or is known to be written."""
    slot = Slot(kept(value), cx.owner, name, shape, site, loops=cx.loops)
    if cx.static or isinstance(value, Unknown):
        return slot
    learnt = cx.inference.knows("shape", site)
    if isinstance(learnt, Scalar):
        slot.shape, slot.value = learnt, convert(cx, value, learnt, at)
    slot.loaded = bool(cx.inference.knows("loaded", site))
    note(cx, "made", site, at)
    if isinstance(value, Stored):
        cx.heights[site] = 1 + height_of(value.layout)
    elif isinstance(value, Record | Array):
        parts = value.slots.values() if isinstance(value, Record) else value.slots
        cx.heights[site] = 1 + max((cx.heights.get(part.site, 1) for part in parts), default=1)
    if varies or cx.inference.knows("written", site):
        _make_variable(cx, slot, at)
    return slot


def kept(value: Value) -> Value:
    """The value once it has left the expression that made it."""
    if isinstance(value, Typed) and (value.operands or value.traps):
        return Typed(value.expr, value.hint, value.traps & ~Trap.UNNAMED_QUOTIENT, value.size)
    return value


def give_name(cx: Context, slot: Slot, name: str, at: Position) -> None:
    """Has the generated code compute the value once, under the source's name."""
    slot.name, value = name, slot.value
    if slot.var is not None:
        slot.var.name = slot.var.name or name
    elif isinstance(value, Typed | Pointer):
        if isinstance(value.expr, ir.Const) or cx.static:
            return
        expr = value.expr
        if not isinstance(expr, ir.Read):
            cx.emit(ir.Let(at, var := ir.Var(name, expr.type), expr))
            expr = make.read(var, at)
        expr.var.name = expr.var.name or name
        slot.value = Typed(expr, value.hint, value.traps) if isinstance(value, Typed) else replace(value, expr=expr)
    elif isinstance(value, Aggregate) and not value.named:
        value.named = True
        if isinstance(value, Stored):
            value.is_blank = False
            if isinstance(value.address, ir.AddressOf):
                value.address.allocation.name = value.address.allocation.name or name
            return
        if isinstance(value, Array):
            value.name = name
        for key, part in value.slots.items() if isinstance(value, Record) else enumerate(value.slots):
            if not part.name:
                give_name(cx, part, f"{name}_{key}", at)
    elif isinstance(value, Closure):
        value.name = value.name or name


def _make_variable(cx: Context, slot: Slot, at: Position) -> None:
    value, shape = slot.value, slot.shape
    if value is UNDEFINED and shape and not isinstance(shape, Scalar) and (layout := find_layout(shape)):
        value = aggregates.zeros(cx, layout, cx.inference.site(slot.site, "unset"), at)
    if isinstance(value, Record | Array) or (isinstance(value, Stored) and value.space in ("local", "table")):
        slot.value = aggregates.copy(cx, value, cx.inference.site(slot.site, "storage"), at, as_storage=True)
        return
    start: ir.Expr | None = None
    of: types.Type
    if isinstance(value, Pointer | Stored):
        start = coercion.pointer_to(cx, value, at)
        if cx.inference.knows("read-only", slot.site):
            start = make.reinterpret(start, ir.pointer_of(start).element, readonly=True)
        of = start.type
    elif isinstance(shape, PointerShape) and value in (NULL, UNDEFINED):
        of = types.Pointer(shape.space, layout_of(shape.element, at), shape.readonly)
        start = ir.Const(of, at, 0) if value is NULL or shape.nullable else None
    elif value is UNDEFINED or isinstance(value, Typed) or is_numeric(value):
        of = _scalar_type(cx, slot, at)
        if value is not UNDEFINED:
            # The variable is made even so, as its later uses may give it a type that fits.
            converted = cx.recover(lambda: convert(cx, value, of, at))
            start = converted.expr if isinstance(converted, Typed) else make.const(0, of, at)
        if not isinstance(shape, Scalar):
            slot.traps = traps_of(value) | (cx.inference.knows("traps", slot.site) or NO_TRAPS)  # type: ignore[operator]
    else:
        return
    slot.var = ir.Var(slot.name, of, mutable=True)
    cx.emit(ir.Let(at, slot.var, start))


def _scalar_type(cx: Context, slot: Slot, at: Position) -> Scalar:
    value = slot.value
    if isinstance(slot.shape, Scalar):
        return slot.shape
    if isinstance(value, Typed) and firm_type(value):
        return computing_type(value.type)
    slot.inferred = True
    return cx.inference.type_for(slot.site, [] if value is UNDEFINED else [numeric(value, at)])


def read(cx: Context, slot: Slot, at: Position) -> Value:
    """What the slot holds now. Storage is not copied: see `aggregates.settle`."""
    value = slot.value
    if cx.copies:
        note(cx, "read", slot.site, at)
    if slot.var is None:
        if isinstance(value, Unknown):
            return cx.known(value, at)
        if cx.static and is_run_time(value):
            cx.need_thread(f"`{slot.name}`", at)
        return value
    held = cx.hold(make.read(slot.var, at))
    if isinstance(held.type, types.Pointer):
        return Pointer(held, nullable=True)
    return Typed(held, Hint(frozenset({slot.site})) if slot.inferred and held.type is not BOOL else None, slot.traps)


def write(
    cx: Context, slot: Slot, value: Value, at: Position, how: How = "implicit", *, is_member: bool = False
) -> None:
    if cx.static:
        if slot.owner is not cx.owner:
            raise NotConstant("not-constant", "this changes a value that is not the running function's own", at)
        shape = slot.shape or _type_from_start(slot)
        slot.value = kept(coercion.coerce(cx, value, shape, at, how) if shape else value)
        if type(value) is not Number:
            give_name(cx, slot, slot.name, at)
        return
    claim(cx, slot, at)
    if is_member:
        if slot.loaded:
            raise aggregates.refuse_loaded(at)
        note(cx, "written", slot.site, at)
    assign(cx, slot, value, at, how)


def _type_from_start(slot: Slot) -> Scalar | None:
    """At compile time as at run time, what starts with a type keeps it."""
    if isinstance(slot.value, Typed) and not slot.was_untyped:
        return computing_type(slot.value.type)
    slot.was_untyped = True
    return None


def claim(cx: Context, slot: Slot, at: Position) -> None:
    """Makes sure that the kernel may change the slot."""
    if isinstance(slot.owner, aggregates.Picked):
        aggregates.need_memory(cx, slot.owner.source, at)
        raise Reported
    if isinstance(slot.owner, Attempt):
        cx.inference.learn("inline", slot.owner.site)
        raise Reported
    if slot.owner is not cx.owner:
        help = "threads cannot change it: make a copy inside the kernel, or pass a buffer"
        raise CompileError("not-constant", "this value lives outside the kernel, so it must stay constant", at, help)
    if slot.original and isinstance(slot.shape, Scalar):
        claim(cx, slot.original, at)
        if not isinstance(slot.original.shape, Scalar) and not cx.inference.knows("shape", slot.original.site):
            cx.inference.learn("shape", slot.original.site, slot.shape)


def assign(cx: Context, slot: Slot, value: Value, at: Position, how: How = "implicit") -> None:
    if isinstance(slot.value, Unknown):
        raise Reported
    if slot.var is None and not getattr(slot.value, "is_storage", False):
        if not cx.inference.knows("written", slot.site):
            cx.inference.learn("written", slot.site)
        _make_variable(cx, slot, at)
    if slot.var is not None:
        cx.emit(ir.Assign(at, slot.var, _stored_value(cx, slot, slot.var.type, value, at, how)))
    elif isinstance(slot.value, Aggregate):
        aggregates.copy_into(cx, slot.value, value, at)
    elif value is not slot.value and not (
        isinstance(value, Text) and value.value == getattr(slot.value, "value", None)
    ):
        help = "only numbers, bools, pointers, records and arrays can change; annotate a pointer that starts null"
        raise CompileError("unsupported", f"{describe(slot.value)} cannot be replaced at run time", at, help)


def _stored_value(cx: Context, slot: Slot, of: types.Type, value: Value, at: Position, how: How) -> ir.Expr:
    if isinstance(of, types.Pointer):
        if isinstance(value, Pointer) and ir.pointer_of(value.expr).readonly > of.readonly and slot.shape is None:
            cx.inference.learn("read-only", slot.site)
        return coercion.exact_pointer(cx, value, of, at)
    if slot.inferred and (isinstance(value, Typed) or is_numeric(value)):
        cx.inference.assigned(slot.site, value if isinstance(value, Typed) else numeric(value, at))
    converted = convert(cx, value, of, at, how)
    traps = traps_of(kept(value)) & ~slot.traps
    if traps and not isinstance(slot.shape, Scalar) and of.is_int:
        slot.traps |= traps
        if cx.loops > slot.loops:
            cx.inference.learn("traps", slot.site, slot.traps)
    return converted.expr
