"""The gradients of softmax and the norms."""

from __future__ import annotations

from typing import Any

from tsuba.torch.derivatives.kinds import Entries, Kept


def _softmax(library: Any, y: Any, x: Any) -> Kept:
    return [y], lambda gradient, y: [library.softmaxBackward(y, gradient)]


def _rms_norm(library: Any, out: Any, x: Any, weight: Any, epsilon: float) -> Kept:
    return (x, weight), lambda gradient, x, weight: library.rmsNormBackward(x, weight, gradient, epsilon)


def _layer_norm(library: Any, out: Any, x: Any, weight: Any, bias: Any, epsilon: float) -> Kept:
    return (x, weight), lambda gradient, x, weight: library.layerNormBackward(x, weight, gradient, epsilon)


DERIVATIVES: Entries = {
    "softmax": _softmax,
    "rmsNorm": _rms_norm,
    "layerNorm": _layer_norm,
}
