"""Puts a check on every access, division and power. `safety.py` then proves each, or decides how it is made.

A check is an operation on integers that gives its first operand back, so it runs exactly when the access does. Its last
operand is its number among the kernel's `Check`s.

| Operation | Operands | With `at = position + index * scale`, it holds if |
|---|---|---|
| `check.index` | index, position, low, high, scale, size | `low <= at` and `at + size <= high` |
| `check.aligned` | index, position, scale, multiple | `at` is a multiple |
| `check.divisor` | value | It is not 0 |
| `check.exponent` | value | It is not negative |
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

from tsuba.diagnostics import Position
from tsuba.intrinsics import INTRINSICS
from tsuba.ir import make, walk
from tsuba.ir import nodes as ir
from tsuba.ir.access import Origins, Root
from tsuba.ir.types import INT, U32, Array, Pointer, innermost
from tsuba.lower.extents import Extent, Extents, array_params, calculate, whole

Kind = Literal["bounds", "alignment", "divisor", "exponent", "overflow", "require"]


@dataclass(frozen=True, eq=False)
class Check:
    kind: Kind
    at: Position
    what: str
    """Such as `read`."""
    name: str = ""
    """The array, as a message names it."""
    per: int = 1
    """The units in one of the elements that a message counts."""
    is_row: bool = False
    has_own_offset: bool = False
    """The access had no index, so one of 0 was added to carry the check."""


@dataclass
class Checks:
    made: list[Check] = field(default_factory=list)
    evident: list[Check] = field(default_factory=list)
    """Accesses that need none, such as those at a constant index."""
    vouched: list[Check] = field(default_factory=list)
    measured: set[ir.Var] = field(default_factory=set)
    """The pointer arguments whose `length` the source may read."""


def add_checks(kernel: ir.Kernel, *, on_memory: bool) -> Checks:
    """Also works out `length` and `isAligned`, and gives every expression nodes of its own, as the ranges need.

    Without `on_memory` it leaves out what a checked run, or a SIMD function, tests in its own way.
    """
    inserter = _Inserter(kernel, on_memory)
    kernel.body = inserter.body([*(inserter.extents.prologue if inserter.extents else ()), *kernel.body])
    return inserter.checks


def name_of(array: ir.Allocation) -> str:
    kind = "table" if array.space == "table" else f"{array.space} array"
    return f"the {kind} " + (f"`{array.name}`" if array.name else f"of line {array.at.authors.line}")


@dataclass(frozen=True)
class _Access:
    at: Position
    what: str
    address: ir.Expr


class _Inserter:
    def __init__(self, kernel: ir.Kernel, on_memory: bool) -> None:
        self.checks, self._on_memory = Checks(), on_memory
        is_followed = on_memory or any(
            getattr(expr, "op", "") in ("length", "isAligned") for expr in walk.all_expressions(kernel.body)
        )
        self.extents = Extents(kernel) if is_followed else None
        self._origins, self._lengths = Origins(kernel), kernel.lengths
        self._names: dict[Root, str] = {param.leaves()[0]: f"`{name}`" for name, param in array_params(kernel.params)}

    def body(self, body: ir.Body) -> ir.Body:
        result: ir.Body = []
        for stmt in body:
            if self.extents and isinstance(stmt, ir.Let | ir.Assign) and isinstance(stmt.var.type, Pointer):
                before: ir.Body = []
                stmt.value = stmt.value and _with_loads_held(stmt.value, before)
                self.extents.define(stmt, before)
                result += self.body(before)
            if isinstance(stmt, ir.Store):
                of = ir.scalar_of(stmt.value)
                stmt.value = self.value(stmt.value)
                stmt.address = self.access(_Access(stmt.at, "write", stmt.address), of.size, of.align)
            elif isinstance(stmt, ir.Effect):
                self._effect(stmt)
            else:
                walk.replace_expressions(stmt, self.value)
            for inner in walk.bodies(stmt):
                inner[:] = self.body(inner)
            result.append(stmt)
        return result

    def _effect(self, effect: ir.Effect) -> None:
        touches = {touch.operand: touch for touch in effect.touches if touch.size}
        args = []
        for position, arg in enumerate(effect.args):
            if (touch := touches.get(position)) is None:
                args.append(self.value(arg))
                continue
            what = f"`{effect.op}`" if "order" in effect.options else "write" if touch.writes else "read"
            size = touch.size if touch.size_operand is None else effect.args[touch.size_operand]
            access, size = _Access(effect.at, what, arg), int(size.value) if isinstance(size, ir.Const) else size
            if isinstance(size, int):
                args.append(self.access(access, size, touch.align) if size else self.value(arg))
            else:
                args.append(self._access_of_size(access, size, touch))
        effect.args = tuple(args)

    def value(self, expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Read):
            return ir.Read(expr.type, expr.at, expr.var)
        if isinstance(expr, ir.Load):
            of = ir.scalar_of(expr)
            return ir.Load(of, expr.at, self.access(_Access(expr.at, "read", expr.address), of.size, of.align))
        if not isinstance(expr, ir.Op):
            parts = walk.operands(expr)
            return walk.with_operands(expr, [self.value(part) for part in parts]) if parts else expr
        if expr.op == "length":
            return self.value(self._length(expr.args[0]))
        if expr.op == "isAligned":
            return self.value(self._is_aligned(*expr.args))
        args = [self.value(arg) for arg in expr.args]
        divides = expr.op in ("div", "rem") or (expr.op in INTRINSICS and INTRINSICS[expr.op].divides)
        if divides and self._on_memory and ir.scalar_of(expr).is_int and not getattr(args[1], "value", 0):
            what = "remainder" if expr.op == "rem" else "division"
            args[1] = self._check(Check("divisor", expr.at, what), "divisor", args[1])
        elif expr.op == "power":
            args[1] = self._check(Check("exponent", expr.at, "power"), "exponent", args[1])
        return walk.with_operands(expr, args)

    def _length(self, pointer: ir.Expr) -> ir.Expr:
        assert self.extents is not None
        self.checks.measured.update(
            root for root in self._origins.of(pointer) if root in self._lengths and isinstance(root, ir.Var)
        )
        extent = self.extents.of(pointer).counting(size := ir.pointer_of(pointer).element.size)
        left, zero = calculate("sub", extent.high, extent.position), whole(0, pointer.at)
        if not (isinstance(pointer, ir.Read) and pointer.var in self._lengths):
            left = ir.Op(zero.type, pointer.at, "Math.max", (left, zero))
        return make.convert(calculate("div", left, size // extent.unit), INT)

    def _is_aligned(self, pointer: ir.Expr, size: ir.Expr) -> ir.Expr:
        """In the terms of `_aligned`, so that the test proves the checks under it."""
        assert self.extents is not None and isinstance(size, ir.Const)
        extent = self.extents.of(pointer).counting(int(size.value))
        # Only the low bits matter, so the position need not fit any type.
        at, low_bits = pointer.at, make.convert(extent.position, U32)
        rest = make.op("bit_and", at, low_bits, make.const(int(size.value) // extent.unit - 1, U32, at))
        return make.op("eq", at, rest, make.const(0, U32, at))

    def _check(self, check: Check, op: str, value: ir.Expr, *numbers: ir.Expr | int) -> ir.Expr:
        operands = [self.value(whole(number, check.at)) for number in numbers]
        self.checks.made.append(check)
        return ir.Op(
            value.type, value.at, f"check.{op}", (value, *operands, ir.Const(U32, check.at, len(self.checks.made) - 1))
        )

    # Accesses

    def access(self, access: _Access, size: int, align: int) -> ir.Expr:
        if not self._on_memory:
            return self.value(access.address)
        assert self.extents is not None
        made, vouched = len(self.checks.made), len(self.checks.vouched)
        address = self._bounded(access, access.address, size)
        if len(self.checks.vouched) > vouched:
            return address
        if align > ir.pointer_of(address).element.align or (self.extents.is_reinterpreted and align > 1):
            address = self._aligned(access, address, align)
        if len(self.checks.made) == made:
            self.checks.evident.append(Check("bounds", access.at, access.what, self._name(access)))
        return address

    def _access_of_size(self, access: _Access, size: ir.Expr, touch: ir.Touch) -> ir.Expr:
        """For a copy of as many bytes as the kernel says. With none, the pointer may be anywhere."""
        if not self._on_memory:
            return self.value(access.address)
        assert self.extents is not None
        at, extent = access.at, self.extents.of(access.address).counting(touch.size)
        if extent.is_vouched_for:
            return self._bounded(access, access.address, touch.size)
        units = calculate("div", whole(size, at), extent.unit)
        is_used = self.value(make.op("ne", at, size, make.const(0, ir.scalar_of(size), at)))
        check = Check("bounds", at, access.what, self._name(access), touch.size // extent.unit, has_own_offset=True)
        # The last unit must be inside, and so must the first.
        last = calculate("sub", extent.high, units)
        zero = self._check(
            check, "index", ir.Const(U32, at, 0), extent.position, extent.low, calculate("add", last, 1), 1, 1
        )
        if extent.unit % touch.align:
            aligned = replace(check, kind="alignment")
            zero = self._check(aligned, "aligned", zero, extent.position, 1, touch.align // extent.unit)
        index = ir.Op(U32, at, "select", (is_used, zero, ir.Const(U32, at, 0)))
        return ir.Offset(access.address.type, at, self.value(access.address), index)

    def _bounded(self, access: _Access, address: ir.Expr, size: int) -> ir.Expr:
        """The address, with checks that `size` bytes from it on are inside."""
        assert self.extents is not None
        element = ir.pointer_of(address).element
        match address:
            case ir.Field() if self.extents.is_reinterpreted and _is_field_of_element(address):
                pass  # The last record may be only partly there, and what counts is the part that is used.
            case ir.AddressOf() if size <= element.size:
                return address
            case ir.Field() if size <= element.size:
                record = ir.pointer_of(address.base).element
                return replace(address, base=self._bounded(access, address.base, record.size))
            case ir.Reinterpret(trust="bounds") if size <= element.size:
                return self.value(address)
            case ir.Element():
                row = ir.pointer_of(address.base).element
                assert isinstance(row, Array)
                vouched = len(self.checks.vouched)
                base = self._bounded(access, address.base, row.size)
                if len(self.checks.vouched) > vouched:
                    return replace(address, base=base, index=self.value(address.index))
                ends = whole(0, address.at), whole(row.length, address.at)
                extent = Extent(ends[0], *ends, *ends, element.size)
                is_row = not isinstance(address.base, ir.AddressOf)
                return replace(address, base=base, index=self._index(access, address, extent, size, is_row=is_row))
            case ir.Offset():
                index = self._index(access, address, self.extents.of(address.base), size)
                return replace(address, base=self.value(address.base), index=index)
        own = ir.Offset(address.type, address.at, address, ir.Const(U32, address.at, 0))
        index = self._index(access, own, self.extents.of(address), size, has_own_offset=True)
        return self.value(address) if index is own.index else replace(own, base=self.value(address), index=index)

    def _index(
        self, access: _Access, address: ir.Offset | ir.Element, extent: Extent, size: int, **traits: bool
    ) -> ir.Expr:
        index, stride = self.value(address.index), ir.pointer_of(address).element.size
        extent = extent.counting(stride).counting(size)
        scale, units = stride // extent.unit, size // extent.unit
        known = [int(part.value) for part in (index, *extent.numbers[:3]) if isinstance(part, ir.Const)]
        if (
            len(known) == 4
            and known[2] <= known[1] + known[0] * scale <= known[3] - units
            and not extent.is_vouched_for
        ):
            return index
        check = Check("bounds", access.at, access.what, self._name(access), scale, **traits)
        if extent.is_vouched_for:
            self.checks.vouched.append(check)
            return index
        return self._check(check, "index", index, *extent.numbers[:3], scale, units)

    def _aligned(self, access: _Access, checked: ir.Expr, align: int) -> ir.Expr:
        """The launch sees to it that each array starts at a multiple of all that its accesses need."""
        assert self.extents is not None
        at, extent = access.at, self.extents.of(access.address)
        extent = extent.counting(align)
        multiple = align // extent.unit
        if multiple == 1 or (isinstance(extent.position, ir.Const) and extent.position.value % multiple == 0):
            return checked
        per = max(innermost(ir.pointer_of(checked).element).size // extent.unit, 1)
        check = Check("alignment", at, access.what, self._name(access), per, has_own_offset=True)
        return ir.Offset(
            checked.type, at, checked, self._check(check, "aligned", ir.Const(U32, at, 0), extent.position, 1, multiple)
        )

    def _name(self, access: _Access) -> str:
        roots = self._origins.of(access.address)
        names = sorted(name_of(root) if isinstance(root, ir.Allocation) else self._names[root] for root in roots)
        return " or ".join(names) or "a pointer"


def _with_loads_held(pointer: ir.Expr, body: ir.Body) -> ir.Expr:
    """An index is used twice, for the pointer and for its position, but what it loads must be loaded once."""
    if not isinstance(pointer, ir.Offset | ir.Element | ir.Field | ir.Reinterpret):
        return pointer
    base, *indices = walk.operands(pointer)
    base = _with_loads_held(base, body)
    for at, index in enumerate(indices):
        if any(isinstance(part, ir.Load) for part in walk.subexpressions(index)):
            body.append(let := ir.Let(index.at, ir.Var("", index.type), index))
            indices[at] = make.read(let.var, index.at)
    return walk.with_operands(pointer, [base, *indices])


def _is_field_of_element(address: ir.Expr) -> bool:
    while isinstance(address, ir.Field):
        address = address.base
    return not isinstance(address, ir.Element)
