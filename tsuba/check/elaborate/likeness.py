"""Tells whether one value can stand for another, so that a variable or a choice that holds either needs no code.

That keeps `t.rows` a compile-time value after `t = step(t)`, and lets `t` hold functions.
"""

from __future__ import annotations

from collections.abc import Iterator

from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.values import (
    Aggregate,
    Array,
    Builtin,
    Closure,
    Nothing,
    Number,
    Pointer,
    Record,
    Scope,
    Slot,
    Text,
    Typed,
    Value,
    Variant,
    constant_of,
    is_run_time,
    is_storage,
    lookup_of,
    slots_of,
)
from tsuba.ir import nodes as ir
from tsuba.parse import tree
from tsuba.resolve import Binding


class Likeness:
    def __init__(self, cx: Context, since: int | None = None) -> None:
        """With `since`, the first value must also outlive the run-time branches that began at that time."""
        self._cx, self._since = cx, since
        self._assumed: set[tuple[Value, Value]] = set()
        """The pairs that are being compared further out, as a function may refer to itself."""
        self.differing = ""
        """The name of a variable in which two functions were found to differ."""

    def holds(self, one: Value, other: Value) -> bool:
        if lookup_of(one) is not lookup_of(other) or type(one) is not type(other):
            return False
        if isinstance(one, Closure) and isinstance(other, Closure):
            return self._of_closures(one, other)
        if isinstance(one, Aggregate):
            return one is other and not is_storage(one) and (self._since is None or one.born < self._since)
        if self._since is not None and is_run_time(one):
            return False
        return one is other or self._of_plain_values(one, other)

    def _of_plain_values(self, one: Value, other: Value) -> bool:
        match one, other:
            case Number(), Number():
                return (repr(one.value), one.form, one.unbounded) == (repr(other.value), other.form, other.unbounded)
            case Typed(), Typed():
                return one.traps == other.traps and _is_same_expression(one.expr, other.expr)
            case Pointer(), Pointer():
                return _is_same_expression(one.expr, other.expr)
            case Text(), Text():
                return one.value == other.value
            case Nothing(), Nothing():
                return one.word == other.word
            case Builtin(), Builtin():
                return one.name == other.name and one.receiver is other.receiver
        return False

    def _of_closures(self, one: Closure, other: Closure) -> bool:
        """Two evaluations of one function's source are alike if all that they refer to is."""
        if one.function is not other.function or one.type_args != other.type_args:
            return False
        if (one.scope is other.scope and (self._since is None or one.born < self._since)) or self._assumes(one, other):
            return True
        for binding in _captured(self._cx, one.function):
            if not self._of_slots(_slot_in(one.scope, binding), _slot_in(other.scope, binding)):
                self.differing = binding.name.name
                return False
        for mine, theirs in zip(_scopes(one.scope), _scopes(other.scope), strict=False):
            if mine.types != theirs.types:
                return False
        if one.function.is_arrow and any(_is_this(node) for node in tree.walk(one.function)):
            mine_this, their_this = _this_in(one.scope), _this_in(other.scope)
            if mine_this and their_this and not self._of_contents(mine_this, their_this):
                self.differing = "this"
                return False
        return True

    def _assumes(self, one: Value, other: Value) -> bool:
        is_assumed = (one, other) in self._assumed
        self._assumed.add((one, other))
        return is_assumed

    def _of_slots(self, one: Slot | None, other: Slot | None) -> bool:
        if one is None or other is None or (one is other and self._since is None):
            return one is other
        if any(_may_change(slot) for slot in (one, other)):
            return False
        return self._of_contents(one.value, other.value)

    def _of_contents(self, one: Value, other: Value) -> bool:
        """Two objects that nothing writes are alike if their parts are. A write makes a part a variable."""
        if self.holds(one, other):
            return True
        if not isinstance(one, Record | Array) or type(one) is not type(other) or is_storage(one) or is_storage(other):
            return False
        assert isinstance(other, Record | Array)
        mine, theirs = slots_of(one), slots_of(other)
        if getattr(one, "of_class", None) is not getattr(other, "of_class", None):
            return False
        if list(mine) != list(theirs) or lookup_of(one) or lookup_of(other):
            return False
        return self._assumes(one, other) or all(map(self._of_slots, mine.values(), theirs.values()))


def is_equal_number(one: Value, other: Value) -> bool:
    """Whether both are constants with one value, whatever their types. 0 and -0 differ."""
    mine, theirs = constant_of(one), constant_of(other)
    if mine is None or theirs is None or isinstance(mine, bool) != isinstance(theirs, bool):
        return False
    return mine == theirs and (mine != 0 or repr(float(mine)) == repr(float(theirs)))


def _is_same_expression(one: ir.Expr, other: ir.Expr) -> bool:
    if isinstance(one, ir.Const) and isinstance(other, ir.Const):
        return one.type == other.type and repr(one.value) == repr(other.value)
    return one is other or (isinstance(one, ir.Read) and isinstance(other, ir.Read) and one.var is other.var)


def _may_change(slot: Slot) -> bool:
    return (
        slot.var is not None
        or isinstance(slot.value, Variant)
        or (slot.original is not None and _may_change(slot.original))
    )


def _captured(cx: Context, function: tree.Function) -> Iterator[Binding]:
    """The variables of the functions around it that it uses."""
    nodes = list(tree.walk(function))
    own = set(nodes)
    for node in nodes:
        name = node.root if isinstance(node, tree.TypeName) else node
        binding = cx.program.values.get(name) if isinstance(name, tree.Name) else None
        if isinstance(binding, Binding) and binding.function is not None and binding.function not in own:
            yield binding


def _scopes(scope: Scope | None) -> Iterator[Scope]:
    while scope:
        yield scope
        scope = scope.parent


def _slot_in(scope: Scope | None, binding: Binding) -> Slot | None:
    return next((around.slots[binding] for around in _scopes(scope) if binding in around.slots), None)


def _this_in(scope: Scope | None) -> Value | None:
    return next((around.this for around in _scopes(scope) if around.function and not around.function.is_arrow), None)


def _is_this(node: tree.Node) -> bool:
    return isinstance(node, tree.Keyword) and node.word == "this"
