"""The steps by which threads order each other, and the effects that take them."""

from __future__ import annotations

from typing import NamedTuple

from tsuba.ir import nodes as ir
from tsuba.ir.access import Root
from tsuba.races.accesses import Family
from tsuba.races.protocol.spans import Value
from tsuba.ranges import Analysis
from tsuba.ranges.polynomials import ZERO, Atom, Poly

NAMED = "named"
Bank = Root | str
"""An array of mbarriers, or all the named barriers."""
COPIES = ("tmaLoad", "bulkLoad")
_BARRIER_OPERAND = {"tmaLoad": 1, "bulkLoad": 2, "mbarrierArrive": 0, "mbarrierWait": 0, "mbarrierTest": 0}
_NAMED_OPS = ("namedBarrierSync", "namedBarrierArrive")


class Barrier(NamedTuple):
    bank: Bank
    number: int
    block: int | None = None
    """Its rank in the cluster. None stands for the thread's own."""


class Use(NamedTuple):
    """A family of accesses, with the values that the loops' variables have there."""

    family: Family
    values: frozenset[tuple[Atom, Value]]
    block: int | None = None
    """Whose shared memory it reaches. None stands for the thread's own."""

    @property
    def order(self) -> tuple[int, str]:
        return self.family.first.order, repr((sorted(self.values), self.block))


class Give(NamedTuple):
    """What a thread adds to the phase of a barrier: an arrival, or a copy that has begun."""

    barrier: Barrier
    arrivals: int
    bytes: int
    """Those that it brings, less those that it makes the phase wait for."""
    copy: Use | None = None


class Wait(NamedTuple):
    barrier: Barrier
    parity: int | None
    """None waits for the phase in which the thread has just arrived."""


class Meet(NamedTuple):
    """A barrier that every thread of a warp, a block or a cluster waits at."""

    reach: str
    stmt: ir.Effect | None


Step = Give | Wait | Meet


class Signal(NamedTuple):
    """An effect on a barrier that has phases."""

    bank: Bank
    number: Poly
    amount: Poly
    """The parity that it waits for, the bytes that it expects, or the threads that a named barrier counts."""
    blocks: Poly | None
    """The rank of the barrier's block. For a copy it has one bit for each."""
    gives: bool
    waits: bool

    @property
    def operands(self) -> list[Poly]:
        return [self.number, self.amount, self.blocks or ZERO]


def barrier_operand(effect: ir.Effect) -> ir.Expr | None:
    return effect.args[_BARRIER_OPERAND[effect.op]] if effect.op in _BARRIER_OPERAND else None


def is_remote(effect: ir.Effect) -> bool:
    return bool(effect.options.get("remote") or effect.options.get("multicast"))


def signal_of(effect: ir.Effect, bank: Root | None, analysis: Analysis) -> Signal | None:
    """`bank` is the array of its mbarrier, if it has one."""
    op, args = effect.op, effect.args
    if op in _NAMED_OPS:
        return Signal(NAMED, analysis.value(args[0]), analysis.value(args[1]), None, True, op == "namedBarrierSync")
    if bank is None or not isinstance(place := barrier_operand(effect), ir.Op):
        return None
    number = analysis.value(place.args[1])
    blocks = analysis.value(args[2]) if is_remote(effect) else None
    gives = op in (*COPIES, "mbarrierArrive")
    return Signal(bank, number, ZERO if op in COPIES else analysis.value(args[1]), blocks, gives, not gives)
