"""The launch plan's format: the one contract between the compiler and every runtime."""

from __future__ import annotations

import json
import math
import os
import sys
from collections.abc import Iterator
from functools import cache
from types import UnionType
from typing import Any, ForwardRef, Literal, NotRequired, TypedDict, Union, cast, get_args, get_origin, get_type_hints

from tsuba.diagnostics import TsubaError

FORMAT = 1
FILE_NAME = "manifest.json"

SCALAR_BYTES = {
    "bool": 1, "i8": 1, "u8": 1, "i16": 2, "u16": 2, "i32": 4, "u32": 4, "i64": 8, "u64": 8,
    "f8e4m3": 1, "f8e5m2": 1, "f16": 2, "bf16": 2, "f32": 4, "f64": 8,
}  # fmt: skip
POINTER_BYTES = 8
TENSOR_MAP_BYTES, TENSOR_MAP_ALIGN = 128, 16
"""The size of an encoded map, and what its tensor's address must be a multiple of."""
_MAX_ARGUMENT_BYTES = 1 << 20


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


Formula = int | float | list[Any]
"""A number, or a step and its operands, which a launch works out. `["argument", 2]` is the third of `arguments`.

Integers are exact, conditions are 0 or 1, and floats are doubles. `floor` refuses the launch unless its operand is
within `LARGEST_WHOLE`, and so does a division by zero. `floor_div` and `mod` round down. `and`, `or` and `select`
evaluate only the operands that decide.
"""
LARGEST_WHOLE = 2**53 - 1
_FORMULA_STEPS = (
    ("multiprocessors", "infinity"),
    ("not", "floor", "float", "fround", "pow2", "clz32"),
    ("add", "sub", "mul", "div", "floor_div", "mod", "min", "max", "bit_and", "bit_or", "bit_xor",
     "eq", "ne", "lt", "le", "gt", "ge", "and", "or"),
    ("select",),
)  # fmt: skip
"""By their number of operands."""
_DEEPEST_FORMULA = 64


class Expectation(TypedDict):
    text: str
    """The condition as it is written."""
    holds: Formula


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
    """A place in a kernel where a checked run can stop."""

    file: str
    line: int
    column: int
    what: str
    """What happens there, such as `read`, or an assertion's message."""
    trace: str
    """The position, its source line and the chain of calls, as lines of text."""


class FaultKind(TypedDict):
    code: str
    message: str
    """Has places for the fault record: `{object}` (its name), `{index}`, `{length}`, the actor's `{thread}` and
    `{block}` as `(x, y, z)`, its site's `{what}` and `{trace}`, and the same four after `other_`."""


class Checks(TypedDict):
    """What turns the fault record of `cpu_interface.h` into an error."""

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


class Shader(TypedDict):
    bindings: list[Binding]
    shared_bytes: int


class Variant(TypedDict):
    """A kernel compiled for one target. Compile-time branches make even its block and arguments its own."""

    device: Literal["cuda", "cpu", "webgpu"]
    target: str
    """`sm_80` or `sm_90a`; on the CPU, the target that it stands in for."""
    checked: bool
    binary: str
    """The file to load, relative to the manifest."""
    sha256: NotRequired[str]
    """Of that file, so that a damaged one never reaches a driver."""
    symbol: str
    block: list[int] | None
    cluster: list[int] | None
    dynamic_shared_bytes: int
    parameters: list[Parameter]
    arguments: list[Argument]
    argument_bytes: int
    tensor_maps: NotRequired[list[TensorMap]]
    grid: NotRequired[list[Formula]]
    """Three sizes, for a launch that gives none."""
    expects: NotRequired[list[Expectation]]
    """Checked in order, before the grid is worked out."""
    resources: NotRequired[Resources]
    runtime: NotRequired[str]
    """On the CPU, the library that runs `binary`, relative to the manifest."""
    runtime_sha256: NotRequired[str]
    machine: NotRequired[str]
    """On the CPU, the system and architecture that both were built for, such as `linux-x86_64`."""
    checks: NotRequired[Checks]
    """Every checked variant has them."""
    shader: NotRequired[Shader]
    """Every WebGPU variant has it."""


class Origin(TypedDict):
    file: str
    line: int


class Kernel(TypedDict):
    name: str
    file: str
    """`PACKAGE/src/file.ts`."""
    line: int
    origin: NotRequired[Origin]
    """The outermost call that made it, if a factory did. By it Node tells two packages' kernels of one name apart."""
    specialize: dict[str, object]
    variants: list[Variant]


