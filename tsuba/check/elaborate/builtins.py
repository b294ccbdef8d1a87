"""Sends a call of an intrinsic or of a JavaScript function to its handler."""

from __future__ import annotations

from functools import cache

from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.values import Builtin, Value
from tsuba.diagnostics import CompileError, Position
from tsuba.diagnostics.suggest import nearest
from tsuba.intrinsics import INTRINSICS


@cache
def _handlers() -> dict[str, Handler]:
    # The handlers call back into the evaluator, which imports this file.
    from tsuba.check.elaborate.forms import (
        arrays,
        bits,
        copies,
        debugging,
        declared,
        library,
        matrices,
        numbers,
        packed,
        pipelines,
        pointers,
        spec,
        threads,
        tiles,
        tuning,
        vectors,
    )

    forms = numbers.FORMS | bits.FORMS | pointers.FORMS | threads.FORMS | debugging.FORMS | spec.FORMS
    forms |= tuning.FORMS
    forms |= tiles.FORMS | matrices.FORMS | packed.FORMS | copies.FORMS | pipelines.FORMS | declared.FORMS
    intrinsics = {name: forms[each.form] for name, each in INTRINSICS.items() if each.module}
    intrinsics |= vectors.FUNCTIONS
    return intrinsics | arrays.FUNCTIONS | library.FUNCTIONS | pointers.FUNCTIONS | declared.FUNCTIONS


def check_exists(cx: Context, callee: Builtin, at: Position) -> None:
    name = callee.name
    if name in _handlers():
        return
    if name == "Math.random":
        raise cx.refuse("`Math.random`", at, "hash the thread's index with a seed, or pass random numbers in")
    group, mark, member = name.rpartition("#" if "#" in name else ".")
    close = nearest(
        member, [each.removeprefix(group + mark) for each in _handlers() if group and each.startswith(group + mark)]
    )
    help = f"did you mean `{close}`?" if close else ""
    if group in ("Math", "fast") and member not in ("f16round", "sumPrecise"):
        raise CompileError("unknown-name", f"there is no `{name}`", at, help)
    raise cx.refuse(f"`{name.replace('#', '.prototype.')}`", at, help)


def invoke(call: Invocation) -> Value:
    return _handlers()[call.callee.name](call)
