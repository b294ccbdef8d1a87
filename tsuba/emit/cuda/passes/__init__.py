"""The passes from IR to IR that CUDA alone needs."""

from __future__ import annotations

from tsuba.emit.cuda.passes.batching import batch_loads
from tsuba.emit.cuda.passes.clusters import widen_barriers
from tsuba.emit.cuda.passes.copies import finish_stores, pass_tensor_maps
from tsuba.emit.cuda.passes.early import wait_for_earlier_kernel
from tsuba.emit.cuda.passes.registers import limit_registers, pin_sums, set_edge_stores_apart
from tsuba.emit.cuda.passes.shared import lay_out_shared
from tsuba.emit.cuda.passes.stopping import prepare_to_stop
from tsuba.ir import nodes as ir
from tsuba.ir.verify import verify
from tsuba.target import Target


def lower_for_cuda(kernel: ir.Kernel, target: Target, *, checked: bool = False, general: bool = False) -> ir.Kernel:
    """Changes one form of a kernel, and gives it back. A checked one then goes through `lower.guards.guard`."""
    assert target.backend == "cuda"
    widen_barriers(kernel)
    pass_tensor_maps(kernel)
    finish_stores(kernel)
    wait_for_earlier_kernel(kernel, target, checked=checked)
    prepare_to_stop(kernel, target, checked=checked)
    if not (checked or general):
        batch_loads(kernel)
    lay_out_shared(kernel)
    pin_sums(kernel)
    limit_registers(kernel)
    set_edge_stores_apart(kernel)
    verify(kernel)
    return kernel
