"""Lists of statements, and going on after an error in one of them.

The statement that failed is skipped token by token. Brackets say where it ends, and indentation does where they do not
match, so that one mistake gives one error.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress

from tsuba.diagnostics import Diagnostic, Source
from tsuba.parse import tree
from tsuba.parse.braces import Region, indentation
from tsuba.parse.cursor import (
    ANY_LABEL,
    AWAIT,
    BREAK,
    CONTINUE,
    NEW_TARGET,
    RETURN,
    YIELD,
    Failure,
    PastLimit,
)
from tsuba.parse.declarations import Declarations
from tsuba.parse.scanner import END, INVALID, PUNCTUATION, REGEX, STRING, TEMPLATE_TEXT, WORD
from tsuba.parse.stand_ins import Token, stand_ins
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
_ANYTHING = AWAIT | YIELD | RETURN | BREAK | CONTINUE | NEW_TARGET | ANY_LABEL


class _Unclosed(Failure):
    """A `}` is missing, so that only the module's own list can go on."""


class Recovery(Declarations):
    def __init__(self, source: Source, unbalanced: Sequence[Region] = ()) -> None:
        super().__init__(source)
        self.unbalanced = list(reversed(unbalanced))
        self._ran_off_end = False
        """Whether the latest skip took the rest of the text, and any closing brackets with it."""
        self.block_ends: dict[int, int] = {}
        """Of the blocks and failed statements that have been read, by their starts: skipping steps over them."""

    def module_body(self) -> list[tree.Stmt]:
        self.advance()
        return self.statement_list(_MODULE, ("",), exports=True)

    def statement_list(self, opening: int, closers: tuple[str, ...] = ("}",), exports: bool = False) -> list[tree.Stmt]:
        body: list[tree.Stmt] = []
        self.descend()
        while self.token not in closers:
            if self.token in ("", ")", "]", "export") and opening != _MODULE:
                self._refuse_unclosed(opening, exports)
            if self.unbalanced and opening == _MODULE and self.start >= self.unbalanced[-1].start:
                body += self._unbalanced_region(self.unbalanced.pop())
                continue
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

    def _unbalanced_region(self, region: Region) -> list[tree.Stmt]:
        """Reads it apart from what follows, and keeps one error from where its braces go wrong."""
        if self.start >= region.end:
            return []
        mark, start, later, count = self.mark(), self.start, self.unbalanced, len(self.problems)
        self.text, self.unbalanced = self.source.text[: region.end], []
        self.statement_list(_MODULE, ("",), exports=True)
        problems = sorted(self.problems[count:], key=_offset)
        self.reset(mark)
        tokens = self._skip(Failure("", region.end, region.end), _MODULE) if problems else []
        self.text, self.unbalanced = self.source.text, later
        if not problems:
            return []
        del problems[1 + sum(_offset(problem) < region.doubt for problem in problems) :]
        if region.end < len(self.text):
            message = problems[-1].message.replace("the end of the file", "the next declaration")
            problems[-1] = problems[-1]._replace(message=message)
        self.problems[count:] = problems
        self.resume_at(tokens[-1].span.end)
        return stand_ins(self.span(start), tokens, problems[-1])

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
        if self.kind == END or indentation(self.source, self.start) <= indentation(self.source, opening):
            line = self.source.locate(opening)[0]
            failure = self.expected("`}`", f"a `{{` on line {line}, or one after it, is never closed")
            raise _Unclosed(failure.message, failure.start, failure.end, failure.help)

    def _refuse_shorthand_defaults(self, start: int) -> None:
        first = None
        while self.shorthand_defaults and next(reversed(self.shorthand_defaults)) >= start:
            first = self.shorthand_defaults.popitem()[1]
        if first is not None:
            raise self.fail("expected `:`, found `=`", "an object's field is written `name: value`", first)

    def _recover(self, failure: Failure, opening: int) -> list[tree.Stmt]:
        """With the failed statement's first token in hand."""
        start = self.start
        if self.too_many_angles and self.too_many_angles.start >= start:
            raise PastLimit(self.too_many_angles)
        while self.shorthand_defaults and next(reversed(self.shorthand_defaults)) >= start:
            self.shorthand_defaults.popitem()
        problem = failure.diagnostic(self.source)
        if not problem.help and self._in_type_arithmetic(failure.start):
            problem = problem._replace(help="a type argument cannot hold arithmetic: pass the value as an argument")
        earlier = self.problems[-1] if self.problems else None
        is_at_end = failure.start == failure.end
        if is_at_end and earlier and earlier.position and earlier.position.span.start >= start and self._ran_off_end:
            problem = earlier
        else:
            self.problems.append(problem)
        tokens = self._skip(failure, opening)
        if opening != _MODULE:
            self.block_ends[start] = self.previous_end
        return stand_ins(self.span(start), tokens, problem)

    def _in_type_arithmetic(self, offset: int) -> bool:
        """Whether the offset is in the like of `f<T, N * 2>(`."""
        calls = re.compile(r"\w<[^<>;\n]*[-+*/%][^<>;\n]*>\(.").finditer(self.text, max(offset - 80, 0), offset + 80)
        return any(call.start() < offset < call.end() for call in calls)

    def _skip(self, failure: Failure, opening: int) -> list[Token]:
        margin = indentation(self.source, self.start)
        tokens: list[Token] = []
        brackets = _Brackets()
        in_for_line = False
        while self.kind != END:
            is_past = bool(tokens) and self.start >= failure.start
            in_for_line = self.token == "for" or (in_for_line and not self.on_new_line() and self.token != "{")
            in_for_head = in_for_line and self.token not in ("for", "}")
            if is_past and not in_for_head and self._ends_before(tokens[-1], brackets, margin, opening):
                break
            if is_past and isinstance(failure, _Unclosed) and self.token == "export":
                break
            start, kind, text, depth = self.start, self.kind, self.token, len(brackets.open)
            if (tokens and start in self.block_ends) or (text == "{" and is_past and self._opens_block(tokens)):
                self._skip_block()
                kind, text = PUNCTUATION, "}"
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
                    is_for = text == "(" and not depth and any(token.text == "for" for token in tokens[-2:])
                    is_flush = text == "{" and self.on_new_line() and indentation(self.source, self.start) <= margin
                    brackets.push(text, holds_statements=is_for or is_flush)
                elif text in _OPENERS:
                    brackets.close(_OPENERS[text])
            tokens.append(Token(kind, text, self.span(start), depth))
        self._ran_off_end = self.kind == END
        return tokens

    def _ends_before(self, last: Token, brackets: _Brackets, margin: int, opening: int) -> bool:
        """Whether the token in hand, which is not before the error, is the first after the failed statement."""
        token, starts_line = self.token, self.on_new_line()
        deeper = indentation(self.source, self.start) - margin if starts_line else 0
        if token == "}":
            if opening == _MODULE:
                return False
            if deeper < 0:
                return True
            is_inside = starts_line and margin > indentation(self.source, opening)
            return not brackets.innermost_brace() and not is_inside
        if brackets.holding_statements or token in _CONTINUING_WORDS or token in (")", "]"):
            return False
        if last.text == ";" and not brackets.open:
            return True
        if last.text == "}" and not brackets.open and self.kind == WORD and token not in ("while", "from"):
            return True
        if not starts_line:
            return last.text == ";" and not brackets.innermost_brace()
        if deeper > 0 and (brackets.open or token not in _STATEMENT_WORDS):
            return False
        if token in _STATEMENT_WORDS or last.text == ";":
            return True
        return (self.kind in (WORD, INVALID) or token in ("++", "--", "@")) and last.ends_operand()

    def _opens_block(self, tokens: list[Token]) -> bool:
        """Whether this `{` surely holds statements, which may have errors of their own."""
        if self.peek()[1] in ("case", "default") or tokens[0].text in ("type", "interface"):
            return False
        last = tokens[-1]
        if last.text == ")":
            return last.depth > 0
        if last.text in ("=>", "else", "try", "finally", "do"):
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


def _offset(problem: Diagnostic) -> int:
    return problem.position.span.start if problem.position else 0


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
