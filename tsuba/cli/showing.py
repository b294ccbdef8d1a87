"""`tsuba show`."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from pathlib import Path

from tsuba.build.model import Request
from tsuba.build.passes import compile_units
from tsuba.build.unit import Unit
from tsuba.cli.terminal import show_report
from tsuba.diagnostics import Report
from tsuba.diagnostics.internal import Contained
from tsuba.run.cards import cards_present
from tsuba.target import STAND_IN_SM, best_target
from tsuba.workspace import open_workspace

_READABLE = (".cu", ".wgsl", ".cpp")


def show(path: str, device: str | None) -> int:
    """Of several CUDA targets, it takes that of this machine's GPU, or else sm_90's, or else the newest."""
    report, outputs, file = Report(), [], Path(os.path.abspath(path))
    with Contained(report):
        if selection := open_workspace(file, report):
            request = Request.of(selection.workspace, device)
            if request.device == "cuda":
                cards = [*cards_present(), STAND_IN_SM, request.targets()[-1].sm]
                request = replace(
                    request, cards=(next(card for card in cards if best_target(request.targets(), card)),)
                )
            unit = Unit(file.name, selection.workspace, lambda program: program.load_files([file]))
            outputs = compile_units([unit], request, report)
    for output in outputs:
        texts = [f"// {name}\n\n{data.decode()}" for name, data in output.files.items() if name.endswith(_READABLE)]
        sys.stdout.write("\n".join(texts) or f"// {file.name} makes no kernel.\n")
    return show_report(report)
