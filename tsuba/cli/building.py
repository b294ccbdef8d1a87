"""`tsuba build`."""

from __future__ import annotations

from functools import partial

from tsuba import build as builder
from tsuba.build.model import Built, Request
from tsuba.build.publishing import declarations
from tsuba.cli import watching
from tsuba.cli.selecting import select
from tsuba.cli.terminal import StatusLine, say, show_report, show_table
from tsuba.diagnostics import Report
from tsuba.diagnostics.internal import Contained
from tsuba.diagnostics.render import shown_path
from tsuba.manifest import Manifest
from tsuba.workspace import Inputs

_NAME_LENGTH = 60


def build(path: str | None, device: str | None, as_json: bool = False, checked: bool = False) -> int:
    return _build(path, device, as_json, checked).show()


def watch(path: str | None, device: str | None, as_json: bool = False, checked: bool = False) -> int:
    watching.watch(partial(_build, path, device, as_json, checked), as_json)


def _build(path: str | None, device: str | None, as_json: bool, checked: bool) -> watching.Round:
    report, results, inputs = Report(), list[Built](), list[Inputs]()
    with StatusLine() as progress, Contained(report):
        if selection := select(path, report, tests=False):
            request = Request.of(selection.workspace, device, checked=checked)
            declarations.refresh(selection.workspace, report)
            results = builder.build(selection, request, report, progress, inputs)

    def show() -> int:
        status = show_report(report, as_json)
        for built in () if as_json else results:
            name, folder = built.manifest["package"], shown_path(built.folder)
            say(f"{name} is up to date in {folder}" if built.unchanged else f"Built {name} in {folder}", "strong")
            show_resources(built.manifest, request)
            if built.dropped:
                say(f"  Removed, as out of date: the build for {', '.join(built.dropped)}")
        return status

    return watching.Round(report, inputs, show)


def show_resources(manifest: Manifest, request: Request) -> None:
    rows = [["kernel", "target", "registers", "shared", "local", "spills"]]
    for kernel in manifest["kernels"]:
        name = kernel["name"] if len(kernel["name"]) <= _NAME_LENGTH else f"{kernel['name'][: _NAME_LENGTH - 3]}..."
        for variant in filter(request.made, kernel["variants"]):
            figures = ["-"] * 4
            if used := variant.get("resources"):
                sizes = used["shared_bytes"], used["local_bytes"], used["spill_bytes"]
                figures = [str(used["registers"]), *(f"{size} B" for size in sizes)]
            rows.append([name, variant["target"], *figures])
    if manifest["kernels"]:
        show_table(rows, text_columns=2)
    else:
        say("  It has no kernels.")
    rows = [["routine", "target", "kernels", "scratch arrays"]]
    for routine in manifest.get("routines", ()):
        for plan in filter(request.made, routine["variants"]):
            launched = {step["kernel"] for step in plan["steps"]["launches"]}
            rows.append([routine["name"], plan["target"], str(len(launched)), str(len(plan["steps"]["scratch"]))])
    if rows[1:]:
        show_table(rows, text_columns=2)
