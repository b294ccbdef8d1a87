"""Lists of statements, and going on after an error in one of them.

The statement that failed is skipped token by token. Brackets say where it ends, and indentation does where they do not
match. What it seems to declare stays declared, so that one mistake gives one error.
"""

from __future__ import annotations

import re
from contextlib import suppress
from typing import NamedTuple

from tsuba.diagnostics import Diagnostic, Source, Span
from tsuba.parse import tree
from tsuba.parse.cursor import (
    ANY_LABEL,
    AWAIT,
    BREAK,
    CONTINUE,
    NEW_TARGET,
    NOT_NAMES,
    RETURN,
    YIELD,
    Failure,
    PastLimit,
)
from tsuba.parse.declarations import Declarations
from tsuba.parse.scanner import END, INVALID, PUNCTUATION, REGEX, RESERVED, STRING, TEMPLATE_TEXT, WORD
from tsuba.parse.statements import DECLARATION_STARTS

_MODULE = -1
"""The opening of a list that has no braces."""
_OPENERS = {")": "(", "]": "[", "}": "{"}
_STATEMENT_WORDS = frozenset(
    (
        *("const", "let", "var", "if", "for", "while", "do", "switch", "case", "return", "break", "continue"),
        *("throw", "try", "import", "export", "function", "class", "enum", "interface"),
    )
)
_CONTINUING_WORDS = frozenset(("else", "catch", "finally", "as", "in", "instanceof", "extends", "satisfies"))
_PREFIX_WORDS = ("export", "default", "declare", "async", "abstract")
_ANYTHING = AWAIT | YIELD | RETURN | BREAK | CONTINUE | NEW_TARGET | ANY_LABEL
_INDENTATION = re.compile(r"[ \t]*").match


class _Unclosed(Failure):
    """A `}` is missing, so that only the module's own list can go on."""


class _Token(NamedTuple):
    kind: int
    text: str
    span: Span
    depth: int
    """How many brackets are open before it."""

    def ends_operand(self) -> bool:
        if self.kind == WORD:
            return self.text not in RESERVED or self.text in ("this", "true", "false", "null", "const", "void")
        return self.kind != PUNCTUATION or self.text in (")", "]", "}", "!", "++", "--", ">", ";")


