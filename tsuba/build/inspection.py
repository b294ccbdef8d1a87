"""Checks packages without compiling them, for `tsuba check` and the editor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tsuba.build.model import Progress, Request
from tsuba.build.passes import check_modules
from tsuba.build.verdicts import Verdicts
from tsuba.check.observer import Observer
from tsuba.check.reuse import Reuse
from tsuba.diagnostics import Report
from tsuba.diagnostics.internal import Contained
from tsuba.limits import deep_recursion
from tsuba.resolve import Program
from tsuba.workspace import Inputs, Selection


@dataclass(frozen=True)
class Inspection:
    kernels: int
    inputs: Inputs


def inspect(
    selection: Selection,
    request: Request,
    report: Report,
    progress: Progress,
    overlays: Mapping[Path, str] | None = None,
    observer: Observer | None = None,
    reuse: Reuse | None = None,
) -> Inspection:
    """The packages share one program, so that a module is read once however many import it."""
    program, kernels = Program(selection.workspace, report, overlays or {}, reuse.recycler if reuse else None), 0
    verdicts = Verdicts(with_hints=True)
    for package in selection.packages:
        progress(f"Checking {package.name}")
        with Contained(report), deep_recursion():
            targets = request.targets()
            if len(selection.packages) == 1 and observer is None and reuse is None:
                modules = program.load_alone([package], request.tests)
            else:
                modules = program.load_package(package, request.tests)
            checked = check_modules(
                program, modules, targets, report, verdicts, request.every_card, None, observer, reuse
            )
            kernels += len(checked.kernels)
    return Inspection(kernels, program.inputs)
