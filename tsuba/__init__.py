"""Tsuba: GPU kernels written in TypeScript."""

from importlib import import_module
from typing import TYPE_CHECKING

# These are imported on first use: launching needs no compiler, the commands need no NumPy, and PyTorch is optional.
if TYPE_CHECKING:
    from tsuba import torch as torch
    from tsuba.api import compile, load
    from tsuba.diagnostics import TsubaError
    from tsuba.run.cases import tune
    from tsuba.runtime import device, devices, gather
    from tsuba.runtime.python.strided import tensor_map

__version__ = "0.1.0"
__all__ = ["TsubaError", "compile", "device", "devices", "gather", "load", "tensor_map", "tune"]

_HOMES = {
    "TsubaError": "tsuba.diagnostics",
    "compile": "tsuba.api",
    "device": "tsuba.runtime",
    "devices": "tsuba.runtime",
    "gather": "tsuba.runtime",
    "load": "tsuba.api",
    "tensor_map": "tsuba.runtime.python.strided",
    "tune": "tsuba.run.cases",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES and name != "torch":
            raise AttributeError(f"module 'tsuba' has no attribute {name!r}")
        if name == "torch":
            return import_module("tsuba.torch")
        globals()[name] = getattr(import_module(_HOMES[name]), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
