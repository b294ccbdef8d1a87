"""The operations that the WGSL printer meets: the intrinsics, and those that the passes of this back end add."""

from __future__ import annotations

from tsuba.intrinsics import INTRINSICS, Intrinsic, choose, subject_of
from tsuba.ir import nodes as ir
from tsuba.ir import walk

_ADDED = (
    Intrinsic("broadcast", "", "", "", None, effect="barrier", wgsl="ts_broadcast({0}, thread_rank)"),
    Intrinsic("load.uniform", "", "", "", None, effect="barrier", wgsl="workgroupUniformLoad({args})"),
    Intrinsic("thread.rank", "", "", "", None, wgsl="thread_rank"),
    # The kind, the site, the object, the index and the length.
    Intrinsic("fault", "", "", "", None, effect="debug", wgsl="*fault = Fault({args}, false)"),
    # Claims the record before the thread's end, which tells the other threads of the fault.
    Intrinsic("claim", "", "", "", None, effect="debug", wgsl="(*fault).is_first = ts_claim_record()"),
    # Whether any thread of this launch has had a fault.
    Intrinsic("faulted", "", "", "", None, wgsl="ts_has_faulted()"),
    Intrinsic("power.overflows", "", "", "", None, wgsl="ts_power_overflows_{type}({args})"),
    # A pointer argument is two words: a byte offset, and its buffer's number or 0 for null.
    Intrinsic("pointer.start", "", "", "", None, wgsl="ts_start({0})"),
    Intrinsic("pointer.buffer", "", "", "", None, wgsl="{0}.y"),
)
_OPERATIONS = INTRINSICS | {record.name: record for record in _ADDED}


def template_for(use: ir.Op | ir.Effect) -> str:
    lowering = _OPERATIONS[use.op].wgsl
    template = lowering and choose(lowering, subject_of(use))
    assert isinstance(template, str), f"{use.op} has no lowering to WGSL"
    return template


def is_barrier(stmt: ir.Stmt) -> bool:
    """On WebGPU a warp operation is a barrier too."""
    return isinstance(stmt, ir.Effect) and _OPERATIONS[stmt.op].effect in ("warp", "barrier")


def is_atomic(stmt: ir.Effect) -> bool:
    return _OPERATIONS[stmt.op].form.startswith("atomic")


def has_faults(body: ir.Body) -> bool:
    return any(stmt.op == "fault" for stmt in walk.effects(body))
