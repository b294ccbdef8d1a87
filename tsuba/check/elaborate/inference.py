"""Infers the types of a kernel's unannotated variables, and records the facts that its code depends on.

A variable's type follows from what is assigned to it, and never from how it is read. In
`let sum = 0; sum += x[i]`, the first pass guesses an integer, and then sees that `sum` is given an f32. A pass goes on
after a wrong guess, to gather all the evidence, and all types are then solved at once. The kernel is walked again only
if the answers differ from the guesses, so most are walked once or twice.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Literal, NamedTuple

from tsuba.check.elaborate.shapes import Shape
from tsuba.check.elaborate.values import (
    Hint,
    Number,
    Numeric,
    Site,
    Trap,
    Typed,
    Value,
    is_spelled_as_float,
    outgrows_f32,
)
from tsuba.diagnostics import Position
from tsuba.ir.types import BOOL, EXACT, F32, F64, I64, INT, U32, U64, Scalar, declared, join_exact, word_of

Fact = Literal[
    "written", "addressed", "read-only", "rows-replaced", "in-slots", "tested", "inline", "fractional", "reassigned"
]
"""
- `written`, `addressed`: the kernel assigns to a field or an element, or takes its address, so it is a variable.
- `read-only`: a pointer variable is given a `const_ptr`.
- `rows-replaced`: whole rows are stored into an array, so a name for a row cannot point into it.
- `in-slots`: a `localArray` is chosen beside a literal, so it needs slots as that has.
- `tested`: the kernel asks whether a read, or a variable that starts with no value, is `undefined`.
- `inline`: the kernel changes what a call made at compile time, so that call must be inlined instead.
- `fractional`: a variable starts as a whole constant, is divided, and is only ever used as a float.
- `reassigned`: a loop assigns to a variable that holds a union. The site stands for the two together.
"""

Use = Literal["as a float", "as an integer", "beside 64 bits"]
"""How a variable is read: the first two are recorded only for a quotient."""

_FRESH_PASSES = 3
"""After this many, evidence is kept from pass to pass, so that two guesses cannot take turns for ever."""
_MOST_SWEEPS = 24
_PATIENT_PASSES, _HOPEFUL_PASSES = 4, 8
"""See `note_changed_part`."""


def firm_type(value: Numeric) -> Scalar | None:
    """The part of a value's type that inference cannot change."""
    if not isinstance(value, Typed):
        return None
    return value.hint.firm if value.hint else value.type


@dataclass(slots=True)
class _Evidence:
    """What one variable is assigned."""

    assigned: set[Scalar] = field(default_factory=set)
    sources: dict[Site, bool] = field(default_factory=dict)
    """Inferred variables that flow into this one, and whether as a float."""
    beside: set[Scalar] = field(default_factory=set)
    """The declared types of the elements that a run-time index writes along with it."""
    default: Scalar = INT
    is_float: bool = False
    is_integer: bool = False
    """It starts as an integer with a type, so it can never be a float."""
    is_divided: bool = False
    has_float_constant: bool = False
    has_wide_integer: bool = False

    @property
    def needs_f64(self) -> bool:
        """As `least` does in `let least = Infinity; least = Math.min(least, ids[i])`, to keep all 32 bits."""
        return self.has_float_constant and self.has_wide_integer and not any(of.is_float for of in self.assigned)

    def absorb(self, other: _Evidence) -> None:
        for name in (part.name for part in fields(self) if part.name != "default"):
            setattr(self, name, getattr(self, name) | getattr(other, name))
        self.default = join_exact([self.default, other.default])


class Guess(NamedTuple):
    site: Site
    type: Scalar
    name: str
    at: Position


