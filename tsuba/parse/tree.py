"""Tsuba's syntax tree: all of TypeScript that a kernel or the host checks can tell apart.

Nodes compare by identity. Parentheses and the non-null mark `!` leave no node, but a parent's span covers them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from tsuba.diagnostics import Diagnostic, Span


@dataclass(slots=True, eq=False, repr=False)
class Node:
    span: Span
    _children: tuple[Node, ...] | None = field(default=None, init=False)

    def children(self) -> tuple[Node, ...]:
        """The nodes directly below this one. They are kept, as each stage walks the tree and an editor reuses it."""
        if self._children is None:
            names: tuple[str, ...] = self.__match_args__
            found: list[Node] = []
            for name in names[1:]:
                value = getattr(self, name)
                if type(value) is list:
                    found += [item for item in value if isinstance(item, Node)] if value else ()
                elif isinstance(value, Node):
                    found.append(value)
            self._children = tuple(found)
        return self._children

    def __repr__(self) -> str:
        names: tuple[str, ...] = self.__match_args__
        fields = ", ".join(repr(getattr(self, name)) for name in names[1:])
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


@dataclass(slots=True, eq=False, repr=False)
class Name(Expr):
    """A use or a declaration of a name, with its escapes decoded. `undefined` is a name."""

    name: str


@dataclass(slots=True, eq=False, repr=False)
class Number(Expr):
    value: int | float
    """A float if it is spelled with a point or an exponent, else an exact integer."""
    is_bigint: bool


@dataclass(slots=True, eq=False, repr=False)
class String(Expr):
    value: str


@dataclass(slots=True, eq=False, repr=False)
class Template(Expr):
    tag: Expr | None
    texts: list[str]
    """One more than `values`."""
    values: list[Expr]


@dataclass(slots=True, eq=False, repr=False)
class Keyword(Expr):
    word: Literal["true", "false", "null", "this", "super", "import", "import.meta", "new.target"]


@dataclass(slots=True, eq=False, repr=False)
class Regex(Expr):
    pass


@dataclass(slots=True, eq=False, repr=False)
class Spread(Expr):
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Hole(Expr):
    """The gap in `[a, , b]`."""


@dataclass(slots=True, eq=False, repr=False)
class ArrayLiteral(Expr):
    items: list[Expr]


@dataclass(slots=True, eq=False, repr=False)
class Property(Node):
    """A member of an object literal or a class. A plain key is a `String`; `{ x }` has a `Name` as its value."""

    key: Expr | None
    """None for a static block."""
    value: Expr | None
    kind: Literal["value", "method", "get", "set", "static-block"]
    type: Type | None = None
    """The annotation of a class's field."""
    is_static: bool = field(default=False, kw_only=True)
    optional: bool = field(default=False, kw_only=True)
    is_ambient: bool = field(default=False, kw_only=True)
    """A field with `declare` or `abstract`, which its class does not make."""


@dataclass(slots=True, eq=False, repr=False)
class ObjectLiteral(Expr):
    members: list[Property | Spread]


@dataclass(slots=True, eq=False, repr=False)
class TypeParam(Node):
    name: Name
    constraint: Type | None
    default: Type | None


@dataclass(slots=True, eq=False, repr=False)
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


@dataclass(slots=True, eq=False, repr=False)
class Class(Expr):
    name: Name | None
    """Set for a named class expression alone."""
    type_params: list[TypeParam]
    extends: Expr | None
    members: list[Property]
    is_decorated: bool = field(default=False, kw_only=True)


@dataclass(slots=True, eq=False, repr=False)
class Call(Expr):
    callee: Expr
    type_args: list[Type]
    args: list[Expr]
    optional: bool


@dataclass(slots=True, eq=False, repr=False)
class New(Expr):
    callee: Expr
    type_args: list[Type]
    args: list[Expr]


@dataclass(slots=True, eq=False, repr=False)
class Instantiation(Expr):
    """`f<T>` with no call."""

    value: Expr
    type_args: list[Type]


@dataclass(slots=True, eq=False, repr=False)
class Member(Expr):
    object: Expr
    name: str
    optional: bool


@dataclass(slots=True, eq=False, repr=False)
class Index(Expr):
    object: Expr
    index: Expr
    optional: bool


