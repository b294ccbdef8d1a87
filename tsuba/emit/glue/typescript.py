"""Spells the TypeScript types that the declarations for Node and for browsers share."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping

from tsuba.manifest import OVERLOADS, Argument, Export, Layout, Parameter, RoutineVariant, Signature
from tsuba.parse.names import NOT_NAMES

_Leaf = Callable[[Parameter, Argument], str]


def signature(variant: Signature, leaf: _Leaf, tuple_form: str) -> str:
    """The parameters as a tuple type. `leaf` spells a scalar, a pointer, or a view with the argument of its `data`."""
    return f"[{', '.join(_parameters(variant, leaf, tuple_form).values())}]"


def call_signature(
    variant: RoutineVariant, leaf: _Leaf, tuple_form: str, buffer: Callable[[Argument, int | None], str]
) -> str:
    """A routine's inputs as a tuple type, then its result. `buffer` gets a result's `data`, and its rank if fixed."""
    inputs, results = _parameters(variant, leaf, tuple_form), []
    for result in variant["results"]:
        data = variant["arguments"][result["argument"]]
        del inputs[str(data["path"][0])]
        results.append(buffer(data, None if result["argument"] in variant["padded"] else len(result["shape"])))
    given = "never" if not results else results[0] if len(results) == 1 else f"[{', '.join(results)}]"
    return f"[{', '.join(inputs.values())}], {given}"


def _parameters(variant: Signature, leaf: _Leaf, tuple_form: str) -> dict[str, str]:
    leaves = iter(variant["arguments"])

    def spell(parameter: Parameter) -> str:
        kind, parts = parameter["kind"], parameter.get("parts", [])
        if kind == "record":
            return record({part["name"]: spell(part) for part in parts})
        if kind == "tuple":
            return tuple_form.format(", ".join(map(spell, parts)))
        argument = next(leaves)
        for sizes in parts[1:]:
            spell(sizes)  # Passes over a view's shape and strides.
        return leaf(parameter, argument)

    return {given["name"]: f"{_label(given['name'])}: {spell(given)}" for given in variant["parameters"]}


def elements(variant: Signature, spell: Callable[[Argument], str]) -> str:
    """What `typeOf` takes, each with the type of its elements."""
    paths = {".".join(map(str, given["path"])): given for given in variant["arguments"] if given["kind"] == "pointer"}
    return record({name: spell(given) for path, given in paths.items() for name in (path, path.removesuffix(".data"))})


def _label(name: str) -> str:
    """A parameter's name in a tuple type. It is only a hint for editors, so an unusable one is replaced."""
    return name if re.fullmatch(r"[A-Za-z_$][\w$]*", name, re.ASCII) and name not in NOT_NAMES else "argument"


def layout_type(layout: Layout, scalar: Callable[[str], str], array_form: str) -> str:
    if isinstance(layout, str):
        return scalar(layout)
    if layout["kind"] == "array":
        return array_form.format(element=layout_type(layout["element"], scalar, array_form), length=layout["length"])
    fields = {field["name"]: layout_type(field["layout"], scalar, array_form) for field in layout["fields"]}
    is_tuple = list(fields) == list(map(str, range(len(fields))))
    return f"[{', '.join(fields.values())}]" if is_tuple else record(fields)


def record(fields: Mapping[str, str]) -> str:
    return f"{{ {'; '.join(f'{json.dumps(name)}: {type_}' for name, type_ in fields.items())} }}"


def members(exports: Mapping[str, Export], overloads: str) -> list[str]:
    """`overloads` is the name of their type."""
    return [f"readonly {json.dumps(name)}: {_export(export, overloads)}" for name, export in exports.items()]


def _export(export: Export | None, overloads: str) -> str:
    if isinstance(export, list):
        return f"readonly [{', '.join(_export(part, overloads) for part in export)}]"
    if isinstance(export, dict) and OVERLOADS in export:
        others = {name: part for name, part in export.items() if name != OVERLOADS}
        return f"{overloads}<{_export(export[OVERLOADS], overloads)}> & {_export(others, overloads)}"
    if isinstance(export, dict):
        return f"{{ {'; '.join(members(export, overloads))} }}"
    return "undefined" if export is None else f"KernelsByName[{json.dumps(export)}]"
