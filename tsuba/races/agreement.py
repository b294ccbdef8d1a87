"""Finds what the threads of a block, or the lanes of a warp, agree on."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from tsuba.check.rules import uniformity
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.types import U32
from tsuba.races.accesses import WARP
from tsuba.races.nesting import Nesting
from tsuba.races.orbits import leaves
from tsuba.ranges import Analysis
from tsuba.ranges.algebra import value_at
from tsuba.ranges.loops import Loop, head_of
from tsuba.ranges.polynomials import Atom, Poly
from tsuba.ranges.survey import SHUFFLES, is_tracked

_VOTES = frozenset({"ballot", "warpAll", "warpAny"})
_Varying = frozenset[ir.Var]


def threads_of(kernel: ir.Kernel, analysis: Analysis) -> list[dict[Atom, int]]:
    """The indices of each thread of a block, in order. There are none if the spec leaves the block open."""
    width, height, depth = kernel.block or (0, 0, 0)
    atoms = [analysis.launch.ops[f"threadIdx{axis}"].atom for axis in "XYZ"]
    places = ((x, y, z) for z in range(depth) for y in range(height) for x in range(width))
    return [{atom: index for atom, index in zip(atoms, place, strict=True) if atom} for place in places]


class _InBlock(uniformity.Values):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel)
        self.before: dict[ir.Stmt, _Varying] = {}
        self.after: dict[ir.Stmt, _Varying] = {}

    def transfer(self, stmt: ir.Stmt, state: _Varying) -> _Varying:
        self.before[stmt], self.after[stmt] = state, super().transfer(stmt, state)
        return self.after[stmt]


class BlockAgreement:
    def __init__(self, kernel: ir.Kernel, analysis: Analysis, nesting: Nesting) -> None:
        self._kernel, self._analysis, self._nesting = kernel, analysis, nesting
        self._agreed: dict[object, bool] = {}

    @cached_property
    def _values(self) -> _InBlock:
        found = _InBlock(self._kernel)
        uniformity.analyse(self._kernel, found)
        return found

    @cached_property
    def _statement_of(self) -> dict[ir.Expr, ir.Stmt]:
        statements = walk.statements(self._kernel.body)
        return {
            part: stmt for stmt in statements for expr in walk.expressions(stmt) for part in walk.subexpressions(expr)
        }

    def is_divergent(self, stmt: ir.Stmt) -> bool:
        return stmt in self._values.divergent

    def is_agreed(self, atom: Atom, in_step: frozenset[Loop]) -> bool:
        """Whether a block's threads have one value for it, in the same round of its loop or once that has ended.

        `in_step` are the loops whose rounds they are known to take together.
        """
        if (atom, in_step) not in self._agreed:
            self._agreed[atom, in_step] = _all_reached(atom, lambda part: self._agrees_if(part, in_step))
        return self._agreed[atom, in_step]

    def _agrees_if(self, atom: Atom, in_step: frozenset[Loop]) -> list[Atom] | None:
        """The atoms on which they must agree for that. None if they do not in any case."""
        if atom.kind in ("fact", "index"):
            return [] if atom.is_warp_uniform else None
        needed, loop = [], self._nesting.owner(atom)
        if loop and loop not in in_step:
            if loop.has_other_exits:
                return None
            outer = self._nesting.parents[loop]
            needed += [loop.round, *leaves(loop.test), *([outer.round] if outer else [])]
        if head := head_of(atom):
            return needed + leaves(head.first, head.next or head.first)
        source, found = self._analysis.sources.get(atom), self._values
        if isinstance(source, ir.Effect):
            return needed if found.after[source].isdisjoint(source.results) else None
        return needed if source and not found.varies(source, found.before[self._statement_of[source]]) else None


def _all_reached(start: Atom, needs: Callable[[Atom], list[Atom] | None]) -> bool:
    seen, pending = {start}, [start]
    while pending:
        if (needed := needs(pending.pop())) is None:
            return False
        pending += set(needed) - seen
        seen.update(needed)
    return True


class WarpAgreement(uniformity.Values):
    """The same analysis, in which a warp's number and its votes do not vary."""

    def __init__(self, kernel: ir.Kernel, analysis: Analysis) -> None:
        super().__init__(kernel)
        self._analysis, self._threads = analysis, threads_of(kernel, analysis)
        self._same: dict[Atom, bool] = {}
        self._copies: dict[ir.Effect, bool] = {}
        uniformity.analyse(kernel, self)

    def is_divergent(self, stmt: ir.Stmt) -> bool:
        return stmt in self.divergent

    @cached_property
    def copied(self) -> dict[Atom, Poly]:
        """The results of shuffles that only hand round what every lane had."""
        results = (self._analysis.value(effect).atom for effect, is_copy in self._copies.items() if is_copy)
        return {atom: atom.operands[0] for atom in results if atom and atom.kind == "lane"}

    def transfer(self, stmt: ir.Stmt, state: _Varying) -> _Varying:
        if not isinstance(stmt, ir.Effect) or stmt.op not in SHUFFLES | _VOTES or stmt not in self._analysis.paths:
            return super().transfer(stmt, state)
        value, *others = stmt.args
        constants = [getattr(arg, "value", None) for arg in others]
        is_whole = stmt not in self.divergent and constants[stmt.op in SHUFFLES] == U32.max
        is_copy = is_whole and stmt.op in SHUFFLES and not self.varies(value, state)
        is_broadcast = stmt.op == "shfl" and constants[-1] == WARP and not self.varies(others[0], state)
        self._copies[stmt] = is_copy and is_tracked(value.type)
        return state if is_copy or (is_whole and (stmt.op in _VOTES or is_broadcast)) else state.union(stmt.results)

    def varies(self, expr: ir.Expr, state: _Varying) -> bool:
        is_followed = not isinstance(expr, ir.Const) and self._analysis.reaches(expr)
        if is_followed and all(map(self._is_same, self._analysis.value(expr).atoms)):
            return False
        return super().varies(expr, state)

    def _is_same(self, atom: Atom) -> bool:
        if atom not in self._same:
            self._same[atom] = atom.is_warp_uniform or self._follows_the_warp(atom)
        return self._same[atom]

    def _follows_the_warp(self, atom: Atom) -> bool:
        if atom.kind in ("index", "lane") or not atom.operands:
            return bool(self._threads) and atom in self._threads[0] and self._is_constant_in_warps(atom)
        if all(self._is_same(part) for operand in atom.operands for part in operand.atoms):
            return True
        is_own = bool(self._threads) and self._threads[0].keys() >= set(leaves(atom.poly))
        return is_own and self._is_constant_in_warps(atom)

    def _is_constant_in_warps(self, atom: Atom) -> bool:
        def value(rank: int) -> int:
            return value_at(atom.poly, dict(self._threads[rank]), self._threads[rank].__getitem__)

        return all(value(rank) == value(rank - 1) for rank in range(len(self._threads)) if rank % WARP)
