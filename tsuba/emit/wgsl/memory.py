"""Memory in WGSL.

WGSL cannot cast a pointer, so each buffer and array is declared with one element type, its cell. That is the type as
which the kernel uses it, or `u32` if the kernel uses several or WGSL cannot store that one.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tsuba.check.rules.webgpu import VARIABLE_BYTES
from tsuba.diagnostics import CompileError, Position
from tsuba.emit.wgsl.expressions import PRODUCT, UNARY, ExpressionPrinter, Text
from tsuba.emit.wgsl.features import either
from tsuba.emit.wgsl.operations import is_atomic, template_for
from tsuba.emit.wgsl.passes.pointers import Place, place_of
from tsuba.emit.wgsl.types import TYPES, bits, from_word, has_literal, is_packed, late, literal, to_word
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.access import Root, accesses
from tsuba.ir.types import F16, F32, U32, Scalar, innermost

_LONGEST_CONSTRUCTOR = 2047
_ROW = 1024
"""A table that is too long for one constructor is split into rows of this length."""
_DEEPEST = 127


class Cells(NamedTuple):
    type: Scalar
    atomic: bool
    writable: bool
    has_halves: bool
    """Whether its cells are `f16` on an adapter that has those, so that a store needs no atomics."""

    @property
    def spelled(self) -> str:
        return f"atomic<{self.type}>" if self.atomic else TYPES[self.type]


def _choose_cells(kernel: ir.Kernel) -> dict[Root, Cells]:
    seen: dict[Root, set[Scalar]] = {}
    effects = [stmt for stmt in walk.effects(kernel.body) if is_atomic(stmt)]
    atomic = {place_of(stmt.args[0]).root for stmt in effects}
    written = set(atomic)
    for access in accesses(kernel.body):
        root, held, _ = place_of(access.address)
        seen.setdefault(root, set()).add(held)
        if access.writes:
            written.add(root)
            # Another thread may be storing to the rest of the word.
            atomic.update([root] * (is_packed(held) and not _is_private(root)))
    cells, raw = {}, _with_raw_halves(kernel.body)
    for root, (only, *others) in seen.items():
        fits = (
            not others
            and (_has_room_to_widen(root, only) or not is_packed(only))
            and not (only is F32 and root in atomic)
        )
        if isinstance(root, ir.Allocation) and root.space == "table":
            fits &= only is innermost(root.layout) and all(has_literal(value, only) for value in root.contents)
        has_halves = seen[root] == {F16} and root in atomic and root not in raw
        cells[root] = Cells(only if fits else U32, root in atomic, root in written, has_halves)
    return cells


def _with_raw_halves(body: ir.Body) -> set[Root]:
    """The arrays whose f16 elements may be copied, or read as bits. WGSL's own f16 may change the bits of a NaN."""
    statements, parts = list(walk.statements(body)), list(walk.all_expressions(body))
    names = {stmt.var: stmt.value for stmt in statements if isinstance(stmt, ir.Let) and not stmt.var.mutable}

    def origin(value: ir.Expr | None) -> ir.Expr | None:
        return origin(names.get(value.var)) if isinstance(value, ir.Read) else value

    def is_conversion(value: ir.Expr | None) -> bool:
        return isinstance(value, ir.Op) and value.op == "convert"

    uses = [arg for part in parts if isinstance(part, ir.Op) and not is_conversion(part) for arg in part.args]
    raw = set()
    for stmt in statements:
        if not (isinstance(stmt, ir.Let) and stmt.var in names):
            uses += walk.expressions(stmt)
        if isinstance(stmt, ir.Store) and stmt.value.type is F16:
            stored = origin(stmt.value)
            raw.update([place_of(stmt.address).root] * (not is_conversion(stored) and not isinstance(stored, ir.Const)))
    origins = (origin(use) for use in uses if use.type is F16)
    return raw | {place_of(load.address).root for load in origins if isinstance(load, ir.Load)}


