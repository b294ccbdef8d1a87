"""Typed access to one JSON object of a configuration file."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TypeVar

from tsuba.diagnostics import Report, Span
from tsuba.diagnostics.suggest import nearest
from tsuba.workspace.jsonc import Value

_Choice = TypeVar("_Choice", bound=str)

KEYS = {
    "workspace": ("$schema", "schema", "packagesDir", "generatedDirName", "gpu"),
    "gpu": ("backend", "cuda"),
    "gpu.cuda": ("sm", "nvrtc", "toolkitPath"),
    "package": ("$schema", "schema", "name", "kind", "sources", "entry", "ownership"),
    "package gpu": (),
}
_RUST_KEYS = ("rustEdition", "cargoTargetDir", "runtime", "crate", "deps")
UNUSED_KEYS = {
    "workspace": _RUST_KEYS,
    "gpu": ("enabled",),
    "gpu.cuda": (),
    "package": _RUST_KEYS,
    "package gpu": ("enabled",),
}
_HOMES = {
    "workspace": "at the top level of tsuba.workspace.json",
    "gpu": "under `gpu` in tsuba.workspace.json",
    "gpu.cuda": "under `gpu.cuda` in tsuba.workspace.json",
    "package": "at the top level of a package's tsuba.json",
}


class Section:
    """Reports what is wrong with a key and gives its default, so that all errors come in one run."""

    def __init__(self, value: Value, kind: str, report: Report, nested: Sequence[str] = ()) -> None:
        self.span = value.key
        self.report = report
        self.members = value.data if isinstance(value.data, dict) else {}
        self._explained: set[str] = set()
        """Keys whose absence another error accounts for."""
        if not isinstance(value.data, dict):
            self.wrong_type(value, "an object")
            self._explained.update(KEYS[kind])
        for key, member in self.members.items():
            if key in UNUSED_KEYS[kind]:
                message = f"{member.key.text} belongs to Rust-hosted workspaces, and is not used"
                report.warn("unused-key", message, member.key, "remove it")
            elif key not in KEYS[kind] and key not in nested:
                self._unknown(key, member.key, kind)

    def _unknown(self, key: str, at: Span, kind: str) -> None:
        home = next((where for other, where in _HOMES.items() if key in KEYS[other]), None)
        if home:
            advice = f"it belongs {home}"
        elif meant := nearest(key, KEYS[kind]):
            advice = f'did you mean "{meant}"?'
            self._explained.add(meant)
        elif KEYS[kind]:
            advice = f"the keys here are {', '.join(known for known in KEYS[kind] if known != '$schema')}"
        else:
            advice = "remove it"
        self.report.error("config", f"unknown key {at.text[:80]}", at, advice)

    def require(self, key: str, example: str) -> None:
        if key not in self.members and key not in self._explained:
            self._explained.add(key)
            self.report.error("config", f'the key "{key}" is missing', self.span, f'add "{key}": {example}')

    def section(self, key: str, kind: str) -> Section | None:
        return Section(self.members[key], kind, self.report) if key in self.members else None

    def string(self, key: str) -> str | None:
        value = self.members.get(key)
        if value is None:
            return None
        if not isinstance(value.data, str):
            self.wrong_type(value, "a string")
        elif not value.data or any(character < " " for character in value.data):
            fault = "has a control character" if value.data else "is empty"
            self.refuse(key, fault, "write `/` in paths: a backslash begins an escape" if value.data else "fill it in")
        elif value.data.encode(sys.getfilesystemencoding(), "ignore").decode(sys.getfilesystemencoding()) != value.data:
            self.refuse(key, "cannot be spelt in this locale", "use a UTF-8 locale, or set PYTHONUTF8=1")
        else:
            return value.data
        return None

    def choice(self, key: str, choices: Sequence[_Choice]) -> _Choice:
        """The first choice is the default."""
        text = self.string(key)
        for choice in choices:
            if choice == text:
                return choice
        if text is not None:
            meant = nearest(text, choices)
            options = " or ".join(f'"{choice}"' for choice in choices)
            self.refuse(key, "is not known", f'did you mean "{meant}"?' if meant else f"write {options}")
        return choices[0]

    def refuse(self, key: str, fault: str, advice: str) -> None:
        span = self.members[key].span
        self.report.error("config", f"`{key}` {_brief(span)} {fault}", span, advice)

    def wrong_type(self, value: Value, wanted: str) -> None:
        subject = f"`{value.key.text[1:-1]}`" if value.key.start != value.span.start else "this"
        quotable = wanted == "a string" and type(value.data) in (int, float)
        advice = f'write "{value.span.text}", in quotes' if quotable else f"write {wanted} here"
        self.report.error("config", f"{subject} must be {wanted}, not {_brief(value.span)}", value.span, advice)


def _brief(span: Span) -> str:
    line = span.text.partition("\n")[0][:60]
    return line if line == span.text else f"{line}..."
