"""The verdicts on the library's matrix products, attention, norms, softmax and transpose, on every target."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.harness import expect
from tsuba import races
from tsuba.build.passes import check_unit
from tsuba.ir.nodes import Kernel
from tsuba.ir.printer import print_kernel
from tsuba.library import library_unit
from tsuba.limits import deep_recursion
from tsuba.manifest import exported
from tsuba.target import Target

LIBRARY = "@tsuba/kernels"
EXPORTS = re.compile(r"matmul|linear|attention|decode|norm|softmax|transpose|sumRows", re.IGNORECASE)
TARGETS = [Target.named(f"sm_{sm}") for sm in ("75", "80", "86", "90a", "100", "120")]
"""Every other has the instructions and the shared memory of one of these."""


class Form(NamedTuple):
    kernel: str
    target: str
    """The first that has this form."""
    verdict: str
    seconds: float


def library_forms(part_of_name: str = "") -> Iterator[Form]:
    """Each distinct form once, of the kernels that the exports hold and that their routines launch."""
    exports, seen = check_unit(library_unit(LIBRARY, lambda *_: ()), TARGETS[:1]).exports, set()
    names = dict.fromkeys(name for key, export in exports.items() if EXPORTS.search(key) for name in exported(export))
    # A kernel for bf16 has the addresses of its twin for f16.
    twins = {name.replace("_f16", "_bf16") for name in names if "_f16" in name}
    for name in (name for name in names if part_of_name in name and name not in twins):
        for target, kernel in _variants(name):
            with deep_recursion():
                if (text := (print_kernel(kernel), repr((kernel.block, kernel.cluster, kernel.grid)))) in seen:
                    continue
                seen.add(text)
                start = time.process_time()
                verdict = races.analyse(kernel).verdict
            yield Form(kernel.name, target.arch, verdict, time.process_time() - start)


def _variants(name: str) -> list[tuple[Target, Kernel]]:
    unit = library_unit(LIBRARY, lambda *_: (name,))
    checked = check_unit(unit, TARGETS, every_card=True)
    expect(not unit.report.failed, f"{name} fails its check: {[found.message for found in unit.report]}")
    return [variant for kernel in checked.kernels for variant in kernel.variants.items()]
