"""Attention's functions for PyTorch, and the gradients of its plain forms."""

from functools import partial

import pytest
import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, bias, sdpa_kernel

import tsuba.torch
from tests.docs.pages import block
from tests.runtime.cuda.support import refused
from tests.torch.attending import assert_agrees, drawn, is_thorough, library, only_if_thorough, outcome, weighed  # noqa: F401
from tests.torch.test_routines import compiled

sdpa = tsuba.torch.scaled_dot_product_attention
pytestmark = pytest.mark.usefixtures("library")
on_a_gpu = pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)])


def pytorch(q, k, v, attn_mask=None, **options):
    if attn_mask is not None and attn_mask.is_floating_point():
        attn_mask = attn_mask.double()
    if attn_mask is not None and options.pop("is_causal", False):
        attn_mask = attn_mask & torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool, device=q.device).tril()
    with sdpa_kernel(SDPBackend.MATH):
        return functional.scaled_dot_product_attention(q, k, v, attn_mask, **options)


def assert_like_pytorch(inputs, with_gradients, **options):
    case = [list(given.shape) for given in inputs], list(options)
    assert_agrees(partial(sdpa, **options), partial(pytorch, **options), inputs, with_gradients, case)


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(2, 2, 70, 64)] * 3, {}),
        ([(2, 9, 40), (2, 30, 40), (2, 30, 56)], {"scale": 0.3}),
        ([(5, 64), (5, 64), (5, 8)], {"scale": -0.2}),
        ([(1, 1, 5, 64)] * 3, {"scale": 0.0}),
        ([(1, 4, 9, 64), (1, 2, 9, 64), (1, 2, 9, 64)], {"enable_gqa": True}),
        ([(1, 6, 9, 64), (1, 2, 9, 64), (1, 3, 9, 64)], {"enable_gqa": True}),
        ([(2, 1, 1, 7, 33), (1, 2, 2, 7, 33), (1, 7, 35)], {}),
        ([(0, 2, 4, 64)] * 3, {}),
        ([(1, 2, 0, 64), (1, 2, 4, 64), (1, 2, 4, 64)], {}),
    ],
)
def test_shapes_and_scales_mean_what_they_do_in_pytorch(device, shapes, options):
    for is_causal in [True, False][: 1 + is_thorough(device)]:
        assert_like_pytorch(drawn(device, *shapes), True, is_causal=is_causal, **options)


def test_masks_mean_what_they_do_in_pytorch(device):
    inputs = drawn(device, (2, 2, 140, 64), (2, 1, 270, 64), (2, 1, 270, 24))
    chance, distance = torch.rand(2, 2, 140, 270), torch.arange(270) - torch.arange(140)[:, None]
    lonely = torch.zeros(140, 270, dtype=torch.bool)
    lonely[77, 201] = lonely[139, 269] = True
    masks = [
        chance < 0.5,
        lonely,
        ~lonely,
        torch.arange(270) >= torch.tensor([0, 200]).view(2, 1, 1, 1),
        torch.where(distance.abs() < 9, distance / 4, -torch.inf).half(),
        torch.where(lonely, 9.0, 0.0) * torch.tensor([0, 1]).view(2, 1, 1),
    ]
    for mask in masks:
        assert_like_pytorch(inputs, is_thorough(device), attn_mask=mask.to(device))
    assert_like_pytorch(inputs, is_thorough(device), attn_mask=masks[3].to(device), is_causal=True)
    # The lowest number hides a key only if the query has a better one.
    lowest = torch.where(masks[3] & (distance < 128), 0, torch.finfo(torch.float32).min).to(device)
    assert_like_pytorch(inputs, False, attn_mask=lowest)
    more_queries = drawn(device, (1, 1, 20, 64), (1, 1, 7, 64), (1, 1, 7, 64))
    assert_like_pytorch(more_queries, is_thorough(device), is_causal=True)
    nested = drawn(device, *[(2, 2, 1, 5, 64)] * 3)
    assert_like_pytorch(nested, is_thorough(device), attn_mask=torch.rand(2, 1, 1, 1, 5).to(device))


