"""The table of intrinsics. The checker, the back ends, the declarations and the reference page all read it."""

import textwrap
from typing import Literal

from tsuba.intrinsics import (
    atomics,
    copies,
    floats,
    guards,
    integers,
    language,
    matrices,
    memory,
    packed,
    pipelines,
    routines,
    stopping,
    threads,
    tracing,
    warp,
)
from tsuba.intrinsics.record import GLOBAL, LANG, Intrinsic, Lowering, Ptx, Until, choose
from tsuba.ir import nodes as ir
from tsuba.ir.types import Pointer, Scalar

__all__ = [
    "FAMILIES",
    "GLOBAL",
    "INTRINSICS",
    "LANG",
    "Intrinsic",
    "Lowering",
    "Ptx",
    "Until",
    "choose",
    "helpers_in",
    "subject_of",
]

FAMILIES: dict[str, list[Intrinsic]] = {
    "Kernels and compile time": language.COMPILE_TIME,
    "Indices": threads.INDICES,
    "Barriers and fences": threads.BARRIERS,
    "Memory": memory.MEMORY,
    "Warp operations": warp.WARP,
    "Atomics": atomics.ATOMICS,
    "Integers and bits": integers.INTEGERS,
    "Floats": floats.FLOATS,
    "Approximate floats": floats.FAST,
    "Math and Number": floats.MATH + integers.MATH,
    "Debugging": language.DEBUGGING,
    "Tiles": matrices.TILES,
    "Matrix products": matrices.PRODUCTS,
    "Packed registers": packed.PACKED,
    "Asynchronous copies": copies.COPIES,
    "Cache hints": copies.CACHES,
    "Mbarriers": pipelines.MBARRIERS,
    "Roles of warps": pipelines.ROLES,
    "Clusters": pipelines.CLUSTERS,
    "Routines": routines.ROUTINES,
    "Tracing, for libraries": tracing.TRACING,
    "Your own intrinsics": pipelines.DECLARED,
}

INTRINSICS = {
    record.name: record for family in (*FAMILIES.values(), guards.GUARDS, stopping.STOPPING) for record in family
}


def helpers_in(language: Literal["cpp", "cuda", "cpu", "wgsl", "host"]) -> list[str]:
    """The definitions that the records give in one language, in the table's order and without repeats."""
    sources = (textwrap.dedent(getattr(record.helpers, language)) for record in INTRINSICS.values())
    return list(dict.fromkeys(text.strip() for source in sources for text in source.split("\n\n") if text.strip()))


def subject_of(use: ir.Op | ir.Effect) -> Scalar | None:
    """The type by which an intrinsic's lowering and capability are chosen."""
    first = use.args[0].type if use.args else None
    held = first.element if isinstance(first, Pointer) else first
    return held if isinstance(held, Scalar) else None
