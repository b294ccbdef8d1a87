"""Lets a caller see what its thread's launches would write, and keep them from running."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from threading import get_ident
from typing import TYPE_CHECKING, Any, NamedTuple

from tsuba.manifest import Signature

if TYPE_CHECKING:
    from tsuba.runtime.python.interface import Device
    from tsuba.runtime.python.region import Region


class Observed(NamedTuple):
    """What tuning is told of a launch or a routine's call, before it is queued."""

    device: Device
    stream: int
    kernels: list[str]
    written: list[Region]
    choices: list[tuple[str, list[int]]]
    """Each choice by sizes that it reaches, with those sizes."""


Watcher = Callable[[str, Iterator[tuple[str, Any]]], bool]
"""Gets the kernel's name, and each written parameter's name and array. True means that the launch is left out."""

watchers: dict[int, Watcher] = {}
"""By thread. It is usually empty, and then costs a launch only one test."""


def watched(watcher: Watcher, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    thread = get_ident()
    outer = watchers.get(thread)
    watchers[thread] = watcher
    try:
        return function(*arguments, **named)
    finally:
        if outer is None:
            del watchers[thread]
        else:
            watchers[thread] = outer


def is_left_out(kernel: str, variants: Sequence[Signature], arguments: Sequence[Any]) -> bool:
    watcher = watchers.get(get_ident())
    return watcher is not None and watcher(kernel, _written(variants, arguments))


def is_watched() -> bool:
    return get_ident() in watchers


def _written(variants: Sequence[Signature], arguments: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    """Arguments of the wrong form give nothing here: the launch reports them."""
    for variant in variants:
        given = {parameter["name"]: value for parameter, value in zip(variant["parameters"], arguments, strict=False)}
        for argument in variant["arguments"]:
            if argument.get("written"):
                value: Any = given
                for step in argument["path"]:
                    if isinstance(value, tuple | list):
                        value = dict(enumerate(value)).get(int(step)) if str(step).isdecimal() else None
                    elif isinstance(value, Mapping):
                        value = value.get(step)
                yield str(argument["path"][0]), value
