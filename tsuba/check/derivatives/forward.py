"""Rewrites an inlined function so that each float that depends on the argument carries its tangent."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from tsuba.check.derivatives.rules import RULES
from tsuba.check.derivatives.shadows import Shadows
from tsuba.check.derivatives.terms import ZERO, Code, Tangent, Term, choice, tangent_type
from tsuba.diagnostics import CompileError, Position, Report
from tsuba.ir import make, walk
from tsuba.ir import nodes as ir
from tsuba.ir.access import Origins
from tsuba.ir.types import BOOL, Pointer, Scalar

_HARMLESS = ("require", "require.index", "assert", "loadVec", "loadCached")


@dataclass(slots=True, eq=False)
class Differentiated(ir.Block):
    """Its first statement declares the argument. Its last assigns the function's value to a variable that is declared
    just before the block, and that must get the derivative instead."""


def differentiate(kernel: ir.Kernel, report: Report) -> None:
    """Replaces each such block by plain statements, inner ones first."""
    for body in reversed(walk.all_bodies(kernel.body)):
        for index in reversed(range(len(body))):
            if isinstance(block := body[index], Differentiated):
                try:
                    body[index - 1 : index + 1] = _Function(block, Origins(kernel)).derivative()
                except CompileError as error:
                    report.add(error.diagnostic)


def _refusal(message: str, at: Position, help: str) -> CompileError:
    return CompileError("derivative", message, at, help)


class _Carried(NamedTuple):
    """The variables that stand beside one that is assigned."""

    tangent: ir.Var
    live: ir.Var | None


class _Function:
    def __init__(self, block: Differentiated, origins: Origins) -> None:
        first, *self._statements, last = block.body
        assert isinstance(first, ir.Let) and isinstance(last, ir.Assign)
        self._argument, self._result = first, last
        self._shadows = Shadows(block.body, origins)
        self._changing: set[ir.Var] = set()
        """The assigned variables that may depend on the argument."""
        self._sometimes_fixed: set[ir.Var] = set()
        self._chosen: dict[tuple[ir.Expr, int], ir.Var] = {}
        """The variable for each use of a `select` that becomes an `if`. It is the same in every `_write`."""
        self._refuse_effects()

    def _refuse_effects(self) -> None:
        statements = list(walk.statements(self._statements))
        own = {var for stmt in statements for var in walk.declared(stmt)}
        for stmt in statements:
            if isinstance(stmt, ir.Assign) and stmt.var not in own:
                what = f"changes `{stmt.var.name}`, which lives" if stmt.var.name else "changes a variable that lives"
            elif isinstance(stmt, ir.Store) and not self._shadows.is_own(stmt.address):
                what = "writes to memory"
            elif isinstance(stmt, ir.Effect) and stmt.op not in _HARMLESS:
                message = f"only a pure function has a derivative, and this one calls `{stmt.op}`"
                raise _refusal(message, stmt.at, "call it outside the function, and pass in what it gives")
            else:
                continue
            message = f"only a pure function has a derivative, and this {what} outside it"
            raise _refusal(message, stmt.at, "return the value, and let the caller keep it")

    def derivative(self) -> ir.Body:
        """A loop may show only at its end that a variable depends on the argument, so this repeats until none does."""
        known = -1
        while known < (found := len(self._changing) + len(self._sometimes_fixed) + len(self._shadows.changing)):
            known, body = found, self._write()
        self._result.var.mutable = False
        _drop_unused(body)
        return body

    def _write(self) -> ir.Body:
        self._code = code = Code(self._argument.at)
        self._visits: Counter[ir.Expr] = Counter()
        self._carried: dict[ir.Var, _Carried] = {}
        self._values: dict[ir.Var, ir.Expr] = {}
        """What stands for each constant variable that has a tangent."""
        argument, result = self._argument, self._result
        self._tangents = {argument.var: Tangent(code.constant(1, tangent_type(_scalar(argument.var))))}
        code.body.append(replace(argument))
        self._body(self._statements)
        tangent = self._evaluate(result.value)[1].settled().value or code.constant(0, _scalar(result.var))
        return [*code.body, ir.Let(result.at, result.var, tangent.expr)]

    # Statements

    def _body(self, body: ir.Body) -> None:
        for stmt in body:
            self._code.at = stmt.at
            if isinstance(stmt, ir.Let | ir.Assign) and _is_float(stmt.var.type):
                self._set(stmt)
            elif isinstance(stmt, ir.Store) and _is_float(stmt.value.type):
                self._store(stmt)
            else:
                self._copy(stmt)

    def _copy(self, stmt: ir.Stmt) -> None:
        """A statement that computes no float of its own."""
        (made,) = walk.copy_body([stmt])
        walk.replace_expressions(made, self._plain)
        for inner in walk.bodies(made):
            with self._code.inside() as written:
                self._body(inner)
            inner[:] = written
        self._code.body += [*self._shadows.beside(made), made]

    def _set(self, stmt: ir.Let | ir.Assign) -> None:
        var, code = stmt.var, self._code
        if stmt.value is None:
            self._carry(stmt, None)
            code.body.append(replace(stmt))
            return
        if not self._depends(stmt.value):
            self._carry(stmt, ZERO)
            code.body.append(replace(stmt, value=self._plain(stmt.value)))
            return
        value, tangent = self._evaluate(stmt.value)
        if var.mutable:
            self._carry(stmt, tangent)
            code.body.append(replace(stmt, value=value.expr))
            return
        self._values[var], self._tangents[var] = value.expr, tangent
        for term, name in (value, var.name), (tangent.value, f"d_{var.name}"):
            if var.name and term and isinstance(term.expr, ir.Read) and term.expr.var in code.definitions:
                term.expr.var.name = term.expr.var.name or name

    def _carry(self, stmt: ir.Let | ir.Assign, tangent: Tangent | None) -> None:
        """Sets the variables beside the statement's own. With no tangent they are only declared."""
        var, code = stmt.var, self._code
        if not var.mutable:
            return
        if tangent and tangent.value:
            self._changing.add(var)
        if tangent and (tangent.live or not tangent.value):
            self._sometimes_fixed.add(var)
        if var not in self._changing:
            return
        values = self._as_values(tangent, _scalar(var)) if tangent else (None, None)
        for beside, value in zip(self._carried_by(var), values, strict=True):
            if beside and isinstance(stmt, ir.Let):
                code.body.append(ir.Let(stmt.at, beside, value))
            elif beside and value:
                code.body.append(ir.Assign(stmt.at, beside, value))

    def _carried_by(self, var: ir.Var) -> _Carried:
        if var not in self._carried:
            tangent = ir.Var(var.name and f"d_{var.name}", tangent_type(_scalar(var)), mutable=True)
            live = ir.Var(var.name and f"{var.name}_varies", BOOL, mutable=True)
            self._carried[var] = _Carried(tangent, live if var in self._sometimes_fixed else None)
        return self._carried[var]

    def _as_values(self, tangent: Tangent, of: Scalar) -> tuple[ir.Expr, ir.Expr]:
        """The tangent of a value of this type, and whether it is live."""
        value = tangent.settled().value or self._code.constant(0, tangent_type(of))
        return value.expr, (tangent.live or self._code.constant(tangent.value is not None, BOOL)).expr

    def _store(self, stmt: ir.Store) -> None:
        value, tangent = self._evaluate(stmt.value)
        address, code = self._plain(stmt.address), self._code
        if tangent.value:
            self._shadows.note_change(stmt.address)
        if self._shadows.is_changing(stmt.address):
            values = self._as_values(tangent, value.type)
            code.body += [ir.Store(stmt.at, *pair) for pair in zip(self._shadows.of(address), values, strict=True)]
        code.body.append(ir.Store(stmt.at, address, value.expr))

    # Expressions

    def _depends(self, expr: ir.Expr) -> bool:
        """Whether it may have a tangent."""
        if not _is_float(expr.type):
            return False
        if isinstance(expr, ir.Read):
            return expr.var in self._changing or self._tangents.get(expr.var, ZERO).value is not None
        if isinstance(expr, ir.Load):
            return self._shadows.is_changing(expr.address)
        return any(map(self._depends, walk.operands(expr)))

    def _plain(self, expr: ir.Expr) -> ir.Expr:
        """An expression whose tangent is not needed, such as a condition."""
        for part in walk.subexpressions(expr):
            if (
                isinstance(part, ir.Op)
                and part.op.startswith(("bitcast", "pack"))
                and any(map(self._depends, part.args))
            ):
                help = "compute with the float itself: `copysign`, `exp2` and `Math.log2` have derivatives"
                raise _refusal("the bits of a float have no derivative", part.at, help)
        return walk.rewrite(expr, lambda part: self._values.get(part.var, part) if isinstance(part, ir.Read) else part)

    def _evaluate(self, expr: ir.Expr) -> tuple[Term, Tangent]:
        code = self._code
        if not self._depends(expr):
            return code.term(self._plain(expr)), ZERO
        if isinstance(expr, ir.Read) and not expr.var.mutable:
            return code.term(self._plain(expr)), self._tangents[expr.var]
        if isinstance(expr, ir.Read):
            beside = (code.term(make.read(var, expr.at)) if var else None for var in self._carried_by(expr.var))
            return code.term(expr), Tangent(next(beside), next(beside))
        if isinstance(expr, ir.Load):
            address = self._plain(expr.address)
            tangent, live = (code.term(make.load(each, expr.at)) for each in self._shadows.of(address))
            return code.term(make.load(address, expr.at)), Tangent(tangent, live)
        assert isinstance(expr, ir.Op)
        if expr.op == "select":
            return self._select(expr)
        operands, tangents = zip(*map(self._evaluate, expr.args), strict=True)
        code.at = expr.at
        value = code.term(walk.with_operands(expr, [operand.expr for operand in operands]))
        if expr.op == "convert":
            return value, tangents[0].converted(value.type)
        if expr.op not in RULES:
            raise _refusal(f"`{expr.op}` has no derivative", expr.at, "write it with `Math` and the operators")
        return value, RULES[expr.op](value, *operands, *tangents)

    def _select(self, expr: ir.Op) -> tuple[Term, Tangent]:
        test, *arms = expr.args
        if any(map(_may_fault, arms)):
            chosen = self._chosen.setdefault((expr, self._visits[expr]), ir.Var("", expr.type, mutable=True))
            self._visits[expr] += 1
            then, otherwise = (ir.Assign(expr.at, chosen, arm) for arm in arms)
            self._body([ir.Let(expr.at, chosen, None), ir.If(expr.at, test, [then], [otherwise])])
            return self._evaluate(make.read(chosen, expr.at))
        holds = self._code.term(self._plain(test))
        (one, by_one), (other, by_other) = map(self._evaluate, arms)
        return holds.choose(one, other), choice(holds, by_one, by_other)


