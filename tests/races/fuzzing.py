"""Sets the prover against the checked CPU device, on random kernels and all their small launches.

    python -m tests.races.fuzzing [--count N] [--seed FIRST] [--show SEED]

A launch of a kernel that is `none` must not race, unless it is refused. What is refused must race.
"""

import argparse
import sys
from collections import Counter
from itertools import product
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import tsuba
from tests.races.random_kernels import IMPORTS, LARGEST_N, Writer
from tsuba import races
from tsuba.build.passes import check_unit
from tsuba.build.unit import Unit
from tsuba.runtime.python import formulas
from tsuba.workspace import parse_target

_LENGTH, _BATCH, _TARGET = 4096, 25, "90a"
_OPEN_BLOCKS = (8, 32, 64, 128)


class Launch(NamedTuple):
    n: int
    grid: int
    block: int
    shift: int | None
    """How far `other` starts after `out`, if they are one buffer."""


class Result(NamedTuple):
    seed: int
    verdict: str
    races: bool
    """Some launch does, on separate buffers."""
    is_let_through: bool
    complaint: str | None


def source_of(seed):
    return Writer(seed).kernel(f"random{seed}")


def fuzz(seeds):
    """Leaves out the kernels that have another error."""
    analysed = {seed: found for seed in seeds if (found := _analyse(source_of(seed)))}
    with patch.object(races, "analyse", lambda kernel, **_: races.Races()):
        compiled = tsuba.compile(IMPORTS + "".join(map(source_of, analysed)), device="cpu", sm=_TARGET, checked=True)
    return [_compare(seed, *found, compiled[f"random{seed}"]) for seed, found in analysed.items()]


def _analyse(source):
    kernels, unit = [], Unit.of_text(IMPORTS + source, "random")
    with patch.object(races, "analyse", lambda kernel, **_: kernels.append(kernel) or races.Races()):
        check_unit(unit, [parse_target(_TARGET)])
    return None if unit.report.failed else (kernels[0], races.analyse(kernels[0]))


def _compare(seed, kernel, found, compiled):
    source, cluster = source_of(seed), kernel.cluster[0] if kernel.cluster else 1
    shifts = (None, 0, 1, 40) if "other[" in source or "(other" in source else (None,)
    blocks = kernel.block[:1] if kernel.block else _OPEN_BLOCKS
    launches = [Launch(*each) for each in product(range(LARGEST_N + 1), (cluster, 3 * cluster), blocks, shifts)]
    faults = {launch: _fault(compiled, launch) for launch in launches}
    refused = {launch for launch in launches if found.error or not _passes(found.checks, launch)}
    racing = [launch for launch, fault in faults.items() if fault == "race"]
    apart = [launch for launch in racing if launch.shift is None]
    is_promised = {None: True, 0: not found.assumed_apart}
    wrong = [launch for launch in racing if launch not in refused and is_promised.get(launch.shift)]
    # A witness may choose other data than these launches have.
    sound = [] if "x[t]" in source or "x[i]" in source else [launch for launch in launches if not faults[launch]]
    complaint = None
    if found.verdict == "none" and wrong:
        complaint = f"it is called `none`, but races in {wrong[0]}"
    elif found.error and len(sound) == len(launches):
        complaint = f"no launch has a fault, but {found.error.message}"
    elif not found.error and (alarms := refused.intersection(sound)):
        complaint = f"{min(alarms, key=launches.index)} is refused, but has no fault"
    return Result(seed, found.verdict, bool(apart), not refused.issuperset(apart), complaint)


def _fault(kernel, launch):
    data = np.random.default_rng(0).integers(8, size=_LENGTH, dtype=np.uint32)
    memory = np.zeros(2 * _LENGTH, np.uint32)
    start = _LENGTH if launch.shift is None else launch.shift
    try:
        kernel.launch(data, memory[:_LENGTH], memory[start:][:_LENGTH], launch.n, grid=launch.grid, block=launch.block)
    except tsuba.TsubaError as error:
        return error.code
    return None


def _passes(checks, launch):
    """It spares a second compilation."""
    other = (2 << 20) + 4 * (_LENGTH if launch.shift is None else launch.shift)
    facts = {"argument": [1 << 20, 2 << 20, other, launch.n], "length": [_LENGTH] * 3}
    facts |= {"grid": (launch.grid, 1, 1), "block": (launch.block, 1, 1)}
    sources = (formulas.source_of(check["holds"], lambda kind, index: str(facts[kind][index])) for check in checks)
    return all(eval(source, dict(formulas.NAMES)) for source in sources)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="the first kernel's")
    parser.add_argument("--show", type=int, metavar="SEED", help="print that kernel, and do nothing else")
    options = parser.parse_args()
    if options.show is not None:
        print(IMPORTS + source_of(options.show))
        return 0
    results, seeds = [], range(options.seed, options.seed + options.count)
    for start in range(0, len(seeds), _BATCH):
        for result in fuzz(seeds[start : start + _BATCH]):
            results.append(result)
            if result.complaint or result.is_let_through:
                print(
                    f"{result.seed}: {result.complaint or 'it is `unknown`, and a launch that races passes'}",
                    flush=True,
                )
    for (verdict, does_race), count in sorted(Counter((each.verdict, each.races) for each in results).items()):
        print(f"{verdict}, and {'races' if does_race else 'does not race'}: {count}")
    return int(any(result.complaint for result in results))


if __name__ == "__main__":
    sys.exit(main())
