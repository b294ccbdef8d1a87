"""Finds the calls that PyTorch must see, and hides bare launches from `torch.compile`. It does not import PyTorch."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

from tsuba.runtime.python.arrays import element_of_tensors
from tsuba.runtime.python.watching import is_watched

_HELP = (
    "a launch of a Tsuba kernel cannot be traced. Wrap the kernel, or the function that launches it, in "
    "`tsuba.torch.op`, and call that operation instead"
)
_DEEPEST = 64

Path = tuple[int | str, ...]

_callables: WeakValueDictionary[str, Any] = WeakValueDictionary()
_numbers = count()


def keep_out_of_graphs(*launches: Callable[..., Any]) -> None:
    """Marks functions as `torch.compiler.disable` would mark a wrapper of each.

    A compiled function then breaks its graph at the launch. With `fullgraph=True` it fails with the help above.
    """
    for launch in launches:
        vars(launch).update(_torchdynamo_disable=True, _torchdynamo_disable_msg=_HELP)
        with suppress(KeyError, AttributeError):  # PyTorch is not loaded, or is older than 2.7.
            frames = sys.modules["torch"]._C._dynamo.eval_frame
            skip = frames._FrameAction.SKIP
            frames.set_code_exec_strategy(launch.__code__, frames._FrameExecStrategy(skip, skip))


def is_compiling() -> bool:
    """Whether `torch.compile` is reading the caller's code."""
    return "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def needs_operation(inputs: Iterable[Any], depth: int = 0) -> bool:
    """Whether PyTorch must see a call, because it records gradients or a graph, or its tensors hold no data."""
    if (torch := sys.modules.get("torch")) is None or depth == _DEEPEST:
        return False
    for value in inputs:
        if isinstance(value, torch.Tensor):
            is_stand_in = value.is_meta or value._python_dispatch or torch._is_functional_tensor(value)
            is_stand_in = is_stand_in or torch._C._functorch.is_functorch_wrapped_tensor(value)
            is_recorded = torch._C._len_torch_dispatch_stack() or torch.autograd.forward_ad._current_level >= 0
            is_recorded = is_recorded or (value.requires_grad and torch.is_grad_enabled())
            if is_stand_in or (is_recorded and not is_watched()):  # A watched call is inside an operation already.
                return True
        elif isinstance(value, Mapping | tuple | list) and needs_operation(
            value.values() if isinstance(value, Mapping) else value, depth + 1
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


def token_for(picker: object) -> str:
    """A constant by which compiled code names a routine or overloads. No other ever gets it."""
    token = str(next(_numbers))
    _callables[token] = picker
    return token


def _operation_for(token: str, types: tuple[tuple[bool, Any], ...]) -> tuple[str, tuple[Path, ...]]:
    kinds = tuple((is_given, dtype and element_of_tensors(dtype)) for is_given, dtype in types)
    made = operations().operation_of(_callables[token]._pick(kinds))
    return made.name, made.paths


# As `torch.compiler.assume_constant_result` would: the function is run while tracing, and is not itself traced.
vars(_operation_for)["_dynamo_marked_constant"] = True


# `torch.compile` traces the functions below.


def is_traceable(inputs: Sequence[Any]) -> bool:
    tensor, leaves = sys.modules["torch"].Tensor, _leaves(inputs)
    are_known = all(value is None or isinstance(value, (tensor, int, float)) for value in leaves)
    return are_known and any(isinstance(value, tensor) for value in leaves)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, (dict, tuple, list)):
        return [leaf for part in (value.values() if isinstance(value, dict) else value) for leaf in _leaves(part)]
    return [value]


def traced_call(token: str, inputs: Sequence[Any]) -> Any:
    torch = sys.modules["torch"]
    types = tuple((value is not None, value.dtype if isinstance(value, torch.Tensor) else None) for value in inputs)
    name, paths = _operation_for(token, types)
    if len(_leaves(inputs)) != len(paths):
        raise TypeError(f"`{name}` takes {len(paths)} arguments.")
    arguments = []
    for path in paths:
        value: Any = inputs
        for step in path:
            value = value[step]
        arguments.append(value)
    return getattr(torch.ops.tsuba, name)(*arguments)
