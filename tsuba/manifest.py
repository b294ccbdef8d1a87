"""The launch plan's format: the one contract between the compiler and every runtime."""

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict

FORMAT = 1
FILE_NAME = "manifest.json"


class FieldLayout(TypedDict):
    name: str
    offset: int
    layout: Layout


class RecordLayout(TypedDict):
    kind: Literal["record"]
    name: str
    size: int
    fields: list[FieldLayout]


class ArrayLayout(TypedDict):
    kind: Literal["array"]
    length: int
    element: Layout


Layout = str | RecordLayout | ArrayLayout
"""What a pointer points to. A string is a scalar's name, such as `f32`."""


class Argument(TypedDict):
    """One value in the kernel's parameter buffer."""

    path: list[str | int]
    """The parameter's name, then the fields and indices that lead here. A view has `data`, `shape` and `strides`."""
    offset: int
    kind: Literal["scalar", "pointer"]
    type: Layout
    """The scalar, whose name gives its range, or the pointer's element."""
    align: NotRequired[int]
    """What the pointer's address must be a multiple of."""
    written: NotRequired[bool]
    exclusive: NotRequired[bool]
    """A `const_ptr`: it may not overlap an argument that is written."""
    nullable: NotRequired[bool]


class Parameter(TypedDict):
    """How callers group the arguments. Its leaves, in order, are the kernel's `arguments`."""

    name: str
    kind: Literal["scalar", "pointer", "record", "tuple", "view"]
    parts: NotRequired[list[Parameter]]
    """A view's are `data`, `shape` (a tuple of u32) and `strides` (a tuple of i64, in elements)."""


class Resources(TypedDict):
    registers: int
    shared_bytes: int
    local_bytes: int
    spill_bytes: int


class Variant(TypedDict):
    """A kernel compiled for one target. Compile-time branches make even its block and arguments its own."""

    device: Literal["cuda", "cpu", "webgpu"]
    target: str
    """`sm_80` or `sm_90a`; on the CPU, the target that it stands in for."""
    checked: bool
    binary: str
    """The file to load, relative to the manifest."""
    symbol: str
    block: list[int] | None
    cluster: list[int] | None
    dynamic_shared_bytes: int
    parameters: list[Parameter]
    arguments: list[Argument]
    argument_bytes: int
    resources: NotRequired[Resources]


class Kernel(TypedDict):
    name: str
    file: str
    """`PACKAGE/src/file.ts`."""
    line: int
    specialize: dict[str, object]
    variants: list[Variant]


Export = str | list["Export | None"] | dict[str, "Export"]
"""A kernel's name, or an array or object that holds some."""


class Manifest(TypedDict):
    format: int
    package: str
    tsuba: str
    """The version that wrote it."""
    toolchain: dict[str, str]
    """Each compiler's exact version, such as `{"nvrtc": "13.0.88"}`."""
    kernels: list[Kernel]
    exports: dict[str, Export]
    """What host code calls the kernels."""
