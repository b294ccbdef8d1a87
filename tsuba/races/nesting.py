"""Tells which loop an atom belongs to, and which loop lies in which."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tsuba.ranges.loops import Loop
from tsuba.ranges.polynomials import Atom


class Nesting:
    def __init__(self, loops: Iterable[Loop]) -> None:
        """The loops come in the order of the text."""
        self.parents: dict[Loop, Loop | None] = {}
        self._owners: dict[Atom, Loop | None] = {}
        around: list[Loop] = []
        for loop in loops:
            around = [outer for outer in around if loop.round <= outer.newest]
            self.parents[loop] = around[-1] if around else None
            around.append(loop)

    def owner(self, atom: Atom) -> Loop | None:
        """The innermost loop in each of whose rounds it is another value. For a loop's round, that is the loop."""
        if atom not in self._owners:
            around = (loop for loop in self.parents if loop.round <= atom <= loop.newest)
            self._owners[atom] = max(around, key=lambda loop: loop.round, default=None)
        return self._owners[atom]

    def owners(self, atom: Atom) -> Iterator[Loop]:
        """That loop, and then those around it."""
        loop = self.owner(atom)
        while loop:
            yield loop
            loop = self.parents[loop]
