"""Opens a manifest: refuses a damaged one, and brings one of an earlier format up to date."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Any, ForwardRef, Literal, NotRequired, Union, cast, get_args, get_origin, get_type_hints

from tsuba.diagnostics import TsubaError
from tsuba.manifest.checks import derive_checks
from tsuba.manifest.format import (
    FILE_NAME,
    FORMAT,
    LARGEST_WHOLE,
    POINTER_BYTES,
    Condition,
    Expectation,
    Export,
    GeneralForm,
    LaunchCheck,
    Layout,
    Manifest,
    Parameter,
    RoutineVariant,
    Signature,
    Steps,
    Variant,
    argument_size,
    exported,
    layout_size,
)
from tsuba.scalars import SCALAR_TYPES
from tsuba.target import Target

_MAX_ARGUMENT_BYTES = 1 << 20
_DEEPEST_FORMULA = 64
_CHECKED_AT_LAUNCH = ("launch_checks", "unless", "refusals", "steps")
"""See `validate_checks`."""
_STEPS = {
    0: ("multiprocessors", "max_threads", "infinity"),
    1: ("not", "floor", "float", "fround", "pow2", "clz32"),
    2: ("add", "sub", "mul", "div", "floor_div", "mod", "min", "max", "bit_and", "bit_or", "bit_xor",
        "eq", "ne", "lt", "le", "gt", "ge", "and", "or"),
    3: ("select",),
}  # fmt: skip
"""By their number of operands. `overlaps` takes any even number."""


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
        if version == 1:
            _upgrade(found)
    except (FileNotFoundError, NotADirectoryError):
        message = f"{os.fspath(folder)} has no {FILE_NAME}. Run `tsuba build`, and name the package's generated folder."
        raise TsubaError("not-built", message) from None
    except OSError as error:
        raise TsubaError("manifest", f"{path} cannot be read: {error.strerror}.", path) from None
    except (ValueError, RecursionError) as error:
        raise TsubaError("manifest", f"{path} is damaged: {error}. Run `tsuba build` again.", path) from None
    return cast(Manifest, found)


def _upgrade(manifest: Manifest) -> None:
    """Format 1 listed only a spec's `expects`, and left the other checks and the choice of a card to each runtime."""
    for kernel in manifest["kernels"]:
        for variant in kernel["variants"]:
            expects = cast(dict[str, Any], variant).pop("expects", [])
            _check_shape(expects, list[Expectation], "expects")
            formulas = [*variant.get("grid", ()), *(expectation["holds"] for expectation in expects)]
            _check_formulas(formulas, {"argument": len(variant["arguments"])})
            variant["launch_checks"] = derive_checks(kernel["name"], kernel["file"], kernel["line"], variant, expects)
            if variant["device"] == "cuda":
                variant["cards"] = list(Target.named(variant["target"]).cards)
    manifest["format"] = FORMAT


def validate_checks(kernel: str, given: Signature) -> None:
    """Holds a variant's formulas to numbers and known steps, so that they can be turned into source.

    They are most of a manifest, so `read` leaves this to the kernel's first launch.
    """
    variant, count = cast(Variant, given), len(given["arguments"])
    of_arguments = {"argument": count, "length": count, "given": count}
    facts = {**of_arguments, "grid": 3, "block": 3, "term": 0}
    try:
        _check_shape(variant.get("launch_checks"), list[LaunchCheck], "launch_checks")
        _check_formulas(variant.get("grid", []), of_arguments)
        _check_conditions(variant["launch_checks"], facts)
        if general := variant.get("general"):
            _check_shape(general.get("unless"), list[Condition], "general.unless")
            _check_shape(general.get("refusals"), list[LaunchCheck], "general.refusals")
            _check_conditions(general["unless"], facts)
            _check_conditions(general["refusals"], facts, share_terms=False)
    except ValueError as error:
        message = f"The {FILE_NAME} of kernel `{kernel}` is damaged: {error}. Run `tsuba build` again."
        raise TsubaError("manifest", message) from None


