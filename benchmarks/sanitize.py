"""Launches the parity and streaming kernels on small inputs: `compute-sanitizer python -m benchmarks.sanitize`."""

import torch

from benchmarks.suites import parity, streaming
from benchmarks.suites._timing import compile_file

kernels = compile_file("parity.ts")
for work in parity.workloads(scale=32):
    parity.launcher(work, kernels[work.name])()

kernels, size = compile_file("streaming.ts"), streaming.RAGGED
a, b, out = (torch.randn(size, device="cuda") for _ in range(3))
kernels.add.launch(a, b, out, size, grid=streaming.blocks(kernels.add, size, 4))
kernels.sum.launch(a, torch.zeros(1, device="cuda"), size, grid=4)
torch.cuda.synchronize()
