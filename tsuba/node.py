"""The decorator of the compiler's many small classes."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(eq_default=False, field_specifiers=(dataclasses.field,))
def node(cls: type[_T]) -> type[_T]:
    """A dataclass with slots that compares by identity.

    Its constructor is most of what a dataclass costs to define, and a build uses few of these classes, so each gets its
    own at its first call.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__  # Else one is made from the signature, which is slow too.
    made: Any = dataclasses.dataclass(slots=True, eq=False, repr=False, init=False)(cls)

    def first_call(self: object, /, *args: object, **named: object) -> None:
        made.__init__ = _constructor(dataclasses.fields(made))
        made.__init__(self, *args, **named)

    made.__init__ = first_call
    result: type[_T] = made
    return result


def _constructor(fields: tuple[dataclasses.Field[Any], ...]) -> Callable[..., None]:
    params, lines = ["self"], ["pass"]
    scope: dict[str, Any] = {"_missing": dataclasses.MISSING}
    for field in fields:
        name, has_factory = field.name, field.default_factory is not dataclasses.MISSING
        scope[f"_default_{name}"], scope[f"_make_{name}"] = field.default, field.default_factory
        is_optional = has_factory or field.default is not dataclasses.MISSING
        params.append(f"{name}=_default_{name}" if is_optional else name)
        lines.append(f"self.{name} = " + (f"_make_{name}() if {name} is _missing else {name}" if has_factory else name))
    exec(f"def __init__({', '.join(params)}): {'; '.join(lines)}", scope)
    constructor: Callable[..., None] = scope["__init__"]
    return constructor
