"""Tsuba's syntax tree: all of TypeScript that a kernel or the host checks can tell apart.

Nodes compare by identity. Parentheses and the non-null mark `!` leave no node, but a parent's span covers them.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from tsuba.diagnostics import Diagnostic, Span
from tsuba.node import node


@node
class Node:
    span: Span

    def children(self) -> list[Node]:
        """The nodes directly below this one."""
        names: tuple[str, ...] = self.__match_args__
        found: list[Node] = []
        for field in names[1:]:
            value = getattr(self, field)
            if type(value) is list:
                found += [item for item in value if isinstance(item, Node)] if value else ()
            elif isinstance(value, Node):
                found.append(value)
        return found

    def __repr__(self) -> str:
        names: tuple[str, ...] = self.__match_args__
        fields = ", ".join(repr(getattr(self, field)) for field in names[1:])
        return f"{type(self).__name__}({fields})"


def walk(root: Node) -> Iterator[Node]:
    """Every node from `root` down, parents first. It does not recurse, so long chains are safe."""
    pending = [root]
    while pending:
        yield (current := pending.pop())
        pending.extend(reversed(current.children()))


class Expr(Node):
    __slots__ = ()


class Stmt(Node):
    __slots__ = ()


class Type(Node):
    __slots__ = ()


# Expressions


@node
class Name(Expr):
    """A use or a declaration of a name, with its escapes decoded. `undefined` is a name."""

    name: str


@node
class Number(Expr):
    value: int | float
    """A float if it is spelled with a point or an exponent, else an exact integer."""
    is_bigint: bool


@node
class String(Expr):
    value: str


@node
class Template(Expr):
    tag: Expr | None
    texts: list[str]
    """One more than `values`."""
    values: list[Expr]


@node
class Keyword(Expr):
    word: Literal["true", "false", "null", "this", "super", "import", "import.meta", "new.target"]


@node
class Regex(Expr):
    pass


@node
class Spread(Expr):
    value: Expr


@node
class Hole(Expr):
    """The gap in `[a, , b]`."""


@node
class ArrayLiteral(Expr):
    items: list[Expr]


@node
class Property(Node):
    """A member of an object literal or a class. A plain key is a `String`; `{ x }` has a `Name` as its value."""

    key: Expr | None
    """None for a static block."""
    value: Expr | None
    kind: Literal["value", "method", "get", "set", "static-block"]
    type: Type | None = None
    """The annotation of a class's field."""


@node
class ObjectLiteral(Expr):
    members: list[Property | Spread]


@node
class TypeParam(Node):
    name: Name
    constraint: Type | None
    default: Type | None


@node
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


@node
class Class(Expr):
    name: Name | None
    """Set for a named class expression alone."""
    type_params: list[TypeParam]
    extends: Expr | None
    members: list[Property]


@node
class Call(Expr):
    callee: Expr
    type_args: list[Type]
    args: list[Expr]
    optional: bool


@node
class New(Expr):
    callee: Expr
    type_args: list[Type]
    args: list[Expr]


@node
class Instantiation(Expr):
    """`f<T>` with no call."""

    value: Expr
    type_args: list[Type]


@node
class Member(Expr):
    object: Expr
    name: str
    optional: bool


@node
class Index(Expr):
    object: Expr
    index: Expr
    optional: bool


@node
class Unary(Expr):
    """`+ - ~ !`, `typeof`, `void`, `delete` and `await`."""

    op: str
    operand: Expr


@node
class Yield(Expr):
    value: Expr | None


@node
class Update(Expr):
    op: Literal["++", "--"]
    target: Expr
    prefix: bool


@node
class Binary(Expr):
    """Every infix operator but assignment: `&&`, `||`, `??`, `in`, `instanceof` and the comma too."""

    op: str
    left: Expr
    right: Expr


@node
class Assign(Expr):
    op: str
    """`=`, `+=`, `&&=` and so on."""
    target: Target
    value: Expr


@node
class Conditional(Expr):
    test: Expr
    then: Expr
    otherwise: Expr


@node
class Cast(Expr):
    """`value as T` and `<T>value`, or `value satisfies T`. In `as const` the type is None."""

    value: Expr
    type: Type | None
    satisfies: bool


@node
class Unreadable(Expr):
    """Text that could not be parsed: a function's body, a statement (in an `ExprStmt`) or an expression."""

    problem: Diagnostic
    names: list[Name]
    """Each identifier in it, so that analyses can assume the worst of them."""


# Patterns


@node
class Element(Node):
    """A parameter, or a part of a pattern."""

    key: Expr | None
    """In an object pattern, the property that is read; a plain key is a `String`."""
    target: Target
    type: Type | None
    default: Expr | None
    rest: bool
    optional: bool


