"""Makes a kernel check itself. Each pointer becomes a place (a pointer with bounds), and each access is guarded.

A guard is an expression that gives its operand back, so it runs exactly when the access or the division does.
"""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from tsuba import manifest
from tsuba.diagnostics import Position
from tsuba.intrinsics import INTRINSICS
from tsuba.intrinsics.guards import PLACE
from tsuba.ir import make, walk
from tsuba.ir import nodes as ir
from tsuba.ir.access import Origins, Root
from tsuba.ir.types import I64, U8, U32, Pointer, Scalar, Struct, innermost
from tsuba.ir.verify import verify
from tsuba.lower.bounds import name_of
from tsuba.lower.extents import array_params
from tsuba.lower.sites import KINDS, Sites, kind_of

_READS, _WRITES, _ATOMIC, _OBSERVES, _ORDER_SHIFT, _SCOPE_SHIFT = 1, 2, 4, 8, 4, 6
"""`ts::Use`."""
_ORDERS = ("relaxed", "acquire", "release", "acq_rel")
_SCOPES = ("block", "cluster", "device", "system")
_WIDEST_VECTOR = 16


@dataclass
class Watched:
    """What the CPU's race detector must know of a buffer or a shared array: `ts::Object`."""

    element: int
    grain: int = _WIDEST_VECTOR
    written: bool = False


class Guarded(NamedTuple):
    checks: manifest.Checks
    watched: dict[Root, Watched]
    """The pointer arguments, then the shared arrays."""


def guard(kernel: ir.Kernel, sites: Sites) -> Guarded:
    """Changes a kernel that was lowered with `checked`. Plan its launch first, while its pointers are plain to see."""
    guards = _Guards(kernel, sites)
    kernel.body = guards.arguments() + guards.body(kernel.body)
    verify(kernel)
    return Guarded(sites.checks(), guards.watched)


def _call(name: str, of: Scalar | Pointer, at: Position, *args: ir.Expr | int) -> ir.Op:
    operands = [ir.Const(U32 if 0 <= arg <= U32.max else I64, at, arg) if isinstance(arg, int) else arg for arg in args]
    return ir.Op(of, at, name, tuple(operands))


