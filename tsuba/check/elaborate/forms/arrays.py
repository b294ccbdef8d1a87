"""The constructors and methods of fixed arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import cmp_to_key, partial

from tsuba import limits
from tsuba.check.elaborate import (
    aggregates,
    calls,
    coercion,
    copying,
    exploring,
    expressions,
    indexing,
    loops,
    members,
    presence,
    slots,
    unions,
)
from tsuba.check.elaborate.comparisons import compare
from tsuba.check.elaborate.context import NotConstant
from tsuba.check.elaborate.conversions import constant_integer, convert, truth
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.merge import branch
from tsuba.check.elaborate.values import (
    UNDEFINED,
    UNSET,
    Array,
    Builtin,
    Closure,
    Number,
    Record,
    Slot,
    Stored,
    Text,
    Typed,
    Union,
    Value,
    boolean,
    constant_of,
    describe,
    is_numeric,
    is_run_time,
    is_zero,
    lookup_of,
    typed_array_of,
)
from tsuba.diagnostics import CompileError
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import I32, SCALARS, Scalar
from tsuba.scalars import TYPED_ARRAYS

_LONGEST_UNROLLED_FILL = 64


def _length(call: Invocation, value: Value) -> int:
    length = constant_integer(value, call.places[0], "an array's length")
    if length < 0:
        raise CompileError("literal-range", f"an array cannot have {length} elements", call.places[0])
    return length


def _blank(call: Invocation, length: int) -> list[Value]:
    call.cx.spend(length, call.at)
    return [UNSET] * length


def _listed(call: Invocation) -> list[Value]:
    """The elements that `Array.from` makes."""
    call.takes(1, 2)
    cx, source = call.cx, call.args[0]

    def mapped(value: Value, index: int) -> Value:
        return calls.call(cx, call.args[1], [value, Number(index)], call.at) if call.has(1) else value

    if isinstance(source, Record):
        length = _length(call, aggregates.fields(cx, source, call.at).get("length", UNDEFINED))
        return [mapped(value, index) for index, value in enumerate(_blank(call, length))]
    if isinstance(source, Text):
        return [mapped(Text(character), index) for index, character in enumerate(source.value)]
    # The callback may write the elements that are still to come.
    cx.spend(length := aggregates.need_length(source, call.at), call.at)
    return [mapped(aggregates.element(cx, source, index, call.at), index) for index in range(length)]


def _typed(call: Invocation, values: list[Value], element: Scalar) -> Value:
    converted = [convert(call.cx, value, element, call.at, "store") for value in values]
    return aggregates.keep_kind(call.new_array(converted, element), element)


def _typed_array_functions(name: str, element: Scalar) -> dict[str, Handler]:
    def construct(call: Invocation) -> Value:
        call.takes(1)
        if not is_numeric(call.args[0]):
            return _typed(call, aggregates.elements(call.cx, call.args[0], call.places[0]), element)
        length = _length(call, call.args[0])
        if not length:
            return _typed(call, [], element)
        zeroed = aggregates.zeros(call.cx, types.Array(element, length), call.site(), call.at)
        return aggregates.keep_kind(zeroed, element)

    return {
        f"new {name}": construct,
        f"{name}.from": lambda call: _typed(call, _listed(call), element),
        f"{name}.of": lambda call: _typed(call, call.args, element),
    }


def _construct(call: Invocation) -> Value:
    is_length = len(call.args) == 1 and is_numeric(call.args[0])
    values = _blank(call, _length(call, call.args[0])) if is_length else call.args
    result = aggregates.new_array(call.cx, values, call.site(), call.at)
    result.element = call.type_args[0] if call.type_args and is_length else None
    return result


def _all(call: Invocation) -> list[Value]:
    return aggregates.elements(call.cx, call.receiver, call.at)


class _Visitor:
    """Calls the callback of `map`, `find` and their kin."""

    def __init__(self, call: Invocation) -> None:
        self._call = call
        self.length = aggregates.need_length(call.receiver, call.at)
        self.seen: dict[int, Value] = {}
        """Each element as the callback was given it. The callback may have overwritten it since."""
        call.cx.spend(self.length, call.at)

    def visit(self, index: int, *before: Value) -> Value:
        cx, at = self._call.cx, self._call.at
        array, callback = self._call.receiver, self._call.args[0]
        self.seen[index] = aggregates.element(cx, array, index, at)
        args = [*before, self.seen[index], Number(index)]
        takes_array = isinstance(callback, Closure) and len(callback.function.params) > len(args)
        if takes_array or isinstance(callback, Builtin):
            args.append(copying.settle(cx, array, at))
        return calls.call(cx, callback, args, at)


def _mapped(call: Invocation, *, flattens: bool = False) -> list[Value]:
    call.takes(1)
    visitor = _Visitor(call)
    is_searched = isinstance(callback := call.args[0], Closure) and exploring.is_searched(call.cx, callback.function)
    results: list[Value] = []
    for index in range(visitor.length):
        result = call.cx.deferring(partial(visitor.visit, index)) if is_searched else visitor.visit(index)
        results += _spread(call, result) if flattens else [result]
    return results


def _spread(call: Invocation, value: Value) -> list[Value]:
    """An array's elements, or anything else by itself."""
    if isinstance(value, Union) and any(aggregates.length_of(option) is not None for option in value.options.values()):
        raise CompileError("type-mismatch", f"this is {describe(value)}, so the result has no fixed length", call.at)
    return [value] if aggregates.length_of(value) is None else aggregates.elements(call.cx, value, call.at)


