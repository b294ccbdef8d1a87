"""Follows round by round the variables of a loop that start from constants, such as a stride that halves."""

from __future__ import annotations

from collections.abc import Iterator

from tsuba.races.smt import atoms_under, is_leaf
from tsuba.ranges.algebra import value_at
from tsuba.ranges.loops import Head, Loop, head_of
from tsuba.ranges.paths import Path
from tsuba.ranges.polynomials import Atom, Poly

State = dict[Atom, int]
_MOST_STATES = 160


def conjuncts(condition: Poly) -> Iterator[Poly]:
    if (atom := condition.atom) and atom.kind == "all":
        yield from (part for operand in atom.operands for part in conjuncts(operand))
    else:
        yield condition


def tests_on(path: Path, since: Path | None = None) -> list[Poly]:
    return [part for step in path.steps(since) if step.role == "branch" for part in conjuncts(step.condition)]


def leaves(*values: Poly) -> list[Atom]:
    return [atom for atom in atoms_under(values) if is_leaf(atom)]


def states_of(loop: Loop) -> list[State]:
    """All the values that those variables have together at the top of a round, with any others that they follow from.

    It is empty if there are none, or too many.
    """
    chosen: set[Atom] = set()
    for variable in loop.heads:
        if variable.linear is None and variable.atom is not loop.round:
            chosen |= _closure([variable.atom]) or set()
    heads = [head for atom in sorted(chosen) if (head := head_of(atom))]
    for owner in {head.loop: None for head in heads}:
        for test in conjuncts(owner.test):
            chosen |= _closure(leaves(test)) or set()
    heads = [head for atom in sorted(chosen) if (head := head_of(atom))]
    states: list[State] = [{}] if heads else []
    for owner in {head.loop: None for head in heads}:
        own = [head for head in heads if head.loop is owner]
        needed = leaves(*(part for head in own for part in (head.first, head.next) if part))
        if any(atom > own[-1].atom for atom in needed):  # It follows from an inner loop.
            return []
        states = [state for start in states for state in _run(owner, own, start)]
        if len(states) > _MOST_STATES:
            return []
    return states


def is_power_of_two(value: Poly, assumed: frozenset[Atom] = frozenset()) -> bool:
    """Or else 0. It is so for a stride that starts as `1 << bits`, and then halves or doubles."""
    if len(terms := value.items()) != 1:
        return not terms
    ((monomial, factor),) = terms
    return factor > 0 and factor & (factor - 1) == 0 and all(_is_power_of_two(atom, assumed) for atom in monomial)


def _is_power_of_two(atom: Atom, assumed: frozenset[Atom]) -> bool:
    if atom.kind == "pow2" or atom in assumed:
        return True
    if head := head_of(atom):
        return is_power_of_two(head.first, assumed) and is_power_of_two(head.next or head.first, assumed | {atom})
    if atom.kind == "wrap":
        return atom.low >= 0 and is_power_of_two(atom.operands[0], assumed)
    return atom.kind in ("floor", "div") and all(is_power_of_two(operand, assumed) for operand in atom.operands)


def _closure(atoms: list[Atom]) -> set[Atom] | None:
    """With all the variables that they follow from. None if they follow from anything else."""
    found, pending = set(), list(atoms)
    while pending:
        if (atom := pending.pop()) not in found:
            if (head := head_of(atom)) is None:
                return None
            found.add(atom)
            pending += leaves(head.first, head.next or head.first)
    return found


def _run(loop: Loop, heads: list[Head], start: State) -> list[State]:
    def may_hold(condition: Poly, state: State) -> bool:
        parts = (part for part in conjuncts(condition) if state.keys() >= set(leaves(part)))
        return all(value_at(part, {}, state.__getitem__) for part in parts)

    if start and not all(may_hold(step.condition, start) for step in loop.entry.steps()):
        return []
    found: list[State] = []
    state = start | {head.atom: value_at(head.first, {}, start.__getitem__) for head in heads}
    while state not in found and len(found) <= _MOST_STATES:
        if not all(head.atom.low <= state[head.atom] <= head.atom.high for head in heads):
            break
        found.append(state)
        if not may_hold(loop.test, state):
            break
        state = state | {head.atom: value_at(head.next, {}, state.__getitem__) for head in heads if head.next}
    return found
