"""What an expression evaluates to.

Records, arrays and functions exist only here, at compile time, so sharing one means what it does in JavaScript.
Only their scalars and pointers reach the IR, as expressions whose value no later statement can change.

Several classes have `born`, the time on `Context.now()` at which the value was made.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from tsuba.diagnostics import Diagnostic, Position
from tsuba.ir import nodes as ir
from tsuba.ir.types import BOOL, INT, Layout, Scalar, declared
from tsuba.parse import tree
from tsuba.resolve.model import Binding, Module, Referent
from tsuba.scalars import number_text

if TYPE_CHECKING:
    from tsuba.check.elaborate.shapes import Shape


Site = int
"""Identifies a variable, an array or a call. It is the same in every pass over a kernel."""

Key = str | int
"""A field's name or an element's index."""

How = Literal["implicit", "store", "cast"]
"""Why a value is converted. A store converts more than an annotation does, and `as` converts anything."""


class Value:
    __slots__ = ()


@dataclass(slots=True, eq=False, repr=False)
class Number(Value):
    """An untyped constant."""

    value: int | float
    form: Literal["plain", "float", "bigint", "bits"] = "plain"
    """`float` comes from a point or an exponent. `bits` is a bit operator's result, which fits either signedness."""
    unbounded: int | None = None
    """What it would be if bit operators had no limit of 32 bits, where that differs: 2147483648 for `1 << 31`."""
    is_literal: bool = False

    @property
    def is_float(self) -> bool:
        return self.form == "float" or (isinstance(self.value, float) and not self.value.is_integer())


class Trap(enum.IntFlag):
    """Why an integer may not be what its author meant, if it is used in a certain way."""

    QUOTIENT = 1
    """It truncates, where JavaScript keeps the fraction."""
    UNNAMED_QUOTIENT = 2
    """A quotient by a run-time divisor that is still inside the expression that made it, as in `a / b * c`."""
    TURNED = 4
    """It comes from a constant with an `unbounded` value."""
    HASHED = 8
    """It is a product with an odd constant above 2 ** 16, as in a hash that counts on wrapping."""
    SCRAMBLED = 16
    """That constant is above 2 ** 24, which no size or scale is."""
    COMPOUNDED = 32
    """It comes from a variable that a loop multiplies, as in `s = s * a + c`."""
    SPELLED_AS_FLOAT = 64
    """It comes from a whole constant with a point or an exponent, as in `n % 1e6`, so `/` keeps its fraction."""


NO_TRAPS = Trap(0)


class Hint(NamedTuple):
    """Marks a value whose type depends on variables that are being inferred, such as `x + n` after `let x = 0`."""

    sites: frozenset[Site]
    firm: Scalar | None = None
    """The common type of the operands that are not being inferred."""
    is_float: bool = False
    multiplied: frozenset[Site] = frozenset()
    """Those of the sites that are a factor in it, beside anything but an even constant."""
    may_be_integer: bool = False
    """It is a float that is chosen among values, one of which is an integer that an f32 may round."""


class Reading(NamedTuple):
    """An expression, and the time on `Context.now()` at which it was read."""

    expr: ir.Expr
    time: int


@dataclass(slots=True, eq=False, repr=False)
class Lookup:
    """Says that JavaScript may have `undefined` here, which matters once the kernel tests it. See `presence.py`."""

    kind: Literal["read", "unset", "holder", "memory"]
    """A read of a fixed array; a variable that starts with no value; any other variable or choice; or a read through a
    pointer or a view."""
    site: Site = -1
    born: int = 0
    sources: list[Lookup] = field(default_factory=list)
    """Those of the values that it may hold."""


@dataclass(slots=True, eq=False, repr=False)
class Typed(Value):
    """A sized number or a bool, constant or not."""

    expr: ir.Expr
    hint: Hint | None = None
    traps: Trap = NO_TRAPS
    size: int = 1
    """How many nodes `expr` has."""
    operands: tuple[Typed, Typed] | None = None
    """Those of a product or a quotient, so that `a * b + c` can fuse and `Math.floor(a / b)` can be exact."""
    lookup: Lookup | None = None
    addends: tuple[Reading, ...] = ()
    """For an unsigned sum: what was added, so that the test for a carry can be recognised."""
    whole: Typed | None = None
    """For a float that is known to be whole, such as `Math.floor(x) + 1`: the same number, computed in integers."""
    unrounded: Typed | None = None
    """For a float that is made of integers and whole constants alone, such as `n * 1e3 + 1`: its true value."""
    as_float: Callable[[Scalar], Typed] | None = None
    """Computes it in a float type, where converting it would lose something: `2 ** k` may be a fraction."""

    @property
    def type(self) -> Scalar:
        return ir.scalar_of(self.expr)

    @property
    def constant(self) -> ir.Number | None:
        return self.expr.value if isinstance(self.expr, ir.Const) else None