def _map(call: Invocation) -> Value:
    values, kind = _mapped(call), typed_array_of(call.receiver)
    return _typed(call, values, kind) if kind else call.new_array(values)


def _for_each(call: Invocation) -> Value:
    _mapped(call)
    return UNDEFINED


def _reduce(call: Invocation) -> Value:
    call.takes(1, 2)
    visitor = _Visitor(call)
    order = list(range(visitor.length))[:: -1 if call.name == "reduceRight" else 1]
    if len(call.args) == 1 and not order:
        raise CompileError("out-of-bounds", "an empty array has nothing to reduce", call.at, "give a starting value")
    total = call.args[1] if len(call.args) > 1 else aggregates.element(call.cx, call.receiver, order.pop(0), call.at)
    for index in order:
        total = visitor.visit(index, total)
    return total


def _search(
    call: Invocation, matches: Callable[[int], ir.Expr], found: Callable[[int], Value], otherwise: Value
) -> Value:
    """`found` of the first index that matches. As in JavaScript, later ones are not looked at."""
    length = aggregates.need_length(call.receiver, call.at)

    def search_from(start: int, depth: int) -> Value:
        for index in range(start, length):
            test = matches(index)
            if isinstance(test, ir.Const) and not test.value:
                continue
            if not isinstance(test, ir.Const) and depth > limits.MAX_UNROLLED_SEARCH:
                message = f"`{call.name}` unrolls at most {limits.MAX_UNROLLED_SEARCH} tests"
                raise CompileError("limit", message, call.at, "write a loop")
            return branch(call.cx, test, partial(found, index), partial(search_from, index + 1, depth + 1), call.at)
        return otherwise

    return search_from(0, 0)


def _test_elements(call: Invocation) -> Value:
    call.takes(1)
    cx, at, name = call.cx, call.at, call.name
    visitor = _Visitor(call)

    def matches(index: int) -> ir.Expr:
        if name not in ("includes", "indexOf"):
            holds = truth(cx, visitor.visit(index), at)
            return make.negation(holds) if name == "every" else holds
        item, wanted = aggregates.element(cx, call.receiver, index, at), call.args[0]
        both_nan = None
        if name == "includes" and all(map(_may_be_number, (item, wanted))):
            both_nan = make.both(*(compare(cx, "!==", side, side, at).expr for side in (item, wanted)))
        equal = compare(cx, "===", item, wanted, at).expr
        return make.either(equal, both_nan) if both_nan else equal

    if name == "find":
        return _search(call, matches, lambda index: visitor.seen[index], UNDEFINED)
    if name in ("indexOf", "findIndex"):
        result = _search(call, matches, Number, Number(-1))
        return result if isinstance(result, Number | Typed) else convert(cx, result, I32, at)
    return _search(call, matches, lambda _: boolean(name != "every", at), boolean(name == "every", at))


def _may_be_number(value: Value) -> bool:
    return any(map(is_numeric, value.options.values())) if isinstance(value, Union) else is_numeric(value)


