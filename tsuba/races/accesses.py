"""Lists a kernel's accesses to global and shared memory, in families that one question can cover."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple

from tsuba.diagnostics import Position
from tsuba.intrinsics import INTRINSICS
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.access import Root
from tsuba.ir.types import Pointer
from tsuba.races.places import Places
from tsuba.ranges import Analysis
from tsuba.ranges.loops import Loop
from tsuba.ranges.paths import Path, last_in_common
from tsuba.ranges.polynomials import FALSE, TRUE, Poly, number

WARP, _MATRIX_ROWS = 32, 8
QUEUES = {"cpAsync": "cpAsync", "wgmma": "wgmma", "tmaStore": "tmaStore"}
"""The operations that run on until a wait. Their commits and waits are named after them."""
COMMITS = {f"{queue}Commit": queue for queue in QUEUES}
WAITS = {f"{queue}Wait": queue for queue in QUEUES}
VISITS = ("clusterLoad", "clusterStore")
GROUP_BARRIERS = frozenset({"syncwarp", "namedBarrierSync"})
_SIGNALS = frozenset({"namedBarrierArrive", "mbarrierWait", "mbarrierTest", "mbarrierArrive", "mbarrierInit"})
_FAR_SIGNALS = frozenset({"threadfence", "threadfenceBlock", "threadfenceSystem", "declared", "clusterSync"})
_UNFOLLOWED = {
    "tmaLoad": "an mbarrier says when the copy ends",
    "bulkLoad": "an mbarrier says when the copy ends",
    "clusterLoad": "it reaches into another block",
    "clusterStore": "it reaches into another block",
    "declared": "Tsuba cannot see what its PTX reaches",
}


def is_writable(root: Root) -> bool:
    return isinstance(root, ir.Allocation) or (isinstance(root.type, Pointer) and not root.type.readonly)


def is_block_barrier(effect: ir.Effect) -> bool:
    return INTRINSICS[effect.op].effect == "barrier" and effect.op != "clusterSyncRelaxed"


def is_far_signal(effect: ir.Effect) -> bool:
    """Whether what follows it may be ordered after an access in another block."""
    return effect.op in _FAR_SIGNALS or effect.options.get("order") in ("acquire", "acq_rel")


def is_signal(effect: ir.Effect) -> bool:
    """Whether it may order two threads in a way that is not followed."""
    return effect.op in _SIGNALS or (is_far_signal(effect) and effect.op != "clusterSync")


def _is_event(stmt: ir.Stmt) -> bool:
    if not isinstance(stmt, ir.Effect):
        return False
    return is_block_barrier(stmt) or is_signal(stmt) or stmt.op in {*GROUP_BARRIERS, *COMMITS, *WAITS}


class Kind(NamedTuple):
    size: int
    """In bytes. For a box of a tensor it is that of one row."""
    writes: bool
    op: str = ""
    """The intrinsic, if there is one."""
    scope: str = ""
    """For an atomic: the threads with which it is one."""
    lanes: int = WARP
    """How many of a warp's first lanes give an address that is used."""
    is_box: bool = False

    @property
    def queue(self) -> str | None:
        return QUEUES.get(self.op)

    @property
    def verb(self) -> str:
        return "write" if self.writes else "read"

    @property
    def doubt(self) -> str | None:
        """Why the barriers of a block cannot tell whether it races, if they cannot."""
        return _UNFOLLOWED.get(self.op) or ("the copy engine may still be at work on it" if self.is_box else None)


@dataclass(eq=False)
class Access:
    at: Position
    stmt: ir.Stmt
    root: Root
    kind: Kind
    offset: Poly
    path: Path
    goes_there: Poly
    """Whether the pointer leads to this root, and is used."""
    is_inside: Poly
    """Whether it keeps to its rows and its shared array. If not, it faults instead."""
    loops: tuple[Loop, ...]
    order: int
    """Its place in the text."""


@dataclass(eq=False)
class Family:
    """Accesses of one kind whose addresses differ by constants, with no barrier between them."""

    root: Root
    kind: Kind
    loops: tuple[Loop, ...]
    """Those around it, outermost first."""
    is_element_of_view: bool
    epoch: int
    """Families with the same one have no barrier between them in the text."""
    members: list[Access] = field(default_factory=list)

    @cached_property
    def path(self) -> Path:
        return reduce(last_in_common, (member.path for member in self.members))

    @cached_property
    def base(self) -> Poly:
        return self.members[0].offset - self.members[0].offset.constant

    @cached_property
    def likeness(self) -> object:
        """Equal for families that differ only in when they run, as those of an unrolled loop may."""
        members = tuple((each.offset, each.path, each.goes_there, each.is_inside) for each in self.members)
        return self.root, self.kind, self.loops, self.is_element_of_view, members

    @property
    def first(self) -> Access:
        return self.members[0]

    @property
    def is_shared(self) -> bool:
        return isinstance(self.root, ir.Allocation)


def uses_in(stmt: ir.Stmt) -> Iterator[tuple[ir.Expr, Kind, Position]]:
    """The addresses that a statement reads and writes. Any thread may use an mbarrier once it is made."""
    for expr in walk.expressions(stmt):
        for load in walk.subexpressions(expr):
            if isinstance(load, ir.Load):
                yield load.address, Kind(ir.scalar_of(load).size, False), load.at
    if isinstance(stmt, ir.Store):
        yield stmt.address, Kind(ir.scalar_of(stmt.value).size, True), stmt.at
    elif isinstance(stmt, ir.Effect):
        for touch, kind in kinds_of(stmt):
            yield stmt.args[touch.operand], kind, stmt.at


