"""The library's RMSNorm as a PyTorch operation with a backward pass."""

from functools import cache

import torch

import tsuba

ELEMENTS = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
PARTS = 1024
"""The most blocks of the backward pass. Each adds up the weight's gradient over its own rows."""


@cache
def library(device: torch.device):
    return tsuba.load("@tsuba/kernels", device=str(device))


def rows_of(x: torch.Tensor) -> torch.Tensor:
    return x.contiguous().view(-1, x.shape[-1])


def backward(gradient, x, weight, epsilon):
    kernels, element = library(x.device), ELEMENTS[x.dtype]
    rows, dx, dweight = rows_of(x), x.new_empty(x.shape), weight.new_empty(weight.shape)
    parts = x.new_empty((torch.sym_min(rows.shape[0] + 1, PARTS), rows.shape[1]), dtype=torch.float32)
    kernels.rmsNormBackward[element].launch(rows, weight.contiguous(), rows_of(gradient), rows_of(dx), parts, epsilon)
    kernels.sumRows[element].launch(parts, dweight)
    return dx, dweight


@tsuba.torch.op(backward=backward)
def rms_norm(x: torch.Tensor, weight: torch.Tensor, epsilon: float = 1e-6) -> torch.Tensor:
    out = x.new_empty(x.shape)
    library(x.device).rmsNorm[ELEMENTS[x.dtype]].launch(rows_of(x), weight.contiguous(), rows_of(out), epsilon)
    return out
