"""One form of a kernel on one adapter: a pipeline for each block size, and each way that arguments share buffers."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from tsuba.diagnostics import TsubaError
from tsuba.manifest import Variant
from tsuba.runtime.python.interface import Dimensions, Launch, Program
from tsuba.runtime.python.webgpu.faults import NUMBERS, RECORD_BYTES

if TYPE_CHECKING:
    from tsuba.runtime.python.webgpu.device import WebGpu

_HEAD = struct.Struct("<4I")
"""What comes before the arguments: the grid, and the first block of this dispatch."""
_STORAGE = "STORAGE|COPY_SRC|COPY_DST"
_SHARED_MEMORY = "maxComputeWorkgroupStorageSize"
_LODGING = "\n  // If the adapter has no binding to spare"
"""The end of a shader's `Faults`."""

# Mesa's driver for the processor pads each row of a block with idle lanes, which run loops too. Their loads give 0, so
# a loop that waits for another value uses up the driver's 65,535 rounds, and every later loop ends after one.
_LLVMPIPE_LANES = 16
_ALIVE = "var<workgroup> ts_alive: atomic<u32>;\n"
_END_IDLE_LANES = "  atomicOr(&ts_alive, 1u);\n  if atomicOr(&ts_alive, 1u) == 0u { return; }\n"


class _Arrangement(NamedTuple):
    """What a pipeline depends on."""

    block: Dimensions
    shares: tuple[int, ...]
    """For each buffer, the one whose binding reaches it."""
    lodger: int | None
    """If the adapter has no binding to spare for the record of faults: the buffer that is copied in behind it."""
    has_offsets: bool


