"""Launches from a manifest: devices, buffers and argument checks. It knows no stage of the compiler."""

from tsuba.runtime.buffer import Buffer
from tsuba.runtime.gathering import gather
from tsuba.runtime.interface import Device, Event, Stream
from tsuba.runtime.kernel import Kernel
from tsuba.runtime.kernels import Kernels, open_kernels
from tsuba.runtime.registry import device, devices

__all__ = ["Buffer", "Device", "Event", "Kernel", "Kernels", "Stream", "device", "devices", "gather", "open_kernels"]