@dataclass(slots=True, eq=False, repr=False)
class Unary(Expr):
    """`+ - ~ !`, `typeof`, `void`, `delete` and `await`."""

    op: str
    operand: Expr


@dataclass(slots=True, eq=False, repr=False)
class Yield(Expr):
    value: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Update(Expr):
    op: Literal["++", "--"]
    target: Expr
    prefix: bool


@dataclass(slots=True, eq=False, repr=False)
class Binary(Expr):
    """Every infix operator but assignment: `&&`, `||`, `??`, `in`, `instanceof` and the comma too."""

    op: str
    left: Expr
    right: Expr


@dataclass(slots=True, eq=False, repr=False)
class Assign(Expr):
    op: str
    """`=`, `+=`, `&&=` and so on."""
    target: Target
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Conditional(Expr):
    test: Expr
    then: Expr
    otherwise: Expr


@dataclass(slots=True, eq=False, repr=False)
class Cast(Expr):
    """`value as T` and `<T>value`, or `value satisfies T`. In `as const` the type is None."""

    value: Expr
    type: Type | None
    satisfies: bool


@dataclass(slots=True, eq=False, repr=False)
class Unreadable(Expr):
    """Text that could not be parsed: a function's body, a statement (in an `ExprStmt`) or an expression."""

    problem: Diagnostic
    names: list[Name]
    """Each identifier in it, so that analyses can assume the worst of them."""


# Patterns


@dataclass(slots=True, eq=False, repr=False)
class Element(Node):
    """A parameter, or a part of a pattern."""

    key: Expr | None
    """In an object pattern, the property that is read; a plain key is a `String`."""
    target: Target
    type: Type | None
    default: Expr | None
    rest: bool
    optional: bool
    is_field: bool = field(default=False, kw_only=True)
    """It is a constructor's parameter with a modifier, such as `readonly x`."""


@dataclass(slots=True, eq=False, repr=False)
class ArrayPattern(Node):
    elements: list[Element | None]


@dataclass(slots=True, eq=False, repr=False)
class ObjectPattern(Node):
    elements: list[Element]


Target = Expr | ArrayPattern | ObjectPattern
"""A declaration's leaves are `Name`s. An assignment's may also be `Member`s and `Index`es."""


# Types


@dataclass(slots=True, eq=False, repr=False)
class TypeName(Type):
    """`root.a.b<args>`. Keywords such as `number`, `void`, `null` and `undefined` are names too."""

    root: Name
    path: list[str]
    args: list[Type]


@dataclass(slots=True, eq=False, repr=False)
class TypeValue(Type):
    """A literal type, `typeof x`, or arithmetic where a type belongs, as in `sharedArray<f16, 64 * 128>`."""

    value: Expr
    form: Literal["literal", "typeof", "arithmetic"]


@dataclass(slots=True, eq=False, repr=False)
class ArrayType(Type):
    element: Type


@dataclass(slots=True, eq=False, repr=False)
class TupleType(Type):
    """Labels are dropped. A tuple with optional or rest elements is an `OtherType`."""

    elements: list[Type]


@dataclass(slots=True, eq=False, repr=False)
class ReadonlyType(Type):
    inner: Type


@dataclass(slots=True, eq=False, repr=False)
class UnionType(Type):
    options: list[Type]


@dataclass(slots=True, eq=False, repr=False)
class IntersectionType(Type):
    parts: list[Type]


@dataclass(slots=True, eq=False, repr=False)
class Field(Node):
    """A member of an object type. A method's type is a `FunctionType`; signatures with no name are dropped."""

    name: str
    type: Type | None
    optional: bool
    readonly: bool


@dataclass(slots=True, eq=False, repr=False)
class ObjectType(Type):
    fields: list[Field]
    is_open: bool = False
    """It may have fields that are not listed: it has a signature with no name, or a computed key."""


@dataclass(slots=True, eq=False, repr=False)
class FunctionType(Type):
    type_params: list[TypeParam]
    params: list[Type | None]
    returns: Type | None


@dataclass(slots=True, eq=False, repr=False)
class IndexedType(Type):
    object: Type
    index: Type


@dataclass(slots=True, eq=False, repr=False)
class OtherType(Type):
    """Conditional, mapped, `keyof` and the other types that only tsc evaluates."""

    is_conditional: bool = False
    keys_of: Type | None = None


