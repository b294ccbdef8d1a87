"""Repeats a routine's launches quickly, for a call like one that the general path has accepted.

Two calls are alike if their arrays have the same shapes, strides and low bits of their addresses, and the scalars that
anything reads are equal. If no written array overlaps another, every check then comes out as it did. The source that
is written here holds only numbers and names made here.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import combinations
from typing import Any, NamedTuple

from tsuba.manifest import SCRATCH_ALIGN, Formula, RoutineVariant, Variant, facts_in
from tsuba.runtime.python import tracing
from tsuba.runtime.python.courses import Call, Passed, Place, RoutinePlan
from tsuba.runtime.python.interface import Device, Launch, Program
from tsuba.runtime.python.kernel import Kernel
from tsuba.runtime.python.plan import Plan, Pointer, Reading, Scalar, View
from tsuba.runtime.python.region import Source
from tsuba.runtime.python.results import Maker
from tsuba.runtime.python.specialize import ACCESS, MissError, Unpacker
from tsuba.runtime.python.watching import is_left_out, watchers
from tsuba.scalars import SCALAR_TYPES

_MOST_KINDS, _MOST_RECIPES, _LOW_BITS = 16, 4096, 255

Attempt = Callable[[Sequence[Any], object], Any]
"""Takes a call's arguments and its `stream=`. It gives the results or True, or None if it has launched nothing."""


class Ready(NamedTuple):
    """A launch that has passed its checks."""

    kernel: Kernel
    plan: Plan
    program: Program
    call: Call
    read: Reading
    launch: Launch


class Accepted(NamedTuple):
    """What the general path did for one call."""

    plan: RoutinePlan
    read: Reading
    scratch: list[int]
    launches: list[Ready]


class Recipes:
    def __init__(self, name: str) -> None:
        self._name, self._lock = name, threading.Lock()
        self._kinds: dict[object, _Kind | None] = {}

    def learn(self, given: Sequence[Any], done: Accepted, makers: Sequence[Maker] = ()) -> Attempt | None:
        """Gives the function that now takes such calls, if one does. With `makers`, the results were not given."""
        if not done.launches or any(type(each.program).submission is Program.submission for each in done.launches):
            return None
        sources = {position: region.source for position, region in done.read.regions.items()}
        key = done.read.device, bool(makers), *sources.items()
        with self._lock:
            if key not in self._kinds and len(self._kinds) < _MOST_KINDS and sources:
                try:
                    self._kinds[key] = _Kind(self._name, done.plan, done.read.device, sources, allocates=bool(makers))
                except MissError:
                    self._kinds[key] = None
            kind = self._kinds.get(key)
            return kind.attempt if kind and kind.remember(given, done, makers) else None


