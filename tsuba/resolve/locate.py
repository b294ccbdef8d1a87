"""From the path in an import to a file, or to a module that has no source in the program."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, NoReturn

from tsuba.diagnostics import CompileError, Report, Span
from tsuba.diagnostics.render import shown_path
from tsuba.diagnostics.suggest import nearest
from tsuba.parse import tree
from tsuba.resolve.model import External
from tsuba.resolve.shipped import LANGUAGE
from tsuba.workspace import PACKAGE_FILE, SHIPPED, Inputs, Package, Workspace, npm, open_package
from tsuba.workspace.tsconfig import Tsconfigs

_NODE_MODULES = frozenset({
    "assert", "async_hooks", "buffer", "child_process", "cluster", "console", "crypto", "dgram", "dns", "events", "fs",
    "http", "http2", "https", "inspector", "module", "net", "os", "path", "perf_hooks", "process", "querystring",
    "readline", "stream", "string_decoder", "timers", "tls", "tty", "url", "util", "v8", "vm", "worker_threads", "zlib",
})  # fmt: skip
_STANDS_FOR = {
    ".js": (".ts", ".tsx", ".d.ts", ".js"),
    ".jsx": (".tsx", ".jsx"),
    ".mjs": (".mts", ".d.mts", ".mjs"),
    ".cjs": (".cts", ".d.cts", ".cjs"),
    ".ts": (".ts", ".d.ts"),
}
_SCRIPT_SUFFIX = re.compile(r"(\.d)?\.[tj]s$")

Redirects = Mapping[str, Mapping[str, str | None]]
"""Where a bundler differs from `Locator`. By an importer's real path and the path that it writes: a file, or None."""


class Place(NamedTuple):
    """A file's package, and the name that manifests give it."""

    package: str
    name: str


