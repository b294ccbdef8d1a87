"""A CUBIN loaded on a GPU, and the call that launches it."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tsuba.diagnostics import TsubaError
from tsuba.manifest import Variant, argument_size
from tsuba.runtime.python.buffer import Allocation
from tsuba.runtime.python.cuda import driver
from tsuba.runtime.python.cuda.driver import call, current, native, outside_capture
from tsuba.runtime.python.cuda.ordering import order
from tsuba.runtime.python.cuda.pending import raise_pending, record_for
from tsuba.runtime.python.cuda.records import bell
from tsuba.runtime.python.cuda.tensor_maps import Encodings
from tsuba.runtime.python.interface import Launch, Program, Submission
from tsuba.runtime.python.lists import batches_of
from tsuba.runtime.python.region import Region, Source
from tsuba.runtime.python.watching import is_watched, watchers

if TYPE_CHECKING:
    from tsuba.runtime.python.cuda.gpu import Gpu

_CONFIG = "6II4xQ"
"""The start of a CUlaunchConfig: grid, block, shared bytes and stream."""
_CONFIG_END = struct.Struct("<QI4x")
"""Its attributes' address, and their count."""
_ATTRIBUTE = struct.Struct("<I4x3I52x")
_ADDRESS = struct.Struct("<Q")
_CLUSTER_DIMENSION, _EARLY_START = 4, 6
_PORTABLE_CLUSTER = 8
_BUFFER_POINTER, _BUFFER_SIZE = 1, 2


