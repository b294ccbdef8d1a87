"""Follows a routine's plan for one call: which scratch it takes, and what each of its launches gets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from tsuba.diagnostics import TsubaError
from tsuba.manifest import Formula, RoutineVariant, Step, layout_size
from tsuba.manifest.reading import validate_steps
from tsuba.runtime.python import formulas
from tsuba.runtime.python.checks import UNWORKABLE, Facts, LaunchChecks
from tsuba.runtime.python.interface import Dimensions
from tsuba.runtime.python.plan import Reading, Signature

_ANY_SIZES = (1, 1, 1)
_FACT = "facts[{!r}][{}]".format


class Passed(NamedTuple):
    """A scalar of the routine's that a launch gets as it is."""

    position: int


class Place(NamedTuple):
    array: int
    """A position among the arguments and the scratch, or -1 for null."""
    offset: int


class Call(NamedTuple):
    kernel: str
    arguments: list[Passed | Place | float]
    grid: Dimensions | None
    block: Dimensions | None


class Course(NamedTuple):
    scratch: list[int]
    """The bytes of each."""
    calls: list[Call]


class RoutinePlan(Signature):
    variant: RoutineVariant

    def __init__(self, name: str, variant: RoutineVariant, multiprocessors: int) -> None:
        validate_steps(name, variant)
        super().__init__(f"routine `{name}`", variant, frozenset(variant["padded"]))
        self.results = {result["argument"] for result in variant["results"]}
        """Their positions."""
        self._checks = LaunchChecks(name, variant, multiprocessors, 0)
        self._compiled = cache(self._compile)
        steps = variant["steps"]
        self._terms = [self._compile(formulas.source_of(term, _FACT)) for term in steps["terms"]]
        self._assertions = self._values([check["holds"] for check in steps["assertions"]])
        self._lengths = self._values([each["length"] for each in steps["scratch"]])
        self._whens = self._values([step["when"] for step in steps["launches"]])

    def _compile(self, source: str) -> Callable[[Facts], Any]:
        return eval(f"lambda facts: {source}", dict(self._checks.names))  # type: ignore[no-any-return]

    def _values(self, given: Sequence[Formula]) -> Callable[[Facts], list[Any]]:
        return self._compiled(f"[{', '.join(formulas.source_of(each, _FACT) for each in given)}]")

    def _facts(self, read: Reading) -> Facts:
        return {"argument": read.values, "length": read.lengths, "given": list(map(bool, read.values)), "term": []}

    def shapes(self, read: Reading) -> list[list[int]]:
        """Those of the results."""
        try:
            return [self._values(result["shape"])(self._facts(read)) for result in self.variant["results"]]
        except UNWORKABLE as error:
            raise self._unworkable(error) from None

    def follow(self, read: Reading) -> Course:
        self._checks.run(read.values, read.lengths, _ANY_SIZES, _ANY_SIZES)
        steps, facts = self.variant["steps"], self._facts(read)
        try:
            for term in self._terms:
                facts["term"].append(term(facts))
            for check, holds in zip(steps["assertions"], self._assertions(facts), strict=True):
                if not holds:
                    raise TsubaError(check["code"], "".join(check["message"]), check["file"], check["line"])
            lengths = self._lengths(facts)
            scratch = [
                length * layout_size(each["type"]) for length, each in zip(lengths, steps["scratch"], strict=True)
            ]
            taken = zip(steps["launches"], self._whens(facts), strict=True)
            return Course(scratch, [self._call(step, facts) for step, is_taken in taken if is_taken])
        except UNWORKABLE as error:
            raise self._unworkable(error) from None

    def _call(self, step: Step, facts: Facts) -> Call:
        arguments: list[Passed | Place | float] = []
        for given in step["arguments"]:
            match given:
                case ["argument", int(position)]:
                    arguments.append(Passed(position))
                case dict():
                    arguments.append(Place(*self._values([given["array"], given["offset"]])(facts)))
                case _:
                    arguments += self._values([given])(facts)
        grid, block = (
            tuple(self._values(sizes)(facts)) if sizes else None for sizes in (step.get("grid"), step.get("block"))
        )
        return Call(step["kernel"], arguments, grid, block)

    def _unworkable(self, error: Exception) -> TsubaError:
        problem = "divides by zero" if isinstance(error, ZeroDivisionError) else "needs more than 53 bits"
        return TsubaError("launch-config", f"The plan of {self.whose} {problem} with these arguments.")
