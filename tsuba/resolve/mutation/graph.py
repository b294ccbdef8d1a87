"""Where objects may go, and which variables a write to one is held against.

The order of statements is ignored, and so is which call of a function is running. Numbers and strings are not followed.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from tsuba.diagnostics import Span
from tsuba.resolve.model import Binding

Kind = Literal["record", "array", "map", "bytes", "function", "class", "namespace", "builtin"]
DATA: Collection[Kind] = ("record", "array", "map", "bytes")
UNKNOWN_KEY = "\0"
"""The field that a store with a computed key goes to, and that any load may therefore come from."""
_EXACT_STEPS = 200_000
_STEPS_PER_USE = 10
_CROWD = 8
"""Solving exactly can take cubic time. So once those steps are spent, a cell with this many objects takes no more."""
_SIZES = ("length", "size", "byteLength", "byteOffset")


@dataclass(eq=False, slots=True)
class Cell:
    """A variable, a field or the value of an expression, with the objects that it may hold."""

    binding: Binding | None = None
    owner: Object | None = None
    """The object whose field this is, or the closure that captured this variable."""
    is_result: bool = False
    """It holds what a function returns."""
    objects: dict[Object, None] = field(default_factory=dict)
    sources: list[Cell] = field(default_factory=list)
    targets: list[Cell] = field(default_factory=list)
    loaded_from: list[tuple[Cell, Object, Cell]] = field(default_factory=list)
    """For `a.b`: the cell of `a`, an object in it, and that object's field."""
    watchers: list[Callable[[Object], None]] = field(default_factory=list)


class Object:
    """Stands for all the objects that one expression makes."""

    def __init__(self, kind: Kind, call: Callable[[Call], None] | None = None, name: str = "") -> None:
        self.kind = kind
        self.call = call
        self.name = name
        self.cell = Cell(objects={self: None})
        self.fields: dict[str | None, Cell] = {}
        """Under None are the objects of all the fields together."""
        self.spreads: list[tuple[Cell, Container[str | None]]] = []
        """Each `...source` in its literal, with the keys that it does not take from there."""
        self.captured: dict[Binding | None, Cell] = {}
        """Under None is an arrow's `this`."""


class Call(NamedTuple):
    span: Span
    args: list[Cell]
    result: Cell
    receiver: Cell
    spread: Cell | None = None
    """The arguments from the first `...` on, whose positions are unknown."""

    def arg(self, position: int) -> Cell:
        return self.args[position] if position < len(self.args) else self.spread or Cell()

    def rest(self, start: int = 0) -> list[Cell]:
        return self.args[start:] + ([self.spread] if self.spread else [])


class Write(NamedTuple):
    cell: Cell
    span: Span
    kinds: Collection[Kind] = (*DATA, "function", "class", "namespace")
    unless: Cell | None = None
    """It is no write if this cell holds anything."""


_Reference = tuple[Cell, Object]


