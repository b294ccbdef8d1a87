"""Cross-entropy and dropout, called as PyTorch's own are."""

from __future__ import annotations

from typing import Any

import torch

from tsuba.diagnostics import TsubaError
from tsuba.torch.loading import library_on

__all__ = ["cross_entropy", "dropout"]

_PREPARED = "tsuba_prepared_gradient"


def cross_entropy(
    logits: torch.Tensor,
    labels: torch.Tensor,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    classes: int | None = None,
    scale: float = 1.0,
) -> torch.Tensor:
    """The loss in `float32`, times `scale`. The classes are the first `classes` along the last dimension."""
    if reduction not in ("mean", "sum", "none"):
        raise TsubaError("type-mismatch", f'`reduction` takes "mean", "sum" or "none", and got {reduction!r}.')
    if logits.dim() == 0 or logits.shape[:-1] != labels.shape:
        shapes = f"{tuple(logits.shape)} and {tuple(labels.shape)}"
        raise TsubaError("expects", f"`logits` has the shape of `labels` and then the classes, and they are {shapes}.")
    columns = logits.shape[-1]
    if classes is not None and not 0 <= classes <= columns:
        raise TsubaError("out-of-range", f"`classes` is {classes}, and the logits have {columns} columns.")
    prepares = reduction != "none" and logits.requires_grad and torch.is_grad_enabled()
    rows, classes = logits.reshape(labels.numel(), columns), columns if classes is None else classes
    loss: torch.Tensor = _loss(rows, labels.reshape(-1), ignore_index, classes, reduction, scale, prepares)[0]
    return loss.reshape(labels.shape) if reduction == "none" else loss


def _with_gradient(logits: Any, labels: Any, weights: Any, ignored: int, classes: int) -> tuple[Any, Any]:
    losses, gradient = logits.new_empty(len(labels), dtype=torch.float32), logits.new_empty(logits.shape)
    gradient[:, classes:].zero_()
    arrays = logits[:, :classes], labels, weights.expand(len(labels)), losses, gradient[:, :classes]
    library_on(logits.device).crossEntropyWithGradient.launch(*arrays, ignored)
    return losses, gradient


# The forward pass prepares the gradient for an upstream gradient of 1. As a saved tensor, that could not be changed or
# given away without a copy. So it travels beside `weight`, unknown to PyTorch, and the first backward pass takes it.
# One that finds none computes the same bits anew. PyTorch's own graphs cannot hold memory that is unknown to them.
_OWN_MEMORY = (torch.Tag.cudagraph_unsafe,)


def _find_loss(
    logits: torch.Tensor, labels: torch.Tensor, ignored: int, classes: int, reduction: str, scale: float, prepares: bool
) -> tuple[torch.Tensor, torch.Tensor]:
    """The loss, and the weight that each token has in it."""
    weight = logits.new_full([1], scale, dtype=torch.float32)
    if reduction == "mean":
        weight /= (labels != ignored).sum()
    if prepares:
        losses, gradient = _with_gradient(logits, labels, weight, ignored, classes)
        setattr(weight.untyped_storage(), _PREPARED, gradient)
    else:
        losses = library_on(logits.device).crossEntropy(logits.detach()[:, :classes], labels, ignored)
    return losses * weight if reduction == "none" else losses.sum() * weight[0], weight


def _find_gradient(
    upstream: torch.Tensor, logits: torch.Tensor, labels: torch.Tensor, weight: torch.Tensor, ignored: int, classes: int
) -> torch.Tensor:
    gradient: torch.Tensor | None = vars(weight.untyped_storage()).pop(_PREPARED, None)
    if gradient is None:
        return _with_gradient(logits, labels, weight * upstream, ignored, classes)[1]
    arrays = logits[:, :classes], labels, weight.expand(len(labels)), upstream.reshape(1), gradient[:, :classes]
    library_on(logits.device).crossEntropyRescale.launch(*arrays, ignored)
    return gradient


def _fake_loss(logits: Any, labels: Any, ignored: int, classes: int, reduction: str, *_: object) -> tuple[Any, Any]:
    loss = logits.new_empty(labels.shape if reduction == "none" else (), dtype=torch.float32)
    return loss, loss.new_empty(1)


def _keep_for_loss(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:2], output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.scalars = inputs[2:4]


def _through_loss(ctx: Any, upstream: Any, _: Any) -> tuple[Any, ...]:
    return None if upstream is None else _loss_backward(upstream, *ctx.saved_tensors, *ctx.scalars), *[None] * 6


_loss = torch.library.custom_op("tsuba::cross_entropy", _find_loss, mutates_args=(), tags=_OWN_MEMORY)
_loss_backward = torch.library.custom_op("tsuba::cross_entropy_back", _find_gradient, mutates_args=(), tags=_OWN_MEMORY)
_loss.register_fake(_fake_loss)
_loss_backward.register_fake(lambda upstream, logits, *_: logits.new_empty(logits.shape))
_loss.register_autograd(_through_loss, setup_context=_keep_for_loss)


def dropout(x: torch.Tensor, p: float = 0.5, training: bool = True) -> torch.Tensor:
    """Each call draws its seed from PyTorch's generator, on the device."""
    if not 0 <= p <= 1:
        raise TsubaError("out-of-range", f"`p` is a probability, from 0 to 1, and got {p}.")
    if not training or p == 0:
        return x
    seed = torch.randint(2**63 - 1, [1], device=x.device)
    return _masked(x, seed, p)


def _apply_mask(x: torch.Tensor, seed: torch.Tensor, p: float) -> torch.Tensor:
    out = x.new_empty(x.shape)
    library_on(x.device).dropout.launch(x, seed, out, p)
    return out


def _keep_for_mask(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.p = inputs[2]


_masked = torch.library.custom_op("tsuba::seeded_dropout", _apply_mask, mutates_args=())
_masked.register_fake(lambda x, *_: x.new_empty(x.shape))
_masked.register_autograd(
    lambda ctx, gradient: (_masked(gradient, *ctx.saved_tensors, ctx.p), None, None), setup_context=_keep_for_mask
)
