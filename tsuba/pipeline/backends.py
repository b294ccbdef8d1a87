"""The table of back ends."""

from __future__ import annotations

from importlib import import_module

from tsuba.diagnostics import CompileError
from tsuba.pipeline.model import Backend, Request

BACKENDS = {
    "cuda": "CudaBackend",
    "cpu": "CpuBackend",
    "webgpu": "WebGpuBackend",
}
"""Each device's class, in the module of this folder that has the device's name. A build imports only its own."""


def backend_for(request: Request) -> type[Backend]:
    if request.device not in BACKENDS:
        message = f"this version of Tsuba cannot build for the device `{request.device}`"
        raise CompileError("toolchain", message, help=f"it builds for: {', '.join(BACKENDS)}")
    backend: type[Backend] = getattr(import_module(f"tsuba.pipeline.{request.device}"), BACKENDS[request.device])
    return backend
