"""`a.b` and `a[i]` as places, which can be read and assigned."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from tsuba.check.elaborate import (
    aggregates,
    annotated,
    calls,
    chains,
    classes,
    copying,
    indexing,
    memory,
    names,
    presence,
    slots,
    unions,
)
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import convert
from tsuba.check.elaborate.forms import vectors
from tsuba.check.elaborate.values import (
    UNDEFINED,
    Array,
    Builtin,
    Cell,
    Class,
    Closure,
    How,
    KernelValue,
    Method,
    Namespace,
    Nothing,
    Number,
    Pointer,
    Record,
    Slot,
    Stored,
    Text,
    TileOrBarrierArray,
    Typed,
    Union,
    Value,
    constant_of,
    describe,
    is_scalar,
    is_storage,
    typed_array_of,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.diagnostics.suggest import nearest
from tsuba.intrinsics import INTRINSICS
from tsuba.ir import nodes as ir
from tsuba.ir import types
from tsuba.ir.types import I32, I64, U32, U64
from tsuba.ir.vectors import VECTORS, Slice, Vector
from tsuba.parse import tree
from tsuba.resolve import Binding
from tsuba.scalars import number_text


class Accessor(NamedTuple):
    receiver: Value
    getter: Closure | None
    setter: Closure | None


Place = Slot | Cell | Accessor | Value
"""A bare value can only be read."""

_CONSTANTS = {
    "Math.E": math.e, "Math.PI": math.pi, "Math.LN2": math.log(2), "Math.LN10": math.log(10),
    "Math.LOG2E": math.log2(math.e), "Math.LOG10E": 0.4342944819032518, "Math.SQRT2": math.sqrt(2),
    "Math.SQRT1_2": math.sqrt(0.5), "Number.EPSILON": sys.float_info.epsilon, "Number.NaN": math.nan,
    "Number.MAX_VALUE": sys.float_info.max, "Number.MIN_VALUE": 5e-324,
    "Number.POSITIVE_INFINITY": math.inf, "Number.NEGATIVE_INFINITY": -math.inf,
    "Number.MAX_SAFE_INTEGER": 2**53 - 1, "Number.MIN_SAFE_INTEGER": 1 - 2**53,
}  # fmt: skip


def reach(cx: Context, node: tree.Expr) -> Value:
    """Like `cx.evaluate`, but never copies. It is for the `a` of `a.b`, which is only looked into."""
    if cx.given and node in cx.given:
        return cx.given.pop(node)
    if isinstance(node, tree.Name):
        return names.value_of(cx, node)
    if isinstance(node, tree.Member | tree.Index):
        holder = object_of(cx, node)
        value = read_key(cx, holder, key_in(cx, holder, node), node)
        if cx.observer:
            cx.observer.see(cx, node, value)
        return value
    if isinstance(node, tree.Keyword) and node.word == "this":
        return this(cx, node)
    return cx.evaluate(node)


def this(cx: Context, node: tree.Expr) -> Value:
    scope = cx.scope
    while scope and (scope.function is None or scope.function.is_arrow):
        scope = scope.parent
    if scope is None or scope.this is None:
        raise cx.refuse("`this` outside an object's method", cx.at(node))
    if is_storage(scope.this):
        copying.refuse_replaced_this(cx, scope, cx.at(node))
    return scope.this


def object_of(cx: Context, node: tree.Member | tree.Index, *, needs_member: bool = False) -> Value:
    """With `needs_member`, as for a write or a call, an alternative that lacks the member stops the kernel."""
    value = reach(cx, node.object)
    if type(value) is Union and needs_member and isinstance(node, tree.Member):
        has_member = partial(_may_have, node)
        value = unions.require(cx, value, has_member, f"something with `{node.name}`", cx.at(node.object))
    if type(value) is Union:
        if node.optional:
            presence.note_test(cx, value)
        value = unions.narrowed(cx, value) if node.optional else unions.present(cx, value, cx.at(node.object))
        if isinstance(value, Union):
            raise chains.Forked(node.object, value)
    if not node.optional:
        return value
    if isinstance(value, Nothing):
        raise chains.Ended
    if not isinstance(value, Pointer):
        presence.is_absent(cx, value, cx.at(node))
    elif value.nullable:
        raise cx.refuse("`?.` with no `??` on a pointer that may be null", cx.at(node), "write `p?.[i] ?? 0`")
    return value


def _may_have(node: tree.Member, value: Value) -> bool:
    if isinstance(value, Record):
        return value.is_view or aggregates.has_member(value, node.name)
    return node.optional or not isinstance(value, Nothing)


def read_key(cx: Context, holder: Value, key: Value | str, node: tree.Member | tree.Index) -> Value:
    at = cx.at(node)
    if isinstance(key, str | Text):
        value = get(cx, locate(cx, holder, key, at), at)
        if isinstance(value, Nothing) and value.missing and isinstance(node, tree.Member):
            if isinstance(holder, Record) and node.name not in holder.slots:
                annotated.check_field(cx, node.object, node.name, at)
        return value
    value = indexing.read(cx, holder, key, at)
    return presence.from_memory(cx, value, node) if isinstance(holder, Pointer) else value


def key_in(cx: Context, holder: Value, node: tree.Member | tree.Index) -> Value | str:
    if isinstance(node, tree.Member):
        return node.name
    since = len(cx.replaced)
    key = cx.given.pop(node.index) if cx.given and node.index in cx.given else cx.evaluate(node.index)
    copying.refuse_replaced(cx, holder, since, cx.at(node))
    if type(key) is Union and isinstance(key := unions.present(cx, key, cx.at(node.index)), Union):
        raise chains.Forked(node.index, key, {node.object: holder})
    return key


def key_text(key: Value, at: Position) -> str:
    if isinstance(key, Text):
        return key.value
    known = constant_of(key)
    if known is None:
        raise CompileError("not-constant", "a field's name must be known at compile time", at, "use an array instead")
    return number_text(known or 0)


def locate(cx: Context, value: Value, key: Value | str, at: Position, *, writing: bool = False) -> Place:
    """The place that `value.key` or `value[key]` names."""
    if cx.world.is_native:
        if isinstance(value, Typed) and isinstance(value.type, Vector | Slice):
            return vectors.locate(cx, value, key.value if isinstance(key, Text) else key, at)
        if isinstance(value, Builtin) and value.name in VECTORS:
            return vectors.maker(VECTORS[value.name], key if isinstance(key, str) else key_text(key, at), at)
    if isinstance(value, TileOrBarrierArray) and (key == "length" or not isinstance(key, str)):
        if isinstance(key, str):
            return Number(value.length)
        cx.need_thread("shared memory", at)
        return value.pick(key, at)
    if not isinstance(key, str):
        if not isinstance(key, Text) and not isinstance(value, Record | Text | Namespace | Class):
            return indexing.locate(cx, value, key, at, writing=writing)
        key = key_text(key, at)
    if isinstance(value, Record):
        return _field(cx, value, key, at, writing=writing)
    if isinstance(value, Class):
        statics, methods = classes.need_class(cx, value, at).statics.slots, value.static_methods
        if key in statics or key in methods:
            return statics.get(key) or _method(value, value, key, methods[key])
        if key == "name":
            return Text(value.name)
        raise no_member(value, key, [*statics, *methods], at)
    if isinstance(value, Stored) and isinstance(value.layout, types.Struct) and not value.layout.is_tuple:
        if key not in value.layout.members:
            raise no_member(value, key, list(value.layout.members), at)
        return memory.part(value, key, at)
    if isinstance(value, Array | Stored):
        return Number(aggregates.need_length(value, at)) if key == "length" else Builtin(f"Array#{key}", value)
    if isinstance(value, Closure | Builtin) and key == "length":
        return Number(_parameters_of(value))
    if isinstance(value, Pointer) and key == "length":
        return Typed(cx.hold(ir.Op(types.INT, at, "length", (value.expr,))))
    if isinstance(value, Text):
        if key.isdecimal():
            return Text(value.value[int(key)]) if int(key) < len(value.value) else UNDEFINED
        length = len(value.value.encode("utf-16-le", "surrogatepass")) // 2
        return Number(length) if key == "length" else Builtin(f"String#{key}", value)
    if isinstance(value, Builtin) and value.receiver is None:
        name = f"{value.name}.{key}"
        return Number(_CONSTANTS[name]) if name in _CONSTANTS else Builtin(name)
    if isinstance(value, Namespace) and (referent := cx.program.member(value.referent, key)):
        return names.value_of_referent(cx, referent, at)
    if isinstance(value, KernelValue):
        if key == "launch" and cx.planning:
            return Builtin("kernel#launch", value)
        if key not in ("spec", "name"):
            raise cx.refuse(f"a kernel's `{key}`", at, "launch kernels from host code, or from a `routine`")
        return value.spec if key == "spec" else Text(value.head.name)
    if constant_of(value) is not None and key == "toString":
        return Builtin(f"Number#{key}", value)
    raise no_member(value, key, [], at)


def _parameters_of(function: Value) -> int:
    """A function's `length`. A derivative, or an intrinsic of the program's own, has that of its body."""
    if isinstance(function, Closure):
        return len(list(takewhile(lambda param: not param.rest and not param.default, function.function.params)))
    if not isinstance(function, Builtin):
        return 0
    if isinstance(function.receiver, Record) and (body := function.receiver.slots.get("body")):
        return _parameters_of(body.value)
    if function.name in ("Math.max", "Math.min"):
        return 2
    return len(INTRINSICS[function.name].params) if function.name in INTRINSICS else 0


def _field(cx: Context, record: Record, name: str, at: Position, *, writing: bool) -> Place:
    if name in record.slots:
        return record.slots[name]
    if (made := record.of_class) and name in made.methods:
        return _method(record, made, name, made.methods[name])
    if made and name == "constructor":
        return made.origin or made
    if record.is_view and f"view#{name}" in cx.builtin_handlers:
        return Builtin(f"view#{name}", record)
    if writing and cx.static and record.born > cx.began:
        return record.slots.setdefault(name, Slot(UNDEFINED, cx.owner, name))
    if writing or record.is_view:
        raise no_member(record, name, list(record.slots), at)
    return Nothing("undefined", missing=name)


def _method(receiver: Value, made: Class, name: str, found: Method) -> Place:
    def closure(function: tree.Function | None) -> Closure | None:
        if function and function not in made.closures:
            made.closures[function] = Closure(function, made.scope, name, made.born)
        return made.closures[function] if function else None

    return closure(found.method) or Accessor(receiver, closure(found.get), closure(found.set))


def no_member(value: Value, name: str, known: list[str], at: Position) -> CompileError:
    if isinstance(value, Pointer):
        help = "a pointer has only its elements, `p[i]`, and its `length`"
    elif close := nearest(name, known):
        help = f"did you mean `{close}`?"
    else:
        help = f"it has {', '.join(known[:12])}" if known else ""
    return CompileError("unknown-name", f"{describe(value)} has no `{name}`", at, help)


def get(cx: Context, place: Place, at: Position) -> Value:
    if isinstance(place, Slot):
        return slots.read(cx, place, at)
    if isinstance(place, Accessor):
        return calls.call_method(cx, place.getter, place.receiver, [], at) if place.getter else UNDEFINED
    return memory.fetch(cx, place, at) if isinstance(place, Cell) else place


class Target:
    """The left side of an assignment, with its operands already evaluated."""

    def __init__(self, cx: Context, node: tree.Expr) -> None:
        self.cx, self.at = cx, cx.at(node)
        self.is_variable = isinstance(node, tree.Name)
        self.is_element = isinstance(node, tree.Index)
        self.since = len(cx.replaced)
        self.holder: Value = UNDEFINED
        self.place: Place
        if isinstance(node, tree.Name):
            self.place = _variable(cx, node, self.at)
        elif isinstance(node, tree.Member | tree.Index):
            _refuse_table_write(cx, node)
            self.holder = object_of(cx, node, needs_member=True)
            self.place = locate(cx, self.holder, key_in(cx, self.holder, node), self.at, writing=True)
            self.since = len(cx.replaced)
        else:
            raise cx.refuse("an assignment to a cast", self.at, "convert the value instead")
        if isinstance(self.place, Cell):
            memory.check_writable(self.place, self.at)
            if cx.observer:
                cx.observer.see_target(cx, node, self.place)
        elif not (isinstance(self.place, Slot) or (isinstance(self.place, Accessor) and self.place.setter)):
            raise CompileError("read-only", f"`{node.span.text}` cannot be assigned", self.at)

    def get(self) -> Value:
        return get(self.cx, self.place, self.at)

    def set(self, value: Value, how: How = "implicit") -> Value:
        """Assigns, and gives the assignment's value. A variable converts that, and an element only wraps it."""
        copying.refuse_replaced(self.cx, self.holder, self.since, self.at)
        if typed_array_of(self.holder):
            value = unions.present(self.cx, value, self.at)
        if (
            self.cx.frame.building
            and isinstance(self.place, Slot)
            and classes.defines(self.cx, self.holder, self.place)
        ):
            slots.define(self.cx, self.place, value, self.at)
        else:
            put(self.cx, self.place, value, self.at, "store" if self.is_element else how)
        if is_scalar(value) and self.is_variable:
            return self.get()
        held = self.place.layout if isinstance(self.place, Cell) else getattr(self.place, "shape", None)
        if isinstance(value, Typed) and value.type.is_exact and held in (I32, U32, I64, U64):
            assert isinstance(held, types.Scalar)
            return convert(self.cx, value, held, self.at, "store")
        return slots.kept(value)


