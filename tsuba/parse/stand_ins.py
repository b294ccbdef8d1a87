"""What takes the place of a statement that could not be read. The names that it seems to declare stay declared."""

from __future__ import annotations

import re
from typing import NamedTuple

from tsuba.diagnostics import Diagnostic, Span
from tsuba.parse import tree
from tsuba.parse.cursor import NOT_NAMES
from tsuba.parse.scanner import PUNCTUATION, RESERVED, WORD

_PREFIX_WORDS = ("export", "default", "declare", "async", "abstract")


class Token(NamedTuple):
    kind: int
    text: str
    span: Span
    depth: int
    """How many brackets are open before it."""

    def ends_operand(self) -> bool:
        if self.kind == WORD:
            return self.text not in RESERVED or self.text in ("this", "true", "false", "null", "const", "void")
        return self.kind != PUNCTUATION or self.text in (")", "]", "}", "!", "++", "--", ">", ";")


def stand_ins(span: Span, tokens: list[Token], problem: Diagnostic) -> list[tree.Stmt]:
    names = [name for token in tokens for name in _names_in(token)]
    unreadable = tree.Unreadable(span, problem, names)
    words = [token.text for token in tokens[:8]] + [""] * 3
    first = 0
    while words[first] in _PREFIX_WORDS:
        first += 1
    keyword, rest = words[first], tokens[first + 1 :]
    declared: list[Token] = []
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


def _names_in(token: Token) -> list[tree.Name]:
    if token.text != "}":
        return [tree.Name(token.span, token.text)] if _is_name(token) else []
    # It may stand for a whole block, in which any word may be a name.
    words = dict.fromkeys(re.findall(r"(?![0-9])[\w$]+", token.span.text))
    return [tree.Name(token.span, word) for word in words if word not in NOT_NAMES]


def _is_name(token: Token) -> bool:
    return token.kind == WORD and token.text not in NOT_NAMES


def _variable_names(tokens: list[Token]) -> list[Token]:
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
