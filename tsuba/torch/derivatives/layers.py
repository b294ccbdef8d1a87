"""The gradients of the rest of a layer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from tsuba.diagnostics import TsubaError
from tsuba.torch.derivatives.kinds import Entries, Kept


def _cross_entropy(library: Any, losses: Any, logits: Any, labels: Any, ignored: int) -> Kept:
    def backward(gradient: Any, logits: Any, labels: Any) -> Sequence[Any]:
        return [library.crossEntropyWithGradient(logits, labels, gradient, ignored)[1]]

    return (logits, labels), backward


def _residual_norm(form: str, library: Any, output: Any, x: Any, residual: Any, weight: Any, *rest: Any) -> Kept:
    epsilon = rest[-1]

    def backward(dsummed: Any, dy: Any, summed: Any, weight: Any) -> Sequence[Any]:
        dx, *others = getattr(library, form)(summed, weight, dy, dsummed, epsilon)
        return dx, dx, *others

    return (output[0], weight), backward


def _gelu(form: str, library: Any, out: Any, x: Any) -> Kept:
    return [x], lambda gradient, x: [getattr(library, form)(x, gradient)]


def _swiglu(library: Any, out: Any, gate: Any, up: Any) -> Kept:
    return (gate, up), lambda gradient, gate, up: library.swigluBackward(gate, up, gradient)


def _rotary(form: str, library: Any, out: Any, x: Any, cos: Any, sin: Any, positions: Any, interleaved: bool) -> Kept:
    if cos.requires_grad or sin.requires_grad:
        raise TsubaError("autograd", "Rotary embeddings have no gradient for `cos` and `sin`. Detach them.")
    return (cos, sin, positions), lambda gradient, *tables: [getattr(library, form)(gradient, *tables, interleaved)]


def _embedding(library: Any, out: Any, table: Any, indices: Any) -> Kept:
    rows = table.shape[0]
    return [indices], lambda gradient, indices: [library.embeddingBackward(gradient, indices, rows)]


def _dropout(library: Any, out: Any, x: Any, seed: Any, probability: float) -> Kept:
    return [seed], lambda gradient, seed: [library.dropout(gradient, seed, probability)]


DERIVATIVES: Entries = {
    "crossEntropy": _cross_entropy,
    "residualRmsNorm": partial(_residual_norm, "residualRmsNormBackward"),
    "residualLayerNorm": partial(_residual_norm, "residualLayerNormBackward"),
    "exactGelu": partial(_gelu, "exactGeluBackward"),
    "tanhGelu": partial(_gelu, "tanhGeluBackward"),
    "swiglu": _swiglu,
    "rotary": partial(_rotary, "rotaryBackward"),
    "rotaryBackward": partial(_rotary, "rotary"),
    "embedding": _embedding,
    "dropout": _dropout,
}
