"""Runs a thread through an outline, taking both ways wherever a test is not known, until no new state comes up."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import NamedTuple

from tsuba.ir import nodes as ir
from tsuba.races.accesses import COMMITS, WAITS, Family
from tsuba.races.protocol.knowledge import Knowledge
from tsuba.races.protocol.outline import Branch, Event, NewRound, Node, Uses
from tsuba.races.protocol.script import Cut, Script
from tsuba.races.protocol.signals import COPIES, NAMED, Barrier, Give, Meet, Signal, Step, Use, Wait
from tsuba.races.protocol.spans import Value
from tsuba.races.protocol.stretches import Stretch, smallest
from tsuba.ranges.polynomials import Atom

_Queue = tuple[str, tuple[frozenset[Use], ...]]
"""The groups of asynchronous accesses that have not been waited for. The last is not yet committed."""
_STEPS_FOR_A_STATE = 12


class UnknownBarrierError(Exception):
    """It is not known at which barrier a thread arrives."""


class _State(NamedTuple):
    node: Node
    known: Knowledge
    queues: frozenset[_Queue] = frozenset()
    steps: tuple[Step, ...] = ()
    """Those of the last effect that are still to be taken."""

    def at(self, node: Node, known: Knowledge | None = None) -> _State:
        return _State(node, (known or self.known).about(node.live), self.queues, self.steps)


class Machine:
    """For the threads that have these values. Raises `UnknownBarrierError`."""

    def __init__(self, script: Script, cut: Cut, values: Mapping[Atom, Value]) -> None:
        self._script, self._roots, outline = script, cut.roots, script.outline(cut)
        self._next: dict[_State, tuple[list[_State], list[Use]]] = {}
        self.own_overlaps: set[tuple[Use, Use]] = set()
        """An asynchronous access, and one that the same thread makes before waiting for it."""
        self.counts: set[tuple[Barrier, int]] = set()
        """The numbers of threads that it gives to named barriers."""
        self.waits_at: dict[ir.Effect, set[Barrier | None]] = {}
        """Where each effect may wait. None stands for a barrier or a parity that is not known."""
        self._starts = [frozenset({_State(outline.start, Knowledge(frozenset(values.items()))).at(outline.start)})]
        self._numbers = {self._starts[0]: 0}
        graph = smallest(list(map(self._stretch, self._starts)))
        running = frozenset(use for each in graph if each.may_end for use in each.uses if use.family.kind.queue)
        self.graph = *graph, Stretch(running, True, ())

    def _stretch(self, starts: frozenset[_State]) -> Stretch:
        """It adds the starts of those that follow."""
        seen, pending = set(starts), list(starts)
        exits: dict[Step, set[_State]] = {}
        uses: set[Use] = set()
        while pending:
            state = pending.pop()
            uses.update(*(group for _, groups in state.queues for group in groups))
            if state.steps:
                exits.setdefault(state.steps[0], set()).add(state._replace(steps=state.steps[1:]))
                continue
            if state not in self._next:
                self._script.spend(_STEPS_FOR_A_STATE)
                self._next[state] = self._advance(state)
            after, made = self._next[state]
            uses.update(made)
            pending += [each for each in after if each not in seen]
            seen.update(after)
        self._script.spend(len(seen))
        steps = sorted(exits, key=self._script.order_of)
        may_end = any(not state.node.ways and not state.steps for state in seen)
        return Stretch(frozenset(uses), may_end, tuple((step, self._number(frozenset(exits[step]))) for step in steps))

    def _number(self, starts: frozenset[_State]) -> int:
        if starts not in self._numbers:
            self._numbers[starts] = len(self._starts)
            self._starts.append(starts)
        return self._numbers[starts]

    def _advance(self, state: _State) -> tuple[list[_State], list[Use]]:
        node = state.node
        if isinstance(node, Uses):
            return self._use(state, node)
        if isinstance(node, Branch):
            outcomes = self._script.reasoner.outcomes(node.reads[0], state.known)
            return [state.at(node.ways[not holds], known) for holds, known in outcomes], []
        if isinstance(node, NewRound):
            known = self._script.reasoner.in_new_round(node, state.known)
            return [state.at(node.ways[0], known)] if known else [], []
        return [after.at(node.ways[0]) for after in self._event(state)] if isinstance(node, Event) else [], []

    # Accesses

    def _use_of(self, family: Family, state: _State) -> Use:
        heads = self._script.heads_of(family)
        return Use(family, frozenset(item for item in state.known.values if item[0] in heads))

    def _use(self, state: _State, node: Uses) -> tuple[list[_State], list[Use]]:
        uses, queues = [self._use_of(family, state) for family in node.families], dict(state.queues)
        for *committed, newest in queues.values():
            self.own_overlaps.update((running, use) for group in committed for running in group for use in uses)
            self.own_overlaps.update((running, use) for running in newest for use in uses if running != use)
        for running in uses:
            if queue := running.family.kind.queue:
                *committed, newest = queues.get(queue, (frozenset[Use](),))
                queues[queue] = *committed, newest | {running}
                others = (use for use in uses if self._script.may_follow(use.family, running.family, node))
                self.own_overlaps.update((running, use) for use in others)
        return [state._replace(queues=frozenset(queues.items())).at(node.ways[0])], uses

    def _past_queue(self, state: _State, effect: ir.Effect) -> _State:
        queues, name = dict(state.queues), COMMITS.get(effect.op) or WAITS[effect.op]
        groups, most = queues.pop(name, ()), self._script.most_pending[name] + 2
        if effect.op in WAITS:
            groups = groups[-1 - int(effect.options["pending"]) :]
        else:  # No wait tells the oldest groups apart.
            groups = (*groups, frozenset())
            groups = (frozenset().union(*groups[: 1 - most]), *groups[1 - most :])
        while groups and not groups[0]:
            groups = groups[1:]
        return state._replace(queues=frozenset([*queues.items(), *[(name, groups)] * bool(groups)]))

    # Effects

    def _event(self, state: _State) -> Iterator[_State]:
        effect, script = state.node.stmt, self._script
        assert isinstance(effect, ir.Effect)
        if effect.op in COMMITS or effect.op in WAITS:
            yield self._past_queue(state, effect)
        elif effect in script.meetings:
            reach = script.meetings[effect]
            yield state._replace(steps=(Meet(reach, None if reach == "cluster" else effect),))
        else:
            steps = tuple(self._steps(state, effect, script.signals[effect]))
            if effect.results and (answer := script.analysis.value(effect).atom):
                yield state._replace(known=state.known.given(answer, 0))
                state = state._replace(known=state.known.given(answer, 1))
            yield state._replace(steps=steps)

    def _steps(self, state: _State, effect: ir.Effect, signal: Signal) -> Iterable[Step]:
        number, amount, blocks = (self._script.reasoner.value(each, state.known) for each in signal.operands)
        if not (isinstance(number, int) and isinstance(amount, int) and isinstance(blocks, int)):
            if signal.gives:
                raise UnknownBarrierError(signal.bank)
            self.waits_at.setdefault(effect, set()).add(None)
            return []
        barrier = Barrier(signal.bank, number, None if signal.blocks is None else blocks)
        if signal.waits:
            self.waits_at.setdefault(effect, set()).add(barrier)
        if signal.bank == NAMED:
            self.counts.add((barrier, amount))
            return [Give(barrier, 1, 0), *[Wait(barrier, None)] * signal.waits]
        if effect.op not in COPIES:
            return [Give(barrier, 1, -amount) if signal.gives else Wait(barrier, amount)]
        family = self._script.copies[effect]
        ranks = [None] if signal.blocks is None else [rank for rank in range(blocks.bit_length()) if blocks >> rank & 1]
        use = self._use_of(family, state) if family.root in self._roots else None
        copies = [use and use._replace(block=rank) for rank in ranks]
        if use:
            running = (each for _, groups in state.queues for group in groups for each in group)
            self.own_overlaps.update(product(running, filter(None, copies)))
        barriers = (barrier._replace(block=rank) for rank in ranks)
        return [Give(each, 0, family.kind.size, copy) for each, copy in zip(barriers, copies, strict=True)]
