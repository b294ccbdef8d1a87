"""Tells which lines of the library's index a program needs. The whole library takes seconds to load."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from tsuba.parse import tree
from tsuba.resolve.binder import Outline
from tsuba.resolve.model import Module, Referent

INDEX = "@tsuba/kernels/src/index.ts"


def unused_exports(
    index: Module, importers: Iterable[Outline], targets: Mapping[tree.String, Referent]
) -> list[tree.ExportList]:
    """There are none if a module takes the index as a whole, or asks for a name that no line has."""
    wanted = set()
    for outline in importers:
        if any(targets.get(path) is index for path in outline.dynamic_imports):
            return []
        for statement in outline.module.syntax.body:
            if isinstance(statement, tree.Import | tree.ExportList | tree.ExportAll) and statement.module:
                names = {item.name.name for item in getattr(statement, "specifiers", ())} or {"*"}
                wanted |= names if targets.get(statement.module) is index else set()
    lists = (line for line in index.syntax.body if isinstance(line, tree.ExportList))
    lines = {line: {item.alias.name for item in line.specifiers} for line in lists}
    if not wanted <= set().union(*lines.values()):
        return []
    return [line for line, names in lines.items() if not names & wanted]
