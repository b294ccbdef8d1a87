"""Puts races into words: as errors of the build, and as the checks of a launch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tsuba.diagnostics import Diagnostic, Note, Position
from tsuba.ir import nodes as ir
from tsuba.ir.types import Pointer, innermost
from tsuba.lower.refusals import fact_names
from tsuba.manifest import Formula, LaunchCheck, Message
from tsuba.races.accesses import WARP, Access, is_block_barrier
from tsuba.races.checks import check_of
from tsuba.races.idle_axes import second_index_along
from tsuba.races.launches import value_in
from tsuba.races.orbits import leaves
from tsuba.races.replay.machine import COPIES
from tsuba.races.solver import Model
from tsuba.races.subject import Axis, Subject
from tsuba.races.trials import Finding, Refusal
from tsuba.races.unwritten import UnwrittenRead
from tsuba.races.witnesses import Party, Witness
from tsuba.ranges.polynomials import ZERO, Poly, number

_MOST_NAMED = 4
_ASYNCHRONOUS = (*COPIES, "cpAsync", "wgmma", "tmaStore")
_ONE_EACH = "give each thread its own element, let one thread write, or use an atomic"


def _lines_of(one: Position, other: Position) -> list[str]:
    """The outermost that tell them apart, as both may be reached through one call of a helper or a factory."""
    chains = [[at.span, *at.callers()][::-1] for at in (one, other)]
    outermost = chains[0][0], chains[1][0]
    apart = next((spans for spans in zip(*chains, strict=False) if spans[0].line != spans[1].line), outermost)
    return [
        f"line {span.line}" + f" of {span.source.name}" * (span.source is not outermost[0].source) for span in apart
    ]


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
    barriers = [subject.analysis.path(effect) for effect in subject.effects if is_block_barrier(effect)]
    paths = [*(access.path for access in accesses), *barriers]
    tests = (step.condition for path in paths for step in path.steps() if step.role == "branch")
    sources, names = (
        subject.sources(*(part for access in accesses for part in (access.offset, access.goes_there)), *tests),
        fact_names(subject.kernel),
    )
    parts = []
    for atom in sorted(atom for atom in sources if atom.kind == "fact"):
        assert isinstance(atom.detail, tuple)
        kind, index = atom.detail
        name = {"argument": "{}", "length": "{}.length"}.get(kind)
        if name or kind in ("grid", "block"):
            name = name.format(names[index]) if name else f"{kind}Dim{'XYZ'[index]}()"
            parts.append(f"`{name}` is {value_in(atom.poly, launch)}")
    where = f", in block {_triple(subject, block, of_grid=True)}" if any(block.values()) else ""
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
    return where + (f", when {listed}" if parts else "")


def of_finding(subject: Subject, finding: Finding) -> Diagnostic:
    uses = finding.uses
    if not any(use.access.kind.op in _ASYNCHRONOUS for use in uses):
        uses = tuple(sorted(uses, key=lambda use: use.access.order))
    are_in_one_block = uses[0].thread.block == uses[-1].thread.block
    block = {
        axis: uses[0].thread.block_index[axis.number] for axis in subject.axes if axis.is_of_grid and are_in_one_block
    }
    accesses = [use.access for use in uses]
    index = max(use.offset for use in uses) // _element_size(accesses[-1])
    names = [
        f"thread {use.thread.index}" + f" of block {use.thread.block_index}" * (not are_in_one_block) for use in uses
    ]
    if finding.code == "uninitialized":
        return _unwritten(subject, accesses[0], names[0], f"index {index}", block, finding.launch)
    when = _circumstances(subject, accesses, block, finding.launch)
    if finding.code == "deadlock":
        message = (
            f"{names[0]} waits for mbarrier {index} of {subject.name_of(accesses[0].root)}, where no thread arrives"
        )
        help = "call `mbarrierArrive` on it, in as many threads as `mbarrierInit` was told"
        return Diagnostic("deadlock", message + when, accesses[0].at, help)
    if len(uses) == 1:
        message = f"{_doing(accesses[0], names[0])} index {index} of {subject.name_of(accesses[0].root)}"
        help = "wait for every copy to land, and end a kernel whose blocks reach each other with `clusterSync()`"
        return Diagnostic("race", f"{message} in a block that may have ended by then{when}", accesses[0].at, help)
    barrier = "syncthreads" if are_in_one_block else "clusterSync"
    if are_in_one_block and len({use.thread.rank // WARP for use in uses}) == 1:
        is_for_some = all(subject.in_block.is_divergent(access.stmt) for access in accesses)
        barrier = "syncwarp" if is_for_some and "syncwarp" in subject.ops else barrier
    help = _way_to_order(subject, accesses[0], accesses[1], finding.is_too_early, barrier)
    if finding.is_up_to_data:
        when += ", with some data"
        help += "; if your data never leads there, test the indices too"
    return _race(subject, (accesses[0], names[0]), (accesses[1], names[1]), f"index {index}", when, help)


def _way_to_order(subject: Subject, earlier: Access, later: Access, is_too_early: bool, call: str) -> str:
    """If either is asynchronous, `earlier` is the one that started first."""
    barrier, ops = f"`{call}()`", (earlier.kind.op, later.kind.op)
    is_in_loop = not set(earlier.loops).isdisjoint(later.loops)
    if "mbarrier" in ops:
        return f"call {barrier} between `mbarrierInit` and every other use of the mbarrier"
    if (not later.kind.writes and ops[0] in COPIES) or (is_too_early and ops[1] in COPIES):
        return "before the read, call `mbarrierWait` on the copy's mbarrier, with the parity of this use of it"
    if ops[1] in COPIES:
        wait = f", after its `{earlier.kind.queue}Wait`" if earlier.kind.queue else ""
        return (
            f"before the copy, wait until this memory is free: each thread that uses it arrives at an mbarrier{wait}, "
            f"and the copy's thread waits for that phase. Or call {barrier} between them"
        )
    if queue := earlier.kind.queue or later.kind.queue:
        return f"wait for the `{queue}`, and then call {barrier}"
    if earlier is later:
        return _ONE_EACH
    if earlier.stmt is later.stmt:
        in_two_steps = f"read into a variable, call {barrier}, and then write"
        return f"end each round with {barrier}; if that is not enough, {in_two_steps}" if is_in_loop else in_two_steps
    if call != "clusterSync" and not subject.ops.isdisjoint({"mbarrierWait", "namedBarrierArrive"}):
        return f"let one thread arrive at a barrier after its access and the other wait for that, or call {barrier}"
    return f"put {barrier} between them" + "; in a loop, one is needed before the next round too" * is_in_loop


def of_witness(subject: Subject, witness: Witness) -> Diagnostic:
    """For one that holds in every launch."""

    def thread(party: Party, moved: Axis | None = None) -> tuple[Access, str]:
        place = {axis: value_in(index, {}) + (axis == moved) for axis, index in party.place.items()}
        return party.access, f"thread {_triple(subject, place, of_grid=False)}"

    moved = next((axis for axis in witness.axes if not axis.size.terms), None)
    where = "one element"
    if witness.offset is not None and not witness.offset.terms:
        where = f"index {witness.offset.constant // _element_size(witness.earlier.access)}"
    help = _way_to_order(subject, witness.earlier.access, witness.later.access, False, "syncthreads")
    return _race(subject, thread(witness.earlier), thread(witness.later, moved), where, "", help)


def _race(
    subject: Subject, first: tuple[Access, str], second: tuple[Access, str], where: str, when: str, help: str
) -> Diagnostic:
    (earlier, one), (later, other) = first, second
    lines = _lines_of(earlier.at, later.at)
    message = (
        f"{_doing(earlier, one)} {where} of {subject.name_of(earlier.root)} on {lines[0]}, and "
        f"{_doing(later, other)} it on {lines[1]}, with nothing to order them{when}"
    )
    help += "; if no launch has such values, say so in `expects`" * ("when" in when)
    label = f"the other {earlier.kind.verb}" if earlier.kind.verb == later.kind.verb else f"the {earlier.kind.verb}"
    notes = (Note(label, earlier.at.span),) * (earlier.at.span != later.at.span)
    return Diagnostic("race", message, later.at, help, notes)


def _doing(access: Access, thread: str) -> str:
    kind = access.kind
    if kind.op == "mbarrier":
        return f"{thread} {'sets up' if kind.writes else 'uses'}"
    return f"the `{kind.op}` of " * (kind.op in _ASYNCHRONOUS) + f"{thread} {kind.verb}s"


def of_unwritten(subject: Subject, read: UnwrittenRead) -> Diagnostic:
    where = "an element" if read.offset is None else f"index {read.offset // _element_size(read.access)}"
    block = {axis: index for axis, index in read.place.items() if axis.is_of_grid}
    thread = f"thread {_triple(subject, read.place, of_grid=False)}"
    return _unwritten(subject, read.access, thread, where, block, read.launch)


def _unwritten(
    subject: Subject, access: Access, thread: str, where: str, block: dict[Axis, int], launch: Model
) -> Diagnostic:
    writes = [family.first for family in subject.accesses.families if family.root is access.root and family.kind.writes]
    when = _circumstances(subject, [access, *writes], block, launch)
    message = f"{_doing(access, thread)} {where} of {subject.name_of(access.root)}, which no thread has written{when}"
    help = "shared memory starts with no defined contents: write it, and call `syncthreads()`, before this"
    if access.kind.op == "mbarrier":
        help = "call `mbarrierInit` in one thread, and then `syncthreads()`, before this"
    help += "; or rule those values out in `expects`" * ("when" in when)
    return Diagnostic("uninitialized", message, access.at, help)


def check_of_refusal(subject: Subject, refusal: Refusal) -> LaunchCheck | None:
    error = of_finding(subject, refusal.finding)
    shape = [value_in(subject.launch.ops[f"blockDim{axis}"], refusal.finding.launch) for axis in "XYZ"]
    problem, fix = error.message.partition(", when ")[0], str(error.help).partition("; ")[0]
    message: Message = [
        f"In kernel `{subject.kernel.name}`, {problem}, when the block is {shape}. "
        f"Launch with another block, or mend the kernel: {fix}."
    ]
    return check_of(error.code, refusal.conditions, refusal.finding.uses[-1].access.at, lambda _: message)


def cause_of(subject: Subject, witness: Witness) -> str:
    """Which launches it refuses, in short."""
    one, other = (subject.name_of(party.access.root) for party in (witness.earlier, witness.later))
    if witness.axes:
        return second_index_along(witness.axes)
    if witness.earlier.access.root is not witness.later.access.root:
        return f"if {' and '.join(sorted((one, other)))} overlap"
    places = witness.earlier.place, witness.later.place
    are_blocks = any(
        axis.is_of_grid and places[0].get(axis, ZERO) != places[1].get(axis, ZERO) for axis in subject.axes
    )
    return f"if two {'blocks' if are_blocks else 'threads of a block'} reach one element of {one}"


def check_of_witness(subject: Subject, witness: Witness) -> LaunchCheck | None:
    return check_of(
        "race", [witness.holds(subject.algebra)], witness.later.access.at, partial(_problem, subject, witness)
    )


def _problem(subject: Subject, witness: Witness, formula: Callable[[Poly], Formula]) -> Message:
    def listed(values: list[Poly], brackets: str) -> Message:
        return [
            brackets[0],
            *[part for each in values for part in (", ", ["number", formula(each)])][1:],
            brackets[1],
        ]

    def sizes(name: str) -> Message:
        return listed([subject.launch.ops[f"{name}Dim{axis}"] for axis in "XYZ"], "[]")

    def party(party: Party) -> Message:
        along = {(axis.is_of_grid, axis.number): index for axis, index in party.place.items()}
        thread, block = (listed([along.get((kind, n), ZERO) for n in range(3)], "()") for kind in (False, True))
        return ["thread ", *thread, " of block ", *block, f" {party.access.kind.verb}s"]

    earlier, later = witness.earlier.access, witness.later.access
    name, line = subject.name_of(earlier.root), earlier.at.in_kernel.line
    start = f"In kernel `{subject.kernel.name}`, "
    if witness.axes:
        ignored = " or ".join(f"`{axis.op}()`" for axis in witness.axes)
        shape = [" the grid is ", *sizes("grid"), " and the block is ", *sizes("block")]
        return [
            start, f"line {line} writes {name} whatever {ignored} is, so two threads write the same element when",
            *shape,
            ". Launch with a size of 1 along such an axis, use its index in the kernel, or use an atomic.",
        ]  # fmt: skip
    element: Message = [" an element"]
    if witness.offset is not None and subject.view(earlier.root) is None:
        element = [
            " index ",
            ["number", formula(subject.algebra.floor(witness.offset, number(_element_size(earlier))))],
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
        if earlier.kind.writes != later.kind.writes or earlier.kind.scope or later.kind.scope:
            help = "Change those values, or use a second array or launch: `syncthreads()` orders only its own block."
    else:
        through, help = f" through {subject.name_of(later.root)}", "Pass arrays that do not overlap."
    with_data = ", for some contents of the arrays" * witness.is_up_to_data
    return [
        start, *party(witness.earlier), *element, f" of {name} on line {line}, and ", *party(witness.later),
        f" it{through} on line {later.at.in_kernel.line}, with nothing to order them, when ", *when, "the grid is ",
        *sizes("grid"), " and the block is ", *sizes("block"), f"{with_data}. {help}",
    ]  # fmt: skip