Export = str | list["Export | None"] | dict[str, "Export"]
"""A kernel's name, or an array or object that holds some."""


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
    exports: dict[str, Export]
    """What host code calls the kernels."""


def this_machine() -> str:
    return f"{sys.platform}-{os.uname().machine}"


def argument_size(argument: Argument) -> int:
    """The bytes that an argument takes in the parameter buffer."""
    return POINTER_BYTES if argument["kind"] == "pointer" else layout_size(argument["type"])


def layout_size(layout: Layout) -> int:
    if isinstance(layout, str):
        return SCALAR_BYTES[layout]
    return layout["size"] if layout["kind"] == "record" else layout["length"] * layout_size(layout["element"])


def read(folder: str | os.PathLike[str]) -> Manifest:
    """The manifest of a generated folder. Keys that this version does not know are left alone."""
    path = os.path.join(folder, FILE_NAME)
    try:
        with open(path, "rb") as file:
            found = json.loads(file.read())
        version = found.get("format") if isinstance(found, dict) else None
        if type(version) is int and version > FORMAT:
            raise TsubaError(
                "manifest",
                f"{path} has format {version}, and this Tsuba reads formats up to {FORMAT}. "
                "Upgrade Tsuba, or run `tsuba build` again with this version.",
                path,
            )
        _check_shape(found, Manifest, "manifest")
        _check_meaning(found)
    except (FileNotFoundError, NotADirectoryError):
        message = f"{os.fspath(folder)} has no {FILE_NAME}. Run `tsuba build`, and name the package's generated folder."
        raise TsubaError("not-built", message) from None
    except OSError as error:
        raise TsubaError("manifest", f"{path} cannot be read: {error.strerror}.", path) from None
    except (ValueError, RecursionError) as error:
        raise TsubaError("manifest", f"{path} is damaged: {error}. Run `tsuba build` again.", path) from None
    return cast(Manifest, found)


@cache
def _hints(record: type) -> dict[str, Any]:
    return get_type_hints(record, include_extras=True)


def _check_shape(value: object, expected: Any, where: str) -> None:
    """Holds JSON to the declarations above, so that the format is written once."""
    origin, inner = get_origin(expected), get_args(expected)
    if isinstance(expected, str | ForwardRef):  # Only `Export` refers to itself in this way.
        if value is not None:
            _check_shape(value, Export, where)
    elif origin in (Union, UnionType):
        for option in inner:
            try:
                return _check_shape(value, option, where)
            except ValueError:
                continue
        raise ValueError(f"{where} is not valid")
    elif origin is Literal:
        _require(value in inner, f"{where} is not one of {', '.join(inner)}")
    elif origin is list and isinstance(value, list):
        for index, item in enumerate(value):
            _check_shape(item, inner[0], f"{where}[{index}]")
    elif origin is dict and isinstance(value, dict):
        for key, item in value.items():
            _check_shape(item, inner[1], f"{where}.{key}")
    elif hasattr(expected, "__required_keys__") and isinstance(value, dict):
        for key, hint in _hints(expected).items():
            optional = get_origin(hint) is NotRequired
            if key in value:
                _check_shape(value[key], get_args(hint)[0] if optional else hint, f"{where}.{key}")
            elif not optional:
                raise ValueError(f"{where}.{key} is missing")
    elif expected not in (object, Any, type(value)) and (expected, type(value)) != (float, int):
        raise ValueError(f"{where} has the wrong type")
    return None


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _check_meaning(manifest: Manifest) -> None:
    _require(manifest["format"] >= 1, "its format is unknown")
    names = {kernel["name"] for kernel in manifest["kernels"]}
    _require(len(names) == len(manifest["kernels"]), "two kernels have one name")
    for name in exported(manifest["exports"]):
        _require(name in names, f"it exports {name!r}, which is not a kernel")
    for kernel in manifest["kernels"]:
        for variant in kernel["variants"]:
            try:
                _check_variant(variant)
            except ValueError as error:
                raise ValueError(f"in kernel {kernel['name']!r}, {error}") from None


def exported(export: Export | None) -> Iterator[str]:
    if isinstance(export, str):
        yield export
    elif export is not None:
        for part in export.values() if isinstance(export, dict) else export:
            yield from exported(part)