class _Kind(Unpacker):
    """For calls on one device, with one kind of array for each pointer."""

    def __init__(
        self, name: str, plan: RoutinePlan, device: Device, sources: Mapping[int, Source], *, allocates: bool
    ) -> None:
        super().__init__(len(plan.variant["arguments"]), device, sources)
        self.variant = plan.variant
        self.held: dict[int, str] = {}
        """The variable for each buffer's allocation, by its position."""
        self._scalars: dict[int, str] = {}
        """What each scalar would add to the key."""
        self._layouts: list[str] = []
        self._tensors: list[str] = []
        self._read_by_kernel: dict[Plan, set[int]] = {}
        self._recipes: dict[object, tuple[Callable[..., Any], list[Any]]] = {}
        inputs = plan.named(plan.results if allocates else ())
        self.unpack(list(inputs.values()), "arguments", "a")
        self._reading = list(self.lines)
        self.stream()
        if allocates and self._tensors:
            self.require("stream is None", tracing.is_plain_source(self._tensors, self.name))
        variables = [each for each in self.given["argument"] if each != "0"]
        self.passed = ", ".join(["handle", "stream", *variables, *self.held.values(), *self.written_tensors])
        """The variables that differ between calls that are alike."""
        numbers = {name: f"a{number}" for number, name in enumerate(inputs)}
        self._left_out = f"is_left_out([{', '.join(numbers.get(name, 'None') for name in plan.named())}])"
        self.results = sorted(plan.results) if allocates else []
        for position in self.results:
            self.given["argument"][position] = f"r{position}_at"
            if sources[position] == "buffer":
                self.held[position] = f"r{position}_held"
        self.ending = self.after_launch()
        self.names |= {"recipes": self._recipes, "watchers": watchers}
        self.names["is_left_out"] = partial(is_left_out, name, [self.variant])
        self.compiled = lru_cache(_MOST_RECIPES)(self._define)
        self._keyed = _positions(_formulas_of_routine(plan.variant)) & self._scalars.keys()
        self.attempt: Attempt = self._write_attempt()

    def scalar(self, node: Scalar, a: str) -> None:
        """It must not fail to pack once a first launch has been made."""
        super().scalar(node, a)
        row = SCALAR_TYPES[node.type]
        if node.type[0] in "iu":
            self.require(f"{row.min} <= {a} <= {row.max}")
        elif row.format and node.type in ("f16", "f32"):
            self.lines.append(f"if not {-row.format.largest} <= {a} <= {row.format.largest}: {self.converted(node, a)}")
        self._scalars[node.position] = f"({a} or str({a}))" if row.format else a  # -0.0 equals 0.0.

    def array(self, node: Pointer | View, a: str) -> None:
        position = (node.data if isinstance(node, View) else node).position
        if (read := self.usable(node, a)) is not None:
            layout = [read.shape, read.strides or read.byte_strides] if isinstance(node, View) else [read.length]
            self._layouts += [*layout, f"{a}_at & {_LOW_BITS}"]
            if self.sources[position] == "buffer":
                self.held[position] = f"{a}_held"
            elif self.sources[position] == "torch":
                self._tensors.append(a)

    def _define(self, *source: str) -> Any:
        found: dict[str, Any] = {}
        exec(compile("\n".join(source), "<tsuba routine>", "exec"), self.names, found)
        return found.popitem()[1]

    def _write_attempt(self) -> Any:
        key = f"({''.join(f'{part}, ' for part in [*self._layouts, *map(self._scalars.get, sorted(self._keyed))])})"
        self._key_of = self._define("def key_of(arguments):", *_indented([*self._reading, f"return {key}"]))
        return self._define(
            "def attempt(arguments, stream):",
            "    try:",
            *_indented([*self.lines, f"run, facts = recipes[{key}]"], 2),
            "    except Exception: return None",
            f"    if watchers and {self._left_out}: return None",
            f"    return run(facts, {self.passed})",
        )

    def remember(self, given: Sequence[Any], done: Accepted, makers: Sequence[Maker]) -> bool:
        if fixed := set(self._fixed_by(done.launches)) - self._keyed:
            # Kernels are loaded as calls reach them, so what they read is learnt late. Callers keep the function.
            self._keyed |= fixed
            self._recipes.clear()
            self.attempt.__code__ = self._write_attempt().__code__
        try:
            key = self._key_of(given)
        except Exception:  # An attempt would miss too.
            return False
        run = _Run(self, done)
        if not run.has_separate_arrays or not all(done.read.values[position] for position in self.results):
            return False
        try:
            recipe = self.compiled(*run.source(makers)), run.facts
        except MissError:
            return False
        if len(self._recipes) == _MOST_RECIPES:
            self._recipes.clear()
        self._recipes[key] = recipe
        return True

    def _fixed_by(self, launches: Iterable[Ready]) -> Iterator[int]:
        """The scalars that are handed on to a kernel whose checks read them, or which takes them as another type."""
        for ready in launches:
            if ready.plan not in self._read_by_kernel:
                self._read_by_kernel[ready.plan] = _positions(_formulas_of_kernel(ready.plan.variant))
            for at, given in enumerate(ready.call.arguments):
                is_own = isinstance(given, Passed) and given.position in self._scalars
                if is_own and (at in self._read_by_kernel[ready.plan] or not self.passes_on(ready, at)):
                    yield given.position  # type: ignore[union-attr]

    def passes_on(self, ready: Ready, position: int) -> bool:
        """Whether the kernel's argument is a scalar of the routine's, with the same type."""
        given = ready.call.arguments[position]
        if not (isinstance(given, Passed) and given.position in self._scalars):
            return False
        return self.variant["arguments"][given.position]["type"] == ready.plan.variant["arguments"][position]["type"]


