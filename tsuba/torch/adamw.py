"""`tsuba.torch.AdamW`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from tsuba.diagnostics import TsubaError
from tsuba.torch.loading import library_on

_ELEMENTS = {torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}
_MOMENTS = ("exp_avg", "exp_avg_sq")
"""As PyTorch names them, so that either optimiser loads the other's state."""
_MASTER = "master"
_LACKING = ("amsgrad", "maximize", "differentiable")


class AdamW(torch.optim.Optimizer):  # type: ignore[misc]
    """`torch.optim.AdamW`, with its state in `float32`.

    With `master_weights` it keeps a `float32` copy of each parameter of 16 bits, in which small steps can add up.
    `foreach` and `fused` choose among PyTorch's own kernels, and change nothing here.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | torch.Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        *,
        master_weights: bool = True,
        amsgrad: bool = False,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(
            params, {**defaults, "master_weights": master_weights, "amsgrad": amsgrad, "maximize": maximize}
        )
        for group in self.param_groups:
            _settings_of(group)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            group.setdefault("master_weights", self.defaults["master_weights"])

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """PyTorch rounds the state to its parameter's type. These hooks, inside any others, take it as it was saved."""
        saved: list[Mapping[str, Any]] = []

        def note(_: object, given: Mapping[str, Any]) -> None:
            saved.extend(given["state"].get(key, {}) for group in given["param_groups"] for key in group["params"])

        def restore(_: object) -> None:
            weights = (weight for group in self.param_groups for weight in group["params"])
            for weight, state in zip(weights, saved, strict=True):
                for key in state.keys() & {*_MOMENTS, _MASTER}:
                    self.state[weight][key] = _in_float32(state[key].to(weight.device))
                if "step" in state:
                    self.state[weight]["step"] = _count(float(state["step"]))

        with self.register_load_state_dict_pre_hook(note), self.register_load_state_dict_post_hook(restore, True):
            super().load_state_dict(state_dict)

    def step(self, closure: Callable[[], Any] | None = None, *, scale: torch.Tensor | None = None) -> Any:
        """`scale` is a tensor of one element, by which each gradient counts as multiplied."""
        with torch.enable_grad():
            loss = closure() if closure else None
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            message = (
                "A CUDA graph cannot capture a step of `AdamW`, since it would repeat this step's number and rate."
            )
            raise TsubaError("launch-config", message)
        if scale is not None and not (isinstance(scale, torch.Tensor) and scale.numel() == 1):
            raise TsubaError("type-mismatch", "`scale` takes a tensor of one element.")
        # Everything is checked first, so that a step that is refused has changed nothing.
        work = [(group, _settings_of(group), self._due(group)) for group in self.param_groups]
        with torch.no_grad():
            for group, settings, weights in work:
                alike = defaultdict(list)
                for weight in weights:
                    state = self._ready_state(weight, group["master_weights"])
                    alike[weight.device, weight.dtype, int(state["step"])].append(weight)
                for (*_, steps), together in alike.items():
                    self._update(together, scale, settings, steps + 1)
        return loss

    def _due(self, group: Mapping[str, Any]) -> list[Any]:
        weights = [weight for weight in group["params"] if weight.grad is not None]
        for weight in weights:
            gradient, state = weight.grad, self.state.get(weight, {})
            if weight.dtype not in _ELEMENTS or gradient.dtype != weight.dtype or gradient.layout is not torch.strided:
                message = "`AdamW` takes parameters of float32, float16 or bfloat16, with dense gradients of that type"
                got = f"{weight.dtype}, with a gradient of {gradient.dtype} and {gradient.layout}"
                raise TsubaError("type-mismatch", f"{message}, and got {got}.")
            if any(state[key].shape != weight.shape for key in state.keys() & {*_MOMENTS, _MASTER}):
                message = f"The state of a parameter of {tuple(weight.shape)} has another shape."
                raise TsubaError("expects", f"{message} Load the state of the same model, in the same order.")
        return weights

    def _ready_state(self, weight: Any, wants_master: bool) -> dict[str, Any]:
        state: dict[str, Any] = self.state[weight]
        if "step" not in state:
            state |= {key: weight.new_zeros(weight.shape, dtype=torch.float32) for key in _MOMENTS}
            state["step"] = _count(0)
        if not wants_master or weight.dtype is torch.float32:
            state.pop(_MASTER, None)
        elif _MASTER not in state:
            state[_MASTER] = _in_float32(weight)
        return state

    def _update(self, weights: list[Any], scale: Any, settings: list[float], step: int) -> None:
        first, states = weights[0], [self.state[weight] for weight in weights]
        dense, gradients = [weight.contiguous() for weight in weights], [weight.grad.contiguous() for weight in weights]
        moments = ([state[key] for state in states] for key in _MOMENTS)
        masters = [state[_MASTER] for state in states] if _MASTER in states[0] else None
        factor = None if scale is None else scale.to(first.device, torch.float32).reshape(1)
        kernel = library_on(first.device).adamW[_ELEMENTS[first.dtype]]
        kernel.launch_each(dense, gradients, *moments, masters, factor, *settings, step)
        for weight, updated, state in zip(weights, dense, states, strict=True):
            if updated is not weight:
                weight.copy_(updated)
            state["step"].fill_(step)


def _count(steps: float) -> Any:
    return torch.tensor(steps, dtype=torch.float64, device="cpu")


def _in_float32(tensor: Any) -> Any:
    return tensor.detach().to(torch.float32, memory_format=torch.contiguous_format, copy=True)


def _settings_of(group: Mapping[str, Any]) -> list[float]:
    """The kernel's scalars, in its order."""
    if lacking := next((key for key in _LACKING if group.get(key)), None):
        raise TsubaError("type-mismatch", f"`AdamW` has no `{lacking}`. Use `torch.optim.AdamW` for such a group.")
    rate, betas, epsilon, decay = group["lr"], group["betas"], group["eps"], group["weight_decay"]
    if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
        raise TsubaError("out-of-range", f"`betas` takes two numbers from 0 up to, but without, 1, and got {betas}.")
    for key in ("lr", "eps", "weight_decay"):
        if not group[key] >= 0:
            raise TsubaError("out-of-range", f"`{key}` takes a number from 0 up, and got {group[key]}.")
    return [float(value) for value in (rate, *betas, epsilon, decay)]
