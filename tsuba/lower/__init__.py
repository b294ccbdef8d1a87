"""IR to IR: what must happen to a checked kernel before a back end prints it."""

from __future__ import annotations

from dataclasses import replace

from tsuba.ir import nodes as ir
from tsuba.ir.verify import verify
from tsuba.ir.walk import copy_body
from tsuba.lower.block import use_known_block
from tsuba.lower.debug import drop_checks
from tsuba.lower.loops import mark_counted_loops
from tsuba.lower.offsets import split_offsets
from tsuba.lower.shared import lay_out_shared
from tsuba.target import Target


def lower(kernel: ir.Kernel, target: Target) -> ir.Kernel:
    """A new kernel; the one given is left as it was."""
    kernel = replace(kernel, body=copy_body(kernel.body))
    for run_pass in (drop_checks, use_known_block, mark_counted_loops, split_offsets, lay_out_shared):
        run_pass(kernel)
    verify(kernel)
    return kernel
