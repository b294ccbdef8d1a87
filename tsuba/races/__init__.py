"""Proves a kernel free of races, or finds one.

The kernel   places makes addresses integers, with the help of registers. accesses lists them, nesting relates the
             loops, agreement finds what threads agree on, and subject holds what every question shares
Order        groups finds the barriers of warps, and order the accesses that no barrier separates
Proofs       digits and radices need no solver. Otherwise threads, orbits, lemmas and pairs make a question, which smt
             or linear writes for solver. flat_ids restates one that is about bits
  tiles      owners proves that each has one thread, from the accesses that regions joins and without what fits drops
  rings      protocol/ follows mbarriers, named barriers and copies, up to a block's end. visits is for a cluster
             whose blocks have no fixed size
Witnesses    refuter seeks them. launches picks launches, data picks contents, and signals tells what may order a pair
  shared     trials picks the runs for replay/. faults and unwritten ask the solver
  global     exact, guesses and witnesses name threads by formulas. probing and shortening pick among those, and
             confirming replays any that rest on data or signals. twins and overlaps are two common kinds, and
             idle_axes is the one check that has no witness
The rest     prover takes each pair through those steps, and needless asks more. checks, report and verdict give results
"""

from __future__ import annotations

from tsuba.ir import nodes as ir
from tsuba.races.needless import needless_barriers
from tsuba.races.prover import Prover
from tsuba.races.subject import Subject
from tsuba.races.verdict import Races, Stored, Unknown

__all__ = ["Races", "analyse"]


def analyse(kernel: ir.Kernel, *, with_hints: bool = False) -> Races:
    """For a kernel that has passed its other checks. Only `with_hints` does it look for needless barriers."""
    stored = Stored(kernel, with_hints)
    if (races := stored.get()) is None:
        subject = Subject(kernel)
        stored.put(races := _races_of(subject, with_hints))
        subject.solver.save()
    return races


def _races_of(subject: Subject, with_hints: bool) -> Races:
    prover = Prover(subject)
    refuter, doubts = prover.refuter, prover.doubts
    if not refuter.has_found:
        prover.run()
    if error := refuter.error(doubts):
        return Races(error)
    checks = [*refuter.launch_checks(doubts), *prover.launch_checks]
    races = Races(checks=[check for check, _ in checks], causes=[cause for _, cause in checks])
    for earlier, later, reason in doubts[:1]:
        races.unknown = Unknown(earlier.at, later.at, subject.name_of(earlier.root), reason)
    ordered = (sorted(roots, key=subject.places.roots.index) for roots in refuter.assumed_apart)
    races.assumed_apart = [tuple(map(subject.name_of, roots)) for roots in ordered]
    if with_hints and not doubts:
        races.needless = needless_barriers(subject, prover)
    return races
