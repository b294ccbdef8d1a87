"""Allocates a routine's results, as arrays of the same library as its inputs."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from tsuba.runtime.python.courses import RoutinePlan
from tsuba.runtime.python.elements import LONG_NAMES, dtype_of
from tsuba.runtime.python.interface import Device
from tsuba.runtime.python.plan import Reading
from tsuba.runtime.python.region import dense_strides

Maker = Callable[[], Any]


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
    if source == "cupy":
        return partial(_on_cupy_device, device.index, shape, dtype_of(element))
    return partial(np.empty if source == "numpy" else device.alloc, shape, dtype_of(element))


def _tensor_maker(torch: Any, device: Device, shape: tuple[int, ...], element: str) -> Maker:
    # This is how PyTorch's own compiled code allocates. It skips the dispatcher, and takes the current device.
    quick = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.kind}", None)
    if quick and (device._alone or device.kind == "cpu") and all(shape):
        return partial(quick, shape, dense_strides(shape, 1), getattr(torch, element))
    return partial(torch.empty, shape, dtype=getattr(torch, element), device=torch.device(str(device)))


def _on_cupy_device(index: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    with sys.modules["cupy"].cuda.Device(index):
        return sys.modules["cupy"].empty(shape, dtype)
