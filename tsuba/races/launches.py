"""Picks launches for a witness, and works out values in them."""

from __future__ import annotations

from collections.abc import Iterable

from tsuba.manifest import facts_in
from tsuba.races.orbits import leaves
from tsuba.races.solver import Model
from tsuba.races.subject import Subject
from tsuba.ranges.algebra import value_at
from tsuba.ranges.polynomials import Atom, Poly, number
from tsuba.ranges.survey import is_tracked

_LONG, _SMALL_SIZES = 1 << 20, (4, 64, 4096)
_USUAL_SIDES = {1: (32, 8, 256), 2: (4, 16), 3: (2, 8)}


def value_in(value: Poly, model: Model) -> int:
    """What the model lacks is small, except that an array is long."""

    def leaf(atom: Atom) -> int:
        kind = atom.detail[0] if atom.kind == "fact" and isinstance(atom.detail, tuple) else ""
        usual = _LONG if kind == "length" else 1 if kind else 0
        return int(min(max(usual, atom.low), atom.high))

    return value_at(value, dict(model), leaf)


def all_hold(conditions: Iterable[Poly], model: Model) -> bool:
    return all(value_in(condition, model) for condition in conditions)


def in_launch(subject: Subject, conditions: list[Poly], model: Model) -> list[Poly]:
    """With more that give the launch's facts their values in the model."""
    facts = (atom.poly for atom in leaves(*conditions) if atom.kind == "fact")
    return [*conditions, *(subject.algebra.is_zero(fact - value_in(fact, model)) for fact in facts)]


def small_model(subject: Subject, conditions: list[Poly]) -> Model | None:
    """A launch, with numbers that are easy to read and quick to run, and threads for which the conditions hold."""
    algebra = subject.algebra
    if not can_name_launches(subject) or isinstance(anything := subject.solver.solve(conditions), str):
        return None
    for most in _SMALL_SIZES:
        large = [atom for atom in anything if atom.high > most and not _is_length(atom)]
        if all(0 <= anything[atom] <= most for atom in large):
            break
        ends = [algebra.at_least_zero(side) for atom in large for side in (atom.poly, number(most) - atom.poly)]
        if not isinstance(model := subject.solver.solve([*conditions, *ends]), str):
            return model
    return anything


def can_name_launches(subject: Subject) -> bool:
    """Whether `expects` says nothing of the integers that the analysis has left out."""
    arguments = subject.kernel.arguments
    facts = (fact for formula in subject.launch.unfollowed for fact in facts_in([formula]))
    return all(kind == "argument" and not is_tracked(arguments[index].type) for kind, index in facts)


def usual_blocks(subject: Subject) -> list[list[Poly]]:
    """Conditions for a few shapes of block, if the spec leaves that open."""
    if subject.kernel.block:
        return [[]]
    rank = 3 if "threadIdxZ" in subject.ops else 2 if "threadIdxY" in subject.ops else 1
    shapes = ([side] * rank + [1] * (3 - rank) for side in _USUAL_SIDES[rank])
    sizes = [subject.launch.ops[f"blockDim{axis}"] for axis in "XYZ"]
    return [[subject.algebra.is_zero(size - side) for size, side in zip(sizes, shape, strict=True)] for shape in shapes]


def _is_length(atom: Atom) -> bool:
    return isinstance(atom.detail, tuple) and atom.detail[0] == "length"
