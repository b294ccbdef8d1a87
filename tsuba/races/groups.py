"""Finds the barriers that a whole warp, or a whole group of warps, is certain to reach together."""

from __future__ import annotations

import math
from itertools import combinations_with_replacement

from tsuba.ir import nodes as ir
from tsuba.ir.types import U32
from tsuba.races.accesses import WARP
from tsuba.races.subject import Subject
from tsuba.races.threads import Common, Thread
from tsuba.ranges.loops import head_of
from tsuba.ranges.paths import Path
from tsuba.ranges.polynomials import Poly, number

_MOST_NAMED = 8


def group_barriers(subject: Subject) -> dict[ir.Effect, int]:
    """Each with the number of threads in its group. Groups are consecutive threads, and smaller ones lie in larger."""
    found = {
        effect: WARP
        for effect in subject.effects
        if effect.op == "syncwarp" and getattr(effect.args[0], "value", 0) == U32.max
        if _is_reached_together(subject, effect, WARP)
    }
    named = {effect: _count(subject, effect) for effect in subject.effects if effect.op == "namedBarrierSync"}
    threads = math.prod(subject.kernel.block or (0,))
    if (
        "namedBarrierArrive" not in subject.ops
        and all(count & (count - 1) == 0 or count == threads for count in named.values())
        and all(_is_reached_together(subject, effect, count) for effect, count in named.items())
        and _are_named_by_group(subject, named)
    ):
        found |= named
    return found


def _count(subject: Subject, barrier: ir.Effect) -> int:
    return subject.analysis.value(barrier.args[1]).constant


def _group(thread: Thread, size: int) -> Poly:
    return thread.value(thread.algebra.floor(thread.subject.launch.rank, number(size)))


def _branches(thread: Thread, path: Path) -> Poly:
    return thread.algebra.all(thread.value(step.condition) for step in path.steps() if step.role == "branch")


def _is_reached_together(subject: Subject, barrier: ir.Effect, size: int) -> bool:
    algebra, path = subject.algebra, subject.analysis.path(barrier)
    name = subject.analysis.value(barrier.args[0])
    agreement = subject.in_warp if size == WARP else subject.in_block
    if not name.terms and not agreement.is_divergent(barrier):
        return True
    loops = [head.loop for step in path.steps() if step.round and (head := head_of(step.round))]
    common = Common(subject, frozenset(loops))
    one, other = Thread(common, loops), Thread(common, loops)
    ways_to_part = [
        algebra.all([_branches(one, way), algebra.negation(_branches(other, way))])
        for way in (path, *(loop.again for loop in loops if loop.again))
    ]
    is_same_name = algebra.is_zero(one.value(name) - other.value(name))
    ways_to_part.append(algebra.all([_branches(one, path), algebra.negation(is_same_name)]))
    are_together = algebra.is_zero(_group(one, size) - _group(other, size))
    return subject.solver.rules_out([algebra.any(ways_to_part), are_together, *one.facts, *other.facts])


def _are_named_by_group(subject: Subject, named: dict[ir.Effect, int]) -> bool:
    """Whether threads that use one name are always of one group."""
    analysis, algebra = subject.analysis, subject.algebra
    uses = list({(analysis.value(each.args[0]), analysis.path(each), size): None for each, size in named.items()})
    for both in combinations_with_replacement(uses[:_MOST_NAMED], 2):
        threads = [Thread(Common(subject, None), ()) for _ in both]
        names = [thread.value(name) for thread, (name, _, _) in zip(threads, both, strict=True)]
        groups = [_group(thread, size) for thread, (_, _, size) in zip(threads, both, strict=True)]
        conditions = [_branches(thread, path) for thread, (_, path, _) in zip(threads, both, strict=True)]
        if both[0][2] == both[1][2]:
            conditions.append(algebra.negation(algebra.is_zero(groups[0] - groups[1])))
        if not subject.solver.rules_out([*conditions, algebra.is_zero(names[0] - names[1])]):
            return False
    return len(uses) <= _MOST_NAMED
