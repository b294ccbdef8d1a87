"""Finds the buffers in whose place a launch may bind a storage texture."""

from __future__ import annotations

from tsuba import manifest
from tsuba.ir import nodes as ir
from tsuba.ir.access import Origins, Root, accesses

_WORDS = ("u32", "i32", "f32")


def note_texels(shader: manifest.Shader, kernel: ir.Kernel) -> None:
    """Takes the kernel as it was before its vectors were split. A store's alignment divides its size."""
    origins = Origins(kernel)
    least: dict[Root, int] = {}
    for access in accesses(kernel.body):
        size = access.align if access.writes else 0
        least.update({root: min(size, least.get(root, size)) for root in origins.of(access.address)})
    for binding in shader["bindings"]:
        if binding["cell"] in _WORDS and (size := least.get(kernel.arguments[binding["argument"]], 0)) >= 4:
            binding["texel_bytes"] = size
