"""A GPU: its memory, its copies, and the variant of a kernel that it runs."""

from __future__ import annotations

import gc
import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import cast

from tsuba.diagnostics import TsubaError
from tsuba.manifest import Signature, Variant
from tsuba.runtime.python.buffer import Allocation
from tsuba.runtime.python.cuda import driver
from tsuba.runtime.python.cuda.checked import CheckedGpuProgram
from tsuba.runtime.python.cuda.driver import Resource, call, current, outside_capture
from tsuba.runtime.python.cuda.ordering import TrackedAllocation, keep_for_graph, order, release_destroyed_graphs
from tsuba.runtime.python.cuda.pending import raise_pending
from tsuba.runtime.python.cuda.pools import StreamPool, pool_of_torch
from tsuba.runtime.python.cuda.program import GpuProgram
from tsuba.runtime.python.cuda.spares import Spares
from tsuba.runtime.python.cuda.streams import (
    LEGACY_STREAM,
    GpuEvent,
    GpuStream,
    capture_of,
    current_stream,
    handle_of,
    is_capturing,
)
from tsuba.runtime.python.interface import Built, Device, Memory, Pool, Program, Stream
from tsuba.runtime.python.region import Region, Source
from tsuba.target import card_of

_PORTABLE = _ATTACH_GLOBAL = _NON_BLOCKING = 1
_ALLOCATORS: dict[Memory, tuple[str, tuple[int, ...], str]] = {
    "device": ("cuMemAlloc", (), "cuMemFree"),
    "pinned": ("cuMemHostAlloc", (_PORTABLE,), "cuMemFreeHost"),
    "unified": ("cuMemAllocManaged", (_ATTACH_GLOBAL,), "cuMemFree"),
}
"""Each of these frees waits for the work that is queued."""

_SHARE_OF_SPARES = 32
_PROTOCOLS = ("dlpack", "interface")

_found: list[Gpu] = []
_discovery = threading.Lock()


def discover() -> Sequence[Gpu]:
    driver.start()
    with _discovery:
        if not _found:
            _found.extend([Gpu(index) for index in range(call("cuDeviceGetCount"))])
    if not _found:
        raise TsubaError("no-device", "the NVIDIA driver sees no GPU.")
    return _found


def _forget_contexts() -> None:
    """Sends a forked child's launches down the path that reports the fork."""
    for gpu in _found:
        gpu._context = -1


os.register_at_fork(after_in_child=_forget_contexts)


class _GpuAllocation(TrackedAllocation, Resource):
    def __init__(self, gpu: Gpu, nbytes: int, memory: Memory, doing: str) -> None:
        allocate, flags, free = _ALLOCATORS[memory]
        with current(gpu._context), outside_capture():
            super().__init__(gpu, int(call(allocate, nbytes, *flags, doing=doing)))
        self._release = gpu._context, free, self.address


