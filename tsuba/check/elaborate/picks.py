"""A run-time index into an array of slots.

`a[i]` stands for whichever slot `i` names, as a `switch` over constant indices would. Nothing is copied, and each slot
keeps its own type. A read gives the type that `?:` would give, and a write needs all the slots to have one type.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tsuba.check.elaborate import (
    aggregates,
    coercion,
    copying,
    field_order,
    marks,
    presence,
    slots,
    unions,
    variants,
    windows,
)
from tsuba.check.elaborate.choices import element_at, nested_layout, select_among, select_by, table
from tsuba.check.elaborate.context import Context, Reported
from tsuba.check.elaborate.conversions import choice_type, common_hint, convert, holder, traps_of
from tsuba.check.elaborate.inference import firm_type
from tsuba.check.elaborate.shapes import common_shape
from tsuba.check.elaborate.values import (
    NULL,
    Aggregate,
    Array,
    Axis,
    Choice,
    Closure,
    How,
    Identity,
    KernelValue,
    Key,
    Nothing,
    Number,
    Picked,
    Pointer,
    Record,
    Slot,
    Stored,
    Text,
    Typed,
    Value,
    constant_of,
    describe,
    is_run_time,
    is_scalar,
    slots_of,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import F64, I32, I64, U32, Scalar

_MOST_SELECTED = 4
"""Up to this many values, a chain of selects is cheaper than storing them and loading one."""
_SLOTS_PER_STEP = 16
_HELP = "give its elements one type, or index it with constants, as in `for (const i of unroll(n))`"


def slot_at(array: Array, index: ir.Expr) -> Slot:
    """The slot that stands for `array[index]`."""
    slot = _slot_among(array.slots, Axis(index, len(array.slots)), array)
    slot.part_of = array.identity, index
    return slot


def choice_among(cx: Context, arrays: list[Array], which: ir.Expr, at: Position) -> Value:
    """Treats `flag ? a : b` as `[a, b][which]`, so that neither array is copied."""
    options = [Slot(array, array.identity.owner) for array in arrays]
    axis = Axis(which, len(arrays))
    return read(cx, Picked(options, (axis,), "", marks.new_home(cx, at), is_choice=True), at)


def _slot_among(options: list[Slot], axis: Axis, array: Array) -> Slot:
    first = options[0]
    shape = common_shape([option.shape for option in options])
    columns = [value for option in options if isinstance(value := slots.source_of(option).value, Picked)]
    is_picked_row = len(columns) == len(options) and all(column.axes is columns[0].axes for column in columns)
    originals = [option.original for option in options if option.original]
    if not is_picked_row:
        picked = Picked(options, (axis,), array.name, array.home)
    elif not originals:
        # In `g[i][j]`, the row `g[i]` is itself picked. One pick with both axes needs only one load.
        rows = zip(*(column.options for column in columns), strict=True)
        elements = [element for row in rows for element in row]
        picked = Picked(elements, (*columns[0].axes, axis), columns[0].name, columns[0].home)
    elif shape and len(originals) == len(options):
        # The row is seen through an annotation, so the result is a view of the pick among the originals.
        original = _slot_among(originals, axis, array)
        return Slot(first.value, first.owner, array.name, shape, original=original, how=first.how)
    else:
        picked = Picked(options, (axis,), array.name, None)
    return Slot(picked, first.owner, array.name, shape)


def read(cx: Context, picked: Picked, at: Position) -> Value:
    cx.spend(len(picked.options) // _SLOTS_PER_STEP, at)
    values = [slots.live_value(cx, option, at) for option in picked.options]
    return _of_values(cx, picked, values, at)


def _of_values(cx: Context, picked: Picked, values: list[Value], at: Position) -> Value:
    if unions.are_unlike(values) and not _differ_only_in_words(values, at):
        return presence.with_lookup(_union(cx, picked, values, at), presence.of_choice(cx, values))
    return presence.with_lookup(_among(cx, picked, values, at), presence.of_choice(cx, values))


def _differ_only_in_words(values: list[Value], at: Position) -> bool:
    """Such records, as the rows of a table with names are, need no tag until one of those strings is read."""
    records = [value for value in values if isinstance(value, Record)]
    if len(records) < len(values) or len({unions.record_kind(record).without_words() for record in records}) > 1:
        return False
    columns = ([slots.sample(record.slots[key], at) for record in records] for key in records[0].slots)
    return all(len({part.type for part in column if isinstance(part, Typed)}) <= 1 for column in columns)


def _union(cx: Context, picked: Picked, values: list[Value], at: Position) -> Value:
    """Picks a tag, and a value of each kind. Where an element has none of a kind, another element's stands in."""

    def pick(column: list[Value]) -> Value:
        return _among(cx, replace(picked, options=[Slot(value, cx.owner) for value in column], home=None), column, at)

    elements = [unions.options_of(cx, value) for value in values]
    options = {}
    for number, stand_in in {number: option for element in elements for number, option in element.items()}.items():
        column = [element.get(number, stand_in) for element in elements]
        is_constant = isinstance(stand_in, Text | Nothing) or (len(set(column)) == 1 and not is_run_time(stand_in))
        options[number] = (
            stand_in if is_constant else presence.with_lookup(pick(column), presence.of_choice(cx, column))
        )
    tags = [unions.tag_of(cx, value, at) for value in values]
    tag = select_among(cx, picked.axes, tags, at) if len(options) > 1 else tags[0]
    # Two reads of one constant element agree, so a test of the first narrows the second.
    numbers = tuple(tag.value for tag in tags if isinstance(tag, ir.Const))
    name = (picked.axes, numbers) if len(numbers) == len(tags) else None
    return unions.new_union(cx, tag, options, at, name)


