"""Tsuba's syntax tree: all of TypeScript that a kernel or the host checks can tell apart.

Nodes compare by identity. Parentheses and the non-null mark `!` leave no node, but a parent's span covers them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeVar, dataclass_transform

from tsuba.diagnostics import Diagnostic, Span

_T = TypeVar("_T")


@dataclass_transform(eq_default=False)
def _node(cls: type[_T]) -> type[_T]:
    return dataclass(slots=True, eq=False, repr=False)(cls)


@_node
class Node:
    span: Span

    def children(self) -> Iterator[Node]:
        """The nodes directly below this one."""
        names: tuple[str, ...] = self.__match_args__
        for field in names[1:]:
            value = getattr(self, field)
            if isinstance(value, Node):
                yield value
            elif type(value) is list:
                yield from (item for item in value if isinstance(item, Node))

    def __repr__(self) -> str:
        names: tuple[str, ...] = self.__match_args__
        fields = ", ".join(repr(getattr(self, field)) for field in names[1:])
        return f"{type(self).__name__}({fields})"


def walk(root: Node) -> Iterator[Node]:
    """Every node from `root` down, parents first. It does not recurse, so long chains are safe."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(list(node.children())))


class Expr(Node):
    __slots__ = ()


class Stmt(Node):
    __slots__ = ()


class Type(Node):
    __slots__ = ()


# Expressions


@_node
class Name(Expr):
    """A use or a declaration of a name, with its escapes decoded. `undefined` is a name."""

    name: str


@_node
class Number(Expr):
    value: int | float
    """A float if it is spelled with a point or an exponent, else an exact integer."""
    is_bigint: bool


@_node
class String(Expr):
    value: str


@_node
class Template(Expr):
    tag: Expr | None
    texts: list[str]
    """One more than `values`."""
    values: list[Expr]


@_node
class Keyword(Expr):
    word: Literal["true", "false", "null", "this", "super", "import", "import.meta", "new.target"]


@_node
class Regex(Expr):
    pass


@_node
class Spread(Expr):
    value: Expr


@_node
class Hole(Expr):
    """The gap in `[a, , b]`."""


@_node
class ArrayLiteral(Expr):
    items: list[Expr]


@_node
class Property(Node):
    """A member of an object literal or a class. A plain key is a `String`; `{ x }` has a `Name` as its value."""

    key: Expr | None
    """None for a static block."""
    value: Expr | None
    kind: Literal["value", "method", "get", "set", "static-block"]


@_node
class ObjectLiteral(Expr):
    members: list[Property | Spread]


@_node
class TypeParam(Node):
    name: Name
    constraint: Type | None
    default: Type | None


@_node
class Function(Expr):
    """A function, an arrow or a method."""

    name: Name | None
    """Set for a named function expression alone. A `FunctionDecl` holds its own name."""
    type_params: list[TypeParam]
    params: list[Element]
    returns: Type | None
    body: Block | Expr
    is_arrow: bool
    is_async: bool
    is_generator: bool


@_node
class Class(Expr):
    name: Name | None
    """Set for a named class expression alone."""
    type_params: list[TypeParam]
    extends: Expr | None
    members: list[Property]


@_node
class Call(Expr):
    callee: Expr
    type_args: list[Type]
    args: list[Expr]
    optional: bool


@_node
class New(Expr):
    callee: Expr
    type_args: list[Type]
    args: list[Expr]


@_node
class Instantiation(Expr):
    """`f<T>` with no call."""

    value: Expr
    type_args: list[Type]


@_node
class Member(Expr):
    object: Expr
    name: str
    optional: bool


@_node
class Index(Expr):
    object: Expr
    index: Expr
    optional: bool


@_node
class Unary(Expr):
    """`+ - ~ !`, `typeof`, `void`, `delete` and `await`."""

    op: str
    operand: Expr


@_node
class Yield(Expr):
    value: Expr | None


@_node
class Update(Expr):
    op: Literal["++", "--"]
    target: Expr
    prefix: bool


@_node
class Binary(Expr):
    """Every infix operator but assignment: `&&`, `||`, `??`, `in`, `instanceof` and the comma too."""

    op: str
    left: Expr
    right: Expr


@_node
class Assign(Expr):
    op: str
    """`=`, `+=`, `&&=` and so on."""
    target: Target
    value: Expr


@_node
class Conditional(Expr):
    test: Expr
    then: Expr
    otherwise: Expr


@_node
class Cast(Expr):
    """`value as T` and `<T>value`, or `value satisfies T`. In `as const` the type is None."""

    value: Expr
    type: Type | None
    satisfies: bool


@_node
class Unreadable(Expr):
    """Text that could not be parsed: a function's body, a statement (in an `ExprStmt`) or an expression."""

    problem: Diagnostic
    names: list[Name]
    """Each identifier in it, so that analyses can assume the worst of them."""


# Patterns