# Statements


@dataclass(slots=True, eq=False, repr=False)
class Block(Stmt):
    """Also the empty statement."""

    body: list[Stmt]


@dataclass(slots=True, eq=False, repr=False)
class ExprStmt(Stmt):
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Declarator(Node):
    target: Target
    type: Type | None
    value: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Variables(Stmt):
    kind: Literal["const", "let", "var", "using", "await using"]
    declarators: list[Declarator]


@dataclass(slots=True, eq=False, repr=False)
class FunctionDecl(Stmt):
    """Overload signatures are dropped."""

    name: Name
    function: Function


@dataclass(slots=True, eq=False, repr=False)
class ClassDecl(Stmt):
    name: Name
    value: Class


@dataclass(slots=True, eq=False, repr=False)
class EnumMember(Node):
    name: Name
    value: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Enum(Stmt):
    name: Name
    members: list[EnumMember]


@dataclass(slots=True, eq=False, repr=False)
class TypeDecl(Stmt):
    """A type alias, or an interface, whose `type` is an `ObjectType`."""

    name: Name
    type_params: list[TypeParam]
    extends: list[Type]
    type: Type
    is_interface: bool


@dataclass(slots=True, eq=False, repr=False)
class Namespace(Stmt):
    name: Name
    body: list[Stmt]


@dataclass(slots=True, eq=False, repr=False)
class Ambient(Stmt):
    """`declare ...`: values that the host provides."""

    names: list[Name]


@dataclass(slots=True, eq=False, repr=False)
class If(Stmt):
    test: Expr
    then: Stmt
    otherwise: Stmt | None


@dataclass(slots=True, eq=False, repr=False)
class For(Stmt):
    init: Variables | ExprStmt | None
    test: Expr | None
    step: Expr | None
    body: Stmt


@dataclass(slots=True, eq=False, repr=False)
class ForEach(Stmt):
    op: Literal["of", "in", "await of"]
    kind: Literal["const", "let", "var", "using", "await using"] | None
    """None where the loop assigns to a target that exists."""
    target: Target
    iterable: Expr
    body: Stmt


@dataclass(slots=True, eq=False, repr=False)
class While(Stmt):
    test: Expr
    body: Stmt
    tests_first: bool
    """False for `do ... while`."""


@dataclass(slots=True, eq=False, repr=False)
class Case(Node):
    test: Expr | None
    body: list[Stmt]


@dataclass(slots=True, eq=False, repr=False)
class Switch(Stmt):
    value: Expr
    cases: list[Case]


@dataclass(slots=True, eq=False, repr=False)
class Labelled(Stmt):
    label: str
    body: Stmt


@dataclass(slots=True, eq=False, repr=False)
class Jump(Stmt):
    kind: Literal["break", "continue"]
    label: str | None


@dataclass(slots=True, eq=False, repr=False)
class Return(Stmt):
    value: Expr | None


@dataclass(slots=True, eq=False, repr=False)
class Throw(Stmt):
    value: Expr


@dataclass(slots=True, eq=False, repr=False)
class Try(Stmt):
    body: Block
    caught: Target | None
    handler: Block | None
    finalizer: Block | None


# Modules


@dataclass(slots=True, eq=False, repr=False)
class Specifier(Node):
    """`name as alias` in an import or an export. The name is `default`, or `*` for a namespace, where those apply."""

    name: Name
    alias: Name
    """A node of its own, even where nothing is renamed."""
    type_only: bool


@dataclass(slots=True, eq=False, repr=False)
class Import(Stmt):
    specifiers: list[Specifier]
    module: String


@dataclass(slots=True, eq=False, repr=False)
class ExportList(Stmt):
    """`export { a as b }`, with or without `from`, and `export * as b from`."""

    specifiers: list[Specifier]
    module: String | None


@dataclass(slots=True, eq=False, repr=False)
class ExportAll(Stmt):
    module: String
    type_only: bool


@dataclass(slots=True, eq=False, repr=False)
class Export(Stmt):
    """`export` before a declaration. A default export with no name is a `const` named `default`."""

    declaration: Stmt
    is_default: bool


@dataclass(slots=True, eq=False, repr=False)
class Module(Node):
    body: list[Stmt]