def _among(cx: Context, picked: Picked, values: list[Value], at: Position) -> Value:
    if all(isinstance(value, Number | Choice) for value in values):
        return _untyped(values, picked.axes, None if picked.is_choice else picked.name)
    if all(isinstance(value, Text | Nothing) for value in values):
        return presence.without_lookup(values[0])
    if all(is_scalar(value) for value in values):
        return _scalar(cx, picked, values, at)
    objects = [value for value in values if isinstance(value, Record | Array)]
    if len(objects) == len(values):
        return _aggregate(cx, picked, objects, at)
    if all(isinstance(value, Pointer | Stored) or value is NULL for value in values):
        return coercion.merge_pointers(cx, values, at, lambda options: windows.address(cx, picked, options, at))
    rows = [value for value in values if isinstance(value, Stored)]
    if all(isinstance(value, Array | Stored) for value in values) and all(_can_have_slots(cx, row) for row in rows):
        # A `localArray` stands beside an array literal. The next pass gives it slots too.
        for row in rows:
            for site in row.arrays:
                cx.inference.learn("in-slots", site)
        raise Reported
    raise _refusal(values, at)


def _can_have_slots(cx: Context, row: Stored) -> bool:
    return bool(row.arrays) and not any(cx.inference.knew("in-slots", site) for site in row.arrays)


def _refusal(values: Sequence[Value], at: Position) -> CompileError:
    message = f"{describe(values[0])} cannot be chosen at run time"
    if all(isinstance(value, KernelValue) for value in values):
        return CompileError("unsupported", message, at, "launch each in its own branch of an `if`")
    if all(isinstance(value, Closure) for value in values):
        return CompileError("unsupported", message, at, "choose between the results instead, or use a constant index")
    kinds = " and ".join(list(dict.fromkeys(map(describe, values)))[:3])
    message = f"a run-time index needs elements of one type, but here are {kinds}"
    return CompileError("type-mismatch", message, at, _HELP)


def _untyped(values: Sequence[Value], axes: Sequence[Axis], name: str | None) -> Choice:
    """A choice among untyped constants, nested once for each axis."""
    step = len(values) // axes[0].length
    if len(axes) == 1:
        return Choice(axes[0].position, [value for value in values if isinstance(value, Number | Choice)], name)
    rows = [_untyped(values[start : start + step], axes[1:], name) for start in range(0, len(values), step)]
    return Choice(axes[0].position, [*rows], name)


def _scalar(cx: Context, picked: Picked, values: Sequence[Value], at: Position) -> Typed:
    to = choice_type(values, at)
    typed = [value for value in values if isinstance(value, Typed)]
    hint = None if to.is_opaque else common_hint(typed, as_float=to.is_float)
    if picked.is_choice:
        options = [windows.convert_element(cx, value, to, at).expr for value in values]
        return Typed(cx.hold(select_by(cx, picked.axes[0].position, options, at)), hint, traps_of(*values))
    if to.is_float and any(_may_round(value, to) for value in typed):
        raise _refusal(values, at)
    if all(constant_of(value) is not None for value in values):
        return _from_table(cx, picked, values, to, at)
    return Typed(_load_or_select(cx, picked, values, to, at), hint, traps_of(*values))


def _load_or_select(cx: Context, picked: Picked, values: Sequence[Value], to: Scalar, at: Position) -> ir.Expr:
    """A window can hold variables of the type `to`, and values that never change. Anything else needs selects."""
    variables = [_variable_of(option, value, to) for option, value in zip(picked.options, values, strict=True)]
    can_load = all(var or slots.is_fixed(option) for var, option in zip(variables, picked.options, strict=True))
    if can_load and (any(variables) or len(values) > _MOST_SELECTED):
        return windows.read(cx, picked, to, [var or value for var, value in zip(variables, values, strict=True)], at)
    return select_among(cx, picked.axes, [windows.convert_element(cx, value, to, at).expr for value in values], at)


def _may_round(value: Typed, to: Scalar) -> bool:
    """Whether converting may round it. With `a = [n, 0.5]`, `a[i]` would then differ from `a[0]`."""
    is_wide_integer = value.type.is_int and value.type.bits >= (64 if to is F64 else 32)
    return is_wide_integer and value.constant is None and firm_type(value) is not None


