"""The library, for the functions and classes of `tsuba.torch` that call it."""

from __future__ import annotations

from functools import cache
from typing import Any

import torch

import tsuba


@cache
def library_on(device: torch.device) -> Any:
    return tsuba.load("@tsuba/kernels", device=str(device))
