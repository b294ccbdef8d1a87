"""The meaning of each key of the two JSON files. `schemas/` says the same to editors."""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import Path, PureWindowsPath
from typing import NamedTuple, get_args

from tsuba.diagnostics import CompileError, Report, Span
from tsuba.target import Backend, Target, every_card_for
from tsuba.workspace.inputs import Inputs
from tsuba.workspace.jsonc import parse_json
from tsuba.workspace.layout import PACKAGE_FILE, SOURCE_FOLDER
from tsuba.workspace.model import Ownership, Package, PackageKind, Workspace
from tsuba.workspace.section import Section
from tsuba.workspace.targets import parse_target

_SCHEMA_VERSION = 1
DEFAULT_GENERATED = "generated"

_PACKAGE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,99}")
_NVRTC_PIN = re.compile(r"[0-9]{1,4}(\.[0-9]{1,4}(\.[0-9]{1,6})?)?")
_FOLDER_NAME = re.compile(r'[^./\\:*?"<>| ]([^/\\:*?"<>|]{0,58}[^./\\:*?"<>| ])?|\.[A-Za-z0-9_-]{1,59}')
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|(com|lpt)[1-9]", re.IGNORECASE)
_GLUE_IMPORTS = ("tsuba", "cuda", "numpy", "koffi")
_OWNED_BY_USER = (SOURCE_FOLDER, PACKAGE_FILE, "node_modules", "package.json", "tsconfig.json", ".git", ".github")


class WorkspaceFile(NamedTuple):
    workspace: Workspace
    """With no packages yet."""
    packages_folder: Path | None
    """None where the key is wrong."""
    packages_span: Span
    generated_name: str
    generated_span: Span


def read_workspace_file(file: Path, inputs: Inputs, report: Report) -> WorkspaceFile | None:
    top = _open(file, "workspace", inputs, report)
    if top is None:
        return None
    top.require("gpu", '{ "cuda": { "sm": "all" } }')
    gpu = top.section("gpu", "gpu")
    cuda = gpu.section("cuda", "gpu.cuda") if gpu else None
    backend: Backend = gpu.choice("backend", get_args(Backend)) if gpu else "cuda"
    if gpu and ("backend" not in gpu.members or gpu.members["backend"].data == "cuda"):
        gpu.require("cuda", '{ "sm": "all" }')
        if cuda:
            cuda.require("sm", '"all", or a list such as [80, 90]')
    nvrtc = _nvrtc_pin(cuda) if cuda else None
    toolkit = cuda.string("toolkitPath") if cuda else None
    every_card = bool(cuda and "sm" in cuda.members and cuda.members["sm"].data == "all")
    workspace = Workspace(
        root=file.parent,
        backend=backend,
        targets=every_card_for(nvrtc) if every_card else _targets(cuda) if cuda else (),
        nvrtc=nvrtc,
        nvrtc_span=cuda.members["nvrtc"].span if cuda and nvrtc else None,
        gpu_span=(gpu or top).span,
        toolkit_path=Path(os.path.normpath(file.parent / os.path.expanduser(toolkit))) if toolkit else None,
        packages={},
        inputs=inputs,
        every_card=every_card,
    )
    packages = _inner_path(top, "packagesDir", "workspace") if "packagesDir" in top.members else "packages"
    return WorkspaceFile(
        workspace,
        None if packages is None else file.parent / packages,
        _span_of(top, "packagesDir"),
        _generated_name(top),
        _span_of(top, "generatedDirName"),
    )


def read_package_file(root: Path, generated_name: str, inputs: Inputs, report: Report) -> tuple[Package, Span] | None:
    """The package, and where its name is written."""
    top = _open(root / PACKAGE_FILE, "package", inputs, report)
    if top is None:
        return None
    top.require("name", f'"{_tidy_name(root.name)}"')
    top.section("gpu", "package gpu")
    name = _package_name(top)
    kind: PackageKind = top.choice("kind", get_args(PackageKind))
    ownership: Ownership = top.choice("ownership", get_args(Ownership))
    sources = _inner_path(top, "sources", "package") or SOURCE_FOLDER
    entry = root / (_entry(top, root, sources, inputs) or f"{sources}/main.ts")
    if name is None:
        return None
    package = Package(name, root, root / PACKAGE_FILE, kind, entry, ownership, root / generated_name, sources)
    return package, _span_of(top, "name")