def _check_variant(variant: Variant) -> None:
    binary, target = variant["binary"], variant["target"]
    _require(not os.path.isabs(binary) and ".." not in binary.split("/"), "the binary is outside the folder")
    runtime = variant.get("runtime", "")
    _require(not os.path.isabs(runtime) and ".." not in runtime.split("/"), "the run-time is outside the folder")
    _require("\0" not in runtime + binary + variant["symbol"], "a name holds a null character")
    is_sm = target.startswith("sm_") and target[3:].removesuffix("a").isdecimal()
    _require(is_sm or variant["device"] != "cuda", f"the target {target!r} is unknown")
    for sizes in (variant["block"], variant["cluster"]):
        valid = sizes is None or (len(sizes) == 3 and all(0 < size < 1 << 16 for size in sizes))
        _require(valid, "a block or cluster is not three positive sizes")
    _require(0 <= variant["dynamic_shared_bytes"] < 1 << 31, "the size of shared memory is impossible")
    kinds = [kind for parameter in variant["parameters"] for kind in _leaf_kinds(parameter)]
    _require(kinds == [each["kind"] for each in variant["arguments"]], "the parameters do not match the arguments")
    for each in variant.get("tensor_maps", ()):
        view = ["pointer"] + ["scalar"] * 2 * len(each["box"])
        is_view = each["box"] and each["argument"] >= 0 and kinds[each["argument"] :][: len(view)] == view
        _require(is_view and each["swizzle"] in (0, 32, 64, 128), "a tensor map is invalid")
    _require("shader" in variant or variant["device"] != "webgpu", "the shader is not described")
    pointers = [position for position, kind in enumerate(kinds) if kind == "pointer"]
    for binding in variant["shader"]["bindings"] if "shader" in variant else ():
        _require(binding["argument"] in pointers, "a binding is not a pointer's")
    end = 0
    for argument in sorted(variant["arguments"], key=lambda each: each["offset"]):
        _check_layout(argument["type"])
        _require(argument["kind"] == "pointer" or isinstance(argument["type"], str), "a scalar has a record's type")
        _require(argument["path"], "an argument has no name")
        _require(argument.get("align", 1) > 0 and argument.get("align", 1).bit_count() == 1, "an alignment is invalid")
        _require(argument["offset"] >= end, "arguments overlap")
        end = argument["offset"] + argument_size(argument)
    _require(end <= variant["argument_bytes"] <= _MAX_ARGUMENT_BYTES, "the arguments do not fit their buffer")
    _require(len(variant.get("grid", range(3))) == 3, "a grid is not three sizes")
    for formula in [*variant.get("grid", ()), *(each["holds"] for each in variant.get("expects", ()))]:
        _require(_is_formula(formula, len(variant["arguments"]), 0), "a formula is invalid")


def _is_formula(formula: object, arguments: int, depth: int) -> bool:
    if not isinstance(formula, list) or not 0 < len(formula) <= len(_FORMULA_STEPS) or depth > _DEEPEST_FORMULA:
        return (
            abs(formula) <= LARGEST_WHOLE if type(formula) is int else type(formula) is float and math.isfinite(formula)
        )
    op, *operands = formula
    if op == "argument":
        return len(operands) == 1 and type(operands[0]) is int and 0 <= operands[0] < arguments
    return op in _FORMULA_STEPS[len(operands)] and all(_is_formula(each, arguments, depth + 1) for each in operands)


def _leaf_kinds(parameter: Parameter) -> list[str]:
    if parameter["kind"] in ("scalar", "pointer"):
        return [parameter["kind"]]
    parts = parameter.get("parts", [])
    kinds = [kind for part in parts for kind in _leaf_kinds(part)]
    if parameter["kind"] == "view":
        rank = len(parts[1].get("parts", [])) if len(parts) == 3 else -1
        _require(rank >= 0 and kinds == ["pointer"] + ["scalar"] * 2 * rank, "a view is not data, shape and strides")
    return kinds


def _check_layout(layout: Layout) -> None:
    if isinstance(layout, str):
        _require(layout in SCALAR_BYTES, f"the type {layout!r} is unknown")
    elif layout["kind"] == "array":
        _check_layout(layout["element"])
        _require(0 < layout_size(layout) < 1 << 31, "an array's length is impossible")
    else:
        fields = layout["fields"]
        _require(0 < layout["size"] < 1 << 31, "a record's size is impossible")
        _require(len({field["name"] for field in fields}) == len(fields) > 0, "a record's fields are not distinct")
        for field in fields:
            _check_layout(field["layout"])
            _require(0 <= field["offset"] <= layout["size"] - layout_size(field["layout"]), "a field is misplaced")
