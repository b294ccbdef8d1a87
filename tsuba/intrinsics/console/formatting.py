"""Turns the arguments of `console.log` into a format for `ts::print`, by the rules of Node's `util.format`.

A format is text with these codes:

    %v  the next operand, with the sign of a negative zero     %<        starts an array or a record
    %s  the next operand, as `String` gives it                 %,        starts one of its entries
    %j  the next operand, as JSON                              %+        starts the note "... 3 more items"
    %i  the next operand, as `parseInt` reads it               %!        puts the entries on separate lines
    %%  a percent sign                                         %] %) %}  end an array of numbers, another, a record
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from tsuba.diagnostics import CompileError, Position
from tsuba.ir import make
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, F64, U32

_MOST_BYTES = 8192
_MOST_ITEMS = 100
_WIDEST_NUMBER = 25
_WIDEST_COLUMN = 26
_DECIMAL = r"[+-]?(?:Infinity|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)"
_ESCAPES = {"\n": "\\n", "\t": "\\t", "\r": "\\r", "\b": "\\b", "\f": "\\f", "\\": "\\\\"}


@dataclass
class String:
    """Text, with numbers and booleans in it that are known only at run time."""

    pieces: list[str | ir.Expr]


@dataclass
class Items:
    values: list[Printable]
    typed_array: str = ""
    """Its class, if it is a `Float32Array` or the like."""


class Instance(dict[str, "Printable"]):
    """A record, and the name of its class if it has one."""

    def __init__(self, name: str, fields: dict[str, Printable]) -> None:
        super().__init__(fields)
        self.name = name


Printable: TypeAlias = 'ir.Expr | String | Items | Instance | Literal["null", "undefined"]'


def to_string(value: Printable) -> String:
    """What a template makes of a value."""
    if isinstance(value, String):
        return value
    if isinstance(value, dict):
        return String(["[object Object]"])
    if not isinstance(value, Items):
        return String([value])
    texts = [[] if isinstance(item, str) else to_string(item).pieces for item in value.values]
    return String([piece for text in texts for piece in (",", *text)][1:])


def format_line(values: list[Printable], at: Position) -> tuple[list[ir.Expr], dict[str, str | int]]:
    """The operands and the options of the effect that prints these arguments."""
    line = _Line(at)
    rest = list(values)
    if len(values) > 1 and isinstance(values[0], String):
        line.substitute(values[0], rest := values[1:])
    for index, value in enumerate(rest):
        line.text(" " if index or len(rest) < len(values) else "")
        line.argument(value)
    line.text("\n")
    if line.bytes > _MOST_BYTES:
        message = f"`console.log` prints at most {_MOST_BYTES:,} bytes at once, and this may need {line.bytes:,}"
        raise CompileError("limit", message, at, "print it in several calls")
    return line.operands, {"format": line.format, "bytes": line.bytes, "entries": line.entries}


class _Line:
    def __init__(self, at: Position) -> None:
        self.at = at
        self.format = ""
        self.operands: list[ir.Expr] = []
        self.bytes = self.entries = 1
        """The most room that the device needs for the text, and for the starts of brackets and entries."""
        self._last_depth = 0

    def text(self, text: str) -> None:
        text = text.replace("\0", "\\0")
        self.format += text.replace("%", "%%")
        self.bytes += len(text.encode("utf-8", "replace"))

    def operand(self, value: ir.Expr, code: str) -> None:
        self.format += f"%{code}"
        self.operands.append(value)
        self.bytes += _WIDEST_NUMBER

    def string(self, string: String) -> None:
        for piece in string.pieces:
            if isinstance(piece, str):
                self.text(piece)
            else:
                self.operand(piece, "s")

    def argument(self, value: Printable, deepest: int = 2) -> None:
        if isinstance(value, String):
            self.string(value)
        else:
            self.inspect(value, 0, deepest)

    def substitute(self, template: String, values: list[Printable]) -> None:
        """Removes from `values` those that a specifier takes."""
        for piece in _merged(template):
            if not isinstance(piece, str):
                self.operand(piece, "s")
                continue
            for index, part in enumerate(re.split("(%[sdifjoOc%])", piece)):
                if index % 2 and part == "%%":
                    self.text("%")
                elif index % 2 and values:
                    self._specified(part[1], values.pop(0))
                else:
                    self.text(part)

    def _specified(self, specifier: str, value: Printable) -> None:
        if specifier == "s":
            self.argument(value, deepest=0)
        elif specifier == "O":
            self.inspect(value, 0, 2)
        elif specifier == "o":
            self.inspect(value, 0, 4, shows_length=True)
        elif specifier == "j":
            self._json(value)
        elif specifier != "c":
            self._as_number(specifier, value)

    def _as_number(self, specifier: str, value: Printable) -> None:
        """`%d` is `Number(value)`, `%i` is `parseInt(value)` and `%f` is `parseFloat(value)`."""
        if specifier == "d" and isinstance(value, ir.Expr):
            self.operand(make.convert(value, U32) if value.type is BOOL else value, "v")
            return
        if specifier == "d" and value == "null":
            self.text("0")
            return
        match _merged(to_string(value)):
            case []:
                self._constant(_parse(specifier, ""))
            case [str() as text]:
                self._constant(_parse(specifier, text))
            case [first, *rest] if isinstance(first, ir.Expr) and (not rest or str(rest[0]).startswith(",")):
                if first.type is BOOL or (rest and specifier == "d"):
                    self.text("NaN")
                else:
                    self.operand(first, "i" if specifier == "i" else "s")
            case _:
                message = f"`%{specifier}` cannot read a number from a string that is made at run time"
                raise CompileError("unsupported", message, self.at, "use `%s`")

    def _constant(self, number: float) -> None:
        self.operand(ir.Const(F64, self.at, number), "v")

    def _json(self, value: Printable) -> None:
        if isinstance(value, Items) and value.typed_array:
            value = Instance("", {str(index): item for index, item in enumerate(value.values)})
        if isinstance(value, String):
            self.string(_enclosed(value, '"', lambda text: json.dumps(text, ensure_ascii=False)[1:-1]))
        elif isinstance(value, Items):
            self.text("[")
            for index, item in enumerate(value.values):
                self.text("," * bool(index))
                self._json("null" if item == "undefined" else item)
            self.text("]")
        elif isinstance(value, dict):
            self.text("{")
            for index, name in enumerate(name for name in value if value[name] != "undefined"):
                self.text(f"{',' * bool(index)}{json.dumps(name, ensure_ascii=False)}:")
                self._json(value[name])
            self.text("}")
        elif isinstance(value, str):
            self.text(value)
        else:
            self.operand(value, "j")

    def inspect(self, value: Printable, depth: int, deepest: int, *, shows_length: bool = False) -> None:
        """As `util.inspect` shows it. An array or a record deeper than `deepest` shows only its kind."""
        if isinstance(value, str):
            self.text(value)
        elif isinstance(value, String):
            self.string(_quoted(value))
        elif isinstance(value, Items | dict):
            self._bracket(value, depth, deepest, shows_length)
        else:
            self.operand(value, "v")

    def _bracket(self, value: Items | Instance, depth: int, deepest: int, shows_length: bool) -> None:
        if isinstance(value, dict):
            entries = [(f"{_key(name)}: ", field) for name, field in value.items()]
            start, kind, end, notes = f"{value.name} {{".lstrip(), value.name or "Object", "}", []
        else:
            count, kind = len(value.values), value.typed_array or "Array"
            entries = [("", item) for item in value.values[:_MOST_ITEMS]]
            start, more = f"{kind}({count}) [" if value.typed_array else "[", count - _MOST_ITEMS
            notes = [("%+", f"... {more} more item{'s' * (more > 1)}")] * (more > 0)
            notes += [("%,", f"[length]: {count}")] * shows_length
            are_numbers = all(isinstance(item, ir.Expr) and item.type is not BOOL for _, item in entries)
            end = "]" if are_numbers and not shows_length else ")"
        if not entries and not notes:
            self.text(start + ("}" if end == "}" else "]"))
            return
        if depth > deepest:
            self.text(f"[{kind}]")
            return
        self._last_depth = depth
        self.format += "%<"
        self.text(start)
        for label, entry in entries:
            self.format += "%,"
            self.text(label)
            self.inspect(entry, depth + 1, deepest, shows_length=shows_length)
        for code, note in notes:
            self.format += code
            self.text(note)
        # Node never puts more than three levels on one line.
        self.format += "%!" * (self._last_depth - depth >= 3) + f"%{end}"
        count = len(entries) + len(notes) + 1
        self.entries += count
        self.bytes += count * (2 * depth + 4 + (_WIDEST_COLUMN if end != "}" and count > 7 else 0))


def _merged(string: String) -> list[str | ir.Expr]:
    """Its pieces, with neighbouring texts joined and empty ones dropped."""
    pieces: list[str | ir.Expr] = []
    for piece in string.pieces:
        if isinstance(piece, str) and pieces and isinstance(pieces[-1], str):
            pieces[-1] += piece
        elif piece != "":
            pieces.append(piece)
    return pieces


def _parse(specifier: str, text: str) -> float:
    text, read = text.strip(), re.fullmatch if specifier == "d" else re.match
    if specifier != "f" and (found := read("0[xX][0-9a-fA-F]+", text)):
        return float(int(found[0], 16))
    if found := read(r"[+-]?\d+" if specifier == "i" else _DECIMAL, text):
        return float(found[0])
    return 0.0 if specifier == "d" and not text else math.nan


def _quoted(string: String) -> String:
    """Node picks the first kind of quote that the text lacks."""
    whole = "".join(piece for piece in string.pieces if isinstance(piece, str))
    quote = next((mark for mark in "'\"`" if mark not in whole and (mark != "`" or "${" not in whole)), "'")

    def escape(found: re.Match[str]) -> str:
        return _ESCAPES.get(found[0], f"\\{quote}" if found[0] == quote else f"\\x{ord(found[0]):02X}")

    return _enclosed(string, quote, lambda text: re.sub(rf"[\x00-\x1f\x7f-\x9f\\{quote}]", escape, text))


def _enclosed(string: String, quote: str, escape: Callable[[str], str]) -> String:
    return String([quote, *(escape(piece) if isinstance(piece, str) else piece for piece in string.pieces), quote])


def _key(name: str) -> str:
    return name if re.fullmatch(r"[a-zA-Z_][a-zA-Z_0-9]*", name) else "".join(map(str, _quoted(String([name])).pieces))
