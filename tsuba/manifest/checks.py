"""Derives the checks of a launch, as data. This is the only place that knows their rules and messages.

A host reads its own kinds of values into facts: scalars, addresses, lengths, shapes, strides, the grid and the block.
It refuses what it cannot read, such as an array of another type or device, and then evaluates these checks in order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, permutations
from typing import NamedTuple

from tsuba.manifest.format import (
    TENSOR_MAP_ALIGN,
    Argument,
    Expectation,
    Formula,
    LaunchCheck,
    Message,
    Parameter,
    RoutineVariant,
    Signature,
    Variant,
    facts_in,
    layout_size,
)
from tsuba.target import MAX_BLOCK, MAX_GRID

LARGEST_MAP_SIZE, _LARGEST_MAP_STRIDE = 2**31, 2**40
_MOST_INTERLEAVED = 4
"""The test for views of a higher rank would be long."""
_LIBRARY = "@tsuba/kernels/"
_FUSED_PRODUCT = f"{_LIBRARY}src/matmul.ts"
_GRID: list[Formula] = [["grid", axis] for axis in range(3)]
_BLOCK: list[Formula] = [["block", axis] for axis in range(3)]


@dataclass(frozen=True)
class Array:
    """A pointer or a view among a kernel's parameters, with the formulas for its facts."""

    name: str
    argument: Argument
    position: int
    rank: int | None
    """None for a pointer."""

    @property
    def address(self) -> Formula:
        return ["argument", self.position]

    @property
    def is_empty(self) -> Formula:
        return ["not", ["length", self.position]]

    @property
    def shape(self) -> list[Formula]:
        return [["argument", self.position + 1 + axis] for axis in range(self.rank or 0)]

    @property
    def strides(self) -> list[Formula]:
        return [["argument", self.position + 1 + len(self.shape) + axis] for axis in range(self.rank or 0)]

    @property
    def element_bytes(self) -> int:
        return layout_size(self.argument["type"])


class Demand(NamedTuple):
    """What some of a launch's checks ask, in a few words: that the subject "must" do something."""

    code: str
    subject: str
    must: str
    file: str
    line: int


def arrays_of(variant: Signature) -> list[Array]:
    def ranks(parameters: Sequence[Parameter]) -> Iterator[int | None]:
        for parameter in parameters:
            if parameter["kind"] == "view":
                yield len(parameter["parts"][1].get("parts", []))
            elif parameter["kind"] == "pointer":
                yield None
            else:
                yield from ranks(parameter.get("parts", []))

    pointers = [(at, argument) for at, argument in enumerate(variant["arguments"]) if argument["kind"] == "pointer"]
    return [
        Array(spelled(argument["path"] if rank is None else argument["path"][:-1]), argument, position, rank)
        for (position, argument), rank in zip(pointers, ranks(variant["parameters"]), strict=True)
    ]


def derive_checks(
    kernel: str, file: str, line: int, variant: Variant, expects: Iterable[Expectation]
) -> list[LaunchCheck]:
    """`file` and `line` are the kernel's, which a check has unless it has a place of its own."""
    return _derive(kernel, file, line, variant, expects).found


def derive_demands(kernel: str, file: str, line: int, variant: Variant, expects: Iterable[Expectation]) -> list[Demand]:
    """The same checks for people to read, without the device's limits on every grid and block."""
    return _derive(kernel, file, line, variant, expects).demands


def derive_routine_checks(
    name: str, file: str, line: int, plan: RoutineVariant, expects: Iterable[Expectation]
) -> list[LaunchCheck]:
    """Each of its launches has its kernel's own checks too."""
    arrays = {array.position: array for array in arrays_of(plan)}
    checks = _Checks(f"routine `{name}`", file, line, plan, [arrays[position] for position in plan["padded"]])
    _check_arguments(checks, file, plan, set(), expects)
    for result in plan["results"]:
        checks.shape_of_result(arrays[result["argument"]], result["shape"])
    return checks.found


def _derive(kernel: str, file: str, line: int, variant: Variant, expects: Iterable[Expectation]) -> _Checks:
    checks = _Checks(f"kernel `{kernel}`", file, line, variant)
    mapped = {tensor_map["argument"] for tensor_map in variant.get("tensor_maps", ())}
    _check_arguments(checks, file, variant, mapped, expects)
    checks.grid(variant)
    # Builds do not search the library's own kernels for races.
    if file.startswith(_LIBRARY):
        checks.idle_axes(variant)
    checks.block(variant)
    checks.cluster(variant)
    return checks


