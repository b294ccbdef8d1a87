"""`lsp`."""

from __future__ import annotations

import os
import sys
from importlib.util import find_spec

from tsuba.diagnostics import CompileError


def serve() -> int:
    if find_spec("pygls") is None:
        help = "install Tsuba's `[lsp]` extra: `pip install 'pygls>=3'`"
        raise CompileError("toolchain", f"the language server needs pygls, which {sys.executable} lacks", help=help)
    from tsuba.lsp import server

    # The replies get standard output to themselves: a stray print would break the protocol.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    return server.serve(sys.stdin.buffer, replies)