@dataclass(slots=True, eq=False, repr=False)
class Choice(Value):
    """One of several untyped constants, chosen at run time. Its use gives it a type, as it would a constant."""

    selector: ir.Expr
    options: list[Number | Choice]
    table_name: str | None = None
    """Set where it is an element of a constant array."""
    lookup: Lookup | None = None

    def constants(self) -> Iterator[Number]:
        for option in self.options:
            if isinstance(option, Number):
                yield option
            else:
                yield from option.constants()


@dataclass(slots=True, eq=False, repr=False)
class Shifted(Value):
    """An untyped constant shifted by a run-time count, such as `1 << lane`. Its use gives it a type too."""

    base: Number
    build: Callable[[Scalar], Typed]

    def constants(self) -> Iterator[Number]:
        yield self.base


Numeric = Number | Typed | Choice | Shifted


@dataclass(slots=True, eq=False, repr=False)
class Text(Value):
    value: str
    lookup: Lookup | None = None
    """For the result of `typeof`: its operand's."""


@dataclass(slots=True, eq=False, repr=False)
class Nothing(Value):
    """`null` or `undefined`."""

    word: str
    missing: str = ""
    """The field that a record lacked, for the message if a number was expected."""


NULL, UNDEFINED = Nothing("null"), Nothing("undefined")
UNSET = Nothing("undefined")
"""What `let x` and `new Array(n)` start with. Until the kernel shows otherwise, it is taken to be a number to come."""


@dataclass(slots=True, eq=False, repr=False)
class Pointer(Value):
    expr: ir.Expr
    nullable: bool = False
    lookup: Lookup | None = None


@dataclass(slots=True, eq=False, repr=False)
class Union(Value):
    """One of several values of unlike kinds, chosen at run time. See `unions.py`."""

    tag: ir.Expr
    options: dict[int, Value]
    """By the tag's value. None is itself a union."""
    lookup: Lookup | None = None


@dataclass(slots=True, eq=False, repr=False)
class Variant(Value):
    """What a slot holds if it is a variable for a union. See `variants.py`."""

    tag: ir.Var
    options: dict[int, Slot]
    site: Site
    loops: int


class Owner:
    """Stands for one evaluation. Only the evaluation that made a slot may change it."""

    __slots__ = ()


@dataclass(slots=True, eq=False, repr=False)
class Identity:
    """Stands for one record or array. An annotation may give a second view of it, which has the same identity."""

    owner: Owner
    loops: int = 0
    """How many run-time loops are around the place where it is made."""
    is_copied: bool = False
    """It has a copy or is one, so its reads matter to the aliasing check."""
    among: tuple[Identity, ...] = ()
    """For an element at a run-time index: the elements that it may be."""
    indices: tuple[ir.Expr, ...] = ()


@dataclass(slots=True, eq=False, repr=False)
class Slot:
    """A variable, a field or an element. Unless the kernel writes it, it is only a compile-time name for its value."""

    value: Value
    owner: Owner
    name: str = ""
    shape: Shape | None = None
    site: Site = -1
    loops: int = 0
    part_of: tuple[Identity, Key | ir.Expr] | None = None
    """The record or array that it is a field or an element of."""
    var: ir.Var | None = None
    """Set once a scalar or a pointer is a run-time variable."""
    inferred: bool = False
    traps: Trap = NO_TRAPS
    addends: tuple[Reading, ...] = ()
    """Those of the value that it was last given."""
    lookup: Lookup | None = None
    original: Slot | None = None
    """Set if this slot is a view: it shows that one, converted to `shape`."""
    how: How = "implicit"
    """How a view converts."""
    was_untyped: bool = False
    """At compile time: it has held an untyped value, so what is assigned to it is not converted."""
    is_frozen: bool = False
    """It is part of a strided view, so it changes only when the whole view is replaced by another."""


class Axis(NamedTuple):
    """One run-time index, and the length of the array that it goes into."""

    position: ir.Expr
    length: int


@dataclass(slots=True, eq=False, repr=False)
class Picked(Value):
    """What the slot `a[i]` holds when `i` is known only at run time: it stands for one of the array's slots."""

    options: list[Slot]
    """In the order of memory, so that the last axis varies fastest."""
    axes: tuple[Axis, ...]
    name: str
    home: ir.Body | None
    """The `Array.home` of the outermost array."""
    is_choice: bool = False
    """It comes from `flag ? a : b` or from a function's returns. Its one axis says which path was taken."""


