"""A thread's behaviour as a graph of the steps that it takes, with the accesses that lie between them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from tsuba.races.protocol.signals import Step, Use


class Stretch(NamedTuple):
    """All that a thread may do between two steps."""

    uses: frozenset[Use]
    may_end: bool
    exits: tuple[tuple[Step, int], ...]
    """Each step, and the number of the stretch that follows it."""


Graph = tuple[Stretch, ...]
"""A thread starts in the first. The last is for one that is known to have ended."""


def smallest(stretches: Sequence[Stretch]) -> Graph:
    """Joins the stretches from which the same can happen."""
    kinds = _numbered((each.uses, each.may_end, tuple(step for step, _ in each.exits)) for each in stretches)
    while True:
        finer = _numbered(
            (kind, *(kinds[to] for _, to in each.exits)) for kind, each in zip(kinds, stretches, strict=True)
        )
        if finer == kinds:
            break
        kinds = finer
    one_of_each = dict(zip(kinds, stretches, strict=True)).values()
    return tuple(each._replace(exits=tuple((step, kinds[to]) for step, to in each.exits)) for each in one_of_each)


def _numbered(keys: Iterable[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]
