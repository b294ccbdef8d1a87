"""What the names of a program refer to."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tsuba.diagnostics import Source, Span
from tsuba.parse import tree

BindingKind = Literal[
    "const", "let", "var", "using", "param", "function", "class", "enum", "enum-member", "namespace", "catch",
    "ambient", "type", "type-param",
]  # fmt: skip


@dataclass(eq=False)
class Module:
    """One `.ts` file."""

    source: Source
    syntax: tree.Module
    package: str
    """Its package's name, or `@tsuba/NAME`. Empty for a file in no package."""
    is_test: bool
    exports: dict[str, Referent] = field(default_factory=dict)
    """Its exported values, with re-exports followed."""
    type_exports: dict[str, Referent] = field(default_factory=dict)
    imports: list[Module] = field(default_factory=list, repr=False)
    """The modules of the program that it imports or re-exports from."""


@dataclass(eq=False, slots=True)
class Binding:
    """One declared name."""

    name: tree.Name
    kind: BindingKind
    declaration: tree.Node
    """The `Declarator`, `ForEach`, parameter's `Element`, `FunctionDecl`, named `Function`, `Enum`, `EnumMember`,
    `TypeDecl`, `TypeParam`, `Namespace`, ... that declares it."""
    scope: tree.Node
    """The `Module`, `Function`, `Block`, `For`, `ForEach`, `Switch`, `TypeDecl`, `Enum`, ... in which it is visible."""
    function: tree.Function | None
    """The function that it is local to. None at module level."""
    module: Module
    uses: list[tree.Expr] = field(default_factory=list)
    """Each `Name` that refers to it as a value, in any module, and each `Member` that reads it from a namespace."""
    assignments: list[tree.Expr] = field(default_factory=list)
    """The uses that assign to it, and each `var` that declares it again with a value."""
    mutation: Span | None = None
    """A place that may change the object or array that it holds: see `tsuba.resolve.mutation`."""
    members: dict[str, Referent] = field(default_factory=dict)
    """A namespace's exported values, or an enum's members."""
    type_members: dict[str, Referent] = field(default_factory=dict)
    merged: list[tree.Node] = field(default_factory=list)
    """Further declarations of the same interface, enum or namespace."""


class External(NamedTuple):
    """A name from a module with no source in the program: `@tsuba/gpu/lang.js`, `node:fs` or an npm package."""

    module: str
    """A `@tsuba/*` module is always spelled in full, with `.js`, and one of Node's with `node:`."""
    name: str
    """`*` for the whole module."""


class Broken(NamedTuple):
    """An import that failed, and has been reported."""

    span: Span


Referent = Binding | Module | External | Broken
"""A `Module` is what a namespace import refers to."""

TILES = "@tsuba/tiles"
"""Its functions are for kernels. The host runs only `tileKernel`, and those that give default sizes."""


def takes_kernel_body(referent: Referent | None) -> bool:
    """Whether it is `kernel` or `tileKernel`, whose second argument the host never runs."""
    if isinstance(referent, Binding):
        return referent.module.package == TILES and referent.name.name == "tileKernel"
    return referent == External("@tsuba/gpu/lang.js", "kernel")
