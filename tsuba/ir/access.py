"""Which memory a kernel's pointers lead to, and how it is used."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tsuba.diagnostics import Position
from tsuba.ir import nodes as ir
from tsuba.ir.loops import counters
from tsuba.ir.operators import LAZY
from tsuba.ir.types import Pointer
from tsuba.ir.walk import all_expressions, definitions, expressions, operands, statements, subexpressions

Root = ir.Var | ir.Allocation
"""A kernel's pointer argument, or an allocation."""

WIDEST_SKEW = 16
"""The greatest alignment that a kernel can test."""


class Origins:
    """The roots from which each pointer may come. Memory cannot hold pointers, so following variables is enough."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._roots: dict[ir.Var, set[Root]] = {var: {var} for var in kernel.arguments}
        given = {var: values for var, values in definitions(kernel.body).items() if isinstance(var.type, Pointer)}
        grown = True
        while grown:
            grown = False
            for var, values in given.items():
                roots = self._roots.setdefault(var, set())
                before = len(roots)
                roots.update(*map(self.of, values))
                grown |= len(roots) > before

    def of(self, pointer: ir.Expr) -> set[Root]:
        while isinstance(pointer, ir.Offset | ir.Element | ir.Field | ir.Reinterpret):
            pointer = pointer.base
        if isinstance(pointer, ir.Read):
            return self._roots.get(pointer.var, set())
        if isinstance(pointer, ir.AddressOf):
            return {pointer.allocation}
        return set().union(*(self.of(arg) for arg in operands(pointer) if isinstance(arg.type, Pointer)))


class Access(NamedTuple):
    address: ir.Expr
    align: int
    writes: bool
    at: Position


def accesses(body: ir.Body, *, lazy: bool = True) -> Iterator[Access]:
    """Without `lazy`, leaves out the loads of any expression that may skip some."""
    for stmt in statements(body):
        for expr in expressions(stmt):
            parts = subexpressions(expr)
            for load in parts if lazy or not any(getattr(part, "op", "") in LAZY for part in parts) else ():
                if isinstance(load, ir.Load):
                    yield Access(load.address, ir.scalar_of(load).align, False, load.at)
        if isinstance(stmt, ir.Store):
            yield Access(stmt.address, ir.scalar_of(stmt.value).align, True, stmt.at)
        elif isinstance(stmt, ir.Effect):
            for touch in stmt.touches:
                yield Access(stmt.args[touch.operand], touch.align, touch.writes, stmt.at)


@dataclass
class PointerUse:
    align: int
    written: bool = False


def _root_uses(kernel: ir.Kernel) -> dict[Root, PointerUse]:
    origins = Origins(kernel)
    uses: dict[Root, PointerUse] = {
        var: PointerUse(var.type.element.align) for var in kernel.arguments if isinstance(var.type, Pointer)
    }
    for access in accesses(kernel.body):
        for root in origins.of(access.address):
            use = uses.setdefault(root, PointerUse(1))
            if root not in kernel.skewed or access.align > WIDEST_SKEW:
                use.align = max(use.align, access.align)
            use.written |= access.writes
    return uses


def pointer_uses(kernel: ir.Kernel) -> dict[ir.Var, PointerUse]:
    """What the launch must know of each pointer argument."""
    return {root: use for root, use in _root_uses(kernel).items() if isinstance(root, ir.Var)}


def read_early(kernel: ir.Kernel) -> set[ir.Var]:
    """The pointer arguments that an early kernel may read before it waits."""
    named = (param for param in kernel.params if param.name in kernel.early_reads)
    return {var for param in named for var in param.leaves() if isinstance(var.type, Pointer)}


def align_local_arrays(kernel: ir.Kernel) -> None:
    """Gives each the alignment of its widest access, such as a vector's."""
    for root, use in _root_uses(kernel).items():
        if isinstance(root, ir.Allocation) and root.space == "local":
            root.align = max(root.align, use.align)


def indexed_arrays(kernel: ir.Kernel) -> list[tuple[ir.Allocation, Position]]:
    """The local arrays that cannot live in registers, each with an index that unrolling does not make constant."""
    origins = Origins(kernel)
    known = {counter.var for counter in counters(kernel.body) if counter.few_values() is not None}

    def is_known(expr: ir.Expr) -> bool:
        return all(
            part.var in known if isinstance(part, ir.Read) else isinstance(part, ir.Const) or bool(operands(part))
            for part in subexpressions(expr)
        )

    for var, values in definitions(kernel.body).items():
        if not var.mutable and all(map(is_known, values)):
            known.add(var)
    found: dict[ir.Allocation, Position] = {}
    for expr in all_expressions(kernel.body):
        if isinstance(expr, ir.Offset | ir.Element) and ir.pointer_of(expr).space == "local":
            for root in () if is_known(expr.index) else origins.of(expr):
                assert isinstance(root, ir.Allocation)
                found.setdefault(root, expr.at)
    return sorted(found.items(), key=lambda item: (item[1].span.start, item[0].at.span.start))
