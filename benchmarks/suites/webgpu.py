"""Tsuba's WGSL against the same algorithms in plain WGSL, and against itself without an adapter's features."""

import math
import re
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import tsuba
from benchmarks.harness import Measurement, Unavailable, benchmark, expect

HERE = Path(__file__).parent
ROUNDS = 15
SOFTWARE_ROUNDS = 41
SECONDS = 0.03


def plain(native: Any, name: str, n: int, arrays: Sequence[Any], grid: Sequence[int]) -> tuple[Callable[[], None], Any]:
    """A launch whose bindings are made once, and its last buffer."""
    module = native.create_shader_module(code=(HERE / f"webgpu_{name}.wgsl").read_text("utf-8"))
    pipeline = native.create_compute_pipeline(layout="auto", compute={"module": module, "entry_point": "main"})
    buffers = [native.create_buffer_with_data(data=n.to_bytes(16, "little"), usage="UNIFORM")]
    buffers += [native.create_buffer_with_data(data=array, usage="STORAGE|COPY_SRC") for array in arrays]
    entries = [{"binding": at, "resource": {"buffer": each}} for at, each in enumerate(buffers)]
    group = native.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

    def launch() -> None:
        encoder = native.create_command_encoder()
        work = encoder.begin_compute_pass()
        work.set_pipeline(pipeline)
        work.set_bind_group(0, group)
        work.dispatch_workgroups(*grid)
        work.end()
        native.queue.submit([encoder.finish()])

    return launch, buffers[-1]


def seconds(gpu: Any, launches: Sequence[Callable[[], None]]) -> list[float]:
    """The median time of each launch's dispatch. They take turns, so that drift touches all alike.

    A dispatch is repeated within its pass until that fills `SECONDS`. The clock starts once it has been recorded, so
    the host's part, which takes longer than a kernel on a fast card, is left out.
    """
    from wgpu.backends.wgpu_native import GPUComputePassEncoder

    # An adapter on the processor does its work in this process, where other programs do not disturb the count.
    clock = time.process_time if is_software(gpu) else time.perf_counter
    dispatch = GPUComputePassEncoder.dispatch_workgroups

    def timed(launch: Callable[[], None], repeats: int) -> float:
        starts = []

        def repeated(*given: Any) -> None:
            for _ in range(repeats):
                dispatch(*given)
            starts.append(clock())

        with mock.patch.object(GPUComputePassEncoder, "dispatch_workgroups", repeated):
            launch()
            gpu.synchronize()
            return (clock() - starts[0]) / repeats

    for launch in launches:
        timed(launch, 1)
    repeats = 1
    while (once := timed(launches[0], repeats)) * repeats < SECONDS / 2:
        repeats = math.ceil(SECONDS / once)
    count = SOFTWARE_ROUNDS if is_software(gpu) else ROUNDS
    rounds = [[timed(launch, repeats) for launch in launches] for _ in range(count)]
    return [statistics.median(samples) for samples in zip(*rounds, strict=True)]


def compare(gpu: Any, kernel: Any, n: int, arrays: Sequence[Any], grid: Sequence[int], want: Any) -> list[float]:
    """The times of Tsuba and its peer."""
    placed = [gpu.upload(array) for array in arrays]
    theirs, result = plain(gpu._native, kernel.name, n, arrays, grid)
    times = seconds(gpu, [lambda: kernel.launch(*placed, n, grid=grid), theirs])
    for got in (tsuba.gather(placed[-1]), np.frombuffer(gpu._native.queue.read_buffer(result), "f4")):
        expect(np.allclose(got.ravel(), want.ravel(), rtol=1e-3), f"a result of {kernel.name} is wrong")
    return times


def is_software(gpu: Any) -> bool:
    return gpu._adapter.info["adapter_type"] == "CPU"


def adapter() -> Any:
    try:
        return tsuba.device("webgpu")
    except tsuba.TsubaError as error:
        raise Unavailable(re.sub(r" To run without.*", "", str(error))) from None


def worst(gpu: Any, found: dict[str, list[float]]) -> Measurement:
    ratios = {name: theirs / ours for name, (ours, theirs) in found.items()}
    times = {f"{name} us": 1e6 * ours for name, (ours, _) in found.items()}
    ours, theirs = found[min(ratios, key=ratios.__getitem__)]
    return Measurement(ours, theirs, {**ratios, **times, "adapter": gpu.name})


@benchmark(peer="plain WGSL", target=0.97)
def webgpu_parity() -> Measurement:
    gpu, random = adapter(), np.random.default_rng(0)
    size, count, blocks = (512, 1 << 23, 64) if is_software(gpu) else (4096, 1 << 27, 1024)
    a, b, x = (random.random(shape, "f4") for shape in ((size, size), (size, size), count))
    matmul = tsuba.compile((HERE / "parity.ts").read_text("utf-8"), device=gpu).matmul
    total = tsuba.compile((HERE / "webgpu.ts").read_text("utf-8"), device=gpu).sum
    sums = x.reshape(-1, blocks, 256).sum(axis=(0, 2), dtype="f8")
    found = {
        "matmul": compare(gpu, matmul, size, [a, b, np.zeros_like(a)], (size // 64, size // 64), a @ b),
        "sum": compare(gpu, total, count, [x, np.zeros(blocks, "f4")], (blocks,), sums),
    }
    return worst(gpu, found)


def with_and_without(gpu: Any, name: str, x: Any, want: Any) -> list[float]:
    """The times of one kernel with the adapter's features and without. It is compiled at its first launch."""
    kernels = [tsuba.compile((HERE / "webgpu.ts").read_text("utf-8"), device=gpu)[name] for _ in range(2)]
    given, results = gpu.upload(x), [gpu.upload(np.zeros_like(want)) for _ in kernels]
    launches = [partial(kernel.launch, given, out) for kernel, out in zip(kernels, results, strict=True)]
    launches[0]()
    with mock.patch.multiple(gpu._features, subgroups=(), f16=()):
        launches[1]()
    times = seconds(gpu, launches)
    ours, theirs = tsuba.gather(results)
    expect(np.allclose(ours, want, rtol=1e-3) and ours.tobytes() == theirs.tobytes(), f"a result of {name} is wrong")
    return times


@benchmark(peer="the same shaders without subgroups and f16", target=1)
def webgpu_features() -> Measurement:
    gpu = adapter()
    x = np.random.default_rng(0).random(1 << (18 if is_software(gpu) else 25), "f4")
    found = {
        "rows": with_and_without(gpu, "rows", x, x.reshape(-1, 1024).sum(axis=1)),
        "halves": with_and_without(gpu, "halves", x, x.astype("f2")),
    }
    return worst(gpu, found)
