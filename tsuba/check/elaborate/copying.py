"""Every copy of a record or an array that JavaScript would share.

Sharing is exact while it is known at compile time which object a name holds. Three things break that, and need a copy:
assigning an object to a variable, a field or an element; a run-time choice among objects; and loading one from memory.
All of them get the object's parts from `take_apart`, which marks the copy for the aliasing check.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from tsuba.check.elaborate import aggregates, field_order, marks, memory, slots, unions
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import convert, is_float
from tsuba.check.elaborate.likeness import Likeness, is_equal_number
from tsuba.check.elaborate.shapes import Shape, shape_of_layout
from tsuba.check.elaborate.values import (
    Aggregate,
    Cell,
    How,
    Identity,
    Key,
    Number,
    Scope,
    Site,
    Slot,
    Stored,
    Typed,
    Union,
    Value,
    describe,
    is_storage,
    is_zero,
    slots_of,
)
from tsuba.diagnostics import CompileError, Note, Position
from tsuba.ir import types
from tsuba.ir.types import Scalar


class Part(NamedTuple):
    value: Value
    shape: Shape | None


def take_apart(
    cx: Context, source: Aggregate, target: marks.Object, at: Position, *, replaces: bool = True
) -> dict[Key, Part]:
    """Marks the copy, and gives the parts of `source` for the caller to put into `target`. They count as unread."""
    _mark(cx, source, target, at, replaces=replaces)
    return _parts(cx, source, at)


def _mark(cx: Context, source: Aggregate, target: marks.Object, at: Position, *, replaces: bool = True) -> None:
    origin = source.address if isinstance(source, Stored) else source.identity
    is_row = isinstance(source, Stored) and source.is_part and memory.is_row(source.layout) and not cx.is_copying
    cx.block.append(marks.Copy(at, target, origin, replaces, is_row))
    for side in (target, origin):
        if isinstance(side, Identity):
            marks.watch(cx, side)


def _parts(cx: Context, source: Aggregate, at: Position) -> dict[Key, Part]:
    if not isinstance(source, Stored):
        cx.spend(len(source.slots), at)
        return {key: Part(slots.peek(cx, slot, at), slot.shape) for key, slot in slots_of(source).items()}
    with _copying(cx):
        cells = memory.parts(cx, memory.whole(source), at)
        return {key: Part(memory.fetch(cx, cell, at), shape_of_layout(cell.layout)) for key, cell in cells.items()}


@contextmanager
def _copying(cx: Context) -> Iterator[None]:
    """Hides the loads and stores inside from the aliasing check, as the copy's own mark stands for them."""
    outer, cx.is_copying = cx.is_copying, True
    try:
        yield
    finally:
        cx.is_copying = outer


def settle(cx: Context, value: Value, at: Position) -> Value:
    """Copies the value if it is storage, or a record in memory, so that a name can keep it."""
    if not isinstance(value, Aggregate):
        return unions.changed(value, lambda option: settle(cx, option, at)) if type(value) is Union else value
    is_loaded = isinstance(value, Stored) and value.is_part and not memory.stays_in_place(cx, value)
    if not (is_loaded or value.is_storage):
        return value
    cx.need_thread("this", at)
    result = duplicate(cx, value, cx.site((at.span, "copy")), at)
    result.lookup = value.lookup
    return result