class Inference:
    def __init__(self) -> None:
        self.annotations: dict[Site, Shape] = {}
        """For an unannotated slot that is written through an annotated name: that name's type."""
        self.expects_steady_parts = True
        """A part of a variable's record or array is a compile-time value until an assignment is seen to change it."""
        self.traps: dict[Site, Trap] = {}
        """The traps that a variable carries from one round of a loop to the next."""
        self.compounded: dict[Site, str] = {}
        """The variables that a loop multiplies, and their names."""
        self.wrong_guesses: list[tuple[Guess, Scalar]] = []
        """The last pass's wrong guesses, each with the right type."""
        self.models: dict[Site, dict[int, Value]] = {}
        """For a variable that holds a union: a value of each kind that it is assigned."""
        self._trusts_models = True
        self._kinds: dict[Hashable, int] = {"undefined": 0}
        self._constant_types: dict[Site, Scalar] = {}
        self._sites: dict[Hashable, Site] = {}
        self._facts: dict[tuple[Fact, Site], int] = {}
        """Each fact, with the number of the pass that found it."""
        self._leaders: dict[Site, Site] = {}
        self._types: dict[Site, Scalar] = {}
        self._evidence: dict[Site, _Evidence] = {}
        self._uses: dict[Use, set[Site]] = {}
        self._beside_64_bits: set[Site] = set()
        self._widened: set[Site] = set()
        self._guesses: list[Guess] = []
        self._passes = 0
        self._has_learnt = False

    def site(self, *key: Hashable) -> Site:
        return self._sites.setdefault(key, len(self._sites))

    def knows(self, fact: Fact, site: Site | None) -> bool:
        return (fact, site) in self._facts

    def knew(self, fact: Fact, site: Site) -> bool:
        """Whether it was known when this pass began."""
        return self._facts.get((fact, site), self._passes) < self._passes

    def learn(self, fact: Fact, site: Site) -> None:
        self._has_learnt |= (fact, site) not in self._facts
        self._facts.setdefault((fact, site), self._passes)

    def number_of(self, kind: Hashable) -> int:
        """The tag of a union's alternative."""
        return self._kinds.setdefault(kind, len(self._kinds))

    def add_models(self, site: Site, models: Mapping[int, Value]) -> None:
        self._has_learnt = True
        self.models[site] = {**models, **self.models.get(site, {})}

    def distrust_models(self) -> None:
        """A variable with no value was wrongly taken for a number, which others may have been assigned."""
        self._trusts_models = False

    def annotate(self, site: Site, shape: Shape) -> None:
        self._has_learnt |= site not in self.annotations
        self.annotations.setdefault(site, shape)

    def type_constant(self, site: Site, of: Scalar) -> None:
        """For a part of a variable that starts as an untyped constant, and is given the same number with a type."""
        self._has_learnt |= site not in self._constant_types
        self._constant_types.setdefault(site, of)

    def type_of_constant(self, site: Site) -> Scalar | None:
        return None if self.knows("written", site) else self._constant_types.get(site)

    def note_changed_part(self) -> bool:
        """Whether so many passes have found such a part that its neighbours should count as changed too.

        If even that does not end it, every part becomes a variable.
        """
        self.expects_steady_parts &= self._passes < _HOPEFUL_PASSES
        return self._passes >= _PATIENT_PASSES

    def learn_traps(self, site: Site, traps: Trap) -> None:
        self._has_learnt |= self.traps.get(site) != traps
        self.traps[site] = traps

    def leader(self, site: Site) -> Site:
        """The site that stands for all those that share its type."""
        while site in self._leaders:
            site = self._leaders[site]
        return site

    def unite(self, sites: Sequence[Site], others: Iterable[Scalar]) -> None:
        """Gives one type to the elements that a run-time index writes. `others` are the declared ones' types."""
        leaders = list(dict.fromkeys(map(self.leader, sites)))
        for other in leaders[1:]:
            self._leaders[other] = leaders[0]
            self._of(leaders[0]).absorb(self._evidence.pop(other, _Evidence()))
        if leaders:
            self._of(leaders[0]).beside.update(others)

    def _of(self, site: Site) -> _Evidence:
        site = self.leader(site)
        return self._evidence.get(site) or self._evidence.setdefault(site, _Evidence())

    def type_for(self, site: Site, starts: Sequence[Numeric], name: str, at: Position) -> Scalar:
        """The type to use in this pass for a variable that starts as one of these values."""
        evidence = self._of(site)
        for start in starts:
            self.assigned(site, start)
            firm = firm_type(start)
            evidence.is_integer |= firm is not None and firm.is_int and not is_spelled_as_float(start)
        evidence.is_float |= self.knows("fractional", site)
        guess = self._types.get(self.leader(site)) or _decide(evidence, [])
        if self.leader(site) not in self._types and guess.is_int:
            guess = _decide(evidence, [(start.type, False) for start in starts if isinstance(start, Typed)])
        self._guesses.append(Guess(site, guess, name, at))
        return guess

    def best_guess(self, site: Site, so_far: Scalar) -> Scalar:
        """Corrects a guess at once if the variable has been given a float, which settles that it is one."""
        better = _decide(self._of(site), []) if so_far.is_int else so_far
        self._has_learnt |= so_far.is_int and not better.is_int
        return so_far if better.is_int else better

    def assigned(self, site: Site, value: Numeric) -> None:
        evidence = self._of(site)
        if not isinstance(value, Typed):
            for constant in [value] if isinstance(value, Number) else value.constants():
                evidence.is_float |= constant.is_float
                evidence.has_float_constant |= constant.is_float
                if constant.form == "bigint":
                    evidence.default = join_exact([evidence.default, U64 if constant.value > I64.max else I64])
            return
        evidence.has_wide_integer |= outgrows_f32(value) or bool(value.hint and value.hint.may_be_integer)
        if firm := firm_type(value):
            evidence.assigned.add(value.whole.type if value.whole and evidence.is_integer else firm)
        if value.hint:
            evidence.is_float |= value.hint.is_float
            evidence.is_divided |= bool(value.traps & Trap.QUOTIENT) and self.leader(site) in value.hint.sites
            evidence.sources.update((source, value.hint.is_float) for source in value.hint.sites)

    def used(self, hint: Hint | None, use: Use) -> None:
        if hint:
            self._uses.setdefault(use, set()).update(hint.sites)

    def meets_64_bits(self, sites: Iterable[Site]) -> bool:
        """Whether the last pass saw one of these variables, or a value made from it, beside a 64-bit value."""
        return any(self.leader(site) in self._beside_64_bits for site in sites)

    def is_widened(self, hint: Hint | None) -> bool:
        """Whether the value is an f64 only to keep integers exact, so that it may still go where an f32 may."""
        if hint and not hint.sites:
            return hint.may_be_integer
        return hint is not None and hint.firm is not F64 and not self._widened.isdisjoint(hint.sites)

    def compounded_in(self, hint: Hint | None) -> Site | None:
        """The variable that a loop multiplies and that this value comes from, if that is known."""
        sites = hint.sites if hint else frozenset()
        return min(self.compounded.keys() & sites or self.compounded.keys() & self._flowing_into(sites), default=None)

    def _reaching(self, use: Use) -> set[Site]:
        """The variables whose values flow to such a use."""
        return self._flowing_into(self._uses.get(use, ()))

    def _flowing_into(self, sites: Iterable[Site]) -> set[Site]:
        pending = list({self.leader(site) for site in sites})
        found = set(pending)
        while pending:
            new = self._of(pending.pop()).sources.keys() - found
            found |= new
            pending += new
        return found

    def finish_pass(self) -> bool:
        """Whether the pass was right in all that it assumed."""
        for site, evidence in self._evidence.items():
            evidence.sources = {self.leader(other): flag for other, flag in evidence.sources.items()}
            evidence.sources.pop(site, None)
        for site in self._reaching("as a float") - self._reaching("as an integer"):
            if (evidence := self._of(site)).is_divided and not evidence.is_integer:
                self.learn("fractional", site)
                evidence.is_float = True
        self._beside_64_bits, self._uses = self._reaching("beside 64 bits"), {}
        self._types, self._widened = _solve(self._evidence), set()
        if any(evidence.needs_f64 for evidence in self._evidence.values()):
            plain = _solve({site: replace(each, has_wide_integer=False) for site, each in self._evidence.items()})
            self._widened = {site for site, of in self._types.items() if of is not plain[site]}
        solved = ((guess, self._types[self.leader(guess.site)]) for guess in self._guesses)
        self.wrong_guesses = [(guess, right) for guess, right in solved if guess.type is not right]
        is_settled = not self._has_learnt and not self.wrong_guesses
        self._passes += 1
        if not self._trusts_models:
            self.models, self._trusts_models = {site: {} for site in self.models}, True
        self._guesses, self._has_learnt = [], False
        if self._passes < _FRESH_PASSES:
            self._evidence = {}
        return is_settled