@dataclass(slots=True, eq=False, repr=False)
class Record(Value):
    slots: dict[str, Slot]
    identity: Identity
    born: int = 0
    named: bool = False
    """A name can reach it, so it is more than a temporary of the current expression."""
    is_storage: bool = False
    """Assignments to its variable copy into it, so whoever keeps it must take a copy."""
    is_view: bool = False
    """It is a strided tensor."""
    view_name: str = "a view"
    """What messages call it, such as "a row of `x`"."""
    literal: tree.ObjectLiteral | None = None
    of_class: Class | None = None
    lookup: Lookup | None = None


@dataclass(slots=True, eq=False, repr=False)
class Array(Value):
    """An array or a tuple, with a slot for each element."""

    slots: list[Slot]
    identity: Identity
    born: int = 0
    named: bool = False
    is_storage: bool = False
    name: str = ""
    element: Shape | None = None
    typed_array: Scalar | None = None
    """Set for a `Float32Array` and its kin."""
    home: ir.Body | None = None
    """An empty body just after the array's declaration. `windows.py` declares variables for its elements there."""
    entries_of: Value | None = None
    """Set for `a.entries()`, which reads each element of `a` only when it is reached."""
    lookup: Lookup | None = None


@dataclass(slots=True, eq=False, repr=False)
class Stored(Value):
    """A fixed array in memory, or a record in memory that has not been loaded yet."""

    address: ir.Expr
    arrays: frozenset[Site] = frozenset()
    """The local arrays that it may lie in."""
    born: int = 0
    is_storage: bool = False
    is_part: bool = False
    """It is an element or a field of something larger in memory."""
    typed_array: Scalar | None = None
    is_blank: bool = False
    """It is zeroed, and nothing has touched it."""
    lookup: Lookup | None = None

    @property
    def layout(self) -> Layout:
        return ir.pointer_of(self.address).element

    @property
    def space(self) -> str:
        return ir.pointer_of(self.address).space


@dataclass(slots=True)
class Cell:
    """A place in memory. For `arrays` and `is_storage`, see `Stored`."""

    address: ir.Expr
    arrays: frozenset[Site] = frozenset()
    is_storage: bool = False

    @property
    def layout(self) -> Layout:
        return ir.pointer_of(self.address).element


Aggregate = Record | Array | Stored
MayBeAbsent = Typed | Choice | Text | Pointer | Aggregate | Union
"""The values that have a `lookup`."""


@dataclass(slots=True, eq=False, repr=False)
class Scope:
    parent: Scope | None
    function: tree.Function | None = None
    slots: dict[Binding, Slot] = field(default_factory=dict)
    types: dict[Binding, Shape] = field(default_factory=dict)
    this: Value | None = None
    began: tuple[int, int] = (0, 0)
    """For a method's call: the length of `Context.replaced`, and how many loops were open."""


@dataclass(slots=True, eq=False, repr=False)
class Closure(Value):
    function: tree.Function
    scope: Scope | None
    name: str = ""
    born: int = 0
    type_args: tuple[Shape, ...] = ()
    signature: tuple[Scalar | None, ...] = ()
    """From the function type that it was given as. It types the result and parameters that have no annotation."""
    original: Closure | None = None
    """The same function without the signature, for `===`."""


class Method(NamedTuple):
    """What a class has under one name: a method, or a getter and a setter."""

    method: tree.Function | None = None
    get: tree.Function | None = None
    set: tree.Function | None = None


@dataclass(slots=True, eq=False, repr=False)
class Class(Value):
    node: tree.Class
    scope: Scope
    name: str
    born: int
    is_local: bool
    """A kernel declares it, so it may refer to run-time values, and each pass makes it anew."""
    statics: Record
    constructor: tree.Function
    methods: dict[str, Method] = field(default_factory=dict)
    static_methods: dict[str, Method] = field(default_factory=dict)
    fields: list[tuple[str, tree.Property]] = field(default_factory=list)
    closures: dict[tree.Function, Closure] = field(default_factory=dict, init=False)
    origin: Class | None = None
    """For `Box<f32>`: the class `Box`."""
    type_args: tuple[Shape, ...] = ()
    instantiations: dict[tuple[Shape, ...], Class] = field(default_factory=dict)


@dataclass(slots=True, eq=False, repr=False)
class Builtin(Value):
    """An intrinsic, one of JavaScript's functions, or a group of them such as `Math`."""

    name: str
    receiver: Value | None = None
    """What it is a method of."""


@dataclass(slots=True, eq=False, repr=False)
class TileOrBarrierArray(Value):
    """What `sharedTiles` and `mbarriers` give. Its elements are made on demand, for any integer index."""

    length: int
    pick: Callable[[Value, Position], Value]