def duplicate(cx: Context, source: Aggregate, site: Site, at: Position, *, as_storage: bool = False) -> Aggregate:
    """A new copy. With `as_storage` it can be assigned as a whole, and the parts which that changes are variables."""
    result: Aggregate
    if isinstance(source, Stored) and _stays_in_memory(cx, source, site):
        assert isinstance(source.layout, types.Array)
        result = memory.allocate(cx, source.layout, site, at)
        if source.is_blank:
            _mark(cx, source, result.address, at)
        else:
            _fill(cx, memory.whole(result), source, at, "implicit", is_zeroed=True)
    else:
        identity = cx.new_identity()
        made = {}
        parts = take_apart(cx, source, identity, at)
        with _copying(cx):
            for key, (value, shape) in parts.items():
                inner = cx.inference.site(site, key)
                # An inner object is shared, as in JavaScript, unless an assignment to the source would overwrite it.
                is_owned = is_storage(value) or (isinstance(value, Aggregate) and isinstance(source, Stored))
                if is_owned and not as_storage and isinstance(value, Aggregate):
                    value = duplicate(cx, value, cx.inference.site(inner, "copy"), at)
                elif is_owned and not as_storage:
                    value = settle(cx, value, at)
                varies = as_storage and (is_owned or not cx.inference.expects_steady_parts)
                if as_storage and isinstance(value, Number) and (of := cx.inference.type_of_constant(inner)):
                    value = convert(cx, value, of, at)
                made[key] = slots.new_slot(cx, value, inner, at, shape, varies=varies)
        result = aggregates.like(cx, source, made, identity)
    result.is_storage = as_storage
    return aggregates.inherit_kind(result, source)


def _stays_in_memory(cx: Context, source: Stored, site: Site) -> bool:
    """A copy of a local array is another local array. A record's field, or a row of other memory, gets slots."""
    is_loaded = source.is_part and (cx.is_copying or not source.arrays)
    return memory.is_row(source.layout) and not is_loaded and not cx.inference.knows("in-slots", site)


def assign(cx: Context, storage: Aggregate, value: Value, at: Position) -> None:
    """Assigns a whole record or array to the variable, field or element whose storage this is."""
    cx.replaced += [(place, at) for place in _storage_of(storage)]
    if isinstance(storage, Stored):
        _fill(cx, memory.whole(storage), value, at, "implicit")
        return
    if aggregates.is_view(storage) and not aggregates.is_view(value):
        help = "`row` and `slice` give a part of a view"
        raise CompileError("type-mismatch", f"expected a view, but this is {describe(value)}", at, help)
    aggregates.need_one_class([storage, value], at)
    targets = slots_of(storage)
    parts = take_apart(cx, _of_kind(storage, value, at), storage.identity, at)
    if parts.keys() != targets.keys():
        message = f"the variable holds {describe(storage)} with {', '.join(map(str, targets)) or 'nothing'}"
        raise CompileError("type-mismatch", message + ", and this differs", at, "keep one length, or one set of fields")
    field_order.note_mixed(cx, (targets, parts), at)
    with _copying(cx):
        for key, slot in targets.items():
            if _stays(cx, slot, parts[key].value):
                continue
            if slots.is_fixed(slot):
                _note_change(cx, slot, targets)
            slots.assign(cx, slot, parts[key].value, at)


def _stays(cx: Context, slot: Slot, value: Value) -> bool:
    """Whether a part of the storage is given what it has held from the start, so that it need not be a variable."""
    if slot.original or not slots.is_fixed(slot):
        return False
    if Likeness(cx).holds(slot.value, value):
        return True
    if not is_equal_number(slot.value, value):
        return False
    held, given = slot.value, value
    assert isinstance(held, Number | Typed) and isinstance(given, Number | Typed)
    if isinstance(held, Number) and isinstance(given, Typed) and is_float(given) >= is_float(held):
        cx.inference.type_constant(slot.site, given.type)  # As a variable would, it takes the type that it is given.
        return True
    if is_float(given) > is_float(held):
        return False
    if isinstance(held, Number) or isinstance(given, Number) or isinstance(slot.shape, Scalar):
        return True
    return types.declared(held.type) is types.declared(given.type)


def _note_change(cx: Context, changed: Slot, siblings: Mapping[Key, Slot]) -> None:
    """In `w = [w[1], w[2], x]` that starts as zeros, each pass finds only one more part to change. This ends that."""
    if cx.inference.note_changed_part():
        for key, slot in siblings.items():
            if isinstance(key, int) or is_equal_number(slot.value, changed.value):
                cx.inference.learn("written", slot.site)


def store(cx: Context, cell: Cell, value: Value, at: Position) -> None:
    """Assigns a whole record or array to a place in memory."""
    cx.replaced += [((site, "part"), at) for site in cell.arrays]
    cx.block.append(marks.Use(at, cell.address, None, writes=True))
    _fill(cx, cell, value, at, "store")


