"""What a project's tsconfig.json says about a file: its compiler options, and where its imports lead."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tsuba.diagnostics import CompileError, Report
from tsuba.workspace.inputs import Inputs
from tsuba.workspace.jsonc import parse_json
from tsuba.workspace.npm import best_pattern, find_installed

_FILE = "tsconfig.json"


class Tsconfig(NamedTuple):
    """With all that it extends."""

    options: dict[str, Any]
    base_url: Path | None = None
    paths_folder: Path | None = None
    """The folder of the file that gives `paths`."""
    covered: tuple[Path, ...] = ()
    """The files and folders that `files` and `include` begin with."""

    def meanings(self, specifier: str) -> Iterator[Path]:
        """The paths to try for an import that is not relative. They may lack a suffix."""
        paths, base = self.options.get("paths"), self.base_url or self.paths_folder
        if base and isinstance(paths, dict) and (found := best_pattern(paths, specifier)):
            targets, rest = found
            yield from (base / target.replace("*", rest) for target in _strings(targets))
        if self.base_url:
            yield self.base_url / specifier


class Tsconfigs:
    """A file that cannot be read counts as empty: tsc is the one to complain of it."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = inputs
        self._by_folder: dict[Path, list[Tsconfig]] = {}

    def of(self, file: Path) -> Tsconfig:
        """The nearest one, or the one of its `references` that covers the file."""
        own, *referenced = self._nearest(file.parent)
        covering = (config for config in referenced if any(map(file.is_relative_to, config.covered)))
        found = next(covering, own)
        # Some templates give `paths` in the outer file alone.
        return found if found.paths_folder else found._replace(**_paths_from(own, found))

    def _nearest(self, folder: Path) -> list[Tsconfig]:
        if folder not in self._by_folder:
            if self._inputs.is_file(folder / _FILE):
                references = self._read(folder / _FILE).get("references")
                references = references if isinstance(references, list) else []
                named = [item.get("path") for item in references if isinstance(item, dict)]
                files = [
                    _inside(folder, name if name.endswith(".json") else f"{name}/{_FILE}") for name in _strings(named)
                ]
                self._by_folder[folder] = [self._whole(file, file.parent, ()) for file in (folder / _FILE, *files)]
            elif folder == folder.parent or folder.name == "node_modules":
                self._by_folder[folder] = [Tsconfig({})]
            else:
                self._by_folder[folder] = self._nearest(folder.parent)
        return self._by_folder[folder]

    def _whole(self, file: Path, home: Path, extending: tuple[Path, ...]) -> Tsconfig:
        """`home` is what `${configDir}` means."""
        written = {} if file in extending else self._read(file, home)
        options = written.get("compilerOptions")
        options = options if isinstance(options, dict) else {}
        base_url = next((_inside(file.parent, url) for url in _strings(options.get("baseUrl"))), None)
        patterns = [*_strings(written.get("files")), *_strings(written.get("include"))]
        covered = tuple(_inside(file.parent, re.sub(r"[^/]*[*?].*", "", pattern)) for pattern in patterns)
        whole = Tsconfig(options, base_url, file.parent if "paths" in options else None, covered)
        for name in reversed(_strings(written.get("extends"))):
            if extended := self._extended(file.parent, name):
                base = self._whole(extended, home, (*extending, file))
                whole = Tsconfig(
                    base.options | whole.options,
                    whole.base_url or base.base_url,
                    whole.paths_folder or base.paths_folder,
                    whole.covered or base.covered,
                )
        return whole

    def _extended(self, folder: Path, name: str) -> Path | None:
        if not name.startswith((".", "/")):
            if (installed := find_installed(name, folder, self._inputs)) is None:
                return None
            folder, name = installed
        candidates = (_inside(folder, path) for path in (name, f"{name}.json", f"{name}/{_FILE}"))
        return next(filter(self._inputs.is_file, candidates), None)

    def _read(self, file: Path, home: Path | None = None) -> dict[str, Any]:
        try:
            written = parse_json(self._inputs.read(file, file.name, "config"), Report()).plain
        except CompileError:
            return {}
        return dict(_with_home(written, home or file.parent)) if isinstance(written, dict) else {}


def _paths_from(outer: Tsconfig, inner: Tsconfig) -> dict[str, Any]:
    options = inner.options | {key: value for key, value in outer.options.items() if key == "paths"}
    return {"options": options, "paths_folder": outer.paths_folder, "base_url": inner.base_url or outer.base_url}


def _with_home(value: Any, home: Path) -> Any:
    if isinstance(value, dict):
        return {key: _with_home(item, home) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_home(item, home) for item in value]
    return value.replace("${configDir}", str(home)) if isinstance(value, str) else value


def _strings(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str) and "\0" not in item]


def _inside(folder: Path, name: str) -> Path:
    return Path(os.path.normpath(folder / name))
