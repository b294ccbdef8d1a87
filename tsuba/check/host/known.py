"""What an expression of host code is, where that can be seen without running it: a constant, a function, an import."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeVar

from tsuba.parse import tree
from tsuba.resolve import Binding, External, Module, Program
from tsuba.resolve.binder import imported_path
from tsuba.resolve.model import takes_kernel_body
from tsuba.resolve.names import constant_key, property_name

_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
}  # fmt: skip
_RUNS_LATER = (tree.Function, tree.Class)
NEVER_RUN = ("kernel", "routine")
"""The host runs no function that is given to these."""
_Self = TypeVar("_Self")
_Key = TypeVar("_Key")
_Answer = TypeVar("_Answer")


def remembered(method: Callable[[_Self, _Key], _Answer]) -> Callable[[_Self, _Key], _Answer | None]:
    """Caches a method's answers. A question that leads back to itself, as recursive code does, gets None there."""

    def lookup(self: _Self, key: _Key) -> _Answer | None:
        answers: dict[_Key, _Answer | None] = vars(self).setdefault(f"{method.__name__} answers", {})
        if key not in answers:
            answers[key] = None
            answers[key] = method(self, key)
        return answers[key]

    return lookup


class Known:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._origins: dict[tree.Expr, tuple[tree.Expr, bool]] = {}

    def binding(self, node: tree.Node | None) -> Binding | None:
        referent = self.program.referent(node) if isinstance(node, tree.Expr) else None
        return referent if isinstance(referent, Binding) else None

    def origin(self, expr: tree.Expr) -> tree.Expr:
        """The expression that gave it its value. After `const a = { n: f() }`, that of `a.n as u32` is `f()`."""
        return self._follow(expr)[0]

    def _follow(self, expr: tree.Expr) -> tuple[tree.Expr, bool]:
        """The origin, and whether the program may have changed its fields or items."""
        if not isinstance(expr, tree.Name | tree.Member | tree.Index | tree.Cast):
            return expr, False
        if expr not in self._origins:
            self._origins[expr] = expr, False  # Ends the search if a constant is defined by itself.
            self._origins[expr] = self._step(expr)
        return self._origins[expr]

    def _step(self, expr: tree.Name | tree.Member | tree.Index | tree.Cast) -> tuple[tree.Expr, bool]:
        if isinstance(expr, tree.Cast):
            return (expr, False) if is_opaque(expr) else self._follow(expr.value)
        if binding := self.binding(expr):
            if (value := initial_value(binding)) is None:
                return expr, False
            found, changed = self._follow(value)
            is_frozen = isinstance(value, tree.Cast) and value.type is None
            return found, changed or (binding.mutation is not None and not is_frozen)
        if isinstance(expr, tree.Name) or (name := property_name(expr)) is None:
            return expr, False
        part = (self.fields(expr.object) or {}).get(name)
        if part is None and name.isdecimal() and (items := self.items(expr.object)) and int(name) < len(items):
            part = items[int(name)]
        return self._follow(part) if part else (expr, False)

    def fields(self, expr: tree.Expr) -> dict[str, tree.Expr] | None:
        """All the properties of an object, if it is a literal that nothing changes."""
        found, changed = self._follow(expr)
        return self._fields(found) if isinstance(found, tree.ObjectLiteral) and not changed else None

    @remembered
    def _fields(self, literal: tree.ObjectLiteral) -> dict[str, tree.Expr] | None:
        named = [
            (name, member.value)
            for member in literal.members
            if isinstance(member, tree.Property) and member.kind in ("value", "method") and member.value
            if (name := constant_key(member.key)) is not None
        ]
        return dict(named) if len(named) == len(literal.members) else None

    def items(self, expr: tree.Expr) -> list[tree.Expr] | None:
        """All the items of an array, if it is a literal that nothing changes."""
        found, changed = self._follow(expr)
        if changed or not isinstance(found, tree.ArrayLiteral) or has_spread(found.items):
            return None
        return found.items

    @remembered
    def constant(self, expr: tree.Expr) -> float | str | None:
        expr = self.origin(expr)
        if isinstance(expr, tree.String):
            return expr.value
        if isinstance(expr, tree.Number):
            return float(expr.value) if not expr.is_bigint and expr.value < 2**53 else None
        if (binding := self.binding(expr)) and isinstance(binding.scope, tree.Enum):
            return self._enum_value(binding.scope, binding.name)
        if not isinstance(expr, tree.Unary | tree.Binary) or expr.op not in _ARITHMETIC:
            return None
        left = 0.0 if isinstance(expr, tree.Unary) else self.constant(expr.left)
        right = self.constant(expr.operand if isinstance(expr, tree.Unary) else expr.right)
        if isinstance(left, float) and isinstance(right, float) and (right or expr.op != "/"):
            return _ARITHMETIC[expr.op](left, right)
        return None

    def _enum_value(self, enum: tree.Enum, name: tree.Name) -> float | str | None:
        value: float | str | None = -1.0
        for member in enum.members:
            following = value + 1 if isinstance(value, float) else None
            value = self.constant(member.value) if member.value else following
            if member.name is name:
                break
        return value

    def is_global(self, expr: tree.Expr, *names: str) -> bool:
        return isinstance(expr, tree.Name) and expr.name in names and expr not in self.program.values

    def is_undefined(self, expr: tree.Expr) -> bool:
        expr = self.origin(expr)
        return self.is_global(expr, "undefined") or (isinstance(expr, tree.Keyword) and expr.word == "null")

    def tsuba_name(self, expr: tree.Expr) -> str | None:
        """The name under which `@tsuba/gpu` exports it. `tileKernel` counts as `kernel`."""
        expr = self.origin(expr)
        if isinstance(expr, tree.Instantiation):
            expr = self.origin(expr.value)
        referent = self.program.referent(expr)
        if takes_kernel_body(referent):
            return "kernel"
        if isinstance(referent, Binding):
            referent = self._destructured(referent)
        elif referent is None and isinstance(expr, tree.Member) and (owner := self._namespace(expr.object)):
            referent = self.program.member(owner, expr.name)
        return referent.name if isinstance(referent, External) and referent.module.startswith("@tsuba/gpu/") else None

    def _namespace(self, expr: tree.Expr) -> Module | External | None:
        expr = self.origin(expr)
        referent = self.program.referent(expr)
        match expr:
            case tree.Unary(op="await", operand=tree.Call() as call) if path := imported_path(call):
                referent = self.program.imported(path)
        return referent if isinstance(referent, Module | External) else None

    def _destructured(self, binding: Binding) -> External | None:
        """`const { deviceMalloc } = lang`."""
        match binding.declaration:
            case tree.Declarator(target=tree.ObjectPattern(elements=elements), value=tree.Expr() as value):
                if binding.assignments or (owner := self._namespace(value)) is None:
                    return None
                name = next((constant_key(element.key) for element in elements if element.target is binding.name), None)
                referent = self.program.member(owner, name) if name else None
                return referent if isinstance(referent, External) else None
        return None

    def annotation(self, expr: tree.Expr) -> tree.Type | None:
        """The type that is written on the variable or parameter that it names."""
        declared = binding.declaration if (binding := self.binding(expr)) else None
        if binding and isinstance(declared, tree.Declarator | tree.Element) and declared.target is binding.name:
            return declared.type
        return None

    def function(self, callee: tree.Expr) -> tree.Function | None:
        """The function of the program that a call runs."""
        callee = self.origin(callee)
        binding = self.binding(callee)
        if binding and isinstance(binding.declaration, tree.FunctionDecl) and not binding.assignments:
            return binding.declaration.function
        return callee if isinstance(callee, tree.Function) else None

    def name_of(self, function: tree.Function) -> Binding | None:
        match parent := self.program.parent(function):
            case tree.FunctionDecl():
                return self.binding(parent.name)
            case tree.Declarator():
                return self.binding(parent.target)
        return None

    @cached_property
    def own_properties(self) -> set[str | None]:
        """The names that the program defines itself, so that `x.NAME()` may not be a builtin's or Tsuba's method."""
        return {_defined_name(node) for module in self.program.modules for node in tree.walk(module.syntax)}

    def container(self, node: tree.Node) -> tree.Function | tree.Class | None:
        """The nearest function or class around it. Code in either may run later than the code outside."""
        return next((outer for outer in self.program.ancestors(node) if isinstance(outer, _RUNS_LATER)), None)

    def enclosing(self, node: tree.Node) -> tree.Function | None:
        return next((outer for outer in self.program.ancestors(node) if isinstance(outer, tree.Function)), None)


