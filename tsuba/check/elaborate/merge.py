"""One value from the several that run-time control may give: the arms of `?:`, or a function's returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count

from tsuba.check.elaborate import aggregates, coercion, memory, slots
from tsuba.check.elaborate.aliasing import note
from tsuba.check.elaborate.choices import build_choice
from tsuba.check.elaborate.context import Context, Reported
from tsuba.check.elaborate.conversions import blend, common_type, constants_in, convert, is_float, numeric, traps_of
from tsuba.check.elaborate.values import (
    Aggregate,
    Array,
    Builtin,
    Choice,
    Closure,
    Nothing,
    Number,
    Numeric,
    Pointer,
    Record,
    Site,
    Slot,
    Stored,
    Text,
    Typed,
    Unknown,
    Value,
    constant_of,
    describe,
    is_numeric,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import fold, make
from tsuba.ir import nodes as ir
from tsuba.ir.tidy import collapse
from tsuba.ir.types import BOOL, I32, U32, Scalar

_MOST_UNTYPED_OUTCOMES = 32

_Later = Callable[[], Value]
"""Makes the merged value, once control has merged."""


def branch(
    cx: Context, test: ir.Expr, then: Callable[[], Value], otherwise: Callable[[], Value], at: Position
) -> Value:
    """`test ? then() : otherwise()`. A constant test evaluates only its own side."""
    if isinstance(test, ir.Const):
        return then() if test.value else otherwise()
    began = cx.now()
    with cx.inside([]) as first:
        one = cx.recover(then)
    with cx.inside([]) as second:
        other = cx.recover(otherwise)
    merge = Merge(cx, [first, second], began, at, test)
    result = merge.join([one, other], cx.site((at.span, "merge")))
    chosen = []
    for _, (a, b) in merge.leaves:
        if len(merge.leaves) == 1 or not (first or second):
            x, y = collapse(first, a), collapse(second, b)
            chosen += [make.select(test, x, y, at)] if x and y else []
    if len(chosen) == len(merge.leaves) and (chosen or not (first or second)):
        for (var, _), value in zip(merge.leaves, chosen, strict=True):
            var.mutable = False
            cx.emit(ir.Let(at, var, value))
    else:
        merge.assign()
        cx.emit(ir.If(at, test, first, second))
    return result()


def _narrow_type(values: Sequence[Value]) -> Scalar | None:
    """`inside ? halves[i] : 0` stays narrow, as that type holds the constant exactly."""
    sized = [value for value in values if not isinstance(value, Number)]
    to = sized[0].type if sized and isinstance(sized[0], Typed) else None
    if to is None or not to.is_narrow or any(getattr(each, "type", None) is not to for each in sized):
        return None
    constants = [value for value in values if isinstance(value, Number)]
    is_exact = all(fold.convert(each.value, to) == each.value and each.is_float <= to.is_float for each in constants)
    return to if is_exact else None


class Merge:
    def __init__(self, cx: Context, arms: list[ir.Body], began: int, at: Position, test: ir.Expr | None = None) -> None:
        self.cx, self.arms, self.began, self.at, self.test = cx, arms, began, at, test
        self.leaves: list[tuple[ir.Var, list[ir.Expr]]] = []

    def assign(self) -> None:
        """Declares the results here, and has each arm set them."""
        for var, values in self.leaves:
            self.cx.emit(ir.Let(self.at, var, None))
            for arm, value in zip(self.arms, values, strict=True):
                arm.append(ir.Assign(value.at, var, value))

    def join(self, values: Sequence[Value], site: Site) -> _Later:
        first = values[0]
        if any(isinstance(value, Unknown) for value in values):
            raise Reported
        if all(self._is_same(first, value) for value in values):
            return lambda: first
        if all(isinstance(value, Typed) or is_numeric(value) for value in values):
            result = self._scalars(values)
        elif any(isinstance(value, Pointer) for value in values) or all(map(self._outlives, values)):
            result = self._pointers(values)
        elif all(isinstance(value, Record) for value in values):
            return self._records([value for value in values if isinstance(value, Record)], site)
        elif all(isinstance(value, Array | Stored) for value in values):
            return self._arrays(values, site)
        else:
            raise self._refuse(values)
        return lambda: result

    def _refuse(self, values: Sequence[Value]) -> CompileError:
        kinds = list(dict.fromkeys(map(describe, values)))
        if all(isinstance(value, Text | Closure | Builtin) for value in values):
            help = "choose between the results instead, or make the condition a compile-time one"
            return CompileError("unsupported", f"{kinds[0]} cannot be chosen at run time", self.at, help)
        help = "every path must return a value" if "undefined" in kinds else "give every path the same type"
        return CompileError("type-mismatch", f"this is {' or '.join(kinds)} by run-time choice", self.at, help)

    def _is_same(self, first: Value, value: Value) -> bool:
        if isinstance(first, Aggregate | Closure):
            return value is first and first.born < self.began
        if isinstance(first, Nothing):
            return isinstance(value, Nothing) and value.word == first.word
        if isinstance(first, Text | Builtin):
            return type(value) is type(first) and all(
                getattr(value, key) == getattr(first, key) for key in first.__match_args__
            )
        return (
            constant_of(first) is not None
            and describe(value) == describe(first)
            and repr(constant_of(value)) == repr(constant_of(first))
        )

    def _outlives(self, value: Value) -> bool:
        """Whether it can be chosen by its address."""
        if isinstance(value, Stored):
            return value.space != "local" or (value.born < self.began and not value.is_storage)
        return False

    def _each(self, values: Sequence[Value], work: Callable[[Value], Value]) -> list[Value]:
        results = []
        for arm, value in zip(self.arms, values, strict=True):
            with self.cx.inside(arm):
                results.append(work(value))
        return results

    def _leaf(self, values: list[ir.Expr]) -> ir.Expr:
        var = ir.Var("", values[0].type, mutable=True)
        self.leaves.append((var, values))
        return make.read(var, self.at)

    def _scalars(self, values: Sequence[Value]) -> Value:
        cx, at = self.cx, self.at
        untyped = [value for value in values if isinstance(value, Number | Choice)]
        if len(untyped) == len(values):
            if self.test and all(
                isinstance(value, Number) or not arm for value, arm in zip(values, self.arms, strict=True)
            ):
                return Choice(self.test, untyped[::-1])
            outcomes = [each for value in untyped for each in constants_in(value)]
            if len(outcomes) <= _MOST_UNTYPED_OUTCOMES and not any(
                getattr(each, "table_name", None) for each in untyped
            ):
                return self._numbered(untyped, outcomes)
        kinds = {value.type if isinstance(value, Typed) else None for value in values}
        to, hint = kinds.pop() if len(kinds) == 1 else _narrow_type(values), None
        if to is None or not (to is BOOL or to.is_opaque):
            numbers = [numeric(value, at) for value in self._each(values, lambda each: self._signed(each, values))]
            cx.inference.met(numbers, "combined")
            to, hint, values = to or common_type(numbers, at), blend(numbers), numbers
        converted = self._each(values, lambda each: convert(cx, each, to, at))
        return Typed(self._leaf([each.expr for each in converted if isinstance(each, Typed)]), hint, traps_of(*values))

    def _signed(self, value: Value, among: Sequence[Value]) -> Value:
        """`found ? index : -1` keeps its sign beside an unsigned number."""
        beside = any(isinstance(each, Typed) and each.type.is_int and (each.type is U32 or each.hint) for each in among)
        if beside and isinstance(value, Number | Choice) and not is_float(value):
            if any(each.value < 0 and each.form != "bits" for each in constants_in(value)):
                return convert(self.cx, value, I32, self.at)
        return value

    def _numbered(self, values: Sequence[Numeric], outcomes: list[Number]) -> Choice:
        """Merges which constant it is, so that the constants themselves stay untyped."""
        numbers = count()

        def number(_: Value) -> ir.Const:
            return ir.Const(U32, self.at, next(numbers))

        def which(value: Value) -> Value:
            return Typed(
                build_choice(self.cx, value, U32, self.at, number) if isinstance(value, Choice) else number(value)
            )

        return Choice(
            self._leaf([each.expr for each in self._each(values, which) if isinstance(each, Typed)]), [*outcomes]
        )

    def _pointers(self, values: Sequence[Value]) -> Value:
        result = coercion.merge_pointers(self.cx, values, self.at, self._leaf)
        if any(isinstance(value, Stored) and not self._outlives(value) for value in values):
            raise CompileError(
                "unsupported", "this array does not outlive the branch that made it", self.at, "declare it first"
            )
        return result

    def _column(self, sources: Sequence[Slot], site: Site) -> Callable[[], Slot]:
        parts, taken = iter(sources), self.cx.inference.site(site, "taken")

        def take(_: Value) -> Value:
            # Each arm notes its own source: in a loop, another arm's may be left from an earlier round.
            source = next(parts)
            note(self.cx, "copied", taken, self.at, source.site)
            return slots.read(self.cx, source, self.at)

        values = self._each([slot.value for slot in sources], take)
        later = self.join(values, self.cx.inference.site(site, "merge"))
        shape = sources[0].shape if all(slot.shape == sources[0].shape for slot in sources) else None

        def make_slot() -> Slot:
            slot = slots.new_slot(self.cx, later(), site, self.at, shape)
            note(self.cx, "added", site, self.at, taken)
            slot.loaded |= any(source.loaded for source in sources)
            return slot

        return make_slot

    def _records(self, records: list[Record], site: Site) -> _Later:
        if any(each.slots.keys() != records[0].slots.keys() for each in records):
            raise CompileError(
                "type-mismatch", "these records have different fields", self.at, "give each the same fields"
            )
        columns = {
            name: self._column([each.slots[name] for each in records], self.cx.inference.site(site, name))
            for name in records[0].slots
        }
        return lambda: Record(
            {name: later() for name, later in columns.items()}, self.cx.now(), is_view=records[0].is_view
        )

    def _arrays(self, values: Sequence[Value], site: Site) -> _Later:
        cx, at = self.cx, self.at
        if any(map(aggregates.is_reference, values)):
            coercion.merge_pointers(cx, values, at, self._leaf)
        if len({aggregates.length_of(value) for value in values}) > 1:
            raise CompileError("type-mismatch", "these arrays have different lengths", at, "give each the same length")

        def as_slots(value: Value) -> Value:
            if isinstance(value, Array):
                return value
            source = value.site if isinstance(value, Stored) and value.site is not None else -1
            shape, items = memory.element_shape(cx, value), aggregates.elements(cx, value, at)
            return Array([Slot(each, cx.owner, shape=shape, site=source) for each in items], cx.owner)

        rows = [each.slots for each in self._each(values, as_slots) if isinstance(each, Array)]
        columns = [
            self._column(parts, cx.inference.site(site, key)) for key, parts in enumerate(zip(*rows, strict=True))
        ]

        def make_array() -> Value:
            result = aggregates.placed(cx, Array([later() for later in columns], cx.owner, site, cx.now()), at)
            for slot in (slot for row in rows for slot in row) if isinstance(result, Stored) else ():
                note(cx, "added", site, at, slot.site)
            return result

        return make_array
