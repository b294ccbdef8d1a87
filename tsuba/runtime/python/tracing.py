"""Finds the calls that PyTorch must see, and hides bare launches from `torch.compile`. It does not import PyTorch."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

_HELP = (
    "a launch of a Tsuba kernel cannot be traced. Wrap the kernel, or the function that launches it, in "
    "`tsuba.torch.op`, and call that operation instead"
)


def keep_out_of_graphs(launch: Callable[..., Any]) -> None:
    """Marks the function as `torch.compiler.disable` would mark a wrapper of it.

    A compiled function then breaks its graph at the launch. With `fullgraph=True` it fails with the help above.
    """
    vars(launch).update(_torchdynamo_disable=True, _torchdynamo_disable_msg=_HELP)
    with suppress(KeyError, AttributeError):  # PyTorch is not loaded, or is older than 2.7.
        frames = sys.modules["torch"]._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(launch.__code__, frames._FrameExecStrategy(skip, skip))


def is_compiling() -> bool:
    """Whether `torch.compile` is reading the caller's code."""
    return "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def needs_operation(inputs: Iterable[Any]) -> bool:
    """Whether PyTorch must see a call, because it records gradients or a graph, or its tensors hold no data."""
    if (torch := sys.modules.get("torch")) is None:
        return False
    for value in inputs:
        if isinstance(value, torch.Tensor):
            is_stand_in = value.is_meta or value._python_dispatch or torch._is_functional_tensor(value)
            is_stand_in = is_stand_in or torch._C._functorch.is_functorch_wrapped_tensor(value)
            is_recorded = torch._C._len_torch_dispatch_stack() or torch.autograd.forward_ad._current_level >= 0
            if is_stand_in or is_recorded or (value.requires_grad and torch.is_grad_enabled()):
                return True
        elif isinstance(value, Mapping | tuple | list) and needs_operation(
            value.values() if isinstance(value, Mapping) else value
        ):
            return True
    return False


def is_plain_source(tensors: Sequence[str], name: Callable[[object], str]) -> str:
    """The opposite of `needs_operation`, as an expression about plain tensors that have data."""
    torch = sys.modules["torch"]
    wants_gradient = " or ".join(f"{tensor}.requires_grad" for tensor in tensors)
    return (
        f"not ({name(torch.is_grad_enabled)}() and ({wants_gradient}) or {name(torch._C._len_torch_dispatch_stack)}()) "
        f"and {name(torch.autograd.forward_ad)}._current_level < 0"
    )


def operations() -> Any:
    """The module that makes operations of routines. It is part of the PyTorch extra, so it is loaded only now."""
    return import_module("tsuba.torch.routines")
