"""Finds the choices that need tuning, and keeps the lock file."""

from __future__ import annotations

import json
from collections import ChainMap
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial

from tsuba.build.model import Progress, Request, silent
from tsuba.build.publishing.lock import locked
from tsuba.check.tuning import candidates_digest, misfit
from tsuba.diagnostics import CompileError, Report
from tsuba.run.benchmarks import Row, Trial, bench_files, run_benchmarks
from tsuba.run.contest import Contest
from tsuba.run.ranges import NOISE, divide
from tsuba.run.session import prepare
from tsuba.run.survey import Survey, survey, with_trial
from tsuba.runtime import device as open_device
from tsuba.target import Target, best_target, card_of
from tsuba.toolchain.cache import Cache
from tsuba.workspace import Inputs, Selection, Workspace
from tsuba.workspace.tuning import LOCK_FILE, Entry, Range, name_of, read_recorded, require_rewritable, write_lock

Runner = Callable[[Selection, Trial, Report], Generator[Row] | None]
"""Builds a selection and gives the rows of its benchmarks. With None, the report says why it does not build."""


class Tuner:
    """`device` is a name such as `cuda:1`, and `product` one such as `NVIDIA H100`. Methods raise `CompileError`."""

    def __init__(
        self,
        selection: Selection,
        device: str,
        product: str,
        target: Target,
        progress: Progress,
        runner: Runner | None = None,
    ) -> None:
        """Without `runner`, the benchmarks are the `*.bench.ts` files."""
        self._selection, self._product, self._target, self._progress = selection, product, target, progress
        self._runner = runner or partial(_run_on_node, bench_files(selection), device)
        self._can_resume = runner is None
        require_rewritable(selection.workspace)
        self._repair: dict[str, str] = {}
        progress("Finding the choices")
        self.found = self._survey({})
        if self.found.report.failed:
            self._repair, self.found = next(self._repairs(), ({}, self.found))

    def _survey(self, trial: dict[str, str]) -> Survey:
        return survey(with_trial(self._selection, self._repair | trial), self._target)

    def _repairs(self) -> Iterator[tuple[dict[str, str], Survey]]:
        """Other candidates with which the program compiles, for when the one in use is what fails."""
        for name, choice in self.found.choices.items():
            for value in (other for other in choice.candidates if other != choice.chosen):
                if not (found := self._survey({name: value})).report.failed:
                    yield {name: value}, found

    def names_with(self, text: str) -> Iterator[str]:
        """Those of the choices. A winner may bring in choices that the earlier candidate did not reach."""
        done: set[str] = set()
        while left := [name for name in self.found.choices if text.lower() in name.lower() and name not in done]:
            done.add(left[0])
            yield left[0]

    def is_current(self, name: str) -> bool:
        entry = read_recorded(self._selection.workspace, Inputs()).get((name, name_of(self._target)))
        choice = self.found.choices.get(name)
        return bool(entry and choice and name not in self._repair and not misfit(choice, self.found.kernels))

    def tune(self, name: str) -> tuple[Contest, str | None]:
        """Times the candidates of a choice, and writes any outcome to the lock file. Gives that in words too."""
        choice, surveys = self.found.choices[name], {}
        for number, value in enumerate(choice.candidates, 1):
            self._progress(f"Checking {name} [{number}/{len(choice.candidates)}] {value}")
            surveys[value] = self._survey({name: value})
        versions = [found.digests() for found in surveys.values() if not found.report.failed]
        every = {kernel for digests in versions for kernel in digests}
        # Where no kernel differs between candidates, the choice may still change how any of them is launched.
        affected = {kernel for kernel in every if len({digests.get(kernel) for digests in versions}) > 1} or every
        if choice.sizes:
            launched = {kernel for found in surveys.values() for kernel in found.choices.get(name, choice).launched}
            affected = {kernel for kernel in every if kernel.partition("/")[2] in launched}
        others = {other: (made.chosen, made.ranges) for other, made in self.found.choices.items() if other != name}
        sources = sorted((file, text) for file, text in self.found.sources.items() if file != LOCK_FILE)
        key = Cache.key("tuning", ascii((name, self._product, self._target, others, sources)))

        def run(value: str, trial: Trial) -> Generator[Row] | str:
            self._progress(f"Timing {name} [{choice.candidates.index(value) + 1}/{len(surveys)}] {value}")
            return _refusal(surveys[value].report) if surveys[value].report.failed else self._run(name, value, trial)

        kernels = sorted({kernel.partition("/")[2] for kernel in affected})
        contest, outcome = Contest(name, choice, kernels, run, key if self._can_resume else None), None
        contest.hold()
        if contest.times:
            # The candidate in use gets a head start, so that tuning again seldom changes the file.
            ranges, winner = divide(
                {
                    sizes: {value: times[value] / (NOISE if value == choice.at_sizes(sizes) else 1) for value in times}
                    for sizes, times in contest.times_by_sizes.items()
                }
            )
            used = [surveys[value].digests() for value in (winner, *(part.value for part in ranges))]
            self._record(name, winner, ranges, dict(ChainMap(*used)), affected)
            outcome = outcome_of(winner, ranges)
        contest.forget()
        return contest, outcome

    def _run(self, name: str, value: str, trial: Trial) -> Generator[Row] | str:
        """The rows of a candidate's benchmarks, or why it does not compile."""
        report = Report()
        if rows := self._runner(with_trial(self._selection, self._repair | {name: value}), trial, report):
            return rows
        for error in report:
            # These are the machine's faults, for which no candidate should lose.
            if error.code in ("toolchain", "output") and error.severity == "error":
                raise CompileError(error.code, error.message, error.position, error.help)
        return _refusal(report)

    def _record(
        self, name: str, winner: str, ranges: tuple[Range, ...], digests: dict[str, str], affected: set[str]
    ) -> None:
        workspace, target = self._selection.workspace, name_of(self._target)
        with locked(workspace.root / LOCK_FILE):
            lock = read_recorded(workspace, Inputs())
            # The winner changes kernels that other choices share. Their entries must not count as stale for that.
            for other in filter(self.is_current, self.found.choices):
                kernels = lock[other, target].kernels
                kernels.update({kernel: digests[kernel] for kernel in kernels if kernel in digests})
            kernels = {kernel: digests[kernel] for kernel in affected if kernel in digests}
            candidates = candidates_digest(self.found.choices[name])
            lock[name, target] = Entry(winner, self._product, candidates, kernels, ranges)
            write_lock(workspace, lock)
        self._repair.pop(name, None)
        self.found = self._survey({})

    def prune(self) -> list[str]:
        """Removes this target's entries for the choices that are gone, if every package was selected."""
        workspace, target = self._selection.workspace, name_of(self._target)
        if len(self._selection.packages) < len(workspace.packages) or self.found.report.failed:
            return []
        with locked(workspace.root / LOCK_FILE):
            lock = read_recorded(workspace, Inputs())
            gone = [key for key in lock if key[1] == target and key[0] not in self.found.choices]
            if gone:
                write_lock(workspace, {key: entry for key, entry in lock.items() if key not in gone})
        return [name for name, _ in gone]


