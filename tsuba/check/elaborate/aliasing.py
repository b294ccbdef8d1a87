"""Refuses a write where a record or an array had to be copied, JavaScript would share it, and the difference shows.

Copies, reads and writes leave notes among the IR's statements, for the slots that a previous pass found at risk.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.values import Site
from tsuba.diagnostics import Note, Position, Report
from tsuba.ir import nodes as ir
from tsuba.ir.flow import Forward
from tsuba.ir.walk import all_bodies

_Kind = Literal["made", "copied", "added", "read", "written"]


@dataclass(slots=True, eq=False)
class _Event(ir.Stmt):
    kind: _Kind
    site: Site
    source: Site


def note(cx: Context, kind: _Kind, site: Site | None, at: Position, source: Site | None = -1) -> None:
    """`copied` replaces what the site held. `added` puts the source beside it, as one element among others."""
    if site is None or source is None or site < 0:
        return
    if kind == "written":
        cx.written.add(site)
    elif source >= 0:
        cx.copies.append((site, source))
    if cx.inference.knows("watched", site):
        cx.block.append(_Event(at, kind, site, source))


def watch_risks(cx: Context) -> None:
    """Marks all that copies connect to something written."""
    neighbours: dict[Site, list[Site]] = {}
    for one, other in cx.copies:
        neighbours.setdefault(one, []).append(other)
        neighbours.setdefault(other, []).append(one)
    pending = [site for site in cx.written if site in neighbours]
    while pending:
        site = pending.pop()
        cx.inference.learn("watched", site)
        pending.extend(neighbours.pop(site, ()))


def check_and_remove_notes(cx: Context, body: ir.Body) -> None:
    if cx.copies:
        _Sharing(cx.report).run(body, _State(frozenset(), frozenset()))
    for each in all_bodies(body):
        each[:] = [stmt for stmt in each if not isinstance(stmt, _Event)]


class _State(NamedTuple):
    shared: frozenset[tuple[Site, Site]]
    """Pairs that may be one object in JavaScript, both ways round."""
    stale: frozenset[tuple[Site, Position]]
    """Sites that missed a write."""


class _Sharing(Forward[_State]):
    def __init__(self, report: Report) -> None:
        super().__init__()
        self.report = report

    def join(self, left: _State, right: _State) -> _State:
        return _State(left.shared | right.shared, left.stale | right.stale)

    def transfer(self, stmt: ir.Stmt, state: _State) -> _State:
        if not isinstance(stmt, _Event):
            return state
        (shared, stale), site = state, stmt.site
        if stmt.kind == "read":
            for write in (write for missed, write in stale if missed == site):
                self._refuse(write, stmt.at)
            return state
        if stmt.kind == "written":
            return _State(shared, stale | {(other, stmt.at) for one, other in shared if one == site})
        others = {stmt.source, *(other for one, other in shared if one == stmt.source)} - {site, -1}
        inherited = {(site, write) for missed, write in stale if missed == stmt.source}
        if stmt.kind != "added":
            shared = frozenset(pair for pair in shared if site not in pair)
            stale = frozenset(entry for entry in stale if entry[0] != site)
        return _State(shared.union(*({(site, other), (other, site)} for other in others)), stale | inherited)

    def _refuse(self, write: Position, read: Position) -> None:
        self.report.error(
            "aliasing",
            "JavaScript would show this write through another name, which here holds a copy",
            write,
            "copy on purpose, as in `{ ...p }` or `[...a]`, or keep one `const` name and assign its fields",
            [Note("the other name is read here", read.span)],
        )
