"""Checking without compiling."""

from __future__ import annotations

from typing import NamedTuple

from tsuba.diagnostics import Report
from tsuba.diagnostics.internal import Contained
from tsuba.limits import deep_recursion
from tsuba.pipeline.backends import backend_for
from tsuba.pipeline.model import Progress, Request
from tsuba.workspace import Inputs, Selection


class Inspection(NamedTuple):
    kernels: int
    inputs: Inputs


def inspect(selection: Selection, request: Request, report: Report, progress: Progress) -> Inspection:
    """The packages share one program, so that a module is read once however many import it."""
    from tsuba.check import check_package
    from tsuba.program import Program

    program, kernels = Program(selection.workspace, report), 0
    for package in selection.packages:
        progress(f"Checking {package.name}")
        with Contained(report), deep_recursion():
            targets = backend_for(request).targets(request)
            kernels += len(
                check_package(program, program.load_package(package, request.tests), targets, report).kernels
            )
    return Inspection(kernels, program.inputs)
