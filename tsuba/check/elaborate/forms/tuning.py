"""`tuned`, which stands for the candidate that the lock file names."""

from __future__ import annotations

from tsuba.check.elaborate import aggregates, calls
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.conversions import integer
from tsuba.check.elaborate.forms.views import exactly
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.values import (
    UNDEFINED,
    Array,
    Number,
    Record,
    Text,
    Value,
    constant_of,
    describe,
    is_undefined,
)
from tsuba.check.result import Tunable
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, U32
from tsuba.workspace.tuning import canonical, entry_for, name_of, read_lock, values_for

_DEEPEST = 32
_EXACT = 2**53


def _tuned(call: Invocation) -> Value:
    call.takes(4 if len(call.args) > 2 else 2)
    cx, world, at = call.cx, call.cx.world, call.places[1]
    name, given = (cx.known(value, place) for value, place in zip(call.args[:2], call.places, strict=False))
    target = world.ask_for_target()
    if world.is_native or (target.backend == "cpu" and not target.sm):
        raise CompileError("tuning", "only kernels can be tuned", call.at, "give this a constant of its own")
    if not isinstance(name, Text) or not name.value:
        raise CompileError("tuning", "a choice needs a name", call.places[0], "give it a string that is not empty")
    values = aggregates.elements(cx, given, at) if isinstance(given, Array) else []
    if not values:
        raise CompileError("tuning", "`tuned` needs an array of candidates", at, 'write `tuned("name", [128, 256])`')
    texts = [canonical(_data(cx, value, at, 0)) for value in values]
    candidates = tuple(dict.fromkeys(texts))
    sizes, workspace = _sizes(call) if len(call.args) > 2 else [], world.program.workspace
    is_on_trial = bool(workspace and name.value in dict(workspace.trial))
    if name.value not in world.choices:
        lock = read_lock(workspace, world.program.inputs) if workspace else {}
        wanted = values_for(workspace, lock, target).get(name.value) if workspace else None
        chosen = wanted if wanted and wanted in candidates else candidates[0]
        entry = entry_for(lock, name.value, target)
        if entry and (name.value, name_of(target)) not in lock:
            entry = entry._replace(kernels={})  # They are the GPU's, whose IR may differ from the CPU's.
        ranges = tuple(
            part if part.value in candidates else part._replace(value=candidates[0])
            for part in (entry.ranges if entry and not is_on_trial else ())
            if len(part.up_to) == len(sizes) > 0
        )
        world.choices[name.value] = Tunable(candidates, chosen, entry, call.at, len(sizes), ranges)
    choice = world.choices[name.value]
    if (choice.candidates, choice.sizes) != (candidates, len(sizes)):
        other = "candidates" if choice.candidates != candidates else "sizes"
        message = f"another choice is named {name.value!r}, and has other {other}"
        raise CompileError("tuning", message, call.at, "give each its own name")
    if not sizes:
        return values[texts.index(choice.chosen)]
    if is_on_trial:
        call.emit(sizes, options={"name": name.value})
    _call_back(call, choice, sizes, {text: (values[texts.index(text)], texts.index(text)) for text in candidates})
    return UNDEFINED


def _sizes(call: Invocation) -> list[ir.Expr]:
    cx, at = call.cx, call.places[2]
    if cx.planning is None:
        raise CompileError("tuning", "only the body of a `routine` can choose by sizes", at, "leave the sizes out")
    cx.need_thread("`tuned` by sizes", at)
    by = call.options(2, "by").get("by")
    if not (sizes := aggregates.elements(cx, by, at) if isinstance(by, Array) else []):
        raise CompileError("tuning", "`by` needs an array of sizes", at, "write `{ by: [rows, columns] }`")
    return [cx.hold(integer(cx, size, at, "a size").expr) for size in sizes]


def _call_back(call: Invocation, choice: Tunable, sizes: list[ir.Expr], known: dict[str, tuple[Value, int]]) -> None:
    """Once for each candidate that is in use, under the condition that it is the one for the sizes."""
    cx, at = call.cx, call.at
    assert cx.planning is not None
    picked: ir.Expr = make.const(known[choice.chosen][1], U32, at)
    for part in reversed(choice.ranges):
        holds: ir.Expr = make.const(True, BOOL, at)
        for size, most in zip(sizes, part.up_to, strict=True):
            holds = holds if most is None else make.both(holds, exactly("le", size, most, at))
        picked = cx.hold(make.select(holds, make.const(known[part.value][1], U32, at), picked, at))
    before, used = len(cx.planning.launched), dict.fromkeys([*(part.value for part in choice.ranges), choice.chosen])
    for candidate, index in (known[value] for value in used):
        is_picked = exactly("eq", picked, index, at)
        if not isinstance(is_picked, ir.Const):
            with cx.inside([]) as body:
                calls.call(cx, call.args[3], [candidate, Number(index)], at)
            cx.emit(ir.If(at, is_picked, body, []))
        elif is_picked.value:
            calls.call(cx, call.args[3], [candidate, Number(index)], at)
    choice.launched.update(kernel.head.name for kernel in cx.planning.launched[before:])


def _data(cx: Context, value: Value, at: Position, depth: int) -> object:
    """A candidate as JSON data. Host code finds the winner by its value, so that must be the same there."""
    value = cx.known(value, at)
    if isinstance(value, Text):
        return value.value
    if isinstance(value, Record) and depth < _DEEPEST:
        fields = aggregates.fields(cx, value, at)
        return {key: _data(cx, part, at, depth + 1) for key, part in fields.items() if not is_undefined(part)}
    if isinstance(value, Array) and value.typed_array is None and depth < _DEEPEST:
        return [_data(cx, part, at, depth + 1) for part in aggregates.elements(cx, value, at)]
    known = constant_of(value)
    if known is not None and abs(known) < _EXACT:
        is_plain = value.form != "bigint" if isinstance(value, Number) else known == int(known)
        if is_plain:
            return known
    help = "candidates are constant numbers, booleans and strings, and arrays and objects of them"
    raise CompileError("tuning", f"a candidate cannot hold {describe(value)}", at, help)


FORMS: dict[str, Handler] = {"tuned": _tuned}
