"""Calls the driver, and turns its failures into Tsuba's errors."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from typing import Any

from tsuba.diagnostics import TsubaError
from tsuba.runtime.python.cuda.records import records
from tsuba.runtime.python.region import HOST

OUT_OF_MEMORY, _NOT_INITIALIZED, _STUB, _NO_DEVICE, _NOT_READY = 2, 3, 34, 100, 600
FAULTS = (700, 702, 710, 714, 715, 716, 717, 718, 719)
_CAPTURE = range(900, 909)
_REQUIRED_VERSION, _CUDA_13 = 12080, 13000

_FORKED = (
    "CUDA was started before this process was forked, and a forked process cannot use it. Start workers with "
    '`multiprocessing.get_context("spawn")`, or fork before the first use of a GPU.'
)

api: Any = None
"""`cuda.bindings.driver`, once `start` has succeeded."""
_version = 0
_forked = False


class UnusableDriver(TsubaError):
    """A driver is installed, but it is too old or does not start."""


def _note_fork() -> None:
    global _forked
    _forked = api is not None


os.register_at_fork(after_in_child=_note_fork)


def require_unforked() -> None:
    if _forked:
        raise TsubaError("forked", _FORKED)


def start() -> None:
    """Raises `no-device` with the reason, if there is no usable driver."""
    global api, _version
    require_unforked()
    if api is not None:
        return
    try:  # Far quicker than importing the bindings to learn the same.
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise TsubaError("no-device", "no NVIDIA driver is installed.") from None

    try:
        bindings = import_module("cuda.bindings.driver")
        (status,) = bindings.cuInit(0)
    except (ImportError, RuntimeError) as error:
        raise UnusableDriver("no-device", f"the NVIDIA driver cannot be loaded ({error}).") from None
    if status == _NOT_INITIALIZED:  # Another library started it in the parent.
        raise TsubaError("forked", _FORKED)
    if status == _NO_DEVICE:
        raise TsubaError("no-device", "the NVIDIA driver sees no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.")
    if status:
        fault = TsubaError if status == _STUB else UnusableDriver  # A toolkit's stub is no sign of a GPU.
        raise fault("no-device", f"the NVIDIA driver does not start ({status.name}). Check `nvidia-smi`.")
    _, _version = bindings.cuDriverGetVersion()
    found = f"the NVIDIA driver is for CUDA {_version // 1000}.{_version % 1000 // 10}"
    if _version < _REQUIRED_VERSION:
        raise UnusableDriver("no-device", f"{found}. Install driver 570 or later.")
    if _version < _CUDA_13 <= bindings.CUDA_VERSION:
        way = "Install Tsuba's `[cuda12]` extra: `pip install 'cuda-bindings>=12.9,<13' 'nvidia-cuda-nvrtc-cu12>=12.6'`"
        raise UnusableDriver("no-device", f"{found}, and cuda-bindings is for CUDA 13. {way}.")
    api = bindings


def require_loadable(cubin: bytes, doing: str) -> None:
    """A driver runs only the code of its own major release, and of earlier ones."""
    if _version < _CUDA_13 and b"release 13." in cubin:
        way = 'Set "nvrtc" to "12.9" in tsuba.workspace.json and build again, or install driver 580 or later.'
        raise TsubaError("capability", f"The NVIDIA driver is for CUDA 12, and NVRTC 13 compiled {doing}. {way}")


def failure(status: int, doing: str) -> TsubaError:
    if _forked:
        return TsubaError("forked", _FORKED)
    try:
        name = api.CUresult(status).name
    except ValueError:
        name = f"error {status}"
    if status == OUT_OF_MEMORY:
        return TsubaError("out-of-memory", f"There is not enough memory for {doing}. Free some buffers.")
    if status in FAULTS:
        return records.first_error(is_fatal=True) or TsubaError(
            "device-fault",
            f"A kernel crashed on the GPU ({name}), and CUDA stays unusable until this process ends. "
            "Load the kernels with `checked=True` to find the line.",
        )
    hint = " Only launches and queued copies can be captured in a CUDA graph." if status in _CAPTURE else ""
    return TsubaError("driver", f"The NVIDIA driver refused {doing}: {name}.{hint}")


def call(name: str, *arguments: object, doing: str = "") -> Any:
    """The driver function's one result, or a list of several."""
    require_unforked()
    status, *results = getattr(api, name)(*arguments)
    if status:
        raise failure(int(status), doing or name)
    return results[0] if len(results) == 1 else results


def finished(name: str, handle: object) -> bool:
    """Queries a stream or an event."""
    require_unforked()
    (status,) = getattr(api, name)(handle)
    if status not in (0, _NOT_READY):
        raise failure(int(status), name)
    return not status


def place_of(address: int) -> str:
    """The name of the device whose memory this is."""
    start()
    names = api.CUpointer_attribute
    wanted = (ctypes.c_int * 2)(names.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, names.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
    memory_type, index = ctypes.c_int(), ctypes.c_int()
    answers = (ctypes.c_void_p * 2)(ctypes.addressof(memory_type), ctypes.addressof(index))
    # Some versions of the bindings, such as 13.2, give 0 for the device of every pointer.
    if status := native("cuPointerGetAttributes", release_gil=False)(2, wanted, answers, ctypes.c_uint64(address)):
        raise failure(status, "cuPointerGetAttributes")
    return f"cuda:{index.value}" if memory_type.value else HOST


@cache
def native(name: str, *, release_gil: bool) -> Callable[..., int]:
    """A driver function that takes ready-made ctypes values, which skips the bindings' conversions."""
    legacy_stream = 1
    address, _ = call("cuGetProcAddress", name.encode(), _REQUIRED_VERSION, legacy_stream)
    function = (ctypes.CFUNCTYPE if release_gil else ctypes.PYFUNCTYPE)(ctypes.c_int)(int(address))
    function.argtypes = None  # type: ignore[assignment]
    return function


@contextmanager
def current(context: int) -> Iterator[None]:
    """Makes a context this thread's, then puts the caller's back."""
    call("cuCtxPushCurrent", context)
    try:
        yield
    finally:
        api.cuCtxPopCurrent()


@contextmanager
def outside_capture() -> Iterator[None]:
    """For calls that queue no work, so that they do not spoil a CUDA graph that is being captured."""
    before = call("cuThreadExchangeStreamCaptureMode", api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    try:
        yield
    finally:
        api.cuThreadExchangeStreamCaptureMode(before)


def release(context: int, name: str, handle: object) -> None:
    """Gives something back from a finaliser, where a failure means that the context has gone with all it held."""
    with suppress(TsubaError), current(context), outside_capture():
        call(name, handle)


class Resource:
    """Something of the driver's that goes back with its last reference."""

    _release: tuple[int, str, object] | None = None
    """The arguments of `release`."""

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._release is not None and not exiting():
            release(*self._release)
