"""Picks the helpers that a shader uses, from `prelude.wgsl` and from the intrinsics' records."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cache

from tsuba.emit.render import source_of
from tsuba.emit.wgsl.features import with_every_line
from tsuba.intrinsics import helpers_in

_NAME = re.compile(r"\bts_\w+")
_DEFINITION = re.compile(r"^(?:fn|var<workgroup>) (ts_\w+)", re.MULTILINE)


@cache
def paragraphs() -> dict[str, str]:
    texts = [*source_of("prelude.wgsl").split("\n\n"), *helpers_in("wgsl")]
    return {found[1]: text.strip() for text in texts if (found := _DEFINITION.search(with_every_line(text)))}


def _names_in(code: str) -> set[str]:
    return set(_NAME.findall(re.sub("//.*", "", with_every_line(code))))


def helpers_for(code: str, defined: Collection[str] = ()) -> list[str]:
    needed = list(_names_in(code).difference(defined))
    for name in needed:
        needed.extend(_names_in(paragraphs()[name]) - set(needed))
    return [text for name, text in paragraphs().items() if name in needed]
