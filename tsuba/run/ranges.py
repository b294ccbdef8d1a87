"""Divides the sizes of a choice among its candidates, from their times at some sizes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from tsuba.workspace.tuning import Range

Sizes = tuple[int, ...]
Times = Mapping[Sizes, Mapping[str, float]]
"""The seconds of every candidate, at each point that was measured."""

NOISE = 1.01
"""Times that differ by less than this count as equal."""


def divide(times: Times) -> tuple[tuple[Range, ...], str]:
    """The ranges, of which the first that holds some sizes counts, and the candidate for all other sizes.

    Each point gets a candidate that is within the noise of its best.
    """
    ranges: list[Range] = []
    for found in _leaves(times, sorted(times), (None,) * len(next(iter(times)))):
        while ranges and ranges[-1].value == found.value and _lies_within(ranges[-1], found):
            ranges.pop()
        ranges.append(found)
    return tuple(ranges[:-1]), ranges[-1].value


def _leaves(times: Times, points: Sequence[Sizes], up_to: tuple[int | None, ...]) -> Iterator[Range]:
    """Those of a tree of cuts. The lower side of a cut comes first, so no range needs a lower bound."""
    is_good = [
        value
        for value in times[points[0]]
        if all(times[point][value] <= NOISE * min(times[point].values()) for point in points)
    ]
    if is_good:
        yield Range(up_to, min(is_good, key=lambda value: _cost(times, points, value)))
        return

    def sides(cut: tuple[int, int]) -> list[list[Sizes]]:
        return [[point for point in points if (point[cut[0]] <= cut[1]) == is_lower] for is_lower in (True, False)]

    def cost(cut: tuple[int, int]) -> float:
        return sum(min(_cost(times, side, value) for value in times[side[0]]) for side in sides(cut))

    steps = ((axis, pairwise(sorted({point[axis] for point in points}))) for axis in range(len(up_to)))
    axis, bound = best = min(((axis, _between(*both)) for axis, pairs in steps for both in pairs), key=cost)
    lower, upper = sides(best)
    yield from _leaves(times, lower, (*up_to[:axis], bound, *up_to[axis + 1 :]))
    yield from _leaves(times, upper, up_to)


def _cost(times: Times, points: Sequence[Sizes], value: str) -> float:
    return sum(math.log(times[point][value]) for point in points)


def _between(low: int, high: int) -> int:
    """The last size that is nearer to `low`, by ratio."""
    return math.isqrt(low * high) if low > 0 else low


def _lies_within(inner: Range, outer: Range) -> bool:
    bounds = zip(inner.up_to, outer.up_to, strict=True)
    return all(most is None or (own is not None and own <= most) for own, most in bounds)