class GpuProgram(Program):
    def __init__(self, gpu: Gpu, kernel: str, variant: Variant, binary: bytes) -> None:
        self._gpu, self._variant = gpu, variant
        self._doing = f"the launch of kernel `{kernel}`"
        with current(gpu._context), outside_capture():
            doing = f"kernel `{kernel}` from {variant['binary']}"
            if binary not in gpu._modules:
                driver.require_loadable(binary, doing)
                gpu._modules[binary] = call("cuModuleLoadData", binary, doing=doing)
            module = gpu._modules[binary]
            self._function = call("cuModuleGetFunction", module, variant["symbol"].encode(), doing=doing)
            self.max_threads = int(call("cuFuncGetAttribute", _attribute("MAX_THREADS_PER_BLOCK"), self._function))
            self._reserve(kernel, variant, self._function)
            if table := variant.get("table"):
                self._tabled = call("cuModuleGetFunction", module, table["symbol"].encode(), doing=doing)
                self._reserve(kernel, variant, self._tabled)
            self._record = record_for(gpu, kernel, variant) if "fault_offset" in variant else 0
            count, size = self._parameters(variant)
            self._size = ctypes.c_size_t(size)
            self._maps: list[Encodings] = []
            # The driver aligns a map by its place in the constant bank, so only it knows the offset.
            for index, wanted in enumerate(variant.get("tensor_maps", ()), count):
                offset, size = call("cuFuncGetParamInfo", self._function, index, doing=doing)
                self._maps.append(Encodings(kernel, variant, wanted, offset, lambda: current(gpu._context)))
                self._size.value = offset + size
        self._config_at = -(-max(self._size.value, variant["argument_bytes"]) // 8) * 8
        self._pack = struct.Struct(f"<{self._config_at}s{_CONFIG}").pack_into
        wanted_attributes = [(_CLUSTER_DIMENSION, *variant["cluster"])] if variant["cluster"] else []
        wanted_attributes += [(_EARLY_START, 1, 0, 0)] * variant.get("early", False)
        self._held = ctypes.create_string_buffer(b"".join(_ATTRIBUTE.pack(*words) for words in wanted_attributes))
        self._shared_bytes = variant["dynamic_shared_bytes"]
        self._attributes = _CONFIG_END.pack(ctypes.addressof(self._held), len(wanted_attributes))
        self._handle = ctypes.c_void_p.from_param(int(self._function))
        self._launch = native("cuLaunchKernelEx", release_gil=True)
        self._context = ctypes.c_void_p.from_param(gpu._context)
        self._push = native("cuCtxPushCurrent", release_gil=False)
        self._pop = native("cuCtxPopCurrent", release_gil=False)
        self._slots: list[tuple[Any, ...]] = []

    def _reserve(self, kernel: str, variant: Variant, function: object) -> None:
        """Asks for what a kernel gets only on request: over 48 KiB of shared memory, and large clusters."""
        gpu, dynamic = self._gpu, variant["dynamic_shared_bytes"]
        if dynamic:
            needed = dynamic + call("cuFuncGetAttribute", _attribute("SHARED_SIZE_BYTES"), function)
            limit = gpu._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
            if needed > limit:
                raise TsubaError(
                    "capability",
                    f"Kernel `{kernel}` needs {needed:,} bytes of shared memory, and {gpu} ({gpu.name}) has {limit:,}. "
                    f"Add {gpu.capability[0]}{gpu.capability[1]} to `sm`, and size its arrays by `targetSm()`.",
                )
            call("cuFuncSetAttribute", function, _attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES"), dynamic)
        if math.prod(variant["cluster"] or ()) > _PORTABLE_CLUSTER:
            call("cuFuncSetAttribute", function, _attribute("NON_PORTABLE_CLUSTER_SIZE_ALLOWED"), 1)

    def _parameters(self, variant: Variant) -> tuple[int, int]:
        """How many come before the tensor maps, and their size, which may lack the manifest's padding at the end."""
        needed = max((leaf["offset"] + argument_size(leaf) for leaf in variant["arguments"]), default=0)
        index = end = 0
        while end < needed or end + 8 <= variant["argument_bytes"]:
            status, offset, size = driver.api.cuFuncGetParamInfo(self._function, index)
            if status:
                raise TsubaError("manifest", f"{variant['binary']} does not match its manifest. Run `tsuba build`.")
            index, end = index + 1, offset + size
        return index, end

    def _slot(self) -> tuple[Any, ...]:
        """The memory of one launch in progress. Threads take one from `_slots` and put it back, so none is shared.

        The parameter buffer comes right before the configuration, so that one call packs all that changes.
        """
        memory = bytearray(self._config_at + struct.calcsize("<" + _CONFIG)) + self._attributes
        fixed = (ctypes.c_char * len(memory)).from_buffer(memory)
        start = ctypes.addressof(fixed)
        extra = (ctypes.c_void_p * 5)(_BUFFER_POINTER, start, _BUFFER_SIZE, ctypes.addressof(self._size), None)
        context, capture = ctypes.c_void_p(), ctypes.c_int()
        options = ctypes.byref(extra) if self._size.value else None
        answers = context, ctypes.byref(context), capture, ctypes.byref(capture)
        return memory, ctypes.byref(fixed, self._config_at), options, *answers

    def launch(self, launch: Launch) -> None:
        raise_pending()
        try:
            slot = self._slots.pop()
        except IndexError:
            slot = self._slot()
        memory, config, extra, *_ = slot
        self._pack(memory, 0, launch.packed, *launch.grid, *launch.block, self._shared_bytes, launch.stream)
        if self._record:
            _ADDRESS.pack_into(memory, self._variant["fault_offset"], self._record + _traps([launch]))
        for encodings in self._maps:
            memory[encodings.place] = encodings[launch.packed[encodings.source]]
        with current(self._gpu._context):
            if status := self._launch(config, self._handle, None, extra):
                raise driver.failure(status, self._doing)
        self._slots.append(slot)

    def launch_together(self, launches: Sequence[Launch], *, writes_tensors: bool) -> Sequence[Launch]:
        if not (table := self._variant.get("table")):
            return launches
        raise_pending()
        rows = ctypes.create_string_buffer(table["rows"] * table["row_bytes"])
        parameters, function = (ctypes.c_void_p * 1)(ctypes.addressof(rows)), ctypes.c_void_p(int(self._tabled))
        pack = struct.Struct(f"<2I{self._variant['argument_bytes']}s").pack_into
        fault = self._record + (writes_tensors or _traps(launches))
        for batch in batches_of([launch for launch in launches if launch.grid[2] == 1], table["rows"]):
            for at, launch in zip(range(0, len(rows), table["row_bytes"]), batch.launches, strict=False):
                pack(rows, at, *launch.grid[:2], launch.packed)
                if self._record:
                    _ADDRESS.pack_into(rows, at + 8 + self._variant["fault_offset"], fault)
            config = struct.pack(f"<{_CONFIG}", *batch.grid, *launch.block, self._shared_bytes, launch.stream)
            with current(self._gpu._context):
                if status := self._launch(config + _CONFIG_END.pack(0, 0), function, parameters, None):
                    raise driver.failure(status, self._doing)
        return [launch for launch in launches if launch.grid[2] > 1]

    def _launch_from_elsewhere(self, config: object, extra: object) -> None:
        """For a thread that has another context, or none."""
        driver.require_unforked()
        status = self._push(self._context)
        if not status:
            try:
                status = self._launch(config, self._handle, None, extra)
            finally:
                self._pop(None)
        if status:
            raise driver.failure(status, self._doing)

    def submission(
        self, layout: str, values: Sequence[str], sources: Mapping[int, Source], allocations: Sequence[tuple[str, bool]]
    ) -> Submission | None:
        packed = ", ".join([*values, f"gx, gy, gz, bx, by, bz, {self._shared_bytes}, handle"])
        padding = self._config_at - struct.calcsize("<" + layout)
        lines = [
            "if bell[0]: raise_pending()",
            *([f"fault = {self._fault_parameter(sources, allocations)}"] if self._record else []),
            "try: slot = slots.pop()",
            "except IndexError: slot = program._slot()",
            "memory, config, extra, context, context_at, capture, capture_at = slot",
            f"pack_into(memory, 0, {packed})",
        ]
        if self._maps:
            lines.append("for known in maps: memory[known.place] = known[bytes(memory[known.source])]")
        if allocations:
            is_new = " or ".join(f"key not in {held}.settled[{int(writes)}]" for held, writes in allocations)
            used = ", ".join(f"({held}, {writes})" for held, writes in allocations)
            is_captured = "handle and (get_capture(pointer(handle), capture_at) or capture.value)"
            lines += [
                "key = handle if stream is None else ~handle",
                f"if {is_new} or {is_captured}: order(gpu, handle, stream, [{used}])",
            ]
        # The driver refuses a kernel of another context. With one GPU and a library's arrays, ours is nearly always
        # current, so the launch is tried without asking. If it fails, it is tried again in our context.
        refused = "launch_kernel(config, function, None, extra)"
        if not (self._gpu._alone and {"torch", "cupy"} & {*sources.values()}):
            refused = f"get_context(context_at) or context.value != gpu._context or {refused}"
        lines += [f"if {refused}: program._launch_from_elsewhere(config, extra)", "slots.append(slot)"]
        names = {
            "program": self,
            "gpu": self._gpu,
            "slots": self._slots,
            "maps": self._maps,
            "function": self._handle,
            "pack_into": struct.Struct(f"<{layout}{padding}x{_CONFIG}").pack_into,
            "get_context": native("cuCtxGetCurrent", release_gil=False),
            "launch_kernel": self._launch,
            "get_capture": native("cuStreamIsCapturing", release_gil=False),
            "pointer": ctypes.c_void_p,
            "order": order,
            "bell": bell,
            "raise_pending": raise_pending,
            "watchers": watchers,
            "is_watched": is_watched,
        }
        return Submission(lines, names)

    def _fault_parameter(self, sources: Mapping[int, Source], allocations: Sequence[tuple[str, bool]]) -> str:
        arguments = self._variant["arguments"]
        if any(source != "buffer" and arguments[position].get("written") for position, source in sources.items()):
            return str(self._record + 1)
        reasons = ["watchers and is_watched()", *(f"{held}.is_shared" for held, writes in allocations if writes)]
        return f"{self._record + 1} if {' or '.join(reasons)} else {self._record}"


def _traps(launches: Sequence[Launch]) -> bool:
    written = (region for launch in launches for region in launch.written())
    return is_watched() or any(map(_is_read_without_tsuba, written))


def _is_read_without_tsuba(region: Region) -> bool:
    """Only a trap keeps such an array from being read after a fault. The same goes for a PyTorch operation's result."""
    return not isinstance(region.owner, Allocation) or region.owner.is_shared


def _attribute(name: str) -> object:
    return getattr(driver.api.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
