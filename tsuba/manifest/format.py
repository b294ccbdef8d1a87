"""What a manifest holds. Each variant of a kernel has a launch plan: its arguments, its grid and its checks."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NotRequired, TypedDict

from tsuba.scalars import SCALAR_TYPES

FORMAT = 2
FILE_NAME = "manifest.json"

POINTER_BYTES, SCRATCH_ALIGN = 8, 256
TENSOR_MAP_BYTES, TENSOR_MAP_ALIGN = 128, 16
"""The size of an encoded map, and what its tensor's address and strides must be multiples of."""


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
    length_offset: NotRequired[int]
    """Where the parameter buffer holds the pointer's number of elements, as a u64, if the kernel's code reads that."""
    measured: NotRequired[bool]
    """The source reads the pointer's `length`, so C, which has no lengths, must be given it."""


class Parameter(TypedDict):
    """How callers group the arguments. Its leaves, in order, are the kernel's `arguments`."""

    name: str
    kind: Literal["scalar", "pointer", "record", "tuple", "view"]
    parts: NotRequired[list[Parameter]]
    """A view's are `data`, `shape` (a tuple of u32) and `strides` (a tuple of i64, in elements)."""


Formula = int | float | list[Any]
"""A number, a fact of the launch, or a step with its operands: `["le", ["argument", 2], 100]`.

| Fact | Is |
|---|---|
| `["argument", n]` | The value of `arguments[n]`. A pointer's is its address |
| `["length", n]` | The number of elements in the array whose pointer is `arguments[n]`, and 0 for null |
| `["given", n]` | Whether the address in `arguments[n]` is other than null |
| `["grid", axis]`, `["block", axis]` | A size of the launch |
| `["term", n]` | The value of an earlier term, counting those of all the checks so far |
| `["multiprocessors"]`, `["max_threads"]` | The device's number, and the largest block that it can run of this kernel |

Integers are exact, conditions are 0 or 1, and floats are doubles. `floor_div` and `mod` round down. `and`, `or` and
`select` evaluate only the operands that decide. `["overlaps", *shape, *strides]` says whether two indices of such a
view have one address. A formula is unworkable if it divides by zero, or if `floor` gets a number past `LARGEST_WHOLE`.
"""
LARGEST_WHOLE = 2**53 - 1
NUMBERED_FACTS = ("argument", "length", "given", "grid", "block", "term")

Message = list[Any]
"""Pieces of text, and values to put between them: `["number", formula]`, `["hex", formula]`,
`["choice", formula, "if true", "if false"]`, `["size", formula]`, which is left out if it is negative, and
`["problem"]` for what made a formula unworkable."""


class LaunchCheck(TypedDict):
    """A condition that a launch must meet, and the error if it does not."""

    code: str
    holds: Formula
    message: Message
    file: str
    line: int
    takes_grid: NotRequired[bool]
    """Before this check, a launch that names no grid works out the variant's `grid`. No earlier check reads it."""
    terms: NotRequired[list[Formula]]
    """Values that are worked out before this check, for it and later ones."""
    unworkable: NotRequired[Message]
    """The message, with the code `launch-config`, if one of those formulas is unworkable."""
    text: NotRequired[str]
    """What C's `failed` gets, if that is not the code."""


class Expectation(TypedDict):
    """One condition of a spec's `expects`, from which a check is made."""

    text: str
    """The condition as it is written."""
    holds: Formula
    file: NotRequired[str]
    line: NotRequired[int]


class TensorMap(TypedDict):
    """How the copy engine reaches a view. On CUDA the launch encodes each as a parameter after the arguments."""

    argument: int
    """The position of the view's `data`."""
    box: list[int]
    """What one copy takes of each dimension."""
    swizzle: int
    """In bytes, or 0."""


class Resources(TypedDict):
    registers: int
    shared_bytes: int
    local_bytes: int
    spill_bytes: int


class Site(TypedDict):
    """A place in a kernel where a guard can stop it."""

    file: str
    line: int
    column: int
    what: str
    """What happens there, such as `read`, or an assertion's message."""
    trace: str
    """The position, its source line and the chain of calls, as lines of text."""
    parts: NotRequired[list[str]]
    """For a message with run-time values, in place of `what`: texts, and between each two the type of a value. That is
    `i64`, `u64`, `f64` or `bool`. The values fill the last 40 bytes of the fault's record, with 8 each."""


class FaultKind(TypedDict):
    code: str
    message: str
    """Has places for the fault record: `{object}` (its name), `{index}`, `{length}`, the actor's `{thread}` and
    `{block}` as `(x, y, z)`, its site's `{what}` and `{trace}`, and the same four after `other_`."""


