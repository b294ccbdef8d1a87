"""Follows a routine's plan for one call: which scratch it takes, and what each of its launches gets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

from tsuba.diagnostics import TsubaError
from tsuba.manifest import Formula, RoutineVariant, layout_size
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
    choices: list[tuple[str, list[int]]]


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
        self._shapes = [self._values(result["shape"]) for result in variant["results"]]
        self._steps: dict[int, Callable[[Facts], list[Any]]] = {}

    def _compile(self, source: str) -> Callable[[Facts], Any]:
        return eval(f"lambda facts: {source}", dict(self._checks.names))  # type: ignore[no-any-return]

    def _values(self, given: Sequence[Formula]) -> Callable[[Facts], list[Any]]:
        return self._compiled(f"[{', '.join(formulas.source_of(each, _FACT) for each in given)}]")

    def _facts(self, read: Reading) -> Facts:
        given = [type(value) is int and value != 0 for value in read.values]
        return {"argument": read.values, "length": read.lengths, "given": given, "term": []}

    def shapes(self, read: Reading, names: dict[str, object] | None = None) -> list[tuple[Any, ...]]:
        """Those of the results. `names` replaces some of the formulas' functions, for sizes that are no plain `int`."""
        shapes, least_rank = [], max(read.ranks.values(), default=0)
        for result, sizes in zip(self.variant["results"], self._shapes, strict=True):
            try:
                shape = (FunctionType(sizes.__code__, sizes.__globals__ | names) if names else sizes)(self._facts(read))
            except UNWORKABLE as error:
                raise self._unworkable(error) from None
            if not names and min(shape) < 0:
                name = self.variant["arguments"][result["argument"]]["path"][0]
                raise TsubaError("out-of-range", f"The result `{name}` of {self.whose} has the shape {shape}.")
            while result["argument"] in self.variant["padded"] and len(shape) > least_rank and shape[0] == 1:
                del shape[0]
            shapes.append(tuple(shape))
        return shapes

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
            taken = (number for number, is_taken in enumerate(self._whens(facts)) if is_taken)
            reached = (choice for choice in steps.get("choices", ()) if self._values([choice["when"]])(facts)[0])
            choices = [(choice["name"], self._values(choice["sizes"])(facts)) for choice in reached]
            return Course(scratch, [self._call(number, facts) for number in taken], choices)
        except UNWORKABLE as error:
            raise self._unworkable(error) from None

    def _call(self, number: int, facts: Facts) -> Call:
        step = self.variant["steps"]["launches"][number]
        if number not in self._steps:
            parts = (
                [each["array"], each["offset"]] if isinstance(each, dict) else [each] for each in step["arguments"]
            )
            sizes = (*step.get("grid", ()), *step.get("block", ()))
            self._steps[number] = self._values([*(formula for part in parts for formula in part), *sizes])
        values = iter(self._steps[number](facts))
        arguments: list[Passed | Place | float] = []
        for given in step["arguments"]:
            value = next(values)
            if isinstance(given, dict):
                arguments.append(Place(value, next(values)))
            else:
                arguments.append(Passed(given[1]) if isinstance(given, list) and given[0] == "argument" else value)
        grid, block = ((next(values), next(values), next(values)) if key in step else None for key in ("grid", "block"))
        return Call(step["kernel"], arguments, grid, block)

    def _unworkable(self, error: Exception) -> TsubaError:
        problem = "divides by zero" if isinstance(error, ZeroDivisionError) else "needs more than 53 bits"
        return TsubaError("launch-config", f"The plan of {self.whose} {problem} with these arguments.")
