"""Tells which atoms are worth following. Most of a kernel's tests are about sizes, and may go either way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from tsuba.races.orbits import leaves
from tsuba.races.smt import atoms_under, is_leaf
from tsuba.ranges.loops import Loop, head_of
from tsuba.ranges.polynomials import Atom, Poly

Topic = frozenset[Atom]
"""Comparisons with the same one may tell something about each other, as `0 < n` and `i < n` do."""
Live = frozenset[Atom | Topic]
_SMALL = 1 << 10


def is_own(value: Poly) -> bool:
    """Whether it follows from a thread's indices alone."""
    return all(atom.kind == "index" for atom in leaves(value))


def _comparisons(conditions: Iterable[Poly]) -> list[Atom]:
    return [atom for atom in atoms_under(conditions) if atom.kind in ("ge", "eq")]


class Relevance:
    def __init__(self, tests: Iterable[Poly], loops: Iterable[Loop], gates: Iterable[Poly]) -> None:
        """The tests and the loops are those around barriers. `gates` are the conditions for asynchronous accesses."""
        self._is_open: dict[Atom, bool] = {}
        self._asked: dict[Atom, Live] = {}
        self._parts: dict[Atom, list[Atom]] = {}
        self._topics: dict[Atom, Topic] = {}
        ends = {loop: [test for test in _comparisons([loop.test]) if self._is_steady(test, loop)] for loop in loops}
        self._of_ends = {self.topic_of(test) for tests in ends.values() for test in tests}
        gates = list(filter(self.is_about_an_end, gates))
        by_topic: dict[Topic, set[Poly]] = defaultdict(set)
        for test in _comparisons([*tests, *gates]):
            gap = test.operands[0]
            by_topic[self.topic_of(test)].add(min(gap, -gap - 1, key=repr))
        self._shared = {topic for topic, gaps in by_topic.items() if topic and len(gaps) > 1}
        gated = {self.topic_of(test) for test in _comparisons(gates)}
        self._ends = {loop: [test for test in tests if self.topic_of(test) in gated] for loop, tests in ends.items()}

    def _is_steady(self, test: Atom, loop: Loop) -> bool:
        return bool(topic := self.topic_of(test)) and all(atom.newest_source < loop.round for atom in topic)

    def is_about_an_end(self, condition: Poly) -> bool:
        return (test := condition.atom) is not None and test.kind == "ge" and self.topic_of(test) in self._of_ends

    def ends_of(self, loop: Loop) -> list[Atom]:
        """The comparisons in its test on which some asynchronous access depends too."""
        return self._ends.get(loop, [])

    def is_open(self, atom: Atom) -> bool:
        """Whether it is made of sizes or data, even when it is known which way each branch went."""
        if atom not in self._is_open:
            self._is_open[atom] = False  # A variable that feeds only itself is not.
            if head := head_of(atom):
                values = [head.first, head.next or head.first]
            else:
                values = list(atom.operands[1::2] if atom.kind == "choice" else atom.operands)
            if (atom.low >= 0 and atom.high <= 1) or (atom.high < _SMALL and is_own(atom.poly)):
                values = []
            elif is_leaf(atom) and not head:
                self._is_open[atom] = True
            self._is_open[atom] |= any(self.is_open(part) for value in values for part in value.atoms)
        return self._is_open[atom]

    def topic_of(self, test: Atom) -> Topic:
        if test not in self._topics:
            self._topics[test] = frozenset(filter(self.is_open, test.operands[0].atoms))
        return self._topics[test]

    def is_remembered(self, test: Atom) -> bool:
        """Whether its outcome may settle another comparison."""
        return self.topic_of(test) in self._shared

    def parts(self, atom: Atom) -> list[Atom]:
        """The atoms of its operands that are looked into."""
        if atom not in self._parts:
            found = [] if is_leaf(atom) else [part for operand in atom.operands for part in operand.atoms]
            if atom.kind in ("ge", "eq") and (topic := self.topic_of(atom)):
                found = [part for part in found if part not in topic and topic in self._shared]
            self._parts[atom] = found
        return self._parts[atom]

    def asked_about(self, value: Poly) -> Live:
        return frozenset().union(*map(self._asked_about, value.atoms))

    def _asked_about(self, atom: Atom) -> Live:
        if atom not in self._asked:
            own: Live = frozenset({atom})
            if atom.kind in ("ge", "eq") and self.is_remembered(atom):
                own |= {self.topic_of(atom)}
            self._asked[atom] = own.union(*map(self._asked_about, self.parts(atom)))
        return self._asked[atom]
