"""Sums up what makes each kernel safe, for `tsuba prove`. It lowers kernels, and compiles nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

from tsuba.build.model import Progress, Request
from tsuba.build.passes import check_unit
from tsuba.build.unit import Unit
from tsuba.build.verdicts import Verdicts
from tsuba.check.result import CheckedKernel
from tsuba.diagnostics import Position, Span
from tsuba.diagnostics.internal import Contained
from tsuba.emit.plan import plan_variant
from tsuba.ir.nodes import Kernel
from tsuba.limits import deep_recursion
from tsuba.lower.explanation import Explanation
from tsuba.lower.safety import How
from tsuba.manifest.checks import Demand, derive_demands
from tsuba.races import Races
from tsuba.target import Target


class Finding(NamedTuple):
    at: Position
    kind: str
    """What could go wrong: a check's kind, or `width`."""
    claim: str
    """What must be true there, in words."""
    condition: str = ""
    """What the launch tests for it."""
    alternatives: tuple[str, ...] = ()
    times: int = 1
    """How many copies of it unrolling has made."""


@dataclass(frozen=True)
class Proof:
    """Of one kernel's fast form."""

    counts: dict[How, int]
    """Of its checks, each copy counted."""
    demands: list[Demand]
    """A launch that fails one is refused. Each `file` is a path."""
    conditions: list[Finding]
    """A launch that fails one runs the general form, or is refused if it is certain to fault."""
    guards: list[Finding]
    vouched: list[Finding]
    races: Races
    """The `file` of each of its checks is a path."""


class ProvedKernel(NamedTuple):
    package: str
    name: str
    at: Span
    targets: list[Target]
    proof: Proof
    is_partial: bool
    """The kernel has other targets, with another proof."""


def prove_unit(unit: Unit, request: Request, name_part: str, progress: Progress) -> list[ProvedKernel]:
    """One entry for each kernel, or several where its targets differ. Faults go to the unit's report.

    A kernel that races has its entry too. After any other error there are none.
    """
    found: list[ProvedKernel] = []
    progress(f"Checking {unit.name}")
    # A kernel that is left out might need a barrier that the others do not.
    unit.verdicts = Verdicts(with_hints=unit.wanted is None, with_library=True)
    with Contained(unit.report), deep_recursion():
        package = check_unit(unit, request.targets(), request.every_card)
        plans = (
            plan for name, by_target in package.routines.items() if name_part in name for plan in by_target.values()
        )
        launched = {step["kernel"] for plan in plans for step in plan.steps["launches"]}
        for checked in package.kernels if unit.verdicts.explain(unit.report) else ():
            if name_part in checked.name or checked.name in launched:
                progress(f"Proving {checked.name}")
                with Contained(unit.report, next(iter(checked.variants.values())).at):
                    found += _by_target(unit, checked)
    return found


def _by_target(unit: Unit, checked: CheckedKernel) -> Iterator[ProvedKernel]:
    proofs: dict[Kernel, Proof] = {}
    groups: list[tuple[Proof, list[Target]]] = []
    for target, kernel in checked.variants.items():
        if kernel not in proofs:
            proofs[kernel] = _prove(unit, kernel, target)
        if all(proof != proofs[kernel] for proof, _ in groups):
            groups.append((proofs[kernel], []))
        next(targets for proof, targets in groups if proof == proofs[kernel]).append(target)
    for proof, targets in groups:
        yield ProvedKernel(
            unit.name, checked.name, checked.variants[targets[0]].at.authors, targets, proof, len(groups) > 1
        )


def _prove(unit: Unit, kernel: Kernel, target: Target) -> Proof:
    explanation, span = Explanation(kernel, has_128_bits=target.backend != "webgpu"), kernel.at.authors
    variant = plan_variant(explanation.forms, target, "", "")
    paths = {source.name: source.path for source in unit.sources}
    demands = [
        demand._replace(file=paths[demand.file])
        for demand in derive_demands(kernel.name, span.source.name, span.line, variant, kernel.expects)
    ]
    counts = Counter(check.safety for check in explanation.checks)

    def findings(safety: How) -> list[Finding]:
        checks = (check for check in explanation.checks if check.safety == safety)
        return _folded(Finding(check.at, check.kind, check.claim) for check in checks)

    conditions = _folded(
        Finding(
            condition.at,
            condition.check.kind if condition.check else "width",
            condition.claim,
            condition.text,
            tuple(condition.alternatives),
        )
        for condition in explanation.conditions
    )
    races = unit.verdicts.by_kernel[kernel]
    races = replace(
        races,
        checks=[{**check, "file": paths[check["file"]]} for check in races.checks],
        assumed_apart=sorted(races.assumed_apart),
    )
    return Proof(
        {how: counts[how] for how in get_args(How)},
        demands,
        conditions,
        findings("guarded"),
        findings("vouched"),
        races,
    )


def _folded(findings: Iterable[Finding]) -> list[Finding]:
    """Each once, in the order of the kernel's own lines."""

    def order(finding: Finding) -> list[int]:
        return [span.start for span in [finding.at.span, *finding.at.callers()][::-1]]

    return sorted((finding._replace(times=times) for finding, times in Counter(findings).items()), key=order)
