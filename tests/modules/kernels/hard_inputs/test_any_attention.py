"""The plain forms of attention, on random shapes and layouts."""

import pytest
import torch

from tests.modules.kernels.hard_inputs.layouts import Layouts
from tests.modules.kernels.hard_inputs.support import Draw, assert_accurate, places
from tests.modules.kernels.hard_inputs.test_attention import attention
from tests.modules.kernels.running import assert_refused, library
from tests.modules.kernels.test_matmul import library as library_for


def assert_attends(layouts, routine, leading, heads, key_heads, queries, keys, size, causal):
    q = layouts.normal(*leading, heads, queries, size)
    k, v = (layouts.normal(*leading, key_heads, keys, size) for _ in "kv")
    (found,) = layouts.results(routine, [q, k, v])

    def wanted(*inputs):
        batches = [given.reshape(-1, *given.shape[-3:]).contiguous() for given in inputs]
        # PyTorch's fused kernels take only whole vectors.
        padded = [torch.nn.functional.pad(given, (0, -size % 8)) for given in batches]
        return attention(*padded, size**-0.5, causal)[..., :size].reshape(q.shape)

    assert_accurate(found, wanted, q, k, v, case=(q.shape, k.shape))


@pytest.mark.gpu
@pytest.mark.parametrize(("kind", "causal"), [("f16", True), ("bf16", False)])
def test_attention(kind, causal):
    routine = library("cuda").causalAttention if causal else library("cuda").attention
    for case in range(40):
        layouts = Layouts(Draw("cuda", kind), case)
        size = layouts.random.choice([64, 128, 64, 128, 20, 80, 99, 256])
        key_heads, (queries, keys) = layouts.length(4, 1), sorted(layouts.length(1500) for _ in range(2))
        heads = key_heads * layouts.length(6, 1)
        assert_attends(layouts, routine, layouts.leading(6), heads, key_heads, queries, keys, size, causal)


def test_attention_takes_any_layout_on_the_cpu():
    """There are enough tiles for the kernel that the other tests compile."""
    on_hopper = library_for("cpu", "90a")
    for case, leading in enumerate([(), (1, 2), (2,)]):
        layouts, routine = Layouts(Draw("cpu", "f16"), "attention", case), on_hopper.causalAttention
        assert_attends(layouts, routine, leading, 8 // (1 + bool(leading)), 2, 65, 70, 128, True)
    wide = Draw("cpu", "f16").normal(1, 4, 264)
    assert_refused("<= 256", routine.f16[128], wide, wide, wide, wide.clone(), 1.0)


@places(["f16"], ["f16", "bf16"])
def test_decode(place, kind):
    for case in range(40 if place == "cuda" else 4):
        layouts = Layouts(draw := Draw(place, kind), "decode", case)
        size = layouts.random.choice([64, 128, 64, 128, 20, 80]) if place == "cuda" else [128, 99][case % 2]
        batch, key_heads, group = (layouts.length(most if place == "cuda" else 2, 1) for most in (40, 8, 12))
        keys = layouts.length(3000) if place == "cuda" else [20, 300][case // 2]
        q = layouts.normal(batch, key_heads * group, size)
        k, v = (layouts.normal(batch, key_heads, keys, size) for _ in "kv")
        lengths = layouts.place(draw.integers(1, keys + 1, batch))
        (found,) = layouts.results(library(place).decode, [q, k, v, lengths])
        seen = (torch.arange(keys, device=q.device) < lengths[:, None])[:, None, None]
        k, v = (given.repeat_interleave(group, 1).double() for given in (k, v))
        scores = (q[:, :, None].double() @ k.mT * size**-0.5).masked_fill(~seen, -torch.inf)
        wanted = (scores.softmax(-1) @ v)[:, :, 0]
        assert (found - wanted).abs().max() <= 2 * torch.finfo(q.dtype).eps * wanted.abs().max(), (q.shape, k.shape)
