"""Asks the prover about each kernel's races once, and keeps its answers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from tsuba.check.result import CheckedPackage
from tsuba.check.reuse import Reuse
from tsuba.diagnostics import Diagnostic, Position, Report, Span
from tsuba.diagnostics.diagnostic import Fix
from tsuba.diagnostics.internal import Contained
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.parse import editing
from tsuba.resolve import Module

if TYPE_CHECKING:
    from tsuba.races import Races


@dataclass
class Verdicts:
    with_hints: bool = False
    """Whether to look for needless barriers too, which a build has no use for."""
    with_library: bool = False
    """Whether to analyse the library's own kernels, and what tiles do inside a block. Only a report needs that."""
    by_kernel: dict[ir.Kernel, Races] = field(default_factory=dict)
    waits: bool = False
    """Whether `check` leaves its work to `catch_up`, so that a build can start its compilers first."""
    _waiting: list[Callable[[], None]] = field(default_factory=list)

    def check(self, checked: CheckedPackage, modules: Sequence[Module], report: Report, reuse: Reuse | None) -> None:
        """For a package that has passed its other checks. `modules` are its own."""
        self._waiting.append(partial(self._prove, checked, modules, report, reuse))
        if not self.waits:
            self.catch_up()

    def catch_up(self) -> None:
        while self._waiting:
            self._waiting.pop(0)()

    def _prove(self, checked: CheckedPackage, modules: Sequence[Module], report: Report, reuse: Reuse | None) -> None:
        kernels = dict.fromkeys(kernel for each in checked.kernels for kernel in each.variants.values())
        fresh = [kernel for kernel in kernels if not (reuse and kernel in reuse.analysed)]
        fresh = [kernel for kernel in fresh if self.with_library or not _is_the_librarys(kernel)]
        for kernel in fresh:
            # The prover is a quarter of the compiler, so even its import is worth leaving until the compilers run.
            from tsuba import races

            with Contained(report, kernel.at):
                found = races.analyse(kernel, with_hints=self.with_hints, trusts_tiles=not self.with_library)
                self.by_kernel[kernel] = found
                report.extend([found.error] if found.error else [])
                kernel.race_checks = found.checks
                if reuse:
                    reuse.analysed.add(kernel)
        if any(self._needless(kernel) for kernel in fresh):
            report.extend(self._hints(fresh, modules))

    def explain(self, report: Report) -> bool:
        """Whether each error of the report is a kernel's verdict."""
        errors = {found.error for found in self.by_kernel.values()}
        return all(diagnostic in errors for diagnostic in report if diagnostic.severity == "error")

    def _needless(self, kernel: ir.Kernel) -> set[Span]:
        return {at.span for at in self.by_kernel[kernel].needless} if kernel in self.by_kernel else set()

    def _hints(self, kernels: Sequence[ir.Kernel], modules: Sequence[Module]) -> Iterator[Diagnostic]:
        """One call may serve several kernels and targets. It is needless only if it is so for them all."""
        needed = {span for kernel in kernels for span in _barriers(kernel) - self._needless(kernel)}
        own = {module.source.path: module for module in modules}
        for found in (self.by_kernel[kernel] for kernel in kernels if kernel in self.by_kernel):
            found.needless = [at for at in found.needless if at.span not in needed and at.span.source.path in own]
            yield from (_hint(at, own[at.span.source.path]) for at in found.needless)


def _is_the_librarys(kernel: ir.Kernel) -> bool:
    """Not so for one that the user's code makes with a factory of the library."""
    spans = [kernel.at.span, *kernel.at.callers()]
    return all(span.source.name.startswith(("@tsuba/kernels/", "@tsuba/tiles/")) for span in spans)


def _barriers(kernel: ir.Kernel) -> set[Span]:
    effects = (stmt for stmt in walk.statements(kernel.body) if isinstance(stmt, ir.Effect))
    return {effect.at.span for effect in effects if effect.op == "syncthreads"}


def _hint(at: Position, module: Module) -> Diagnostic:
    deletion = editing.without_call(module.syntax, at.span)
    fixes = (Fix("Delete the barrier", *deletion),) if deletion else ()
    message = "this barrier is not needed: the kernel is free of races without it"
    return Diagnostic("needless-barrier", message, at, "delete it", severity="hint", fixes=fixes)
