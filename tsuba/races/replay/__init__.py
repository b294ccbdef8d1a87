"""Runs some blocks of a kernel on given arguments, with true happens-before. What it sees could happen on a device.

translation writes a thread as Python, with the values of arithmetic and the state of threads. machine runs the threads
and carries out their intrinsics, with meetings for those that wait and tiles for those of the tensor cores. memory
finds the races.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any, Literal, NamedTuple

from tsuba.ir import nodes as ir
from tsuba.ir.access import Root
from tsuba.ir.tensor_maps import CHUNK_BYTES
from tsuba.ir.types import MBARRIER, Pointer, Scalar
from tsuba.races.accesses import WARP, Access, Kind
from tsuba.races.data import Choice, Data
from tsuba.races.launches import value_in
from tsuba.races.replay.arithmetic import UNKNOWN
from tsuba.races.replay.machine import WARPGROUP, Arrays, Machine
from tsuba.races.replay.memory import Contents, Findings, Memory, Race, Use
from tsuba.races.replay.threads import Thread, Triple
from tsuba.races.replay.translation import Program, translate
from tsuba.races.solver import Model
from tsuba.races.subject import Subject
from tsuba.ranges.polynomials import TRUE, ZERO

__all__ = ["Findings", "Race", "Replayer", "Run", "Triple", "Use"]

_WORK_FOR_A_KERNEL = 1_000_000
"""Each step takes a microsecond or two."""


class Run(NamedTuple):
    launch: Model
    work: int
    blocks: Sequence[Triple] = ((0, 0, 0),)
    """The rest of their clusters run too."""
    choice: Choice | None = None
    """Without one, all data is unknown, so whatever is found does not depend on it."""
    turns: Literal["fair", "first ahead", "last ahead"] = "fair"
    """Which threads run on as far as they can."""
    starts: Mapping[Root, int] = {}
    """For arguments that lie in one buffer, where each starts."""


class Replayer:
    def __init__(self, subject: Subject, data: Data) -> None:
        self._subject, self._data = subject, data
        self._programs: dict[frozenset[Root], Program | None] = {}
        self._work = _WORK_FOR_A_KERNEL

    def run(self, run: Run, watched: Collection[Root], counts: Callable[[Access, Access], bool]) -> Findings:
        """Makes all accesses to the watched arrays."""
        subject, findings = self._subject, Findings(counts)
        if self._work > 0 and (key := frozenset(watched)) not in self._programs:
            self._programs[key] = translate(subject.places, self._data, key)
        if self._work <= 0 or (program := self._programs[key]) is None:
            return findings
        block, grid = (
            [value_in(subject.launch.ops[f"{name}Dim{axis}"], run.launch) for axis in "XYZ"]
            for name in ("block", "grid")
        )
        blocks, work = _with_clusters(run.blocks, subject.kernel.cluster or (1, 1, 1)), min(run.work, self._work)
        arrays, size = self._arrays(run, program, len(blocks), findings), math.prod(block)
        machine = Machine(subject.places, self._accesses, arrays, findings, size, work)
        threads, given = [], self._arguments(run.launch)
        for number, (block_index, cluster_rank) in enumerate(blocks):
            for rank, (z, y, x) in enumerate(product(*map(range, block[::-1]))):
                threads.append(thread := Thread(rank, (x, y, z), number, block_index, machine.numbers))
                places = x, y, z, *block_index, *block, *grid, rank % WARP, rank // WARP, rank // WARPGROUP
                thread.running = program.start(machine, thread, *given, *places, cluster_rank)
        machine.is_hasty = run.turns != "fair"
        machine.run(threads[::-1] if run.turns == "last ahead" else threads)
        self._work -= work - machine.work
        return findings

    def _arguments(self, launch: Model) -> list[Any]:
        """A pointer's value is whether it is given."""
        facts, kernel = self._subject.launch, self._subject.kernel
        values = (facts.argument(facts.positions[var]) for var in kernel.arguments)
        any_float = UNKNOWN if facts.unfollowed else 1.0
        return [
            *(any_float if value is None else value_in(value, launch) for value in values),
            *(value_in(facts.length(facts.positions[var]), launch) for var in kernel.lengths),
        ]

    def _arrays(self, run: Run, program: Program, blocks: int, findings: Findings) -> Arrays:
        roots, grains = self._subject.places.roots, self._grains(program)
        of_launch = {root: Memory(findings, grains[root], None, self._contents(root, run)) for root in roots}
        if run.starts:
            grain = math.gcd(*(grains[root] for root in run.starts), *run.starts.values())
            of_launch |= dict.fromkeys(
                run.starts, Memory(findings, grain, None, self._contents(next(iter(run.starts)), run))
            )
        return {
            (block, root): (of_launch[root], run.starts.get(root, 0))
            if isinstance(root, ir.Var)
            else (Memory(findings, grains[root], root.layout.size), 0)
            for block in range(blocks)
            for root in roots
        }

    def _contents(self, root: Root, run: Run) -> Contents | None:
        if (choice := run.choice) is None:
            return None
        if root in self._counters and not run.starts:
            return lambda index, is_float: 0
        number = self._subject.places.roots.index(root)
        return lambda index, is_float: choice(index, number, is_float)

    @cached_property
    def _counters(self) -> set[Root]:
        """Tickets, flags and locks start at zero."""
        return {access.root for access in self._accesses.values() if access.kind.scope and access.kind.writes}

    def _grains(self, program: Program) -> dict[Root, int]:
        grains = dict.fromkeys(self._subject.places.roots, 0)
        for access in self._accesses.values():
            size, place = access.kind.size, access.stmt
            if isinstance(place, ir.Effect) and place.op in ("loadVec", "storeVec") and access.root in program.loaded:
                element = ir.pointer_of(place.args[0]).element
                size = element.size if isinstance(element, Scalar) else size
            grains[access.root] = math.gcd(grains[access.root], size, CHUNK_BYTES)
        return {root: grain or 1 for root, grain in grains.items()}

    @cached_property
    def _accesses(self) -> dict[tuple[ir.Expr, Root], Access]:
        """With those of mbarriers. Any thread may use one, once it knows that it has been set up."""
        subject, found = self._subject, dict(self._subject.accesses.of_place)
        for effect in subject.effects:
            for touch in effect.touches:
                place = effect.args[touch.operand]
                if isinstance(place.type, Pointer) and place.type.element is MBARRIER:
                    kind = Kind(touch.size, touch.writes, "mbarrier", "" if touch.writes else "cluster")
                    path = subject.analysis.path(effect)
                    for root in subject.places.found[place].roots:
                        found[place, root] = Access(effect.at, effect, root, kind, ZERO, path, TRUE, TRUE, (), 0)
        return found


def _with_clusters(blocks: Sequence[Triple], cluster: Triple) -> list[tuple[Triple, int]]:
    """Each with its rank."""
    corners = {
        tuple(index - index % size for index, size in zip(block, cluster, strict=True)): None for block in blocks
    }
    return [
        ((left + x, top + y, front + z), rank)
        for left, top, front in corners
        for rank, (z, y, x) in enumerate(product(*map(range, cluster[::-1])))
    ]
