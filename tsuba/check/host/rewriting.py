"""The changes that host code gets before it runs."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tsuba.check.host.buffers import MAKERS, Buffers
from tsuba.check.host.edits import Edit, apply_edits, replacing
from tsuba.check.host.elements import layout_of, type_to_pass
from tsuba.check.host.known import Known, has_spread, is_linear
from tsuba.diagnostics import CompileError
from tsuba.limits import deep_recursion
from tsuba.parse import tree
from tsuba.resolve import Module, Program

_COMMA_OR_COMMENT = re.compile(r",|//[^\n\u2028\u2029]*|/\*.*?\*/", re.DOTALL)


def rewrite(program: Program, module: Module, others: Sequence[Edit] = ()) -> str:
    """The text to run: erased element types are passed on, and an affine package's scoped buffers are freed."""
    with deep_recursion():
        edits = [*others, *_edits(Buffers(Known(program)), module)]
        edits += [replacing(line.span, "") for line in program.left_out if line.span.source is module.source]
    return apply_edits(module.source, edits) if edits else module.source.text


def _edits(buffers: Buffers, module: Module) -> Iterator[Edit]:
    known = buffers.known
    for node in tree.walk(module.syntax):
        match node:
            case tree.Call(args=[_, *_]) if (name := known.tsuba_name(node.callee)) in MAKERS:
                with suppress(CompileError):  # The check has reported it, and the runtime refuses it too.
                    yield from _pass_type(known, node, name)
            case tree.Call(type_args=[written], args=[]) if known.tsuba_name(node.callee) == "sizeOf":
                if layout := layout_of(known, written):
                    yield Edit(node.span.end - 1, node.span.end - 1, f"{{ type: {json.dumps(layout)} }}")
            case tree.TypeValue(form="arithmetic"):
                # esbuild cannot read `sharedArray<f32, 2 * N>`, and the host never runs it.
                yield replacing(node.span, "0")
            # The variables of a module, a `case` and a loop's head have no block of their own, and are not freed.
            case tree.Block() if not is_linear(known.program, module):
                for statement in node.body:
                    if isinstance(statement, tree.Variables) and statement.kind == "const":
                        yield from _free_at_end(buffers, statement)


def _pass_type(known: Known, call: tree.Call, name: str) -> Iterator[Edit]:
    if (layout := type_to_pass(known, call, name)) is None:
        return
    close = call.span.end - 1
    comma = "" if _comma(call.span.source.text, call.args[-1].span.end, close) else ","
    # The runtime takes the last `type` among all that follows the device.
    device = " undefined," if len(call.args) == 1 or has_spread(call.args) else ""
    yield Edit(close, close, f"{comma}{device} {{ type: {json.dumps(layout)} }}")


def _free_at_end(buffers: Buffers, statement: tree.Variables) -> Iterator[Edit]:
    """`using` takes the place of `const`. Where the declarators differ, the statement is split between them."""
    text = statement.span.source.text
    keyword, after = "const", statement.span.start + len("const")
    for position, declarator in enumerate(statement.declarators):
        binding = buffers.known.binding(declarator.target)
        value, start = declarator.value, declarator.span.start
        is_scoped = binding and value and buffers.is_new(value) and buffers.only_borrowed(binding)
        if (wanted := "using" if is_scoped else "const") != keyword:
            keyword = wanted
            if position == 0 and not text[after:start].strip(" \t"):
                yield Edit(statement.span.start, after, keyword)
            else:
                # The name must be on the line of its `using`.
                comma = _comma(text, after, start)
                yield Edit(comma, comma + 1, ";") if comma else Edit(statement.span.start, after, "")
                yield Edit(start, start, f"{keyword} ")
        after = declarator.span.end


def _comma(text: str, start: int, end: int) -> int | None:
    return next((found.start() for found in _COMMA_OR_COMMENT.finditer(text, start, end) if found[0] == ","), None)
