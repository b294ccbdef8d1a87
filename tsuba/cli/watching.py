"""`--watch`."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from tsuba.cli.terminal import is_terminal, say
from tsuba.diagnostics import Report
from tsuba.workspace import Inputs

_POLL_SECONDS = 0.2


class Round(NamedTuple):
    report: Report
    inputs: list[Inputs]
    show: Callable[[], int]
    """Prints the outcome, and gives the exit status."""


def watch(work: Callable[[], Round], as_json: bool) -> NoReturn:
    """Runs until it is interrupted. With JSON, each round prints one line."""
    last = None
    while True:
        report, inputs, show = work()
        # A workspace that does not open leaves no list of what was read, so it is opened again and again.
        problems = [(found.code, found.message, found.position and found.position.span[1:]) for found in report]
        if inputs or problems != last:
            if not as_json and is_terminal(sys.stdout):
                print("\x1b[2J\x1b[H", end="")
            show()
            if not as_json:
                say(f"Watching for changes, as of {time.strftime('%H:%M:%S')}. Ctrl-C stops.", "faint")
            sys.stdout.flush()
        last = problems
        time.sleep(_POLL_SECONDS)
        while inputs and all(read.unchanged() for read in inputs):
            time.sleep(_POLL_SECONDS)
