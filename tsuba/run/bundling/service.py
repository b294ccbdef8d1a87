"""Answers the plugin's questions, each a line of JSON. `npm/src/compiler.ts` has their types.

The process stays alive between edits, as importing the compiler takes longer than compiling a kernel.
"""

from __future__ import annotations

import gc
import json
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from tsuba.build.model import Request
from tsuba.diagnostics import CompileError, Report
from tsuba.diagnostics.internal import Contained
from tsuba.diagnostics.render import render, to_json
from tsuba.limits import deep_recursion
from tsuba.resolve.locate import Locator
from tsuba.resolve.reach import Scan, near_kernels, scan
from tsuba.run.cards import cards_present
from tsuba.run.settings import settings_of
from tsuba.toolchain.cache import Cache
from tsuba.workspace import PACKAGE_FILE, SHIPPED, WORKSPACE_FILE, Inputs, Workspace, open_workspace, read_source

if TYPE_CHECKING:
    from tsuba.run.bundling.module import Script

Json = dict[str, Any]


def serve(questions: Iterable[bytes], answers: BinaryIO) -> int:
    projects: dict[Path, _Project] = {}
    for line in questions:
        asked, report, inputs = json.loads(line), Report(), Inputs()
        answer: Json = {}
        with Contained(report), deep_recursion():
            root = _root_of(asked["folders"])
            if root not in projects or not projects[root].is_current(asked["generation"]):
                projects.pop(root, None)
                projects[root] = _Project(root, asked["generation"], report)
            inputs.extend(projects[root].workspace.inputs.records())
            answer = projects[root].answer(asked, inputs, report)
        errors = [found for found in report if found.severity == "error"]
        if errors:
            answer = {"error": to_json(errors)[0] | {"message": "\n\n".join(map(render, errors))}}
        answer["watched"] = [str(path) for path in inputs.files if not path.is_relative_to(SHIPPED)]
        answers.write(json.dumps(answer).encode() + b"\n")
        answers.flush()
    return 0


def _root_of(folders: list[str]) -> Path:
    starts = [Path(os.path.realpath(folder)) for folder in folders]
    for folder in (folder for start in starts for folder in (start, *start.parents)):
        if os.path.isfile(folder / WORKSPACE_FILE):
            return folder
    message = f"there is no {WORKSPACE_FILE} in {starts[0]} or any folder above it"
    raise CompileError("config", message, help="run `npx tsuba init` in the project's folder")


class _Wanted(NamedTuple):
    request: Request
    defers: bool
    """As in `compile_module`."""
    is_thorough: bool
    """Whether to read all that host code imports, since any of it may change a kernel's constant."""


