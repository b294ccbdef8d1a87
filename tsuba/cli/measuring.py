"""`bench` and `tune`. Each gives its exit status."""

from __future__ import annotations

import json

from tsuba.cli.selecting import select
from tsuba.cli.terminal import StatusLine, say, show_report, show_table
from tsuba.diagnostics import Report
from tsuba.diagnostics.internal import Contained
from tsuba.run.benchmarks import Row, bench_files, run_benchmarks
from tsuba.run.contest import Contest
from tsuba.run.session import prepare
from tsuba.run.tuning import Tuner, find_device, outcome_of
from tsuba.workspace.tuning import LOCK_FILE, name_of


def bench(path: str | None, device: str | None, name: str | None, as_json: bool) -> int:
    report, session = Report(), None
    with StatusLine() as progress, Contained(report):
        if selection := select(path, report):
            files = bench_files(selection)
            device, product, target = find_device(selection.workspace, device)
            session = prepare(selection, device, False, True, report, progress)
    if (status := show_report(report)) or session is None:
        return status or 1
    report, rows, interrupted = Report(), [], False
    try:
        with StatusLine(logs=True) as progress, Contained(report):
            for row in run_benchmarks(session, files, name, progress):
                rows.append(row)
    except KeyboardInterrupt:
        interrupted = True
    if as_json:
        print(json.dumps({"schema": 1, "device": product, "target": name_of(target), "benchmarks": rows}))
    elif rows:
        say(f"{product} ({name_of(target)})")
        show_table([["benchmark", "time", "GB/s", "of ceiling", "TFLOP/s", "of ceiling"], *map(_cells, rows)], 1)
    if interrupted:
        raise KeyboardInterrupt
    for row in (row for row in rows if "error" in row):
        report.error("bench-failed", _failure(row), None)
    if not rows and not report.failed:
        message = f"no benchmark's name holds {name!r}" if name else "the *.bench.ts files define no benchmark"
        report.error("no-benchmarks", message, None, 'they are the calls of `bench` of "@tsuba/bench/index.js"')
    return show_report(report)


def tune(path: str | None, device: str | None, name: str | None, force: bool) -> int:
    report = Report()
    with StatusLine(logs=True) as progress, Contained(report):
        if selection := select(path, report):
            device, product, target = find_device(selection.workspace, device)
            tuner = Tuner(selection, device, product, target, progress)
            progress("")
            if tuner.found.report.failed:
                report.extend(tuner.found.report)
            else:
                say(f"{product} ({name_of(target)})")
                _tune_each(tuner, name, force, report, progress)
    return show_report(report)


def _tune_each(tuner: Tuner, text: str | None, force: bool, report: Report, progress: StatusLine) -> None:
    gone = [] if text else tuner.prune()
    for name in gone:
        say(f"{name}: removed from {LOCK_FILE}, as no kernel makes that choice")
    done: set[str] = set()
    for name in tuner.names_with(text or ""):
        done.add(name)
        choice = tuner.found.choices[name]
        if tuner.is_current(name) and not force:
            say(f"{name}: {outcome_of(choice.chosen, choice.ranges)} is up to date")
            continue
        try:
            contest, winner = tuner.tune(name)
        except KeyboardInterrupt:
            progress("")
            say(f"{name}: interrupted. The same command goes on from here.")
            raise
        progress("")
        _show_contest(name, contest, winner)
        for row in contest.unrelated_failures if winner else ():
            report.warn("bench-failed", _failure(row), None, f"it launched no kernel of {name!r}, so it was left out")
        if winner is None:
            help = "the reasons are above: a benchmark must launch the choice's kernels, and give a `result`"
            report.error("tuning", f"every candidate of {name!r} was dropped", choice.at, help)
    if not done and not gone:
        message = f"no choice's name holds {text!r}" if text else "no kernel depends on a call of `tuned`"
        known = ", ".join(map(repr, tuner.found.choices))
        help = f"there is {known}" if known else 'make a kernel from one, as in `makeAdd(tuned("add", [128, 256]))`'
        report.error("tuning", message, None, help)


def _show_contest(name: str, contest: Contest, winner: str | None) -> None:
    say(f"{name}: {winner} is now in {LOCK_FILE}" if winner else f"{name}: no winner")
    if timed := sorted((seconds, value) for value, seconds in contest.times.items()):
        show_table([["candidate", "time"], *([value, _duration(seconds)] for seconds, value in timed)], 1)
    for value, reason in contest.dropped.items():
        say(f"  dropped {value}: {reason}")


def _failure(row: Row) -> str:
    what = f"loading {row['file']}" if row["name"] == row["file"] else f"{row['name']!r} in {row['file']}"
    return f"{what} failed: {row['error']}"


def _cells(row: Row) -> list[str]:
    if "error" in row:
        return [row["name"], "failed", "", "", "", ""]
    cells = [row["name"], _duration(row["seconds"])]
    for rate, unit in ((row["bytes"], 1e9), (row["flops"], 1e12)):
        speed = rate and rate["perSecond"]
        cells.append(_figure(speed / unit) if speed else "")
        cells.append(f"{speed / rate['ceiling']:.0%}" if speed and rate["ceiling"] else "")
    return cells


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1.0) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{_figure(seconds * scale)} {unit}"