class Gpu(Device):
    kind = "cuda"
    capability: tuple[int, int]

    def __init__(self, index: int) -> None:
        self.index = index
        self._alone = call("cuDeviceGetCount") == 1
        self._handle = call("cuDeviceGet", index)
        self.name = call("cuDeviceGetName", 256, self._handle).partition(b"\0")[0].decode(errors="replace")
        self.memory = int(call("cuDeviceTotalMem", self._handle))
        self.capability = self._attribute("COMPUTE_CAPABILITY_MAJOR"), self._attribute("COMPUTE_CAPABILITY_MINOR")
        self.multiprocessors = self._attribute("MULTIPROCESSOR_COUNT")
        self._modules: dict[bytes, object] = {}
        """Loaded code, by its CUBIN. It is never unloaded, as a CUDA graph may outlive its `Kernel`."""
        self._borrowed: dict[GpuEvent, list[object]] = {}
        """Other libraries' memory, held until the work that uses it has finished."""
        self._spares = Spares(
            self.memory // _SHARE_OF_SPARES, lambda nbytes: cast(TrackedAllocation, self._allocate(nbytes, "device"))
        )

    def __str__(self) -> str:
        return f"cuda:{self.index}"

    def _attribute(self, name: str) -> int:
        attribute = getattr(driver.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", attribute, self._handle))

    @cached_property
    def _context(self) -> int:
        """The primary context, which PyTorch and CuPy share. It takes memory, so it waits for the first real use."""
        return int(call("cuDevicePrimaryCtxRetain", self._handle, doing=f"a context on {self}"))

    @cached_property
    def _copy_stream(self) -> int:
        """It waits for no other stream, so an upload does not queue behind unrelated work."""
        with current(self._context):
            return int(call("cuStreamCreate", _NON_BLOCKING))

    def stream(self) -> Stream:
        return GpuStream(self)

    def synchronize(self) -> None:
        self._refuse_capture()
        with current(self._context):
            call("cuCtxSynchronize", doing=f"a wait for {self}")
        raise_pending()
        self._return_borrowed()

    def _refuse_capture(self) -> None:
        """Comes before work that the host waits for, which a graph would silently leave out or fail on."""
        if is_capturing(self._stream(None, ())):
            message = f"A CUDA graph is capturing the current stream of {self}, and cannot capture a wait for the GPU."
            way = "Upload and gather outside the capture, and give `copy_from` a `stream=`."
            raise TsubaError("host-access", f"{message} {way}")

    def _allocate(self, nbytes: int, memory: Memory) -> Allocation:
        release_destroyed_graphs()
        if not nbytes:
            return Allocation(0)
        doing = f"{nbytes:,} bytes of {memory} memory on {self}"
        if memory == "unified" and nbytes > self.memory + os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            raise driver.failure(driver.OUT_OF_MEMORY, doing)  # The driver would promise it, and fail on first touch.
        try:
            return _GpuAllocation(self, nbytes, memory, doing)
        except TsubaError as error:
            if error.code != "out-of-memory":
                raise
        gc.collect()
        self._return_borrowed()
        self._spares.empty()
        if "_own_pool" in vars(self):
            self._own_pool.empty()
        return _GpuAllocation(self, nbytes, memory, doing)

    def _allocate_result(self, nbytes: int, stream: int) -> Allocation:
        return self._spares.lend(nbytes, stream) if nbytes else Allocation(0)

    @contextmanager
    def _scratch(
        self, nbytes: int, stream: int, sources: Collection[Source], *, is_current: bool
    ) -> Iterator[Allocation]:
        take, give = self._pool(sources, is_current=is_current)
        allocation = Allocation(nbytes and take(nbytes, stream))
        try:
            yield allocation
        finally:
            if nbytes:
                give(allocation.address, stream)

    def _pool(self, sources: Collection[Source], *, is_current: bool) -> Pool:
        """PyTorch knows a stream only by its handle, and a named one may be destroyed, or be one for each thread."""
        return pool_of_torch(self) if is_current and "torch" in sources else (self._own_pool.take, self._own_pool.give)

    @cached_property
    def _own_pool(self) -> StreamPool:
        return StreamPool(self)

    def _copy(self, to: Region, source: Region, stream: int | None) -> None:
        raise_pending()
        if stream is None:
            self._refuse_capture()
        with current(self._context):
            handle = self._copy_stream if stream is None else stream
            call("cuMemcpyAsync", to.address, source.address, to.nbytes, handle, doing="a copy")
            if stream is None:
                call("cuStreamSynchronize", handle, doing="a copy")

    @contextmanager
    def _ordering(self, arrays: Sequence[tuple[Region, bool]], stream: int, named: object) -> Iterator[None]:
        own = [(region.owner, writes) for region, writes in arrays if isinstance(region.owner, TrackedAllocation)]
        if own:
            order(self, stream, named, own)
        regions = [region for region, _ in arrays]
        others = {region.stream or LEGACY_STREAM for region in regions if region.stream is not None}
        others.discard(stream or LEGACY_STREAM)
        borrowed = [region for region in regions if region.source in _PROTOCOLS or region.place != str(self)]
        if not (others or borrowed):
            yield
            return
        with current(self._context):
            capture, graph = capture_of(stream)
        if capture:  # Whoever replays the graph orders it.
            keep_for_graph(capture, graph, [region.owner for region in borrowed])
            yield
            return
        for other in others:
            GpuEvent(self, other).hold_back(self, stream)
        yield
        done = GpuEvent(self, stream)
        for other in others:
            done.hold_back(self, other)
        # The library of an array that names no stream may use it next on any stream, or on the host. Making the
        # context wait would cover only the streams.
        if any(region.source in _PROTOCOLS and region.stream is None and not region.readonly for region in borrowed):
            with outside_capture():
                done.synchronize()
        self._return_borrowed()
        if borrowed:
            self._borrowed[done] = [region.owner for region in borrowed]

    def _return_borrowed(self) -> None:
        release_destroyed_graphs()
        for event in list(self._borrowed):
            with outside_capture():
                if not event.done:
                    break
            self._borrowed.pop(event, None)

    def _event(self, stream: int) -> GpuEvent:
        return GpuEvent(self, stream, timed=True)

    def _choose(self, kernel: str, variants: Sequence[Built]) -> Built:
        card = card_of(self.capability)
        for variant in reversed(variants):
            if card in cast(Signature, variant).get("cards", ()):
                return variant
        raise TsubaError(
            "capability",
            f"Kernel `{kernel}` was built for {', '.join(variant['target'] for variant in variants)}, and {self} "
            f"({self.name}) is sm_{card}. Add {card} to `sm`, in tsuba.workspace.json or `compile`, and rebuild.",
        )

    def _load(self, kernel: str, variant: Variant, files: Mapping[str, bytes]) -> Program:
        program = CheckedGpuProgram if variant["checked"] else GpuProgram
        return program(self, kernel, variant, files[variant["binary"]])

    def _stream(self, stream: object, sources: Collection[Source]) -> int:
        return current_stream(sources)(self.index) if stream is None else handle_of(stream, self)

    def _current_stream(self, sources: Collection[Source]) -> Callable[[int], int]:
        return current_stream(sources)
