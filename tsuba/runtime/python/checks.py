"""Evaluates the checks that the compiler derived for a launch, and raises the error of the first that fails."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, cast

from tsuba.diagnostics import TsubaError
from tsuba.manifest import Condition, Formula, LaunchCheck, Message, RoutineVariant, Variant
from tsuba.manifest.reading import validate_checks
from tsuba.runtime.python import formulas
from tsuba.runtime.python.interface import Dimensions
from tsuba.runtime.python.scalars import shown

Facts = dict[str, Any]
"""A sequence for each kind of numbered fact."""
UNWORKABLE = (ArithmeticError, TypeError, ValueError)
"""What a formula raises if it cannot be worked out."""


class _Step(NamedTuple):
    condition: Any
    """A `LaunchCheck` or a `Condition`."""
    terms: list[Callable[[Facts], list[Any]]]
    holds: Callable[[Facts], list[Any]]

    def holds_for(self, facts: Facts) -> bool:
        """It adds its terms to the facts."""
        for term in self.terms:
            facts["term"] += term(facts)
        return bool(self.holds(facts)[0])


class LaunchChecks:
    def __init__(self, kernel: str, variant: Variant | RoutineVariant, multiprocessors: int, max_threads: int) -> None:
        validate_checks(kernel, variant)
        variant = cast(Variant, variant)  # A routine has no grid, and one form.
        self.names: Mapping[str, object] = {
            **formulas.NAMES,
            "multiprocessors": multiprocessors,
            "max_threads": max_threads,
        }
        """What the source of this kernel's formulas refers to."""
        self._grid = self._compile(variant.get("grid", []))
        self._checks = self._compile_all(variant["launch_checks"])
        general = variant.get("general")
        self._unless = self._compile_all(general["unless"] if general else [])
        self._refusals = general["refusals"] if general else []

    def run(
        self, arguments: Sequence[float], lengths: Sequence[int], grid: Dimensions | None, block: Dimensions
    ) -> tuple[Dimensions, bool]:
        """Gives the launch's grid, which is the spec's if `grid` is None, and whether it needs the general form."""
        facts: Facts = {"argument": arguments, "length": lengths, "grid": grid, "block": block, "term": []}
        facts["given"] = [value != 0 for value in arguments]
        for step in self._checks:
            check = step.condition
            try:
                if grid is None and check.get("takes_grid"):
                    facts["grid"] = self._grid(facts)
                if step.holds_for(facts):
                    continue
            except UNWORKABLE as error:
                problem = "divides by zero" if isinstance(error, ZeroDivisionError) else "needs more than 53 bits"
                message = check.get("unworkable", check["message"])
                raise self._error("launch-config", message, check, facts, problem) from None
            raise self._error(check["code"], check["message"], check, facts)
        x, y, z = facts["grid"]
        is_general = bool(x and y and z) and not self._suits_fast_form({**facts, "term": []})
        if is_general:
            self._refuse_certain_faults(facts)
        return (x, y, z), is_general

    def _suits_fast_form(self, facts: Facts) -> bool:
        try:
            return all(step.holds_for(facts) for step in self._unless)
        except UNWORKABLE:
            return False

    def _refuse_certain_faults(self, facts: Facts) -> None:
        for step in self._compiled_refusals:
            facts["term"] = []
            with suppress(*UNWORKABLE):
                if not step.holds_for(facts):
                    raise self._error(step.condition["code"], step.condition["message"], step.condition, facts)

    @cached_property
    def _compiled_refusals(self) -> list[_Step]:
        return self._compile_all(self._refusals)

    def _compile_all(self, conditions: Sequence[LaunchCheck | Condition]) -> list[_Step]:
        return [
            _Step(each, [self._compile([term]) for term in each.get("terms", ())], self._compile([each["holds"]]))
            for each in conditions
        ]

    def _compile(self, given: Sequence[Formula]) -> Callable[[Facts], list[Any]]:
        values = (formulas.source_of(formula, "facts[{!r}][{}]".format) for formula in given)
        return eval(f"lambda facts: [{', '.join(values)}]", dict(self.names))  # type: ignore[no-any-return]

    def _error(self, code: str, message: Message, check: LaunchCheck, facts: Facts, problem: str = "") -> TsubaError:
        def text(kind: str, formula: Formula = 0, *words: str) -> str:
            (value,) = self._compile([formula])(facts)
            if kind == "size" and value < 0:
                return ""
            if kind == "choice":
                return words[0] if value else words[1]
            return problem if kind == "problem" else f"{value:#x}" if kind == "hex" else shown(value)

        parts = (part if isinstance(part, str) else text(*part) for part in message)
        return TsubaError(code, "".join(parts), check["file"], check["line"])
