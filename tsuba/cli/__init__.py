"""The `tsuba` command."""

from __future__ import annotations

import gc
import os
import sys
from contextlib import suppress

_INTERRUPTED, _BROKEN_PIPE = 130, 141


def main() -> None:
    # The compiler's objects mostly live to the end, and the collector's default pace would walk them again and again.
    gc.set_threshold(200_000, 20, 100)
    # A compiler's thread needs Python only for moments, between calls, and should not wait long for them.
    sys.setswitchinterval(0.001)
    try:
        status = _run_and_flush(sys.argv[1:])
    except KeyboardInterrupt:
        status = _INTERRUPTED
    # Leave at once: tearing the interpreter down is slow, and NVRTC may still be busy on a thread.
    import atexit

    atexit._run_exitfuncs()
    os._exit(status)


def _run_and_flush(arguments: list[str]) -> int:
    from tsuba.cli import terminal

    terminal.prepare_streams()
    try:
        try:
            return _run(arguments)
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


def _run(arguments: list[str]) -> int:
    from tsuba.cli import shortcut, terminal
    from tsuba.diagnostics import Report
    from tsuba.diagnostics.internal import Contained

    report = Report()
    with Contained(report):
        try:
            if (status := shortcut.run(arguments)) is not None:
                return status
            from tsuba.cli.app import app

            app(arguments, prog_name="tsuba")
        except SystemExit as leaving:
            return leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
        except BrokenPipeError:
            return _BROKEN_PIPE
    return terminal.show_report(report)
