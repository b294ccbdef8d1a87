"""Attention's forward pass under masks and for packed sequences, in bf16 with 16 heads of 128, with cold caches."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import accumulate
from typing import Any

import tsuba
from benchmarks.harness import Measurement, benchmark, expect, require, require_gpu
from benchmarks.shapes import cold_seconds

HEADS, SIZE, TOKENS, WINDOW = 16, 128, 4096, 1024
LENGTHS = (4096, 90, 1500, 333, 2700, 17, 800, 3100, 256, 1999, 640, 853)
WINDOWED = f"""
import type {{ bf16, f32, i32 }} from "@tsuba/gpu/types.js";
import {{ makeAttentionPair }} from "@tsuba/kernels/index.js";

export const windowed = makeAttentionPair<bf16>("windowed", {SIZE}, {{
  score: (score, _batch, head, query, key) => score - ((query - key) as i32) * ((head as f32) / 256),
  mask: (_batch, _head, query, key) => key <= query && query < key + {WINDOW},
}});
"""


def drawn(*shape: int) -> list[Any]:
    require_gpu()
    torch = require("torch")
    return [torch.randn(*shape, SIZE, device="cuda", dtype=torch.bfloat16) for _ in "qkv"]


def race(runs: Mapping[str, Callable[[], Any]]) -> Measurement:
    """The first is Tsuba's. Each peer must agree with it, and the fastest counts."""
    ours, *others = (run().float() for run in runs.values())
    for name, theirs in zip(list(runs)[1:], others, strict=True):
        expect(((ours - theirs).abs() <= ours.abs().amax(-1, keepdim=True) / 32).all(), f"{name} disagrees")
    seconds, *peers = (times := cold_seconds(runs)).values()
    return Measurement(seconds, min(peers), {f"{name} us": time * 1e6 for name, time in times.items()})


@benchmark(peer="the faster of PyTorch's cuDNN and memory-efficient back ends")
def attention_masked() -> Measurement:
    """A causal batch with padding on the right, as one array of bools."""
    inputs, torch, backends = drawn(4, HEADS, TOKENS), require("torch"), require("torch.nn.attention")
    places, lengths = torch.arange(TOKENS, device="cuda"), torch.tensor([4096, 3000, 2000, 3500], device="cuda")
    mask = (places <= places[:, None]) & (places < lengths.view(4, 1, 1, 1))

    def theirs(backend: str) -> Any:
        with backends.sdpa_kernel(getattr(backends.SDPBackend, f"{backend}_ATTENTION")):
            return torch.nn.functional.scaled_dot_product_attention(*inputs, mask)

    ours = partial(require("tsuba.torch").scaled_dot_product_attention, *inputs, mask)
    return race({"Tsuba": ours} | {name: partial(theirs, name) for name in ("CUDNN", "EFFICIENT")})


@benchmark(peer="PyTorch's `varlen_attn`")
def attention_packed() -> Measurement:
    inputs, torch, varlen = drawn(sum(LENGTHS), HEADS), require("torch"), require("torch.nn.attention.varlen")
    offsets = [torch.tensor([0, *accumulate(LENGTHS)], device="cuda", dtype=torch.int32)] * 2
    ours = partial(tsuba.load("@tsuba/kernels").causalPackedAttention, *inputs, *offsets)
    theirs = partial(varlen.varlen_attn, *inputs, *offsets, max(LENGTHS), max(LENGTHS), window_size=(-1, 0))
    return race({"Tsuba": ours, "PyTorch": theirs})


def is_seen(_batch: Any, _head: Any, query: Any, key: Any) -> Any:
    return (key <= query) & (query < key + WINDOW)


def sloped(score: Any, _batch: Any, head: Any, query: Any, key: Any) -> Any:
    return score - (query - key) * (head / 256)


@benchmark(peer="FlexAttention, compiled")
def attention_pair() -> Measurement:
    """A window with ALiBi. Tsuba's time includes listing the blocks, and the peer's does not."""
    inputs, torch, flex = drawn(4, HEADS, TOKENS), require("torch"), require("torch.nn.attention.flex_attention")
    runs = {"Tsuba": partial(require("tsuba.torch").attention_op(tsuba.compile(WINDOWED).windowed), *inputs)}
    blocks = flex.create_block_mask(is_seen, None, None, TOKENS, TOKENS)
    for mode in ("default", "max-autotune-no-cudagraphs"):
        runs[mode] = partial(torch.compile(flex.flex_attention, mode=mode), *inputs, sloped, blocks)
    return race(runs)
