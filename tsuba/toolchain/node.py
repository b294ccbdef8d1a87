"""Finds Node and the npm packages that running needs, and strips types with esbuild."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from tsuba.diagnostics import CompileError
from tsuba.toolchain import environment
from tsuba.workspace import RUNTIMES

TOOLS = RUNTIMES / "node/dist"
OLDEST = (20, 8)
_PACKAGES = {"koffi": (3, 0), "esbuild": (0, 19)}
"""With the oldest version of each that works."""


class Node(NamedTuple):
    program: str
    version: str


class Package(NamedTuple):
    folder: str
    version: str


class Refusal(NamedTuple):
    """What esbuild says of a source. The line counts from 1, and the column from 0 in bytes of UTF-8."""

    text: str
    line: int
    column: int


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall("[0-9]+", version)[:2]))


def find_node() -> Node:
    oldest = ".".join(map(str, OLDEST))
    advice = f"install Node {oldest} or later from https://nodejs.org; `tsuba build` needs none"
    program = shutil.which("node")
    try:
        version = program and subprocess.run([program, "--version"], capture_output=True, text=True, timeout=20).stdout
    except (OSError, ValueError, subprocess.TimeoutExpired):
        version = None
    if not program or not version or not re.match(r"v[0-9]+\.[0-9]+", version):
        message = "TypeScript programs and tests run on Node, and there is no working `node` on the PATH"
        raise CompileError("toolchain", message, help=advice)
    if _numbers(version) < OLDEST:
        raise CompileError("toolchain", f"Node {version.strip()}, at {program}, is too old", help=advice)
    return Node(program, version.strip())


def find_packages(start: Path, workspace: Path) -> dict[str, Package]:
    """Looks for the npm packages as Node would from `start`."""
    start = TOOLS if environment.is_private() else start  # The npm package brings its own.
    found = {name: package for name in _PACKAGES if (package := _find_package(name, start))}
    if missing := [name for name in _PACKAGES if name not in found]:
        is_listed = all(f'"{name}"' in _text(workspace / "package.json") for name in missing)
        command = "npm install" if is_listed else f"npm install {' '.join(missing)}"
        message = f"running needs {' and '.join(missing)} in node_modules"
        raise CompileError("toolchain", message, help=f"run `{command}` in {workspace}")
    for name, (folder, version) in found.items():
        if _numbers(version) < _PACKAGES[name]:
            advice = f"run `npm install {name}@latest` in {workspace}"
            raise CompileError("toolchain", f"{name} {version}, in {folder}, is too old", help=advice)
    return found


def require_loadable(paths: Iterable[Path]) -> None:
    """Refuses the paths that have no `file:` URL, by which Node names its modules."""
    for path in map(os.path.realpath, paths):
        if found := re.search(r"[^/]*[\\\udc80-\udcff][^/]*", path):
            fault = "has a backslash" if "\\" in found[0] else "is not UTF-8"
            message = f"Node cannot load modules from {path}, as the name `{found[0]}` {fault}"
            raise CompileError("toolchain", message, help="rename it; `tsuba build` takes any name")


def _find_package(name: str, start: Path) -> Package | None:
    for folder in (parent / "node_modules" / name for parent in (start, *start.parents)):
        if version := re.search(r'"version": *"([^"]*)"', _text(folder / "package.json")):
            return Package(str(folder.resolve()), version[1])
    return None


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""


def transpile(node: Node, esbuild: Package, tsconfig: str, sources: Mapping[str, str]) -> list[str | list[Refusal]]:
    """Each source's JavaScript, with a source map in it, or its errors."""
    asked = json.dumps({"esbuild": esbuild.folder, "tsconfig": tsconfig, "sources": list(sources.items())})
    process = subprocess.run([node.program, TOOLS / "transpile.mjs"], input=asked.encode(), capture_output=True)
    try:
        results = json.loads(process.stdout)
    except ValueError:
        reason = re.search(r"^\w*Error\b.*?: *\n?(.+)", process.stderr.decode(errors="replace"), re.MULTILINE)
        message = f"esbuild does not run{f': {reason[1]}' if reason else ''}"
        raise CompileError("toolchain", message, help="remove node_modules, and run `npm install` again") from None
    return [done["code"] if "code" in done else [Refusal(**error) for error in done["errors"]] for done in results]
