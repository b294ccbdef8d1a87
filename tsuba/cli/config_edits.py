"""Adds to the settings files of Vite, Rollup and ESLint, which are programs. All that they hold stays as it is."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from tsuba.diagnostics import CompileError, Report, Source
from tsuba.limits import deep_recursion
from tsuba.parse import tree
from tsuba.parse.parser import parse_module
from tsuba.workspace import read_source

Insertion = tuple[int, str]
_DEEPEST = 20
_LIST_MAKERS = ("defineConfig", "config")
"""ESLint's and typescript-eslint's, which take configurations as arguments too."""


class Unfamiliar(Exception):
    """The file has a form to which nothing can safely be added."""


class ConfigFile:
    """Its methods give the file's new bytes. They and the constructor raise `Unfamiliar`."""

    def __init__(self, path: Path) -> None:
        try:
            self._raw = path.read_bytes().decode()
            self._source: Source = read_source(path, path.name)
        except (OSError, UnicodeDecodeError, CompileError):
            raise Unfamiliar from None
        with deep_recursion():
            self._body = parse_module(self._source, report := Report()).body
        if report.failed:
            raise Unfamiliar
        self._imports = [statement for statement in self._body if isinstance(statement, tree.Import)]
        strings = (node for statement in self._body for node in tree.walk(statement) if isinstance(node, tree.String))
        self._quote = next((node.span.text[0] for node in strings if node.span.text[0] in "'\""), '"')

    def with_plugin(self, module: str) -> bytes:
        if not any(isinstance(statement, tree.Export) for statement in self._body):
            raise Unfamiliar  # CommonJS has no `import`.
        name = "tsubaPlugin" if re.search(r"\btsuba\b", self._source.text) else "tsuba"
        insertions = [found for config in self._objects(self._exported(), 0) for found in self._plugin(config, name)]
        last = self._imports[-1] if self._imports else None
        line = f"import {name} from {self._quote}{module}{self._quote}"
        if last is None:
            return self._with([(self._start_of_code(), f"{line};\n\n"), *insertions])
        rest = re.compile(r";?[ \t]*(//.*)?$", re.MULTILINE).match(self._source.text, last.span.end)
        has_semicolon = ";" in self._source.text[last.span.end - 1 : last.span.end + 1]
        at, end = (rest.end(), ";" * has_semicolon) if rest else (last.span.end, ";")
        return self._with([(at, f"\n{line}{end}"), *insertions])

    def with_ignored(self, patterns: list[str]) -> bytes:
        listed = ", ".join(f"{self._quote}{pattern}{self._quote}" for pattern in patterns)
        value = self._followed(self._exported())
        if isinstance(value, tree.Call) and re.split(r"\W", value.callee.span.text)[-1] in _LIST_MAKERS:
            if not value.args or not isinstance(self._followed(value.args[0]), tree.ArrayLiteral):
                opening = self._source.text.index("(", value.callee.span.end)
                return self._with([self._first_in(opening, f"{{ ignores: [{listed}] }}")])
            value = self._followed(value.args[0])
        if not isinstance(value, tree.ArrayLiteral):
            raise Unfamiliar
        return self._with([self._first_in(value.span.start, f"{{ ignores: [{listed}] }}")])

    def _exported(self) -> tree.Expr:
        for statement in self._body:
            match statement:
                case tree.Export(
                    is_default=True,
                    declaration=tree.Variables(declarators=[tree.Declarator(value=tree.Expr() as value)])
                    | tree.FunctionDecl(function=value),
                ):
                    return value
                case tree.ExprStmt(value=tree.Assign(op="=") as assign) if assign.target.span.text == "module.exports":
                    return assign.value
        raise Unfamiliar

    def _followed(self, value: tree.Expr) -> tree.Expr:
        """Through casts, and the name of a constant that is declared once."""
        for _ in range(_DEEPEST):
            if isinstance(value, tree.Cast):
                value = value.value
            elif isinstance(value, tree.Name):
                nodes = (node for statement in self._body for node in tree.walk(statement))
                declarators = [
                    (declarator, node.kind)
                    for node in nodes
                    if isinstance(node, tree.Variables)
                    for declarator in node.declarators
                    if declarator.target.span.text == value.name
                ]
                if [kind for _, kind in declarators] != ["const"] or declarators[0][0].value is None:
                    break
                value = declarators[0][0].value
            else:
                break
        return value

    def _objects(self, value: tree.Expr, depth: int) -> list[tree.ObjectLiteral]:
        """Each configuration that the value may be or hold."""
        parts: list[tree.Expr] = []
        match value := self._followed(value):
            case tree.ObjectLiteral():
                return [value]
            case tree.Call(callee=tree.Name(name="defineConfig" | "defineProject" | "mergeConfig")):
                parts = value.args[1:2] if value.callee.span.text == "mergeConfig" else value.args[:1]
            case tree.ArrayLiteral():
                parts = value.items
            case tree.Conditional():
                parts = [value.then, value.otherwise]
            case tree.Function(body=body):
                parts = [body] if isinstance(body, tree.Expr) else list(_returned(body))
        if not parts or depth > _DEEPEST:
            raise Unfamiliar
        return list(dict.fromkeys(found for part in parts for found in self._objects(part, depth + 1)))

    def _plugin(self, config: tree.ObjectLiteral, name: str) -> list[Insertion]:
        for member in reversed(config.members):
            if isinstance(member, tree.Spread):
                raise Unfamiliar  # It may have `plugins`, of which one list would replace the other.
            if isinstance(member.key, tree.String) and member.key.value == "plugins":
                if member.value is None or member.kind != "value":
                    raise Unfamiliar
                if isinstance(member.value, tree.ArrayLiteral):
                    return [self._first_in(member.value.span.start, f"{name}()")]
                # Vite and Rollup flatten lists of plugins.
                colon = re.compile(r"\s*:\s*").match(self._source.text, member.key.span.end)
                start = (colon.end(), f"[{name}(), ") if colon else (member.span.start, f"plugins: [{name}(), ")
                if not colon and member.span.text != "plugins":
                    raise Unfamiliar
                return [start, (member.span.end, "]")]
        return [self._first_in(config.span.start, f"plugins: [{name}()]")]

    def _first_in(self, opening: int, item: str) -> Insertion:
        """Puts an item after an opening bracket: on a line of its own, if the others are."""
        text = self._source.text
        if broken := re.compile(r"([ \t]*(?://.*)?)\n\s*?([ \t]*)(\S)").match(text, opening + 1):
            return broken.end(1), f"\n{broken[2]}{'  ' * (broken[3] in ')]}')}{item},"
        following = text[opening + 1 :]
        if following.lstrip()[0] in ")]}":
            return opening + 1, f" {item} " if following[0] == "}" else item
        return opening + 1, f" {item}," if following[0] == " " else f"{item}, "

    def _start_of_code(self) -> int:
        """After a first line that must stay first, such as `/// <reference ... />`."""
        found = re.match(r"(?:(?:#!|///|// *@ts-).*\n)*", self._source.text)
        return found.end() if found else 0

    def _with(self, insertions: list[Insertion]) -> bytes:
        """The offsets are those of the text with no byte order mark, and with `\\n` at the end of each line."""
        content = self._raw.lstrip("\ufeff")
        characters = re.findall(r"\r\n|.", content, re.DOTALL)
        ending = "\r\n" if "\r\n" in content else "\n"
        for offset, text in sorted(insertions, key=lambda insertion: insertion[0])[::-1]:
            characters.insert(offset, text.replace("\n", ending))
        return (self._raw.removesuffix(content) + "".join(characters)).encode()


def _returned(node: tree.Node) -> Iterator[tree.Expr]:
    for child in node.children():
        if isinstance(child, tree.Return) and child.value:
            yield child.value
        elif not isinstance(child, tree.Function):
            yield from _returned(child)
