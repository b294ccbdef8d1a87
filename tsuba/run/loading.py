"""The modules that a run reaches."""

from __future__ import annotations

from functools import cached_property

from tsuba.diagnostics import Report
from tsuba.resolve import Program
from tsuba.workspace import Selection


class Loader:
    """Loads them at most once, for both the scripts and the shipped kernels, as the library is slow to load."""

    def __init__(self, selection: Selection, tests: bool) -> None:
        self.selection, self.tests = selection, tests
        self.report = Report()

    @cached_property
    def program(self) -> Program:
        program = Program(self.selection.workspace, self.report)
        program.load_alone(self.selection.packages, self.tests)
        return program
