"""Describes the value under the cursor: its type, whether threads share it, and what `safety.py` knows of it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

from tsuba.check.elaborate import values
from tsuba.check.elaborate.values import Slot, Value
from tsuba.check.observer import Observer, Sighting
from tsuba.diagnostics import Span
from tsuba.ir import nodes as ir
from tsuba.ir.types import Array, Layout, Scalar, Type
from tsuba.lsp.markdown import code, listed, short
from tsuba.lsp.safety import exactness, safety_of
from tsuba.parse import tree
from tsuba.scalars import number_text

_MOST_LEVELS = 3
_WITHOUT_HOVER = (
    values.Closure,
    values.Builtin,
    values.Namespace,
    values.TileOrBarrierArray,
    values.KernelValue,
    values.Unknown,
)

_UNIFORM = "**Uniform**: known at run time, and the same in every thread of a block."
_VARYING = "**Varies** between the threads of a block, as far as Tsuba can tell."
_MIXED = "**Varies** between the threads of a block in some of its uses, and is uniform or constant in others."
_PARTIAL = "Many kernels use this, and only the first were examined."
_PLANNED = "**On the host**: the routine works it out at each call, before any launch."
_RUN_TIME = "Known only at run time."


class Hover(NamedTuple):
    span: Span
    markdown: str


def hover(observer: Observer, line: int, column: int) -> Hover | None:
    """Describes the innermost value at that line and column, which count from 1.

    A name in a helper is seen once for each call, and the hover sums those sightings up.
    """
    found: dict[tuple[int, int], list[Sighting]] = {}
    spans = {node: _hover_span(node) for node in {sighting.node for sighting in observer.sightings}}
    around = {
        node: (end - start, start)
        for node, (source, start, end) in spans.items()
        if source.locate(start) <= (line, column) < source.locate(end)
    }
    for sighting in observer.sightings:
        if sighting.node in around and _has_hover(sighting):
            found.setdefault(around[sighting.node], []).append(sighting)
    if not found:
        return None
    here = found[min(found)]
    node = here[0].node
    types = dict.fromkeys("void" if _is_void(sighting) else _type(sighting.value, 0) for sighting in here)
    signature = f"{_label(node)}: {listed(types, ' | ')}"
    safety = safety_of(here)
    if not safety and all(map(_is_void, here)):
        return None
    verdict = [] if _is_void(here[0]) else [_verdict(here), *exactness(here)]
    paragraphs = [code(signature, block=True), *verdict, *safety, *[_PARTIAL] * observer.is_partial]
    return Hover(_hover_span(node), "\n\n".join(paragraphs))


def _hover_span(node: tree.Expr) -> Span:
    """The text to point at: the `b` of `a.b`, the `f` of `f(x)`, and the `+` of `a + b`."""
    if isinstance(node, tree.Binary):
        start = node.span.source.text.index(node.op, node.left.span.end)
        return node.span._replace(start=start, end=start + len(node.op))
    if isinstance(node, tree.Call) and isinstance(node.callee, tree.Name | tree.Member):
        return _hover_span(node.callee)
    if isinstance(node, tree.Member):
        return node.span._replace(start=node.span.end - len(node.name))
    return node.span


def _has_hover(sighting: Sighting) -> bool:
    value = sighting.value
    if isinstance(value, Slot):
        if value.var:
            return True
        value = value.value
    return not isinstance(value, _WITHOUT_HOVER)


def _is_void(sighting: Sighting) -> bool:
    value = sighting.value
    return isinstance(sighting.node, tree.Call) and not isinstance(value, Slot) and values.is_undefined(value)


def _label(node: tree.Expr) -> str:
    if isinstance(node, tree.Call):
        return f"{_label(node.callee)}({'…' if node.args else ''})"
    return short(" ".join(node.span.text.split()))


def _verdict(sightings: Sequence[Sighting]) -> str:
    constants = dict.fromkeys(_constant(sighting.value, 0) for sighting in sightings)
    if None not in constants:
        shown = listed(code(constant) for constant in constants if constant)
        return f"**Constant**: {shown}" if len(constants) == 1 else f"**Constant** in each use: {shown}"
    if all(sighting.is_planned for sighting in sightings):
        return _PLANNED
    sightings = [sighting for sighting in sightings if not sighting.is_planned]
    first = sightings[0].value
    first = first.value if isinstance(first, Slot) and not first.var else first
    if isinstance(first, values.Stored) and first.space != "local":
        return "A constant table." if first.space == "table" else f"It lies in {first.space} memory."
    verdicts = {_varies(sighting) for sighting in sightings}
    if True in verdicts:
        return _MIXED if False in verdicts else _VARYING
    return _RUN_TIME if None in verdicts else _UNIFORM


def _varies(sighting: Sighting) -> bool | None:
    """Whether the threads of a block may have different values. None if that is not known."""
    pending: list[Value | Slot] = [sighting.value]
    seen: set[Value | Slot] = set()
    verdict: bool | None = False
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        expr: ir.Expr | None = None
        match value:
            case Slot(var=ir.Var() as var):
                expr = ir.Read(var.type, sighting.at, var)
            case Slot():
                pending.append(value.value)
            case values.Typed() | values.Pointer():
                expr = value.expr
            case values.Stored():
                expr = ir.Load(value.address.type, value.address.at, value.address)
            case values.Choice():
                expr = value.selector
                pending += value.options
            case values.Union():
                expr = value.tag
                pending += value.options.values()
            case values.Variant():
                expr = ir.Read(value.tag.type, sighting.at, value.tag)
                pending += value.options.values()
            case values.Record() | values.Array():
                pending += _parts(value)
            case values.Shifted() | values.Unknown():
                verdict = None
        if expr and sighting.varies and sighting.varies(expr):
            return True
    return verdict if sighting.varies or _constant(sighting.value, 0) else None


def _parts(value: values.Record | values.Array) -> list[Slot]:
    return list(value.slots.values()) if isinstance(value, values.Record) else value.slots


def _type(value: Value | Slot, depth: int) -> str:
    match value:
        case Slot():
            return _type_name(value.var.type) if value.var else _type(value.value, depth)
        case values.Typed() | values.Pointer():
            return _type_name(value.expr.type)
        case values.Stored():
            return _type_name(value.layout)
        case values.Nothing():
            return value.word
        case values.Union() | values.Variant():
            kinds = [_alternative(option, depth) for option in value.options.values()]
            return " | ".join(dict.fromkeys(kinds))
        case values.Record(of_class=values.Class(name=name)) if name:
            return name
        case values.Record() | values.Array() if depth >= _MOST_LEVELS:
            return "…"
        case values.Record():
            fields = listed(f"{name}: {_type(slot, depth + 1)}" for name, slot in value.slots.items())
            return f"{'view ' * value.is_view}{{ {fields} }}"
        case values.Array():
            kinds = [_type(slot, depth + 1) for slot in value.slots]
            return f"{kinds[0]}[{len(kinds)}]" if len(set(kinds)) == 1 else f"[{listed(kinds)}]"
        case values.Unknown():
            return "unknown"
    return "number" if values.is_numeric(value) else values.describe(value).removeprefix("a ")


def _alternative(option: Value | Slot, depth: int) -> str:
    held = option.value if isinstance(option, Slot) else option
    return json.dumps(short(held.value), ensure_ascii=False) if isinstance(held, values.Text) else _type(option, depth)


def _type_name(of: Type | Layout) -> str:
    if isinstance(of, Array):
        return f"{_type_name(of.element)}[{of.length}]"
    return "integer" if isinstance(of, Scalar) and of.is_exact else str(of)


def _constant(value: Value | Slot, depth: int) -> str | None:
    """The value as text, or None if any part of it is known only at run time."""
    match value:
        case Slot():
            return None if value.var else _constant(value.value, depth)
        case values.Text():
            return json.dumps(short(value.value), ensure_ascii=False)
        case values.Nothing():
            return value.word
        case values.Closure() | values.Builtin() | values.KernelValue():
            return "…"
        case values.Record() | values.Array() if depth <= _MOST_LEVELS:
            parts = [_constant(slot, depth + 1) for slot in _parts(value)]
            if None in parts:
                return None
            if isinstance(value, values.Array):
                return f"[{listed(map(str, parts))}]"
            return f"{{ {listed(f'{name}: {part}' for name, part in zip(value.slots, parts, strict=True))} }}"
    known = values.constant_of(value)
    return None if known is None else number_text(known)
