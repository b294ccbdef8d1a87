"""`tsuba check` and `tsuba test --compile-only`, which write nothing. Each gives its exit status."""

from __future__ import annotations

from functools import partial

from tsuba.build.inspection import inspect
from tsuba.build.model import Request
from tsuba.build.passes import compile_units
from tsuba.build.unit import Unit
from tsuba.cli import watching
from tsuba.cli.building import show_resources
from tsuba.cli.selecting import select
from tsuba.cli.terminal import StatusLine, say, show_report
from tsuba.diagnostics import Report
from tsuba.diagnostics.internal import Contained
from tsuba.diagnostics.text import counted


def compile_only(path: str | None, device: str | None, as_json: bool = False) -> int:
    report, outputs = Report(), []
    with StatusLine() as progress, Contained(report):
        if selection := select(path, report):
            request = Request.of(selection.workspace, device, tests=True)
            units = [Unit.of_package(selection.workspace, package, tests=True) for package in selection.packages]
            outputs = compile_units(units, request, report, progress)
    status = show_report(report, as_json)
    for output in () if as_json else outputs:
        say(f"Compiled {counted(len(output.manifest['kernels']), 'kernel')} of {output.manifest['package']}", "strong")
        show_resources(output.manifest, request)
    return status


def check(path: str | None, device: str | None, as_json: bool = False) -> int:
    return _check(path, device, as_json).show()


def watch(path: str | None, device: str | None, as_json: bool = False) -> int:
    watching.watch(partial(_check, path, device, as_json), as_json)


def _check(path: str | None, device: str | None, as_json: bool) -> watching.Round:
    report, summary, inputs = Report(), "", []
    with StatusLine() as progress, Contained(report):
        if selection := select(path, report):
            found = inspect(selection, Request.of(selection.workspace, device, tests=True), report, progress)
            summary = f"{counted(found.kernels, 'kernel')} in {counted(len(selection.packages), 'package')}"
            inputs = [selection.workspace.inputs, found.inputs]
    return watching.Round(report, inputs, partial(_show_check, report, summary, as_json))


def _show_check(report: Report, summary: str, as_json: bool) -> int:
    status = show_report(report, as_json)
    if not status and not as_json:
        say(f"Checked {summary}: no errors.")
    return status