@dataclass(slots=True, eq=False, repr=False)
class Namespace(Value):
    referent: Referent


@dataclass(slots=True, eq=False, repr=False)
class KernelValue(Value):
    head: ir.Kernel
    """All that the spec says, with no parameters or body yet."""
    spec: Value
    body: Closure
    module: Module | None
    """The module whose evaluation made it."""


@dataclass(slots=True, eq=False, repr=False)
class RoutineValue(KernelValue):
    padded: tuple[str, ...] = ()
    """The views that may be given with fewer dimensions."""


@dataclass(slots=True, eq=False, repr=False)
class Unknown(Value):
    """The result of an evaluation that failed. Using it raises `reason`, or `Reported` if that is None."""

    reason: Diagnostic | None = None
    is_argument: bool = False


_UNTYPED = (Number, Choice, Shifted)
_RUN_TIME = (Choice, Shifted, Pointer, Stored, Picked, Union, Variant)


def slots_of(value: Record | Array) -> Mapping[Key, Slot]:
    return dict(value.slots.items() if isinstance(value, Record) else enumerate(value.slots))


def lookup_of(value: Value) -> Lookup | None:
    return getattr(value, "lookup", None)


def is_undefined(value: Value) -> bool:
    return isinstance(value, Nothing) and value.word == "undefined"


def boolean(value: bool, at: Position) -> Typed:
    return Typed(ir.Const(BOOL, at, value))


def is_spelled_as_float(value: Value) -> bool:
    return isinstance(value, Typed) and Trap.SPELLED_AS_FLOAT in value.traps


def outgrows_f32(value: Value) -> bool:
    """Whether it is an integer that comes from a type with more bits than an f32 keeps."""
    return isinstance(value, Typed) and value.type.is_int and value.type is not INT and not value.type.is_narrow


def is_opaque(value: Value) -> bool:
    return isinstance(value, Typed) and value.type.is_opaque


def is_numeric(value: Value) -> bool:
    if isinstance(value, Typed):
        return value.type is not BOOL and not value.type.is_opaque
    return isinstance(value, _UNTYPED)


def is_scalar(value: Value) -> bool:
    """A number, a bool or an opaque register."""
    return isinstance(value, Typed | Number | Choice | Shifted)


def is_storage(value: Value) -> bool:
    if isinstance(value, Union):
        return any(map(is_storage, value.options.values()))
    return isinstance(value, Aggregate) and value.is_storage


def typed_array_of(value: Value) -> Scalar | None:
    return value.typed_array if isinstance(value, Array | Stored) else None


def is_zero(constant: ir.Number | None) -> bool:
    """Whether zeroed memory already holds this constant. It does not hold `-0.0`."""
    return constant == 0 and math.copysign(1, constant) > 0


def is_run_time(value: Value) -> bool:
    if isinstance(value, Typed):
        return not isinstance(value.expr, ir.Const)
    return isinstance(value, _RUN_TIME)


def constant_of(value: Value) -> ir.Number | None:
    if isinstance(value, Number):
        return value.value
    return value.constant if isinstance(value, Typed) else None


def is_register_tile(value: Value) -> bool:
    """Whether it is a tile or a strip of the tile layer, for which some mistakes have their own help."""
    return isinstance(value, Record) and "zip" in value.slots and not value.slots.keys().isdisjoint(("spans", "tileAt"))


def describe(value: Value) -> str:
    """For messages."""
    match value:
        case Number():
            return f"the constant {number_text(value.value)}"
        case Typed():
            return "an integer" if value.type is INT else str(declared(value.type))
        case Pointer():
            return str(value.expr.type)
        case Stored():
            return f"a {value.space} {'array' if hasattr(value.layout, 'length') else 'record'} {value.layout}"
        case Nothing():
            return f"undefined, as there is no field `{value.missing}`" if value.missing else value.word
        case Record(of_class=Class(name=name)):
            return f"an instance of `{name}`"
        case Class():
            return f"the class `{value.name}`"
        case Record():
            return "a view" if value.is_view else "a tile" if is_register_tile(value) else "a record"
        case Union():
            return " or ".join(dict.fromkeys(map(describe, value.options.values())))
        case Variant():
            return " or ".join(dict.fromkeys(describe(slot.value) for slot in value.options.values()))
    kinds = {
        TileOrBarrierArray: "several tiles or barriers",
        Text: "a string",
        Array: "an array",
        Namespace: "a namespace",
        KernelValue: "a kernel",
        RoutineValue: "a routine",
    }
    return "a number" if is_numeric(value) else kinds.get(type(value), "a function")
