"""The gradients of reductions, scans, transposes and sorts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from tsuba.torch.derivatives.kinds import Entries, Kept


def _sum(library: Any, total: Any, x: Any) -> Kept:
    shape, dtype = x.shape, x.dtype
    return (), lambda gradient: [gradient.to(dtype).expand(shape or [1]).reshape(shape)]


def _extreme(library: Any, extreme: Any, x: Any) -> Kept:
    """Equal elements share the gradient, as in `torch.amax`."""

    def backward(gradient: Any, extreme: Any, x: Any) -> Sequence[Any]:
        is_extreme = x == extreme
        return [(gradient / is_extreme.sum(-1, keepdim=True) * is_extreme).to(x.dtype).reshape(x.shape)]

    return (extreme, x), backward


def _scan(library: Any, sums: Any, x: Any) -> Kept:
    return (), lambda gradient: [library.scan(gradient.flip(-1)).flip(-1)]


def _transpose(library: Any, out: Any, x: Any) -> Kept:
    shape = x.shape
    return (), lambda gradient: [library.transpose(gradient).reshape(shape)]


def _sort(library: Any, output: Any, keys: Any, *values: Any) -> Kept:
    needs = [tensor.requires_grad for tensor in (keys, *values)]

    def backward(*given: Any) -> Sequence[Any]:
        *gradients, keys = given
        places = torch.arange(keys.shape[-1], device=keys.device).expand(keys.shape)
        order = library.sort(keys.detach(), places)[1]
        return [
            torch.zeros_like(gradient).scatter(-1, order, gradient) if is_needed else None
            for gradient, is_needed in zip(gradients, needs, strict=True)
        ]

    return [keys], backward


DERIVATIVES: Entries = {
    "sum": _sum,
    "max": _extreme,
    "min": _extreme,
    "scan": _scan,
    "transpose": _transpose,
    "sort": _sort,
}
