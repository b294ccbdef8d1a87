"""The IR's types. Values are scalars and pointers; records and arrays exist only as the layout of memory."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

Space = Literal["global", "shared", "local", "table"]
"""`table` holds a module's constant arrays."""


class Scalar:
    """One object per type, so they compare by identity."""

    __slots__ = (
        "align",
        "bits",
        "is_float",
        "is_int",
        "is_narrow",
        "is_opaque",
        "max",
        "min",
        "name",
        "signed",
        "size",
    )

    def __init__(self, name: str, bits: int, *, opaque: bool = False) -> None:
        """An opaque one is no number. It can be moved, and intrinsics can look into it."""
        self.is_opaque = opaque
        self.name = name
        self.bits = bits
        self.size = self.align = bits // 8
        self.is_int = name[0] in "iu" and not opaque
        self.is_float = not self.is_int and name != "bool" and not opaque
        self.signed = name[0] == "i" and not opaque
        self.is_narrow = bits < 32 and name != "bool"
        self.min: int = -(1 << (bits - 1)) if self.signed else 0
        self.max: int = self.min + (1 << bits) - 1

    def __repr__(self) -> str:
        return self.name


BOOL = Scalar("bool", 8)
I8, I16, I32, I64 = (Scalar(f"i{bits}", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (Scalar(f"u{bits}", bits) for bits in (8, 16, 32, 64))
F16, F32, F64 = (Scalar(f"f{bits}", bits) for bits in (16, 32, 64))
BF16 = Scalar("bf16", 16)

SCALARS = {each.name: each for each in (BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64)}

F8E4M3, F8E5M2 = Scalar("f8e4m3", 8), Scalar("f8e5m2", 8)
PACKED = {
    each: Scalar("tf32" if each is F32 else f"{each}x{32 // each.bits}", 32, opaque=True)
    for each in (F16, BF16, F32, I8, U8, F8E4M3, F8E5M2)
}
"""The register in which the tensor cores take each type."""
MBARRIER, TENSOR_MAP = Scalar("mbarrier", 64, opaque=True), Scalar("tensor_map", 1024, opaque=True)


def integer(bits: int, *, signed: bool) -> Scalar:
    return SCALARS[f"{'i' if signed else 'u'}{bits}"]


@dataclass(frozen=True)
class Array:
    element: Layout
    length: int
    is_tuple: bool = field(default=False, compare=False)
    """Loading a tuple copies it, as with a record. Any other inner array is a row, and is used where it lies."""

    @property
    def size(self) -> int:
        return self.element.size * self.length

    @property
    def align(self) -> int:
        return self.element.align

    def __str__(self) -> str:
        return f"{self.element}[{self.length}]"


@dataclass(frozen=True)
class Struct:
    """A record with C layout. A tuple of mixed types is one whose fields are named `0`, `1` and so on."""

    name: str
    fields: tuple[tuple[str, Layout], ...]

    @cached_property
    def members(self) -> dict[str, Layout]:
        return dict(self.fields)

    @cached_property
    def offsets(self) -> dict[str, int]:
        offsets, end = {}, 0
        for name, layout in self.fields:
            offsets[name] = align_up(end, layout.align)
            end = offsets[name] + layout.size
        return offsets

    @cached_property
    def align(self) -> int:
        return max(layout.align for _, layout in self.fields)

    @cached_property
    def size(self) -> int:
        name, layout = self.fields[-1]
        return align_up(self.offsets[name] + layout.size, self.align)

    @property
    def is_tuple(self) -> bool:
        return self.fields[0][0] == "0"

    def __str__(self) -> str:
        return self.name


Layout = Scalar | Array | Struct


class Pointer(NamedTuple):
    space: Space
    element: Layout
    readonly: bool = False

    def __str__(self) -> str:
        kind = "const" if self.readonly and self.space == "global" else self.space
        return f"{kind}_ptr<{self.element}>"


Type = Scalar | Pointer


def innermost(layout: Layout) -> Layout:
    """What an array of any rank holds."""
    return innermost(layout.element) if isinstance(layout, Array) else layout


def align_up(offset: int, align: int) -> int:
    return -(-offset // align) * align
