"""Finds the barriers whose phases can be counted on: each ends just when the same threads have added their shares."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.access import Root
from tsuba.races.accesses import is_block_barrier
from tsuba.races.protocol.casting import Casting
from tsuba.races.protocol.machines import UnknownBarrierError
from tsuba.races.protocol.script import Cut, Script
from tsuba.races.protocol.signals import NAMED, Bank, Barrier, Give, barrier_operand, is_remote
from tsuba.races.protocol.spans import Evaluator, Value, span_of
from tsuba.races.protocol.stretches import Graph
from tsuba.races.protocol.teams import Member, Share
from tsuba.races.subject import Subject


def find_sound_banks(script: Script, casting: Casting) -> None:
    """Leaves only those in `casting.banks`, and fills in its shares."""
    casting.banks = {bank for bank in casting.banks if _is_set_up(script, bank)}
    while (bank := _first_unsound(script, casting)) is not None:
        # What was shown of the others may have rested on this one.
        casting.banks.remove(bank)
        casting.forget()


def _first_unsound(script: Script, casting: Casting) -> Bank | None:
    banks = [bank for bank in dict.fromkeys(each.bank for each in script.signals.values()) if bank in casting.banks]
    try:
        for bank in banks:
            if not _shares_add_up(script, casting, bank):
                return bank
        return next((bank for bank in banks if not _keeps_its_phases(casting, bank)), None)
    except UnknownBarrierError as error:
        unsound: Bank = error.args[0]
        return unsound


def _is_set_up(script: Script, bank: Bank) -> bool:
    if isinstance(bank, str):
        uses = (effect for effect, signal in script.signals.items() if signal.bank == bank)
        return not any(map(script.subject.in_warp.is_divergent, uses))
    return bank not in script.unclear and is_made_in_time(script.subject, bank)


def is_made_in_time(subject: Subject, bank: Root) -> bool:
    """Between making these mbarriers and using them comes a barrier of the block, or of a cluster that uses them."""
    places = ((effect, barrier_operand(effect)) for effect in subject.effects)
    uses = [effect for effect, place in places if place and bank in subject.places.found[place].roots]
    is_far, makers = any(map(is_remote, uses)), set(_makers(subject, bank))
    for body in _bodies_outside_loops(subject.kernel.body):
        for place, stmt in enumerate(body):
            if isinstance(stmt, ir.Effect) and (stmt.op.startswith("clusterSync") or is_block_barrier(stmt) > is_far):
                before, after = (set(walk.effects(part)) for part in (body[:place], body[place:]))
                if before >= makers and after.issuperset(uses):
                    return bool(subject.kernel.cluster) or not is_far
    return False


def _bodies_outside_loops(body: ir.Body) -> Iterator[ir.Body]:
    yield body
    for stmt in (stmt for stmt in body if not isinstance(stmt, ir.Loop)):
        for inner in walk.bodies(stmt):
            yield from _bodies_outside_loops(inner)


def _makers(subject: Subject, bank: Bank) -> list[ir.Effect]:
    effects = (effect for effect in subject.effects if effect.op == "mbarrierInit")
    return [effect for effect in effects if bank in subject.places.found[effect.args[0]].roots]


def _arrivals_of(script: Script, barrier: Barrier) -> set[Value]:
    """The numbers that `mbarrierInit` may give it."""
    value, evaluate, found = script.analysis.value, Evaluator({}, {}), set[Value]()
    for effect in _makers(script.subject, barrier.bank):
        numbers = span_of(evaluate(value(walk.operands(effect.args[0])[1])))
        if numbers.low <= barrier.number <= numbers.high and (barrier.number - numbers.rest) % (numbers.step or 1) == 0:
            found.add(evaluate(value(effect.args[1])))
    return found


def _shares_add_up(script: Script, casting: Casting, bank: Bank) -> bool:
    has_copies = any(script.signals[copy].bank == bank for copy in script.copies if copy in script.signals)
    arrivals, owed = Counter[Barrier](), Counter[Barrier]()
    counts: dict[Barrier, set[Value]] = defaultdict(set)
    for crew in (crew for crew in casting.crews if bank in crew.role.gives):
        banks = (crew.role.gives | crew.role.waits) & casting.banks if has_copies else frozenset({bank})
        machine = casting.machine(crew, Cut(frozenset(), banks))
        member = Member(machine.graph, crew.block, crew.warp)
        for barrier, count in machine.counts:
            counts[member.resolved(barrier)].add(count)
        for barrier, share in _shares(member, bank, has_copies).items():
            casting.shares[crew][barrier] = share
            arrivals[barrier] += share[0] * len(crew.threads)
            owed[barrier] += share[1] * len(crew.threads)
    return all(
        (counts[barrier] if bank == NAMED else _arrivals_of(script, barrier)) == {total} and not owed[barrier]
        for barrier, total in arrivals.items()
    )


def _shares(member: Member, bank: Bank, has_copies: bool) -> dict[Barrier, Share]:
    """A guess, which the teams test: what it gives the first time, up to its next wait."""
    found: dict[Barrier, Share] = {}
    for step, to in (way for stretch in member.graph for way in stretch.exits):
        if isinstance(step, Give) and step.barrier.bank == bank and member.resolved(step.barrier) not in found:
            gives = [step, *_gives_from(member.graph, to)] if has_copies else [step]
            own = [give for give in gives if member.resolved(give.barrier) == member.resolved(step.barrier)]
            found[member.resolved(step.barrier)] = sum(give.arrivals for give in own), sum(give.bytes for give in own)
    return found


def _gives_from(graph: Graph, at: int) -> Iterator[Give]:
    for _ in graph:
        if not (ways := [(step, to) for step, to in graph[at].exits if isinstance(step, Give)]):
            return
        give, at = ways[0]
        yield give


def _keeps_its_phases(casting: Casting, bank: Bank) -> bool:
    """Whether no thread can add to a phase before the one before it has ended."""
    for crew in {casting.kind_of([crew]): crew for crew in casting.crews if bank in crew.role.gives}.values():
        doubted = {barrier for barrier in casting.shares[crew] if barrier.bank == bank}
        for team in casting.teams([crew], frozenset(), frozenset({bank})):
            if not (doubted := {barrier for barrier in doubted if (0, barrier) in team.too_early}):
                break
        else:
            return False
    return True
