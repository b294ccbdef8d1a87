"""Writes a fast launcher for one kernel, one device, one form and one kind of array for each pointer.

The launcher only ever accepts. It hands any call that it is not sure of to `miss`, which leads to the general path,
and only that reports errors. Its source holds only numbers and names made here, so no text of the user's becomes code.

The checks that read an address run on every launch. The others, with the grid and the choice of the form, are in a
second function whose results are remembered for recent shapes and scalars.
"""

from __future__ import annotations

import itertools
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from tsuba.manifest import Condition, Formula, GeneralForm, LaunchCheck, facts_in
from tsuba.runtime.python import formulas, scalars
from tsuba.runtime.python.arrays import version_bumper
from tsuba.runtime.python.buffer import Buffer
from tsuba.runtime.python.checks import UNWORKABLE
from tsuba.runtime.python.elements import LONG_NAMES, dtype_of
from tsuba.runtime.python.interface import Device, Launch, Program
from tsuba.runtime.python.lists import Packer
from tsuba.runtime.python.plan import Group, Node, Plan, Pointer, Scalar, View, read_sizes
from tsuba.runtime.python.region import Source
from tsuba.runtime.python.watching import is_left_out, is_watched, watchers

Launcher = Callable[..., None]

_REMEMBERED_VERDICTS = 256
_GEOMETRY = "gx, gy, gz, bx, by, bz"
_IS_KEY = (
    "{0} is None or type({0}) is int "
    "or type({0}) is tuple and type({0}[0]) is type({0}[len({0}) // 2]) is type({0}[-1]) is int"
)
"""Whether a grid or a block can be looked up as it is. `True` or `1.0` would find the verdict for 1."""


@dataclass(frozen=True)
class Access:
    """Expressions that read one library's array, `{a}`, whose elements should be `{element}`."""

    usable: str
    here: str
    """Whether it is on this GPU rather than another."""
    address: str
    contiguous: str
    length: str
    shape: str = ""
    strides: str = ""
    """In elements."""
    byte_strides: str = ""


ACCESS: dict[Source, Access] = {
    "buffer": Access(
        # Holding the allocation keeps another thread's `free` from taking it before the launch is queued.
        usable="type({a}) is Buffer and {a}._device is device and {a}._element == {element} "
        "and ({a}_held := {a}._allocation)",
        here="",
        address="{a}_held.address",
        contiguous="",
        length="{a}._size",
        shape="{a}._shape",
        strides="{a}._strides",
    ),
    "torch": Access(
        usable="type({a}) in tensors and {a}.dtype is {element} and {a}.is_cuda and not {a}.is_neg()",
        here="{a}.get_device() == index",
        address="{a}.data_ptr()",
        contiguous="{a}.is_contiguous()",
        length="{a}.numel()",
        shape="{a}.shape",
        strides="{a}.stride()",
    ),
    "cupy": Access(
        usable="type({a}) is ndarray and {a}.dtype == {element} and stream is None",
        here="{a}.data.device_id == index",
        address="{a}.data.ptr",
        contiguous="{a}.flags.c_contiguous",
        length="{a}.size",
        shape="{a}.shape",
        byte_strides="{a}.strides",
    ),
}


class MissError(Exception):
    """These arguments need the general path."""


