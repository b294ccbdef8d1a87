"""Writes the manifest of compiled kernels."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import tsuba
from tsuba import manifest
from tsuba.diagnostics import Span
from tsuba.ir.access import PointerUse, pointer_uses, read_early
from tsuba.ir.described import described
from tsuba.ir.nodes import Kernel, Param
from tsuba.ir.plans import Routine
from tsuba.ir.types import Pointer, align_up
from tsuba.lower.forms import Forms
from tsuba.manifest.checks import derive_checks, derive_routine_checks
from tsuba.target import Backend, Target

_INDENTED_LEVELS = 6
_TABLE_BYTES = 16_384
_Entry = TypeVar("_Entry", manifest.Kernel, manifest.Routine)


def plan_variant(forms: Forms, target: Target, binary: str, symbol: str, checked: bool = False) -> manifest.Variant:
    """The launch plan of a lowered kernel. Its arguments are laid out as C lays out a function's parameters."""
    kernel = forms.fast
    arguments, end = _arguments(kernel.params, pointer_uses(kernel))
    variant: manifest.Variant = {
        "device": target.backend,
        "target": target.arch,
        "checked": checked,
        "binary": binary,
        "sha256": "",  # It is filled in once the binary is compiled.
        "symbol": symbol,
        "block": list(kernel.block) if kernel.block else None,
        "cluster": list(kernel.cluster) if kernel.cluster else None,
        "dynamic_shared_bytes": kernel.dynamic_shared_bytes,
        "parameters": [_parameter(param) for param in kernel.params],
        "arguments": arguments,
        "argument_bytes": end,
        "launch_checks": [],
    }
    _add_hidden_parameters(variant, forms)
    if target.backend == "cuda":
        variant["cards"] = list(target.cards)
        if kernel.early and (read := read_early(kernel)):
            variant["early_reads"] = [position for position, var in enumerate(kernel.arguments) if var in read]
        elif kernel.early:
            variant["early"] = True
    if kernel.has_guards:
        variant["checks"] = forms.sites.checks()
    if forms.unless:  # A back end puts in the general form's own code, if there is any.
        variant["general"] = manifest.GeneralForm(
            binary=binary, sha256="", symbol=symbol, unless=forms.unless, refusals=forms.refusals
        )
    for tensor_map in kernel.tensor_maps:
        arguments[tensor_map.argument]["align"] = manifest.TENSOR_MAP_ALIGN
        wanted: manifest.TensorMap = {
            "argument": tensor_map.argument,
            "box": list(tensor_map.box),
            "swizzle": tensor_map.swizzle,
        }
        variant.setdefault("tensor_maps", []).append(wanted)
    if kernel.lists:
        variant["lists"] = True
        if target.backend == "cuda" and not checked:
            row_bytes = 8 + align_up(variant["argument_bytes"], 8)
            variant["table"] = {"symbol": f"each_{symbol}", "rows": _TABLE_BYTES // row_bytes, "row_bytes": row_bytes}
    if kernel.max_warps:
        variant["max_warps"] = kernel.max_warps
    if kernel.grid:
        variant["grid"] = kernel.grid
    span = kernel.at.authors
    variant["launch_checks"] = derive_checks(kernel.name, span.source.name, span.line, variant, kernel.expects)
    return variant


def _arguments(params: Sequence[Param], uses: Mapping[Any, PointerUse] | None) -> tuple[list[manifest.Argument], int]:
    """With their size. Without `uses`, each array that may be written is taken to be."""
    arguments: list[manifest.Argument] = []
    end = 0
    for path, leaf in (found for param in params for found in _leaves(param, [param.name])):
        assert leaf.var is not None
        type_ = leaf.var.type
        size = manifest.POINTER_BYTES if isinstance(type_, Pointer) else type_.size
        offset = align_up(end, size)
        end = offset + size
        if not isinstance(type_, Pointer):
            arguments.append({"path": path, "offset": offset, "kind": "scalar", "type": type_.name})
            continue
        use = uses and uses.get(leaf.var)
        arguments.append(
            {
                "path": path,
                "offset": offset,
                "kind": "pointer",
                "type": described(type_.element),
                "align": max(type_.element.align, use.align if use else 1),
                "written": not type_.readonly if uses is None else bool(use and use.written),
                "exclusive": type_.readonly,
                "nullable": leaf.nullable,
            }
        )
    return arguments, end


def outline_of(routine: Routine) -> dict[str, object]:
    """Its `parameters` and `arguments` as a variant has them, and the positions of its `results`."""
    params, results = routine.head.params, [result["argument"] for result in routine.results]
    return {"parameters": list(map(_parameter, params)), "arguments": _arguments(params, None)[0], "results": results}


def plan_routine(routine: Routine, target: Target, checked: bool) -> manifest.RoutineVariant:
    head, span = routine.head, routine.head.at.span
    variant: manifest.RoutineVariant = {
        "device": target.backend,
        "target": target.arch,
        "checked": checked,
        "parameters": [_parameter(param) for param in head.params],
        "arguments": _arguments(head.params, None)[0],
        "launch_checks": [],
        "steps": routine.steps,
        "results": routine.results,
        "padded": routine.padded,
    }
    if target.backend == "cuda":
        variant["cards"] = list(target.cards)
    variant["launch_checks"] = derive_routine_checks(head.name, span.source.name, span.line, variant, head.expects)
    return variant


def _add_hidden_parameters(variant: manifest.Variant, forms: Forms) -> None:
    kernel = forms.fast

    def next_word() -> int:
        offset = align_up(variant["argument_bytes"], manifest.POINTER_BYTES)
        variant["argument_bytes"] = offset + manifest.POINTER_BYTES
        return offset

    planned = dict(zip(kernel.arguments, variant["arguments"], strict=True))
    for pointer in kernel.lengths:
        planned[pointer]["length_offset"] = next_word()
    if kernel.has_guards and variant["device"] == "cuda" and not variant["checked"]:
        variant["fault_offset"] = next_word()
    in_spec = manifest.facts_in([*(kernel.grid or ()), *(expectation["holds"] for expectation in kernel.expects)])
    for position, (var, argument) in enumerate(planned.items()):
        if var in forms.measured or ("length", position) in in_spec:
            argument["measured"] = True


def plan_manifest(
    package: str,
    backend: Backend,
    toolchain: dict[str, str],
    variants: Sequence[tuple[Kernel, manifest.Variant]],
    exports: dict[str, manifest.Export],
    routines: Sequence[tuple[Kernel, manifest.RoutineVariant]] = (),
) -> manifest.Manifest:
    kernels: dict[str, manifest.Kernel] = {}
    for kernel, variant in variants:
        span = kernel.at.authors
        entry: manifest.Kernel = {
            "name": kernel.name,
            "file": span.source.name,
            "line": span.line,
            "specialize": {name: _strict_json(value) for name, value in kernel.specialize.items()},
            "variants": [],
        }
        entry = kernels.setdefault(kernel.name, entry)
        entry["variants"].append(variant)
        _add_origins(entry, [[stack_range(call) for call in calls] for calls in kernel.origins])
    planned: dict[str, manifest.Routine] = {}
    for head, plan in routines:
        first = manifest.Routine(name=head.name, file=head.at.span.source.name, line=head.at.span.line, variants=[])
        planned.setdefault(head.name, first)["variants"].append(plan)
        _add_origins(planned[head.name], [[stack_range(call) for call in calls] for calls in head.origins])
    return {
        "format": manifest.FORMAT,
        "package": package,
        "tsuba": tsuba.__version__,
        "backend": backend,
        "toolchain": toolchain,
        "kernels": list(kernels.values()),
        "routines": list(planned.values()),
        "exports": exports,
    }


def merge_manifests(parts: Sequence[manifest.Manifest]) -> manifest.Manifest:
    """One manifest with the variants of several, which were compiled from the same sources."""
    kernels = _merged([kernel for part in parts for kernel in part["kernels"]])
    routines = _merged([routine for part in parts for routine in part.get("routines", ())])
    toolchain = {name: version for part in parts for name, version in part["toolchain"].items()}
    return {**parts[0], "toolchain": toolchain, "kernels": kernels, "routines": routines}


def _merged(entries: list[_Entry]) -> list[_Entry]:
    merged: dict[str, _Entry] = {}
    for entry in (entry for entry in entries if entry["variants"]):
        whole = merged.setdefault(entry["name"], {**entry, "variants": []})
        whole["variants"] += entry["variants"]
        _add_origins(whole, entry.get("origins", []))
    return list(merged.values())


def _add_origins(entry: manifest.Kernel | manifest.Routine, origins: list[list[str]]) -> None:
    entry["origins"] = [list(calls) for calls in sorted({*map(tuple, entry.get("origins", []) + origins)})]


def stack_range(span: Span) -> str:
    """As JavaScript counts: columns in UTF-16 units, and a new line after each line or paragraph separator too."""
    places = []
    for offset in (span.start, span.end):
        before = span.source.text[:offset].replace("\u2028", "\n").replace("\u2029", "\n")
        line, column = before.count("\n"), len(before.rpartition("\n")[2].encode("utf-16-le")) // 2
        places.append(f"{line + 1}:{column + 1}")
    return f"{span.source.name}:{'-'.join(places)}"


def encode_manifest(plan: manifest.Manifest) -> bytes:
    return (_indented(plan, 0) + "\n").encode()


def _indented(value: object, depth: int) -> str:
    """JSON with one line for each argument and each check. Indenting their formulas too would take pages."""
    if not isinstance(value, dict | list) or not value or depth == _INDENTED_LEVELS:
        return json.dumps(value)
    if isinstance(value, dict):
        brackets, items = "{}", [f"{json.dumps(key)}: {_indented(item, depth + 1)}" for key, item in value.items()]
    elif any(isinstance(item, dict | list) for item in value):
        brackets, items = "[]", [_indented(item, depth + 1) for item in value]
    else:
        return json.dumps(value)
    margin = "\n" + "  " * depth
    return f"{brackets[0]}{margin}  {f',{margin}  '.join(items)}{margin}{brackets[1]}"


def _leaves(param: Param, path: list[str | int]) -> Iterator[tuple[list[str | int], Param]]:
    if param.var:
        yield path, param
    for position, part in enumerate(param.parts):
        yield from _leaves(part, [*path, position if param.kind == "tuple" else part.name])


def _parameter(param: Param) -> manifest.Parameter:
    if param.var:
        return {"name": param.name, "kind": param.kind}
    return {"name": param.name, "kind": param.kind, "parts": [_parameter(part) for part in param.parts]}


def _strict_json(value: object) -> object:
    """JSON has no infinity or NaN, so they are spelled as JavaScript spells them, in a string."""
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, dict):
        return {key: _strict_json(item) for key, item in value.items()}
    return [_strict_json(item) for item in value] if isinstance(value, list | tuple) else value
