"""Proves a kernel free of races, or finds one.

The kernel   places makes addresses integers, with the help of registers. accesses lists them, nesting relates the
             loops, agreement finds what threads agree on, and subject holds what every question shares
Order        groups finds the barriers of warps, and order the accesses that no barrier separates
Proofs       digits and radices need no solver. Otherwise threads, orbits, lemmas and pairs make a question, which smt
             or linear writes for solver. flat_ids restates one that is about bits
  wraps      wraps takes annotated indices for their true values, where magnitudes shows them to fit
  tiles      owners proves that each has one thread, from the accesses that regions joins and without what fits drops
  rings      protocol/ follows mbarriers, named barriers and copies, up to a block's end. visits is for a cluster
             whose blocks have no fixed size
Witnesses    refuter seeks them. launches picks launches, data picks contents, and signals tells what may order a pair
  shared     trials picks the runs for replay/. faults and unwritten ask the solver
  global     exact, guesses and witnesses name threads by formulas. probing and shortening pick among those, and
             confirming replays any that rest on data or signals. twins and overlaps are two common kinds, and
             the checks of idle_axes and wraps have no witness
The rest     prover takes each pair through those steps, tiles spares it some, and needless asks more. checks, report
             and verdict give results
"""

from __future__ import annotations

from tsuba.ir import nodes as ir
from tsuba.manifest import LaunchCheck
from tsuba.races.needless import needless_barriers
from tsuba.races.prover import Prover
from tsuba.races.subject import Subject
from tsuba.races.tiles import is_all_tiles
from tsuba.races.verdict import Races, Stored, Unknown
from tsuba.races.wraps import unwrapped, wrapping_steps

__all__ = ["Races", "analyse"]

_FEW_FAMILIES, _SHARE_FOR_WRAPS = 32, 0.25


def analyse(kernel: ir.Kernel, *, with_hints: bool = False, trusts_tiles: bool = False) -> Races:
    """For a kernel that has passed its other checks. Only `with_hints` does it look for needless barriers.

    With `trusts_tiles`, it leaves out the shared memory of a kernel that is all tiles, which is most of the work.
    """
    only_global = trusts_tiles and is_all_tiles(kernel)
    with_hints = with_hints and not only_global
    stored = Stored(kernel, (with_hints, only_global))
    if (races := stored.get()) is None:
        subject, prover, limits = _best_attempt(kernel, only_global)
        stored.put(races := _races_of(subject, prover, limits, with_hints))
        subject.solver.save()
    return races


def _best_attempt(kernel: ir.Kernel, only_global: bool) -> tuple[Subject, Prover, list[tuple[LaunchCheck, str]]]:
    """A proof that allows for wraps refuses the fewest launches. But for a small kernel it comes quickly or never."""
    prover = Prover(subject := Subject(kernel), only_global)
    steps = wrapping_steps(subject)
    if is_brief := bool(steps) and len(subject.accesses.families) <= _FEW_FAMILIES:
        with subject.solver.briefly(_SHARE_FOR_WRAPS):
            prover.run(most_doubts=1)
    else:
        prover.run()
    if not prover.doubts or prover.refuter.has_found:
        return subject, prover, []
    if plain := unwrapped(kernel, steps):
        (second := Prover(plain.subject, only_global)).run(most_doubts=1)
        if not (second.doubts or second.refuter.has_found):
            return plain.subject, second, plain.checks
    if is_brief:
        (prover := Prover(subject := Subject(kernel), only_global)).run()
    return subject, prover, []


def _races_of(subject: Subject, prover: Prover, limits: list[tuple[LaunchCheck, str]], with_hints: bool) -> Races:
    refuter, doubts = prover.refuter, prover.doubts
    if error := refuter.error(doubts, only_global=prover.only_global):
        return Races(error)
    checks = [*limits, *refuter.launch_checks(doubts), *prover.launch_checks]
    races = Races(checks=[check for check, _ in checks], causes=[cause for _, cause in checks])
    for earlier, later, reason in doubts[:1]:
        races.unknown = Unknown(earlier.at, later.at, subject.name_of(earlier.root), reason)
    ordered = (sorted(roots, key=subject.places.roots.index) for roots in refuter.assumed_apart)
    races.assumed_apart = [tuple(map(subject.name_of, roots)) for roots in ordered]
    if with_hints and not doubts:
        races.needless = needless_barriers(subject, prover)
    return races
