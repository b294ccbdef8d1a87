"""Which expressions are buffers: where each lives, whether it is new, and whether a use of it only borrows it."""

from __future__ import annotations

import re
from functools import cached_property
from typing import NamedTuple

from tsuba.check.host.annotations import BufferType, Memory, buffer_type, expanded, tsuba_type
from tsuba.check.host.expected import declared_type
from tsuba.check.host.known import (
    Known,
    has_spread,
    initial_value,
    is_fixed,
    is_opaque,
    method_of,
    remembered,
    returned,
    uncast,
)
from tsuba.check.host.routines import Routines
from tsuba.diagnostics import Span
from tsuba.parse import tree
from tsuba.resolve import Binding, Module

MAKERS: dict[str, Memory] = {
    "deviceMalloc": "device", "toGpu": "device", "toGpuAsync": "device",
    "hostMalloc": "pinned", "unifiedMalloc": "unified",
}  # fmt: skip
COPIES = frozenset({"memcpyHtoD", "memcpyDtoH", "memcpyDtoD", "toGpu", "gather"})
"""These are done with their buffers when they return."""
LATE_COPIES = frozenset({"memcpyHtoDAsync", "memcpyDtoHAsync", "memcpyDtoDAsync", "toGpuAsync"})
"""These may need their buffers until their promises settle."""
DESCRIPTIONS = frozenset({"length", "byteLength", "shape", "type", "device", "memory", "freed", "toString"})
"""The members that can be read after a free."""
SAME_BUFFER = frozenset({"fill", "reshape"})
"""Methods that give the buffer back."""
COPYING_METHODS = frozenset({"toHost", "toHostAsync", "toGpu", "set"})
_LAUNCHED = ("Kernel", "Routine", "Overloads")


class Device(NamedTuple):
    id: int
    kind: str | None = None

    def differs(self, other: Device) -> bool:
        return self.id != other.id or (None not in (self.kind, other.kind) and self.kind != other.kind)

    @property
    def argument(self) -> str:
        return f'"{self.kind}:{self.id}"' if self.kind else str(self.id)

    def __str__(self) -> str:
        return f"{self.kind}:{self.id}" if self.kind else f"device {self.id}"


class Place(NamedTuple):
    """Where a buffer is. A value that is not known to be a buffer has none."""

    memory: Memory | None
    device: Device | None
    source: Span
    """The call that made it, or the annotation that says so."""
    is_declared: bool = False
    is_new: bool = False
    """Nothing else holds it."""

    @classmethod
    def of_type(cls, written: BufferType) -> Place:
        return cls(written.memory, None if written.device is None else Device(written.device), written.node.span, True)


