"""Arrays in a device's memory."""

from __future__ import annotations

import math
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast

import numpy as np

from tsuba.diagnostics import TsubaError
from tsuba.runtime.python import dlpack
from tsuba.runtime.python.elements import element_of, matches
from tsuba.runtime.python.region import HOST, Region, array_over, dense_strides, host_region

if TYPE_CHECKING:
    from tsuba.runtime.python.interface import Device, Memory


class Allocation:
    """Memory that is freed with the last reference to this object. Launches and exports hold one while they need it.

    A device without addresses makes them up, such that no two allocations overlap.
    """

    is_shared = False
    """Another library has been given it, and can read it without Tsuba."""

    def __init__(self, address: int) -> None:
        self.address = address

    def lend(self) -> None:
        """Called when other code may write the memory, so that checked runs stop tracking which bytes are set."""


class Buffer:
    """A contiguous array on a device, from `Device.upload` or `Device.alloc`."""

    __slots__ = (
        "__weakref__", "_allocation", "_device", "_dtype", "_element", "_lent", "_memory", "_nbytes", "_shape",
        "_size", "_strides",
    )  # fmt: skip

    def __init__(
        self, device: Device, allocation: Allocation, shape: tuple[int, ...], dtype: np.dtype[Any], memory: Memory
    ) -> None:
        self._device = device
        self._allocation: Allocation | None = allocation
        self._lent: Allocation | None = None
        self._shape = shape
        self._strides = dense_strides(shape, 1)
        """In elements."""
        self._dtype = dtype
        self._element = element_of(dtype)
        self._size = math.prod(shape)
        self._nbytes = self._size * dtype.itemsize
        self._memory = memory

    @property
    def device(self) -> Device:
        return self._device

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._size

    @property
    def nbytes(self) -> int:
        return self._nbytes

    @property
    def memory(self) -> Memory:
        return self._memory

    @property
    def freed(self) -> bool:
        return self._allocation is None

    def free(self) -> None:
        """Gives the memory back once its queued work has finished, and no other library's array shares it."""
        self._allocation = None

    def copy_from(self, source: Any, *, stream: object = None) -> None:
        """Overwrites it with an array of its shape and type, from the host or any device.

        On a stream the copy is queued. Otherwise it comes after all queued work, and is whole on return.
        """
        from tsuba.runtime.python import arrays, registry  # They import this module.

        to, location = self._region("The buffer"), arrays.locate(source)
        other = registry.device(location.place) if location and location.place not in (HOST, None) else self._device
        worker = other if self._device.kind == HOST else self._device
        if other.kind not in (worker.kind, HOST):
            raise TsubaError("device-mismatch", f"`source` is on {other}. Gather it, and copy that to {worker}.")
        handle = None if stream is None else worker._stream(stream, ())
        if isinstance(source, np.ndarray):
            source = np.asarray(source, order="C")
        origin = arrays.describe(source, "`source`", handle)
        if not matches(origin.element, to.element) or origin.shape != to.shape:
            message = f"`source` is {origin.element} of shape {origin.shape}, and the buffer is {to.element} of shape "
            raise TsubaError("type-mismatch", f"{message}{to.shape}.")
        if not origin.contiguous:
            raise TsubaError("not-contiguous", "`source` has gaps or is out of order. Pass a contiguous copy.")
        if handle is None:
            for device in {self._device, other}:
                device.synchronize()
        if not self._nbytes or (origin.place, origin.address) == (to.place, to.address):
            return
        with nullcontext() if handle is None else worker._ordering([(to, True), (origin, False)], handle, stream):
            worker._copy(to, origin, handle)

    def numpy(self) -> np.ndarray[Any, Any]:
        """An array over the same memory, which must be pinned, unified or the CPU's. It waits for queued work."""
        region = self._region("The buffer")
        if self._memory == "device" and self._device.kind != HOST:
            raise TsubaError("host-access", f"The buffer is on {self._device}. `tsuba.gather(buffer)` gives a copy.")
        self._device.synchronize()
        cast(Allocation, region.owner).lend()
        return array_over(region, self._dtype)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("A buffer with no dimensions has no length.")
        return self._shape[0]

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.free()

    def __repr__(self) -> str:
        state = ", freed" if self.freed else "" if self._memory == "device" else f", {self._memory}"
        return f"<tsuba.Buffer {self._element}{list(self._shape)} on {self._device}{state}>"

    def _refuse_host(self, *arguments: object, **options: object) -> NoReturn:
        message = f"The host cannot read, write or pickle a buffer on {self._device}. `tsuba.gather` gives a copy."
        raise TsubaError("host-access", message)

    __array__ = __getitem__ = __setitem__ = __reduce__ = _refuse_host

    def __dlpack_device__(self) -> tuple[int, int]:
        if self._device.kind == HOST or self._memory == "pinned":
            return dlpack.CPU, 0
        if self._device.kind != "cuda":
            raise BufferError(f"A buffer on {self._device} cannot be shared through DLPack.")
        return dlpack.CUDA, self._device.index

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        region, device = self._region("The buffer"), self.__dlpack_device__()
        if not isinstance(self._element, str):
            raise BufferError("DLPack has no records. Use the CUDA array interface, or `tsuba.gather`.")
        if copy or (dl_device is not None and tuple(dl_device) != device):
            raise BufferError("A buffer is shared only in place. `tsuba.gather` gives a copy.")
        if stream != -1:
            self._device.synchronize()
        allocation = cast(Allocation, region.owner)
        allocation.lend()
        allocation.is_shared = True
        return dlpack.write(region, device, max_version)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._device.kind != "cuda":
            raise AttributeError(f"A buffer on {self._device} has no CUDA array interface.")
        region = self._region("The buffer")
        self._lent = self._allocation  # This protocol's consumers hold the buffer, and never say when they are done.
        self._device.synchronize()
        cast(Allocation, region.owner).is_shared = True
        return {
            "version": 3,
            "shape": self._shape,
            "typestr": self._dtype.str,
            "descr": self._dtype.descr,
            "data": (region.address, False),
            "strides": None,
            "stream": None,
        }

    def _new_result(self, stream: int) -> Buffer:
        """One like it, for work on the stream. This is several times as quick as the constructor."""
        made = Buffer.__new__(Buffer)
        made._allocation, made._lent = self._device._allocate_result(self._nbytes, stream), None
        made._device, made._shape, made._strides = self._device, self._shape, self._strides
        made._dtype, made._element, made._memory = self._dtype, self._element, self._memory
        made._size, made._nbytes = self._size, self._nbytes
        return made

    def _region(self, label: str) -> Region:
        allocation, itemsize = self._allocation, self._dtype.itemsize
        if allocation is None:
            raise TsubaError("use-after-free", f"{label} has been freed. Free a buffer only after its last use.")
        layout = self._element, itemsize, self._shape, dense_strides(self._shape, itemsize)
        return Region("buffer", str(self._device), allocation.address, *layout, False, allocation)

    def _fill(self, array: np.ndarray[Any, Any]) -> None:
        """Copies a host array into a new buffer, which has no queued work to wait for."""
        if self._nbytes:
            self._device._copy(self._region("The buffer"), host_region(array), None)
