"""The library's products of 8-bit floats, of groups of rows, and of 4-bit weights."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import tsuba
from benchmarks.harness import Measurement, benchmark, require
from benchmarks.shapes import MODELS, cold_seconds
from benchmarks.suites._timing import compile_file, seconds_in_turns
from benchmarks.suites.gemm import check, operands

Work = dict[str, Callable[[], Any]]

EXPERT_ROWS = [4203, 517, 2790, 1371, 3318, 150, 2049, 1986]


def against_the_fastest(work: Work, exact: Any, operations: int) -> Measurement:
    for name, run in work.items():
        check(name, run(), exact)
    seconds = seconds_in_turns(work)
    rates = {f"{name} TFLOP/s": operations / time / 1e12 for name, time in seconds.items()}
    return Measurement(seconds.pop("Tsuba"), min(seconds.values()), rates)


@benchmark(peer="torch._scaled_mm, whose sums are as accurate", target=1.0)
def gemm_fp8() -> Measurement:
    given, torch, library = operands(*[(8192, 8192)] * 2), require("torch"), tsuba.load("@tsuba/kernels")
    (x, x_scales), (weights, scales) = map(library.quantizeFp8Rows, given)
    work: Work = {
        "Tsuba": partial(library.scaledLinear, x, x_scales, weights, scales),
        "PyTorch": partial(torch._scaled_mm, x, weights.T, x_scales, scales.T, out_dtype=torch.bfloat16),
    }
    return against_the_fastest(work, (x.float() * x_scales) @ (weights.float() * scales).T, 2 * 8192**3)


@benchmark(peer="torch._scaled_mm")
def gemm_fp8_blocks() -> Measurement:
    given, torch, library = operands(*[(8192, 8192)] * 2), require("torch"), tsuba.load("@tsuba/kernels")
    (x, x_scales), (weights, scales) = library.quantizeFp8Groups(given[0]), library.quantizeFp8Blocks(given[1])
    by_columns = x_scales.T.contiguous().T
    work: Work = {
        "Tsuba": partial(library.scaledLinear, x, x_scales, weights, scales),
        "PyTorch": partial(torch._scaled_mm, x, weights.T, by_columns, scales.T, out_dtype=torch.bfloat16),
    }
    left = x.float() * x_scales.repeat_interleave(128, 1)
    right = weights.float() * scales.repeat_interleave(128, 0).repeat_interleave(128, 1)
    return against_the_fastest(work, left @ right.T, 2 * 8192**3)


@benchmark(peer="torch._grouped_mm, on the better layout of the weights", target=1.05)
def gemm_grouped() -> Measurement:
    starts = [0, *accumulate(EXPERT_ROWS)]
    x, weights = operands((starts[-1], 4096), (len(EXPERT_ROWS), 4096, 4096))
    torch, library = require("torch"), tsuba.load("@tsuba/kernels")
    offsets = torch.tensor(starts, dtype=torch.int32, device="cuda")
    work: Work = {
        "Tsuba": partial(library.groupedLinear, x, weights, offsets),
        "PyTorch": partial(torch._grouped_mm, x, weights.mT, offsets[1:]),
        "PyTorch, K by N": partial(torch._grouped_mm, x, weights.mT.contiguous(), offsets[1:]),
    }
    parts = [
        x[start:end].float() @ matrix.float().T for (start, end), matrix in zip(pairwise(starts), weights, strict=True)
    ]
    return against_the_fastest(work, torch.cat(parts), 2 * starts[-1] * 4096**2)


def reads_of(size: int) -> Work:
    """Ways to read so many bytes, less what does not fill a tile of 32 KiB."""
    kernels, torch = compile_file("reading.ts"), require("torch")
    words = torch.randint(2**31, (size // 32768 * 8192,), dtype=torch.int32, device="cuda").view(torch.uint32)
    flag, multiprocessors = words.new_empty(1), torch.cuda.get_device_properties().multi_processor_count
    work: Work = {"torch.sum": words.view(torch.float32).sum}
    for name in kernels:
        for grid in (4 * multiprocessors, 8 * multiprocessors, len(words) // (1024 * int(name.split("_")[1]))):
            work[f"{name} on {grid} blocks"] = partial(kernels[name].launch, words, flag, grid=grid)
    return work


def measure_int4(tokens: int) -> Measurement:
    model = MODELS["Llama 3.1 70B"]
    x, weights, out = operands((tokens, model.width), (model.hidden, model.width), (tokens, model.hidden))
    library = tsuba.load("@tsuba/kernels")
    codes, scales, zeros = parts = library.quantizeInt4(weights, 128)
    ours = partial(library.int4Linear.launch, x, *parts, out)
    ours()
    nibbles = require("torch").stack([codes & 15, codes >> 4], -1).view(model.hidden, -1, 128).float()
    check("Tsuba", out, x.float() @ ((nibbles - zeros[..., None]) * scales[..., None]).flatten(1).T)
    size = sum(part.nbytes for part in parts)
    seconds = cold_seconds({"Tsuba": ours, **reads_of(size)}, rounds=31)
    own = seconds.pop("Tsuba")
    fastest = min(seconds, key=seconds.__getitem__)
    return Measurement(own, seconds[fastest], {"GB/s": size / own / 1e9, "fastest read": fastest})


INT4 = [
    benchmark(peer="the fastest read of the same bytes", target=target, name=name)(partial(measure_int4, tokens))
    for name, tokens, target in [("gemv_int4", 1, 0.85), ("gemv_int4_8", 8, None), ("gemv_int4_16", 16, None)]
]
