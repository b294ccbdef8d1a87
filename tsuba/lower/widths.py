"""Gives every exact integer a machine type, and replaces every check by a guard or by nothing.

Most uses need only a value's low bits, which wrapping arithmetic gives in any width. A use that observes the value,
such as a comparison, takes the narrowest type that its range fits. If none does, each step is guarded against overflow.

A variable gets its type from what its reads ask for. So the kernel is gone through twice: once to learn that, and once
to write the code.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from tsuba.diagnostics import Position
from tsuba.ir import fold, make, walk
from tsuba.ir import nodes as ir
from tsuba.ir.loops import counters
from tsuba.ir.operators import COMPARISONS, OPERATORS
from tsuba.ir.types import BOOL, I32, I64, I128, U32, U64, Array, Layout, Scalar, exact, innermost, word_of
from tsuba.ir.vectors import OP_PREFIX
from tsuba.lower.fitting import RING, Fitting, Subject
from tsuba.lower.safety import Safety
from tsuba.ranges.survey import Holder, array_of, definition_in, is_exact

_TRUE_VALUE = 65
"""In place of a number of bits: a read that needs all of a value that may not fit 64."""
_SPELLED = {"add": "sum", "sub": "difference", "neg": "difference", "mul": "product", "power": "power"}


class Widths:
    def __init__(self, kernel: ir.Kernel, fitting: Fitting, safety: Safety, *, is_checked: bool) -> None:
        """A checked run tests every `require` and every index itself."""
        self._kernel, self._fitting, self._safety, self._is_checked = kernel, fitting, safety, is_checked
        self._analysis = fitting.analysis
        self._definitions: dict[Holder, list[Subject]] = {}
        for stmt in walk.statements(kernel.body):
            if definition := definition_in(stmt):
                self._definitions.setdefault(definition[0], []).append(
                    stmt if isinstance(stmt, ir.Effect) else definition[1]
                )
        self._unrolled = {counter.var for counter in counters(kernel.body) if counter.loop.unroll}
        self._asked: dict[Holder, tuple[int, Scalar]] = {}
        """The most bits that any read needs, and the type that the first such read wants."""
        self._types: dict[Holder, tuple[Scalar, bool]] = {}
        """Each holder's type, and whether it is guarded against overflow."""
        self._pending: list[Holder] = []
        self._made: dict[ir.Var, ir.Var] = {}
        self._arrays: dict[ir.Allocation, ir.Allocation] = {}
        self.chosen: dict[ir.Expr | ir.Var, Scalar] = {}
        """The type that each exact expression and variable got."""

    def run(self) -> ir.Body:
        self._body(self._kernel.body)
        while self._pending:
            holder = self._pending.pop()
            self._types[holder] = self._type_for(holder)
            for value in self._definitions.get(holder, ()):
                self._stored(holder, value.args[0] if isinstance(value, ir.Effect) else value)
        self._fitting.is_recording = True
        for holder in self._types:
            self._type_for(holder)  # For its conditions.
        return self._body(self._kernel.body)

    @property
    def _is_writing(self) -> bool:
        return self._fitting.is_recording

    # Variables

    def _read(self, expr: ir.Read | ir.Load, bits: int, wanted: Scalar) -> ir.Expr:
        holder = expr.var if isinstance(expr, ir.Read) else array_of(expr.address)
        self._ask(holder, bits, wanted)
        of = self._types[holder][0] if self._is_writing else wanted
        if isinstance(expr, ir.Load):
            return ir.Load(of, expr.at, self._retyped(expr.address, of))
        return make.read(self._variable(expr.var) if self._is_writing else ir.Var("", of), expr.at)

    def _ask(self, holder: Holder, bits: int, wanted: Scalar) -> None:
        if bits > self._asked.get(holder, (0, wanted))[0]:
            assert not self._is_writing
            self._asked[holder] = bits, wanted
            self._pending.append(holder)

    def _type_for(self, holder: Holder) -> tuple[Scalar, bool]:
        (bits, wanted), values = self._asked[holder], self._definitions.get(holder, [])
        if bits == 32 or not values:
            return wanted if wanted is not I128 else I64, False
        found = self._fitting.holder(values, values[0].at, bits=32 if bits == 64 else 64)
        if found or bits == 64:
            return found or wanted, False
        of = self._fitting.checked_type(values)
        return I64 if of is I128 and isinstance(values[0], ir.Effect) else of, True

    def _stored(self, holder: Holder, value: ir.Expr) -> ir.Expr:
        of, is_guarded = self._types[holder]
        return self._guarded(value, of) if is_guarded else self._low(value, of, is_step=holder in self._steps(value))

    def _steps(self, value: ir.Expr) -> list[ir.Var]:
        """The variables that it adds something to."""
        is_sum = isinstance(value, ir.Op) and value.op in ("add", "sub")
        return [arg.var for arg in walk.operands(value) if isinstance(arg, ir.Read)] if is_sum else []

    def _variable(self, var: ir.Var) -> ir.Var:
        if var not in self._made:
            self._made[var] = ir.Var(var.name, self._types[var][0], var.mutable)
            self.chosen[var] = self._types[var][0]
        return self._made[var]

    def _array(self, array: ir.Allocation, of: Scalar) -> ir.Allocation:
        layout = _holding(array.layout, of)
        assert isinstance(layout, Array)
        made = replace(array, layout=layout, align=of.align)
        return self._arrays.setdefault(array, made) if self._is_writing else made

    def _retyped(self, address: ir.Expr, of: Scalar) -> ir.Expr:
        if isinstance(address, ir.AddressOf):
            return make.address_of(self._array(address.allocation, of), address.at)
        assert isinstance(address, ir.Element)
        return make.element(self._retyped(address.base, of), self._index(address.index)[0], address.at)

    # Statements

    def _body(self, body: ir.Body) -> ir.Body:
        return [made for stmt in body if (made := self._statement(stmt))]

    def _statement(self, stmt: ir.Stmt) -> ir.Stmt | None:
        match stmt:
            case ir.Let() | ir.Assign():
                var, value = stmt.var, stmt.value
                if not is_exact(var.type):
                    value = value and self._value(value)
                elif var in self._types and self._is_writing:
                    var, value = self._variable(var), value and self._stored(var, value)
                else:
                    return None
                return (
                    ir.Assign(stmt.at, var, value)
                    if value and isinstance(stmt, ir.Assign)
                    else ir.Let(stmt.at, var, value)
                )
            case ir.Declare() if is_exact(innermost(stmt.allocation.layout)):
                self._ask(stmt.allocation, 32, I32)
                return replace(
                    stmt, allocation=self._array(stmt.allocation, self._types.get(stmt.allocation, (I32,))[0])
                )
            case ir.Store() if is_exact(stmt.value.type):
                array = array_of(stmt.address)
                if not self._is_writing:
                    return ir.Store(stmt.at, self._retyped(stmt.address, I32), stmt.value)
                return ir.Store(
                    stmt.at, self._retyped(stmt.address, self._types[array][0]), self._stored(array, stmt.value)
                )
            case ir.Store():
                return ir.Store(stmt.at, self._value(stmt.address), self._value(stmt.value))
            case ir.Effect():
                return self._effect(stmt)
            case ir.If():
                return ir.If(stmt.at, self._value(stmt.test), self._body(stmt.then), self._body(stmt.otherwise))
            case ir.Loop():
                test = stmt.test and self._value(stmt.test)
                return replace(stmt, test=test, body=self._body(stmt.body), step=self._body(stmt.step))
            case ir.Block():
                return replace(stmt, body=self._body(stmt.body))
            case ir.Switch():
                value = self._in_64_bits(stmt.value)
                of = ir.scalar_of(value)
                cases = [
                    ir.Case(
                        tuple(key for key in case.values if of.min <= key <= of.max),
                        case.is_default,
                        self._body(case.body),
                    )
                    for case in stmt.cases
                ]
                return replace(stmt, value=value, cases=cases)
        return replace(stmt)

    def _effect(self, effect: ir.Effect) -> ir.Effect | None:
        if effect.op in ("require", "require.index"):
            return self._requirement(effect)
        if effect.results and is_exact((result := effect.results[0]).type):
            self._ask(result, 32, U32)
            others = [self._value(arg) for arg in effect.args[1:]]
            if not self._is_writing:
                return None
            return replace(
                effect, args=(self._stored(result, effect.args[0]), *others), results=(self._variable(result),)
            )
        return replace(
            effect, args=tuple(map(self._operand if effect.op.startswith(OP_PREFIX) else self._in_64_bits, effect.args))
        )

    def _requirement(self, effect: ir.Effect) -> ir.Effect | None:
        if self._is_writing and not self._is_checked:
            self._safety.record(effect)
        if not (self._is_checked or self._safety.needs_guard(effect)):
            return None
        operands = [self._value(effect.args[0])] if effect.op == "require" else [self._wide(arg) for arg in effect.args]
        if self._is_checked or not self._is_writing:
            return replace(effect, args=tuple(operands))
        return self._safety.guard_statement(effect, operands)

    # Expressions of a machine's type

    def _value(self, expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Read | ir.Const | ir.AddressOf):
            return expr
        if isinstance(expr, ir.Offset | ir.Element):
            return self._address(expr)
        if not isinstance(expr, ir.Op):
            return walk.with_operands(expr, [self._value(part) for part in walk.operands(expr)])
        if expr.op == "view.end":
            return self._value(expr.args[0])
        if expr.op.startswith("check."):
            return self._checked(expr) or self._value(expr.args[0])
        if not any(is_exact(arg.type) for arg in expr.args):
            args = [self._value(arg) for arg in expr.args]
            if expr.op == "select" and isinstance(args[1], ir.Const) and isinstance(args[2], ir.Const):
                if expr.type is U32 and args[1].value == args[2].value:  # It only carried checks.
                    return args[1]
            return walk.with_operands(expr, args)
        to = expr.type
        if expr.op in COMPARISONS:
            return self._comparison(expr)
        if expr.op != "convert":
            return walk.with_operands(expr, [self._operand(arg) for arg in expr.args])
        assert isinstance(to, Scalar)
        if not to.is_int:
            return make.convert(self._observed(expr.args, expr.at)[0], to, expr.at)
        return _as(self._low(expr.args[0], word_of(to) if to.is_narrow else to, is_step=_is_step(expr.args[0])), to)

    def _comparison(self, expr: ir.Op) -> ir.Expr:
        op, at = expr.op, expr.at
        if self._fitting.has_128_bits or self._fitting.holder(expr.args, at):
            return make.op(op, at, *self._observed(expr.args, at))
        # No one type holds both a u64 and a negative number, so each side gets its own.
        sides = [self._observed([arg], at)[0] for arg in expr.args]
        of = U64 if any(side.type is U64 for side in sides) else I64
        compared = make.op(op, at, *(_as(side, of) for side in sides))
        signed = next((side for side in sides if ir.scalar_of(side).signed), None)
        if of is I64 or signed is None:
            return compared
        holds_if_negative = fold.COMPARE[op](*(-1 if side is signed else 0 for side in sides))
        sign = make.op("lt" if holds_if_negative else "ge", at, signed, make.const(0, ir.scalar_of(signed), at))
        # `and` and `or` would skip a side's guards.
        tests = (make.convert(test, U32) for test in (sign, compared))
        return make.convert(make.op("bit_or" if holds_if_negative else "bit_and", at, *tests), BOOL)

    def _operand(self, expr: ir.Expr) -> ir.Expr:
        """For an operation of SIMD functions, which take their indices as i64."""
        return self._wide(expr) if is_exact(expr.type) else self._value(expr)

    def _wide(self, expr: ir.Expr) -> ir.Expr:
        return _as(self._in_64_bits(expr, is_index=True), I64)

    def _in_64_bits(self, expr: ir.Expr, *, is_index: bool = False) -> ir.Expr:
        """Its true value, in a type of 32 or 64 bits."""
        if not is_exact(expr.type):
            return self._value(expr)
        if of := self._fitting.holder([expr], expr.at):
            return self._low(expr, of, is_step=is_index)
        return self._guarded(expr, U64 if not is_index and self._fitting.checked_type([expr]) is U64 else I64)

    def _checked(self, check: ir.Op) -> ir.Expr | None:
        """Its guard, if it needs one."""
        if self._is_writing:
            self._safety.record(check)
        if not self._safety.needs_guard(check):
            return None
        first = check.args[0]
        is_index = check.op in ("check.index", "check.aligned")
        value = (
            self._in_64_bits(first, is_index=True)
            if is_index or not is_exact(first.type)
            else self._observed([first], check.at)[0]
        )
        return self._safety.guard(check, value, self._wide)

    # Addresses

    def _address(self, address: ir.Offset | ir.Element) -> ir.Expr:
        base, at = self._value(address.base), address.at
        index, *later = self._index(address.index, may_split=isinstance(address, ir.Offset))
        if isinstance(index, ir.Const) and not index.value and isinstance(address, ir.Offset):
            if isinstance(address.index, ir.Op) and self._only_carries_checks(address.index):
                return base
        return reduce(
            lambda start, more: ir.Offset(address.type, at, start, more),
            later,
            type(address)(address.type, at, base, index),
        )

    def _only_carries_checks(self, index: ir.Op) -> bool:
        return self._safety.check_of(index).has_own_offset if index.op.startswith("check.") else index.op == "select"

    def _index(self, index: ir.Expr, *, may_split: bool = False) -> list[ir.Expr]:
        """One index, or two to add one after the other."""
        while isinstance(index, ir.Op) and index.op.startswith("check."):
            if guard := self._checked(index):
                return [guard]
            index = index.args[0]
        if not is_exact(index.type) or self._is_checked:
            return [self._in_64_bits(index, is_index=True)]
        # An address has 64 bits, so no more of an index can matter.
        of = self._fitting.holder([index], index.at, bits=32) or I64
        return (of is U32 and may_split and self._split(index)) or [self._low(index, of, is_step=True, may_assume=True)]

    def _split(self, index: ir.Expr) -> list[ir.Expr] | None:
        """Moves the constant part of `p[base + 4]` into the address, where the hardware adds it for nothing."""
        terms = _terms(index, 1)
        fixed = [term for term in terms if self._is_fixed(term[1])]
        moving = [term for term in terms if term not in fixed]
        if not fixed or not moving or not self._analysis.reaches(index):
            return None
        parts = (self._analysis.value(value) * sign for sign, value in moving)
        if not self._fitting.values_fit(
            [(reduce(lambda a, b: a + b, parts), self._analysis.path(index))], U32, index.at
        ):
            return None
        of = U32 if all(sign > 0 and self._fitting.fit([value], U32, index.at) for sign, value in fixed) else I64
        if of is U32 and not self._fitting.values_fit(
            [
                (
                    sum((self._analysis.value(value) for _, value in fixed[1:]), self._analysis.value(fixed[0][1])),
                    self._analysis.path(index),
                )
            ],
            U32,
            index.at,
        ):
            of = I64
        return [self._sum(moving, U32), self._sum(fixed, of)]

    def _is_fixed(self, expr: ir.Expr) -> bool:
        """Whether it is a constant, once loops are unrolled."""
        if isinstance(expr, ir.Op):
            return expr.op in ("add", "mul", "shl", "convert") and all(map(self._is_fixed, expr.args))
        return isinstance(expr, ir.Const) or (isinstance(expr, ir.Read) and expr.var in self._unrolled)

    def _sum(self, terms: list[tuple[int, ir.Expr]], of: Scalar) -> ir.Expr:
        total: ir.Expr = make.const(0, of, terms[0][1].at)
        for sign, value in terms:
            total = make.op("add" if sign > 0 else "sub", value.at, total, self._low(value, of))
        return total

    # Exact expressions

    def _observed(self, values: Sequence[ir.Expr], at: Position) -> list[ir.Expr]:
        """Their true values, in one type."""
        if of := self._fitting.holder(values, at):
            return [self._low(value, of, may_assume=True) for value in values]
        of = self._fitting.checked_type(values)
        return [self._guarded(value, of) for value in values]

    def _low(self, expr: ir.Expr, to: Scalar, *, is_step: bool = False, may_assume: bool = False) -> ir.Expr:
        """Its low bits. In an index or a step, the C++ compiler gains from knowing which signed sums do not wrap."""
        if not is_exact(expr.type):
            return _as(self._value(expr), to)
        if isinstance(expr, ir.Const):
            return make.const(fold.wrap(int(expr.value), to), to, expr.at)
        if self._is_writing:
            self.chosen[expr] = to
        if isinstance(expr, ir.Read | ir.Load):
            return _as(self._read(expr, to.bits, to), to)
        assert isinstance(expr, ir.Op)
        op, args, at = expr.op, expr.args, expr.at
        if op == "convert" or (op.startswith("check.") and not self._safety.needs_guard(expr)):
            if op != "convert":
                self._checked(expr)
            return self._low(args[0], to, is_step=is_step, may_assume=may_assume)
        if to.bits == 64 and (op in RING or op == "select"):
            if narrow := self._fitting.holder([expr], at, may_assume=may_assume, bits=32):
                return _as(self._low(expr, narrow, is_step=is_step), to)
        if op in RING:
            return self._ring(expr, to, is_step)
        if op == "select":
            return make.select(self._value(args[0]), self._low(args[1], to), self._low(args[2], to), at)
        if op == "power":
            return ir.Op(to, at, op, (self._low(args[0], to), _as(self._in_64_bits(args[1]), U64)))
        return _as(self._whole(expr, to.bits), to)

    def _ring(self, expr: ir.Op, to: Scalar, is_step: bool) -> ir.Expr:
        result = make.op(expr.op, expr.at, *(self._low(arg, to, is_step=is_step, may_assume=True) for arg in expr.args))
        if is_step and to is I32 and isinstance(result, ir.Op) and result.op == expr.op:
            if self._fitting.fit([expr, *expr.args], I32, expr.at):
                return replace(result, exact=True)
        return result

    def _whole(self, expr: ir.Op, bits: int) -> ir.Expr:
        """An operation that observes its operands. At least this many bits of the result are right."""
        op, at = expr.op, expr.at
        if op.startswith("check."):
            return self._checked(expr) or self._observed(expr.args[:1], at)[0]
        if op == "shr":
            return self._shifted(expr)
        # The quotient or the magnitude of the least signed number needs one more bit.
        of = self._fitting.holder(expr.args, at)
        if of and of.signed and bits > of.bits and op not in ("rem", "Math.min", "Math.max", "Math.sign"):
            of = self._fitting.holder([*expr.args, expr], at)
        if of:
            args = [self._low(arg, of, may_assume=True) for arg in expr.args]
        else:
            of = self._fitting.checked_type(expr.args)
            args = [self._guarded(arg, of) for arg in expr.args]
        if not of.signed and op in ("floorDiv", "Math.abs"):
            return args[0] if op == "Math.abs" else make.op("div", at, *args)
        return make.op(op, at, *args) if op in OPERATORS else ir.Op(of, at, op, tuple(args))

    def _shifted(self, shift: ir.Op) -> ir.Expr:
        (value, count), at, word = shift.args, shift.at, word_of(ir.scalar_of(shift))
        by = self._value(count)
        if not self._analysis.reaches(value) or self._analysis.search.is_at_least_zero(
            self._analysis.value(value), self._analysis.path(value)
        ):
            return make.op("shr", at, self._low(value, word), by)
        (seen,) = self._observed([value], at)
        of = ir.scalar_of(seen)
        if not of.signed or of.bits == word.bits:
            return make.op("shr", at, _as(seen, of if of.signed else word), by)
        if of.bits < word.bits:
            return make.op("shr", at, _as(seen, I64), by)
        by = make.op("bit_and", at, by, make.const(word.bits - 1, U32, at))
        if word.bits == 32:
            low = _as(_as(seen, U32), I64)
            below = make.op("sub", at, low, make.const(1 << 32, I64, at))
            seen = make.select(make.op("lt", at, seen, make.const(0, of, at)), below, low, at)
        return make.op("shr", at, seen, by)

    def _guarded(self, expr: ir.Expr, to: Scalar) -> ir.Expr:
        """Its true value, which a guard keeps within this type. For u64, it and its steps are never negative."""
        at = expr.at
        if of := self._fitting.holder([expr], at):
            return self._within(self._low(expr, of), to, expr)
        if isinstance(expr, ir.Const):  # It overflows whenever it is reached.
            largest = make.const(min(to.max, U64.max), to, at)
            return self._fit("add", to, at, "constant", largest, largest)
        if self._is_writing:
            self.chosen[expr] = to
        if isinstance(expr, ir.Read | ir.Load):
            return self._within(self._read(expr, _TRUE_VALUE, to), to, expr)
        assert isinstance(expr, ir.Op)
        op, args = expr.op, expr.args
        if op == "convert":
            return self._guarded(args[0], to)
        if op == "select":
            return make.select(self._value(args[0]), self._guarded(args[1], to), self._guarded(args[2], to), at)
        if op == "power":
            return self._fit(op, to, at, op, self._guarded(args[0], to), _as(self._in_64_bits(args[1]), U64))
        if op in RING and to is I64 and exact(ir.scalar_of(expr)).source is U64 and self._fitting.has_128_bits:
            return self._within(self._guarded(expr, I128), to, expr)  # An operand may be past what an i64 holds.
        if op in RING:
            operands = [*[make.const(0, to, at)] * (op == "neg"), *(self._guarded(arg, to) for arg in args)]
            return self._fit("sub" if op == "neg" else op, to, at, _SPELLED[op], *operands)
        return self._within(self._whole(expr, _TRUE_VALUE), to, expr)

    def _within(self, value: ir.Expr, to: Scalar, source: ir.Expr) -> ir.Expr:
        if to is I64 and value.type in (U64, I128) and not self._fitting.fit([source], I64, source.at):
            return self._fit("signed", to, source.at, "value", value)
        return _as(value, to)

    def _fit(self, op: str, to: Scalar, at: Position, what: str, *operands: ir.Expr) -> ir.Expr:
        site = self._safety.record_overflow(at, what) if self._is_writing else ir.Const(U32, at, 0)
        return ir.Op(to, at, f"fit.{op}", (*operands, site))


