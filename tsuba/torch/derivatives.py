"""The backward passes of the library's plain forms, written with those forms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

Kept = tuple[Sequence[Any], Callable[..., Sequence[Any]]]
"""The tensors to save, and a function from the outputs' gradients and those tensors to the inputs' gradients.

That function must hold no tensor itself, or PyTorch could neither free it nor see it change.
"""
Derivative = Callable[..., Kept]
"""It runs after the call, and takes the output and then the inputs."""

DERIVATIVES: dict[str, Derivative] = {}
"""By the export's name. Each takes the library first."""
