"""`tsuba init`."""

from __future__ import annotations

import json
import os
import re
import shlex
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import tsuba
from tsuba.build.publishing import declarations
from tsuba.cli.terminal import say, show_report
from tsuba.diagnostics import CompileError, Report
from tsuba.diagnostics.internal import Contained
from tsuba.toolchain.pin import default_version, requirement
from tsuba.workspace import WORKSPACE_FILE, Package, open_workspace

_PACKAGE = Path(tsuba.__file__).parent
_NOT_TEMPLATE = {"generated", "node_modules", "__pycache__", ".tsuba"}
_IGNORE_FILE = ".gitignore"
_PACKED_IGNORE_FILE = "gitignore"
"""Its name in the npm package."""


def init(folder: str) -> int:
    report = Report()
    with Contained(report):
        version = default_version()
        _write(Path(folder), _files(version))
        say(f"Wrote a workspace in {folder}, pinned to NVRTC {version}. Next:", "strong")
        if Path(folder) != Path():
            say(f"  cd {shlex.quote(os.path.join('.', folder) if folder.startswith('-') else folder)}")
        say("  tsuba build")
        say("  npm install && tsuba run --device cpu")
    return show_report(report)


def _files(version: str) -> dict[Path, str]:
    """A wheel holds the template inside the package, and a checkout beside it."""
    root = next(path for parent in (_PACKAGE, _PACKAGE.parent) if (path := parent / "workspace-template").is_dir())
    names = [path.relative_to(root) for path in sorted(root.rglob("*")) if path.is_file()]
    files = {name: (root / name).read_text("utf-8") for name in names if not _NOT_TEMPLATE & set(name.parts)}
    if Path(_PACKED_IGNORE_FILE) in files:
        files[Path(_IGNORE_FILE)] = files.pop(Path(_PACKED_IGNORE_FILE))
    config, requirements = Path(WORKSPACE_FILE), Path("requirements.txt")
    for name, data in declarations.files_for(root, _template_packages(root)).items():
        files[Path(declarations.FOLDER, name)] = data.decode()
    files[config] = re.sub(r'("nvrtc": ")[0-9.]+', rf"\g<1>{version}", files[config])
    files[requirements] = re.sub(r"nvidia-cuda-nvrtc==[0-9.]+", requirement(version), files[requirements])
    if origin := _installed_from():
        files[requirements] = files[requirements].replace("# tsuba @ git+URL@COMMIT", f"tsuba @ {origin}")
    return files


def _template_packages(root: Path) -> dict[str, Package]:
    selection = open_workspace(root, Report())
    return selection.workspace.packages if selection else {}


def _installed_from() -> str | None:
    """Where another machine can get this very Tsuba, if it was installed from a repository or an address."""
    try:
        record = json.loads(metadata.distribution("tsuba").read_text("direct_url.json") or "{}")
    except (metadata.PackageNotFoundError, ValueError):
        return None
    url = re.sub(r"(?<=^https://)[^/@]*@|(?<=^http://)[^/@]*@", "", record.get("url", ""))
    if not url or re.search(r"[\s?]", url):  # A query may hold a secret, as the part before an `@` may.
        return None
    if repository := record.get("vcs_info"):
        # Older pips refuse a named requirement whose URL has no host.
        url = re.sub("^file:///", "file://localhost/", url)
        return f"{repository['vcs']}+{url}@{repository['commit_id']}"
    return None if url.startswith("file:") else str(url)


def _write(folder: Path, files: dict[Path, str]) -> None:
    """Overwrites nothing, and leaves nothing behind if it fails. A project's own README and settings stay."""
    optional = {Path(name) for name in ("README.md", _IGNORE_FILE, "package.json", "tsconfig.json")}
    files = {name: text for name, text in files.items() if not (name in optional and os.path.lexists(folder / name))}
    if os.path.lexists(folder / WORKSPACE_FILE):
        raise CompileError("output", f"{folder} is a workspace already", help="name a new folder")
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        raise CompileError("output", f"{folder / taken[0]} exists, and would be overwritten", help="name a new folder")
    made: list[Path] = []
    try:
        for name, text in files.items():
            path = folder / name
            for parent in reversed(path.parents):
                if not parent.is_dir():
                    parent.mkdir()
                    made.append(parent)
            with open(path, "xb") as file:
                made.append(path)
                file.write(text.encode())
    except OSError as error:
        for path in reversed(made):
            with suppress(OSError):
                (os.rmdir if path.is_dir() else os.unlink)(path)
        reason = (
            f"{error.filename} is not a folder" if isinstance(error, FileExistsError) else str(error.strerror).lower()
        )
        raise CompileError("output", f"cannot write {folder}: {reason}", help="name another folder") from None
