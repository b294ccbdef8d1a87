"""Tokens, one at a time: only the parser knows where a regular expression or the rest of a template starts."""

from __future__ import annotations

import re
import unicodedata

# The kinds of token. The first six are the groups of `_TOKEN`.
WORD, PUNCTUATION, NUMBER, STRING, END, INVALID, PRIVATE = range(1, 8)

RESERVED = frozenset(
    re.findall(
        r"\w+",
        """break case catch class const continue debugger default delete do else enum export extends false finally for
        function if import in instanceof new null return super switch this throw true try typeof var void while with""",
    )
)
RESERVED_IN_MODULES = frozenset(
    ("await", "implements", "interface", "let", "package", "private", "protected", "public", "static", "yield")
)

_TOKEN = re.compile(
    r"""[ \n]*+
    (?: (?: //[^\n\r\u2028\u2029]*+ | /\*.*?\*/
          | [\t\v\f\r\x85\xa0\u1680\u2000-\u200b\u2028\u2029\u202f\u205f\u3000\ufeff] ) [ \n]*+ )*+
    (?: ( [A-Za-z_$][\w$]*+ (?![^\0-\[\]-\x7f]) )
      | ( [(),;\[\]{}:>~@`] | =(?:>|==?)? | \.(?:\.\.|(?!\d)) | \+[+=]? | -[-=]? | \*\*?=? | <<?=? | &&?=? | \|\|?=?
        | !(?:==?)? | \?(?:\?=?|\.(?!\d))? | [%^]=? | /(?!\*)=? )
      | ( (?: 0[xXbBoO] | (?: \d[\d_]*+ (?:\.[\d_]*+)? | \.[\d_]++ ) (?:[eE][-+]?)? ) [\w$]*+ )
      | ( "(?:[^"\\\n\r]++|\\.)*+" | '(?:[^'\\\n\r]++|\\.)*+' )
      | ( \Z )
      | ( /\*.* | ["'](?:[^\\\n]++|\\.)*+ | . ) )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
).match
_LINE_BREAK = re.compile(r"[\n\r\u2028\u2029]").search
_GREATER = re.compile(r">{1,3}=?").match
_NAME_ESCAPE = re.compile(r"\\u(?:([0-9a-fA-F]{4})|\{0*([0-9a-fA-F]{1,5}|10[0-9a-fA-F]{4})\})").match

REGEX = re.compile(r"/(?:[^/\\\[\n]++|\\.|\[(?:[^\]\\\n]++|\\.)*+\])++/([\w$]*)").match
TEMPLATE_TEXT = re.compile(r"((?:[^`\\$]++|\\.|\$(?!\{))*+)(`|\$\{)", re.DOTALL).match


def _starts_name(character: str) -> bool:
    if character == "$" or character.isidentifier():
        return True
    # Python's names must also survive normalisation, which leaves out a few letters that JavaScript has.
    return character in "\u309b\u309c" or (unicodedata.category(character) in ("Lo", "Lm") and character != "\u2e2f")


def _continues_name(character: str) -> bool:
    return _starts_name(character) or f"a{character}".isidentifier() or character in "\u200c\u200d\u30fb\uff65"


class Scanner:
    """The token in hand. `>` is always a token alone, as it may close type arguments: see `greater_operator`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.kind = END
        self.token = ""
        """As it is spelled, but for the escapes in a name."""
        self.start = 0
        self.end = len(text.partition("\n")[0]) if text.startswith("#!") else 0
        self.previous_end = 0

    def advance(self) -> None:
        self.previous_end = end = self.end
        found = _TOKEN(self.text, end)
        self.kind = kind = found.lastindex  # type: ignore[union-attr, assignment]  # Every text matches.
        self.token = found[kind]  # type: ignore[index]
        self.start, self.end = found.span(kind)  # type: ignore[union-attr, arg-type]
        if kind == INVALID:
            self._scan_unusual_name()

    def resume_at(self, offset: int) -> None:
        """Takes the text up to `offset` as read."""
        self.end = offset
        self.advance()

    def on_new_line(self) -> bool:
        return _LINE_BREAK(self.text, self.previous_end, self.start) is not None

    def greater_operator(self) -> str:
        """The whole operator that starts at this `>`."""
        found = _GREATER(self.text, self.start)
        return found[0] if found else ""

    def _scan_unusual_name(self) -> None:
        """A name that is private, escaped or not ASCII. Anything else stays `INVALID`."""
        text = self.text
        private = self.token == "#"
        offset = self.start + private
        characters: list[str] = []
        while offset < len(text):
            character, after = text[offset], offset + 1
            if character == "\\" and (escape := _NAME_ESCAPE(text, offset)):
                character, after = chr(int(escape[1] or escape[2], 16)), escape.end()
            if not (_continues_name(character) if characters else _starts_name(character)):
                break
            characters.append(character)
            offset = after
        if characters:
            self.kind = PRIVATE if private else WORD
            self.token = "#" * private + "".join(characters)
            self.end = offset
