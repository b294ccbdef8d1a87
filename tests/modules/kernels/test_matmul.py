"""The tensor cores' matrix product against float64. Runs on the CPU are checked."""

import math
from functools import cache

import numpy as np
import pytest

import tsuba
from tests.sources import DEVICES, run
from tests.tensorcore.support import DTYPES, build_for_cuda, product

FORMS = pytest.mark.parametrize("sm", [80, "90a"])
IMPORTS = """
import { makeFusedMatmul, makeLinear, makeMatmul, gelu } from "@tsuba/kernels/matmul.js";
import type { f8e4m3 } from "@tsuba/gpu/tensorcore.js";
import type { bf16, const_view, f16, f32 } from "@tsuba/gpu/types.js";
"""


@cache
def library(device, sm):
    return tsuba.load("@tsuba/kernels", device=device, sm=target(device, sm), checked=device == "cpu")


def target(device, sm):
    """Machine code for sm_80 does not run on a later generation, so a card gets its own target."""
    if device == "cpu":
        return sm
    major, minor = tsuba.device(device).capability
    if sm == "90a" and major != 9:
        pytest.skip("needs an sm_90 card")
    return sm if sm == "90a" else 10 * major + minor


def made(text, device, sm):
    source = f"{IMPORTS}export const made = {text};"
    return tsuba.compile(source, device=device, sm=target(device, sm), checked=device == "cpu").made


def normal(name, *shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(DTYPES[name])


def poisoned(name, *shape):
    return np.full(shape, np.nan, DTYPES[name])


def assert_rounded(got, exact, name):
    unit = {"f16": 2**-10, "bf16": 2**-7, "f32": 2**-10}[name]
    np.testing.assert_allclose(got.astype(np.float64), exact, rtol=unit * 0.6, atol=3e-3)


@FORMS
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("family", "name"), [("matmul", "bf16"), ("smallMatmul", "f16"), ("skinnyMatmul", "bf16")])
def test_ragged_and_empty_sizes(device, sm, family, name):
    kernel = getattr(library(device, sm), family)[name]
    for m, n, k in [(1, 8, 8), (300, 264, 328), (129, 16, 0), (0, 8, 8), (8, 0, 8)]:
        a, b = normal(name, m, k), normal(name, k, n)
        assert_rounded(run(kernel, a, b, poisoned(name, m, n), grid=None)[2], product(a, b), name)


@pytest.mark.parametrize("device", DEVICES)
def test_a_block_takes_many_tiles_in_several_bands(device):
    """The width is ragged, so threads store the last columns themselves while the next tile's products run."""
    kernel, a, b = library(device, "90a").matmul["bf16"], normal("bf16", 2400, 72), normal("bf16", 72, 264)
    left, right, c = map(kernel.device.upload, (a, b, poisoned("bf16", 2400, 264)))
    parts = [tsuba.tensor_map(part, (rows, 263), (264, 1)) for part, rows in ((right, 72), (c, 2400))]
    kernel.launch(left, *parts, grid=6)
    expected = product(a, b)
    expected[:, 263] = np.nan
    assert_rounded(tsuba.gather(c), expected, "bf16")


@FORMS
@pytest.mark.parametrize("device", DEVICES)
def test_slices_of_any_length_leave_their_surroundings_alone(device, sm):
    kernel = library(device, sm).matmul["bf16"]
    a, b = normal("bf16", 40, 48), normal("bf16", 48, 328)
    for m, n, k in [(35, 37, 45), (1, 37, 48), (17, 1, 3), (40, 321, 9)]:
        left, right, c = map(kernel.device.upload, (a, b, np.ones((40, 328), DTYPES["bf16"])))
        parts = [(left, (m, k), (48, 1)), (right, (k, n), (328, 1)), (c, (m, n), (328, 1))]
        kernel.launch(*(tsuba.tensor_map(*part) for part in parts))
        expected = np.ones((40, 328))
        expected[:m, :n] = product(a[:m, :k], b[:k, :n])
        assert_rounded(tsuba.gather(c), expected, "bf16")


@FORMS
@pytest.mark.parametrize("device", DEVICES)
def test_bias_and_gelu_are_fused(device, sm):
    x, weights, bias = normal("f16", 70, 24), normal("f16", 136, 24), normal("f16", 136)
    # Small tiles are the same code, and compile far sooner for the CPU.
    kernel = (
        made('makeLinear<f16>("small", gelu, { rows: 64, columns: 64 })', device, sm)
        if (device, sm) == ("cpu", 80)
        else library(device, sm).linearGelu["f16"]
    )
    out = run(kernel, x, weights, bias, poisoned("f16", 70, 136), grid=None)[3]
    sums = product(x, weights.T) + bias
    exact = sums * np.vectorize(math.erfc)(-sums / math.sqrt(2)) / 2
    np.testing.assert_allclose(out.astype(np.float64), exact, rtol=6e-4, atol=1e-5)


@pytest.mark.parametrize("sm", [89, "90a"])
@pytest.mark.parametrize("device", DEVICES)
def test_a_factory_takes_types_tiles_and_an_epilogue(device, sm):
    text = """makeFusedMatmul<f8e4m3, { by: f32; plus: const_view<f32, 2> }, f32>("scaled",
      { epilogue: (sum, row, column, { by, plus }) => sum * by + plus.get(row, column) },
      { transposedB: true, rows: 64, columns: 96, stages: 3, cluster: 1 })"""
    a, b = (np.round(normal("f32", rows, 144)).astype(DTYPES["f8e4m3"]) for rows in (67, 200))
    kernel, plus = made(text, device, sm), normal("f32", 67, 200)
    left, right, more, c = map(kernel.device.upload, (a, b, plus, poisoned("f32", 67, 200)))
    kernel.launch(left, right, {"by": 0.5, "plus": more}, c)
    assert_rounded(tsuba.gather(c), product(a, b.T) / 2 + plus, "f32")


@FORMS
@pytest.mark.parametrize(
    "shapes", [[(8, 8), (16, 8), (8, 8)], [(8, 8), (8, 8), (9, 8)], [(8, 12), (12, 8), (8, 8)]], ids=["k", "m", "rows"]
)
def test_what_cannot_be_multiplied_is_refused(sm, shapes):
    with pytest.raises(tsuba.TsubaError) as caught:
        library("cpu", sm).matmul["bf16"].launch(*(normal("bf16", *shape) for shape in shapes))
    assert caught.value.code in ("expects", "misaligned")


@pytest.mark.parametrize(("sm", "instruction"), [(80, "mma.sync"), ("90a", "wgmma.mma_async")])
def test_each_form_builds_with_no_spill_or_other_warning(sm, instruction):
    files = build_for_cuda(f'{IMPORTS}export const made = makeLinear<bf16>("made", gelu);', sm)
    assert any(instruction.encode() in text for name, text in files.items() if name.endswith(".ptx"))
