"""Finds the conversions and clamps that change nothing, such as `as u32` on a tile's corner. They hinder proofs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, reduce

from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.operators import LAZY
from tsuba.races.linear import linear_question
from tsuba.races.radices import REMAINDERS, ends_of, exact_quotient
from tsuba.races.smt import about, atoms_under
from tsuba.races.subject import Subject
from tsuba.races.threads import Common, Fit, Thread
from tsuba.ranges.loops import head_of
from tsuba.ranges.paths import Path, last_in_common
from tsuba.ranges.polynomials import Atom, Poly
from tsuba.ranges.survey import is_tracked


class Fits:
    def __init__(self, subject: Subject, addresses: Iterable[Poly]) -> None:
        """Only what these addresses follow from is looked at."""
        self._subject, self._addresses = subject, list(addresses)
        self._fits: dict[Atom, Fit | None] = {}

    @cached_property
    def _places(self) -> dict[Atom, Path]:
        """What holds wherever each is worked out."""
        heads = filter(None, map(head_of, atoms_under(self._addresses)))
        atoms = atoms_under([*self._addresses, *(head.next for head in heads if head.next and head.linear is None)])
        atoms += atoms_under(atom.operands[0] for atom in atoms if atom.kind == "lane")
        asked = {atom for atom in atoms if atom.kind in ("wrap", "min", "max") and not atom.is_launch}
        found: dict[Atom, list[Path]] = defaultdict(list)
        analysis = self._subject.analysis
        for expr in walk.all_expressions(self._subject.kernel.body) if asked else ():
            if isinstance(expr, ir.Op) and expr.op not in LAZY and analysis.reaches(expr):
                given = {atom for arg in expr.args if is_tracked(arg.type) for atom in analysis.value(arg).atoms}
                for atom in asked.intersection(_made_in(analysis.value(expr), given)):
                    found[atom].append(analysis.path(expr))
        return {atom: reduce(last_in_common, paths) for atom, paths in found.items()}

    def fit_of(self, atom: Atom) -> Fit | None:
        if atom not in self._fits and atom in self._places:
            self._fits[atom] = None
            self._fits[atom] = next(filter(self._holds, _guesses(atom, self._places[atom])), None)
        return self._fits.get(atom)

    def _holds(self, fit: Fit) -> bool:
        if fit.same and len(fit.margins) == 1 and fit.margins[0] + fit.same + 1 in self._counts(fit.same, fit.path):
            return True
        subject, algebra, rounds = self._subject, self._subject.algebra, {step.round for step in fit.path.steps()}
        loops = [loop for loop in subject.analysis.loops.values() if loop.round in rounds]
        thread = Thread(Common(subject, None, self.fit_of), loops)
        fails = algebra.any(algebra.at_least_zero(-thread.value(margin) - 1) for margin in fit.margins)
        found = [fails, *thread.history(fit.path)]
        found += about(found, [*thread.conditions(fit.path), *thread.facts, *subject.expected])
        return subject.solver.rules_out(found, linear_question)

    def _counts(self, value: Poly, path: Path) -> Iterator[Poly]:
        """Values of the launch that it is below. A number below `a * b * c` is below `a` once divided by the others."""
        if value.low < 0:
            return
        atom, search = value.atom, self._subject.analysis.search
        is_remainder = atom is not None and atom.kind in REMAINDERS  # By 0, it is not below its divisor.
        yield from (end for end in ends_of(path, value) if not is_remainder or search.is_at_least_zero(end - 1, path))
        if atom and atom.kind == "floor" and (by := atom.operands[1]).is_launch and by.low >= 0:
            yield from filter(None, (exact_quotient(end, by) for end in self._counts(atom.operands[0], path)))


def _made_in(value: Poly, given: set[Atom]) -> Iterator[Atom]:
    for atom in value.atoms - given:
        yield atom
        yield from (inner for operand in atom.operands if not atom.is_launch for inner in _made_in(operand, given))


def _guesses(atom: Atom, path: Path) -> Iterator[Fit]:
    if atom.kind == "wrap":
        value, least, most = atom.operands
        yield Fit((value - least, most - value), path, value)
        if least.constant < 0:
            yield Fit((value, most - least - value), path, None)
        return
    for kept, other in (atom.operands, atom.operands[::-1]):
        if not kept.is_launch:
            yield Fit((other - kept if atom.kind == "min" else kept - other,), path, kept)
