"""Tells a kernel in which the tile library alone decides what each thread does, and so rules out races in a block."""

from __future__ import annotations

from itertools import takewhile

from tsuba.diagnostics import Position
from tsuba.intrinsics import INTRINSICS
from tsuba.ir import nodes as ir
from tsuba.ir import walk

_TILES = "@tsuba/tiles/"
_RUNS_THREADS_CODE = f"{_TILES}src/tracing.ts"


def is_all_tiles(kernel: ir.Kernel) -> bool:
    if not kernel.at.span.source.name.startswith(_TILES):
        return False
    statements = list(walk.statements(kernel.body))
    acts = [stmt.at for stmt in statements if _acts(stmt)]
    acts += [expr.at for expr in walk.all_expressions(kernel.body) if _varies(expr)]
    acts += [array.at for array in kernel.shared]
    return all(map(_is_the_librarys, acts)) and not any(_is_in_threads(stmt.at) for stmt in statements)


def _acts(stmt: ir.Stmt) -> bool:
    if isinstance(stmt, ir.Store):
        return ir.pointer_of(stmt.address).space != "local"
    return isinstance(stmt, ir.Effect) and INTRINSICS[stmt.op].effect != "debug"


def _varies(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Op) and expr.op in INTRINSICS and INTRINSICS[expr.op].varies


def _is_the_librarys(at: Position) -> bool:
    inside = takewhile(lambda span: span.source.is_shipped, (at.span, *at.callers()))
    return any(span.source.name.startswith(_TILES) for span in inside)


def _is_in_threads(at: Position) -> bool:
    """Whether the author's own code in a closure of `inThreads` leads there."""
    is_authors = False
    for span in (at.span, *at.callers()):
        if is_authors and span.source.name == _RUNS_THREADS_CODE:
            return True
        is_authors |= not span.source.is_shipped
    return False
