"""The `tsuba` command."""

from __future__ import annotations

import gc
import os
import sys
from contextlib import suppress

from tsuba.cli import terminal
from tsuba.cli.app import app
from tsuba.diagnostics import Report
from tsuba.diagnostics.internal import Contained
from tsuba.limits import roomy

_INTERRUPTED, _BROKEN_PIPE = 130, 141


@roomy
def main() -> None:
    # The compiler's objects mostly live to the end, and the collector's default pace would walk them again and again.
    gc.set_threshold(200_000, 20, 100)
    terminal.prepare_streams()
    try:
        status = _run_and_flush()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    # An ordinary exit would wait for NVRTC, which cannot be stopped, and would try a broken stream once more.
    os._exit(status)


def _run_and_flush() -> int:
    try:
        try:
            return _run()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
    except terminal.OutputLost as lost:
        if isinstance(lost.error, BrokenPipeError):
            return _BROKEN_PIPE
        with suppress(terminal.OutputLost):
            reason = str(lost.error.strerror).lower()
            print(f"tsuba: error[output]: cannot write standard output: {reason}", file=sys.stderr, flush=True)
        return 1


def _run() -> int:
    report = Report()
    with Contained(report):
        try:
            app(prog_name="tsuba")
        except SystemExit as leaving:
            return leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
        except BrokenPipeError:
            return _BROKEN_PIPE
    return terminal.show_report(report)
