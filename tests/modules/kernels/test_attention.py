"""Attention on the tensor cores against float64. Runs on the CPU are checked."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import tsuba
from tests.modules.kernels.running import TYPES, Blank, assert_close, assert_refused, random
from tests.modules.kernels.test_matmul import library
from tests.sources import DEVICES
from tests.tensorcore.support import build_for_cuda
from tsuba.workspace import SHIPPED

FORMS = pytest.mark.parametrize("sm", [80, "90a"])
IMPORTS = """
import { makeAttention } from "@tsuba/kernels/attention/forward.js";
import type { bf16, f16 } from "@tsuba/gpu/types.js";
"""


def without_wgmma():
    """The library's source with the choices for sm_80, which on a Hopper card it never makes itself."""
    source = (SHIPPED / "kernels/src/attention/forward.ts").read_text("utf-8")
    source = source.replace('"./', '"@tsuba/kernels/attention/').replace('"../', '"@tsuba/kernels/')
    source = source.replace('targetHas("90a")', "false")
    types = 'import type { bf16, f16 } from "@tsuba/gpu/types.js";'
    return types + source.replace("threads: 128", "maxSm: 80, threads: 128")


@cache
def attention_for(device, sm, causal, kind, size):
    if (device, sm) == ("cuda", 80):
        made = f'makeAttention<{kind}>("made", {size}, {{ causal: {str(causal).lower()} }})'
        return tsuba.compile(f"{without_wgmma()}export const made = {made};").made
    if device == "cpu" and (sm == "90a") != causal:
        pytest.skip("compiling for the CPU is slow, so each form has one of the two kernels there")
    if device == "cpu" and not causal:
        # Small tiles are the same code, and compile far sooner for the CPU.
        options = "{ rows: 64, keys: 16 }"
        source = f'{IMPORTS}export const made = makeAttention<{kind}>("made", {size}, {options});'
        return tsuba.compile(source, device=device, sm=sm, checked=True).made
    kernel = library(device, sm)[f"{'causal_' * causal}attention_{kind}_{size}"]

    def launch(q, k, v, out, scale, grid=None):
        kernel.launch(q, k, v, out, None, scale, None, False, grid=grid)

    return SimpleNamespace(device=kernel.device, launch=launch)


def kernel_for(device, sm, causal):
    return attention_for(device, sm, causal, *(("f16", 128) if causal else ("bf16", 64)))


