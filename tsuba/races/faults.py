"""Tells a launch that leaves a shared array. It fails for that reason, so it is no witness of another fault."""

from __future__ import annotations

from contextlib import suppress

from tsuba.races.exact import ExactThread
from tsuba.races.launches import in_launch
from tsuba.races.solver import Model
from tsuba.races.subject import Subject
from tsuba.races.threads import Common
from tsuba.races.witnesses import samples
from tsuba.ranges.polynomials import TRUE
from tsuba.ranges.witness import UnknownError


def leaves_an_array(subject: Subject, launch: Model) -> bool:
    algebra, ways = subject.algebra, []
    shared = (access for family in subject.accesses.families if family.is_shared for access in samples(family))
    for access in (access for access in shared if access.is_inside != TRUE):
        with suppress(UnknownError):
            thread = ExactThread(Common(subject, None), access.loops)
            is_outside = algebra.negation(thread.value(access.is_inside))
            arrives = [*thread.conditions(access.path), thread.value(access.goes_there)]
            ways.append(algebra.all([is_outside, *arrives, *thread.facts]))
    return not isinstance(subject.solver.solve(in_launch(subject, [algebra.any(ways)], launch)), str)
