"""What each kind of device provides. Launches, buffers and `gather` use only this interface.

A back end subclasses `Device` and `Program`, and has a line in `registry.py`. Methods with an underscore are for the
runtime alone.
"""

from __future__ import annotations

import math
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from tsuba.diagnostics import TsubaError
from tsuba.manifest import Argument, Signature, Variant
from tsuba.runtime.python.arrays import locate
from tsuba.runtime.python.buffer import Allocation, Buffer
from tsuba.runtime.python.elements import storable
from tsuba.runtime.python.region import HOST, Region, Source
from tsuba.runtime.python.scalars import shown, whole
from tsuba.target import MAX_THREADS

Built = TypeVar("Built", bound=Signature)
Pool = tuple[Callable[[int, int], int], Callable[[int, int], None]]
"""A function that takes so many bytes for work on a stream, and one that gives them back after the queued work."""
Dimensions = tuple[int, int, int]
Memory = Literal["device", "pinned", "unified"]


@dataclass(frozen=True)
class Launch:
    """A launch that has passed every check. A program never gets one with an empty grid."""

    packed: bytes
    """The parameter buffer, of the variant's `argument_bytes`."""
    arrays: list[tuple[Argument, Region]]
    """What each pointer that is not null points to."""
    grid: Dimensions
    block: Dimensions
    stream: int
    is_general: bool
    """It goes to the kernel's general form, which is a `Program` of its own."""

    def uses(self) -> list[tuple[Region, bool]]:
        """Each array, with whether the kernel writes it."""
        return [(region, bool(argument.get("written"))) for argument, region in self.arrays]

    def written(self) -> list[Region]:
        return [region for argument, region in self.arrays if argument.get("written")]

    def written_tensors(self) -> list[object]:
        return [region.owner for region in self.written() if region.source == "torch"]


@dataclass(frozen=True)
class Submission:
    """The end of a specialised launcher: lines of Python, and the objects that they name.

    The lines see `gx`, `gy`, `gz`, `bx`, `by`, `bz`, the caller's `stream`, and the `handle` of the stream to use.
    """

    lines: list[str]
    names: dict[str, object]


class Program(ABC):
    """One form of a variant of a kernel, loaded on one device."""

    max_threads = MAX_THREADS
    """The largest block that it can run."""

    @abstractmethod
    def launch(self, launch: Launch) -> None: ...

    def launch_together(self, launches: Sequence[Launch], *, writes_tensors: bool) -> Sequence[Launch]:
        """Makes those launches of the fast form that can share a grid, and gives the others back."""
        return launches

    def submission(
        self, layout: str, values: Sequence[str], sources: Mapping[int, Source], allocations: Sequence[tuple[str, bool]]
    ) -> Submission | None:
        """Source that launches with the expressions `values` packed by the `struct` format `layout`.

        It must set `fault`, if that is among them. `sources` has the kind of each array, by its position. `allocations`
        has an expression for each buffer's allocation, and whether the kernel writes it. The source may raise
        `struct.error` or `OverflowError` before it launches. With None, each launch goes through `launch`.
        """
        return None


class Event:
    """A point in a stream's work. This base is that of devices whose launches end before they return."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._time = time.perf_counter()

    @property
    def done(self) -> bool:
        """Whether the work before it has finished."""
        return True

    def synchronize(self) -> None:
        """Waits for the work before it."""

    def seconds_since(self, start: Event) -> float:
        """Waits for both events, and gives the device's time between them."""
        self.device._require_own(start, Event, "start")
        return self._time - start._time


class Stream:
    """A queue of work that runs in order, beside other streams."""

    handle = 0
    """The driver's handle."""

    def __init__(self, device: Device) -> None:
        self.device = device

    @property
    def done(self) -> bool:
        """Whether all of its work has finished."""
        return True

    def synchronize(self) -> None:
        """Waits for all of its work."""

    def record(self) -> Event:
        """An event after the work queued so far."""
        return Event(self.device)

    def wait(self, event: Event) -> None:
        """Holds later work back until the event, which may be another device's."""
        if not isinstance(event, Event):
            raise TsubaError("type-mismatch", f"`event` takes what `Stream.record` returns, and got {shown(event)}.")
        event.synchronize()


