"""Guesses at threads, as formulas of the launch: the first to get somewhere, those at edges, one with an address."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from tsuba.races.digits import solved, substituted
from tsuba.races.orbits import leaves
from tsuba.races.smt import atoms_under
from tsuba.races.subject import Subject
from tsuba.ranges.polynomials import ONE, ZERO, Atom, Poly

Chosen = dict[Atom, Poly]
_QUOTIENTS, _REMAINDERS = ("floor", "div"), ("mod", "rem")
_UNDONE = (*_QUOTIENTS, *_REMAINDERS, "xor", "wrap", "same")


def earliest(subject: Subject, conditions: Iterable[Poly], free: Iterable[Atom]) -> Chosen:
    """The least values that pass the tests from below, such as `x > 0` and `i === n - 1`."""
    chosen: Chosen = {}
    left = set(free)
    for condition in conditions:
        if (unequal := (ONE - condition).atom) and unequal.kind == "eq":
            value = substituted(subject, unequal.operands[0], chosen)
            if substituted(subject, value, dict.fromkeys(left, ZERO)) == ZERO:
                chosen |= inverted(subject, value - 1, left)
                left -= chosen.keys()
        test = condition.atom
        if test is None or test.kind not in ("ge", "eq") or left.isdisjoint(leaves(test.operands[0])):
            continue
        value = substituted(subject, test.operands[0], chosen)
        at_zero = substituted(subject, value, dict.fromkeys(left, ZERO))
        if test.kind == "ge":
            rising = [atom for atom in left if value.split(atom)[0].low > 0]
            if at_zero.low >= 0 or not rising:
                continue
            value = substituted(subject, value, dict.fromkeys(left.difference(rising), ZERO))
            value += subject.algebra.min(at_zero, ZERO) - at_zero
        chosen |= inverted(subject, value, left) if at_zero != ZERO else {}
        left -= chosen.keys()
    return dict.fromkeys(left, ZERO) | chosen


def landmarks(subject: Subject, start: Chosen, free: Collection[Atom], values: Iterable[Poly]) -> Iterator[Chosen]:
    """The first threads from `start` on, the last to pass each test, and those where a quotient goes up."""
    yield start
    yield from (start | {atom: start[atom] + step} for step in (1, 2, 3) for atom in free)
    others = {atom: value for atom, value in start.items() if atom not in free}
    for atom in atoms_under(values):
        if atom.kind in ("ge", *_QUOTIENTS, *_REMAINDERS) and (
            used := set(leaves(atom.operands[0])).intersection(free)
        ):
            value = substituted(subject, atom.operands[0], others)
            if atom.kind != "ge" and not atom.operands[1].is_launch:
                continue
            for zero in [value] if atom.kind == "ge" else [value - atom.operands[1] + step for step in (1, 0, -1)]:
                yield start | inverted(subject, zero, used)


def inverted(subject: Subject, zero: Poly, free: Collection[Atom], keeps_row: bool = False) -> Chosen:
    """Like `solved`, but it also looks through remainders and `^`, and through quotients unless it keeps the row."""
    return all_inverted(subject, [zero], free, keeps_row)


def all_inverted(subject: Subject, zeros: Sequence[Poly], free: Collection[Atom], keeps_row: bool = False) -> Chosen:
    """For several values at once, such as a row and a column that are the quotient and the remainder of one index."""
    free, kinds = set(free), [kind for kind in _UNDONE if not (keeps_row and kind in _QUOTIENTS)]
    atoms = dict.fromkeys(atom for zero in zeros for atom in zero.atoms)
    steps = [atom for atom in atoms if atom.kind in kinds and not free.isdisjoint(leaves(atom.poly))]
    found = {atom: value for zero in zeros for atom, value in solved(subject, zero, [*free, *steps]).items()}
    chosen = {atom: value for atom, value in found.items() if atom in free}
    pending = {atom: found.get(atom, ZERO) for atom in steps}
    while pending:
        operand, value = _undone(subject, max(pending, key=lambda atom: (_age(atom.operands[0]), atom)), pending)
        if operand.atom and operand.atom.kind in _UNDONE:
            pending[operand.atom] = value
        elif value.is_launch:
            chosen |= inverted(subject, substituted(subject, operand, chosen) - value, free - chosen.keys())
    return chosen


def _age(value: Poly) -> int:
    return max(value.atoms, default=0)


def _undone(subject: Subject, atom: Atom, pending: Chosen) -> tuple[Poly, Poly]:
    """Takes the atom out of `pending`, and gives its operand with the value that this must have."""
    first, last = atom.operands[0], atom.operands[-1]
    if atom.kind == "xor":
        varying, mask = (last, first) if first.is_launch else (first, last)
        return varying, subject.algebra.make("xor", pending.pop(atom), mask)
    if atom.kind in ("wrap", "same"):
        return first, pending.pop(atom)
    parts = [each for each in pending if each.operands == atom.operands and each.kind != "xor"]
    values = {each.kind in _QUOTIENTS: pending.pop(each) for each in parts}
    return first, values.get(True, ZERO) * last + values.get(False, ZERO)
