"""Describes a run to Node: its JavaScript, its kernels and its device."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import IO, NamedTuple, NoReturn
from urllib.parse import quote

from tsuba.build.model import Progress, Request
from tsuba.build.publishing import declarations
from tsuba.diagnostics import CompileError, Report
from tsuba.diagnostics.internal import Contained
from tsuba.run import libtorch, simd
from tsuba.run.deferred import with_orders
from tsuba.run.kernels import compile_packages
from tsuba.run.loading import Loader
from tsuba.run.modules import scripts_of
from tsuba.run.settings import settings_of
from tsuba.toolchain import node
from tsuba.workspace import Inputs, Selection


class Session(NamedTuple):
    node: node.Node
    description: IO[bytes]
    """A file with no name, so that nothing is left behind however the run ends."""

    def command(self, arguments: Sequence[str]) -> list[str]:
        """Node's children and workers inherit its options, and read the file through the process that holds it."""
        held = f"/proc/{os.readlink('/proc/self')}/fd/{self.description.fileno()}"
        start = f"{(node.TOOLS / 'start.mjs').as_uri()}?run={quote(held)}"
        return [self.node.program, "--enable-source-maps", f"--import={start}", *arguments]

    def become(self, arguments: Sequence[str]) -> NoReturn:
        """Replaces this process with Node, which so gets its input and signals, and gives the exit status."""
        os.set_inheritable(self.description.fileno(), True)
        os.execv(self.node.program, self.command(arguments))


def prepare(
    selection: Selection, device: str | None, checked: bool, tests: bool, report: Report, progress: Progress
) -> Session | None:
    """None after an error, which is either raised or in the report."""
    workspace = selection.workspace
    device = device or workspace.backend
    # WebGPU has no checked runs, so its tests have only the guards.
    checked = checked and not (tests and device.startswith("webgpu"))
    request = Request.of(workspace, device, checked, tests)
    declarations.refresh(workspace, report)
    program = node.find_node()
    node.require_loadable([node.TOOLS, *(package.source_root for package in selection.packages)])
    installed = node.find_packages(selection.packages[0].root, workspace.root)
    loader = Loader(selection, tests)
    scripts = scripts_of(loader, program, installed["esbuild"], report)
    if scripts is None:
        return None
    builds = [compile_packages(loader, scripts["packages"], request, not (checked or tests), report, progress)]
    if report.failed:
        return None
    unbuilt, requests = {}, [request]
    if request.device != "cpu" and scripts["may_choose_cpu"]:
        # The program may never choose the CPU, so an error of this build is shown only when it does.
        spare = Report()
        with Contained(spare):
            on_cpu = replace(request, device="cpu")
            builds.append(compile_packages(loader, scripts["packages"], on_cpu, False, spare, progress))
        if error := next((found for found in spare if found.severity == "error"), None):
            unbuilt["cpu"] = f"Building for it failed: {error.message}; {error.help}."
        else:
            requests.append(on_cpu)
    parts = {name: [built[name] for built in builds if name in built] for name in builds[0]}
    described = {
        "session": {
            **settings_of(workspace, device, request, Inputs()),
            "koffi": installed["koffi"].folder,
            "builds": [with_orders(name, parts[name], scripts["paths"], workspace, requests) for name in parts],
            "unbuilt": unbuilt,
            "paths": scripts["paths"],
        },
        "simd": simd.described(scripts["simd"], progress),
        "modules": {
            "esbuild": installed["esbuild"].folder,
            "tsconfig": scripts["tsconfig"],
            "code": scripts["code"] | libtorch.settings_for(scripts, device, progress),
            "packages": {
                name: {"entry": str(package.entry), "sources": str(package.source_root)}
                for name, package in workspace.packages.items()
            },
        },
    }
    return Session(program, unnamed_file(json.dumps(described).encode()))


def unnamed_file(data: bytes) -> IO[bytes]:
    try:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        file.write(data)
        file.flush()
    except OSError as error:
        message = f"cannot write a temporary file: {str(error.strerror).lower()}"
        raise CompileError("output", message, help="make room, or let TMPDIR name another folder") from None
    return file