def _variable_of(option: Slot, value: Value, to: Scalar) -> ir.Var | None:
    """The slot's variable, if the value is a plain read of it and has the type `to`."""
    var = slots.source_of(option).var
    is_plain = isinstance(value, Typed) and isinstance(value.expr, ir.Read) and value.expr.var is var
    return var if var and is_plain and var.type is to else None


def _from_table(cx: Context, picked: Picked, values: Sequence[Value], to: Scalar, at: Position) -> Typed:
    contents = tuple(number for value in values if (number := convert(cx, value, to, at).constant) is not None)
    held = holder([Number(number) for number in contents], I32, U32, I64) if to.is_exact else to
    if not all(held.is_float or held.min <= number <= held.max for number in contents):
        return Typed(select_among(cx, picked.axes, [ir.Const(to, at, number) for number in contents], at))
    allocation = table(cx, picked.name, nested_layout(picked.axes, held), contents, at)
    address = element_at(make.address_of(allocation, at), picked.axes, at)
    return Typed(cx.hold(make.convert(make.load(address, at), to)))


def _aggregate(cx: Context, picked: Picked, options: list[Record | Array], at: Position) -> Record | Array:
    """`points[i]` is a record whose slot `x` picks among the `x` of every point."""
    first = options[0]
    slots_by_option = [slots_of(option) for option in options]
    keys = slots_by_option[0].keys()
    is_one_kind = len({(type(option), aggregates.is_view(option)) for option in options}) == 1
    if not is_one_kind or any(parts.keys() != keys for parts in slots_by_option):
        message = "a run-time index needs elements of one type, but these differ in their fields or lengths"
        raise CompileError("type-mismatch", message, at, _HELP)
    aggregates.need_one_class(options, at)
    field_order.note_mixed(cx, slots_by_option, at)
    cx.spend(len(options) * len(keys) // _SLOTS_PER_STEP, at)

    def pick_part(key: Key) -> Slot:
        column = [parts[key] for parts in slots_by_option]
        shape = common_shape([slot.shape for slot in column])
        name = f"{picked.name}_{key}" if isinstance(key, str) else picked.name
        return Slot(replace(picked, options=column, name=name), column[0].owner, name, shape)

    among = tuple(option.identity for option in options)
    indices = tuple(axis.position for axis in picked.axes)
    identity = Identity(first.identity.owner, cx.loops, is_copied=True, among=among, indices=indices)
    result = aggregates.like(cx, first, {key: pick_part(key) for key in keys}, identity)
    result.named = True
    result.is_storage = any(option.is_storage for option in options)
    return aggregates.inherit_kind(result, *options)


def write(cx: Context, picked: Picked, value: Value, at: Position, how: How) -> None:
    """Assigns to the slot that the index names. `slots.make_writable` has already run on every option."""
    targets = [slots.source_of(option) for option in picked.options]
    if not all(variants.is_alike(target, value) and not slots.is_fixed(target) for target in targets):
        _write_by_branches(cx, picked, value, at, how)
        return
    for target in targets:
        presence.assign(target, value)
    if all(isinstance(target.value, Aggregate) and not target.var for target in targets):
        if isinstance(storage := read(cx, picked, at), Aggregate):
            copying.assign(cx, storage, value, at)
        else:
            _write_by_branches(cx, picked, value, at, how)
    elif picked.is_choice or any(option.original or isinstance(option.value, Picked) for option in picked.options):
        _write_by_branches(cx, picked, value, at, how)
    elif all(target.var and isinstance(target.var.type, Scalar) for target in targets):
        _write_variables(cx, picked, value, at, how)
    else:
        raise _refusal([slots.sample(target, at) for target in targets], at)


def _write_variables(cx: Context, picked: Picked, value: Value, at: Position, how: How) -> None:
    options = picked.options
    inferred = [option for option in options if option.inferred]
    declared = {option.var.type for option in options if option.var and not option.inferred}
    cx.inference.unite([option.site for option in inferred], [of for of in declared if isinstance(of, Scalar)])
    stored = slots.stored_value(cx, (inferred or options)[0], value, at, how)
    for option in inferred:
        slots.retype(option, stored.type)
    variables = [option.var for option in options if option.var]
    if any(var.type is not stored.type for var in variables):
        raise _refusal([slots.sample(option, at) for option in options], at)
    if traps_of(value):
        for option in options:
            slots.note_traps(cx, option, value)
    windows.write(cx, picked, variables, stored, at)


def _write_by_branches(cx: Context, picked: Picked, value: Value, at: Position, how: How) -> None:
    """One `if` for each option, for views, choices and unions, which a window cannot hold."""
    numbers = [make.const(number, U32, at) for number in range(len(picked.options))]
    chosen = select_among(cx, picked.axes, [*numbers], at)
    for number, option in zip(numbers, picked.options, strict=True):
        with cx.inside([]) as body:
            slots.assign(cx, option, value, at, how)
        cx.emit(ir.If(at, make.op("eq", at, chosen, number), body, []))
