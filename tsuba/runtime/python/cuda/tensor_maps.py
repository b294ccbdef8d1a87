"""Has the driver encode a kernel's tensor maps, once for each tensor."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from contextlib import AbstractContextManager

from tsuba.manifest import TENSOR_MAP_ALIGN, TENSOR_MAP_BYTES, TensorMap, Variant, layout_size
from tsuba.runtime.python.cuda import driver

_MOST_KEPT = 1024
_ALIGN = 64
_TYPES_BY_SIZE = {1: 0, 2: 1, 4: 7, 8: 4}
"""A copy moves the bits of any type. The type of 4 bytes is f32, since that is what a store may add."""
_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}
_PROMOTE_TO_128_BYTES = 2
_LARGE_TENSOR_BIT, _LARGE_TENSOR_BYTES, _LAST_DRIVER_TO_MARK_ALL_LARGE = 85, 128 * 1024, 13010
"""Drivers up to CUDA 13.1 may set this bit for a small tensor too, and a Blackwell card then reads outside it."""


class Encodings(dict[bytes, bytes]):
    """One map's encodings, by the bytes of its view in the parameter buffer."""

    def __init__(
        self,
        kernel: str,
        variant: Variant,
        wanted: TensorMap,
        offset: int,
        enter: Callable[[], AbstractContextManager[object]],
    ) -> None:
        self._wanted, self._rank, self._enter = wanted, len(wanted["box"]), enter
        data, *sizes = variant["arguments"][wanted["argument"] :][: 1 + 2 * self._rank]
        self._label = f"Parameter `{'.'.join(map(str, data['path'][:-1]))}` of kernel `{kernel}`"
        self._itemsize = layout_size(data["type"])
        self._view = struct.Struct(f"@Q{self._rank}I{self._rank}q")
        self.source = slice(data["offset"], sizes[-1]["offset"] + 8)
        self.place = slice(offset, offset + TENSOR_MAP_BYTES)

    def __missing__(self, view: bytes) -> bytes:
        address, *sizes = self._view.unpack(view)
        shape, strides = sizes[: self._rank], sizes[self._rank :]
        if len(self) >= _MOST_KEPT:
            self.clear()
        # The driver has no map for an empty tensor. A kernel does not use this one.
        self[view] = made = bytes(TENSOR_MAP_BYTES) if 0 in shape else self._encode(address, shape, strides)
        return made

    def _encode(self, address: int, shape: list[int], strides: list[int]) -> bytes:
        steps = [
            stride * self._itemsize if size > 1 else TENSOR_MAP_ALIGN
            for size, stride in zip(shape[:-1], strides, strict=False)
        ]
        memory = ctypes.create_string_buffer(TENSOR_MAP_BYTES + _ALIGN)
        start = -ctypes.addressof(memory) % _ALIGN
        wide, narrow = ctypes.c_uint64 * self._rank, ctypes.c_uint32 * self._rank
        with self._enter():
            status = driver.native("cuTensorMapEncodeTiled", release_gil=False)(
                ctypes.byref(memory, start),
                _TYPES_BY_SIZE[self._itemsize],
                self._rank,
                ctypes.c_void_p(address),
                wide(*shape[::-1]),
                wide(*steps[::-1]),
                narrow(*self._wanted["box"][::-1]),
                narrow(*[1] * self._rank),
                0,
                _SWIZZLES[self._wanted["swizzle"]],
                _PROMOTE_TO_128_BYTES,
                0,
            )
        if status:
            raise driver.failure(status, f"the tensor map of p{self._label[1:]}")
        encoded = bytearray(memory.raw[start : start + TENSOR_MAP_BYTES])
        span = shape[-1] * self._itemsize + sum((size - 1) * step for size, step in zip(shape, steps, strict=False))
        if span < _LARGE_TENSOR_BYTES and driver.call("cuDriverGetVersion") <= _LAST_DRIVER_TO_MARK_ALL_LARGE:
            encoded[_LARGE_TENSOR_BIT // 8] &= ~(1 << _LARGE_TENSOR_BIT % 8)
        return bytes(encoded)
