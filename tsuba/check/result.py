"""What checking a package gives."""

from __future__ import annotations

from dataclasses import dataclass, field

from tsuba.ir.nodes import Kernel
from tsuba.manifest import Export
from tsuba.program import Binding
from tsuba.target import Target


@dataclass
class CheckedKernel:
    name: str
    in_test: bool
    """It is made by a `*.test.ts` file alone."""
    variants: dict[Target, Kernel]
    """Targets share one IR unless the kernel asks which it is on."""


@dataclass
class CheckedPackage:
    kernels: list[CheckedKernel] = field(default_factory=list)
    exports: dict[str, Export] = field(default_factory=dict)
    bindings: dict[Binding, Export] = field(default_factory=dict)
    """Each constant that holds kernels, exported or not."""
