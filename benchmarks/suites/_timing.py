"""Device time of work on the GPU."""

import statistics
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from benchmarks.harness import require, require_gpu


def compile_file(name: str) -> Any:
    """The kernels of a TypeScript file beside the suites, for the card at hand."""
    import tsuba

    require_gpu()
    return tsuba.compile((Path(__file__).parent / name).read_text("utf-8"))


def device_seconds(work: Mapping[str, Callable[[], object]], rounds: int = 60) -> dict[str, float]:
    """The median time of each, between CUDA events. They take turns, so that drift touches all alike."""
    torch = require("torch")
    events: dict[str, list[Any]] = {name: [] for name in work}
    for _ in range(rounds + 5):
        for name, run in work.items():
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            run()
            end.record()
            events[name].append((start, end))
    torch.cuda.synchronize()
    return {
        name: statistics.median(start.elapsed_time(end) for start, end in pairs[5:]) / 1e3
        for name, pairs in events.items()
    }
