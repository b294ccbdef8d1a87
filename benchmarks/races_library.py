"""The verdicts on the library's matrix products, attention, norms, softmax and transpose, on every target."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.harness import expect
from tsuba import races
from tsuba.build.passes import check_unit
from tsuba.ir.printer import print_kernel
from tsuba.library import library_unit
from tsuba.limits import deep_recursion
from tsuba.manifest import Export
from tsuba.target import KNOWN_SMS, Target

LIBRARY = "@tsuba/kernels"
EXPORTS = re.compile(r"matmul|linear|attention|decode|norm|softmax|transpose|sumRows", re.IGNORECASE)
TARGETS = [Target("cuda", sm, sm == 90) for sm in KNOWN_SMS]


class Form(NamedTuple):
    kernel: str
    target: str
    """The first that has this form."""
    verdict: str
    seconds: float


def _kernels_in(export: Export) -> Iterator[str]:
    """A kernel for bf16 has the addresses of its twin for f16."""
    if isinstance(export, str):
        yield export
    elif isinstance(export, dict):
        yield from (name for key, part in export.items() if key != "bf16" or "f16" not in export for name in _kernels_in(part))
    else:
        yield from (name for part in export for name in _kernels_in(part))


def library_forms(part_of_name: str = "") -> Iterator[Form]:
    """Each distinct form once."""
    exports = check_unit(library_unit(LIBRARY, lambda *_: ()), TARGETS[-1:]).exports
    names = {name for key, export in exports.items() if EXPORTS.search(key) for name in _kernels_in(export)}
    unit = library_unit(LIBRARY, lambda *_: [name for name in names if part_of_name in name])
    checked, seen = check_unit(unit, TARGETS), set()
    expect(not unit.report.failed, f"the library fails its check: {[found.message for found in unit.report]}")
    for variants in checked.kernels:
        for target, kernel in variants.variants.items():
            with deep_recursion():
                if (text := (print_kernel(kernel), repr((kernel.block, kernel.cluster, kernel.grid)))) in seen:
                    continue
                seen.add(text)
                start = time.process_time()
                verdict = races.analyse(kernel).verdict
            yield Form(variants.name, target.arch, verdict, time.process_time() - start)
