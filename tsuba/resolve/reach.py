"""Tells which of a project's files have to do with Tsuba, from their text alone: parsing them all is slow."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tsuba.diagnostics import CompileError, Source, Span
from tsuba.parse import tree
from tsuba.resolve.locate import Locator

NAMES_TSUBA = re.compile(r"""["'`]@tsuba/""")
_IMPORT = re.compile(r"""\b(?:from|import)\s*(?:\(\s*)?(["'`])([^"'`\n]+)\1""")
"""It also finds imports in comments and strings, which only costs time."""


class Scan(NamedTuple):
    names_tsuba: bool
    """True too for a file that cannot be read, so that the compiler says why."""
    imports: dict[str, Path]
    """The source files that it imports, by the paths that it writes. Tsuba's own are left out."""


def scan(path: Path, read: Callable[[Path, str], Source], locator: Locator) -> Scan:
    try:
        source = read(path, path.name)
    except CompileError:
        return Scan(True, {})
    imports: dict[str, Path] = {}
    for written in (found for found in _IMPORT.finditer(source.text) if not found[2].startswith("@tsuba/")):
        with suppress(CompileError):
            target = locator.locate(tree.String(Span(source, *written.span(2)), written[2]), path, is_quiet=True)
            imports |= {written[2]: target} if isinstance(target, Path) else {}
    return Scan(bool(NAMES_TSUBA.search(source.text)), imports)


def reaching(paths: Iterable[Path], scan_of: Callable[[Path], Scan]) -> set[Path]:
    """The files that name a module of Tsuba's, or import one that does, by any number of steps."""
    pending, found = list(paths), []
    importers: dict[Path, list[Path]] = defaultdict(list, {path: [] for path in pending})
    for path in pending:
        scanned = scan_of(path)
        found += [path] * scanned.names_tsuba
        for imported in () if scanned.names_tsuba else scanned.imports.values():
            pending += [imported] * (imported not in importers)
            importers[imported].append(path)
    for path in found:
        found += importers.pop(path, ())
    return set(found)
