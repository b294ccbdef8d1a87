"""What a kernel does to its barriers, and what each access to shared memory depends on."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.access import Root
from tsuba.races.accesses import COMMITS, VISITS, WAITS, WARP, Family, is_block_barrier
from tsuba.races.orbits import conjuncts, leaves
from tsuba.races.protocol.counters import Counters
from tsuba.races.protocol.knowledge import Reasoner
from tsuba.races.protocol.outline import Outline, Text, Uses
from tsuba.races.protocol.relevance import Relevance
from tsuba.races.protocol.signals import COPIES, Bank, Give, Meet, Signal, Step, barrier_operand, signal_of
from tsuba.races.smt import atoms_under
from tsuba.races.subject import Subject
from tsuba.ranges.loops import head_of
from tsuba.ranges.paths import Path
from tsuba.ranges.polynomials import Atom, Poly

_MOST_STEPS, _STEPS_FOR_A_NODE = 9_000_000, 10


class TooLongError(Exception):
    pass


class Cut(NamedTuple):
    """The part of a kernel that a question needs. Leaving a barrier out only lets more happen."""

    roots: frozenset[Root]
    banks: frozenset[Bank]
    syncwarps: frozenset[ir.Effect] = frozenset()


class Script:
    def __init__(self, subject: Subject, groups: dict[ir.Effect, int]) -> None:
        self.subject, self.analysis = subject, subject.analysis
        self._steps = _MOST_STEPS
        self.families = [family for family in subject.accesses.families if family.is_shared]
        self.copies = {family.first.stmt: family for family in self.families if family.kind.op in COPIES}
        self.signals: dict[ir.Effect, Signal] = {}
        self.unclear: set[Bank] = set()
        """The banks that an effect may or may not use."""
        self.meetings: dict[ir.Effect, str] = {}
        self.most_pending = Counter[str]()
        for effect in subject.effects:
            self._add(effect, groups)
        named = dict.fromkeys([*self.meetings, *(signal.bank for signal in self.signals.values())])
        self._numbers: dict[object, int] = {each: number for number, each in enumerate(named)}
        self.banks_of: dict[Root, set[Bank]] = {}
        """Those that tell when the copies into an array end."""
        for effect in (effect for effect in self.signals if effect in self.copies):
            self.banks_of.setdefault(self.copies[effect].root, set()).add(self.signals[effect].bank)
        self._conditions: dict[Family, dict[tuple[Poly, ...], list[int]]] = {}
        self._heads: dict[Family, frozenset[Atom]] = {}
        self._outlines: dict[Cut, Outline] = {}
        self.relevance = self._relevance()
        self._text = Text(subject.kernel.body, self.analysis, self.relevance)
        self.syncwarps = frozenset(effect for effect, reach in self.meetings.items() if reach == "warp")
        banks = frozenset(signal.bank for signal in self.signals.values())
        self.whole = self.outline(Cut(frozenset(family.root for family in self.families), banks, self.syncwarps))
        counters = Counters(self.relevance, [value for node in self.whole.nodes for value in node.reads])

        self.may_follow = cache(self._may_follow)
        self.reasoner = Reasoner(self.relevance, counters)

    def _add(self, effect: ir.Effect, groups: dict[ir.Effect, int]) -> None:
        place = barrier_operand(effect)
        banks = self.subject.places.found[place].roots if place else []
        if len(banks) > 1:
            self.unclear.update(banks)
        elif signal := signal_of(effect, banks[0] if banks else None, self.analysis):
            self.signals[effect] = signal
        elif is_block_barrier(effect):
            self.meetings[effect] = "cluster" if effect.op == "clusterSync" else "block"
        elif effect.op == "syncwarp" and groups.get(effect) == WARP:
            self.meetings[effect] = "warp"
        elif effect.op in WAITS:
            self.most_pending |= {WAITS[effect.op]: int(effect.options["pending"])}

    def _relevance(self) -> Relevance:
        def tests_before(statements: Iterable[ir.Stmt]) -> set[Path]:
            steps = {step for stmt in statements for step in self.analysis.paths[stmt].steps()}
            return {step for step in steps if step.role == "branch" or step.round}

        waits = (effect for effect in self.subject.effects if effect.op in WAITS)
        steps = tests_before([*self.signals, *self.meetings, *waits])
        rounds = {step.round for step in steps}
        gates = (
            tests_before(member.stmt for each in self.families if each.kind.queue for member in each.members) - steps
        )
        loops = (loop for loop in self.analysis.loops.values() if loop.round in rounds)
        # A copy that runs ahead is left out near a loop's end, or the block would end before it lands.
        of_loops = {loop.test for loop in self.analysis.loops.values()}
        of_copies = {step.condition for step in tests_before(self.copies)} - of_loops
        conditions = {step.condition for step in gates}.union(*map(conjuncts, of_copies))
        return Relevance({step.condition for step in steps}, loops, conditions)

    def order_of(self, step: Step) -> tuple[object, ...]:
        """Sorts steps alike in every run, so that the verdict is the same."""
        if isinstance(step, Meet):
            return 0, self._numbers.get(step.stmt, -1)
        copy = step.copy.order if isinstance(step, Give) and step.copy else ()
        return 1, self._numbers[step.barrier.bank], repr(step.barrier[1:]), repr(step[1:3]), copy

    def spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise TooLongError

    def ring_of(self, banks: frozenset[Bank]) -> frozenset[Bank]:
        """With a bank that is waited for just before an arrival at another, as a producer's `empty` and `full` are."""
        found: set[Bank] = set()
        for before, after in pairwise(self.signals.values()):
            if before.waits and after.gives and any(after.bank in filled for filled in self.banks_of.values()):
                found |= {before.bank, after.bank} if not banks.isdisjoint({before.bank, after.bank}) else set()
        return frozenset(found)

    def syncwarps_beside(self, roots: frozenset[Root], banks: frozenset[Bank]) -> frozenset[ir.Effect]:
        """Those likely to matter: next to an access in the text, after a wait, or before an arrival."""
        found: set[ir.Stmt] = set()
        for before, after in pairwise(self._landmarks):
            if before in self.syncwarps and self._is_about(after, roots, banks, waits=False):
                found.add(before)
            if after in self.syncwarps and self._is_about(before, roots, banks, waits=True):
                found.add(after)
        return self.syncwarps & found

    def _is_about(self, stmt: ir.Stmt, roots: frozenset[Root], banks: frozenset[Bank], *, waits: bool) -> bool:
        if isinstance(stmt, ir.Effect) and (signal := self.signals.get(stmt)):
            return signal.bank in banks and (signal.waits if waits else signal.gives)
        return not roots.isdisjoint(self._roots_of.get(stmt, ()))

    @cached_property
    def _roots_of(self) -> dict[ir.Stmt, set[Root]]:
        """Those that each statement reaches, or waits for."""
        found: dict[ir.Stmt, set[Root]] = defaultdict(set)
        waits = [effect for effect in self.subject.effects if effect.op in WAITS]
        for family in self.families:
            own_waits = (wait for wait in waits if WAITS[wait.op] == family.kind.queue)
            for stmt in (*own_waits, *(member.stmt for member in family.members)):
                found[stmt].add(family.root)
        return dict(found)

    @cached_property
    def _landmarks(self) -> list[ir.Stmt]:
        kept = {*self.signals, *self.meetings, *self._roots_of}
        return [stmt for stmt in walk.statements(self.subject.kernel.body) if stmt in kept]

    def outline(self, cut: Cut) -> Outline:
        if cut not in self._outlines:
            self._outlines[cut] = self._outline(cut)
            self.spend(len(self._outlines[cut].nodes) * _STEPS_FOR_A_NODE)
        return self._outlines[cut]

    def _outline(self, cut: Cut) -> Outline:
        families = [family for family in self.families if family.root in cut.roots]
        uses = {family: [family.base, *(atom.poly for atom in self.heads_of(family))] for family in families}
        events = {effect: signal.operands for effect, signal in self.signals.items() if signal.bank in cut.banks}
        events |= {each: [] for each, reach in self.meetings.items() if reach != "warp" or each in cut.syncwarps}
        queues = {family.kind.queue for family in families}
        events |= {each: [] for each in self.subject.effects if (COMMITS | WAITS).get(each.op, "") in queues}
        for effect in events.keys() & self.copies.keys():
            events[effect] = events[effect] + uses.pop(self.copies[effect], [])
        return Outline(self._text, events, uses)

    def _may_follow(self, later: Family, earlier: Family, node: Uses) -> bool:
        """Whether a thread may make an access of the one after one of the other, in passing the node once."""
        if later is earlier:
            return False
        outer = list(self._text.outwards(node.stmt))[1:]
        inner = set(self._text.outwards(earlier.first.stmt)).intersection(self._text.outwards(later.first.stmt))
        if any(isinstance(stmt, ir.Loop) for stmt in inner.difference(outer)):
            return True
        taken = {step.condition for step in earlier.path.steps()}
        is_other_way = any(self.analysis.algebra.negation(step.condition) in taken for step in later.path.steps())
        return later.members[-1].order > earlier.first.order and not is_other_way

    def block_of(self, family: Family) -> Poly | None:
        """The rank of the block that it reaches, if that may be another."""
        stmt = family.first.stmt
        is_far = isinstance(stmt, ir.Effect) and family.kind.op in VISITS
        return self.analysis.value(walk.expressions(stmt)[1]) if is_far else None

    def conditions_of(self, family: Family) -> dict[tuple[Poly, ...], list[int]]:
        """The constants of its members, by those of their conditions that can narrow them."""
        if family not in self._conditions:
            found = self._conditions[family] = {}
            inner = {atom for atom in atoms_under([family.base]) if not atom.is_launch}
            narrows: dict[Poly, bool] = {}
            for member in family.members:
                tests = [member.is_inside, member.goes_there, *(step.condition for step in member.path.steps())]
                parts = [part for test in tests[::-1] for part in conjuncts(test) if part.terms]
                narrows |= {part: _narrows(part, inner) for part in parts if part not in narrows}
                found.setdefault(tuple(filter(narrows.get, parts)), []).append(member.offset.constant)
        return self._conditions[family]

    def heads_of(self, family: Family) -> frozenset[Atom]:
        """The loops' variables on which its addresses depend."""
        if family not in self._heads:
            tests = [test for tests in self.conditions_of(family) for test in tests if self._tells_threads_apart(test)]
            pending, found = leaves(family.base, self.block_of(family) or family.base, *tests), set()
            while pending:
                if (head := head_of(atom := pending.pop())) and atom not in found:
                    found.add(atom)
                    pending += leaves(head.linear) if head.linear else []
            self._heads[family] = frozenset(atom for atom in found if atom.kind == "head")
        return self._heads[family]

    def _tells_threads_apart(self, test: Poly) -> bool:
        return any(atom.kind == "index" and not atom.is_warp_uniform for atom in self.subject.sources(test))


def _narrows(condition: Poly, atoms: Iterable[Atom]) -> bool:
    if all(atom.kind in ("index", "head", "round") for atom in leaves(condition)):
        return True
    test = condition.atom
    return test is not None and test.kind == "ge" and not test.operands[0].atoms.isdisjoint(atoms)
