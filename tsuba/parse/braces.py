"""Finds the declarations that have a brace too many or too few, after which the parser's errors cannot be trusted."""

from __future__ import annotations

import re
from typing import NamedTuple

from tsuba.diagnostics import Source

_MOST_REGIONS = 20
_LANDMARK = r"""(?msx)
    //[^\n]*+ | /\*.*?(?:\*/|\Z) | "(?:[^"\\\n]++|\\.)*+"? | '(?:[^'\\\n]++|\\.)*+'? | `(?:[^`\\]++|\\.)*+`? | \\.
  | ( [{}] | ^(?:import|export|const|let|function|async|class|interface|type|enum)(?=[ ]) )"""
_FLUSH_BODY = r"\{ *\n+[^\s}]"
_INDENTATION = re.compile(r"[ \t]*").match


class Region(NamedTuple):
    """From one unindented declaration to the next."""

    start: int
    doubt: int
    """Where braces and indentation first disagree."""
    end: int


def indentation(source: Source, offset: int) -> int:
    found = _INDENTATION(source.text, _line_start(source, offset))
    return found.end() - found.start() if found else 0


def unbalanced_regions(source: Source) -> list[Region]:
    regions: list[Region] = []
    openings: list[int] = []
    start, doubt, balanced, flush = 0, None, True, False
    for found in re.finditer(_LANDMARK, source.text):
        landmark, offset = found[1], found.start()
        if landmark == "{":
            openings.append(offset)
            if len(openings) == 1 and re.compile(_FLUSH_BODY).match(source.text, offset):
                flush, doubt = True, start  # Nothing tells where the braces go wrong, or where the body ends.
        elif landmark == "}":
            opening = openings.pop() if openings else None
            balanced &= opening is not None
            if doubt is None:
                doubt = _disagreement(source, opening, offset, start)
        elif landmark in ("import", "export", "function") or (landmark and not flush):
            if openings or not balanced:
                regions.append(Region(start, offset if doubt is None else doubt, offset))
            start, doubt, balanced, flush, openings = offset, None, True, False, []
    if openings or not balanced:
        regions.append(Region(start, len(source.text) if doubt is None else doubt, len(source.text)))
    # Braces that match over the whole file are right, and only indented oddly.
    landmarks = re.findall(_LANDMARK, source.text)
    return regions[:_MOST_REGIONS] if landmarks.count("{") != landmarks.count("}") else []


def _line_start(source: Source, offset: int) -> int:
    return offset - source.locate(offset)[1] + 1


def _disagreement(source: Source, opening: int | None, closing: int, floor: int) -> int | None:
    depth = indentation(source, closing)
    if opening is not None and indentation(source, opening) >= depth:
        return None if indentation(source, opening) == depth else _line_start(source, opening)
    line = _line_start(source, closing)
    if closing == line + depth:
        # Its partner is missing from the line that it stands under.
        line = _line_start(source, max(line - 1, 0))
        while line > floor and (indentation(source, line) > depth or source.text[line] == "\n"):
            line = _line_start(source, line - 1)
    return line