class Graph:
    def __init__(
        self, builtin: Callable[[str], Object], builtin_member: Callable[[Object, str | None], Object | None]
    ) -> None:
        self.foreign = builtin("foreign")
        """Stands for all that comes from code that cannot be seen."""
        self.crowd = builtin("crowd")
        """Stands for the objects that a full cell turned away. Whatever holds it counts as changed."""
        self.writes: list[Write] = []
        self.stateful: dict[Object, Span] = {}
        """The closures that change a variable of the function around them."""
        self.getters: set[Cell] = set()
        """The `this` of each getter. If that is written, a mere read may change the object."""
        self.siblings: list[list[Cell]] = []
        """The variables that one pattern takes from the result of one call."""
        self._builtin_member = builtin_member
        self._given_away: set[Object] = set()
        self._turned_away: dict[_Reference, Span] = {}
        self._arrivals: list[_Reference] = []
        self._notices: list[tuple[Callable[[Object], None], Object]] = []

    def copy(self, source: Cell, target: Cell) -> None:
        source.targets.append(target)
        target.sources.append(source)
        self._arrivals += ((target, held) for held in source.objects)

    def watch(self, cell: Cell, watcher: Callable[[Object], None]) -> None:
        """Calls the watcher once with each object that the cell holds or will hold."""
        cell.watchers.append(watcher)
        self._notices += ((watcher, held) for held in cell.objects)

    def call(self, callee: Cell, call: Call) -> None:
        self.watch(callee, lambda function: function.call(call) if function.call else None)

    def field(self, container: Object, key: str | None) -> Cell:
        if key not in container.fields:
            cell = container.fields[key] = Cell(owner=container)
            if key is not None:
                self.copy(cell, self.field(container, None))
            for source, left_out in container.spreads:
                if key != UNKNOWN_KEY and key not in left_out:
                    self.load(source, key, cell)
        return container.fields[key]

    def spread(self, source: Cell, container: Object, left_out: Container[str | None]) -> None:
        """`{ ...source }`. A field is copied when something first asks for it."""
        container.spreads.append((source, left_out))
        for key, cell in container.fields.items():
            if key != UNKNOWN_KEY and key not in left_out:
                self.load(source, key, cell)

    def load(self, base: Cell, key: str | None, target: Cell | None = None) -> Cell:
        """`base[key]`, where a key of None is any."""
        result = target or Cell()

        def load_from(container: Object) -> None:
            if member := self._builtin_member(container, key):
                self.copy(member.cell, result)
            if container.kind != "builtin":
                is_exact = key is None or (key in _SIZES and container.kind != "record")
                for name in [key] if is_exact else [key, UNKNOWN_KEY]:
                    result.loaded_from.append((base, container, self.field(container, name)))
                    self.copy(self.field(container, name), result)

        self.watch(base, load_from)
        return result

    def array(self, *elements: Cell, kind: Kind = "array") -> Cell:
        """A new collection of these elements, in no known order."""
        made = Object(kind)
        for element in elements:
            self.copy(element, self.field(made, UNKNOWN_KEY))
        return made.cell

    def store(self, base: Cell, key: str | None, value: Cell, span: Span) -> None:
        """`base[key] = value`, where a key of None is computed."""

        def store_in(container: Object) -> None:
            if container.kind == "builtin":
                self.give_away(value, span)
            else:
                self.copy(value, self.field(container, UNKNOWN_KEY if key is None else key))

        self.writes.append(Write(base, span))
        self.watch(base, store_in)

    def give_away(self, cell: Cell, span: Span) -> None:
        """Foreign code may write to these objects at any depth, and call the functions among them."""
        self.writes.append(Write(cell, span, DATA))
        self.watch(cell, partial(self._give_inside_away, span))

    def _give_inside_away(self, span: Span, held: Object) -> None:
        if held.kind != "builtin" and held not in self._given_away:
            self._given_away.add(held)
            result = Cell()
            self.give_away(self.field(held, None), span)
            self.give_away(result, span)
            self.call(held.cell, Call(span, [], result, self.foreign.cell, spread=self.foreign.cell))

    def solve(self, program: Span) -> None:
        """Sends every object wherever it may go. One that a full cell turns away is given away, at `program`."""
        steps = -_STEPS_PER_USE * len(self._notices)
        while self._arrivals or self._notices:
            steps += 1
            if not self._arrivals:
                watcher, held = self._notices.pop()
                watcher(held)
                continue
            cell, held = self._arrivals.pop()
            if held in cell.objects:
                continue
            if steps > _EXACT_STEPS and len(cell.objects) >= _CROWD and held is not self.crowd:
                self._turned_away |= {(cell, held): program} if held.kind in DATA else {}
                self._give_inside_away(program, held)
                self.stateful[self.crowd] = program
                self.copy(self.crowd.cell, cell)
                continue
            cell.objects[held] = None
            self._arrivals += ((target, held) for target in cell.targets)
            self._notices += ((watcher, held) for watcher in cell.watchers)

    def blame(self) -> None:
        """Sets `Binding.mutation`."""
        written: dict[_Reference, Span] = {}
        for cell, span, kinds, unless in sorted(self.writes, key=lambda write: write.span.start):
            if not (unless and unless.objects):
                _trace({(cell, held): span for held in cell.objects if held.kind in kinds}, _earlier, written)
        _trace(self._turned_away, _earlier, written)
        _flag(written)
        # After `const b = a` or `f(a)`, the local `b` and the parameter of `f` change with `a`. A module's constant
        # needs no such rule, as the elaborator meets `a` when it evaluates `b`.
        variables = {reference: span for reference, span in written.items() if reference[0].binding}
        aliases = _trace(variables, lambda cell, held: () if cell.is_result else _later(cell, held), {})
        _flag({(cell, held): span for (cell, held), span in aliases.items() if cell.binding and cell.binding.function})
        for (cell, held), span in written.items():
            if cell in self.getters:
                self.stateful.setdefault(held, span)
            if cell.owner and cell in cell.owner.captured.values():
                self.stateful.setdefault(cell.owner, span)
        # Whatever holds a closure with state may change at each call of it.
        _flag(_trace({(closure.cell, closure): span for closure, span in self.stateful.items()}, _later, {}))
        changed = {held for _, held in written}
        for cells in self.siblings:
            self._blame_siblings(cells, changed)

    def _blame_siblings(self, cells: list[Cell], changed: set[Object]) -> None:
        """In `const [a, b] = pair()` no variable holds the pair, and its parts may share an object or a variable."""
        spans = {cell: cell.binding.mutation for cell in cells if cell.binding and cell.binding.mutation}
        if 0 < len(spans) < len(cells):
            inside, span = _inside(spans), next(iter(spans.values()))
            shared, has_state = inside & changed, not inside.isdisjoint(self.stateful)
            parts = ((cell, held) for cell in cells for held in _inside([cell]))
            _flag({(cell, held): span for cell, held in parts if held in shared or (has_state and held.captured)})


def _flag(references: dict[_Reference, Span]) -> None:
    for (cell, _), span in references.items():
        if cell.binding and cell.binding.mutation is None:
            cell.binding.mutation = span


def _trace(
    starts: dict[_Reference, Span], step: Callable[[Cell, Object], Iterable[_Reference]], found: dict[_Reference, Span]
) -> dict[_Reference, Span]:
    """Adds to `found` each reference that steps lead to, with the span of the start that led there."""
    pending = list(starts.items())
    for reference, span in pending:
        if reference not in found:
            found[reference] = span
            pending += ((following, span) for following in step(*reference))
    return found


def _earlier(cell: Cell, held: Object) -> Iterator[_Reference]:
    """Where the cell got the object from, and the objects out of which it was read."""
    yield from ((source, held) for source in cell.sources if held in source.objects)
    for base, container, member in cell.loaded_from:
        # The members of a namespace are variables in their own right.
        if held in member.objects and container.kind != "namespace":
            yield base, container


def _later(cell: Cell, held: Object) -> Iterator[_Reference]:
    """Where the object goes from the cell, and the object that holds it there."""
    yield from ((target, held) for target in cell.targets if held in target.objects)
    if cell.owner and cell.owner.kind != "namespace":
        yield cell.owner.cell, cell.owner


def _inside(cells: Iterable[Cell]) -> set[Object]:
    """The objects in these cells, at any depth."""
    found: set[Object] = set()
    pending = list(cells)
    for cell in pending:
        for held in cell.objects.keys() - found:
            found.add(held)
            pending += (*held.fields.values(), *held.captured.values())
    return found
