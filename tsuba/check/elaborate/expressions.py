"""Expressions, in JavaScript's order of evaluation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tsuba.check.elaborate import (
    aggregates,
    annotated,
    arithmetic,
    bitwise,
    calls,
    chains,
    classes,
    coercion,
    comparisons,
    conformance,
    constants,
    copying,
    exploring,
    members,
    names,
    patterns,
    presence,
    typenames,
    unions,
)
from tsuba.check.elaborate.context import Context, Reported, refusing
from tsuba.check.elaborate.conversions import common_type, convert, number_in, saturated, to_number, truth
from tsuba.check.elaborate.invocation import Invocation, check_exists
from tsuba.check.elaborate.merge import branch, for_each_alternative
from tsuba.check.elaborate.values import (
    NULL,
    UNDEFINED,
    Array,
    Builtin,
    Class,
    Closure,
    Nothing,
    Number,
    Pointer,
    Record,
    Stored,
    Text,
    Typed,
    Union,
    Unknown,
    Value,
    boolean,
    constant_of,
    describe,
    is_numeric,
    is_register_tile,
    is_scalar,
    is_spelled_as_float,
    lookup_of,
)
from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, I32, U32, Scalar
from tsuba.parse import tree
from tsuba.scalars import number_text

_LOGICAL = ("&&", "||", "??")


def condition(cx: Context, node: tree.Expr) -> ir.Expr:
    """Only the truth of the value matters, so the sides of `&&` and `||` may differ in type."""
    at = cx.at(node)
    if not (isinstance(node, tree.Binary) and node.op in ("&&", "||")):
        value = cx.evaluate(node)
        annotated.check_called(cx, node, value, at)
        return truth(cx, value, at)
    left = condition(cx, node.left)

    def right() -> Value:
        return Typed(condition(cx, node.right))

    def decided() -> Value:
        return boolean(node.op == "||", at)

    then, otherwise = (right, decided) if node.op == "&&" else (decided, right)
    return truth(cx, branch(cx, left, then, otherwise, at), at)


def discard(cx: Context, node: tree.Expr) -> Value:
    """Evaluates for the effects alone, as in `ready && work()`."""
    if isinstance(node, tree.Conditional):
        test = condition(cx, node.test)
        return branch(cx, test, lambda: discard(cx, node.then), lambda: discard(cx, node.otherwise), cx.at(node))
    if isinstance(node, tree.Binary) and node.op in ("&&", "||"):
        test = condition(cx, node.left)
        test = test if node.op == "&&" else make.negation(test)
        return branch(cx, test, lambda: discard(cx, node.right), lambda: UNDEFINED, cx.at(node))
    value = cx.evaluate(node)
    if isinstance(node, tree.Call) and isinstance(node.callee, tree.Member) and is_register_tile(value):
        _refuse_unused_tile(cx, node.callee)
    return UNDEFINED


def _refuse_unused_tile(cx: Context, method: tree.Member) -> None:
    if method.name in ("add", "sub", "mul", "div", "map", "zip", "to", "padded", "slice", "transposed"):
        message = f"`{method.name}` makes a new tile and changes nothing, but its result is not used"
        help = "keep the result, as in `sums.set(sums.add(more))`"
        raise CompileError("tile", message, cx.at(method), help)


def text_of(cx: Context, value: Value, at: Position) -> str:
    if isinstance(value, Text | Nothing):
        return value.value if isinstance(value, Text) else value.word
    if isinstance(value, Array):
        return ",".join(element_texts(cx, value, at))
    known = constant_of(value)
    if known is None:
        help = "only a message of `console.log` or `assert` can hold run-time numbers"
        raise cx.refuse("a string made at run time", at, help)
    return number_text(known)


def element_texts(cx: Context, array: Value, at: Position) -> list[str]:
    """As `join` sees them: `null` and `undefined` are empty."""
    elements = aggregates.elements(cx, array, at)
    return ["" if isinstance(element, Nothing) else text_of(cx, element, at) for element in elements]


def joined(cx: Context, parts: list[str], at: Position) -> Text:
    if (length := sum(map(len, parts))) > 1024:
        cx.spend(length, at)
    return Text("".join(parts))


def _template(cx: Context, node: tree.Template) -> Value:
    if node.tag:
        raise cx.refuse("a tagged template", cx.at(node))
    values = [text_of(cx, cx.evaluate(part), cx.at(part)) for part in node.values]
    return joined(cx, [part for pair in zip(node.texts, [*values, ""], strict=True) for part in pair], cx.at(node))


def _number(cx: Context, node: tree.Number) -> Value:
    if isinstance(node.value, float):
        return Number(node.value, "float", is_literal=True)
    if node.is_bigint:
        return Number(constants.check_size(node.value, cx.at(node)), "bigint")
    return Number(node.value, is_literal=True) if node.value < 1 << 64 else constants.number(node.value)


def _keyword(cx: Context, node: tree.Keyword) -> Value:
    if node.word in ("true", "false"):
        return boolean(node.word == "true", cx.at(node))
    if node.word == "this":
        return copying.settle(cx, members.this(cx, node), cx.at(node))
    if node.word != "null":
        help = "read it in host code, and pass the value as a parameter" if node.word == "import.meta" else ""
        raise cx.refuse(f"`{node.word}`", cx.at(node), help)
    return NULL


def _name(cx: Context, node: tree.Name) -> Value:
    value = names.value_of(cx, node)
    return value if isinstance(value, Typed | Number) else copying.settle(cx, value, cx.at(node))


def _chain(cx: Context, node: tree.Member | tree.Index | tree.Call) -> Value:
    try:
        return _link(cx, node)
    except (chains.Ended, chains.Forked) as turn:
        parent = cx.program.parent(node)
        if isinstance(parent, tree.Member | tree.Index | tree.Call):
            if node is (parent.callee if isinstance(parent, tree.Call) else parent.object):
                raise
        return chains.after(cx, turn, partial(_link, cx, node), cx.at(node))


def _link(cx: Context, node: tree.Member | tree.Index | tree.Call) -> Value:
    value = calls.evaluate_call(cx, node) if isinstance(node, tree.Call) else members.reach(cx, node)
    if cx.observer and isinstance(node, tree.Call):
        cx.observer.see(cx, node, value)
    return value if isinstance(value, Typed) else copying.settle(cx, value, cx.at(node))


def _array(cx: Context, node: tree.ArrayLiteral) -> Value:
    values, _ = calls.arguments(cx, node.items, defer=node in cx.world.makes_kernels and cx.static)
    return aggregates.new_array(cx, values, cx.site(node), cx.at(node))


def _object(cx: Context, node: tree.ObjectLiteral) -> Value:
    return _rest_of_object(cx, node, 0, {}, set())


def _rest_of_object(
    cx: Context, node: tree.ObjectLiteral, start: int, values: dict[str, Value], written: set[str]
) -> Value:
    def spread(source: Value, at: Position) -> dict[str, Value]:
        # A spread of `false`, as in `...(flag && more)`, adds nothing.
        return (
            {} if isinstance(source, Nothing) or is_scalar(source) else aggregates.fields(cx, source, at, lazily=True)
        )

    def go_on(after: int, source: Value) -> Value:
        more = spread(source, cx.at(node.members[after]))
        return _rest_of_object(cx, node, after + 1, values | more, set(written))

    for index, member in enumerate(node.members[start:], start):
        if isinstance(member, tree.Spread):
            if isinstance(source := cx.evaluate(member.value), Union):
                return for_each_alternative(cx, source, partial(go_on, index), cx.at(member))
            values |= spread(source, cx.at(member))
        else:
            assert member.key is not None
            key = members.key_text(cx.evaluate(member.key), cx.at(member.key))
            if isinstance(member.key, tree.String) and member.kind == "value":
                if key in written:
                    raise CompileError("syntax", f"this object has `{key}` twice", cx.at(member.key), "remove one")
                written.add(key)
            values[key] = _property(cx, member)
    if not cx.static and any(isinstance(value, Unknown) and not value.reason for value in values.values()):
        raise Reported
    # JavaScript lists the keys that are indices first, in order.
    indices = sorted((key for key in values if key.isascii() and key.isdigit() and key == str(int(key))), key=int)
    record = aggregates.new_record(cx, dict.fromkeys(indices, UNDEFINED) | values, cx.site(node), cx.at(node))
    record.literal = node
    return record


def _property(cx: Context, member: tree.Property) -> Value:
    def value() -> Value:
        if member.kind in ("get", "set") or member.value is None:
            raise cx.refuse("a getter or a setter", cx.at(member), "use a method")
        return cx.evaluate(member.value)

    result = cx.deferring(value) if cx.static else cx.recover(value)
    if isinstance(result, Unknown) and result.reason:
        exploring.explore(cx, member, result)
    return result


def _new(cx: Context, node: tree.New) -> Value:
    callee = cx.evaluate(node.callee)
    if not isinstance(callee, Builtin):
        return classes.construct(cx, node, callee)
    callee = Builtin(f"new {callee.name}")
    check_exists(cx, callee, cx.at(node))
    type_args = [typenames.resolve(cx, written) for written in node.type_args]
    return Invocation(cx, callee, *calls.arguments(cx, node.args), cx.at(node), type_args, node).run()


def _class(cx: Context, node: tree.Class) -> Value:
    holder = cx.program.parent(node)
    name = node.name or (holder.target if isinstance(holder, tree.Declarator) else None)
    return classes.define(cx, node, name.name if isinstance(name, tree.Name) else "")


def _instantiation(cx: Context, node: tree.Instantiation) -> Value:
    value = cx.evaluate(node.value)
    if not isinstance(value, Closure):
        raise cx.refuse("type arguments with no call", cx.at(node))
    return replace(value, type_args=tuple(typenames.resolve(cx, written) for written in node.type_args))


def _unary(cx: Context, node: tree.Unary) -> Value:
    at = cx.at(node)
    if node.op == "!":
        return Typed(make.negation(condition(cx, node.operand)))
    if node.op in ("await", "delete"):
        raise cx.refuse(f"`{node.op}`", at)
    if node.op == "~" and isinstance(node.operand, tree.Unary) and node.operand.op == "~":
        return bitwise.to_word(cx, cx.evaluate(node.operand.operand), I32, at)
    value = cx.evaluate(node.operand)
    if node.op == "void":
        return UNDEFINED
    if node.op == "typeof":
        return _type_of(cx, node, value)
    if node.op == "+":
        return to_number(cx, value, at)
    return arithmetic.negate(cx, value, at) if node.op == "-" else bitwise.invert(cx, value, at)


def _type_of(cx: Context, node: tree.Unary, value: Value) -> Value:
    """A comparison decides for itself whether it tests a lookup. Any other use does."""
    if isinstance(value, Union):
        presence.note_test(cx, value)
        return for_each_alternative(cx, value, partial(_type_of, cx, node), cx.at(node))
    lookup, user = lookup_of(value), cx.program.parent(node)
    is_compared = getattr(user, "op", None) in comparisons.OPERATORS or isinstance(user, tree.Switch | tree.Declarator)
    if lookup and not is_compared and not presence.is_argument(cx, lookup):
        presence.note_test(cx, value)
    return Text(_type_name(value), lookup)


def _type_name(value: Value) -> str:
    if is_numeric(value):
        return "bigint" if isinstance(value, Number) and value.form == "bigint" else "number"
    if isinstance(value, Nothing) and value.word == "undefined":
        return "undefined"
    return {Typed: "boolean", Text: "string", Closure: "function", Builtin: "function", Class: "function"}.get(
        type(value), "object"
    )


def _binary(cx: Context, node: tree.Binary) -> Value:
    at = cx.at(node)
    if node.op == "??":
        return chains.follow(cx, partial(_coalesce, cx, node), at)
    left = cx.evaluate(node.left)
    if node.op in _LOGICAL:
        return _short_circuit(cx, node.op, left, lambda: cx.evaluate(node.right), at)
    if word := _word_asked_for(node.op, node.right):
        return bitwise.to_word(cx, left, word, at)
    right = cx.evaluate(node.right)
    if node.op in arithmetic.OPERATORS:
        result = _operate(cx, node.op, left, right, at, (_is_product(node.left), _is_product(node.right)))
        if cx.observer:
            cx.observer.see(cx, node, result)
        return result
    if node.op in comparisons.OPERATORS:
        if isinstance(left, Text | Union) or isinstance(right, Union):
            annotated.check_comparison(cx, node.left, node.right)
            annotated.check_comparison(cx, node.right, node.left)
        return comparisons.compare(cx, node.op, left, right, at)
    if node.op == "in":
        return Typed(_has_member(cx, left, unions.present(cx, right, at), at))
    if node.op == "instanceof":
        return Typed(classes.is_instance(cx, left, classes.need_class(cx, right, cx.at(node.right)), at))
    if node.op != ",":
        raise cx.refuse(f"`{node.op}`", at)
    return right


def _has_member(cx: Context, key: Value, record: Value, at: Position) -> ir.Expr:
    if isinstance(record, Union):
        return unions.holds(cx, record, lambda option: _has_member(cx, key, option, at), at)
    if isinstance(key, Union):
        return unions.holds(cx, key, lambda option: _has_member(cx, option, record, at), at)
    if not isinstance(record, Record):
        raise cx.refuse("`in` with anything but a record", at)
    return boolean(aggregates.has_member(record, members.key_text(key, at)), at).expr


def _word_asked_for(op: str, right: tree.Expr) -> Scalar | None:
    """The type of `x | 0` or `x >>> 0`. Only the literal counts, or `unroll` could change a type in `x | i`."""
    is_zero = isinstance(right, tree.Number) and right.value == 0 and not right.is_bigint
    return {"|": I32, ">>>": U32}.get(op) if is_zero else None


def _is_product(node: tree.Expr) -> bool:
    return isinstance(node, tree.Binary) and node.op == "*"


def _operate(cx: Context, op: str, left: Value, right: Value, at: Position, products: tuple[bool, bool]) -> Value:
    if op == "+" and (isinstance(left, Text) or isinstance(right, Text)):
        return joined(cx, [text_of(cx, left, at), text_of(cx, right, at)], at)
    return arithmetic.calculate(cx, arithmetic.OPERATORS[op], left, right, at, products)


def _short_circuit(cx: Context, op: str, left: Value, right: Callable[[], Value], at: Position) -> Value:
    if op == "??":
        return patterns.or_else(cx, left, presence.NULLISH, right, at)
    test = truth(cx, left, at)
    if isinstance(test, ir.Const) and test.value == (op == "&&") and isinstance(left, Typed) and is_numeric(left):
        # The result has the type that it would have at run time, where the other side might be chosen.
        value = right()
        if isinstance(value, Number) and not value.is_float and constants.fits(value, left.type):
            return convert(cx, value, common_type([left, value], at), at)
        return value

    def decided() -> Value:
        kept = unions.narrowed(cx, left)
        return boolean(op == "||", at) if isinstance(kept, Typed) and kept.type is BOOL else kept

    return branch(cx, test, right, decided, at) if op == "&&" else branch(cx, test, decided, right, at)


def _coalesce(cx: Context, node: tree.Binary) -> Value:
    at, source = cx.at(node), node.left

    def fallback() -> Value:
        return cx.evaluate(node.right)

    if not isinstance(source, tree.Index):
        return _short_circuit(cx, "??", cx.evaluate(source), fallback, at)
    try:
        whole = members.reach(cx, source.object)
    except chains.Ended:
        return fallback()
    if source.optional:
        presence.note_test(cx, whole)
    whole = unions.narrowed(cx, whole) if source.optional else unions.present(cx, whole, at)
    if isinstance(whole, Union):
        raise chains.Forked(source.object, whole)
    if isinstance(whole, Nothing) and source.optional:
        return fallback()

    def element() -> Value:
        key = members.key_in(cx, whole, source)
        known = None if isinstance(key, str) else constant_of(key)
        length = aggregates.length_of(whole)
        if length is not None and known is not None and not 0 <= known < length:
            return fallback()
        found = copying.settle(cx, members.read_key(cx, whole, key, source), at)
        # In `p?.[i] ?? 0`, the question is whether the pointer is null.
        return found if is_optional_pointer else _short_circuit(cx, "??", found, fallback, at)

    def element_or_error() -> Value:
        try:
            return element()
        except chains.Forked as fork:
            raise CompileError("type-mismatch", f"an index cannot be {describe(fork.union)}", at) from None

    is_optional_pointer = source.optional and isinstance(whole, Pointer)
    if not is_optional_pointer:
        return element()
    return branch(cx, truth(cx, whole, at), element_or_error, fallback, at)


def _assign(cx: Context, node: tree.Assign) -> Value:
    at = cx.at(node)
    if not isinstance(node.target, tree.Expr):
        return _assign_parts(cx, node.target, node.value, at)
    try:
        target = members.Target(cx, node.target)
    except chains.Forked as fork:
        return chains.after(cx, fork, partial(_assign, cx, node), at)
    except (CompileError, Reported):
        if not cx.static:
            cx.recover(lambda: cx.evaluate(node.value))
        raise
    op = node.op[:-1]

    def assign() -> Value:
        return target.set(cx.evaluate(node.value))

    if op in _LOGICAL:
        return _short_circuit(cx, op, copying.settle(cx, target.get(), at), assign, at)
    if not op:
        return assign()
    old = target.get()
    if word := _word_asked_for(op, node.value):
        return target.set(bitwise.to_word(cx, old, word, at), "store")
    return target.set(_operate(cx, op, old, cx.evaluate(node.value), at, (False, _is_product(node.value))), "store")


def _assign_parts(cx: Context, pattern: tree.Target, source: tree.Expr, at: Position) -> Value:
    """In `[v[1], x] = v`, the second part is read after the first is written, so a local `v` is not copied first."""
    value = chains.follow(cx, partial(members.reach, cx, source), at)
    if isinstance(value, Stored) and (aggregates.is_reference(value) or aggregates.length_of(value) is None):
        value = copying.settle(cx, value, at)
    since = len(cx.replaced)
    patterns.assign(cx, pattern, value)
    copying.refuse_replaced(cx, value, since, at)
    return copying.settle(cx, value, at)


def _update(cx: Context, node: tree.Update) -> Value:
    at = cx.at(node)
    try:
        target = members.Target(cx, node.target)
    except chains.Forked as fork:
        return chains.after(cx, fork, partial(_update, cx, node), at)
    old = number_in(cx, target.get(), at)
    new = arithmetic.calculate(cx, "add" if node.op == "++" else "sub", old, Number(1), at)
    result = target.set(new, "store")
    return result if node.prefix else old


def _conditional(cx: Context, node: tree.Conditional) -> Value:
    test = condition(cx, node.test)
    return branch(cx, test, lambda: cx.evaluate(node.then), lambda: cx.evaluate(node.otherwise), cx.at(node))


def _cast(cx: Context, node: tree.Cast) -> Value:
    value = cx.evaluate(node.value)
    if node.type is None:
        return value
    if node.satisfies:
        annotated.check_never(cx, node.type, value, cx.at(node.value))
        conformance.check(cx, value, typenames.resolve(cx, node.type), cx.at(node.value))
        return value
    typenames.refuse_swallowed_operator(cx, node.type)
    shape = typenames.resolve(cx, node.type)
    if isinstance(value, Number) and isinstance(shape, Scalar) and _is_spelled_out(node.value):
        constants.check_spelled_cast(value, shape, cx.at(node))
    if isinstance(value, Typed) and is_spelled_as_float(value) and isinstance(shape, Scalar) and shape.is_int:
        value = saturated(cx, value, shape, cx.at(node))
    return coercion.coerce(cx, value, shape, cx.at(node), "cast")


def _is_spelled_out(node: tree.Expr) -> bool:
    """Whether it is a literal, or a constant such as `Number.MAX_SAFE_INTEGER`."""
    if isinstance(node, tree.Unary) and node.op in "+-":
        return _is_spelled_out(node.operand)
    return isinstance(node, tree.Number) or (isinstance(node, tree.Member) and node.object.span.text == "Number")


def _unreadable(cx: Context, node: tree.Unreadable) -> Value:
    code = "syntax" if node.problem.code == "unchecked" else node.problem.code
    cx.report.add(node.problem._replace(severity="error", code=code))
    raise Reported


HANDLERS: dict[type, Callable[..., Value]] = {
    tree.Name: _name,
    tree.Number: _number,
    tree.String: lambda cx, node: Text(node.value),
    tree.Template: _template,
    tree.Keyword: _keyword,
    tree.Hole: lambda cx, node: UNDEFINED,
    tree.ArrayLiteral: _array,
    tree.ObjectLiteral: _object,
    tree.Function: lambda cx, node: cx.close_over(node, node.name.name if node.name else ""),
    tree.Call: _chain,
    tree.Member: _chain,
    tree.Index: _chain,
    tree.New: _new,
    tree.Instantiation: _instantiation,
    tree.Unary: _unary,
    tree.Update: _update,
    tree.Binary: _binary,
    tree.Assign: _assign,
    tree.Conditional: _conditional,
    tree.Cast: _cast,
    tree.Unreadable: _unreadable,
    tree.Class: _class,
    tree.Regex: refusing("regular expressions"),
    tree.Yield: refusing("generators"),
    tree.Spread: refusing("a spread here"),
}
