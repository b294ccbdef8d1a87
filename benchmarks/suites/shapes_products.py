"""The library's matrix products at the shapes of real models, on random bf16 with cold caches."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle

import tsuba
from benchmarks.harness import Measurement, benchmark, require
from benchmarks.shapes import MODELS, cold_seconds, over_shapes
from benchmarks.suites.gemm import check, operands

TOKENS = (1, 4, 16, 32, 64, 128, 197, 256, 512, 1024, 1576, 2048, 4096, 8192, 16384)
MOST_WORK = 5e11
"""Larger products take longer and are no harder."""


def layers() -> Iterator[tuple[int, int, int]]:
    """The tokens, outputs and inputs of each model's layers. Each layer takes two numbers of tokens, far apart."""
    tokens = cycle(TOKENS[7 * place % len(TOKENS)] for place in range(len(TOKENS)))
    for width, hidden, heads, key_heads, vocabulary in MODELS.values():
        attention = width + 2 * key_heads * width // heads
        for outputs, inputs in [(attention, width), (hidden, width), (width, hidden), (vocabulary, width)]:
            for count in (next(tokens), next(tokens)):
                yield min(count, int(MOST_WORK / outputs / inputs)), outputs, inputs


@benchmark(peer="cuBLAS", target=1.02)
def shapes_linear() -> Measurement:
    seconds, torch, linear = {}, require("torch"), tsuba.load("@tsuba/kernels").linear
    for m, n, k in layers():
        x, weights, bias, out = operands((m, k), (n, k), (n,), (m, n))
        linear.launch(x, weights, bias, out)
        check("Tsuba", out, torch.addmm(bias.float(), x.float(), weights.float().T))
        ours, theirs = partial(linear.launch, x, weights, bias, out), partial(torch.addmm, bias, x, weights.T, out=out)
        times = cold_seconds({"Tsuba": ours, "cuBLAS": theirs})
        seconds[f"{m} x {n} x {k}"] = times["Tsuba"], times["cuBLAS"]
    return over_shapes(seconds)


@benchmark(peer="cuBLAS", target=1.02)
def shapes_matmul() -> Measurement:
    """The layers' backward passes, in turn: the input's gradient, and the weights', whose left operand lies turned."""
    seconds, torch, matmul = {}, require("torch"), tsuba.load("@tsuba/kernels").matmul
    for number, (m, n, k) in enumerate(layers()):
        slopes, x, weights = operands((m, n), (m, k), (n, k))
        a, b = (slopes.T, x) if number % 2 and m >= 128 else (slopes, weights)
        check("Tsuba", c := matmul(a, b), a.float() @ b.float())
        times = cold_seconds({"Tsuba": partial(matmul.launch, a, b, c), "cuBLAS": partial(torch.matmul, a, b, out=c)})
        seconds[f"{len(c)} x {c.shape[1]} x {len(b)}{', turned' * (a is not slopes)}"] = times["Tsuba"], times["cuBLAS"]
    return over_shapes(seconds)
