"""The piece of work that a build compiles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from tsuba.build.verdicts import Verdicts
from tsuba.check.result import Wanted
from tsuba.diagnostics import Report, Source
from tsuba.resolve import Module, Program
from tsuba.workspace import Inputs, Package, Workspace


@dataclass
class Unit:
    """A package, or a text, which gives one manifest.

    Each is loaded into a program of its own, so that its output never depends on what else is built with it.
    """

    name: str
    workspace: Workspace | None
    load: Callable[[Program], list[Module]]
    """Loads the unit into a program, and gives the modules whose kernels it compiles."""
    wanted: Wanted | None = None
    report: Report = field(default_factory=Report)
    inputs: Inputs = field(default_factory=Inputs)
    """Once it is checked: what was asked of the file system."""
    sources: list[Source] = field(default_factory=list)
    """Once it is checked: every text that its kernels may depend on."""
    files: dict[str, str] = field(default_factory=dict)
    """Once it is checked: the name of the file that makes each kernel and routine."""
    verdicts: Verdicts = field(default_factory=Verdicts)
    """Once it is checked: what is known of each kernel's races."""
    loaded: tuple[Program, list[Module]] | None = None
    """For a part of a shipped package: what `load` has already given. Its host code is then not checked."""

    @classmethod
    def of_package(cls, workspace: Workspace, package: Package, tests: bool) -> Unit:
        return cls(package.name, workspace, lambda program: program.load_alone([package], tests))

    @classmethod
    def of_text(cls, text: str, name: str) -> Unit:
        return cls(name, None, lambda program: [program.load_text(text, f"{name}.ts", is_all=True)])
