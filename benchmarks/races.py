"""Counts what the prover of races makes of ordinary kernels, and of forms of them that are broken by machine.

    python -m benchmarks.races [--misses] [--sound] [--keep FILE] [KERNEL ...]
    python -m benchmarks.races --library [PART_OF_NAME]

The checked CPU device says which forms truly race. A form that fails in any other way is left out.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

from benchmarks.harness import expect
from benchmarks.races_library import library_forms
from tests.races.breaking import Form, forms_of
from tests.races.corpus import CASES, Case
from tests.races.judging import RACING, Outcome, check, judge, try_out
from tsuba.toolchain.cache import digest

ROW = "{:<58} {:>20} {:>7}  {}"


class Judge:
    """Remembers its findings in a file, if it has one. They take most of the time, and do not depend on the prover."""

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._found = json.loads(file.read_text("utf-8")) if file and file.exists() else {}

    def errors_in(self, cases: list[Case]) -> list[str | None]:
        keys = [digest(case.source, repr(case.launches)) for case in cases]
        if new := {key: case for key, case in zip(keys, cases, strict=True) if key not in self._found}:
            self._found |= zip(new, judge(list(new.values())), strict=True)
            if self._file:
                self._file.write_text(json.dumps(self._found), encoding="utf-8")
        return [self._found[key] for key in keys]


@dataclass
class Tally:
    sound: list[tuple[Case, Outcome]] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    racing: list[tuple[Form, Outcome]] = field(default_factory=list)
    harmless: list[tuple[Form, Outcome]] = field(default_factory=list)
    """Changed launches of an intact kernel, in which the judge sees no fault."""

    def add(self, case: Case, forms: list[Form], judge: Judge) -> None:
        with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, TSUBA_CACHE_DIR=empty):
            self.seconds[case.name] = check(case).seconds
        fault, *faults = judge.errors_in([case, *(form.case for form in forms)])
        expect(fault is None, f"a checked run of {case.name} fails with {fault}")
        racing = [form for form, fault in zip(forms, faults, strict=True) if fault in RACING]
        harmless = [form for form, fault in zip(forms, faults, strict=True) if form.in_launch and not fault]
        outcome, *outcomes = try_out([case, *(form.case for form in racing + harmless)])
        self.sound.append((case, outcome))
        self.racing += zip(racing, outcomes[: len(racing)], strict=True)
        self.harmless += zip(harmless, outcomes[len(racing) :], strict=True)


def show_share(title: str, part: int, whole: int, target: float | None = None) -> None:
    if whole:
        verdict = "" if target is None else "met" if part >= target * whole else "MISSED"
        print(ROW.format(title, f"{part} of {whole}, {part / whole:.1%}", f"{target:.0%}" if target else "", verdict))


def show_limit(title: str, value: float, most: float, unit: str = "") -> None:
    print(ROW.format(title, f"{value:.3g}{unit}", f"{most}{unit}", "met" if value <= most else "MISSED"))


def report(tally: Tally, misses: bool) -> bool:
    """Prints the table, and tells whether the prover was never wrong."""
    provable = [(case, outcome) for case, outcome in tally.sound if not case.indexes_by_data]
    unproved = [(case, outcome) for case, outcome in provable if outcome.verdict != "none"]
    racing = [(form, outcome) for form, outcome in tally.racing if outcome.error in (*RACING, None)]
    let_through = [(form, outcome) for form, outcome in racing if not outcome.error]
    called_none = [(form, outcome) for form, outcome in let_through if outcome.verdict == "none"]
    refused = [(case, outcome) for case, outcome in tally.sound + tally.harmless if outcome.error]
    slowest = max(tally.seconds, key=tally.seconds.__getitem__)

    print(ROW.format("", "Measured", "Target", ""))
    show_share(
        "Sound kernels proved `none`, but for those indexed by data", len(provable) - len(unproved), len(provable), 0.95
    )
    show_share("Racing forms refused, at build or at launch", len(racing) - len(let_through), len(racing), 0.95)
    missed = Counter(form.kind for form, _ in let_through)
    for kind, count in Counter(form.kind for form, _ in racing).items():
        show_share(f"  {kind}", count - missed[kind], count)
    show_limit("Racing forms called `none` and launched", len(called_none), 0)
    show_limit(f"Refusals of {len(tally.sound)} sound kernels and {len(tally.harmless)} more launches", len(refused), 0)
    show_limit("Time added to a first check, median", statistics.median(tally.seconds.values()), 0.2, " s")
    show_limit(f"Time added to a first check, worst ({slowest})", tally.seconds[slowest], 5, " s")

    lists = {
        "Racing, but called `none` and launched": called_none,
        "Sound, but refused": refused,
        "Sound, but not proved": unproved,
        "Racing, but `unknown` and launched": [pair for pair in let_through if pair not in called_none],
        "Racing, but left out as another error comes first": [pair for pair in tally.racing if pair not in racing],
    }
    for title, listed in lists.items():
        if misses and listed:
            print(f"\n{title}:")
            for subject, outcome in listed:
                print(f"  {subject.name}  [{', '.join(filter(None, (outcome.verdict, outcome.error)))}]")
    return not called_none and not refused


def report_library(part_of_name: str) -> None:
    forms = []
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, TSUBA_CACHE_DIR=empty):
        for form in library_forms(part_of_name):
            print(f"  {form.kernel} on {form.target}: {form.verdict}, in {form.seconds:.1f} s", flush=True)
            forms.append(form)
    proved = sum(form.verdict == "none" for form in forms)
    show_share("Forms of the library's kernels proved `none`", proved, len(forms), 1)


def main() -> int:
    """Gives 1 if the prover was wrong. A missed share or time is shown, and is no failure."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="KERNEL", help="kernels of tests/races/corpus; all by default")
    parser.add_argument("--misses", action="store_true", help="name each kernel and form that misses a target")
    parser.add_argument("--sound", action="store_true", help="leave the broken forms out")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="keep the judge's findings here for the next run")
    parser.add_argument("--show", metavar="FORM", help="print the source and launches of a miss, and do nothing else")
    parser.add_argument("--library", nargs="?", const="", metavar="PART_OF_NAME", help="prove only the library")
    options = parser.parse_args()
    if options.library is not None:
        report_library(options.library)
        return 0
    if options.show:
        named = {case.name: case for case in CASES} | {
            form.name: form.case for case in CASES for form in forms_of(case)
        }
        if options.show not in named:
            parser.error(f"no kernel or form is named {options.show}")
        print(named[options.show].source, *(f"// {launch}" for launch in named[options.show].launches), sep="\n")
        return 0
    if unknown := set(options.names) - {case.name for case in CASES}:
        parser.error(f"no kernel is named {', '.join(sorted(unknown))}")
    tally, judge = Tally(), Judge(options.keep)
    for case in CASES:
        if case.name in options.names or not options.names:
            tally.add(case, [] if options.sound else forms_of(case), judge)
    is_right = report(tally, options.misses)
    if not (options.names or options.sound):
        report_library("")
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
