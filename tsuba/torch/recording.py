"""Nodes of autograd's graph, whose backward passes are functions of the gradients and of some saved tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tsuba.diagnostics import TsubaError
from tsuba.torch.derivatives.kinds import Recorded
from tsuba.torch.registration import Function


class OverwrittenError(TsubaError, RuntimeError):
    """It is also of the class that PyTorch raises for this."""


def replay(name: str, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
    """Calls `ctx.gradients_of`, and gives the gradients that autograd asks for."""
    try:
        saved = ctx.saved_tensors
    except RuntimeError as error:
        if "modified by an inplace operation" not in str(error):
            raise
        message = f"A tensor that `{name}` saved for its backward pass was then modified by an inplace operation."
        raise OverwrittenError("autograd", f"{message} Write to a copy of it instead.") from error
    found = [*ctx.gradients_of(*gradients, *saved), *[None] * len(ctx.needs_input_grad)]
    return tuple(gradient if needed else None for gradient, needed in zip(found, ctx.needs_input_grad, strict=False))


def recorder(name: str, record: Callable[..., Recorded], written: Sequence[int] = ()) -> Function:
    """Calls `record` as one node. Its outputs must end with the inputs at `written`, which it changes in place."""

    def forward(ctx: Any, *inputs: Any) -> Any:
        output, tensors, ctx.gradients_of = record(*inputs)
        ctx.mark_dirty(*(inputs[at] for at in written))
        ctx.save_for_backward(*tensors)
        return output

    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        if torch.is_grad_enabled():  # What was saved has no history, so a second derivative would lack terms.
            raise TsubaError("autograd", f"`{name}` has no second derivative. Leave out `create_graph=True`.")
        return replay(name, ctx, *gradients)

    passes = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(name.rpartition("::")[2], (torch.autograd.Function,), passes)
    return function.apply  # type: ignore[no-any-return]