def _open(file: Path, kind: str, inputs: Inputs, report: Report) -> Section | None:
    try:
        value = parse_json(inputs.read(file, file.name, "config"), report)
    except CompileError as error:
        report.add(error.diagnostic)
        return None
    version = value.data.get("schema") if isinstance(value.data, dict) else None
    if version and type(version.data) is int and version.data > _SCHEMA_VERSION:
        # Its other keys may be right in that version, so nothing is said of them.
        message = f"this file is in schema {version.data}, and this Tsuba reads schema {_SCHEMA_VERSION}"
        report.error("config", message, version.span, "upgrade Tsuba, from where you installed it")
        return None
    top = Section(value, kind, report, nested=("gpu",))
    top.require("schema", str(_SCHEMA_VERSION))
    if version and (version.data != _SCHEMA_VERSION or version.data is True):
        top.refuse("schema", "is not a version of this file's format", f"write the number {_SCHEMA_VERSION}")
    top.string("$schema")
    return top


def _span_of(section: Section, key: str) -> Span:
    return section.members[key].span if key in section.members else section.span


def _targets(cuda: Section) -> tuple[Target, ...]:
    value = cuda.members.get("sm")
    if value is None:
        return ()
    items = value.data if isinstance(value.data, list) else [value]
    if not items:
        cuda.refuse("sm", "names no target", 'list at least one, as in [80, "90a"]')
    targets = set()
    for item in items:
        if isinstance(item.data, dict | list):
            cuda.wrong_type(item, 'a target such as 80 or "90a"')
            continue
        try:
            targets.add(parse_target(item.data, item.span))
        except CompileError as error:
            cuda.report.add(error.diagnostic)
    return tuple(sorted(targets))


def _nvrtc_pin(cuda: Section) -> str | None:
    pin = cuda.string("nvrtc")
    if pin is None or _NVRTC_PIN.fullmatch(pin):
        return pin
    cuda.refuse("nvrtc", "is not a version", 'pin one exactly, as in "13.0.88", or a release, as in "13.0"')
    return None


def _inner_path(section: Section, key: str, owner: str) -> str | None:
    """A path that stays inside the folder of its file, with either kind of slash."""
    text = section.string(key)
    if text is None:
        return None
    path = posixpath.normpath(text.replace("\\", "/"))
    if PureWindowsPath(path).anchor or path.partition("/")[0] in ("..", "~"):
        section.refuse(key, f"leads out of the {owner}", f"write a path inside the {owner}, relative to this file")
        return None
    return path


def _generated_name(top: Section) -> str:
    name = top.string("generatedDirName")
    if name is None:
        return DEFAULT_GENERATED
    name = name.removeprefix("./").removesuffix("/")
    advice = f'each build writes this folder of every package, so give it a name of its own: "{DEFAULT_GENERATED}"'
    if not _FOLDER_NAME.fullmatch(name) or _WINDOWS_DEVICE.fullmatch(name):
        top.refuse("generatedDirName", "is not the plain name of one folder", advice)
    elif name.lower() in _OWNED_BY_USER:
        top.refuse("generatedDirName", "would make the build replace your own files", advice)
    else:
        return name
    return DEFAULT_GENERATED


def _package_name(top: Section) -> str | None:
    name = top.string("name")
    if name is None:
        return None
    if not _PACKAGE_NAME.fullmatch(name):
        rule = "up to 100 ASCII letters, digits, `-` and `_`, beginning with a letter"
        top.refuse("name", "cannot name the generated files", f'use {rule}, as in "{_tidy_name(name)}"')
    elif _WINDOWS_DEVICE.fullmatch(name):
        top.refuse("name", "cannot name a file on Windows", f'choose another, such as "{name}-kernels"')
    elif name.lower() in _GLUE_IMPORTS:
        fault = f"would hide the real `{name.lower()}` from the generated files"
        top.refuse("name", fault, f'choose another, such as "{name}-kernels"')
    else:
        return name
    return None


def package_name_for(text: str) -> str:
    """A name like the text that a package may have."""
    name = _tidy_name(text)
    return f"{name}-kernels" if _WINDOWS_DEVICE.fullmatch(name) or name.lower() in _GLUE_IMPORTS else name


def _tidy_name(text: str) -> str:
    return "-".join(re.findall("[A-Za-z0-9_]+", text)).lstrip("0123456789_-")[:100] or "my-kernels"


def _entry(top: Section, root: Path, sources: str, inputs: Inputs) -> str | None:
    entry = _inner_path(top, "entry", "package")
    if entry is None:
        return None
    if (root / sources) not in (root / entry).parents or not entry.endswith(".ts") or entry.endswith(".d.ts"):
        top.refuse("entry", f"is not a `.ts` file under {sources}/", f'write a path such as "{sources}/main.ts"')
    elif not inputs.is_file(root / entry):
        top.refuse("entry", "does not exist", "create the file, or name one that is there")
    return entry
