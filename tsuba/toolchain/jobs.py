"""Runs compilers on every core while the front end goes on. `concurrent.futures` is too slow to import."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

_T = TypeVar("_T")

_STACK_BYTES = 256 << 20
"""NVRTC recurses once for each term of an expression. Only what is touched takes memory."""
_MOST_WORKERS = 32


class Job(Generic[_T]):
    _value: _T

    def __init__(self, work: Callable[[], _T]) -> None:
        self._work = work
        self._error: BaseException | None = None
        self._done = threading.Event()

    def run(self) -> None:
        try:
            self._value = self._work()
        except BaseException as error:
            self._error = error
        self._done.set()

    def result(self) -> _T:
        """Waits, and raises what the work raised."""
        self._done.wait()
        if self._error:
            raise self._error
        return self._value


class Jobs:
    """Leaving its block drops the jobs that have not started."""

    def __init__(self) -> None:
        self._waiting: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()
        self._idle = _worker_count()

    def __enter__(self) -> Jobs:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._waiting.clear()

    def submit(self, work: Callable[[], _T]) -> Job[_T]:
        job = Job(work)
        with self._lock:
            self._waiting.append(job.run)
            if not self._idle:
                return job
            self._idle -= 1
        usual = threading.stack_size(_STACK_BYTES)
        try:
            threading.Thread(target=self._drain, name="tsuba-compiler").start()
        except RuntimeError:  # The system allows no more threads.
            self._drain()
        finally:
            threading.stack_size(usual)
        return job

    def _drain(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._idle += 1
                    return
                run = self._waiting.popleft()
            run()


def _worker_count() -> int:
    chosen = os.environ.get("TSUBA_JOBS", "")
    if chosen.isdecimal() and int(chosen):
        return int(chosen)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_WORKERS)
