"""Host time per launch."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import tsuba
from benchmarks.harness import Measurement, benchmark, expect, require, require_gpu

SIZE, BLOCK = 4096, 256
BATCH, ROUNDS = 500, 60
"""A batch is shorter than the driver's queue, so that the host never waits for the GPU."""

SOURCE = """
import type { const_ptr, const_view, f32, global_ptr, u32, view } from "@tsuba/gpu/types.js";
import { blockDimX, blockIdxX, kernel, overloads, routine, threadIdxX } from "@tsuba/gpu/lang.js";

export const add = kernel(
  { name: "add", block: [256, 1, 1] } as const,
  (a: const_ptr<f32>, b: const_ptr<f32>, out: global_ptr<f32>, n: u32): void => {
    const i = blockIdxX() * blockDimX() + threadIdxX();
    if (i < n) out[i] = a[i] + b[i];
  },
);
"""
ROUTINE = """
const addViews = routine(
  { name: "add_views", results: (a) => ({ out: a.shape }) },
  (a: const_view<f32, 1>, b: const_view<f32, 1>, out: view<f32, 1>) => {
    add.launch({ grid: (a.shape[0] + 255) / 256 }, a.data, b.data, out.data, a.shape[0]);
  },
);
export const sum = overloads([addViews], { f32: addViews });
"""


def host_seconds(launches: Mapping[str, Callable[[], object]], wait: Callable[[], object]) -> dict[str, float]:
    """The median time of one call of each. They take turns, so that drift touches all alike."""
    times: dict[str, list[float]] = {name: [] for name in launches}
    for _ in range(ROUNDS):
        for name, launch in launches.items():
            wait()
            start = time.perf_counter()
            for _ in range(BATCH):
                launch()
            times[name].append((time.perf_counter() - start) / BATCH)
    return {name: statistics.median(samples) for name, samples in times.items()}


def measure_launch(add: Any) -> Measurement:
    torch = require("torch")
    require("triton")
    from benchmarks.suites._triton_add import add as triton_add

    a, b, out = (torch.randn(SIZE, device="cuda") for _ in range(3))
    blocks = SIZE // BLOCK
    triton_launch = triton_add[(blocks,)]
    launches = {
        "Tsuba": lambda: add.launch(a, b, out, SIZE, grid=blocks),
        "Triton": lambda: triton_launch(a, b, out, SIZE, BLOCK),
        "torch.add": lambda: torch.add(a, b, out=out),
    }
    for name, launch in [*launches.items()] * 2:
        out.fill_(float("nan"))
        launch()
        expect(torch.equal(out, a + b), f"the sum from {name} is wrong")
    seconds = host_seconds(launches, torch.cuda.synchronize)
    return Measurement(seconds["Tsuba"], seconds["Triton"], {"torch.add us": seconds["torch.add"] * 1e6})


@benchmark(peer="Triton", target=1.65)
def launch_python() -> Measurement:
    require_gpu()
    major, minor = tsuba.device("cuda").capability or (0, 0)
    return measure_launch(tsuba.compile(SOURCE, sm=10 * major + minor).add)


@benchmark(peer="Triton", target=1.4)
def launch_routine() -> Measurement:
    """The slowest way to call a routine around the same kernel. The target is 10 µs, against Triton's 14."""
    require_gpu()
    torch = require("torch")
    require("triton")
    from benchmarks.suites._triton_add import add as triton_add

    total = tsuba.compile(SOURCE + ROUTINE).sum
    a, b, out = (torch.randn(SIZE, device="cuda") for _ in range(3))
    routine, triton_launch = total.f32, triton_add[(SIZE // BLOCK,)]
    launches = {
        "routine.launch": lambda: routine.launch(a, b, out),
        "overloads.launch": lambda: total.launch(a, b, out),
        "Triton": lambda: triton_launch(a, b, out, SIZE, BLOCK),
    }
    calls = {"routine()": lambda: routine(a, b), "overloads()": lambda: total(a, b), "a + b": lambda: a + b}
    for name, call in [*launches.items(), *calls.items()] * 2:
        out.fill_(float("nan"))
        result = call()
        expect(torch.equal(result if name in calls else out, a + b), f"the sum from {name} is wrong")
    seconds = host_seconds(launches | calls, torch.cuda.synchronize)
    slowest = max(time for name, time in seconds.items() if name not in ("Triton", "a + b"))
    return Measurement(slowest, seconds.pop("Triton"), {f"{name} us": time * 1e6 for name, time in seconds.items()})
