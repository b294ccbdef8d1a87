"""Picks launches for a witness, and works out values in them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from random import Random
from typing import TypeVar

from tsuba.ir.types import Scalar
from tsuba.manifest import facts_in
from tsuba.races.orbits import conjuncts, leaves
from tsuba.races.smt import atoms_under, is_leaf
from tsuba.races.solver import Model
from tsuba.races.subject import Subject
from tsuba.ranges.algebra import value_at
from tsuba.ranges.polynomials import Atom, Poly, number
from tsuba.ranges.survey import is_tracked

_LONG, _SMALL_SIZES = 1 << 20, (4, 64, 4096)
_PROBED_SIZES, _PROBED_GRIDS, _LARGEST_POWER = (8, 20, 33, 48, 64, 256, 1000), (1, 2, 2, 3, 4, 9), 16
_MOST_MODES, _MOST_TRIED, _SCALES = 8, 16, (37, 1001)
Shape = tuple[int, int, int]
_USUAL_SHAPES = {1: [(32, 1, 1), (8, 1, 1), (256, 1, 1)], 2: [(4, 4, 1), (16, 16, 1)], 3: [(2, 2, 2), (8, 8, 8)]}
_OTHER_SHAPES = {
    1: [(threads, 1, 1) for threads in (64, 128, 96, 48, 16, 192, 512, 1024)],
    2: [(8, 8, 1), (32, 4, 1), (32, 8, 1), (16, 8, 1), (32, 32, 1)],
    3: [(4, 4, 4), (8, 8, 4)],
}
_T = TypeVar("_T")


def value_in(value: Poly, model: Model) -> int:
    return value_at(value, dict(model), usual_value)


def usual_value(atom: Atom) -> int:
    """What a model lacks is small, except that an array is long."""
    return _within(atom, _LONG if _is_length(atom) else int(atom.kind == "fact"))


def all_hold(conditions: Iterable[Poly], model: Model) -> bool:
    return all(value_in(condition, model) for condition in conditions)


def in_launch(subject: Subject, conditions: list[Poly], model: Model) -> list[Poly]:
    """With more that give the launch's facts their values in the model."""
    facts = (atom.poly for atom in leaves(*conditions) if atom.kind == "fact")
    return [*conditions, *(subject.algebra.is_zero(fact - value_in(fact, model)) for fact in facts)]


def with_facts(subject: Subject, conditions: Sequence[Poly], facts: dict[Atom, Poly]) -> list[Poly]:
    """With other values in place of these atoms of the launch, at any depth."""
    known = dict(facts)
    for atom in atoms_under(conditions):
        if not is_leaf(atom) and atom not in facts:
            known[atom] = subject.algebra.remade(atom.kind, [operand.replaced(known) for operand in atom.operands])
    return [condition.replaced(known) for condition in conditions]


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
        if model == "too hard":
            break
    return anything


def model_among(subject: Subject, conditions: list[Poly], launches: Iterable[Model]) -> Model | None:
    """In a given launch no two unknowns are multiplied, so this works where the whole question is too hard."""
    on_launch = [condition for condition in conditions if condition.is_launch]
    for launch in islice((each for each in launches if all_hold(on_launch, each)), _MOST_TRIED):
        if not isinstance(model := subject.solver.solve(in_launch(subject, conditions, launch)), str):
            return model
    return None


