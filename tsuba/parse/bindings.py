"""Property keys, binding patterns, parameters, and the targets of assignments."""

from __future__ import annotations

from abc import abstractmethod

from tsuba.diagnostics import Source, Span
from tsuba.parse import tree
from tsuba.parse.cursor import AMBIENT, Cursor
from tsuba.parse.scanner import NUMBER, PRIVATE, STRING, WORD

_PARAMETER_MODIFIERS = frozenset(("public", "private", "protected", "readonly", "override"))


class Bindings(Cursor):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.enclosed: set[tree.Expr] = set()
        """Literals and assignments in parentheses or before `!`, which keeps them from being patterns."""
        self.shorthand_defaults: dict[int, Span] = {}
        """The `=` of each `{ a = 1 }` that has not yet turned out to be a pattern, by the start of `a`."""

    @abstractmethod
    def type(self, mode: int = 0) -> tree.Type: ...

    def annotation(self, mode: int = 0) -> tree.Type | None:
        if self.token != ":":
            return None
        self.advance()
        return self.type(mode)

    def definite_annotation(self) -> tree.Type:
        """`!: T`."""
        mark = self.take()
        self.expect(":")
        annotation = self.type()
        if self.token == "=" or self.context & AMBIENT:
            raise self.fail("`!` is only for a declaration whose value is assigned later", "remove it", mark)
        return annotation

    def initializer(self, mode: int = 0) -> tree.Expr | None:
        if self.token != "=":
            return None
        self.advance()
        return self.assignment(mode)

    def key_follows(self, same_line: bool) -> bool:
        """Whether the word in hand modifies a member, rather than naming one."""
        kind, token, on_this_line = self.peek()
        return (kind in (WORD, STRING, NUMBER, PRIVATE) or token in ("[", "*")) and (on_this_line or not same_line)

    def property_key(self, private: bool = False) -> tree.Expr:
        kind, token = self.kind, self.token
        if kind == WORD or (private and kind == PRIVATE):
            return tree.String(self.take(), token)
        if kind == STRING:
            return self.string()
        if kind == NUMBER:
            return self.number()
        if token != "[":
            raise self.expected("a property's name")
        self.advance()
        key = self.assignment()
        self.expect("]")
        return key

    def binding(self) -> tree.Target:
        if self.token not in ("[", "{"):
            return self.new_name()
        self.descend()
        pattern = self._array_pattern() if self.token == "[" else self._object_pattern()
        self.depth -= 1
        return pattern

    def _array_pattern(self) -> tree.ArrayPattern:
        start = self.start
        self.advance()
        elements: list[tree.Element | None] = []
        while self.token != "]":
            first = self.start
            if self.token == ",":
                elements.append(None)
            elif self.accept("..."):
                elements.append(self._rest(first, self.binding(), "]"))
            else:
                elements.append(self._element(first, None, self.binding()))
            self.more_items("]")
        self.advance()
        return tree.ArrayPattern(self.span(start), elements)

    def _object_pattern(self) -> tree.ObjectPattern:
        start = self.start
        self.advance()
        elements: list[tree.Element] = []
        while self.token != "}":
            first = self.start
            if self.accept("..."):
                elements.append(self._rest(first, self.new_name(), "}"))
            elif self.kind == WORD and self.peek()[1] != ":":
                name = self.new_name()
                elements.append(self._element(first, tree.String(name.span, name.name), name))
            else:
                key = self.property_key()
                self.expect(":")
                elements.append(self._element(first, key, self.binding()))
            self.more_items("}")
        self.advance()
        return tree.ObjectPattern(self.span(start), elements)

    def _element(self, start: int, key: tree.Expr | None, target: tree.Target) -> tree.Element:
        default = self.initializer()
        return tree.Element(self.span(start), key, target, None, default, False, False)

    def _rest(self, start: int, target: tree.Target, closer: str) -> tree.Element:
        if self.token != closer:
            raise self.expected(f"`{closer}`", "a `...` element comes last, with no default and no comma")
        return tree.Element(self.span(start), None, target, None, None, True, False)

    def parameters(self, of_constructor: bool = False, type_mode: int = 0) -> list[tree.Element]:
        """A `this` parameter takes no argument, and is left out."""
        self.expect("(")
        found: list[tree.Element] = []
        if self.accept("this"):
            self.annotation(type_mode)
            self.more_items(")")
        after_optional = False
        while self.token != ")":
            if self.token == "@":
                self.decorators()
            while of_constructor and self.token in _PARAMETER_MODIFIERS and self.key_follows(same_line=True):
                self.advance()
            parameter = self._parameter(type_mode)
            if after_optional and not (parameter.optional or parameter.rest or parameter.default):
                raise self.fail("a required parameter cannot follow an optional one", at=parameter.target.span)
            after_optional |= parameter.optional
            found.append(parameter)
            self.more_items(")")
        self.advance()
        return found

    def _parameter(self, type_mode: int) -> tree.Element:
        start = self.start
        rest = self.accept("...")
        target = self.binding()
        optional = not rest and self.accept("?")
        annotation = self.annotation(type_mode)
        if rest and self.token != ")":
            raise self.expected("`)`", "a `...` parameter comes last, with no default and no comma")
        if optional and self.token == "=":
            raise self.fail("a parameter cannot have both `?` and a default", "remove the `?`")
        default = self.initializer()
        return tree.Element(self.span(start), None, target, annotation, default, rest, optional)

    def assignable(self, target: tree.Expr) -> tree.Expr:
        """Checks the operand of `++`, `+=` and their kin. A cast in parentheses stays in the tree."""
        inner = target
        while isinstance(inner, tree.Cast):
            inner = inner.value
        if isinstance(inner, tree.Name):
            if inner.name in ("eval", "arguments"):
                raise self.fail(f"`{inner.name}` cannot be assigned to in a module", at=inner.span)
            return target
        if not isinstance(inner, tree.Member | tree.Index):
            help = "only a variable, a field or an element can; to compare, write `===`"
            raise self.fail("this cannot be assigned to", help, target.span)
        start = inner.span.start
        while isinstance(inner, tree.Member | tree.Index | tree.Call) and inner.span.start == start:
            if inner.optional:
                raise self.fail("an optional chain cannot be assigned to", "write `.` for `?.`", target.span)
            inner = inner.callee if isinstance(inner, tree.Call) else inner.object
        return target

    def assignment_target(self, target: tree.Expr) -> tree.Target:
        """What was read as an expression, now that `=`, `of` or `in` has followed it."""
        if target not in self.enclosed:
            if isinstance(target, tree.ArrayLiteral):
                items = [None if type(item) is tree.Hole else self._as_element(item, target) for item in target.items]
                return tree.ArrayPattern(target.span, items)
            if isinstance(target, tree.ObjectLiteral):
                return tree.ObjectPattern(target.span, [self._as_element(item, target) for item in target.members])
        return self.assignable(target)

    def _as_element(self, item: tree.Expr | tree.Property, literal: tree.Expr) -> tree.Element:
        span, key = item.span, None
        if isinstance(item, tree.Spread):
            mark = self.mark()
            self.resume_at(span.end)
            is_last = self.end == literal.span.end
            self.reset(mark)
            if not is_last:
                raise self.fail("a `...` element comes last, with no comma after it", at=span)
            convert = self.assignment_target if isinstance(literal, tree.ArrayLiteral) else self.assignable
            return tree.Element(span, None, convert(item.value), None, None, True, False)
        if isinstance(item, tree.Property):
            if item.kind != "value" or item.value is None:
                raise self.fail("a method cannot be assigned to", at=span)
            self.shorthand_defaults.pop(span.start, None)
            key, item = item.key, item.value
        if isinstance(item, tree.Assign) and item.op == "=" and item not in self.enclosed:
            return tree.Element(span, key, item.target, None, item.value, False, False)
        return tree.Element(span, key, self.assignment_target(item), None, None, False, False)
