"""Kernels that memory bandwidth bounds, beside PyTorch's own."""

from typing import Any

from benchmarks.harness import Measurement, benchmark, expect, require
from benchmarks.suites._timing import compile_file, device_seconds

SIZE = 2**28
RAGGED = 100_003


def blocks(kernel: Any, items: int, per_thread: int) -> int:
    return -(-items // (kernel.variant["block"][0] * per_thread))


@benchmark(peer="PyTorch", target=0.98)
def add() -> Measurement:
    kernel, torch = compile_file("streaming.ts").add, require("torch")
    a, b, out = (torch.randn(SIZE, device="cuda") for _ in range(3))
    for size in (RAGGED, SIZE):
        out.fill_(float("nan"))
        kernel.launch(a, b, out, size, grid=blocks(kernel, size, 4))
        expect(torch.equal(out[:size], a[:size] + b[:size]) and out[size:].isnan().all(), "the sums differ")
    grid = blocks(kernel, SIZE, 4)
    times = device_seconds(
        {"ours": lambda: kernel.launch(a, b, out, SIZE, grid=grid), "peer": lambda: torch.add(a, b, out=out)}
    )
    return Measurement(times["ours"], times["peer"], {"GB/s": 12 * SIZE / times["ours"] / 1e9})


@benchmark(peer="PyTorch", target=0.98, name="sum")
def total() -> Measurement:
    kernel, torch = compile_file("streaming.ts").sum, require("torch")
    x, out = torch.rand(SIZE, device="cuda"), torch.empty((), device="cuda")
    grid = 8 * torch.cuda.get_device_properties().multi_processor_count

    def ours(size: int = SIZE) -> None:
        kernel.launch(x, out.zero_(), size, grid=grid)

    for size in (RAGGED, SIZE):
        ours(size)
        expect(abs(out.item() / x[:size].sum(dtype=torch.float64).item() - 1) < 1e-5, "the sum is wrong")
    times = device_seconds({"ours": ours, "peer": lambda: torch.sum(x, 0, out=out)})
    return Measurement(times["ours"], times["peer"], {"GB/s": 4 * SIZE / times["ours"] / 1e9})
