"""Beside a function's own array of floats lie two more: one for their tangents, and one for whether each is live."""

from __future__ import annotations

from dataclasses import replace

from tsuba.check.derivatives.terms import tangent_type
from tsuba.diagnostics import CompileError
from tsuba.ir import make, walk
from tsuba.ir import nodes as ir
from tsuba.ir.access import Origins, Root
from tsuba.ir.types import BOOL, Array, Layout, Pointer, Scalar, Struct

_KINDS = ("tangent", "live")


class Shadows:
    def __init__(self, body: ir.Body, origins: Origins) -> None:
        self._origins = origins
        self._own = {stmt.allocation for stmt in walk.statements(body) if isinstance(stmt, ir.Declare)}
        self._arrays: dict[tuple[ir.Allocation, str], ir.Allocation] = {}
        self._pointers: dict[tuple[ir.Var, str], ir.Var] = {}
        self.changing: set[Root] = set()
        """The arrays that may hold a value which depends on the argument."""

    def is_own(self, address: ir.Expr) -> bool:
        return self._origins.of(address) <= self._own

    def note_change(self, address: ir.Expr) -> None:
        self.changing |= self._origins.of(address)

    def is_changing(self, address: ir.Expr) -> bool:
        if self.changing.isdisjoint(self._origins.of(address)):
            return False
        if not self.is_own(address):
            raise _refusal("a choice between the function's own array and another", address)
        self.note_change(address)
        return True

    def of(self, address: ir.Expr) -> list[ir.Expr]:
        return [self._address(address, kind) for kind in _KINDS]

    def beside(self, stmt: ir.Stmt) -> ir.Body:
        """What declares or sets the shadows of the array or the pointer that the statement does."""
        if isinstance(stmt, ir.Declare) and stmt.allocation in self.changing:
            return [ir.Declare(stmt.at, self._array(stmt.allocation, kind), zeroed=True) for kind in _KINDS]
        if isinstance(stmt, ir.Effect) and any(self.is_changing(stmt.args[each.operand]) for each in stmt.touches):
            raise _refusal(f"`{stmt.op}` on the function's own array", stmt.args[0])
        if not (isinstance(stmt, ir.Let | ir.Assign) and isinstance(stmt.var.type, Pointer)):
            return []
        made: ir.Body = []
        for kind in _KINDS if self.is_changing(make.read(stmt.var, stmt.at)) else ():
            made.append(shadow := replace(stmt, var=self._pointer(stmt.var, kind)))
            if stmt.value:
                shadow.value = self._address(stmt.value, kind)
        return made

    def _array(self, array: ir.Allocation, kind: str) -> ir.Allocation:
        layout = _layout(array.layout, kind)
        assert isinstance(layout, Array)
        made = replace(array, name=f"{array.name}_{kind}", layout=layout, align=layout.align)
        return self._arrays.setdefault((array, kind), made)

    def _pointer(self, var: ir.Var, kind: str) -> ir.Var:
        assert isinstance(var.type, Pointer)
        made = ir.Var(f"{var.name}_{kind}", var.type._replace(element=_layout(var.type.element, kind)), var.mutable)
        return self._pointers.setdefault((var, kind), made)

    def _address(self, address: ir.Expr, kind: str) -> ir.Expr:
        pointer = ir.pointer_of(address)
        of, at = pointer._replace(element=_layout(pointer.element, kind)), address.at
        match address:
            case ir.AddressOf():
                return make.address_of(self._array(address.allocation, kind), at)
            case ir.Read():
                return make.read(self._pointer(address.var, kind), at)
            case ir.Const():
                return replace(address, type=of)
            case ir.Offset() | ir.Element() | ir.Field():
                return replace(address, type=of, base=self._address(address.base, kind))
            case ir.Op(op="select", args=(test, then, otherwise)):
                return make.select(test, self._address(then, kind), self._address(otherwise, kind), at)
        raise _refusal("`reinterpret` or `unchecked` on the function's own array", address)


def _layout(layout: Layout, kind: str) -> Layout:
    if isinstance(layout, Scalar):
        return tangent_type(layout) if kind == "tangent" else BOOL
    if isinstance(layout, Array):
        return replace(layout, element=_layout(layout.element, kind))
    return Struct(f"{layout.name}_{kind}", tuple((name, _layout(part, kind)) for name, part in layout.fields))


def _refusal(what: str, address: ir.Expr) -> CompileError:
    return CompileError("derivative", f"{what} has no derivative", address.at, "use its elements one by one")
