"""Statements, and declarations of variables."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Literal

from tsuba import limits
from tsuba.parse import tree
from tsuba.parse.cursor import AMBIENT, ANY_LABEL, AWAIT, BREAK, CONTINUE, RETURN
from tsuba.parse.expressions import Expressions
from tsuba.parse.functions import NO_IN
from tsuba.parse.scanner import WORD

VariableKind = Literal["const", "let", "var", "using", "await using"]

DECLARATION_STARTS = frozenset(
    (
        *("const", "let", "var", "using", "await", "function", "async", "class", "abstract", "@", "enum"),
        *("type", "interface", "namespace", "module", "declare", "global", "import", "export"),
    )
)
_C_TYPES = frozenset(("int", "float", "double", "unsigned", "auto", "long", "bool", "size_t", "__shared__"))


class Statements(Expressions):
    @abstractmethod
    def declaration(self) -> list[tree.Stmt] | None:
        """None, with nothing read, if no declaration starts here. An overload's signature gives an empty list."""

    @abstractmethod
    def statement_list(self, opening: int, closers: tuple[str, ...] = ("}",), exports: bool = False) -> list[tree.Stmt]:
        """The statements up to one of `closers`, in the braces that open at `opening`."""

    def statement(self) -> tree.Stmt:
        """Any statement but a declaration."""
        self.descend()
        start = self.start
        if read := _READERS.get(self.token):
            found = read(self)
        else:
            value = self.expression()
            if self.token == ":" and type(value) is tree.Name and value.span == self.span(start):
                found = self._labelled(value)
            else:
                if type(value) is tree.Name and value.name in _C_TYPES and not self.at_statement_end():
                    raise self.expected("`;`", "declare a variable as `let name: type = value`")
                self.semicolon()
                found = tree.ExprStmt(self.span(start), value)
        self.depth -= 1
        return found

    def _body(self) -> tree.Stmt:
        """The one statement under an `if`, a loop or a label."""
        start, end = self.start, self.end
        if self.token == "var":
            return self.variables("var")
        if self.token in DECLARATION_STARTS and self.declaration() is not None:
            at = self.span(start)._replace(end=end)
            raise self.fail("a declaration cannot be the whole body of a statement", "put it in braces", at)
        return self.statement()

    def _loop_body(self) -> tree.Stmt:
        outer = self.context
        self.context |= BREAK | CONTINUE
        body = self._body()
        self.context = outer
        return body

    def block(self) -> tree.Block:
        start = self.start
        self.expect("{")
        body = self.statement_list(start)
        return tree.Block(self.span(start), body)

    def _condition(self) -> tree.Expr:
        self.expect("(")
        test = self.expression()
        self.expect(")")
        return test

    def _empty(self) -> tree.Stmt:
        start = self.start
        self.accept("debugger")
        self.semicolon()
        return tree.Block(self.span(start), [])

    def _if(self) -> tree.Stmt:
        branches = []
        found: tree.Stmt | None = None
        while True:
            start = self.start
            self.advance()
            branches.append((start, self._condition(), self._body()))
            if len(branches) > limits.MAX_CHAIN:
                raise self.chain_too_long()
            if not self.accept("else"):
                break
            if self.token != "if":
                found = self._body()
                break
        for start, test, then in reversed(branches):
            found = tree.If(self.span(start), test, then, found)
        assert found is not None
        return found

    def _while(self) -> tree.Stmt:
        start = self.start
        self.advance()
        test = self._condition()
        body = self._loop_body()
        return tree.While(self.span(start), test, body, True)

    def _do(self) -> tree.Stmt:
        start = self.start
        self.advance()
        body = self._loop_body()
        self.expect("while")
        test = self._condition()
        self.accept(";")
        return tree.While(self.span(start), test, body, False)

    def _for(self) -> tree.Stmt:
        start = self.start
        self.advance()
        if self.token == "await" and not self.context & AWAIT:
            raise self.fail("`for await` needs an `async` function, or a module's top level")
        awaits = self.accept("await")
        self.expect("(")
        first = self.start
        init: tree.Variables | tree.ExprStmt | None = None
        if kind := self.variable_kind(in_for=True):
            declarators = self._declarators(kind, NO_IN)
            init = tree.Variables(self.span(first), kind, declarators)
        elif self.token != ";":
            if self.token in _C_TYPES and self.name_follows() and self.peek()[1] not in ("of", "as", "satisfies"):
                self.advance()
                raise self.expected("`;`", "declare the counter with `let`")
            value = self.expression(NO_IN)
            init = tree.ExprStmt(self.span(first), value)
        if awaits and self.token != "of":
            raise self.expected("`of`")
        if init and self.token in ("of", "in"):
            return self._for_each(start, init, "await of" if awaits else "of" if self.token == "of" else "in")
        self.expect(";")
        if isinstance(init, tree.Variables):
            self._require_values(init)
        test = None if self.token == ";" else self.expression()
        self.expect(";")
        step = None if self.token == ")" else self.expression()
        self.expect(")")
        body = self._loop_body()
        return tree.For(self.span(start), init, test, step, body)

    def _for_each(
        self, start: int, init: tree.Variables | tree.ExprStmt, op: Literal["of", "in", "await of"]
    ) -> tree.Stmt:
        if isinstance(init, tree.ExprStmt):
            kind, target = None, self.assignment_target(init.value)
        else:
            first, *others = init.declarators
            kind, target = init.kind, first.target
            if others:
                raise self.fail(f"a `for...{self.token}` loop declares one variable", at=others[0].span)
            if extra := first.type or first.value:
                message = f"the variable of a `for...{self.token}` loop takes no type and no value"
                raise self.fail(message, "remove it", extra.span)
            if op == "in" and kind.endswith("using"):
                raise self.expected("`of`")
        self.advance()
        iterable = self.expression() if op == "in" else self.assignment()
        self.expect(")")
        body = self._loop_body()
        return tree.ForEach(self.span(start), op, kind, target, iterable, body)

    def _switch(self) -> tree.Stmt:
        start = self.start
        self.advance()
        value = self._condition()
        opening = self.start
        self.expect("{")
        outer = self.context
        self.context |= BREAK
        cases: list[tree.Case] = []
        has_default = False
        while not self.accept("}"):
            first = self.start
            test = None
            if self.accept("case"):
                test = self.expression()
            elif self.token != "default":
                raise self.expected("`case`, `default` or `}`")
            elif has_default:
                raise self.fail("this `switch` already has a `default`")
            else:
                has_default = self.accept("default")
            self.expect(":")
            body = self.statement_list(opening, ("case", "default", "}"))
            cases.append(tree.Case(self.span(first), test, body))
        self.context = outer
        return tree.Switch(self.span(start), value, cases)

    def _labelled(self, label: tree.Name) -> tree.Stmt:
        outer = self.labels
        if any(name == label.name for name, _ in outer):
            raise self.fail(f"the label `{label.name}` is already in use here", "choose another name", label.span)
        self.advance()
        mark = self.mark()
        while self.at_name() and self.peek()[1] == ":" and self.depth <= limits.MAX_NESTING:
            self.descend()
            self.advance()
            self.advance()
        is_loop = self.token in ("for", "while", "do")
        self.reset(mark)
        self.labels = (*outer, (label.name, is_loop))
        body = self._body()
        self.labels = outer
        return tree.Labelled(self.span(label.span.start), label.name, body)

    def _jump(self) -> tree.Stmt:
        kind: Literal["break", "continue"] = "break" if self.token == "break" else "continue"
        keyword = self.take()
        label = None if self.at_statement_end() else self.name()
        if label is None:
            if not self.context & (BREAK if kind == "break" else CONTINUE):
                places = "loop or `switch`" if kind == "break" else "loop"
                help = "to leave a function or a callback, write `return`"
                raise self.fail(f"`{kind}` is outside any {places} of this function", help, keyword)
        elif not self.context & ANY_LABEL:
            is_loop = dict(self.labels).get(label.name)
            if is_loop is None:
                raise self.fail(f"no statement around this one has the label `{label.name}`", at=label.span)
            if kind == "continue" and not is_loop:
                raise self.fail(f"`{label.name}` is not a loop's label", "use `break`", label.span)
        self.semicolon()
        return tree.Jump(self.span(keyword.start), kind, label.name if label else None)

    def _return(self) -> tree.Stmt:
        if not self.context & RETURN:
            raise self.fail("`return` is outside any function")
        start = self.start
        self.advance()
        value = None if self.at_statement_end() else self.expression()
        self.semicolon()
        return tree.Return(self.span(start), value)

    def _throw(self) -> tree.Stmt:
        keyword = self.take()
        if self.on_new_line():
            raise self.fail("what `throw` throws must start on the same line", at=keyword)
        value = self.expression()
        self.semicolon()
        return tree.Throw(self.span(keyword.start), value)

    def _try(self) -> tree.Stmt:
        start = self.start
        self.advance()
        body = self.block()
        caught = handler = None
        if self.accept("catch"):
            if self.accept("("):
                caught = self.binding()
                self.annotation()
                self.expect(")")
            handler = self.block()
        elif self.token != "finally":
            raise self.expected("`catch` or `finally`")
        finalizer = self.block() if self.accept("finally") else None
        return tree.Try(self.span(start), body, caught, handler, finalizer)

    # Variables

    def variable_kind(self, in_for: bool = False) -> VariableKind | None:
        """The kind of the declaration that starts here, if one does."""
        token = self.token
        if token in ("const", "let", "var"):
            return token  # type: ignore[return-value]
        if token not in ("using", "await"):
            return None
        mark = self.mark()
        awaits = self.accept("await")
        found = self.token == "using" and self.name_follows() and not (awaits and self.on_new_line())
        if found and in_for and not awaits:
            self.advance()
            found = self.token != "of" or self.peek()[1] in ("=", ";", ":")
        self.reset(mark)
        return None if not found else "await using" if awaits else "using"

    def variables(self, kind: VariableKind) -> tree.Variables:
        start = self.start
        declarators = self._declarators(kind, 0)
        self.semicolon()
        found = tree.Variables(self.span(start), kind, declarators)
        self._require_values(found)
        return found

    def _declarators(self, kind: VariableKind, mode: int) -> list[tree.Declarator]:
        if kind == "await using":
            if not self.context & AWAIT:
                raise self.fail("`await using` needs an `async` function, or a module's top level")
            self.advance()
        self.advance()
        found: list[tree.Declarator] = []
        while not found or self.accept(","):
            start = self.start
            target = self.new_name() if self.kind == WORD or kind.endswith("using") else self.binding()
            is_definite = self.token == "!" and type(target) is tree.Name and not mode and not self.on_new_line()
            annotation = self.definite_annotation() if is_definite else self.annotation()
            value = self.initializer(mode)
            found.append(tree.Declarator(self.span(start), target, annotation, value))
        return found

    def _require_values(self, variables: tree.Variables) -> None:
        for declarator in variables.declarators:
            if declarator.value is not None or self.context & AMBIENT:
                continue
            target = declarator.target
            if not isinstance(target, tree.Name):
                raise self.fail("a pattern needs a value to take apart", "add `= value`", target.span)
            if variables.kind not in ("let", "var"):
                message = f"`{variables.kind} {target.name}` needs a value"
                raise self.fail(message, "add `= value`, or declare it with `let`", target.span)


_READERS: dict[str, Callable[[Statements], tree.Stmt]] = {
    "{": Statements.block,
    ";": Statements._empty,
    "debugger": Statements._empty,
    "if": Statements._if,
    "while": Statements._while,
    "do": Statements._do,
    "for": Statements._for,
    "switch": Statements._switch,
    "break": Statements._jump,
    "continue": Statements._jump,
    "return": Statements._return,
    "throw": Statements._throw,
    "try": Statements._try,
}
