"""`tsuba init` in a project that exists. It adds what is missing, so a second run changes nothing."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tsuba.cli.config_edits import ConfigFile, Unfamiliar
from tsuba.cli.terminal import say, show_report
from tsuba.diagnostics import CompileError, Report
from tsuba.diagnostics.internal import Contained
from tsuba.run.cards import cards_present
from tsuba.toolchain.pin import default_version
from tsuba.workspace import PACKAGE_FILE, WORKSPACE_FILE, Inputs, npm, open_workspace
from tsuba.workspace.config import DEFAULT_GENERATED, package_name_for
from tsuba.workspace.layout import SOURCE_FOLDER
from tsuba.workspace.text import replace_bytes
from tsuba.workspace.tsconfig import Tsconfigs

_TYPES_FILE = "tsuba-env.d.ts"
_TYPES = '// Gives tsc and editors the @tsuba/* modules.\n/// <reference types="tsuba" />\n'
_SUFFIXES = (".js", ".mjs", ".ts", ".cjs", ".mts", ".cts")
_MINUS_RULE = "@typescript-eslint/no-unsafe-unary-minus"
_NEW_CONFIG = 'import tsuba from "tsuba/vite";\n\nexport default {\n  plugins: [tsuba()],\n};\n'


class Change(NamedTuple):
    path: Path
    data: bytes | None
    """None for a change that is left to the user."""
    what: str


def adopt(device: str | None) -> int:
    report = Report()
    with Contained(report):
        if changes := _Project(Path.cwd(), device, report).changes():
            _apply(changes)
        elif not report.failed:
            say("This project is set up for Tsuba already. Nothing was changed.")
    return show_report(report)


def _apply(changes: list[Change]) -> None:
    for path, data, what in changes:
        name = os.path.relpath(path)
        if data is None:
            say(f"To do    {name}: {what}", "warning")
            continue
        verb = "Changed" if os.path.lexists(path) else "Created"
        try:
            replace_bytes(Path(os.path.realpath(path)), data)
        except OSError as error:
            message = f"cannot write {name}: {str(error.strerror).lower()}"
            raise CompileError("output", message, help="mend that, and run `tsuba init` again for the rest") from None
        say(f"{verb}  {name}: {what}")


class _Project:
    def __init__(self, root: Path, device: str | None, report: Report) -> None:
        self._root, self._device, self._report, self._inputs = root, device, report, Inputs()
        if not os.path.isfile(root / npm.MANIFEST):
            advice = "run it in the folder of a project, or write a new workspace with `tsuba init DIR`"
            raise CompileError("config", f"there is no {npm.MANIFEST} in {root}", help=advice)
        self._manifest = npm.read_manifest(root, self._inputs)
        lists = (self._manifest.get(key) for key in ("dependencies", "devDependencies"))
        self._uses = {name for names in lists if isinstance(names, dict) for name in names}

    def changes(self) -> list[Change]:
        if os.path.lexists(self._root / WORKSPACE_FILE):
            if (selection := open_workspace(self._root, self._report)) is None:
                return []
            packages = selection.workspace.packages.values()
            sources, changes = next(iter(packages)).source_root, []
            outputs = [package.generated.relative_to(self._root).as_posix() for package in packages]
        else:
            is_taken = os.path.lexists(self._root / DEFAULT_GENERATED) or self._sources().name == DEFAULT_GENERATED
            sources, outputs = self._sources(), ["tsuba-generated" if is_taken else DEFAULT_GENERATED]
            changes = list(self._workspace(sources, outputs[0]))
        changes += self._ignored_by_git(outputs)
        changes += self._ignored_by_eslint(outputs)
        if npm.find_installed("tsuba", self._root, self._inputs):
            return [*changes, *self._types(sources), *self._plugins()]
        advice = "for the types and the plugins, install Tsuba's npm package, and run `npx tsuba init`"
        return [*changes, Change(self._root / npm.MANIFEST, None, advice)]

    def _sources(self) -> Path:
        covered = Tsconfigs(self._inputs).of(self._root / SOURCE_FOLDER / _TYPES_FILE).covered
        folders = [folder for folder in covered if os.path.isdir(folder) and folder.is_relative_to(self._root)]
        usual = self._root / SOURCE_FOLDER
        return usual if os.path.isdir(usual) else folders[0] if len(folders) == 1 else self._root

    def _workspace(self, sources: Path, output: str) -> Iterator[Change]:
        """The workspace's file comes last, as it marks these two as done."""
        name = package_name_for(str(self._manifest.get("name") or self._root.name).rpartition("/")[2])
        folder = sources.relative_to(self._root).as_posix()
        package = {"schema": 1, "name": name} | ({} if folder == SOURCE_FOLDER else {"sources": folder})
        if not os.path.lexists(self._root / PACKAGE_FILE):
            yield Change(self._root / PACKAGE_FILE, _json(package), f"this folder is the package `{name}`")
        backend, reason = self._backend()
        workspace = {
            "schema": 1,
            **({} if output == DEFAULT_GENERATED else {"generatedDirName": output}),
            "gpu": {"backend": backend, "cuda": {"sm": "all", "nvrtc": default_version()}},
        }
        yield Change(self._root / WORKSPACE_FILE, _json(workspace), f"the default device is {backend}, as {reason}")

    def _backend(self) -> tuple[str, str]:
        if self._device:
            return self._device.partition(":")[0], "you asked"
        if "vite" in self._uses:
            return "webgpu", "the project uses Vite"
        return ("cuda", "this machine has an NVIDIA GPU") if cards_present() else ("cpu", "there is no NVIDIA GPU here")

    def _types(self, sources: Path) -> Iterator[Change]:
        has_own = os.path.isdir(self._root / ".tsuba/modules")
        if not has_own and not os.path.lexists(sources / _TYPES_FILE) and os.path.isdir(sources):
            yield Change(sources / _TYPES_FILE, _TYPES.encode(), "the types of the @tsuba/* modules")

    def _ignored_by_git(self, outputs: list[str]) -> Iterator[Change]:
        return _with_lines(self._root / ".gitignore", [*(f"/{output}/" for output in outputs), ".tsuba-stage-*/"])

    def _ignored_by_eslint(self, outputs: list[str]) -> Iterator[Change]:
        patterns = [f"{output}/" for output in outputs]
        if path := self._config("eslint"):
            if missing := [
                name for name in patterns if not re.search(rf"['\"/]{re.escape(name[:-1])}['\"/]", _text(path))
            ]:
                what = f"ignores {', '.join(missing)}"
                yield _edit(
                    path, lambda file: file.with_ignored(missing), what, f"add {{ ignores: {json.dumps(missing)} }}"
                )
            is_first_run = not os.path.lexists(self._root / WORKSPACE_FILE)
            if is_first_run and "TypeChecked" in (text := _text(path)) and _MINUS_RULE not in text:
                yield Change(path, None, f"turn off {_MINUS_RULE}, which does not know that an `f32` is a number")
        elif "eslintConfig" in self._manifest or any(self._root.glob(".eslintrc*")):
            yield from _with_lines(self._root / ".eslintignore", [f"/{pattern}" for pattern in patterns])

    def _plugins(self) -> Iterator[Change]:
        vite, vitest, rollup = map(self._config, ("vite", "vitest", "rollup"))
        if vite and vitest and re.search(r"""["']\./vite\.config\b""", _text(vitest)):
            vitest = None  # It takes the plugins of Vite's.
        for path, module in ((vite, "tsuba/vite"), (vitest, "tsuba/vite"), (rollup, "tsuba/rollup")):
            if path and not re.search(f"""["']{module}["']""", _text(path)):
                yield _with_plugin(path, module)
        if not vite and ("vite" in self._uses or ("vitest" in self._uses and not vitest)):
            name = f"{'vite' if 'vite' in self._uses else 'vitest'}.config"
            suffix = ".ts" if self._manifest.get("type") == "module" else ".mts"
            yield Change(self._root / f"{name}{suffix}", _NEW_CONFIG.encode(), "uses the plugin tsuba/vite")
        if not (vite or rollup or "vite" in self._uses or os.path.lexists(self._root / WORKSPACE_FILE)):
            advice = "start programs with `node --import tsuba/register` or `tsx --import tsuba/register`"
            bundling = ", and give esbuild the plugin of tsuba/esbuild" * ("esbuild" in self._uses)
            yield Change(self._root / npm.MANIFEST, None, advice + bundling)

    def _config(self, tool: str) -> Path | None:
        return next(filter(os.path.isfile, (self._root / f"{tool}.config{suffix}" for suffix in _SUFFIXES)), None)


