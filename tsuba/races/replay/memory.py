"""An array of a replay: what it holds, and who has used each part of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tsuba.ir.types import Scalar
from tsuba.races.accesses import Access
from tsuba.races.replay.arithmetic import UNKNOWN, FaultError, convert
from tsuba.races.replay.threads import Clock, Thread

Contents = Callable[[int, bool], int | float]
"""The value of each element of an array when the launch starts, from its index and whether it is a float."""
_Use = tuple[int, Access, Thread, int]
"""The number of its stretch or operation, and so on as in `Use`."""


class Use(NamedTuple):
    access: Access
    thread: Thread
    offset: int


class Race(NamedTuple):
    earlier: Use
    later: Use
    is_too_early: bool
    """The earlier one read what nobody had written yet."""


@dataclass
class Findings:
    counts: Callable[[Access, Access], bool]
    """Whether a race of these two is of interest."""
    race: Race | None = None
    unwritten: Use | None = None
    stuck: list[Use] = field(default_factory=list)
    """The waits for mbarriers that never opened."""
    too_late: Use | None = None
    """A copy, or another block's thread, that may get to a block's shared memory when the block has ended."""
    has_faulted: bool = False
    is_whole: bool = False
    """Every thread has gone as far as it can."""
    has_met_unknown: bool = False
    """Some thread did not know which way to go or where to write, so chosen contents could show more."""
    made: set[Access] = field(default_factory=set)
    """The writes that happened."""


class Memory:
    def __init__(self, findings: Findings, grain: int, size: int | None, contents: Contents | None = None) -> None:
        """Every access covers whole cells of `grain` bytes. Global memory has no size, and may have contents."""
        self._findings, self._grain, self._size, self._contents = findings, grain, size, contents
        self._writes: dict[int, _Use] = {}
        self._reads: dict[int, list[_Use]] = {}
        self._atomics: dict[int, list[_Use]] = {}
        self._values: dict[int, tuple[Scalar | None, int, Any]] = {}
        self.is_unknown = False
        """Anything may have been written anywhere in it."""
        self.released: dict[int, Clock] = {}
        self.updated: dict[int, Clock] = {}
        """For each address, what its atomic writes pass on, and those writes themselves."""

    def cells(self, offset: int, size: int) -> range:
        if offset < 0 or offset % self._grain or (self._size is not None and offset + size > self._size):
            raise FaultError
        return range(offset, offset + size, self._grain)

    def use(self, thread: Thread, number: int, access: Access, cells: Iterable[int]) -> None:
        knows, kind, writes, reads, atomics = thread.knows, access.kind, self._writes, self._reads, self._atomics
        for cell in cells:
            use = number, access, thread, cell
            if (write := writes.get(cell)) is not None and not knows >> write[0] & 1:
                self._race(write, use)
            if write is None and self._size is not None and cell not in self._values and _looks(access):
                self._read_unwritten(use)
            if kind.writes and cell in reads:
                self._follow(reads.pop(cell), use)
            if kind.scope:
                atomics.setdefault(cell, []).append(use)
            elif kind.writes:
                self._follow(atomics.pop(cell, ()), use)
                writes[cell] = use
            else:
                if cell in atomics:
                    # Leaving an access out can only hide a race, and it keeps the work linear.
                    self._follow((each for each in atomics.pop(cell) if each[1].kind.writes), use)
                reads.setdefault(cell, []).append(use)
        if kind.writes:
            self._findings.made.add(access)

    def _follow(self, others: Iterable[_Use], use: _Use) -> None:
        knows = use[2].knows
        for other in others:
            if not knows >> other[0] & 1:
                self._race(other, use)

    def _race(self, earlier: _Use, later: _Use) -> None:
        findings = self._findings
        if findings.race is None and findings.counts(earlier[1], later[1]):
            findings.race = Race(Use(*earlier[1:]), Use(*later[1:]), later[3] not in self._values)

    def _read_unwritten(self, use: _Use) -> None:
        if self._findings.unwritten is None and not self.is_unknown:
            self._findings.unwritten = Use(*use[1:])

    def put(self, cells: range, of: Scalar | None, value: Any) -> None:
        held = of, cells.start, value
        for cell in cells:
            self._values[cell] = held

    def get(self, cells: range, of: Scalar) -> Any:
        held = self._values.get(cells.start)
        if self.is_unknown or (len(cells) > 1 and any(self._values.get(cell) is not held for cell in cells)):
            return UNKNOWN
        if held is None:
            if self._contents is None or of.is_opaque:
                return UNKNOWN
            return convert(self._contents(cells.start // of.size, of.is_float), of)
        return held[2] if held[0] is of and held[1] == cells.start else UNKNOWN


def _looks(access: Access) -> bool:
    kind = access.kind
    return not kind.writes or bool(kind.scope and kind.op not in ("atomicStore", "atomicExch"))
