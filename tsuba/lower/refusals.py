"""The checks that refuse a launch before anything is written, where the host can name a thread that would fault."""

from __future__ import annotations

from typing import NamedTuple

from tsuba.ir import nodes as ir
from tsuba.lower.conditions import Claim, Condition
from tsuba.lower.safety import Verdict, reach_of
from tsuba.lower.sites import FAULTS, kind_of
from tsuba.manifest import Formula, LaunchCheck, Message
from tsuba.manifest.checks import joined
from tsuba.ranges import Analysis
from tsuba.ranges.formulas import Writer, facts_in
from tsuba.ranges.polynomials import FALSE, Poly, number
from tsuba.ranges.witness import UnknownError, Witness

_MOST_REFUSALS, _MOST_TERMS, _MOST_NAMED = 48, 200, 4
_HELP = {"not-contiguous": "Pass a contiguous copy.", "misaligned": "Pad its rows, and pass a slice of them."}
_LARGER = "Pass a larger array, or test the index in the kernel."
_MOST_TERMS_TO_PROVE = 12
"""To prove that a longer refusal is exact takes long, and rarely succeeds."""
_VERBS = {"read": "reads", "write": "writes"}


class Refusal(NamedTuple):
    check: LaunchCheck
    fails: Poly
    """When it refuses the launch, if the host can work it out."""

    def enforces(self, condition: Condition, analysis: Analysis) -> bool:
        """Whether it is proved to refuse every launch that fails the condition."""
        formulas = self.check["holds"], *self.check.get("terms", ())
        is_simple = len(formulas) <= _MOST_TERMS_TO_PROVE and not any(map(_may_be_unworkable, formulas))
        return is_simple and analysis.either_holds(condition.clause, self.fails)


def _may_be_unworkable(formula: Formula) -> bool:
    """`Writer` puts a `floor` around whatever may be too large, and never divides by zero."""
    return isinstance(formula, list) and (formula[0] == "floor" or any(map(_may_be_unworkable, formula[1:])))


def fact_names(kernel: ir.Kernel) -> list[str]:
    """Each argument as the source spells it."""

    def leaves(param: ir.Param, path: str) -> list[str]:
        if param.var:
            return [path]
        paths = (f"{path}[{part.name}]" if param.kind == "tuple" else f"{path}.{part.name}" for part in param.parts)
        return [name for part, inner in zip(param.parts, paths, strict=True) for name in leaves(part, inner)]

    return [name for param in kernel.params for name in leaves(param, param.name)]


def refusals_for(
    kernel: ir.Kernel, analysis: Analysis, conditions: list[Condition], verdicts: list[Verdict]
) -> dict[Claim, Refusal]:
    found: dict[Claim, Refusal] = {}
    claims = list(dict.fromkeys(condition.claim for condition in conditions if condition.claim))
    # An index that divides by zero has no value to report.
    claims.sort(key=lambda claim: verdicts[claim.check].check.kind != "divisor")
    for claim in claims[:_MOST_REFUSALS]:
        try:
            if refusal := _Refusal(kernel, analysis, claim, verdicts[claim.check]).check():
                found[claim] = refusal
        except UnknownError:
            continue
    return found


class _Refusal:
    def __init__(self, kernel: ir.Kernel, analysis: Analysis, claim: Claim, verdict: Verdict) -> None:
        assert verdict.carrier is not None
        self._kernel, self._algebra, self._claim, self._check = kernel, analysis.algebra, claim, verdict.check
        self._carrier = verdict.carrier
        self._operands = [analysis.value(arg) for arg in verdict.carrier.args]
        self._witness: Witness = analysis.witness(claim.path, claim.raised)
        self._writer = Writer()

    def check(self) -> Refusal | None:
        span = self._check.at.authors
        fails = self._witness.fails(self._claim.holds)
        if fails == FALSE:
            return None
        code, problem, help = self._words()
        message = joined([f"In kernel `{self._kernel.name}`, ", *problem, *self._when(fails), f". {help}".rstrip()])
        formula = ["not", self._writer.value(fails)]
        if len(self._writer.terms) > _MOST_TERMS:
            return None
        check = LaunchCheck(code=code, holds=formula, message=message, file=span.source.name, line=span.line)
        if self._writer.terms:
            check["terms"] = self._writer.terms
        return Refusal(check, fails)

    def _words(self) -> tuple[str, Message, str]:
        """The code, what is wrong, and what to do."""
        check, carrier, span = self._check, self._carrier, self._check.at.authors
        is_elsewhere = span.source is not self._kernel.at.authors.source
        line = f"line {span.line}" + f" of {span.source.name}" * is_elsewhere
        does = _VERBS.get(check.what, "uses" if check.what == "index" else f"has {check.what} at")
        if check.kind == "bounds":
            start, length, size = (self._witness.value(part) for part in reach_of(carrier, self._operands))
            length = self._algebra.max(length, number(0))
            # Of an access that starts inside, the message names the last element.
            is_below = self._claim.raised == -reach_of(carrier, self._operands)[0]
            index = start + (size - 1) * (not is_below)
            count = self._count(length)
            whole = f"a row of {check.name}" if check.is_row else check.name
            has: Message = [f"{whole} has ", ["number", count], ["choice", ["eq", count, 1], " element", " elements"]]
            help = "Test the index in the kernel." if is_below else _LARGER
            return "out-of-bounds", [*has, f", and {line} {does} index ", ["number", self._count(index)]], help
        if check.kind == "alignment":
            position = self._witness.value(self._claim.raised)
            multiple = max(self._operands[3].constant // check.per, 1)
            problem: Message = [f"{line} {does} {check.name} at index ", ["number", self._count(position)]]
            return "misaligned", [*problem, f", which is not aligned to {multiple} element{'s' * (multiple > 1)}"], ""
        if check.kind == "divisor":
            return "division-by-zero", [f"{line} divides an integer by zero"], ""
        if check.kind == "exponent":
            return "out-of-range", [f"{line} raises an integer to a negative power"], "Make the base a float."
        assert isinstance(carrier, ir.Effect)
        code = list(FAULTS.values())[kind_of(carrier) - 1][0]
        return code, [f"{check.what}. That fails on {line}"], _HELP.get(code, "")

    def _count(self, units: Poly) -> object:
        return self._writer.value(self._algebra.floor(units, number(self._check.per)))

    def _when(self, fails: Poly) -> Message:
        """The arguments that it depends on, or else the sizes of the launch."""
        names, facts = fact_names(self._kernel), [atom.detail for atom in facts_in(fails, set())]
        details = sorted(fact for fact in facts if isinstance(fact, tuple))
        parts: list[Message] = [
            [f"`{names[index]}` is ", ["number", [kind, index]]] for kind, index in details if kind == "argument"
        ]
        for kind in ("grid", "block") if not parts else ():
            if any(fact[0] == kind for fact in details):
                sizes = [part for axis in range(3) for part in (", ", ["number", [kind, axis]])][1:]
                parts.append([f"the {kind} is [", *sizes, "]"])
        parts = parts[:_MOST_NAMED]
        links = [" when ", *[", "] * (len(parts) - 2), " and "]
        return [piece for link, part in zip(links, parts, strict=False) for piece in (link, *part)]
