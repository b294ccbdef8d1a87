"""What a type annotation asks of a value."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tsuba.diagnostics import CompileError, Position
from tsuba.ir import types
from tsuba.ir.types import Layout, Scalar, Space


class Loose(NamedTuple):
    """A type that fixes no width, such as `number` or a function's. A value keeps its own."""

    kind: str
    value: int | float | str | None = None
    """The value of a literal type or of a constant, such as the 4 in `FixedArray<f32, 4>`."""
    is_enum: bool = False
    is_literal: bool = False
    options: tuple[Shape, ...] = ()
    """A value must fit one of these, though it is not converted to it."""
    signature: tuple[Scalar | None, ...] = ()
    """For a function type that has sized numbers: the type of its result, and then those of its parameters."""

    def __str__(self) -> str:
        return json.dumps(self.value, ensure_ascii=False) if self.is_literal else self.kind


ANY, NUMBER, VOID, FUNCTION = Loose("unknown"), Loose("number"), Loose("void"), Loose("function")
OPAQUE = Loose("a type that only tsc can work out")
CLASSES_HELP = "memory and parameters hold plain records: use an interface there, and make the instance with `new`"
POINTERS_HELP = (
    "a pointer cannot lie in memory or be made from a number. Pass pointers as parameters, "
    "such as a tuple `[global_ptr<f32>, global_ptr<f32>]`, or keep the data in one buffer and store offsets into it"
)


class PointerShape(NamedTuple):
    space: Space
    element: Shape
    readonly: bool = False
    nullable: bool = False

    def __str__(self) -> str:
        return f"{'const' if self.readonly else self.space}_ptr<{self.element}>"


class RecordShape(NamedTuple):
    name: str
    fields: tuple[tuple[str, Shape], ...]
    is_open: bool = False
    """It may have fields that are not listed."""
    is_class: bool = False

    def __str__(self) -> str:
        return self.name


class TupleShape(NamedTuple):
    elements: tuple[Shape, ...]

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.elements))}]"


class ArrayShape(NamedTuple):
    element: Shape
    length: int | None = None

    def __str__(self) -> str:
        return f"{self.element}[{'' if self.length is None else self.length}]"


class ViewShape(NamedTuple):
    data: PointerShape
    rank: int | None

    def __str__(self) -> str:
        return f"{'const_' * self.data.readonly}view<{self.data.element}, {self.rank or 'number'}>"


class OptionalShape(NamedTuple):
    """`T | null` or `T | undefined`."""

    inner: Shape

    def __str__(self) -> str:
        return f"{self.inner} | undefined"


Shape = Scalar | Loose | PointerShape | RecordShape | TupleShape | ArrayShape | ViewShape | OptionalShape


def find_layout(shape: Shape) -> Layout | None:
    """How the type lies in memory, if it is sized throughout."""
    if isinstance(shape, Scalar):
        return shape
    if isinstance(shape, ArrayShape):
        element = find_layout(shape.element)
        return types.Array(element, shape.length) if element and shape.length else None
    if isinstance(shape, TupleShape):
        shape = RecordShape("tuple", tuple((str(index), part) for index, part in enumerate(shape.elements)))
    if not isinstance(shape, RecordShape) or shape.is_class:
        return None
    fields = [(name, layout) for name, part in shape.fields if (layout := find_layout(part))]
    if not fields or len(fields) < len(shape.fields):
        return None
    if fields[0][0] == "0" and all(layout == fields[0][1] for _, layout in fields):
        return types.Array(fields[0][1], len(fields), is_tuple=True)
    return types.Struct(shape.name, tuple(fields))


def layout_of(shape: Shape, at: Position) -> Layout:
    if layout := find_layout(shape):
        return layout
    help = "use a sized type such as f32 or u32, or a record or tuple of them"
    if _holds_pointer(shape):
        help = POINTERS_HELP
    elif isinstance(shape, RecordShape) and shape.is_class:
        help = CLASSES_HELP
    raise CompileError("type-mismatch", f"`{shape}` has no size, so it cannot lie in memory", at, help)


def _holds_pointer(shape: Shape) -> bool:
    match shape:
        case RecordShape():
            return any(_holds_pointer(field) for _, field in shape.fields)
        case TupleShape():
            return any(map(_holds_pointer, shape.elements))
        case ArrayShape():
            return _holds_pointer(shape.element)
    return isinstance(shape, PointerShape | ViewShape)


def common_shape(shapes: Sequence[Shape | None]) -> Shape | None:
    """The shape that they all are, if there is one."""
    return shapes[0] if all(shape == shapes[0] for shape in shapes) else None


def one_of(words: Iterable[str]) -> Loose:
    """A union of string literals."""
    return Loose("string", options=tuple(Loose("string", word, is_literal=True) for word in words))


def is_optional(shape: Shape) -> bool:
    return isinstance(shape, OptionalShape) or (isinstance(shape, PointerShape) and shape.nullable)


def takes_anything(shape: Shape) -> bool:
    return shape in (ANY, OPAQUE)


def shape_of_layout(layout: Layout) -> Shape:
    if isinstance(layout, Scalar):
        return layout
    if isinstance(layout, types.Array):
        element = shape_of_layout(layout.element)
        return TupleShape((element,) * layout.length) if layout.is_tuple else ArrayShape(element, layout.length)
    fields = tuple((name, shape_of_layout(part)) for name, part in layout.fields)
    return TupleShape(tuple(part for _, part in fields)) if layout.is_tuple else RecordShape(layout.name, fields)


def same_layout(left: Layout, right: Layout) -> bool:
    """Records are compared by their fields, as TypeScript does, and in order, as memory does."""
    if isinstance(left, types.Struct) and isinstance(right, types.Struct):
        pairs = zip(left.fields, right.fields, strict=False)
        return len(left.fields) == len(right.fields) and all(a == b and same_layout(x, y) for (a, x), (b, y) in pairs)
    if isinstance(left, types.Array) and isinstance(right, types.Array):
        return left.length == right.length and same_layout(left.element, right.element)
    return left is right
