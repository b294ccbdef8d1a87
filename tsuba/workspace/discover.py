"""From a path to its workspace and packages."""

from __future__ import annotations

import os
from pathlib import Path

from tsuba.diagnostics import CompileError, Note, Report, Span
from tsuba.diagnostics.render import shown_path
from tsuba.workspace.config import DEFAULT_GENERATED, WorkspaceFile, read_package_file, read_workspace_file
from tsuba.workspace.inputs import Inputs
from tsuba.workspace.layout import PACKAGE_FILE, SOURCE_FOLDER, WORKSPACE_FILE, is_test_file, list_sources
from tsuba.workspace.model import Package, Selection, Workspace
from tsuba.workspace.text import read_bytes
from tsuba.workspace.tuning import LOCK_FILE


def open_workspace(path: Path, report: Report) -> Selection | None:
    """The nearest workspace upward from a path, with the package that the path is in, or else all of them.

    None if there were errors.
    """
    found = Report()
    selection = _open(Path(os.path.abspath(path)), found)
    report.extend(found)
    return None if found.failed else selection


def open_named(path: Path, report: Report, tests: bool = True) -> Selection | None:
    """As `open_workspace`, for a path that a user gave. Sources that no package would compile are an error."""
    if (selection := open_workspace(path, report)) is None:
        return None
    workspace, real = selection.workspace, Path(os.path.realpath(path))
    sources = {package: set(map(os.path.realpath, package.sources(True))) for package in workspace.packages.values()}
    if os.path.isdir(path):
        named = [] if _holds_a_package(real, workspace) else list_sources(path, tests)
    else:
        named = [] if path.name in (WORKSPACE_FILE, PACKAGE_FILE, LOCK_FILE) else [path]
    packages = list(selection.packages)
    for file in named:
        owners = [package for package, files in sources.items() if os.path.realpath(file) in files]
        if not owners:
            message = f"{shown_path(file)} is not a source of any package, so it is never checked or compiled"
            place = shown_path(selection.packages[0].source_root)
            report.error("config", message, None, f"sources are the `.ts` files in a package's src/, such as {place}")
            return None
        if is_test_file(file) and not tests:
            message = f"{shown_path(file)} is left out of builds and runs, as tests and benchmarks are"
            report.error("config", message, None, "give it to `tsuba check`, `tsuba test` or `tsuba bench`")
            return None
        if not set(owners) & set(packages):  # Another package links to it.
            packages.append(owners[0])
    return Selection(workspace, packages)


def _holds_a_package(folder: Path, workspace: Workspace) -> bool:
    roots = [workspace.root, *(package.root for package in workspace.packages.values())]
    places = [*map(os.path.realpath, roots), *(os.path.realpath(root.parent) for root in roots)]
    return any(Path(place).is_relative_to(folder) for place in places)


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
    is_project = workspace.inputs.is_file(workspace.root / PACKAGE_FILE)
    roots = [workspace.root] * is_project
    for folder in workspace.inputs.folders(parent):
        if workspace.inputs.is_file(folder / PACKAGE_FILE):
            roots.append(folder)
        elif parent != workspace.root and not is_project and workspace.inputs.sources(folder / SOURCE_FOLDER, False):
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
        package = workspace.packages[package.name] = package._replace(is_project=root == workspace.root)
        if fault := _generated_fault(package):
            advice = "each build writes that folder: move what is there, or choose another `generatedDirName`"
            report.error("config", f"{package.generated} {fault}", config.generated_span, advice)
    _require_own_outputs(config, report)


def _require_own_outputs(config: WorkspaceFile, report: Report) -> None:
    """A link may lead one package's output into another package's output or sources."""
    packages = config.workspace.packages.values()
    for linked in (package for package in packages if package.generated.is_symlink()):
        output = Path(os.path.realpath(linked.generated))
        for other in (package for package in packages if package is not linked):
            for place in (other.generated, other.source_root):
                real = Path(os.path.realpath(place))
                if output.is_relative_to(real) or real.is_relative_to(output):
                    message = f"{shown_path(linked.generated)} is a link that meets {shown_path(place)}"
                    report.error("config", message, config.generated_span, "link each package to a folder of its own")


def _how_to_add(folder: Path, workspace: Workspace) -> str:
    file = (folder / PACKAGE_FILE).relative_to(workspace.root)
    return f'write {{ "schema": 1, "name": "hello" }} to {file}'


def _generated_fault(package: Package) -> str | None:
    """Why the package's output must not go where it would."""
    folder = package.generated
    try:
        held = {name for name in os.listdir(folder) if not name.startswith(".") and name != "__pycache__"}
    except NotADirectoryError:
        return "is a file, not a folder"
    except OSError:
        held = set()
    real, sources = Path(os.path.realpath(folder)), Path(os.path.realpath(package.source_root))
    is_beside_them = package.source_root == package.root and not folder.is_symlink()
    if sources.is_relative_to(real) or (real.is_relative_to(sources) and not is_beside_them):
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
    # The root itself selects every package, so a project is named by its sources.
    by_root |= {os.path.realpath(package.source_root): package for package in by_root.values() if package.is_project}
    for folder in folders:
        if package := by_root.get(os.path.realpath(folder)):
            return Selection(workspace, [package])
    for folder in folders:
        if os.path.isfile(folder / PACKAGE_FILE):
            message = f"the package {folder} is not directly in {config.packages_folder}"
            report.error("config", message, config.packages_span, "move it there, or correct `packagesDir`")
            return None
    return Selection(workspace, list(workspace.packages.values()))