def _check_arguments(
    checks: _Checks, file: str, variant: Signature, mapped: set[int], expects: Iterable[Expectation]
) -> None:
    arrays = arrays_of(variant)
    for array in arrays:
        checks.alignment(array)
        if array.position in mapped:
            checks.tensor_map(array)
        if array.rank and array.argument.get("written"):
            checks.distinct_elements(array)
    for reader, writer in permutations(arrays, 2):
        if reader.argument.get("exclusive") and writer.argument.get("written"):
            kind, writable = ("const_ptr", "global_ptr") if reader.rank is None else ("const_view", "view")
            checks.apart(reader, writer, f"a `{kind}`", f", or make it a `{writable}`")
    # A user's kernel may take one buffer twice, and so may a user's epilogue. The library's own code never expects it.
    if file.startswith(_LIBRARY) and file != _FUSED_PRODUCT:
        for first, second in combinations([array for array in arrays if array.argument.get("written")], 2):
            checks.apart(first, second, "an output")
    for expectation in expects:
        checks.expectation(expectation)


def _shown_shape(sizes: list[Formula], *, is_padded: bool) -> Message:
    """A padded view's is shown without its leading sizes of 1, which the caller has probably not given."""
    parts: Message = []
    is_padding: Formula = int(is_padded)
    for size in sizes[:-1]:
        is_padding = ["and", is_padding, ["eq", size, 1]]
        parts += [["size", ["select", is_padding, -1, size]], ["choice", is_padding, "", ", "]]
    return ["[", *parts, ["number", sizes[-1]], "]"]


