"""The two kinds of entry in `DERIVATIVES`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Backward = Callable[..., Sequence[Any]]
"""From the outputs' gradients and then the saved tensors, to the inputs' gradients.

It must hold no tensor itself, or PyTorch could neither free that nor see it change.
"""
Kept = tuple[Sequence[Any], Backward]
"""The tensors to save, and the backward pass."""
Derivative = Callable[..., Kept]
"""It runs after the call, and takes the library, the output and then the inputs."""
Recorded = tuple[Any, Sequence[Any], Backward]
"""The output, the tensors to save, and the backward pass."""


class OwnForward(NamedTuple):
    """For a backward pass that needs more than the inputs and the output.

    When a gradient is needed, `record` runs in place of the form. It takes the library and then the inputs, and may
    call any forms and save any tensors. Its output must have the shapes and strides of the form's own.
    """

    record: Callable[..., Recorded]


Entries = dict[str, Derivative | OwnForward]
"""By the export's name."""