class Unpacker(ABC):
    """Writes the lines that take a call's arguments apart, and miss unless they are of the kinds that are expected."""

    def __init__(self, count: int, device: Device, sources: Mapping[int, Source]) -> None:
        self.device = device
        self.sources = sources
        self.lines: list[str] = []
        self.names: dict[str, Any] = {"Buffer": Buffer, "device": device, "index": device.index, "Miss": MissError}
        self.given = {"argument": ["0"] * count, "length": ["0"] * count, "fault": ["fault"]}
        """An expression for each fact that comes from the arguments. Those of a null pointer stay 0."""
        self.written_tensors: list[str] = []

    def name(self, value: object) -> str:
        name = f"k{len(self.names)}"
        self.names[name] = value
        return name

    def require(self, *conditions: str) -> None:
        self.lines.append(f"if not ({' and '.join(filter(None, conditions))}): raise Miss")

    def unpack(self, nodes: list[Node], variable: str, prefix: str) -> None:
        parts = [f"{prefix}{at}" for at in range(len(nodes))]
        self.lines.append(f"[{', '.join(parts)}] = {variable}")
        for node, part in zip(nodes, parts, strict=True):
            self.take(node, part)

    def take(self, node: Node, a: str) -> None:
        if isinstance(node, Scalar):
            self.scalar(node, a)
        elif isinstance(node, Group) and node.names is None:
            self.require(f"(type({a}) is tuple or type({a}) is list)")
            self.unpack(node.parts, a, f"{a}_")
        elif isinstance(node, Group):
            self.require(f"type({a}) is dict", f"len({a}) == {len(node.parts)}")
            self.unpack(node.parts, f"[{', '.join(f'{a}[{self.name(key)}]' for key in node.names or ())}]", f"{a}_")
        else:
            self.array(node, a)

    def scalar(self, node: Scalar, a: str) -> None:
        """`struct` checks the range of a plain int, and rounds a plain float once."""
        conversion = self.converted(node, a)
        if node.type[0] in "iu" or node.type == "bool":
            self.lines.append(f"if type({a}) is not {'bool' if node.type == 'bool' else 'int'}: {conversion}")
        elif node.type in ("f16", "f32", "f64"):
            exact = f"type({a}) is int and {-(2**53)} < {a} < {2**53}"
            self.lines.append(f"if type({a}) is not float and not ({exact}): {conversion}")
        else:
            self.lines.append(conversion)
        self.given["argument"][node.position] = a

    def converted(self, node: Scalar, a: str) -> str:
        return f"{a} = {self.name(partial(scalars.convert, node.type, node.label))}({a})"

    @abstractmethod
    def array(self, node: Pointer | View, a: str) -> None: ...

    def usable(self, node: Pointer | View, a: str) -> Access | None:
        """Its address is then in `{a}_at`. Gives the ways to read more of it, unless it is null."""
        pointer = node.data if isinstance(node, View) else node
        source = self.sources.get(pointer.position)
        if source is None:
            self.require(f"{a} is None")
            return None
        if source not in ACCESS or pointer.inner:
            raise MissError
        element = self.name(self.element(pointer, source))
        read = Access(**{key: text.format(a=a, element=element) for key, text in vars(ACCESS[source]).items()})
        here, contiguous = "" if self.device._alone else read.here, "" if isinstance(node, View) else read.contiguous
        self.require(read.usable, here, contiguous, f"({a}_at := {read.address})")
        self.given["argument"][pointer.position] = f"{a}_at"
        if source == "torch" and pointer.argument.get("written"):
            self.written_tensors.append(a)
        return read

    def element(self, pointer: Pointer, source: Source) -> object:
        if source == "torch":
            torch = sys.modules["torch"]
            self.names["tensors"] = (torch.Tensor, torch.nn.Parameter)
            return getattr(torch, LONG_NAMES[str(pointer.element)])
        if source == "cupy":
            self.names["ndarray"] = sys.modules["cupy"].ndarray
            return dtype_of(pointer.argument["type"])
        return pointer.element

    def stream(self) -> None:
        used = set(self.sources.values())
        if used >= {"torch", "cupy"}:  # Their streams must be ordered with each other.
            raise MissError
        current, named = self.name(self.device._current_stream(used)), self.name(self.device._stream)
        self.lines.append(f"handle = {current}(index) if stream is None else {named}(stream, ())")

    def after_launch(self) -> list[str]:
        if not self.written_tensors:
            return []
        bump = f"{self.name(version_bumper())}(({', '.join(self.written_tensors)},))"
        return [f"if not (watchers and {self.name(is_watched)}()): {bump}"]


