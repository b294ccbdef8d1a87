"""Turns the IR of a spec's `grid` and `expects`, which has no loops and no memory, into formulas of the launch plan.

A formula's integers are exact, so their types are dropped here. Each has a range instead, and a step whose result may
not fit a double gets a check.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tsuba.diagnostics import CompileError, Position
from tsuba.ir import nodes as ir
from tsuba.ir.operators import BITWISE, COMPARISONS, LOGICAL
from tsuba.ir.types import BOOL, F32, Pointer, Scalar, word_of
from tsuba.manifest import LARGEST_WHOLE, Formula

_MOST_STEPS, _DEEPEST = 4096, 48
HELP = "use arithmetic, comparisons, `?:`, `if`, `unroll`, `ceilDiv` and `Math.min` on scalars, shapes and strides"


class Term(NamedTuple):
    formula: Formula
    low: float = -math.inf
    high: float = math.inf
    steps: int = 1
    depth: int = 0


_Values = dict[ir.Var, Term]
ZERO, ONE = Term(0, 0, 0), Term(1, 1, 1)


class State(NamedTuple):
    values: _Values
    reached: Term
    """The condition under which this point is reached."""


def formulas_of(
    body: ir.Body, results: Sequence[ir.Expr], arguments: Sequence[ir.Var], multiprocessors: ir.Var
) -> list[Formula]:
    """The values of `results` after the body has run."""
    reader = Reader(arguments, multiprocessors)
    end = reader.run(body, State({}, ONE))
    assert end is not None
    terms = [reader.term(result, end.values) for result in results]
    for term, expr in zip(terms, results, strict=True):
        if term.steps > _MOST_STEPS or term.depth > _DEEPEST:
            message = (
                f"this is too long for a launch to work out: the limits are {_MOST_STEPS:,} steps, {_DEEPEST} deep"
            )
            raise CompileError("limit", message, expr.at, "compute it on the host, and pass it in")
    return [term.formula for term in terms]


def step(op: str, *operands: Term, low: float = -math.inf, high: float = math.inf) -> Term:
    steps, depth = sum(operand.steps for operand in operands), max(operand.depth for operand in operands)
    return Term([op, *(operand.formula for operand in operands)], low, high, 1 + steps, 1 + depth)


def _whole(term: Term) -> Term:
    low, high = max(term.low, -LARGEST_WHOLE), min(term.high, LARGEST_WHOLE)
    return term if (low, high) == (term.low, term.high) else step("floor", term, low=low, high=high)


def number(value: int) -> Term:
    return Term(value, value, value)


def is_so(op: str, *operands: Term) -> Term:
    return step(op, *operands, low=0, high=1)


def select(test: Term, then: Term, otherwise: Term) -> Term:
    if then is otherwise or test is ONE:
        return then
    return step("select", test, then, otherwise, low=min(then.low, otherwise.low), high=max(then.high, otherwise.high))


def both(left: Term, right: Term) -> Term:
    return right if left is ONE else is_so("and", left, right)


def integer(op: str, a: Term, b: Term) -> Term:
    """One of the plan's operations on two integers."""
    most = max(-a.low, a.high, -b.low, b.high)
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    low, high = {
        "add": (a.low + b.low, a.high + b.high),
        "sub": (a.low - b.high, a.high - b.low),
        "mul": (min(corners), max(corners)),
        "min": (min(a.low, b.low), min(a.high, b.high)),
        "max": (max(a.low, b.low), max(a.high, b.high)),
        "floor_div": (min(a.low, 0), max(a.high, 0)) if b.low >= 0 else (-most, most),
        "mod": (0, b.high),
    }.get(op, (0 if min(a.low, b.low) >= 0 else -2 * most, 2 * most))
    return _whole(step(op, a, b, low=low, high=high))


def _negated(a: Term) -> Term:
    return integer("sub", ZERO, a)


def _magnitude(a: Term) -> Term:
    return a if a.low >= 0 else integer("max", a, _negated(a))._replace(low=0)


def _remainder(a: Term, b: Term) -> Term:
    rest = integer("mod", _magnitude(a), _magnitude(b))
    return rest if a.low >= 0 else select(is_so("lt", a, ZERO), _negated(rest), rest)


def _floor(a: Term) -> Term:
    return step("floor", a, low=-LARGEST_WHOLE, high=LARGEST_WHOLE)


