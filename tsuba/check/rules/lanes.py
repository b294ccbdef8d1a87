"""Finds a shuffle that is certain to read a lane which the block's last warp lacks."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tsuba.check.rules.uniformity import Values, analyse
from tsuba.diagnostics import Report
from tsuba.ir import nodes as ir
from tsuba.ir import walk

_WARP = 32


def check_lanes(kernel: ir.Kernel, report: Report) -> None:
    threads = math.prod(kernel.block or [0])
    if not (lanes := threads % _WARP):
        return
    strays = [effect for effect in _outside_branches(kernel.body) if _reads_past(effect, lanes)]
    divergent = analyse(kernel, Values(kernel)).divergent if strays else {}
    for span, effect in {effect.at.authors: effect for effect in strays if effect not in divergent}.items():
        message = f"this reads a lane that a block of {threads} lacks, as its last warp has only {lanes} of 32"
        help = "give the block a multiple of 32 threads, or use a `width` that divides its size"
        # The caller then gets its own value. A kernel may rely on that, but the library would count the value twice.
        (report.error if effect.at.span.source.is_shipped else report.warn)("divergent-warp", message, span, help)


def _outside_branches(body: ir.Body) -> Iterator[ir.Effect]:
    for stmt in body:
        if isinstance(stmt, ir.Effect):
            yield stmt
        elif isinstance(stmt, ir.Block | ir.Loop):
            for part in walk.bodies(stmt):
                yield from _outside_branches(part)


def _reads_past(effect: ir.Effect, lanes: int) -> bool:
    """What `shflDown` gives the last lanes is commonly ignored, so that is left to a checked run."""
    if effect.op not in ("shfl", "shflXor"):
        return False
    _, operand, _, width = effect.args
    if not isinstance(operand, ir.Const) or not isinstance(width, ir.Const) or operand.value >= width.value:
        return False
    given, group = int(operand.value), int(width.value)
    sources = (lane ^ given if effect.op == "shflXor" else lane - lane % group + given for lane in range(lanes))
    return max(sources) >= lanes
