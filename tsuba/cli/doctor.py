"""`tsuba doctor`: one row for each thing that Tsuba uses."""

from __future__ import annotations

import platform
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import tsuba
from tsuba.build.model import Request
from tsuba.build.passes import check_unit, compile_units
from tsuba.build.publishing.folder import require_publishable
from tsuba.build.publishing.stamp import Stamp
from tsuba.build.unit import Unit
from tsuba.check.every_card import lack_in
from tsuba.check.rules import check_for_target
from tsuba.cli.selecting import select
from tsuba.cli.terminal import say, show_report
from tsuba.diagnostics import CompileError, Diagnostic, Report, TsubaError
from tsuba.diagnostics.internal import Contained
from tsuba.diagnostics.text import counted
from tsuba.runtime.python.cuda.driver import UnusableDriver
from tsuba.runtime.python.cuda.gpu import discover as discover_gpus
from tsuba.runtime.python.webgpu.device import discover as discover_adapters
from tsuba.target import EVERY_CARD, KNOWN_SMS, Target, best_target, card_of
from tsuba.toolchain import cxx, environment, node, nvrtc
from tsuba.toolchain.cache import Cache, size_limit
from tsuba.toolchain.pin import Pin, driver_major
from tsuba.workspace import WORKSPACE_FILE, Inputs, Workspace
from tsuba.workspace.tuning import read_lock

State = Literal["ok", "absent", "problem"]


class Finding(NamedTuple):
    state: State
    """A problem stops a build, or a launch on a GPU that is present."""
    detail: str
    advice: str = ""


def examine(path: str | None) -> int:
    report, start = Report(), Path().absolute()
    expected = path not in (None, ".") or any((folder / WORKSPACE_FILE).is_file() for folder in (start, *start.parents))
    selection = select(path, report) if expected else None
    workspace = selection.workspace if selection else None
    if workspace:
        with Contained(report):
            read_lock(workspace, Inputs())
    findings = {name: _attempt(look, workspace) for name, look in _CHECKS.items()}
    findings["Workspace"] = Finding("problem", "it does not open") if report.failed else _workspace(workspace)
    for name, (state, detail, advice) in findings.items():
        say(f"{state:<8} {name:<10} {detail}", "error" if state == "problem" else None)
        if advice:
            say(f"{'':<19} {advice}", "faint")
    return max(show_report(report), any(finding.state == "problem" for finding in findings.values()))


def _attempt(look: Callable[[Workspace | None], Finding], workspace: Workspace | None) -> Finding:
    try:
        return look(workspace)
    except CompileError as error:
        return Finding("problem", error.diagnostic.message, error.diagnostic.help)


def _itself(_: Workspace | None) -> Finding:
    return Finding("ok", f"{tsuba.__version__} on Python {platform.python_version()}, {sys.executable}")


def _nvrtc(workspace: Workspace | None) -> Finding:
    if environment.is_private() and not (workspace and workspace.backend == "cuda"):
        return Finding("absent", "it is not needed here", "the first build for CUDA fetches it")
    pin = Request.of(workspace).pin if workspace else Pin()
    version = nvrtc.load(pin.library()).version
    pin.verify(version, Report())
    if (driver_major() or pin.major) < pin.major:
        advice = 'set "nvrtc" to "12.9" in `gpu.cuda`, or install driver 580 or later'
        return Finding("problem", f"{version} writes code that this machine's driver for CUDA 12 cannot run", advice)
    advice = f'it is not pinned: add "nvrtc": "{version}" to `gpu.cuda`' if workspace and not pin.version else ""
    return Finding("ok", f"{version}{', as pinned' if pin.version else ''}, {pin.library()}", advice)


def _gpus(workspace: Workspace | None) -> Finding:
    try:
        gpus = discover_gpus()
    except TsubaError as error:
        state: State = "problem" if isinstance(error, UnusableDriver) else "absent"
        return Finding(state, str(error), "checking and building need no GPU")
    for gpu in gpus:
        card = card_of(gpu.capability)
        if not best_target(EVERY_CARD, card):
            advice = f"Tsuba builds for {_listed(EVERY_CARD)}"
            return Finding("problem", f"{gpu!r} is not supported: it is sm_{card}", advice)
        if workspace and (workspace.targets or workspace.backend == "cuda"):
            if obstacle := _obstacle_on(card, workspace):
                return Finding("problem", f"{gpu!r} cannot run this workspace: {obstacle.message}", obstacle.help)
    return Finding("ok", "; ".join(map(repr, gpus)))


