"""`lsp` and `serve`, which answer another program over standard input and output."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec
from typing import BinaryIO

from tsuba.diagnostics import CompileError
from tsuba.toolchain import environment


def serve_editor() -> int:
    environment.require("the language server's packages", *environment.EDITOR)
    if find_spec("pygls") is None:
        help = "install Tsuba's `[lsp]` extra: `pip install 'pygls>=3'`"
        raise CompileError("toolchain", f"the language server needs pygls, which {sys.executable} lacks", help=help)
    from tsuba.lsp import server

    return server.serve(sys.stdin.buffer, _replies())


def serve_plugin() -> int:
    from tsuba.run.bundling import service

    return service.serve(sys.stdin.buffer, _replies())


def _replies() -> BinaryIO:
    """They get standard output to themselves: a stray print would break the protocol."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return replies
