"""The examples of tiles that multiply, and how long one takes to build."""

import shutil
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import tsuba
from benchmarks.harness import Measurement, benchmark, expect, require, require_gpu
from benchmarks.suites import build, gemm, prefill
from benchmarks.suites._timing import compile_file, seconds_in_turns

EXAMPLES = Path(__file__).parents[2] / "examples/packages/tiles/src"
SIDE = 4096
HEADS = (4, 16, 4096, 128)
WINDOW, CAP = 1024, 50.0
MOST_BUILD_SECONDS = 3


def source_of(name: str, made: str) -> str:
    """An example's file, with this call of its factory as its only kernel."""
    return f"{(EXAMPLES / f'{name}.ts').read_text('utf-8').partition('export const ')[0]}export const made = {made};"


def compile_example(name: str, made: str) -> Any:
    require_gpu()
    return tsuba.compile(source_of(name, made)).made


def compile_window() -> Any:
    require_gpu()
    return tsuba.compile((EXAMPLES / "window.ts").read_text("utf-8")).windowAttention


def race(work: dict[str, Callable[[], Any]], check: Callable[[str, Any], None], operations: float) -> Measurement:
    """Each gives its result. The first is Tsuba's, and the peer is the fastest of the others."""
    for name, launch in work.items():
        check(name, launch())
    ours, *peers = (seconds := seconds_in_turns(work)).values()
    return Measurement(
        ours, min(peers), {f"{name} TFLOP/s": operations / took / 1e12 for name, took in seconds.items()}
    )


def launcher(kernel: Any, inputs: list[Any], *scalars: float) -> Callable[[], Any]:
    """The result has the shape of the first input."""
    out = require("torch").full_like(inputs[0], float("nan"))

    def launch() -> Any:
        kernel.launch(*inputs, out, *scalars)
        return out

    return launch


def race_products(kernel: Any, peer: str, launch_peer: Callable[[list[Any]], Callable[[], Any]]) -> Measurement:
    a, b = inputs = gemm.operands((SIDE, SIDE), (SIDE, SIDE))
    work = {"Tsuba": launcher(kernel, inputs), peer: launch_peer(inputs)}
    return race(work, partial(gemm.check, exact=a.float() @ b.float()), 2 * SIDE**3)


@benchmark(peer="cuBLAS", target=1.0)
def tile_gemm() -> Measurement:
    kernel, torch = compile_example("gemm", 'makeGemm("made", (sum) => sum)'), require("torch")
    return race_products(
        kernel, "cuBLAS", lambda inputs: partial(torch.matmul, *inputs, out=torch.empty_like(inputs[0]))
    )


@benchmark(peer="the same product, written thread by thread", target=0.98)
def tile_gemm_sm80() -> Measurement:
    kernel = compile_example("gemm", 'makeGemm("made", (sum) => sum, 80)')
    return race_products(kernel, "threads", partial(launcher, compile_file("tiles_sm80.ts").gemm))


def random_heads() -> list[Any]:
    torch = require("torch")
    return [torch.randn(HEADS, device="cuda", dtype=torch.float16) for _ in range(3)]


def measure_attention(causal: bool) -> Measurement:
    kernel, heads = compile_example("attention", f'makeAttention("made", {str(causal).lower()})'), random_heads()
    q, k, v = heads
    work = {
        "Tsuba": launcher(kernel, heads, HEADS[3] ** -0.5),
        "cuDNN": partial(prefill.cudnn_attention, q, k, v, causal),
    }
    check = partial(prefill.check, exact=prefill.exact_attention(q, k, v, causal))
    return race(work, check, (2 if causal else 4) * q.numel() * HEADS[2])


ATTENTIONS = [
    benchmark(peer="cuDNN through PyTorch", target=target, name=name)(partial(measure_attention, causal))
    for name, target, causal in [("tile_attention", 1.0, False), ("tile_attention_causal", 1.1, True)]
]


def is_seen(_batch: Any, _head: Any, query: Any, key: Any) -> Any:
    return (key <= query) & (query < key + WINDOW)


def capped(score: Any, *_: Any) -> Any:
    return CAP * (score / CAP).tanh()


@benchmark(peer="FlexAttention, compiled", target=2.3)
def tile_window() -> Measurement:
    kernel, torch, flex = compile_window(), require("torch"), require("torch.nn.attention.flex_attention")
    (q, k, v), scale, tokens = random_heads(), HEADS[3] ** -0.5, torch.arange(HEADS[2], device="cuda")
    seen, exact = is_seen(0, 0, tokens[:, None], tokens), torch.empty_like(q, dtype=torch.float32)
    for result, queries, keys, values in zip(*(tensor.flatten(0, 1) for tensor in (exact, q, k, v)), strict=True):
        scores = capped(queries.float() @ keys.float().T * scale)
        result.copy_(scores.masked_fill_(~seen, -torch.inf).softmax(1) @ values.float())
    mask = flex.create_block_mask(is_seen, None, None, HEADS[2], HEADS[2])
    work = {"Tsuba": launcher(kernel, [q, k, v], scale, WINDOW, CAP)}
    for mode in ("default", "max-autotune-no-cudagraphs"):
        compiled = torch.compile(flex.flex_attention, mode=mode)
        work[f"FlexAttention {mode}"] = partial(compiled, q, k, v, score_mod=capped, block_mask=mask)
    return race(work, partial(prefill.check, exact=exact), 4 * q.numel() * seen.sum().item() / HEADS[2])


@benchmark(peer=f"{MOST_BUILD_SECONDS} s", target=1.0)
def tile_build() -> Measurement:
    """The whole process, for causal attention on sm_90a, with an empty cache."""
    seconds = []
    with build.workspace({"app": {"main.ts": source_of("attention", 'makeAttention("made", true)')}}, sm="90a") as root:
        for _ in range(4):
            for folder in ("cache", "packages/app/generated"):
                shutil.rmtree(root / folder, ignore_errors=True)
            done = build.tsuba(root, "build")
            expect(done.output.startswith("Built"), done.output)
            seconds.append(done.seconds)
    return Measurement(statistics.median(seconds[1:]), MOST_BUILD_SECONDS)