def assign(cx: Context, node: tree.Expr, value: Callable[[], Value]) -> None:
    """Evaluates the target, and then the value that it is given."""
    chains.follow(cx, lambda: Target(cx, node).set(value()), cx.at(node))


def put(cx: Context, place: Place, value: Value, at: Position, how: How) -> None:
    if isinstance(place, Cell):
        memory.write(cx, place, value, at)
    elif isinstance(place, Accessor) and place.setter:
        calls.call_method(cx, place.setter, place.receiver, [value], at)
    else:
        assert isinstance(place, Slot)
        slots.write(cx, place, value, at, how)


def _variable(cx: Context, node: tree.Name, at: Position) -> Slot:
    binding = cx.program.values.get(node)
    if not isinstance(binding, Binding) or binding.kind not in ("let", "param", "var"):
        if not isinstance(binding, Binding):
            names.value_of(cx, node)
        help = "declare it with `let`" if isinstance(binding, Binding) and binding.kind == "const" else ""
        raise CompileError("read-only", f"`{node.name}` is a constant, so it cannot be assigned", at, help)
    slot = names.find_slot(cx, binding, at)
    if cx.observer and slot:
        cx.observer.see(cx, node, slot)
    return slot or Slot(names.value_of(cx, node), cx.world.nobody)


def _refuse_table_write(cx: Context, node: tree.Expr) -> None:
    root = node
    while isinstance(root, tree.Member | tree.Index):
        root = root.object
    binding = cx.program.values.get(root) if isinstance(root, tree.Name) and not cx.static else None
    if isinstance(binding, Binding) and binding.kind in ("const", "enum") and binding.function is None:
        if isinstance(names.initial_value(cx, binding, cx.at(root)), Array | Record):
            message = f"`{binding.name.name}` is a module's constant, which a kernel can only read"
            raise CompileError("read-only", message, cx.at(node), "copy it inside the kernel, or pass a buffer")
