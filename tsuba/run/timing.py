"""Times Python's calls on a device, by the method of `modules/bench/src/measure.ts`."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import numpy as np

from tsuba.build.model import Request
from tsuba.library import open_library
from tsuba.runtime import Device

_WARM_UP_RUNS, _WARM_UP_SECONDS = 2, 0.05
_LEAST_SAMPLES, _MOST_SAMPLES, _SAMPLE_SECONDS = 5, 200, 0.2
_EVICTED_BYTES = {"cuda": 2**29, "cpu": 2**26}
_WORDS_OF_BLOCK = 4096
"""What one block of `bench_read` reads."""


class Timer:
    def __init__(self, device: Device, request: Request) -> None:
        self._device, self._read = device, open_library("@tsuba/bench", request, device)["bench_read"]
        self._ones = device.upload(np.ones(_EVICTED_BYTES[device.kind] // 4, np.uint32))
        self._sink = device.alloc(1, "f32")

    def median(self, run: Callable[[], object], stream: int) -> float:
        """In seconds. `stream` is the handle of the one that the work is queued on."""
        self._samples(run, stream, _WARM_UP_RUNS, _WARM_UP_SECONDS)
        return statistics.median(self._samples(run, stream, _LEAST_SAMPLES, _SAMPLE_SECONDS))

    def _samples(self, run: Callable[[], object], stream: int, least: int, seconds: float) -> list[float]:
        times: list[float] = []
        end = time.monotonic() + seconds
        while len(times) < least or (len(times) < _MOST_SAMPLES and time.monotonic() < end):
            times.append(self._once(run, stream))
        return times

    def _once(self, run: Callable[[], object], stream: int) -> float:
        # The read empties the caches, and keeps a GPU busy while the work is being queued.
        named = stream if self._device.kind == "cuda" else None
        self._read.launch(self._ones, self._sink, grid=self._ones.size // _WORDS_OF_BLOCK, stream=named)
        start = self._device._event(stream)
        results = run()  # Freeing a buffer waits for the GPU, so that comes after the second event.
        seconds = self._device._event(stream).seconds_since(start)
        del results
        return seconds
