"""Keeps the diagnostics of each unit current. A unit is checked again only if a file that it reads has changed."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tsuba.check.observer import Observer
from tsuba.check.reuse import Reuse
from tsuba.diagnostics import Diagnostic, Note, Position, Report, Source, Span
from tsuba.diagnostics.diagnostic import Fix
from tsuba.diagnostics.internal import Contained
from tsuba.lsp.barriers import barrier_fix
from tsuba.lsp.units import Document, Overlays, Unit, find_units, start_of
from tsuba.workspace import Inputs


class _Result(NamedTuple):
    diagnostics: list[Diagnostic]
    inputs: Inputs
    touched: frozenset[str]
    """Each path that the check read or looked for."""
    overlays: Overlays
    """The unsaved texts that the check used."""
    reuse: Reuse
    barriers: dict[Diagnostic, Fix | None]
    """For each race that a fix was asked for. An editor asks again whenever the cursor moves."""


class Session:
    """Not thread-safe. Every method takes the open documents, with the most recently edited first."""

    def __init__(self) -> None:
        self._units: list[Unit] = []
        self._problems: list[Diagnostic] = []
        self._results: dict[Path, _Result] = {}
        self._observed: tuple[object, Observer] | None = None

    def refresh(self, documents: Sequence[Document]) -> Iterator[None]:
        """Yields after each unit's check, so that the caller can show its result, or stop for a newer edit."""
        units, self._problems = find_units(documents)
        self._units = sorted(units, key=lambda unit: _rank(unit, documents))
        self._results = {unit.file: self._results[unit.file] for unit in units if unit.file in self._results}
        overlays = _overlays(documents)
        for unit in self._units:
            last = self._results.get(unit.file)
            # A change on disk may be to a setting, which `Reuse` does not compare, so nothing is reused after one.
            last = last if last and last.inputs.unchanged() else None
            if last is None or last.overlays != _relevant(unit, last.touched, overlays):
                self._results[unit.file] = _check(unit, overlays, Reuse(last.reuse if last else None))
                yield

    def diagnostics(self, documents: Sequence[Document]) -> dict[Path, list[Diagnostic]]:
        """The diagnostics of each file, by its real path. One that has no position is put at a file's start."""
        found = list(self._problems)
        for unit in self._units:
            starts = (document.start for document in documents if unit.owns(document.path))
            default = Position(next(starts, start_of(unit.file)))
            for diagnostic in self._results[unit.file].diagnostics if unit.file in self._results else ():
                found += _with_call_sites(diagnostic._replace(position=diagnostic.position or default))
        by_file: dict[Path, dict[object, Diagnostic]] = {}
        for diagnostic in found:
            assert diagnostic.position is not None
            span = diagnostic.position.span
            # Several packages may reach one fault in a file that they all import.
            distinct = by_file.setdefault(real_path(span.source.path), {})
            distinct.setdefault((diagnostic.code, span[1:], diagnostic.message), diagnostic)
        return {path: list(distinct.values()) for path, distinct in by_file.items()}

    def mended_races(self, document: Document, is_asked: Callable[[Span], bool]) -> Iterator[Diagnostic]:
        """The races that a file shows at such places and one barrier mends, with that fix. Each costs a few checks."""
        for unit in self._units:
            result = self._results[unit.file]
            for race in (found for found in result.diagnostics if found.code == "race"):
                for shown in _with_call_sites(race):
                    assert shown.position is not None
                    span = shown.position.span
                    is_wanted = real_path(span.source.path) == document.real and is_asked(span)
                    if is_wanted and (fix := _barrier_for(race, unit, result)):
                        yield shown._replace(fixes=(fix,))

    def observe(self, documents: Sequence[Document], document: Document, line: int) -> Observer:
        """Collects the values on a line for a hover. This is a separate check, so that typing stays fast."""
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
    return next((rank for rank, document in enumerate(documents) if unit.owns(document.path)), len(documents))


def _overlays(documents: Sequence[Document]) -> Overlays:
    return {path: document.text for document in reversed(documents) for path in (document.path, document.real)}


def _relevant(unit: Unit, touched: frozenset[str], overlays: Overlays) -> Overlays:
    return {path: text for path, text in overlays.items() if str(path) in touched or unit.owns(path)}


def _check(unit: Unit, overlays: Overlays, reuse: Reuse) -> _Result:
    report, inputs = Report(), Inputs()
    with Contained(report):
        inputs = unit.check(overlays, report, None, reuse)
    if not reuse.finish(report):
        return _check(unit, overlays, Reuse(None))
    touched = frozenset(
        visited
        for question, path, answer in inputs.records()
        for visited in (path, answer if question == "link" else path)
    )
    return _Result(list(report), inputs, touched, _relevant(unit, touched, overlays), reuse, {})


def _barrier_for(race: Diagnostic, unit: Unit, result: _Result) -> Fix | None:
    def check(source: Source, text: str) -> list[Diagnostic]:
        real = real_path(source.path)
        spellings = [Path(source.path), real, *(path for path in result.overlays if real_path(path) == real)]
        return _check(unit, {**result.overlays, **dict.fromkeys(spellings, text)}, Reuse(result.reuse)).diagnostics

    if race not in result.barriers:
        result.barriers[race] = barrier_fix(race, [found for found in result.diagnostics if found is not race], check)
    return result.barriers[race]


def _with_call_sites(diagnostic: Diagnostic) -> list[Diagnostic]:
    """Repeats an error inside a function at the call in each other file."""
    assert diagnostic.position is not None
    fault, call = diagnostic.position.span, diagnostic.position.caller
    at_calls, shown = [], {fault.source}
    while call is not None:
        if call.span.source not in shown:
            shown.add(call.span.source)
            message = f"{diagnostic.message} (in {os.path.basename(fault.source.path)}, line {fault.line})"
            notes = (Note("the fault is here", fault), *diagnostic.notes)
            at_calls.append(diagnostic._replace(message=message, position=call, notes=notes, fixes=()))
        call = call.caller
    return [diagnostic, *at_calls]
