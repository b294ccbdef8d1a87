"""The gradients of matrix products and linear layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from tsuba.torch.derivatives.kinds import Entries, Kept, OwnForward, Recorded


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
    if x is not None and has_bias and not torch.is_grad_enabled():  # This form has no gradient of its own.
        return dx, *library.linearParameterGradients(gradient, x)
    return dx, None if x is None else library.matmul(rows.mT, _rows(x)), rows.sum(0) if has_bias else None


def _linear(library: Any, out: Any, x: Any, weights: Any, bias: Any = None) -> Kept:
    has_bias = bias is not None and bias.requires_grad
    return _for_each_other(x, weights), partial(_through_layer, library, has_bias=has_bias)


def _linear_gelu(library: Any, x: Any, weights: Any, bias: Any = None) -> Recorded:
    shift = weights.new_zeros(weights.shape[:1]) if bias is None else bias
    out, slopes = library.linearGeluWithSlopes(x, weights, shift, False)
    kept, through = _linear(library, out, x, weights, bias)
    return out, [slopes, *kept], lambda gradient, slopes, *kept: through(gradient * slopes, *kept)


def _linear_cross_entropy(library: Any, x: Any, weights: Any, labels: Any, ignored: int) -> Recorded:
    def backward(gradient: Any, of_logits: Any, factors: Any, x: Any, weights: Any) -> Sequence[Any]:
        by = (gradient * factors)[:, None]  # It scales the small matrices, which saves a pass over the large one.
        dx = None if weights is None else library.matmul(of_logits, weights).mul_(by)
        return dx, None if x is None else library.matmul(of_logits.mT, torch.mul(x, by, out=x.new_empty(x.shape)))

    losses, *kept = library.linearCrossEntropyWithGradient(x, weights, labels, ignored)
    return losses, [*kept, *_for_each_other(x, weights)], backward


DERIVATIVES: Entries = {
    "matmul": _matmul,
    "linear": _linear,
    "linearGelu": OwnForward(_linear_gelu),
    "linearCrossEntropy": OwnForward(_linear_cross_entropy),
}
