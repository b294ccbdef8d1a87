"""A kernel's launch on lists of arrays. Each item is checked as a launch of its own, and then all start together."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tsuba.diagnostics import TsubaError
from tsuba.runtime.python.interface import Launch
from tsuba.runtime.python.plan import Group, Plan, Reading

Span = tuple[int, int, int, int]
"""An array's lowest address and the one after its highest, its item, and its position among the arguments."""
Packer = Callable[..., Launch | None]
"""From an item's arguments and number, `grid`, `block`, the stream's handle, and lists for its spans and for the
tensors that it writes. It gives None for an item that needs the general path."""

_IDLE_BLOCKS = 4096
"""About this many blocks can start and end in the time that another launch takes."""


def items_of(plan: Plan, arguments: Sequence[Any]) -> list[tuple[Any, ...]]:
    """A list gives each item its own value, and all items share any other argument. A tuple is never taken for one."""
    nodes = plan.nodes_for(arguments, ())
    lists = {
        at: value
        for at, (node, value) in enumerate(zip(nodes, arguments, strict=True))
        if isinstance(value, list | tuple) and not (isinstance(node, Group) and node.names is None)
    }
    if len(counts := {len(value) for value in lists.values()}) != 1:
        got = ", ".join(f"{len(value)} in `{list(plan.named())[at]}`" for at, value in lists.items()) or "none"
        message = f"`launch_each` of {plan.whose} takes one or more lists of the same length, and got {got}."
        raise TsubaError("launch-config", f"{message} Give an iterator to `list` first." if not lists else message)
    (count,) = counts
    return list(zip(*(lists.get(at, [value] * count) for at, value in enumerate(arguments)), strict=True))


def spans_of(read: Reading, item: int) -> list[Span]:
    return [(*region.extent, item, position) for position, region in read.regions.items()]


def require_apart(plan: Plan, spans: list[Span]) -> None:
    """Items run side by side, so none may write what another uses."""
    arguments = plan.variant["arguments"]
    writes = [bool(argument.get("written")) for argument in arguments]
    readers: list[Span] = []
    writers: list[Span] = []
    reach = 0
    for span in sorted(spans):
        start, end, item, position = span
        if start == end:
            continue
        if start >= reach:
            readers, writers = [], []
        for _, other_end, other, its_position in readers + writers if writes[position] else writers:
            if other_end > start and other != item:
                one, two = (arguments[at]["path"][0] for at in (position, its_position))
                message = f"`{one}` of item {item} overlaps `{two}` of item {other}, and {plan.whose} writes there."
                raise TsubaError("aliasing", f"{message} Give each item memory of its own.")
        (writers if writes[position] else readers).append(span)
        reach = max(reach, end)


class Batch(NamedTuple):
    launches: list[Launch]
    grid: tuple[int, int, int]
    """Each launch has a layer of it, in which the blocks that it does not need end at once."""


def batches_of(launches: Sequence[Launch], most: int) -> Iterator[Batch]:
    """Puts launches of about one size together. Each has the same block, and one layer of blocks."""
    held: list[Launch] = []
    width = height = used = 0
    for launch in sorted(launches, key=lambda launch: -math.prod(launch.grid)):
        x, y, _ = launch.grid
        idle = max(width, x) * max(height, y) * (len(held) + 1) - used - x * y
        if len(held) == most or idle > _IDLE_BLOCKS + used // 4:
            yield Batch(held, (width, height, len(held)))
            held, width, height, used = [], 0, 0, 0
        held.append(launch)
        width, height, used = max(width, x), max(height, y), used + x * y
    if held:
        yield Batch(held, (width, height, len(held)))
