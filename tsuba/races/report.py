"""Puts races into words: as errors of the build, and as the checks of a launch."""

from __future__ import annotations

from tsuba.diagnostics import Diagnostic, Note, Position
from tsuba.ir import nodes as ir
from tsuba.ir.types import Pointer, innermost
from tsuba.lower.refusals import fact_names
from tsuba.manifest import LARGEST_WHOLE, Formula, LaunchCheck, Message
from tsuba.manifest.checks import joined
from tsuba.races.accesses import Access
from tsuba.races.launches import value_in
from tsuba.races.orbits import leaves
from tsuba.races.replay import Replayed
from tsuba.races.solver import Model
from tsuba.races.subject import Axis, Subject
from tsuba.races.unwritten import UnwrittenRead
from tsuba.races.witnesses import Party, Witness
from tsuba.ranges.formulas import Writer
from tsuba.ranges.polynomials import ZERO, Poly, number

_LARGEST_FORMULA, _MOST_NAMED = 600, 4
_ONE_EACH = "give each thread its own element, let one thread write, or use an atomic"


def own_line(at: Position) -> int:
    """In the kernel itself, where a helper has the code."""
    return [at.span, *at.callers()][-1].line


def _element_size(access: Access) -> int:
    root = access.root
    if isinstance(root, ir.Allocation):
        return innermost(root.layout).size
    assert isinstance(root.type, Pointer)
    return root.type.element.size


def _triple(subject: Subject, place: dict[Axis, int], *, of_grid: bool) -> str:
    along = {axis.number: index for axis, index in place.items() if axis.is_of_grid == of_grid}
    return str(tuple(along.get(number, 0) for number in range(3)))


def _circumstances(subject: Subject, accesses: list[Access], block: dict[Axis, int], launch: Model) -> str:
    """The values that it takes to get there."""
    tests = (step.condition for access in accesses for step in access.path.steps() if step.role == "branch")
    sources, names = (
        subject.sources(*(part for access in accesses for part in (access.offset, access.goes_there)), *tests),
        fact_names(subject.kernel),
    )
    parts = []
    arguments = {atom for atom in launch if isinstance(atom.detail, tuple) and atom.detail[0] == "argument"}
    for atom in sorted(atom for atom in sources | arguments if atom.kind == "fact"):
        assert isinstance(atom.detail, tuple)
        kind, index = atom.detail
        name = {"argument": "{}", "length": "{}.length"}.get(kind)
        if name or kind in ("grid", "block"):
            name = name.format(names[index]) if name else f"{kind}Dim{'XYZ'[index]}()"
            parts.append(f"`{name}` is {value_in(atom.poly, launch)}")
    where = f", in block {_triple(subject, block, of_grid=True)}" if any(block.values()) else ""
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
    return where + (f", when {listed}" if parts else "")


def of_replay(subject: Subject, race: Replayed) -> Diagnostic:
    earlier, later = sorted(race[:2], key=lambda use: use.access.order)
    sizes = [value_in(subject.launch.ops[f"blockDim{axis}"], race.launch) for axis in "XY"]

    def thread(rank: int) -> str:
        return f"thread {rank % sizes[0], rank // sizes[0] % sizes[1], rank // sizes[0] // sizes[1]}"

    index = max(earlier.offset, later.offset) // _element_size(later.access)
    when = _circumstances(subject, [earlier.access, later.access], race.block, race.launch)
    return _race(
        subject, (earlier.access, thread(earlier.rank)), (later.access, thread(later.rank)), f"index {index}", when
    )


def of_witness(subject: Subject, witness: Witness) -> Diagnostic:
    """For one that holds in every launch."""

    def thread(party: Party, moved: Axis | None = None) -> tuple[Access, str]:
        place = {axis: value_in(index, {}) + (axis == moved) for axis, index in party.place.items()}
        return party.access, f"thread {_triple(subject, place, of_grid=False)}"

    moved = next((axis for axis in witness.axes if not axis.size.terms), None)
    where = "one element"
    if witness.offset is not None and not witness.offset.terms:
        where = f"index {witness.offset.constant // _element_size(witness.earlier.access)}"
    return _race(subject, thread(witness.earlier), thread(witness.later, moved), where, "")


def _race(subject: Subject, first: tuple[Access, str], second: tuple[Access, str], where: str, when: str) -> Diagnostic:
    (earlier, one), (later, other) = first, second
    message = (
        f"{one} {earlier.kind.verb}s {where} of {subject.name_of(earlier.root)} on line {own_line(earlier.at)}, and "
        f"{other} {later.kind.verb}s it on line {own_line(later.at)}, with nothing to order them{when}"
    )
    if earlier.kind.queue or later.kind.queue:
        help = f"wait for the `{earlier.kind.queue or later.kind.queue}`, and then call `syncthreads()`"
    elif earlier.stmt is later.stmt:
        help = _ONE_EACH if earlier is later else "read into a variable, call `syncthreads()`, and then write"
    else:
        help = "put `syncthreads()` between them"
        help += "; in a loop, one is needed before the next round too" * bool(set(earlier.loops) & set(later.loops))
    help += "; if no launch has such values, say so in `expects`" * ("when" in when)
    notes = (Note(f"the other thread's {earlier.kind.verb}", earlier.at.span),) * (earlier.at.span != later.at.span)
    return Diagnostic("race", message, later.at, help, notes)