def _range(call: Invocation, first: int) -> range:
    bounds = [call.constant(index, "a slice's bound") if call.has(index) else None for index in (first, first + 1)]
    return range(aggregates.need_length(call.receiver, call.at))[bounds[0] : bounds[1]]


def _fill(call: Invocation) -> Value:
    call.takes(1, 3)
    cx, at = call.cx, call.at
    array, value = call.receiver, call.args[0]
    indices = _range(call, 1)
    is_unset = isinstance(array, Array) and all(slot.value is UNSET for slot in array.slots)
    if is_unset and _is_temporary(call) and len(call.args) == 1:
        assert isinstance(array, Array)
        filler = coercion.coerce(cx, value, array.element, at) if array.element else value
        return _instead_of_receiver(call, call.new_array([filler] * len(indices), array.element))
    if isinstance(array, Stored):
        if array.is_blank and is_numeric(value) and is_zero(constant_of(value)):
            return array
        if _LONGEST_UNROLLED_FILL < len(indices) == aggregates.length_of(array):
            loops.count_over(cx, array, ir.Label("fill"), at, lambda place: members.put(cx, place, value, at, "store"))
            return array
    cx.spend(len(indices), at)
    for index in indices:
        _put(call, index, value)
    return array


def _is_temporary(call: Invocation) -> bool:
    """Whether nothing else can see the receiver change, so that a new array will do, and constants stay constants."""
    array = call.receiver
    if not isinstance(array, Array) or array.named or array.identity.owner is not call.cx.owner:
        return False
    is_view = any(slot.original for slot in array.slots)
    return not is_view and not array.identity.is_copied


def _instead_of_receiver(call: Invocation, result: Value) -> Value:
    """At compile time an array with no name may still be held, as after `rows.push([1, 2])`, so it changes in place."""
    array = call.receiver
    if not call.cx.static:
        return result
    assert isinstance(array, Array) and isinstance(result, Array)
    array.slots[:] = result.slots
    return array


def _put(call: Invocation, index: int, value: Value) -> None:
    value = unions.present(call.cx, value, call.at) if typed_array_of(call.receiver) else value
    place = indexing.locate(call.cx, call.receiver, Number(index), call.at, writing=True)
    members.put(call.cx, place, value, call.at, "store")


def _set(call: Invocation) -> Value:
    call.takes(1, 2)
    start = call.constant(1, "an offset") if call.has(1) else 0
    for index, value in enumerate(aggregates.elements(call.cx, call.args[0], call.places[0]), start):
        _put(call, index, value)
    return UNDEFINED


def _like_receiver(call: Invocation, values: list[Value]) -> Value:
    result = call.new_array(values, aggregates.element_shape(call.receiver))
    return aggregates.inherit_kind(result, call.receiver)


def _slice(call: Invocation) -> Value:
    call.takes(0, 2)
    values = [aggregates.element(call.cx, call.receiver, index, call.at) for index in _range(call, 0)]
    return _like_receiver(call, values)


def _flattened(call: Invocation, values: list[Value]) -> Value:
    return call.new_array([part for value in values for part in _spread(call, value)])


def _flat(call: Invocation) -> Value:
    call.takes(0)
    return _flattened(call, _all(call))


def _at(call: Invocation) -> Value:
    call.takes(1)
    if is_run_time(call.args[0]):
        raise NotConstant("not-constant", "the index of `at` must be known at compile time", call.at, "write `a[i]`")
    index = call.constant(0, "the index of `at`")
    if index < 0:
        index += aggregates.need_length(call.receiver, call.at)
    return members.get(call.cx, indexing.locate(call.cx, call.receiver, Number(index), call.at), call.at)


def _entries(call: Invocation) -> Value:
    pairs = [call.new_array([Number(index), value]) for index, value in enumerate(_all(call))]
    entries = aggregates.new_array(call.cx, pairs, call.site(), call.at)
    entries.entries_of = copying.settle(call.cx, call.receiver, call.at)
    return entries


def _known(call: Invocation, value: Value) -> float:
    known = constant_of(value)
    if known is None:
        help = "it changes the length or the order, so write a loop for run-time values"
        raise NotConstant("not-constant", f"`{call.name}` needs results that are known at compile time", call.at, help)
    return known


