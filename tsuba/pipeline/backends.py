"""The table of back ends."""

from __future__ import annotations

from tsuba.diagnostics import CompileError
from tsuba.pipeline.cpu import CpuBackend
from tsuba.pipeline.cuda import CudaBackend
from tsuba.pipeline.model import Backend, Request

BACKENDS: dict[str, type[Backend]] = {
    "cuda": CudaBackend,
    "cpu": CpuBackend,
}


def backend_for(request: Request) -> type[Backend]:
    if request.device not in BACKENDS:
        message = f"this version of Tsuba cannot build for the device `{request.device}`"
        raise CompileError("toolchain", message, help=f"it builds for: {', '.join(BACKENDS)}")
    return BACKENDS[request.device]
