"""The gradients of attention, whose forward passes keep the log-sum-exp."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from tsuba.diagnostics import TsubaError
from tsuba.torch.derivatives.kinds import Entries, Kept, OwnForward, Recorded


def usual_scale(size: int) -> float:
    """Under `torch.compile` this fixes the size of a head, which the choice of a kernel would do anyway."""
    return 1 / math.sqrt(max(int(size), 1))


def _as_heads(x: Any) -> Any:
    """With one leading dimension, and one for the heads."""
    heads, tokens, size = (1, 1, 1, *x.shape)[-3:]
    return x.reshape(math.prod(x.shape[:-3]), heads, tokens, size)


def _attention(form: str, library: Any, q: Any, k: Any, v: Any, scale: float | None = None) -> Recorded:
    scale, shapes = usual_scale(q.shape[-1]) if scale is None else scale, (q.shape, k.shape, v.shape)
    shape = (*[1] * (max(map(len, shapes)) - q.dim()), *q.shape[:-1], v.shape[-1])
    batches = [(1, 1, 1, *x.shape[:-3])[-3:] for x in (q, k, v)]
    if not batches[0] == batches[1] == batches[2]:
        raise TsubaError("expects", f"`{form}` takes arrays with the same leading sizes, and got {shapes}.")
    q, k, v = map(_as_heads, (q, k, v))
    if math.prod(shape) and k.shape[2] < (q.shape[2] if form == "causalAttention" else 1):
        raise TsubaError("expects", f"`{form}` has {q.shape[2]} queries and {k.shape[2]} keys, so a query sees no key.")
    out, log_sum_exp = getattr(library, f"{form}WithLogSumExp")(q, k, v, scale)

    def backward(gradient: Any, *saved: Any) -> Sequence[Any]:
        scalars = scale, torch.are_deterministic_algorithms_enabled()
        gradients = getattr(library, f"{form}Backward")(*saved, _as_heads(gradient), None, *scalars)
        return [found.reshape(shape) for found, shape in zip(gradients, shapes, strict=True)]

    return out.view(shape), (q, k, v, out, log_sum_exp), backward


def _packed(causal: bool, library: Any, *inputs: Any) -> Recorded:
    arrays, scale = inputs[:5], inputs[5] if len(inputs) > 5 else usual_scale(inputs[0].shape[-1])
    out, log_sum_exp = library.packedAttentionWithLogSumExp(*arrays, scale, causal)

    def backward(gradient: Any, *saved: Any) -> Any:
        deterministic = torch.are_deterministic_algorithms_enabled()
        return library.packedAttentionBackward(*saved, gradient, None, scale, causal, deterministic)

    return out, (*arrays, out, log_sum_exp), backward


def _with_log_sum_exp(form: str, library: Any, output: Any, *inputs: Any) -> Kept:
    arrays = [given for given in inputs if isinstance(given, torch.Tensor)]
    scalars = inputs[len(arrays) :]

    def backward(dout: Any, dlog_sum_exp: Any, *saved: Any) -> Any:
        deterministic = torch.are_deterministic_algorithms_enabled()
        return getattr(library, form)(*saved, dout, dlog_sum_exp, *scalars, deterministic)

    return (*arrays, *output), backward


def refuse_gradient(name: str, others: Sequence[Any]) -> None:
    if any(isinstance(given, torch.Tensor) and given.requires_grad for given in others):
        message = f"`{name}` has gradients only for its queries, keys and values, and another tensor requires one."
        raise TsubaError("autograd", f"{message} Detach that mask, bias or table.")


def _masked(library: Any, output: Any, q: Any, k: Any, v: Any, *others: Any) -> Kept:
    seen, bias, triangular, seed, dropout, scale = others
    refuse_gradient("maskedAttention", others)

    def backward(
        dout: Any, dlog_sum_exp: Any, q: Any, k: Any, v: Any, seen: Any, bias: Any, seed: Any, *output: Any
    ) -> Any:
        masks = {"seen": seen, "bias": bias, "triangular": triangular, "seed": seed, "dropout": dropout}
        deterministic = torch.are_deterministic_algorithms_enabled()
        return library.maskedAttentionBackward(q, k, v, masks, *output, dout, dlog_sum_exp, scale, deterministic)

    return (q, k, v, seen, bias, seed, *output), backward


DERIVATIVES: Entries = {
    "attention": OwnForward(partial(_attention, "attention")),
    "causalAttention": OwnForward(partial(_attention, "causalAttention")),
    "packedAttention": OwnForward(partial(_packed, False)),
    "causalPackedAttention": OwnForward(partial(_packed, True)),
    "attentionWithLogSumExp": partial(_with_log_sum_exp, "attentionBackward"),
    "causalAttentionWithLogSumExp": partial(_with_log_sum_exp, "causalAttentionBackward"),
    "packedAttentionWithLogSumExp": partial(_with_log_sum_exp, "packedAttentionBackward"),
    "maskedAttention": _masked,
}
