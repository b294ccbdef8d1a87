"""Functions, arrows, object literals and classes."""

from __future__ import annotations

from abc import abstractmethod
from typing import Literal

from tsuba.diagnostics import Source
from tsuba.parse import tree
from tsuba.parse.annotations import Annotations
from tsuba.parse.cursor import AMBIENT, AWAIT, NEW_TARGET, RETURN, YIELD, Failure
from tsuba.parse.scanner import WORD

# What ends an expression early, as bits of a `mode`. Brackets start afresh.
NO_IN = 1
"""In the head of a `for`."""
BEFORE_COLON = 2
"""Between `?` and `:`, where `(a) : b => c` need not be an arrow with a return type."""
NO_GREATER = 4
"""In a type argument."""

_Head = tuple[list[tree.TypeParam], list[tree.Element], tree.Type | None]
_MemberKind = Literal["value", "method", "get", "set"]
_MODIFIERS = frozenset(
    ("public", "private", "protected", "static", "readonly", "abstract", "override", "declare", "accessor")
)


class Functions(Annotations):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.not_arrows: dict[int, Failure] = {}
        """Why the text at an offset is no arrow function."""

    @abstractmethod
    def chain(self, calls: bool = True, indexes: bool = True) -> tree.Expr: ...

    def _head(self, of_constructor: bool = False) -> _Head:
        type_params = self.type_parameters()
        params = self.parameters(of_constructor)
        return type_params, params, self.return_type() if self.accept(":") else None

    def function_rest(
        self, start: int, is_async: bool, is_generator: bool, of_constructor: bool = False
    ) -> tree.Function | None:
        """From the type parameters on. None if no body follows, as in an overload."""
        outer = self.context, self.labels
        self.context, self.labels = self.context & AMBIENT | NEW_TARGET, ()
        type_params, params, returns = self._head(of_constructor)
        function = None
        if self.token == "{":
            self.context |= RETURN | AWAIT * is_async | YIELD * is_generator
            body = self.block()
            span = self.span(start)
            function = tree.Function(span, None, type_params, params, returns, body, False, is_async, is_generator)
        self.context, self.labels = outer
        return function

    def function_expression(self) -> tree.Function:
        start = self.start
        is_async = self.accept("async")
        self.advance()
        is_generator = self.accept("*")
        name = self.new_name() if self.kind == WORD else None
        function = self.function_rest(start, is_async, is_generator)
        if function is None:
            raise self.expected("`{`")
        function.name = name
        return function

    # Arrows

    def arrow(self, mode: int) -> tree.Function | None:
        """At `(`, `<` or `async`: the arrow function that starts here, if one does."""
        start = self.start
        mark = self.mark()
        is_async = self.accept("async")
        if is_async and self.on_new_line():
            verdict: bool | None = False
        elif is_async and self.at_name() and self.peek()[1] == "=>":
            return self.simple_arrow(start, self.new_name(), mode, is_async)
        else:
            verdict = self._starts_arrow()
        self.reset(mark)
        if verdict is False:
            return None
        if verdict:
            return self._arrow_body(start, self._arrow_head(), mode & ~BEFORE_COLON, is_async)
        head = self.guess(self._arrow_head)
        if isinstance(head, Failure):
            self.not_arrows[start] = head
            return None
        if not (mode & BEFORE_COLON and head[2]):
            return self._arrow_body(start, head, mode, is_async)
        function = self.guess(lambda: self._arrow_body(start, head, mode, is_async))
        if not isinstance(function, Failure) and self.token == ":":
            return function
        self.reset(mark)
        return None

    def _starts_arrow(self) -> bool | None:
        """None if the first few tokens, which this reads, do not tell."""
        if self.accept("<"):
            return None if self.at_name() or self.token == "const" else False
        if not self.accept("("):
            return False
        if self.accept(")"):
            return self.token in ("=>", ":")
        if self.token in ("[", "{"):
            return None
        if not self.at_name() and self.token != "this":
            return self.token == "..."
        self.advance()
        if self.accept("?"):
            return self.token in (":", ",", "=", ")")
        if self.accept(")"):
            return None if self.token in ("=>", ":") else False
        return None if self.token in (",", "=") else self.token == ":"

    def _arrow_head(self) -> _Head:
        self.accept("async")
        outer = self.context
        self.context &= ~(AWAIT | YIELD)
        head = self._head()
        self.context = outer
        if self.token != "=>":
            raise self.expected("`=>`")
        return head

    def simple_arrow(self, start: int, name: tree.Name, mode: int, is_async: bool) -> tree.Function:
        parameter = tree.Element(name.span, None, name, None, None, False, False)
        return self._arrow_body(start, ([], [parameter], None), mode, is_async)

    def _arrow_body(self, start: int, head: _Head, mode: int, is_async: bool) -> tree.Function:
        if self.on_new_line():
            raise self.fail("`=>` cannot start a line", "move it to the end of the line before")
        self.advance()
        outer = self.context, self.labels
        self.context, self.labels = self.context & NEW_TARGET | RETURN | AWAIT * is_async, ()
        body = self.block() if self.token == "{" else self.assignment(mode)
        self.context, self.labels = outer
        return tree.Function(self.span(start), None, head[0], head[1], head[2], body, True, is_async, False)

    # Members

    def _member_prefix(self) -> tuple[_MemberKind, bool, bool]:
        """Reads `get`, `set`, `async` and `*`: the kind that they make, and whether async and a generator."""
        token = self.token
        if token in ("get", "set") and self.key_follows(same_line=False) and self.peek()[1] != "*":
            self.advance()
            return "get" if token == "get" else "set", False, False
        is_async = token == "async" and self.key_follows(same_line=True) and self.accept("async")
        is_generator = self.accept("*")
        return "method" if is_async or is_generator else "value", is_async, is_generator

    def _method(self, start: int, key: tree.Expr, kind: _MemberKind, function: tree.Function) -> tree.Property:
        params = function.params
        if kind == "get" and (params or function.type_params):
            raise self.fail("a getter takes no parameters", at=key.span)
        if kind == "set" and (len(params) != 1 or params[0].rest or function.type_params or function.returns):
            raise self.fail("a setter takes exactly one parameter, and has no return type", at=key.span)
        return tree.Property(self.span(start), key, function, "method" if kind == "value" else kind)

    def object_literal(self) -> tree.ObjectLiteral:
        start = self.start
        self.advance()
        members: list[tree.Property | tree.Spread] = []
        while self.token != "}":
            members.append(self.spread() if self.token == "..." else self._object_member())
            self.more_items("}")
        self.advance()
        return tree.ObjectLiteral(self.span(start), members)

    def spread(self) -> tree.Spread:
        start = self.start
        self.advance()
        value = self.assignment()
        return tree.Spread(self.span(start), value)

    def _object_member(self) -> tree.Property:
        start = self.start
        kind, is_async, is_generator = self._member_prefix()
        mark = self.mark()
        key = self.property_key()
        if kind != "value" or self.token in ("(", "<"):
            function = self.function_rest(start, is_async, is_generator)
            if function is None:
                raise self.expected("`{`")
            return self._method(start, key, kind, function)
        if mark[0] != WORD or self.token not in (",", "}", "="):
            self.expect(":")
            value = self.assignment()
            return tree.Property(self.span(start), key, value, "value")
        self.reset(mark)
        value = self.name()
        if self.token == "=":
            self.shorthand_defaults[start] = self.take()
            default = self.assignment()
            value = tree.Assign(self.span(start), "=", value, default)
        return tree.Property(self.span(start), key, value, "value")

    # Classes

    def decorators(self) -> None:
        """They have no place in the tree."""
        self.descend()
        while self.accept("@"):
            self.chain(indexes=False)
        self.depth -= 1

    def class_expression(self) -> tree.Class:
        start = self.start
        self.descend()
        self.decorators()
        self.expect("class")
        has_name = self.at_name() and not (self.token == "implements" and self.peek()[0] == WORD)
        name = self.new_name() if has_name else None
        type_params = self.type_parameters()
        extends = self._base_class() if self.accept("extends") else None
        if self.accept("implements"):
            self.type_name(inherited=True)
            while self.accept(","):
                self.type_name(inherited=True)
        self.expect("{")
        members = []
        while self.token != "}":
            if not self.accept(";") and (member := self._class_member()):
                members.append(member)
        self.advance()
        self.depth -= 1
        return tree.Class(self.span(start), name, type_params, extends, members)

    def _base_class(self) -> tree.Expr:
        base = self.chain()
        if self.token == "<":
            self.type_arguments()
        return base.value if isinstance(base, tree.Instantiation) else base

    def _class_member(self) -> tree.Property | None:
        """None for a signature."""
        start = self.start
        self.decorators()
        if self.token == "static" and self.peek()[1] == "{":
            self.advance()
            return self._static_block(start)
        modifiers = set()
        while self.token in _MODIFIERS and self.token not in modifiers and self.key_follows(self.token != "static"):
            modifiers.add(self.word().name)
        if self.index_signature():
            self.semicolon()
            return None
        kind, is_async, is_generator = self._member_prefix()
        is_constructor = self.token in ("constructor", '"constructor"', "'constructor'")
        key = self.property_key(private=True)
        optional = self.accept("?")
        if kind != "value" or self.token in ("(", "<"):
            function = self.function_rest(start, is_async, is_generator, is_constructor)
            if function is not None:
                return self._method(start, key, kind, function)
            self.semicolon()
            return None
        is_definite = not optional and self.token == "!" and not self.on_new_line()
        annotation = self.definite_annotation() if is_definite else self.annotation()
        outer = self.context
        self.context = outer & AMBIENT | NEW_TARGET
        value = self.initializer()
        self.context = outer
        self.semicolon()
        return tree.Property(self.span(start), key, value, "value", annotation)

    def _static_block(self, start: int) -> tree.Property:
        outer = self.context, self.labels
        self.context, self.labels = NEW_TARGET, ()
        body = self.block()
        self.context, self.labels = outer
        span = self.span(start)
        function = tree.Function(span, None, [], [], None, body, False, False, False)
        return tree.Property(span, None, function, "static-block")
