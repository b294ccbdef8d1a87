"""Answers the plugin's questions, each a line of JSON. `npm/src/compiler.ts` has their types.

The process stays alive between edits, as importing the compiler takes longer than compiling a kernel.
"""

from __future__ import annotations

import gc
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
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
from tsuba.resolve.locate import Locator, Redirects
from tsuba.resolve.reach import Outlets, Scan, Sight, may_name, near_kernels, scan, with_imports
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


class _Changes(NamedTuple):
    """What the program does to the objects that one module's kernels hold."""

    errors: Report
    suspects: set[Path]
    inputs: Inputs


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
        self._redirects: Redirects = {}
        self._outlets: dict[Path, Outlets] = {}
        """Of each module that was compiled, and whose kernels hold objects that other files can reach."""
        self._verdicts: dict[Path, tuple[object, _Changes]] = {}
        """For each of those, with what was known of the program at the time."""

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
        if (redirects := asked.get("redirects", self._redirects)) != self._redirects:
            self._redirects = redirects
            self._concerns.clear()
            self._verdicts.clear()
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
            packages = self.workspace.packages.items()
            folders = {name: os.path.relpath(package.root, self.workspace.root) for name, package in packages}
            return {"settings": settings_of(self.workspace, device, request, inputs) | {"folders": folders}}
        file = Path(asked["file"])
        if file.is_relative_to(SHIPPED):
            return {"script": _shipped(file.relative_to(SHIPPED).parts[0]).get(str(file)), "options": {}}
        answer: Json = {"options": self._locator.tsconfigs.of(file).options}
        wanted = _Wanted(
            request, defers=asked["staysHere"] and not asked["isBrowser"], is_thorough=not asked["staysHere"]
        )
        if file.suffix in (".ts", ".mts") and self._concerns_tsuba(file, wanted):
            answer["script"], answer["warnings"] = self._compile(file, wanted, inputs, report)
        self._outlets.pop(file, None)
        if outlets := (answer.get("script") or {}).get("outlets"):
            self._outlets[file] = outlets
        for holder in () if report.failed else self._outlets:
            state = self._generation, len(self._scans), self._outlets[holder]
            if holder not in self._verdicts or self._verdicts[holder][0] != state:
                self._verdicts[holder] = state, self._changes_to(holder, request)
            errors, suspects, read = self._verdicts[holder][1]
            # Whichever is loaded later gets the error: the kernel's module, or a file that leads to the change.
            if errors.failed and (file == holder or not with_imports([file], self._scan).isdisjoint(suspects)):
                report.extend(errors)
                inputs.extend(read.records())
        return answer

    def _imports(self, file: Path) -> Json:
        scanned = self._scan_alone(file)
        unknown = (text for text in scanned.written if text not in scanned.imports)
        aliases = dict.fromkeys(text for text in unknown if self._locator.may_be_alias(text, file))
        return {"imports": aliases | {text: os.path.realpath(path) for text, path in scanned.imports.items()}}

    def _scan(self, file: Path) -> Scan:
        """With the imports that the bundler gives it."""
        scanned = self._scan_alone(file)
        if not self._redirects or not (redirects := self._redirects.get(os.path.realpath(file))):
            return scanned
        taken = {text: self._locator.redirected(text, path) for text, path in redirects.items()}
        sources = {text: path for text, path in taken.items() if isinstance(path, Path)}
        return scanned._replace(imports=scanned.imports | sources)

    def _sight(self, files: list[Path], only: set[Path] | None) -> Sight:
        """With only the redirects that can matter to these files, as it becomes part of a key."""
        reached = map(os.path.realpath, with_imports(files, self._scan)) if self._redirects else ()
        return Sight(only, {path: self._redirects[path] for path in sorted(reached) if path in self._redirects})

    def _scan_alone(self, file: Path) -> Scan:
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
        cache, sight = Cache(), self._sight([file], None if wanted.is_thorough else near_kernels(file, self._scan))
        key = self._key("module", (str(file), wanted.defers), sight, wanted.request)
        if not (known := cache.get(key)) or not Inputs(known[0]).unchanged():
            from tsuba.run.bundling.module import compile_module

            script, read = compile_module(self.workspace, file, wanted.request, wanted.defers, sight, found := Report())
            warnings = [render(diagnostic) for diagnostic in found if diagnostic.severity == "warning"]
            known = read.records(), json.loads(json.dumps(script)), warnings
            if script is None:
                report.extend(found)
            else:
                cache.put(key, known)
        inputs.extend(known[0])
        return known[1], known[2]

    def _changes_to(self, holder: Path, request: Request) -> _Changes:
        """By the files that have been scanned, which are all that the modules so far import."""
        cache, own = Cache(), with_imports([holder], self._scan)
        outlets, suspects = self._outlets[holder], set[Path]()
        while os.path.isfile(holder) and (new := set(self._users_of(outlets)) - own - suspects):
            suspects |= new
            sight = self._sight([holder, *suspects], own | suspects)
            key = self._key("changes", str(holder), sight, request)
            if not (known := cache.get(key)) or not Inputs(known[0]).unchanged():
                from tsuba.run.bundling.changes import check_changes

                outlets, read = check_changes(
                    self.workspace, holder, sorted(suspects), sight, request, found := Report()
                )
                if found.failed:
                    return _Changes(found, suspects, read)
                cache.put(key, known := (read.records(), outlets))
            outlets = known[1]
        return _Changes(Report(), suspects, Inputs())

    def _users_of(self, outlets: Outlets) -> Iterator[Path]:
        for file in [file for file in self._scans if file.suffix != ".tsx"]:
            imported = (str(self._inputs.real_path(path)) for path in self._scan(file).imports.values())
            if exports := [name for path in imported for name in outlets.get(path, ())]:
                with suppress(CompileError):
                    yield from [file] * may_name(read_source(file, file.name).text, exports)

    def _key(self, kind: str, subject: object, sight: Sight, request: Request) -> str:
        facts = subject, self.workspace.inputs.files, sorted(sight.only or ()), sight.redirects
        return Cache.key(kind, repr(facts), request.identity())


_cards = cache(cards_present)


@cache
def _shipped(package: str) -> dict[str, Script]:
    def make() -> dict[str, Script]:
        from tsuba.run.bundling.module import shipped_scripts

        return shipped_scripts(package)

    is_package = os.path.isfile(SHIPPED / package / PACKAGE_FILE)
    return Cache().recall(Cache.key("shipped scripts", str(SHIPPED / package)), make) if is_package else {}
