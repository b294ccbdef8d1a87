"""Collects the variables that a run-time index or a pointer needs to have in local memory.

A window is a list of variables that the kernel uses as one array. With `const a = [x, y]`, `a[i] += 1` makes a window
of two. While the kernel is walked, a `WindowAccess` stands for each use of it. `placement.py` gives it memory later.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from tsuba.check.elaborate import marks, memory, slots
from tsuba.check.elaborate.choices import nested_layout, select_among
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import convert
from tsuba.check.elaborate.shapes import find_layout, same_layout
from tsuba.check.elaborate.values import (
    Aggregate,
    Array,
    Axis,
    Identity,
    Key,
    Picked,
    Reading,
    Record,
    Slot,
    Stored,
    Typed,
    Value,
    Variant,
    describe,
    slots_of,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import Layout, Scalar

Member = ir.Var | ir.Allocation
"""A scalar variable, or a whole local array that is one row of the window."""
Path = tuple[Key, ...]
"""The indices and field names that lead to a member."""


@dataclass(eq=False)
class Window:
    allocation: ir.Allocation
    members: list[tuple[Path, Member]]
    identities: list[Identity] = field(default_factory=list)
    """If the kernel takes its address: the records and arrays that a pointer can reach."""

    @property
    def is_addressed(self) -> bool:
        return bool(self.identities)


@dataclass(slots=True, eq=False)
class WindowAccess(ir.Stmt):
    """Stands for a load, a store or a row's address until the window is placed."""

    window: Window
    axes: tuple[Axis, ...]
    result: ir.Var | None = None
    stored: ir.Expr | None = None


def read(cx: Context, picked: Picked, to: Scalar, options: Sequence[ir.Var | Value], at: Position) -> ir.Expr:
    """Loads the picked option. One that is a fixed value first gets a variable, in the array's home."""
    if all(isinstance(option, ir.Var) for option in options):
        key = _key(picked, options, to)
    elif picked.home is not None:
        key = _key(picked, picked.options, to), id(picked.home)
    else:
        key = object()  # Its variables are declared here, where a later read may not see them.
    if key not in cx.windows:
        with cx.inside(cx.block if picked.home is None else picked.home):
            members = [option if isinstance(option, ir.Var) else _variable(cx, option, to, at) for option in options]
        cx.windows[key] = _new_window(picked, members, to, at)
    result = ir.Var("", to)
    cx.emit(WindowAccess(at, cx.windows[key], picked.axes, result))
    elements = (make.read(member, at) for _, member in cx.windows[key].members if isinstance(member, ir.Var))
    depends_on = (*elements, *(axis.position for axis in picked.axes))
    cx.readings.define(result, Reading(ir.Op(to, at, "window", depends_on), cx.now()))
    return make.read(result, at)


def _variable(cx: Context, value: Value, to: Scalar, at: Position) -> ir.Var:
    var = ir.Var("", to, mutable=True)
    cx.emit(ir.Let(at, var, convert_element(cx, value, to, at).expr))
    return var


def convert_element(cx: Context, value: Value, to: Scalar, at: Position) -> Typed:
    """Drops the hint first, as reading `a[i]` says nothing about how any one element is used."""
    return convert(cx, Typed(value.expr, traps=value.traps) if isinstance(value, Typed) else value, to, at)


def write(cx: Context, picked: Picked, variables: Sequence[ir.Var], value: ir.Expr, at: Position) -> None:
    window = _known_window(cx, picked, variables, ir.scalar_of(value), at)
    cx.emit(WindowAccess(at, window, picked.axes, stored=value))
    for variable in variables:
        cx.readings.note_write(variable, cx.now())


def address(cx: Context, picked: Picked, options: Sequence[ir.Expr], at: Position) -> ir.Expr:
    """Chooses among pointers. Whole local arrays become the rows of one."""
    rows = [option.allocation for option in options if isinstance(option, ir.AddressOf)]
    if len(rows) < len(options) or rows[0].space != "local":
        return select_among(cx, picked.axes, options, at)
    window = _known_window(cx, picked, rows, rows[0].layout, at)
    result = ir.Var("", options[0].type)
    cx.emit(WindowAccess(at, window, picked.axes, result))
    return make.read(result, at)


def _key(picked: Picked, members: Sequence[object], element: Layout) -> object:
    return tuple(members), tuple(axis.length for axis in picked.axes), element


def _known_window(cx: Context, picked: Picked, members: Sequence[Member], element: Layout, at: Position) -> Window:
    if (key := _key(picked, members, element)) not in cx.windows:
        cx.windows[key] = _new_window(picked, members, element, at)
    return cx.windows[key]


