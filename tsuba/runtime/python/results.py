"""Allocates a routine's results, as arrays of the same library as its inputs."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from tsuba.diagnostics import TsubaError
from tsuba.runtime.python.buffer import Allocation, Buffer
from tsuba.runtime.python.courses import RoutinePlan
from tsuba.runtime.python.elements import LONG_NAMES, dtype_of
from tsuba.runtime.python.interface import Device
from tsuba.runtime.python.plan import Reading
from tsuba.runtime.python.region import dense_strides

Maker = Callable[[int], Any]
"""It takes the handle of the stream that will write the array."""


def makers_for(plan: RoutinePlan, inputs: Reading) -> list[Maker]:
    source = next((region.source for region in inputs.regions.values() if region.source != "buffer"), "buffer")
    elements = (plan.variant["arguments"][position]["type"] for position in sorted(plan.results))
    shapes = plan.shapes(inputs)
    return [_maker(source, inputs.device, shape, element) for shape, element in zip(shapes, elements, strict=True)]


def allocating_for(inputs: Reading, stream: int) -> AbstractContextManager[object]:
    """PyTorch hands out memory that its current stream may still be using, so that must be the stream of the work."""
    if inputs.device.kind != "cuda" or all(region.source != "torch" for region in inputs.regions.values()):
        return nullcontext()
    cuda, index = sys.modules["torch"].cuda, inputs.device.index
    if cuda.current_stream(index).cuda_stream == stream:
        return nullcontext()
    chosen = cuda.ExternalStream(stream, index) if stream > 1 else cuda.default_stream(index)
    return cuda.stream(chosen)  # type: ignore[no-any-return]


def _maker(source: str, device: Device, shape: tuple[int, ...], element: Any) -> Maker:
    if source == "torch" and isinstance(element, str):
        return _tensor_maker(sys.modules["torch"], device, shape, LONG_NAMES[element])
    dtype = dtype_of(element)
    if source == "cupy":
        return lambda stream: _on_cupy_device(device.index, shape, dtype)
    if source == "numpy":
        return lambda stream: np.empty(shape, dtype)
    if math.prod(size or 1 for size in shape) * dtype.itemsize >= 2**62:
        raise TsubaError("out-of-memory", f"A result of shape {shape} needs more memory than {device} can address.")
    return Buffer(device, Allocation(0), shape + dtype.shape, dtype.base, "device")._new_result


def _tensor_maker(torch: Any, device: Device, shape: tuple[int, ...], element: str) -> Maker:
    # This is how PyTorch's own compiled code allocates. It skips the dispatcher, and takes the current device.
    quick = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.kind}", None)
    dtype, strides, place = getattr(torch, element), dense_strides(shape, 1), str(device)
    if quick and (device._alone or device.kind == "cpu") and all(shape):
        return lambda stream: quick(shape, strides, dtype)
    return lambda stream: torch.empty(shape, dtype=dtype, device=place)


def _on_cupy_device(index: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    with sys.modules["cupy"].cuda.Device(index):
        return sys.modules["cupy"].empty(shape, dtype)
