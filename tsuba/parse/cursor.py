"""What every part of the grammar shares: the place in the text, failing, guessing, and the simplest nodes.

The parser is one object, built up by a line of subclasses with one family of syntax each. The abstract methods here
are where a family calls into a later one.
"""

from __future__ import annotations

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from tsuba import limits
from tsuba.diagnostics import Diagnostic, Position, Source, Span
from tsuba.parse import literals, tree
from tsuba.parse.scanner import END, INVALID, NUMBER, RESERVED, RESERVED_IN_MODULES, STRING, WORD, Scanner

_T = TypeVar("_T")

# What the code around allows, as bits of `Cursor.context`.
AWAIT, YIELD, RETURN, BREAK, CONTINUE, NEW_TARGET, AMBIENT, ANY_LABEL = (1 << bit for bit in range(8))

NOT_NAMES = RESERVED | RESERVED_IN_MODULES
Labels = tuple[tuple[str, bool], ...]
"""Each label in scope, and whether it is a loop's."""
Mark = tuple[int, str, int, int, int, int, int, Labels]

_new_tuple = tuple.__new__
_CAST_THEN_OPERATOR = re.compile(r"((?:[iuf]|bf)\d\d?|[iu]size|bool|boolean|number|const|\w+(?= <))\s*(<<|[<&|])").match


class Failure(Exception):
    """The text does not fit the grammar. It ends a guess, or else the statement in hand."""

    def __init__(self, message: str, start: int, end: int, help: str = "", code: str = "syntax") -> None:
        self.message = message
        self.start = start
        self.end = end
        self.help = help
        self.code = code

    def diagnostic(self, source: Source) -> Diagnostic:
        return Diagnostic(self.code, self.message, Position(Span(source, self.start, self.end)), self.help)


