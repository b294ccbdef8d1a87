"""`run`, and `test` without `--compile-only`. Each replaces this process with Node, or gives an exit status."""

from __future__ import annotations

import gc
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from tsuba.cli.selecting import select
from tsuba.cli.terminal import StatusLine, show_report
from tsuba.diagnostics import CompileError, Report
from tsuba.diagnostics.internal import Contained
from tsuba.diagnostics.render import shown_path
from tsuba.run.session import Session, prepare
from tsuba.toolchain.node import TOOLS
from tsuba.workspace import PACKAGE_FILE, Package, Selection
from tsuba.workspace.layout import TEST_SUFFIX

_JUNIT_START = re.compile(rb'<\?xml [^>]*>\r?\n<testsuites tests="\d+" failures="\d+" skipped="\d+" time="\d+\.\d{6}">')
"""How the reports that runner.ts writes begin, and those of other tools do not."""


def _collect_seldom() -> None:
    """Node soon takes this process's place, so few runs need to look for garbage at all."""
    gc.set_threshold(2_000_000)


def run(path: str | None, device: str | None, checked: bool, arguments: Sequence[str]) -> int:
    _collect_seldom()
    report, session, entry = Report(), None, ""
    with StatusLine() as progress, Contained(report):
        if selection := select(path, report, tests=False):
            package = _program_of(selection)
            if path and path.endswith(".ts") and os.path.isfile(path) and not package.entry.samefile(path):
                message = f"{path} is not the entry of the package `{package.name}`, which is all that can be run"
                raise CompileError("config", message, help=f"name the package, or set `entry` in its {PACKAGE_FILE}")
            entry = str(package.entry)
            session = prepare(Selection(selection.workspace, [package]), device, checked, False, report, progress)
    return _start(report, session, [entry, *arguments])


def test(path: str | None, device: str | None, name: str | None, junit: str | None) -> int:
    _collect_seldom()
    report, session, files, root = Report(), None, [], ""
    with StatusLine() as progress, Contained(report):
        if selection := select(path, report):
            sources = [str(file) for package in selection.packages for file in package.sources(True)]
            files = [file for file in sources if file.endswith(TEST_SUFFIX)]
            if not files:
                places = ", ".join(shown_path(package.source_root) for package in selection.packages)
                advice = "write one, or give `--compile-only` to compile the kernels without running any"
                raise CompileError("no-tests", f"there is no *.test.ts file under {places}", help=advice)
            root = str(selection.workspace.root)
            if junit is not None:
                _clear(Path(junit))
            session = prepare(selection, device, True, True, report, progress)
    asked = {"root": root, "files": files, "filter": name, "junit": junit}
    return _start(report, session, [str(TOOLS / "runner.mjs"), json.dumps(asked)])


def _program_of(selection: Selection) -> Package:
    programs = [package for package in selection.packages if package.kind == "bin"]
    with_entry = [package for package in programs if package.entry.is_file()]
    if len(with_entry) == 1:
        return with_entry[0]
    if with_entry:
        advice = f"name one: {', '.join(shown_path(package.root) for package in with_entry)}"
        raise CompileError("config", "the workspace has several programs", help=advice)
    if programs:
        message = f"the package `{programs[0].name}` has no entry {shown_path(programs[0].entry)}"
        raise CompileError("config", message, help=f"create it, or set `entry` in its {PACKAGE_FILE}")
    names = ", ".join(f"`{package.name}`" for package in selection.packages)
    advice = f'name a program\'s package, or set `"kind": "bin"` in {PACKAGE_FILE}'
    raise CompileError("config", f"there is no program to run, only the library {names}", help=advice)


def _clear(report: Path) -> None:
    """Empties the JUnit file now, so that an old report is never taken for this run's."""
    try:
        if report.is_file() and (held := report.read_bytes()) and not _JUNIT_START.match(held):
            message = f"{report} is not a JUnit report of Tsuba's, and would be overwritten"
            raise CompileError("output", message, help="give `--junit` another file")
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_bytes(b"")
    except OSError as error:
        message = f"cannot write {report}: {str(error.strerror).lower()}"
        raise CompileError("output", message, help="give `--junit` another file") from None


def _start(report: Report, session: Session | None, arguments: list[str]) -> int:
    if (status := show_report(report)) or session is None:
        return status or 1
    sys.stdout.flush()
    try:
        session.become(arguments)
    except OSError as error:
        failure = Report()
        advice = "`tsuba doctor` shows what was found"
        failure.error(
            "toolchain", f"cannot start {session.node.program}: {os.strerror(error.errno or 0)}", None, advice
        )
        return show_report(failure)
