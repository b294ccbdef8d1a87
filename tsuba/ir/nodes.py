"""The IR: one kernel, with every call inlined, as structured statements over typed expression trees.

Expressions have no effects, so the order of statements is the whole order of evaluation. They may read variables and
memory, and are never changed once made. Operands have exactly the types that their operation takes: every conversion
is a node.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tsuba.diagnostics import Position, Span
from tsuba.ir.types import Array, Pointer, Scalar, Space, Type
from tsuba.manifest import Expectation, Formula, LaunchCheck

Number = int | float
"""A constant's value: a `bool`, an `int` in its type's range, or a `float` that its type holds exactly."""


@dataclass(slots=True, eq=False, repr=False)
class Var:
    """A variable, known by identity. Its name is the source's, and is empty for a temporary."""

    name: str
    type: Type
    mutable: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Allocation:
    """A fixed array in shared or local memory, or a constant table."""

    name: str
    space: Space
    layout: Array
    align: int
    at: Position
    contents: tuple[Number, ...] = ()
    """A table's scalars, in the order of memory."""
    offset: int | None = None
    """Its place in the block's shared memory, once that is laid out."""


@dataclass(slots=True, eq=False, repr=False)
class Label:
    """What a `Break` or a `Continue` names."""

    name: str


# Expressions


@dataclass(slots=True, eq=False, repr=False)
class Expr:
    type: Type
    at: Position


@dataclass(slots=True, eq=False, repr=False)
class Const(Expr):
    """A scalar, or with a pointer type and the value 0, null."""

    value: Number


@dataclass(slots=True, eq=False, repr=False)
class Read(Expr):
    var: Var


@dataclass(slots=True, eq=False, repr=False)
class Op(Expr):
    """An operator of `ir.operators`, or an intrinsic that has no effect.

    `select`, `and` and `or` evaluate only the operands that decide their value.
    """

    op: str
    args: tuple[Expr, ...]
    exact: bool = False
    """The integer result is known not to wrap."""


@dataclass(slots=True, eq=False, repr=False)
class Load(Expr):
    address: Expr


@dataclass(slots=True, eq=False, repr=False)
class AddressOf(Expr):
    """Points to the whole array."""

    allocation: Allocation


@dataclass(slots=True, eq=False, repr=False)
class Offset(Expr):
    """`base + index`, in elements, computed in 64 bits. The index has any 32- or 64-bit integer type."""

    base: Expr
    index: Expr


@dataclass(slots=True, eq=False, repr=False)
class Element(Expr):
    """Points to an element of the fixed array that `base` points to."""

    base: Expr
    index: Expr


@dataclass(slots=True, eq=False, repr=False)
class Field(Expr):
    """Points to a field of the record that `base` points to."""

    base: Expr
    name: str


@dataclass(slots=True, eq=False, repr=False)
class Reinterpret(Expr):
    """The same address in the same space, with another element type or as read-only."""

    base: Expr
    trust: Literal["none", "bounds", "all"] = "none"
    """What only a checked run tests of the accesses through it. A view vouches for the bounds of the element that its
    indices name, and `unchecked` for the alignment too."""


# Statements


@dataclass(slots=True, eq=False, repr=False)
class Stmt:
    at: Position


Body = list[Stmt]


@dataclass(slots=True, eq=False, repr=False)
class Let(Stmt):
    """Declares a variable for the rest of its body. Only a mutable one may start with no value."""

    var: Var
    value: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Assign(Stmt):
    var: Var
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Declare(Stmt):
    """Starts a local array's life, for the rest of its body."""

    allocation: Allocation
    zeroed: bool


@dataclass(slots=True, eq=False, repr=False)
class Store(Stmt):
    address: Expr
    value: Expr


class Touch(NamedTuple):
    """The memory that an effect reaches through one of its pointer operands."""

    operand: int
    size: int
    align: int
    writes: bool
    size_operand: int | None = None
    """The operand that gives the size at run time, as a multiple of `size`. With 0 the pointer may be anywhere."""


@dataclass(slots=True, eq=False, repr=False)
class Effect(Stmt):
    """An intrinsic that must run where it stands. It declares its results, which are immutable."""

    op: str
    args: tuple[Expr, ...]
    results: tuple[Var, ...] = ()
    options: dict[str, str | int] = field(default_factory=dict)
    """Compile-time operands, such as an atomic's order or an assertion's message."""
    touches: tuple[Touch, ...] = ()


