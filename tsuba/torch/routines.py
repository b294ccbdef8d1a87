"""The operation that a call of a routine becomes, when PyTorch must see it."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from functools import cache, partial, reduce
from operator import getitem
from typing import Any, NamedTuple

import torch

from tsuba.diagnostics import TsubaError
from tsuba.runtime.python.elements import LONG_NAMES
from tsuba.runtime.python.plan import Group, Node, Reading, Scalar, View, members_of
from tsuba.runtime.python.routine import Routine
from tsuba.runtime.python.tracing import Path
from tsuba.torch import signatures
from tsuba.torch.derivatives import DERIVATIVES
from tsuba.torch.derivatives.kinds import Derivative, Kept, OwnForward
from tsuba.torch.recording import recorder, replay
from tsuba.torch.registration import Function, on_gradient, register, tensors_in, unused_name

_ALIGNED_ADDRESS = 256
_FOR_SYMBOLS: dict[str, object] = {
    "floor": lambda value: value if isinstance(value, torch.SymInt) else math.floor(value),
    "float": torch.sym_float,
    "min": torch.sym_min,
    "max": torch.sym_max,
}
"""Python's own would fix a size that `torch.compile` keeps open."""


class Made(NamedTuple):
    operation: Any
    name: str
    """In `torch.ops.tsuba`."""
    paths: tuple[Path, ...]
    """Where each of its arguments is among those of a call."""


_made: dict[Routine, Made] = {}
_lock = threading.RLock()


def call(routine: Routine, inputs: Sequence[Any], stream: object) -> Any:
    if stream is not None:
        message = f"PyTorch records this call of routine `{routine.name}`, so it runs on PyTorch's current stream."
        raise TsubaError("autograd", f"{message} Use `torch.cuda.stream` in place of `stream=`.")
    stand_ins(routine, inputs)  # PyTorch's own words for a wrong argument would name no parameter.
    made = operation_of(routine)
    return made.operation(*[reduce(getitem, path, inputs) for path in made.paths])


def operation_of(routine: Routine) -> Made:
    with _lock:
        if routine not in _made:
            described, flat = signatures.of_routine(routine)
            name = unused_name(f"tsuba::{signatures.identifier(routine.name)}")
            operation = register(name, *described, partial(fake_results, routine, flat), "Pass separate memory.")
            if not described.writes:
                _attach_gradient(routine, operation, name)
            _made[routine] = Made(operation, name.partition("::")[2], tuple(flat.paths))
        return _made[routine]


# Results without data


def fake_results(routine: Routine, flat: signatures.Flat, *given: Any) -> Any:
    plan, device = routine._plan_on(routine.device), next(tensors_in(given)).device
    shapes = plan.shapes(stand_ins(routine, flat.nested(given)), _FOR_SYMBOLS)
    types = (getattr(torch, LONG_NAMES[str(plan.variant["arguments"][at]["type"])]) for at in sorted(plan.results))
    results = [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in zip(shapes, types, strict=True)]
    return results[0] if len(results) == 1 else tuple(results)


def stand_ins(routine: Routine, inputs: Sequence[Any]) -> Reading:
    """The facts of a call, from tensors whose sizes may be symbols."""
    plan = routine._plan_on(routine.device)
    read = Reading(len(plan.variant["arguments"]), routine.device, 0)
    for node, value in zip(plan.nodes_for(inputs, plan.results), inputs, strict=True):
        _take(read, node, value)
    return read


def _take(read: Reading, node: Node, value: Any) -> None:
    if isinstance(node, Group):
        for part, item in zip(node.parts, members_of(node, value), strict=True):
            _take(read, part, item)
    elif isinstance(node, Scalar) and isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        read.values[node.position] = value
    elif isinstance(node, Scalar) or value is None:
        read.take(node, value)
    elif not isinstance(value, torch.Tensor):
        message = f"{node.label} got a {type(value).__name__}, and a call that PyTorch records takes only tensors."
        raise TsubaError("type-mismatch", message)
    else:
        pointer = node.data if isinstance(node, View) else node
        inner = math.prod(pointer.inner)
        read.values[pointer.position], read.lengths[pointer.position] = _ALIGNED_ADDRESS, value.numel() // inner
        if isinstance(node, View):
            rank = value.dim() - len(pointer.inner)
            if rank > len(node.shape) or rank < len(node.shape) * (not node.is_padded):
                raise node.wrong_shape(tuple(value.shape))
            if node.is_padded:
                read.ranks[pointer.position] = rank
            lacking = len(node.shape) - rank
            sizes = [*[1] * lacking, *value.shape[:rank], *[0] * lacking, *(each // inner for each in value.stride())]
            for leaf, size in zip(node.shape + node.strides, sizes, strict=False):
                read.values[leaf.position] = size


# Gradients


def _attach_gradient(routine: Routine, operation: Any, name: str) -> None:
    library, key = next((export for export in routine._exports if export[1] in DERIVATIVES), (None, ""))
    entry = DERIVATIVES.get(key)
    if isinstance(entry, OwnForward):
        on_gradient(name, recorder(key, partial(entry.record, library)))
    else:
        derivative = partial(entry, library) if entry else _lacking(routine)
        operation.register_autograd(partial(replay, key or routine.name), setup_context=partial(_keep, derivative))


def _keep(derivative: Derivative, ctx: Any, inputs: Any, output: Any) -> None:
    tensors, ctx.gradients_of = derivative(output, *inputs)
    ctx.save_for_backward(*tensors)


def _lacking(routine: Routine) -> Derivative:
    """The error comes when the backward pass runs. `torch.compile` traces that pass even if it never does."""
    name, refuse = routine._exports[0][1] if routine._exports else routine.name, _refusal()

    def derivative(output: Any, *inputs: Any) -> Kept:
        kinds = [(each.shape, each.dtype) if getattr(each, "requires_grad", False) else None for each in inputs]
        return (), lambda gradient, *_: [kind and refuse(gradient, *kind, name) for kind in kinds]

    return derivative


@cache
def _refusal() -> Function:
    def refuse(gradient: torch.Tensor, shape: Sequence[int], dtype: torch.dtype, name: str) -> torch.Tensor:
        way = "Give it one with `tsuba.torch.op(..., backward=...)`, or detach its inputs."
        raise TsubaError("autograd", f"`{name}` has no backward pass, and a gradient is needed through it. {way}")

    operation: Any = torch.library.custom_op("tsuba::missing_gradient", refuse, mutates_args=())
    operation.register_fake(lambda gradient, shape, dtype, name: gradient.new_empty(shape, dtype=dtype))
    return operation  # type: ignore[no-any-return]
