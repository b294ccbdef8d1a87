"""Refuses a kernel with `lists` whose launches could not share one grid."""

from __future__ import annotations

import re

from tsuba.diagnostics import Report
from tsuba.ir import nodes as ir
from tsuba.ir import walk
from tsuba.ir.tensor_maps import COPIES

_PLACE_IN_GRID = re.compile(r"%n?(ctaid|clusterid)")


def check_lists(kernel: ir.Kernel, report: Report) -> None:
    if not kernel.lists:
        return
    obstacles = [("a cluster", kernel.at)] if kernel.cluster else []
    for effect in walk.effects(kernel.body):
        if effect.op in COPIES:
            obstacles.append(("a copy through a tensor map", effect.at))
        elif effect.op == "declared" and _PLACE_IN_GRID.search(str(effect.options["ptx"])):
            obstacles.append(("PTX of its own that reads its place in the grid", effect.at))
    if obstacles:
        what, at = obstacles[0]
        help = "leave `lists` out, and launch it once for each item"
        report.error("kernel-spec", f"a kernel with `lists` cannot have {what}", at, help)