class _Writer(Unpacker):
    def __init__(self, plan: Plan, device: Device, sources: Mapping[int, Source]) -> None:
        super().__init__(len(plan.variant["arguments"]), device, sources)
        self.plan = plan
        self.names |= {**plan.checks.names, "sizes": read_sizes, "unworkable": (*UNWORKABLE, MissError)}
        self.allocations: list[tuple[str, bool]] = []
        """The variable that holds each buffer's allocation, and whether the kernel writes it."""

    def array(self, node: Pointer | View, a: str) -> None:
        if (read := self.usable(node, a)) is None:
            return
        pointer, length = node.data if isinstance(node, View) else node, read.length
        if isinstance(node, View):
            if not read.strides:
                raise MissError
            shape, strides = ([f"{a}_{kind}{axis}" for axis in range(len(node.shape))] for kind in "ns")
            self.lines += [f"[{', '.join(shape)}] = {read.shape}", f"[{', '.join(strides)}] = {read.strides}"]
            for leaf, variable in zip(node.shape + node.strides, shape + strides, strict=True):
                self.given["argument"][leaf.position] = variable
            length = f"({' * '.join(shape) or 1})"
        self.given["length"][pointer.position] = length
        if self.sources[pointer.position] == "buffer":
            self.allocations.append((f"{a}_held", bool(pointer.argument.get("written"))))

    def read_once(self, kind: str, index: int) -> None:
        """Gives a length a variable. One that only the checks of addresses need is read just when they reach it."""
        if kind == "length" and not (source := self.given[kind][index]).isidentifier():
            self.given[kind][index] = f"length{index}"
            self.lines.append(f"length{index} = {source}")

    def checks(self, *, is_general: bool) -> list[str]:
        """Adds the checks to the launcher, and gives the source of the function whose results it remembers."""
        variant = self.plan.variant
        keys: dict[str, str] = {}
        """The remembered function's name for each of the launcher's expressions that it reads."""

        def in_launcher(kind: str, index: int) -> str:
            if kind in self.given:
                return self.given[kind][index]
            if kind == "given":  # A null address is a miss, unless the argument is None.
                return str(index in self.sources)
            return f"t{index}" if kind == "term" else kind[0] + "xyz"[index]

        def in_verdict(kind: str, index: int) -> str:
            self.read_once(kind, index)
            expression = in_launcher(kind, index)
            return keys.setdefault(expression, f"v{len(keys)}") if kind in self.given else expression

        def reads_address(formula: Formula) -> bool:
            positions = (index for kind, index in facts_in([formula]) if kind == "argument")
            return any(variant["arguments"][position]["kind"] == "pointer" for position in positions)

        body = [
            "if grid is not None: gx, gy, gz = (grid, 1, 1) if type(grid) is int else sizes(grid)",
            f"bx, by, bz = {variant['block']} if block is None else sizes(block)",
        ]
        results, on_addresses = [_GEOMETRY], []
        for check in variant["launch_checks"]:
            if check.get("takes_grid"):
                sizes = ", ".join(formulas.source_of(size, in_verdict) for size in variant["grid"])
                body.append(f"if grid is None: gx, gy, gz = {sizes}")
            for term in check.get("terms", ()):
                results.append(f"t{len(results) - 1}")
                body.append(f"{results[-1]} = {formulas.source_of(term, in_verdict)}")
            if reads_address(check["holds"]):
                on_addresses.append(check["holds"])
            else:
                body.append(f"if not {formulas.source_of(check['holds'], in_verdict)}: return None")
        body.append("if not (gx and gy and gz): return None")
        if "general" in variant:
            body += _choice_of_form(variant["general"], in_verdict, is_general=is_general)
        body.append(f"return {', '.join(results)}")
        self.lines += [f"if not ({_IS_KEY.format(given)}): {given} = sizes({given})" for given in ("grid", "block")]
        self.lines.append(f"{', '.join(results)} = verdict({', '.join(['grid', 'block', *keys])})")
        for fact in self.plan.fields:
            self.read_once(*fact)
        self.require(*[formulas.source_of(holds, in_launcher) for holds in _by_first_test(on_addresses)] or ["True"])
        head = [
            f"@{self.name(lru_cache(_REMEMBERED_VERDICTS))}",
            f"def verdict(grid, block, {', '.join(keys.values())}):",
        ]
        return [*head, *(f"    {line}" for line in body)]


def _by_first_test(conditions: list[Formula]) -> list[Formula]:
    """Joins neighbours that pass by the same first test, so that a launch makes it once."""
    joined: list[Formula] = []
    for holds in conditions:
        match joined[-1:], holds:
            case [["or", first, rest]], ["or", again, more] if first == again:
                joined[-1] = ["or", first, ["and", rest, more]]
            case _:
                joined.append(holds)
    return joined


