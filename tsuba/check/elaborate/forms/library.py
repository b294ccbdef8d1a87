"""JavaScript's functions on objects and strings, which run at compile time, and its conversions such as `Number`."""

from __future__ import annotations

from collections.abc import Callable

from tsuba.check.elaborate import aggregates, expressions, field_order, members
from tsuba.check.elaborate.conversions import to_number, truth
from tsuba.check.elaborate.forms.numbers import classify
from tsuba.check.elaborate.invocation import Handler, Invocation
from tsuba.check.elaborate.values import Number, Text, Typed, Value, boolean, constant_of
from tsuba.scalars import number_text


def _unary(work: Callable[[Invocation, Value], Value]) -> Handler:
    def handler(call: Invocation) -> Value:
        call.takes(1)
        return work(call, call.args[0])

    return handler


def _fields(call: Invocation, value: Value) -> dict[str, Value]:
    fields = aggregates.fields(call.cx, value, call.places[0], lazily=True)
    field_order.note_listed(call.cx, fields, call.at)
    return fields


def _entries(call: Invocation, record: Value) -> Value:
    return call.new_array([call.new_array([Text(key), value]) for key, value in _fields(call, record).items()])


def _from_entries(call: Invocation, entries: Value) -> Value:
    cx, at = call.cx, call.at
    pairs = [aggregates.elements(cx, entry, at) for entry in aggregates.elements(cx, entries, at)]
    if any(len(pair) != 2 for pair in pairs):
        raise cx.refuse("an entry that is no pair", at)
    return aggregates.new_record(cx, {members.key_text(key, at): value for key, value in pairs}, call.site(), at)


def _to_bigint(call: Invocation, value: Value) -> Value:
    if isinstance(value, Number):
        return Number(call.constant(0, "a bigint"), "bigint")
    raise call.cx.refuse("`BigInt` of a sized number", call.at, "convert it with `as i64` or `as u64`")


def _to_string(call: Invocation) -> Value:
    call.takes(0, 1)
    value = constant_of(call.receiver)
    radix = call.constant(0, "a radix") if call.has(0) else 10
    assert value is not None
    if radix == 10:
        return Text(number_text(value))
    if radix not in (2, 8, 16) or not isinstance(value, int):
        raise call.cx.refuse("this `toString`", call.at, "it takes an integer, in base 2, 8, 10 or 16")
    return Text(format(value, {2: "b", 8: "o", 16: "x"}[radix]))


def _on_text(work: Callable[[Invocation, str], Value | str | bool], least: int, most: int | None = None) -> Handler:
    def handler(call: Invocation) -> Value:
        call.takes(least, most)
        text = call.need_text(call.receiver, call.at)
        if any(ord(character) > 0xFFFF for character in text):
            raise call.cx.refuse(f"`{call.name}` of a string with such characters", call.at)
        result = work(call, text)
        if isinstance(result, str):
            return Text(result)
        return boolean(result, call.at) if isinstance(result, bool) else result

    return handler


def _pad(call: Invocation, text: str) -> str:
    missing = max(call.constant(0, "a length") - len(text), 0)
    call.cx.spend(missing, call.at)
    padding = ((call.text(1) if call.has(1) else " ") * missing)[:missing]
    return padding + text if call.name == "padStart" else text + padding


def _slice(call: Invocation, text: str) -> str:
    start, end = (call.constant(index, "a bound") if call.has(index) else None for index in (0, 1))
    return text[start:end]


def _code_at(call: Invocation, text: str) -> Value:
    index = call.constant(0, "an index")
    return Number(ord(text[index]) if 0 <= index < len(text) else float("nan"))


def _split(call: Invocation, text: str) -> Value:
    return call.new_array([Text(part) for part in (text.split(call.text(0)) if call.text(0) else text)])


FUNCTIONS: dict[str, Handler] = {
    "isNaN": classify,
    "isFinite": classify,
    "Number": _unary(lambda call, value: to_number(call.cx, value, call.at)),
    "Boolean": _unary(lambda call, value: Typed(truth(call.cx, value, call.at))),
    "String": _unary(lambda call, value: Text(expressions.text_of(call.cx, value, call.at))),
    "BigInt": _unary(_to_bigint),
    "Object.freeze": _unary(lambda call, value: value),
    "Object.keys": _unary(lambda call, value: call.new_array([Text(key) for key in _fields(call, value)])),
    "Object.values": _unary(lambda call, value: call.new_array(list(_fields(call, value).values()))),
    "Object.entries": _unary(_entries),
    "Object.fromEntries": _unary(_from_entries),
    "Number#toString": _to_string,
    "String#toString": _on_text(lambda call, text: text, 0),
    "String#toUpperCase": _on_text(lambda call, text: text.upper(), 0),
    "String#toLowerCase": _on_text(lambda call, text: text.lower(), 0),
    "String#startsWith": _on_text(lambda call, text: text.startswith(call.text(0)), 1),
    "String#endsWith": _on_text(lambda call, text: text.endswith(call.text(0)), 1),
    "String#includes": _on_text(lambda call, text: call.text(0) in text, 1),
    "String#indexOf": _on_text(lambda call, text: Number(text.find(call.text(0))), 1),
    "String#charCodeAt": _on_text(_code_at, 1),
    "String#slice": _on_text(_slice, 0, 2),
    "String#split": _on_text(_split, 1),
    "String#padStart": _on_text(_pad, 1, 2),
    "String#padEnd": _on_text(_pad, 1, 2),
}
