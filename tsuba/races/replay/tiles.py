"""Which bytes of a tile the tensor cores and the copy engine read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tsuba.intrinsics.matrices import STEP_BYTES
from tsuba.ir import nodes as ir
from tsuba.ir.tensor_maps import CHUNK_BYTES
from tsuba.ir.types import ALL_SCALARS
from tsuba.races.replay.arithmetic import UNKNOWN

_ROWS_OF_A_WARP = 16


def chunks_of_product(product: ir.Effect, operand: str, start: int, warp: int) -> list[int]:
    """The offsets of the 16 bytes that one of a `wgmma`'s warps reads of its operand `a` or `b`."""
    options = product.options
    swizzle, pitch, first, across = (
        int(options[f"{operand}_{key}"]) for key in ("swizzle", "pitch", "first", "across")
    )
    size = ALL_SCALARS[str(options[operand])].size
    depth = range(int(options["steps"]) * STEP_BYTES // size)
    own = range(warp * _ROWS_OF_A_WARP, (warp + 1) * _ROWS_OF_A_WARP)
    breadth = own if operand == "a" else range(2 * int(options["updates"]))
    rows, columns = (depth, breadth) if across else (breadth, depth)
    bytes = (first + column * size for column in columns[:: CHUNK_BYTES // size])
    plain = (start + byte // swizzle * pitch + row * swizzle + byte % swizzle for byte in bytes for row in rows)
    return [at ^ (at >> 3 & swizzle - CHUNK_BYTES) for at in plain]


def is_inside_tensor(store: ir.Effect, args: Sequence[Any]) -> bool:
    """A `tmaStore` reads only the part of its tile that lies inside the tensor."""
    options, rank = store.options, int(store.options["rank"])
    spans = {int(options["row_axis"]): int(options["rows"]), rank - 1: int(options["columns"])}
    places = zip(args[1 : 1 + rank], args[2 + rank : 2 + 2 * rank], strict=True)
    return all(
        start is not UNKNOWN and size is not UNKNOWN and 0 <= start <= size - spans.get(axis, 1)
        for axis, (start, size) in enumerate(places)
    )
