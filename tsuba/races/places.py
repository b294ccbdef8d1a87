"""Rewrites a kernel so that every address in global or shared memory is two integers, which the ranges can follow.

Such an address becomes the operation `place`. Its operands are an anchor that marks the spot, the offset in bytes, the
number of the array, and then an index and a length for each row that the access must stay inside.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from tsuba.ir import make, walk
from tsuba.ir import nodes as ir
from tsuba.ir.access import Origins, Root
from tsuba.ir.types import BOOL, U32, Array, Pointer, Struct
from tsuba.lower.block import use_known_block
from tsuba.lower.bounds import add_checks
from tsuba.lower.extents import NUMBER, calculate, whole
from tsuba.races.registers import name_elements

_NULL = -1


class Place(NamedTuple):
    """What is known of a `place` without its operands."""

    roots: list[Root]
    is_element_of_view: bool


class _Numbers(NamedTuple):
    offset: ir.Expr
    root: ir.Expr
    rows: tuple[ir.Expr, ...] = ()
    is_element_of_view: bool = False


def is_common(of: object) -> bool:
    """Whether it is the type of a pointer to memory that several threads can reach."""
    return isinstance(of, Pointer) and of.space in ("global", "shared")


class Places:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel = kernel = replace(kernel, body=walk.copy_body(kernel.body))
        use_known_block(kernel)
        name_elements(kernel)
        add_checks(kernel, on_memory=False)
        self.roots: list[Root] = [*(var for var in kernel.arguments if is_common(var.type)), *kernel.shared]
        """An array's number is its position here."""
        self.found: dict[ir.Expr, Place] = {}
        self._origins, self._number = Origins(kernel), {root: number for number, root in enumerate(self.roots)}
        self._of_variable = {root: self._start_of(root, kernel) for root in self.roots if isinstance(root, ir.Var)}
        self._arguments = set(self._of_variable)
        kernel.body = self._body(kernel.body)

    def _start_of(self, root: Root, near: ir.Kernel | ir.Expr) -> _Numbers:
        return _Numbers(whole(0, near.at), whole(self._number[root], near.at))

    def _body(self, body: ir.Body) -> ir.Body:
        result: ir.Body = []
        for stmt in body:
            if isinstance(stmt, ir.Let | ir.Assign) and is_common(stmt.var.type):
                result += self._define(stmt)
                continue
            walk.replace_expressions(stmt, self._value)
            for inner in walk.bodies(stmt):
                inner[:] = self._body(inner)
            result.append(stmt)
        return result

    def _define(self, stmt: ir.Let | ir.Assign) -> ir.Body:
        var, at = stmt.var, stmt.at
        given = self._numbers(stmt.value or ir.Const(var.type, at, 0))
        is_variable = isinstance(stmt, ir.Let) and var.mutable
        lets = [ir.Let(at, ir.Var("", NUMBER, is_variable), number) for number in given[:2]]
        offset, root = (make.read(let.var, at) for let in lets)
        if isinstance(stmt, ir.Let):
            self._of_variable[var] = _Numbers(offset, root, (), given.is_element_of_view and not var.mutable)
            return [*lets]
        held = zip(self._of_variable[var][:2], (offset, root), strict=True)
        return [*lets, *(ir.Assign(at, old.var, new) for old, new in held if isinstance(old, ir.Read))]

    def _value(self, expr: ir.Expr) -> ir.Expr:
        if is_common(expr.type):
            return self._place(expr)
        if isinstance(expr, ir.Op) and expr.op in ("eq", "ne") and is_common(expr.args[0].type):
            if self._is_argument(expr.args[0]) and isinstance(expr.args[1], ir.Const):
                return expr
            return ir.Op(BOOL, expr.at, "pointers", tuple(n for arg in expr.args for n in self._numbers(arg)[:2]))
        parts = walk.operands(expr)
        return walk.with_operands(expr, [self._value(part) for part in parts]) if parts else expr

    def _is_argument(self, pointer: ir.Expr) -> bool:
        while isinstance(pointer, ir.Reinterpret):
            pointer = pointer.base
        return isinstance(pointer, ir.Read) and pointer.var in self._arguments

    def _place(self, address: ir.Expr) -> ir.Expr:
        numbers, at = self._numbers(address), address.at
        anchor = ir.Op(U32, at, "check.place", (ir.Const(U32, at, 0),))
        place = ir.Op(address.type, at, "place", (anchor, numbers.offset, numbers.root, *numbers.rows))
        roots = sorted(self._origins.of(address), key=self._number.__getitem__)
        self.found[place] = Place(roots, numbers.is_element_of_view)
        return place

    def _numbers(self, pointer: ir.Expr) -> _Numbers:
        at = pointer.at
        match pointer:
            case ir.Read():
                kept = self._of_variable[pointer.var]
                return kept._replace(offset=walk.copy(kept.offset), root=walk.copy(kept.root))
            case ir.Const():
                return _Numbers(whole(0, at), whole(_NULL, at))
            case ir.AddressOf():
                return self._start_of(pointer.allocation, pointer)
            case ir.Reinterpret():
                base = self._numbers(pointer.base)
                return base._replace(is_element_of_view=base.is_element_of_view or pointer.trust == "bounds")
            case ir.Field():
                base, record = self._numbers(pointer.base), ir.pointer_of(pointer.base).element
                assert isinstance(record, Struct)
                return base._replace(offset=calculate("add", base.offset, record.offsets[pointer.name]))
            case ir.Offset() | ir.Element():
                base, index = self._numbers(pointer.base), whole(self._value(pointer.index), at)
                step = calculate("mul", index, ir.pointer_of(pointer).element.size)
                return base._replace(offset=calculate("add", base.offset, step), rows=self._rows(base, pointer))
        assert isinstance(pointer, ir.Op) and pointer.op == "select"
        then, otherwise = (self._numbers(arg) for arg in pointer.args[1:])
        offset, root = (
            make.select(self._value(walk.copy(pointer.args[0])), *pair, at)
            for pair in zip(then[:2], otherwise[:2], strict=True)
        )
        return _Numbers(offset, root, (), then.is_element_of_view and otherwise.is_element_of_view)

    def _rows(self, base: _Numbers, pointer: ir.Offset | ir.Element) -> tuple[ir.Expr, ...]:
        """An offset may bring a pointer back into its row, so only a chain of elements is held to its rows."""
        row = ir.pointer_of(pointer.base).element
        if isinstance(pointer, ir.Offset) or not isinstance(row, Array):
            return ()
        rows = base.rows if isinstance(pointer.base, ir.Element) else ()
        return *rows, whole(self._value(walk.copy(pointer.index)), pointer.at), whole(row.length, pointer.at)
