"""A workspace and its packages, once their files have been checked."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Literal, NamedTuple

from tsuba.diagnostics import Span
from tsuba.target import Backend, Target
from tsuba.workspace.inputs import Inputs
from tsuba.workspace.layout import SOURCE_FOLDER, list_sources

PackageKind = Literal["bin", "lib"]
Ownership = Literal["affine", "linear"]


class Package(NamedTuple):
    name: str
    root: Path
    file: Path
    kind: PackageKind
    entry: Path
    """It may not exist, if the package's file does not name one."""
    ownership: Ownership
    generated: Path
    source_folder: str = SOURCE_FOLDER
    is_project: bool = False
    """It is the root of its workspace, and so of a project that has other code too."""

    @property
    def source_root(self) -> Path:
        return self.root / self.source_folder

    def is_writable(self) -> bool:
        """Whether a build could write its generated folder."""
        return os.access(self.generated if self.generated.exists() else self.root, os.W_OK)

    def sources(self, include_tests: bool) -> list[Path]:
        """Its `.ts` files, sorted."""
        return list_sources(self.source_root, include_tests)


class Workspace(NamedTuple):
    root: Path
    backend: Backend
    targets: tuple[Target, ...]
    """The CUDA targets, oldest first. Empty only where the back end is another and none is given."""
    nvrtc: str | None
    nvrtc_span: Span | None
    gpu_span: Span
    toolkit_path: Path | None
    packages: dict[str, Package]
    inputs: Inputs
    """What was asked of the file system to learn all this."""
    every_card: bool = False
    """`sm` is `"all"`."""
    trial: tuple[tuple[str, str], ...] = ()
    """While tuning, the name of a choice, and the candidate to use in place of the lock file's."""


class Selection(NamedTuple):
    """The packages that a command is to work on."""

    workspace: Workspace
    packages: list[Package]
