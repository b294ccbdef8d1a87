"""Confirms a race in shared memory by running the threads, so that no error of a proof can raise a false alarm."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tsuba.ir import fold
from tsuba.ir import nodes as ir
from tsuba.ir.access import Root
from tsuba.ir.types import Pointer, Scalar, innermost
from tsuba.races.accesses import COMMITS, GROUP_BARRIERS, WAITS, WARP, Access, Kind, is_block_barrier
from tsuba.races.interpreter import FaultError, Interpreter, LostError, Running
from tsuba.races.launches import value_in
from tsuba.races.solver import Model
from tsuba.races.subject import Axis, Subject

Contents = Callable[[int], int]
"""The value of each element of the arrays that the kernel is given."""
CONTENTS: list[Contents] = [lambda index: (index * 37 + 11) % 23 + 1, lambda index: 0]
_MOST_READERS, _WARPGROUP = 4, 128


@dataclass(eq=False)
class _Thread:
    rank: int
    running: Running | None = None
    passed: Counter[int] = field(default_factory=Counter)
    """How many barriers of each size of group."""
    pending: dict[str, list[list[tuple[Access, int]]]] = field(default_factory=dict)
    """Its asynchronous accesses that it has not waited for, in their groups."""


class Use(NamedTuple):
    access: Access
    rank: int
    offset: int
    passed: dict[int, int]


class Replayed(NamedTuple):
    earlier: Use
    later: Use
    block: dict[Axis, int]
    launch: Model


class _RaceError(Exception):
    def __init__(self, earlier: Use, later: Use) -> None:
        self.uses = earlier, later


class Replay:
    """Of some threads of one block. Unless they are all of them, what they load from written memory is unknown."""

    def __init__(self, subject: Subject, groups: dict[ir.Effect, int], launch: Model, contents: Contents) -> None:
        self._subject, self._groups, self._launch, self._contents = subject, groups, launch, contents
        self._cells: dict[tuple[Root, int], tuple[Scalar | None, int, Any]] = {}
        self._unknown: set[Root] = set()
        self._uses: dict[tuple[Root, int], list[Use]] = {}
        self._grain = math.gcd(*(family.kind.size for family in subject.accesses.families)) or 1
        self._sizes = {op: value_in(size, launch) for op, size in subject.launch.ops.items() if "Dim" in op}
        self._thread, self._steps = _Thread(0), 0

    @property
    def threads(self) -> int:
        return math.prod(self._sizes[f"blockDim{axis}"] for axis in "XYZ")

    def race(self, block: dict[str, int], ranks: Iterable[int], steps: int) -> tuple[Use, Use] | None:
        """`block` has the values of `blockIdxX` and its kin."""
        threads, self._steps = [self._start(block, rank) for rank in ranks], steps
        if len(threads) < self.threads:
            self._lose_track()
        try:
            while threads:
                threads = self._run_to_barrier(threads)
                self._uses.clear()
                for self._thread in threads:
                    for access, offset in (use for queue in self._thread.pending.values() for g in queue for use in g):
                        self._record(access, offset)
        except _RaceError as race:
            return race.uses
        except FaultError:
            pass
        return None

    def _start(self, block: dict[str, int], rank: int) -> _Thread:
        subject, sizes = self._subject, self._sizes
        rest, x = divmod(rank, sizes["blockDimX"])
        z, y = divmod(rest, sizes["blockDimY"])
        indices = {"threadIdxX": x, "threadIdxY": y, "threadIdxZ": z, "laneId": rank % WARP, "warpId": rank // WARP}
        indices |= {"warpgroupId": rank // _WARPGROUP, **sizes, **block}
        variables: dict[ir.Var, Any] = {}
        for var, position in subject.launch.positions.items():
            if (value := subject.launch.argument(position)) is None:
                variables[var] = 1.0 if not subject.launch.unfollowed else None
            else:
                known = value_in(value, self._launch)
                variables[var] = known if isinstance(var.type, Scalar) else bool(known)
            if var in subject.kernel.lengths:
                variables[subject.kernel.lengths[var]] = value_in(subject.launch.length(position), self._launch)
        return _Thread(rank, Interpreter(self, variables, indices).run(subject.kernel.body))

    def _run_to_barrier(self, threads: list[_Thread]) -> list[_Thread]:
        """Gives those that get to one of the block's."""
        arrived: list[_Thread] = []
        while threads:
            stops = [(thread, self._advance(thread)) for thread in threads]
            arrived += [thread for thread, stop in stops if stop and is_block_barrier(stop)]
            threads = [thread for thread, stop in stops if stop and not is_block_barrier(stop)]
        return arrived

    def _advance(self, thread: _Thread) -> ir.Effect | None:
        """Up to its next barrier of any kind."""
        self._thread = thread
        try:
            for effect in thread.running or ():
                if effect.op in GROUP_BARRIERS:
                    if effect not in self._groups:
                        raise LostError
                    thread.passed[self._groups[effect]] += 1
                    if self._groups[effect] > WARP:
                        self._lose_track()  # Its warps may get here in different turns.
                if effect.op in GROUP_BARRIERS or is_block_barrier(effect):
                    return effect
                if effect.op in COMMITS:
                    thread.pending.setdefault(COMMITS[effect.op], [[]]).append([])
                elif effect.op in WAITS:
                    del thread.pending.get(WAITS[effect.op], [])[: -1 - int(effect.options["pending"])]
        except LostError:
            self._lose_track()
        return None

    def _lose_track(self) -> None:
        self._unknown |= self._subject.accesses.written

    # The interpreter's memory

    def spend(self) -> None:
        self._steps -= 1
        if self._steps < 0:
            raise FaultError

    def miss(self, place: ir.Expr) -> None:
        self._unknown.update(self._subject.places.found[place].roots)

    def use(self, place: ir.Op, numbers: list[Any], kind: Kind, of: Scalar | None, value: Any) -> Any:
        _, offset, number, *rows = numbers
        if self._thread.rank % WARP >= kind.lanes:
            return None
        if None in numbers or kind.doubt:
            return self.miss(place) if kind.writes else None
        root = self._subject.places.roots[number]
        end = root.layout.size if isinstance(root, ir.Allocation) else math.inf
        is_inside = all(0 <= index < length for index, length in zip(rows[::2], rows[1::2], strict=True))
        if number < 0 or not is_inside or (isinstance(root, ir.Allocation) and not 0 <= offset <= end - kind.size):
            raise FaultError
        if isinstance(root, ir.Allocation):
            access = self._subject.accesses.of_place[place, root]
            self._record(access, offset)
            if kind.queue:
                self._thread.pending.setdefault(kind.queue, [[]])[-1].append((access, offset))
        cells = [(root, start) for start in range(offset, offset + kind.size, self._grain)]
        if kind.writes:
            self._cells |= dict.fromkeys(cells, (of, offset, value))
        if kind.writes or of is None or root in self._unknown:
            return None
        held = {self._cells.get(cell) for cell in cells}
        if held == {None} and isinstance(root, ir.Var) and _holds(root, of):
            return fold.convert(self._contents(offset // of.size), of)
        cell = held.pop()
        return cell[2] if cell and not held and cell[:2] == (of, offset) else None

    def _record(self, access: Access, offset: int) -> None:
        use = Use(access, self._thread.rank, offset, dict(self._thread.passed))
        for start in range(offset, offset + access.kind.size, self._grain):
            known = self._uses.setdefault((access.root, start), [])
            if earlier := next((other for other in known if self._races(other, use)), None):
                raise _RaceError(earlier, use)
            alike = [other for other in known if _manner(other.access) == _manner(access)]
            stale = [other for other in alike if other.rank == use.rank] or alike[_MOST_READERS - 1 :]
            known[:] = [*(other for other in known if not any(other is each for each in stale)), use]

    def _races(self, one: Use, other: Use) -> bool:
        mine, theirs = one.access.kind, other.access.kind
        if one.rank == other.rank or not (mine.writes or theirs.writes) or (mine.scope and theirs.scope):
            return False
        sizes = (size for size in {*one.passed, *other.passed} if one.rank // size == other.rank // size)
        if any(one.passed.get(size, 0) != other.passed.get(size, 0) for size in sizes):
            return False
        return not all(self._subject.is_data(use.access.offset) for use in (one, other))


def _manner(access: Access) -> tuple[bool, bool]:
    return access.kind.writes, bool(access.kind.scope)


def _holds(argument: ir.Var, of: Scalar) -> bool:
    return isinstance(argument.type, Pointer) and innermost(argument.type.element) is of and not of.is_opaque