class Recovery(Declarations):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.block_ends: dict[int, int] = {}
        """Of the blocks that have been read, by their starts: skipping steps over them."""

    def module_body(self) -> list[tree.Stmt]:
        self.advance()
        return self.statement_list(_MODULE, ("",), exports=True)

    def statement_list(self, opening: int, closers: tuple[str, ...] = ("}",), exports: bool = False) -> list[tree.Stmt]:
        body: list[tree.Stmt] = []
        self.descend()
        while self.token not in closers:
            if self.token in ("", ")", "]", "export") and opening != _MODULE:
                self._refuse_unclosed(opening, exports)
            mark, start = self.mark(), self.start
            try:
                found = self._list_item(exports)
                if self.shorthand_defaults:
                    self._refuse_shorthand_defaults(start)
            except Failure as failure:
                if isinstance(failure, _Unclosed) and opening != _MODULE:
                    raise
                self.reset(mark)
                found = self._recover(failure, opening)
            body += found
        self.depth -= 1
        if closers == ("}",):
            self.block_ends[opening] = self.end
            self.advance()
        return body

    def _list_item(self, exports: bool) -> list[tree.Stmt]:
        if self.token in DECLARATION_STARTS:
            if self.token == "@":
                self.decorators()
                if self.token not in ("export", "abstract", "class"):
                    raise self.expected("a class after its decorators")
            if self.at_import_or_export():
                if not exports:
                    raise self.fail(f"`{self.token}` belongs at the top level of a module")
                return self.import_or_export()
            if (declared := self.declaration()) is not None:
                return declared
        return [self.statement()]

    def _refuse_unclosed(self, opening: int, exports: bool) -> None:
        """Fails if the token in hand is one that would follow the block."""
        if self.token == "export" and exports:
            return
        if self.kind == END or self._indentation(self.start) <= self._indentation(opening):
            line = self.source.locate(opening)[0]
            failure = self.expected("`}`", f"a `{{` on line {line}, or one after it, is never closed")
            raise _Unclosed(failure.message, failure.start, failure.end, failure.help)

    def _refuse_shorthand_defaults(self, start: int) -> None:
        first = None
        while self.shorthand_defaults and next(reversed(self.shorthand_defaults)) >= start:
            first = self.shorthand_defaults.popitem()[1]
        if first is not None:
            raise self.fail("expected `:`, found `=`", "an object's field is written `name: value`", first)

    def _indentation(self, offset: int) -> int:
        found = _INDENTATION(self.text, offset - self.source.locate(offset)[1] + 1)
        return len(found[0]) if found else 0

    def _recover(self, failure: Failure, opening: int) -> list[tree.Stmt]:
        """With the failed statement's first token in hand."""
        start = self.start
        if self.too_many_angles and self.too_many_angles.start >= start:
            raise PastLimit(self.too_many_angles)
        while self.shorthand_defaults and next(reversed(self.shorthand_defaults)) >= start:
            self.shorthand_defaults.popitem()
        problem = failure.diagnostic(self.source)
        earlier = self.problems[-1] if self.problems and self.problems[-1].severity == "error" else None
        # An earlier error may have taken a bracket's partner with it.
        is_unmatched = (opening == _MODULE and self.token in _OPENERS) or (
            not self.text[failure.start :].strip() if failure.start == failure.end else False
        )
        if (
            earlier
            and earlier.position
            and is_unmatched
            and (self.token in _OPENERS or earlier.position.span.start >= start)
        ):
            problem = earlier
        else:
            self.problems.append(problem)
        tokens = self._skip(failure, opening)
        return _stand_ins(self.span(start), tokens, problem)

    def _skip(self, failure: Failure, opening: int) -> list[_Token]:
        indentation = self._indentation(self.start)
        tokens: list[_Token] = []
        brackets = _Brackets()
        while self.kind != END:
            is_past = bool(tokens) and self.start >= failure.start
            if is_past and self._ends_before(tokens[-1], brackets, indentation, opening):
                break
            if is_past and isinstance(failure, _Unclosed) and self.token == "export":
                break
            start, kind, text, depth = self.start, self.kind, self.token, len(brackets.open)
            if text == "{" and (start in self.block_ends or (is_past and self._opens_block(tokens))):
                self._skip_block()
                text = "}"
            elif text == "`" or (text == "}" and brackets.innermost_brace() == "${"):
                self._skip_template_text(brackets)
                kind = STRING
            elif text in ("/", "/=") and not (tokens and tokens[-1].ends_operand()) and start != failure.start:
                regex = REGEX(self.text, start)
                line_end = self.text.find("\n", start)
                self.resume_at(regex.end() if regex else line_end if line_end >= 0 else len(self.text))
                kind = STRING
            else:
                self.advance()
                if text in ("(", "[", "{"):
                    is_for = text == "(" and bool(tokens) and tokens[-1].text in ("for", "await")
                    is_flush = text == "{" and self.on_new_line() and self._indentation(self.start) <= indentation
                    brackets.push(text, holds_statements=is_for or is_flush)
                elif text in _OPENERS:
                    brackets.close(_OPENERS[text])
            tokens.append(_Token(kind, text, self.span(start), depth))
        return tokens

    def _ends_before(self, last: _Token, brackets: _Brackets, indentation: int, opening: int) -> bool:
        """Whether the token in hand, which is not before the error, is the first after the failed statement."""
        token, starts_line = self.token, self.on_new_line()
        deeper = self._indentation(self.start) - indentation if starts_line else 0
        if token == "}":
            if opening == _MODULE:
                return False
            if deeper < 0:
                return True
            is_inside = starts_line and indentation > self._indentation(opening)
            return not brackets.innermost_brace() and not is_inside
        if brackets.holding_statements or token in _CONTINUING_WORDS or token in (")", "]"):
            return False
        if last.text == ";" and not brackets.open:
            return True
        if not starts_line:
            return last.text == ";" and not brackets.innermost_brace()
        if deeper > 0 and (brackets.open or token not in _STATEMENT_WORDS):
            return False
        if token in _STATEMENT_WORDS or last.text == ";":
            return True
        return (self.kind in (WORD, INVALID) or token in ("++", "--", "@")) and last.ends_operand()

    def _opens_block(self, tokens: list[_Token]) -> bool:
        """Whether this `{` surely holds statements, which may have errors of their own."""
        if self.peek()[1] in ("case", "default") or tokens[0].text in ("type", "interface"):
            return False
        last = tokens[-1]
        if last.text in (")", "=>", "else", "try", "finally", "do"):
            return True
        has_return_type = len(tokens) > 2 and (tokens[-3].text, tokens[-2].text) == (")", ":")
        return has_return_type and last.kind == WORD

    def _skip_block(self) -> None:
        if self.start in self.block_ends:
            self.resume_at(self.block_ends[self.start])
            return
        outer = self.context, self.depth
        self.context |= _ANYTHING
        with suppress(_Unclosed):  # Skipping goes on from where the block gave up.
            self.block()
        self.context, self.depth = outer

    def _skip_template_text(self, brackets: _Brackets) -> None:
        if self.token == "}":
            brackets.close("${")
        found = TEMPLATE_TEXT(self.text, self.end)
        self.resume_at(found.end() if found else len(self.text))
        if found and found[2] == "${":
            brackets.push("${", holds_statements=False)