class _Run:
    """Writes the function that makes some launches. Calls that differ only in their numbers share one."""

    def __init__(self, kind: _Kind, done: Accepted) -> None:
        self._kind, self._done, self._regions = kind, done, done.read.regions
        self._written = [at for at in self._regions if kind.variant["arguments"][at].get("written")]
        given = (at for at in self._regions if at not in kind.results)
        self._pairs = [both for both in combinations(given, 2) if any(at in self._written for at in both)]
        self._starts = [0]
        """Where each scratch array starts in the one block that holds them all, and where that ends."""
        for size in done.scratch:
            self._starts.append(self._starts[-1] + -(-size // SCRATCH_ALIGN) * SCRATCH_ALIGN)
        self.facts: list[Any] = []

    @property
    def has_separate_arrays(self) -> bool:
        extents = ([self._regions[at].extent for at in both] for both in self._pairs)
        return all(one[1] <= other[0] or other[1] <= one[0] for one, other in extents)

    def _fact(self, value: object) -> str:
        self.facts.append(value)
        return f"f{len(self.facts) - 1}"

    def source(self, makers: Sequence[Maker]) -> list[str]:
        kind = self._kind
        lines = [f"if {self._overlap(*both)}: return None" for both in self._pairs]
        for position, maker in zip(kind.results, makers, strict=True):
            lines += self._result(position, maker)
        launches = [line for ready in self._done.launches for line in self._launch(ready)]
        if self._starts[-1]:
            sources = set(kind.sources.values())
            pools = (self._fact(kind.device._pool(sources, is_current=is_current)) for is_current in (True, False))
            launches = [
                "take, give = {} if stream is None else {}".format(*pools),
                f"scratch = take({self._fact(self._starts[-1])}, handle)",
                "try:",
                *_indented(launches),
                "finally: give(scratch, handle)",
            ]
        return [
            f"def run(facts, {kind.passed}):",
            f"    [{', '.join(f'f{number}' for number in range(len(self.facts)))}] = facts",
            *_indented([*lines, *launches, *kind.ending]),
            f"    return {', '.join(f'r{position}' for position in kind.results) or True}",
        ]

    def _overlap(self, one: int, other: int) -> str:
        (low, high), (its_low, its_high) = (
            [end - region.address for end in region.extent] for region in (self._regions[one], self._regions[other])
        )
        variables = self._kind.given["argument"]
        return f"{self._fact(its_low - high)} < {variables[one]} - {variables[other]} < {self._fact(its_high - low)}"

    def _result(self, position: int, maker: Maker) -> list[str]:
        result, region = f"r{position}", self._regions[position]
        return [
            f"{result} = {self._fact(maker)}(handle)",
            *[f"{result}_held = {result}._allocation"] * (region.source == "buffer"),
            f"{result}_at = {ACCESS[region.source].address.format(a=result)}",
            f"if {result}_at & {_LOW_BITS} != {self._fact(region.address & _LOW_BITS)}: return None",
        ]

    def _launch(self, ready: Ready) -> list[str]:
        kind, arguments = self._kind, ready.plan.variant["arguments"]
        sources: dict[int, Source] = {}
        held: list[tuple[str, bool]] = []
        for at in ready.read.regions:
            place, writes = ready.call.arguments[at], bool(arguments[at].get("written"))
            assert isinstance(place, Place)
            # A fault in what only the scratch gets spoils the results too, so it counts as a write of them.
            owners = [place.array] if place.array in kind.sources else self._written * writes
            sources[at] = next((kind.sources[each] for each in owners if kind.sources[each] != "buffer"), "buffer")
            held += [(kind.held[each], writes) for each in owners if each in kind.held]
        fields = [self._value(fact, position, ready) for fact, position in ready.plan.fields]
        if (submission := ready.program.submission(ready.plan.layout, fields, sources, held)) is None:
            raise MissError
        values = (*ready.launch.grid, *ready.launch.block, *submission.names.values())
        return [f"gx, gy, gz, bx, by, bz, {', '.join(submission.names)} = {self._fact(values)}", *submission.lines]

    def _value(self, fact: str, position: int, ready: Ready) -> str:
        if fact != "argument":
            return self._fact(ready.read.lengths[position]) if fact == "length" else fact
        given, variables = ready.call.arguments[position], self._kind.given["argument"]
        if isinstance(given, Passed) and self._kind.passes_on(ready, position):
            return variables[given.position]
        if isinstance(given, Place) and position in ready.read.regions:
            if (number := given.array - len(variables)) < 0:
                return variables[given.array] + (f" + {self._fact(given.offset)}" if given.offset else "")
            if self._done.scratch[number]:
                return f"scratch + {self._fact(self._starts[number] + given.offset)}"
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
