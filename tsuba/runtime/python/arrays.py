"""Recognises the arrays of other libraries, and describes them without a copy. It imports none of those libraries."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tsuba.diagnostics import TsubaError
from tsuba.runtime.python import dlpack
from tsuba.runtime.python.buffer import Buffer
from tsuba.runtime.python.cuda.driver import place_of
from tsuba.runtime.python.elements import SHORT_NAMES, Element, element_of
from tsuba.runtime.python.region import HOST, Region, Source, dense_strides, host_region
from tsuba.runtime.python.scalars import shown
from tsuba.runtime.python.strided import Strided


class Location(NamedTuple):
    source: Source
    place: str | None


def _source_of(value: Any) -> Source | None:
    if isinstance(value, Buffer):
        return "buffer"
    if isinstance(value, np.ndarray):
        return "numpy"
    if value is None or isinstance(value, int | float | str | type):
        return None
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        return "torch"
    if isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return "cupy"
    # Asking the instance would run the property, which may wait for the device.
    if hasattr(type(value), "__cuda_array_interface__") and not hasattr(type(value), "__dlpack__"):
        return "interface"
    if hasattr(value, "__dlpack__"):
        return "dlpack"
    return "interface" if hasattr(value, "__cuda_array_interface__") else None


def locate(value: Any) -> Location | None:
    """Where an array is. This comes before `describe`, which needs to know the launch's stream."""
    if isinstance(value, Strided):
        return locate(value.array)
    source = _source_of(value)
    if source is None:
        return None
    if source == "buffer":
        return Location(source, str(value.device))
    if source == "numpy":
        return Location(source, HOST)
    try:
        if source == "torch":
            return Location(source, str(value.device))
        if source == "dlpack":
            return Location(source, dlpack.place_name(*value.__dlpack_device__()))
        return Location(source, describe(value, "", None).place)
    except Exception:  # `describe` reports it, with the parameter's name.
        return Location(source, None)


def describe(value: Any, label: str, stream: int | None) -> Region:
    """`label` names the parameter in an error, and `stream` is the one that will use the array."""
    if isinstance(value, Strided):
        return value.within(describe(value.array, label, stream), label)
    source = _source_of(value)
    if source is None:
        raise TsubaError(
            "type-mismatch",
            f"{label} takes an array, and got {shown(value)}. Pass a Tsuba buffer, which `device.upload` makes, "
            "a PyTorch tensor, or an array with DLPack or the CUDA array interface.",
        )
    if source == "buffer":
        return Buffer._region(value, label)
    if source == "numpy":
        return host_region(value)
    try:
        if source == "torch":
            region = _tensor(value, label)
        elif source == "cupy":
            region = _cupy(value)
        else:
            region = _dlpack(value, stream) if source == "dlpack" else _interface(value)
    except TsubaError:
        raise
    except Exception as error:  # Each library has its own way to refuse.
        raise TsubaError("type-mismatch", f"{label} got an array that cannot be used in place: {error}") from error
    if not region.address and region.nbytes:
        raise TsubaError("type-mismatch", f"{label} got an array that has no memory behind it.")
    return region


def element_in(value: Any) -> Element | None:
    """The type of its elements, if it is an array. A tensor need not hold data."""
    if _source_of(value) == "torch":
        return element_of_tensors(value.dtype)
    return describe(value, "An argument", None).element if locate(value) else None


def element_of_tensors(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    return SHORT_NAMES.get(name, name)


def version_bumper() -> Callable[[Sequence[Any]], None]:
    """The function that tells autograd that tensors have changed. Inside an operation, PyTorch calls it itself."""
    bump: Callable[[Sequence[Any]], None] = sys.modules["torch"]._C._increment_version
    return bump


def _tensor(tensor: Any, label: str) -> Region:
    problem, strided = None, tensor.layout is sys.modules["torch"].strided
    if tensor.is_nested and strided and tensor.is_contiguous():  # Its parts lie end to end.
        tensor = tensor.values()
    if tensor.is_nested:
        problem = "a nested tensor. Pad it, or pass its values"
    elif not strided:
        problem = f"a tensor of layout {tensor.layout}. Pass `.to_dense()`"
    elif tensor.is_neg():
        problem = "a lazily negated tensor, whose memory has the opposite sign. Pass `.resolve_neg()`"
    elif tensor.is_conj():
        problem = "a lazily conjugated tensor. Pass `.resolve_conj()`"
    if problem:
        raise TsubaError("type-mismatch", f"{label} got {problem}.")
    itemsize = tensor.element_size()
    strides = tuple(stride * itemsize for stride in tensor.stride())
    element, shape = element_of_tensors(tensor.dtype), tuple(tensor.shape)
    return Region("torch", str(tensor.device), tensor.data_ptr(), element, itemsize, shape, strides, False, tensor)


def _cupy(array: Any) -> Region:
    index = array.data.device_id
    stream = sys.modules["cupy"].cuda.get_current_stream(index).ptr
    layout = element_of(array.dtype), array.itemsize, array.shape, array.strides
    return Region("cupy", f"cuda:{index}", array.data.ptr, *layout, False, array, stream)


def _dlpack(array: Any, stream: int | None) -> Region:
    try:
        region = dlpack.read(array, stream)
    except Exception:
        if not hasattr(array, "__cuda_array_interface__"):
            raise
        region = _interface(array)  # DLPack has no records.
    # JAX's arrays are immutable, and its capsules do not say so.
    return region._replace(readonly=True) if isinstance(array, getattr(sys.modules.get("jax"), "Array", ())) else region


def _interface(array: Any) -> Region:
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise BufferError("it has a mask")
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V":  # A record, or a float that the protocol cannot name.
        own = getattr(array, "dtype", None)
        dtype = own if isinstance(own, np.dtype) else np.lib.format.descr_to_dtype(interface["descr"])
    address, readonly = interface["data"]
    shape = tuple(int(size) for size in interface["shape"])
    strides = tuple(int(stride) for stride in interface.get("strides") or dense_strides(shape, dtype.itemsize))
    if len(strides) != len(shape):
        raise BufferError("its strides do not match its shape")
    place = place_of(address) if address and 0 not in shape else None
    layout = element_of(dtype), dtype.itemsize, shape, strides
    return Region("interface", place, int(address or 0), *layout, bool(readonly), array, interface.get("stream"))
