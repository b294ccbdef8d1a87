"""`tsuba.tune`: tuning whose benchmarks are Python functions, run in this process."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tsuba.build.model import Request, silent
from tsuba.build.passes import compile_units
from tsuba.build.publishing.folder import write_bare
from tsuba.build.unit import Unit
from tsuba.diagnostics import Report, TsubaError
from tsuba.diagnostics.internal import Contained
from tsuba.diagnostics.render import to_exception
from tsuba.run.benchmarks import Row, Trial
from tsuba.run.cards import cards_present
from tsuba.run.snapshots import Snapshot, arrays_in, difference
from tsuba.run.timing import Timer
from tsuba.run.tuning import Tuner, find_device
from tsuba.runtime import Device, Kernels, open_kernels
from tsuba.runtime.python import registry
from tsuba.runtime.python.region import Region
from tsuba.runtime.python.watching import Observed
from tsuba.workspace import Selection, open_workspace

Case = Callable[[Kernels], Any]


def tune(
    path: str | os.PathLike[str],
    cases: Mapping[str, Case] | Iterable[Case],
    *,
    device: str | Device | None = None,
    filter: str = "",
    force: bool = False,
    rtol: float = 0.0,
    atol: float = 0.0,
) -> dict[str, dict[str, float]]:
    """Times the candidates of a package's choices, and writes the winners to the lock file. It needs no Node.

    Each case takes the package's kernels, makes some calls, and returns the arrays that hold their results. For each
    choice that was tuned, this gives the seconds of each candidate that passed, by the candidate's JSON.
    """
    named, report = _named(cases), Report()
    if not isinstance(path, str | os.PathLike):
        raise TsubaError("type-mismatch", f"`path` takes the path of a package, and got {type(path).__name__}.")
    if not all(isinstance(bound, int | float) and bound >= 0 for bound in (rtol, atol)):
        raise TsubaError("out-of-range", "`rtol` and `atol` take numbers from 0 up.")
    found: dict[str, dict[str, float]] = {}
    with Contained(report):
        if selection := open_workspace(Path(os.path.abspath(path)), report):
            if len(selection.packages) > 1:
                raise TsubaError("config", f"{os.fspath(path)} has several packages. Give the path of one.")
            place, product, target = find_device(selection.workspace, None if device is None else str(device))
            runner = _Cases(named, registry.device(place), (rtol, atol))
            tuner = Tuner(selection, place, product, target, silent, runner.rows)
            if tuner.found.report.failed:
                report.extend(tuner.found.report)
            else:
                found = _tune_each(tuner, filter, force, report)
    if report.failed:
        raise to_exception(report)
    return found


def _named(cases: Mapping[str, Case] | Iterable[Case]) -> dict[str, Case]:
    given = enumerate(cases, 1) if isinstance(cases, Iterable) else ()
    named: dict[str, Any] = (
        dict(cases) if isinstance(cases, Mapping) else {f"case {number}": case for number, case in given}
    )
    if not named or not all(map(callable, named.values())):
        raise TsubaError("type-mismatch", "`cases` takes a list or a dict of functions, each of the package's kernels.")
    return {str(name): case for name, case in named.items()}


def _tune_each(tuner: Tuner, text: str, force: bool, report: Report) -> dict[str, dict[str, float]]:
    found, names = {}, []
    for name in tuner.names_with(text):
        names.append(name)
        if tuner.is_current(name) and not force:
            continue
        at, (contest, winner) = tuner.found.choices[name].at, tuner.tune(name)
        found[name] = contest.times
        notes = [f"{value} was dropped: {reason}" for value, reason in contest.dropped.items()]
        if winner is None:
            help = "a case must launch the choice's kernels and return its results; `filter` leaves other choices out"
            report.error("tuning", "\n  ".join([f"every candidate of {name!r} was dropped:", *notes]), at, help)
            continue
        notes += [f"{row['name']!r} was left out: {row['error']}" for row in contest.unrelated_failures]
        for note in notes:
            warnings.warn(f"In tuning {name!r}, {note}", stacklevel=3)
    if not names:
        message = f"no choice's name holds {text!r}" if text else "no kernel depends on a call of `tuned`"
        report.error("tuning", message, None)
    return found


class _Cases:
    def __init__(self, cases: dict[str, Case], device: Device, tolerance: tuple[float, float]) -> None:
        self._cases, self._device, self._tolerance = cases, device, tolerance
        self._timer: Timer | None = None
        self._expected: dict[str, dict[str, Any]] = {}

    def rows(self, selection: Selection, trial: Trial, report: Report) -> Generator[Row] | None:
        workspace, (package,) = selection
        request = Request.of(workspace, self._device.kind)
        request = replace(request, cards=cards_present()) if request.device == "cuda" else request
        if not (outputs := compile_units([Unit.of_package(workspace, package, tests=False)], request, report)):
            return None
        with tempfile.TemporaryDirectory(prefix="tsuba-") as folder:
            write_bare(outputs[0], Path(folder))
            observed, timed = (open_kernels(folder, device=self._device) for _ in range(2))
        self._timer = self._timer or Timer(self._device, request)
        candidate = dict(workspace.trial)[trial.choice]
        rows = (self._row(name, observed, timed, trial, candidate) for name in self._cases)
        return (row for row in rows if row["uses_choice"] or "error" in row)

    def _row(self, name: str, observed: Kernels, timed: Kernels, trial: Trial, candidate: str) -> Row:
        row: Row = {"id": name, "name": name, "file": "", "uses_choice": False, "sizes": []}
        before: list[Snapshot] = []

        def note(call: Observed) -> None:
            before.extend(map(Snapshot, call.written))
            row["sizes"] += [sizes for choice, sizes in call.choices if choice == trial.choice]
            row["uses_choice"] |= bool(row["sizes"] if trial.is_by_sizes else set(call.kernels) & set(trial.kernels))
            if call.device is not self._device or row.setdefault("stream", call.stream) != call.stream:
                raise TsubaError("tuning", f"its launches must all be on one stream of {self._device}")

        try:
            results = arrays_in(_observing(observed, self._cases[name], note))
            self._device.synchronize()
            if row["uses_choice"]:
                self._compare(name, results, trial)
                row["seconds"] = self._time(self._cases[name], observed, timed, row["stream"])
        except Exception as error:
            row["error"] = str(error) if isinstance(error, TsubaError) else f"{type(error).__name__}: {error}"
            self._require_usable(f"The candidate {candidate} of {trial.choice!r}")
        finally:
            with suppress(TsubaError):  # Only an unusable device refuses.
                for snapshot in reversed(before):
                    snapshot.restore()
        return row

    def _compare(self, name: str, results: dict[str, Any], trial: Trial) -> None:
        if not results:
            raise TsubaError("tuning", "it returns no array by which to tell a wrong candidate")
        if trial.known is None:
            self._expected[name] = results
        elif name in trial.known and (found := difference(results, self._expected[name], *self._tolerance)):
            raise TsubaError("tuning", f"it gives another result: {found}")

    def _time(self, case: Case, observed: Kernels, timed: Kernels, stream: int) -> float:
        assert self._timer is not None
        seconds, written = self._timer.median(lambda: case(timed), stream), list[Region]()
        # An allocator hands the same memory to the next candidate, which must not find the right answer there.
        _observing(observed, case, lambda call: written.extend(call.written))
        for region in written:
            Snapshot(region).spoil()
        return seconds

    def _require_usable(self, culprit: str) -> None:
        with suppress(TsubaError):  # A fault that did not trap is raised once.
            self._device.synchronize()
        try:
            self._device.synchronize()
        except TsubaError as error:
            way = "Mend it or take it out, and tune in a new process."
            raise TsubaError(error.code, f"{culprit} has left {self._device} unusable. {way} {error}") from None


def _observing(kernels: Kernels, case: Case, observer: Callable[[Observed], None]) -> Any:
    for name in kernels:
        kernels[name]._observer = observer
    return case(kernels)
