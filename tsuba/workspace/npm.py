"""Finds the npm packages that are installed, and the files that their package.json names."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tsuba.diagnostics import CompileError
from tsuba.workspace.inputs import Inputs

MANIFEST = "package.json"
_CONDITIONS = ("import", "default")
_PLATFORMS = ("node", "browser")
"""With these, the file that host code gets depends on where it runs."""


def find_installed(specifier: str, folder: Path, inputs: Inputs) -> tuple[Path, str] | None:
    """The real folder of the package that an import from `folder` names, and the rest of the path, as `./x` or `.`."""
    parts = specifier.split("/")
    length = 2 if specifier.startswith("@") else 1
    homes = (parent.joinpath("node_modules", *parts[:length]) for parent in (folder, *folder.parents))
    home = next((home for home in homes if inputs.is_file(home / MANIFEST)), None)
    return (inputs.real_path(home), "/".join([".", *parts[length:]])) if home else None


def installed_name(folder: Path) -> str | None:
    """The name of the package, if the folder is one in a `node_modules`."""
    if folder.parent.name == "node_modules":
        return folder.name
    is_scoped = folder.parent.name.startswith("@") and folder.parent.parent.name == "node_modules"
    return f"{folder.parent.name}/{folder.name}" if is_scoped else None


def read_manifest(root: Path, inputs: Inputs) -> dict[str, Any]:
    """Empty if it cannot be read."""
    try:
        written = json.loads(inputs.read(root / MANIFEST, MANIFEST).text)
    except (CompileError, ValueError, RecursionError):
        return {}
    return written if isinstance(written, dict) else {}


def depends_on_tsuba(root: Path, inputs: Inputs) -> bool:
    lists = map(read_manifest(root, inputs).get, ("dependencies", "peerDependencies"))
    return any(isinstance(names, dict) and "tsuba" in names for names in lists)


def entry_of(root: Path, subpath: str, inputs: Inputs) -> Path | None:
    """What `.`, `./x` or `#x` means to a package. Without `exports`, the path may lack its suffix."""
    manifest = read_manifest(root, inputs)
    table = manifest.get("imports" if subpath.startswith("#") else "exports")
    if table is None and not subpath.startswith("#"):
        main = manifest.get("module") or manifest.get("main") or "index"
        target = main if subpath == "." else subpath
    else:
        is_table = isinstance(table, dict) and all(key.startswith((".", "#")) for key in table)
        choices, rest = best_pattern(table if isinstance(table, dict) and is_table else {".": table}, subpath) or (
            "",
            "",
        )
        chosen = _choose(choices)
        target = chosen.replace("*", rest) if chosen and chosen.startswith("./") else None
    return Path(os.path.normpath(root / target)) if isinstance(target, str) and "\0" not in target else None


def best_pattern(table: Mapping[str, object], text: str) -> tuple[object, str] | None:
    """The value of the key that fits best, and what its `*` stands for. npm and tsc choose alike."""
    if text in table and "*" not in text:
        return table[text], ""
    patterns = [key.partition("*") for key in table if "*" in key]
    for start, _, end in sorted(patterns, key=lambda parts: (-len(parts[0]), -len(parts[2]))):
        if text.startswith(start) and text[len(start) :].endswith(end):
            return table[f"{start}*{end}"], text[len(start) : len(text) - len(end)]
    return None


def _choose(choices: object) -> str | None:
    if isinstance(choices, list):
        return next(filter(None, map(_choose, choices)), None)
    if isinstance(choices, dict):
        key = next((key for key in choices if key in (*_CONDITIONS, *_PLATFORMS)), None)
        return _choose(choices[key]) if key in _CONDITIONS else None
    return choices if isinstance(choices, str) else None
