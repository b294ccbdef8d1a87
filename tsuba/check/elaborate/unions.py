"""Values of unlike kinds, of which a run-time tag names one: `T | undefined`, `"a" | "b"`, or records that differ.

Each kind has one number throughout a kernel, so a tag passes unchanged from one union to another. An alternative that
the tag does not name still holds harmless values, mostly zeros, so it can be converted or copied with no branch.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import reduce
from typing import NamedTuple

from tsuba import limits
from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.values import (
    Array,
    Nothing,
    Pointer,
    Record,
    Stored,
    Text,
    Union,
    Value,
    boolean,
    describe,
    is_scalar,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make, types
from tsuba.ir import nodes as ir
from tsuba.ir.types import U32


class RecordKind(NamedTuple):
    keys: frozenset[str]
    words: frozenset[tuple[str, str]] = frozenset()
    """The fields that hold one constant string, such as `kind: "circle"`."""
    of_class: Hashable = None

    def without_words(self) -> RecordKind:
        return self._replace(words=frozenset())


def record_kind(record: Record) -> RecordKind:
    words = ((key, slot.value.value) for key, slot in record.slots.items() if isinstance(slot.value, Text))
    made = record.of_class
    of_class = (made.node, made.type_args) if made and made.is_local else made
    return RecordKind(frozenset(record.slots), frozenset(words), of_class)


def kind_of(value: Value) -> Hashable:
    """Values of one kind merge part by part, or not at all."""
    if is_scalar(value):
        return "scalar"
    if isinstance(value, Record):
        return record_kind(value)
    if isinstance(value, Stored) and isinstance(value.layout, types.Struct) and not value.layout.is_tuple:
        return RecordKind(frozenset(value.layout.members))
    if isinstance(value, Array | Stored | Pointer):
        return "array"
    if isinstance(value, Text):
        return "string", value.value
    return value.word if isinstance(value, Nothing) else "function"


def are_unlike(values: Collection[Value]) -> bool:
    """Whether a choice among them is a union. A pointer can be null by itself."""
    if any(isinstance(value, Union) for value in values):
        return True
    kinds = set(map(kind_of, values))
    return len(kinds) > 1 and not (kinds == {"array", "null"} and any(isinstance(value, Pointer) for value in values))


def options_of(cx: Context, value: Value) -> Mapping[int, Value]:
    return value.options if isinstance(value, Union) else {cx.inference.number_of(kind_of(value)): value}


def tag_of(cx: Context, value: Value, at: Position) -> ir.Expr:
    return value.tag if isinstance(value, Union) else make.const(cx.inference.number_of(kind_of(value)), U32, at)


def new_union(cx: Context, tag: ir.Expr, options: Mapping[int, Value], at: Position, name: Hashable = None) -> Value:
    """`tag` is a new variable, or an expression for one. For `name`, see `Narrowing.add_tag`."""
    check_count(options, at)
    if len(options) == 1:
        return next(iter(options.values()))
    tag = tag if isinstance(tag, ir.Read) else cx.hold(tag)
    assert isinstance(tag, ir.Read)
    cx.narrowing.add_tag(tag.var, options, name)
    return Union(tag, dict(options))


def or_nothing(cx: Context, is_there: ir.Expr, value: Value, nothing: Nothing, at: Position) -> Value:
    """`is_there ? value : nothing`, for a value that is harmless either way. Nothing is copied."""
    tag = make.select(is_there, tag_of(cx, value, at), tag_of(cx, nothing, at), at)
    return new_union(cx, tag, {**options_of(cx, value), **options_of(cx, nothing)}, at)


def check_count(options: Collection[int], at: Position) -> None:
    if len(options) > limits.MAX_ALTERNATIVES:
        message = f"this is one of more than {limits.MAX_ALTERNATIVES} strings or kinds of record"
        raise CompileError("limit", message, at, "use numbers, or an enum")


def changed(union: Union, change: Callable[[Value], Value]) -> Union:
    """With a change made to every alternative, whatever the tag."""
    options = {number: change(option) for number, option in union.options.items()}
    return union if options == union.options else Union(union.tag, options, union.lookup)


def narrowed(cx: Context, value: Value) -> Value:
    """Without the alternatives that the tests so far rule out."""
    if not isinstance(value, Union):
        return value
    return _among(value, cx.narrowing.possible(value.tag, value.options) or value.options)


def _among(union: Union, numbers: Collection[int]) -> Value:
    if len(numbers) == 1:
        return union.options[next(iter(numbers))]
    options = {number: union.options[number] for number in numbers}
    return union if len(options) == len(union.options) else Union(union.tag, options, union.lookup)


def is_among(cx: Context, union: Union, numbers: Collection[int], at: Position) -> ir.Expr:
    others = [number for number in union.options if number not in numbers]

    def compared(op: str, listed: Iterable[int]) -> Iterable[ir.Expr]:
        return (make.op(op, at, union.tag, make.const(number, U32, at)) for number in listed)

    if len(numbers) < len(others):
        test = reduce(make.either, compared("eq", numbers), boolean(False, at).expr)
    else:
        test = reduce(make.both, compared("ne", others), boolean(True, at).expr)
    match cx.readings.definition(union.tag.var) if isinstance(union.tag, ir.Read) else None:
        case ir.Op(op="select", args=(chooser, ir.Const(value=one), ir.Const(value=other))):
            if {one, other} == union.options.keys() and not isinstance(test, ir.Const):
                # The code asks what chose the tag, which the analysis of ranges can relate to the values.
                direct = cx.hold(chooser)
                assert isinstance(direct, ir.Read)
                cx.narrowing.define(direct.var, make.op("eq", at, union.tag, make.const(one, U32, at)))
                return direct if one in numbers else make.negation(direct)
    return test


def holds(cx: Context, union: Union, test: Callable[[Value], ir.Expr], at: Position) -> ir.Expr:
    """Whether the alternative that the tag names passes a test, which must have no effect."""
    tests = {number: test(option) for number, option in union.options.items()}
    certain = [number for number, found in tests.items() if isinstance(found, ir.Const) and found.value]
    doubtful = (
        make.both(is_among(cx, union, [number], at), found)
        for number, found in tests.items()
        if not isinstance(found, ir.Const)
    )
    return reduce(make.either, doubtful, is_among(cx, union, certain, at))


def require(cx: Context, value: Value, is_usable: Callable[[Value], bool], use: str, at: Position) -> Value:
    """Stops the kernel unless the value is a usable alternative. If none is, the caller's own error follows."""
    value = narrowed(cx, value)
    if not isinstance(value, Union):
        return value
    usable = [number for number, option in value.options.items() if is_usable(option)]
    if not usable:
        return next(iter(value.options.values()))
    test, if_true, _ = cx.narrowing.split(is_among(cx, value, usable, at))
    if not (isinstance(test, ir.Const) and test.value):
        others = dict.fromkeys(describe(option) for number, option in value.options.items() if number not in usable)
        options: dict[str, str | int] = {
            "code": "assertion",
            "message": f"this needs {use}, but finds {' or '.join(others)}",
        }
        cx.emit(ir.Effect(at, "assert" if cx.world.is_native else "require", (test,), options=options))
        cx.narrowing.known = if_true
    return _among(value, usable)


def present(cx: Context, value: Value, at: Position) -> Value:
    """The value, for a use that `undefined` and `null` do not have."""
    if not isinstance(value, Union):
        return value
    return require(cx, value, lambda option: not isinstance(option, Nothing), "a value", at)


def zero(of: types.Type, at: Position) -> ir.Expr:
    """What a variable holds where its alternative is not the one that is meant."""
    if not isinstance(of, types.Scalar):
        return ir.Const(of, at, 0)
    if not of.is_opaque:
        return make.const(0, of, at)
    if of not in types.PACKED.values():
        raise CompileError("unsupported", f"{of} cannot be part of a union", at, "keep a flag beside it")
    return ir.Op(of, at, "bitcast", (make.const(0, U32, at),))