class Locator:
    def __init__(
        self, workspace: Workspace | None, overlays: Mapping[Path, str], inputs: Inputs, report: Report
    ) -> None:
        self._workspace = workspace
        self._packages = workspace.packages if workspace else {}
        self._by_root = {package.root: package for package in self._packages.values()}
        self._overlays = overlays
        self._inputs = inputs
        self._report = report
        self.tsconfigs = Tsconfigs(inputs)

    def place(self, path: Path) -> Place:
        if package := self._owner(path):
            return Place(package.name, f"{package.name}/{path.relative_to(package.root).as_posix()}")
        return Place("", Path(os.path.relpath(path, self._workspace.root)).as_posix() if self._workspace else path.name)

    def locate(self, path: tree.String, importer: Path | None, is_quiet: bool = False) -> Path | External:
        """A source file to load, or a whole external module. Raises `CompileError`. With `is_quiet` it never warns."""
        text = path.value
        if not _is_path(text):
            raise CompileError("import", f"{path.span.text} is not a module's path", path.span, "write `/` in paths")
        head, _, rest = text.partition("/")
        if head == "@tsuba":
            return self._shipped(rest, path.span)
        if head in ("", ".", ".."):
            if importer is None:
                advice = "put the code in one text, or make a workspace and use `tsuba.load`"
                raise CompileError("import", f"a text in no folder cannot import {path.span.text}", path.span, advice)
            # If the importer is a symbolic link, the path may start from the link or from its target.
            real = self._inputs.real_path(importer)
            found = self._find(importer.parent, text) or self._find(real.parent, text)
            if found is None and "?" in text:  # A bundler's query, as in `./logo.svg?url`.
                return External(text, "*")
            return self._classify(found or self._fail(importer.parent, text, "", path.span))
        if head in self._packages:
            return self._in_package(self._packages[head], rest, path.span)
        if importer and ":" not in head:
            for meant in self.tsconfigs.of(importer).meanings(text):
                if found := self._find(meant.parent, meant.name):
                    return self._classify(found)
        if head in _NODE_MODULES:
            return External(f"node:{text}", "*")
        if importer and ":" not in head and (source := self._npm_source(text, importer)):
            return source
        if not is_quiet:
            self._warn_if_misspelt(head, path.span, importer)
        return External(text, "*")

    def redirected(self, text: str, file: str | None) -> Path | External:
        """What an import means that a bundler takes to this file."""
        return self._classify(Path(file)) if file else External(text, "*")

    def may_be_alias(self, text: str, importer: Path) -> bool:
        """Whether a bundler may know a source for an import for which `locate` gives none."""
        if re.search(r"[\s:?$\\]", text.lstrip("$")) or text.partition("/")[0] in _NODE_MODULES:
            return False
        if text.startswith((".", "/")) or not (installed := npm.find_installed(text, importer.parent, self._inputs)):
            return True
        # Asking Vite for any other package would make it bundle that ahead, though only its types may be wanted.
        return npm.depends_on_tsuba(installed[0], self._inputs)

    def _owner(self, path: Path) -> Package | None:
        for folder in path.parents:
            if folder in self._by_root:
                return self._by_root[folder]
            if folder == SHIPPED:  # It may lie inside a project.
                return None
            if folder.parent == SHIPPED and self._inputs.is_file(folder / PACKAGE_FILE):
                return self._open_shipped(folder)
            if name := npm.installed_name(folder):
                return self._add_npm_package(name, folder)
        # An npm package that is linked lies anywhere.
        outside = self._workspace and not path.is_relative_to(self._inputs.real_path(self._workspace.root))
        if self._workspace and outside and not path.is_relative_to(self._workspace.root):
            for folder in (folder for folder in path.parents if not self._workspace.root.is_relative_to(folder)):
                if self._inputs.is_file(folder / npm.MANIFEST):
                    name = npm.read_manifest(folder, self._inputs).get("name")
                    return self._add_npm_package(name, folder) if isinstance(name, str) and name else None
        return None

    def _open_shipped(self, root: Path) -> Package | None:
        if root not in self._by_root and (package := open_package(root, self._inputs, self._report)):
            self._by_root[root] = package._replace(name=f"@tsuba/{root.name}")
        return self._by_root.get(root)

    def _add_npm_package(self, name: str, root: Path) -> Package:
        # The prefix keeps it apart from a package of the workspace.
        package = Package(f"npm:{name}", root, root / npm.MANIFEST, "lib", root, "affine", root / "generated")
        return self._by_root.setdefault(root, package)

    def _npm_source(self, text: str, importer: Path) -> Path | None:
        """The file of an npm package, if that is TypeScript. Where JavaScript lies beside it, tools take that."""
        folder = self._inputs.real_path(importer).parent
        if text.startswith("#"):
            roots = (parent for parent in (folder, *folder.parents) if self._inputs.is_file(parent / npm.MANIFEST))
            home = next(((root, text) for root in roots), None)
        else:
            home = npm.find_installed(text, folder, self._inputs)
        if home is None or (entry := npm.entry_of(*home, self._inputs)) is None:
            return None
        found = entry if self._exists(entry) else self._find(entry.parent, entry.name)
        if found is None or (found != entry and self._exists(found.with_suffix(".js"))):
            return None
        return found if isinstance(self._classify(found), Path) else None

    def _shipped(self, text: str, at: Span) -> Path | External:
        name, _, rest = posixpath.normpath(text).partition("/")
        if name not in ("", ".", "..") and self._inputs.is_file(SHIPPED / name / PACKAGE_FILE):
            if package := self._open_shipped(SHIPPED / name):
                return self._in_package(package, rest, at)
        if (full := f"@tsuba/{name}/{_SCRIPT_SUFFIX.sub('', rest)}.js") in LANGUAGE:
            return External(full, "*")
        found = self._find(SHIPPED, text)
        if found and found.is_relative_to(SHIPPED) and found.suffix == ".ts":
            return self._classify(found)
        known = {*LANGUAGE, *(_shipped_name(file) for file in SHIPPED.glob("*/*.ts"))}
        known.update(f"@tsuba/{file.parent.name}/index.js" for file in SHIPPED.glob(f"*/{PACKAGE_FILE}"))
        meant = nearest(text, (module.removeprefix("@tsuba/") for module in known))
        advice = f'did you mean "@tsuba/{meant}"?' if meant else "the language is in " + ", ".join(LANGUAGE)
        raise CompileError("import", f"Tsuba has no module {at.text}", at, advice)

    def _in_package(self, package: Package, rest: str, at: Span) -> Path | External:
        if not rest:
            if self._exists(package.entry):
                return package.entry
            entry = package.entry.relative_to(package.root)
            advice = f'create it, set `entry` in its {PACKAGE_FILE}, or import a file as "{package.name}/FILE.js"'
            raise CompileError("import", f"the package `{package.name}` has no entry {entry}", at, advice)
        if posixpath.normpath(rest).partition("/")[0] in ("..", ""):
            advice = f'"{package.name}/FILE.js" names a file under its src/'
            raise CompileError("import", f"{at.text} leads out of the package's sources", at, advice)
        root = package.source_root
        return self._classify(self._find(root, rest) or self._fail(root, rest, f"{package.name}/", at))

    def _find(self, folder: Path, text: str) -> Path | None:
        base = os.path.normpath(folder / text)
        owner = self._owner(Path(base))
        if owner and Path(base).is_relative_to(owner.generated):
            # It need not exist yet, as this build is what writes it.
            return Path(base)
        return next(filter(self._exists, map(Path, _candidates(base, text))), None)

    def _exists(self, path: Path) -> bool:
        return path in self._overlays or self._inputs.is_file(path)

    def _classify(self, file: Path) -> Path | External:
        owner = self._owner(file)
        if owner is None and file.is_relative_to(SHIPPED):
            return External(_shipped_name(file), "*")
        is_output = owner is not None and file.is_relative_to(owner.generated)
        is_source = file.suffix in (".ts", ".mts") and not file.stem.endswith(".d")
        if is_source and not is_output:
            return file
        return External(f"./{os.path.relpath(file, self._workspace.root) if self._workspace else file.name}", "*")

    def _fail(self, folder: Path, text: str, prefix: str, at: Span) -> NoReturn:
        meant = _nearest_path(folder, text)
        if meant is None and prefix and text.startswith("src/"):
            meant = text.removeprefix("src/")
        sought = shown_path(next(_candidates(os.path.normpath(folder / text), text)))
        advice = (
            f'did you mean "{prefix}{meant}"?' if meant and meant != text else f"create {sought}, or correct the path"
        )
        raise CompileError("import", f"cannot find the module {at.text}", at, advice)

    def _warn_if_misspelt(self, name: str, at: Span, importer: Path | None) -> None:
        if importer is None or not name[0].isalpha() or ":" in name:
            return
        meant = nearest(name, self._packages)
        homes = (folder / "node_modules" / name / "package.json" for folder in importer.parents)
        if meant and not any(map(self._inputs.is_file, homes)):
            message = f"`{name}` is not a package of this workspace, nor an npm package that is installed"
            self._report.warn("import", message, at, f"did you mean `{meant}`?")