def _as(value: ir.Expr, to: Scalar) -> ir.Expr:
    """Converts an integer, and drops a conversion before it that this one undoes."""
    if isinstance(value, ir.Op) and value.op == "convert" and ir.scalar_of(value.args[0]).is_int:
        if ir.scalar_of(value).bits >= to.bits:
            value = value.args[0]
    return make.convert(value, to)


def _is_step(value: ir.Expr) -> bool:
    """Whether it adds a constant to a variable, as a loop's step does."""
    match value:
        case ir.Op(op="add" | "sub", args=(ir.Op(op="convert", args=(ir.Read(var=var),)), ir.Const())):
            return var.mutable
    return False


def _terms(expr: ir.Expr, sign: int) -> list[tuple[int, ir.Expr]]:
    if isinstance(expr, ir.Op) and expr.op == "convert" and is_exact(expr.args[0].type):
        return _terms(expr.args[0], sign)
    if isinstance(expr, ir.Op) and expr.op in ("add", "sub"):
        return _terms(expr.args[0], sign) + _terms(expr.args[1], sign if expr.op == "add" else -sign)
    return [(sign, expr)]


def _holding(layout: Layout, element: Scalar) -> Layout:
    return Array(_holding(layout.element, element), layout.length) if isinstance(layout, Array) else element
