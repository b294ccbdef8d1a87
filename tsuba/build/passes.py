"""The compiler's passes, in order.

1. Load: parse every module and link the names. A constant in any module can decide what a kernel is.
2. Check the kernels, which gives IR. It is done for each target, as compile-time branches make the IR depend on it.
   Races come last, as their proofs take the barriers to be sound. A build proves them during pass 6, as no code
   depends on them.
3. Check the host code. A launch is checked against its kernel's parameters, so this follows pass 2.
4. Verify the toolchain, before any other NVRTC than the pinned one can compile something.
5. Lower each kernel to its forms, and emit them. Only IR with no errors comes this far, so nothing is refused.
6. Compile. This is the slowest, so it runs on other threads while the next kernel or unit goes through 1 to 5.
7. Plan the manifest. It holds each binary's checksum and its use of registers, so it waits for pass 6.
8. Publish the generated folder, with its glue. It waits for every unit, so that an error leaves all as they were.

`tsuba check` and the editor stop after pass 3. `tsuba.compile`, tests and benchmarks stop after pass 7.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from hashlib import sha256

from tsuba.build.backends import Backend, backend_for
from tsuba.build.backends.files import file_stems
from tsuba.build.model import Binary, Built, Output, Progress, Request, silent
from tsuba.build.publishing.folder import publish, require_publishable
from tsuba.build.publishing.stamp import Stamp
from tsuba.build.unit import Unit
from tsuba.build.verdicts import Verdicts
from tsuba.check import check_package
from tsuba.check.host import check_host
from tsuba.check.observer import Observer
from tsuba.check.result import CheckedPackage, Wanted
from tsuba.check.reuse import Reuse
from tsuba.diagnostics import Report
from tsuba.diagnostics.internal import Contained
from tsuba.emit.glue import prepare_glue
from tsuba.emit.plan import plan_manifest, plan_routine
from tsuba.ir.nodes import Kernel
from tsuba.limits import deep_recursion, roomy
from tsuba.manifest import Variant
from tsuba.manifest.staleness import text_digest
from tsuba.resolve import Module, Program
from tsuba.target import Target
from tsuba.toolchain.cache import digest, own_code
from tsuba.toolchain.threads import CompilerThreads
from tsuba.workspace import Package, Workspace
from tsuba.workspace.tuning import lock_source


def rebuild(
    workspace: Workspace, stale: Mapping[Package, Stamp], request: Request, report: Report, progress: Progress
) -> dict[Package, Built]:
    """All the passes. Raises `CompileError` if a folder cannot be written."""
    units = [Unit.of_package(workspace, package, request.tests) for package in stale]
    outputs = compile_units(units, request, report, progress, prepare_glue)
    for stamp, unit in zip(stale.values(), units, strict=True):
        stamp.inputs.extend(unit.inputs.records())
    if not outputs:
        return {}
    for package, unit, output in zip(stale, units, outputs, strict=True):
        output.manifest["sources"] = _digests_of(unit, package)
    for package, output in list(zip(stale, outputs, strict=True))[1:]:
        require_publishable(output, package.generated)  # `publish` itself looks at the first before it writes.
    built = {}
    for package, unit, output in zip(stale, units, outputs, strict=True):
        built[package], index = publish(output, package.generated)
        stale[package].record(index, unit.report)
    return built


def _digests_of(unit: Unit, package: Package) -> dict[str, str]:
    """Of the workspace's own files: where an npm package lies depends on how it was installed."""
    own = (source for source in unit.sources if not source.name.startswith(("@tsuba/", "npm:")))
    return dict(sorted((os.path.relpath(source.path, package.root), text_digest(source.text)) for source in own))


@roomy
def compile_units(
    units: list[Unit],
    request: Request,
    report: Report,
    progress: Progress = silent,
    meanwhile: Callable[[], None] = lambda: None,
) -> list[Output]:
    """Passes 1 to 7, which write nothing but the cache. Gives one output for each unit, or none after any error.

    `meanwhile` is called while pass 6 runs.
    """
    outputs = []
    with Contained(report), deep_recursion(), CompilerThreads() as threads:
        backend, targets = backend_for(request), request.targets()
        threads.submit(backend.load)
        compiling = []
        for unit in units:
            progress(f"Checking {unit.name}")
            unit.verdicts.waits = True
            with Contained(unit.report):
                checked = check_unit(unit, targets, request.every_card)
                toolchain = backend.toolchain(unit.report)
                jobs = [] if unit.report.failed else _start_compiling(checked, backend, threads, unit.report)
                compiling.append(_Compiling(unit, checked, toolchain, jobs))
        for unit in units:
            unit.verdicts.catch_up()
        if not any(unit.report.failed for unit in units):
            meanwhile()
            outputs = [_plan(started, request, progress) for started in compiling]
    for unit in units:
        report.extend(unit.report)
    return [] if report.failed else outputs


