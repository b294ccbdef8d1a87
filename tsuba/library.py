"""`tsuba.load("@tsuba/kernels")`: a package that ships with Tsuba, whose kernels are compiled as they are used."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tsuba.build.model import Request
from tsuba.build.passes import check_unit, compile_units
from tsuba.build.unit import Unit
from tsuba.check.result import Outlines, PlansAlone, Wanted
from tsuba.diagnostics import Report, TsubaError
from tsuba.diagnostics.internal import Contained
from tsuba.diagnostics.render import to_exception
from tsuba.emit.plan import outline_of
from tsuba.manifest import Export, Manifest, exported
from tsuba.resolve import Module, Program
from tsuba.resolve.shipped import as_imported
from tsuba.runtime import Device, Kernel, Kernels, Routine
from tsuba.runtime.python.kernels import name_kernels
from tsuba.runtime.python.plan import Node, Signature
from tsuba.toolchain.cache import Cache
from tsuba.workspace import PACKAGE_FILE, SHIPPED, Inputs, open_package

PREFIX = "@tsuba/"
_compiling = threading.RLock()
_loaded: dict[str, Program] = {}


def open_library(name: str, request: Request, device: Device) -> Kernels:
    """Gives every kernel of a shipped package, with none compiled yet. It writes nothing but the cache."""
    library = _Library(name, request)
    # Every key includes a digest of the shipped sources.
    key = Cache.key("library", name, repr((request.flavour, request.cuda_targets)))
    names, outlines, exports, library.files = Cache().recall(key, library.catalogue)
    kernels = {kernel: _PendingKernel(kernel, library, device) for kernel in names}
    routines = {key: _PendingRoutine(key, outline, library, kernels, device) for key, outline in outlines.items()}
    named = name_kernels(name, {**kernels, **routines}, exports)
    for export, parts in exports.items():
        for routine in routines.keys() & set(exported(parts)):
            routines[routine]._exports += ((named, export),)
    return named


def library_unit(name: str, wanted: Wanted | None) -> Unit:
    shipped = {PREFIX + file.parent.name: file.parent for file in sorted(SHIPPED.glob(f"*/{PACKAGE_FILE}"))}
    package = name in shipped and open_package(shipped[name], Inputs(), Report())
    if not package:
        raise TsubaError("config", f"Tsuba has no package `{name}`. It has {', '.join(shipped)}.")

    def load(program: Program) -> list[Module]:
        program.load_text(f'import "{name}";', "library.ts")
        return [module for module in program.modules if module.package == name]

    return Unit(package.name, None, load, wanted)


@contextmanager
def _part_of(name: str, wanted: Collection[str], file: str | None = None) -> Iterator[Unit]:
    """Loading a package takes longer than checking one kernel, so a process loads each file once.

    With a `file`, it loads only what that imports, and runs only the factories that it calls or needs.
    """
    with _compiling:
        unit = library_unit(name, lambda *_: wanted)
        # It is put back only after a success, since a failure or Ctrl-C may leave an analysis half done.
        program = _loaded.pop(name, None) or Program(None, unit.report)
        if not any(module.source.name == file for module in program.modules):
            program.load_text(f"import {json.dumps(as_imported(file) if file else name)};", "library.ts")
        modules = (module for module in program.modules if module.package == name)
        unit.loaded = program, [module for module in modules if file in (None, module.source.name)]
        yield unit
        if not unit.report.failed:
            _loaded[name] = program


class _Library:
    def __init__(self, name: str, request: Request) -> None:
        self._name, self._request = name, request
        self.files: dict[str, str] = {}

    def catalogue(self) -> tuple[list[str], dict[str, str], dict[str, Export], dict[str, str]]:
        """The kernels' names, each routine's outline as JSON, the exports, and the file that makes each name."""
        with _part_of(self._name, Outlines()) as unit, Contained(unit.report):
            checked = check_unit(unit, self._request.targets())
        if unit.report.failed:
            raise to_exception(unit.report)
        outlines = {
            name: json.dumps(outline_of(routine))
            for name, variants in checked.routines.items()
            for routine in variants.values()
        }
        return list(checked.names), outlines, checked.exports, checked.files

    def compile(self, kernel: str) -> tuple[Manifest, dict[str, bytes]]:
        cache, report, request = Cache(), Report(), self._request
        with Contained(report):
            key = cache.key("library kernel", self._name, kernel, request.identity())
            if (known := cache.get(key)) is None:
                with _part_of(self._name, PlansAlone({kernel}), self.files[kernel]) as unit:
                    outputs = compile_units([unit], request, report)
                for output in outputs:
                    cache.put(key, known := (json.loads(json.dumps(output.manifest)), output.files))
        if report.failed:
            raise to_exception(report)
        return known  # type: ignore[no-any-return]


class _Pending:
    """It is compiled when anything but its name or device is first asked for."""

    def __init__(self, name: str, device: Device, finish: Callable[[], None]) -> None:
        self.name, self.device = name, device
        self.__finish: Callable[[], None] | None = finish

    def __getattr__(self, name: str) -> Any:
        if not name.startswith(("__", "_Pending__")):
            with _compiling:
                if self.__finish:
                    self.__finish()
                    self.__finish = None
        return object.__getattribute__(self, name)


class _PendingKernel(_Pending, Kernel):
    def __init__(self, name: str, library: _Library, device: Device) -> None:
        def finish() -> None:
            plan, files = library.compile(name)
            (entry,) = plan["kernels"]
            Kernel.__init__(self, entry, entry["variants"], files, device)

        super().__init__(name, device, finish)


class _PendingRoutine(_Pending, Routine):
    """Its plan alone is compiled then, and each of its kernels when a call first needs it."""

    def __init__(
        self, name: str, outline: str, library: _Library, kernels: Mapping[str, Kernel], device: Device
    ) -> None:
        def finish() -> None:
            (entry,) = library.compile(name)[0]["routines"]
            Routine.__init__(self, entry, entry["variants"], kernels, device)

        super().__init__(name, device, finish)
        self._outline = outline

    def _parameters(self, *, with_results: bool) -> dict[str, Node]:
        """Overloads choose by these, and so compile only the routine that they call."""
        outline = json.loads(self._outline)
        return Signature(f"routine `{self.name}`", outline).named(() if with_results else outline["results"])
