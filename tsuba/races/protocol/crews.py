"""Sorts the threads of a cluster into crews: lanes of one warp that take the same part in its barriers."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

from tsuba.ir import nodes as ir
from tsuba.races.accesses import WARP
from tsuba.races.agreement import threads_of
from tsuba.races.orbits import conjuncts
from tsuba.races.protocol.outline import Uses
from tsuba.races.protocol.relevance import is_own
from tsuba.races.protocol.script import Script
from tsuba.races.protocol.signals import Bank
from tsuba.races.protocol.spans import Evaluator, Value, tidied
from tsuba.races.smt import is_leaf
from tsuba.ranges.polynomials import Atom, Poly

_TESTS = ("ge", "eq", "all")
Indices = dict[Atom, Value]


@dataclass(frozen=True)
class Role:
    values: frozenset[tuple[Atom, Value]]
    """All that its barriers and the ways to them depend on, of a thread's indices."""
    gives: frozenset[Bank]
    waits: frozenset[Bank]


@dataclass(eq=False)
class Crew:
    role: Role
    block: int
    warp: int
    ranks: int = 0
    """One bit for each of its threads, by its place in the block."""
    threads: list[Evaluator] = field(default_factory=list)
    """Each knows its thread's indices."""


def _blocks(script: Script) -> Iterator[Indices]:
    """What is known of each block's indices from its rank in the cluster."""
    sizes = script.subject.kernel.cluster or (1, 1, 1)
    atoms = [script.analysis.launch.ops[f"blockIdx{axis}"].atom for axis in "XYZ"]
    for place in product(*map(range, sizes[::-1])):
        known = zip(atoms, sizes, place[::-1], strict=True)
        yield {atom: tidied(0, atom.high, size, rest) for atom, size, rest in known if atom and size > 1}


def _own_atoms(value: Poly, kinds: tuple[str, ...] | None, seen: set[Atom]) -> Iterator[Atom]:
    """The outermost of those that follow from indices alone. `kinds` limits which count."""
    for atom in sorted(value.atoms - seen):
        seen.add(atom)
        if is_own(atom.poly) and (kinds is None or atom.kind in kinds):
            yield atom
        elif not is_leaf(atom):
            yield from (part for operand in atom.operands for part in _own_atoms(operand, kinds, seen))


@dataclass
class _Part:
    """What the threads do that pass some tests of their indices."""

    atoms: set[Atom] = field(default_factory=set)
    gives: set[Bank] = field(default_factory=set)
    waits: set[Bank] = field(default_factory=set)


def _parts(script: Script) -> dict[tuple[Poly, ...], _Part]:
    parts: dict[tuple[Poly, ...], _Part] = defaultdict(_Part)
    for node in script.whole.nodes:
        if node.stmt and not isinstance(node, Uses):
            tests = (each for step in script.analysis.paths[node.stmt].steps() for each in conjuncts(step.condition))
            part = parts[tuple(filter(is_own, tests))]
            if isinstance(node.stmt, ir.Effect) and (signal := script.signals.get(node.stmt)):
                part.atoms.update(atom for value in signal.operands for atom in _own_atoms(value, None, set()))
                part.gives.update([signal.bank] * signal.gives)
                part.waits.update([signal.bank] * signal.waits)
            else:
                part.atoms.update(atom for value in node.reads for atom in _own_atoms(value, _TESTS, set()))
    return parts


def _role(parts: list[_Part], evaluate: Evaluator) -> Role:
    values = ((atom, evaluate.atom(atom)) for part in parts for atom in part.atoms)
    return Role(
        frozenset(item for item in values if isinstance(item[1], int)),
        frozenset(bank for part in parts for bank in part.gives),
        frozenset(bank for part in parts for bank in part.waits),
    )


def crews_of(script: Script) -> list[Crew]:
    parts = _parts(script)
    crews: dict[object, Crew] = {}
    threads = threads_of(script.subject.kernel, script.analysis)
    script.spend(len(threads) * math.prod(script.subject.kernel.cluster or ()) * len(parts))
    for block, of_block in enumerate(_blocks(script)):
        for rank, of_thread in enumerate(threads):
            evaluate = Evaluator(of_block | of_thread, {})
            role = _role([part for tests, part in parts.items() if evaluate.may_hold(tests)], evaluate)
            crew = crews.setdefault((role, block, rank // WARP), Crew(role, block, rank // WARP))
            crew.ranks |= 1 << rank
            crew.threads.append(evaluate)
    return list(crews.values())
