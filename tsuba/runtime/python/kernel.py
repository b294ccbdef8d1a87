"""A kernel as Python calls it: finds the device for a launch, loads the code there, and launches it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, cast

import numpy as np

from tsuba import manifest
from tsuba.diagnostics import TsubaError
from tsuba.runtime.python import arrays, registry
from tsuba.runtime.python.elements import dtype_of
from tsuba.runtime.python.interface import Device, Launch, Program, Stream
from tsuba.runtime.python.lists import Packer, Span, items_of, require_apart, spans_of
from tsuba.runtime.python.plan import Plan
from tsuba.runtime.python.region import Source
from tsuba.runtime.python.specialize import Launcher, packer_for, specialize
from tsuba.runtime.python.tracing import keep_out_of_graphs
from tsuba.runtime.python.watching import Observed, is_left_out, is_watched, watchers

_MAX_LAUNCHERS = 16
_MAX_NESTING = 64


class Kernel:
    """A compiled kernel. Its code is loaded on a device by its first launch there."""

    _observer: Callable[[Observed], None] | None = None
    """While it has one, every call takes the general path."""

    def __init__(
        self,
        entry: manifest.Kernel,
        variants: Sequence[manifest.Variant],
        binaries: Mapping[str, bytes],
        device: Device,
    ) -> None:
        self.name = entry["name"]
        """The name in its spec."""
        self.file = entry["file"]
        self.line = entry["line"]
        self.specialize = entry["specialize"]
        self.device = device
        """Where it runs when no argument says."""
        self._variants = variants
        self._binaries = binaries
        self._lock = threading.RLock()
        self._loaded: dict[Device, tuple[Plan, Program]] = {}
        self._general: dict[Device, Program] = {}
        self._seen: set[object] = set()
        self._launchers: list[Launcher] = []
        self._packers: dict[tuple[object, ...], Packer | None] = {}
        self._first: Launcher = self._launch
        keep_out_of_graphs(Kernel.launch, Kernel.launch_each)  # PyTorch may have been imported since the last time.

    @property
    def variant(self) -> manifest.Variant:
        """The launch plan that runs on `device`."""
        return self.device._choose(self.name, self._variants)

    @property
    def block(self) -> tuple[int, ...] | None:
        """The block in its spec."""
        block = self.variant["block"]
        return None if block is None else tuple(block)

    def dtype(self, parameter: str) -> np.dtype[Any]:
        """The NumPy type of a pointer's or view's elements: for a record, its C layout. A field is `outer.inner`."""
        for argument in self.variant["arguments"]:
            path = ".".join(map(str, argument["path"]))
            if argument["kind"] == "pointer" and path in (parameter, f"{parameter}.data"):
                return dtype_of(argument["type"])
        raise TsubaError("unknown-name", f"Kernel `{self.name}` has no pointer or view called `{parameter}`.")

    def launch(
        self,
        *arguments: Any,
        grid: int | Sequence[int] | None = None,
        block: int | Sequence[int] | None = None,
        stream: object = None,
        **unknown: Any,
    ) -> None:
        """Checks the arguments, and queues the kernel on the device that holds them."""
        self._first(*arguments, grid=grid, block=block, stream=stream, **unknown)

    def launch_each(
        self,
        *arguments: Any,
        grid: int | Sequence[int] | None = None,
        block: int | Sequence[int] | None = None,
        stream: object = None,
    ) -> None:
        """For a spec with `lists`: runs the kernel for each item of the arguments that are lists, in one launch."""
        if not self.variant.get("lists"):
            raise TsubaError("launch-config", f"`launch_each` needs `lists: true` in the spec of kernel `{self.name}`.")
        items = items_of(self._plan_on(self.device), arguments)
        if not items or (watchers and all([is_left_out(self.name, self._variants, item) for item in items])):  # noqa: C419
            return
        kinds = {type(value): value for item in items for value in item}
        device, handle = place_of_launch(self.device, [*items[0], *kinds.values()], stream)
        launches, tensors = self._check_items(items, device, grid, block, handle)
        used = [use for launch in launches for use in launch.uses()]
        if self._observer:
            self._observer(Observed(device, handle, [self.name], [region for region, writes in used if writes], []))
        general = [(launch, self._program_for(launch, device)) for launch in launches if launch.is_general]
        if tensors and not is_watched():
            arrays.version_bumper()(tensors)
        with device._ordering(used, handle, stream):
            fast, program = [launch for launch in launches if not launch.is_general], self._loaded[device][1]
            for launch in program.launch_together(fast, writes_tensors=bool(tensors)):
                program.launch(launch)
            for launch, program in general:
                program.launch(launch)

    def _check_items(
        self, items: Sequence[Sequence[Any]], device: Device, grid: object, block: object, handle: int
    ) -> tuple[list[Launch], list[Any]]:
        """Gives the launches whose grids are not empty, and the tensors that they write."""
        plan, launches, spans, tensors = self._plan_on(device), [], list[Span](), list[Any]()
        packers = [packer for key, packer in list(self._packers.items()) if packer and key[0] is device]
        for number, item in enumerate(items):
            for packer in () if self._observer else packers:
                if launch := packer(item, number, grid, block, handle, spans, tensors):
                    break
            else:
                try:
                    launch = plan.prepare(read := plan.read(item, device, handle), grid, block, handle)
                except TsubaError as error:
                    raise TsubaError(error.code, f"In item {number}: {error}", error.file, error.line) from None
                spans += spans_of(read, number)
                tensors += launch.written_tensors()
                sources = {position: region.source for position, region in read.regions.items()}
                if (key := (device, *sources.items())) not in self._packers:
                    self._packers[key] = packer_for(plan, device, sources)
                    packers += filter(None, [self._packers[key]])
            launches += [launch] * (0 not in launch.grid)
        require_apart(plan, spans)
        return launches, tensors

    def __deepcopy__(self, copies: object) -> Self:
        return self

    def __repr__(self) -> str:
        names = ", ".join(parameter["name"] for parameter in self._variants[0]["parameters"])
        return f"<tsuba.Kernel {self.name}({names}) at {self.file}:{self.line}>"

    def _launch(self, *arguments: Any, grid: object, block: object, stream: object, **unknown: Any) -> None:
        """The general path, which takes every kind of argument and reports every error."""
        if unknown:
            message = f"A launch of kernel `{self.name}` has no option `{next(iter(unknown))}`."
            raise TsubaError("launch-config", f"{message} Pass arguments in order, then `grid`, `block` and `stream`.")
        if watchers and is_left_out(self.name, self._variants, arguments):
            return
        device, handle = place_of_launch(self.device, arguments, stream)
        plan = self._plan_on(device)
        launch = plan.prepare(read := plan.read(arguments, device, handle), grid, block, handle)
        if 0 not in launch.grid:
            if self._observer:
                self._observer(Observed(device, handle, [self.name], launch.written(), []))
            self._queue(launch, self._program_for(launch, device), device, stream)
            sources = {position: region.source for position, region in read.regions.items()}
            if not self._observer:
                self._specialize(device, sources, is_general=launch.is_general)

    def _plan_on(self, device: Device) -> Plan:
        return (self._loaded.get(device) or self._load(device))[0]

    def _program_for(self, launch: Launch, device: Device) -> Program:
        plan, program = self._loaded[device]
        return self._general.get(device) or self._load_general(device, plan.variant) if launch.is_general else program

    def _queue(self, launch: Launch, program: Program, device: Device, stream: object) -> None:
        if (tensors := launch.written_tensors()) and not is_watched():
            arrays.version_bumper()(tensors)
        with device._ordering(launch.uses(), launch.stream, stream):
            program.launch(launch)

    def _load(self, device: Device) -> tuple[Plan, Program]:
        with self._lock:
            if device not in self._loaded:
                variant = device._choose(self.name, self._variants)
                program = device._load(self.name, variant, self._binaries)
                self._loaded[device] = Plan(self.name, variant, device.multiprocessors, program.max_threads), program
            return self._loaded[device]

    def _load_general(self, device: Device, variant: manifest.Variant) -> Program:
        with self._lock:
            if device not in self._general:
                form = cast(manifest.Variant, {**variant, **variant["general"]})
                form.pop("table", None)
                self._general[device] = device._load(self.name, form, self._binaries)
            return self._general[device]

    def _specialize(self, device: Device, sources: dict[int, Source], *, is_general: bool) -> None:
        """Makes a fast launcher for calls with these kinds of arrays, and this form.

        The launchers form a chain that ends in the general path. The first one replaces this kernel's `launch`.
        """
        if not sources and device is not self.device:  # Only the stream named that device.
            return
        signature = device, is_general, *sources.items()
        with self._lock:
            if signature in self._seen or len(self._launchers) == _MAX_LAUNCHERS:
                return
            self._seen.add(signature)
            plan, program = self._loaded[device]
            program = self._general[device] if is_general else program
            made = specialize(plan, device, program, sources, self._launch, is_general=is_general)
            if made is None:
                return
            if self._launchers:
                self._launchers[-1].__globals__["miss"] = made
            else:
                made.__doc__ = Kernel.launch.__doc__
                keep_out_of_graphs(made)
                self._first = vars(self)["launch"] = made
            self._launchers.append(made)


keep_out_of_graphs(Kernel.launch, Kernel.launch_each)


def place_of_launch(usual: Device, arguments: Sequence[Any], stream: object) -> tuple[Device, int]:
    """The device of that kind which the arguments or the stream name, and the handle of the stream to use."""
    locations = list(_locations(arguments, 0))
    device = stream.device if isinstance(stream, Stream) and stream.device.kind == usual.kind else usual
    if place := next((place for _, place in locations if place and place.partition(":")[0] == usual.kind), None):
        device = usual if place == str(usual) else registry.device(place)
    return device, device._stream(stream, {location.source for location in locations if location.place == str(device)})


def _locations(values: Iterable[Any], depth: int) -> Iterator[arrays.Location]:
    for value in values:
        if isinstance(value, int | float):
            continue
        if isinstance(value, Mapping | tuple | list):
            if depth == _MAX_NESTING:
                raise TsubaError("cycle", "An argument of the launch contains itself.")
            yield from _locations(value.values() if isinstance(value, Mapping) else value, depth + 1)
        elif location := arrays.locate(value):
            yield location