def validate_steps(routine: str, variant: RoutineVariant) -> None:
    """The same, for the rest of a routine's plan."""
    count = len(variant["arguments"])
    facts = {"argument": count, "length": count, "given": count, "term": 0}
    try:
        _check_shape(steps := variant.get("steps"), Steps, "steps")
        assert steps is not None
        _check_formulas([size for result in variant["results"] for size in result["shape"]], facts)
        for term in steps["terms"]:
            _check_formulas([term], facts)
            facts["term"] += 1
        _require(
            all(isinstance(part, str) for check in steps["assertions"] for part in check["message"]),
            "a message is invalid",
        )
        _check_formulas(
            [*(check["holds"] for check in steps["assertions"]), *(each["length"] for each in steps["scratch"])], facts
        )
        for choice in steps.get("choices", ()):
            _check_formulas([choice["when"], *choice["sizes"]], facts)
        for step in steps["launches"]:
            given = (
                part for each in step["arguments"] for part in (each.values() if isinstance(each, dict) else [each])
            )
            _check_formulas([step["when"], *given, *step.get("grid", ()), *step.get("block", ())], facts)
    except ValueError as error:
        message = f"The {FILE_NAME} of routine `{routine}` is damaged: {error}. Run `tsuba build` again."
        raise TsubaError("manifest", message) from None


def _check_conditions(conditions: list[Any], known: Mapping[str, int], *, share_terms: bool = True) -> None:
    facts = dict(known)
    for condition in conditions:
        facts["term"] *= share_terms
        for term in condition.get("terms", ()):
            _check_formulas([term], facts)
            facts["term"] += 1
        _check_formulas([condition["holds"]], facts)
        for part in [*condition.get("message", ()), *condition.get("unworkable", ())]:
            match part:
                case ["number" | "hex" | "size", formula] | ["choice", formula, str(), str()]:
                    _check_formulas([formula], facts)
                case _:
                    _require(isinstance(part, str) or part == ["problem"], "a message is invalid")


@cache
def _hints(record: type) -> dict[str, Any]:
    hints = get_type_hints(record, include_extras=True)
    return {key: hint for key, hint in hints.items() if key not in _CHECKED_AT_LAUNCH}


def _check_shape(value: object, expected: Any, where: str) -> None:
    """Holds JSON to the declarations in `format.py`, so that the format is written once."""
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
    routines = {routine["name"]: routine for routine in manifest.get("routines", ())}
    for routine in routines.values():
        for plan in routine["variants"]:
            _check_routine(plan)
    for name in exported(manifest["exports"]):
        _require(name in names or name in routines, f"it exports {name!r}, which is not a kernel")
    for kernel in manifest["kernels"]:
        for variant in kernel["variants"]:
            try:
                _check_variant(variant)
            except ValueError as error:
                raise ValueError(f"in kernel {kernel['name']!r}, {error}") from None


def _check_routine(plan: RoutineVariant) -> None:
    kinds = [kind for parameter in plan["parameters"] for kind in _leaf_kinds(parameter)]
    _require(kinds == [each["kind"] for each in plan["arguments"]], "a routine's parameters do not match its arguments")
    for argument in plan["arguments"]:
        _check_layout(argument["type"])
    for position in (*plan["padded"], *(result["argument"] for result in plan["results"])):
        _require(0 <= position < len(kinds) and kinds[position] == "pointer", "a routine's view is invalid")