def neighbours(launch: Model) -> list[Model]:
    """Each has another value for one fact, or larger ones for all arguments."""
    facts = {atom: value for atom, value in launch.items() if atom.kind == "fact"}
    arguments = [atom for atom in facts if isinstance(atom.detail, tuple) and atom.detail[0] == "argument"]
    scaled = [facts | {atom: _within(atom, facts[atom] * times) for atom in arguments} for times in _SCALES]
    changed = [
        facts | {atom: other}
        for atom, value in facts.items()
        for other in dict.fromkeys([value - 1, value + 1, value // 2, value * 2, value * 5 + 3, value // 100])
        if other == _within(atom, other) != value
    ]
    return [*changed, *scaled]


def can_name_launches(subject: Subject) -> bool:
    """Whether `expects` says nothing of the integers that the analysis has left out."""
    arguments = subject.kernel.arguments
    facts = (fact for formula in subject.launch.unfollowed for fact in facts_in([formula]))
    return all(kind == "argument" and not is_tracked(arguments[index].type) for kind, index in facts)


def usual_blocks(subject: Subject) -> list[list[Poly]]:
    """The conditions for each of the usual shapes."""
    return [_has_shape(subject, shape) for shape in usual_shapes(subject)]


def _has_shape(subject: Subject, shape: Shape) -> list[Poly]:
    sizes = (subject.launch.ops[f"blockDim{axis}"] for axis in "XYZ")
    return [subject.algebra.is_zero(size - side) for size, side in zip(sizes, shape, strict=True)]


def usual_shapes(subject: Subject) -> list[Shape]:
    """The spec's block, or small and large ones."""
    return [subject.kernel.block] if subject.kernel.block else _USUAL_SHAPES[_rank(subject)]


def other_shapes(subject: Subject) -> list[Shape]:
    return [] if subject.kernel.block else _OTHER_SHAPES[_rank(subject)]


def _rank(subject: Subject) -> int:
    return 3 if "threadIdxZ" in subject.ops else 2 if "threadIdxY" in subject.ops else 1


def scalars_in(launch: Model) -> list[int]:
    return [value for atom, value in launch.items() if isinstance(atom.detail, tuple) and atom.detail[0] == "argument"]


def launch_of(subject: Subject, size: int, shape: Shape, conditions: Sequence[Poly] = ()) -> Model | None:
    """Of one cluster, with whole numbers as near to this size as `expects` and the conditions allow."""
    wanted = _launch(subject, lambda: size, shape, lambda: 1)
    conditions = [*subject.expected, *conditions]
    if not can_name_launches(subject):
        return None
    if (launch := _mended(wanted, conditions)) is not None:
        return launch
    found = small_model(subject, [*conditions, *_has_shape(subject, shape)])
    return None if found is None else wanted | found


def reshaped(subject: Subject, launch: Model, shape: Shape) -> Model | None:
    sizes = (subject.launch.ops[f"blockDim{axis}"].atom for axis in "XYZ")
    return _mended(launch | {size: side for size, side in zip(sizes, shape, strict=True) if size}, subject.expected)


def probes(subject: Subject) -> list[Model]:
    """A fixed sample of the launches that pass `expects`, smallest first. Their sizes are related, as real ones are."""
    dice, shapes, found = Random(0), [*usual_shapes(subject), *other_shapes(subject)], []
    modes = _modes(subject)

    def pick(values: Sequence[_T]) -> _T:
        return values[int(dice.random() * len(values))]  # Only `random` is the same in every Python.

    for base in _PROBED_SIZES:
        near = base, base, base, base - 1, base + 1, base // 2, 2 * base, 4 * base, base * base, 1, 2, 3, 4, 8
        mixes = (base, base, base - 1), (base, base, base // 2), (base, 2, 4), (base, 0, 1, 2, 3, 5)
        for sizes in ((base,), (base,), *mixes, near, near):
            wanted = _launch(subject, partial(pick, sizes), pick(shapes), partial(pick, _PROBED_GRIDS))
            wanted |= {fact: pick(values) for fact, values in modes.items()}
            if (launch := _mended(wanted, subject.expected)) is not None:
                found.append(launch)
    return found


def _modes(subject: Subject) -> dict[Atom, list[int]]:
    """The arguments that the kernel compares with a few small numbers, each with those and one more."""
    paths = {access.path: None for family in subject.accesses.families for access in family.members}
    tests = {step.condition: None for path in paths for step in path.steps() if step.role == "branch"}
    found: dict[Atom, set[int]] = {}
    for gap in (atom.operands[0] for atom in atoms_under(tests) if atom.kind == "eq"):
        for fact in (atom for atom in gap.atoms if atom.kind == "fact" and abs(gap.terms.get((atom,), 0)) == 1):
            low, high = (fact.poly - gap * gap.terms[fact,]).range
            if high - low < _MOST_MODES and (low, high) != (0, 0):
                found.setdefault(fact, set()).update(range(int(low), int(high) + 1))
    return {
        fact: [_within(fact, each) for each in (*sorted(values), min(values) - 1)] for fact, values in found.items()
    }


def _launch(subject: Subject, size: Callable[[], int], shape: Shape, clusters: Callable[[], int]) -> Model:
    """Its views are contiguous."""
    facts, kernel, launch = subject.launch, subject.kernel, dict[Atom, int]()

    def put(fact: Poly | None, value: int) -> None:
        if fact and (atom := fact.atom):
            launch[atom] = _within(atom, value)

    for var, position in facts.positions.items():
        put(facts.argument(position), size() if isinstance(var.type, Scalar) else 1)
        put(facts.length(position) if var in kernel.lengths else None, size())
    for view in filter(None, map(subject.view, subject.places.roots)):
        for axis, stride in enumerate(view.strides):
            put(stride, math.prod(value_in(length, launch) for length in view.shape[axis + 1 :]))
    for letter, side, blocks in zip("XYZ", shape, kernel.cluster or (1, 1, 1), strict=True):
        put(facts.ops[f"blockDim{letter}"], side)
        put(facts.ops[f"gridDim{letter}"], blocks * (clusters() if f"blockIdx{letter}" in subject.ops else 1))
    return launch


def _mended(launch: Model, conditions: Sequence[Poly]) -> Model | None:
    """Changes one number after another, as little as it can, until the conditions hold."""
    parts = [part for condition in conditions for part in conjuncts(condition)]
    for _ in range(len(parts) + 1):
        if (failed := next((part for part in parts if not value_in(part, launch)), None)) is None:
            return launch
        changed = [
            launch | {fact: value}
            for fact in leaves(failed)[::-1]
            if not (isinstance(fact.detail, tuple) and fact.detail[0] == "block")
            for value in islice(
                (each for each in _near(fact, failed, launch) if value_in(failed, launch | {fact: each})), 2
            )
        ]
        if not changed:
            return None
        launch = max(changed, key=lambda each: sum(value_in(part, each) for part in parts))
    return None


def _near(fact: Atom, condition: Poly, launch: Model) -> list[int]:
    """Values for the fact that may make the condition hold, nearest first."""
    now, found = value_in(fact.poly, launch), {1 << power for power in range(_LARGEST_POWER)}
    for atom in (atom for atom in atoms_under([condition]) if atom.operands):
        if atom.kind in ("ge", "eq"):
            slope, rest = (value_in(part, launch) for part in atom.operands[0].split(fact))
            found |= {-rest // slope + step for step in (-1, 0, 1)} if slope else set()
        elif divisor := value_in(atom.operands[-1], launch):
            found |= {-(-now // divisor) * divisor, divisor}
    allowed = (value for value in found if value == _within(fact, value))
    return sorted(allowed, key=lambda value: (value < 1, abs(value - now), value))


def _within(atom: Atom, value: int) -> int:
    return int(min(max(value, atom.low), atom.high))


def _is_length(atom: Atom) -> bool:
    return isinstance(atom.detail, tuple) and atom.detail[0] == "length"