@node
class ArrayPattern(Node):
    elements: list[Element | None]


@node
class ObjectPattern(Node):
    elements: list[Element]


Target = Expr | ArrayPattern | ObjectPattern
"""A declaration's leaves are `Name`s. An assignment's may also be `Member`s and `Index`es."""


# Types


@node
class TypeName(Type):
    """`root.a.b<args>`. Keywords such as `number`, `void`, `null` and `undefined` are names too."""

    root: Name
    path: list[str]
    args: list[Type]


@node
class TypeValue(Type):
    """A literal type, `typeof x`, or arithmetic where a type belongs, as in `sharedArray<f16, 64 * 128>`."""

    value: Expr
    form: Literal["literal", "typeof", "arithmetic"]


@node
class ArrayType(Type):
    element: Type


@node
class TupleType(Type):
    """Labels are dropped. A tuple with optional or rest elements is an `OtherType`."""

    elements: list[Type]


@node
class ReadonlyType(Type):
    inner: Type


@node
class UnionType(Type):
    options: list[Type]


@node
class IntersectionType(Type):
    parts: list[Type]


@node
class Field(Node):
    """A member of an object type. A method's type is a `FunctionType`; signatures with no name are dropped."""

    name: str
    type: Type | None
    optional: bool
    readonly: bool


@node
class ObjectType(Type):
    fields: list[Field]


@node
class FunctionType(Type):
    type_params: list[TypeParam]
    params: list[Type | None]
    returns: Type | None


@node
class IndexedType(Type):
    object: Type
    index: Type


@node
class OtherType(Type):
    """Conditional, mapped, `keyof` and the other types that only tsc evaluates."""


# Statements


@node
class Block(Stmt):
    """Also the empty statement."""

    body: list[Stmt]


@node
class ExprStmt(Stmt):
    value: Expr


@node
class Declarator(Node):
    target: Target
    type: Type | None
    value: Expr | None


@node
class Variables(Stmt):
    kind: Literal["const", "let", "var", "using", "await using"]
    declarators: list[Declarator]


@node
class FunctionDecl(Stmt):
    """Overload signatures are dropped."""

    name: Name
    function: Function


@node
class ClassDecl(Stmt):
    name: Name
    value: Class


@node
class EnumMember(Node):
    name: Name
    value: Expr | None


@node
class Enum(Stmt):
    name: Name
    members: list[EnumMember]


@node
class TypeDecl(Stmt):
    """A type alias, or an interface, whose `type` is an `ObjectType`."""

    name: Name
    type_params: list[TypeParam]
    extends: list[Type]
    type: Type
    is_interface: bool


@node
class Namespace(Stmt):
    name: Name
    body: list[Stmt]


@node
class Ambient(Stmt):
    """`declare ...`: values that the host provides."""

    names: list[Name]


@node
class If(Stmt):
    test: Expr
    then: Stmt
    otherwise: Stmt | None


@node
class For(Stmt):
    init: Variables | ExprStmt | None
    test: Expr | None
    step: Expr | None
    body: Stmt


@node
class ForEach(Stmt):
    op: Literal["of", "in", "await of"]
    kind: Literal["const", "let", "var", "using", "await using"] | None
    """None where the loop assigns to a target that exists."""
    target: Target
    iterable: Expr
    body: Stmt


@node
class While(Stmt):
    test: Expr
    body: Stmt
    tests_first: bool
    """False for `do ... while`."""


@node
class Case(Node):
    test: Expr | None
    body: list[Stmt]


@node
class Switch(Stmt):
    value: Expr
    cases: list[Case]


@node
class Labelled(Stmt):
    label: str
    body: Stmt


@node
class Jump(Stmt):
    kind: Literal["break", "continue"]
    label: str | None


@node
class Return(Stmt):
    value: Expr | None


@node
class Throw(Stmt):
    value: Expr


@node
class Try(Stmt):
    body: Block
    caught: Target | None
    handler: Block | None
    finalizer: Block | None


# Modules


@node
class Specifier(Node):
    """`name as alias` in an import or an export. The name is `default`, or `*` for a namespace, where those apply."""

    name: Name
    alias: Name
    """A node of its own, even where nothing is renamed."""
    type_only: bool


@node
class Import(Stmt):
    specifiers: list[Specifier]
    module: String


@node
class ExportList(Stmt):
    """`export { a as b }`, with or without `from`, and `export * as b from`."""

    specifiers: list[Specifier]
    module: String | None


@node
class ExportAll(Stmt):
    module: String
    type_only: bool


@node
class Export(Stmt):
    """`export` before a declaration. A default export with no name is a `const` named `default`."""

    declaration: Stmt
    is_default: bool


@node
class Module(Node):
    body: list[Stmt]
