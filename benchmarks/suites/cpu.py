"""The CPU device, plain and checked. Each time is the best of several runs, except the slow simulator's."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.harness import Measurement, benchmark, expect, require

SOURCE = Path(__file__).with_suffix(".ts")
SIZE, TILE = 64, 16

# The simulator is chosen when numba is imported, so it has a process of its own.
_SIMULATED = f"""
import os, time
os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
import numpy as np
from numba import cuda, float32

@cuda.jit
def tiled(a, b, c, n):
    left = cuda.shared.array(({TILE}, {TILE}), float32)
    right = cuda.shared.array(({TILE}, {TILE}), float32)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    row, column = cuda.blockIdx.y * {TILE} + y, cuda.blockIdx.x * {TILE} + x
    total = float32(0)
    for start in range(0, n, {TILE}):
        left[y, x] = a[row, start + x]
        right[y, x] = b[start + y, column]
        cuda.syncthreads()
        for k in range({TILE}):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    c[row, column] = total

a, b, c = np.random.default_rng(0).random((3, {SIZE}, {SIZE}), np.float32)
start = time.perf_counter()
tiled[({SIZE // TILE},) * 2, ({TILE},) * 2](a, b, c, {SIZE})
print(time.perf_counter() - start, np.allclose(c, a @ b, rtol=1e-4))
"""

# The high-water mark is the whole process's, so this has one of its own too.
_MEMORY = """
import re, sys
import numpy as np
import tsuba

source = open(sys.argv[1]).read()
source = source[: source.index("/**")] + source[source.index("export const add") :]
source = source.replace("const_ptr<", "global_ptr<").replace("f32", sys.argv[2])
add = tsuba.compile(source, device="cpu", checked=True).add
x = np.ones(1 << 24, {"f32": "f4", "u8": "u1"}[sys.argv[2]])
add.launch(x, x, x, 0, grid=1)
kib = lambda name: int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
before = kib("VmRSS")
add.launch(x, x, x, x.size, grid=x.size // 256)
print((kib("VmHWM") - before) * 1024 / x.nbytes + 1, x.min() == x.max() == 2)
"""


def _figure(program: str, *arguments: object) -> float:
    command = [sys.executable, "-c", program, *map(str, arguments)]
    figure, is_right = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    expect(is_right == "True", "a result is wrong")
    return float(figure)


@cache
def _simulator_seconds() -> float:
    require("numba")
    return _figure(_SIMULATED)


def _kernels(*, checked: bool) -> Any:
    return require("tsuba").compile(SOURCE.read_text("utf-8"), device="cpu", checked=checked)


def _best(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _tiled_seconds(*, checked: bool) -> float:
    np, tiled = require("numpy"), _kernels(checked=checked).tiled
    a, b, c = np.random.default_rng(0).random((3, SIZE, SIZE), np.float32)
    seconds = _best(lambda: tiled.launch(a, b, c, SIZE, grid=(SIZE // TILE,) * 2), 1000)
    expect(np.allclose(c, a @ b, rtol=1e-4), "the products differ")
    return seconds


@benchmark(peer="numba's CUDA simulator", target=2000)
def cpu_tiled() -> Measurement:
    return Measurement(_tiled_seconds(checked=False), _simulator_seconds())


@benchmark(peer="numpy.add", target=1)
def cpu_add() -> Measurement:
    np, add, n = require("numpy"), _kernels(checked=False).add, 1 << 24
    a, b, ours, theirs = np.random.default_rng(0).random((4, n), np.float32)
    works = lambda: add.launch(a, b, ours, n, grid=n // 256), lambda: np.add(a, b, out=theirs)
    seconds, peer_seconds = np.min([[_best(work, 2) for work in works] for _ in range(30)], axis=0).tolist()
    expect(np.array_equal(ours, theirs), "the sums differ")
    return Measurement(seconds, peer_seconds, {"GB/s": 12 * n / seconds / 1e9})


@benchmark(peer="numba's CUDA simulator", target=1000)
def cpu_checked() -> Measurement:
    memory = {f"memory over {element} buffers": _figure(_MEMORY, SOURCE, element) for element in ("f32", "u8")}
    return Measurement(_tiled_seconds(checked=True), _simulator_seconds(), memory)


_LOCKED = """
import type { global_ptr, u32 } from "@tsuba/gpu/types.js";
import { addr, atomicCAS, atomicStore, kernel, threadIdxX } from "@tsuba/gpu/lang.js";

export const count = kernel({ name: "count", block: [32, 1, 1] } as const, (state: global_ptr<u32>): void => {
  if (threadIdxX() !== 0) return;
  while (atomicCAS(addr(state, 0), 0, 1, { order: "acquire" }) !== 0) {}
  state[1] += 1;
  atomicStore(addr(state, 0), 0);
});
"""


@benchmark(peer="16 checked runs on a sixteenth of the grid", target=0.5)
def cpu_checked_growth() -> Measurement:
    """Every block takes one lock, which is the worst case for happens-before clocks."""
    np, count = require("numpy"), require("tsuba").compile(_LOCKED, device="cpu", checked=True).count

    def run(blocks: int) -> None:
        state = np.zeros(2, np.uint32)
        count.launch(state, grid=blocks)
        expect(state[1] == blocks, "the count is wrong")

    return Measurement(_best(lambda: run(1 << 18), 3), 16 * _best(lambda: run(1 << 14), 3))
