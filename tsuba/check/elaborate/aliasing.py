"""Refuses a write where a record or an array had to be copied, JavaScript would share it, and the difference shows.

Copies, reads and writes leave notes among the IR's statements, for the slots that a previous pass found at risk.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tsuba.check.elaborate.context import Context
from tsuba.check.elaborate.values import Site, Stored, Value
from tsuba.diagnostics import CompileError, Note, Position, Report
from tsuba.ir import nodes as ir
from tsuba.ir import types
from tsuba.ir.flow import Forward
from tsuba.ir.walk import all_bodies

_Kind = Literal["made", "copied", "added", "listed", "read", "written"]


@dataclass(slots=True, eq=False)
class _Event(ir.Stmt):
    kind: _Kind
    site: Site
    source: Site
    height: int = 0
    """Of the value written: 0 for a scalar."""


def height_of(layout: types.Layout) -> int:
    if isinstance(layout, types.Struct):
        return 1 + max(map(height_of, layout.members.values()))
    return 1 + height_of(layout.element) if isinstance(layout, types.Array) else 0


def note(cx: Context, kind: _Kind, site: Site | None, at: Position, source: Site | None = -1, height: int = 0) -> None:
    """`copied` replaces what the site held, and `added` may. `listed` makes the source one element among others."""
    if site is None or source is None or site < 0:
        return
    if site in cx.chosen or source in cx.chosen:
        for one in cx.chosen.get(site, [site]):
            for index, other in enumerate(cx.chosen.get(source, [source])):
                note(cx, "added" if index else kind, one, at, other, height)
        return
    if kind == "written":
        cx.written.add(site)
    elif source >= 0:
        cx.copies.append((site, source))
        cx.linked.update((site, source))
    if cx.inference.knows("watched", site):
        cx.block.append(_Event(at, kind, site, source, height))
    if source in cx.pointed_to:
        note(cx, "written", source, at)  # A pointer can change it at any time,
    for seen in sorted(cx.pointed_to - {site}) if kind == "written" and site in cx.linked else ():
        note(cx, "read", seen, at)  # and read it.


def choice_of(cx: Context, arrays: Iterable[Stored]) -> Site | None:
    """One site that stands for whichever of the arrays is chosen."""
    sites = sorted({one for each in arrays if each.site is not None for one in cx.chosen.get(each.site, [each.site])})
    if not sites:
        return None
    cx.chosen[site := cx.inference.site("chosen", *sites)] = sites
    return site


def refuse_replaced(cx: Context, holder: Value, since: int, at: Position) -> None:
    """In `v.x += f()`, JavaScript stays with the old record if `f` assigns to `v`. Here that one is overwritten."""
    if len(cx.replaced) == since:
        return
    storage: list[object] = [holder]
    if isinstance(holder, Stored):
        sites = [] if holder.site is None else cx.chosen.get(holder.site, [holder.site])
        storage = [*sites, *((site, "part") for site in sites if holder.is_part)]
    for replaced, write in cx.replaced[since:]:
        if replaced in storage:
            message = "this replaces a record or an array in the middle of an expression that uses it"
            help = "make it a statement of its own, before or after"
            raise CompileError("aliasing", message, write, help, [Note("it is in use here", at.span)])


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
        _Sharing(cx.report, cx.heights).run(body, _State(frozenset(), frozenset()))
    for each in all_bodies(body):
        each[:] = [stmt for stmt in each if not isinstance(stmt, _Event)]


class _State(NamedTuple):
    shared: frozenset[tuple[Site, Site]]
    """Pairs that may be one object in JavaScript, both ways round."""
    stale: frozenset[tuple[Site, Position]]
    """Sites that missed a write."""


class _Sharing(Forward[_State]):
    def __init__(self, report: Report, heights: dict[Site, int]) -> None:
        super().__init__()
        self.report, self.heights = report, heights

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
            # Replacing a whole part shows only in what holds that part, not in an earlier copy of the part itself.
            holders = [
                other
                for one, other in shared
                if one == site and (not stmt.height or self.heights.get(other, 1) - (other == site) > stmt.height)
            ]
            return _State(shared, stale | {(other, stmt.at) for other in holders})
        others = {stmt.source, *(other for one, other in shared if one == stmt.source)} - {-1}
        # An array is its own other name when two of its elements may be one object.
        has_twins = (stmt.source, stmt.source) in shared or (stmt.kind == "listed" and site in others)
        others = others | {site} if has_twins else others - {site}
        inherited = {(site, write) for missed, write in stale if missed == stmt.source}
        if stmt.kind in ("made", "copied"):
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
