"""Writes `NAME.py`, which gives Python's type checkers a package's kernels."""

from __future__ import annotations

import keyword
import re
import sys
import unicodedata
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tsuba.manifest import OVERLOADS, Argument, Export, Kernel, Manifest, Parameter, Routine

_LAUNCH_OPTIONS = ("self", "grid", "block", "stream")
_TEMPLATE_NAMES = ("_Array", "_CudaArray", "_DLPack", "_Size")
_TAKEN_MODULES = {*keyword.kwlist, *sys.stdlib_module_names}
_TAKEN_MODULES |= {"tsuba", "numpy", "cuda", "ml_dtypes", "wgpu", "torch", "cupy", "jax"}
"""A module with such a name could not be imported, or would hide one that the runtime uses."""


class KernelType(NamedTuple):
    name: str
    key: str
    """The kernel's name, as a literal."""
    doc: str
    parameters: list[str]
    is_routine: bool


class Group(NamedTuple):
    """An exported object of kernels."""

    name: str
    members: list[str]
    is_callable: bool


def describe(manifest: Manifest, _: Mapping[str, bytes]) -> Iterator[tuple[str, str, Mapping[str, object]]]:
    types = _Types(manifest)
    module = manifest["package"].replace("-", "_")
    values = {
        "doc": _literal(f"The kernels of the package {manifest['package']}."),
        "kernels": list(types.kernels.values()),
        "members": types.members(manifest["exports"]),
        "groups": types.groups,
        "aliases": types.aliases,
    }
    yield f"{module}_.py" if module in _TAKEN_MODULES else f"{module}.py", "glue.py.j2", values


class _Types:
    """Every type's name starts with an underscore and no typed member's does, so no member can hide a type."""

    def __init__(self, manifest: Manifest) -> None:
        self._taken = set(_TEMPLATE_NAMES)
        self.groups: list[Group] = []
        self.aliases: list[str] = []
        self.kernels = {
            kernel["name"]: self._kernel(kernel) for kernel in (*manifest["kernels"], *manifest.get("routines", ()))
        }

    def members(self, exports: Mapping[str, Export]) -> list[str]:
        """A name that Python cannot spell is reached through `getattr` or an index."""
        typed = [name for name in exports if _is_name(name) and not name.startswith("_")]
        return [f"{name}: {self._export(exports[name], name)}" for name in typed]

    def _export(self, export: Export | None, hint: str) -> str:
        if export is None:
            return "None"
        if isinstance(export, str):
            return self.kernels[export].name
        name = self._new_name(hint)
        if isinstance(export, list):
            self.aliases.append(f"{name} = tuple[{', '.join(self._export(part, hint) for part in export) or '()'}]")
        else:
            self.groups.append(Group(name, self.members(export), OVERLOADS in export))
        return name

    def _kernel(self, kernel: Kernel | Routine) -> KernelType:
        name, variant = self._new_name(kernel["name"]), kernel["variants"][0]
        signatures = [
            (built["parameters"], [argument["type"] for argument in built["arguments"]]) for built in kernel["variants"]
        ]
        parameters = ["*arguments: Any"]
        if all(signature == signatures[0] for signature in signatures):
            leaves, used = iter(variant["arguments"]), set(_LAUNCH_OPTIONS)
            typed = [
                f"{_parameter_name(parameter, used)}: {self._value(parameter, leaves)}"
                for parameter in variant["parameters"]
            ]
            parameters = [*typed, "/", "*"]
        doc = _literal(f"{kernel['name']}, at {kernel['file']}:{kernel['line']}".encode(errors="replace").decode())
        return KernelType(name, _literal(kernel["name"]), doc, parameters, "steps" in variant)

    def _value(self, parameter: Parameter, leaves: Iterator[Argument]) -> str:
        kind = parameter["kind"]
        if kind == "pointer":
            return "_Array | None" if next(leaves).get("nullable") else "_Array"
        if kind == "scalar":
            scalar = str(next(leaves)["type"])
            return "bool" if scalar == "bool" else "int" if scalar[0] in "iu" else "float"
        parts = {part["name"]: self._value(part, leaves) for part in parameter.get("parts", [])}
        if kind == "view":
            return parts["data"]
        if kind == "tuple":
            return f"tuple[{', '.join(parts.values()) or '()'}]"
        name = self._new_name(parameter["name"])
        fields = ", ".join(f"{_literal(field)}: {type_}" for field, type_ in parts.items())
        self.aliases.append(f'{name} = TypedDict("{name}", {{{fields}}})')
        return name

    def _new_name(self, hint: str) -> str:
        words = re.findall("[A-Za-z0-9]+", hint[:80])
        return _distinct("_" + ("".join(word[0].upper() + word[1:] for word in words) or "Kernel"), self._taken)


def _parameter_name(parameter: Parameter, used: set[str]) -> str:
    """Arguments are passed by position, so a name is only a hint."""
    name = parameter["name"]
    if not _is_name(name) or name.startswith("__"):
        name = f"{name}_" if keyword.iskeyword(name) else "argument"
    return _distinct(name, used)


def _distinct(wanted: str, taken: set[str]) -> str:
    name, number = wanted, 1
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    taken.add(name)
    return name


def _is_name(text: str) -> bool:
    """Python normalises identifiers to NFKC, so a name in another form would not be found."""
    return text.isidentifier() and not keyword.iskeyword(text) and unicodedata.is_normalized("NFKC", text)


def _literal(text: str) -> str:
    """In ASCII, because what else `repr` escapes depends on Python's version."""
    return '"' + text.encode("unicode_escape").decode().replace('"', '\\"') + '"'
