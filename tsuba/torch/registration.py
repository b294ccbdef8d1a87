"""Registers a function that launches kernels with `torch.library`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from inspect import Signature
from typing import Any, NoReturn

import torch
from torch.autograd import forward_ad

from tsuba.diagnostics import TsubaError
from tsuba.runtime.python.watching import watched
from tsuba.torch.caching import note_call
from tsuba.torch.ordering import note_writer

Function = Callable[..., Any]
UNDECLARED_WRITE = 'Launch on a copy, or give `writes=["{}"]`.'

_registered: dict[str, Any] = {}


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def shares_memory(value: Any, others: Iterable[Any]) -> bool:
    if not isinstance(value, torch.Tensor) or value.layout is not torch.strided:
        return False
    storage = value.untyped_storage()
    return any(tensor.layout is torch.strided and tensor.untyped_storage() is storage for tensor in tensors_in(others))


def unused_name(name: str) -> str:
    """Numbers a name that is taken. PyTorch would silently replace the first operation, even for code that holds it."""
    names = (f"{name}_{count}" if count > 1 else name for count in range(1, len(_registered) + 2))
    return next(candidate for candidate in names if candidate not in _registered)


def register(
    name: str,
    body: Function,
    signature: Signature,
    writes: Collection[str],
    fake: Function | None,
    way: str,
    recorded: Function | None = None,
) -> Any:
    """`way` says what to do about a launch that writes any other argument than those of `writes`.

    `recorded` takes the calls that need a gradient.
    """
    names = list(signature.parameters)

    def run(*arguments: Any, **named: Any) -> Any:
        if forward_ad._current_level >= 0:
            # PyTorch would drop the tangents, and `jvp` would give zeros.
            message = f"`{name}` has no forward-mode derivative."
            raise TsubaError("autograd", f"{message} Use reverse mode, or call it outside `jvp` and `dual_level`.")

        def guard(kernel: str, written: Iterator[tuple[str, Any]]) -> bool:
            for parameter, array in written:
                hit = [key for key, value in zip(names, arguments, strict=False) if shares_memory(array, [value])]
                if hit and not any(key in writes for key in hit):
                    message = (
                        f"Kernel `{kernel}` writes its `{parameter}`, which is the argument `{hit[0]}` of `{name}`."
                    )
                    raise TsubaError("read-only", f"{message} {way.format(hit[0])}")
            return False

        return watched(guard, body, *arguments, **named)

    def without_launches(*arguments: Any, **named: Any) -> Any:
        outputs = watched(lambda *_: True, fake or body, *arguments, **named)
        note_call(f"{name}{signature} overwrites {list(writes)}", [arguments, named], outputs)
        if writes:
            note_writer(name)
        return outputs

    vars(run)["__signature__"] = signature
    try:
        operation = torch.library.custom_op(name, run, mutates_args=list(writes))
    except (ValueError, RuntimeError) as error:
        reason = str(error).removeprefix("infer_schema(func): ").split(" The valid types")[0].split(" Got func")[0]
        raise TsubaError("type-mismatch", f"PyTorch cannot make the operation `{name}{signature}`. {reason}") from None
    operation.register_fake(without_launches)
    _registered[name] = operation
    if recorded or writes:
        on_gradient(name, recorded or partial(_refuse_gradient, name))
    return operation


def on_gradient(name: str, recorded: Function) -> None:
    """Makes a call that needs a gradient go to `recorded`. `torch.compile` traces the operations that this calls."""
    namespace, bare = name.split("::")
    overload = getattr(getattr(torch.ops, namespace), bare).default

    def choose(*arguments: Any, **named: Any) -> Any:
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors_in(arguments)):
            return recorded(*arguments, **named)
        with torch._C._AutoDispatchBelowAutograd():
            return overload(*arguments, **named)

    torch.library.impl(name, ["AutogradCPU", "AutogradCUDA", "AutogradMeta"], choose)


def _refuse_gradient(name: str, *arguments: Any, **named: Any) -> NoReturn:
    """PyTorch would give a wrong gradient through an operation that writes."""
    message = f"`{name}` writes in place and has no backward pass, but got a tensor that requires a gradient."
    way = "Call it under `torch.no_grad()`, or give `tsuba.torch.op` a `backward`."
    raise TsubaError("autograd", f"{message} {way}")
