"""The tensor cores' matrix product against float64. Runs on the CPU are checked."""

import math
from functools import cache

import numpy as np
import pytest

import tsuba
from tests.docs.pages import block
from tests.sources import DEVICES
from tests.tensorcore.support import DTYPES, build_for_cuda, product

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


@cache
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


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("sm", "m", "n", "k"),
    [
        ("90a", 200, 504, 328),
        ("90a", 7, 500, 4104),
        ("90a", 17, 40, 8200),
        ("90a", 63, 63, 63),
        ("90a", 129, 16, 0),
        (80, 70, 200, 136),
    ],
)
def test_the_library_takes_any_size(device, sm, m, n, k):
    """On the CPU device, each size reaches another kind of kernel."""
    a, b, place = normal("bf16", m, k) / DTYPES["bf16"](8), normal("bf16", k, n), tsuba.device(device)
    assert_rounded(tsuba.gather(library(device, sm).matmul(place.upload(a), place.upload(b))), product(a, b), "bf16")


@pytest.mark.parametrize("device", DEVICES)
def test_a_block_takes_many_tiles_in_several_bands(device):
    """The width is ragged, so threads store the last columns themselves while the next tile's products run."""
    kernel, a, b = made('makeMatmul<bf16>("made")', device, "90a"), normal("bf16", 2400, 72), normal("bf16", 72, 264)
    left, right, c = map(kernel.device.upload, (a, b, poisoned("bf16", 2400, 264)))
    parts = [tsuba.tensor_map(part, (rows, 263), (264, 1)) for part, rows in ((right, 72), (c, 2400))]
    kernel.launch(left, *parts, grid=6)
    expected = product(a, b)
    expected[:, 263] = np.nan
    assert_rounded(tsuba.gather(c), expected, "bf16")


@pytest.mark.parametrize("device", DEVICES)
def test_slices_of_any_length_leave_their_surroundings_alone(device):
    kernel = made('makeMatmul<bf16>("made")', device, "90a")
    a, b = normal("bf16", 40, 48), normal("bf16", 48, 328)
    for m, n, k in [(35, 37, 45), (1, 37, 48), (17, 1, 3), (40, 321, 9)]:
        left, right, c = map(kernel.device.upload, (a, b, np.ones((40, 328), DTYPES["bf16"])))
        parts = [(left, (m, k), (48, 1)), (right, (k, n), (328, 1)), (c, (m, n), (328, 1))]
        kernel.launch(*(tsuba.tensor_map(*part) for part in parts))
        expected = np.ones((40, 328))
        expected[:m, :n] = product(a[:m, :k], b[:k, :n])
        assert_rounded(tsuba.gather(c), expected, "bf16")


@pytest.mark.parametrize("device", DEVICES)
def test_bias_and_gelu_are_fused(device):
    x, weights, bias = normal("f16", 5, 168), normal("f16", 41, 168), normal("f16", 41)
    place = tsuba.device(device)
    out = tsuba.gather(library(device, "90a").linearGelu(*map(place.upload, (x, weights, bias))))
    sums = product(x, weights.T) + bias
    exact = sums * np.vectorize(math.erfc)(-sums / math.sqrt(2)) / 2
    np.testing.assert_allclose(out.astype(np.float64), exact, rtol=6e-4, atol=2e-5)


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


@pytest.mark.parametrize(
    "shapes",
    [
        [(8, 8), (16, 8), (8, 8)],
        [(8, 8), (8, 8), (9, 8)],
        [(2, 8, 8), (3, 8, 8), (3, 8, 8)],
        [(2, 8, 8), (8, 8), (8, 8)],
    ],
    ids=["k", "m", "batches", "the result's batches"],
)
def test_what_cannot_be_multiplied_is_refused(shapes):
    with pytest.raises(tsuba.TsubaError) as caught:
        library("cpu", "90a").matmul["bf16"].launch(*(normal("bf16", *shape) for shape in shapes))
    assert caught.value.code == "expects"


@pytest.mark.parametrize(("sm", "instruction"), [(80, "mma.sync"), ("90a", "wgmma.mma_async")])
def test_each_form_builds_with_no_spill_or_other_warning(sm, instruction, no_race_prover):
    """The prover has both forms in the tests above."""
    files = build_for_cuda(f'{IMPORTS}export const made = makeLinear<bf16>("made", gelu);', sm)
    assert any(instruction.encode() in text for name, text in files.items() if name.endswith(".ptx"))


def test_the_manual():
    a, b, weights, bias = (normal("bf16", *shape) for shape in [(3, 9), (9, 5), (7, 5), (7,)])
    names = dict(
        zip(["a", "b", "weights", "bias"], map(tsuba.device("cpu").upload, (a, b, weights, bias)), strict=True)
    )
    exec(block("products.md#matrix-products python"), {"library": library("cpu", "90a")}, names)
    c, y = tsuba.gather([names["c"], names["y"]])
    assert_rounded(c, product(a, b), "bf16")
    assert_rounded(y, product(c, weights.T) + bias, "bf16")
