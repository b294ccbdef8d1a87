"""Times the candidates of one choice, and decides which of them are dropped.

A benchmark counts once any candidate has made it launch a kernel that the choice changes. Every candidate must then
pass it. The failure of any other benchmark is held against none.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from functools import partial
from statistics import geometric_mean

from tsuba.check.result import Tunable
from tsuba.run.benchmarks import Row, Trial
from tsuba.run.ranges import Sizes
from tsuba.run.session import unnamed_file
from tsuba.toolchain.cache import Cache

_PATIENCE_SECONDS, _PATIENCE_FACTOR = 60, 50
_FIRST_PATIENCE_SECONDS = 600.0
"""Until a candidate has run, there is no time to go by."""

Run = Callable[[str, Trial], Generator[Row] | str]
"""Gives the rows of a candidate's benchmarks, or why it does not compile."""


class Contest:
    def __init__(self, name: str, choice: Tunable, kernels: Sequence[str], run: Run, cache_key: str | None) -> None:
        """Without `cache_key`, an interrupted contest starts again."""
        self._candidates, self._run = choice.candidates, run
        self._trial = partial(Trial, name, bool(choice.sizes), kernels)
        self._cache, self._cache_key = Cache(), cache_key
        self._counting: dict[str, str] = {}
        """The name of each benchmark that counts, by its id."""
        self._failures: dict[str, Row] = {}
        self._seconds: dict[str, dict[str, float]] = {}
        """For each candidate that passed, those of each benchmark."""
        self._sizes: dict[str, set[Sizes]] = {}
        """Those with which each benchmark reaches the choice."""
        self.dropped: dict[str, str] = {}
        """For each of the others, the reason."""

    @property
    def times(self) -> dict[str, float]:
        """For each candidate that passed, the geometric mean of its benchmarks' seconds."""
        return self._means(self._counting)

    @property
    def times_by_sizes(self) -> dict[Sizes, dict[str, float]]:
        """The same over the benchmarks that reach some sizes. A choice without sizes has one entry, for ()."""
        points = {sizes for reached in self._sizes.values() for sizes in reached}
        return {at: self._means([key for key, reached in self._sizes.items() if at in reached]) for at in points}

    def _means(self, benchmarks: Collection[str]) -> dict[str, float]:
        return {value: geometric_mean(own[key] for key in benchmarks) for value, own in self._seconds.items()}

    @property
    def unrelated_failures(self) -> list[Row]:
        return [row for benchmark, row in self._failures.items() if benchmark not in self._counting]

    def hold(self) -> None:
        """Each candidate's times are put in the cache at once, so that an interrupted contest can go on."""
        while not self._round():
            self.forget()

    def forget(self) -> None:
        self._save({})

    def _save(self, seconds: dict[str, dict[str, float]]) -> None:
        if self._cache_key:
            self._cache.put(self._cache_key, seconds)

    def _round(self) -> bool:
        """The first candidate that passes gives the right results.

        False if a later one shows that it missed a benchmark which counts, so that its results cannot be trusted.
        """
        self._seconds, self.dropped = {}, {}
        saved: dict[str, dict[str, float]] = (self._cache_key and self._cache.get(self._cache_key)) or {}
        known: list[str] | None = None
        patience = _FIRST_PATIENCE_SECONDS
        with unnamed_file(b"") as results:
            for candidate in self._candidates:
                if known and saved.get(candidate, {}).keys() == set(known):
                    self._seconds[candidate] = saved[candidate]
                    continue
                os.lseek(results.fileno(), 0, os.SEEK_SET)
                if known is None:
                    os.truncate(results.fileno(), 0)
                seconds_spent = self._try(candidate, self._trial(results.fileno(), known, patience))
                if known and len(self._counting) > len(known):
                    return False
                if candidate in self._seconds:
                    self._save(saved := saved | {candidate: self._seconds[candidate]})
                    if known is None:
                        known, patience = list(self._counting), _PATIENCE_SECONDS + _PATIENCE_FACTOR * seconds_spent
        return True

    def _try(self, candidate: str, trial: Trial) -> float:
        """Puts the candidate in `times` or `dropped`. Gives the time that it took, apart from failed benchmarks."""
        rows: dict[str, Row] = {}
        seconds_spent, last = 0.0, time.monotonic()
        if isinstance(running := self._run(candidate, trial), str):
            self.dropped[candidate] = running
            return 0.0
        with closing(running):
            for row in running:
                rows[row["id"]] = row
                if row["uses_choice"]:
                    self._counting[row["id"]] = row["name"]
                    self._sizes.setdefault(row["id"], set()).update(map(tuple, row["sizes"] or [()]))
                if "error" in row:
                    self._failures[row["id"]] = row
                else:
                    seconds_spent += time.monotonic() - last
                last = time.monotonic()
                # The rest are run only if one of them may show that an earlier failure was a candidate's fault.
                if "error" in row and row["id"] in self._counting and not self.unrelated_failures:
                    break
        if reason := self._fault(rows):
            self.dropped[candidate] = reason
        else:
            self._seconds[candidate] = {counted: max(rows[counted]["seconds"], 1e-9) for counted in self._counting}
        return seconds_spent

    def _fault(self, rows: dict[str, Row]) -> str | None:
        failed = [row for row in rows.values() if "error" in row]
        missing = [name for benchmark, name in self._counting.items() if benchmark not in rows]
        to_blame = [row for row in failed if row["id"] in self._counting]
        if not to_blame and (missing or not self._counting):
            to_blame = failed  # The candidate may have kept a whole file from loading.
        if to_blame:
            return f"in {to_blame[0]['name']!r}, {' '.join(to_blame[0]['error'].split())}"
        if missing:
            return f"with it, {missing[0]!r} launches none of its kernels"
        return None if self._counting else "no benchmark launches its kernels"