def _filter(call: Invocation) -> Value:
    call.takes(1)
    visitor = _Visitor(call)
    kept = []
    for index in range(visitor.length):
        if _known(call, Typed(truth(call.cx, visitor.visit(index), call.at))):
            kept.append(visitor.seen[index])
    return _like_receiver(call, kept)


def _reorder(call: Invocation) -> Value:
    call.takes(0, 1)
    values = _all(call)

    def order(left: Value, right: Value) -> int:
        if call.has(0):
            difference = _known(call, calls.call(call.cx, call.args[0], [left, right], call.at))
            return (difference > 0) - (difference < 0)
        if typed_array_of(call.receiver):
            return (_known(call, left) > _known(call, right)) - (_known(call, left) < _known(call, right))
        one, other = (expressions.text_of(call.cx, side, call.at) for side in (left, right))
        return (one > other) - (one < other)

    values = values[::-1] if call.name in ("reverse", "toReversed") else sorted(values, key=cmp_to_key(order))
    if call.name.startswith("to"):
        return _like_receiver(call, values)
    if _is_temporary(call):
        return _instead_of_receiver(call, _like_receiver(call, values))
    for index, value in enumerate(values):
        _put(call, index, value)
    return call.receiver


def _resize(call: Invocation) -> Value:
    cx, array = call.cx, call.receiver
    if not (cx.static and isinstance(array, Array) and array.identity.owner is cx.owner):
        help = "use `Array.from({ length }, f)` or `map`"
        raise cx.refuse(f"`{call.name}`, as an array's length is fixed", call.at, help)
    place = 0 if "shift" in call.name else len(array.slots)
    if call.name in ("pop", "shift"):
        return slots.read(cx, array.slots.pop(max(place - 1, 0)), call.at) if array.slots else UNDEFINED
    values = [coercion.coerce(cx, value, array.element, call.at) if array.element else value for value in call.args]
    array.slots[place:place] = [Slot(slots.kept(value), cx.owner, shape=array.element) for value in values]
    if len(array.slots) > limits.MAX_ARRAY_LENGTH:
        cx.spend(len(array.slots), call.at)
    return Number(len(array.slots))


def _join(call: Invocation) -> Value:
    between = call.text(0) if call.has(0) else ","
    texts = expressions.element_texts(call.cx, call.receiver, call.at)
    parts = [part for text in texts for part in (between, text)]
    return expressions.joined(call.cx, parts[1:], call.at)


def _is_array(call: Invocation) -> Value:
    if not call.args or aggregates.length_of(call.args[0]) is None:
        return boolean(False, call.at)
    lookup = lookup_of(call.args[0])
    if lookup and not presence.is_argument(call.cx, lookup):
        presence.note_test(call.cx, call.args[0])
    return boolean(True, call.at)


_METHODS: dict[str, Handler] = {
    "map": _map,
    "forEach": _for_each,
    "flatMap": lambda call: call.new_array(_mapped(call, flattens=True)),
    "flat": _flat,
    "concat": lambda call: _flattened(call, [call.receiver, *call.args]),
    "fill": _fill,
    "set": _set,
    "slice": _slice,
    "at": _at,
    "filter": _filter,
    "join": _join,
    "entries": _entries,
    "keys": lambda call: call.new_array([Number(index) for index in _range(call, 0)]),
    "values": lambda call: call.receiver,
    **dict.fromkeys(("reduce", "reduceRight"), _reduce),
    **dict.fromkeys(("some", "every", "find", "findIndex", "includes", "indexOf"), _test_elements),
    **dict.fromkeys(("reverse", "toReversed", "sort", "toSorted"), _reorder),
    **dict.fromkeys(("push", "pop", "shift", "unshift"), _resize),
}

FUNCTIONS: dict[str, Handler] = {
    "Array": _construct,
    "new Array": _construct,
    "Array.from": lambda call: call.new_array(_listed(call)),
    "Array.of": lambda call: call.new_array(call.args),
    "Array.isArray": _is_array,
    **{f"Array#{name}": handler for name, handler in _METHODS.items()},
}
for _name, _element in TYPED_ARRAYS.items():
    FUNCTIONS |= _typed_array_functions(_name, SCALARS[_element])
