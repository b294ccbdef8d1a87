"""The library's matrix product, on random bf16."""

from collections.abc import Callable
from functools import partial
from typing import Any

import tsuba
from benchmarks.harness import Measurement, benchmark, expect, require, require_gpu
from benchmarks.suites._timing import seconds_in_turns


def operands(*shapes: tuple[int, ...]) -> list[Any]:
    require_gpu()
    torch = require("torch")
    return [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes]


def check(name: str, got: Any, exact: Any) -> None:
    """Rounding to bf16 alone is off by up to 2^-8."""
    allowed = exact.abs() * 2**-7 + exact.std() * 2**-7
    expect(((got.float() - exact).abs() <= allowed).all(), f"the product from {name} is wrong")


def fastest_triton(a: Any, b: Any, c: Any) -> Callable[[], object]:
    require("triton")
    from benchmarks.suites._triton_matmul import CONFIGURATIONS, launcher

    launches = {str(config): launcher(a, b, c, config) for config in CONFIGURATIONS}
    seconds = seconds_in_turns(launches)
    return launches[min(seconds, key=seconds.__getitem__)]


def measure_product(m: int, n: int, k: int) -> Measurement:
    a, b, c = operands((m, k), (k, n), (m, n))
    kernel, torch = tsuba.load("@tsuba/kernels").matmul.bf16, require("torch")
    work = {"Tsuba": lambda: kernel.launch(a, b, c), "cuBLAS": lambda: torch.matmul(a, b, out=c)}
    work["Triton"] = fastest_triton(a, b, c)
    exact = a.float() @ b.float()
    for name, launch in work.items():
        c.fill_(float("nan"))
        launch()
        check(name, c, exact)
    seconds = seconds_in_turns(work)
    rates = {f"{name} TFLOP/s": 2 * m * n * k / each / 1e12 for name, each in seconds.items()}
    return Measurement(seconds["Tsuba"], seconds["cuBLAS"], rates)


PRODUCTS = [
    benchmark(peer="cuBLAS", target=target, name=name)(partial(measure_product, *sizes))
    for name, target, sizes in [
        ("gemm_4096", 1.0, (4096, 4096, 4096)),
        ("gemm_8192", 1.0, (8192, 8192, 8192)),
        ("gemm_1024", None, (1024, 1024, 1024)),
        ("gemm_skinny", None, (16, 8192, 8192)),
        ("gemm_ragged", None, (4099, 4104, 4120)),
    ]
]


@benchmark(peer="the faster of PyTorch eager and torch.compile", target=1.0)
def gemm_fused() -> Measurement:
    x, weights, bias, out = operands((4096, 4096), (4096, 4096), (4096,), (4096, 4096))
    weights /= 64  # So that the sums are of the size at which GELU bends.
    kernel, torch = tsuba.load("@tsuba/kernels").linearGelu["bf16"], require("torch")

    def layer(x: Any, weights: Any, bias: Any) -> Any:
        return torch.nn.functional.gelu(torch.nn.functional.linear(x, weights, bias))

    def ours() -> Any:
        kernel.launch(x, weights, bias, out)
        return out

    compiled = torch.compile(layer, mode="max-autotune-no-cudagraphs")
    work = {"Tsuba": ours, "eager": partial(layer, x, weights, bias), "compiled": partial(compiled, x, weights, bias)}
    exact = layer(x.float(), weights.float(), bias.float())
    out.fill_(float("nan"))
    for name, launch in work.items():
        check(name, launch(), exact)
    seconds = seconds_in_turns(work)
    details = {f"{name} TFLOP/s": 2 * 4096**3 / each / 1e12 for name, each in seconds.items()}
    return Measurement(seconds["Tsuba"], min(seconds["eager"], seconds["compiled"]), details)
