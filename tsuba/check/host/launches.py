"""Checks a launch against its kernel's parameters and block, and against the limits of every GPU."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tsuba.check.host.known import Known, has_spread, initial_value, uncast
from tsuba.check.host.routines import Routines
from tsuba.check.result import CheckedPackage
from tsuba.diagnostics import Note, Report
from tsuba.diagnostics.text import counted
from tsuba.ir.nodes import Kernel
from tsuba.manifest import Export
from tsuba.parse import tree
from tsuba.resolve.names import constant_key
from tsuba.target import MAX_BLOCK, MAX_GRID, MAX_THREADS

_RANGES = {"block": (1, MAX_BLOCK), "grid": (0, MAX_GRID)}


class Launches:
    def __init__(self, known: Known, routines: Routines, checked: CheckedPackage, report: Report) -> None:
        self._known = known
        self._bindings = checked.bindings
        self._kernels = {kernel.name: list(kernel.variants.values()) for kernel in checked.kernels}
        self._heads = {name: [plan.head for plan in plans.values()] for name, plans in checked.routines.items()}
        self._routines = routines
        self._report = report

    def variants(self, expr: tree.Expr) -> list[Kernel]:
        """The kernel that the expression is, once for each target. Empty if that is not known."""
        name = self._export(expr, set())
        return self._kernels.get(name, []) if isinstance(name, str) else []

    def _export(self, expr: tree.Expr, passed: set[tree.Expr]) -> Export | None:
        if expr in passed:
            return None
        passed.add(expr)
        expr = uncast(expr)
        if binding := self._known.binding(expr):
            value = initial_value(binding)
            # A function's constant may be another kernel in each call.
            if binding in self._bindings and binding.function is None:
                return self._bindings[binding]
            return self._export(value, passed) if value else None
        if not isinstance(expr, tree.Member | tree.Index):
            return None
        owner = self._export(expr.object, passed)
        key = expr.name if isinstance(expr, tree.Member) else constant_key(self._known.origin(expr.index))
        if isinstance(owner, list) and key and key.isdecimal():
            return owner[int(key)] if int(key) < len(owner) else None
        return owner.get(key) if isinstance(owner, dict) and key else None

    def check(self, call: tree.Call, launched: tree.Expr, given: list[tree.Expr]) -> None:
        """`given` is the configuration and the arguments. What suits the kernel on any one target is accepted."""
        name = self._export(launched, set())
        heads = self._heads.get(name, []) if isinstance(name, str) else []
        if heads or self._routines.specs(launched):
            self._check_routine(call, heads, given)
            return
        variants = self.variants(launched)
        notes = [Note("the kernel is here", variants[0].at.span)] if variants else []
        if not given:
            help = "write `launch({ grid: [blocks, 1, 1] }, ...arguments)`"
            self._report.error("launch-config", "a launch needs a `grid`", call.span, help, notes)
            return
        count = len(given) - 1
        if variants and not has_spread(given) and all(len(kernel.params) != count for kernel in variants):
            self._wrong_count(call, "kernel", variants[0], count, notes)
        if (config := self._known.fields(given[0])) is None:
            return
        # If the configuration is a constant that several launches share, the error points at this launch.
        is_inline = isinstance(uncast(given[0]), tree.ObjectLiteral)
        for key in _RANGES:
            value = config.get(key)
            if fault := self._fault(key, None if value is None or self._known.is_undefined(value) else value, variants):
                at = value if value and is_inline else given[0]
                self._report.error("launch-config", fault[0], at.span, fault[1], notes)

    def _check_routine(self, call: tree.Call, heads: Sequence[Kernel], given: list[tree.Expr]) -> None:
        notes = [Note("the routine is here", heads[0].at.span)] if heads else []
        if not given:
            help = "write `launch({}, ...arguments)`"
            self._report.error("launch-config", "a launch takes a configuration first", call.span, help, notes)
        elif heads and not has_spread(given) and all(len(head.params) != len(given) - 1 for head in heads):
            self._wrong_count(call, "routine", heads[0], len(given) - 1, notes)
        elif key := next((key for key in self._known.fields(given[0]) or () if key in _RANGES), None):
            help = "leave it out: the routine chooses those of its kernels"
            self._report.error("launch-config", f"a routine's launch has no `{key}`", given[0].span, help, notes)

    def _wrong_count(self, call: tree.Call, kind: str, kernel: Kernel, count: int, notes: list[Note]) -> None:
        names = [param.name for param in kernel.params]
        message = f"{kind} `{kernel.name}` takes {counted(len(names), 'argument')}, and got {count}"
        missing = ", ".join(f"`{name}`" for name in names[count:])
        help = f"add {missing}" if missing else f"after its configuration it takes ({', '.join(names)})"
        self._report.error("launch-config", message, call.span, help, notes)

    def _fault(self, key: str, value: tree.Expr | None, variants: Sequence[Kernel]) -> tuple[str, str] | None:
        """What is wrong with the launch's `grid` or `block`, as a message and its help."""
        blocks = [kernel.block for kernel in variants]
        if value is None:
            if key == "grid" and variants and not any(kernel.grid for kernel in variants):
                help = "give the number of blocks, as in `{ grid: [ceilDiv(n, 256), 1, 1] }`, or give the spec a `grid`"
                return "a launch needs a `grid`", help
            if key == "block" and variants and not any(blocks):
                message = f"kernel `{variants[0].name}` has no `block` in its spec, so each launch needs one"
                return message, "add one such as `block: [256, 1, 1]`, here or in the spec"
            return None
        items = self._known.items(value)
        if items is not None and not 1 <= len(items) <= 3:
            return f"`{key}` has one to three sizes, and got {len(items)}", "give x, y and z"
        found = [self._known.constant(item) for item in items or [value]]
        if items is None and not isinstance(found[0], float):
            return None
        sizes = [size if isinstance(size, float) else None for size in found] + [1.0] * (3 - len(found))
        least, limits = _RANGES[key]
        for axis, size, most in zip("xyz", sizes, limits, strict=True):
            if size is not None and not (least <= size <= most and size.is_integer()):
                help = "on the host `/` does not round: use `ceilDiv`" if size % 1 else "no device can launch that"
                return f"`{key}` takes an integer from {least} to {most} in {axis}, and got {size:.15g}", help
        if key == "grid":
            return None
        if (threads := int(math.prod(size or 1 for size in sizes))) > MAX_THREADS:
            return f"a block has at most {MAX_THREADS} threads, and this has {threads}", "use more blocks of fewer"
        if blocks and all(
            block and any(size not in (None, fixed) for size, fixed in zip(sizes, block, strict=True))
            for block in blocks
        ):
            message = f"`block` differs from {list(blocks[0] or ())}, which kernel `{variants[0].name}` is compiled for"
            return message, "leave `block` out, or change the spec"
        return None