def outcome_of(winner: str, ranges: Sequence[Range]) -> str:
    parts = [f"{part.value} up to {json.dumps(part.up_to).replace('null', 'any')}" for part in ranges]
    return ", then ".join([*parts, winner])


def _run_on_node(
    files: dict[str, str], device: str, selection: Selection, trial: Trial, report: Report
) -> Generator[Row] | None:
    session = prepare(selection, device, False, True, report, silent)
    return session and run_benchmarks(session, files, None, silent, trial)


def find_device(workspace: Workspace, given: str | None) -> tuple[str, str, Target]:
    """The device's name, its product's name, and the target whose kernels it runs."""
    name = given or workspace.backend
    request = Request.of(workspace, name)
    if request.device == "webgpu":
        help = "give `--device cuda` or `--device cpu`"
        raise CompileError("no-device", "benchmarks do not run on the device `webgpu`", help=help)
    found, targets = open_device(name), request.targets()
    if found.capability is None:
        return name, found.name, targets[0]
    card = card_of(found.capability)
    if (target := best_target(targets, card)) is None:
        message = f"{found.name} is sm_{card}, and runs none of the workspace's targets"
        raise CompileError("capability", message, workspace.gpu_span, f'add {card} to `sm`, or set it to "all"')
    return name, found.name, target


def _refusal(report: Report) -> str:
    error = next(found for found in report if found.severity == "error")
    return f"it does not compile: error[{error.code}]: {error.message}"
