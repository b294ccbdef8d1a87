"""Refuses more shared memory than the target has."""

from __future__ import annotations

from tsuba.diagnostics import Report
from tsuba.ir import nodes as ir
from tsuba.ir.layout import pack_shared
from tsuba.target import Target


def check_shared_size(kernel: ir.Kernel, target: Target, report: Report) -> None:
    size, limit = pack_shared(kernel.shared)[1], target.shared_bytes
    if size <= limit:
        return
    total = 0
    for array in kernel.shared:
        total += array.layout.size
        if total > limit or array is kernel.shared[-1]:
            message = f"the kernel's shared arrays take {size:,} bytes, and a block on {target.arch} has {limit:,}"
            help = "make them smaller, choose their size by `targetSm()`, or share one array among a helper's calls"
            report.error("shared-limit", message, array.at, help)
            return
