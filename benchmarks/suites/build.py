"""How long the commands take, as whole processes."""

from __future__ import annotations

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Measurement, Unavailable, benchmark, expect

ROUNDS = 15
MOST_MEGABYTES = 300
ADD_IN_TYPESCRIPT = Path(__file__).parents[2] / "workspace-template/packages/hello/src/kernels/add.ts"
ADD_IN_CUDA = """
extern "C" __global__ void __launch_bounds__(256) add(
    const float* __restrict__ a, const float* __restrict__ b, float* out, unsigned n) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a[i] + b[i];
}
"""

HEADER = """\
import type { const_ptr, f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { blockIdxX, kernel, sharedArray, syncthreads, threadIdxX } from "@tsuba/gpu/lang.js";
import { blend } from "common";
"""
KERNEL = """
function weigh_NUMBER(value: f32, round: u32): f32 {
  if (round % 2 === 0) return value * 0.NUMBER1;
  return Math.max(value, -NUMBER.5);
}

export const smooth_NUMBER = kernel(
  { name: "smooth_NUMBER", block: [128, 1, 1] } as const,
  (x: const_ptr<f32>, out: global_ptr<f32>, n: u32, rounds: u32): void => {
    const tile = sharedArray<f32>(128);
    const thread = threadIdxX();
    const i = blockIdxX() * 128 + thread;
    let value: f32 = i < n ? x[i] : 0;
    for (let round = 0; round < rounds; round++) {
      tile[thread] = weigh_NUMBER(value, round);
      syncthreads();
      const left = tile[(thread + 127) % 128];
      const right = tile[(thread + 1) % 128];
      value = blend(value, (left + right) / 2, 0.25);
      syncthreads();
    }
    if (i < n) out[i] = value;
  },
);
"""
COMMON = """\
import type { f32 } from "@tsuba/gpu/types.js";
export const blend = (a: f32, b: f32, by: f32): f32 => a + (b - a) * by;
"""
KERNELS_A_FILE, FILES_A_PACKAGE = 8, 10


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def run(root: Path, *command: str) -> Run:
    env = {**os.environ, "TSUBA_CACHE_DIR": str(root / "cache"), "PYTHONPYCACHEPREFIX": str(root / "bytecode")}
    # Python is timed with its bytecode written, as pip installs it. A checkout or a read-only image may have none.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=root, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    with process.stdout:
        output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    expect(process.returncode == 0, output)
    return Run(seconds, usage.ru_maxrss * 1024 / 1e6, output)


def tsuba(root: Path, command: str) -> Run:
    return run(root, sys.executable, "-m", "tsuba", command)


@contextmanager
def workspace(packages: dict[str, dict[str, str]], sm: int | str = 80) -> Iterator[Path]:
    gpu = {"cuda": {"sm": sm, "nvrtc": metadata.version("nvidia-cuda-nvrtc")}}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "tsuba.workspace.json").write_text(json.dumps({"schema": 1, "gpu": gpu}))
        for name, files in packages.items():
            (root / f"packages/{name}/src").mkdir(parents=True)
            (root / f"packages/{name}/tsuba.json").write_text(json.dumps({"schema": 1, "name": name}))
            for file, text in files.items():
                (root / f"packages/{name}/src/{file}").write_text(text)
        yield root


def against_nvcc(cold: bool) -> Measurement:
    """Medians of runs that take turns, after one of each that warms the system's file cache."""
    nvcc = shutil.which("nvcc")
    if nvcc is None:
        raise Unavailable("needs nvcc on the PATH")
    ours, theirs = [], []
    with workspace({"app": {"main.ts": ADD_IN_TYPESCRIPT.read_text("utf-8")}}) as root:
        generated = root / "packages/app/generated"
        (root / "add.cu").write_text(ADD_IN_CUDA)
        for number in range(ROUNDS + 1):
            for folder in (root / "cache", generated) if cold else ():
                shutil.rmtree(folder, ignore_errors=True)
            done = tsuba(root, "build")
            expect(done.output.startswith("Built") == (cold or number == 0), done.output)
            ours.append(done.seconds)
            theirs.append(run(root, nvcc, "-cubin", "-arch=sm_80", "-o", "add.cubin", "add.cu").seconds)
        for cubin in (generated / "sm_80/add.cubin", root / "add.cubin"):
            expect(cubin.read_bytes().startswith(b"\x7fELF"), f"{cubin} is no CUBIN")
        expect("add.rn.f32" in (generated / "sm_80/add.ptx").read_text(), "the kernel does not add")
    return Measurement(statistics.median(ours[1:]), statistics.median(theirs[1:]))


@benchmark(peer="nvcc -cubin", target=1)
def build_cold() -> Measurement:
    return against_nvcc(cold=True)


@benchmark(peer="nvcc -cubin", target=2)
def build_unchanged() -> Measurement:
    return against_nvcc(cold=False)


def check_lines(lines: int) -> Run:
    """The quickest of three checks of a workspace that is nearly all kernels."""
    kernels = lines // KERNEL.count("\n")
    packages = {"common": {"main.ts": COMMON}}
    for number in range(kernels):
        file = number // KERNELS_A_FILE
        files, name = packages.setdefault(f"part{file // FILES_A_PACKAGE}", {}), f"file{file}.ts"
        files[name] = files.get(name, HEADER) + KERNEL.replace("NUMBER", str(number))
    with workspace(packages) as root:
        done = min(tsuba(root, "check") for _ in range(3))
    expect(done.output.startswith(f"Checked {kernels:,} kernels"), done.output)
    return done


@benchmark(peer="12 checks of 2,000 lines", target=1)
def check_scaling() -> Measurement:
    small, large = check_lines(2_000), check_lines(20_000)
    expect(large.megabytes <= MOST_MEGABYTES, f"20,000 lines took {large.megabytes:.0f} MB")
    details = {"growth": large.seconds / small.seconds, "megabytes": large.megabytes}
    return Measurement(large.seconds, 12 * small.seconds, details)