class _Guards:
    def __init__(self, kernel: ir.Kernel, sites: Sites) -> None:
        self.kernel = kernel
        self.sites = sites
        self.origins = Origins(kernel)
        self.reads = walk.count_reads(kernel.body)
        self.places: dict[ir.Var, ir.Var] = {}
        self.watched: dict[Root, Watched] = {}

    def arguments(self) -> ir.Body:
        body: ir.Body = []
        for name, param in array_params(self.kernel.params):
            var = param.leaves()[0]
            pointer, at = make.read(var, self.kernel.at), self.kernel.at
            size = ir.pointer_of(pointer).element.size
            self.watched[var] = Watched(size)
            place = _call("place.argument", PLACE, at, pointer, size, self.sites.object(f"`{name}`", var))
            body.append(ir.Let(at, self.variable(var), place))
        for array in self.kernel.shared:
            self.array(array)
            self.watched[array] = Watched(innermost(array.layout).size)
        return body

    def array(self, array: ir.Allocation) -> int:
        return self.sites.object(name_of(array), array)

    def variable(self, var: ir.Var) -> ir.Var:
        if not isinstance(var.type, Pointer):
            return var
        return self.places.setdefault(var, ir.Var(var.name, PLACE, var.mutable))

    def body(self, body: ir.Body) -> ir.Body:
        result: ir.Body = []
        for stmt in body:
            if isinstance(stmt, ir.Effect):
                self.effect(stmt, result)
                continue
            if isinstance(stmt, ir.Store):
                stmt.value, of = self.hold(self.value(stmt.value), result), ir.scalar_of(stmt.value)
                stmt.address = self.access(stmt.address, of.size, of.align, _WRITES, stmt.at, "write")
            elif isinstance(stmt, ir.Let | ir.Assign) and isinstance(stmt.var.type, Pointer):
                stmt.var = self.variable(stmt.var)
                walk.replace_expressions(stmt, self.place)
            else:
                walk.replace_expressions(stmt, self.value)
            for inner in walk.bodies(stmt):
                inner[:] = self.body(inner)
            result.append(stmt)
        return result

    def hold(self, value: ir.Expr, body: ir.Body) -> ir.Expr:
        """Evaluates it now, as C++ gives operands no order, and a write must be checked after what it reads."""
        if isinstance(value, ir.Const | ir.Read):
            return value
        body.append(let := ir.Let(value.at, ir.Var("", value.type), value))
        return make.read(let.var, value.at)

    def effect(self, stmt: ir.Effect, body: ir.Body) -> None:
        touches = {touch.operand: touch for touch in stmt.touches}
        args = [arg if at in touches else self.hold(self.value(arg), body) for at, arg in enumerate(stmt.args)]
        for touch in sorted(stmt.touches, key=lambda touch: touch.writes):
            use, what = self.use(stmt, touch)
            pointer = args[touch.operand]
            size = None if touch.size_operand is None else args[touch.size_operand]
            guarded = self.access(pointer, touch.size, touch.align, use, stmt.at, what, size)
            if size:
                is_used = make.op("ne", stmt.at, size, ir.Const(U32, stmt.at, 0))
                guarded = make.select(is_used, guarded, self.value(pointer), stmt.at)
            args[touch.operand] = self.hold(guarded, body)
        op, what = stmt.op, f"`{stmt.op}`"
        more: dict[str, str | int] = {}
        parts: list[str] = []
        if op == "require.index":
            op, what = "guard.index", str(stmt.options["message"])
        elif op == "require":
            op, what, more = "guard.require", str(stmt.options["message"]), {"kind": kind_of(stmt)}
        elif op == "assert":
            message = stmt.options.get("message")
            op, what = "guard.require", f"assertion failed: {message}" if message else "assertion failed"
            more = {"kind": KINDS["assertion"]}
            if "parts" in stmt.options:
                op, parts = "guard.assert", json.loads(str(stmt.options["parts"]))
                parts[0] = f"assertion failed: {parts[0]}"
        options = {**stmt.options, **more, "site": self.sites.number(stmt.at, what, parts)}
        body.append(replace(stmt, op=op, args=tuple(args), options=options))

    def use(self, stmt: ir.Effect, touch: ir.Touch) -> tuple[int, str]:
        use, what = (_WRITES, "write") if touch.writes else (_READS, "read")
        if stmt.options.get("self_checked"):  # Such as a copy that ends later: its lowering tells the race detector.
            return 0, what
        if "order" not in stmt.options:
            return use, what
        use |= _ATOMIC | _ORDERS.index(str(stmt.options["order"])) << _ORDER_SHIFT
        use |= _SCOPES.index(str(stmt.options["scope"])) << _SCOPE_SHIFT
        if any(self.reads[result] for result in stmt.results):
            use |= _OBSERVES | _READS
        elif stmt.results or stmt.op == "atomicAddVec":
            use |= _OBSERVES if stmt.op == "atomicExch" else _READS
        return use, f"`{stmt.op}`"

    def access(
        self, address: ir.Expr, size: int, align: int, use: int, at: Position, what: str, actual: ir.Expr | None = None
    ) -> ir.Expr:
        pointer = ir.pointer_of(address)
        for root in self.origins.of(address) & self.watched.keys():
            watched = self.watched[root]
            watched.grain = math.gcd(watched.grain, size, align)
            watched.written |= bool(use & _WRITES) or not use
        while actual and isinstance(address, ir.Reinterpret):  # Only the bytes that a copy takes need be there.
            address = address.base
        place = self.place(address)
        if size > _WIDEST_VECTOR:  # A whole tile, named by its first element.
            place = _call("place.widen", PLACE, at, place, pointer.element.size)
        use = use if pointer.space in ("global", "shared") else 0
        raw = _call(
            "place.access",
            Pointer(pointer.space, U8),
            at,
            place,
            actual or size,
            align,
            use,
            self.sites.number(at, what),
        )
        return ir.Reinterpret(pointer, at, raw)

    def value(self, expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Const):
            return expr
        if isinstance(expr.type, Pointer):
            raw = _call("place.address", Pointer(expr.type.space, U8), expr.at, self.place(expr))
            return ir.Reinterpret(expr.type, expr.at, raw)
        if isinstance(expr, ir.Load):
            of = expr.type
            return ir.Load(of, expr.at, self.access(expr.address, of.size, of.align, _READS, expr.at, "read"))
        if not isinstance(expr, ir.Op):
            return expr
        args = [self.value(arg) for arg in expr.args]
        divides = expr.op in ("div", "rem") or (expr.op in INTRINSICS and INTRINSICS[expr.op].divides)
        if divides and (of := ir.scalar_of(args[1])).is_int and not (isinstance(args[1], ir.Const) and args[1].value):
            site = self.sites.number(expr.at, "remainder" if expr.op == "rem" else "division")
            args[1] = _call("guard.divisor", of, expr.at, args[1], site)
        return walk.with_operands(expr, args)

    def place(self, pointer: ir.Expr) -> ir.Expr:
        at, size = pointer.at, ir.pointer_of(pointer).element.size
        match pointer:
            case ir.Read():
                return make.read(self.variable(pointer.var), at)
            case ir.Const():
                return _call("place.in", PLACE, at, pointer, 0, 0, size, self.sites.object("a pointer"))
            case ir.AddressOf(allocation=array):
                return _call("place.in", PLACE, at, pointer, 0, size, array.layout.element.size, self.array(array))
            case ir.Offset():
                return self.advance(self.place(pointer.base), pointer.index, size)
            case ir.Element():
                base, whole = self.place(pointer.base), ir.pointer_of(pointer.base).element.size
                if not isinstance(pointer.base, ir.AddressOf):
                    base = _call("place.narrow", PLACE, at, base, whole, size)
                return self.advance(base, pointer.index, size)
            case ir.Field():
                record = ir.pointer_of(pointer.base).element
                assert isinstance(record, Struct)
                return self.advance(self.place(pointer.base), ir.Const(U32, at, record.offsets[pointer.name]), 1)
            case ir.Reinterpret(trust="bounds"):
                return _call(
                    "place.seal",
                    PLACE,
                    at,
                    self.place(pointer.base),
                    size,
                    innermost(ir.pointer_of(pointer).element).size,
                )
            case ir.Reinterpret():
                if ir.pointer_of(pointer).element == ir.pointer_of(pointer.base).element:
                    return self.place(pointer.base)
                return _call("place.widen", PLACE, at, self.place(pointer.base), size)
        assert isinstance(pointer, ir.Op) and pointer.op == "select", "a pointer of unknown bounds"
        test, then, otherwise = pointer.args
        return _call("select", PLACE, at, self.value(test), self.place(then), self.place(otherwise))

    def advance(self, place: ir.Expr, index: ir.Expr, stride: int) -> ir.Expr:
        if isinstance(index, ir.Const) and not index.value:
            return place
        return _call("place.advance", PLACE, index.at, place, make.convert(self.value(index), I64), stride)
