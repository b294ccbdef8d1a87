"""An adapter as a device. It has one queue, so every stream runs in order with every other."""

from __future__ import annotations

import ctypes
import itertools
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, cast

from tsuba.diagnostics import TsubaError
from tsuba.manifest import Variant
from tsuba.runtime.python.buffer import Allocation
from tsuba.runtime.python.interface import Device, Event, Memory, Program, Stream
from tsuba.runtime.python.region import HOST, Region
from tsuba.runtime.python.webgpu.faults import Faults
from tsuba.runtime.python.webgpu.features import WANTED, Features
from tsuba.runtime.python.webgpu.program import WebGpuProgram

_LARGEST_BUFFER = 1 << 31
"""A shader's indices are signed 32-bit integers."""
_PADDING = 16
_PREFERRED = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")
_LIMITS = ("max-compute-", "max-storage-buffer", "max-buffer-size")


class WebGpuAllocation(Allocation):
    """Its address is a pointer as a shader takes it: the buffer's number in the high word, which is never 0."""

    _numbers = itertools.count()

    def __init__(self, buffer: Any) -> None:
        super().__init__((next(self._numbers) % 0xFFFFFFFF + 1) << 32)
        self.buffer = buffer


class _Stream(Stream):
    @property
    def done(self) -> bool:
        self.synchronize()
        return True

    def synchronize(self) -> None:
        self.device.synchronize()

    def record(self) -> Event:
        """WebGPU has no events, so this waits."""
        self.synchronize()
        return Event(self.device)


class WebGpu(Device):
    kind = "webgpu"

    def __init__(self, adapter: Any, index: int) -> None:
        self._adapter, self.index = adapter, index
        self.name = adapter.info["device"]
        self.limits: dict[str, int] = {key: limit for key, limit in adapter.limits.items() if key.startswith(_LIMITS)}
        self.memory = min(self.limits["max-buffer-size"], _LARGEST_BUFFER)
        """WebGPU tells only the size of the largest buffer."""
        self._lock = threading.RLock()
        self._process = os.getpid()

    def stream(self) -> Stream:
        return _Stream(self)

    def synchronize(self) -> None:
        with self._using("wait for its work"):
            self._faults.wait()

    @cached_property
    def _native(self) -> Any:
        features = [name for name in WANTED if name in self._adapter.features]
        return self._adapter.request_device_sync(required_limits=self.limits, required_features=features)

    @cached_property
    def _features(self) -> Features:
        return Features(self._native)

    @cached_property
    def _faults(self) -> Faults:
        return Faults(self._native)

    @contextmanager
    def _using(self, task: str) -> Iterator[Any]:
        import wgpu

        if os.getpid() != self._process:
            raise TsubaError("forked", f"{self} was opened before this process was forked. Start workers with `spawn`.")
        try:
            with self._lock:
                yield self._native
        except (wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError) as error:
            if isinstance(error, TsubaError):
                raise
            reason = " ".join(str(error).split())
            code = "out-of-memory" if isinstance(error, MemoryError) or "enough memory" in reason else "driver"
            raise TsubaError(code, f"{self} ({self.name}) could not {task}: {reason}") from None

    def _allocate(self, nbytes: int, memory: Memory) -> Allocation:
        if memory != "device":
            raise TsubaError(
                "capability", f"WebGPU has no {memory} memory. Leave `memory` out, and use `tsuba.gather`."
            )
        size = max(-(-nbytes // _PADDING), 1) * _PADDING
        if size > self.memory:
            message = (
                f"A buffer on {self} has at most {self.memory:,} bytes (`maxBufferSize`), and this has {nbytes:,}."
            )
            raise TsubaError("out-of-memory", f"{message} Split the data.")
        with self._using(f"allocate {nbytes:,} bytes") as native:
            return WebGpuAllocation(native.create_buffer(size=size, usage="STORAGE|COPY_SRC|COPY_DST"))

    def _copy(self, to: Region, source: Region, stream: int | None) -> None:
        """A region here is a whole buffer, so a copy may run on into its padding to make whole words."""
        whole, rest = divmod(to.nbytes, 4)
        size = 4 * (whole + bool(rest))
        target, origin = (
            cast(WebGpuAllocation, region.owner).buffer if region.place != HOST else None for region in (to, source)
        )
        if to.place == source.place:
            with self._using("copy a buffer") as native:
                encoder = native.create_command_encoder()
                encoder.copy_buffer_to_buffer(origin, 0, target, 0, size)
                native.queue.submit([encoder.finish()])
            return
        data: Any = _bytes_of(source) if origin is None else _device_of(source)._read(origin, size)
        if target is None:
            _bytes_of(to)[:] = data[: to.nbytes]
            return
        with self._using("write a buffer") as native:
            if whole:
                native.queue.write_buffer(target, 0, data[: 4 * whole])
            if rest:
                native.queue.write_buffer(target, 4 * whole, bytes(data[4 * whole :]).ljust(4, b"\0"))

    def _read(self, buffer: Any, size: int) -> memoryview:
        with self._using("read a buffer") as native:
            if self._faults.has_suspects:
                self._faults.wait()
            return memoryview(native.queue.read_buffer(buffer, 0, size)).cast("B")

    def _load(self, kernel: str, variant: Variant, files: Mapping[str, bytes]) -> Program:
        return WebGpuProgram(self, kernel, variant, files[variant["binary"]].decode())


def _bytes_of(region: Region) -> memoryview:
    return memoryview((ctypes.c_ubyte * region.nbytes).from_address(region.address)).cast("B")


def _device_of(region: Region) -> WebGpu:
    return next(gpu for gpu in discover() if str(gpu) == region.place)


_found: list[WebGpu] = []
_finding = threading.Lock()


def discover() -> Sequence[WebGpu]:
    """Real GPUs come before adapters that run on the processor."""
    with _finding:
        if not _found:
            _found.extend(WebGpu(adapter, index) for index, adapter in enumerate(_adapters()))
    return _found


def _adapters() -> list[Any]:
    try:
        import wgpu

        listed = wgpu.gpu.enumerate_adapters_sync()
    except ImportError:
        raise TsubaError("no-device", "It needs Tsuba's `[webgpu]` extra: `pip install 'wgpu>=0.33'`.") from None
    except (OSError, RuntimeError) as error:
        raise TsubaError("no-device", f"wgpu does not start: {error}.") from None
    # OpenGL lists the same GPUs again, and lacks some of what compute shaders need.
    adapters = [adapter for adapter in listed if adapter.info["backend_type"] in ("Vulkan", "Metal", "D3D12")]
    if not adapters:
        way = "On Debian, `apt install mesa-vulkan-drivers libvulkan1` gives one that needs no GPU."
        raise TsubaError("no-device", f"wgpu finds no Vulkan, Metal or Direct3D 12 adapter. {way}")
    ranks = {kind: rank for rank, kind in enumerate(_PREFERRED)}
    return sorted(adapters, key=lambda adapter: ranks.get(adapter.info["adapter_type"], ranks["Unknown"]))
