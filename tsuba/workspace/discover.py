"""From a path to its workspace and packages."""

from __future__ import annotations

import os
from pathlib import Path

from tsuba.diagnostics import CompileError, Note, Report, Span
from tsuba.workspace.config import DEFAULT_GENERATED, WorkspaceFile, read_package_file, read_workspace_file
from tsuba.workspace.inputs import Inputs
from tsuba.workspace.layout import PACKAGE_FILE, SOURCE_FOLDER, WORKSPACE_FILE
from tsuba.workspace.model import Package, Selection, Workspace
from tsuba.workspace.text import read_bytes


def open_workspace(path: Path, report: Report) -> Selection | None:
    """The nearest workspace upward from a path, with the package that the path is in, or else all of them.

    None if there were errors.
    """
    found = Report()
    selection = _open(Path(os.path.abspath(path)), found)
    report.extend(found)
    return None if found.failed else selection


def open_package(root: Path, inputs: Inputs, report: Report) -> Package | None:
    """A package that stands in no workspace, as those shipped with Tsuba do."""
    read = read_package_file(root, DEFAULT_GENERATED, inputs, report)
    return read[0] if read else None


def _open(path: Path, report: Report) -> Selection | None:
    if not os.path.exists(path):
        report.error("config", f"{path} does not exist", None, "give the path of a workspace, or of a package in one")
        return None
    inputs = Inputs()
    # A link into a workspace has none above it until it is followed.
    for start in (path, inputs.real_path(path)):
        folders = [start, *start.parents]
        for depth, folder in enumerate(folders):
            if inputs.is_file(folder / WORKSPACE_FILE):
                config = read_workspace_file(folder / WORKSPACE_FILE, inputs, report)
                if config is None:
                    return None
                _add_packages(config, report)
                return None if report.failed else _select(config, folders[:depth], report)
    message = f"there is no {WORKSPACE_FILE} in {path} or any folder above it"
    report.error("config", message, None, "make a workspace with `tsuba init DIR`, or give the path of one")
    return None


def _add_packages(config: WorkspaceFile, report: Report) -> None:
    workspace, parent = config.workspace, config.packages_folder
    if parent is None:
        return
    names: dict[str, Span] = {}
    roots = []
    for folder in workspace.inputs.folders(parent):
        if workspace.inputs.is_file(folder / PACKAGE_FILE):
            roots.append(folder)
        elif parent != workspace.root and workspace.inputs.sources(folder / SOURCE_FOLDER, False):
            message = f"{folder.relative_to(workspace.root)} has sources but no {PACKAGE_FILE}, so it is left out"
            report.warn("config", message, config.packages_span, _how_to_add(folder, workspace))
    if not roots:
        message = f"there is no package in {parent}" if os.path.isdir(parent) else f"there is no folder {parent}"
        advice = f"{_how_to_add(parent / 'hello', workspace)}, or correct `packagesDir`"
        report.error("config", message, config.packages_span, advice)
    for root in roots:
        read = read_package_file(root, config.generated_name, workspace.inputs, report)
        if read is None:
            continue
        package, span = read
        # Some file systems ignore case, and C and Python spell `-` as `_`.
        first = names.setdefault(package.name.lower().replace("-", "_"), span)
        if first is not span:
            advice = "rename one: names must differ by more than case, or `-` for `_`"
            notes = [Note("the other is here", first)]
            report.error("config", f"the name {span.text} clashes with another package's", span, advice, notes)
            continue
        workspace.packages[package.name] = package
        if fault := _generated_fault(package):
            advice = "each build replaces that folder: move what is there, or choose another `generatedDirName`"
            report.error("config", f"{package.generated} {fault}", config.generated_span, advice)


def _how_to_add(folder: Path, workspace: Workspace) -> str:
    file = (folder / PACKAGE_FILE).relative_to(workspace.root)
    return f'write {{ "schema": 1, "name": "hello" }} to {file}'


def _generated_fault(package: Package) -> str | None:
    """Why the build must not replace what is where the package's output goes."""
    folder = package.generated
    try:
        held = {name for name in os.listdir(folder) if not name.startswith(".") and name != "__pycache__"}
    except NotADirectoryError:
        return "is a file, not a folder"
    except OSError:
        return None
    real, sources = Path(os.path.realpath(folder)), Path(os.path.realpath(package.source_root))
    if sources.is_relative_to(real) or real.is_relative_to(sources):
        return "leads to the package's sources"
    if not held or (folder.name == DEFAULT_GENERATED and not folder.is_symlink()):
        return None
    if {f"{package.name}.js", f"{package.name}.py"} <= held or _is_manifest(folder / "manifest.json"):
        return None
    return "holds files that Tsuba did not write"


def _is_manifest(path: Path) -> bool:
    try:
        return b'"kernels"' in read_bytes(path)
    except CompileError:
        return False


def _select(config: WorkspaceFile, folders: list[Path], report: Report) -> Selection | None:
    """`folders` runs from the path given up to, but not including, the workspace's root."""
    workspace = config.workspace
    by_root = {os.path.realpath(package.root): package for package in workspace.packages.values()}
    for folder in folders:
        if package := by_root.get(os.path.realpath(folder)):
            return Selection(workspace, [package])
    for folder in folders:
        if os.path.isfile(folder / PACKAGE_FILE):
            message = f"the package {folder} is not directly in {config.packages_folder}"
            report.error("config", message, config.packages_span, "move it there, or correct `packagesDir`")
            return None
    return Selection(workspace, list(workspace.packages.values()))
