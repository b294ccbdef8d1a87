"""Records what a build asked of the file system, so that a later one can tell whether any answer has changed."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from pathlib import Path

from tsuba.diagnostics import CompileError, Source
from tsuba.workspace.layout import list_folders, list_sources
from tsuba.workspace.text import decode, read_bytes


class Inputs:
    """Files are read, probed and listed through this, and it remembers each answer."""

    def __init__(self, records: Iterable[Sequence[str]] = ()) -> None:
        self._answers = {(question, path): answer for question, path, answer in records}

    def records(self) -> list[tuple[str, str, str]]:
        """Plain data for JSON, from which `Inputs(records)` makes this again."""
        return sorted((question, path, answer) for (question, path), answer in self._answers.items())

    def extend(self, records: Iterable[Sequence[str]]) -> None:
        self._answers |= Inputs(records)._answers

    def unchanged(self) -> bool:
        """Whether the file system still gives every answer."""
        return all(
            question in _QUESTIONS and _QUESTIONS[question](Path(path)) == answer
            for (question, path), answer in self._answers.items()
        )

    @property
    def files(self) -> dict[Path, str]:
        """The SHA-256 of each file that was read."""
        return {Path(path): answer for question, path, answer in self.records() if question == "content" and answer}

    def read(self, path: Path, name: str, code: str = "syntax") -> Source:
        """Raises `CompileError`, with `code` for bytes that are not text."""
        self._answers["content", str(path)] = ""
        data = read_bytes(path)
        self._answers["content", str(path)] = sha256(data).hexdigest()
        return decode(data, path, name, code)

    def is_file(self, path: Path) -> bool:
        return bool(self._ask("file", path))

    def real_path(self, path: Path) -> Path:
        return Path(self._ask("link", path))

    def folders(self, parent: Path) -> list[Path]:
        found = list_folders(parent)
        self._answers["folders", str(parent)] = _digest(found)
        return found

    def sources(self, root: Path, include_tests: bool) -> list[Path]:
        found = list_sources(root, include_tests)
        self._answers["sources and tests" if include_tests else "sources", str(root)] = _digest(found)
        return found

    def _ask(self, question: str, path: Path) -> str:
        key = question, str(path)
        if key not in self._answers:
            self._answers[key] = _QUESTIONS[question](path)
        return self._answers[key]


def _digest(paths: list[Path]) -> str:
    return sha256(b"\0".join(map(os.fsencode, paths))).hexdigest()


def _content(path: Path) -> str:
    try:
        return sha256(read_bytes(path)).hexdigest()
    except CompileError:
        return ""


_QUESTIONS: dict[str, Callable[[Path], str]] = {
    "content": _content,
    "file": lambda path: "yes" if os.path.isfile(path) else "",
    "link": os.path.realpath,
    "folders": lambda path: _digest(list_folders(path)),
    "sources": lambda path: _digest(list_sources(path, False)),
    "sources and tests": lambda path: _digest(list_sources(path, True)),
}