@deep_recursion()
def check_unit(unit: Unit, targets: Sequence[Target], every_card: bool = False) -> CheckedPackage:
    """Passes 1 to 3. Faults go to the unit's report."""
    program, modules = unit.loaded or (program := Program(unit.workspace, unit.report), unit.load(program))
    unit.inputs = program.inputs
    unit.sources = [module.source for module in program.modules]
    checked = check_modules(
        program, modules, targets, unit.report, unit.verdicts, every_card, unit.wanted, has_host=not unit.loaded
    )
    unit.files = checked.files
    if unit.workspace and checked.choices and (lock := lock_source(unit.workspace, unit.inputs)):
        unit.sources.append(lock)
    return checked


@roomy
def check_modules(
    program: Program,
    modules: Sequence[Module],
    targets: Sequence[Target],
    report: Report,
    verdicts: Verdicts,
    every_card: bool = False,
    wanted: Wanted | None = None,
    observer: Observer | None = None,
    reuse: Reuse | None = None,
    has_host: bool = True,
) -> CheckedPackage:
    """Passes 2 and 3, for one package of a program that is loaded."""
    checked = check_package(program, modules, targets, report, wanted, observer, reuse, every_card)
    if observer is None and verdicts.explain(report):
        verdicts.check(checked, modules, report, reuse)
    if has_host:
        check_host(program, modules, checked, report)
    return checked


@dataclass(frozen=True)
class _Job:
    kernel: Kernel
    target: Target
    binaries: list[Future[Binary]]


@dataclass(frozen=True)
class _Compiling:
    """A unit whose kernels are with the compiler."""

    unit: Unit
    checked: CheckedPackage
    toolchain: dict[str, str]
    jobs: list[_Job]


def _start_compiling(checked: CheckedPackage, backend: Backend, threads: Executor, report: Report) -> list[_Job]:
    """Runs pass 5 here, and starts pass 6 on the threads."""
    stems, jobs = file_stems([kernel.name for kernel in checked.kernels]), []
    for variants in checked.kernels:
        for target, kernel in variants.variants.items():
            with Contained(report, kernel.at):
                parts = backend.emit(kernel, target, stems[variants.name])
                jobs.append(_Job(kernel, target, [threads.submit(part) for part in parts]))
    return jobs


def _plan(compiling: _Compiling, request: Request, progress: Progress) -> Output:
    """Waits for pass 6, and runs pass 7."""
    unit, jobs = compiling.unit, compiling.jobs
    files: dict[str, bytes] = {}
    variants: list[tuple[Kernel, Variant]] = []
    for number, job in enumerate(jobs, 1):
        progress(f"Compiling {unit.name} [{number}/{len(jobs)}] {job.kernel.name} for {job.target.arch}")
        with Contained(unit.report, job.kernel.at):
            for binary in [started.result() for started in job.binaries]:
                unit.report.extend(binary.warnings)
                files |= binary.files
            variant = binary.variant
            variant["launch_checks"] += job.kernel.race_checks
            variant["sha256"] = sha256(files[variant["binary"]]).hexdigest()
            if general := variant.get("general"):
                general["sha256"] = sha256(files[general["binary"]]).hexdigest()
            variants.append((job.kernel, variant))
    exports = compiling.checked.exports
    routines = [
        (routine.head, plan_routine(routine, target, request.checked))
        for by_target in compiling.checked.routines.values()
        for target, routine in by_target.items()
    ]
    manifest = plan_manifest(unit.name, request.default_device, compiling.toolchain, variants, exports, routines)
    settings = repr((request.default_device, request.cuda_targets, request.every_card, exports))
    texts = [part for pair in sorted((source.name, source.text) for source in unit.sources) for part in pair]
    return Output(request.flavour, digest(own_code(), unit.name, settings, *texts), manifest, files)
