"""What Tsuba says when something is wrong. Each code has a page in `codes/`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from tsuba.diagnostics.source import Position, Span

Severity = Literal["error", "warning", "note", "hint"]


class Note(NamedTuple):
    """A second place that explains a diagnostic."""

    message: str
    span: Span


class Edit(NamedTuple):
    span: Span
    text: str


class Fix(NamedTuple):
    """A replacement that an editor can offer."""

    title: str
    span: Span
    text: str
    also: tuple[Edit, ...] = ()
    """Other replacements in the same file that go with it."""


class Diagnostic(NamedTuple):
    code: str
    message: str
    position: Position | None = None
    help: str = ""
    notes: tuple[Note, ...] = ()
    severity: Severity = "error"
    fixes: tuple[Fix, ...] = ()


class TsubaError(Exception):
    """Any failure of Tsuba. `file` and `line` are set if a line of source caused it."""

    def __init__(self, code: str, message: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.file = file
        self.line = line

    def __reduce__(self) -> tuple[object, ...]:
        return TsubaError, (self.code, str(self), self.file, self.line)


class CompileError(Exception):
    """Stops the current step, such as checking one kernel. Its catcher adds the diagnostic to a `Report`."""

    def __init__(
        self,
        code: str,
        message: str,
        at: Position | Span | None = None,
        help: str = "",
        notes: Sequence[Note] = (),
        fixes: Sequence[Fix] = (),
    ) -> None:
        super().__init__(message)
        position = Position(at) if isinstance(at, Span) else at
        self.diagnostic = Diagnostic(code, message, position, help, tuple(notes), "error", tuple(fixes))


class Report:
    """The diagnostics of one run. One that repeats at the same place, for another call or target, is kept once."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, object], Diagnostic] = {}

    def add(self, diagnostic: Diagnostic) -> None:
        raised, diagnostic = diagnostic.position, _on_authors_line(diagnostic)
        # A file that two packages import is read twice, so places are compared by path.
        span = diagnostic.position and diagnostic.position.span
        place = (span.source.path, span.start, span.end) if span else diagnostic.message
        if raised and raised.span.source.is_shipped and ("tile", place) in self._found:
            return  # The library went on with arguments that it had refused.
        self._found.setdefault((diagnostic.code, place), diagnostic)

    def extend(self, diagnostics: Iterable[Diagnostic]) -> None:
        for diagnostic in diagnostics:
            self.add(diagnostic)

    def error(
        self, code: str, message: str, at: Position | Span | None, help: str = "", notes: Sequence[Note] = ()
    ) -> None:
        self.add(CompileError(code, message, at, help, notes).diagnostic)

    def warn(
        self, code: str, message: str, at: Position | Span | None, help: str = "", fixes: Sequence[Fix] = ()
    ) -> None:
        self.add(CompileError(code, message, at, help, fixes=fixes).diagnostic._replace(severity="warning"))

    @property
    def failed(self) -> bool:
        return any(diagnostic.severity == "error" for diagnostic in self._found.values())

    def __iter__(self) -> Iterator[Diagnostic]:
        """In the order of files and lines."""
        return iter(sorted(self._found.values(), key=_place))


def is_debugging() -> bool:
    return os.environ.get("TSUBA_DEBUG", "0") not in ("", "0")


def _on_authors_line(diagnostic: Diagnostic) -> Diagnostic:
    """Moves a diagnostic out of Tsuba's own modules, to the call that led there, and leaves out their frames."""
    inner = diagnostic.position
    if inner is None or inner.caller is None or is_debugging() or (own := inner.outside_library()) is None:
        return diagnostic
    if not inner.span.source.is_shipped:
        return diagnostic._replace(position=own)
    # A library's own test of its arguments says all that there is to say.
    raised = () if diagnostic.code == "tile" else (Note("it is found here, in Tsuba's library", inner.span),)
    return diagnostic._replace(position=own, notes=(*diagnostic.notes, *raised), fixes=())


def _place(diagnostic: Diagnostic) -> tuple[str, int]:
    if diagnostic.position is None:
        return "", 0
    span = diagnostic.position.span
    return span.source.path, span.start
