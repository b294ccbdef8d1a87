"""The way in: a source's text to its syntax tree."""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING

from tsuba import limits
from tsuba.diagnostics import Report, Source, Span
from tsuba.parse import tree
from tsuba.parse.braces import unbalanced_regions
from tsuba.parse.cursor import Failure, PastLimit
from tsuba.parse.recovery import Recovery

if TYPE_CHECKING:
    from tsuba.parse.recycling import Recycler


def parse_module(source: Source, report: Report, recycler: Recycler | None = None) -> tree.Module:
    """Never raises. What cannot be read is reported, and is an `Unreadable` in the tree.

    Past a limit that is the whole module: its one statement is an `ExprStmt` of an `Unreadable`.
    """
    whole = Span(source, 0, len(source.text))
    # The tree has no cycles, and looking for them while it grows would take as long as parsing.
    collecting = gc.isenabled()
    gc.disable()
    try:
        _check_size(source.text)
        with limits.deep_recursion():
            parser = recycler.parser(source) if recycler else Recovery(source)
            body = parser.module_body()
            if parser.problems and (regions := unbalanced_regions(source)):
                parser = Recovery(source, regions)
                body = parser.module_body()
        report.extend(parser.problems)
    except PastLimit as past:
        problem = past.failure.diagnostic(source)
        report.add(problem)
        body = [tree.ExprStmt(whole, tree.Unreadable(whole, problem, []))]
    finally:
        if collecting:
            gc.enable()
    return tree.Module(whole, body)


def _check_size(text: str) -> None:
    if len(text) > limits.MAX_SOURCE_CHARACTERS:
        message = f"this file has more than {limits.MAX_SOURCE_CHARACTERS:,} characters"
        raise PastLimit(Failure(message, 0, 0, "split it up, and pass large tables to a kernel as buffers", "limit"))
