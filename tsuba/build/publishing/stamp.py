"""A note of a package's last build, which tells without the compiler whether another would change anything.

A stamp names paths on this machine, so it lives in the cache and not among the generated files.
"""

from __future__ import annotations

import json
import os
from typing import Any

from tsuba.build.model import Built, Request
from tsuba.build.publishing.index import Index, read_index, read_intact
from tsuba.build.publishing.lock import locked
from tsuba.diagnostics import Diagnostic, Note, Position, Report, Source, Span
from tsuba.manifest import FILE_NAME as MANIFEST
from tsuba.toolchain.cache import Cache
from tsuba.workspace import Inputs, Package, Workspace


class Stamp:
    def __init__(self, workspace: Workspace, package: Package, request: Request) -> None:
        self.inputs = Inputs()
        """What the package's build read, once that is recalled or made."""
        self._folder = package.generated
        self._flavour = request.flavour
        self._cache = Cache()
        self._key = self._cache.key("stamp", repr((package, workspace.inputs.files)), request.identity())

    def recall(self, report: Report) -> Built | None:
        """The last build, with its warnings added to the report, if nothing that it read or wrote has changed."""
        stamp = self._cache.get(self._key) if os.path.exists(self._folder) else None
        if stamp is None or not Inputs(stamp["inputs"]).unchanged():
            return None
        with locked(self._folder, shared=True):
            index = read_index(self._folder)
            files = read_intact(self._folder, index.files) if index and self._part(index) == stamp["output"] else None
        if files is None or MANIFEST not in files:
            return None
        self.inputs.extend(stamp["inputs"])
        sources = {path: Source(path, name, text) for path, name, text in stamp["sources"]}
        report.extend(_decode(warning, sources) for warning in stamp["warnings"])
        return Built(self._folder, json.loads(files[MANIFEST]), unchanged=True)

    def record(self, index: Index, report: Report) -> None:
        sources: set[Source] = set()
        warnings = [_encode(warning, sources) for warning in report]
        texts = [(source.path, source.name, source.text) for source in sources]
        stamp = {"inputs": self.inputs.records(), "output": self._part(index), "warnings": warnings, "sources": texts}
        self._cache.put(self._key, stamp)

    def _part(self, index: Index) -> object:
        """This flavour's part of the index, which a build of another flavour does not change."""
        return index.sources, index.flavours.get(self._flavour), index.toolchains.get(self._flavour)


def _encode(warning: Diagnostic, sources: set[Source]) -> object:
    def place(span: Span) -> tuple[str, int, int]:
        sources.add(span.source)
        return span.source.path, span.start, span.end

    chain = [warning.position.span, *warning.position.callers()] if warning.position else []
    notes = [(note.message, place(note.span)) for note in warning.notes]
    return warning.code, warning.message, [place(span) for span in chain], warning.help, notes, warning.severity


def _decode(data: Any, sources: dict[str, Source]) -> Diagnostic:
    def span(path: str, start: int, end: int) -> Span:
        return Span(sources[path], start, end)

    code, message, chain, advice, notes, severity = data
    position = None
    for place in reversed(chain):
        position = Position(span(*place), position)
    return Diagnostic(code, message, position, advice, tuple(Note(text, span(*at)) for text, at in notes), severity)
