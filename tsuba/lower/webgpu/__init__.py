"""What must happen to a kernel before it is printed as WGSL."""

from __future__ import annotations

from dataclasses import replace

from tsuba.ir import nodes as ir
from tsuba.ir.verify import verify
from tsuba.ir.walk import copy_body
from tsuba.lower.block import use_known_block
from tsuba.lower.debug import drop_checks
from tsuba.lower.webgpu.barriers import mark_storage_barriers, prove_uniformity
from tsuba.lower.webgpu.jumps import structure_jumps
from tsuba.lower.webgpu.narrowing import narrow_integers
from tsuba.lower.webgpu.pointers import remove_pointers
from tsuba.lower.webgpu.selects import branch_around_loads
from tsuba.lower.webgpu.unrolling import unroll_over_arrays
from tsuba.lower.webgpu.vectors import split_vectors

_PASSES = (
    prove_uniformity,
    drop_checks,
    use_known_block,
    mark_storage_barriers,
    unroll_over_arrays,
    split_vectors,
    remove_pointers,
    narrow_integers,
    branch_around_loads,
    structure_jumps,
)


def lower_for_webgpu(kernel: ir.Kernel) -> ir.Kernel:
    """A new kernel; the one given is left as it was."""
    kernel = replace(kernel, body=copy_body(kernel.body))
    for run_pass in _PASSES:
        run_pass(kernel)
    verify(kernel)
    return kernel
