"""Walks a kernel's statements once, with each variable's value and the conditions on the way."""

from __future__ import annotations

import math
from itertools import islice
from typing import NamedTuple

from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.types import BOOL, Scalar
from tsuba.ranges import loops
from tsuba.ranges.algebra import narrow
from tsuba.ranges.loops import Head, Loop
from tsuba.ranges.paths import Path, last_in_common
from tsuba.ranges.polynomials import ZERO, Atom, Poly
from tsuba.ranges.survey import SHUFFLES, is_tracked
from tsuba.ranges.values import Values

_ANSWERS = ("electOne", "mbarrierTest")
"""They give 0 or 1."""
_MOST_CONDITIONS = 8
"""Of those that tell one way to a place from the others."""


class _Arrival(NamedTuple):
    path: Path
    values: dict[ir.Var, Poly]


class Walker:
    def __init__(self, values: Values) -> None:
        self.values, self.search, self.algebra, self.survey = values, values.search, values.algebra, values.survey
        self._variables = values.variables
        self._targets: dict[ir.Label, ir.Stmt] = {}
        self._arrivals: dict[tuple[type, ir.Label], list[_Arrival]] = {}
        self._unsolved: list[Loop] = []
        self.paths: dict[ir.Stmt, Path] = {}
        """What holds at the start of each statement that is reached."""
        self.loops: dict[ir.Loop, Loop] = {}

    def run(self, body: ir.Body, path: Path | None) -> Path | None:
        """The path at the body's end, or None if nothing gets there."""
        for stmt in body:
            if path is None:
                break
            self.paths[stmt] = path
            path = self._step(stmt, path)
        return path

    def _step(self, stmt: ir.Stmt, path: Path) -> Path | None:
        if isinstance(stmt, ir.Loop):
            return self._loop(stmt, path)
        operands = [self.values.of(expr, path) for expr in walk.expressions(stmt)]
        if isinstance(stmt, ir.Let | ir.Assign):
            if isinstance(of := stmt.var.type, Scalar) and is_tracked(of):
                self._variables[stmt.var] = (operands[0] if operands else None) or self.values.unknown(of)
                if of.is_exact:  # If nothing reads it, it is dropped with its guards, so nothing may rest on those.
                    self.values.guarded.clear()
        elif isinstance(stmt, ir.Effect):
            self._effect(stmt, operands, path)
        after = self._past_checks(path)
        if after is None or isinstance(stmt, ir.Return):
            return None
        if isinstance(stmt, ir.Break | ir.Continue):
            arrival = self._arrival(self._targets[stmt.label], after)
            self._arrivals.setdefault((type(stmt), stmt.label), []).append(arrival)
            return None
        return self._branch(stmt, operands[0] if operands else None, after) if walk.bodies(stmt) else after

    def _past_checks(self, path: Path) -> Path | None:
        """Only what depends on data is worth knowing. A launch's checks follow the rest from where it came."""
        facts = [fact for fact in self.values.guarded if fact.is_data and fact.low < 0 <= fact.high]
        self.values.guarded.clear()
        return self.search.assume(path, self.algebra.all(map(self.algebra.at_least_zero, facts)), "guarded")

    def _effect(self, effect: ir.Effect, operands: list[Poly | None], path: Path) -> None:
        first = operands[0] if operands else None
        if effect.op == "require.index" and first is not None and operands[1] is not None:
            self.values.guarded += [first, operands[1] - first - 1]
        self.values.found[effect] = ZERO, path
        for result in effect.results:
            if not is_tracked(result.type):
                continue
            assert isinstance(result.type, Scalar)
            if effect.op in self.values.launch.ops:
                value = self.values.launch.ops[effect.op]
            elif first is None or not (effect.op in SHUFFLES or effect.op == "uniform"):
                value = self.values.unknown(BOOL if effect.op in _ANSWERS else result.type)
                self.values.sources[self.algebra.atoms[-1]] = effect
            elif effect.op == "uniform" or all(atom.is_warp_uniform for atom in first.atoms):
                value = first
            else:
                low, high = (-math.inf, math.inf) if result.type.is_exact else (result.type.min, result.type.max)
                narrow(atom := self.algebra.fresh("lane", low, high, path, first))
                value = atom.poly
            self._variables[result] = value
            self.values.found[effect] = value, path

    # Branches

    def _arrival(self, stmt: ir.Stmt, path: Path) -> _Arrival:
        return _Arrival(
            path, {var: self._variables[var] for var in self.survey.assigned[stmt] if var in self._variables}
        )

    def _restore(self, stmt: ir.Stmt, values: dict[ir.Var, Poly]) -> None:
        for var in self.survey.assigned[stmt]:
            self._variables.pop(var, None)
        self._variables.update(values)

    def _branch(self, stmt: ir.Stmt, selector: Poly | None, path: Path) -> Path | None:
        algebra, before = self.algebra, self._arrival(stmt, path).values
        ends: list[_Arrival] = []
        if isinstance(stmt, ir.If):
            assert selector is not None
            sides = [selector, algebra.negation(selector)]
            for holds, body in zip(sides, (stmt.then, stmt.otherwise), strict=True):
                self._restore(stmt, before)
                if (end := self.run(body, self.search.assume(path, holds))) is not None:
                    ends.append(self._arrival(stmt, end))
            return self._meet(stmt, ends, sides if len(ends) == 2 else None)
        assert isinstance(stmt, ir.Block | ir.Switch)
        self._targets[stmt.label] = stmt
        if isinstance(stmt, ir.Block):
            end = self.run(stmt.body, path)
        else:
            assert selector is not None
            end = self._cases(stmt, selector, path, before)
        ends = self._arrivals.pop((ir.Break, stmt.label), [])
        return self._meet(stmt, [*ends, self._arrival(stmt, end)] if end else ends)

    def _cases(self, switch: ir.Switch, selector: Poly, path: Path, before: dict[ir.Var, Poly]) -> Path | None:
        algebra = self.algebra
        matches = [algebra.any(algebra.is_zero(selector - value) for value in case.values) for case in switch.cases]
        unmatched = algebra.negation(algebra.any(matches))
        end: Path | None = None
        for case, matched in zip(switch.cases, matches, strict=True):
            ways = [self._arrival(switch, end)] if end else []
            if entered := self.search.assume(path, algebra.any([matched, unmatched]) if case.is_default else matched):
                ways.append(_Arrival(entered, before))
            end = self.run(case.body, self._meet(switch, ways, is_whole=False))
        if not any(case.is_default for case in switch.cases) and (skipped := self.search.assume(path, unmatched)):
            ways = [self._arrival(switch, end)] if end else []
            return self._meet(switch, [*ways, _Arrival(skipped, before)], is_whole=False)
        return end

    def _meet(
        self, stmt: ir.Stmt, ways: list[_Arrival], conditions: list[Poly] | None = None, *, is_whole: bool = True
    ) -> Path | None:
        """Goes on from wherever these ways join. With `is_whole`, every thread that does not escape takes one."""
        if len(ways) < 2:
            self._restore(stmt, ways[0].values if ways else {})
            return ways[0].path if ways else None
        common = last_in_common(ways[0].path, ways[-1].path)
        changed = {var: None for way in ways for var in way.values}
        is_whole &= not self.survey.escapes(stmt)
        reached = [self._since(common, way.path) for way in ways] if not (conditions and is_whole) else []
        merged = {}
        for var in changed:
            cases = [
                (holds, way.values[var])
                for holds, way in zip(conditions or reached, ways, strict=True)
                if var in way.values
            ]
            merged[var] = self.algebra.choice_of_conditions(cases) if var.type is BOOL else self.algebra.choice(cases)
        self._restore(stmt, merged)
        return common if is_whole else self.search.assume(common, self.algebra.any(reached))

    def _since(self, start: Path, path: Path) -> Poly:
        """The condition for getting from the one to the other."""
        steps = [step.condition for step in islice(path.steps(start), _MOST_CONDITIONS + 1)]
        if len(steps) > _MOST_CONDITIONS:
            steps[-1] = self.algebra.data(0, 1)
        return self.algebra.all(reversed(steps))

    # Loops

    def _loop(self, stmt: ir.Loop, path: Path) -> Path | None:
        algebra, search = self.algebra, self.search
        loop = self.loops[stmt] = Loop(algebra.fresh("round", 0, loops.LARGEST_COUNT), path)
        loop.has_other_exits = bool(self.survey.jumps[stmt] - {(ir.Continue, stmt.label)})
        counter = self._add_head(loop, loop.round, ZERO)
        heads = {var: self._head(loop, var) for var in self.survey.assigned[stmt] if var in self._variables}
        is_outermost = not self._unsolved
        self._unsolved.append(loop)
        self._targets[stmt.label] = stmt
        ends: list[_Arrival] = []
        if stmt.test is not None:
            loop.test = self.values.whole(stmt.test, path)
            self.values.guarded.clear()
            if (left := search.assume(path, algebra.negation(loop.test), "implied")) is not None:
                ends.append(self._arrival(stmt, left))
        if (tested := search.assume(path, loop.test)) is not None:
            inside = Path(tested, role="implied")
            inside.round = loop.round
            end = self.run(stmt.body, inside)
            ways = self._arrivals.pop((ir.Continue, stmt.label), [])
            ways += [self._arrival(stmt, end)] if end else []
            met = self._meet(stmt, ways, is_whole=False) if self.survey.jumps[stmt] else inside
            # With no jump, no round relies on the guards of the one before, so a back end may overlap their loads.
            loop.again = self.run(stmt.step, met)
        loop.newest = algebra.atoms[-1]
        if loop.again is not None:
            counter.next = loop.round.poly + 1
            for var, head in heads.items():
                head.next = self._variables.get(var, head.atom.poly)
        if is_outermost:
            loops.solve(search, self._unsolved)
            self._unsolved = []
        # Where only jumps leave it, what follows is still in the last round, so it must say which round that is.
        has_test_exit = bool(ends)
        ends += self._arrivals.pop((ir.Break, stmt.label), [])
        after = self._meet(stmt, ends, is_whole=has_test_exit)
        # A thread may also have left in any earlier round.
        return search.assume(after, algebra.data(0, 1)) if after and self.survey.escapes(stmt) else after

    def _head(self, loop: Loop, var: ir.Var) -> Head:
        of = var.type
        assert isinstance(of, Scalar)
        low = of.min if not of.is_exact else -math.inf if var in self.survey.may_be_negative else 0
        atom = self.algebra.fresh("head", low, math.inf if of.is_exact else 1 if of is BOOL else of.max)
        first, self._variables[var] = self._variables[var], atom.poly
        atom.is_data = first.is_data
        return self._add_head(loop, atom, first)

    def _add_head(self, loop: Loop, atom: Atom, first: Poly) -> Head:
        head = atom.detail = Head(atom, loop, first)
        loop.heads.append(head)
        return head
