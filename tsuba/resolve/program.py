"""Loads modules, each once, and answers questions about their names."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from types import MappingProxyType

from tsuba.diagnostics import CompileError, Report, Source
from tsuba.limits import deep_recursion
from tsuba.parse import tree
from tsuba.parse.parser import parse_module
from tsuba.parse.recycling import Recycler
from tsuba.resolve.binder import Outline, bind
from tsuba.resolve.link import Linker
from tsuba.resolve.locate import Locator, Redirects
from tsuba.resolve.model import Binding, Broken, External, Module, Referent
from tsuba.resolve.mutation import MutationAnalysis
from tsuba.resolve.names import Names
from tsuba.resolve.reach import NAMES_TSUBA, reaching, scan
from tsuba.resolve.scopes import Declarer
from tsuba.resolve.shipped import ShippedExports
from tsuba.resolve.trimming import INDEX, unused_exports
from tsuba.workspace import SHIPPED, Inputs, Package, Workspace, is_source_file, is_test_file, source_from_text


@cache
def _parse_shipped(path: str, name: str, text: str) -> tuple[Source, tree.Module, Report]:
    """Once for each process, as every package and every kernel of the library is loaded into a program of its own."""
    source, found = Source(path, name, text), Report()
    return source, parse_module(source, found), found


def _is_for_types(statement: tree.Import | tree.ExportList | tree.ExportAll) -> bool:
    if isinstance(statement, tree.ExportAll):
        return statement.type_only
    return bool(statement.specifiers) and all(item.type_only for item in statement.specifiers)


class Program:
    """`overlays` are an editor's unsaved texts, which stand in for their files."""

    def __init__(
        self,
        workspace: Workspace | None,
        report: Report,
        overlays: Mapping[Path, str] = MappingProxyType({}),
        recycler: Recycler | None = None,
    ) -> None:
        self.workspace = workspace
        self.modules: list[Module] = []
        """All that have been loaded, in that order."""
        self.inputs = Inputs(workspace.inputs.records() if workspace else ())
        """Every file that was read, looked for or listed. A build is stale when one of them changes."""
        self.only: Container[Path] | None = None
        """If it is set, an import of any other file of the user's is taken for host code, and is not read."""
        self.redirects: Redirects = {}
        self.left_out: list[tree.ExportList] = []
        """The lines of the library's index that `load_alone` did not follow."""
        self._report = report
        self._recycler = recycler
        self._overlays = {Path(os.path.abspath(path)): text for path, text in overlays.items()}
        self._locator = Locator(workspace, self._overlays, self.inputs, report)
        self._targets: dict[tree.String, Referent] = {}
        shipped = ShippedExports(self.inputs)
        self._linker = Linker(self._targets, shipped, report)
        self._names = Names(self._linker, shipped, report)
        self._mutation = MutationAnalysis(self._names, self._targets)
        self._by_file: dict[tuple[str, Path], Module | None] = {}
        self._by_source: dict[Source, Module] = {}
        self._unlinked: list[tuple[Outline, Path | None]] = []
        self._parents: dict[tree.Node, tree.Node] = {}
        self._with_parents: set[Module] = set()
        self.values = self._names.values
        """What each name of a value refers to. A global, or a name that is declared nowhere, is absent."""
        self.types = self._names.types
        """What each name in a type refers to. That may be a constant, as in `sharedArray<f32, N>`."""
        self.member, self.referent = self._names.member, self._names.referent

    def load_package(self, package: Package, include_tests: bool) -> list[Module]:
        """The package's own modules, sorted by path. All that they import is loaded too."""
        return self.load_files(self._files_of(package, include_tests))

    def load_alone(self, packages: Sequence[Package], include_tests: bool) -> list[Module]:
        """The same for a program that loads nothing else, and so gets only those parts of the library that it names."""
        paths = [path for package in packages for path in self._files_of(package, include_tests)]
        return self.load_files(paths, is_all=True)

    def _files_of(self, package: Package, include_tests: bool) -> list[Path]:
        """Of a project's files, it has only those that have to do with Tsuba."""
        paths = set(self.inputs.sources(package.source_root, include_tests))
        paths.update(
            path
            for path in self._overlays
            if is_source_file(path, package.source_root) and (include_tests or not is_test_file(path))
        )
        if package.is_project:
            paths &= reaching(paths, lambda path: scan(path, self._read, self._locator))
        return sorted(paths)

    def load_files(self, paths: Sequence[Path], *, is_all: bool = False) -> list[Module]:
        with deep_recursion():
            modules = [self._load_file(path) for path in paths]
            self._finish(is_all)
        return [module for module in dict.fromkeys(modules) if module]

    def load_text(self, text: str, name: str, *, is_all: bool = False) -> Module:
        """A module that is in no file."""
        try:
            source = source_from_text(text, name, name)
        except CompileError as error:
            self._report.add(error.diagnostic)
            source = Source(name, name, "")
        with deep_recursion():
            module = self._add(source, None, "")
            self._finish(is_all)
        return module

    def imported(self, path: tree.String) -> Referent | None:
        """The module that the path of an `import` or `export ... from` names."""
        return self._targets.get(path)

    def may_hold_data(self, binding: Binding) -> bool:
        """Whether it may hold an object or an array, which code could change."""
        return self._mutation.may_hold_data(binding)

    def module_of(self, node: tree.Node) -> Module:
        return self._by_source[node.span.source]

    def parent(self, node: tree.Node) -> tree.Node | None:
        """None for a module's own node."""
        module = self.module_of(node)
        if module not in self._with_parents:
            self._with_parents.add(module)
            pending: list[tree.Node] = [module.syntax]
            for parent in pending:
                if type(parent) is not tree.Name:
                    for child in parent.children():
                        self._parents[child] = parent
                        pending.append(child)
        return self._parents.get(node)

    def ancestors(self, node: tree.Node) -> Iterator[tree.Node]:
        """Innermost first, up to its module's own node."""
        while (outer := self.parent(node)) is not None:
            yield (node := outer)

    def _load_file(self, path: Path) -> Module | None:
        """None if it cannot be read, which has been reported."""
        package, name = self._locator.place(path)
        key = package, self.inputs.real_path(path)
        if key not in self._by_file:
            try:
                source = self._read(path, name)
            except CompileError as error:
                self._report.add(error.diagnostic)
                self._by_file[key] = None
            else:
                self._by_file[key] = self._add(source, path, package)
        return self._by_file[key]

    def _read(self, path: Path, name: str) -> Source:
        text = self._overlays.get(path, self._overlays.get(self.inputs.real_path(path)))
        return self.inputs.read(path, name) if text is None else source_from_text(text, path, name)

    def _add(self, source: Source, path: Path | None, package: str) -> Module:
        if source.is_shipped and self._recycler is None:
            source, syntax, found = _parse_shipped(source.path, source.name, source.text)
        else:
            syntax = parse_module(source, found := Report(), self._recycler)
        module = Module(source, syntax, package, path is not None and is_test_file(path))
        self._report.extend(found)
        self.modules.append(module)
        self._by_source[source] = module
        declarer = Declarer(module, self.values, self.types, self._report)
        self._unlinked.append((bind(module, declarer, found.failed), path))
        return module

    def _finish(self, is_all: bool) -> None:
        # The list grows as imports bring in more modules. The library's index waits until all others have been read.
        for at, (outline, importer) in enumerate(self._unlinked):
            if is_all and outline.module.source.name == INDEX:
                if at + 1 < len(self._unlinked):
                    self._unlinked.append((outline, importer))
                    continue
                self.left_out = unused_exports(outline.module, (other for other, _ in self._unlinked), self._targets)
            self._follow_imports(outline, importer)
        outlines = list({outline.module: outline for outline, _ in self._unlinked}.values())
        self._unlinked.clear()
        self._linker.link(outlines)
        for outline in outlines:
            self._names.resolve(outline)
        self._mutation.add([outline.module for outline in outlines])

    def _follow_imports(self, outline: Outline, importer: Path | None) -> None:
        for statement in outline.module.syntax.body:
            if not isinstance(statement, tree.Import | tree.ExportList | tree.ExportAll) or not statement.module:
                continue
            if statement in self.left_out:
                self._targets[statement.module] = External(statement.module.value, "*")
            else:
                self._follow(statement.module, outline.module, importer, self._report, _is_for_types(statement))
        for path in outline.dynamic_imports:
            # Host code may try an import that fails, and catch that.
            self._follow(path, outline.module, importer, Report())

    def _locate(self, path: tree.String, importer: Path | None, is_for_types: bool) -> Path | External:
        redirects = self.redirects.get(str(self.inputs.real_path(importer)), {}) if importer else {}
        if path.value in redirects:
            found = self._locator.redirected(path.value, redirects[path.value])
            if isinstance(found, Path) or not is_for_types:
                return found
        return self._locator.locate(path, importer)

    def _follow(
        self, path: tree.String, module: Module, importer: Path | None, report: Report, is_for_types: bool = False
    ) -> None:
        try:
            found = self._locate(path, importer, is_for_types)
        except CompileError as error:
            if self._is_projects_own(module):
                # The project's tools may know the path, as they know those of the files that they generate.
                self._targets[path] = External(path.value, "*")
                return
            report.add(error.diagnostic)
            self._targets[path] = Broken(path.span)
        else:
            if isinstance(found, Path) and self.only is not None and found not in self.only:
                found = found if found.is_relative_to(SHIPPED) else External(path.value, "*")
            self._targets[path] = (self._load_file(found) or Broken(path.span)) if isinstance(found, Path) else found
        if isinstance(target := self._targets[path], Module):
            module.imports.append(target)

    def _is_projects_own(self, module: Module) -> bool:
        package = self.workspace.packages.get(module.package) if self.workspace else None
        return bool(package and package.is_project) and not NAMES_TSUBA.search(module.source.text)
