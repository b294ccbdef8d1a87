"""The library's kernels that memory bandwidth bounds."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import tsuba
from benchmarks.harness import Measurement, benchmark, expect, require, require_gpu
from benchmarks.suites._timing import device_seconds

ROWS, COLUMNS = 32768, 4096
EPSILON = 1e-5


def start() -> tuple[Any, Any]:
    require_gpu()
    return tsuba.load("@tsuba/kernels"), require("torch")


def expect_close(found: Any, expected: Any, tolerance: float, what: str) -> None:
    """Holds each row to the tolerance, so that one wrong row among many fails."""
    errors = (found.double() - expected).norm(dim=-1) / expected.norm(dim=-1)
    expect(errors.max().item() < tolerance, f"{what} is off by {errors.max().item():.3g}")


def beside(ours: Callable[[], object], peers: Mapping[str, Callable[[], object]], moved: int) -> Measurement:
    """Against the fastest of `peers`."""
    times = device_seconds({"ours": ours, **peers})
    seconds, best = times.pop("ours"), min(times, key=times.get)
    return Measurement(
        seconds, times[best], {"GB/s": moved / seconds / 1e9, **({"at": best} if len(peers) > 1 else {})}
    )


def rows_of(torch: Any) -> tuple[Any, Any]:
    x = torch.randn(ROWS, COLUMNS, device="cuda", dtype=torch.bfloat16)
    return x, torch.full_like(x, torch.nan)


@benchmark(peer="Triton", target=0.98)
def softmax() -> Measurement:
    library, torch = start()
    require("triton")
    from benchmarks.suites._triton_softmax import softmax as theirs

    x, out = rows_of(torch)
    ours = partial(library.softmax.bf16.launch, x, out)
    peers = {
        f"{warps} warps": partial(theirs[(ROWS,)], x, out, COLUMNS, COLUMNS, num_warps=warps) for warps in (2, 4, 8, 16)
    }
    expected = x.double().softmax(1)
    for name, run in {"ours": ours, **peers}.items():
        out.fill_(torch.nan)
        run()
        expect_close(out, expected, 4e-3, name)
    return beside(ours, peers, 2 * x.nbytes)


@benchmark(peer="a device copy", target=0.92)
def rmsnorm() -> Measurement:
    library, torch = start()
    x, out = rows_of(torch)
    weight = torch.randn_like(x[0])
    ours = partial(library.rmsNorm.bf16.launch, x, weight, out, EPSILON)
    ours()
    expect_close(out, torch.nn.functional.rms_norm(x.double(), [COLUMNS], weight.double(), EPSILON), 4e-3, "the norm")
    return beside(ours, {"copy": partial(out.copy_, x)}, 2 * x.nbytes)


@benchmark(peer="a device copy", target=0.92)
def layernorm() -> Measurement:
    library, torch = start()
    x, out = rows_of(torch)
    weight, bias = torch.randn_like(x[0]), torch.randn_like(x[0])
    ours = partial(library.layerNorm.bf16.launch, x, weight, bias, out, EPSILON)
    ours()
    expected = torch.nn.functional.layer_norm(x.double(), [COLUMNS], weight.double(), bias.double(), EPSILON)
    expect_close(out, expected, 4e-3, "the norm")
    return beside(ours, {"copy": partial(out.copy_, x)}, 2 * x.nbytes)


@benchmark(peer="a device copy", target=0.9)
def transpose() -> Measurement:
    library, torch = start()
    x = torch.randn(16384, 16384, device="cuda")
    out = torch.full_like(x, torch.nan)
    ours = partial(library.transpose.f32.launch, x, out)
    ours()
    expect(torch.equal(out, x.T), "the transpose is wrong")
    return beside(ours, {"copy": partial(out.copy_, x)}, 2 * x.nbytes)


@benchmark(peer="torch.cumsum", target=1.1)
def scan() -> Measurement:
    library, torch = start()
    x = torch.randn(2**28, device="cuda")
    out, scratch = torch.full_like(x, torch.nan), torch.zeros(2**28 // 16384 + 2, dtype=torch.uint64, device="cuda")
    ours = partial(library.scan.f32.launch, x, out, scratch)
    measured = beside(ours, {"cumsum": partial(torch.cumsum, x, 0, out=out)}, 2 * x.nbytes)
    out.fill_(torch.nan)
    ours()
    # The sums reach about 2^14, where an f32 has steps of 0.002. A lost element is off by about 1.
    error = (out - x.cumsum(0, dtype=torch.float64)).abs().max().item()
    expect(error < 0.5, f"the scan is off by {error:.3g}")
    return measured


@benchmark(peer="torch.bincount", target=8)
def histogram() -> Measurement:
    library, torch = start()
    x = torch.randint(256, (2**28,), dtype=torch.uint8, device="cuda")
    counts = torch.empty(256, dtype=torch.uint32, device="cuda")

    def ours() -> None:
        library.fill.u32.launch(counts, 0)
        library.histogram.u8.launch(x, counts)

    peer = partial(torch.bincount, x, minlength=256)
    # The peer waits for the device, so in turns each would be charged for starting an empty queue.
    times = device_seconds({"ours": ours}) | device_seconds({"peer": peer})
    expect(torch.equal(counts.long(), peer()), "the counts differ")
    return Measurement(times["ours"], times["peer"], {"GB/s": x.nbytes / times["ours"] / 1e9})


@benchmark(peer="CuPy", target=0.8)
def sort() -> Measurement:
    (library, torch), cupy = start(), require("cupy")
    x = torch.randint(-(2**31), 2**31, (2**26,), dtype=torch.int32, device="cuda")
    keys, spare, expected = torch.empty_like(x), torch.empty_like(x), x.sort().values
    scratch = torch.empty(1280 + 1024 * (2**26 // 8192), dtype=torch.uint32, device="cuda")

    def ours() -> None:
        library.fill.u32.launch(scratch, 0)
        library.sort.i32.count.launch(keys, scratch)
        for place, (source, target) in enumerate([(keys, spare), (spare, keys)] * 2):
            library.sort.i32.sweep.launch(source, target, scratch, place)

    times = {}
    for name, run in {"ours": ours, "peer": cupy.from_dlpack(keys).sort}.items():
        times |= device_seconds({"shuffle": partial(keys.copy_, x), name: run}, rounds=30)
        expect(torch.equal(keys, expected), f"{name} did not sort")
    return Measurement(times["ours"], times["peer"], {"Gkeys/s": x.numel() / times["ours"] / 1e9})


@benchmark(peer="PyTorch", target=0.97)
def decode() -> Measurement:
    library, torch = start()
    batch, heads, key_heads, keys, size = 32, 32, 8, 8192, 128
    random = partial(torch.randn, device="cuda", dtype=torch.float16)
    q, k, v = random(batch, heads, size), random(batch, key_heads, keys, size), random(batch, key_heads, keys, size)
    lengths = torch.full((batch,), keys, dtype=torch.int32, device="cuda")
    out, grouped = torch.full_like(q, torch.nan), q.view(batch, key_heads, -1, size)
    ours = partial(library.decode.launch, q, k, v, lengths, out, size**-0.5)

    def attend(backend: str, queries: Any) -> Any:
        with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, backend)):
            return torch.nn.functional.scaled_dot_product_attention(queries, k, v, enable_gqa=queries is not grouped)

    expected = ((grouped.double() @ k.double().mT * size**-0.5).softmax(-1) @ v.double()).view_as(q)
    ours()
    expect_close(out, expected, 2e-3, "attention")
    peers = {}
    for backend in ("FLASH_ATTENTION", "CUDNN_ATTENTION", "EFFICIENT_ATTENTION"):
        for form, queries in {"heads": q[:, :, None], "rows": grouped}.items():
            with suppress(RuntimeError), warnings.catch_warnings(action="ignore"):  # Not every one takes each form.
                expect_close(attend(backend, queries).reshape_as(q), expected, 2e-3, backend)
                peers[f"{backend.lower()}, groups as {form}"] = partial(attend, backend, queries)
    return beside(ours, peers, k.nbytes + v.nbytes)