def of_unwritten(subject: Subject, read: UnwrittenRead) -> Diagnostic:
    access = read.access
    where = "an element" if read.offset is None else f"index {read.offset // _element_size(access)}"
    block = {axis: index for axis, index in read.place.items() if axis.is_of_grid}
    writes = [family.first for family in subject.accesses.families if family.root is access.root and family.kind.writes]
    when = _circumstances(subject, [access, *writes], block, read.launch)
    message = (
        f"thread {_triple(subject, read.place, of_grid=False)} reads {where} of {subject.name_of(access.root)}, "
        f"which no thread has written{when}"
    )
    help = "shared memory starts with no defined contents: write it, and call `syncthreads()`, before this"
    return Diagnostic(
        "uninitialized", message, access.at, help + "; or rule those values out in `expects`" * ("when" in when)
    )


def launch_check(subject: Subject, witness: Witness) -> LaunchCheck | None:
    """None if its formula would be too long."""
    writer, condition = Writer(longest=_LARGEST_FORMULA), witness.holds(subject.algebra)
    fails = writer.value(condition)
    for fact in leaves(condition):
        if max(-fact.low, fact.high) > LARGEST_WHOLE:
            # No host could work it out, and that is no reason to refuse.
            named: Formula = list(fact.detail) if isinstance(fact.detail, tuple) else 0
            fails = ["and", ["and", ["le", named, LARGEST_WHOLE], ["ge", named, -LARGEST_WHOLE]], fails]
    message = joined([f"In kernel `{subject.kernel.name}`, ", *_problem(subject, witness, writer)])
    # An empty grid runs nothing. Most launches fail the test before this one.
    fails = ["and", fails, ["and", ["grid", 0], ["and", ["grid", 1], ["grid", 2]]]]
    span = witness.later.access.at.span
    check = LaunchCheck(code="race", holds=["not", fails], message=message, file=span.source.name, line=span.line)
    return None if writer.terms else check


def _problem(subject: Subject, witness: Witness, writer: Writer) -> Message:
    def listed(values: list[Poly], brackets: str) -> Message:
        return [
            brackets[0],
            *[part for each in values for part in (", ", ["number", writer.value(each)])][1:],
            brackets[1],
        ]

    def sizes(name: str) -> Message:
        return listed([subject.launch.ops[f"{name}Dim{axis}"] for axis in "XYZ"], "[]")

    def party(party: Party) -> Message:
        along = {(axis.is_of_grid, axis.number): index for axis, index in party.place.items()}
        thread, block = (listed([along.get((kind, n), ZERO) for n in range(3)], "()") for kind in (False, True))
        return ["thread ", *thread, " of block ", *block, f" {party.access.kind.verb}s"]

    earlier, later = witness.earlier.access, witness.later.access
    name, line = subject.name_of(earlier.root), own_line(earlier.at)
    if witness.axes:
        ignored = " or ".join(f"`{axis.op}()`" for axis in witness.axes)
        shape = [" the grid is ", *sizes("grid"), " and the block is ", *sizes("block")]
        return [
            f"line {line} writes {name} whatever {ignored} is, so two threads write the same element when", *shape,
            ". Launch with a size of 1 there, or use that index in the kernel.",
        ]  # fmt: skip
    element: Message = [" an element"]
    if witness.offset is not None and subject.view(earlier.root) is None:
        element = [
            " index ",
            ["number", writer.value(subject.algebra.floor(witness.offset, number(_element_size(earlier))))],
        ]
    names, facts = fact_names(subject.kernel), (atom.detail for atom in leaves(*witness.conditions))
    scalars = [
        fact for fact in facts
        if isinstance(fact, tuple) and fact[0] == "argument"
        if not isinstance(subject.kernel.arguments[fact[1]].type, Pointer)
    ]  # fmt: skip
    when = [
        part for fact in scalars[:_MOST_NAMED] for part in (f"`{names[fact[1]]}` is ", ["number", list(fact)], ", ")
    ]
    if earlier.root is later.root:
        through, help = "", f"Change those values, or {_ONE_EACH}."
    else:
        through, help = f" through {subject.name_of(later.root)}", "Pass arrays that do not overlap."
    return [
        *party(witness.earlier), *element, f" of {name} on line {line}, and ", *party(witness.later),
        f" it{through} on line {own_line(later.at)}, with nothing to order them, when ", *when, "the grid is ",
        *sizes("grid"), " and the block is ", *sizes("block"), f". {help}",
    ]  # fmt: skip
