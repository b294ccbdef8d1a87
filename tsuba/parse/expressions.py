"""Expressions, by precedence climbing. Each choice between two readings is made as tsc makes it."""

from __future__ import annotations

import re

from tsuba import limits
from tsuba.diagnostics import Source
from tsuba.parse import tree
from tsuba.parse.cursor import AWAIT, NEW_TARGET, NOT_NAMES, YIELD, Failure
from tsuba.parse.functions import BEFORE_COLON, NO_GREATER, NO_IN, Functions
from tsuba.parse.scanner import NUMBER, PRIVATE, REGEX, RESERVED, STRING, WORD

_LEVELS = (
    *("?? ||", "&&", "|", "^", "&", "== != === !==", "< > <= >= instanceof in as satisfies"),
    *("<< >> >>>", "+ -", "* / %", "**"),
)
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS, 1) for operator in operators.split()}
_COMPOUNDS = ("+", "-", "*", "/", "%", "**", "<<", ">>", ">>>", "&", "|", "^", "&&", "||", "??")
_ASSIGNMENTS = frozenset(("=", *(operator + "=" for operator in _COMPOUNDS)))
_PREFIXES = frozenset(("+", "-", "~", "!", "typeof", "void", "delete", "await", "<", "++", "--"))
_LINKS = frozenset((".", "?.", "[", "(", "!", "<", "<<", "`"))
_SPECIAL_WORDS = NOT_NAMES | {"async"}
_EXPRESSION_STARTS = _PREFIXES | {
    *("this", "super", "null", "true", "false", "function", "class", "new", "import"),
    *("(", "[", "{", "`", "/", "/=", "@"),
}
_PLAIN_COMPARISON = re.compile(r"<<? *(?:[A-Za-z_][\w.]*+|\d++) *(?:[;)+*]|&&|\|\|)").match
"""Spares the commonest uses of `<` a guess at type arguments."""
_NAMED = (tree.Name, tree.Member)
_PATTERN_LIKE = (tree.ArrayLiteral, tree.ObjectLiteral, tree.Assign)