def _is_path(text: str) -> bool:
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        return False
    return bool(text) and not any(character < " " or character == "\\" for character in text)


def _candidates(base: str, text: str) -> Iterator[str]:
    """The files that a path may mean, in TypeScript's order."""
    if posixpath.basename(text) not in ("", ".", ".."):
        stem, suffix = os.path.splitext(base)
        if suffix:
            yield from (stem + other for other in _STANDS_FOR.get(suffix, (suffix,)))
        yield from (base + other for other in _STANDS_FOR[".js"])
    yield from (os.path.join(base, f"index{other}") for other in _STANDS_FOR[".js"])


def _shipped_name(file: Path) -> str:
    return f"@tsuba/{_SCRIPT_SUFFIX.sub('.js', file.relative_to(SHIPPED).as_posix())}"


def _nearest_path(folder: Path, text: str) -> str | None:
    """Corrects each misspelt part of a path to the most similar name in its folder."""
    parts = text.split("/")
    for position, part in enumerate(parts):
        if part not in ("", ".", ".."):
            try:
                names = os.listdir(folder)
            except OSError:
                return None
            if position < len(parts) - 1:
                spellings = {name: name for name in names if os.path.isdir(folder / name)}
            else:
                spellings = {_SCRIPT_SUFFIX.sub("", name): _SCRIPT_SUFFIX.sub(".js", name) for name in sorted(names)}
            meant = nearest(_SCRIPT_SUFFIX.sub("", part), spellings)
            if meant is None:
                return None
            parts[position] = spellings[meant]
        folder /= parts[position]
    return "/".join(parts)