@dataclass(slots=True, eq=False, repr=False)
class If(Stmt):
    test: Expr
    then: Body
    otherwise: Body


@dataclass(slots=True, eq=False, repr=False)
class Loop(Stmt):
    """`while (test) { body; step }`. `Continue` goes to the step, which cannot see the body's variables.

    A test that needs statements stands in the body, or for `do ... while` in the step, as an `If` around a `Break`.
    """

    label: Label
    test: Expr | None
    body: Body
    step: Body
    unroll: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Block(Stmt):
    """A body that a `Break` can leave."""

    label: Label
    body: Body


@dataclass(slots=True, eq=False, repr=False)
class Case:
    values: tuple[int, ...]
    is_default: bool
    body: Body


@dataclass(slots=True, eq=False, repr=False)
class Switch(Stmt):
    """On an integer, with distinct values. A case that ends without a jump falls into the next."""

    label: Label
    value: Expr
    cases: list[Case]


@dataclass(slots=True, eq=False, repr=False)
class Break(Stmt):
    label: Label


@dataclass(slots=True, eq=False, repr=False)
class Continue(Stmt):
    label: Label


@dataclass(slots=True, eq=False, repr=False)
class Return(Stmt):
    """Ends the thread."""


# Kernels


@dataclass(slots=True, eq=False, repr=False)
class Param:
    """A parameter as its caller sees it. Each leaf of this tree is one variable, and one argument of the launch.

    A view's parts are `data`, `shape` (a tuple of u32) and `strides` (a tuple of i64, in elements).
    """

    name: str
    kind: Literal["scalar", "pointer", "record", "tuple", "view"]
    var: Var | None = None
    parts: tuple[Param, ...] = ()
    nullable: bool = False

    def leaves(self) -> list[Var]:
        return [self.var] if self.var else [leaf for part in self.parts for leaf in part.leaves()]


class TensorMap(NamedTuple):
    """A parameter that the launch adds, for the view whose data is at this position among the arguments."""

    var: Var
    argument: int
    box: tuple[int, ...]
    swizzle: int


@dataclass(eq=False, repr=False)
class Kernel:
    name: str
    at: Position
    params: tuple[Param, ...]
    body: Body
    block: tuple[int, int, int] | None = None
    cluster: tuple[int, int, int] | None = None
    min_blocks: int | None = None
    max_warps: int | None = None
    """If there is no `block`: each launch gives whole warps, and at most this many."""
    early: bool = False
    """It may start while the kernel before it still runs."""
    early_reads: tuple[str, ...] = ()
    """The parameters whose arrays it may read meanwhile."""
    lists: bool = False
    """Several launches of it may share one grid."""
    specialize: dict[str, object] = field(default_factory=dict)
    """The spec's values, as JSON data."""
    shared: list[Allocation] = field(default_factory=list)
    tables: list[Allocation] = field(default_factory=list)
    tensor_maps: list[TensorMap] = field(default_factory=list)
    lengths: dict[Var, Var] = field(default_factory=dict)
    """Once it is lowered: for each pointer argument whose length the code reads, an i64 that the launch adds."""
    skewed: frozenset[Var] = frozenset()
    """Once it is lowered: the pointer arguments that `isAligned` asks about, which need no alignment for vectors."""
    unit_strides: dict[Var, Position] = field(default_factory=dict)
    """The strides that the fast form takes to be 1, and where `preferUnitStride` asked for that."""
    has_guards: bool = False
    """Once it is lowered: it or its other form can record a fault, so both take the place of the record."""
    dynamic_shared_bytes: int = 0
    """What the launch must ask for, once shared memory is laid out."""
    grid: list[Formula] | None = None
    expects: list[Expectation] = field(default_factory=list)
    """The formulas of `grid` and `expects` refer to `arguments` by position."""
    race_checks: list[LaunchCheck] = field(default_factory=list)
    """They refuse the launches in which it would race."""
    origins: list[tuple[Span, ...]] = field(default_factory=list)
    """Each chain of calls that made it, innermost first."""

    @property
    def arguments(self) -> list[Var]:
        return [leaf for param in self.params for leaf in param.leaves()]


def scalar_of(expr: Expr) -> Scalar:
    assert isinstance(expr.type, Scalar), expr.type
    return expr.type


def pointer_of(expr: Expr) -> Pointer:
    assert isinstance(expr.type, Pointer), expr.type
    return expr.type
