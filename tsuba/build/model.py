"""What a build is asked for, and what it gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tsuba.diagnostics import CompileError, Diagnostic
from tsuba.manifest import Manifest, Signature, Variant
from tsuba.target import STAND_IN_SM, Backend, Target, best_target
from tsuba.toolchain import cxx
from tsuba.toolchain.pin import Pin
from tsuba.workspace import Workspace

Progress = Callable[[str], None]
"""Is called with a line that says what the build is waiting for."""


def silent(_: str) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True)
class Request:
    device: str
    """The back end: `cuda`, `cpu` or `webgpu`."""
    cuda_targets: tuple[Target, ...]
    pin: Pin
    default_device: Backend
    """Where the kernels are launched when the caller names no device."""
    checked: bool = False
    tests: bool = False
    """Whether to include the kernels of tests and benchmarks."""
    every_card: bool = False
    """The workspace says `"sm": "all"`, so a package may leave out a target that lacks what it needs."""
    cards: tuple[int, ...] = ()
    """For kernels that never leave this machine: its GPUs. Targets that none of them would run are not compiled."""

    @classmethod
    def of(cls, workspace: Workspace, device: str | None = None, checked: bool = False, tests: bool = False) -> Request:
        """`device` may name one of several, as `cuda:1` does."""
        pin = Pin(workspace.nvrtc, workspace.toolkit_path, workspace.nvrtc_span or workspace.gpu_span)
        kind = (device or workspace.backend).partition(":")[0]
        return cls(kind, workspace.targets, pin, workspace.backend, checked, tests, workspace.every_card)

    @property
    def flavour(self) -> str:
        """A generated folder holds one build of each flavour."""
        return f"{self.device}-checked" if self.checked else self.device

    @property
    def cpu_target(self) -> Target:
        """The CPU device imitates a GPU, so that it takes the same compile-time branches."""
        if self.every_card or not self.cuda_targets:
            return Target("cpu", STAND_IN_SM, specific=self.every_card)
        highest = max(self.cuda_targets)
        return Target("cpu", highest.sm, highest.specific)

    def targets(self) -> tuple[Target, ...]:
        """What each kernel is compiled for, oldest first. Raises `CompileError`."""
        if self.device == "cpu":
            return (self.cpu_target,)
        if self.device == "webgpu":
            return (Target("webgpu", 0),)
        if not self.cuda_targets:
            advice = 'add "cuda": { "sm": "all" } to `gpu`'
            raise CompileError("config", "the workspace names no CUDA target", self.pin.at, advice)
        used = {best_target(self.cuda_targets, card) for card in self.cards}
        return tuple(target for target in self.cuda_targets if target in used) or self.cuda_targets

    def made(self, variant: Signature) -> bool:
        """Whether a variant of a manifest is of this request's flavour."""
        return (variant["device"], variant["checked"]) == (self.device, self.checked)

    def identity(self) -> str:
        """For cache keys: it changes when the options or the compiler do. Raises `CompileError`."""
        compiler = self.pin.identity() if self.device == "cuda" else ""
        compiler = cxx.Compiler().identity if self.device == "cpu" else compiler
        return repr((self.flavour, self.targets(), self.cuda_targets, self.every_card, self.tests, compiler))


@dataclass(frozen=True)
class Binary:
    """One kernel, compiled for one target."""

    variant: Variant
    files: dict[str, bytes]
    """By their paths in the generated folder."""
    warnings: list[Diagnostic]


@dataclass(frozen=True)
class Output:
    """One package, compiled in one flavour."""

    flavour: str
    sources: str
    """A digest of what the package was compiled from. Flavours with the same digest can share a folder."""
    manifest: Manifest
    files: dict[str, bytes]


@dataclass(frozen=True)
class Built:
    """A generated folder that is up to date."""

    folder: Path
    manifest: Manifest
    """With the variants of every flavour in the folder."""
    unchanged: bool
    dropped: tuple[str, ...] = ()
    """The other flavours that were removed from the folder, because they were out of date."""