def _fill(cx: Context, cell: Cell, value: Value, at: Position, how: How, *, is_zeroed: bool = False) -> None:
    def fill(cell: Cell, parts: Mapping[Key, Part], *, is_from_memory: bool) -> None:
        targets = memory.parts(cx, cell, at)
        _check_keys(cell.layout, targets, parts, at)
        for key, target in targets.items():
            part = unions.present(cx, parts[key].value, at)
            if isinstance(target.layout, Scalar):
                converted = convert(cx, part, target.layout, at, how)
                if not (is_zeroed and is_zero(converted.constant)):
                    memory.store(cx, target, converted, at)
                continue
            inner = _of_kind(Stored(target.address), part, at)
            if is_from_memory:  # The mark of the outer copy covers all that lies inside it.
                inner_parts = _parts(cx, inner, at)
            else:
                inner_parts = take_apart(cx, inner, target.address, at, replaces=False)
            fill(target, inner_parts, is_from_memory=isinstance(inner, Stored))

    source = _of_kind(Stored(cell.address), value, at)
    parts = take_apart(cx, source, cell.address, at)
    with _copying(cx):
        fill(cell, parts, is_from_memory=isinstance(source, Stored))


def _of_kind(target: Aggregate, value: Value, at: Position) -> Aggregate:
    """Checks that the value and the target are both records, or both arrays."""
    is_record = aggregates.length_of(target) is None
    if not isinstance(value, Aggregate) or is_record != (aggregates.length_of(value) is None):
        wanted = "a record" if is_record else "a fixed array"
        raise CompileError("type-mismatch", f"expected {wanted}, but this is {describe(value)}", at)
    return value


def _check_keys(layout: types.Layout, targets: Mapping[Key, Cell], parts: Mapping[Key, Part], at: Position) -> None:
    if 0 in targets and len(parts) != len(targets):
        raise CompileError("type-mismatch", f"expected {len(targets)} elements, but this has {len(parts)}", at)
    if missing := [key for key in targets if key not in parts]:
        raise CompileError("type-mismatch", f"this lacks the field `{missing[0]}` of {layout}", at)


def refuse_replaced(cx: Context, holder: Value, since: int, at: Position) -> None:
    """Refuses `v.x += f()` if `f` assigns to `v`: JavaScript goes on with the old record, but here that is overwritten.

    `since` is the length that `cx.replaced` had when `holder` was evaluated.
    """
    if len(cx.replaced) == since or not isinstance(holder, Aggregate):
        return
    in_use = set(_storage_of(holder))
    if isinstance(holder, Stored) and holder.is_part:
        in_use.update((site, "part") for site in holder.arrays)
    for replaced, write in cx.replaced[since:]:
        if replaced in in_use:
            message = "this replaces a record or an array in the middle of an expression that uses it"
            help = "make it a statement of its own, before or after"
            raise CompileError("aliasing", message, write, help, [Note("it is in use here", at.span)])


def refuse_replaced_this(cx: Context, scope: Scope, at: Position) -> None:
    """An arrow may keep a method's `this`, and use it after the variable that was the receiver is given another."""
    assert scope.this is not None
    since, loops = scope.began
    refuse_replaced(cx, scope.this, since, at)
    if cx.loops > loops:
        cx.kept_receivers.setdefault(scope, at)


def end_loop(cx: Context) -> None:
    """The next round may use a `this` that this one has replaced."""
    kept, cx.kept_receivers = cx.kept_receivers, {}
    for scope, at in kept.items():
        if scope.began[1] <= cx.loops:
            refuse_replaced_this(cx, scope, at)


def _storage_of(value: Aggregate | Identity) -> Iterator[object]:
    """The local arrays or the identities that the value may be."""
    if isinstance(value, Stored):
        yield from value.arrays
        return
    identity = value if isinstance(value, Identity) else value.identity
    yield identity
    for option in identity.among:
        yield from _storage_of(option)
