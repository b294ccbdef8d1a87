"""Proves accesses to another block's shared memory apart, for a block of any size, which the protocol cannot follow."""

from __future__ import annotations

from tsuba.ir import nodes as ir
from tsuba.races.accesses import VISITS, Family
from tsuba.races.orbits import tests_on
from tsuba.races.pairs import Pair, Question, Scope
from tsuba.races.protocol.occasions import Occasions
from tsuba.races.subject import Subject
from tsuba.ranges.polynomials import Poly, number


def are_visits_apart(subject: Subject, one: Family, other: Family) -> bool:
    """Either a barrier of the cluster lies between them, or they never reach one element of one block."""
    kinds = one.kind, other.kind
    if not subject.kernel.cluster or any(kind.queue or (kind.doubt and kind.op not in VISITS) for kind in kinds):
        return False
    if _is_barrier_between(subject, one, other) or _is_barrier_between(subject, other, one):
        return True
    algebra, question = subject.algebra, Question(subject, Pair(one, other, Scope()), set())
    mine, theirs = question.threads
    sizes = zip("XYZ", subject.kernel.cluster, strict=True)
    clusters = [algebra.floor(subject.launch.ops[f"blockIdx{axis}"], number(size)) for axis, size in sizes]
    gaps = [mine.value(cluster) - theirs.value(cluster) for cluster in clusters]
    gaps.append(mine.value(_block_of(subject, one)) - theirs.value(_block_of(subject, other)))
    return subject.solver.rules_out([*question.whole, *map(algebra.is_zero, gaps), *mine.facts, *theirs.facts])


def _block_of(subject: Subject, family: Family) -> Poly:
    if isinstance(effect := family.first.stmt, ir.Effect) and family.kind.op in VISITS:
        return subject.analysis.value(effect.args[1])
    return subject.launch.ops["clusterRank"]


def _is_barrier_between(subject: Subject, earlier: Family, later: Family) -> bool:
    """One outside all loops, which the whole cluster gets to if the earlier access is made."""
    occasions, known = Occasions(subject), set(tests_on(earlier.path))
    return any(
        all(test.is_launch and test in known for test in tests_on(subject.analysis.path(barrier)))
        and not occasions.loops_around(barrier)
        and not any(subject.may_follow(member.stmt, [barrier]) for member in earlier.members)
        and not any(subject.may_follow(barrier, [member.stmt]) for member in later.members)
        for barrier in subject.effects
        if barrier.op == "clusterSync"
    )
