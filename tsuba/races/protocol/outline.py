"""Cuts a kernel down to some of its effects and accesses, as a graph of the ways between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.races.accesses import Family
from tsuba.races.protocol.relevance import Live, Relevance, Topic
from tsuba.ranges import Analysis
from tsuba.ranges.loops import Loop
from tsuba.ranges.polynomials import Atom, Poly


@dataclass(eq=False)
class Node:
    """By itself, it is the kernel's end."""

    stmt: ir.Stmt | None = None
    ways: list[Node] = field(default_factory=list)
    reads: list[Poly] = field(default_factory=list)
    live: Live = frozenset()
    """What may be asked about from here on."""


@dataclass(eq=False)
class Branch(Node):
    """It reads its test, and takes the first way if that holds."""


@dataclass(eq=False)
class Event(Node):
    """It reads the operands of its statement, an effect."""


@dataclass(eq=False)
class Uses(Node):
    families: list[Family] = field(default_factory=list)


@dataclass(eq=False)
class NewRound(Node):
    loop: Loop | None = None
    is_first: bool = False

    def changes(self) -> dict[Atom, Poly]:
        """Those that the loop's variables get, where they matter."""
        heads = (head for head in (self.loop.heads if self.loop else ()) if head.atom in self.ways[0].live)
        return {head.atom: head.first if self.is_first else head.next or head.atom.poly for head in heads}


def is_renewed(key: Atom | Topic, loop: Loop) -> bool:
    return any(atom.newest_source >= loop.round for atom in ([key] if isinstance(key, Atom) else key))


class Text:
    """What every outline of a kernel shares."""

    def __init__(self, body: ir.Body, analysis: Analysis, relevance: Relevance) -> None:
        self.body, self.analysis, self.relevance = body, analysis, relevance
        self._parents = {inner: stmt for stmt in walk.statements(body) for part in walk.bodies(stmt) for inner in part}
        jumps = (stmt for stmt in analysis.paths if isinstance(stmt, ir.Break | ir.Continue | ir.Return))
        self.jumps = {each for jump in jumps for each in takewhile(self._is_left, self.outwards(jump))}
        """The statements that a thread may jump out of."""

    def _is_left(self, stmt: ir.Stmt) -> bool:
        return not walk.bodies(stmt) or bool(self.analysis.survey.escapes(stmt))

    def is_gate(self, stmt: ir.Stmt) -> bool:
        """Whether it is a test of how near a loop is to its end."""
        return isinstance(stmt, ir.If) and self.relevance.is_about_an_end(self.analysis.value(stmt.test))

    def outwards(self, stmt: ir.Stmt | None) -> Iterator[ir.Stmt]:
        """The statement, and those that it lies in."""
        while stmt:
            yield stmt
            stmt = self._parents.get(stmt)


class Outline:
    def __init__(self, text: Text, events: Mapping[ir.Effect, list[Poly]], uses: Mapping[Family, list[Poly]]) -> None:
        """Each event and family comes with the values that it depends on."""
        self._analysis, self._relevance, self._events, self._uses = text.analysis, text.relevance, events, uses
        self._opened = text.jumps.union(*map(text.outwards, events))
        starts = (member.stmt for family in uses if family.kind.queue for member in family.members)
        self._opened |= {
            each
            for stmt in starts
            for gate in text.outwards(stmt)
            if text.is_gate(gate)
            for each in text.outwards(gate)
        }
        self._own: dict[ir.Stmt, dict[Family, None]] = defaultdict(dict)
        self._within: dict[ir.Stmt, dict[Family, None]] = defaultdict(dict)
        for family in uses:
            for member in family.members:
                self._own[member.stmt][family] = None
                for stmt in text.outwards(member.stmt):
                    self._within[stmt][family] = None
        self._targets: dict[tuple[type, ir.Label | None], Node] = {(ir.Return, None): Node()}
        self.start = self._body(text.body, self._targets[ir.Return, None])
        self.nodes = _reached_from(self.start)
        self._find_live()

    def _body(self, body: ir.Body, after: Node) -> Node:
        for stmt in reversed(body):
            if stmt in self._opened or stmt in self._within:
                after = self._statement(stmt, after)
        return after

    def _statement(self, stmt: ir.Stmt, after: Node) -> Node:
        if isinstance(stmt, ir.Break | ir.Continue | ir.Return):
            return self._targets[type(stmt), getattr(stmt, "label", None)]
        if stmt not in self._opened:
            return self._using(stmt, after)
        if isinstance(stmt, ir.Effect):
            return self._using(stmt, Event(stmt, [after], self._events[stmt]))
        if isinstance(stmt, ir.If):
            sides = [self._body(body, after) for body in (stmt.then, stmt.otherwise)]
            return self._using(stmt, _branch(stmt, self._analysis.value(stmt.test), sides))
        assert isinstance(stmt, ir.Loop | ir.Block | ir.Switch)
        self._targets[ir.Break, stmt.label] = after
        if isinstance(stmt, ir.Block):
            return self._body(stmt.body, after)
        return self._loop(stmt, after) if isinstance(stmt, ir.Loop) else self._using(stmt, self._switch(stmt, after))

    def _using(self, stmt: ir.Stmt, after: Node) -> Node:
        families = list((self._own if stmt in self._opened else self._within).get(stmt, ()))
        reads = [value for family in families for value in self._uses[family]]
        return Uses(stmt, [after], reads, families=families) if families else after

    def _loop(self, stmt: ir.Loop, after: Node) -> Node:
        loop = self._analysis.loops[stmt]
        again = NewRound(stmt, loop=loop)
        step = self._targets[ir.Continue, stmt.label] = self._body(stmt.step, again)
        again.ways = [self._using(stmt, _branch(stmt, loop.test, [self._body(stmt.body, step), after]))]
        return NewRound(stmt, again.ways, loop=loop, is_first=True)

    def _switch(self, stmt: ir.Switch, after: Node) -> Node:
        algebra, selector = self._analysis.algebra, self._analysis.value(walk.expressions(stmt)[0])
        starts = [after]
        for case in reversed(stmt.cases):
            starts.insert(0, self._body(case.body, starts[0]))
        cases = list(zip(stmt.cases, starts, strict=False))
        node = next((start for case, start in cases if case.is_default), after)
        for case, start in cases:
            node = _branch(stmt, algebra.any(algebra.is_zero(selector - each) for each in case.values), [start, node])
        return node

    def _find_live(self) -> None:
        has_changed = True
        while has_changed:
            has_changed = False
            for node in self.nodes[::-1]:
                live, reads = frozenset().union(*(way.live for way in node.ways)), node.reads
                if isinstance(node, NewRound) and node.loop:
                    reads = node.reads = list(node.changes().values())
                    live = frozenset(key for key in live if not is_renewed(key, node.loop))
                live = live.union(*map(self._relevance.asked_about, reads))
                has_changed |= live != node.live
                node.live = live


def _branch(stmt: ir.Stmt, test: Poly, sides: list[Node]) -> Node:
    return sides[not test.constant] if not test.terms or sides[0] is sides[1] else Branch(stmt, sides, [test])


def _reached_from(start: Node) -> list[Node]:
    found = [start]
    seen = {start}
    for node in found:
        found += [way for way in dict.fromkeys(node.ways) if way not in seen]
        seen.update(node.ways)
    return found
