"""Packed sequences, and attention with an author's own rules."""

from functools import cache, partial
from itertools import accumulate

import pytest
import torch

import tsuba.torch
from tests.docs.pages import block
from tests.runtime.cuda.support import refused
from tests.torch.attending import assert_agrees, drawn, is_thorough, library, only_if_thorough, weighed  # noqa: F401
from tests.torch.test_routines import compiled

pytestmark = pytest.mark.usefixtures("library")


def offsets_of(lengths, device, first=0):
    return torch.tensor([*accumulate(lengths, initial=first)], dtype=torch.int32, device=device)


def packed(query_offsets, key_offsets, causal, q, k, v):
    seen = torch.zeros(len(q), len(k), dtype=torch.bool, device=q.device)
    for top, bottom, left, right in zip(query_offsets, query_offsets[1:], key_offsets, key_offsets[1:], strict=False):
        whole = torch.ones_like(seen[top:bottom, left:right])
        seen[top:bottom, left:right] = whole.tril(whole.shape[1] - whole.shape[0]) if causal else whole
    q, k, v = (given.repeat_interleave(q.shape[1] // given.shape[1], 1).transpose(0, 1) for given in (q, k, v))
    out, log_sum_exp = weighed((q @ k.mT / 8).masked_fill(~seen, -torch.inf), v)
    return out.transpose(0, 1), log_sum_exp


@pytest.mark.parametrize("causal", [False, True])
def test_packed_sequences(library, device, causal):  # noqa: F811
    lengths = [([3, 0, 130, 1, 9, 4], [3, 5, 270, 1, 2, 0]), ([20], [20]), ([], []), ([1] * 37, [2] * 37)]
    lengths += [([1000, 17, 2048, 300],) * 2] * (device == "cuda")
    for case, both in enumerate(lengths):
        spare = 5 * (case % 2 == 0)
        offsets = [offsets_of(own, device, spare) for own in both]
        queries, keys = (sum(own) + 2 * spare for own in both)
        inputs = drawn(device, (queries, 2, 64), (keys, 1, 64), (keys, 1, 40))
        ours = partial(
            lambda offsets, *given: library.packedAttentionWithLogSumExp(*given, *offsets, 0.125, causal), offsets
        )
        assert_agrees(ours, partial(packed, *offsets, causal), inputs, is_thorough(device), both)


def test_the_manuals_packed_sequences_compile(library, device):  # noqa: F811
    q, k, v = inputs = drawn(device, *[(200, 1, 64)] * 3)
    exec(
        block("attention.md#packed-sequences python"),
        names := {"library": library, "torch": torch, "q": q, "k": k, "v": v},
    )
    offsets = names["offsets"]
    torch.testing.assert_close(names["out"], packed(offsets, offsets, True, *inputs)[0], atol=4e-3, rtol=0)
    run, _ = compiled(lambda *given: library.causalPackedAttention(*given, offsets, offsets))
    assert_agrees(run, lambda *given: packed(offsets, offsets, True, *given)[0], inputs, is_thorough(device))


def test_wild_offsets_touch_no_other_memory(library, device):  # noqa: F811
    for wild in ([2**31 - 1, -(2**31), 7], [-9, 400, 3], [30, 20, 10]):
        offsets = torch.tensor(wild, dtype=torch.int32, device=device)
        q = torch.full((60, 1, 64), torch.nan, device=device).half()[10:50].fill_(1)
        out, log_sum_exp = library.packedAttentionWithLogSumExp(q, q, q, offsets, offsets.flip(0), 0.125, True)
        assert out.isfinite().all()
        if is_thorough(device):
            given = q, q, q, offsets, offsets.flip(0), out, log_sum_exp, q, None
            assert library.packedAttentionBackward(*given, 0.125, True, False)[0].shape == q.shape
    with refused("expects", "arePacked"):
        library.packedAttentionWithLogSumExp(q, q, q, offsets, offsets[:2], 0.125, True)


CAPPED = """
import type { bf16 } from "@tsuba/gpu/types.js";
import { makeAttentionPair } from "@tsuba/kernels/index.js";

export const capped = makeAttentionPair<bf16>("capped", 100, {
  score: (score) => 2 * Math.tanh(score / 2),
  mask: (_batch, head, query, key) => Math.abs(query - key) < 20 * head || (query === 77 && key === 201),
});
"""


@cache
def pairs(device, source):
    return tsuba.compile(source, device=device, checked=device == "cpu")


def test_the_manuals_rules(device):
    only_if_thorough(device)
    q, k, v = inputs = drawn(device, *[(2, 2, 300, 48)] * 3)
    places, slopes = torch.arange(300, device=device), torch.tensor([0.5, 0.01], device=device)
    documents = torch.stack([places // 130, places % 2]).int()
    names = {"tsuba": tsuba, "kernels": pairs(device, block("attention.md#your-own-rules ts")), "q": q, "k": k, "v": v}
    exec(block("attention.md#your-own-rules python"), names := names | {"slopes": slopes, "documents": documents})

    def theirs(q, k, v):
        distance = places[:, None] - places
        seen = (distance >= 0) & (documents[:, None, :, None] == documents[:, None, None])
        return weighed((q @ k.mT * 48**-0.5 - slopes.view(2, 1, 1) * distance).masked_fill(~seen, -torch.inf), v)

    attend, given = names["attend"], {"slopes": slopes, "documents": documents}
    ours = partial(attend, given=given, with_log_sum_exp=True)
    for function in (ours, compiled(lambda *inputs: ours(*inputs))[0]):
        assert_agrees(function, theirs, inputs, True)
    with refused("autograd", "Detach"):
        attend(q, k, v, given | {"slopes": slopes.clone().requires_grad_()})
    with refused("type-mismatch", "documents"):
        attend(q, k, v, {"slopes": slopes})


def test_a_score_has_its_own_slope_and_a_mask_may_hide_anything(device):
    only_if_thorough(device)
    query, key = torch.arange(200, device=device)[:, None], torch.arange(400, device=device)
    seen = ((query - key).abs() < 20 * torch.arange(4, device=device).view(4, 1, 1)) | ((query == 77) & (key == 201))

    def theirs(q, k, v):
        k, v = (given.repeat_interleave(2, 1) for given in (k, v))
        return weighed((2 * torch.tanh(q @ k.mT * 0.3 / 2)).masked_fill(~seen, -torch.inf), v)[0]

    inputs = drawn(device, (2, 4, 200, 100), (2, 2, 400, 100), (2, 2, 400, 72), dtype=torch.bfloat16)
    assert_agrees(partial(tsuba.torch.attention_op(pairs(device, CAPPED).capped), scale=0.3), theirs, inputs, True)


def test_only_a_pair_makes_an_operation(library):  # noqa: F811
    with refused("type-mismatch", "makeAttentionPair"):
        tsuba.torch.attention_op(library.attention)
