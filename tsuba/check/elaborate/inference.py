"""What one pass over a kernel learns for the next: the types of unannotated variables, and what must be storage.

A pass assumes the best, and goes on when it is wrong. Only a pass that learns nothing new is kept, with its errors.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tsuba.check.elaborate.values import Hint, Number, Numeric, Site, Typed
from tsuba.ir.types import BOOL, F32, F64, I32, I64, U32, U64, Scalar

Role = Literal["compared", "combined"]
Fact = Literal[
    "written",
    "in-memory",
    "shape",
    "inline",
    "traps",
    "watched",
    "loaded",
    "read-only",
    "rows-replaced",
    "order",
    "widened",
]

_MOST_SWEEPS = 24


def join_integers(types: Iterable[Scalar]) -> Scalar | None:
    """The type that holds them all, if there is one. Narrow ones count as i32, or as whatever wider one holds them."""
    wide = {I32 if each.is_narrow else each for each in types if each.signed or not each.is_narrow}
    if U64 in wide:
        return None if wide & {I32, I64} else U64
    return I64 if len(wide) > 1 else next(iter(wide), I32)


def firm_type(value: Numeric) -> Scalar | None:
    return None if not isinstance(value, Typed) else value.hint.firm if value.hint else value.type


@dataclass(slots=True)
class _Evidence:
    used: Scalar
    assigned: set[Scalar] = field(default_factory=set)
    compared: set[Scalar] = field(default_factory=set)
    combined: set[Scalar] = field(default_factory=set)
    wanted: set[Scalar] = field(default_factory=set)
    sources: dict[Site, bool] = field(default_factory=dict)
    """Inferred variables that flow into this one, and whether as a float."""
    peers: dict[Site, Role] = field(default_factory=dict)
    default: Scalar = I32
    is_float: bool = False
    negative: bool = False
    tested_for_sign: bool = False
    decreased: bool = False
    """It is in a difference that has no declared type."""
    counts_down: bool = False


class Inference:
    def __init__(self) -> None:
        self._sites: dict[Hashable, Site] = {}
        self._types: dict[Site, Scalar] = {}
        self._facts: dict[tuple[Fact, Site], object] = {}
        self._evidence: dict[Site, _Evidence] = {}
        self._learnt = False

    def site(self, *key: Hashable) -> Site:
        return self._sites.setdefault(key, len(self._sites))

    def knows(self, fact: Fact, site: Site | None) -> object:
        return self._facts.get((fact, site))  # type: ignore[arg-type]

    def learn(self, fact: Fact, site: Site, value: object = True) -> None:
        if self._facts.get((fact, site)) != value:
            self._facts[fact, site] = value
            self._learnt = True

    def type_for(self, site: Site, starts: Sequence[Numeric]) -> Scalar:
        """The type to use in this pass for a variable that starts as one of these values."""
        evidence = self._evidence.setdefault(site, _Evidence(I32))
        for start in starts:
            self.assigned(site, start)
        guess = _float_type(evidence) or _integer_type(evidence, [], []) or evidence.default
        evidence.used = self._types.get(site, guess)
        return evidence.used

    def infers(self, site: Site | None) -> bool:
        return site in self._evidence

    def assigned(self, site: Site, value: Numeric) -> None:
        evidence = self._evidence[site]
        if not isinstance(value, Typed):
            for constant in [value] if isinstance(value, Number) else value.constants():
                evidence.is_float |= constant.is_float
                evidence.negative |= constant.value < 0 and constant.form != "bits"
                if constant.form == "bigint":
                    evidence.default = U64 if constant.value > I64.max or evidence.default is U64 else I64
            return
        if firm := firm_type(value):
            evidence.assigned.add(firm)
        if value.hint:
            evidence.is_float |= value.hint.is_float
            evidence.negative |= value.hint.negated
            evidence.counts_down |= value.hint.lowered
            evidence.sources.update((source, value.hint.is_float) for source in value.hint.sites if source != site)

    def met(self, values: Sequence[Numeric], role: Role) -> None:
        """Integers that stand on the two sides of an operator."""
        integers = [value for value in values if isinstance(value, Typed) and value.type.is_int]
        for value in integers:
            for evidence in self._about(value.hint):
                for other in integers:
                    if other is not value and (firm := firm_type(other)):
                        getattr(evidence, role).add(firm)
                    if other is not value and other.hint:
                        evidence.peers.update((site, evidence.peers.get(site, role)) for site in other.hint.sites)

    def wanted(self, hint: Hint | None, to: Scalar) -> None:
        for evidence in self._about(hint):
            evidence.wanted.add(to)

    def tested_for_sign(self, hint: Hint | None) -> None:
        for evidence in self._about(hint):
            evidence.tested_for_sign = True

    def decreased(self, hint: Hint | None) -> None:
        for evidence in self._about(hint):
            evidence.decreased = True

    def _about(self, hint: Hint | None) -> list[_Evidence]:
        return [self._evidence[site] for site in hint.sites] if hint else []

    def finish_pass(self) -> bool:
        """Whether the pass was right in all that it assumed."""
        self._types = _solve(self._evidence)
        settled = not self._learnt and all(each.used is self._types[site] for site, each in self._evidence.items())
        self._evidence, self._learnt = {}, False
        return settled


def _solve(all_evidence: dict[Site, _Evidence]) -> dict[Site, Scalar]:
    for site, evidence in all_evidence.items():
        for source in evidence.sources:
            all_evidence[source].peers.setdefault(site, "combined")
    found: dict[Site, Scalar] = {}
    order = list(all_evidence.items())
    for _ in range(_MOST_SWEEPS):
        changed = False
        for site, evidence in order:
            sources = [(found[source], as_float) for source, as_float in evidence.sources.items() if source in found]
            if not evidence.negative and any(all_evidence[source].negative for source in evidence.sources):
                evidence.negative = changed = True
            peers = [(found[peer], role) for peer, role in evidence.peers.items() if peer in found and peer != site]
            decided = _float_type(evidence, sources) or _integer_type(evidence, [each for each, _ in sources], peers)
            if decided and decided is not found.get(site):
                found[site], changed = decided, True
        if not changed:
            break
        order.reverse()
    return {site: found.get(site, evidence.default) for site, evidence in all_evidence.items()}


def _float_type(evidence: _Evidence, sources: Sequence[tuple[Scalar, bool]] = ()) -> Scalar | None:
    given = evidence.assigned | {F64 if as_float and each.bits == 64 else each for each, as_float in sources}
    if BOOL in given:
        return BOOL
    return F64 if F64 in given else F32 if evidence.is_float or any(each.is_float for each in given) else None


def _integer_type(evidence: _Evidence, sources: list[Scalar], peers: list[tuple[Scalar, Role]]) -> Scalar | None:
    def wide(types: Iterable[Scalar]) -> set[Scalar]:
        return {each for each in types if each.is_int and not each.is_narrow}

    signed = {I32} if evidence.negative or any(each.signed and each.is_narrow for each in evidence.assigned) else set()
    assigned = wide([*evidence.assigned, *sources])
    # Only being near an unsigned number is no reason to wrap below zero.
    needs_unsigned = U64 in evidence.compared | evidence.combined or not {U32, U64}.isdisjoint(
        assigned | evidence.wanted
    )
    if evidence.counts_down and not needs_unsigned:
        signed = {I32}
    compared = wide(evidence.compared) or wide(each for each, role in peers if role == "compared")
    if assigned or compared:
        bounds = {each for each in compared if each.bits == 64 or not assigned}
        widest = {evidence.default} - {I32} if not (assigned | bounds) & {I64, U64} else set()
        # With no common type, the assignment or the operator that does not fit reports it.
        return join_integers(assigned | bounds | signed | widest) or join_integers(assigned | signed or {I64}) or I64
    weak = wide(evidence.combined) or wide(each for each, _ in peers) or wide(evidence.wanted)
    if not weak:
        return None
    may_be_negative = (
        signed or evidence.tested_for_sign or (evidence.decreased and not (needs_unsigned and evidence.combined))
    )
    if may_be_negative or any(each.signed for each in weak):
        return I64 if I64 in weak or U64 in weak or evidence.default.bits == 64 else I32
    return U64 if U64 in weak or evidence.default.bits == 64 else U32