class _Brackets:
    """Those that are open, where they need not match."""

    def __init__(self) -> None:
        self.open: list[tuple[str, bool, str]] = []
        self.holding_statements = 0
        """How many have `;` or unindented lines inside."""

    def push(self, opener: str, holds_statements: bool) -> None:
        self.open.append((opener, holds_statements, opener if opener.endswith("{") else self.innermost_brace()))
        self.holding_statements += holds_statements

    def innermost_brace(self) -> str:
        return self.open[-1][2] if self.open else ""

    def close(self, opener: str) -> None:
        """A brace closes what is still open inside it. Any other bracket closes one that is no brace."""
        if opener.endswith("{"):
            while self.innermost_brace() and self._pop() != opener:
                pass
        elif self.open and not self.open[-1][0].endswith("{"):
            self._pop()

    def _pop(self) -> str:
        opener, holds_statements, _ = self.open.pop()
        self.holding_statements -= holds_statements
        return opener


def _stand_ins(span: Span, tokens: list[_Token], problem: Diagnostic) -> list[tree.Stmt]:
    """What takes the place of the statement that could not be read."""
    names = [tree.Name(token.span, token.text) for token in tokens if _is_name(token)]
    unreadable = tree.Unreadable(span, problem, names)
    words = [token.text for token in tokens[:8]] + [""] * 3
    first = 0
    while words[first] in _PREFIX_WORDS:
        first += 1
    keyword, rest = words[first], tokens[first + 1 :]
    declared: list[_Token] = []
    if keyword in ("function", "class", "enum", "namespace", "type", "interface") or words[first + 1] == "enum":
        declared = [token for token in rest[:2] if _is_name(token)][:1] if words[first + 1] != "(" else []
    elif keyword in ("const", "let", "var", "using"):
        declared = _variable_names(rest)
    elif keyword == "import" and words[first + 1] not in ("(", "."):
        pairs = zip(rest, [*rest[1:], rest[-1]] if rest else [], strict=True)
        declared = [a for a, b in pairs if _is_name(a) and a.text not in ("type", "as", "from") and b.text != "as"]
    targets = list({token.text: tree.Name(token.span, token.text) for token in reversed(declared)}.values())[::-1]
    is_default = words[:2] == ["export", "default"]
    if is_default and not targets:
        targets = [tree.Name(tokens[1].span, "default")]
    found: tree.Stmt
    if not targets:
        return [tree.ExprStmt(span, unreadable)]
    if keyword in ("type", "interface"):
        found = tree.TypeDecl(span, targets[0], [], [], tree.TypeValue(span, unreadable, "literal"), False)
    else:
        # One node stands in one place, and the first has the names.
        values = [unreadable, *(tree.Unreadable(span, problem, []) for _ in targets[1:])]
        declarators = [tree.Declarator(span, name, None, value) for name, value in zip(targets, values, strict=True)]
        found = tree.Variables(span, "let" if keyword in ("let", "var") else "const", declarators)
    return [tree.Export(span, found, is_default) if words[0] == "export" else found]


def _is_name(token: _Token) -> bool:
    return token.kind == WORD and token.text not in NOT_NAMES


def _variable_names(tokens: list[_Token]) -> list[_Token]:
    """The names that the tokens after `const` or `let` seem to declare."""
    found = []
    in_target = True
    angles = 0
    for index, token in enumerate(tokens):
        before = tokens[index - 1].text if index else ","
        after = tokens[index + 1].text if index + 1 < len(tokens) else ";"
        if token.depth == 0 and token.text in ("<", ">"):
            angles = max(0, angles + (1 if token.text == "<" else -1))
        elif token.depth == 0 and token.text in ("=", ":", ","):
            in_target = token.text == "," and not angles
        elif in_target and _is_name(token):
            if token.depth == 0:
                is_declared = index == 0 or (before == "," and after in ("=", ":", ",", ";")) or after == "="
            else:
                is_declared = before in ("{", "[", ",", ":", "...") and after != ":"
            if is_declared:
                found.append(token)
    return found
