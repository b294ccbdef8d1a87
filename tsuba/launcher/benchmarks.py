"""Runs the `*.bench.ts` files on Node."""

from __future__ import annotations

import json
import os
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tsuba.diagnostics import CompileError
from tsuba.diagnostics.render import shown_path
from tsuba.launcher.session import Session
from tsuba.pipeline.model import Progress
from tsuba.workspace import Selection
from tsuba.workspace.layout import BENCH_SUFFIX

_RUNNER = Path(__file__).parent.parent / "modules/bench/src/runner.ts"

Row = dict[str, Any]
"""One benchmark's figures, or its `error`, as docs/tuning.md lists them."""


class Trial(NamedTuple):
    """Only the benchmarks that launch one of the kernels are timed, once their results have been compared."""

    kernels: Sequence[str]
    folder: str
    is_reference: bool
    """Its results are saved in the folder, for the others to match."""
    seconds: float | None
    """After which it is taken to hang."""


class Run(NamedTuple):
    rows: list[Row]
    failure: str | None
    """Why it did not reach the end."""
    interrupted: bool


def bench_files(selection: Selection) -> dict[str, str]:
    """Each path, and its name from the workspace's root."""
    found = [file for each in selection.packages for file in each.sources(True) if file.name.endswith(BENCH_SUFFIX)]
    if not found:
        places = ", ".join(shown_path(each.source_root) for each in selection.packages)
        advice = 'write one that calls `bench` of "@tsuba/bench/index.js"'
        raise CompileError("no-benchmarks", f"there is no *{BENCH_SUFFIX} file under {places}", help=advice)
    return {str(file): os.path.relpath(file, selection.workspace.root) for file in found}


def run_benchmarks(
    session: Session, files: dict[str, str], name: str | None, progress: Progress, trial: Trial | None = None
) -> Run:
    """What the files print goes to standard error, except in a trial."""
    reading, writing = os.pipe()
    stake = trial and {"kernels": trial.kernels, "folder": trial.folder, "isReference": trial.is_reference}
    command = session.command(
        [str(_RUNNER), json.dumps({"files": files, "filter": name, "pipe": writing, "trial": stake})]
    )
    output = subprocess.DEVNULL if trial else 2
    rows, ended, interrupted, hung = [], False, False, threading.Event()
    with session.description, open(reading, "rb") as lines:
        try:
            node = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, pass_fds=[writing])
        finally:
            os.close(writing)

        def give_up() -> None:
            hung.set()
            node.kill()

        timer = threading.Timer(trial.seconds, give_up) if trial and trial.seconds else None
        try:
            if timer:
                timer.start()
            for message in (json.loads(line) for line in lines if line.endswith(b"\n")):
                if "started" in message:
                    progress(f"Timing {message['started']}")
                elif not (ended := "ended" in message):
                    rows.append(message)
            node.wait()
        except KeyboardInterrupt:
            interrupted = True
        finally:
            if timer:
                timer.cancel()
            node.kill()
            node.wait()
    failure = "it takes too long" if hung.is_set() else f"Node ended early, with the status {node.returncode}"
    return Run(rows, None if ended else failure, interrupted)