def _obstacle_on(card: int, workspace: Workspace) -> Diagnostic | None:
    """Why some kernel of the workspace would not launch on a card."""
    if (target := best_target(workspace.targets, card)) is None:
        message = f"it is built for {_listed(workspace.targets)}, which sm_{card} does not run"
        return Diagnostic("capability", message, help=f'set `sm` to "all" in {WORKSPACE_FILE}, or add {card} to it')
    for package in workspace.packages.values():
        unit = Unit.of_package(workspace, package, tests=False)
        with Contained(unit.report):
            kernels = check_unit(unit, [target]).kernels
            # A later card of a generation runs the target's code, but may have less shared memory.
            for kernel in kernels if card in KNOWN_SMS else ():
                check_for_target(kernel.variants[target], replace(target, sm=card), unit.report)
        if lack := lack_in(unit.report):
            return lack._replace(message=f"in the package `{package.name}`, {lack.message}")
    return None


def _listed(targets: Sequence[Target]) -> str:
    return ", ".join(target.arch for target in targets)


def _webgpu(_: Workspace | None) -> Finding:
    if environment.is_private():
        return Finding(
            "absent", "adapters are not looked for", "a browser has its own, and Node needs `npm install webgpu`"
        )
    try:
        return Finding("ok", "; ".join(f"{adapter}: {adapter.name}" for adapter in discover_adapters()))
    except TsubaError as error:
        return Finding("absent", str(error), "building for WebGPU and for browsers needs no adapter")


def _cxx(_: Workspace | None) -> Finding:
    try:
        compiler = cxx.Compiler()
        return Finding("ok", f"{compiler.version}, {compiler.command[0]}")
    except CompileError as error:
        return Finding("absent", error.diagnostic.message, error.diagnostic.help)


def _node(workspace: Workspace | None) -> Finding:
    try:
        version = node.find_node().version
        installed = node.find_packages(workspace.root, workspace.root) if workspace else {}
    except CompileError as error:
        return Finding("absent", error.diagnostic.message, error.diagnostic.help)
    return Finding("ok", ", ".join([version, *(f"{name} {found.version}" for name, found in installed.items())]))


def _cache(_: Workspace | None) -> Finding:
    cache = Cache()
    try:
        Path(cache.folder).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache.folder).close()
    except OSError as error:
        advice = "every build compiles afresh; TSUBA_CACHE_DIR names another folder"
        return Finding("absent", f"cannot write {cache.folder}: {str(error.strerror).lower()}", advice)
    return Finding("ok", f"{cache.folder}, {cache.size() / 2**20:.1f} of {size_limit() >> 20} MiB used")


def _workspace(workspace: Workspace | None) -> Finding:
    if workspace is None:
        return Finding("absent", "there is none here", "`tsuba init DIR` writes one")
    if fault := _fault_in_building(workspace):
        return Finding("problem", f"a build would stop with error[{fault.code}]: {fault.message}", fault.help)
    targets = _listed(workspace.targets) or workspace.backend
    return Finding("ok", f"{workspace.root}, {counted(len(workspace.packages), 'package')} for {targets}")


def _fault_in_building(workspace: Workspace) -> Diagnostic | None:
    """The first error that `tsuba build` would give. Only the cache is written."""
    report = Report()
    with Contained(report):
        request = Request.of(workspace, None)
        for package in workspace.packages.values():
            if not Stamp(workspace, package, request).recall(report):
                for output in compile_units([Unit.of_package(workspace, package, tests=False)], request, report):
                    require_publishable(output, package.generated)
    return next((found for found in report if found.severity == "error"), None)


_CHECKS: dict[str, Callable[[Workspace | None], Finding]] = {
    "Tsuba": _itself,
    "NVRTC": _nvrtc,
    "GPU": _gpus,
    "WebGPU": _webgpu,
    "C++": _cxx,
    "Node": _node,
    "Cache": _cache,
}
