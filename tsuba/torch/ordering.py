"""Makes Inductor read a tensor's old values before an operation overwrites them.

Inductor delays an elementwise result until something needs it. When it meets an operation that writes, it does compute
the delayed readers of that tensor, but it queues them after the operation. PyTorch has no public hook for this.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import torch
from torch._guards import TracingContext
from torch._library.utils import zip_schema
from torch.utils._pytree import tree_leaves

_writers: set[str] = set()


def note_writer(name: str) -> None:
    """Notes an operation that writes, if a graph is being traced."""
    if TracingContext.try_get() is not None:
        _extend_inductor()
        _writers.add(name)


@cache
def _extend_inductor() -> None:
    from torch._inductor.ir import FallbackKernel, IRNode
    from torch._inductor.virtualized import V

    create = FallbackKernel.create.__func__

    def create_after_readers(kind: type, operation: Any, *arguments: Any, **named: Any) -> Any:
        if isinstance(operation, torch._ops.OpOverload) and operation._schema.name in _writers:
            for parameter, value in zip_schema(operation._schema, arguments, named):
                for tensor in tree_leaves(value) if parameter.alias_info else ():
                    if isinstance(tensor, IRNode):
                        tensor.realize()
                        V.graph.mark_buffer_mutated(tensor.get_name())
        return create(kind, operation, *arguments, **named)

    FallbackKernel.create = classmethod(create_after_readers)
