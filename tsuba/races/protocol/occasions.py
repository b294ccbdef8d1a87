"""Says when a thread runs a statement, in terms that the threads of a cluster share, so that two can be compared."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.races.accesses import is_writable
from tsuba.races.orbits import conjuncts, tests_on
from tsuba.races.order import Frame
from tsuba.races.subject import Subject
from tsuba.races.threads import Common, Thread
from tsuba.ranges.loops import LARGEST_COUNT, Loop
from tsuba.ranges.polynomials import FALSE, TRUE, Atom, Limit, Poly, number


class Occasion(NamedTuple):
    """A thread runs the statement in those rounds of the loops around it for which all of this holds."""

    conditions: tuple[Poly, ...]
    go_on: tuple[tuple[Poly, ...], ...]
    """For each loop, outermost first: what must have held in every earlier round."""


class Occasions:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self._names: dict[object, Poly] = {}

    def name(self, key: object, low: Limit, high: Limit) -> Poly:
        """One unknown for all threads."""
        if key not in self._names:
            self._names[key] = self.subject.algebra.data(low, high)
        return self._names[key]

    @cached_property
    def _inside(self) -> dict[Loop, set[ir.Stmt]]:
        return {loop: set(walk.statements([stmt])) for stmt, loop in self.subject.analysis.loops.items()}

    def loops_around(self, stmt: ir.Stmt) -> list[Loop]:
        return [loop for loop, inside in self._inside.items() if stmt in inside]

    @cached_property
    def blocks(self) -> list[dict[Atom, Poly]]:
        """The indices of a cluster's blocks, by their ranks."""
        sizes = self.subject.kernel.cluster or (1, 1, 1)
        atoms = [self.subject.launch.ops[f"blockIdx{axis}"].atom for axis in "XYZ"]
        return [
            {
                atom: self.name(atom, 0, atom.high // size) * size + rest
                for atom, size, rest in zip(atoms, sizes, place[::-1], strict=True)
                if atom
            }
            for place in product(*map(range, sizes[::-1]))
        ]

    def of(self, stmt: ir.Stmt, block: int, indices: Mapping[Atom, int]) -> Occasion | None:
        """For the thread with these indices, in the block of this rank. None if it never runs the statement."""
        loops = self.loops_around(stmt)
        thread = _Comparable(self, loops, self.blocks[block] | {atom: number(at) for atom, at in indices.items()})

        def own(tests: Iterable[Poly]) -> tuple[Poly, ...]:
            return tuple(part for test in tests for part in conjuncts(thread.value(test)) if part != TRUE)

        def go_on(loop: Loop) -> list[Poly]:
            if not loop.has_other_exits:
                return [loop.test]
            return tests_on(loop.again, loop.entry) if loop.again else [FALSE]

        conditions = own(tests_on(self.subject.analysis.paths[stmt]))
        return None if FALSE in conditions else Occasion(conditions, tuple(own(go_on(loop)) for loop in loops))

    def implies(self, one: Occasion, other: Occasion) -> bool:
        """Whether the other comes about in all the rounds in which the one does."""
        if len(one.go_on) != len(other.go_on):
            return False
        return all(map(self._follow, (one.conditions, *one.go_on), (other.conditions, *other.go_on)))

    def _follow(self, premises: Sequence[Poly], claims: Sequence[Poly]) -> bool:
        subject = self.subject
        fails = subject.algebra.negation(subject.algebra.all(claim for claim in claims if claim not in premises))
        return subject.solver.rules_out([fails, *premises, *subject.expected])


class _Comparable(Thread):
    """It calls a loop's round by its depth, and what it loads from constant memory by its address."""

    def __init__(self, occasions: Occasions, loops: list[Loop], indices: dict[Atom, Poly]) -> None:
        super().__init__(Common(occasions.subject, None), loops)
        self._occasions = occasions
        self._named = indices | {
            loop.round: occasions.name(("round", depth), 0, LARGEST_COUNT) for depth, loop in enumerate(loops)
        }

    def _unknown(self, atom: Atom, frame: Frame) -> Poly:
        if atom in self._named:
            return self._named[atom]
        analysis = self.subject.analysis
        if isinstance(load := analysis.sources.get(atom), ir.Load) and load.address in self.subject.places.found:
            roots = self.subject.places.found[load.address].roots
            if len(roots) == 1 and not is_writable(roots[0]):
                offset = self.value(analysis.value(walk.operands(load.address)[1]))
                return self._occasions.name((roots[0], offset, load.type), atom.low, atom.high)
        return super()._unknown(atom, frame)
