"""The one place that turns files into text."""

from __future__ import annotations

import codecs
import os
import stat
from contextlib import suppress
from pathlib import Path

from tsuba.diagnostics import CompileError, Source, Span
from tsuba.limits import MAX_FILE_BYTES

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def read_source(path: Path | str, name: str) -> Source:
    """The decoded file. Raises `CompileError`."""
    return decode(read_bytes(path), path, name)


def source_from_text(text: str, path: Path | str, name: str) -> Source:
    """Text that did not come from a file, held to the same rules as one that did. Raises `CompileError`."""
    if len(text) > MAX_FILE_BYTES:
        raise _too_large(path)
    source = _source(text, path, name)
    try:
        source.text.encode()
    except UnicodeEncodeError as error:
        shown = _source(source.text.encode(errors="replace").decode(), path, name)
        raise CompileError(
            "syntax",
            f"U+{ord(source.text[error.start]):04X} is half of a surrogate pair, not a character",
            Span(shown, error.start, error.start + 1),
            "remove it, or write it in a string as an escape",
        ) from None
    return source


def read_bytes(path: Path | str) -> bytes:
    try:
        # Opening a named pipe would wait for ever.
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise _unreadable(path, "it is a folder" if stat.S_ISDIR(status.st_mode) else "it is not a plain file")
        if status.st_size > MAX_FILE_BYTES:
            raise _too_large(path)
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        dangling = isinstance(error, FileNotFoundError) and os.path.islink(path)
        raise _unreadable(path, "it is a link to nothing" if dangling else str(error.strerror).lower()) from None


def replace_bytes(path: Path, data: bytes) -> None:
    """In one step, so that no reader sees half a file. Raises `OSError`."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def decode(data: bytes, path: Path | str, name: str, code: str = "syntax") -> Source:
    encoding = _encoding_of(data)
    try:
        return _source(data.decode(encoding), path, name)
    except UnicodeDecodeError as error:
        offset = len(_normalise(data[: error.start].decode(encoding)))
        shown = _source(data.decode(encoding, "replace"), path, name)
        bad = " ".join(f"0x{byte:02X}" for byte in data[error.start : error.end])
        raise CompileError(
            code,
            f"this file is not valid {encoding.upper()}: {bad} is not a character",
            Span(shown, offset, offset + 1),
            "save the file as UTF-8; it may be in a legacy code page such as Windows-1252, or be cut short",
        ) from None


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    sample = data[:4096]
    if b"\0" not in sample:
        return "utf-8"
    # Code is mostly ASCII, so the wide encodings show as zero bytes in fixed columns.
    zeros = [sample[column::4].count(0) for column in range(4)]
    units = len(sample) // 4
    if units and zeros[3] >= units and zeros[2] * 2 > units and zeros[0] * 2 < units:
        return "utf-32-le"
    if units and zeros[0] >= units and zeros[1] * 2 > units and zeros[3] * 2 < units:
        return "utf-32-be"
    even, odd = zeros[0] + zeros[2], zeros[1] + zeros[3]
    if abs(even - odd) * 8 > len(sample):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def _normalise(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _source(text: str, path: Path | str, name: str) -> Source:
    # A file's name may hold bytes that are not text, and it is written into generated files.
    return Source(str(path), name.encode(errors="replace").decode(), _normalise(text))


def _start_of(path: Path | str) -> Span:
    return Span(Source(str(path), os.path.basename(path), ""), 0, 0)


def _unreadable(path: Path | str, reason: str) -> CompileError:
    return CompileError(
        "unreadable-file",
        f"cannot read {os.path.basename(path)}: {reason}",
        _start_of(path),
        "make it a file that you may read, or move it out of the package",
    )


def _too_large(path: Path | str) -> CompileError:
    return CompileError(
        "limit",
        f"this file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB",
        _start_of(path),
        "split it into modules, or pass large data to the kernel in a buffer",
    )
