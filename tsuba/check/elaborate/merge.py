"""One value from the several that run-time control may give: the arms of `?:`, or a function's returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from itertools import count
from typing import TypeGuard, TypeVar

from tsuba.check.elaborate import (
    aggregates,
    coercion,
    copying,
    field_order,
    marks,
    memory,
    picks,
    presence,
    slots,
    unions,
)
from tsuba.check.elaborate.choices import build_choice
from tsuba.check.elaborate.context import Context, Reported
from tsuba.check.elaborate.conversions import (
    choice_hint,
    choice_type,
    constants_in,
    convert,
    numeric,
    traps_of,
)
from tsuba.check.elaborate.likeness import Likeness
from tsuba.check.elaborate.shapes import common_shape
from tsuba.check.elaborate.values import (
    NO_TRAPS,
    Aggregate,
    Array,
    Builtin,
    Choice,
    Class,
    Closure,
    KernelValue,
    Nothing,
    Number,
    Pointer,
    Site,
    Slot,
    Stored,
    Text,
    Typed,
    Union,
    Unknown,
    Value,
    constant_of,
    describe,
    is_numeric,
    is_scalar,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.tidy import collapse
from tsuba.ir.types import U32

_MOST_UNTYPED_OUTCOMES = 32

_Given = TypeVar("_Given")
_Made = TypeVar("_Made")
_Later = Callable[[], Value]
"""Makes the merged value, once control has merged."""


def branch(
    cx: Context, test: ir.Expr, then: Callable[[], Value], otherwise: Callable[[], Value], at: Position
) -> Value:
    """`test ? then() : otherwise()`. A constant test evaluates only its own side."""
    test, if_true, if_false = cx.narrowing.split(test)
    if isinstance(test, ir.Const):
        return then() if test.value else otherwise()
    began, narrowing = cx.now(), cx.narrowing
    with cx.inside([]) as first:
        narrowing.known = if_true
        one, after_first = cx.recover(then), narrowing.known
    with cx.inside([]) as second:
        narrowing.known = if_false
        other, after_second = cx.recover(otherwise), narrowing.known
    narrowing.meet([after_first, after_second])
    merge = Merge(cx, [first, second], began, at, test)
    result = merge.join([one, other], cx.site((at.span, "merge")))
    for var, values in merge.leaves if narrowing.has_unions else ():
        narrowing.define(var, make.select(test, values[0], values[1], at))
    selects = _as_selects(test, merge, at)
    if selects is not None:
        marks.keep_folded(cx, test, first, second)
        for (var, _), value in zip(merge.leaves, selects, strict=True):
            var.mutable = False
            cx.emit(ir.Let(at, var, value))
    else:
        merge.assign()
        cx.emit(ir.If(at, test, first, second))
    return result()


def for_each_alternative(cx: Context, value: Value, work: Callable[[Value], Value], at: Position) -> Value:
    """Does the work on whichever alternative the tag names. Any other value is its own one alternative."""
    union = unions.narrowed(cx, value)
    if not isinstance(union, Union):
        return work(union)
    (number, first), *others = union.options.items()
    rest = Union(union.tag, dict(others)) if len(others) > 1 else others[0][1]
    is_first = unions.is_among(cx, union, [number], at)
    return branch(cx, is_first, partial(work, first), partial(for_each_alternative, cx, rest, work, at), at)


def _as_selects(test: ir.Expr, merge: Merge, at: Position) -> list[ir.Expr] | None:
    """A select for each result, if the two arms need no `if`."""
    first, second = map(marks.code_of, merge.arms)
    if (first or second) and len(merge.leaves) != 1:
        return None
    selects = []
    for _, (if_true, if_false) in merge.leaves:
        then, otherwise = collapse(first, if_true), collapse(second, if_false)
        if then is None or otherwise is None:
            return None
        selects.append(make.select(test, then, otherwise, at))
    return selects


class Merge:
    """Joins the values of several `arms`. An object made before the time `began` outlives all of them."""

    def __init__(self, cx: Context, arms: list[ir.Body], began: int, at: Position, test: ir.Expr | None = None) -> None:
        self.cx, self.arms, self.began, self.at, self.test = cx, arms, began, at, test
        self.leaves: list[tuple[ir.Var, list[ir.Expr]]] = []
        """A variable for each scalar or pointer in the result, with its value in each arm."""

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
        if unions.are_unlike(values):
            return self._union(values, site)
        lookup = presence.of_choice(self.cx, values)
        if all(map(is_scalar, values)):
            result = self._scalars(values)
        elif any(isinstance(value, Pointer) for value in values) or all(map(self._outlives, values)):
            result = self._pointers(values)
        elif len(arrays := [value for value in values if self._can_be_picked(value, first)]) == len(values):
            which = self._leaf([make.const(number, U32, self.at) for number in range(len(values))])
            return lambda: presence.with_lookup(picks.choice_among(self.cx, arrays, which, self.at), lookup)
        elif all(isinstance(value, Aggregate) for value in values):
            later = self._aggregates([value for value in values if isinstance(value, Aggregate)], site)
            return lambda: presence.with_lookup(later(), lookup)
        else:
            raise self._refuse(values)
        return lambda: presence.with_lookup(result, lookup)

    def _union(self, values: Sequence[Value], site: Site) -> _Later:
        """Merges the values of each kind, from the arms that can give one."""
        cx, at = self.cx, self.at
        kinds: dict[int, dict[int, Value]] = {}
        for arm, value in enumerate(values):
            for number, option in unions.options_of(cx, value).items():
                kinds.setdefault(number, {})[arm] = option
        tag = self._leaf([unions.tag_of(cx, value, at) for value in values])
        assert isinstance(tag, ir.Read)
        cx.narrowing.add_tag(tag.var, kinds)
        unions.check_count(kinds, at)
        options = {
            number: _Partial(self, list(given)).join(list(given.values()), cx.inference.site(site, "kind", number))
            for number, given in kinds.items()
        }
        lookup = presence.of_choice(cx, values)
        return lambda: Union(tag, {number: later() for number, later in options.items()}, lookup)

    def _refuse(self, values: Sequence[Value]) -> CompileError:
        help = "choose between the results instead, or make the condition a compile-time one"
        help = "launch each in its own branch of an `if`" if isinstance(values[0], KernelValue) else help
        return CompileError("unsupported", f"{describe(values[0])} cannot be chosen at run time", self.at, help)

    def _is_same(self, first: Value, value: Value) -> bool:
        if isinstance(first, Aggregate | Closure):
            return Likeness(self.cx, self.began).holds(first, value)
        if isinstance(first, Class):
            return value is first and not (first.is_local and first.born > self.began)
        if isinstance(first, Nothing):
            return isinstance(value, Nothing) and value.word == first.word
        if isinstance(first, Text | Builtin):
            if type(value) is not type(first):
                return False
            return all(getattr(value, field.name) == getattr(first, field.name) for field in fields(first))
        return (
            constant_of(first) is not None
            and describe(value) == describe(first)
            and repr(constant_of(value)) == repr(constant_of(first))
        )

    def _outlives(self, value: Value) -> bool:
        """Whether it is an array in memory that outlives the choice, so that its address can be chosen."""
        if not isinstance(value, Stored) or (value.is_part and not memory.is_row(value.layout)):
            return False
        return value.space != "local" or (value.born < self.began and not value.is_storage)

    def _can_be_picked(self, value: Value, first: Value) -> TypeGuard[Array]:
        """Arrays of numbers that outlive the choice need no copy."""
        if not isinstance(value, Array) or value.born >= self.began or value.is_storage or not value.named:
            return False
        return len(value.slots) == aggregates.length_of(first) and self._holds_numbers(value)

    def _holds_numbers(self, value: Value) -> bool:
        if not isinstance(value, Array):
            return is_numeric(value)
        return all(self._holds_numbers(slots.sample(slot, self.at)) for slot in value.slots)

    def _in_arms(self, values: Sequence[_Given], work: Callable[[_Given], _Made]) -> list[_Made]:
        """Does the work for each value at the end of its own arm."""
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
        if choice := self._untyped(values):
            return choice
        hint = None
        if any(map(is_numeric, values)):
            hint = choice_hint([numeric(value, at) for value in values])
        to = choice_type(values, at)
        converted = self._in_arms(values, lambda value: convert(cx, value, to, at).expr)
        return Typed(self._leaf(converted), hint, traps_of(*values) if to.is_int else NO_TRAPS)

    def _untyped(self, values: Sequence[Value]) -> Choice | None:
        """A choice among untyped constants stays untyped, so that `flag ? 1 : 0` can become an f32 or a u32."""
        untyped = [value for value in values if isinstance(value, Number | Choice)]
        if len(untyped) < len(values):
            return None
        if len(untyped) == 1 and isinstance(untyped[0], Choice):
            return self._carried(untyped[0], {})
        pairs = zip(values, self.arms, strict=True)
        if self.test and all(isinstance(value, Number) or not marks.code_of(arm) for value, arm in pairs):
            return Choice(self.test, untyped[::-1])
        outcomes = [constant for value in untyped for constant in constants_in(value)]
        has_table = any(isinstance(value, Choice) and value.table_name for value in untyped)
        if has_table or len(outcomes) > _MOST_UNTYPED_OUTCOMES:
            return None
        # The arms say only which of the outcomes it is.
        numbers = count()

        def number(_: Value) -> ir.Const:
            return ir.Const(U32, self.at, next(numbers))

        def which(value: Value) -> ir.Expr:
            return build_choice(self.cx, value, U32, self.at, number) if isinstance(value, Choice) else number(value)

        return Choice(self._leaf(self._in_arms(values, which)), [*outcomes])

    def _carried(self, choice: Choice, selectors: dict[ir.Expr, ir.Expr]) -> Choice:
        """The same choice, whose selectors are brought out of the one arm that gives it."""
        if choice.selector not in selectors:
            selectors[choice.selector] = self._leaf([choice.selector])
        options = [
            self._carried(option, selectors) if isinstance(option, Choice) else option for option in choice.options
        ]
        return Choice(selectors[choice.selector], options, choice.table_name)

    def _pointers(self, values: Sequence[Value]) -> Value:
        result = coercion.merge_pointers(self.cx, values, self.at, self._leaf)
        if any(isinstance(value, Stored) and not self._outlives(value) for value in values):
            message = "this array does not outlive the branch that made it"
            raise CompileError("unsupported", message, self.at, "declare it first")
        return result

    def _aggregates(self, sources: list[Aggregate], site: Site) -> _Later:
        """A copy, part by part, of whichever is chosen."""
        cx, at = self.cx, self.at
        lengths = {aggregates.length_of(source) for source in sources}
        if len(lengths) > 1:
            raise CompileError("type-mismatch", "these arrays have different lengths", at, "give each the same length")
        if any(map(aggregates.is_reference, sources)):
            coercion.merge_pointers(cx, sources, at, self._leaf)  # For its errors.
        aggregates.need_one_class(sources, at, self.began)
        identity = cx.new_identity()
        arms = self._in_arms(sources, lambda source: copying.take_apart(cx, source, identity, at))
        field_order.note_mixed(cx, arms, at)
        columns = {key: self._column([parts[key] for parts in arms], cx.inference.site(site, key)) for key in arms[0]}

        def make_result() -> Value:
            model = min(sources, key=aggregates.is_view)  # It is a view only if all of them are.
            result = aggregates.like(cx, model, {key: later() for key, later in columns.items()}, identity)
            if isinstance(result, Array) and len({aggregates.element_shape(source) for source in sources}) > 1:
                result.element = None
            return aggregates.inherit_kind(result, *sources)

        return make_result

    def _column(self, parts: Sequence[copying.Part], site: Site) -> Callable[[], Slot]:
        later = self.join([part.value for part in parts], self.cx.inference.site(site, "merge"))
        shape = common_shape([part.shape for part in parts])
        return lambda: slots.new_slot(self.cx, later(), site, self.at, shape)


class _Partial(Merge):
    """Joins the values of some of the arms. The others set its variables to zero."""

    def __init__(self, whole: Merge, numbers: list[int]) -> None:
        test = whole.test if len(numbers) == len(whole.arms) else None
        super().__init__(whole.cx, [whole.arms[number] for number in numbers], whole.began, whole.at, test)
        self._whole, self._numbers = whole, numbers

    def _leaf(self, values: list[ir.Expr]) -> ir.Expr:
        given = dict(zip(self._numbers, values, strict=True))
        arms = range(len(self._whole.arms))
        return self._whole._leaf([given.get(arm) or unions.zero(values[0].type, self.at) for arm in arms])
