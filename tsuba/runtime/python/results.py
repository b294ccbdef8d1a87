"""Allocates a routine's results, as arrays of the same library as its inputs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tsuba.diagnostics import TsubaError
from tsuba.manifest import RoutineVariant
from tsuba.runtime.python.buffer import Buffer
from tsuba.runtime.python.courses import RoutinePlan
from tsuba.runtime.python.elements import LONG_NAMES, dtype_of
from tsuba.runtime.python.interface import Device
from tsuba.runtime.python.plan import Reading

_MOST_REMEMBERED = 1024
_Maker = Callable[[], Any]


class Results:
    def __init__(
        self, name: str, variant: RoutineVariant, read: Callable[[Sequence[Any]], tuple[RoutinePlan, Reading]]
    ) -> None:
        self._name, self._read = name, read
        names = [variant["arguments"][result["argument"]]["path"][0] for result in variant["results"]]
        self._places = [at for at, parameter in enumerate(variant["parameters"]) if parameter["name"] in names]
        self._makers: dict[object, list[_Maker]] = {}

    def added_to(self, inputs: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """All the arguments of a launch, and the results among them."""
        if not self._places:
            message = f"Routine `{self._name}` has no `results` in its spec. Pass every array to its `launch`."
            raise TsubaError("launch-config", message)
        key = _key_of(inputs)
        if (makers := self._makers.get(key)) is None:
            makers = self._find_makers(inputs)
            if len(self._makers) == _MOST_REMEMBERED:
                self._makers.clear()
            if key is not None:
                self._makers[key] = makers
        arguments, results = list(inputs), [make() for make in makers]
        for place, result in zip(self._places, results, strict=True):
            arguments.insert(place, result)
        return arguments, results

    def _find_makers(self, inputs: Sequence[Any]) -> list[_Maker]:
        plan, read = self._read(inputs)
        makers, least_rank = [], max(read.ranks.values(), default=0)
        source = next((each.source for each in read.regions.values() if each.source != "buffer"), "buffer")
        for result, shape in zip(plan.variant["results"], plan.shapes(read), strict=True):
            argument = plan.variant["arguments"][result["argument"]]
            if min(shape) < 0:
                raise TsubaError(
                    "out-of-range", f"The result `{argument['path'][0]}` of {plan.whose} has the shape {shape}."
                )
            while result["argument"] in plan.variant["padded"] and len(shape) > least_rank and shape[0] == 1:
                del shape[0]
            makers.append(_maker(source, read.device, tuple(shape), argument["type"]))
        return makers


def _key_of(inputs: Sequence[Any]) -> object:
    """All that the results can depend on, if it is quick to read."""
    key: list[object] = []
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    for value in inputs:
        if isinstance(value, tensor):
            key += value.shape, value.stride(), value.device
        elif type(value) is Buffer:
            key += value._shape, value._device
        elif value is None or type(value) in (int, bool, float):
            key += value, type(value)
        else:
            return None
    return tuple(key)


def _maker(source: str, device: Device, shape: tuple[int, ...], element: Any) -> _Maker:
    if source == "torch" and isinstance(element, str):
        torch = sys.modules["torch"]
        return partial(torch.empty, shape, dtype=getattr(torch, LONG_NAMES[element]), device=torch.device(str(device)))
    if source == "cupy":
        return partial(_on_cupy_device, device.index, shape, dtype_of(element))
    return partial(np.empty if source == "numpy" else device.alloc, shape, dtype_of(element))


def _on_cupy_device(index: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    with sys.modules["cupy"].cuda.Device(index):
        return sys.modules["cupy"].empty(shape, dtype)
