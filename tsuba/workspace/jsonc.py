"""JSON with comments and trailing commas, read with the position of every key and value."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from tsuba.diagnostics import CompileError, Note, Report, Source, Span

_MAX_DEPTH = 100
_GAP = re.compile(r"(?:[\s\ufeff\u200b]+|//[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"')
_WORD = re.compile(r"""[^\s,:\[\]{}"/]+|.""")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")


class Value(NamedTuple):
    data: dict[str, Value] | list[Value] | str | float | bool | None
    span: Span
    key: Span
    """The key that names it in an object. Elsewhere, its first character."""

    @property
    def plain(self) -> object:
        """Without positions."""
        if isinstance(self.data, dict):
            return {key: item.plain for key, item in self.data.items()}
        return [item.plain for item in self.data] if isinstance(self.data, list) else self.data


def parse_json(source: Source, report: Report) -> Value:
    """Reports repeated keys, and raises `CompileError` where the text is not JSON."""
    reader = _Reader(source, report)
    if not reader.peek():
        raise CompileError("config", "this file is empty", Span(source, 0, 0), 'it must hold `{ "schema": 1, ... }`')
    value = reader.value(None, 0)
    if reader.peek():
        raise reader.unexpected("the end of the file")
    return value


class _Reader:
    def __init__(self, source: Source, report: Report) -> None:
        self.source = source
        self.report = report
        self.at = 0

    def peek(self) -> str:
        """Moves past space and comments, and gives the next character."""
        gap = _GAP.match(self.source.text, self.at)
        self.at = gap.end() if gap else self.at
        return self.source.text[self.at : self.at + 1]

    def value(self, key: Span | None, depth: int) -> Value:
        first, start = self.peek(), self.at
        if depth > _MAX_DEPTH:
            raise CompileError("limit", f"this is nested more than {_MAX_DEPTH} deep", self.word(), "flatten it")
        data: dict[str, Value] | list[Value] | str | float | bool | None
        if first == "{":
            data = self.members(depth)
        elif first == "[":
            data = []
            while self.has_more("]", start):
                data.append(self.value(None, depth + 1))
        elif first == '"':
            data = self.string()
        else:
            word = self.word()
            if word.text not in ("true", "false", "null") and not _NUMBER.fullmatch(word.text):
                raise self.unexpected("a value", quotable=True)
            data, self.at = json.loads(word.text), word.end
        return Value(data, Span(self.source, start, self.at), key or Span(self.source, start, start + 1))

    def members(self, depth: int) -> dict[str, Value]:
        members: dict[str, Value] = {}
        opening = self.at
        while self.has_more("}", opening):
            if self.peek() != '"':
                raise self.unexpected("a key", quotable=True)
            start, name = self.at, self.string()
            key = Span(self.source, start, self.at)
            if self.peek() != ":":
                raise self.unexpected("`:`")
            self.at += 1
            value = self.value(key, depth + 1)
            first = members.setdefault(name, value)
            if first is not value:
                notes = [Note("first given here", first.key)]
                self.report.error("config", f"the key {key.text} is given twice", key, "remove one of them", notes)
        return members

    def has_more(self, closer: str, opening: int) -> bool:
        """Moves past an opening bracket or a comma, and past the closing bracket if it is next."""
        if self.at == opening or self.peek() == ",":
            self.at += 1
        elif self.peek() not in (closer, ""):
            raise self.unexpected(f"`,` or `{closer}`")
        if not self.peek():
            bracket = Span(self.source, opening, opening + 1)
            raise CompileError("config", f"this `{bracket.text}` is never closed", bracket, f"add `{closer}`")
        if self.peek() != closer:
            return True
        self.at += 1
        return False

    def string(self) -> str:
        found = _STRING.match(self.source.text, self.at)
        if found is None:
            raise CompileError("config", "this string does not end on its line", self.word(), 'add a closing `"`')
        try:
            text: str = json.loads(found[0], strict=False)
        except json.JSONDecodeError as error:
            at = self.at + found[0].rindex("\\", 0, error.pos + 1)
            raise CompileError(
                "config",
                "this backslash does not begin an escape",
                Span(self.source, at, at + 2),
                "write `/` in paths, or `\\\\` for a backslash",
            ) from None
        self.at = found.end()
        return text.encode(errors="replace").decode()

    def word(self) -> Span:
        found = _WORD.match(self.source.text, self.at)
        return Span(self.source, self.at, found.end() if found else self.at)

    def unexpected(self, wanted: str, quotable: bool = False) -> CompileError:
        word = self.word()
        if self.source.text.startswith("/*", self.at):
            return CompileError("config", "this comment is never closed", word, "add `*/`")
        text = word.text[:40]
        bare = text.strip("'`\u2018\u2019\u201c\u201d")
        advice = "this file is JSON, which may have comments and trailing commas"
        if text.startswith("#"):
            advice = "begin a comment with `//`"
        elif text.startswith("```"):
            advice = "remove the Markdown fence that was pasted with the text"
        elif text.startswith(("<<<<", "====", ">>>>")):
            advice = "finish the merge: this is a conflict marker"
        elif quotable and any(character.isalnum() for character in bare):
            advice = f'write text in straight double quotes: "{bare}"'
        elif text == '"' and wanted.startswith("`,`"):
            advice = "add a comma before it"
        found = f"`{text}`" if text.isprintable() else ascii(text)
        return CompileError("config", f"expected {wanted}, found {found if text else 'nothing'}", word, advice)