def _scalar(var: ir.Var) -> Scalar:
    assert isinstance(var.type, Scalar)
    return var.type


def _is_float(of: Scalar | Pointer) -> bool:
    return isinstance(of, Scalar) and of.is_float


def _may_fault(expr: ir.Expr) -> bool:
    """Whether it must not be computed where the source would not: it loads, or it may overflow or divide by zero."""
    return any(
        isinstance(part, ir.Load) or (isinstance(part, ir.Op) and isinstance(part.type, Scalar) and part.type.is_int)
        for part in walk.subexpressions(expr)
    )


def _drop_unused(body: ir.Body) -> None:
    """Removes the variables that neither the last statement nor a condition needs."""
    definitions = walk.definitions(body)
    others = (stmt for stmt in walk.statements(body) if stmt is body[-1] or not isinstance(stmt, ir.Let | ir.Assign))
    pending, needed = [expr for stmt in others for expr in walk.expressions(stmt)], set(walk.declared(body[-1]))
    while pending:
        for part in walk.subexpressions(pending.pop()):
            if isinstance(part, ir.Read) and part.var not in needed:
                needed.add(part.var)
                pending += definitions.get(part.var, ())
    for inner in walk.all_bodies(body):
        inner[:] = [stmt for stmt in inner if not isinstance(stmt, ir.Let | ir.Assign) or stmt.var in needed]
