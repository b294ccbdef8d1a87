"""Tells whether a generated folder that lies in its package is older than the package's sources."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from tsuba.diagnostics import TsubaError
from tsuba.manifest.format import Manifest


def text_digest(text: str) -> str:
    """A byte order mark and the kind of line end make no difference."""
    return sha256(text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").encode()).hexdigest()


def require_current(folder: str | os.PathLike[str], manifest: Manifest) -> None:
    """A source that is not there does not count: a deployment may leave them out."""
    package = Path(os.path.abspath(folder)).parent
    for name, digest in manifest.get("sources", {}).items() if os.path.isfile(package / "tsuba.json") else ():
        path = os.path.normpath(package / name)
        with suppress(OSError, ValueError):
            data = Path(path).read_bytes() if os.path.isfile(path) else None
            if data is not None and text_digest(data.decode(json.detect_encoding(data), "replace")) != digest:
                message = f"{path} has changed since {os.fspath(folder)} was built."
                raise TsubaError("not-built", f"{message} Run `tsuba build`, or keep `tsuba build --watch` running.")