def _defined_name(node: tree.Node) -> str | None:
    match node:
        case tree.Property():
            return constant_key(node.key)
        case tree.Assign(target=tree.Member(name=name)):
            return name
        case tree.FunctionDecl() | tree.Declarator(target=tree.Name()) | tree.Specifier():
            # It may be reached as a member of its module.
            named = node.target if isinstance(node, tree.Declarator) else getattr(node, "alias", node.name)
            return named.name if isinstance(named, tree.Name) else None
    return None


def is_linear(program: Program, module: Module) -> bool:
    package = program.workspace.packages.get(module.package) if program.workspace else None
    return package is not None and package.ownership == "linear"


def is_fixed(binding: Binding) -> bool:
    """Whether it is never assigned after its declaration."""
    return binding.kind != "var" and not binding.assignments


def initial_value(binding: Binding) -> tree.Expr | None:
    """The value of a variable that never gets another."""
    declared = binding.declaration
    if isinstance(declared, tree.Declarator) and declared.target is binding.name and is_fixed(binding):
        return declared.value
    return None


def is_opaque(cast: tree.Cast) -> bool:
    """`as any` and `as unknown` ask that nothing be assumed."""
    return isinstance(cast.type, tree.TypeName) and cast.type.root.name in ("any", "unknown") and not cast.satisfies