class Expressions(Functions):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.sized_callees = {"sharedArray", "localArray"}
        """The functions whose type arguments may hold arithmetic, under each name that they are imported by."""

    def at_expression(self) -> bool:
        return self.kind in (NUMBER, STRING, PRIVATE) or self.token in _EXPRESSION_STARTS or self.at_name()

    def expression(self, mode: int = 0) -> tree.Expr:
        start = self.start
        left = self.assignment(mode)
        links = 0
        while self.token == ",":
            if (links := links + 1) > limits.MAX_CHAIN:
                raise self.chain_too_long()
            self.advance()
            right = self.assignment(mode)
            left = tree.Binary(self.span(start), ",", left, right)
        return left

    def assignment(self, mode: int = 0) -> tree.Expr:
        if self.guessing:
            return self.remembered((self.start, mode, self.context), self._assignment, mode)
        return self._assignment(mode)

    def _assignment(self, mode: int) -> tree.Expr:
        self.descend()
        start, token = self.start, self.token
        found: tree.Expr
        if token in ("(", "<", "async") and (function := self.arrow(mode)):
            found = function
        elif token == "yield":
            found = self._yield(mode)
        else:
            found = self._unary() if token in _PREFIXES else self._postfix()
            is_operand = token not in _PREFIXES
            if self.token in _PRECEDENCE:
                operand, found = found, self._binary(start, found, 0, mode)
                is_operand &= found is operand
            token = self.greater_operator() if self.token == ">" else self.token
            if token in _ASSIGNMENTS:
                found = self._assign(start, found, is_operand, token, mode)
            elif token == "?":
                self.advance()
                then = self.assignment(BEFORE_COLON)
                self.expect(":")
                otherwise = self.assignment(mode)
                found = tree.Conditional(self.span(start), found, then, otherwise)
            elif token == "=>" and type(found) is tree.Name and found.span == self.span(start):
                found = self.simple_arrow(start, found, mode, False)
        self.depth -= 1
        return found

    def _assign(self, start: int, left: tree.Expr, is_operand: bool, operator: str, mode: int) -> tree.Expr:
        if not is_operand and isinstance(left, tree.Cast):
            raise self.fail("a cast cannot be assigned to", "cast the value instead", left.span)
        target = self.assignment_target(left) if operator == "=" else self.assignable(left)
        self.resume_at(self.start + len(operator))
        value = self.assignment(mode)
        return tree.Assign(self.span(start), operator, target, value)

    def _yield(self, mode: int) -> tree.Expr:
        if not self.context & YIELD:
            raise self.fail("`yield` is a reserved word outside a generator function")
        start = self.start
        self.advance()
        has_value = not self.on_new_line() and (self.accept("*") or self.at_expression())
        value = self.assignment(mode & NO_IN) if has_value else None
        return tree.Yield(self.span(start), value)

    # Operators

    def _binary(self, start: int, left: tree.Expr, floor: int, mode: int) -> tree.Expr:
        """Adds to `left` the operators that bind tighter than `floor`."""
        links = 0
        while True:
            operator = self.token
            if operator == ">":
                operator = self.greater_operator()
            level = _PRECEDENCE.get(operator, 0)
            if level <= floor:
                return left
            if mode and ((operator == "in" and mode & NO_IN) or (operator == ">" and mode & NO_GREATER)):
                return left
            if (links := links + 1) > limits.MAX_CHAIN:
                raise self.chain_too_long()
            if operator in ("as", "satisfies"):
                if self.on_new_line():
                    return left
                left = self._cast(start, left)
                continue
            if level == 1:
                self._refuse_mixed_coalescing(operator, left)
            self.resume_at(self.start + len(operator))
            right_start = self.start
            right = self._unary() if self.token in _PREFIXES else self._postfix()
            if self.token in _PRECEDENCE:
                self.descend()
                right = self._binary(right_start, right, level - (operator == "**"), mode)
                self.depth -= 1
                if level == 1:
                    self._refuse_mixed_coalescing(operator, right)
            left = tree.Binary(self.span(start), operator, left, right)

    def _refuse_mixed_coalescing(self, operator: str, operand: tree.Expr) -> None:
        is_bare = operand.span.end == self.previous_end
        if is_bare and type(operand) is tree.Binary and {operator, operand.op} in ({"??", "||"}, {"??", "&&"}):
            other = operand.op if operator == "??" else operator
            raise self.fail(f"`??` and `{other}` cannot be mixed", "put one of them in parentheses", operand.span)

    def _cast(self, start: int, value: tree.Expr) -> tree.Expr:
        satisfies = self.token == "satisfies"
        self.advance()
        type_start = self.start
        try:
            target = None if not satisfies and self._const_type() else self.type()
        except Failure as failure:
            raise self.cast_failure(type_start) or failure from None
        if self.token == "?" and not self.on_new_line():
            mark = self.mark()
            question = self.take()
            if not self.at_type() and self.at_expression():
                raise self.fail("this `?` is read as part of the type before it", "parenthesise the cast", question)
            self.reset(mark)
        if not isinstance(target, tree.TypeName):
            self.last_cast = type_start, self.previous_end
        return tree.Cast(self.span(start), value, target, satisfies)

    def _const_type(self) -> bool:
        if self.token != "const":
            return False
        _, following, same_line = self.peek()
        return not (following in ("&", "|") or (following in ("<", "<<") and same_line)) and self.accept("const")

    def _unary(self) -> tree.Expr:
        start, operator = self.start, self.token
        if operator in ("++", "--"):
            self.advance()
            target = self.assignable(self.chain())
            return tree.Update(self.span(start), "++" if operator == "++" else "--", target, True)
        if operator == "await" and not self.context & AWAIT:
            raise self.fail("`await` is a reserved word outside an `async` function and a module's top level")
        self.descend()
        self.advance()
        cast_to = None
        if operator == "<":
            cast_to = None if self.accept("const") else self.type()
            self.expect(">")
        operand = self._unary() if self.token in _PREFIXES else self._postfix()
        self.depth -= 1
        span = self.span(start)
        if self.token == "**":
            left = "(<T>a)" if operator == "<" else f"({operator}{' ' * operator.isalpha()}a)"
            help = f"write `{left} ** b` or `{left[1:-2]}(a ** b)`"
            raise self.fail("a prefix operator before `**` needs parentheses", help, span)
        if operator == "delete" and type(operand) is tree.Name:
            raise self.fail("`delete` takes a property, not a variable", at=operand.span)
        return tree.Cast(span, operand, cast_to, False) if operator == "<" else tree.Unary(span, operator, operand)

    def _postfix(self) -> tree.Expr:
        start, token = self.start, self.token
        if self.kind == WORD and token not in _SPECIAL_WORDS:
            operand: tree.Expr = tree.Name(self.take(), token)
        elif self.kind == NUMBER:
            operand = self.number()
        else:
            operand = self._primary()
        if self.token in _LINKS:
            operand = self._links(start, operand, True, True)
        operator = self.token
        if operator not in ("++", "--") or self.on_new_line():
            return operand
        self.assignable(operand)
        self.advance()
        return tree.Update(self.span(start), "++" if operator == "++" else "--", operand, False)

    # Members, indexes and calls

    def chain(self, calls: bool = True, indexes: bool = True) -> tree.Expr:
        start = self.start
        return self._links(start, self._primary(), calls, indexes)

    def _links(self, start: int, left: tree.Expr, calls: bool, indexes: bool) -> tree.Expr:
        in_optional_chain = False
        for _ in range(limits.MAX_CHAIN + 1):
            token = self.token
            if token not in _LINKS:
                return left
            optional = token == "?."
            type_args: list[tree.Type] = []
            if optional:
                if not calls:
                    raise self.fail("an optional chain cannot follow `new`", "put the chain in parentheses")
                in_optional_chain = True
                self.advance()
                if self.token in ("<", "<<"):
                    type_args = self.type_arguments()
                token = "(" if type_args else self.token if self.token in ("(", "[") else "."
            elif token == ".":
                self.advance()
            elif token in ("<", "<<"):
                type_args = self._call_type_arguments(left)
                if not type_args:
                    return left
                token = self.token
                if token != "`" and not (token == "(" and calls):
                    if token == "." or (token == "?." and self.peek()[1] not in ("(", "[", "<")):
                        raise self.fail("a property cannot follow type arguments", "add parentheses")
                    left = tree.Instantiation(self.span(start), left, type_args)
                    continue
            if token == ".":
                if in_optional_chain and self.kind == PRIVATE:
                    raise self.fail("an optional chain cannot hold a private name")
                name = self.member_name()
                left = tree.Member(self.span(start), left, name, optional)
            elif token == "(" and calls:
                args = self._arguments()
                left = tree.Call(self.span(start), left, type_args, args, optional)
            elif token == "[" and (indexes or optional):
                self.advance()
                index = self.expression()
                self.expect("]")
                left = tree.Index(self.span(start), left, index, optional)
            elif token == "!" and not self.on_new_line():
                self.advance()
                if isinstance(left, _PATTERN_LIKE):
                    self.enclosed.add(left)
            elif token == "`":
                if in_optional_chain:
                    raise self.fail("a template cannot follow an optional chain")
                left = self._template(start, left)
            else:
                return left
        raise self.chain_too_long()

    def _arguments(self) -> list[tree.Expr]:
        self.expect("(")
        args: list[tree.Expr] = []
        while self.token != ")":
            args.append(self.spread() if self.token == "..." else self.assignment())
            self.more_items(")")
        self.advance()
        return args

    def _call_type_arguments(self, callee: tree.Expr) -> list[tree.Type]:
        """Empty if this `<` is an operator."""
        is_sized = isinstance(callee, _NAMED) and callee.name in self.sized_callees
        if not is_sized and _PLAIN_COMPARISON(self.text, self.start):
            return []
        found = self.guess(self._plain_type_arguments)
        if isinstance(found, Failure) and is_sized and self.token == "<":
            found = self.guess(self._arithmetic_type_arguments)
        return [] if isinstance(found, Failure) else found

    def _plain_type_arguments(self) -> list[tree.Type]:
        args = self.type_arguments()
        token = self.token
        if token in ("(", "`"):
            return args
        is_longer_operator = self.text.startswith((">", "="), self.previous_end)
        if (
            is_longer_operator
            or token in ("+", "-", "<", ">")
            or (self.at_expression() and token not in _PRECEDENCE and not self.on_new_line())
        ):
            raise self.fail("this is a comparison")
        return args

    def _arithmetic_type_arguments(self) -> list[tree.Type]:
        """`<f16, 64 * 128>()`. As `> ()` is no comparison, text that this reads has no meaning in TypeScript."""
        self.advance()
        args: list[tree.Type] = []
        while not args or self.accept(","):
            argument = self.guess(self._whole_type_argument)
            if isinstance(argument, Failure):
                start = self.start
                value = self.assignment(NO_GREATER)
                argument = tree.TypeValue(self.span(start), value, "arithmetic")
            args.append(argument)
        self.expect(">")
        if self.token != "(" or self.peek()[1] != ")":
            raise self.expected("`()`")
        return args

    def _whole_type_argument(self) -> tree.Type:
        argument = self.type()
        if self.token != "," and self.greater_operator() != ">":
            raise self.expected("`,` or `>`")
        return argument

    # Operands

    def _primary(self) -> tree.Expr:
        kind, token = self.kind, self.token
        if kind == NUMBER:
            return self.number()
        if kind == WORD:
            return self._word_operand()
        if token == "(":
            return self._parenthesised()
        if token == "[":
            return self._array_literal()
        if token == "{":
            return self.object_literal()
        if kind == STRING:
            return self.string()
        if token == "`":
            return self._template(self.start, None)
        if token in ("/", "/="):
            return self._regex()
        if token == "@":
            return self.class_expression()
        if kind == PRIVATE and self.peek()[1] == "in":
            return tree.String(self.take(), token)
        raise self.expected("an expression")

    def _word_operand(self) -> tree.Expr:
        token = self.token
        if token in ("true", "false", "null", "this"):
            return tree.Keyword(self.take(), token)  # type: ignore[arg-type]
        if token == "function" or (token == "async" and self.peek()[1:] == ("function", True)):
            return self.function_expression()
        if token == "class":
            return self.class_expression()
        if token == "new":
            return self._new()
        if token == "import":
            return self._import()
        if token == "super":
            keyword = tree.Keyword(self.take(), "super")
            if self.token not in ("(", ".", "["):
                raise self.expected("`(`, `.` or `[` after `super`")
            return keyword
        if token in RESERVED:
            raise self.expected("an expression")
        return self.name()

    def _import(self) -> tree.Expr:
        start = self.start
        keyword = tree.Keyword(self.take(), "import")
        if self.accept(".") and not self.accept("defer"):
            self.expect("meta")
            return tree.Keyword(self.span(start), "import.meta")
        if self.token != "(":
            raise self.expected("`(`", "an `import` declaration belongs at the top level of a module")
        return keyword

    def _new(self) -> tree.Expr:
        start = self.start
        self.advance()
        if self.accept("."):
            self.expect("target")
            if not self.context & NEW_TARGET:
                raise self.fail("`new.target` is outside any function", at=self.span(start))
            return tree.Keyword(self.span(start), "new.target")
        self.descend()
        callee = self.chain(calls=False)
        self.depth -= 1
        type_args: list[tree.Type] = []
        if isinstance(callee, tree.Instantiation) and callee.span.end == self.previous_end:
            type_args, callee = callee.type_args, callee.value
        args = self._arguments() if self.token == "(" else []
        return tree.New(self.span(start), callee, type_args, args)

    def _parenthesised(self) -> tree.Expr:
        start = self.start
        self.advance()
        try:
            inner = self.expression()
            self.expect(")")
            if self.token == "=>":
                raise self.fail("what stands before this `=>` is not a list of parameters")
        except Failure as failure:
            # Of the two readings, the one that got further is the one that was meant.
            as_arrow = self.not_arrows.get(start)
            if as_arrow and as_arrow.start > failure.start:
                raise as_arrow from None
            raise
        if isinstance(inner, _PATTERN_LIKE):
            self.enclosed.add(inner)
        return inner

    def _array_literal(self) -> tree.Expr:
        start = self.start
        self.advance()
        items: list[tree.Expr] = []
        while self.token != "]":
            if self.token == ",":
                items.append(tree.Hole(self.take()))
            else:
                items.append(self.spread() if self.token == "..." else self.assignment())
                self.more_items("]")
        self.advance()
        return tree.ArrayLiteral(self.span(start), items)

    def _template(self, start: int, tag: tree.Expr | None) -> tree.Expr:
        texts, values = self.template_parts(self.expression, tagged=tag is not None)
        return tree.Template(self.span(start), tag, texts, values)

    def _regex(self) -> tree.Expr:
        """The pattern is left for Node to judge."""
        found = REGEX(self.text, self.start)
        if found is None:
            raise self.expected("an expression", "a regular expression must end on its line, with `/`")
        flags = found[1]
        if not re.fullmatch("[dgimsuvy]*", flags) or len(set(flags)) < len(flags):
            raise Failure("these are not valid flags for a regular expression", *found.span(1))
        self.end = found.end()
        return tree.Regex(self.take())
