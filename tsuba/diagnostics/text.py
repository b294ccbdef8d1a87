"""Text from a user's files, made fit for a terminal."""

from __future__ import annotations


def printable(text: str, encoding: str = "utf-8") -> str:
    """One line that can be encoded and that moves no cursor. Control and invisible characters become escapes."""
    if text.isascii() and text.isprintable():
        return text
    shown = "".join(each if each.isprintable() else "    " if each == "\t" else ascii(each)[1:-1] for each in text)
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def width(text: str) -> int:
    """The terminal cells that printable text takes."""
    if text.isascii():
        return len(text)
    from unicodedata import category, east_asian_width

    return sum(0 if category(each) in ("Mn", "Me") else 2 if east_asian_width(each) in "WF" else 1 for each in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
