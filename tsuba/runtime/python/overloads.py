"""Picks, from routines that do the same work, the one for a call's number and types of arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tsuba.diagnostics import TsubaError
from tsuba.runtime.python import arrays
from tsuba.runtime.python.elements import Element, matches
from tsuba.runtime.python.plan import Node, Pointer, Scalar, View
from tsuba.runtime.python.recipes import Attempt
from tsuba.runtime.python.routine import Routine

Kind = tuple[bool, "Element | None"]
"""Whether an argument is given, and the type of its elements if it is an array."""


class Picker:
    def __init__(self, owner: str, routines: Sequence[Routine], *, with_results: bool) -> None:
        """`with_results` is for a launch, whose caller passes them."""
        self._owner, self._routines, self._with_results = owner, routines, with_results
        self._picked: dict[tuple[Kind, ...], Routine] = {}
        self._attempts: dict[object, tuple[Attempt, ...]] = {}
        """An attempt checks every type itself. The key only keeps a call from making many."""

    def run(self, arguments: Sequence[Any], stream: object) -> Any:
        try:
            key = len(arguments), arguments[0].dtype
            attempts = self._attempts.get(key, ())
        except (IndexError, AttributeError, TypeError):
            key, attempts = None, self._attempts.get(None, ())
        for attempt in attempts:
            if (results := attempt(arguments, stream)) is not None:
                return results
        routine = self._pick_for(arguments)
        results, learnt = (routine._launch if self._with_results else routine._call)(arguments, stream)
        if learnt and learnt not in attempts:
            self._attempts[key] = (*attempts, learnt)
        return results

    def _pick_for(self, arguments: Sequence[Any]) -> Routine:
        try:
            return self._pick(tuple((value is not None, arrays.element_in(value)) for value in arguments))
        except TsubaError:
            # `tsuba.torch.op` tries a function on tensors of a made-up type, to see which of them it writes.
            is_trial = self._with_results and any(getattr(value, "is_meta", False) is True for value in arguments)
            alike = (each for each in self._routines if len(each._parameters(with_results=True)) == len(arguments))
            if is_trial and (routine := next(alike, None)):
                return routine
            raise

    def _pick(self, given: tuple[Kind, ...]) -> Routine:
        if given not in self._picked:
            self._picked[given] = self._first_for(given)
        return self._picked[given]

    def _first_for(self, given: tuple[Kind, ...]) -> Routine:
        forms = []
        for routine in self._routines:
            parameters = routine._parameters(with_results=self._with_results)
            if len(parameters) == len(given) and all(map(_takes, parameters.values(), given)):
                return routine
            forms.append(f"({', '.join(_spelt(name, node) for name, node in parameters.items())})")
        got = ", ".join(str(element or "no array") if is_given else "None" for is_given, element in given)
        raise TsubaError(
            "type-mismatch", f"{self._owner} got ({got}), and takes one of these:\n  " + "\n  ".join(forms)
        )


def _pointer_of(node: Node) -> Pointer | None:
    return node.data if isinstance(node, View) else node if isinstance(node, Pointer) else None


def _takes(node: Node, kind: Kind) -> bool:
    is_given, element = kind
    if (pointer := _pointer_of(node)) is None:
        return is_given and (element is None or not isinstance(node, Scalar))
    if not is_given:
        return bool(pointer.argument.get("nullable"))
    return element is not None and matches(element, pointer.element)


def _spelt(name: str, node: Node) -> str:
    return f"{name}: {pointer.element}[]" if (pointer := _pointer_of(node)) else name
