"""Source positions, diagnostics and the error that carries them."""

from tsuba.diagnostics.diagnostic import CompileError, Diagnostic, Note, Report, TsubaError
from tsuba.diagnostics.source import Position, Source, Span

__all__ = ["CompileError", "Diagnostic", "Note", "Position", "Report", "Source", "Span", "TsubaError"]
