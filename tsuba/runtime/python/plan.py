"""Reads a caller's arguments into the facts of a launch, and packs them. It is the same for every device."""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tsuba import manifest
from tsuba.diagnostics import TsubaError
from tsuba.manifest import Argument, Parameter, Variant
from tsuba.runtime.python import arrays, scalars
from tsuba.runtime.python.checks import LaunchChecks
from tsuba.runtime.python.elements import Element, dtype_of, element_of, matches
from tsuba.runtime.python.interface import Device, Dimensions, Launch
from tsuba.runtime.python.region import HOST, Region, dense_strides
from tsuba.runtime.python.scalars import shown


@dataclass(frozen=True)
class Scalar:
    label: str
    """The parameter and its kernel, for errors."""
    position: int
    """In the variant's `arguments`."""
    type: str


@dataclass(frozen=True)
class Pointer:
    label: str
    position: int
    argument: Argument
    element: Element
    inner: tuple[int, ...]
    """The lengths of the fixed array that each element is, if it is one."""
    size: int
    """An element's, in bytes."""


@dataclass(frozen=True)
class View:
    label: str
    data: Pointer
    shape: list[Scalar]
    strides: list[Scalar]
    is_padded: bool

    def wrong_shape(self, shape: tuple[int, ...]) -> TsubaError:
        inner = f" of arrays of shape {self.data.inner}" if self.data.inner else ""
        wanted = f"a view of rank {'up to ' * self.is_padded}{len(self.shape)}{inner}"
        return TsubaError("type-mismatch", f"{self.label} is {wanted}, and got an array of shape {shape}.")


@dataclass(frozen=True)
class Group:
    """A record, or a tuple if it has no names."""

    label: str
    names: list[str] | None
    parts: list[Node]


Node = Scalar | Pointer | View | Group


class Signature:
    """The parameters of a kernel or of a routine."""

    def __init__(self, whose: str, variant: manifest.Signature, padded: Collection[int] = ()) -> None:
        """`padded` has the positions of the views that may come with fewer dimensions."""
        self.whose, self.variant, self._padded = whose, variant, padded
        self.scalars: list[Scalar] = []
        self.arrays: list[Pointer | View] = []
        leaves = iter(enumerate(variant["arguments"]))
        self.parameters = [self._node(parameter, parameter["name"], leaves) for parameter in variant["parameters"]]

    def named(self, left_out: Collection[int] = ()) -> dict[str, Node]:
        """The parameters, but for the views at these positions."""
        names = (parameter["name"] for parameter in self.variant["parameters"])
        nodes = zip(names, self.parameters, strict=True)
        return {name: node for name, node in nodes if not (isinstance(node, View) and node.data.position in left_out)}

    def nodes_for(self, given: Sequence[object], left_out: Collection[int]) -> list[Node]:
        nodes = self.named(left_out)
        if len(given) != len(nodes):
            missing = f" `{list(nodes)[len(given)]}` is missing." if len(given) < len(nodes) else ""
            message = (
                f"{self.whose[0].upper()}{self.whose[1:]} takes ({', '.join(nodes)}), and got {len(given)} arguments."
            )
            raise TsubaError("launch-config", message + missing)
        return list(nodes.values())

    def read(self, given: Sequence[object], device: Device, stream: int, left_out: Collection[int] = ()) -> Reading:
        read = Reading(len(self.variant["arguments"]), device, stream)
        for node, value in zip(self.nodes_for(given, left_out), given, strict=True):
            read.take(node, value)
        return read

    def _node(self, parameter: Parameter, path: str, leaves: Iterator[tuple[int, Argument]]) -> Node:
        label, kind = f"Parameter `{path}` of {self.whose}", parameter["kind"]
        if kind in ("scalar", "pointer"):
            position, argument = next(leaves)
            if kind == "scalar":
                self.scalars.append(Scalar(label, position, str(argument["type"])))
                return self.scalars[-1]
            dtype = dtype_of(argument["type"])
            self.arrays.append(Pointer(label, position, argument, element_of(dtype.base), dtype.shape, dtype.itemsize))
            return self.arrays[-1]
        given = parameter.get("parts", [])
        if kind == "tuple":
            return Group(label, None, [self._node(part, f"{path}[{at}]", leaves) for at, part in enumerate(given)])
        parts: list[Any] = [self._node(part, f"{path}.{part['name']}", leaves) for part in given]
        if kind == "record":
            return Group(label, [part["name"] for part in given], parts)
        data = replace(parts[0], label=label)
        view = self.arrays[-1] = View(label, data, parts[1].parts, parts[2].parts, data.position in self._padded)
        return view