def _ceiling(a: Term) -> Term:
    return _negated(_floor(step("sub", ZERO, a)))


def _truncated(a: Term) -> Term:
    return select(is_so("lt", a, ZERO), _ceiling(a), _floor(a))


_ROUNDINGS = {"Math.floor": _floor, "Math.ceil": _ceiling, "Math.trunc": _truncated}


class Reader:
    def __init__(self, arguments: Sequence[ir.Var], multiprocessors: ir.Var) -> None:
        self._positions = {var: position for position, var in enumerate(arguments)}
        self._measurable = {
            position: var.type.element.size
            for var, position in self._positions.items()
            if isinstance(var.type, Pointer)
        }
        self._multiprocessors = multiprocessors
        self._jumps: list[tuple[ir.Label, State]] = []
        self.exits = 0
        """How many ways out of the whole body have been passed."""

    def refusal(self, what: str, at: Position) -> CompileError:
        return CompileError("unsupported", f"`grid` and `expects` run at the launch, and cannot use {what}", at, HELP)

    def run(self, body: ir.Body, state: State) -> State | None:
        """The state at the body's end, or None if it always jumps."""
        for stmt in body:
            if (after := self.after(stmt, state)) is None:
                return None
            state = after
        return state

    def after(self, stmt: ir.Stmt, state: State) -> State | None:
        values, reached = state
        jumps = len(self._jumps), self.exits
        if isinstance(stmt, ir.Let | ir.Assign):
            return state if stmt.value is None else State(values | {stmt.var: self.term(stmt.value, values)}, reached)
        if isinstance(stmt, ir.Break):
            self._jumps.append((stmt.label, state))
            return None
        if isinstance(stmt, ir.If):
            test = self.term(stmt.test, values)
            then = self.run(stmt.then, State(values, both(reached, test)))
            otherwise = self.run(stmt.otherwise, State(values, both(reached, is_so("not", test))))
            after = _merged(test, then, otherwise)
        elif isinstance(stmt, ir.Block):
            after = self.run(stmt.body, state)
            for label, left in reversed(self._jumps):
                after = _merged(left.reached, left, after) if label is stmt.label else after
            self._jumps = [jump for jump in self._jumps if jump[0] is not stmt.label]
        elif isinstance(stmt, ir.Effect):
            raise self.refusal("memory" if stmt.touches or "code" in stmt.options else f"`{stmt.op}`", stmt.at)
        else:
            raise self.refusal({ir.Loop: "a loop", ir.Switch: "`switch`"}.get(type(stmt), "memory"), stmt.at)
        return after._replace(reached=reached) if after and (len(self._jumps), self.exits) == jumps else after

    def term(self, expr: ir.Expr, values: _Values) -> Term:
        if isinstance(expr, ir.Const):
            return self._constant(expr)
        if isinstance(expr, ir.Read):
            return values.get(expr.var) or self._given(expr)
        if isinstance(expr, ir.Reinterpret):
            return self.term(expr.base, values)
        if not isinstance(expr, ir.Op):
            raise self.refusal("memory", expr.at)
        if expr.op == "length":
            return self._length(self.term(expr.args[0], values), expr)
        if isinstance(of := expr.args[0].type if expr.args else None, Scalar) and of.is_float and of.is_narrow:
            raise self.refusal(f"a value of type {of}", expr.at)
        if expr.op in BITWISE:
            operands = [number(_mask(arg)) if _mask(arg) < 0 else self.term(arg, values) for arg in expr.args]
        else:
            operands = [self.term(arg, values) for arg in expr.args]
        if expr.op in COMPARISONS | LOGICAL:
            return is_so(expr.op, *operands)
        if expr.op == "select":
            return select(*operands)
        if expr.op == "convert":
            return self._converted(operands[0], ir.scalar_of(expr.args[0]), ir.scalar_of(expr), expr.at)
        found = _on_floats(expr.op, operands) if ir.scalar_of(expr).is_float else _on_integers(expr, operands)
        if found is None:
            raise self.refusal(f"`{expr.op}`", expr.at)
        return found

    def _length(self, pointer: Term, expr: ir.Op) -> Term:
        match pointer.formula:
            case ["argument", position] if position in self._measurable:
                if self._measurable[position] == ir.pointer_of(expr.args[0]).element.size:
                    return Term(["length", position], 0, LARGEST_WHOLE)
        raise self.refusal("the length of any pointer but a parameter", expr.at)

    def _given(self, expr: ir.Read) -> Term:
        if expr.var is self._multiprocessors:
            return Term(["multiprocessors"], 1, 1 << 16)
        if expr.var not in self._positions:
            raise self.refusal("a variable that has no value", expr.at)
        term, of = Term(["argument", self._positions[expr.var]]), expr.type
        if not isinstance(of, Scalar):
            return term
        if not of.is_float:
            return _whole(term._replace(low=of.min, high=1 if of is BOOL else of.max))
        return step("fround" if of is F32 else "float", term)

    def _constant(self, expr: ir.Const) -> Term:
        value = expr.value
        if not isinstance(value, float):
            if abs(value) > LARGEST_WHOLE:
                raise self.refusal("an integer of more than 53 bits", expr.at)
            return number(int(value))
        if math.isnan(value):
            raise self.refusal("NaN", expr.at)
        if math.isinf(value):
            return Term(["infinity"]) if value > 0 else step("sub", ZERO, Term(["infinity"]))
        return Term(value)

    def _converted(self, term: Term, source: Scalar, to: Scalar, at: Position) -> Term:
        if to.is_narrow and not (source.is_int and to.is_int and to.min <= source.min and source.max <= to.max):
            raise self.refusal(f"a conversion to {to}", at)
        if to is BOOL:
            return is_so("or", is_so("lt", term, ZERO), is_so("gt", term, ZERO))
        if source is BOOL:
            term = select(term, ONE, ZERO)
        if to.is_float:
            return term if source.is_float else step("float", term)
        return _truncated(term) if source.is_float else term