class Device(ABC):
    """A place where buffers live and kernels run. `str(device)` is what `tsuba.device` takes, such as `cuda:0`."""

    kind: str
    """`cuda`, `cpu` or `webgpu`."""
    index: int = 0
    name: str
    """The product's name."""
    memory: int
    """Its size in bytes."""
    capability: tuple[int, int] | None = None
    """A CUDA GPU's compute capability."""
    multiprocessors = 8
    """What `multiprocessorCount()` gives. A device that is no CUDA GPU gives 8, so that results do not vary."""

    _alone = False
    """Whether it is the only device of its kind. A launch then need not ask which one holds an array."""

    def __str__(self) -> str:
        return f"{self.kind}:{self.index}" if self.index else self.kind

    def __repr__(self) -> str:
        return f"<tsuba.Device {self}: {self.name}, {self.memory / 2**30:.1f} GiB>"

    def alloc(self, shape: int | Sequence[int], dtype: Any, *, memory: Memory = "device") -> Buffer:
        """A buffer that is not zeroed. `dtype` is a name such as `"f32"`, or a NumPy type."""
        given = shape if isinstance(shape, tuple | list) else (shape,)
        sizes = tuple(size for part in given if (size := whole(part)) is not None)
        if len(sizes) < len(given):
            raise TsubaError("type-mismatch", f"`shape` takes an integer or a tuple of them, and got {shown(shape)}.")
        if any(size < 0 for size in sizes):
            raise TsubaError("out-of-range", "`shape` has a negative size.")
        if memory not in ("device", "pinned", "unified"):
            raise TsubaError("type-mismatch", f'`memory` is "device", "pinned" or "unified", and got {shown(memory)}.')
        element = storable(dtype)
        if math.prod(size or 1 for size in sizes) * element.itemsize >= 2**62:
            raise TsubaError("out-of-memory", f"`shape` asks for more memory than {self} can address.")
        allocation = self._allocate(math.prod(sizes) * element.itemsize, memory)
        return Buffer(self, allocation, sizes + element.shape, element.base, memory)

    def upload(self, array: Any, *, memory: Memory = "device") -> Buffer:
        """A buffer with a copy of a host array, and its shape and type."""
        host = _host_array(array)
        dtype = host.dtype if host.dtype.isnative else host.dtype.newbyteorder("=")
        buffer = self.alloc(host.shape, dtype, memory=memory)
        buffer._fill(host.astype(buffer.dtype, order="C", copy=False))
        return buffer

    def stream(self) -> Stream:
        """A new stream."""
        return Stream(self)

    def synchronize(self) -> None:  # noqa: B027
        """Waits for all the work on this device, on every stream."""

    @abstractmethod
    def _allocate(self, nbytes: int, memory: Memory) -> Allocation:
        """Memory aligned to at least 64 bytes, or `out-of-memory`. `nbytes` may be 0."""

    @abstractmethod
    def _copy(self, to: Region, source: Region, stream: int | None) -> None:
        """Copies between contiguous regions of one size, not 0. One may be on the host, or on a device of this kind.

        With no stream, the caller has waited for the work on both, and the copy is whole on return.
        """

    @abstractmethod
    def _load(self, kernel: str, variant: Variant, files: Mapping[str, bytes]) -> Program:
        """`files` has the variant's `binary`, and its `runtime` if it has one.

        A general form comes as a variant too, with its own `binary`, `symbol` and `shader`.
        """

    def _allocate_result(self, nbytes: int, stream: int) -> Allocation:
        """Memory whose first use is a write on the stream, which `_ordering` surrounds."""
        return self._allocate(nbytes, "device")

    def _scratch(
        self, nbytes: int, stream: int, sources: Collection[Source], *, is_current: bool
    ) -> AbstractContextManager[Allocation]:
        """Memory for the work that is queued on the stream meanwhile, beside arrays of these kinds.

        The stream `is_current` unless the caller has named it.
        """
        return nullcontext(self._allocate(nbytes, "device"))

    def _pool(self, sources: Collection[Source], *, is_current: bool) -> Pool:
        """Only a device whose programs have a `submission` needs one."""
        raise NotImplementedError

    def _event(self, stream: int) -> Event:
        """One after the work queued so far on the stream with this handle."""
        return Event(self)

    def _choose(self, kernel: str, variants: Sequence[Built]) -> Built:
        """The one to run, of those built for this kind of device."""
        return variants[0]

    def _stream(self, stream: object, sources: Collection[Source]) -> int:
        """The handle for a caller's `stream=`. For None it is the current stream."""
        if stream is not None:
            self._require_own(stream, Stream, "stream")
        return 0

    def _current_stream(self, sources: Collection[Source]) -> Callable[[int], int]:
        """A function from this device's index to the stream for work on such arrays, if the caller names none."""
        return lambda index: 0

    def _ordering(
        self, arrays: Sequence[tuple[Region, bool]], stream: int, named: object
    ) -> AbstractContextManager[None]:
        """Surrounds the queueing of work on `stream`, and orders it with other streams' work on the same arrays.

        Each array comes with whether the work writes it. `named` is the caller's `stream=`.
        """
        return nullcontext()

    def _require_own(self, value: Any, kind: type[Stream | Event], label: str) -> None:
        if not isinstance(value, kind):
            raise TsubaError("type-mismatch", f"`{label}` takes a {kind.__name__} of {self}, and got {shown(value)}.")
        if value.device is not self:
            raise TsubaError("device-mismatch", f"`{label}` belongs to {value.device}, and the work is on {self}.")


def _host_array(array: Any) -> np.ndarray[Any, Any]:
    location = locate(array)
    if location and (location.source == "buffer" or location.place not in (HOST, None)):
        message = f"`upload` takes a host array, and this one is on {location.place}. Use `buffer.copy_from`."
        raise TsubaError("device-mismatch", message)
    if isinstance(array, bytes):
        return np.frombuffer(array, np.uint8)
    try:
        if location and location.source == "torch":  # Through bytes, as PyTorch gives NumPy no bf16.
            dense = array.detach().resolve_neg().contiguous().reshape(-1)
            raw: np.ndarray[Any, Any] = dense.as_strided(dense.shape, (1,)).view(sys.modules["torch"].uint8).numpy()
            return raw.view(storable(array.dtype)).reshape(array.shape)
        return np.asarray(array)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TsubaError("type-mismatch", f"`upload` takes an array, and got {shown(array)}: {error}") from None