def kinds_of(effect: ir.Effect) -> Iterator[tuple[ir.Touch, Kind]]:
    touches = () if effect.op.startswith("mbarrier") and effect.op != "mbarrierInit" else effect.touches
    for touch in touches[:2] if effect.op in ("tmaLoad", "bulkLoad") else touches:
        size = touch.size if touch.size_operand is None else int(effect.options["bytes"])
        lanes = _MATRIX_ROWS * int(effect.options["count"]) if effect.op in ("ldmatrix", "stmatrix") else WARP
        row = 0 if size else int(effect.options["columns"]) * touch.align
        scope = "device" if row and effect.options.get("adds") else str(effect.options.get("scope", ""))
        yield touch, Kind(size or row, touch.writes, effect.op, scope, lanes, bool(row))


class Accesses:
    def __init__(self, places: Places, analysis: Analysis, views: Collection[Root]) -> None:
        self._places, self._analysis, self._views = places, analysis, views
        self._families: dict[object, Family] = {}
        self._epoch = self._count = 0
        self._rows: dict[int, Poly] = {}
        """Any row of a box, by their number."""
        self.of_place: dict[tuple[ir.Expr, Root], Access] = {}
        self._visit(places.kernel.body, ())
        written = {family.root for family in self._families.values() if family.kind.writes}
        self.families = list(self._families.values())
        self.written = written

    def _visit(self, body: ir.Body, loops: tuple[Loop, ...]) -> None:
        for stmt in (stmt for stmt in body if stmt in self._analysis.paths):
            inner = (*loops, self._analysis.loops[stmt]) if isinstance(stmt, ir.Loop) else loops
            has_events = any(map(_is_event, walk.statements([stmt])))
            if isinstance(stmt, ir.Loop):
                self._epoch += has_events
            for address, kind, at in uses_in(stmt):
                if isinstance(address, ir.Op) and address in self._places.found:
                    self._add(stmt, address, kind, at, inner)
            for part in walk.bodies(stmt):
                self._epoch += has_events
                self._visit(part, inner)
            self._epoch += has_events

    def _add(self, stmt: ir.Stmt, address: ir.Op, kind: Kind, at: Position, loops: tuple[Loop, ...]) -> None:
        analysis, algebra, place = self._analysis, self._analysis.algebra, self._places.found[address]
        if not analysis.reaches(address.args[0]):
            return
        offset, chosen, *rows = (analysis.value(arg) for arg in address.args[1:])
        ends = [(index, length - 1) for index, length in zip(rows[::2], rows[1::2], strict=True)]
        if kind.is_box:
            assert isinstance(stmt, ir.Effect)
            offset, ends = self._row_of_box(stmt, kind, offset)
        for root in place.roots:
            goes_there = algebra.is_zero(chosen - self._places.roots.index(root)) if len(place.roots) > 1 else TRUE
            if kind.lanes < WARP:
                is_used = algebra.at_least_zero(-analysis.launch.ops["laneId"] + kind.lanes - 1)
                goes_there = algebra.all([goes_there, is_used])
            if goes_there == FALSE:
                continue
            whole = [(offset, number(root.layout.size - kind.size))] if isinstance(root, ir.Allocation) else []
            margins = (margin for value, last in (*ends, *whole) for margin in (value, last - value))
            # An index that has wrapped below zero is a fault. Only a view reaches below its start.
            has_wrapped = any(atom.kind == "wrap" and atom.low < 0 for atom in offset.atoms)
            from_start = [offset] * (has_wrapped and root not in self._views)
            is_inside = algebra.all(map(algebra.at_least_zero, (*margins, *from_start)))
            self._count += 1
            path = analysis.path(address.args[0])
            access = Access(at, stmt, root, kind, offset, path, goes_there, is_inside, loops, self._count)
            is_element = place.is_element_of_view or kind.is_box
            key = self._epoch, root, kind, offset.key, loops, is_element, kind.doubt and stmt
            family = self._families.setdefault(key, Family(root, kind, loops, is_element, self._epoch))
            family.members.append(access)
            self.of_place[address, root] = access

    def _row_of_box(self, copy: ir.Effect, kind: Kind, start: Poly) -> tuple[Poly, list[tuple[Poly, Poly]]]:
        """The offset of any of its rows, and each coordinate with the greatest that is not dropped."""
        rank, columns = int(copy.options["rank"]), int(copy.options["columns"])
        firsts = -3 * rank - 1, -2 * rank, -rank
        at, shape, strides = ([*map(self._analysis.value, copy.args[first:][:rank])] for first in firsts)
        if (rows := int(copy.options["rows"])) > 1:
            at[int(copy.options["row_axis"])] += self._rows.setdefault(rows, self._analysis.algebra.data(0, rows - 1))
        offset = sum((index * stride for index, stride in zip(at[:-1], strides, strict=False)), at[-1])
        ends = [(index, length - 1) for index, length in zip(at[:-1], shape, strict=False)]
        return start + offset * (kind.size // columns), [*ends, (at[-1] + columns - 1, shape[-1] + columns - 2)]
