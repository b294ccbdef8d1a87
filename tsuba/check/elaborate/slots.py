"""Variables, fields and elements: making, naming, reading and writing them.

A slot's type is fixed where it is made: by an annotation, by its first value, or by inference if the kernel writes the
slot and that value is an integer or an untyped constant. How it is read, and where it is stored, never change its type.
"""

from __future__ import annotations

from dataclasses import replace

from tsuba.check.elaborate import aggregates, coercion, copying, marks, picks, presence, unions, variants
from tsuba.check.elaborate.context import Attempt, Context, NotConstant, Reported
from tsuba.check.elaborate.conversions import computing_type, convert, numeric, traps_of
from tsuba.check.elaborate.inference import firm_type
from tsuba.check.elaborate.likeness import Likeness
from tsuba.check.elaborate.shapes import Loose, OptionalShape, PointerShape, Shape, find_layout, layout_of
from tsuba.check.elaborate.values import (
    NO_TRAPS,
    NULL,
    UNSET,
    Aggregate,
    Array,
    Closure,
    Hint,
    How,
    Number,
    Picked,
    Pointer,
    Record,
    Site,
    Slot,
    Stored,
    Trap,
    Typed,
    Union,
    Unknown,
    Value,
    Variant,
    describe,
    is_run_time,
    is_scalar,
    is_spelled_as_float,
    is_storage,
    slots_of,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, Scalar, declared, join_exact

# Making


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
    slot = Slot(kept(value), cx.owner, name, shape, site, cx.loops)
    if not (cx.static or isinstance(value, Unknown)):
        _start(cx, slot, at, varies=varies)
    return slot


def _start(cx: Context, slot: Slot, at: Position, *, varies: bool = False) -> None:
    site = slot.site
    if annotation := cx.inference.annotations.get(site):
        slot.shape, slot.value = annotation, coercion.coerce(cx, slot.value, annotation, at)
    if varies or cx.inference.knows("written", site) or cx.inference.knows("addressed", site):
        _make_variable(cx, slot, at)


def define(cx: Context, slot: Slot, value: Value, at: Position) -> None:
    """Gives a slot that has held only `undefined` a value, as if it had been made with that."""
    slot.value = kept(coercion.coerce(cx, value, slot.shape, at) if slot.shape else value)
    slot.site = cx.inference.site(slot.site, "defined")
    cx.answers.clear()
    _start(cx, slot, at)
    give_name(cx, slot, slot.name, at)


def kept_shape(shape: Shape | None) -> Shape | None:
    """What a slot keeps of its annotation. A loose type matters only if it is a union of words or records."""
    is_idle = isinstance(shape, Loose) and (shape.kind == "number" or len(shape.options) < 2)
    return None if is_idle else shape


def kept(value: Value) -> Value:
    """Drops what applies only inside the expression that made the value."""
    if isinstance(value, Typed) and (value.operands or value.traps):
        return replace(value, traps=value.traps & ~Trap.UNNAMED_QUOTIENT, operands=None)
    return value


def give_name(cx: Context, slot: Slot, name: str, at: Position, *, is_argument: bool = False) -> None:
    """Has the generated code compute the value once, in a variable with the source's name."""
    slot.name = name
    value = slot.value
    if slot.var is not None:
        slot.var.name = slot.var.name or name
    elif isinstance(value, Typed | Pointer):
        if not cx.static and not isinstance(value.expr, ir.Const):
            slot.value = _in_variable(cx, value, name, at)
    elif isinstance(value, Stored):
        value.is_blank = False
        if isinstance(value.address, ir.AddressOf):
            value.address.allocation.name = value.address.allocation.name or name
    elif isinstance(value, Record | Array):
        if not value.named and value.identity.owner is cx.owner:
            _name_parts(cx, value, name, at, is_argument=is_argument)
    elif isinstance(value, Closure):
        value.name = value.name or name
    elif isinstance(value, Union):
        for option in value.options.values():
            if isinstance(option, Aggregate):
                give_name(cx, Slot(option, cx.owner), name, at, is_argument=is_argument)
    elif isinstance(value, Variant):
        value.tag.name = value.tag.name or f"{name}_tag"
        for part in value.options.values():
            give_name(cx, part, name, at)


def _in_variable(cx: Context, value: Typed | Pointer, name: str, at: Position) -> Value:
    expr = value.expr
    if not isinstance(expr, ir.Read):
        var = ir.Var(name, expr.type)
        cx.emit(ir.Let(at, var, expr))
        expr = make.read(var, at)
    expr.var.name = expr.var.name or name
    return replace(value, expr=expr, size=1) if isinstance(value, Typed) else replace(value, expr=expr)


def _name_parts(cx: Context, whole: Record | Array, name: str, at: Position, *, is_argument: bool) -> None:
    whole.named = True
    for key, part in slots_of(whole).items():
        if part.name:
            continue
        if is_argument and isinstance(part.value, Typed) and isinstance(part.value.expr, ir.Read):
            part.name = f"{name}_{key}"  # The generated code goes on reading the caller's variable.
        else:
            give_name(cx, part, f"{name}_{key}", at, is_argument=is_argument)
    if isinstance(whole, Array):
        whole.name = name
        whole.home = None if cx.static else marks.new_home(cx, at)


def _make_variable(cx: Context, slot: Slot, at: Position) -> None:
    """A scalar or a pointer gets a variable of the IR. A record or an array gets storage, which is a copy."""
    if variants.is_needed(cx, slot):
        variants.start(cx, slot, at)
        return
    value, shape = slot.value, _own_shape(slot)
    if value is UNSET and shape and not isinstance(shape, Scalar) and (layout := find_layout(shape)):
        value = aggregates.zeros(cx, layout, cx.inference.site(slot.site, "unset"), at)
    presence.start_variable(cx, slot)
    if isinstance(value, Record | Array) or (isinstance(value, Stored) and not aggregates.is_reference(value)):
        slot.value = copying.duplicate(cx, value, cx.inference.site(slot.site, "storage"), at, as_storage=True)
        slot.value.lookup = slot.lookup
        return
    start: ir.Expr | None = None
    of: types.Type
    if isinstance(value, Pointer | Stored):
        start = coercion.pointer_to(cx, value, at)
        if cx.inference.knows("read-only", slot.site):
            start = make.reinterpret(start, ir.pointer_of(start).element, readonly=True)
        of = start.type
    elif isinstance(shape, PointerShape) and value in (NULL, UNSET):
        of = types.Pointer(shape.space, layout_of(shape.element, at), shape.readonly)
        start = ir.Const(of, at, 0) if value is NULL or shape.nullable else None
    elif value is UNSET or is_scalar(value):
        of = _scalar_type(cx, slot, at)
        if value is not UNSET:
            # If this fails, the variable is still made: its later uses may give it a type that fits.
            converted = cx.recover(lambda: convert(cx, value, of, at))
            start = converted.expr if isinstance(converted, Typed) else make.const(0, of, at)
        if of.is_int and not isinstance(shape, Scalar):
            slot.addends = value.addends if isinstance(value, Typed) else ()
            slot.traps = traps_of(value) | cx.inference.traps.get(slot.site, slot.traps)
    else:
        return
    slot.var = ir.Var(slot.name, of, mutable=True)
    cx.emit(ir.Let(at, slot.var, start))


def _own_shape(slot: Slot) -> Shape | None:
    """The type of what it holds, as long as that is not `undefined`."""
    return slot.shape.inner if isinstance(slot.shape, OptionalShape) else slot.shape


def _scalar_type(cx: Context, slot: Slot, at: Position) -> Scalar:
    value = slot.value
    if isinstance(shape := _own_shape(slot), Scalar):
        return shape
    is_addressed = cx.inference.knows("addressed", slot.site)
    if isinstance(value, Typed) and firm_type(value):
        # An f16 element stays an f16 if only its address is taken. Assigning to it makes it an f32.
        if is_addressed and not cx.inference.knows("written", slot.site):
            return declared(value.type)
        if is_addressed or not value.type.is_int:
            return declared(computing_type(value.type))
    slot.inferred = True
    of = cx.inference.type_for(slot.site, [] if value is UNSET else [numeric(value, at)], slot.name, at)
    return declared(of) if is_addressed else of  # A pointer to it names a width.


# Reading


def read(cx: Context, slot: Slot, at: Position) -> Value:
    """What the slot holds now. Storage is not copied: see `copying.settle`."""
    marks.use(cx, slot, at)
    value = peek(cx, slot, at)
    return unions.narrowed(cx, value) if type(value) is Union else value


def peek(cx: Context, slot: Slot, at: Position) -> Value:
    """Like `read`, for a read that the source does not have. It leaves no mark for the aliasing check."""
    value = live_value(cx, slot, at)
    if isinstance(value, Typed | Pointer) and source_of(slot).var:
        return replace(value, expr=cx.hold(value.expr))
    return value


def live_value(cx: Context, slot: Slot, at: Position) -> Value:
    """Like `peek`, but the result reads the slot's variable, so it must be used before any assignment."""
    value = slot.value
    if slot.var is not None:
        expr = make.read(slot.var, at)
        if isinstance(expr.type, types.Pointer):
            return Pointer(expr, nullable=True, lookup=slot.lookup)
        hint = Hint(frozenset({cx.inference.leader(slot.site)})) if slot.inferred and expr.type is not BOOL else None
        return Typed(expr, hint, slot.traps, lookup=slot.lookup, addends=slot.addends)
    if slot.original and slot.shape and not is_fixed(slot):
        return coercion.coerce(cx, live_value(cx, slot.original, at), slot.shape, at, slot.how)
    if isinstance(value, Unknown):
        return cx.known(value, at)
    if cx.static and is_run_time(value):
        cx.need_thread(f"`{slot.name}`", at)
    if type(value) is Variant:
        return variants.read(cx, value, slot.lookup, at)
    return picks.read(cx, value, at) if isinstance(value, Picked) else value


def source_of(slot: Slot) -> Slot:
    """The slot itself, or the one that it is a view of."""
    while slot.original:
        slot = slot.original
    return slot


def is_fixed(slot: Slot) -> bool:
    """Whether it is only a name for its value."""
    slot = source_of(slot)
    return slot.var is None and not isinstance(slot.value, Picked | Variant) and not is_storage(slot.value)


def sample(slot: Slot, at: Position) -> Value:
    """A value with the slot's type, for inspection only. It emits nothing, and must not be used in the IR."""
    if slot.var is not None:
        expr = make.read(slot.var, at)
        return Typed(expr) if isinstance(expr.type, Scalar) else Pointer(expr)
    if not isinstance(slot.value, Picked):
        return variants.sample(slot.value, at) if isinstance(slot.value, Variant) else slot.value
    samples = [sample(option, at) for option in slot.value.options]
    return next((value for value in samples if not isinstance(value, Number)), samples[0])


# Writing


def write(cx: Context, slot: Slot, value: Value, at: Position, how: How = "implicit") -> None:
    """An assignment in the source."""
    refuse_frozen(slot, at)
    if not cx.static:
        marks.use(cx, slot, at, writes=True)
        assign(cx, slot, value, at, how)
        return
    if slot.owner is not cx.owner:
        raise NotConstant("not-constant", "this changes a value that is not the running function's own", at)
    shape = slot.shape or _type_from_start(cx, slot, value, at)
    converted = coercion.coerce(cx, value, shape, at, how) if shape else value
    if isinstance(converted, Typed) and converted.type.is_exact:
        converted = replace(converted, traps=traps_of(value))
    slot.value = kept(converted)
    if type(value) is not Number:
        give_name(cx, slot, slot.name, at)


def refuse_frozen(slot: Slot, at: Position) -> None:
    slot = source_of(slot)
    if slot.is_frozen:
        help = "`row` and `slice` give a part of a view, and `[...x.shape]` is a copy of its sizes"
        raise CompileError("read-only", "a view's `data`, `shape` and `strides` cannot be changed", at, help)
    if isinstance(slot.value, Picked):
        for option in slot.value.options:
            refuse_frozen(option, at)


def _type_from_start(cx: Context, slot: Slot, value: Value, at: Position) -> Scalar | None:
    """At compile time as at run time, a variable that starts with a type keeps it."""
    if isinstance(slot.value, Typed) and not (slot.was_untyped or is_spelled_as_float(slot.value)):
        of = computing_type(slot.value.type)
        if not (of.is_int and isinstance(value, Typed) and value.type.is_int):
            return of
        joined = join_exact([of, value.type])
        if joined is not of and isinstance(cx.owner, Attempt):
            # At run time its earlier reads would have that type too.
            raise NotConstant("not-constant", "this changes a variable's type", at)
        return joined
    slot.was_untyped = True
    return None


def assign(cx: Context, slot: Slot, value: Value, at: Position, how: How = "implicit") -> None:
    """Like `write`, but at run time only, and with no mark. Copies use it for their parts."""
    make_writable(cx, slot, at)
    while slot.original:
        assert slot.shape is not None
        value, slot = coercion.coerce(cx, value, slot.shape, at, how), slot.original
    if isinstance(slot.value, Picked):
        picks.write(cx, slot.value, value, at, how)
    elif variants.is_alike(slot, value):
        assign_alike(cx, slot, value, at, how)
    else:
        variants.assign(cx, slot, value, at, how)


def assign_alike(cx: Context, slot: Slot, value: Value, at: Position, how: How) -> None:
    """Assigns a value of the kind that the slot holds."""
    presence.assign(slot, value)
    if slot.var is not None:
        stored = stored_value(cx, slot, value, at, how)
        cx.emit(ir.Assign(at, slot.var, stored))
    elif isinstance(slot.value, Aggregate):
        copying.assign(cx, slot.value, value, at)
    elif not (likeness := Likeness(cx)).holds(slot.value, value):
        where = f" in `{slot.part_of[1]}`" if slot.part_of and isinstance(slot.part_of[1], str) else ""
        help = "keep a string or a number that says which one is meant, and `switch` on that"
        if likeness.differing:
            help = f"the new one has another `{likeness.differing}`: keep that in a field, and read it through `this`"
        raise CompileError("unsupported", f"{describe(slot.value)}{where} cannot be replaced at run time", at, help)


def make_writable(
    cx: Context, slot: Slot, at: Position, *, through: Slot | None = None, by_address: bool = False
) -> None:
    """Turns the slot into a variable if it is not one, and has the next pass declare it as one from the start.

    A slot with no annotation takes that of the view `through` which it is written.
    """
    if isinstance(slot.value, Unknown):
        raise Reported
    if by_address:
        refuse_frozen(slot, at)
    if slot.original:
        make_writable(cx, slot.original, at, through=slot, by_address=by_address)
        return
    if isinstance(slot.value, Picked):
        for option in slot.value.options:
            make_writable(cx, option, at, through=through, by_address=by_address)
        return
    _claim(cx, slot, at)
    if through and through.shape and slot.shape is None:
        slot.shape = through.shape
        cx.inference.annotate(slot.site, slot.shape)
    if is_fixed(slot) or cx.inference.knows("addressed", slot.site):
        cx.inference.learn("addressed" if by_address else "written", slot.site)
    if is_fixed(slot):
        cx.answers.clear()
        _make_variable(cx, slot, at)


def _claim(cx: Context, slot: Slot, at: Position) -> None:
    """Refuses a slot that is not the kernel's own. If a compile-time call made it, that call is inlined next time."""
    if isinstance(slot.owner, Attempt):
        cx.inference.learn("inline", slot.owner.site)
        slot.owner, slot.site = cx.owner, cx.site((at.span, "claimed"))
    if slot.owner is not cx.owner:
        help = "threads cannot change it: copy it inside the kernel, as in `[...table]`, or pass a buffer"
        code = "read-only" if slot.part_of else "not-constant"
        raise CompileError(code, "this value lives outside the kernel, so it must stay constant", at, help)


def stored_value(cx: Context, slot: Slot, value: Value, at: Position, how: How) -> ir.Expr:
    """The value in the type of the slot's variable. Inference learns from it."""
    assert slot.var is not None
    of = slot.var.type
    if isinstance(of, types.Pointer):
        if isinstance(value, Pointer) and ir.pointer_of(value.expr).readonly > of.readonly and slot.shape is None:
            cx.inference.learn("read-only", slot.site)
        return coercion.exact_pointer(cx, value, of, at)
    if slot.inferred and is_scalar(value):
        cx.inference.assigned(slot.site, value if isinstance(value, Typed) else numeric(value, at))
        of = cx.inference.best_guess(slot.site, of)
        if isinstance(value, Typed) and cx.loops > slot.loops and _is_own_product(cx, slot, value):
            value = replace(value, traps=value.traps | Trap.COMPOUNDED)
            cx.inference.compounded[cx.inference.leader(slot.site)] = slot.name
        retype(slot, of)
    converted = convert(cx, value, of, at, how)
    note_traps(cx, slot, value)
    slot.addends = value.addends if isinstance(value, Typed) and of.is_exact else ()
    return converted.expr


def _is_own_product(cx: Context, slot: Slot, value: Typed) -> bool:
    return value.hint is not None and cx.inference.leader(slot.site) in value.hint.multiplied


def retype(slot: Slot, to: types.Type) -> None:
    """Corrects a wrong guess in the middle of a pass. That pass's IR is dropped, but its evidence stays useful."""
    if slot.var and slot.var.type is not to:
        slot.var, slot.traps = ir.Var(slot.name, to, mutable=True), NO_TRAPS


def note_traps(cx: Context, slot: Slot, value: Value) -> None:
    """A variable with no annotation takes on the traps of every value that it is given."""
    traps = traps_of(kept(value)) & ~slot.traps
    if traps and not isinstance(_own_shape(slot), Scalar) and slot.var and getattr(slot.var.type, "is_int", False):
        slot.traps |= traps
        if cx.loops > slot.loops or Trap.SPELLED_AS_FLOAT in traps:
            cx.inference.learn_traps(slot.site, slot.traps)
