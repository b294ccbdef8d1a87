"""Refuses to read a variable that may have no value yet."""

from __future__ import annotations

from tsuba.diagnostics import Report
from tsuba.ir import nodes as ir
from tsuba.ir.flow import Forward
from tsuba.ir.walk import expressions, subexpressions


def check_initialisation(kernel: ir.Kernel, report: Report) -> None:
    _Unset(report).run(kernel.body, frozenset())


class _Unset(Forward[frozenset[ir.Var]]):
    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report

    def join(self, left: frozenset[ir.Var], right: frozenset[ir.Var]) -> frozenset[ir.Var]:
        return left | right

    def transfer(self, stmt: ir.Stmt, state: frozenset[ir.Var]) -> frozenset[ir.Var]:
        for expr in expressions(stmt) if state else ():
            for read in subexpressions(expr):
                if isinstance(read, ir.Read) and read.var in state:
                    message = f"`{read.var.name}` may be read before anything is assigned to it"
                    self.report.error("uninitialized", message, read.at, "give it a starting value")
        if isinstance(stmt, ir.Let) and stmt.value is None and stmt.var.name:
            return state | {stmt.var}
        return state - {stmt.var} if isinstance(stmt, ir.Assign) and stmt.var in state else state