class PastLimit(Exception):
    """Ends the whole parse."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Cursor(Scanner, ABC):
    def __init__(self, source: Source) -> None:
        super().__init__(source.text)
        self.source = source
        self.problems: list[Diagnostic] = []
        self.depth = 0
        self.context = AWAIT
        self.labels: Labels = ()
        self.guessing = 0
        self.known: dict[tuple[int, ...], tuple[Any, int] | Failure] = {}
        """What guesses have read, so that no text is read again however they nest."""
        self.last_cast = (0, -1)
        """Where the type of the latest `as` starts and ends."""

    @abstractmethod
    def assignment(self, mode: int = 0) -> tree.Expr: ...

    @abstractmethod
    def decorators(self) -> None: ...

    @abstractmethod
    def class_expression(self) -> tree.Class: ...

    @abstractmethod
    def block(self) -> tree.Block: ...

    # Moving

    def span(self, start: int) -> Span:
        """From `start` to the end of the last token read."""
        return _new_tuple(Span, (self.source, start, self.previous_end))

    def take(self) -> Span:
        """Reads the token in hand."""
        span = _new_tuple(Span, (self.source, self.start, self.end))
        self.advance()
        return span

    def accept(self, token: str) -> bool:
        if self.token != token:
            return False
        self.advance()
        return True

    def expect(self, token: str) -> None:
        if self.token != token:
            raise self.expected(f"`{token}`")
        self.advance()

    def more_items(self, closer: str) -> None:
        """Reads the comma after an item of a list, unless the list ends here."""
        if self.token == ",":
            self.advance()
        elif self.token != closer:
            raise self.expected(f"`,` or `{closer}`")

    def at_statement_end(self) -> bool:
        return self.token in (";", "}", "") or self.on_new_line()

    def semicolon(self) -> None:
        if self.token == ";":
            self.advance()
        elif self.kind == INVALID or not self.at_statement_end():
            raise self.expected("`;`")

    def descend(self) -> None:
        """Counts a level of nesting. The caller takes it off `depth` again."""
        self.depth += 1
        if self.depth > limits.MAX_NESTING:
            raise self.past_limit(f"this code is nested more than {limits.MAX_NESTING:,} levels deep")

    # Guessing

    def mark(self) -> Mark:
        return self.kind, self.token, self.start, self.end, self.previous_end, self.depth, self.context, self.labels

    def reset(self, mark: Mark) -> None:
        self.kind, self.token, self.start, self.end, self.previous_end, self.depth, self.context, self.labels = mark

    def peek(self) -> tuple[int, str, bool]:
        """The next token's kind and text, and whether it is on this line."""
        mark = self.mark()
        self.advance()
        found = self.kind, self.token, not self.on_new_line()
        self.reset(mark)
        return found

    def name_follows(self) -> bool:
        kind, token, same_line = self.peek()
        return kind == WORD and same_line and token not in RESERVED

    def guess(self, read: Callable[[], _T]) -> _T | Failure:
        """What `read` gives, or why it failed, in which case nothing has been read."""
        mark = self.mark()
        self.guessing += 1
        try:
            return read()
        except Failure as failure:
            self.reset(mark)
            return failure.with_traceback(None)
        finally:
            self.guessing -= 1

    def remembered(self, key: tuple[int, ...], read: Callable[[int], _T], mode: int) -> _T:
        known = self.known.get(key)
        if isinstance(known, Failure):
            raise known
        if known is not None:
            node: _T = known[0]
            self.resume_at(known[1])
            return node
        try:
            node = read(mode)
        except Failure as failure:
            self.known[key] = failure
            raise
        self.known[key] = node, self.previous_end
        return node

    # Failing

    def fail(self, message: str, help: str = "", at: Span | None = None) -> Failure:
        if at is not None:
            return Failure(message, at.start, at.end, help)
        if self.kind == END:
            return Failure(message, self.previous_end, self.previous_end, help)
        return Failure(message, self.start, self.end, help)

    def expected(self, wanted: str, help: str = "") -> Failure:
        if self.kind == INVALID:
            return self._invalid_token()
        if self.last_cast[1] == self.previous_end and (failure := self.cast_failure(self.last_cast[0])):
            return failure
        if self.kind == END:
            found = "the end of the file"
        elif self.kind == STRING or self.token == "`":
            found = "a string"
        else:
            found = f"`{self.token[:40]}`"
        return self.fail(f"expected {wanted}, found {found}", help)

    def cast_failure(self, type_start: int) -> Failure | None:
        """The error for `x as u32 < n`, if the type that starts there swallowed an operator."""
        found = _CAST_THEN_OPERATOR(self.text, type_start)
        if found is None:
            return None
        name, operator = found.groups()
        message = f"`{operator}` after `as {name}` is read as part of the type"
        return Failure(message, *found.span(2), f"parenthesise the cast: `(x as {name}) {operator} y`")

    def past_limit(self, message: str, help: str = "split it up, giving the parts names") -> PastLimit:
        return PastLimit(Failure(message, self.start, self.end, help, "limit"))

    def chain_too_long(self) -> PastLimit:
        return self.past_limit(f"this chain has more than {limits.MAX_CHAIN:,} links", "use a loop or a table")

    def _invalid_token(self) -> Failure:
        start, first = self.start, self.token[0]
        if first == "/":
            return Failure("this comment is never closed", start, start + 2, "end it with `*/`")
        if first in "\"'":
            return Failure("this string is not closed on its line", start, self.end, f"end it with `{first}`")
        if first == "#":
            return self.fail("unexpected `#`", "TypeScript has no preprocessor: use `const`, `import` and `unroll`")
        name = f"U+{ord(first):04X} {unicodedata.name(first, '')}".rstrip()
        meant = _LOOKALIKES.get(first) or unicodedata.normalize("NFKC", first)
        help = f"write `{meant}`" if meant != first and meant.isascii() else "remove it"
        return self.fail(f"the character {name} cannot be used here", help)

    # The simplest nodes

    def at_name(self) -> bool:
        return self.kind == WORD and self.token not in RESERVED

    def name(self) -> tree.Name:
        token = self.token
        if self.kind != WORD or token in RESERVED:
            raise self.expected("a name", f"`{token}` is a reserved word" if self.kind == WORD else "")
        if token in RESERVED_IN_MODULES and not self.context & AMBIENT:
            raise self.fail(f"`{token}` is a reserved word in a module", "choose another name")
        return tree.Name(self.take(), token)

    def new_name(self) -> tree.Name:
        """The name in a declaration."""
        if self.token in ("eval", "arguments") and not self.context & AMBIENT:
            raise self.fail(f"`{self.token}` cannot be declared in a module", "choose another name")
        return self.name()

    def word(self) -> tree.Name:
        """A name where reserved words are allowed."""
        token = self.token
        if self.kind != WORD:
            raise self.expected("a name")
        return tree.Name(self.take(), token)

    def number(self) -> tree.Number:
        token = self.token
        assert self.kind == NUMBER
        if len(token) > limits.MAX_NUMBER_CHARACTERS:
            raise self.past_limit(f"this number has more than {limits.MAX_NUMBER_CHARACTERS:,} digits", "shorten it")
        value = literals.number_value(token)
        if value is None:
            raise self.fail(f"`{token[:40]}` is not a valid number", literals.number_advice(token))
        return tree.Number(self.take(), value, token[-1] == "n")

    def string(self) -> tree.String:
        if self.kind != STRING:
            raise self.expected("a string")
        value = self.decode(self.token[1:-1], self.start + 1)
        return tree.String(self.take(), value)

    def decode(self, body: str, start: int) -> str:
        try:
            return literals.decode_escapes(body)
        except literals.InvalidEscape as escape:
            start += escape.offset
            help = r"write `\\` for a backslash, and `\xHH`, `\uHHHH` or `\u{H}` for a character"
            raise Failure("this escape is not valid", start, start + 2, help) from None


_LOOKALIKES = {
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d", '"'),
    "\u00d7": "*",
    "\u00f7": "/",
    "\u2260": "!=",
    "\u2264": "<=",
    "\u2265": ">=",
    "\u00b2": "** 2",
}
