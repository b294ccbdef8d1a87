"""Lines for an adapter's optional features, and for `no-offsets`: a launch whose pointers all start their buffers.

A shader runs on any adapter as it is written. For each feature that it uses, a host removes `//+FEATURE ` from the
start of lines, and drops the lines that end in `//-FEATURE`. Every choice gives the same results.
"""

from __future__ import annotations

import re

_ADDED = re.compile(r"^//\+[\w-]+ ", re.MULTILINE)


def only_with(feature: str, line: str) -> str:
    return f"//+{feature} {line}"


def either(feature: str, native: str, portable: str) -> str:
    return f"{portable}  //-{feature}\n{only_with(feature, native)}"


def with_every_line(code: str) -> str:
    return _ADDED.sub("", code)
