"""Makes the calls that lead to a kernel say where they are. A bundle's stack frames could not.

`f(x)` becomes `__tsubaCall((f), SITE)(x)`, and `a.f(x)` becomes `__tsubaCall((a), SITE, "f")(x)`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator

from tsuba.check.host.edits import Edit, replacing
from tsuba.check.sites import KernelSites, frame_span
from tsuba.diagnostics import Span
from tsuba.emit.plan import stack_range
from tsuba.parse import tree
from tsuba.resolve import Module
from tsuba.resolve.model import takes_kernel_body

_OPEN = "__tsubaCall(("
"""The same for every call, so it does not matter in which order those of `f(1)(2)` are put in."""
_CLOSERS = re.compile(r"(?:[\s)!]|//[^\n\u2028\u2029]*|/\*.*?\*/)*+", re.DOTALL)


def trace(sites: KernelSites, module: Module, origins: Collection[str]) -> tuple[list[str], list[Edit]]:
    """The places of the calls that are traced, and the edits. `origins` are the calls that the manifest names."""
    calls = [node for node in tree.walk(module.syntax) if isinstance(node, tree.Call)]
    places = {call: stack_range(frame_span(call)) for call in calls if call in sites.calls}
    if others := {place for place in origins if place.startswith(f"{module.source.name}:")} - {*places.values()}:
        places |= {call: place for call in calls if (place := stack_range(frame_span(call))) in others}
    places = {call: place for call, place in places.items() if _can_be_traced(call)}
    edits = [edit for call, place in places.items() for edit in _edits(call.callee, json.dumps(place))]
    for call in calls:
        if takes_kernel_body(sites.program.referent(call.callee)):
            # The host never runs it, and a bundle need not carry it.
            edits += [replacing(body.span, "undefined") for body in call.args[1:2] if isinstance(body, tree.Function)]
    return list(places.values()), edits


def keep_regions(module: Module) -> Iterator[Edit]:
    """`await x` becomes `await __tsubaKeep(x)`, since a browser cannot tell by itself which region goes on after it."""
    for node in tree.walk(module.syntax):
        if isinstance(node, tree.Unary) and node.op == "await":
            operand = node.span.start + len("await")
            yield from (Edit(operand, operand, " __tsubaKeep("), Edit(node.span.end, node.span.end, ")"))


def _can_be_traced(call: tree.Call) -> bool:
    """Not where that would cut an optional chain, or the callee is no ordinary value."""
    if isinstance(call.callee, tree.Member) and call.callee.name.startswith("#"):
        return False
    link: tree.Expr = call
    while isinstance(link, tree.Call | tree.Member | tree.Index):
        if link.optional:
            return False
        link = link.callee if isinstance(link, tree.Call) else link.object
    return not (isinstance(link, tree.Keyword) and link.word in ("super", "import"))


def _edits(callee: tree.Expr, place: str) -> Iterator[Edit]:
    source, start, end = callee.span
    yield Edit(start, start, _OPEN)
    if not isinstance(callee, tree.Member | tree.Index):
        yield Edit(end, end, f"), {place})")
        return
    closers = _CLOSERS.match(source.text, callee.object.span.end)
    assert closers is not None
    if isinstance(callee, tree.Member):
        yield replacing(Span(source, closers.end(), end), f"), {place}, {json.dumps(callee.name)})")
    else:
        yield Edit(closers.end(), closers.end() + 1, f"), {place}, (")
        yield Edit(end - 1, end, "))")
