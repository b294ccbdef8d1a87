"""A kernel's verdict, and how the cache keeps it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tsuba.diagnostics import Diagnostic, Position
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.printer import print_kernel
from tsuba.lower.refusals import fact_names
from tsuba.manifest import LaunchCheck
from tsuba.toolchain.cache import Cache


class Unknown(NamedTuple):
    """Two accesses that have neither a proof nor a witness."""

    earlier: Position
    later: Position
    array: str
    reason: str


@dataclass
class Races:
    error: Diagnostic | None = None
    unknown: Unknown | None = None
    checks: list[LaunchCheck] = field(default_factory=list)
    """They refuse the launches that race."""
    causes: list[str] = field(default_factory=list)
    """For each check: which launches those are, in short."""
    assumed_apart: list[tuple[str, ...]] = field(default_factory=list)
    """The pairs of arrays for which the verdict holds only if they are separate buffers."""
    needless: list[Position] = field(default_factory=list)
    """The barriers that can all be left out."""

    @property
    def verdict(self) -> Literal["none", "found", "unknown"]:
        return "found" if self.error else "unknown" if self.unknown else "none"


class Stored:
    """Keeps a verdict other than `found`. A position is kept as the number of a node that has it."""

    def __init__(self, kernel: ir.Kernel, options: tuple[bool, ...]) -> None:
        nodes: list[ir.Stmt | ir.Expr] = [*walk.statements(kernel.body), *walk.all_expressions(kernel.body)]
        self._positions = [node.at for node in nodes]
        places = [
            [(span.source.name, span.line) for span in (at.span, *at.callers())]
            for at in dict.fromkeys([*self._positions, *(array.at for array in kernel.shared)])
        ]
        numbers = {at: number for number, at in enumerate(dict.fromkeys(self._positions))}
        unprinted = [
            (numbers[node.at], *(getattr(node, key, 0) for key in ("exact", "trust", "touches"))) for node in nodes
        ]
        spec = kernel.grid, kernel.max_warps, [each["holds"] for each in kernel.expects], fact_names(kernel), options
        self._key = Cache.key("verdict", print_kernel(kernel), repr((spec, places, unprinted)))

    def get(self) -> Races | None:
        if (kept := Cache().get(self._key)) is None:
            return None
        unknown, checks, causes, assumed_apart, needless = kept
        unknown = unknown and Unknown(self._positions[unknown[0]], self._positions[unknown[1]], *unknown[2:])
        return Races(None, unknown, checks, causes, assumed_apart, [self._positions[number] for number in needless])

    def put(self, races: Races) -> None:
        if races.error is None:
            number, unknown = self._positions.index, races.unknown
            doubt = unknown and (number(unknown.earlier), number(unknown.later), unknown.array, unknown.reason)
            needless = [*map(number, races.needless)]
            Cache().put(self._key, (doubt, races.checks, races.causes, races.assumed_apart, needless))
