"""Finds the barriers without which a kernel would still be free of races."""

from __future__ import annotations

from contextlib import suppress

from tsuba.diagnostics import Position
from tsuba.ir import nodes as ir
from tsuba.races.accesses import is_far_signal, is_signal
from tsuba.races.order import TooManyWaysError
from tsuba.races.pairs import Pair
from tsuba.races.prover import Prover
from tsuba.races.subject import Subject

_MOST_BARRIERS = 16


def needless_barriers(subject: Subject, prover: Prover) -> list[Position]:
    """For a kernel that is proved. All of them can go at once. One in a helper may be needed by another caller."""
    if any(is_signal(effect) or is_far_signal(effect) or effect.op == "console.log" for effect in subject.effects):
        return []
    copies: dict[object, list[ir.Effect]] = {}
    for effect in subject.effects:
        if effect.op == "syncthreads" and not any(True for _ in effect.at.callers()):
            copies.setdefault(effect.at.span, []).append(effect)
    kept, found = prover.barriers, []
    for barriers in list(copies.values())[:_MOST_BARRIERS]:
        with suppress(TooManyWaysError):
            if all(_is_harmless(prover, pair) for pair in prover.pairs_in_a_block(kept.difference(barriers))):
                kept = kept.difference(barriers)
                found.append(barriers[0].at)
    return found


def _is_harmless(prover: Prover, pair: Pair) -> bool:
    """A barrier between atomics decides what they see, and one between two arrays lets them be one buffer."""
    earlier, later = pair.earlier, pair.later
    was_met = earlier.epoch == later.epoch and not pair.way.frame and set(earlier.loops).isdisjoint(later.loops)
    if was_met or not (earlier.kind.writes or later.kind.writes):
        return True
    if earlier.root is not later.root:
        return earlier.is_shared or later.is_shared
    return prover.is_proved(pair, prover.single_axes(pair))
