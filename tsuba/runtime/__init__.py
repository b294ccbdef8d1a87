"""What launches kernels from a manifest, with one folder for each host. It knows no stage of the compiler.

Generated Python glue imports the names below, so they must stay here.
"""

from tsuba.runtime.python.buffer import Buffer
from tsuba.runtime.python.gathering import gather
from tsuba.runtime.python.interface import Device, Event, Stream
from tsuba.runtime.python.kernel import Kernel
from tsuba.runtime.python.kernels import Kernels, open_kernels
from tsuba.runtime.python.registry import device, devices
from tsuba.runtime.python.routine import Routine

__all__ = [
    "Buffer",
    "Device",
    "Event",
    "Kernel",
    "Kernels",
    "Routine",
    "Stream",
    "device",
    "devices",
    "gather",
    "open_kernels",
]