class _Checks:
    def __init__(self, whose: str, file: str, line: int, variant: Signature, padded: Sequence[Array] = ()) -> None:
        self._padded = padded
        self.found: list[LaunchCheck] = []
        self.demands: list[Demand] = []
        self._whose, self._file, self._line, self._variant = whose, file, line, variant
        self._terms: list[Formula] = []
        self._terms_placed = 0

    def _add(self, code: str, holds: Formula, *message: str | Formula) -> LaunchCheck:
        check = LaunchCheck(code=code, holds=holds, message=joined(message), file=self._file, line=self._line)
        if new_terms := self._terms[self._terms_placed :]:
            check["terms"], self._terms_placed = new_terms, len(self._terms)
        self.found.append(check)
        return check

    def _sum_up(self, subject: str, must: str) -> None:
        """Says what the last check asks."""
        check = self.found[-1]
        self.demands.append(Demand(check["code"], subject, must, check["file"], check["line"]))

    def _term(self, formula: Formula) -> Formula:
        """Names a value that several checks use, so that a launch works it out once."""
        if formula not in self._terms:
            self._terms.append(formula)
        return ["term", self._terms.index(formula)]

    def _add_for(self, array: Array, code: str, holds: Formula, *message: str | Formula) -> None:
        """Nothing is asked of an empty array, as the kernel cannot touch it."""
        self._add(code, ["or", holds, array.is_empty], f"Parameter `{array.name}` of {self._whose} ", *message)

    def alignment(self, array: Array) -> None:
        align = array.argument.get("align", 1)
        if align > 1:
            self._add_for(
                array, "misaligned", ["not", ["bit_and", array.address, align - 1]],
                f"must start at a multiple of {align} bytes, and starts at ", ["hex", array.address],
                ". Pass a copy, or a slice that starts at such a multiple.",
            )  # fmt: skip
            self._sum_up(f"`{array.name}`", f"start at a multiple of {align} bytes")

    def tensor_map(self, array: Array) -> None:
        """What the copy engine needs. Every device asks it, so that the CPU refuses what a GPU would."""
        shape, strides, whose = array.shape, array.strides, "is a tensor map, whose"
        self._add_for(
            array, "not-contiguous", ["or", ["eq", strides[-1], 1], ["eq", shape[-1], 1]],
            f"{whose} last dimension must be contiguous, and got strides ", *_listed(strides),
            ". Pass a contiguous copy.",
        )  # fmt: skip
        self._sum_up(f"`{array.name}`", f"have contiguous rows that lie a multiple of {TENSOR_MAP_ALIGN} bytes apart")
        self._add_for(
            array, "out-of-range", _fold("and", (["le", size, LARGEST_MAP_SIZE] for size in shape)),
            f"{whose} sizes go up to 2^31, and got ", *_listed(shape), ".",
        )  # fmt: skip
        for size, stride in zip(shape[:-1], strides, strict=False):
            step: Formula = ["mul", stride, array.element_bytes]
            self._add_for(
                array, "out-of-range", ["or", _within(step, 0, _LARGEST_MAP_STRIDE - 1), ["eq", size, 1]],
                f"{whose} strides go from 0 up to 2^40 bytes, and got one of ", ["number", step],
                ". Pass a contiguous copy.",
            )  # fmt: skip
            self._add_for(
                array, "misaligned", ["or", ["not", ["bit_and", step, TENSOR_MAP_ALIGN - 1]], ["eq", size, 1]],
                f"{whose} strides are multiples of {TENSOR_MAP_ALIGN} bytes, and got one of ", ["number", step],
                ". Pad its rows, and pass a slice of them. A tile kernel takes any with `aligned: false` in its spec.",
            )  # fmt: skip

    def distinct_elements(self, array: Array) -> None:
        """Rows that lie one after another pass at once. Only other layouts need the search that `overlaps` makes."""
        shape, strides = array.shape, array.strides
        spans = [["mul", size, stride] for size, stride in zip(shape[1:], strides[1:], strict=True)]
        is_in_order = _fold("and", (["ge", stride, span] for stride, span in zip(strides, [*spans, 1], strict=True)))
        self._add_for(
            array, "aliasing", ["or", is_in_order, ["not", ["overlaps", *shape, *strides]]],
            "is written by the kernel, and some of its elements share memory: its shape is ", *_listed(shape),
            " and its strides are ", *_listed(strides), ". Pass an array with memory for each element.",
        )  # fmt: skip
        self._sum_up(f"`{array.name}`", "have separate memory for each element")

    def apart(self, array: Array, writer: Array, role: str, other_way: str = "") -> None:
        (start, end), (written_start, written_end) = self._extent(array), self._extent(writer)
        # Comparing the starts first spares a launch from reading the higher array's length.
        is_lower: Formula = ["lt", start, written_start]
        is_apart: Formula = ["select", is_lower, ["le", end, written_start], ["le", written_end, start]]
        if array.argument.get("written"):
            is_apart = _fold("or", [is_apart, *_ways_to_interleave(array, writer)])
        self._add_for(
            array, "aliasing", ["or", is_apart, writer.is_empty],
            f"is {role}, and overlaps `{writer.name}`, which the kernel writes. Pass separate memory{other_way}.",
        )  # fmt: skip
        self._sum_up(f"`{array.name}`", f"not overlap `{writer.name}`")

    def _extent(self, array: Array) -> tuple[Formula, Formula]:
        """The address of its lowest byte, and the one after its highest."""
        address, size = array.address, array.element_bytes
        if not array.rank:
            return address, ["add", address, ["mul", ["length", array.position], size]]
        reaches = [["mul", ["sub", n, 1], stride] for n, stride in zip(array.shape, array.strides, strict=True)]
        below = self._term(["mul", _fold("add", (["min", reach, 0] for reach in reaches)), size])
        above = self._term(["mul", _fold("add", [1, *(["max", reach, 0] for reach in reaches)]), size])
        return ["add", address, below], ["add", address, above]

    def expectation(self, expectation: Expectation) -> None:
        text, got = expectation["text"], self._got([expectation["holds"]])
        check = self._add(
            "expects", expectation["holds"], f"{self._whose[0].upper()}{self._whose[1:]} expects `{text}`", *got
        )
        check["text"] = text
        check["file"], check["line"] = expectation.get("file", self._file), expectation.get("line", self._line)
        check["unworkable"] = joined([f"`expects` of {self._whose} ", ["problem"], *got])
        self._sum_up(f"`{text}`", "hold")

    def shape_of_result(self, result: Array, shape: list[Formula]) -> None:
        holds: Formula = 1
        for size, wanted in zip(result.shape, shape, strict=True):
            holds = ["and", ["eq", size, wanted], holds]
        given, wanted_shape = (_shown_shape(sizes, is_padded=result in self._padded) for sizes in (result.shape, shape))
        whose = f"The result `{result.name}` of {self._whose}"
        check = self._add("expects", holds, f"{whose} must have the shape ", *wanted_shape, ", and has ", *given, ".")
        check["unworkable"] = joined([f"`results` of {self._whose} ", ["problem"], "."])

    def _got(self, formulas: list[Formula]) -> Message:
        """The end of a sentence, with the value of each argument that the formulas read."""
        parts: Message = []
        read: list[Formula] = [["argument", index] for kind, index in facts_in(formulas) if kind == "argument"]
        for view in (view for view in self._padded if any(size in read for size in view.shape)):
            parts += [
                ", " if parts else ", and got ",
                f"{view.name}.shape = ",
                *_shown_shape(view.shape, is_padded=True),
            ]
            read = [fact for fact in read if fact not in view.shape]
        for _, position in facts_in(read):
            argument, value = self._variant["arguments"][position], ["argument", position]
            words = ("an array", "null") if argument["kind"] == "pointer" else ("true", "false")
            is_number = argument["kind"] == "scalar" and argument["type"] != "bool"
            parts += [", " if parts else ", and got ", f"{spelled(argument['path'])} = "]
            parts.append(["number", value] if is_number else ["choice", value, *words])
        return [*parts, "."]

    def _sizes(self, name: str, sizes: list[Formula], least: int, limits: Sequence[int]) -> list[LaunchCheck]:
        return [
            self._add(
                "launch-config", _within(size, least, limit),
                f"`{name}` of {self._whose} takes an integer from {least} to {limit} in {axis}, and got ",
                ["number", size], ".",
            )
            for axis, size, limit in zip("xyz", sizes, limits, strict=True)
        ]  # fmt: skip

    def grid(self, variant: Variant) -> None:
        checks = self._sizes("grid", _GRID, 0, MAX_GRID)
        for check in checks:
            check["text"] = "grid"
        if sizes := variant.get("grid"):
            checks[0]["takes_grid"] = True
            checks[0]["unworkable"] = joined([f"`grid` of {self._whose} ", ["problem"], *self._got(sizes)])

    def idle_axes(self, variant: Variant) -> None:
        sizes = [*variant.get("grid", [0, 0, 0]), 1, 1]
        if axes := [axis for axis in (1, 2) if sizes[axis] == 1]:
            along = " and ".join("xyz"[axis] for axis in axes)
            self._add(
                "race", _fold("and", (["le", _GRID[axis], 1] for axis in axes)),
                f"`grid` of {self._whose} is ", *_listed(_GRID), f", and it takes one block along {along}. "
                "More would write the same elements.",
            )  # fmt: skip
            self._sum_up("the grid", f"have one block along {along}")

    def block(self, variant: Variant) -> None:
        if fixed := variant["block"]:
            self._add(
                "launch-config", _fold("and", (["eq", *sizes] for sizes in zip(_BLOCK, fixed, strict=True))),
                f"`block` of {self._whose} is ", *_listed(_BLOCK), f", and its spec says {fixed}. Leave `block` out.",
            )  # fmt: skip
            self._sum_up("the block", f"be {fixed}")
        else:
            self._sizes("block", _BLOCK, 1, MAX_BLOCK)
        threads = _fold("mul", _BLOCK)
        if warps := variant.get("max_warps"):
            self._add(
                "launch-config", ["and", ["not", ["mod", threads, 32]], ["le", threads, 32 * warps]],
                f"`block` of {self._whose} has ", ["number", threads],
                f" threads, and its spec asks for whole warps of 32, and at most {warps} of them.",
            )  # fmt: skip
            self._sum_up("the block", f"be whole warps, and at most {warps} of them")
        self._add(
            "launch-config", ["le", threads, ["max_threads"]],
            f"`block` of {self._whose} has ", ["number", threads], " threads, and this device can run ",
            ["number", ["max_threads"]], " of it.",
        )  # fmt: skip

    def cluster(self, variant: Variant) -> None:
        if cluster := variant["cluster"]:
            is_whole = _fold("and", (["not", ["mod", *sizes]] for sizes in zip(_GRID, cluster, strict=True)))
            self._add(
                "launch-config", ["or", is_whole, ["not", _fold("and", _GRID)]],
                f"`grid` of {self._whose} is ", *_listed(_GRID),
                f", which is not a multiple of its cluster, {cluster}.",
            )  # fmt: skip
            self._sum_up("the grid", f"be a multiple of the cluster, {cluster}")


