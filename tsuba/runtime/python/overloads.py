"""Picks, from routines that do the same work, the one for a call's number and types of arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tsuba.diagnostics import TsubaError
from tsuba.runtime.python import arrays
from tsuba.runtime.python.elements import matches
from tsuba.runtime.python.plan import Node, Pointer, Scalar, View
from tsuba.runtime.python.routine import Routine

_PLAIN = (int, float, bool, type(None))


class Picker:
    def __init__(self, owner: str, routines: Sequence[Routine], *, with_results: bool) -> None:
        """`with_results` is for a launch, whose caller passes them."""
        self._owner, self._routines, self._with_results = owner, routines, with_results
        self._picked: dict[object, Routine] = {}

    def pick(self, arguments: Sequence[Any]) -> Routine:
        key = tuple([getattr(value, "dtype", None) or type(value) for value in arguments])
        if (routine := self._picked.get(key)) is None:
            routine = self._first_for(arguments)
            if all(type(value) in _PLAIN or hasattr(value, "dtype") for value in arguments):
                self._picked[key] = routine
        return routine

    def _first_for(self, arguments: Sequence[Any]) -> Routine:
        given = [
            arrays.describe(value, "An argument", None).element if arrays.locate(value) else None for value in arguments
        ]
        forms = []
        for routine in self._routines:
            parameters = routine._parameters(with_results=self._with_results)
            if len(parameters) == len(given) and all(map(_takes, parameters.values(), arguments, given)):
                return routine
            forms.append(f"({', '.join(_spelt(name, node) for name, node in parameters.items())})")
        got = ", ".join(str(element or type(value).__name__) for value, element in zip(arguments, given, strict=True))
        raise TsubaError(
            "type-mismatch", f"{self._owner} got ({got}), and takes one of these:\n  " + "\n  ".join(forms)
        )


def _pointer_of(node: Node) -> Pointer | None:
    return node.data if isinstance(node, View) else node if isinstance(node, Pointer) else None


def _takes(node: Node, value: object, element: Any) -> bool:
    if (pointer := _pointer_of(node)) is None:
        return value is not None and (element is None or not isinstance(node, Scalar))
    if value is None:
        return bool(pointer.argument.get("nullable"))
    return element is not None and matches(element, pointer.element)


def _spelt(name: str, node: Node) -> str:
    return f"{name}: {pointer.element}[]" if (pointer := _pointer_of(node)) else name
