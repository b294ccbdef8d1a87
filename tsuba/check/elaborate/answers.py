"""Remembers how calls ended that a kernel tried at compile time. A library of closures repeats most of its calls.

Such a call can change nothing that is older than the attempt. So if its function and its arguments are older, it ends
the same way each time, until the kernel turns one of their parts into a variable.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.values import Array, Closure, Nothing, Number, Record, Text, Typed, Value
from tsuba.ir import nodes as ir


def key_of(cx: Context, values: Sequence[Value]) -> Hashable:
    """Equal for values that no call can tell apart. None if the running attempt may still change one."""
    keys: list[Hashable] = []
    for value in values:
        if type(value) is Number:
            keys.append((repr(value.value), value.form, value.unbounded, value.is_literal))
        elif type(value) is Text and value.lookup is None:
            keys.append(value.value)
        elif type(value) is Record or type(value) is Array:
            if value.identity.owner is cx.owner:
                return None
            keys.append(value)
        elif type(value) is Typed and type(value.expr) is ir.Const and value.hint is None and value.lookup is None:
            keys.append((value.expr.type, repr(value.expr.value), value.traps))
        elif (type(value) is Closure and value.born < cx.began) or type(value) is Nothing:
            keys.append(value)
        else:
            return None
    return tuple(keys)