class Plan(Signature):
    variant: Variant

    def __init__(self, kernel: str, variant: Variant, multiprocessors: int, max_threads: int) -> None:
        self.kernel = kernel
        self.checks = LaunchChecks(kernel, variant, multiprocessors, max_threads)
        super().__init__(f"kernel `{kernel}`", variant)
        self.fields: list[tuple[str, int]] = []
        """The fact that each value of `layout` is. The fact `fault` is the program's to fill in."""
        self.layout, end = "", 0
        """The parameter buffer as a `struct` format, less the byte order."""
        for offset, code, fact in sorted(_fields(variant)):
            self.fields.append(fact)
            self.layout += "x" * (offset - end) + code
            end = offset + struct.calcsize("<" + code)
        self.layout += "x" * (variant["argument_bytes"] - end)
        self._pack = struct.Struct("<" + self.layout).pack

    def prepare(self, read: Reading, grid: object, block: object, stream: int) -> Launch:
        """Checks a call. Its grid may be empty."""
        whose = self.whose
        if grid is None and "grid" not in self.variant:
            raise TsubaError("launch-config", f"A launch of {whose} needs `grid=`, its number of blocks.")
        if block is None and self.variant["block"] is None:
            raise TsubaError("launch-config", f"A launch of {whose} needs `block=`, as its spec has none.")
        named_grid = None if grid is None else read_sizes(grid, f"`grid` of {whose}")
        threads = read_sizes(self.variant["block"] if block is None else block, f"`block` of {whose}")
        blocks, is_general = self.checks.run(read.values, read.lengths, named_grid, threads)
        facts: dict[str, Sequence[float]] = {"argument": read.values, "length": read.lengths, "fault": [0]}
        packed = self._pack(*[facts[kind][position] for kind, position in self.fields])
        used = [(self.variant["arguments"][position], region) for position, region in read.regions.items()]
        return Launch(packed, used, blocks, threads, stream, is_general)


def _fields(variant: Variant) -> Iterator[tuple[int, str, tuple[str, int]]]:
    """Each value in the parameter buffer: its offset, its `struct` code, and the fact that it is."""
    for position, argument in enumerate(variant["arguments"]):
        code = "Q" if argument["kind"] == "pointer" else scalars.FORMATS[str(argument["type"])]
        yield argument["offset"], code, ("argument", position)
        if "length_offset" in argument:
            yield argument["length_offset"], "Q", ("length", position)
    if "fault_offset" in variant:
        yield variant["fault_offset"], "Q", ("fault", 0)


def read_sizes(given: Any, label: str = "") -> Dimensions:
    """A grid or a block, as three integers. Their ranges are among the launch's checks."""
    parts = given if isinstance(given, (tuple, list)) else (given,)
    if not 1 <= len(parts) <= 3:
        raise TsubaError("launch-config", f"{label} has one to three sizes, and got {len(parts)}.")
    x, y, z = (*parts, 1, 1)[:3]
    if type(x) is type(y) is type(z) is int:
        return x, y, z
    for axis, part in zip("xyz", parts, strict=False):
        if scalars.whole(part) is None:
            raise TsubaError("launch-config", f"{label} takes an integer in {axis}, and got {shown(part)}.")
    return int(x), int(y), int(z)


