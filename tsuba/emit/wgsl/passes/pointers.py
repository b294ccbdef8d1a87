"""Replaces each pointer with a root and an index, as WGSL's pointers cannot move, be chosen or change their type.

A root is the argument or the array that the pointer points into. The index is a u32, in units of the smallest scalar in
what the pointer points to. It wraps as the address would, so it is right inside any buffer of up to 2 GiB. A pointer
that may point into several roots also carries the number of its root.

Afterwards every address is `Offset(Reinterpret(root), index)`, which `place_of` takes apart.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tsuba.diagnostics import Position
from tsuba.emit.wgsl.passes.editing import expand, hold
from tsuba.ir import make, walk
from tsuba.ir import nodes as ir
from tsuba.ir.access import Origins, Root
from tsuba.ir.types import I32, U32, Array, Layout, Pointer, Scalar, Struct


class Place(NamedTuple):
    root: Root
    held: Scalar
    position: ir.Expr


def place_of(address: ir.Expr) -> Place:
    assert isinstance(address, ir.Offset) and isinstance(address.base, ir.Reinterpret), address
    whole, held = address.base.base, ir.pointer_of(address).element
    assert isinstance(whole, ir.Read | ir.AddressOf) and isinstance(held, Scalar)
    return Place(whole.var if isinstance(whole, ir.Read) else whole.allocation, held, address.index)


def remove_pointers(kernel: ir.Kernel) -> None:
    remover = _Remover(kernel)
    expand(kernel.body, remover.statement)
    kernel.body[:0] = remover.starts


class _Parts(NamedTuple):
    which: ir.Expr
    """The root's number, or 0 for null."""
    position: ir.Expr


def _unit(layout: Layout) -> int:
    if isinstance(layout, Struct):
        return min(_unit(part) for _, part in layout.fields)
    return _unit(layout.element) if isinstance(layout, Array) else layout.size


def _word(value: int, at: Position) -> ir.Const:
    return make.const(value, U32, at)


