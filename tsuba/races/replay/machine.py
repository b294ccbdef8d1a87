"""Runs the threads of some blocks in turn, and carries out their accesses and intrinsics."""

from __future__ import annotations

import math
import operator
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import count
from typing import Any

from tsuba.intrinsics import INTRINSICS
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.access import Root
from tsuba.ir.tensor_maps import CHUNK_BYTES
from tsuba.ir.types import Scalar
from tsuba.races.accesses import COMMITS, WAITS, WARP, Access, uses_in
from tsuba.races.places import Places
from tsuba.races.replay import meetings
from tsuba.races.replay.arithmetic import UNKNOWN, FaultError, LostError, convert
from tsuba.races.replay.meetings import Arrivals, Conclusion, Mbarrier, Meetings
from tsuba.races.replay.memory import Findings, Memory, Use
from tsuba.races.replay.threads import Clock, Thread
from tsuba.races.replay.tiles import chunks_of_product, is_inside_tensor
from tsuba.races.replay.translation import SHUFFLES, orders

COPIES = ("tmaLoad", "bulkLoad")
WARPGROUP, _MATRIX_ROWS = 128, 8
_EVERY_LANE, _CELLS_FOR_A_STEP, _LONGEST_TURN = (1 << WARP) - 1, 3, 400
_UPDATES: dict[str, Callable[..., Any]] = {
    "atomicAdd": operator.add, "atomicMin": min, "atomicMax": max, "atomicAnd": operator.and_, "atomicOr": operator.or_,
    "atomicXor": operator.xor, "atomicCAS": lambda old, expected, value: value if old == expected else old,
}  # fmt: skip
_IN_A_WARP: dict[str, Conclusion] = {"syncwarp": meetings.synchronize, "electOne": meetings.elect}
_Place = tuple[ir.Expr, Any, Any]
"""The expression, the number of its array, and the offset."""
Arrays = Mapping[tuple[int, Root], tuple[Memory, int]]
"""For each block, each array's memory and where it starts in that."""


