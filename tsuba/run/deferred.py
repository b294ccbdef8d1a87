"""The library's kernels that are compiled only when a call needs them. Node starts `main` for that."""

from __future__ import annotations

import gc
import json
import pickle
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tsuba.build.model import Request
from tsuba.build.passes import compile_units
from tsuba.build.unit import Unit
from tsuba.check.result import PlansAlone
from tsuba.diagnostics import Report
from tsuba.diagnostics.internal import Contained
from tsuba.diagnostics.render import to_exception
from tsuba.resolve import Module, Program
from tsuba.resolve.shipped import as_imported
from tsuba.resolve.trimming import INDEX
from tsuba.run.kernels import Compiled, described, for_this_machine, makers_in, only_requested
from tsuba.toolchain.cache import Cache
from tsuba.workspace import Inputs, Workspace
from tsuba.workspace.tuning import read_lock, values_for

_LIBRARY = "@tsuba/kernels"


class Order(NamedTuple):
    """It reads none of the user's sources, which may change while the program runs."""

    package: str
    modules: list[str]
    """Those of the package that the program imports, as an `import` names them."""
    workspace: Workspace
    request: Request

    def cached(self, names: Iterable[str]) -> dict[str, Compiled]:
        cache, key_of = Cache(), self._keys()
        return {name: Compiled(*known) for name in names if (known := cache.get(key_of(name)))}

    def compile(self, names: Collection[str], report: Report) -> list[Compiled]:
        """A routine gets its plan alone, and a name that the package lacks nothing."""
        found, key_of = self.cached(names), self._keys()
        if missing := PlansAlone(set(names) - found.keys()):
            unit = Unit(self.package, self.workspace, partial(self._load, missing), lambda *_: missing)
            for output in compile_units([unit], self.request, report):
                for name in missing:
                    manifest = json.loads(json.dumps(output.manifest))
                    for kind in ("kernels", "routines"):
                        manifest[kind] = [entry for entry in manifest[kind] if entry["name"] == name]
                    found[name] = only_requested(manifest, output.files, self.request)
                    Cache().put(key_of(name), found[name].plain())
        return list(found.values())

    def _load(self, names: Collection[str], program: Program) -> list[Module]:
        """Only the files that make them, where those are known: the whole library takes longer than most kernels."""
        makers = makers_in(self.package)
        is_known = all(name in makers for name in names)
        modules = sorted({as_imported(makers[name]) for name in names}) if is_known else self.modules
        program.load_text("".join(f"import {json.dumps(module)};" for module in modules), "deferred.ts")
        return [module for module in program.modules if module.package == self.package]

    def _keys(self) -> Callable[[str], str]:
        """They hold nothing of the workspace but its targets and its tuning, so that workspaces share the kernels."""
        workspace, request = self.workspace, replace(self.request, tests=False)
        lock = read_lock(workspace, Inputs())
        winners = [sorted(values_for(workspace, lock, target).items()) for target in request.targets()]
        common = ascii((self.package, self.modules, winners, request.identity()))
        return lambda name: Cache.key("deferred", common, name)

    def described(self) -> Mapping[str, object]:
        """For `deferred.ts`. The process finds the same Tsuba as this one, whatever folder the program moves to."""
        path = [str(Path(folder).absolute()) for folder in sys.path]
        script = f"import sys; sys.path[:] = {path!a}; from {__name__} import main; main()"
        return {"command": [sys.executable, "-c", script], "order": b64encode(pickle.dumps(self)).decode()}


def with_orders(
    package: str, parts: list[Compiled], files: Iterable[str], workspace: Workspace, requests: Iterable[Request]
) -> dict[str, object]:
    """Describes a package to Node. The library gets what the cache has for its routines, and the means to get more."""
    if package != _LIBRARY:
        return described(parts)
    modules = sorted(as_imported(name) for name in files if name.startswith(f"{package}/") and name != INDEX)
    plans = (plan for part in parts for routine in part.manifest.get("routines", ()) for plan in routine["variants"])
    lacking = {step["kernel"] for plan in plans for step in plan["steps"]["launches"]}
    lacking -= {kernel["name"] for part in parts for kernel in part.manifest["kernels"]}
    orders = {request.device: Order(package, modules, workspace, for_this_machine(request)) for request in requests}
    cached = [part for order in orders.values() if lacking for part in order.cached(sorted(lacking)).values()]
    return {**described([*parts, *cached]), "orders": {kind: order.described() for kind, order in orders.items()}}


def main() -> None:
    gc.disable()  # The process is short, and nearly all that it makes lives to the end.
    asked, report = json.load(sys.stdin), Report()
    order: Order = pickle.loads(b64decode(asked["order"]))
    _show(f"Compiling {asked['names'][0]}{' and more' * (len(asked['names']) > 1)}")
    with Contained(report):
        parts = order.compile(asked["names"], report)
    _show("")
    if report.failed:
        error = to_exception(report)
        json.dump({"error": {"code": error.code, "message": str(error)}}, sys.stdout)
    else:
        json.dump(described(parts), sys.stdout)
    gc.freeze()  # Or Python would walk it all on its way out.


def _show(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
