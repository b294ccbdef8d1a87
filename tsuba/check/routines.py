"""Plans a package's routines."""

from __future__ import annotations

from tsuba.check.elaborate import routines
from tsuba.check.elaborate.context import World
from tsuba.check.elaborate.values import KernelValue, RoutineValue
from tsuba.check.sites import origin_of
from tsuba.diagnostics import Note, Report, Span
from tsuba.ir import nodes as ir
from tsuba.ir.plans import Routine


def plan_routines(
    world: World, values: list[RoutineValue], *, are_outlines: bool
) -> tuple[dict[str, Routine], list[KernelValue]]:
    """Each by its name, and all the kernels that they may launch."""
    planned: dict[str, Routine] = {}
    launched: list[KernelValue] = []
    for value in values:
        found = routines.elaborate(world, value, report := Report(), is_outline=are_outlines)
        world.report.extend(report)
        if found is None or report.failed:
            continue
        routine, first = found[0], planned.setdefault(value.head.name, found[0])
        first.head.origins = [*first.head.origins, origin_of(world.program, value.head.at)]
        launched += found[1]
        if (first.head.at.span, first.steps) != (routine.head.at.span, routine.steps):
            _refuse_name(world, value, _call_of(first.head))
    return planned, launched


def refuse_shared_names(world: World, values: list[RoutineValue], kernels: list[KernelValue]) -> None:
    heads = {kernel.head.name: kernel.head for kernel in kernels}
    for value in (value for value in values if value.head.name in heads):
        _refuse_name(world, value, _call_of(heads[value.head.name]))


def _call_of(head: ir.Kernel) -> Span:
    return [head.at.span, *head.at.callers()][-1]


def _refuse_name(world: World, value: RoutineValue, other: Span) -> None:
    message = f"another kernel or routine of this package is named {value.head.name!r}"
    notes = [Note("the other is made here", other)]
    world.report.error("kernel-spec", message, _call_of(value.head), "give each its own name", notes)