def _with_plugin(path: Path, module: str) -> Change:
    by_hand = f'add `import tsuba from "{module}"`, and put `tsuba()` first in `plugins`'
    return _edit(path, lambda file: file.with_plugin(module), f"uses the plugin {module}", by_hand)


def _edit(path: Path, edit: Callable[[ConfigFile], bytes], what: str, by_hand: str) -> Change:
    with suppress(Unfamiliar):
        return Change(path, edit(ConfigFile(path)), what)
    return Change(path, None, by_hand)


def _with_lines(path: Path, lines: list[str]) -> Iterator[Change]:
    """A line without the leading or the last `/` does as well."""
    try:
        held = path.read_bytes() if os.path.lexists(path) else b""
    except OSError:
        held = None
    present = {line.strip("/ \ufeff") for line in (held or b"").decode(errors="replace").splitlines()}
    if not (missing := [line for line in lines if line.strip("/") not in present]):
        return
    if held is None or b"\0" in held:  # UTF-16, which git does not read.
        yield Change(path, None, f"add {' and '.join(missing)}")
        return
    ending = "\r\n" if b"\r\n" in held else "\n"
    added = ending * (held[-1:] not in b"\n") + "".join(line + ending for line in missing)
    yield Change(path, held + added.encode(), f"ignores {', '.join(missing)}")


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8", "replace")
    except OSError:
        return ""


def _json(value: object) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()
