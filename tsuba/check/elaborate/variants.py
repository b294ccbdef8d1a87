"""Variables, fields and elements that are given values of unlike kinds. Each has a tag, and a slot for each kind.

A loop may read such a variable before the line that assigns a new kind to it. So a pass keeps each kind's first value
as a model, and the next pass declares a blank of that form from the start.
"""

from __future__ import annotations

from tsuba.check.elaborate import aggregates, classes, coercion, conformance, presence, slots, unions
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.shapes import OptionalShape, PointerShape, Shape
from tsuba.check.elaborate.values import (
    UNSET,
    Aggregate,
    Array,
    How,
    Lookup,
    Number,
    Pointer,
    Record,
    Site,
    Slot,
    Stored,
    Text,
    Typed,
    Union,
    Value,
    Variant,
    is_run_time,
    is_scalar,
    is_undefined,
    slots_of,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, U32, Scalar

_DEEPEST = 12
_MOST_NESTED = 6


def is_needed(cx: Context, slot: Slot) -> bool:
    """Whether a slot that is about to become a variable must be a variant."""
    is_optional = isinstance(slot.shape, OptionalShape)
    is_empty = is_optional if slot.value is UNSET else is_undefined(slot.value)
    is_tested = cx.inference.knows("tested", slot.site)
    return is_empty or is_tested or isinstance(slot.value, Union) or slot.site in cx.inference.models


def is_alike(slot: Slot, value: Value) -> bool:
    """Whether the slot can take the value as it is, with no tag."""
    if isinstance(value, Union) or isinstance(slot.value, Variant):
        return False
    given = unions.kind_of(value)
    if slot.var is not None:
        return given in (("scalar",) if isinstance(slot.var.type, Scalar) else ("array", "null"))
    held = unions.kind_of(slot.value)
    if isinstance(held, unions.RecordKind) and isinstance(given, unions.RecordKind):
        return held.words <= given.words and held.without_words() == given.without_words()
    return held == given


def start(cx: Context, slot: Slot, at: Position) -> Variant:
    value = slot.value
    variant = Variant(
        ir.Var(slot.name and f"{slot.name}_tag", U32, mutable=True), {}, slot.site, len(cx.narrowing.loops)
    )
    slot.value, slot.var, slot.lookup = variant, None, Lookup("holder", born=cx.now())
    presence.assign(slot, value)
    options, tag = unions.options_of(cx, value), unions.tag_of(cx, value, at)
    for number, option in options.items():
        _add(cx, slot, variant, number, option, at)
    for number, model in cx.inference.models.get(slot.site, {}).items():
        if number not in options:
            _add(cx, slot, variant, number, _blank(cx, model, cx.inference.site(slot.site, number, "blank"), at), at)
    cx.emit(ir.Let(at, variant.tag, tag))
    cx.narrowing.assign(variant, tag, options)
    return variant


def _add(cx: Context, slot: Slot, variant: Variant, number: int, value: Value, at: Position) -> None:
    shape = _shape_for(slot.shape, value)
    if shape:
        value = coercion.coerce(cx, value, shape, at)
    varies = is_scalar(value) or isinstance(value, Pointer | Aggregate)
    site = cx.inference.site(slot.site, number, "alternative")
    variant.options[number] = slots.new_slot(cx, value, site, at, shape, name=slot.name, varies=varies)
    unions.check_count(variant.options, at)


def _shape_for(shape: Shape | None, value: Value) -> Shape | None:
    """The type of the variable that holds a number or a pointer. A record's fields bring their own."""
    if isinstance(shape, PointerShape):
        return shape if isinstance(value, Pointer) else None
    scalars = [option for option in conformance.alternatives(shape) if isinstance(option, Scalar)] if shape else []
    return scalars[0] if len(scalars) == 1 and is_scalar(value) else None


def _blank(cx: Context, model: Value, site: Site, at: Position, depth: int = 0) -> Value:
    """A value of the model's form, with its constants. Its other numbers are untyped zeros, which inference types."""
    if depth > _DEEPEST:
        raise _endless(at)
    if isinstance(model, Union):
        model = next(iter(model.options.values()))
    if isinstance(model, Record | Array):
        cx.spend(len(model.slots), at)
        made = {}
        for key, part in slots_of(model).items():
            inner = cx.inference.site(site, key)
            value = _blank(cx, slots.sample(part, at), cx.inference.site(inner, "blank"), at, depth + 1)
            if isinstance(part.shape, Scalar) and isinstance(value, Number):
                value = Typed(unions.zero(part.shape, at))
            made[key] = slots.new_slot(cx, value, inner, at, part.shape)
        blank = aggregates.like(cx, model, made, cx.new_identity())
        if isinstance(blank, Record) and (old := blank.of_class) and old.is_local and old.node in cx.classes:
            blank.of_class = classes.with_type_args(cx, cx.classes[old.node], old.type_args)
        return aggregates.inherit_kind(blank, model)
    if isinstance(model, Stored) and not aggregates.is_reference(model):
        return aggregates.inherit_kind(aggregates.zeros(cx, model.layout, site, at), model)
    if isinstance(model, Pointer | Stored):
        of: types.Type = coercion.pointer_to(cx, model, at).type
        return Pointer(unions.zero(of, at))
    if isinstance(model, Typed) and (model.type is BOOL or model.type.is_opaque) and is_run_time(model):
        return Typed(unions.zero(model.type, at))
    return Number(0) if is_run_time(model) else model


def _endless(at: Position) -> CompileError:
    message = "this puts a record inside itself, so it has no fixed size"
    return CompileError("unsupported", message, at, "keep the nodes in an array, and link them by index")


def read(cx: Context, variant: Variant, lookup: Lookup | None, at: Position) -> Value:
    tag = cx.hold(make.read(variant.tag, at))
    assert isinstance(tag, ir.Read)
    cx.narrowing.read(variant, tag.var)
    numbers = cx.narrowing.possible(tag, variant.options) or variant.options
    options = {number: slots.peek(cx, variant.options[number], at) for number in numbers}
    return Union(tag, options, lookup) if len(options) > 1 else options.popitem()[1]


def sample(variant: Variant, at: Position) -> Value:
    return Union(
        make.read(variant.tag, at), {number: slots.sample(slot, at) for number, slot in variant.options.items()}
    )


def assign(cx: Context, slot: Slot, value: Value, at: Position, how: How) -> None:
    if cx.open_variants == _MOST_NESTED:  # Each pass would find one level more.
        raise _endless(at)
    cx.open_variants += 1
    try:
        _assign(cx, slot, value, at, how)
    finally:
        cx.open_variants -= 1


def _assign(cx: Context, slot: Slot, value: Value, at: Position, how: How) -> None:
    if slot.shape:
        value = coercion.coerce(cx, value, slot.shape, at, how)
    variant, options = slot.value, unions.options_of(cx, value)
    if not isinstance(variant, Variant):
        cx.inference.add_models(slot.site, {})
        if slot.value is UNSET:
            cx.inference.distrust_models()
        variant = start(cx, slot, at)
    presence.assign(slot, value)
    for number, option in options.items():
        if number not in variant.options:
            # The words of its type all come at once, or a machine with many states would need a pass for each.
            words = conformance.words_in(conformance.alternatives(slot.shape)) if slot.shape else []
            for word in map(Text, words):
                cx.inference.add_models(slot.site, unions.options_of(cx, word))
            cx.inference.add_models(slot.site, {number: option})
            _add(cx, slot, variant, number, _blank(cx, option, cx.inference.site(slot.site, number, "blank"), at), at)
        if isinstance(option, Stored) and isinstance(value, Union):  # Its address may be null under another tag.
            with cx.inside([]) as body:
                slots.assign_alike(cx, variant.options[number], option, at, how)
            cx.emit(ir.If(at, unions.is_among(cx, value, [number], at), body, []))
        else:
            slots.assign_alike(cx, variant.options[number], option, at, how)
    tag = unions.tag_of(cx, value, at)
    cx.emit(ir.Assign(at, variant.tag, tag))
    cx.narrowing.assign(variant, tag, options)
