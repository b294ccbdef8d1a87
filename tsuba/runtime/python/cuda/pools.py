"""Where a routine's scratch comes from. Memory that is given back is used again in the order of its stream's work."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from tsuba.runtime.python.cuda import driver
from tsuba.runtime.python.cuda.driver import call, current, outside_capture
from tsuba.runtime.python.interface import Pool

if TYPE_CHECKING:
    from tsuba.runtime.python.cuda.gpu import Gpu


def pool_of_torch(gpu: Gpu) -> Pool:
    """While a graph is captured, PyTorch takes from that graph's own memory."""
    torch = sys.modules["torch"]

    def take(nbytes: int, stream: int) -> int:
        address: int = torch.cuda.caching_allocator_alloc(nbytes, gpu.index, stream)
        return address

    # That function spends most of its time on choosing the device.
    quick = getattr(torch._C, "_cuda_cudaCachingAllocator_raw_alloc", take) if gpu._alone else take
    return quick, lambda address, stream: torch.cuda.caching_allocator_delete(address)


class StreamPool:
    """One of the driver's, which keeps what it has. In a graph, taking and giving become steps of the graph."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, api = gpu, driver.api
        wanted = api.CUmemPoolProps()
        wanted.allocType = api.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        wanted.location.type, wanted.location.id = api.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE, gpu.index
        with current(gpu._context), outside_capture():
            self._handle = call("cuMemPoolCreate", wanted, doing=f"a pool of memory on {gpu}")
            threshold = api.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
            call("cuMemPoolSetAttribute", self._handle, threshold, api.cuuint64_t(2**64 - 1))

    def take(self, nbytes: int, stream: int) -> int:
        with current(self._gpu._context):
            doing = f"{nbytes:,} bytes of scratch on {self._gpu}"
            return int(call("cuMemAllocFromPoolAsync", nbytes, self._handle, stream, doing=doing))

    def give(self, address: int, stream: int) -> None:
        with current(self._gpu._context):
            call("cuMemFreeAsync", address, stream)

    def empty(self) -> None:
        """Gives the driver what no queued work needs."""
        with current(self._gpu._context), outside_capture():
            call("cuMemPoolTrimTo", self._handle, 0)