def _merged(test: Term, then: State | None, otherwise: State | None) -> State | None:
    if then is None or otherwise is None:
        return then or otherwise
    chosen = {var: select(test, then.values.get(var, term), term) for var, term in otherwise.values.items()}
    return State(then.values | chosen, is_so("or", then.reached, otherwise.reached))


def _mask(expr: ir.Expr) -> int:
    """The negative value of a constant such as `~31`, and else 0. As a u32 it would clear a value's high bits."""
    of = ir.scalar_of(expr)
    if isinstance(expr, ir.Const) and not of.signed and of.max // 2 < expr.value < of.max:
        return int(expr.value) - of.max - 1
    return 0


def _on_floats(op: str, operands: list[Term]) -> Term | None:
    if op in ("add", "sub", "mul", "div"):
        return step(op, *operands)
    if op in ("Math.min", "Math.max"):
        return select(is_so("lt" if op == "Math.min" else "gt", *operands), *operands)
    if op == "fma":
        return step("add", step("mul", *operands[:2]), operands[2])
    if op in _ROUNDINGS:
        return step("float", _ROUNDINGS[op](*operands))
    if op in ("neg", "Math.abs"):
        negated = step("sub", ZERO, *operands)
        return negated if op == "neg" else select(is_so("lt", operands[0], ZERO), negated, operands[0])
    return None


def _on_integers(expr: ir.Op, operands: list[Term]) -> Term | None:
    if not operands:
        return None
    a, b = operands[0], operands[-1]
    match expr.op:
        case "add" | "sub" | "mul" | "bit_and" | "bit_or" | "bit_xor" | "Math.min" | "Math.max":
            return integer(expr.op.removeprefix("Math."), a, b)
        case "neg":
            return _negated(a)
        case "bit_not":
            return integer("sub", number(-1), a)
        case "Math.abs":
            return _magnitude(a)
        case "Math.clz32":
            return step("clz32", a, low=0, high=32)
        case "rem":
            return _remainder(a, b)
        case "div" if min(a.low, b.low) < 0:
            return integer("floor_div", integer("sub", a, _remainder(a, b)), b)
        case "div" | "floorDiv":
            return integer("floor_div", a, b)
        case "ceilDiv":
            return _negated(integer("floor_div", _negated(a), b))
        case "power" if a.formula == 2:
            return _whole(step("pow2", integer("min", b, number(63)), low=1, high=1 << 63))
        case "shl" | "shr":
            last = word_of(ir.scalar_of(expr)).bits - 1
            if isinstance(b.formula, int) and b.formula & last < LARGEST_WHOLE.bit_length():
                factor = number(1 << (b.formula & last))
            else:
                factor = _whole(step("pow2", step("bit_and", b, number(last)), low=1, high=1 << last))
            return integer("mul" if expr.op == "shl" else "floor_div", a, factor)
    return None
