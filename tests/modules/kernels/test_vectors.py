"""Reductions, scans, the histogram and the sort."""

import numpy as np
import pytest

import tsuba
from tests.modules.kernels.running import (
    Blank,
    assert_close,
    assert_equal,
    assert_refused,
    devices,
    launch,
    library,
    portable_too,
    random,
)

SIZES = [0, 1, 1023, 8192, 16384, 40_003]


@portable_too
def test_reductions(place):
    kernels = library(place)

    def reduced(first, second, x, kind):
        return launch(second, launch(first, x, Blank(3, kind))[1], Blank(1, kind))[1]

    for size in SIZES:
        x, whole = random(size), random(size, "i32")
        assert_close(reduced(kernels.sum.f32, kernels.sum.f32, x, "f32"), x.sum(dtype=np.float64)[None], scale=50)
        assert_equal(reduced(kernels.max.f32, kernels.max.f32, x - 9, "f32"), (x - 9).max(initial=-np.inf)[None])
        assert_equal(reduced(kernels.min.i32, kernels.min.i32, whole, "i32"), whole.min(initial=2**31 - 1)[None])
    halves = np.abs(random(SIZES[-1], "f16")) * 100
    assert_close(reduced(kernels.sum.f16, kernels.sum.f32, halves, "f32"), halves.sum(dtype=np.float64)[None])


@devices
def test_scan_reuses_its_scratch(place):
    kernels = library(place)
    scratch, _ = launch(kernels.fill.u64, Blank(64, "u64"), 0)
    for size in [300_001, *SIZES, 300_001]:
        x = random(size, "i32", size)
        assert_equal(launch(kernels.scan.i32, x, Blank(size, "i32"), scratch)[1], np.cumsum(x, dtype=np.int32))
    x = np.abs(random(SIZES[-1]))
    assert_close(launch(kernels.scan.f32, x, Blank(x.size), scratch)[1], np.cumsum(x, dtype=np.float64))
    assert_refused("scratch.shape[0] >", kernels.scan.f32, x, Blank(x.size), Blank(2, "u64"))


@portable_too
def test_two_pass_scan(place):
    scan = library(place).twoPassScan.f32
    for size, chunks in [*((size, 3) for size in SIZES), (5000, 260)]:
        x = np.abs(random(size))
        _, totals = launch(scan.first, x, Blank(chunks))
        assert_close(launch(scan.second, x, totals, Blank(size))[2], np.cumsum(x, dtype=np.float64))


@devices
def test_factories_take_an_operator_that_does_not_commute(place):
    source = """
        import type { u32 } from "@tsuba/gpu/types.js";
        import { makeScan } from "@tsuba/kernels/scan.js";
        export const latest = makeScan<u32>("latest", (a, b) => (b === 0 ? a : b), 0, { threads: 32, items: 4 });
    """
    latest = tsuba.compile(source, device=place, checked=place == "cpu").latest
    x = np.where(random(20_000) > 3, np.arange(20_000), 0).astype(np.uint32)
    assert_equal(launch(latest, x, Blank(x.size, "u32"), np.zeros(200, np.uint64))[1], np.maximum.accumulate(x))


@portable_too
def test_histogram(place):
    histogram = library(place).histogram
    for size in [*SIZES, 100_001]:
        x = random(size, "u32").astype(np.uint8)
        counts = launch(histogram.u8, x, np.ones(256, np.uint32))[1]
        assert_equal(counts, np.bincount(x, minlength=256).astype(np.uint32) + 1)
    x = random(10_000, "i32") >> 22
    counts = launch(histogram.i32, x, np.zeros(100, np.uint32))[1]
    assert_equal(counts, np.bincount(x[(x >= 0) & (x < 100)], minlength=100).astype(np.uint32))
    assert_refused("counts.shape[0] <= bins", histogram.i32, x, Blank(257, "u32"))


def test_a_histogram_of_floats_does_not_compile():
    source = """
        import type { f32 } from "@tsuba/gpu/types.js";
        import { makeHistogram } from "@tsuba/kernels/histogram.js";
        export const floats = makeHistogram<f32>("floats");
    """
    with pytest.raises(tsuba.TsubaError, match="values are integers"):
        tsuba.compile(source, device="cpu")


@devices
def test_sort(place):
    kernels, kind = library(place), "f32"
    for size in [0, 1, 8192, 20_001]:
        x = random(size, kind)
        x[::3], x[1::50] = x[:1], np.inf
        scratch, _ = launch(kernels.fill.u32, Blank(1280 + 1024 * -(-size // 8192), "u32"), 0)
        keys, spare = launch(kernels.sort[kind].count, x, scratch)[0], Blank(size, kind)
        for digit in range(4):
            spare, keys, *_ = launch(kernels.sort[kind].sweep, keys, spare, scratch, digit)
        assert_equal(keys, np.sort(x))
    assert_refused("place < PASSES", kernels.sort[kind].sweep, keys, spare, scratch, 4)
