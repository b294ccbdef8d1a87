"""Repeats a routine's launches quickly, for a call like one that the general path has accepted.

Two calls are alike if their arrays have the same shapes, strides and low bits of their addresses, and the scalars that
anything reads are equal. If no written array overlaps another, every check then comes out as it did. The source that
is written here holds only numbers and names made here.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

from tsuba.manifest import Formula, RoutineVariant, Variant, facts_in
from tsuba.runtime.python.courses import Call, Passed, Place, RoutinePlan
from tsuba.runtime.python.dynamo import keep_out_of_graphs
from tsuba.runtime.python.interface import Device, Launch, Program
from tsuba.runtime.python.kernel import Kernel
from tsuba.runtime.python.plan import Plan, Pointer, Reading, Scalar, View
from tsuba.runtime.python.region import Source
from tsuba.runtime.python.specialize import Launcher, MissError, Unpacker
from tsuba.runtime.python.watching import is_left_out, watchers
from tsuba.scalars import SCALAR_TYPES

_MOST_KINDS, _MOST_RECIPES, _LOW_BITS = 8, 1024, 255
_LARGEST_FLOATS = {"f16": 65504, "f32": 3e38}


class Ready(NamedTuple):
    """A launch that has passed its checks."""

    kernel: Kernel
    plan: Plan
    program: Program
    call: Call
    read: Reading
    launch: Launch


class Recipes:
    def __init__(self, name: str, general: Launcher) -> None:
        self._name, self._general, self._lock = name, general, threading.Lock()
        self._kinds: dict[object, _Kind | None] = {}
        self.first = general

    def learn(
        self,
        plan: RoutinePlan,
        device: Device,
        given: Sequence[Any],
        read: Reading,
        scratch: list[int],
        launches: list[Ready],
    ) -> bool:
        """Gives whether `first` has changed."""
        sources = {position: region.source for position, region in read.regions.items()}
        with self._lock:
            before, key = self.first, (device, *sources.items())
            if key not in self._kinds and len(self._kinds) < _MOST_KINDS and sources and launches:
                self._kinds[key] = None
                if all(type(each.program).submission is not Program.submission for each in launches):
                    self._add_kind(key, plan, device, sources)
            if kind := self._kinds.get(key):
                kind.remember(given, read, scratch, launches)
            return self.first is not before

    def _add_kind(self, key: object, plan: RoutinePlan, device: Device, sources: dict[int, Source]) -> None:
        try:
            kind = self._kinds[key] = _Kind(plan, device, sources)
        except MissError:
            return
        self.first = kind.launcher(self._name, self.first)
        keep_out_of_graphs(self.first)


class _Kind(Unpacker):
    """For calls on one device, with one kind of array for each pointer."""

    def __init__(self, plan: RoutinePlan, device: Device, sources: Mapping[int, Source]) -> None:
        super().__init__(len(plan.variant["arguments"]), device, sources)
        self.variant = plan.variant
        self._read_by_plan = _positions(_formulas_of_routine(plan.variant))
        self._key: list[str] = []
        self.held: dict[int, str] = {}
        self._recipes: dict[object, tuple[Callable[..., bool], list[Any]]] = {}
        self._runs: dict[str, Callable[..., bool]] = {}
        self.unpack(plan.parameters, "arguments", "a")
        self._key_of = self._define(
            "key_of", ["def key_of(arguments):", *_indented([*self.lines, f"return {self._keyed}"])], {}
        )
        self.stream()

    @property
    def _keyed(self) -> str:
        return f"({', '.join(self._key)},)"

    @property
    def passed(self) -> str:
        """The variables that differ between calls that are alike."""
        variables = (each for each in self.given["argument"] if each != "0")
        return ", ".join(["handle", "stream", *variables, *self.held.values()])

    def scalar(self, node: Scalar, a: str) -> None:
        """It must not fail to pack once a first launch has been made."""
        super().scalar(node, a)
        if node.type[0] in "iu":
            self.require(f"{SCALAR_TYPES[node.type].min} <= {a} <= {SCALAR_TYPES[node.type].max}")
        elif most := _LARGEST_FLOATS.get(node.type):
            self.require(f"{-most} <= {a} <= {most}")
        self._key += [a] * (node.position in self._read_by_plan)

    def array(self, node: Pointer | View, a: str) -> None:
        position = (node.data if isinstance(node, View) else node).position
        if (read := self.usable(node, a)) is not None:
            self._key += [
                *([read.shape, read.strides] if isinstance(node, View) else [read.length]),
                f"{a}_at & {_LOW_BITS}",
            ]
            if self.sources[position] == "buffer":
                self.held[position] = f"{a}_held"

    def _define(self, name: str, source: list[str], names: Mapping[str, object]) -> Any:
        scope = {**self.names, **names}
        exec(compile("\n".join(source), "<tsuba routine>", "exec"), scope)
        return scope[name]

    def launcher(self, name: str, miss: Launcher) -> Launcher:
        source = [
            "def launch(*arguments, stream=None, **unknown):",
            "    if watchers and is_left_out(arguments): return None",
            "    try:",
            *_indented(["if unknown: raise Miss", *self.lines, f"run, facts = recipes[{self._keyed}]"], 2),
            "    except Exception: pass",
            "    else:",
            f"        if run(facts, {self.passed}):",
            *_indented([*self.after_launch(), "return None"], 3),
            "    return miss(*arguments, stream=stream, **unknown)",
        ]
        names = {"recipes": self._recipes, "miss": miss, "watchers": watchers}
        launch: Launcher = self._define(
            "launch", source, names | {"is_left_out": partial(is_left_out, name, [self.variant])}
        )
        return launch

    def remember(self, given: Sequence[Any], read: Reading, scratch: list[int], launches: list[Ready]) -> None:
        try:
            key = self._key_of(given)
        except Exception:  # The fast path would miss too.
            return
        run = _Run(self, read, scratch)
        if not run.has_separate_arrays:
            return
        source = run.source(launches)
        text = repr((source, [lines for lines, _ in run.submits.values()], [id(each.program) for each in launches]))
        if text not in self._runs:
            names = {name: self._define("submit", *submit) for name, submit in run.submits.items()}
            names["take"], names["give"] = self.device._pool(set(self.sources.values()))
            self._runs[text] = self._define("run", source, names)
        if len(self._recipes) == _MOST_RECIPES:
            self._recipes.clear()
        self._recipes[key] = self._runs[text], run.facts


class _Run:
    """Writes the function that makes some launches. Calls that differ only in their numbers share one."""

    def __init__(self, kind: _Kind, read: Reading, scratch: list[int]) -> None:
        self._kind, self._read, self._scratch = kind, read, scratch
        self._variables = [*kind.given["argument"], *(f"scratch{number}" for number in range(len(scratch)))]
        self._is_written = {at: bool(kind.variant["arguments"][at].get("written")) for at in read.regions}
        self._pairs = [both for both in combinations(read.regions, 2) if any(map(self._is_written.get, both))]
        self.facts: list[Any] = []
        self.submits: dict[str, tuple[list[str], dict[str, object]]] = {}
        """The source of the function for each launch, and what that refers to."""

    @property
    def has_separate_arrays(self) -> bool:
        extents = ([self._read.regions[at].extent for at in both] for both in self._pairs)
        return all(one[1] <= other[0] or other[1] <= one[0] for one, other in extents)

    def _fact(self, value: object) -> str:
        self.facts.append(value)
        return f"f{len(self.facts) - 1}"

    def source(self, launches: list[Ready]) -> list[str]:
        tests = [self._are_apart(*both) for both in self._pairs]
        for each in launches:
            read_by_kernel = _positions(_formulas_of_kernel(each.plan.variant))
            handed_on = (
                given
                for at, given in enumerate(each.call.arguments)
                if isinstance(given, Passed) and at in read_by_kernel
            )
            guarded = (given.position for given in handed_on if self._variables[given.position] != "0")
            tests += [f"{self._variables[at]} == {self._fact(self._read.values[at])}" for at in guarded]
        lines = [self._submit(number, each) for number, each in enumerate(launches)]
        for variable, size in reversed(
            list(zip(self._variables[len(self._read.values) :], self._scratch, strict=True))
        ):
            if size:
                lines = [
                    f"{variable} = take({self._fact(size)}, handle)",
                    "try:",
                    *_indented(lines),
                    f"finally: give({variable}, handle)",
                ]
            else:
                lines.insert(0, f"{variable} = 0")
        return [
            f"def run(facts, {self._kind.passed}):",
            f"    [{', '.join(f'f{number}' for number in range(len(self.facts)))}] = facts",
            f"    if not ({' and '.join(tests) or True}): return False",
            *_indented([*lines, "return True"]),
        ]

    def _are_apart(self, one: int, other: int) -> str:
        (low, high), (its_low, its_high) = (
            [end - region.address for end in region.extent]
            for region in map(self._read.regions.__getitem__, (one, other))
        )
        gap = f"{self._variables[one]} - {self._variables[other]}"
        return f"not {self._fact(its_low - high)} < {gap} < {self._fact(its_high - low)}"

    def _submit(self, number: int, ready: Ready) -> str:
        """Writes the function for one launch, and gives the call of it."""
        kind, given = self._kind, ready.call.arguments
        places = {at: place for at, place in enumerate(given) if isinstance(place, Place) and at in ready.read.regions}
        values = [self._value(fact, position, ready) for fact, position in ready.plan.fields if fact != "fault"]
        names = iter(f"v{at}" for at in range(len(values)))
        fields = ["fault" if fact == "fault" else next(names) for fact, _ in ready.plan.fields]
        # After a fault in what only the scratch gets, another library's result must not be readable either.
        foreign = (kind.sources[at] for at, is_written in self._is_written.items() if is_written)
        of_scratch: Source = next((source for source in foreign if source != "buffer"), "buffer")
        sources = {at: kind.sources.get(place.array, of_scratch) for at, place in places.items()}
        arguments = ready.plan.variant["arguments"]
        held = [
            (kind.held[place.array], bool(arguments[at].get("written")))
            for at, place in places.items()
            if place.array in kind.held
        ]
        submission = ready.program.submission(ready.plan.layout, fields, sources, held)
        assert submission is not None
        lasting = ["handle", "stream", *kind.held.values()]
        parameters = [*lasting, *["gx", "gy", "gz", "bx", "by", "bz"], *(name for name in fields if name != "fault")]
        source = [f"def submit({', '.join(parameters)}):", *_indented(submission.lines)]
        self.submits[f"submit{number}"] = source, submission.names
        sizes = [self._fact(size) for size in (*ready.launch.grid, *ready.launch.block)]
        return f"submit{number}({', '.join([*lasting, *sizes, *values])})"

    def _value(self, fact: str, position: int, ready: Ready) -> str:
        given = ready.call.arguments[position]
        if fact == "length":
            return self._fact(ready.read.lengths[position])
        if isinstance(given, Place) and position in ready.read.regions:
            return (
                f"{self._variables[given.array]} + {self._fact(given.offset)}"
                if given.offset
                else self._variables[given.array]
            )
        if isinstance(given, Passed) and self._variables[given.position] != "0":
            return self._variables[given.position]
        return self._fact(ready.read.values[position])


def _indented(lines: Sequence[str], levels: int = 1) -> list[str]:
    return ["    " * levels + line for line in lines]


def _positions(formulas: Iterator[Formula]) -> set[int]:
    return {position for fact, position in facts_in(formulas) if fact == "argument"}


def _of_checks(checks: Sequence[Any]) -> Iterator[Formula]:
    return (formula for check in checks for formula in (check["holds"], *check.get("terms", ())))


def _formulas_of_kernel(variant: Variant) -> Iterator[Formula]:
    yield from (*variant.get("grid", ()), *_of_checks(variant["launch_checks"]))
    if general := variant.get("general"):
        yield from _of_checks([*general["unless"], *general["refusals"]])


def _formulas_of_routine(variant: RoutineVariant) -> Iterator[Formula]:
    """Less those that only hand an argument on."""
    steps = variant["steps"]
    yield from (*_of_checks([*variant["launch_checks"], *steps["assertions"]]), *steps["terms"])
    yield from (each["length"] for each in steps["scratch"])
    for step in steps["launches"]:
        yield from (step["when"], *step.get("grid", ()), *step.get("block", ()))
        for given in step["arguments"]:
            if isinstance(given, dict):
                yield from (given["array"], given["offset"])
            elif not (isinstance(given, list) and given[0] == "argument"):
                yield given
