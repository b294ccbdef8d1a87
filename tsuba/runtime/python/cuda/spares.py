"""Keeps the memory of routines' results for later ones, as the driver is slow to allocate, and waits to free.

An allocation remembers the work that has used it. So its next owner waits for that work as any later writer would.
"""

from __future__ import annotations

from collections.abc import Callable

from tsuba.runtime.python.cuda.ordering import TrackedAllocation
from tsuba.runtime.python.cuda.streams import is_capturing


class Spares:
    """It takes no lock, because a finaliser may run inside any of its methods."""

    def __init__(self, most_bytes: int, allocate: Callable[[int], TrackedAllocation]) -> None:
        self._most_bytes, self._allocate = most_bytes, allocate
        self._blocks: dict[int, list[TrackedAllocation]] = {}
        self._bytes = 0
        self.lent: set[TrackedAllocation] = set()
        """If only its loan held a block, the collector of cycles would free it even as the loan gave it back."""

    def lend(self, nbytes: int, stream: int) -> TrackedAllocation:
        """For work that is about to be queued on the stream."""
        if not (stream and is_capturing(stream)):  # A graph could not wait for the last owner's work.
            try:
                block = self._blocks[nbytes].pop()
            except LookupError:
                pass
            else:
                self._bytes -= nbytes
                return _Loan(self, block, nbytes)
        return _Loan(self, self._allocate(nbytes), nbytes)

    def keep(self, block: TrackedAllocation, nbytes: int) -> None:
        if nbytes <= self._most_bytes:
            if self._bytes + nbytes > self._most_bytes:
                self.empty()
            self._bytes += nbytes
            self._blocks.setdefault(nbytes, []).append(block)

    def empty(self) -> None:
        self._blocks, self._bytes = {}, 0


class _Loan(TrackedAllocation):
    def __init__(self, spares: Spares, block: TrackedAllocation, nbytes: int) -> None:
        self.address, self.gpu, self.uses, self.settled = block.address, block.gpu, block.uses, block.settled
        self._terms = spares, block, nbytes
        spares.lent.add(block)

    def __del__(self) -> None:
        spares, block, nbytes = self._terms
        spares.lent.remove(block)
        # Nothing orders later work after that of another library, or of a stream that the caller has named.
        if not self.is_shared and self.uses is block.uses and not [use for use in self.uses if use.is_named]:
            block.settled = self.settled
            spares.keep(block, nbytes)