@_node
class Element(Node):
    """A parameter, or a part of a pattern."""

    key: Expr | None
    """In an object pattern, the property that is read; a plain key is a `String`."""
    target: Target
    type: Type | None
    default: Expr | None
    rest: bool
    optional: bool


@_node
class ArrayPattern(Node):
    elements: list[Element | None]


@_node
class ObjectPattern(Node):
    elements: list[Element]


Target = Expr | ArrayPattern | ObjectPattern
"""A declaration's leaves are `Name`s. An assignment's may also be `Member`s and `Index`es."""


# Types


@_node
class TypeName(Type):
    """`root.a.b<args>`. Keywords such as `number`, `void`, `null` and `undefined` are names too."""

    root: Name
    path: list[str]
    args: list[Type]


@_node
class TypeValue(Type):
    """A literal type, `typeof x`, or arithmetic where a type belongs, as in `sharedArray<f16, 64 * 128>`."""

    value: Expr
    form: Literal["literal", "typeof", "arithmetic"]


@_node
class ArrayType(Type):
    element: Type


@_node
class TupleType(Type):
    """Labels are dropped. A tuple with optional or rest elements is an `OtherType`."""

    elements: list[Type]


@_node
class ReadonlyType(Type):
    inner: Type


@_node
class UnionType(Type):
    options: list[Type]


@_node
class IntersectionType(Type):
    parts: list[Type]


@_node
class Field(Node):
    """A member of an object type. A method's type is a `FunctionType`; signatures with no name are dropped."""

    name: str
    type: Type | None
    optional: bool
    readonly: bool


@_node
class ObjectType(Type):
    fields: list[Field]


@_node
class FunctionType(Type):
    type_params: list[TypeParam]
    params: list[Type | None]
    returns: Type | None


@_node
class IndexedType(Type):
    object: Type
    index: Type


@_node
class OtherType(Type):
    """Conditional, mapped, `keyof` and the other types that only tsc evaluates."""


# Statements


@_node
class Block(Stmt):
    """Also the empty statement."""

    body: list[Stmt]


@_node
class ExprStmt(Stmt):
    value: Expr


@_node
class Declarator(Node):
    target: Target
    type: Type | None
    value: Expr | None


@_node
class Variables(Stmt):
    kind: Literal["const", "let", "var", "using", "await using"]
    declarators: list[Declarator]


@_node
class FunctionDecl(Stmt):
    """Overload signatures are dropped."""

    name: Name
    function: Function


@_node
class ClassDecl(Stmt):
    name: Name
    value: Class


@_node
class EnumMember(Node):
    name: Name
    value: Expr | None


@_node
class Enum(Stmt):
    name: Name
    members: list[EnumMember]


@_node
class TypeDecl(Stmt):
    """A type alias, or an interface, whose `type` is an `ObjectType`."""

    name: Name
    type_params: list[TypeParam]
    extends: list[Type]
    type: Type
    is_interface: bool


@_node
class Namespace(Stmt):
    name: Name
    body: list[Stmt]


@_node
class Ambient(Stmt):
    """`declare ...`: values that the host provides."""

    names: list[Name]


@_node
class If(Stmt):
    test: Expr
    then: Stmt
    otherwise: Stmt | None


@_node
class For(Stmt):
    init: Variables | ExprStmt | None
    test: Expr | None
    step: Expr | None
    body: Stmt


@_node
class ForEach(Stmt):
    op: Literal["of", "in", "await of"]
    kind: Literal["const", "let", "var", "using", "await using"] | None
    """None where the loop assigns to a target that exists."""
    target: Target
    iterable: Expr
    body: Stmt


@_node
class While(Stmt):
    test: Expr
    body: Stmt
    tests_first: bool
    """False for `do ... while`."""


@_node
class Case(Node):
    test: Expr | None
    body: list[Stmt]


@_node
class Switch(Stmt):
    value: Expr
    cases: list[Case]


@_node
class Labelled(Stmt):
    label: str
    body: Stmt


@_node
class Jump(Stmt):
    kind: Literal["break", "continue"]
    label: str | None


@_node
class Return(Stmt):
    value: Expr | None


@_node
class Throw(Stmt):
    value: Expr


@_node
class Try(Stmt):
    body: Block
    caught: Target | None
    handler: Block | None
    finalizer: Block | None


# Modules


@_node
class Specifier(Node):
    """`name as alias` in an import or an export. The name is `default`, or `*` for a namespace, where those apply."""

    name: Name
    alias: Name
    """A node of its own, even where nothing is renamed."""
    type_only: bool


@_node
class Import(Stmt):
    specifiers: list[Specifier]
    module: String


@_node
class ExportList(Stmt):
    """`export { a as b }`, with or without `from`, and `export * as b from`."""

    specifiers: list[Specifier]
    module: String | None


@_node
class ExportAll(Stmt):
    module: String
    type_only: bool


@_node
class Export(Stmt):
    """`export` before a declaration. A default export with no name is a `const` named `default`."""

    declaration: Stmt
    is_default: bool


@_node
class Module(Node):
    body: list[Stmt]