def _rescale(index: ir.Expr, source: int, to: int) -> ir.Expr:
    at = index.at
    if source >= to:
        return make.op("mul", at, index, _word(source // to, at))
    # The shift is signed, since a pointer may point before the start of its array until it is used.
    return make.convert(make.op("shr", at, make.convert(index, I32), _word((to // source).bit_length() - 1, at)), U32)


class _Remover:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._origins = Origins(kernel)
        self._arguments = set(kernel.arguments)
        self._parts: dict[ir.Var, _Parts] = {}
        self._at = kernel.at
        self.starts: ir.Body = []
        local = [stmt.allocation for stmt in walk.statements(kernel.body) if isinstance(stmt, ir.Declare)]
        roots: list[Root] = [*kernel.arguments, *kernel.shared, *kernel.tables, *local]
        self._numbers = {root: number for number, root in enumerate(roots, 1)}
        given = {var: values for var, values in walk.definitions(kernel.body).items() if isinstance(var.type, Pointer)}
        self._nullable: set[ir.Var] = set()
        while more := {var for var, values in given.items() if any(map(self._may_be_null, values))} - self._nullable:
            self._nullable |= more

    def statement(self, stmt: ir.Stmt) -> ir.Body:
        if isinstance(stmt, ir.Let | ir.Assign) and isinstance(stmt.var.type, Pointer):
            return self._define(stmt)
        if isinstance(stmt, ir.Store) or (isinstance(stmt, ir.Effect) and stmt.touches):
            return self._access(stmt)
        walk.replace_expressions(stmt, self._value)
        return [stmt]

    def _may_be_null(self, pointer: ir.Expr) -> bool:
        if isinstance(pointer, ir.Read):
            return pointer.var in self._nullable
        inner = (operand for operand in walk.operands(pointer) if isinstance(operand.type, Pointer))
        return isinstance(pointer, ir.Const) or any(map(self._may_be_null, inner))

    def _roots(self, pointer: ir.Expr) -> list[Root]:
        return sorted(self._origins.of(pointer), key=self._numbers.__getitem__)

    def _variable(self, var: ir.Var) -> _Parts:
        if var not in self._parts:
            at, name = self._at, var.name or "pointer"
            whole = make.read(var, at)
            roots = self._roots(whole)
            which: ir.Expr = make.read(ir.Var(f"{name}_root", U32, var.mutable), at)
            if len(roots) == 1 and var not in self._nullable:
                which = _word(self._numbers[roots[0]], at)
            index = ir.Var(f"{name}_start" if var in self._arguments else name, U32, var.mutable)
            if var in self._arguments:
                start, unit = ir.Op(U32, at, "pointer.start", (whole,)), _unit(ir.pointer_of(whole).element)
                self.starts.append(ir.Let(at, index, make.op("div", at, start, _word(unit, at))))
            self._parts[var] = _Parts(which, make.read(index, at))
        return self._parts[var]

    def _define(self, stmt: ir.Let | ir.Assign) -> ir.Body:
        body: ir.Body = []
        parts = self._variable(stmt.var)
        values: list[ir.Expr | None] = list(self._pointer(stmt.value)) if stmt.value else [None, None]
        if isinstance(stmt, ir.Assign) and isinstance(parts.which, ir.Read):
            # The new index may be worked out from the old root.
            values[1] = values[1] and hold(values[1], body)
        for part, value in zip(parts, values, strict=True):
            if isinstance(part, ir.Read):
                body.append(replace(stmt, var=part.var, value=value))  # type: ignore[arg-type]
        return body

    def _pointer(self, expr: ir.Expr) -> _Parts:
        at, zero = expr.at, _word(0, expr.at)
        if isinstance(expr, ir.Read):
            return self._variable(expr.var)
        if isinstance(expr, ir.AddressOf):
            return _Parts(_word(self._numbers[expr.allocation], at), zero)
        if isinstance(expr, ir.Const):
            return _Parts(zero, zero)
        if isinstance(expr, ir.Op):
            assert expr.op == "select", expr.op
            test, arms = self._value(expr.args[0]), zip(*map(self._pointer, expr.args[1:]), strict=True)
            return _Parts(*(make.select(test, then, otherwise, at) for then, otherwise in arms))
        base = walk.operands(expr)[0]
        which, index = self._pointer(base)
        whole, part = ir.pointer_of(base).element, ir.pointer_of(expr).element
        if isinstance(expr, ir.Offset | ir.Element):
            count = make.convert(self._value(expr.index), U32)
            index = make.op("add", at, index, _rescale(count, part.size, _unit(whole)))
        elif isinstance(expr, ir.Field):
            assert isinstance(whole, Struct)
            index = make.op("add", at, index, _word(whole.offsets[expr.name] // _unit(whole), at))
        return _Parts(which, _rescale(index, _unit(whole), _unit(part)))

    def _value(self, expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Load):
            which, index = self._pointer(expr.address)
            return self._choose(
                expr.address,
                which,
                lambda root: make.load(_address(root, expr.address, index), expr.at),
                make.const(0, ir.scalar_of(expr), expr.at),
            )
        operands = walk.operands(expr)
        if isinstance(expr, ir.Op) and expr.op == "skew":
            return make.op("bit_and", expr.at, ir.Op(U32, expr.at, "pointer.start", operands), _word(15, expr.at))
        if isinstance(expr, ir.Op) and operands and isinstance(operands[0].type, Pointer):
            same = self._same(*operands)
            return same if expr.op == "eq" else make.negation(same)
        return walk.with_operands(expr, [self._value(operand) for operand in operands]) if operands else expr

    def _is(self, which: ir.Expr, root: Root) -> ir.Expr:
        return make.op("eq", which.at, which, _word(self._numbers[root], which.at))

    def _choose(self, pointer: ir.Expr, which: ir.Expr, value: Callable[[Root], ir.Expr], null: ir.Expr) -> ir.Expr:
        roots = self._roots(pointer)
        chosen = value(roots.pop()) if roots and not self._may_be_null(pointer) else null
        for root in reversed(roots):
            chosen = make.select(self._is(which, root), value(root), chosen, pointer.at)
        return chosen

    def _same(self, left: ir.Expr, right: ir.Expr) -> ir.Expr:
        """Two arguments may be one buffer, which only the launch knows."""
        at = left.at

        def identity(root: Root) -> ir.Expr:
            if isinstance(root, ir.Var):
                return ir.Op(U32, at, "pointer.buffer", (make.read(root, at),))
            return _word(self._numbers[root], at)

        one, other = self._pointer(left), self._pointer(right)
        buffers = [
            self._choose(pointer, parts.which, identity, _word(0, at))
            for pointer, parts in ((left, one), (right, other))
        ]
        same = make.op("eq", at, *buffers)
        if isinstance(left, ir.Const) or isinstance(right, ir.Const):
            return same
        return make.both(same, make.op("eq", at, one.position, other.position))

    def _access(self, stmt: ir.Store | ir.Effect) -> ir.Body:
        at, (pointer, *given) = stmt.at, walk.expressions(stmt)
        (which, index), operands, roots = self._pointer(pointer), map(self._value, given), self._roots(pointer)
        results = stmt.results if isinstance(stmt, ir.Effect) else ()

        def through(root: Root, values: list[ir.Expr], made: tuple[ir.Var, ...]) -> ir.Stmt:
            address = _address(root, pointer, index)
            if isinstance(stmt, ir.Store):
                return ir.Store(at, address, values[0])
            return replace(stmt, args=(address, *values), results=made)

        if len(roots) == 1:
            return [through(roots[0], list(operands), results)]
        body: ir.Body = []
        index, values = hold(index, body, "index"), [hold(operand, body) for operand in operands]
        joined = [ir.Var(result.name, result.type, True) for result in results]
        body += [ir.Let(at, var, None) for var in joined]
        chain: ir.Body = []
        for root in reversed(roots):
            own = tuple(ir.Var("", result.type) for result in results)
            kept = [ir.Assign(at, to, make.read(var, at)) for to, var in zip(joined, own, strict=True)]
            chain = [ir.If(at, self._is(which, root), [through(root, values, own), *kept], chain)]
        return [*body, *chain, *(ir.Let(at, to, make.read(var, at)) for to, var in zip(results, joined, strict=True))]


def _address(root: Root, pointer: ir.Expr, index: ir.Expr) -> ir.Expr:
    at = pointer.at
    whole = make.read(root, at) if isinstance(root, ir.Var) else make.address_of(root, at)
    return ir.Offset(pointer.type, at, ir.Reinterpret(pointer.type, at, whole), index)