class Checks(TypedDict):
    """The tables that turn the fault record of `cpu_interface.h` into an error."""

    faults: list[FaultKind]
    sites: list[Site]
    objects: list[str]


class Binding(TypedDict):
    """A storage buffer of a WGSL shader. The first has the binding 1, as the arguments' uniform buffer has 0."""

    argument: int
    name: str
    """Its variable, which the shader only ever indexes."""
    cell: str
    """The type of that array's elements. Two variables with one type can be made one, for arguments in one buffer."""
    writable: bool
    texel_bytes: NotRequired[int]
    """If it is only stored to, in aligned runs of this many bytes. Each word has a line `name[index] = value;`."""


class Shader(TypedDict):
    bindings: list[Binding]
    shared_bytes: int
    subgroup_bytes: NotRequired[int]
    """The further shared memory that its lines for subgroups take."""
    fault_binding: NotRequired[int]
    """The binding of the storage buffer that holds a `tsuba_fault`, if the shader has guards."""


class Condition(TypedDict):
    """What the fast form of a kernel takes for granted."""

    holds: Formula
    terms: NotRequired[list[Formula]]
    """Values that are worked out before it. They are numbered from the first condition on, apart from all others."""


class GeneralForm(TypedDict):
    """The same kernel with guards and 64-bit arithmetic. It has the variant's parameters, block and shared memory.

    A launch that has passed its checks runs the variant's own binary, the fast form, if all of `unless` holds. If one
    is false or unworkable, the launch is tested against `refusals`, and then runs this form. No formula here reads an
    address, so a host may remember the verdict.
    """

    binary: str
    """It may be the variant's own file."""
    sha256: str
    symbol: str
    shader: NotRequired[Shader]
    resources: NotRequired[Resources]
    unless: list[Condition]
    refusals: list[LaunchCheck]
    """Each is false only if the launch is certain to fault. One that is unworkable is skipped. Each numbers its own
    terms from 0."""


class Table(TypedDict):
    """A second function in a CUDA variant's binary, which makes several launches of the fast form at once.

    Its one parameter has a row for each layer of its grid: that launch's grid in x and y, as two u32, and its
    parameter buffer.
    """

    symbol: str
    rows: int
    row_bytes: int


class Signature(TypedDict):
    """What a kernel and a routine have alike, for one target. Even the arguments may differ from another target's."""

    device: Literal["cuda", "cpu", "webgpu"]
    target: str
    """`sm_80` or `sm_90a`; on the CPU, the target that it stands in for."""
    cards: NotRequired[list[int]]
    """The CUDA cards that run it, each as 10 * major + minor. Of several variants, the last that lists a card wins."""
    checked: bool
    parameters: list[Parameter]
    arguments: list[Argument]
    launch_checks: list[LaunchCheck]
    """In the order in which they are made."""


class Variant(Signature):
    """A kernel compiled for one target."""

    binary: str
    """The file to load, relative to the manifest."""
    sha256: str
    """Of that file. A driver is not told a binary's size, and would read past the end of a damaged one."""
    symbol: str
    block: list[int] | None
    max_warps: NotRequired[int]
    cluster: list[int] | None
    early: NotRequired[bool]
    """On CUDA: it waits for the kernel before it by itself, so a host may start it while that one runs."""
    early_reads: NotRequired[list[int]]
    """In place of `early`: the same, but only if nothing that may still run writes the arguments at these positions."""
    lists: NotRequired[bool]
    """Hosts may launch it on lists of arrays."""
    table: NotRequired[Table]
    dynamic_shared_bytes: int
    argument_bytes: int
    """The size of the parameter buffer. The lengths, and then `fault_offset`, follow the arguments."""
    fault_offset: NotRequired[int]
    """On CUDA, if either form has guards: where the parameter buffer holds the address of the kernel's fault record.
    The host adds 1 to it to ask for a trap as well."""
    tensor_maps: NotRequired[list[TensorMap]]
    grid: NotRequired[list[Formula]]
    """Three sizes, for a launch that gives none."""
    general: NotRequired[GeneralForm]
    resources: NotRequired[Resources]
    runtime: NotRequired[str]
    """On the CPU, the library that runs `binary`, relative to the manifest."""
    runtime_sha256: NotRequired[str]
    machine: NotRequired[str]
    """On the CPU, the system and architecture that both were built for, such as `linux-x86_64`."""
    checks: NotRequired[Checks]
    """A variant has them if it is checked, or if either form has guards."""
    shader: NotRequired[Shader]
    """Every WebGPU variant has it."""


