"""Finds a change to a kernel's constant in a file that the kernel's module does not import.

Reading the whole program at each edit would be slow. So a file is read only if it names an *outlet*: an export through
which such a constant may be reached.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from tsuba.build.model import Request
from tsuba.check import check_package
from tsuba.check.sites import KernelSites
from tsuba.diagnostics import Report
from tsuba.parse import tree
from tsuba.resolve import Binding, Module, Program
from tsuba.resolve.model import takes_kernel_body
from tsuba.resolve.reach import Outlets, Sight
from tsuba.workspace import Inputs, Workspace


def outlets_of(sites: KernelSites, module: Module) -> Outlets:
    """For the objects that the module's kernels may hold."""
    program = sites.program
    leading: dict[object, None] = dict.fromkeys(_held(sites, module))
    if not leading:
        return {}
    own = [other for other in program.modules if not other.source.is_shipped]
    # A statement that names one may hand it to anything else that it declares or names.
    parts = [_named_in(program, statement) for other in own for statement in other.syntax.body]
    known = 0
    while known < len(leading):
        known = len(leading)
        for named, receivers in parts:
            if not named.isdisjoint(leading):
                leading |= dict.fromkeys(receivers)
        leading |= {other: None for other in own if any(value in leading for value in other.exports.values())}
    return {
        os.path.realpath(other.source.path): sorted(name for name, value in other.exports.items() if value in leading)
        for other in own
        if other in leading
    }


def check_changes(
    workspace: Workspace, file: Path, suspects: Collection[Path], sight: Sight, request: Request, report: Report
) -> tuple[Outlets, Inputs]:
    """Reports the constants of the file's kernels that the suspects change. Gives the outlets, with theirs."""
    for only in (sight.only, None):  # What is passed to a file that was not read counts as changed.
        program = Program(workspace, Report())
        program.only, program.redirects = only, sight.redirects
        module, *_ = program.load_files([file, *suspects])
        sites = KernelSites(program)
        if not any(binding.mutation for binding in _held(sites, module)):
            break
    else:
        check_package(program, [module], request.targets()[-1:], found := Report())
        report.extend(diagnostic for diagnostic in found if diagnostic.code == "not-constant")
    return outlets_of(sites, module), program.inputs


def _held(sites: KernelSites, module: Module) -> Iterator[Binding]:
    """The user's module-level objects that the calls which make the module's kernels name, by any number of steps."""
    program = sites.program
    pending: list[tree.Node] = [statement for statement in module.syntax.body if statement in sites.around_calls]
    seen: set[Binding | Module] = set()
    for node in pending:
        named = [found for name in tree.walk(node) if (found := _referent(program, name))]
        for found in named:
            if found in seen:
                continue
            seen.add(found)
            if isinstance(found, Module):
                named += (value for value in found.exports.values() if isinstance(value, Binding | Module))
            elif found.function is None and not found.module.source.is_shipped:
                pending.append(found.declaration)
                if found not in sites.holders and program.may_hold_data(found):
                    yield found


def _named_in(program: Program, statement: tree.Node) -> tuple[set[object], set[Binding]]:
    """What a statement's host code names, and of that, what it declares or what may keep an object."""
    named: set[object] = set()
    receivers: set[Binding] = set()
    pending = [] if isinstance(statement, tree.Import | tree.ExportList) else [statement]
    for node in pending:
        is_kernel = isinstance(node, tree.Call) and takes_kernel_body(program.referent(node.callee))
        pending += node.args[:1] if isinstance(node, tree.Call) and is_kernel else node.children()
        if found := _referent(program, node):
            named.add(found)
        if isinstance(found, Binding) and found.function is None and not found.module.source.is_shipped:
            if found.name is node or found.mutation or found.assignments:
                receivers.add(found)
    return named, receivers


def _referent(program: Program, node: tree.Node) -> Binding | Module | None:
    found = program.values.get(node) if isinstance(node, tree.Name) else None
    return found if isinstance(found, Binding | Module) else None
