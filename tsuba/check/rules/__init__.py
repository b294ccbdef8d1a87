"""Analyses of a kernel's IR, one to a file."""

from __future__ import annotations

from tsuba.check.rules.bounds import check_bounds
from tsuba.check.rules.capabilities import check_capabilities
from tsuba.check.rules.initialisation import check_initialisation
from tsuba.check.rules.lanes import check_lanes
from tsuba.check.rules.lists import check_lists
from tsuba.check.rules.shared import check_shared_size
from tsuba.check.rules.size import check_size
from tsuba.check.rules.tensorcore import check_tensor_cores
from tsuba.check.rules.uniformity import check_barriers
from tsuba.check.rules.webgpu import check_subset
from tsuba.diagnostics import Report
from tsuba.ir import nodes as ir
from tsuba.target import Target


def check(kernel: ir.Kernel, report: Report) -> None:
    if not report.failed:
        # A statement that failed may be the missing assignment.
        check_initialisation(kernel, report)
        check_tensor_cores(kernel, report)
        check_lanes(kernel, report)
    check_bounds(kernel, report)
    check_barriers(kernel, report)
    check_lists(kernel, report)


def check_for_target(kernel: ir.Kernel, target: Target, report: Report) -> None:
    if target.backend == "webgpu":
        check_subset(kernel, target, report)
        return
    check_capabilities(kernel, target, report)
    check_shared_size(kernel, target, report)
    if target.backend == "cuda":
        check_size(kernel, report)