class Reading:
    """The facts of one launch, by the position of their argument."""

    def __init__(self, count: int, device: Device, stream: int) -> None:
        self.values: list[bool | int | float] = [0] * count
        self.lengths = [0] * count
        self.regions: dict[int, Region] = {}
        self.ranks: dict[int, int] = {}
        """Those that the padded views came with."""
        self.device = device
        self._stream = stream

    def take(self, node: Node, value: Any) -> None:
        if isinstance(node, Scalar):
            self.values[node.position] = scalars.convert(node.type, node.label, value)
        elif isinstance(node, Group):
            for part, item in zip(node.parts, members_of(node, value), strict=True):
                self.take(part, item)
        elif isinstance(node, View):
            if region := self._array(node.data, value):
                self._view(node, region)
        elif region := self._array(node, value):
            _check_dense(node, region)

    def take_part(self, node: Pointer | View, whole: Region | None, offset: int) -> None:
        """What a routine passes of one of its arrays. A view's sizes have been taken already."""
        pointer = node.data if isinstance(node, View) else node
        if whole is None:
            self._array(pointer, None)
            return
        address, (low, high) = whole.address + offset, whole.extent
        shape, strides = [max(high - address, 0) // pointer.size], [1]
        if isinstance(node, View):
            shape, strides = (
                [int(self.values[each.position]) for each in sizes] for sizes in (node.shape, node.strides)
            )
        part = whole._replace(address=address, element=pointer.element, itemsize=pointer.size, shape=tuple(shape))
        part = part._replace(strides=tuple(stride * pointer.size for stride in strides))
        if part.nbytes and not low <= part.extent[0] < part.extent[1] <= high:
            raise TsubaError("out-of-bounds", f"{pointer.label} reaches outside the array that the routine has for it.")
        self.values[pointer.position], self.lengths[pointer.position] = address, part.nbytes // pointer.size
        self.regions[pointer.position] = part

    def _array(self, pointer: Pointer, value: object) -> Region | None:
        label, device = pointer.label, self.device
        if value is None:
            if pointer.argument.get("nullable"):
                return None
            raise TsubaError("type-mismatch", f"{label} got None, and its type has no `| null`.")
        region = arrays.describe(value, label, self._stream)
        if region.place not in (None, str(device)):
            way = f'`tsuba.device("{device}").upload(array)`' if region.place == HOST else "`buffer.copy_from`"
            way = "`tsuba.gather`" if device.kind == HOST else way
            way = f'`.to("{device}")`' if region.source == "torch" and device.kind != "webgpu" else way
            message = f"{label} is on {region.place}, and the launch is on {device}. Move it with {way}."
            raise TsubaError("device-mismatch", message)
        if not matches(region.element, pointer.element):
            message = f"{label} takes elements of {pointer.element}, and got {region.element}."
            hint = "" if isinstance(pointer.element, str) else " `kernel.dtype(name)` gives the record's C layout."
            raise TsubaError("type-mismatch", message + hint)
        if region.readonly and pointer.argument.get("written"):
            raise TsubaError("read-only", f"{label} is written by the kernel, and got a read-only array.")
        self.values[pointer.position] = region.address
        self.lengths[pointer.position] = region.nbytes // pointer.size
        self.regions[pointer.position] = region
        return region

    def _view(self, view: View, region: Region) -> None:
        rank, data = len(view.shape), view.data
        if view.is_padded and 0 <= (given := len(region.shape) - len(data.inner)) <= rank:
            self.ranks[data.position] = given
            region = region._replace(
                shape=(1,) * (rank - given) + region.shape, strides=(0,) * (rank - given) + region.strides
            )
        if len(region.shape) != rank + len(data.inner) or region.shape[rank:] != data.inner:
            raise view.wrong_shape(region.shape)
        if data.inner and not region._replace(shape=data.inner, strides=region.strides[rank:]).contiguous:
            raise TsubaError("not-contiguous", f"{view.label} has elements that are arrays, which must be contiguous.")
        for size, stride, size_at, stride_at in zip(
            region.shape, region.strides, view.shape, view.strides, strict=False
        ):
            if stride % data.size and size > 1 and region.nbytes:
                message = f"{view.label} has a stride of {stride} bytes, and its elements have {data.size}."
                raise TsubaError("misaligned", f"{message} Pass a contiguous copy.")
            self.take(size_at, size)
            self.take(stride_at, stride // data.size)


def members_of(group: Group, value: Any) -> Sequence[object]:
    if group.names is None:
        is_sequence = isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0)
        if is_sequence and len(value) == len(group.parts):
            return list(value)
        got = f"{len(value)} items" if is_sequence else shown(value)
        raise TsubaError("type-mismatch", f"{group.label} is a tuple of {len(group.parts)} items, and got {got}.")
    if isinstance(value, np.void) and value.dtype.names:
        value = {name: value[name] for name in value.dtype.names}
    if not isinstance(value, Mapping):
        got = shown(value)
    elif missing := [name for name in group.names if name not in value]:
        got = f"one without `{missing[0]}`"
    elif extra := [key for key in value if key not in group.names]:
        got = f"one that also has {shown(extra[0])}"
    else:
        return [value[name] for name in group.names]
    raise TsubaError("type-mismatch", f"{group.label} takes a dict of {', '.join(group.names)}, and got {got}.")


def _check_dense(pointer: Pointer, region: Region) -> None:
    if not region.contiguous:
        raise TsubaError(
            "not-contiguous",
            f"{pointer.label} needs contiguous data, and got shape {region.shape} with strides of {region.strides} "
            f"bytes instead of {dense_strides(region.shape, region.itemsize)}. Pass a contiguous copy, or make the "
            "parameter a view.",
        )
    if pointer.inner and region.shape[-len(pointer.inner) :] != pointer.inner:
        is_flat = len(region.shape) == 1 and region.nbytes % pointer.size == 0
        if not is_flat:
            message = f"{pointer.label} has elements of shape {pointer.inner}, and got shape {region.shape}."
            raise TsubaError("type-mismatch", message)