def _choice_of_form(general: GeneralForm, fact: Callable[[str, int], str], *, is_general: bool) -> list[str]:
    """Lines that return None unless the launch is one for this form."""

    def source(formula: Formula) -> str:
        return formulas.source_of(formula, lambda kind, index: f"u{index}" if kind == "term" else fact(kind, index))

    def lines(conditions: Sequence[Condition | LaunchCheck], otherwise: str) -> Iterator[str]:
        numbers = itertools.count()
        for condition in conditions:
            yield from (f"u{next(numbers)} = {source(term)}" for term in condition.get("terms", ()))
            yield f"if not {source(condition['holds'])}: {otherwise}"

    def attempt(body: Iterator[str]) -> list[str]:
        return ["try:", "    pass", *(f"    {line}" for line in body), "except unworkable: pass"]

    if not is_general:
        return list(lines(general["unless"], "return None"))
    refusals = (line for refusal in general["refusals"] for line in attempt(lines([refusal], "return None")))
    return [*attempt(lines(general["unless"], "raise Miss")), "else: return None", *refusals]


def specialize(
    plan: Plan, device: Device, program: Program, sources: Mapping[int, Source], miss: Launcher, *, is_general: bool
) -> Launcher | None:
    """`sources` has the kind of each array that is not null, by its position, in a launch that was accepted.

    Replacing `miss` among the launcher's globals puts another launcher behind it.
    """
    writer = _Writer(plan, device, sources)
    try:
        writer.unpack(plan.parameters, "arguments", "a")
        verdict = writer.checks(is_general=is_general)
        writer.stream()
    except MissError:
        return None
    values = [writer.given[kind][position] for kind, position in plan.fields]
    submission = program.submission(plan.layout, values, sources, writer.allocations)
    if submission is None:
        return None
    source = [
        *verdict,
        "def launch(*arguments, grid=None, block=None, stream=None, **unknown):",
        "    if watchers and is_left_out(arguments): return None",
        "    try:",
        "        if unknown: raise Miss",
        *(f"        {line}" for line in writer.lines),
        "    except Exception: pass",
        "    else:",
        "        try:",
        *(f"            {line}" for line in (*submission.lines, *writer.after_launch())),
        "            return None",
        "        except unpackable: pass",
        "    return miss(*arguments, grid=grid, block=block, stream=stream, **unknown)",
    ]
    names: dict[str, Any] = {**writer.names, **submission.names, "miss": miss}
    names |= {"watchers": watchers, "is_left_out": partial(is_left_out, plan.kernel, [plan.variant])}
    names["unpackable"] = (struct.error, OverflowError)
    exec(compile("\n".join(source), "<tsuba launcher>", "exec"), names)
    launch: Launcher = names["launch"]
    return launch


def packer_for(plan: Plan, device: Device, sources: Mapping[int, Source]) -> Packer | None:
    """The same for an item of a list of PyTorch's tensors. It checks and packs a launch that will share a grid."""
    if "table" not in plan.variant or {*sources.values()} != {"torch"}:
        return None
    writer = _Writer(plan, device, sources)
    try:
        writer.unpack(plan.parameters, "arguments", "a")
        verdict = writer.checks(is_general=False)
    except MissError:
        return None
    given, spans = writer.given["argument"], []
    for node in plan.arrays:
        if (pointer := node.data if isinstance(node, View) else node).position in sources:
            start, reach = given[pointer.position], writer.given["length"][pointer.position]
            if isinstance(node, View):  # A tensor has no negative stride.
                axes = zip(node.shape, node.strides, strict=True)
                steps = " + ".join(f"({given[size.position]} - 1) * {given[stride.position]}" for size, stride in axes)
                reach = f"({reach} and {steps} + 1)"
            spans.append(f"({start}, {start} + {reach} * {pointer.size}, item, {pointer.position})")
    values = ", ".join(writer.given[kind][position] for kind, position in plan.fields)
    source = [
        *verdict,
        "def pack(arguments, item, grid, block, handle, spans, written):",
        "    try:",
        *(f"        {line}" for line in (*writer.lines, "if gz > 1: raise Miss", f"packed = pack_values({values})")),
        "    except Exception: return None",
        f"    spans += [{', '.join(spans)}]",
        f"    written += [{', '.join(writer.written_tensors)}]",
        "    return Launch(packed, [], (gx, gy, gz), (bx, by, bz), handle, False)",
    ]
    names = {**writer.names, "Launch": Launch, "fault": 0, "pack_values": struct.Struct(f"<{plan.layout}").pack}
    exec(compile("\n".join(source), "<tsuba launcher>", "exec"), names)
    pack: Packer = names["pack"]
    return pack
