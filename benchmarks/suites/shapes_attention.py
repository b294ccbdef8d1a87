"""The library's attention at the shapes of real models, on narrow and on wide scores, with cold caches."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import tsuba
from benchmarks.harness import Measurement, benchmark, expect, require, require_gpu
from benchmarks.shapes import MODELS, cold_seconds, over_shapes

PROMPTS = ((1, 128), (1, 4096), (1, 512), (1, 32768), (16, 128), (1, 1024), (4, 2048), (1, 8192), (8, 512))
"""The sequences of a batch, and their tokens."""
CHECKED_QUERIES = 64


class Work(NamedTuple):
    batch: int
    heads: int
    key_heads: int
    tokens: int
    size: int
    causal: bool
    spread: int
    """The standard deviation of the scores."""
    element: str


def works() -> Iterator[Work]:
    prompts, spreads, elements = cycle(PROMPTS), cycle((1, 8, 1, 32)), cycle(("bfloat16", "bfloat16", "float16"))
    for name, model in MODELS.items():
        # The few models whose heads have another size use the nearer of these.
        size, causal = 64 if model.width <= 96 * model.heads else 128, not name.startswith(("BERT", "ViT"))
        for batch, tokens in [next(prompts), next(prompts)] if causal else [(32, 197), (8, 512), (1, 4096)]:
            yield Work(batch, model.heads, model.key_heads, tokens, size, causal, next(spreads), next(elements))


def check(name: str, found: Any, q: Any, k: Any, v: Any, causal: bool) -> None:
    """Against f32, for evenly spaced queries of every head."""
    torch, tokens = require("torch"), q.shape[2]
    chosen = torch.linspace(0, tokens - 1, CHECKED_QUERIES, device=q.device).long()
    k, v = (given.repeat_interleave(q.shape[1] // k.shape[1], 1).float() for given in (k, v))
    hidden = (torch.arange(tokens, device=q.device) > chosen[:, None]) & causal
    exact = (q[:, :, chosen].float() @ k.mT * q.shape[3] ** -0.5).masked_fill_(hidden, -torch.inf).softmax(3) @ v
    allowed = exact.abs().amax(3, keepdim=True) * 4 * torch.finfo(q.dtype).eps
    expect(((found[:, :, chosen] - exact).abs() <= allowed).all(), f"the attention from {name} is wrong")


def seconds_of(library: Any, work: Work) -> tuple[float, float]:
    torch, backends = require("torch"), require("torch.nn.attention")
    draw = partial(torch.randn, device="cuda", dtype=getattr(torch, work.element))
    q, k, v = (draw(work.batch, heads, work.tokens, work.size) for heads in (work.heads, *[work.key_heads] * 2))
    q *= work.spread
    theirs = partial(torch.nn.functional.scaled_dot_product_attention, is_causal=work.causal, enable_gqa=True)
    ours = library.causalAttention if work.causal else library.attention
    runs = {"Tsuba": partial(ours, q, k, v), "cuDNN": partial(theirs, q, k, v)}
    with backends.sdpa_kernel(backends.SDPBackend.CUDNN_ATTENTION):
        for name, run in runs.items():
            check(f"{name} for {work}", run(), q, k, v, work.causal)
        times = cold_seconds(runs, 5 if work.tokens > 8192 else 15)
    return times["Tsuba"], times["cuDNN"]


def name_of(work: Work) -> str:
    shape = f"{work.batch} x {work.heads} on {work.key_heads} x {work.tokens} x {work.size}"
    return f"{shape} {work.element}{', causal' * work.causal}, spread {work.spread}"


@benchmark(peer="cuDNN through PyTorch", target=1.08)
def shapes_attention() -> Measurement:
    require_gpu()
    library = tsuba.load("@tsuba/kernels")
    return over_shapes({name_of(work): seconds_of(library, work) for work in works()})