class _Project:
    """A workspace, and what is known of its files' imports."""

    def __init__(self, root: Path, generation: int, report: Report) -> None:
        if (selection := open_workspace(root, report)) is None:
            error = next(found for found in report if found.severity == "error")
            raise CompileError(error.code, error.message, error.position)
        self.workspace: Workspace = selection.workspace
        self._generation = generation
        self._inputs = Inputs()
        self._locator = Locator(self.workspace, {}, self._inputs, Report())
        self._scans: dict[Path, tuple[object, Scan]] = {}
        self._concerns: dict[Path, bool] = {}

    def is_current(self, generation: int) -> bool:
        """The plugin counts the changes that it hears of. After each, what may have changed is forgotten."""
        if generation != self._generation:
            self._generation = generation
            self._concerns.clear()
            if not self._inputs.unchanged():
                return False
        return self.workspace.inputs.unchanged()

    def answer(self, asked: Json, inputs: Inputs, report: Report) -> Json:
        if asked["kind"] == "imports":
            return self._imports(Path(asked["file"]))
        device = asked["device"] or self.workspace.backend
        request = Request.of(self.workspace, device, asked["checked"] and device != "webgpu")
        if request.device == "cuda" and asked["staysHere"]:
            request = replace(request, cards=_cards())
        if asked["kind"] == "warm":
            for name in ("run.bundling.module", "races", f"build.backends.{request.device}"):
                import_module(f"tsuba.{name}")
            gc.freeze()
            return {}
        if asked["kind"] == "settings":
            return {"settings": settings_of(self.workspace, device, request, inputs)}
        file = Path(asked["file"])
        if file.is_relative_to(SHIPPED):
            return {"script": _shipped(file.relative_to(SHIPPED).parts[0]).get(str(file)), "options": {}}
        answer: Json = {"options": self._locator.tsconfigs.of(file).options}
        wanted = _Wanted(
            request, defers=asked["staysHere"] and not asked["isBrowser"], is_thorough=not asked["staysHere"]
        )
        if file.suffix in (".ts", ".mts") and self._concerns_tsuba(file, wanted):
            answer["script"], answer["warnings"] = self._compile(file, wanted, inputs, report)
        return answer

    def _imports(self, file: Path) -> Json:
        return {"imports": {written: os.path.realpath(path) for written, path in self._scan(file).imports.items()}}

    def _scan(self, file: Path) -> Scan:
        try:
            status = os.stat(file)
        except OSError:
            return Scan(False, {})
        signature = status.st_mtime_ns, status.st_ctime_ns, status.st_size
        if (known := self._scans.get(file)) is None or known[0] != signature:
            known = self._scans[file] = signature, scan(file, read_source, self._locator)
        return known[1]

    def _concerns_tsuba(self, file: Path, wanted: _Wanted) -> bool:
        """Whether it names a module of Tsuba's, or imports a file through which it can make or change a kernel."""
        if file not in self._concerns:
            # Imports may lead round in a circle, so it counts as not until it is known.
            self._concerns[file], known, scanned = False, len(self._concerns), self._scan(file)
            if scanned.names_tsuba or any(self._passes_on(path, wanted) for path in scanned.imports.values()):
                for doubtful in [path for path in islice(self._concerns, known, None) if not self._concerns[path]]:
                    del self._concerns[doubtful]
                self._concerns[file] = True
        return self._concerns[file]

    def _passes_on(self, path: Path, wanted: _Wanted) -> bool:
        file = Path(os.path.realpath(path))
        if self._scan(file).names_tsuba or not self._concerns_tsuba(file, wanted):
            return self._scan(file).names_tsuba
        script, _ = self._compile(file, wanted, Inputs(), Report())
        return script is None or script["passesOn"]

    def _compile(self, file: Path, wanted: _Wanted, inputs: Inputs, report: Report) -> tuple[Script | None, list[str]]:
        """With its warnings. It is found again by the contents of all that it read, never by their times."""
        cache, only = Cache(), None if wanted.is_thorough else near_kernels(file, self._scan)
        key = cache.key(
            "module",
            repr((str(file), self.workspace.inputs.files, wanted.defers, sorted(only or ()))),
            wanted.request.identity(),
        )
        if not (known := cache.get(key)) or not Inputs(known[0]).unchanged():
            from tsuba.run.bundling.module import compile_module

            script, read = compile_module(self.workspace, file, wanted.request, wanted.defers, only, found := Report())
            warnings = [render(diagnostic) for diagnostic in found if diagnostic.severity == "warning"]
            known = read.records(), json.loads(json.dumps(script)), warnings
            if script is None:
                report.extend(found)
            else:
                cache.put(key, known)
        inputs.extend(known[0])
        return known[1], known[2]


_cards = cache(cards_present)


@cache
def _shipped(package: str) -> dict[str, Script]:
    def make() -> dict[str, Script]:
        from tsuba.run.bundling.module import shipped_scripts

        return shipped_scripts(package)

    is_package = os.path.isfile(SHIPPED / package / PACKAGE_FILE)
    return Cache().recall(Cache.key("shipped scripts", str(SHIPPED / package)), make) if is_package else {}
