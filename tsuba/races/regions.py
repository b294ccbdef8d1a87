"""Joins the families of global memory that differ only by constants, so that one proof can cover an unrolled tile."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace
from functools import reduce

from tsuba.races.accesses import Access, Family
from tsuba.races.orbits import conjuncts
from tsuba.races.pairs import coordinates
from tsuba.races.subject import Subject
from tsuba.races.threads import gcd_of
from tsuba.ranges.paths import last_in_common
from tsuba.ranges.polynomials import ONE, ZERO, Poly


def regions_of(subject: Subject, families: list[Family]) -> dict[Family, Family]:
    """For each, a family of one access that reaches at least what it does, and makes no more conditions."""
    alike: dict[object, list[Family]] = defaultdict(list)
    for family in families:
        parts, kind = _parts(subject, family, family.base), family.kind
        manner = kind.writes, kind.scope, kind.doubt, kind.queue
        alike[
            family.root, family.loops, has_coordinates(subject, family), manner, *(part.key for part in parts)
        ].append(family)
    return {family: region for group in alike.values() for region in [_joined(subject, group)] for family in group}


def has_coordinates(subject: Subject, family: Family) -> bool:
    """If so, only those of its region are right, and not the offset that they add up to."""
    return family.is_element_of_view and coordinates(subject, family, family.base) is not None


def _parts(subject: Subject, family: Family, offset: Poly) -> list[Poly]:
    return (family.is_element_of_view and coordinates(subject, family, offset)) or [offset]


def _joined(subject: Subject, group: list[Family]) -> Family:
    first, members = group[0], [member for family in group for member in family.members]
    if len(members) == 1:
        return first
    kind, offsets = first.kind, [member.offset for member in members]
    if len(sizes := {family.kind.size for family in group}) > 1:
        # At a narrow access's place, a wide one would reach into the next thread's. So each goes in equal pieces.
        kind = kind._replace(size=math.gcd(*sizes))
        offsets = [member.offset + at for member in members for at in range(0, member.kind.size, kind.size)]
    starts = [_parts(subject, first, offset) for offset in offsets]
    view = subject.view(first.root)
    strides = [*view.strides[:-1], ONE] if view and len(starts[0]) > 1 else [ONE]
    offset = first.first.offset
    for parts, stride in zip(zip(*starts, strict=True), strides, strict=True):
        constants = sorted({part.constant for part in parts})
        step = gcd_of(constants)
        spread = subject.algebra.data(0, (constants[-1] - constants[0]) // step) * step if step else ZERO
        offset += (spread + constants[0] - parts[0].constant) * stride
    path = reduce(last_in_common, (family.path for family in group))
    tests = [dict.fromkeys(conjuncts(subject.algebra.all([each.goes_there, each.is_inside]))) for each in members]
    shared = subject.algebra.all(test for test in tests[0] if all(test in others for others in tests))
    access: Access = replace(first.first, kind=kind, offset=offset, path=path, goes_there=ONE, is_inside=shared)
    return Family(first.root, kind, first.loops, first.is_element_of_view, first.epoch, [access])
