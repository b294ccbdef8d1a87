"""Proves a kernel free of races, or finds one.

The kernel   places makes addresses integers, accesses lists them, and subject holds what every question shares
Order        groups finds the barriers of warps, and order the accesses that no barrier separates
Proofs       digits needs no solver. Otherwise threads, orbits, lemmas and pairs make a question, for smt and solver
Witnesses    refuter seeks them, in launches and with exact threads.
             replay and interpreter run threads, and faults vets a launch. witnesses, twins and overlaps are for hosts
The rest     prover takes each pair through those steps. unwritten and needless ask more, and report has the words
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tsuba.diagnostics import Diagnostic, Position
from tsuba.ir import nodes as ir
from tsuba.manifest import LaunchCheck
from tsuba.races.needless import needless_barriers
from tsuba.races.prover import Prover
from tsuba.races.subject import Subject

__all__ = ["Races", "analyse"]


class Unknown(NamedTuple):
    """Two accesses that have neither a proof nor a witness."""

    earlier: Position
    later: Position
    array: str
    reason: str


@dataclass
class Races:
    error: Diagnostic | None = None
    unknown: Unknown | None = None
    checks: list[LaunchCheck] = field(default_factory=list)
    """They refuse the launches that race."""
    assumed_apart: list[tuple[str, ...]] = field(default_factory=list)
    """The pairs of arrays for which the verdict holds only if they are separate buffers."""
    needless: list[Position] = field(default_factory=list)
    """The barriers that can all be left out."""

    @property
    def verdict(self) -> Literal["none", "found", "unknown"]:
        return "found" if self.error else "unknown" if self.unknown else "none"


def analyse(kernel: ir.Kernel, *, with_hints: bool = False) -> Races:
    """For a kernel that has passed its other checks. Only `with_hints` does it look for needless barriers."""
    subject = Subject(kernel)
    races = _races_of(subject, with_hints)
    subject.solver.save()
    return races


def _races_of(subject: Subject, with_hints: bool) -> Races:
    prover = Prover(subject)
    refuter, doubts = prover.refuter, prover.doubts
    if not refuter.has_found:
        prover.run()
    if error := refuter.error(doubts):
        return Races(error)
    races = Races(checks=[*refuter.launch_checks(doubts), *prover.launch_checks])
    for earlier, later, reason in doubts[:1]:
        races.unknown = Unknown(earlier.at, later.at, subject.name_of(earlier.root), reason)
    ordered = (sorted(roots, key=subject.places.roots.index) for roots in refuter.assumed_apart)
    races.assumed_apart = [tuple(map(subject.name_of, roots)) for roots in ordered]
    if with_hints and not doubts:
        races.needless = needless_barriers(subject, prover)
    return races
