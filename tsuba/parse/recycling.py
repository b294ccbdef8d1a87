"""For an editor: top-level declarations whose text is as it was are moved over from the last tree, not read again."""

from __future__ import annotations

from typing import NamedTuple

from tsuba.diagnostics import Source, Span
from tsuba.parse import tree
from tsuba.parse.recovery import Recovery

_KEY_LENGTH = 32


class _Item(NamedTuple):
    text: str
    start: int
    statements: list[tree.Stmt]
    nodes: list[tree.Node]
    sized_callees: frozenset[str]
    """All that the earlier statements can change about how it reads."""


_Items = dict[str, _Item]
"""By the start of their first lines."""


class Recycler:
    """Parsing a file again takes its last tree apart, so that tree must be out of use."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, str], _Items] = {}

    def parser(self, source: Source) -> Recovery:
        parser = _Parser(source, self._files.get((source.path, source.name), {}))
        self._files[source.path, source.name] = parser.kept
        return parser


class _Parser(Recovery):
    def __init__(self, source: Source, earlier: _Items) -> None:
        super().__init__(source)
        self._earlier = earlier
        self.kept: _Items = {}

    def _list_item(self, exports: bool) -> list[tree.Stmt]:
        if self.depth > 1 or self.token == "import":
            return super()._list_item(exports)
        start, problems, sized_callees = self.start, len(self.problems), frozenset(self.sized_callees)
        key = self.text[start : start + _KEY_LENGTH].partition("\n")[0]
        item = self._earlier.get(key)
        if item and item.sized_callees == sized_callees and self.text.startswith(item.text, start):
            self.kept[key] = self._move(self._earlier.pop(key))
            return item.statements
        statements = super()._list_item(exports)
        text = self.text[start : self.previous_end]
        if len(self.problems) == problems and not self.shorthand_defaults and _is_closed(statements, text):
            nodes = list(dict.fromkeys(node for each in statements for node in tree.walk(each)))
            self.kept[key] = _Item(text, start, statements, nodes, sized_callees)
        return statements

    def _move(self, item: _Item) -> _Item:
        source, start = self.source, self.start
        by = start - item.start
        for node in item.nodes:
            _, first, end = node.span
            node.span = tuple.__new__(Span, (source, first + by, end + by))
        self.resume_at(start + len(item.text))
        return item._replace(start=start)


def _is_closed(statements: list[tree.Stmt], text: str) -> bool:
    """Whether it is a declaration that no text after it could have continued."""
    match statements:
        case [tree.Export(declaration=declared)] | [declared]:
            return isinstance(declared, tree.FunctionDecl) or (isinstance(declared, tree.Variables) and text[-1] == ";")
    return False
