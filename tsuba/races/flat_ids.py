"""Makes `blockIdxX() * blockDimX() + threadIdxX()` one unknown, as Z3 cannot follow the bits of a large product."""

from __future__ import annotations

from tsuba.races.digits import substituted
from tsuba.races.orbits import leaves
from tsuba.races.pairs import Pair, Question
from tsuba.races.smt import has_large_products, has_masks
from tsuba.races.subject import Subject
from tsuba.ranges.polynomials import Atom, Poly


def with_flat_ids(subject: Subject, pair: Pair, question: Question) -> list[Poly] | None:
    """The question's conditions that then have no such product. None if that is of no use."""
    algebra, ops, core = subject.algebra, subject.launch.ops, question.core
    if pair.may_be_one_thread or not (ops["blockDimX"].terms and has_masks(core) and has_large_products(core)):
        return None
    whole, chosen, ids = ops["blockIdxX"] * ops["blockDimX"] + ops["threadIdxX"], dict[Atom, Poly](), []
    for thread in question.threads:
        if (own := thread.value(ops["threadIdxX"]).atom) is None:
            return None
        ids.append(algebra.data(0, whole.high))
        chosen[own] = ids[-1] - thread.value(ops["blockIdxX"] * ops["blockDimX"])
    one, other = question.threads
    gaps = [one.value(axis.index.poly) - other.value(axis.index.poly) for axis in subject.axes if axis.number]
    are_two = algebra.negation(algebra.all(map(algebra.is_zero, [ids[0] - ids[1], *gaps])))
    blocks = set(leaves(*(thread.value(ops["blockIdxX"]) for thread in question.threads)))
    restated = [substituted(subject, condition, chosen) for condition in (*core, *question.rest)]
    kept = [each for each in restated if blocks.isdisjoint(leaves(each)) and not has_large_products([each])]
    return [are_two, *kept] if has_masks(kept) else None
