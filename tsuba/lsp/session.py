"""Keeps each unit's diagnostics current, checking again only what an edit or a change on disk reaches."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tsuba.check.observer import Observer
from tsuba.check.reuse import Reuse
from tsuba.diagnostics import Diagnostic, Note, Position, Report, Span
from tsuba.diagnostics.internal import Contained
from tsuba.lsp.units import Document, Overlays, Unit, find_units, start_of
from tsuba.workspace import SHIPPED, Inputs


class _Result(NamedTuple):
    diagnostics: list[Diagnostic]
    inputs: Inputs
    touched: frozenset[str]
    """Each path that was read or sought."""
    overlays: Overlays
    """The open texts that it depends on."""
    reuse: Reuse


class Session:
    """One thread at a time may use it. Documents come with the one that was edited last first."""

    def __init__(self) -> None:
        self._units: list[Unit] = []
        self._problems: list[Diagnostic] = []
        self._results: dict[Path, _Result] = {}
        self._observed: tuple[object, Observer] | None = None

    def refresh(self, documents: Sequence[Document]) -> Iterator[None]:
        """Pauses after each check, so that its result can be shown, and the rest dropped if another edit has come."""
        units, self._problems = find_units(documents)
        self._units = sorted(units, key=lambda unit: _rank(unit, documents))
        self._results = {unit.file: self._results[unit.file] for unit in units if unit.file in self._results}
        overlays = _overlays(documents)
        for unit in self._units:
            last = self._results.get(unit.file)
            # Reuse compares only sources, so a change on disk, which may be to any setting, starts afresh.
            last = last if last and last.inputs.unchanged() else None
            if last is None or last.overlays != _relevant(unit, last.touched, overlays):
                self._results[unit.file] = _check(unit, overlays, Reuse(last.reuse if last else None))
                yield

    def diagnostics(self, documents: Sequence[Document]) -> dict[Path, list[Diagnostic]]:
        """By each file's real path. Every one has a position."""
        found = list(self._problems)
        for unit in self._units:
            homes = [each.start for each in documents if unit.owns(each.path)] or [start_of(unit.file)]
            for each in self._results[unit.file].diagnostics if unit.file in self._results else ():
                found += _with_echoes(each) if each.position else [each._replace(position=Position(homes[0]))]
        by_file: dict[Path, dict[object, Diagnostic]] = {}
        for each in found:
            assert each.position is not None
            span = each.position.span
            # Several packages may reach one fault in a file that they all import.
            by_file.setdefault(real_path(span.source.path), {}).setdefault((each.code, span[1:], each.message), each)
        return {path: list(each.values()) for path, each in by_file.items()}

    def observe(self, documents: Sequence[Document], document: Document, line: int) -> Observer:
        """It takes a run of its own, so that typing never pays for hovers."""
        for _ in self.refresh(documents):
            pass
        units = [unit for unit in self._units if document.real in self._results[unit.file].overlays]
        question = document.real, line, [self._results[unit.file] for unit in units]
        if self._observed is None or self._observed[0] != question:
            observer = Observer(lambda source: real_path(source.path) == document.real, line)
            for unit in units:
                with Contained(Report()):
                    unit.check(_overlays(documents), Report(), observer, None)
            self._observed = question, observer
        return self._observed[1]


def real_path(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _rank(unit: Unit, documents: Sequence[Document]) -> int:
    return next((rank for rank, each in enumerate(documents) if unit.owns(each.path)), len(documents))


def _overlays(documents: Sequence[Document]) -> Overlays:
    return {path: each.text for each in reversed(documents) for path in (each.path, each.real)}


def _relevant(unit: Unit, touched: frozenset[str], overlays: Overlays) -> Overlays:
    return {path: text for path, text in overlays.items() if str(path) in touched or unit.owns(path)}


def _check(unit: Unit, overlays: Overlays, reuse: Reuse) -> _Result:
    report, inputs = Report(), Inputs()
    with Contained(report):
        inputs = unit.check(overlays, report, None, reuse)
    if not reuse.finish(report):
        return _check(unit, overlays, Reuse(None))
    touched = frozenset(
        each for question, path, answer in inputs.records() for each in (path, answer if question == "link" else path)
    )
    return _Result(list(report), inputs, touched, _relevant(unit, touched, overlays), reuse)


def _with_echoes(diagnostic: Diagnostic) -> list[Diagnostic]:
    """A fault inside a function shows at the call in each other file too. In Tsuba's own modules, only there."""
    assert diagnostic.position is not None
    fault, call = diagnostic.position.span, diagnostic.position.caller
    echoes, shown = [], {fault.source}
    while call is not None:
        if call.span.source not in shown and not _is_shipped(call.span):
            shown.add(call.span.source)
            message = f"{diagnostic.message} (in {os.path.basename(fault.source.path)}, line {fault.line})"
            notes = (Note("the fault is here", fault), *diagnostic.notes)
            echoes.append(diagnostic._replace(message=message, position=call, notes=notes, fixes=()))
        call = call.caller
    return echoes if echoes and _is_shipped(fault) else [diagnostic, *echoes]


def _is_shipped(span: Span) -> bool:
    return Path(span.source.path).is_relative_to(SHIPPED)
