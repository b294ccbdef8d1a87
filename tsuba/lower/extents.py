"""Follows where each pointer is in its array, with integers that stand beside it.

They are ordinary variables, so the analysis of ranges needs to know nothing of pointers. Those that no guard reads are
dropped when widths are chosen.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

from tsuba.diagnostics import Position
from tsuba.ir import make, walk
from tsuba.ir import nodes as ir
from tsuba.ir.access import Origins
from tsuba.ir.types import EXACT, I64, U32, Layout, Pointer, Scalar, Struct, innermost

NUMBER = EXACT[I64]


class Extent(NamedTuple):
    """Each number counts units from the start of the argument or the array that the pointer came from.

    If the kernel tests an argument's alignment, they count from the multiple of 16 bytes before it instead.
    """

    position: ir.Expr
    low: ir.Expr
    high: ir.Expr
    """It may reach from `low` up to `high`. For a row of an array, that is the row."""
    first: ir.Expr
    last: ir.Expr
    """The same for the whole array, which `reinterpret` goes back to."""
    unit: int
    """In bytes."""
    is_vouched_for: bool = False

    @property
    def numbers(self) -> tuple[ir.Expr, ...]:
        return self[:5]

    def with_numbers(self, numbers: list[ir.Expr]) -> Extent:
        position, low, high, first, last = numbers
        return self._replace(position=position, low=low, high=high, first=first, last=last)

    def counting(self, size: int) -> Extent:
        """In a unit that divides this many bytes."""
        unit = math.gcd(self.unit, size)
        scaled = [calculate("mul", number, self.unit // unit) for number in self.numbers]
        return self.with_numbers(scaled)._replace(unit=unit)

    def moved(self, index: ir.Expr | int, size: int) -> Extent:
        extent = self.counting(size)
        steps = whole(index, self.position.at)
        return extent._replace(position=calculate("add", extent.position, calculate("mul", steps, size // extent.unit)))

    def narrowed(self, size: int) -> Extent:
        """To the bytes that it points to. If those are outside, nothing is left."""
        extent = self.counting(size)
        end = calculate("add", extent.position, size // extent.unit)
        return extent._replace(low=_extreme("max", extent.low, extent.position), high=_extreme("min", extent.high, end))


def whole(value: ir.Expr | int, at: Position) -> ir.Expr:
    return ir.Const(NUMBER, at, value) if isinstance(value, int) else make.convert(value, NUMBER)


def calculate(op: str, left: ir.Expr, right: ir.Expr | int) -> ir.Expr:
    return make.op(op, left.at, left, whole(right, left.at))


def _extreme(name: str, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if isinstance(left, ir.Const) and isinstance(right, ir.Const):
        return left if (left.value < right.value) == (name == "min") else right
    return ir.Op(left.type, left.at, f"Math.{name}", (left, right))


def _between(low: ir.Expr | int, high: ir.Expr | int, unit: int, at: Position) -> Extent:
    ends = whole(low, at), whole(high, at)
    return Extent(whole(0, at), *ends, *ends, unit)


def array_params(params: tuple[ir.Param, ...], prefix: str = "") -> Iterator[tuple[str, ir.Param]]:
    """The pointers and the views, each with the name by which a caller knows it."""
    for param in params:
        if param.kind in ("pointer", "view"):
            yield prefix + param.name, param
        else:
            yield from array_params(param.parts, f"{prefix}{param.name}.")


class Extents:
    def __init__(self, kernel: ir.Kernel) -> None:
        """Gives the kernel a length for each pointer argument."""
        self._of_variable: dict[ir.Var, Extent] = {}
        self.prologue: ir.Body = []
        expressions = list(walk.all_expressions(kernel.body))
        self.is_reinterpreted = any(map(_changes_element, expressions))
        self._counts_bytes = self.is_reinterpreted or any(isinstance(expr, ir.Field) for expr in expressions)
        kernel.lengths, kernel.skewed = {}, _tested_arguments(kernel, expressions)
        self._counts_bytes |= any(not isinstance(innermost(_element_of(var)), Scalar) for var in kernel.skewed)
        for _, param in array_params(kernel.params):
            pointer, *sizes = param.leaves()
            assert isinstance(pointer.type, Pointer)
            if param.kind == "view":
                ends = _ends_of_view([make.convert(make.read(size, kernel.at), I64) for size in sizes])
            else:
                kernel.lengths[pointer] = ir.Var(f"{pointer.name}_length", I64)
                ends = whole(0, kernel.at), make.read(kernel.lengths[pointer], kernel.at)
            low, high = (self._kept(whole(end, kernel.at), f"{pointer.name}_end", self.prologue) for end in ends)
            extent = _between(low, high, pointer.type.element.size, kernel.at)
            self._of_variable[pointer] = self._skewed(extent, pointer) if pointer in kernel.skewed else extent

    def _skewed(self, extent: Extent, pointer: ir.Var) -> Extent:
        at, name = extent.position.at, f"{pointer.name}_skew"
        extent = extent.counting(_element_of(pointer).align)
        in_bytes = ir.Op(U32, at, "skew", (make.read(pointer, at),))
        skew = self._kept(
            whole(make.op("div", at, in_bytes, make.const(extent.unit, U32, at)), at), name, self.prologue
        )
        return extent.with_numbers([calculate("add", number, skew) for number in extent.numbers])

    def of(self, pointer: ir.Expr) -> Extent:
        at, element = pointer.at, ir.pointer_of(pointer).element
        match pointer:
            case ir.Read():
                return self._of_variable[pointer.var]
            case ir.Const():
                return _between(0, 0, element.size, at)
            case ir.AddressOf():
                unit = innermost(element).size
                return _between(0, element.size // unit, unit, at)
            case ir.Offset():
                return self.of(pointer.base).moved(pointer.index, element.size)
            case ir.Element():
                return self.inside(pointer.base).moved(pointer.index, element.size)
            case ir.Field():
                record = ir.pointer_of(pointer.base).element
                assert isinstance(record, Struct)
                return self.of(pointer.base).counting(element.size).moved(1, record.offsets[pointer.name])
            case ir.Reinterpret():
                return self._reinterpreted(pointer)
        assert isinstance(pointer, ir.Op) and pointer.op == "select", "a pointer of unknown bounds"
        test, then, otherwise = pointer.args[0], self.of(pointer.args[1]), self.of(pointer.args[2])
        then, otherwise = then.counting(otherwise.unit), otherwise.counting(then.unit)
        pairs = zip(then.numbers, otherwise.numbers, strict=True)
        chosen = then.with_numbers([a if _is_same(a, b) else make.select(test, a, b, at) for a, b in pairs])
        return chosen._replace(is_vouched_for=then.is_vouched_for and otherwise.is_vouched_for)

    def inside(self, array: ir.Expr) -> Extent:
        """That of the first element of the fixed array that this points to."""
        extent, layout = self.of(array), ir.pointer_of(array).element
        return (extent if isinstance(array, ir.AddressOf) else extent.narrowed(layout.size)).counting(
            innermost(layout).size
        )

    def _reinterpreted(self, pointer: ir.Reinterpret) -> Extent:
        extent, element = self.of(pointer.base), ir.pointer_of(pointer).element
        if pointer.trust == "bounds":
            extent = extent.counting(element.size)
            start, end = extent.position, calculate("add", extent.position, element.size // extent.unit)
            return extent.with_numbers([start, start, end, start, end])
        if element != ir.pointer_of(pointer.base).element:
            extent = extent._replace(low=extent.first, high=extent.last).counting(element.size)
        return extent._replace(is_vouched_for=extent.is_vouched_for or pointer.trust == "all")

    def define(self, stmt: ir.Let | ir.Assign, body: ir.Body) -> None:
        """Adds the statements that set the numbers of a pointer variable, which must come before it is set itself."""
        var, at = stmt.var, stmt.at
        assert isinstance(var.type, Pointer)
        extent = self.of(stmt.value or ir.Const(var.type, at, 0))
        if not var.mutable:
            names = (f"{var.name}_{part}" for part in Extent._fields)
            self._of_variable[var] = extent.with_numbers(
                [self._kept(number, next(names), body) for number in extent.numbers]
            )
            return
        # All that it is ever given must count in one unit.
        extent = extent.counting(1 if self._counts_bytes else innermost(var.type.element).size)
        if isinstance(stmt, ir.Let):
            made = [
                ir.Let(at, ir.Var(f"{var.name}_{part}", NUMBER, True), number)
                for part, number in zip(Extent._fields, extent.numbers, strict=False)
            ]
            body += made
            self._of_variable[var] = extent.with_numbers([make.read(let.var, at) for let in made])._replace(
                is_vouched_for=False
            )
            return
        pairs = zip(self._of_variable[var].numbers, extent.numbers, strict=True)
        changed = [(old, new) for old, new in pairs if not _is_same(old, new)]
        held = [new if len(changed) == 1 else self._kept(new, "", body) for _, new in changed]
        body += [
            ir.Assign(at, old.var, new) for (old, _), new in zip(changed, held, strict=True) if isinstance(old, ir.Read)
        ]

    def _kept(self, number: ir.Expr, name: str, body: ir.Body) -> ir.Expr:
        """The same value, where later statements cannot change it."""
        plain = number.args[0] if isinstance(number, ir.Op) and number.op == "convert" else number
        if isinstance(plain, ir.Const) or (isinstance(plain, ir.Read) and not plain.var.mutable):
            return number
        body.append(let := ir.Let(number.at, ir.Var(name, NUMBER), number))
        return make.read(let.var, number.at)


def _element_of(pointer: ir.Var) -> Layout:
    assert isinstance(pointer.type, Pointer)
    return pointer.type.element


def _tested_arguments(kernel: ir.Kernel, expressions: list[ir.Expr]) -> frozenset[ir.Var]:
    tested = [expr.args[0] for expr in expressions if isinstance(expr, ir.Op) and expr.op == "isAligned"]
    roots = set().union(*map(Origins(kernel).of, tested)) if tested else set()
    return frozenset(root for root in roots if isinstance(root, ir.Var))


def _is_same(left: ir.Expr, right: ir.Expr) -> bool:
    if left is right:
        return True
    if isinstance(left, ir.Const):
        return isinstance(right, ir.Const) and left.value == right.value
    return isinstance(left, ir.Read) and isinstance(right, ir.Read) and left.var is right.var


def _changes_element(expr: ir.Expr) -> bool:
    if not isinstance(expr, ir.Reinterpret):
        return False
    return innermost(ir.pointer_of(expr).element) != innermost(ir.pointer_of(expr.base).element)


def _ends_of_view(sizes: list[ir.Expr]) -> tuple[ir.Expr, ir.Expr]:
    """From its lowest element up to its highest, given its shape and then its strides. No real view overflows here."""
    at, rank = sizes[0].at, len(sizes) // 2
    zero, one = make.const(0, I64, at), make.const(1, I64, at)

    def exactly(op: str, left: ir.Expr, right: ir.Expr) -> ir.Expr:
        return ir.Op(I64, at, op, (left, right), exact=True)

    reaches = [
        exactly("mul", exactly("sub", size, one), stride) for size, stride in zip(sizes, sizes[rank:], strict=False)
    ]
    low, high = (
        reduce(lambda total, part: exactly("add", total, part), (exactly(pick, reach, zero) for reach in reaches))
        for pick in ("Math.min", "Math.max")
    )
    has_elements = reduce(make.both, (make.op("gt", at, size, zero) for size in sizes[:rank]))
    high = make.select(has_elements, exactly("add", high, one), low, at)
    return ir.Op(I64, at, "view.end", (low,)), ir.Op(I64, at, "view.end", (high,))
