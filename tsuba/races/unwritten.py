"""Asks the solver for arguments with which a thread reads shared memory that no thread has written."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tsuba.races.accesses import Access, Family
from tsuba.races.digits import solved, substituted
from tsuba.races.exact import ExactThread
from tsuba.races.faults import leaves_an_array
from tsuba.races.launches import in_launch, small_model, usual_blocks, value_in
from tsuba.races.signals import Signals
from tsuba.races.solver import Model
from tsuba.races.subject import Axis, Subject
from tsuba.races.threads import START, Common, Thread, offset_in
from tsuba.races.witnesses import place_of, samples, settled
from tsuba.ranges.polynomials import FALSE, TRUE, ZERO, Poly, number
from tsuba.ranges.witness import UnknownError

_ONLY_WRITE = (
    "",
    "storeVec",
    "atomicStore",
    "atomicExch",
    "cpAsync",
    "stmatrix",
    "tmaLoad",
    "bulkLoad",
    "mbarrierInit",
)
_MOST_ACCESSES, _MOST_READS, _MOST_WRITERS = 80, 24, 32


class UnwrittenRead(NamedTuple):
    access: Access
    place: dict[Axis, int]
    offset: int | None
    """None if it depends on data, and nothing of the array has been written."""
    launch: Model


def unwritten_read(subject: Subject, signals: Signals) -> UnwrittenRead | None:
    if subject.solver.is_spent or not subject.ops.isdisjoint({"clusterStore", "declared"}):
        return None
    shared = [family for family in subject.accesses.families if family.is_shared]
    if sum(len(family.members) for family in shared) > _MOST_ACCESSES:
        return None  # The replays will have to do.
    writes = [family for family in shared if family.kind.writes and family.kind.op in _ONLY_WRITE]
    reads = [family for family in shared if family not in writes and not (family.kind.queue or family.kind.doubt)]
    tries = [(family, access) for family in reads for access in samples(family) if not signals.may_precede(access)]
    for family, access in tries[:_MOST_READS]:
        if subject.solver.is_spent:
            break
        with suppress(UnknownError):
            if found := _Read(subject, access, [each for each in writes if each.root is family.root]).unwritten():
                return found
    return None


class _Read:
    def __init__(self, subject: Subject, access: Access, writes: list[Family]) -> None:
        self._subject, self._access = subject, access
        # It is in the first round of each loop that writes, so only the writes before it in the text can have run.
        self._common = Common(subject, frozenset(loop for family in writes for loop in family.loops))
        self._writes = [family for family in writes if family.first.order < access.order]
        self._reader = ExactThread(self._common, access.loops)

    def unwritten(self) -> UnwrittenRead | None:
        subject, algebra, reader, access = self._subject, self._subject.algebra, self._reader, self._access
        place = place_of(reader, {})
        if not self._writes and subject.is_data(access.offset):
            offset, conditions = None, [*reader.conditions(access.path), reader.value(access.goes_there)]
        else:
            offset, conditions = reader.value(access.offset), reader.arrives(access)
            for is_written in self._writers(offset):
                if is_written == TRUE:
                    return None
                conditions.append(algebra.negation(is_written))
        conditions += [*reader.facts, *subject.expected]
        # With an empty view, a writer may be held up by a division by zero or a loop whose step is 0.
        views = filter(None, map(subject.view, subject.places.roots))
        conditions += [algebra.at_least_zero(size - 1) for view in views for size in view.shape]
        models = []
        for shape in usual_blocks(subject):
            model = small_model(subject, [*conditions, *shape])
            if model is None or (offset is not None and self._may_be_written(offset, model)):
                return None
            models.append(model)
        if leaves_an_array(subject, models[0]):
            return None
        at = {axis: value_in(index, models[0]) for axis, index in place.items()}
        return UnwrittenRead(access, at, None if offset is None else value_in(offset, models[0]), models[0])

    def _writers(self, offset: Poly) -> Iterator[Poly]:
        """For each write: the condition that the thread which is likely to have that address does make it."""
        subject, algebra = self._subject, self._subject.algebra
        shared = {atom for value in self._common.unknowns.values() for atom in value.atoms}
        for write in [member for family in self._writes for member in family.members][:_MOST_WRITERS]:
            with suppress(UnknownError):
                writer = ExactThread(Common(subject, None), write.loops)
                start, way = writer.value(write.offset), writer.arrives(write)
                blocks = {
                    own: self._reader.value(meant.poly)
                    for own, meant in writer.free.items()
                    if meant in subject.block_indices
                }
                free = writer.free.keys() - blocks.keys() - shared
                chosen = dict.fromkeys(free, ZERO) | blocks
                chosen |= solved(subject, substituted(subject, start, blocks) - offset, free)
                covers = map(algebra.at_least_zero, (offset - start, start + write.kind.size - 1 - offset))
                if FALSE not in (found := settled(subject, [*covers, *way, *writer.facts], free, chosen)):
                    yield algebra.all(found)

    def _may_be_written(self, offset: Poly, model: Model) -> bool:
        subject, algebra = self._subject, self._subject.algebra
        byte = number(value_in(offset, model))
        for family in self._writes:
            writer = Thread(Common(subject, None), family.loops)
            start, limits, way = offset_in(family, writer, START)
            way += [*limits, *writer.invariants(family.path)]
            for axis in (axis for axis in subject.axes if axis.is_of_grid):
                block = value_in(self._reader.value(axis.index.poly), model)
                way.append(algebra.is_zero(writer.value(axis.index.poly) - block))
            way += [*writer.facts, *map(algebra.at_least_zero, (byte - start, start + family.kind.size - 1 - byte))]
            if not subject.solver.rules_out(in_launch(subject, way, model)):
                return True
        return False
