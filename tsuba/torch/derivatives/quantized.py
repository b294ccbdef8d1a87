"""The gradients of grouped products, and of layers with quantised weights."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tsuba.diagnostics import TsubaError
from tsuba.torch.derivatives.kinds import Entries, Kept

_BLOCK = 128


def _grouped(library: Any, out: Any, x: Any, weights: Any, offsets: Any, *, is_linear: bool) -> Kept:
    def backward(gradient: Any, x: Any, weights: Any, offsets: Any) -> Sequence[Any]:
        opposite = library.groupedMatmul if is_linear else library.groupedLinear
        dx = None if weights is None else opposite(gradient, weights, offsets)
        if x is None:
            return dx, None
        return dx, library.groupedOuter(*((gradient, x) if is_linear else (x, gradient)), offsets)

    return (x if weights.requires_grad else None, weights if x.requires_grad else None, offsets), backward


def _grouped_outer(library: Any, out: Any, a: Any, b: Any, offsets: Any) -> Kept:
    def backward(gradient: Any, a: Any, b: Any, offsets: Any) -> Sequence[Any]:
        da = None if b is None else library.groupedLinear(b, gradient, offsets)
        return da, None if a is None else library.groupedMatmul(a, gradient, offsets)

    return (a if b.requires_grad else None, b if a.requires_grad else None, offsets), backward


def _frozen_layer(
    library: Any, name: str, restore: Callable[..., Any], x: Any, parts: Sequence[Any], bias: Any
) -> Kept:
    """Only the quantised `parts` are saved. The backward pass restores the weights for as long as it needs them."""
    if any(part.requires_grad for part in parts):
        raise TsubaError("autograd", f"`{name}` has no gradient for its weights or their scales. Detach them.")
    shape, count, has_bias = x.shape, len(parts), bias is not None and bias.requires_grad

    def backward(gradient: Any, *parts: Any) -> Sequence[Any]:
        rows = gradient.reshape(shape[:-1].numel(), gradient.shape[-1])
        dx = library.matmul(rows, restore(*parts)).reshape(shape) if parts else None
        return dx, *[None] * count, rows.sum(0) if has_bias else None

    return parts if x.requires_grad else (), backward


def _int4_linear(library: Any, out: Any, x: Any, codes: Any, scales: Any, zeros: Any, bias: Any = None) -> Kept:
    columns = x.shape[-1]
    restore = lambda *parts: library.dequantizeInt4(*parts, columns)  # noqa: E731
    return _frozen_layer(library, "int4Linear", restore, x, (codes, scales, zeros), bias)


def _fp8_linear(library: Any, out: Any, x: Any, weights: Any, scales: Any, bias: Any = None) -> Kept:
    """The gradient passes straight through the rounding of `x`."""
    dtype = x.dtype

    def restore(weights: Any, scales: Any) -> Any:
        rows, columns = weights.shape
        if scales.shape != (rows, 1):
            scales = scales.repeat_interleave(_BLOCK, 0)[:rows].repeat_interleave(_BLOCK, 1)[:, :columns]
        return (weights.float() * scales).to(dtype)

    return _frozen_layer(library, "fp8Linear", restore, x, (weights, scales), bias)


DERIVATIVES: Entries = {
    "groupedMatmul": partial(_grouped, is_linear=False),
    "groupedLinear": partial(_grouped, is_linear=True),
    "groupedOuter": _grouped_outer,
    "int4Linear": _int4_linear,
    "fp8Linear": _fp8_linear,
}
