"""A kernel, with all that the questions about its races share."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tsuba.intrinsics import INTRINSICS
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.access import Root
from tsuba.ir.printer import print_kernel
from tsuba.ir.tensor_maps import tile_copies
from tsuba.lower.bounds import name_of
from tsuba.lower.extents import array_params
from tsuba.manifest import facts_in
from tsuba.manifest.checks import LARGEST_MAP_SIZE
from tsuba.races.accesses import WARP, Accesses
from tsuba.races.agreement import BlockAgreement, WarpAgreement
from tsuba.races.nesting import Nesting
from tsuba.races.orbits import State, leaves, states_of
from tsuba.races.places import Places
from tsuba.races.smt import atoms_under, has_masks
from tsuba.races.solver import Solver
from tsuba.ranges import Analysis
from tsuba.ranges.launch import Launch
from tsuba.ranges.loops import Loop, head_of
from tsuba.ranges.polynomials import Atom, Poly, number


@dataclass(frozen=True)
class Axis:
    index: Atom
    size: Poly
    is_of_grid: bool
    number: int

    @property
    def op(self) -> str:
        return f"{'blockIdx' if self.is_of_grid else 'threadIdx'}{'XYZ'[self.number]}"


_SPECIAL_REGISTER = re.compile(r"%(?!nctaid\.x)[a-z]")
"""In a user's PTX. The grid's length along x is the same in all threads."""


class View(NamedTuple):
    shape: list[Poly]
    strides: list[Poly]


class Subject:
    def __init__(self, given: ir.Kernel, unwrapped: Collection[int] = ()) -> None:
        """`unwrapped` are operations that are taken never to wrap, by their places among all expressions."""
        self.places = Places(given)
        self.kernel = kernel = self.places.kernel
        for place, expr in enumerate(walk.all_expressions(kernel.body) if unwrapped else ()):
            if place in unwrapped and isinstance(expr, ir.Op):
                expr.exact = True
        self._params = {param.leaves()[0]: (name, param) for name, param in array_params(kernel.params)}
        # The analysis would take a stride that `expects` fixes for that value, which would hide a view's indices.
        positions = {var: position for position, var in enumerate(kernel.arguments)}
        views = (param for _, param in self._params.values() if param.kind == "view")
        strides = {("argument", positions[var]) for view in views for var in view.parts[2].leaves()}
        apart = [each for each in kernel.expects if strides & set(facts_in([each["holds"]]))]
        self.analysis = self._analyse(replace(kernel, expects=[each for each in kernel.expects if each not in apart]))
        self.algebra, self.launch = self.analysis.algebra, self.analysis.launch
        self.expected = [*self.launch.expected, *(self.launch.condition(each["holds"]) for each in apart)]
        for axis, size in zip("XYZ", kernel.cluster or (), strict=False):
            self.expected.append(
                self.algebra.is_zero(self.algebra.mod(self.launch.ops[f"gridDim{axis}"], number(size)))
            )
        self.expected += dict.fromkeys(self._limits_of_maps(given))
        self.accesses = Accesses(self.places, self.analysis, [*filter(self.view, self.places.roots)])
        self.effects = [effect for effect in walk.effects(kernel.body) if effect in self.analysis.paths]
        self.expected += dict.fromkeys(self._limits_of_blocks())
        self.axes = _axes(self.launch)
        self.block_indices = {axis.index for axis in self.axes if axis.is_of_grid}
        spec = given.block, given.cluster, given.grid, given.max_warps, [each["holds"] for each in given.expects]
        self.solver = Solver(repr((print_kernel(given), spec)))
        self._states: dict[Loop, list[State]] = {}
        self.nesting = Nesting(self.analysis.loops.values())
        self.in_block = BlockAgreement(kernel, self.analysis, self.nesting)

    def _limits_of_maps(self, given: ir.Kernel) -> Iterator[Poly]:
        for position in (position for _, position in tile_copies(given) if position is not None):
            for size in view.shape if (view := self.view(self.kernel.arguments[position])) else ():
                yield self.algebra.at_least_zero(number(LARGEST_MAP_SIZE) - size)

    def _limits_of_blocks(self) -> Iterator[Poly]:
        """What the spec, or a library that insists on it, asks of a block that the launch sizes."""
        x, y, z = sizes = [self.launch.ops[f"blockDim{axis}"] for axis in "XYZ"]
        if self.kernel.max_warps and not self.kernel.block:
            yield self.algebra.at_least_zero(number(self.kernel.max_warps * WARP) - x * y * z)
        for effect in (effect for effect in self.effects if effect.op == "require"):
            holds, steps = self.analysis.value(effect.args[0]), self.analysis.path(effect).steps()
            is_about_block = holds.is_launch and any(size.atom in leaves(holds) for size in sizes)
            if is_about_block and all(step.role != "branch" for step in steps):
                yield holds

    @cached_property
    def skews(self) -> set[Atom]:
        """How far arguments lie from an aligned address. The ranges take that for data, but all threads agree on it."""
        reads = (expr for expr in walk.all_expressions(self.kernel.body) if isinstance(expr, ir.Op))
        skews = (self.analysis.value(expr) for expr in reads if expr.op == "skew" and self.analysis.reaches(expr))
        return {atom for skew in skews for atom in skew.atoms}

    def _analyse(self, kernel: ir.Kernel) -> Analysis:
        """`electOne` chooses lane 0 if that is there."""
        elections = [effect for effect in walk.effects(kernel.body) if effect.op == "electOne"]
        if elections:
            analysis = Analysis(kernel, elects_lane_zero=True)
            if not any(map((warps := WarpAgreement(kernel, analysis)).is_divergent, elections)):
                self.in_warp = warps
                return analysis
        return Analysis(kernel)

    @cached_property
    def in_warp(self) -> WarpAgreement:
        return WarpAgreement(self.kernel, self.analysis)

    def name_of(self, root: Root) -> str:
        return name_of(root) if isinstance(root, ir.Allocation) else f"`{self._params[root][0]}`"

    def view(self, root: Root) -> View | None:
        param = self._params[root][1] if isinstance(root, ir.Var) else None
        if param is None or param.kind != "view":
            return None
        shape, strides = (
            [size for var in part.leaves() if (size := self.launch.argument(self.launch.positions[var]))]
            for part in param.parts[1:]
        )
        return View(shape, strides)

    def states(self, loop: Loop) -> list[State]:
        if loop not in self._states:
            self._states[loop] = states_of(loop)
        return self._states[loop]

    @cached_property
    def ways_out(self) -> dict[Loop, Poly]:
        """What holds in the last round of each loop that a jump may leave."""
        algebra, paths, found = self.algebra, self.analysis.paths, {}
        for stmt, loop in (item for item in self.analysis.loops.items() if item[1].has_other_exits):
            leaving = self.analysis.survey.jumps[stmt] - {(ir.Continue, stmt.label)}
            inner = (each for each in walk.statements([stmt]) if each in paths)
            jumps = (each for each in inner if (type(each), getattr(each, "label", None)) in leaving)
            taken = (algebra.all(step.condition for step in paths[jump].steps(loop.entry)) for jump in jumps)
            found[loop] = algebra.any([algebra.negation(loop.test), *taken])
        return found

    def sources(self, *values: Poly) -> set[Atom]:
        """The indices, the facts and the data that they follow from, through any number of rounds."""
        found: set[Atom] = set()
        pending = leaves(*values)
        while pending:
            if (atom := pending.pop()) not in found:
                found.add(atom)
                if head := head_of(atom):
                    again = head.loop.again.steps(head.loop.entry) if head.loop.again else ()
                    tests = (step.condition for step in again)
                    pending += leaves(head.first, head.next or head.first, head.loop.test, *tests)
        return found

    def is_data(self, *values: Poly) -> bool:
        return any(atom.kind in ("data", "lane") for atom in self.sources(*values))

    def may_wrap(self, *values: Poly) -> bool:
        """Other than as the operand of a mask."""
        steps = (head.next for atom in self.sources(*values) if (head := head_of(atom)) and head.next)
        parts = [*values, *steps]
        return not has_masks(parts) and any(atom.kind == "wrap" and not atom.is_launch for atom in atoms_under(parts))

    @cached_property
    def index_ingredients(self) -> set[Atom]:
        """Of the indices and sizes of views."""
        checks = (effect for effect in self.effects if effect.op == "require.index")
        return self.ingredients(*(self.analysis.value(arg) for check in checks for arg in check.args))

    def ingredients(self, *values: Poly) -> set[Atom]:
        """The atoms that they are worked out from, but for those that only a test reads, as one of alignment does."""
        found: set[Atom] = set()
        pending = list(values)
        while pending:
            for atom in pending.pop().atoms - found:
                found.add(atom)
                if head := head_of(atom):
                    pending += head.first, head.next or head.first
                elif atom.kind not in ("ge", "eq", "index"):
                    pending += atom.operands
        return found

    @cached_property
    def _places_in_text(self) -> dict[ir.Stmt, range]:
        """Each statement's number, up to the end of the outermost loop around it."""
        found: dict[ir.Stmt, range] = {}
        end = 0
        for place, stmt in enumerate(walk.statements(self.kernel.body)):
            if isinstance(stmt, ir.Loop) and place >= end:
                end = place + sum(1 for _ in walk.statements([stmt]))
            found[stmt] = range(place, max(place + 1, end))
        return found

    def may_follow(self, stmt: ir.Stmt, others: Iterable[ir.Stmt]) -> bool:
        """Whether a thread may have run one of the others before it."""
        places = self._places_in_text
        return any(places[other].start < places[stmt].stop for other in others)

    @cached_property
    def ops(self) -> set[str]:
        """The intrinsics that it calls."""
        called = (expr.op for expr in walk.all_expressions(self.kernel.body) if isinstance(expr, ir.Op))
        return {*called, *(effect.op for effect in self.effects)}

    @property
    def has_open_warps(self) -> bool:
        """Whether it asks for a thread's lane or warp, in a block that the launch shapes."""
        return not self.kernel.block and not self.ops.isdisjoint({"laneId", "warpId", "warpgroupId"})

    def ignores(self, axis: Axis) -> bool:
        """Whether two threads that differ only along it compute the same, whatever the data."""
        reads = walk.count_reads(self.kernel.body)
        if any("order" in effect.options and any(reads[var] for var in effect.results) for effect in self.effects):
            return False
        intrinsics = [INTRINSICS[op] for op in self.ops if op in INTRINSICS]
        sees_lanes = any(
            each.effect == "warp" or each.name in ("laneId", "warpId", "warpgroupId") for each in intrinsics
        )
        is_in_rank = "clusterRank" in self.ops and (self.kernel.cluster or (0, 0, 0))[axis.number] != 1
        own_ptx = [effect for effect in self.effects if effect.op == "declared"]
        may_read_it = axis.op in self.ops or any(
            (effect.results and not axis.is_of_grid)
            or effect.touches
            or _SPECIAL_REGISTER.search(str(effect.options["ptx"]))
            for effect in own_ptx
        )
        return not may_read_it and not (is_in_rank if axis.is_of_grid else sees_lanes)


def _axes(launch: Launch) -> list[Axis]:
    """Those that may have more than one index."""
    return [
        Axis(index, launch.ops[f"{size}{letter}"], size == "gridDim", number)
        for name, size in (("threadIdx", "blockDim"), ("blockIdx", "gridDim"))
        for number, letter in enumerate("XYZ")
        if (index := launch.ops[f"{name}{letter}"].atom)
    ]