def _ways_to_interleave(one: Array, other: Array) -> Iterator[Formula]:
    """Parts of one tensor, as the gradients of fused queries and keys are, keep to their own bytes of some stride."""
    if not one.rank or one.rank != other.rank or one.rank > _MOST_INTERLEAVED:
        return
    for stride in one.strides[:-1] if one.argument["type"] == other.argument["type"] else ():
        period: Formula = ["mul", stride, one.element_bytes]
        ahead: Formula = ["mod", ["sub", other.address, one.address], period]
        own, others = (_bytes_within(array, stride) for array in (one, other))
        yield ["and", ["gt", stride, 0], ["and", ["le", own, ahead], ["le", ["add", ahead, others], period]]]


def _bytes_within(array: Array, period: Formula) -> Formula:
    """How far its elements reach from the first, if whole periods do not count."""
    reaches = (["mul", ["sub", n, 1], ["mod", by, period]] for n, by in zip(array.shape, array.strides, strict=True))
    return ["mul", _fold("add", [1, *reaches]), array.element_bytes]


def _fold(step: str, operands: Iterable[Formula]) -> Formula:
    return reduce(lambda left, right: [step, left, right], operands)


def _within(value: Formula, low: int, high: int) -> Formula:
    return ["and", ["ge", value, low], ["le", value, high]]


def _listed(values: list[Formula]) -> Message:
    return ["[", *[part for value in values for part in (", ", ["number", value])][1:], "]"]


def joined(parts: Iterable[str | Formula]) -> Message:
    """Joins neighbouring pieces of text."""
    message: Message = []
    for part in parts:
        if isinstance(part, str) and message and isinstance(message[-1], str):
            message[-1] += part
        else:
            message.append(part)
    return message


def spelled(path: Sequence[str | int]) -> str:
    return str(path[0]) + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path[1:])
