"""Takes packages to their generated folders.

`passes.py` is the sequence of the compiler's stages, `backends/` has what differs between devices, and `publishing/`
writes the results into the workspace. This module decides which packages need compiling at all.
"""

from __future__ import annotations

from tsuba.build.model import Built, Progress, Request, silent
from tsuba.build.publishing.stamp import Stamp
from tsuba.diagnostics import Report
from tsuba.diagnostics.internal import Contained
from tsuba.workspace import Inputs, Selection

__all__ = ["build", "silent"]


def build(
    selection: Selection,
    request: Request,
    report: Report,
    progress: Progress = silent,
    read: list[Inputs] | None = None,
) -> list[Built]:
    """Brings each package's generated folder up to date.

    Every fault is added to the report, and nothing is raised. If any package has an error, no folder is touched.
    `read` is given all that the build asked of the file system, even after an error.
    """
    workspace, packages = selection
    with Contained(report):
        stamps = {package: Stamp(workspace, package, request) for package in packages}
        read = [] if read is None else read
        read += [workspace.inputs, *(stamp.inputs for stamp in stamps.values())]
        built = {package: known for package in packages if (known := stamps[package].recall(report))}
        if stale := {package: stamp for package, stamp in stamps.items() if package not in built}:
            # Importing the compiler takes longer than all of a build that has nothing to do.
            from tsuba.build.passes import rebuild

            built |= rebuild(workspace, stale, request, report, progress)
        return [] if report.failed else [built[package] for package in packages]
    return []
