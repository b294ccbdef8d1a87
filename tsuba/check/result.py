"""What checking a package gives."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from tsuba.diagnostics import Position
from tsuba.ir.nodes import Kernel
from tsuba.ir.plans import Routine
from tsuba.manifest import Export
from tsuba.resolve import Binding, Program
from tsuba.target import Target
from tsuba.workspace.tuning import Entry, Range

Wanted = Callable[[Program, dict[Binding, Export]], Collection[str] | None]
"""Names the only kernels and routines to compile, given the constants that hold them. None stands for all."""


class PlansAlone(frozenset[str]):
    """Routines that are wanted without the kernels that they launch."""


class Outlines(frozenset[str]):
    """It is empty. Every routine is wanted with its parameters and results, and with no steps."""


@dataclass
class Tunable:
    """A call of `tuned`, on one target. Candidates are in their canonical JSON."""

    candidates: tuple[str, ...]
    chosen: str
    entry: Entry | None
    at: Position
    sizes: int = 0
    """How many it goes by, in a routine."""
    ranges: tuple[Range, ...] = ()
    """Those that are in use. `chosen` serves all other sizes."""
    launched: set[str] = field(default_factory=set)
    """The kernels that a choice by sizes may launch."""

    def at_sizes(self, sizes: Sequence[int]) -> str:
        return next((part.value for part in self.ranges if part.holds(sizes)), self.chosen)


@dataclass
class CheckedKernel:
    name: str
    variants: dict[Target, Kernel]
    """Targets share one IR unless the kernel asks which it is on."""


@dataclass
class CheckedPackage:
    kernels: list[CheckedKernel] = field(default_factory=list)
    exports: dict[str, Export] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    """The names of all its kernels, including those that were not `Wanted`."""
    bindings: dict[Binding, Export] = field(default_factory=dict)
    """Each constant that holds kernels, exported or not."""
    choices: dict[str, Tunable] = field(default_factory=dict)
    """By name, for the last target that makes each."""
    routines: dict[str, dict[Target, Routine]] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    """For each kernel and routine, `Wanted` or not: the name of the file whose code makes it."""