class WebGpuProgram(Program):
    def __init__(self, gpu: WebGpu, kernel: str, variant: Variant, source: str) -> None:
        self._gpu, self._kernel, self._variant, self._source = gpu, kernel, variant, source
        self._bindings, self._fault_binding = variant["shader"]["bindings"], variant["shader"].get("fault_binding")
        self._pointers = [argument["offset"] for argument in variant["arguments"] if argument["kind"] == "pointer"]
        self._pipelines: dict[_Arrangement, tuple[Any, Any]] = {}
        self._require(_SHARED_MEMORY, variant["shader"]["shared_bytes"], "bytes of shared memory")
        self._require("maxStorageBuffersPerShaderStage", len(self._bindings), "buffers")
        self._argument_bytes = -(-variant["argument_bytes"] // 8) * 8
        self._size = -(-(_HEAD.size + self._argument_bytes + NUMBERS.size) // 16) * 16
        with gpu._using(f"load kernel `{kernel}`") as native:
            self._parameters = native.create_buffer(size=self._size, usage="UNIFORM|COPY_DST")
            self._nulls = [native.create_buffer(size=16, usage=_STORAGE) for _ in self._bindings]

    def launch(self, launch: Launch) -> None:
        given: dict[int, Any] = {argument["offset"]: region.owner for argument, region in launch.arrays}
        owners = [given.get(self._variant["arguments"][binding["argument"]]["offset"]) for binding in self._bindings]
        buffers = [owner.buffer if owner else null for owner, null in zip(owners, self._nulls, strict=True)]
        shares = self._share(buffers)
        is_crowded = self._fault_binding and len(set(shares)) == self._limit("maxStorageBuffersPerShaderStage")
        lodger = min(shares, key=lambda number: buffers[number].size) if is_crowded else None
        for number, buffer in enumerate(buffers):
            size = buffer.size + RECORD_BYTES * (number == lodger)
            self._require("maxStorageBufferBindingSize", size, f"bytes in `{self._path(number)}`")
        has_offsets = any(any(launch.packed[at : at + 4]) for at in self._pointers)
        key = _Arrangement(launch.block, shares, lodger, has_offsets)
        with self._gpu._using(f"launch kernel `{self._kernel}`") as native:
            if key not in self._pipelines:
                self._pipelines[key] = self._compile(native, key)
            bound = {number + 1: buffers[number] for number in shares if number != lodger}
            if not self._fault_binding:
                self._dispatch(native, key, bound, launch.packed, launch.grid)
                return
            faults = self._gpu._faults
            packed = launch.packed.ljust(self._argument_bytes, b"\0") + faults.number(self._kernel, self._variant)
            parts = [faults.buffer] if lodger is None else [faults.buffer, buffers[lodger]]
            with _joined(native, parts) as bound[self._fault_binding]:
                self._dispatch(native, key, bound, packed, launch.grid)

    def _dispatch(self, native: Any, key: _Arrangement, bound: dict[int, Any], packed: bytes, grid: Dimensions) -> None:
        (pipeline, layout), most = self._pipelines[key], self._gpu.limits["max-compute-workgroups-per-dimension"]
        buffers = {0: self._parameters, **bound}
        entries = [{"binding": at, "resource": {"buffer": buffer}} for at, buffer in buffers.items()]
        group = native.create_bind_group(layout=layout, entries=entries)
        for first in range(0, grid[0], most):
            native.queue.write_buffer(self._parameters, 0, (_HEAD.pack(*grid, first) + packed).ljust(self._size, b"\0"))
            encoder = native.create_command_encoder()
            work = encoder.begin_compute_pass()
            work.set_pipeline(pipeline)
            work.set_bind_group(0, group)
            work.dispatch_workgroups(min(grid[0] - first, most), *grid[1:])
            work.end()
            native.queue.submit([encoder.finish()])

    def _path(self, binding: int) -> str:
        return ".".join(map(str, self._variant["arguments"][self._bindings[binding]["argument"]]["path"]))

    def _limit(self, name: str) -> int:
        return self._gpu.limits[re.sub("[A-Z]", lambda found: f"-{found[0].lower()}", name)]

    def _require(self, limit: str, needed: int, what: str) -> None:
        if needed > (has := self._limit(limit)):
            message = f"Kernel `{self._kernel}` needs {needed:,} {what}, and {self._gpu.name} has {has:,} (`{limit}`)."
            raise TsubaError("capability", f"{message} Use less, or another adapter.")

    def _share(self, buffers: list[Any]) -> tuple[int, ...]:
        """Picks the binding for each buffer. WebGPU binds a written buffer only once, so its parameters share one."""
        writers = {id(buffer): number for number, buffer in enumerate(buffers) if self._bindings[number]["writable"]}
        shares = tuple(writers.get(id(buffer), number) for number, buffer in enumerate(buffers))
        for number, through in enumerate(shares):
            if self._bindings[number]["cell"] != self._bindings[through]["cell"]:
                message = (
                    f"Parameters `{self._path(number)}` and `{self._path(through)}` of kernel `{self._kernel}` are one "
                    "buffer, which on WebGPU needs the same kind of access through both. Pass separate buffers."
                )
                raise TsubaError("aliasing", message)
        return shares

    def _compile(self, native: Any, key: _Arrangement) -> tuple[Any, Any]:
        block, shares, lodger, has_offsets = key
        for axis, size in zip("XYZ", block, strict=True):
            self._require(f"maxComputeWorkgroupSize{axis}", size, f"threads along {axis.lower()}")
        self._require("maxComputeInvocationsPerWorkgroup", block[0] * block[1] * block[2], "threads in a block")
        shader = self._variant["shader"]
        source = self._gpu._features.apply(
            self._source,
            subgroups=shader["shared_bytes"] + shader.get("subgroup_bytes", 0) <= self._limit(_SHARED_MEMORY),
            # Buffers that share a binding need the cells that the manifest names.
            f16=lodger is None and len(set(shares)) == len(shares),
            offsets=has_offsets,
        )
        source = re.sub(r"(?m)^(const block_size = vec3u).*", rf"\1{block};", source)
        if self._gpu.name.startswith("llvmpipe") and block[0] % _LLVMPIPE_LANES:
            source = source.replace("\n) {\n", f"\n) {{\n{_END_IDLE_LANES}", 1) + _ALIVE
        kinds = {0: "uniform"} | ({self._fault_binding: "storage"} if self._fault_binding else {})
        for number, (binding, through) in enumerate(zip(self._bindings, shares, strict=True)):
            if number == lodger:
                source = source.replace(_LODGING, f"\n  lodger: array<{binding['cell']}>,{_LODGING}", 1)
            elif number == through:
                kinds[number + 1] = "storage" if binding["writable"] else "read-only-storage"
                continue
            name = "faults.lodger" if through == lodger else self._bindings[through]["name"]
            source = re.sub(rf"(?<![\w.]){re.escape(binding['name'])}\[", f"{name}[", source)
        entries = [{"binding": at, "visibility": "COMPUTE", "buffer": {"type": kind}} for at, kind in kinds.items()]
        layout = native.create_bind_group_layout(entries=entries)
        stage = {"module": native.create_shader_module(code=source), "entry_point": self._variant["symbol"]}
        whole = native.create_pipeline_layout(bind_group_layouts=[layout])
        return native.create_compute_pipeline(layout=whole, compute=stage), layout


@contextmanager
def _joined(native: Any, parts: list[Any]) -> Iterator[Any]:
    """One buffer that stands for the parts, one after another, in the work that is queued meanwhile."""
    if len(parts) == 1:
        yield parts[0]
        return
    *starts, size = accumulate((part.size for part in parts), initial=0)
    whole = native.create_buffer(size=size, usage=_STORAGE)
    there, back = native.create_command_encoder(), native.create_command_encoder()
    for part, start in zip(parts, starts, strict=True):
        there.copy_buffer_to_buffer(part, 0, whole, start, part.size)
        back.copy_buffer_to_buffer(whole, start, part, 0, part.size)
    native.queue.submit([there.finish()])
    yield whole
    native.queue.submit([back.finish()])