@on_a_gpu
@pytest.mark.parametrize(("size", "value_size"), [(32, 20), (80, 96), (128, 128), (192, 128), (256, 200)])
def test_every_size_of_head(size, value_size):
    shapes = [(3, 24, 333, size), (3, 4, 333, size), (3, 4, 333, value_size)]
    inputs = drawn("cuda", *shapes, dtype=torch.bfloat16)
    assert_like_pytorch(inputs, True, is_causal=True, enable_gqa=True)
    assert_like_pytorch(inputs, size >= 128, attn_mask=torch.rand(333, 333, device="cuda") < 0.3, enable_gqa=True)


@pytest.mark.parametrize(("name", "diagonal"), [("causal_lower_right", 18), ("causal_upper_left", 0)])
def test_a_causal_bias_names_a_triangle(device, name, diagonal):
    inputs, make = drawn(device, (1, 2, 19, 64), (1, 2, 37, 64), (1, 2, 37, 64)), getattr(bias, name)
    seen = torch.ones(19, 37, dtype=torch.bool, device=device).tril(diagonal)
    for dropout in [0, 1e-12][: 1 + is_thorough(device)]:
        ours = partial(sdpa, attn_mask=make(19, 37), dropout_p=dropout)
        assert_agrees(ours, partial(pytorch, attn_mask=seen), inputs, is_thorough(device))
    with refused("expects", "19 by 36"):
        sdpa(*inputs, make(19, 36))


def test_no_keys_give_zeros(device):
    inputs = drawn(device, (1, 2, 3, 64), (1, 2, 0, 64), (1, 2, 0, 64))
    out, *gradients = outcome(partial(sdpa, is_causal=True), inputs, is_thorough(device))
    assert out.shape == (1, 2, 3, 64) and not any(found.any() for found in (out, *gradients))


def test_dropout_is_fair_and_the_same_in_both_passes(device):
    only_if_thorough(device)
    q, k, v = inputs = drawn(device, (2, 2, 150, 64), (2, 1, 192, 64), (2, 1, 192, 64))

    def dropped(q, k, v, seed=7, probability=0.25):
        torch.manual_seed(seed)
        return sdpa(q, k, v, dropout_p=probability)

    # With equal weights, values that each pick one key show which weights are left.
    picks = torch.eye(192, device=device).half().expand(2, 1, 192, 192).split(64, 3)
    kept = torch.cat([dropped(0 * q, k, part) for part in picks], 3) > 0
    assert abs(kept.double().mean() - 0.75) < 0.01
    for axis, distance in [(0, 1), (1, 1), (2, 1), (3, 1), (2, 8), (3, 8), (2, 64), (3, 128)]:
        assert abs((kept & kept.roll(distance, axis)).double().mean() - 0.75**2) < 0.01, (axis, distance)
    assert_agrees(dropped, lambda q, k, v: (q @ k.mT / 8).softmax(3) * kept / 0.75 @ v, inputs, True)
    assert not torch.equal(dropped(q, k, v), dropped(q, k, v, seed=8))
    assert not dropped(q, k, v, probability=1.0).any()


def test_the_result_and_gradients_lie_as_the_inputs_do(device):
    inputs = [given.transpose(1, 2) for given in drawn(device, *[(2, 9, 3, 64)] * 3)]
    assert all(found.transpose(1, 2).is_contiguous() for found in outcome(partial(sdpa, is_causal=True), inputs, True))


def test_what_it_cannot_do_is_an_error(device):
    q, mask = torch.zeros(2, 4, 5, 64, device=device).half(), torch.zeros(5, 5, device=device)
    for code, text, arguments, options in [
        ("type-mismatch", "float32", [q.float()] * 3, {}),
        ("type-mismatch", "bfloat16", [q, q, q.bfloat16()], {}),
        ("type-mismatch", "int32", [q, q, q, mask.int()], {}),
        ("expects", "does not broadcast", [q, q, q, mask[:3]], {}),
        ("expects", "enable_gqa", [q, q[:, :2], q[:, :2]], {}),
        ("expects", "divide", [q, q[:, :3], q[:, :3]], {"enable_gqa": True}),
        ("expects", "[2, 4, 4, 64]", [q, q, q[:, :, :4]], {}),
        ("expects", "batches", [q, q[:0], q], {}),
        ("expects", "256", [q.repeat(1, 1, 1, 5)] * 3, {"is_causal": True}),
        ("unsupported", "packedAttention", [torch.nested.nested_tensor(list(q), layout=torch.jagged)] * 3, {}),
        ("out-of-range", "dropout_p", [q] * 3, {"dropout_p": 1.5}),
        ("autograd", "Detach", [q, q, q, mask.clone().requires_grad_()], {}),
    ]:
        with refused(code, text):
            sdpa(*arguments, **options)
    with torch.autocast(device, torch.float16):
        assert sdpa(q.float(), q.float(), q, is_causal=True).dtype == torch.float16


