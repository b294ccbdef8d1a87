"""Runs the `*.bench.ts` files on Node."""

from __future__ import annotations

import ctypes
import json
import os
import signal
import subprocess
import threading
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from tsuba.build.model import Progress
from tsuba.diagnostics import CompileError
from tsuba.diagnostics.render import shown_path
from tsuba.run.session import Session
from tsuba.workspace import SHIPPED, Selection
from tsuba.workspace.layout import BENCH_SUFFIX

_RUNNER = SHIPPED / "bench/src/runner.ts"
_PR_SET_PDEATHSIG = 1

Row = dict[str, Any]
"""One benchmark's figures, or its `error`, as docs/tuning.md lists them."""


@dataclass(frozen=True)
class Trial:
    """A run of one candidate. It times only the benchmarks that launch one of the kernels, and compares their results.

    Its rows also have the benchmark's `id`, and `uses_choice`: whether it got as far as launching such a kernel.
    For a choice by sizes, that is whether it reached the choice, and `sizes` lists the sizes that it came with.
    """

    choice: str
    is_by_sizes: bool
    kernels: Sequence[str]
    results: int
    """The descriptor of the file of right results."""
    known: Sequence[str] | None
    """The benchmarks whose results are in that file. With None, this run writes them."""
    seconds: float
    """How long a process may take before it counts as hanging."""


def bench_files(selection: Selection) -> dict[str, str]:
    """The path of each file of benchmarks, with its name from the workspace's root."""
    sources = [file for package in selection.packages for file in package.sources(True)]
    found = [file for file in sources if file.name.endswith(BENCH_SUFFIX)]
    if not found:
        places = ", ".join(shown_path(package.source_root) for package in selection.packages)
        advice = 'write one that calls `bench` of "@tsuba/bench/index.js"'
        raise CompileError("no-benchmarks", f"there is no *{BENCH_SUFFIX} file under {places}", help=advice)
    return {str(file): os.path.relpath(file, selection.workspace.root) for file in found}


def run_benchmarks(
    session: Session, files: dict[str, str], name: str | None, progress: Progress, trial: Trial | None = None
) -> Generator[Row]:
    """After a failure the rest run in a new process. What they print goes to standard error, except in a trial."""
    begin = [0, 0]
    with session.description:
        while True:
            running = None
            asked = {"files": files, "filter": name, "from": begin, "trial": trial and asdict(trial)}
            with closing(_messages(session, asked, trial)) as heard:
                for message in heard:
                    if "started" in message:
                        running, begin = message["started"], message["next"]
                        running |= {"id": message["id"], "uses_choice": False} if trial else {}
                        progress(f"{'Loading' if running['name'] == running['file'] else 'Timing'} {running['name']}")
                    elif "ended" in message:
                        return
                    elif running is None:
                        help = "Node's own words, if any, are above"
                        raise CompileError("bench-failed", f"benchmarks cannot start: {message['error']}", help=help)
                    elif "usesChoice" in message:
                        running |= {"uses_choice": True, "sizes": message["sizes"]}
                    elif "error" in message:
                        yield running | message
                        break
                    elif message["figures"]:
                        yield running | message["figures"]


def _messages(session: Session, asked: dict[str, Any], trial: Trial | None) -> Generator[dict[str, Any]]:
    """The messages of one Node process, and then an `error` that says how it ended."""
    reading, writing = os.pipe()
    output = subprocess.DEVNULL if trial else 2
    with open(reading, "rb") as lines:
        try:
            node = subprocess.Popen(
                session.command([str(_RUNNER), json.dumps(asked | {"pipe": writing})]),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[writing, *([trial.results] if trial else [])],
                # A kernel that hangs would otherwise outlive a command that is killed.
                preexec_fn=partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL),
            )
        finally:
            os.close(writing)
        hung = threading.Event()

        def give_up() -> None:
            hung.set()
            node.kill()

        timer = threading.Timer(trial.seconds, give_up) if trial else None
        try:
            if timer:
                timer.start()
            yield from (json.loads(line) for line in lines if line.endswith(b"\n"))
            status = node.wait()
            yield {"error": "it takes too long" if hung.is_set() else _ending(status)}
        finally:
            if timer:
                timer.cancel()
            node.kill()
            node.wait()


def _ending(status: int) -> str:
    if status >= 0:
        return f"it ends the process, with the status {status}"
    crash = f"a signal ends the process ({str(signal.strsignal(-status)).lower()})"
    return f"{crash}; the same launch in a test finds a stray index" if status == -signal.SIGSEGV else crash
