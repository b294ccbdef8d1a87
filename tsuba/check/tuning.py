"""Whether an entry of the lock file still fits the source."""

from __future__ import annotations

from collections.abc import Mapping
from hashlib import sha256

from tsuba.check.result import Tunable
from tsuba.diagnostics import Report
from tsuba.ir import nodes as ir
from tsuba.ir.printer import print_kernel
from tsuba.target import Target
from tsuba.workspace.tuning import LOCK_FILE

_SCHEME = "2:"
"""It changes when the same source gives other IR. A digest of another scheme cannot tell whether a kernel changed."""


def _digest(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:16]


def candidates_digest(choice: Tunable) -> str:
    return _digest(sorted(choice.candidates), *[choice.sizes] * bool(choice.sizes))


def kernel_digest(kernel: ir.Kernel) -> str:
    """Comments and layout do not count."""
    return _SCHEME + _digest(print_kernel(kernel), kernel.grid)


def misfit(choice: Tunable, kernels: Mapping[str, ir.Kernel]) -> str | None:
    """What has changed since its entry was measured. `kernels` are by `package/name`."""
    if (entry := choice.entry) is None:
        return None
    for value in (entry.value, *(part.value for part in entry.ranges)):
        if value not in choice.candidates:
            return f"{value} is no longer a candidate, so the first is used"
    if any(len(part.up_to) != choice.sizes for part in entry.ranges):
        return f"it goes by other sizes now, so {choice.chosen} serves all"
    if entry.candidates != candidates_digest(choice):
        return "the candidates have changed"
    comparable = ((name, was) for name, was in entry.kernels.items() if name in kernels and was.startswith(_SCHEME))
    changed = (name for name, was in comparable if kernel_digest(kernels[name]) != was)
    return next((f"kernel `{kernels[name].name}` has changed" for name in changed), None)


def report_misfits(
    choices: Mapping[str, Tunable], kernels: Mapping[str, ir.Kernel], target: Target, report: Report
) -> None:
    for name, choice in choices.items():
        if choice.entry and (reason := misfit(choice, kernels)):
            # An entry that the CPU borrows from a GPU comes without its kernels.
            is_for_cpu = target.backend == "cpu" and choice.entry.kernels
            place, command = ("cpu", "tsuba tune --device cpu") if is_for_cpu else (target.arch, "tsuba tune")
            message = f"the entry of {name!r} in {LOCK_FILE} is out of date for {place}: {reason}"
            report.warn("stale-tuning", message, choice.at, f"run `{command}` on a device like {choice.entry.device}")