class Buffers:
    def __init__(self, known: Known) -> None:
        self.known = known
        self.routines = Routines(known)
        self._places: dict[tuple[tree.Node, bool], Place | None] = {}

    # Places

    def place(self, node: tree.Expr, *, awaited: bool = False) -> Place | None:
        key = node, awaited
        if key not in self._places:
            self._places[key] = None
            self._places[key] = self._find(node, awaited)
        return self._places[key]

    def is_new(self, expr: tree.Expr) -> bool:
        place = self.place(expr)
        return place is not None and place.is_new

    def _find(self, expr: tree.Expr, awaited: bool) -> Place | None:
        if isinstance(expr, tree.Unary):
            return self.place(expr.operand, awaited=True) if expr.op == "await" else None
        if isinstance(expr, tree.Call):
            return self._of_call(expr, awaited)
        if isinstance(expr, tree.Conditional):
            return _either([self.place(side, awaited=awaited) for side in (expr.then, expr.otherwise)])
        if isinstance(expr, tree.Cast) and not is_opaque(expr):
            return self._annotated(self.place(expr.value, awaited=awaited), expr.type, awaited)
        if (binding := self.known.binding(expr)) is None:
            return self._annotated(None, declared_type(self.known, expr), awaited)
        value = initial_value(binding)
        place = self.place(value, awaited=awaited) if value else None
        place = self._annotated(place, self.known.annotation(expr), awaited)
        return place and place._replace(is_new=False)

    def _annotated(self, place: Place | None, annotation: tree.Type | None, awaited: bool) -> Place | None:
        """A wrong annotation is reported once, where it is written, and believed from there on."""
        if (written := buffer_type(self.known, annotation, awaited=awaited)) is None:
            return place
        declared = Place.of_type(written)
        if place is None:
            return declared
        adds_device = (
            declared.device
            and place.memory != "unified"
            and (not place.device or place.device.differs(declared.device))
        )
        adds_memory = declared.memory and place.memory not in (declared.memory, "unified")
        return declared._replace(is_new=place.is_new) if adds_device or adds_memory else place

    def _of_call(self, call: tree.Call, awaited: bool) -> Place | None:
        name = self.known.tsuba_name(call.callee)
        if name in MAKERS:
            return self._made(call, name, call.args[1:], awaited)
        if self.routines.gives_one_buffer(call.callee):
            return Place("device", None, call.span, is_new=True)
        if function := self.known.function(call.callee):
            place = self._of_result(function) if awaited or not function.is_async else None
            place = self._annotated(place, function.returns, awaited)
            return place._replace(source=call.span) if place and not place.is_declared else place
        receiver, name = method_of(call)
        if receiver is None or (place := self.place(receiver)) is None:
            return None
        if name in ("toGpu", "toGpuAsync"):
            return self._made(call, name, call.args, awaited)
        if name == "subarray":
            return place._replace(is_new=False)
        return place if name in SAME_BUFFER else None

    def _made(self, call: tree.Call, name: str, options: list[tree.Expr], awaited: bool) -> Place | None:
        if name == "toGpuAsync" and not awaited:
            return None
        is_plain = MAKERS[name] == "device" and not has_spread(call.args)
        return Place(MAKERS[name], self._device(options) if is_plain else None, call.span, is_new=True)

    def _device(self, options: list[tree.Expr]) -> Device | None:
        given = self.known.constant(options[0]) if options else None
        if isinstance(given, float):
            return Device(int(given)) if given.is_integer() else None
        if isinstance(given, str):
            named = re.fullmatch(r"(cuda|cpu)(?::([0-9]{1,9}))?", given)
            return Device(int(named[2] or 0), named[1]) if named else None
        for option in options:
            fields = self.known.fields(option)
            if not self.known.is_undefined(option) and (fields is None or "stream" in fields):
                return None
        return self._default_device

    @cached_property
    def _default_device(self) -> Device | None:
        is_chosen = any("selectDevice" in module.source.text for module in self.known.program.modules)
        return None if is_chosen else Device(0)

    @remembered
    def _of_result(self, function: tree.Function) -> Place | None:
        return _either([self._of_returned(value, function) if value else None for value in returned(function)])

    def _of_returned(self, value: tree.Expr, function: tree.Function) -> Place | None:
        place = self.place(value, awaited=function.is_async)
        return place and place._replace(is_new=place.is_new or self._is_given_up(value, function))

    def _is_given_up(self, value: tree.Expr, function: tree.Function) -> bool:
        """Whether the value is a new buffer in a local variable, which nothing but the caller gets."""
        binding = self.known.binding(uncast(value))
        if binding is None or binding.function is not function or binding.kind == "using":
            return False
        made = initial_value(binding)
        return made is not None and self.is_new(made) and self.only_borrowed(binding, or_returned=True)

    # Launches

    def is_launch(self, call: tree.Call) -> bool:
        """Whether it is surely a `launch`, or a call of a routine. Another object's may keep what it is given."""
        if self.routines.specs(call.callee):
            return True
        receiver, name = method_of(call)
        if receiver is None or name not in ("launch", "launchEach"):
            return False
        if self._is_kernel(receiver) or self.routines.specs(receiver):
            return True
        config = self.known.origin(call.args[0]) if call.args else None
        members = config.members if isinstance(config, tree.ObjectLiteral) else []
        has_grid = any(
            isinstance(member, tree.Property) and member.key and member.key.span.text == "grid" for member in members
        )
        is_empty = isinstance(config, tree.ObjectLiteral) and not members
        return (has_grid or is_empty) and "launch" not in self.known.own_properties

    @remembered
    def _is_kernel(self, expr: tree.Expr) -> bool:
        expr = self.known.origin(expr)
        if isinstance(expr, tree.Call) and (factory := self.known.function(expr.callee)):
            results = returned(factory)
            return bool(results) and all(result and self._is_kernel(result) for result in results)
        if isinstance(expr, tree.Call):
            return self.known.tsuba_name(expr.callee) == "kernel"
        written = self.known.annotation(expr)
        return written is not None and tsuba_type(self.known, expanded(self.known, written)) in _LAUNCHED

    # Borrowing

    def only_borrowed(self, binding: Binding, *, or_returned: bool = False) -> bool:
        """Whether nothing can reach the buffer once the block that declares this variable has ended."""
        if self._has_eval(binding.module) or _may_be_in_decorator(binding):
            return False
        pending = [binding]
        while pending:
            holder = pending.pop()
            for use in holder.uses:
                if self.known.container(use) is not self.known.container(binding.name):
                    return False
                taker = self._taker(use)
                if isinstance(taker, tree.Declarator) and (alias := self.known.binding(taker.target)):
                    if not is_fixed(alias) or alias.kind == "using" or alias.declaration is not taker:
                        return False
                    pending.append(alias)
                elif taker is not None and not (or_returned and isinstance(taker, tree.Return)):
                    return False
        return True

    @remembered
    def _has_eval(self, module: Module) -> bool:
        """A direct `eval` may use any variable."""
        return re.search(r"(?<![.\w])eval\s*\(", module.source.text) is not None

    def _taker(self, use: tree.Node) -> tree.Node | None:
        """The node that may keep the buffer, or None if this use is over when its statement is."""
        parent_of = self.known.program.parent
        wrapper = None
        while True:
            parent = parent_of(use)
            above = parent and parent_of(parent)
            is_called = isinstance(above, tree.Call) and above.callee is parent
            match parent:
                case tree.Cast():
                    use = parent
                case tree.Conditional() | tree.ArrayLiteral() | tree.ObjectLiteral() | tree.Property(kind="value"):
                    use = wrapper = parent
                case tree.Call() if use is not parent.callee:
                    return None if self._call_borrows(parent) else parent
                case _ if wrapper:
                    return wrapper
                case tree.Member() if above and is_called and parent.name in SAME_BUFFER:
                    use = above
                case tree.Member() if above and is_called:
                    is_done = parent.name in (*COPYING_METHODS, "free", "toString")
                    return None if is_done or (parent.name == "toGpuAsync" and self._is_awaited(above)) else parent
                case tree.Member():
                    return None if parent.name in DESCRIPTIONS else parent
                case tree.Index():
                    return parent if is_called or not is_element(self.known, parent) else None
                case tree.ExprStmt() | tree.TypeValue() | tree.Spread() | tree.ForEach():
                    return parent if isinstance(above, tree.ObjectLiteral) else None
                case _:
                    return parent or use

    def _call_borrows(self, call: tree.Call) -> bool:
        name = self.known.tsuba_name(call.callee)
        if name in LATE_COPIES:
            return self._is_awaited(call)
        return name in COPIES or name == "deviceFree" or self.is_launch(call)

    def _is_awaited(self, call: tree.Node) -> bool:
        parent = self.known.program.parent(call)
        return isinstance(parent, tree.Unary) and parent.op == "await"


def _may_be_in_decorator(binding: Binding) -> bool:
    """Decorators are left out of the syntax tree, so the uses in them are not known."""
    text = binding.scope.span.text
    return re.search(r"@[\w$(]", text) is not None and any(
        type(node) is tree.Class for node in tree.walk(binding.scope)
    )


def _either(options: list[Place | None]) -> Place | None:
    """What holds of a value whichever of these it is."""
    places = [place for place in options if place]
    if not places or len(places) < len(options):
        return None
    first = places[0]
    memory = first.memory if all(place.memory == first.memory for place in places) else None
    device = first.device if all(place.device == first.device for place in places) else None
    return first._replace(memory=memory, device=device, is_new=all(place.is_new for place in places))


def is_element(known: Known, access: tree.Index) -> bool:
    """Whether it reads an element, unlike `x["length"]` and `x[Symbol.dispose]`."""
    key = known.origin(access.index)
    if isinstance(key, tree.Call):
        key = key.callee
    is_symbol = known.is_global(key.object if isinstance(key, tree.Member) else key, "Symbol") or known.tsuba_name(key)
    return not is_symbol and not isinstance(key, tree.String | tree.Template)