def _solve(all_evidence: dict[Site, _Evidence]) -> dict[Site, Scalar]:
    """Sweeps over the variables, forwards and backwards in turn, until no type changes."""
    found: dict[Site, Scalar] = {}
    order = list(all_evidence.items())
    for _ in range(_MOST_SWEEPS):
        changed = False
        for site, evidence in order:
            sources = [(found[source], as_float) for source, as_float in evidence.sources.items() if source in found]
            decided = _decide(evidence, sources)
            changed |= decided is not found.get(site)
            found[site] = decided
        if not changed:
            break
        order.reverse()
    return found


def _decide(evidence: _Evidence, sources: Sequence[tuple[Scalar, bool]]) -> Scalar:
    """`sources` are the types of the variables that flow into it, and whether each does so as a float."""
    given = (
        evidence.assigned
        | evidence.beside
        | {F64 if as_float and declared(of).bits == 64 else of for of, as_float in sources}
    )
    if not evidence.is_integer:
        if BOOL in given or F64 in given or evidence.needs_f64:
            return BOOL if BOOL in given else F64
        if evidence.is_float or any(of.is_float for of in given):
            return F32
    if len(evidence.beside) == 1:
        return next(iter(evidence.beside))
    whole = join_exact(of for of in given if of.is_int)
    if evidence.default is INT or word_of(whole).bits == 64:
        return whole
    return EXACT[U64] if whole is EXACT[U32] else evidence.default
