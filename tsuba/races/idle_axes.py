"""Holds a launch to one block or thread along an axis that neither the kernel nor its `grid` uses.

A second one there would repeat every write of the first. This covers the kernels for which no formula of the launch
can tell whether there is a write, such as those that store a tile in a later round.
"""

from __future__ import annotations

from collections.abc import Iterable

from tsuba.manifest import Formula, LaunchCheck
from tsuba.races.accesses import Access
from tsuba.races.subject import Axis, Subject


def idle_axes(subject: Subject) -> set[Axis]:
    """Without a `grid`, more blocks along x may be meant as a load, and those that add with atomics may mean to."""
    has_atomics = any(family.kind.scope for family in subject.accesses.families)
    sizes = [*subject.kernel.grid, 1, 1] if subject.kernel.grid else [0, *[int(not has_atomics)] * 2]
    return {axis for axis in subject.axes if axis.is_of_grid and sizes[axis.number] == 1 and subject.ignores(axis)}


def idle_axes_of_block(subject: Subject) -> set[Axis]:
    """Those after x, if the launch shapes the block."""
    if subject.kernel.block or any(family.kind.scope for family in subject.accesses.families):
        return set()
    return {axis for axis in subject.axes if axis.number and not axis.is_of_grid and subject.ignores(axis)}


def second_index_along(axes: Iterable[Axis]) -> str:
    sizes = sorted(f"`{'grid' if axis.is_of_grid else 'block'}Dim{'XYZ'[axis.number]}()`" for axis in axes)
    return f"if {' or '.join(sizes)} is more than 1"


def one_block_along(subject: Subject, axes: set[Axis], write: Access) -> LaunchCheck:
    ordered = sorted(axes, key=lambda axis: (axis.is_of_grid, axis.number))
    unit = "block" if all(axis.is_of_grid for axis in axes) else "thread"
    is_empty: Formula = ["not", ["and", ["grid", 0], ["and", ["grid", 1], ["grid", 2]]]]
    is_single: Formula = 1
    for axis in ordered:
        is_single = ["and", ["eq", ["grid" if axis.is_of_grid else "block", axis.number], 1], is_single]
    message = (
        f"In kernel `{subject.kernel.name}`, {subject.name_of(write.root)} is written whatever "
        f"{' or '.join(f'`{axis.op}()`' for axis in ordered)} is, so a second {unit} there would write "
        "the same elements. Launch with a size of 1 there, or use that index in the kernel."
    )
    span = write.at.in_kernel
    return LaunchCheck(
        code="race", holds=["or", is_single, is_empty], message=[message], file=span.source.name, line=span.line
    )
