"""`kernel` and its spec, and the intrinsics that steer compilation."""

from __future__ import annotations

import math
import re
from typing import TypeVar

from tsuba import limits
from tsuba.check.elaborate import aggregates
from tsuba.check.elaborate.context import Context, NotConstant, Reported, Runaway
from tsuba.check.elaborate.conversions import constant_integer
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.values import (
    Array,
    Closure,
    KernelValue,
    Nothing,
    Number,
    Record,
    RoutineValue,
    Text,
    Typed,
    Value,
    constant_of,
    describe,
    is_undefined,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.diagnostics.suggest import nearest
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.parse import tree
from tsuba.scalars import number_text
from tsuba.target import MAX_BLOCK, MAX_THREADS

_SWITCHES = ("early", "lists")
_KEYS = ("name", "block", "maxWarps", "specialize", "requires", "minBlocks", "cluster", *_SWITCHES, "grid", "expects")
_KEYS_OF_ROUTINES = ("name", "expects", "results", "padded")
_Made = TypeVar("_Made", bound=KernelValue)
_MOST_CLUSTER_BLOCKS = 8
_DEEPEST_DATA = 32


def _kernel(call: Invocation) -> Value:
    made = made_by(call, KernelValue)
    call.cx.world.kernels.append(made)
    return made


def made_by(call: Invocation, kind: type[_Made]) -> _Made:
    """For a call of `kernel` or of `routine`."""
    call.takes(2)
    cx = call.cx
    if not cx.static:
        raise cx.refuse(f"`{call.name}`", call.at, "define kernels and routines outside each other")
    try:
        given, body = (cx.known(value, place) for value, place in zip(call.args, call.places, strict=True))
        if not isinstance(body, Closure):
            message = f"a {call.name}'s body is a function, not {describe(body)}"
            raise CompileError("type-mismatch", message, call.places[1])
        head = (spec := _Spec(call, given)).read()
    except NotConstant as error:
        # Host code around a kernel may be unknown, but no part of the kernel itself.
        cx.world.report.add(error.diagnostic)
        raise Reported from None
    world = cx.world
    made = kind(head, given, body, world.initialising[-1].module if world.initialising else world.exploring)
    if isinstance(made, RoutineValue):
        made.padded = spec.padded
    return made


def read_launch(call: Invocation) -> ir.Kernel:
    """A head that holds the argument of `launchWith`."""
    call.options(0, "block", "cluster", "minBlocks")
    spec, head = _Spec(call, call.args[0]), ir.Kernel("", call.at, (), [])
    for key, value in spec.fields.items():
        spec.read_field(head, key, value, spec.at(key))
    return head


class _Spec:
    def __init__(self, call: Invocation, spec: Value) -> None:
        self.call, self.cx = call, call.cx
        self.what = "routine" if call.name == "routine" else "kernel"
        self.keys = _KEYS_OF_ROUTINES if call.name == "routine" else _KEYS
        self.padded: tuple[str, ...] = ()
        if not isinstance(spec, Record):
            message = f"a {self.what}'s spec is an object, not {describe(spec)}"
            raise CompileError("kernel-spec", message, call.places[0], 'write `{ name: "add", block: [256, 1, 1] }`')
        fields = aggregates.fields(call.cx, spec, call.places[0])
        self.fields = {key: value for key, value in fields.items() if not is_undefined(value)}

    def at(self, key: str) -> Position:
        """The field, if the spec is written in the call."""
        node = self.call.node.args[0] if self.call.node else None
        while isinstance(node, tree.Cast):
            node = node.value
        for member in node.members if isinstance(node, tree.ObjectLiteral) else ():
            if isinstance(member, tree.Property) and getattr(member.key, "value", None) == key:
                return self.cx.at(member)
        return self.call.places[0]

    def read(self) -> ir.Kernel:
        name = self.fields.get("name")
        if not isinstance(name, Text) or not name.value:
            help = "give it a string that is not empty"
            raise CompileError("kernel-spec", f"a {self.what}'s spec needs a `name`", self.at("name"), help)
        head = ir.Kernel(name.value, self.call.at, (), [])
        for key, value in self.fields.items():
            try:
                self.read_field(head, key, value, self.at(key))
            except NotConstant:
                raise
            except CompileError as error:
                self.cx.world.report.add(error.diagnostic)
        return head

    def read_field(self, head: ir.Kernel, key: str, value: Value, at: Position) -> None:
        if key not in self.keys:
            close = nearest(key, self.keys)
            help = f"did you mean `{close}`?" if close else f"it has {', '.join(self.keys)}"
            raise CompileError("kernel-spec", f"a {self.what}'s spec has no `{key}`", at, help)
        if key == "padded":
            self.padded = tuple(self.call.need_text(name, at) for name in aggregates.elements(self.cx, value, at))
        elif key == "block":
            head.block = self.dimensions(value, at, "block", MAX_BLOCK, MAX_THREADS)
        elif key == "cluster":
            head.cluster = self.dimensions(value, at, "cluster", (_MOST_CLUSTER_BLOCKS,) * 3, _MOST_CLUSTER_BLOCKS)
            self.require(90, at, "a cluster")
        elif key == "minBlocks":
            head.min_blocks = constant_integer(value, at, "`minBlocks`")
            if not 1 <= head.min_blocks <= 32 or not self.fields.keys() & {"block", "maxWarps"}:
                message = "`minBlocks` is from 1 to 32, and needs `block` or `maxWarps`"
                raise CompileError("launch-config", message, at, "give both")
        elif key == "maxWarps":
            head.max_warps = constant_integer(value, at, "`maxWarps`")
            if not 1 <= head.max_warps <= 32 or "block" in self.fields:
                message = "`maxWarps` is from 1 to 32, and is for a kernel with no `block`"
                raise CompileError("launch-config", message, at, "give one of the two")
        elif key == "early" and isinstance(value, Record):
            fields = aggregates.fields(self.cx, value, at)
            if list(fields) != ["reads"]:
                raise CompileError("kernel-spec", "`early` takes only `reads`", at, 'write `{ reads: ["weights"] }`')
            names = aggregates.elements(self.cx, fields["reads"], at)
            head.early, head.early_reads = True, tuple(self.call.need_text(name, at) for name in names)
        elif key in _SWITCHES:
            if not isinstance(is_on := constant_of(value), bool):
                raise CompileError("kernel-spec", f"`{key}` is true or false, not {describe(value)}", at)
            setattr(head, key, is_on)
        elif key == "specialize":
            fields = aggregates.fields(self.cx, value, at)
            head.specialize = {name: _data(self.cx, field, at, 0) for name, field in fields.items()}
        elif key == "requires":
            self.read_requires(aggregates.fields(self.cx, value, at), at)
        elif key != "name" and not isinstance(value, Closure):
            message = f"`{key}` is a function of the {self.what}'s parameters, not {describe(value)}"
            constant = ", or `grid: () => 1` for one block" if key == "grid" else ""
            raise CompileError("kernel-spec", message, at, f"write `{key}: (x, n) => ...`{constant}")

    def dimensions(
        self, value: Value, at: Position, what: str, largest: tuple[int, ...], most: int
    ) -> tuple[int, int, int]:
        given = aggregates.elements(self.cx, value, at) if isinstance(value, Array) else [value]
        sizes = [constant_of(size) for size in given]
        fits = all(
            isinstance(size, int | float) and 1 <= size <= top and size == int(size)
            for size, top in zip(sizes, largest, strict=False)
        )
        x, y, z = [*(int(size or 0) for size in sizes if fits), 1, 1, 1][:3]
        if not fits or not 1 <= len(sizes) <= 3 or x * y * z > most:
            shown = ", ".join("?" if size is None else number_text(size) for size in sizes)
            help = f"give one to three whole sizes, from 1 up to {list(largest)}, whose product is at most {most}"
            raise CompileError("launch-config", f"no GPU allows a {what} of [{shown}]", at, help)
        return x, y, z

    def read_requires(self, fields: dict[str, Value], at: Position) -> None:
        wanted = fields.get("sm")
        text = wanted.value if isinstance(wanted, Text) else str(constant_of(wanted) if wanted else "")
        found = re.fullmatch(r"(?:sm_)?([0-9]{2,3})(a?)", text)
        if not found or len(fields) > 1:
            help = 'write `{ sm: 90 }` or `{ sm: "90a" }`'
            raise CompileError("kernel-spec", "`requires` takes `sm` alone", at, help)
        self.require(int(found[1]), at, "this kernel", specific=bool(found[2]))

    def require(self, sm: int, at: Position, what: str, *, specific: bool = False) -> None:
        target = self.cx.world.target
        if not self.cx.world.target_has(sm, specific=specific):
            needed = f"sm_{sm}{'a' * specific}"
            help = f"build for {needed} alone in tsuba.workspace.json, or choose a kernel by `targetSm()`"
            raise CompileError("capability", f"{what} needs {needed}, but is built for {target.arch}", at, help)


def _data(cx: Context, value: Value, at: Position, depth: int) -> object:
    """A specialization's value, for the manifest."""
    if depth > _DEEPEST_DATA:
        raise CompileError("limit", f"`specialize` is more than {_DEEPEST_DATA} levels deep", at)
    if isinstance(value, Record):
        return {name: _data(cx, part, at, depth + 1) for name, part in aggregates.fields(cx, value, at).items()}
    if isinstance(value, Array):
        return [_data(cx, part, at, depth + 1) for part in aggregates.elements(cx, value, at)]
    if isinstance(value, Text | Nothing):
        return value.value if isinstance(value, Text) else None
    known = constant_of(value)
    if known is None:
        return describe(value)
    return known if isinstance(known, int) or math.isfinite(known) else number_text(known)


def _unroll(call: Invocation) -> Value:
    call.takes(1, 3)
    bounds = [call.constant(index, "a bound of `unroll`") for index in range(len(call.args)) if call.has(index)]
    if len(bounds) == 1:
        bounds.insert(0, 0)
    start, end, step = [*bounds, 1][:3] if bounds else (0, 0, 0)
    if step == 0:
        raise CompileError("limit", "`unroll` with a step of 0 never ends", call.at, "give it another step")
    if (rounds := -((start - end) // step)) > limits.MAX_UNROLL:
        message = f"this unrolls {rounds:,} rounds, and the limit is {limits.MAX_UNROLL:,}"
        raise Runaway(CompileError("limit", message, call.at, "use a plain loop"))
    return call.new_array([Number(index) for index in range(start, end, step)])


def _target(call: Invocation) -> Value:
    call.takes(0)
    return Number(call.cx.world.ask_for_target().sm)


def _multiprocessors(call: Invocation) -> Value:
    call.takes(0)
    call.cx.need_thread("`multiprocessorCount`", call.at)
    if call.cx.multiprocessors is None:
        raise call.cx.refuse("`multiprocessorCount`", call.at, "use it in the spec's `grid`, and `gridDimX()` here")
    return Typed(make.read(call.cx.multiprocessors, call.at))


FORMS: dict[str, Handler] = {
    "kernel": _kernel,
    "unroll": _unroll,
    "target": _target,
    "multiprocessors": _multiprocessors,
}