def _check_variant(variant: Variant) -> None:
    target = variant["target"]
    runtime = variant.get("runtime", "")
    _require(not os.path.isabs(runtime) and ".." not in runtime.split("/"), "the run-time is outside the folder")
    _require("\0" not in runtime, "a name holds a null character")
    is_sm = target.startswith("sm_") and target[3:].removesuffix("a").isdecimal()
    _require(is_sm or variant["device"] != "cuda", f"the target {target!r} is unknown")
    for sizes in (variant["block"], variant["cluster"]):
        valid = sizes is None or (len(sizes) == 3 and all(0 < size < 1 << 16 for size in sizes))
        _require(valid, "a block or cluster is not three positive sizes")
    _require(0 <= variant["dynamic_shared_bytes"] < 1 << 31, "the size of shared memory is impossible")
    kinds = [kind for parameter in variant["parameters"] for kind in _leaf_kinds(parameter)]
    _require(
        kinds == [argument["kind"] for argument in variant["arguments"]], "the parameters do not match the arguments"
    )
    for tensor_map in variant.get("tensor_maps", ()):
        start, view = tensor_map["argument"], ["pointer"] + ["scalar"] * 2 * len(tensor_map["box"])
        is_view = tensor_map["box"] and start >= 0 and kinds[start : start + len(view)] == view
        _require(is_view and tensor_map["swizzle"] in (0, 32, 64, 128), "a tensor map is invalid")
    if table := variant.get("table"):
        fits = 8 + variant["argument_bytes"] <= table["row_bytes"] <= table["rows"] * table["row_bytes"] < 1 << 15
        _require(fits, "a table of launches is invalid")
    _check_form(variant, variant)
    if "general" in variant:
        _check_form(variant["general"], variant)
    for argument in variant["arguments"]:
        _check_layout(argument["type"])
        _require(argument["kind"] == "pointer" or isinstance(argument["type"], str), "a scalar has a record's type")
        _require(argument["path"], "an argument has no name")
        _require(argument.get("align", 1) > 0 and argument.get("align", 1).bit_count() == 1, "an alignment is invalid")
        _require(argument["kind"] == "pointer" or "length_offset" not in argument, "a scalar has a length")
    _check_parameter_buffer(variant)
    _require(len(variant.get("grid", range(3))) == 3, "a grid is not three sizes")


def _check_form(form: Variant | GeneralForm, variant: Variant) -> None:
    binary = form["binary"]
    _require(not os.path.isabs(binary) and ".." not in binary.split("/"), "the binary is outside the folder")
    _require("\0" not in binary + form["symbol"], "a name holds a null character")
    _require("shader" in form or variant["device"] != "webgpu", "the shader is not described")
    pointers = [position for position, argument in enumerate(variant["arguments"]) if argument["kind"] == "pointer"]
    for binding in form["shader"]["bindings"] if "shader" in form else ():
        _require(binding["argument"] in pointers, "a binding is not a pointer's")


def _check_parameter_buffer(variant: Variant) -> None:
    arguments = variant["arguments"]
    fields = [(argument["offset"], argument_size(argument)) for argument in arguments]
    fields += [(argument["length_offset"], POINTER_BYTES) for argument in arguments if "length_offset" in argument]
    if "fault_offset" in variant:
        is_plain_cuda = variant["device"] == "cuda" and not variant["checked"]
        _require(is_plain_cuda and "checks" in variant, "its record of faults is not described")
        fields.append((variant["fault_offset"], POINTER_BYTES))
    end = 0
    for offset, size in sorted(fields):
        _require(offset >= end, "arguments overlap")
        end = offset + size
    _require(end <= variant["argument_bytes"] <= _MAX_ARGUMENT_BYTES, "the arguments do not fit their buffer")


def _check_formulas(formulas: list[Any], facts: Mapping[str, int], depth: int = 0) -> None:
    """`facts` says how many there are of each numbered fact that may be read."""
    for formula in formulas:
        match formula:
            case [str(fact), int(index)] if fact in facts:
                is_valid = type(index) is int and 0 <= index < facts[fact]
            case [str(step), *operands] if depth < _DEEPEST_FORMULA:
                is_valid = step in _STEPS.get(len(operands), ()) or (step == "overlaps" and len(operands) % 2 == 0)
                _check_formulas(operands, facts, depth + 1)
            case float():
                is_valid = math.isfinite(formula)
            case _:
                is_valid = type(formula) is int and abs(formula) <= LARGEST_WHOLE
        _require(is_valid, "a formula is invalid")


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
        _require(layout in SCALAR_TYPES, f"the type {layout!r} is unknown")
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