def exact(q, k, v, scale, causal):
    q, k, v = (np.repeat(heads.astype(np.float64), q.shape[1] // heads.shape[1], axis=1) for heads in (q, k, v))
    scores, queries, keys = q @ k.swapaxes(2, 3) * scale, q.shape[2], k.shape[2]
    if causal:
        scores = np.where(np.tri(queries, keys, keys - queries, dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=3, keepdims=True, initial=-np.inf))
    return weights @ v / weights.sum(axis=3, keepdims=True)


def operands(kind, size, batch, heads, key_heads, queries, keys):
    k, v = (random((batch, key_heads, keys, size), kind, seed) for seed in (1, 2))
    return random((batch, heads, queries, size), kind), k, v


def assert_attends(kernel, q, k, v, kind, causal, scale=0.125, grid=None):
    *given, out = (*map(kernel.device.upload, (q, k, v)), kernel.device.alloc(q.shape, kind))
    kernel.launch(*given, out, scale, grid=grid)
    assert_close(out, exact(q, k, v, scale, causal), kind)


@FORMS
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("causal", "kind", "size"), [(True, "f16", 128), (False, "bf16", 64)])
def test_ragged_and_empty_sizes(device, sm, causal, kind, size):
    kernel = kernel_for(device, sm, causal)
    sizes = [
        (1, 1, 1, 1, 1),
        (1, 1, 1, 130, 130),
        (2, 4, 2, 9, 20),
        (1, 1, 1, 70, 300),
        (0, 1, 1, 4, 4),
        (1, 1, 1, 0, 0),
    ]
    for shape in sizes + [(1, 1, 1, 140, 3)] * (not causal):
        assert_attends(kernel, *operands(kind, size, *shape), kind, causal)


@FORMS
@pytest.mark.parametrize("device", DEVICES)
def test_scores_may_rise_and_fall_far_along_the_keys(device, sm):
    q, k, v = operands("f16", 128, 1, 1, 1, 16, 400)
    q[..., 0], k[..., 0] = np.linspace(-8, 8, 16), np.arange(400) / 8 - 200
    assert_attends(kernel_for(device, sm, True), q, k, v, "f16", True, scale=0.5)


@FORMS
def test_the_largest_scale_picks_the_best_key(sm):
    q, k, v = operands("bf16", 64, 1, 1, 1, 4, 200)
    q[..., 0, :] = 0
    assert_attends(kernel_for("cpu", sm, False), q, k, v, "bf16", False, scale=1.99e38)


@FORMS
@pytest.mark.parametrize("device", DEVICES)
def test_a_query_of_nan_spoils_only_its_own_result(device, sm):
    q, k, v = operands("f16", 128, 1, 1, 1, 16, 200)
    q[..., 0], k[..., 130:, 0] = 8, 30
    q[..., :8, :] = np.nan
    assert_attends(kernel_for(device, sm, True), q, k, v, "f16", True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("grid", [1, 4, 7])
def test_a_block_takes_any_number_of_tiles(device, grid):
    kernel = kernel_for(device, "90a", True)
    assert_attends(kernel, *operands("f16", 128, 1, 3, 1, 129, 129), "f16", True, grid=grid)


@FORMS
def test_tokens_may_lie_before_heads_and_leave_their_surroundings_alone(sm):
    fused, out = random((2, 24, 3, 2, 64), "bf16"), np.ones((2, 24, 2, 72), TYPES["bf16"])
    fused[:, 19:] = np.nan
    q, k, v = fused[:, :19].transpose(2, 0, 3, 1, 4)
    kernel_for("cpu", sm, False).launch(q, k, v, out[:, :19, :, :64].swapaxes(1, 2), 0.125)
    expected = np.ones(out.shape)
    expected[:, :19, :, :64] = exact(q, k, v, 0.125, False).swapaxes(1, 2)
    assert_close(out, expected, "bf16")


@pytest.mark.parametrize(
    ("condition", "size", "shape", "scale"),
    [
        ("hasWholeGroups", 64, (1, 3, 2, 4, 4), 1.0),
        ("q.shape[3] === size", 32, (1, 1, 1, 4, 4), 1.0),
        ("everyQuerySeesAKey", 64, (1, 1, 1, 1, 0), 1.0),
        ("scale > 0", 64, (1, 1, 1, 4, 4), -1.0),
        ("scale < 2e38", 64, (1, 1, 1, 4, 4), 2.4e38),
    ],
)
def test_what_has_no_result_is_refused(condition, size, shape, scale):
    q, k, v = operands("bf16", size, *shape)
    assert_refused(condition, kernel_for("cpu", 80, False), q, k, v, Blank(q.shape, "bf16"), scale)


@pytest.mark.parametrize(
    ("condition", "shape", "scale"),
    [
        ("hasWholeGroups", (1, 3, 2, 4, 4), 1.0),
        ("everyQuerySeesAKey", (1, 1, 1, 5, 4), 1.0),
        ("scale > 0", (1, 1, 1, 4, 4), -1.0),
    ],
)
def test_the_routine_refuses_it_too(condition, shape, scale):
    q, k, v = operands("f16", 64, *shape)
    assert_refused(condition, library("cpu", "90a").causalAttention.f16[64], q, k, v, Blank(q.shape, "f16"), scale)


@pytest.mark.parametrize(("sm", "instruction"), [(80, "mma.sync"), ("90a", "wgmma.mma_async")])
def test_each_form_builds_with_no_spill_or_other_warning(sm, instruction):
    files = build_for_cuda(f'{IMPORTS}export const made = makeAttention<f16>("made", 128, {{ causal: true }});', sm)
    assert any(instruction.encode() in text for name, text in files.items() if name.endswith(".ptx"))
