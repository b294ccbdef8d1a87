"""One walk over a module's host code, which checks places and launches, and finds the bodies that own buffers."""

from __future__ import annotations

from collections.abc import Sequence

from tsuba.check.host import effects
from tsuba.check.host.buffers import MAKERS, Buffers
from tsuba.check.host.elements import type_to_pass
from tsuba.check.host.known import NEVER_RUN, Known, is_linear, method_of, parameters, remembered
from tsuba.check.host.launches import Launches
from tsuba.check.host.ownership import check_ownership
from tsuba.check.host.places import Places
from tsuba.check.result import CheckedPackage
from tsuba.diagnostics import CompileError, Report
from tsuba.limits import deep_recursion
from tsuba.parse import tree
from tsuba.resolve import Module, Program


def check_host(program: Program, modules: Sequence[Module], checked: CheckedPackage, report: Report) -> None:
    with deep_recursion():
        _Checker(program, checked, report).check(modules)


class _Checker:
    def __init__(self, program: Program, checked: CheckedPackage, report: Report) -> None:
        self._known = Known(program)
        self._buffers = Buffers(self._known)
        self._places = Places(self._buffers, report)
        self._launches = Launches(self._known, self._buffers.routines, checked, report)
        self._report = report
        self._regions: set[tree.Function] = set()
        self._has_regions = False

    def check(self, modules: Sequence[Module]) -> None:
        # Every region must be known first, as its callback may come from another module.
        bodies = [(body, frees, module) for module in modules for body, frees in self._walk(module)]
        done: set[tree.Function] = set()
        for body, frees, module in bodies:
            linear = is_linear(self._known.program, module)
            must_free = linear and not (isinstance(body, tree.Function) and self._runs_in_region(body))
            is_region = body in self._regions
            if body not in done and (frees or must_free or is_region):
                done |= check_ownership(self._buffers, body, self._report, is_region=is_region, is_linear=must_free)

    @remembered
    def _runs_in_region(self, function: tree.Function | None) -> bool:
        """Whether it is a region's callback, is written inside one, or is used only by such functions."""
        if function is None or not self._has_regions:
            return False
        if function in self._regions or self._is_handed_to_region(function):
            return True
        known, binding = self._known, self._known.name_of(function)
        users = {known.enclosing(use) for use in binding.uses} - {function} if binding else set()
        return self._runs_in_region(known.enclosing(function)) or (
            bool(users) and all(map(self._runs_in_region, users))
        )

    def _is_handed_to_region(self, function: tree.Function) -> bool:
        """Whether it is given to a helper such as `(work) => region(work)`."""
        known, call = self._known, self._known.program.parent(function)
        if not isinstance(call, tree.Call) or (helper := known.function(call.callee)) is None:
            return False
        given = next(
            (known.binding(param.target) for param, arg in parameters(helper, call.args) if arg is function), None
        )
        return any(
            self._runs_in_region(known.enclosing(use))
            or (
                isinstance(taker := known.program.parent(use), tree.Call) and known.tsuba_name(taker.callee) == "region"
            )
            for use in (given.uses if given else ())
        )

    def _walk(self, module: Module) -> list[tuple[tree.Function | tree.Module, bool]]:
        """Gives the bodies that make or free a buffer, outer ones first, and whether each frees any."""
        functions: list[tree.Function | None] = [None]
        frees: dict[tree.Function | None, bool] = {}
        pending: list[tuple[tree.Node, tree.Function | None]] = [(module.syntax, None)]
        while pending:
            node, function = pending.pop()
            if isinstance(node, tree.Name | tree.Number | tree.String | tree.Type | tree.Import):
                continue
            if isinstance(node, tree.Call):
                name = self._known.tsuba_name(node.callee)
                if name in NEVER_RUN:
                    continue
                self._check_call(node, name)
                if name in ("deviceFree", "region") or effects.released_by(self._buffers, node):
                    frees[function] = True
                elif (place := self._buffers.place(node, awaited=True)) and place.is_new:
                    frees.setdefault(function, False)
            elif isinstance(node, tree.Variables) and node.kind.endswith("using"):
                frees[function] = True
            self._places.check(node, function)
            if isinstance(node, tree.Function):
                functions.append(function := node)
            pending += ((child, function) for child in node.children())
        return [(function or module.syntax, frees[function]) for function in functions if function in frees]

    def _check_call(self, call: tree.Call, name: str | None) -> None:
        receiver, method = method_of(call)
        if name in MAKERS:
            try:
                type_to_pass(self._known, call, name)
            except CompileError as error:
                self._report.add(error.diagnostic)
        elif name == "region":
            self._has_regions = True
            if call.args and (body := self._known.function(call.args[0])):
                self._regions.add(body)
        elif self._buffers.routines.specs(call.callee):
            self._places.check_together(call.args)
        elif receiver and method == "launch":
            if self._launches.variants(receiver) or self._buffers.is_launch(call):
                self._launches.check(call, receiver, call.args)
                self._places.check_together(call.args[1:])
        elif method == "add" and call.args and effects.is_graph_task(self._known, call):
            if not isinstance(call.args[0], tree.Spread):
                self._launches.check(call, call.args[0], call.args[1:])
                self._places.check_together(call.args[2:])
