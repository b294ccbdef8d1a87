"""Turns whatever goes wrong inside Tsuba into a diagnostic."""

from __future__ import annotations

from types import TracebackType

from tsuba.diagnostics.diagnostic import CompileError, Diagnostic, Report, TsubaError, is_debugging
from tsuba.diagnostics.source import Position

BUG_HELP = "this is a bug in Tsuba, not in your code: please report it with the source that causes it"


class Contained:
    """Catches any exception in a `with` block and adds it to the report. The code after the block then runs.

    With `TSUBA_DEBUG=1` an unexpected exception is raised as it is.
    """

    def __init__(self, report: Report, at: Position | None = None) -> None:
        self._report = report
        self._at = at

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> bool:
        if not isinstance(error, Exception):
            return False
        if isinstance(error, CompileError):
            found = error.diagnostic
        elif isinstance(error, TsubaError):
            found = Diagnostic(error.code, str(error))
        elif is_debugging():
            return False
        elif isinstance(error, RecursionError):
            found = Diagnostic("limit", "the program nests too deeply to compile", help="split its deepest expression")
        elif isinstance(error, MemoryError):
            found = Diagnostic("limit", "the compiler ran out of memory", help="unroll less, or free some memory")
        else:
            message = f"Tsuba failed unexpectedly: {type(error).__name__}: {error}{_origin(trace)}"
            found = Diagnostic("internal", message, help=f"{BUG_HELP}, and the traceback that TSUBA_DEBUG=1 shows")
        self._report.add(found._replace(position=found.position or self._at))
        return True


def _origin(trace: TracebackType | None) -> str:
    """The innermost place in Tsuba's own code."""
    origin = ""
    while trace is not None:
        module = trace.tb_frame.f_globals.get("__name__", "")
        if module.startswith("tsuba."):
            origin = f" (in {module}, line {trace.tb_lineno})"
        trace = trace.tb_next
    return origin
