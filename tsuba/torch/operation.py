"""`tsuba.torch.op`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import partial
from hashlib import sha256
from types import CodeType
from typing import Any

from tsuba.diagnostics import TsubaError
from tsuba.runtime.python.kernel import Kernel
from tsuba.runtime.python.kernels import Overloads
from tsuba.runtime.python.routine import Routine
from tsuba.torch import gradients, signatures
from tsuba.torch.registration import UNDECLARED_WRITE, Function, register, unused_name
from tsuba.torch.routines import operation_of

_NAME = re.compile(r"[A-Za-z_]\w*::[A-Za-z_]\w*", re.ASCII)


def op(
    forward: Kernel | Routine | Function | None = None,
    *,
    fake: Function | None = None,
    backward: Function | None = None,
    name: str | None = None,
    writes: str | Iterable[str] | None = None,
    saves: str | Iterable[str] = (),
    grid: object = None,
    block: object = None,
) -> Any:
    """A PyTorch custom operation, from a kernel, a routine or a function that launches them. It is a decorator too.

    `backward` takes the gradients of the outputs and of the arguments that are written. Then it takes, by name, any of
    the other parameters, `output`, `new_x` for a written `x`, and `saves`, which names the last tensors that `forward`
    returns. `fake` makes empty results, where `forward` cannot run without data. `grid` and `block` go with a kernel.
    """
    if forward is None:
        return partial(op, fake=fake, backward=backward, name=name, writes=writes, saves=saves, grid=grid, block=block)
    if isinstance(forward, Overloads):
        message = "Overloads take several kinds of arguments, and an operation takes one."
        raise TsubaError("type-mismatch", f"{message} Give one of their members, or a function that calls them.")
    if isinstance(forward, Kernel | Routine) and writes is not None:
        raise TsubaError("type-mismatch", "`writes` goes with a function. A kernel's manifest says what it writes.")
    if not isinstance(forward, Kernel) and (grid is not None or block is not None):
        raise TsubaError("type-mismatch", "`grid` and `block` go with a kernel. A function gives them to its launches.")
    saved = [saves] if isinstance(saves, str) else list(saves)
    if saved and backward is None:
        raise TsubaError("type-mismatch", "`saves` goes with a `backward`, which gets those tensors.")
    if isinstance(forward, Kernel):
        described, own_name = signatures.of_kernel(forward, grid, block), forward.name
    elif isinstance(forward, Routine):
        described, own_name = signatures.of_routine(forward)[0], forward.name
        if (fake, backward, name) == (None, None, None) and described.signature.return_annotation:
            return operation_of(forward).operation
    else:
        named = [writes] if isinstance(writes, str) else None if writes is None else list(writes)
        # What is written decides which gradients `backward` gets, so that is never guessed.
        described = signatures.of_function(forward, [] if backward and named is None else named)
        own_name = getattr(forward, "__name__", "op")
    if fake is not None and not callable(fake):
        raise TsubaError("type-mismatch", f"`fake` takes a function, and got {type(fake).__name__}.")
    if name is None:
        name = f"{signatures.identifier(own_name)}_{_digest(described, fake, backward)}"
    full_name = name if not isinstance(name, str) or "::" in name else f"tsuba::{name}"
    if not isinstance(full_name, str) or not _NAME.fullmatch(full_name):
        raise TsubaError("type-mismatch", f"`name` takes an identifier or `namespace::name`, and got {name!r}.")
    full_name = unused_name(full_name)
    if backward is not None:
        return gradients.register_with_backward(full_name, described, fake, backward, saved)
    return register(full_name, *described, fake, UNDECLARED_WRITE)


def _digest(described: signatures.Described, *others: Function | None) -> str:
    """Tells apart functions that have one name. Exported programs refer to it, so its recipe must not change."""
    codes = [getattr(function, "__code__", None) for function in (described.body, *others)]
    return sha256(repr((described.signature, described.writes, [*map(_essence, codes)])).encode()).hexdigest()[:6]


def _essence(code: object) -> object:
    if isinstance(code, CodeType):
        return code.co_code, code.co_names, code.co_varnames, [*map(_essence, code.co_consts)]
    return sorted(map(repr, code)) if isinstance(code, frozenset) else code
