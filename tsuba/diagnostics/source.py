"""Source texts and positions in them."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import dropwhile
from typing import NamedTuple


class Source:
    """A decoded file. Its line endings have all been changed to `\\n`."""

    def __init__(self, path: str, name: str, text: str) -> None:
        self.path = path
        """Where the file is, for messages."""
        self.name = name
        """`PACKAGE/src/file.ts`: the same on every machine, for generated files."""
        self.text = text

    @property
    def is_shipped(self) -> bool:
        """Whether it belongs to a module that comes with Tsuba, and that another package has imported."""
        return self.name.startswith("@tsuba/")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

    def locate(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset, counted from 1, in characters."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def line_text(self, line: int) -> str:
        start = self._line_starts[line - 1]
        end = self.text.find("\n", start)
        return self.text[start:] if end < 0 else self.text[start:end]


class Span(NamedTuple):
    """The characters `start` up to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.locate(self.start)[0]

    @property
    def column(self) -> int:
        return self.source.locate(self.start)[1]


class Position(NamedTuple):
    """A span, and the inlined call through which it was reached."""

    span: Span
    caller: Position | None = None

    def callers(self) -> Iterator[Span]:
        """The chain of calls, innermost first."""
        call = self.caller
        while call is not None:
            yield call.span
            call = call.caller

    @property
    def authors(self) -> Span:
        """The innermost place that is not in Tsuba's own modules, if there is one."""
        return (self.outside_library() or self).span

    @property
    def in_kernel(self) -> Span:
        """The place in the kernel's own body. That is the outermost, unless the tile layer calls the body."""
        spans = [self.span, *self.callers()][::-1]
        inside = dropwhile(lambda span: not span.source.name.startswith("@tsuba/tiles/"), spans)
        return next((span for span in inside if not span.source.is_shipped), spans[0])

    def outside_library(self) -> Position | None:
        """The same chain without the places in Tsuba's own modules. None if it has no others."""
        found = None
        for span in reversed([self.span, *self.callers()]):
            if not span.source.is_shipped:
                found = Position(span, found)
        return found