def _is_private(root: Root) -> bool:
    return isinstance(root, ir.Allocation) and root.space != "shared"


def _has_room_to_widen(root: Root, element: Scalar) -> bool:
    """Whether each narrow element can have a word to itself, which is quicker to reach."""
    if not isinstance(root, ir.Allocation) or root.space == "shared":
        return False
    return root.space == "table" or root.layout.size // element.size * 4 <= VARIABLE_BYTES // 8


class MemoryPrinter(ExpressionPrinter):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self.cells = _choose_cells(kernel)
        self.lines: list[str] = []
        self._depth = self._nesting = 1
        self._last_place = ""
        self.accessors: dict[str, str] = {}
        """The functions that load and store the f16 elements of an array, by name."""

    def name(self, named: Root) -> str:
        self.spelled[named] = self.names.fresh(named.name or ("t" if isinstance(named, ir.Var) else "items"))
        return self.spelled[named]

    def write(self, text: str, at: Position | None = None) -> None:
        """The first line that comes from each line of the source gets that line's number in a comment."""
        if at is not None:
            file = "" if at.span.source is self.kernel.at.span.source else ascii(at.span.source.name)[1:-1] + " "
            if (place := f"{file}line {at.span.line}") != self._last_place:
                text, self._last_place = f"{text}  // {place}", place
        self.lines.append("  " * self._depth + text)

    @contextmanager
    def braces(self, head: str, at: Position | None = None, levels: int = 2) -> Iterator[None]:
        """`levels` is what they add to the nesting as browsers count it: one for a statement, and one for a body."""
        self.write(f"{head} {{", at)
        self._depth += 1
        self._nesting += levels
        if self._nesting >= _DEEPEST:
            message = f"this would nest over {_DEEPEST} levels deep in WGSL, where each `else if` and `?:` may add one"
            raise CompileError("capability", message, at or self.kernel.at, "use a table, a loop or a `switch`")
        with self.names.scope():
            yield
        self._nesting -= levels
        self._depth -= 1
        self.write("}")

    def array_bytes(self, array: ir.Allocation) -> int:
        return self._length(array) * max(self.cells[array].type.size, 4)

    def array_type(self, array: ir.Allocation) -> str:
        return f"array<{self.cells[array].spelled}, {self._length(array)}>"

    def declaration(self, head: str, root: Root) -> str:
        """Of a buffer or a shared array."""
        cells, name = self.cells[root], self.spelled[root]
        portable = self.array_type(root) if isinstance(root, ir.Allocation) else f"array<{cells.spelled}>"
        if not cells.has_halves:
            return f"{head} {name}: {portable};"
        length = f", {root.layout.size // 2}" if isinstance(root, ir.Allocation) else ""
        return either("f16", f"{head} {name}: array<f16{length}>;", f"{head} {name}: {portable};")

    def table(self, table: ir.Allocation) -> str:
        cell, own, values = self.cells[table].type, innermost(table.layout), list(table.contents)
        assert isinstance(own, Scalar)
        if cell is not own:
            data = b"".join(bits(value, own).to_bytes(own.size, "little") for value in values)
            values = [int.from_bytes(data[start : start + 4], "little") for start in range(0, len(data), 4)]
        texts = [literal(value, cell) for value in values]
        if not self._has_rows(table):
            return f"const {self.name(table)} = {_constructor(TYPES[cell], texts)};"
        texts += [literal(0, cell)] * (-len(texts) % _ROW)
        rows = [_constructor(TYPES[cell], texts[start : start + _ROW]) for start in range(0, len(texts), _ROW)]
        return f"const {self.name(table)} = array({', '.join(rows)});"

    def load(self, address: ir.Expr) -> str:
        place = place_of(address)
        (root, held, _), index = place, self._index(place)
        if held is self.cells[root].type:
            return self._read(root, index.text)
        if held.bits == 64:
            return f"vec2u({', '.join(self._read(root, word) for word in _halves(index))})"
        if not is_packed(held):
            return from_word(self._read(root, index.text), held)
        if self.cells[root].has_halves:
            return from_word(f"{self._half_loader(root)}({index.text})", held)
        word, shift = _within_word(index, held)
        return from_word(f"{self._read(root, word)} >> ({shift})", held)

    def pointer(self, address: ir.Expr) -> str:
        """To a whole cell."""
        place = place_of(address)
        return f"&{self._cell(place.root, self._index(place).text)}"

    def store(self, stmt: ir.Store) -> None:
        place, at = place_of(stmt.address), stmt.at
        (root, held, _), index, cells = place, self._index(place), self.cells[place.root]
        if held is cells.type and not cells.atomic:
            self.write(self.update(self._cell(root, index.text), stmt.value) + ";", at)
        elif held.bits == 32:
            self._write(root, index.text, self._as_cell(stmt.value, cells), at)
        elif held.bits == 64:
            index, value = Text(self._hold("at", index.text, at)), self._hold("value", self.expr(stmt.value), at)
            for word, half in zip(_halves(index), "xy", strict=True):
                self._write(root, word, f"{value}.{half}", at)
        elif cells.has_halves:
            self.write(f"{self._half_storer(root)}({index.argument}, {self._as_cell(stmt.value, cells)});", at)
        else:
            word, shift = _within_word(Text(self._hold("at", index.text, at)), held)
            cell, value = self._cell(root, word), self._as_cell(stmt.value, cells)
            if not cells.atomic:
                self.write(f"{cell} = insertBits({cell}, {value}, {shift}, {held.bits}u);", at)
                return
            value = self._hold("value", value, at)
            self.write(f"atomicAnd(&{cell}, insertBits(0xffffffffu, {value}, {shift}, {held.bits}u));")
            self.write(f"atomicOr(&{cell}, insertBits(0u, {value}, {shift}, {held.bits}u));")

    def atomic(self, stmt: ir.Effect, is_used: bool) -> None:
        place, at, op = place_of(stmt.args[0]), stmt.at, stmt.op
        (root, held, _), index, cells = place, self._index(place).text, self.cells[place.root]
        is_arithmetic = op in ("atomicMin", "atomicMax") or (op == "atomicAdd" and held is F32)
        if op == "atomicCAS" or (is_arithmetic and held is not cells.type):
            old = self._exchange_loop(stmt, f"&{self._cell(root, self._hold('at', index, at))}", held, cells)
        else:
            operands = [f"&{self._cell(root, index)}", *(self._as_cell(arg, cells) for arg in stmt.args[1:])]
            old = template_for(stmt).format(args=", ".join(operands))
            if not is_used:
                self.write(f"{'_ = ' * (op == 'atomicLoad')}{old};", at)
        if is_used:
            self.write(f"let {self.name(stmt.results[0])} = {old if held is cells.type else from_word(old, held)};", at)

    def _exchange_loop(self, stmt: ir.Effect, pointer: str, held: Scalar, cells: Cells) -> str:
        """Retries a compare-and-exchange, and returns the name of the old cell.

        WGSL's compare-and-exchange may fail spuriously, and is also its only way to update a float.
        """
        compares = stmt.op == "atomicCAS"
        texts = [self._as_cell(arg, cells) if compares else self.expr(arg) for arg in stmt.args[1:]]
        operands = [self._hold("value", text, stmt.at) for text in texts]
        old, seen = self.names.fresh("old"), self.names.fresh("seen")
        self.write(f"var {old} = {operands[0] if compares else f'atomicLoad({pointer})'};")
        new, differs = operands[-1], f" || {old} != {operands[0]}" * compares
        if stmt.op == "atomicAdd":
            new = to_word(f"{from_word(old, held)} + {new}", held)
        elif not compares:
            function = stmt.op.removeprefix("atomic").lower()
            new = to_word(f"{f'ts_{function}_f32' if held is F32 else function}({from_word(old, held)}, {new})", held)
        with self.braces("loop"):
            self.write(f"let {seen} = atomicCompareExchangeWeak({pointer}, {old}, {new});")
            self.write(f"{old} = {seen}.old_value;")
            self.write(f"if {seen}.exchanged{differs} {{ break; }}")
        return old

    def _half_loader(self, root: Root) -> str:
        """The low bits of its result are the element's."""
        native = f"  return pack2x16float(vec2f(f32({self._cell(root, 'ts_at')})));"
        portable = f"  return {self._read(root, 'ts_at / 2u')} >> (ts_at % 2u * 16u);"
        return self._accessor(f"ts_load_{self.spelled[root]}", "(ts_at: u32) -> u32", native, portable)

    def _half_storer(self, root: Root) -> str:
        word, field = self._cell(root, "ts_at / 2u"), "ts_bits, ts_at % 2u * 16u, 16u"
        native = f"  {self._cell(root, 'ts_at')} = f16(unpack2x16float(ts_bits).x);"
        portable = f"  atomicAnd(&{word}, insertBits(~0u, {field})); atomicOr(&{word}, insertBits(0u, {field}));"
        return self._accessor(f"ts_store_{self.spelled[root]}", "(ts_at: u32, ts_bits: u32)", native, portable)

    def _accessor(self, name: str, signature: str, native: str, portable: str) -> str:
        self.accessors[name] = f"fn {name}{signature} {{\n{either('f16', native, portable)}\n}}"
        return name

    def _length(self, array: ir.Allocation) -> int:
        return -(-array.layout.size // self.cells[array].type.size)

    def _index(self, place: Place) -> Text:
        """Hides a constant index that lies outside its array, which WGSL would refuse.

        It hides any constant index into a table too, or WGSL would apply its rules for constants to the element.
        """
        root, held, index = place
        if isinstance(index, ir.Const):
            size = root.layout.size if isinstance(root, ir.Allocation) and root.space != "table" else 0
            if (index.value + 1) * held.size > (size if isinstance(root, ir.Allocation) else 1 << 31):
                return Text(late(index.value, U32))
        return self.value(index)

    def _as_cell(self, value: ir.Expr, cells: Cells) -> str:
        of = ir.scalar_of(value)
        return self.expr(value) if of is cells.type else to_word(self.expr(value), of)

    def _hold(self, name: str, value: str, at: Position) -> str:
        name = self.names.fresh(name)
        self.write(f"let {name} = {value};", at)
        return name

    def _has_rows(self, root: Root) -> bool:
        return isinstance(root, ir.Allocation) and root.space == "table" and self._length(root) > _LONGEST_CONSTRUCTOR

    def _cell(self, root: Root, index: str) -> str:
        if self._has_rows(root):
            return f"{self.spelled[root]}[({index}) / {_ROW}u][({index}) % {_ROW}u]"
        return f"{self.spelled[root]}[{index}]"

    def _read(self, root: Root, index: str) -> str:
        return f"atomicLoad(&{self._cell(root, index)})" if self.cells[root].atomic else self._cell(root, index)

    def _write(self, root: Root, index: str, value: str, at: Position) -> None:
        cell = self._cell(root, index)
        self.write(f"atomicStore(&{cell}, {value});" if self.cells[root].atomic else f"{cell} = {value};", at)


def _constructor(element: str, texts: list[str]) -> str:
    lines = "".join(f"  {', '.join(texts[start : start + 8])},\n" for start in range(0, len(texts), 8))
    return f"array<{element}, {len(texts)}>(\n{lines})"


def _halves(index: Text) -> tuple[str, str]:
    low = f"2u * {index.at_least(UNARY)}"
    return low, f"{low} + 1u"


def _within_word(index: Text, held: Scalar) -> tuple[str, str]:
    """The word that holds a narrow element, and its first bit there."""
    count, text = 4 // held.size, index.at_least(PRODUCT)
    return f"{text} / {count}u", f"{text} % {count}u * {held.bits}u"
