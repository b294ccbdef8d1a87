"""What the benchmarks over many shapes share: the sizes of real models, timing with cold caches, and the summary."""

from __future__ import annotations

import random
import statistics
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from benchmarks.harness import Measurement, require


class Model(NamedTuple):
    """From the model's public configuration."""

    width: int
    hidden: int
    """The width of its feed-forward layers."""
    heads: int
    key_heads: int
    vocabulary: int
    """Or the classes of an image."""


MODELS = {
    "Llama 3.2 1B": Model(2048, 8192, 32, 8, 128256),
    "Llama 3.1 8B": Model(4096, 14336, 32, 8, 128256),
    "Llama 3.1 70B": Model(8192, 28672, 64, 8, 128256),
    "Qwen2.5 0.5B": Model(896, 4864, 14, 2, 151936),
    "Qwen2.5 7B": Model(3584, 18944, 28, 4, 152064),
    "Mistral Nemo": Model(5120, 14336, 32, 8, 131072),
    "GPT-2": Model(768, 3072, 12, 12, 50257),
    "GPT-2 XL": Model(1600, 6400, 25, 25, 50257),
    "BERT large": Model(1024, 4096, 16, 16, 30522),
    "ViT huge": Model(1280, 5120, 16, 16, 1000),
}

_FLUSHED_BYTES = 256 << 20


@cache
def _flushed() -> Any:
    return require("torch").zeros(_FLUSHED_BYTES // 4, device="cuda")


def _timed(run: Callable[[], object]) -> tuple[Any, Any]:
    """Two events around it. If the device reaches the first before all is queued, it tries with more reads."""
    torch = require("torch")
    for reads in (1, 2, 4, 16, 64, 256):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for _ in range(reads):
            _flushed().sum()
        start.record()
        run()
        end.record()
        if not start.query():
            return start, end
    raise RuntimeError("the work waits for the device, so the host's time would count")


def cold_seconds(work: Mapping[str, Callable[[], object]], rounds: int = 15) -> dict[str, float]:
    """The median time of each, between CUDA events, in a shuffled order.

    A read of far more than the L2 cache holds comes before each. The host queues the work meanwhile, untimed.
    """
    events = {name: list[Any]() for name in work}
    for run in work.values():
        run()
        run()
    for turn in range(rounds):
        for name in random.Random(turn).sample(list(work), len(work)):
            events[name].append(_timed(work[name]))
    require("torch").cuda.synchronize()
    return {
        name: statistics.median(start.elapsed_time(end) for start, end in pairs) / 1e3 for name, pairs in events.items()
    }


def over_shapes(seconds: Mapping[str, tuple[float, float]]) -> Measurement:
    """From Tsuba's and the peer's time for each shape. The times are geometric means, and so their ratio is."""
    ratios = {shape: theirs / ours for shape, (ours, theirs) in seconds.items()}
    worst = min(ratios, key=ratios.__getitem__)
    ours, theirs = (statistics.geometric_mean(side) for side in zip(*seconds.values(), strict=True))
    return Measurement(ours, theirs, {"worst": ratios[worst], "worst shape": worst, "shapes": dict(seconds)})
