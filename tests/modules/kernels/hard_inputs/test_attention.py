"""Attention and decoding."""

import pytest
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from tests.modules.kernels.hard_inputs.support import (
    FINITE,
    HARD,
    SUMMABLE,
    Draw,
    assert_accurate,
    shapes_for,
)
from tests.modules.kernels.running import library
from tests.modules.kernels.test_attention import attention_for
from tests.modules.kernels.test_matmul import library as library_for


def attention(q, k, v, scale, causal=False):
    if not q.numel() or not k.numel():
        return torch.zeros_like(q)
    k, v = (given.repeat_interleave(q.shape[1] // k.shape[1], 1) for given in (k, v))
    queries, keys = q.shape[2], k.shape[2]
    seen = torch.ones(queries, keys, dtype=torch.bool, device=q.device).tril(keys - queries) if causal else None
    # In halves, the plain back end computes in f32, as no kernel on tensor cores does. The others have size limits.
    is_plain = q.dtype == torch.float64 or max(q.shape[:2]) > 65_535
    backend = SDPBackend.EFFICIENT_ATTENTION if q.is_cuda else SDPBackend.FLASH_ATTENTION
    with sdpa_kernel(SDPBackend.MATH if is_plain else backend):
        return functional.scaled_dot_product_attention(q, k, v, seen, scale=scale)


def attention_cases(draw, heads, queries, keys, size, causal):
    """Each gives its name, `q`, `k` and `v`."""
    shapes = {"q": (1, heads, queries, size), "k": (1, 1, keys, size), "v": (1, 1, keys, size)}
    usual = {name: draw.normal(*shape) for name, shape in shapes.items()}
    q, k, v = usual.values()
    # A mask hides a key by its weight, and 0 times NaN is NaN, so which queries a bad key spoils is not defined.
    for operand, names in {"q": HARD, "k": FINITE if causal else HARD, "v": FINITE}.items():
        for name in names:
            if name in SUMMABLE or draw.dtype == torch.float16:
                yield (operand, name), *(usual | {operand: draw.hard(name, *shapes[operand])}).values()
    for factor in (2, 4, 8, 32):
        yield ("peaked", factor), q * factor, k, v
    for value in (100, 7016, 10_000, -60_000):
        yield ("equal scores", value), torch.full_like(q, abs(value)), torch.full_like(k, value), v
    # The same large term in every score, with exact products, so that the weights depend on the small terms.
    for offset in (32, 50, 256):
        shifted = [given.round().index_fill(3, draw.integers(0, 1, 1).long(), offset) for given in (q, k)]
        yield ("shifted scores", offset), *shifted, v
    rising = k.clone()
    rising[:, :, -1] = 70 / size
    yield "huge values under a rising score", torch.ones_like(q), rising, v * (torch.finfo(v.dtype).max / 100)
    hidden = k.clone()
    hidden[:, :, : keys * 2 // 3, 0] = -torch.inf
    yield "the first scores are -inf", q.abs() + 1, hidden, v
    yield "all scores are -inf", q.abs() + 1, torch.full_like(k, -torch.inf), v


FORMS = pytest.mark.parametrize("sm", [80, "90a"])
ATTENTIONS = pytest.mark.parametrize(
    ("place", "kind", "size", "causal"),
    [
        ("cpu", "f16", 128, True),
        ("cpu", "bf16", 64, False),
        *(
            pytest.param("cuda", kind, size, causal, marks=pytest.mark.gpu)
            for kind in ("f16", "bf16")
            for size in (64, 128)
            for causal in (False, True)
        ),
    ],
)


@FORMS
@ATTENTIONS
def test_attention(place, kind, size, causal, sm):
    kernel, draw = attention_for(place, sm, causal, kind, size), Draw(place, kind, size, causal)
    shape = (2, 200, 700) if place == "cuda" else (1, 16, 140 if (sm, causal) == ("90a", True) else 40)
    for case, q, k, v in attention_cases(draw, *shape, size, causal):
        kernel.launch(q, k, v, out := draw.blank(*q.shape), 0.125)
        assert_accurate(out, lambda *inputs: attention(*inputs, 0.125, causal), q, k, v, case=case)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["bf16", "f16"])
@pytest.mark.parametrize("name", ["attention_{}_64_long", "attention_{}_64_tall", "causal_attention_{}_64_tall"])
def test_the_other_tiles_for_hopper(kind, name):
    kernel, causal = library_for("cuda", "90a")[name.format(kind)], name.startswith("causal")
    for case, q, k, v in attention_cases(draw := Draw("cuda", kind, name), 2, 500, 700, 64, causal):
        kernel.launch(q, k, v, out := draw.blank(*q.shape), None, 0.125, None, False)
        assert_accurate(out, lambda *inputs: attention(*inputs, 0.125, causal), q, k, v, case=case)


@FORMS
@ATTENTIONS
@pytest.mark.parametrize("value", [7016, 10_000, 65_504])
def test_one_key_gives_its_value_however_large_its_score(place, kind, size, causal, sm, value):
    draw = Draw(place, kind)
    v, out = draw.normal(1, 1, 1, size), draw.blank(1, 1, 1, size)
    attention_for(place, sm, causal, kind, size).launch(
        torch.full_like(v, value), torch.full_like(v, value), v, out, 0.125
    )
    assert torch.equal(out, v)


@FORMS
@ATTENTIONS
def test_attention_at_any_size(place, kind, size, causal, sm):
    kernel = attention_for(place, sm, causal, kind, size)
    for batch, heads, queries, keys in shapes_for(place, (2, 2, 3, 3), (1, 1, 3, 3)):
        if keys < (queries if causal else 1):
            continue
        draw = Draw(place, kind, batch, heads, queries, keys)
        q, k, v = (draw.normal(batch, heads, tokens, size) for tokens in (queries, keys, keys))
        kernel.launch(q, k, v, out := draw.blank(*q.shape), 0.125)
        case = batch, heads, queries, keys
        assert_accurate(out, lambda *inputs: attention(*inputs, 0.125, causal), q, k, v, case=case)


def decoded(place, kind, draw, q, k, v, scale, splits=3):
    """The results of each form. `q` has one query, as for `attention`."""
    decode, q = library(place).decode[kind][q.shape[3]], q[:, :, 0]
    lengths = torch.full((len(q),), k.shape[2], dtype=torch.int32, device=q.device)
    parts = draw.blank(*q.shape[:2], splits, q.shape[2] + 4, kind="f32")
    decode.split.launch(q, k, v, lengths, parts, scale)
    decode.merge.launch(parts, out := draw.blank(*q.shape))
    yield out[:, :, None]
    decode.whole.launch(q, k, v, lengths, out := draw.blank(*q.shape), scale)
    yield out[:, :, None]


DECODERS = pytest.mark.parametrize(
    ("place", "kind", "size"),
    [
        ("cpu", "f16", 128),
        *(pytest.param("cuda", kind, size, marks=pytest.mark.gpu) for kind in ("f16", "bf16") for size in (64, 128)),
    ],
)


@DECODERS
def test_decode(place, kind, size):
    draw = Draw(place, kind, size)
    for case, q, k, v in attention_cases(draw, 8, 1, 700 if place == "cuda" else 70, size, False):
        for out in decoded(place, kind, draw, q, k, v, 0.125):
            assert_accurate(out, lambda *inputs: attention(*inputs, 0.125), q, k, v, case=case)


@DECODERS
def test_decode_passes_an_infinite_value_on(place, kind, size):
    draw = Draw(place, kind, size)
    q, k, v = (draw.normal(1, 1, tokens, size) for tokens in (1, 5, 5))
    v[0, 0, 0, 3] = torch.inf
    for out in decoded(place, kind, draw, q, k, v, 0.125):
        assert out[0, 0, 0, 3] == torch.inf and out.isfinite().sum() == size - 1


@DECODERS
def test_decode_at_any_size(place, kind, size):
    for batch, key_heads, group, keys, splits in shapes_for(place, (2, 2, 2, 20, 2), (1, 1, 1, 3, 1)):
        draw = Draw(place, kind, case := (batch, key_heads, group, keys, splits))
        q = draw.normal(batch, key_heads * group, 1, size)
        k, v = (draw.normal(batch, key_heads, keys, size) for _ in "kv")
        for out in decoded(place, kind, draw, q, k, v, 0.125, max(splits, 1)):
            assert_accurate(out, lambda *inputs: attention(*inputs, 0.125), q, k, v, case=case)