def _new_window(picked: Picked, members: Sequence[Member], element: Layout, at: Position) -> Window:
    paths = itertools.product(*(range(axis.length) for axis in picked.axes))
    allocation = memory.local_allocation(nested_layout(picked.axes, element), picked.name, at)
    return Window(allocation, list(zip(paths, members, strict=True)))


def in_memory(cx: Context, array: Array, at: Position) -> Stored:
    """The array as a pointer sees it. A pointer can write any element, so each becomes a variable."""
    cx.need_thread("an array's address", at)
    if isinstance(row := slots.source_of(array.slots[0]).value, Picked):
        return _picked_row(cx, array, row, at)
    parts = _Parts(cx, at)
    declared = array.element and find_layout(array.element)
    layout = parts.add(array, (), declared and types.innermost(declared))
    if not isinstance(layout, types.Array):
        raise _no_layout("elements of different types", at)
    key = tuple(member for _, member in parts.members), "addressed"
    if key not in cx.windows:
        cx.windows[key] = Window(memory.local_allocation(layout, array.name, at), parts.members, parts.identities)
    return Stored(make.address_of(cx.windows[key].allocation, at), born=cx.now())


def _picked_row(cx: Context, array: Array, first: Picked, at: Position) -> Stored:
    """For `addr(g[i], 0)`: puts each row of `g` in memory of its own, and selects among their addresses."""
    columns = [value.options for slot in array.slots if isinstance(value := slots.source_of(slot).value, Picked)]
    for slot in array.slots:
        slots.make_writable(cx, slot, at, by_address=True)
    pairs = zip(zip(*columns, strict=True), array.identity.among, strict=True)
    rows = [in_memory(cx, Array(list(row), identity, name=first.name), at).address for row, identity in pairs]
    if any(row.type != rows[0].type for row in rows):
        raise _no_layout("rows of different types", at)
    return Stored(select_among(cx, first.axes, rows, at), born=cx.now())


class _Parts:
    """Gathers the members of an array whose address is taken."""

    def __init__(self, cx: Context, at: Position) -> None:
        self.cx, self.at = cx, at
        self.members: list[tuple[Path, Member]] = []
        self.identities: list[Identity] = []

    def add(self, whole: Record | Array, path: Path, model: Layout | None) -> Layout:
        """Gives the layout of `whole`. A record's fields lie in the order of `model`, if that has the same ones."""
        marks.watch(self.cx, whole.identity)
        self.identities.append(whole.identity)
        struct = model if isinstance(whole, Record) and isinstance(model, types.Struct) else None
        fields: dict[Key, Layout] = {}
        for key, slot in slots_of(whole).items():
            # Later elements of an array follow the first.
            inner_model = fields.get(0) or (struct.members.get(str(key)) if struct else model)
            fields[key] = self._add_slot(slot, (*path, key), inner_model)
        layouts = list(fields.values())
        if not layouts:
            raise _no_layout("an empty part", self.at)
        if isinstance(whole, Array) and all(same_layout(layout, layouts[0]) for layout in layouts):
            return types.Array(layouts[0], len(layouts))
        if struct and struct.members.keys() == fields.keys():
            return types.Struct(struct.name, tuple((name, fields[name]) for name in struct.members))
        name = "record" if isinstance(whole, Record) else "tuple"
        return types.Struct(name, tuple((str(key), layout) for key, layout in fields.items()))

    def _add_slot(self, slot: Slot, path: Path, model: Layout | None) -> Layout:
        if isinstance(slots.source_of(slot).value, Variant):
            message = "this array has no address, as an element may be `undefined`, or of another kind"
            raise CompileError("unsupported", message, self.at, "write through the array, as in `a[i] = x`")
        if not isinstance(slot.value, Aggregate):
            slots.make_writable(self.cx, slot, self.at, by_address=True)
        part = slots.live_value(self.cx, slot, self.at)
        if isinstance(part, Record | Array):
            model = (slot.shape and find_layout(slot.shape)) or model
            return self.add(part, path, model and types.innermost(model))
        if isinstance(part, Stored) and isinstance(part.address, ir.AddressOf) and part.space == "local":
            self.members.append((path, part.address.allocation))
            return part.layout
        var = slots.source_of(slot).var
        if isinstance(part, Typed) and var and var.type is part.type:
            self.members.append((path, var))
            return part.type
        raise _no_layout(describe(part), self.at)


def _no_layout(what: str, at: Position) -> CompileError:
    help = "annotate it with one sized type, or make it with `localArray`"
    return CompileError("type-mismatch", f"this array has no address, as it holds {what}", at, help)
