"""The backward passes of the library's plain forms, written with those forms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

Kept = tuple[Sequence[Any], Callable[..., Sequence[Any]]]
"""The tensors to save, and a function from the outputs' gradients and those tensors to the inputs' gradients.

That function must hold no tensor itself, or PyTorch could neither free it nor see it change.
"""
Derivative = Callable[..., Kept]
"""It runs after the call, and takes the output and then the inputs."""


def _rows(tensor: Any) -> Any:
    return tensor.reshape(math.prod(tensor.shape[:-1]), tensor.shape[-1])


def _for_each_other(one: Any, other: Any) -> tuple[Any, Any]:
    """Each factor of a product is needed only for the gradient of the other."""
    return one if other.requires_grad else None, other if one.requires_grad else None


def _matmul(library: Any, c: Any, a: Any, b: Any) -> Kept:
    a_shape, b_shape = a.shape, b.shape

    def backward(gradient: Any, a: Any, b: Any) -> Sequence[Any]:
        gradient, da, db = torch.atleast_2d(gradient), None, None
        if b is not None:
            da = library.matmul(gradient, torch.atleast_2d(b).mT).sum_to_size(a_shape)
        if a is not None and len(b_shape) <= 2:  # One long product then adds up the batches.
            db = library.matmul(_rows(a).mT, _rows(gradient)).reshape(b_shape)
        elif a is not None:
            db = library.matmul(torch.atleast_2d(a).mT, gradient).sum_to_size(b_shape)
        return da, db

    return _for_each_other(a, b), backward


def _through_layer(library: Any, gradient: Any, x: Any, weights: Any, has_bias: bool) -> Sequence[Any]:
    rows = _rows(gradient)
    dx = None if weights is None else library.matmul(rows, weights).reshape(*gradient.shape[:-1], weights.shape[1])
    return dx, None if x is None else library.matmul(rows.mT, _rows(x)), rows.sum(0) if has_bias else None


def _linear(library: Any, out: Any, x: Any, weights: Any, bias: Any = None) -> Kept:
    has_bias = bias is not None and bias.requires_grad
    return _for_each_other(x, weights), partial(_through_layer, library, has_bias=has_bias)


def _linear_gelu(library: Any, out: Any, x: Any, weights: Any, *bias: Any) -> Kept:
    def backward(gradient: Any, x: Any, weights: Any, *bias: Any) -> Sequence[Any]:
        # The kernel keeps no copy of what went into the GELU.
        gradient = torch.ops.aten.gelu_backward(gradient, library.linear(x, weights, *bias))
        return _through_layer(library, gradient, x if needs[1] else None, weights if needs[0] else None, any(needs[2:]))

    needs = [tensor is not None and tensor.requires_grad for tensor in (x, weights, *bias)]
    return (x, weights, *bias), backward


def _softmax(library: Any, y: Any, x: Any) -> Kept:
    return [y], lambda gradient, y: [library.softmaxBackward(y, gradient)]


def _rms_norm(library: Any, out: Any, x: Any, weight: Any, epsilon: float) -> Kept:
    return (x, weight), lambda gradient, x, weight: library.rmsNormBackward(x, weight, gradient, epsilon)


def _layer_norm(library: Any, out: Any, x: Any, weight: Any, bias: Any, epsilon: float) -> Kept:
    return (x, weight), lambda gradient, x, weight: library.layerNormBackward(x, weight, gradient, epsilon)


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


DERIVATIVES: dict[str, Derivative] = {
    "matmul": _matmul,
    "linear": _linear,
    "linearGelu": _linear_gelu,
    "softmax": _softmax,
    "rmsNorm": _rms_norm,
    "layerNorm": _layer_norm,
    "sum": _sum,
    "max": _extreme,
    "min": _extreme,
    "scan": _scan,
    "transpose": _transpose,
    "sort": _sort,
}
"""By the export's name. Each takes the library first."""
