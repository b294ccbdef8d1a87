"""A running thread: what it knows to have happened, and its own arrays.

Each stretch of a thread between two releases has a number, and so has each asynchronous operation. A *clock* is a set
of those, as the bits of an integer. An access comes before what a thread does next if its number is in its clock.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from tsuba.ir import fold
from tsuba.ir import nodes as ir
from tsuba.ir.types import Scalar, innermost
from tsuba.races.replay.arithmetic import UNKNOWN, FaultError

Clock = int
Triple = tuple[int, int, int]


class Thread:
    def __init__(self, rank: int, index: Triple, block: int, block_index: Triple, numbers: Iterator[int]) -> None:
        """`block` is its block's place among those that run."""
        self.rank, self.index, self.block, self.block_index = rank, index, block, block_index
        self._numbers = numbers
        self.stretch = next(numbers)
        self.knows: Clock = 1 << self.stretch
        self.fenced: Clock = 0
        """What it knew at its last fence, which a relaxed write passes on."""
        self.unfenced: Clock = 0
        """What its relaxed reads have seen, which its next fence acquires."""
        self.groups: dict[str, list[Clock]] = {}
        """Its asynchronous operations that it has not waited for. The last group is not committed."""
        self.result: Any = None
        """Of the operation at which it has stopped."""
        self.running: Iterator[None] = iter(())
        self._arrays: dict[ir.Allocation, dict[int, tuple[Scalar, Any]]] = {}
        self._zeroed: set[ir.Allocation] = set()

    def release(self) -> Clock:
        known, self.stretch = self.knows, next(self._numbers)
        self.knows |= 1 << self.stretch
        return known

    def fence(self) -> None:
        self.knows |= self.unfenced
        self.fenced = self.release()

    def enqueue(self, queue: str, number: int) -> None:
        self.groups.setdefault(queue, [0])[-1] |= 1 << number

    def commit(self, queue: str) -> None:
        self.groups.setdefault(queue, [0]).append(0)

    def wait(self, queue: str, pending: int) -> None:
        groups = self.groups.get(queue, [])
        while len(groups) > pending + 1:
            self.knows |= groups.pop(0)

    # Local arrays and tables

    def declare(self, array: ir.Allocation, is_zeroed: bool) -> None:
        self._arrays[array] = {}
        (self._zeroed.add if is_zeroed else self._zeroed.discard)(array)

    def forget(self, at: Any = UNKNOWN) -> None:
        """After a write of something unknown to this array, or to any."""
        for array in list(self._arrays) if at is UNKNOWN else [at.array]:
            self.declare(array, False)

    def load(self, at: Any, of: Scalar) -> Any:
        if not _holds(at, of):
            return UNKNOWN
        if at.array.space == "table":
            return at.array.contents[at.offset // of.size] if innermost(at.array.layout) is of else UNKNOWN
        if (held := self._arrays.get(at.array, {}).get(at.offset)) is None:
            return fold.convert(0, of) if at.array in self._zeroed and not of.is_opaque else UNKNOWN
        return held[1] if held[0] is of else UNKNOWN

    def store(self, at: Any, of: Scalar, value: Any) -> None:
        if _holds(at, of):
            self._arrays.setdefault(at.array, {})[at.offset] = of, value
        else:
            self.forget(at)


class LocalAddress(NamedTuple):
    array: ir.Allocation
    offset: int


def moved(at: Any, index: Any, size: int, length: int | None) -> Any:
    """By some elements, in a row of this length."""
    if at is UNKNOWN or index is UNKNOWN or not at:
        return UNKNOWN
    if length is not None and not 0 <= index < length:
        raise FaultError
    return LocalAddress(at.array, at.offset + index * size)


def _holds(at: Any, of: Scalar) -> bool:
    if at is UNKNOWN:
        return False
    if not at or not 0 <= at.offset < at.array.layout.size:
        raise FaultError
    element = innermost(at.array.layout)
    return element is of or not isinstance(element, Scalar)