class Kernel(TypedDict):
    name: str
    file: str
    """`PACKAGE/src/file.ts`."""
    line: int
    origins: NotRequired[list[list[str]]]
    """Each chain of calls that made it, innermost first, as `FILE:LINE:COLUMN-LINE:COLUMN`. Node matches its stack."""
    specialize: dict[str, object]
    variants: list[Variant]


class Part(TypedDict):
    """What a routine passes for a pointer, or for a view's `data`. A pointer gets all the rest of the array."""

    array: Formula
    """A position among the routine's arguments, which its scratch follows. -1 is null."""
    offset: Formula
    """In bytes."""


class Step(TypedDict):
    """A launch that a routine may make."""

    when: Formula
    """The other formulas are worked out only if this holds."""
    kernel: str
    arguments: list[Formula | Part]
    """One for each of the kernel's. `["argument", n]` hands that on as it is, even past `LARGEST_WHOLE`."""
    grid: NotRequired[list[Formula]]
    block: NotRequired[list[Formula]]


class Scratch(TypedDict):
    """It starts at a multiple of `SCRATCH_ALIGN` bytes, and has no defined contents."""

    type: Layout
    length: Formula


class SizedChoice(TypedDict):
    """A call of `tuned` by sizes. A host tells the tuner the sizes, if `when` holds."""

    name: str
    when: Formula
    sizes: list[Formula]


class Steps(TypedDict):
    """A host works out the terms, in order, and makes the assertions. It then takes the scratch, and checks each launch
    before it makes the first. An unworkable formula is the error `launch-config`.

    The terms are numbered from 0, apart from those of the checks. A formula reads an address only for its low 4 bits.
    """

    terms: list[Formula]
    assertions: list[LaunchCheck]
    scratch: list[Scratch]
    launches: list[Step]
    choices: NotRequired[list[SizedChoice]]
    """Only the builds that tuning makes for itself have them."""


class Result(TypedDict):
    """A view that the host allocates, if the routine is called without it."""

    argument: int
    """The position of its `data`."""
    shape: list[Formula]
    """They read no result, and no term."""


class RoutineVariant(Signature):
    """A routine's plan for one target."""

    steps: Steps
    results: list[Result]
    padded: list[int]
    """The positions of the views that may come with fewer dimensions. Leading ones with a size of 1 and a stride of 0
    are then added. A result among them gets the highest rank that such an input came with, or more if it must."""


class Routine(TypedDict):
    name: str
    """No kernel of the package has it."""
    file: str
    line: int
    origins: NotRequired[list[list[str]]]
    variants: list[RoutineVariant]


Export = str | list["Export | None"] | dict[str, "Export"]
"""A kernel's or a routine's name, or an array or object that holds some."""
OVERLOADS = "()"
"""An exported object that can be called has its routines in a list under this key. The first that suits a call wins."""


class Manifest(TypedDict):
    format: int
    package: str
    tsuba: str
    """The version that wrote it."""
    backend: Literal["cuda", "cpu", "webgpu"]
    """The device to launch on when the caller names none."""
    toolchain: dict[str, str]
    """Each compiler's exact version, such as `{"nvrtc": "13.0.88"}`."""
    kernels: list[Kernel]
    routines: NotRequired[list[Routine]]
    exports: dict[str, Export]
    """What host code calls the kernels."""
    sources: NotRequired[dict[str, str]]
    """The digest of each source's text, by its path from the package's folder."""


def this_machine() -> str:
    return f"{sys.platform}-{os.uname().machine}"


def argument_size(argument: Argument) -> int:
    """The bytes that an argument takes in the parameter buffer."""
    return POINTER_BYTES if argument["kind"] == "pointer" else layout_size(argument["type"])


def layout_size(layout: Layout) -> int:
    if isinstance(layout, str):
        return SCALAR_TYPES[layout].size
    return layout["size"] if layout["kind"] == "record" else layout["length"] * layout_size(layout["element"])


def exported(export: Export | None) -> Iterator[str]:
    if isinstance(export, str):
        yield export
    elif export is not None:
        for part in export.values() if isinstance(export, dict) else export:
            yield from exported(part)


def facts_in(formulas: Iterable[Formula]) -> list[tuple[str, int]]:
    """The numbered facts that the formulas read, each once, in order of appearance."""

    def visit(formula: Formula) -> Iterator[tuple[str, int]]:
        if isinstance(formula, list):
            if formula[0] in NUMBERED_FACTS:
                yield formula[0], formula[1]
            for operand in formula[1:]:
                yield from visit(operand)

    return list(dict.fromkeys(fact for formula in formulas for fact in visit(formula)))