def unfused(qkv):
    q, k, v = qkv.unflatten(2, (8, 64)).transpose(1, 2).split([4, 2, 2], 1)
    return pytorch(q, k, v, is_causal=True, enable_gqa=True).transpose(1, 2).flatten(2)


def test_each_form_compiles_once_for_every_length(library, device):  # noqa: F811
    def ours(qkv, q):
        fused = tsuba.torch.self_attention(qkv, 4, 2, causal=True)
        return fused, sdpa(q, q, q, is_causal=True), library.causalAttention(q, q, q)

    def theirs(qkv, q):
        return unfused(qkv), pytorch(q, q, q, is_causal=True), pytorch(q, q, q, is_causal=True)

    run, _ = compiled(ours, dynamic=is_thorough(device))
    for tokens, stance in [(9, "default"), (20, "fail_on_recompile")][: 1 + is_thorough(device)]:
        inputs = drawn(device, (2, tokens, 512), (3, tokens, 64))
        for function in (ours, run):
            with torch.compiler.set_stance(stance):
                assert_agrees(function, theirs, inputs, True, tokens)


def test_masks_and_dropout_compile(device):
    only_if_thorough(device)
    inputs, mask = drawn(device, *[(2, 2, 20, 64)] * 3), torch.rand(20, 20, device=device) < 0.7
    results = []
    for function in (sdpa, compiled(sdpa)[0]):
        torch.manual_seed(3)
        results.append(outcome(partial(function, attn_mask=mask, dropout_p=0.5), inputs, True))
    torch.testing.assert_close(*results)


def test_the_log_sum_exp_has_a_gradient(library, device):  # noqa: F811
    def theirs(q, k, v):
        hidden = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=device).triu(k.shape[2] - q.shape[2] + 1)
        return weighed((q @ k.mT * 0.25).masked_fill(hidden, -torch.inf), v)

    for queries, keys in [(9, 140), (12, 5)]:
        inputs = drawn(device, (1, 2, queries, 64), (1, 1, keys, 64), (1, 1, keys, 64))
        assert_agrees(lambda *given: library.causalAttentionWithLogSumExp(*given, 0.25), theirs, inputs, True)


def test_a_gradient_changes_nothing_about_what_is_refused(library, device):  # noqa: F811
    q, k = drawn(device, (2, 3, 1, 5, 64), (3, 2, 1, 5, 64))
    for needs_gradient in (False, True):
        for keys in (k, q[..., :4, :].detach()):
            with refused("expects"):
                library.causalAttention(q.requires_grad_(needs_gradient), keys, keys)


@on_a_gpu
def test_deterministic_algorithms_give_the_same_bits():
    inputs = drawn("cuda", *[(2, 4, 3000, 64)] * 3)
    torch.use_deterministic_algorithms(True)
    try:
        runs = [outcome(partial(sdpa, is_causal=True), inputs, True) for _ in range(3)]
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(one, other) for run in runs for one, other in zip(run, runs[0], strict=True))


def test_the_manual(library, device):  # noqa: F811
    q, k, v, out = drawn(device, *[(1, 1, 5, 64)] * 4)
    names = {"library": library, "q": q, "k": k, "v": v, "out": out}
    exec(block("attention.md#the-plain-forms python"), names)
    torch.testing.assert_close(out, pytorch(q, k, v, is_causal=True, scale=128**-0.5), atol=2e-3, rtol=0)
    exec(block("attention.md#from-pytorch python"), names)
    torch.testing.assert_close(names["out"], pytorch(q, k, v, is_causal=True), atol=2e-3, rtol=0)
