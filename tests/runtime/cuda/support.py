"""These tests run on a GPU. `test_fake_driver.py` also runs them on the fake driver, in a process of their own."""

import ctypes
import os
from contextlib import contextmanager

import numpy as np
import pytest

from tsuba import TsubaError

FAKE = "FAKE_CUDA_CARDS" in os.environ
fake_only = pytest.mark.skipif(not FAKE, reason="looks inside the fake driver")
real_only = pytest.mark.skipif(FAKE, reason="needs kernels to run")
ONES = np.ones(4, np.float32)


class Launch(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in ("number", "stream")),
        ("device", ctypes.c_uint32),
        *((name, ctypes.c_uint32 * 3) for name in ("grid", "block", "cluster")),
        *((name, ctypes.c_uint32) for name in ("shared", "bytes")),
        ("parameters", ctypes.c_uint8 * 4096),
    )


def libcuda():
    return ctypes.CDLL("libcuda.so.1")


def last_launch():
    launch = Launch()
    libcuda().fakeLastLaunch(ctypes.byref(launch))
    return launch


def last_kernel():
    """Its symbol."""
    return ctypes.CFUNCTYPE(ctypes.c_char_p)(("fakeLastKernel", libcuda()))().decode()


def address(buffer):
    return buffer._allocation.address


@contextmanager
def refused(code, text=""):
    with pytest.raises(TsubaError) as caught:
        yield caught
    assert caught.value.code == code, caught.value
    assert text in str(caught.value)


class Window:
    """Part of a buffer, known only by the CUDA array interface."""

    def __init__(self, buffer, offset=0, shape=None, strides=None, readonly=False, stream=None):
        self.buffer = buffer
        self.__cuda_array_interface__ = {
            **buffer.__cuda_array_interface__,
            "data": (address(buffer) + offset, readonly),
            "shape": shape or buffer.shape,
            "strides": strides,
            "stream": stream,
        }


class Packed:
    """A buffer known only by DLPack, in its old form or the versioned one."""

    def __init__(self, buffer, versioned=True):
        self.buffer, self.versioned, self.streams = buffer, versioned, []

    def __dlpack_device__(self):
        return self.buffer.__dlpack_device__()

    def __dlpack__(self, stream=None, **options):
        if options and not self.versioned:
            raise TypeError("unexpected keyword argument")
        self.streams.append(stream)
        return self.buffer.__dlpack__(stream=-1, **options)
