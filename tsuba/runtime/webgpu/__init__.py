"""The WebGPU device, through wgpu."""

from tsuba.runtime.webgpu.device import WebGpu, discover

__all__ = ["WebGpu", "discover"]
