"""Tells which of a project's files have to do with Tsuba, from their text alone: parsing them all is slow."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tsuba.diagnostics import CompileError, Source, Span
from tsuba.parse import tree
from tsuba.resolve.locate import Locator, Redirects

NAMES_TSUBA = re.compile(r"""["'`]@tsuba/""")
_NAMES_HOST = re.compile(r"""["'`]@tsuba/(gpu/host|test)\b""")
_GAP = r"(?:\s|/\*(?:[^*]|\*(?!/)){0,500}+\*/|//[^\n]*+)*+"
_IMPORT = re.compile(rf"""\b(?:from|import){_GAP}(?:\({_GAP})?(["'`])([^"'`\n]+)\1""")
"""It also finds imports in comments and strings, which only costs time."""
_WHOLE_MODULE = r"\b(?:import|export)\s*(?:[\w$]+\s*,\s*)?[*(]"

Outlets = Mapping[str, list[str]]
"""By a file's real path, the exports through which a kernel's constant may be reached."""


class Sight(NamedTuple):
    """What a `Program` is to take for its `only` and its `redirects`."""

    only: set[Path] | None
    redirects: Redirects


class Scan(NamedTuple):
    names_tsuba: bool
    """True too for a file that cannot be read, so that the compiler says why."""
    imports: dict[str, Path]
    """The source files that it imports, by the paths that it writes. Tsuba's own are left out."""
    is_host: bool = False
    """It names a module of Tsuba's that is for host code alone."""
    written: tuple[str, ...] = ()
    """The paths of all its imports, but for Tsuba's own."""


def scan(path: Path, read: Callable[[Path, str], Source], locator: Locator) -> Scan:
    try:
        source = read(path, path.name)
    except CompileError:
        return Scan(True, {})
    imports: dict[str, Path] = {}
    paths = {found[2]: found for found in _IMPORT.finditer(source.text) if not found[2].startswith("@tsuba/")}
    for written in paths.values():
        with suppress(CompileError):
            target = locator.locate(tree.String(Span(source, *written.span(2)), written[2]), path, is_quiet=True)
            imports |= {written[2]: target} if isinstance(target, Path) else {}
    return Scan(bool(NAMES_TSUBA.search(source.text)), imports, bool(_NAMES_HOST.search(source.text)), tuple(paths))


def may_name(text: str, exports: list[str]) -> bool:
    """Whether a file that imports a module may use one of these exports of it."""
    return "default" in exports or bool(re.search(_WHOLE_MODULE, text)) or any(name in text for name in exports)


def reaching(paths: Iterable[Path], scan_of: Callable[[Path], Scan]) -> set[Path]:
    """The files that name a module of Tsuba's, or import one that does, by any number of steps."""
    pending, found = list(paths), []
    importers: dict[Path, list[Path]] = defaultdict(list, {path: [] for path in pending})
    for path in pending:
        scanned = scan_of(path)
        found += [path] * scanned.names_tsuba
        for imported in scanned.imports.values():
            pending += [imported] * (imported not in importers)
            importers[imported].append(path)
    for path in found:
        found += importers.pop(path, ())
    return set(found)


def near_kernels(path: Path, scan_of: Callable[[Path], Scan]) -> set[Path] | None:
    """Of all that a file of host code imports, what can matter to its use of Tsuba. None if that is all of it.

    Those are the files that reach Tsuba, and all that is imported by one that may be written for kernels.
    """
    near = reaching([path], scan_of)
    for_kernels = [found for found in near if scan_of(found).names_tsuba and not scan_of(found).is_host]
    near |= with_imports(for_kernels, scan_of)
    return None if all(near.issuperset(scan_of(found).imports.values()) for found in near) else near


def with_imports(paths: list[Path], scan_of: Callable[[Path], Scan]) -> set[Path]:
    found = set(paths)
    for path in paths:
        new = set(scan_of(path).imports.values()) - found
        found |= new
        paths += new
    return found
