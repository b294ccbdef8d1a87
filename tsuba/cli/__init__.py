"""The `tsuba` command."""

from __future__ import annotations

import gc
import os
import sys

_INTERRUPTED, _BROKEN_PIPE = 130, 141


def main() -> None:
    # The compiler's objects mostly live to the end, and the collector's default pace would walk them again and again.
    gc.set_threshold(200_000, 20, 100)
    # A compiler's thread needs Python only for moments, between calls, and should not wait long for them.
    sys.setswitchinterval(0.001)
    try:
        status = _run(sys.argv[1:])
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except BrokenPipeError:
        status = _BROKEN_PIPE
    except OSError:  # The output cannot be written, so neither can a message.
        status = 1
    # Leave at once: tearing the interpreter down is slow, and NVRTC may still be busy on a thread.
    import atexit

    atexit._run_exitfuncs()
    os._exit(status)


def _run(arguments: list[str]) -> int:
    from tsuba.cli import shortcut, terminal
    from tsuba.diagnostics import Report
    from tsuba.diagnostics.internal import Contained

    terminal.prepare_streams()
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
