"""The values of number, string and template tokens."""

from __future__ import annotations

import re

_DIGITS = r"\d(?:_?\d)*"
_WHOLE = r"(?:0|[1-9](?:_?\d)*)"
_INTEGER = re.compile(
    rf"({_WHOLE}|0x[\da-f](?:_?[\da-f])*|0o[0-7](?:_?[0-7])*|0b[01](?:_?[01])*)(?-i:n)?", re.IGNORECASE
).fullmatch
_FLOAT = re.compile(rf"(?:{_WHOLE}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?{_DIGITS})?").fullmatch
_ESCAPE = r"(?sa)\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|u\{([\da-fA-F]+)\}|(0(?!\d)|[^\dxu])|.)"
_CHARACTERS = {"0": "\0", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_CHARACTERS |= dict.fromkeys("\n\u2028\u2029", "")


class InvalidEscape(Exception):
    def __init__(self, offset: int) -> None:
        self.offset = offset


def number_value(token: str) -> int | float | None:
    """None if the token is no valid number."""
    if token.isdigit() and (token[0] != "0" or token == "0"):
        return int(token)
    if whole := _INTEGER(token):
        return int(whole[1], 0)
    return float(token) if _FLOAT(token) else None


def number_advice(token: str) -> str:
    if re.fullmatch(r"0\d+", token):
        decimal = token.lstrip("0") or "0"
        return f"write `{decimal}`" + (f", or `0o{decimal}` for octal" if max(token) < "8" else "")
    if suffixed := re.fullmatch(r"([\d.]+(?:e[-+]?\d+)?|0x[\da-f]+(?=[ul]))(?:f|[ul]+|_?[iuf]\d+)", token, re.I):
        return f"numbers take no suffix: write `{suffixed[1]}`, with `as` and a type if it needs one"
    return ""


def decode_escapes(body: str) -> str:
    if "\\" not in body:
        return body
    # Two escapes may be the halves of one character.
    return re.sub(_ESCAPE, _decode, body).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def _decode(escape: re.Match[str]) -> str:
    if escape[4]:
        return _CHARACTERS.get(escape[4], escape[4])
    digits = escape[1] or escape[2] or escape[3]
    if not digits or int(digits, 16) > 0x10FFFF:
        raise InvalidEscape(escape.start())
    return chr(int(digits, 16))
