"""Replays a witness that has left something out of its formula: a test of data, or a flag that might order it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import islice, product

from tsuba.races.accesses import Access
from tsuba.races.data import Data, everywhere
from tsuba.races.launches import launch_of, scalars_in, usual_shapes, value_in
from tsuba.races.replay import Replayer, Run, Triple
from tsuba.races.solver import Model
from tsuba.races.subject import Subject
from tsuba.races.witnesses import Encounter, Party, Witness

_WORK, _SIZE, _MOST_BLOCKS = 80_000, 64, 4


class Confirming:
    def __init__(self, subject: Subject, data: Data, replayer: Replayer) -> None:
        self._subject, self._data, self._replayer = subject, data, replayer

    def races(self, witness: Witness, encounter: Encounter, launches: Sequence[Model]) -> bool:
        """Whether its accesses do race, in the smallest of these launches. With signals, in a middling one too."""
        launches = [each for each in launches if math.prod(self._grid(each)) <= _MOST_BLOCKS] or launches
        tried = sorted({0, len(launches) // 3 * encounter.may_be_ordered})
        return all(self._races_in(witness, encounter, launches[at]) for at in tried)

    def _races_in(self, witness: Witness, encounter: Encounter, launch: Model) -> bool:
        parties = witness.earlier, witness.later
        accesses = {party.access for party in parties}
        roots, starts = [party.access.root for party in parties], {}
        if roots[0] is not roots[1]:
            distance = value_in(encounter.distance, launch)
            starts = {roots[0]: max(distance, 0), roots[1]: max(-distance, 0)}
        choices = [everywhere(value_in(value, launch)) for value in witness.loaded]
        choices += self._data.choices(scalars_in(launch))

        def counts(one: Access, other: Access) -> bool:
            return {one, other} == accesses

        blocks = [self._block(party, launch) for party in parties]
        if encounter.may_be_ordered and blocks[0] != blocks[1]:  # They may wait for the other blocks.
            x, y, z = map(range, self._grid(launch))
            blocks += islice(product(x, y, z), _MOST_BLOCKS)
        run = Run(launch, _WORK, blocks, starts=starts)
        return any(self._replayer.run(run._replace(choice=choice), roots, counts).race for choice in choices)

    def happens(self, witness: Witness) -> bool | None:
        """Whether some data leads to its write. None if no replay gets far enough to tell."""
        access, shapes = witness.earlier.access, usual_shapes(self._subject)
        launches = (launch_of(self._subject, _SIZE, shape, witness.conditions) for shape in shapes)
        if (launch := next((each for each in launches if each is not None), None)) is None:
            return None
        verdict: bool | None = None
        for choice in self._data.choices(scalars_in(launch)):
            run = Run(launch, _WORK, [self._block(witness.earlier, launch)], choice)
            findings = self._replayer.run(run, [access.root], lambda *_: False)
            if access in findings.made:
                return True
            if findings.has_met_unknown or not (findings.is_whole or findings.has_faulted):
                return None
            verdict = False if findings.is_whole else verdict
        return verdict

    def _grid(self, launch: Model) -> list[int]:
        return [value_in(self._subject.launch.ops[f"gridDim{axis}"], launch) for axis in "XYZ"]

    def _block(self, party: Party, launch: Model) -> Triple:
        along = {axis.number: value_in(index, launch) for axis, index in party.place.items() if axis.is_of_grid}
        return along.get(0, 0), along.get(1, 0), along.get(2, 0)
