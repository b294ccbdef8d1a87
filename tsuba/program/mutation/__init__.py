"""Finds the bindings whose objects the program may change, so that none is taken for a constant.

`flows` turns syntax into a `graph` of where references go, with `library` standing in for code that is not there, and
`verdict` traces each write back to the names that its reference came through. The order of statements is ignored.
"""

from __future__ import annotations

from collections.abc import Mapping

from tsuba.parse import tree
from tsuba.program.model import Module, Referent
from tsuba.program.mutation.flows import Flows
from tsuba.program.mutation.verdict import blame
from tsuba.program.names import Names


class MutationAnalysis:
    def __init__(self, names: Names, targets: Mapping[tree.String, Referent]) -> None:
        self._flows = Flows(names, targets)

    def add(self, modules: list[Module]) -> None:
        """Sets `Binding.mutation`, in the modules that were added before too."""
        if modules:
            self._flows.add(modules)
            blame(self._flows.graph)
