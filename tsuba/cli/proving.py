"""`tsuba prove`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from tsuba.build.model import Request
from tsuba.build.proofs import Finding, ProvedKernel, prove_unit
from tsuba.build.unit import Unit
from tsuba.build.verdicts import Verdicts
from tsuba.cli.selecting import select
from tsuba.cli.terminal import StatusLine, say, show_report
from tsuba.cli.verdicts import strict_errors, verdict_json, verdict_sections, verdict_text
from tsuba.diagnostics import Report, Source, Span
from tsuba.diagnostics.internal import Contained
from tsuba.diagnostics.render import shown_path
from tsuba.diagnostics.text import counted
from tsuba.library import PREFIX, library_unit
from tsuba.lower.explanation import excerpt
from tsuba.lower.safety import How
from tsuba.manifest import exported
from tsuba.manifest.checks import Demand
from tsuba.target import STAND_IN_SM
from tsuba.toolchain.pin import Pin
from tsuba.workspace import parse_target

_SAFETIES: dict[How, str] = {
    "proved": "proved",
    "launch": "checked at launch",
    "guarded": "guarded",
    "vouched": "vouched for",
}

_Row = tuple[str, str]
"""A place, and what is said of it."""


def is_library(path: str | None) -> bool:
    return path is not None and path.startswith(PREFIX)


def prove(path: str | None, device: str | None, sm: str | None, name_part: str, as_json: bool, is_strict: bool) -> int:
    report, kernels = Report(), []
    verdicts = Verdicts()
    with StatusLine() as progress, Contained(report):
        for unit, request in _units(path, device, sm, name_part, report):
            kernels += prove_unit(unit, request, name_part, progress)
            report.extend(unit.report)
            verdicts.by_kernel |= unit.verdicts.by_kernel
    if verdicts.explain(report):
        report.extend(strict_errors(kernels) if is_strict else [])
        if as_json:
            print(json.dumps([_as_json(kernel) for kernel in kernels]))
        else:
            _show_all(kernels, name_part)
    return show_report(report)


def _show_all(kernels: Sequence[ProvedKernel], name_part: str) -> None:
    for number, kernel in enumerate(kernels):
        if number:
            say()
        _show(kernel)
    if not kernels:
        say(f"No kernel's name holds {name_part!r}." if name_part else "There are no kernels.")


def _units(
    path: str | None, device: str | None, sm: str | None, name_part: str, report: Report
) -> Iterator[tuple[Unit, Request]]:
    if path and is_library(path):
        unit = library_unit(
            path, lambda _, held: {name for export in held.values() for name in exported(export) if name_part in name}
        )
        target = parse_target(sm or STAND_IN_SM)
        yield unit, Request((device or "cuda").partition(":")[0], (target,), Pin(), "cuda")
    elif selection := select(path, report, tests=False):
        for package in selection.packages:
            yield Unit.of_package(selection.workspace, package, tests=False), Request.of(selection.workspace, device)


def _show(kernel: ProvedKernel) -> None:
    proof, source = kernel.proof, kernel.at.source
    targets = f", on {_listed([target.arch for target in kernel.targets])}" * kernel.is_partial
    say(f"{kernel.name} ({_file_of(source)}:{kernel.at.line}){targets}", "strong")
    counts = ", ".join(f"{proof.counts[how]:,} {words}" for how, words in _SAFETIES.items())
    say(f"  {counted(sum(proof.counts.values()), 'check')}: {counts}")
    say(f"  {verdict_text(proof.races)}")
    sections = verdict_sections(
        kernel, lambda at, text: _row(Finding(at, "race", text), source, text), partial(_line_of, source)
    ) | {
        "A launch is refused unless these hold:": list(_demand_rows(proof.demands, source)),
        "The fast form runs if these hold. If not, the launch is refused or runs the general form:": [
            _row(found, source, f"{found.condition}, so that {found.claim}")
            for found in proof.conditions
            if found.kind != "width"
        ],
        "Guards in the kernel test these:": [_row(found, source, _with_code(found)) for found in proof.guards],
        "The source vouches for these:": [_row(found, source, _with_code(found)) for found in proof.vouched],
        "For its narrower integers, the fast form also needs these:": [
            _row(found, source, found.condition) for found in proof.conditions if found.kind == "width"
        ],
    }
    room = max((len(place) for rows in sections.values() for place, _ in rows), default=0)
    for heading, rows in sections.items():
        if rows:
            say(f"  {heading}", "faint")
        for place, text in rows:
            say(f"    {place:{room}}  {text}")


def _demand_rows(demands: Iterable[Demand], source: Source) -> Iterator[_Row]:
    """Arrays of which the same is asked share a row."""
    subjects: dict[tuple[str, str], list[str]] = {}
    for demand in demands:
        place = _line_of(source, demand.file, demand.line)
        if demand.code == "expects":
            subjects[place, f"{demand.subject}, as `expects` says"] = []
        else:
            subjects.setdefault((place, demand.must), []).append(demand.subject)
    for (place, words), names in subjects.items():
        yield place, f"{_listed(names)} must {words}" if names else words


def _line_of(source: Source, file: str, line: int) -> str:
    return f"line {line}" if file == source.path else f"{shown_path(file)}:{line}"


def _row(finding: Finding, source: Source, text: str) -> _Row:
    """Its place is the kernel's own line, even where a helper has the code."""

    def place(span: Span) -> str:
        return f"line {span.line}" if span.source is source else f"{_file_of(span.source)}:{span.line}"

    own = finding.at.in_kernel
    remarks = [f"inlined from {place(finding.at.span)}"] * (finding.at.span != own)
    remarks += [f"{finding.times:,} times"] * (finding.times > 1)
    return place(own), f"{text} ({', '.join(remarks)})" if remarks else text


def _with_code(finding: Finding) -> str:
    return f"{excerpt(finding.at.span)}: {finding.claim}"


def _file_of(source: Source) -> str:
    return source.name if source.name.startswith(PREFIX) else shown_path(source.path)


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _as_json(kernel: ProvedKernel) -> dict[str, object]:
    proof = kernel.proof
    demands = [
        {"code": demand.code, "text": f"{demand.subject} must {demand.must}", "file": demand.file, "line": demand.line}
        for demand in proof.demands
    ]
    return {
        "kernel": kernel.name,
        "package": kernel.package,
        **_json_place(kernel.at),
        "targets": [target.arch for target in kernel.targets],
        **verdict_json(proof.races, _json_place),
        "guards": proof.counts["guarded"],
        "checks": proof.counts,
        "launchChecks": demands,
        "conditions": [
            {**_json_finding(found), "condition": found.condition, "alternatives": found.alternatives}
            for found in proof.conditions
        ],
        "guarded": [_json_finding(found) for found in proof.guards],
        "vouched": [_json_finding(found) for found in proof.vouched],
    }


def _json_finding(finding: Finding) -> dict[str, object]:
    return {
        "kind": finding.kind,
        "text": finding.claim,
        **_json_place(finding.at.span),
        "calledFrom": [_json_place(call) for call in finding.at.callers()],
        "times": finding.times,
    }


def _json_place(span: Span) -> dict[str, object]:
    return {"file": span.source.path, "line": span.line, "column": span.column}
