"""Writes the conditions of a witness as a check of the launch, which a host can always work out."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tsuba.diagnostics import Position
from tsuba.manifest import LARGEST_WHOLE, Formula, LaunchCheck, Message
from tsuba.manifest.checks import joined
from tsuba.races.orbits import conjuncts
from tsuba.ranges.formulas import Writer
from tsuba.ranges.polynomials import TRUE, Poly

_LARGEST_FORMULA, _LARGEST_CHECK = 600, 2_000
_UNWORKABLE: Formula = ["floor", ["infinity"]]
Describe = Callable[[Callable[[Poly], Formula]], Message]
"""Gives the message, with a way to write the numbers in it."""


def check_of(code: str, conditions: Sequence[Poly], at: Position, describe: Describe) -> LaunchCheck | None:
    """It refuses the launches in which all the conditions hold. None if it would be too long."""
    writer, tests = Writer(longest=_LARGEST_FORMULA), list[Formula]()
    for condition in (part for whole in conditions for part in conjuncts(whole) if part != TRUE):
        tests.append(_bare(writer.value(condition), tests))
    tests += (["grid", axis] for axis in range(3))  # An empty grid runs nothing.
    holds: Formula = ["or", ["not", tests[0]], ["not", _all(tests[1:])]]
    message = joined(describe(lambda value: _bare(writer.value(value), [])))
    if writer.terms or _size(holds) > _LARGEST_CHECK:
        return None
    span = at.authors
    return LaunchCheck(code=code, holds=holds, message=message, file=span.source.name, line=span.line)


def _bare(formula: Formula, tests: list[Formula]) -> Formula:
    """Without the steps that fail beyond 53 bits, as that is no reason to refuse. It adds tests in their place."""
    if not isinstance(formula, list):
        return formula
    if formula == _UNWORKABLE:
        tests.append(0)
        return 0
    if formula[0] == "select" and formula[3] == _UNWORKABLE:
        tests.append(_bare(formula[1], tests))
        return _bare(formula[2], tests)
    operands = [_bare(operand, tests) for operand in formula[1:]]
    if formula[0] != "floor":
        return [formula[0], *operands]
    bounds: list[Formula] = [["le", operands[0], LARGEST_WHOLE], ["ge", operands[0], -LARGEST_WHOLE]]
    tests += (bound for bound in bounds if bound not in tests)
    return operands[0]


def _all(tests: list[Formula]) -> Formula:
    """In order, and no deeper than it need be."""
    half = len(tests) // 2
    return ["and", _all(tests[:half]), _all(tests[half:])] if half else tests[0]


def _size(formula: Formula) -> int:
    return 1 + sum(map(_size, formula[1:])) if isinstance(formula, list) else 1