class Machine:
    def __init__(
        self,
        places: Places,
        accesses: Mapping[tuple[ir.Expr, Root], Access],
        arrays: Arrays,
        findings: Findings,
        threads: int,
        work: int,
    ) -> None:
        """`threads` is a block's size. The blocks of a cluster are numbered in a row."""
        self.is_hasty = False
        """A thread goes on past an mbarrier if it can, so one role gets as far ahead of another as it may."""
        self._places, self._accesses, self._arrays, self._findings = places, accesses, arrays, findings
        self._threads, self._cluster, self.work = threads, math.prod(places.kernel.cluster or ()), work
        self.numbers = count()
        self._ready: deque[Thread] = deque()
        self._meetings = Meetings(self._ready, threads)
        self._mbarriers: dict[tuple[Memory, int], Mbarrier] = {}
        self._new_barriers: Clock = 0
        self._visits: dict[tuple[int, int], Use] = {}
        """By copies and by threads of other blocks: for the block and the number of each."""
        self._changes: dict[ir.Stmt, list[ir.Expr] | None] = {}
        self._thread: Thread | None = None
        self._end_of_turn = 0

    def run(self, threads: Sequence[Thread]) -> None:
        """A thread that is lost or faults just stays where it is, so all that happens could happen on a device."""
        ready, is_whole, left = self._ready, True, len(threads)
        ready.extend(threads)
        while ready and self.work > 0:
            self._thread = thread = ready.popleft()
            self.work -= 1
            self._end_of_turn = self.work - _LONGEST_TURN
            try:
                next(thread.running)
            except StopIteration:
                self._meetings.end(thread)
                left -= 1
            except LostError:
                self._findings.has_met_unknown, is_whole = True, False
            except FaultError:
                self._findings.has_faulted, is_whole = True, False
        if is_whole and not ready:
            self._findings.is_whole = True
            self._findings.stuck = [barrier.waiting[0] for barrier in self._mbarriers.values() if barrier.waiting]
        if not left:
            known = dict.fromkeys((thread.block for thread in threads), 0)
            for thread in threads:
                known[thread.block] |= thread.knows
            unseen = (use for (block, number), use in self._visits.items() if not known[block] >> number & 1)
            self._findings.too_late = next(unseen, None)

    # What the translated code calls

    def goes_round(self) -> bool:
        """Whether it is another thread's turn, so that a long loop does not use up all the work."""
        self.work -= 1
        return self.work < self._end_of_turn and self._thread is not None and self._pause(self._thread)

    def _pause(self, thread: Thread) -> bool:
        self._ready.append(thread)
        return True

    def unsure(self) -> Any:
        self._findings.has_met_unknown = True
        return UNKNOWN

    def pass_over(self, thread: Thread, stmt: ir.Stmt, meets_warp: bool) -> None:
        """For a statement of which it is not known which way it goes."""
        if stmt not in self._changes:
            self._changes[stmt] = None if meets_warp else _addresses_written(stmt)
        if (addresses := self._changes[stmt]) is None:
            raise LostError
        self.unsure()
        for address in addresses:
            if address in self._places.found:
                self._miss(address)
            else:
                thread.forget()

    def _miss(self, place: ir.Expr) -> None:
        roots = self._places.found[place].roots
        for (_, root), (memory, _) in self._arrays.items():
            memory.is_unknown |= root in roots

    def load(self, thread: Thread, place: ir.Expr, number: Any, offset: Any, of: Scalar | None) -> Any:
        if (found := self._find(thread.block, place, number, offset)) is None:
            return UNKNOWN
        access, memory, cells = found
        memory.use(thread, thread.stretch, access, cells)
        self.work -= len(cells)
        return memory.get(cells, of) if of else UNKNOWN

    def store(self, thread: Thread, place: ir.Expr, number: Any, offset: Any, of: Scalar | None, value: Any) -> None:
        if (found := self._find(thread.block, place, number, offset)) is None:
            return self._miss(place)
        access, memory, cells = found
        memory.use(thread, thread.stretch, access, cells)
        self.work -= len(cells)
        return memory.put(cells, of, value)

    def _find(self, block: int, place: ir.Expr, number: Any, offset: Any) -> tuple[Access, Memory, range] | None:
        if number is UNKNOWN or offset is UNKNOWN:
            self.unsure()
            return None
        if number < 0 or offset < 0:
            raise FaultError
        root = self._places.roots[number]
        if (access := self._accesses.get((place, root))) is None:
            raise LostError
        memory, start = self._arrays[block, root]
        return access, memory, memory.cells(start + offset, access.kind.size)

    def _reach(self, block: int, place: _Place) -> tuple[Access, Memory, range]:
        """For an operation that cannot be left out."""
        if (found := self._find(block, *place)) is None:
            raise LostError
        return found

    def perform(self, thread: Thread, effect: ir.Effect, args: list[Any]) -> bool:
        """Gives whether the thread must stop until it is ready again."""
        op, self.work = effect.op, self.work - 2
        thread.result = [UNKNOWN] * len(effect.results)
        if "order" in effect.options:
            return self._atomic(thread, effect, args)
        if op.startswith("mbarrier"):
            return self._mbarrier(thread, effect, args)
        if op.startswith("namedBarrier"):
            self._meetings.at_named(thread, _known(args[0]), args[1], waits=op == "namedBarrierSync")
        elif op == "declared":
            raise LostError
        elif INTRINSICS[op].effect in ("barrier", "warp") and op not in ("ldmatrix", "stmatrix"):
            self._meet(thread, effect, args)
        else:
            self._act_alone(thread, effect, args)
            return False
        return True

    def _meet(self, thread: Thread, effect: ir.Effect, args: list[Any]) -> None:
        op, join = effect.op, partial(self._meetings.in_group, thread)
        if op.startswith("clusterSync"):
            end = meetings.synchronize if op == "clusterSync" else self._see_new_barriers
            join(("cluster", thread.block // self._cluster), self._threads * self._cluster, effect, args, end)
        elif op.startswith("syncthreads"):
            join(thread.block, self._threads, effect, args, meetings.synchronize)
        elif op == "wgmma":
            join((thread.block, thread.rank // WARPGROUP), WARPGROUP, effect, args, self._multiply)
        elif op in SHUFFLES:
            self._meetings.in_warp(thread, args[2], effect, args, meetings.shuffle)
        else:
            mask = args[-1] if args else _EVERY_LANE
            self._meetings.in_warp(thread, mask, effect, args, _IN_A_WARP.get(op, meetings.vote))

    def _act_alone(self, thread: Thread, effect: ir.Effect, args: list[Any]) -> None:
        op = effect.op
        if op in COMMITS:
            thread.commit(COMMITS[op])
        elif op in WAITS:
            thread.wait(WAITS[op], int(effect.options["pending"]))
        elif op.startswith("threadfence"):
            thread.fence()
        elif op in COPIES:
            self._deliver(thread, effect, args)
        elif op in ("cpAsync", "tmaStore"):
            if op == "tmaStore":
                self._miss(effect.args[effect.touches[1].operand])
            if op == "cpAsync" or is_inside_tensor(effect, args):
                thread.enqueue(op, self._start(thread, thread.block, args[0])[0])
        elif effect.args[0] not in self._places.found:
            return
        elif op in ("loadVec", "storeVec", "clusterLoad", "clusterStore"):
            is_remote = op.startswith("cluster")
            block = self._in_cluster(thread, args[1]) if is_remote else thread.block
            self._move_elements(thread, effect, block, args[0], args[1 + is_remote :])
        elif op.endswith("matrix") and thread.rank % WARP >= _MATRIX_ROWS * int(effect.options["count"]):
            return
        elif effect.touches[0].writes:
            self._scribble(thread, args[0])
        else:
            place, number, offset = args[0]
            self.load(thread, place, number, offset, None)

    def _scribble(self, thread: Thread, place: _Place) -> None:
        self.store(thread, *place, None, UNKNOWN)

    def _move_elements(self, thread: Thread, effect: ir.Effect, block: int, place: _Place, values: list[Any]) -> None:
        if (found := self._find(block, *place)) is None:
            return self._miss(place[0]) if values else None
        access, memory, cells = found
        memory.use(thread, thread.stretch, access, cells)
        if block != thread.block:
            self._visits[block, thread.stretch] = Use(access, thread, cells.start)
        self.work -= 3 * len(cells)
        of = effect.args[-1].type if values else effect.results[0].type
        assert isinstance(of, Scalar)
        parts = [memory.cells(start, of.size) for start in range(cells.start, cells.stop, of.size)]
        for part, value in zip(parts, values, strict=False):
            memory.put(part, of, value)
        thread.result = [] if values else [memory.get(part, of) for part in parts]
        return None

    def _in_cluster(self, thread: Thread, rank: Any) -> int:
        if not rank < self._cluster:
            raise FaultError
        return int(thread.block - thread.block % self._cluster + rank)

    def _atomic(self, thread: Thread, effect: ir.Effect, args: list[Any]) -> bool:
        """Every scope is taken to be wide enough, which can only hide a race."""
        access, memory, cells = self._reach(thread.block, args[0])
        op, order, at, of = effect.op, effect.options["order"], cells.start, ir.pointer_of(effect.args[0]).element
        assert isinstance(of, Scalar)
        old, number = memory.get(cells, of), next(self.numbers)
        if op != "atomicStore":
            thread.result = [old]
            thread.unfenced |= memory.released.get(at, 0)
            thread.knows |= memory.updated.get(at, 0)
            if order in ("acquire", "acq_rel"):
                thread.knows |= memory.released.get(at, 0)
        memory.use(thread, number, access, cells)
        thread.knows |= 1 << number
        if op != "atomicLoad":
            passed_on = thread.release() if order in ("release", "acq_rel") else 0
            memory.released[at] = memory.released.get(at, 0) | thread.fenced | passed_on
            memory.updated[at] = memory.updated.get(at, 0) | 1 << number
            new = args[1] if access.kind.size == of.size else UNKNOWN
            if op in _UPDATES:
                is_known = all(value is not UNKNOWN and value == value for value in (old, *args[1:]))
                new = convert(_UPDATES[op](old, *args[1:]), of) if is_known else UNKNOWN
            memory.put(cells, of, new)
        return self._pause(thread)

    # Asynchronous operations

    def _start(self, thread: Thread, block: int, place: _Place) -> tuple[int, int]:
        """Makes the access at once, under a number that no thread knows yet. Gives that, and the size."""
        access, memory, cells = self._reach(block, place)
        memory.use(thread, number := next(self.numbers), access, cells)
        if access.kind.writes:
            memory.put(cells, None, UNKNOWN)
        if access.kind.op in COPIES:
            self._visits[block, number] = Use(access, thread, cells.start)
        self.work -= len(cells) // _CELLS_FOR_A_STEP
        return number, access.kind.size

    def _deliver(self, thread: Thread, effect: ir.Effect, args: list[Any]) -> None:
        blocks = [thread.block]
        if effect.options.get("multicast"):
            blocks = [
                self._in_cluster(thread, rank) for rank in range(_known(args[2]).bit_length()) if args[2] >> rank & 1
            ]
        for block in blocks:
            _, barrier = self._look_at(thread, block, args[1 if effect.op == "tmaLoad" else 2])
            number, size = self._start(thread, block, args[0])
            self._meetings.at_mbarrier(barrier, thread.release() | 1 << number, 0, -size)

    def _multiply(self, effect: ir.Effect, arrivals: Arrivals) -> None:
        number = next(self.numbers)
        for thread, args in arrivals.items():
            thread.enqueue("wgmma", number)
            for operand, touch in zip("ba", effect.touches[1:] if thread.rank % WARP == 0 else (), strict=False):
                if found := self._find(thread.block, *args[touch.operand]):
                    access, memory, tile = found
                    chunks = chunks_of_product(effect, operand, tile.start, thread.rank % WARPGROUP // WARP)
                    memory.use(
                        thread, number, access, (cell for at in chunks for cell in memory.cells(at, CHUNK_BYTES))
                    )
                    self.work -= len(chunks) * CHUNK_BYTES // tile.step // _CELLS_FOR_A_STEP

    def _look_at(self, thread: Thread, block: int, place: _Place) -> tuple[Use, Mbarrier]:
        access, memory, cells = self._reach(block, place)
        memory.use(thread, thread.stretch, access, cells)
        if (barrier := self._mbarriers.get((memory, cells.start))) is None:
            raise LostError
        return Use(access, thread, cells.start), barrier

    def _mbarrier(self, thread: Thread, effect: ir.Effect, args: list[Any]) -> bool:
        op = effect.op
        if op == "mbarrierInit":
            _, memory, cells = self._reach(thread.block, args[0])
            self._mbarriers[memory, cells.start] = Mbarrier(_known(args[1]), args[1])
            self._scribble(thread, args[0])
            self._new_barriers |= thread.release()
            return False
        block = self._in_cluster(thread, args[2]) if effect.options.get("remote") else thread.block
        use, barrier = self._look_at(thread, block, args[0])
        if op == "mbarrierArrive":
            if block != thread.block:
                self._visits[block, thread.stretch] = use
            self._meetings.at_mbarrier(barrier, thread.release(), 1, _known(args[1]))
            return not self.is_hasty and self._pause(thread)
        is_open = barrier.phases % 2 != _known(args[1])
        thread.result = [int(is_open)]
        if is_open:
            thread.knows |= barrier.released[args[1]]
        elif op == "mbarrierWait":
            barrier.waiting.append(use)
            return True
        return not (is_open and self.is_hasty) and self._pause(thread)

    def _see_new_barriers(self, _: ir.Effect, arrivals: Arrivals) -> None:
        """A barrier that orders no other memory still keeps every block alive until all threads have come."""
        for thread in arrivals:
            thread.knows |= self._new_barriers
        self._visits = {key: use for key, use in self._visits.items() if use.access.kind.op in COPIES}


def _known(value: Any) -> int:
    if value is UNKNOWN:
        raise LostError
    return int(value)


def _addresses_written(stmt: ir.Stmt) -> list[ir.Expr] | None:
    """None if the thread may leave it by a jump, or other threads may depend on it."""
    inner = list(walk.statements([stmt]))
    labels = {getattr(each, "label", None) for each in inner if walk.bodies(each)} - {None}
    for each in inner:
        if isinstance(each, ir.Break | ir.Continue | ir.Return) and getattr(each, "label", None) not in labels:
            return None
        if isinstance(each, ir.Effect) and orders(each):
            return None
    return [address for each in inner for address, kind, _ in uses_in(each) if kind.writes]