def uncast(expr: tree.Expr) -> tree.Expr:
    while isinstance(expr, tree.Cast) and not is_opaque(expr):
        expr = expr.value
    return expr


def has_spread(items: list[tree.Expr]) -> bool:
    return any(isinstance(item, tree.Spread) for item in items)


def method_of(call: tree.Call | tree.New) -> tuple[tree.Expr, str] | tuple[None, None]:
    """The receiver and the name, in `receiver.name(...)`."""
    if isinstance(call, tree.Call) and isinstance(callee := call.callee, tree.Member | tree.Index):
        return (callee.object, name) if (name := property_name(callee)) else (None, None)
    return None, None


def parameters(function: tree.Function, args: list[tree.Expr]) -> Iterator[tuple[tree.Element, tree.Expr]]:
    """Each argument with the parameter that takes it, up to the first `...`."""
    params = [param for param in function.params if param.target.span.text != "this"]
    for param, arg in zip(params, args, strict=False):
        if param.rest or isinstance(arg, tree.Spread):
            return
        yield param, arg


def returned(function: tree.Function) -> list[tree.Expr | None]:
    """The value of each of its `return` statements. None stands for one that is missing or unknown."""
    if function.is_generator or isinstance(function.body, tree.Expr):
        return [function.body if isinstance(function.body, tree.Expr) else None]
    found: list[tree.Expr | None] = []
    pending: list[tree.Node] = [function.body]
    for node in pending:
        if isinstance(node, tree.Return):
            found.append(node.value)
        elif isinstance(node, tree.ExprStmt) and isinstance(node.value, tree.Unreadable):
            found.append(None)
        pending += (child for child in node.children() if isinstance(child, tree.Stmt | tree.Case))
    return found


def shown(node: tree.Node) -> str:
    """How a message names a buffer."""
    text = node.span.text
    return f"`{text}`" if len(text) <= 40 and "\n" not in text else "the buffer"
