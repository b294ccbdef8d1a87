"""The places where threads wait for each other: barriers of every kind, and the operations of a warp."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any

from tsuba.ir import nodes as ir
from tsuba.races.accesses import WARP
from tsuba.races.replay.arithmetic import UNKNOWN, FaultError
from tsuba.races.replay.memory import Use
from tsuba.races.replay.threads import Clock, Thread

Arrivals = dict[Thread, list[Any]]
"""The threads that have come, with their operands."""
Conclusion = Callable[[ir.Effect, Arrivals], None]


@dataclass
class _Meeting:
    effect: ir.Effect
    conclude: Conclusion
    missing: int
    arrivals: Arrivals = field(default_factory=dict)


@dataclass
class Mbarrier:
    expected: int
    pending: int
    bytes: int = 0
    phases: int = 0
    released: list[Clock] = field(default_factory=lambda: [0, 0])
    """By the phases of each parity."""
    waiting: list[Use] = field(default_factory=list)


@dataclass
class _Named:
    count: int = 0
    released: Clock = 0
    waiting: list[Thread] = field(default_factory=list)


class Meetings:
    def __init__(self, ready: deque[Thread], threads: int) -> None:
        """`threads` is a block's size. A thread that may go on is added to `ready`."""
        self._ready, self._threads = ready, threads
        self._open: dict[object, _Meeting] = {}
        self._of_warps: dict[tuple[int, int], dict[tuple[object, int], _Meeting]] = {}
        self._ended: dict[tuple[int, int], int] = {}
        self._named: dict[tuple[int, int], _Named] = {}

    def in_group(
        self, thread: Thread, key: object, size: int, effect: ir.Effect, args: list[Any], end: Conclusion
    ) -> None:
        meeting = self._open.get(key) or self._open.setdefault(key, _Meeting(effect, end, size))
        if meeting.effect is not effect:
            raise FaultError
        meeting.arrivals[thread] = args
        meeting.missing -= 1
        if not meeting.missing:
            self._conclude(self._open.pop(key))

    def in_warp(self, thread: Thread, mask: Any, effect: ir.Effect, args: list[Any], end: Conclusion) -> None:
        """It waits for the lanes of the mask that have not ended."""
        warp, lane = divmod(thread.rank, WARP)
        if not mask >> lane & 1:
            raise FaultError
        meetings = self._of_warps.setdefault((thread.block, warp), {})
        if (key := (effect.op if effect.op == "syncwarp" else effect, mask)) not in meetings:
            lanes = (1 << min(self._threads - warp * WARP, WARP)) - 1
            meetings[key] = _Meeting(effect, end, mask & lanes & ~self._ended.get((thread.block, warp), 0))
        meetings[key].arrivals[thread] = args
        self._count_in(meetings, key, lane)

    def end(self, thread: Thread) -> None:
        warp, lane = divmod(thread.rank, WARP)
        self._ended[thread.block, warp] = self._ended.get((thread.block, warp), 0) | 1 << lane
        for key in list(meetings := self._of_warps.get((thread.block, warp), {})):
            self._count_in(meetings, key, lane)

    def _count_in(self, meetings: dict[tuple[object, int], _Meeting], key: tuple[object, int], lane: int) -> None:
        meetings[key].missing &= ~(1 << lane)
        if not meetings[key].missing:
            self._conclude(meetings.pop(key))

    def _conclude(self, meeting: _Meeting) -> None:
        meeting.conclude(meeting.effect, meeting.arrivals)
        self._ready.extend(meeting.arrivals)

    def at_named(self, thread: Thread, name: int, size: int, *, waits: bool) -> None:
        barrier = self._named.setdefault((thread.block, name), _Named())
        barrier.count += 1
        barrier.released |= thread.release()
        (barrier.waiting if waits else self._ready).append(thread)
        if barrier.count >= size:
            self._wake(self._named.pop((thread.block, name)).waiting, barrier.released)

    def at_mbarrier(self, barrier: Mbarrier, released: Clock, arrivals: int, bytes: int) -> None:
        """For a thread that arrives and expects some bytes, or a copy that brings them."""
        if arrivals > barrier.pending:
            raise FaultError
        barrier.released[barrier.phases % 2] |= released
        barrier.pending, barrier.bytes = barrier.pending - arrivals, barrier.bytes + bytes
        if not (barrier.pending or barrier.bytes):
            self._wake([use.thread for use in barrier.waiting], barrier.released[barrier.phases % 2])
            barrier.pending, barrier.phases, barrier.waiting = barrier.expected, barrier.phases + 1, []

    def _wake(self, threads: Sequence[Thread], released: Clock) -> None:
        for thread in threads:
            thread.knows |= released
        self._ready.extend(threads)


def synchronize(effect: ir.Effect, arrivals: Arrivals) -> None:
    """A fence on one side of a barrier pairs with another thread's atomic on the other side."""
    knows, fenced, unfenced = (
        reduce(or_, (getattr(thread, clock) for thread in arrivals)) for clock in ("knows", "fenced", "unfenced")
    )
    for thread in arrivals:
        thread.knows, thread.fenced, thread.unfenced = knows, fenced, unfenced
        thread.release()
    if effect.results:
        vote(effect, arrivals)


def vote(effect: ir.Effect, arrivals: Arrivals) -> None:
    ayes = [thread.rank for thread, args in arrivals.items() if args[0] is not UNKNOWN and args[0]]
    result: Any = len(ayes)
    if any(args[0] is UNKNOWN for args in arrivals.values()):
        result = UNKNOWN
    elif effect.op == "ballot":
        result = sum(1 << rank % WARP for rank in ayes)
    elif effect.op != "syncthreadsCount":
        result = len(ayes) == len(arrivals) if effect.op in ("warpAll", "syncthreadsAnd") else bool(ayes)
    for thread in arrivals:
        thread.result = [result]


def elect(_: ir.Effect, arrivals: Arrivals) -> None:
    first = min(thread.rank for thread in arrivals)
    for thread in arrivals:
        thread.result = [int(thread.rank == first)]


def shuffle(effect: ir.Effect, arrivals: Arrivals) -> None:
    values = {thread.rank % WARP: args[0] for thread, args in arrivals.items()}
    for thread, (_, operand, _, width) in arrivals.items():
        lane = thread.rank % WARP
        if operand is UNKNOWN:
            thread.result = [UNKNOWN]
            continue
        place = lane % width
        wanted = {"shfl": operand, "shflUp": place - operand, "shflDown": place + operand}.get(
            effect.op, place ^ operand
        )
        thread.result = [values.get(lane - place + wanted if 0 <= wanted < width else lane, UNKNOWN)]
