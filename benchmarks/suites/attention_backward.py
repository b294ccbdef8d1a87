"""Attention's backward pass on random halves, with all of its launches."""

from functools import partial
from typing import Any

import tsuba
from benchmarks.harness import Measurement, benchmark, expect, require, require_gpu
from benchmarks.suites._timing import seconds_in_turns

LARGE, GPT_2 = (4, 16, 4096, 128), (32, 12, 1024, 64)


def exact_gradients(q: Any, k: Any, v: Any, dout: Any, causal: bool) -> list[Any]:
    """In f32, a few heads at a time, so that the scores fit in memory."""
    torch = require("torch")
    hidden = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).triu(1) & causal
    parts = []
    for *inputs, incoming in zip(*(tensor.flatten(0, 1).split(4) for tensor in (q, k, v, dout)), strict=True):
        queries, keys, values = leaves = [given.float().requires_grad_() for given in inputs]
        out = (queries @ keys.mT * q.shape[3] ** -0.5).masked_fill(hidden, -torch.inf).softmax(2) @ values
        parts.append(torch.autograd.grad(out, leaves, incoming.float()))
    return [torch.cat(pieces).view(q.shape) for pieces in zip(*parts, strict=True)]


def check(name: str, found: Any, exact: list[Any]) -> None:
    """Gradients shrink along a causal sequence, so each 128 tokens of a head have a bound of their own."""
    for letter, got, wanted in zip("qkv", found, exact, strict=True):
        errors, sizes = (part.reshape(-1, 128 * part.shape[3]).norm(dim=1) for part in (got.float() - wanted, wanted))
        allowed = 2 * require("torch").finfo(got.dtype).eps * sizes
        expect((errors <= allowed).all(), f"the gradient of {letter} from {name} is wrong")


def measure(shape: tuple[int, int, int, int], element: str, causal: bool, deterministic: bool) -> Measurement:
    require_gpu()
    torch, library = require("torch"), tsuba.load("@tsuba/kernels")
    batch, heads, tokens, size = shape
    q, k, v, dout = (torch.randn(shape, device="cuda", dtype=getattr(torch, element)) for _ in range(4))
    # These are the operators that `scaled_dot_product_attention` and its autograd call for cuDNN.
    forward = torch.ops.aten._scaled_dot_product_cudnn_attention
    backward = torch.ops.aten._scaled_dot_product_cudnn_attention_backward
    out, logs, *lengths, seed, offset, _ = forward(q, k, v, None, True, 0.0, causal)
    ours = library.causalAttentionBackward if causal else library.attentionBackward
    work = {
        "Tsuba": partial(ours, q, k, v, out, logs.view(shape[:3]), dout, None, size**-0.5, deterministic),
        "cuDNN": partial(backward, dout, q, k, v, out, logs, seed, offset, None, *lengths, 0.0, causal),
    }
    exact = exact_gradients(q, k, v, dout, causal)
    for name, launch in work.items():
        check(name, launch(), exact)
    seconds = seconds_in_turns(work)
    operations = (5 if causal else 10) * batch * heads * tokens**2 * size
    rates = {f"{name} TFLOP/s": operations / taken / 1e12 for name, taken in seconds.items()}
    return Measurement(seconds["Tsuba"], seconds["cuDNN"], rates)


BACKWARD_PASSES = [
    benchmark(peer="cuDNN through PyTorch", target=None if deterministic else target, name=f"{stem}{suffix}")(
        partial(measure, shape, element, causal, deterministic)
    )
    for suffix, deterministic in [("", False), ("_deterministic", True)]
    for stem, target, shape, element, causal in [
        ("attention_backward", 1.0, LARGE, "float16", False),
        ("attention_backward_causal", 1.0, LARGE, "float16", True),
        ("attention_backward_bf16", 1.0, LARGE, "bfloat16", False),
        ("attention_backward_causal_bf16", 1.0, LARGE, "bfloat16", True),
        ("attention_backward_gpt2", None, GPT_2, "bfloat16", True),
    ]
]
