"""One walk over a module's host code, which checks places and launches, and finds the bodies that own buffers."""

from __future__ import annotations

from tsuba.check.result import CheckedPackage
from tsuba.diagnostics import CompileError, Report
from tsuba.host import effects
from tsuba.host.buffers import MAKERS, Buffers
from tsuba.host.elements import type_to_pass
from tsuba.host.known import Known, method_of
from tsuba.host.launches import Launches
from tsuba.host.ownership import check_ownership
from tsuba.host.places import Places
from tsuba.parse import tree
from tsuba.program import Module, Program


class Checker:
    def __init__(self, program: Program, checked: CheckedPackage, report: Report) -> None:
        self._known = Known(program)
        self._buffers = Buffers(self._known)
        self._places = Places(self._buffers, report)
        self._launches = Launches(self._known, checked, report)
        self._report = report
        self._regions: set[tree.Function] = set()

    def check(self, module: Module, *, is_linear: bool) -> None:
        outer: dict[tree.Function, tree.Function | None] = {}
        owners: set[tree.Function | None] = set()
        pending: list[tuple[tree.Node, tree.Function | None]] = [(module.syntax, None)]
        while pending:
            node, function = pending.pop()
            if isinstance(node, tree.Name | tree.Number | tree.String | tree.Type | tree.Import):
                continue
            if isinstance(node, tree.Call):
                name = self._known.ours(node.callee)
                if name == "kernel":
                    continue
                self._check_call(node, name)
                if self._makes_or_frees(node, name):
                    owners.add(function)
            elif isinstance(node, tree.Variables) and node.kind.endswith("using"):
                owners.add(function)
            self._places.check(node, function)
            if isinstance(node, tree.Function):
                outer[node], function = function, node
            pending += ((child, function) for child in node.children())
        done: set[tree.Function] = set()
        in_region: set[tree.Function | None] = set()
        for function in (None, *outer):
            is_region = function in self._regions
            if is_region or (function and outer[function] in in_region):
                in_region.add(function)
            if function in owners and function not in done:
                must_free = is_linear and function not in in_region
                body = function or module.syntax
                done |= check_ownership(self._buffers, body, self._report, is_region=is_region, is_linear=must_free)

    def _makes_or_frees(self, call: tree.Call, name: str | None) -> bool:
        place = self._buffers.place(call, awaited=True)
        return bool(
            name in ("deviceFree", "region") or (place and place.is_new) or effects.released_by(self._buffers, call)
        )

    def _check_call(self, call: tree.Call, name: str | None) -> None:
        receiver, method = method_of(call) or (None, None)
        if name in MAKERS:
            try:
                type_to_pass(self._known, call, name)
            except CompileError as error:
                self._report.add(error.diagnostic)
        elif name == "region" and call.args and (body := self._known.function(call.args[0])):
            self._regions.add(body)
        elif receiver and method == "launch":
            variants = self._launches.variants(receiver)
            if variants or self._buffers.is_launch(call):
                self._launches.check(call, variants, call.args)
                self._places.check_together(call.args[1:])
        elif method == "add" and call.args and effects.is_graph_task(self._known, call):
            if not isinstance(call.args[0], tree.Spread):
                self._launches.check(call, self._launches.variants(call.args[0]), call.args[1:])
                self._places.check_together(call.args[2:])
