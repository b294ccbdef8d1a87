"""The transpose, the portable matrix product, and the routing of tokens to experts."""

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


@portable_too
def test_transpose(place):
    kind = "f16"
    for shape in [(0, 5), (5, 0), (1, 1), (64, 128), (136, 72), (130, 67), (64, 65)]:
        x = random(shape, kind)
        assert_equal(launch(library(place).transpose[kind], x, Blank(shape[::-1], kind))[1], x.T)


def test_transpose_takes_any_strides():
    x, out = random((128, 128), "f16"), np.zeros((128, 64), np.float16)
    library("cpu").transpose.f16.launch(x[:, ::2], out.T)
    assert_equal(out, x[:, ::2])


@portable_too
def test_tiled_matmul(place):
    matmul = library(place).tiledMatmul
    for m, n, k in [(0, 3, 3), (3, 3, 0), (1, 1, 1), (64, 64, 32), (70, 130, 37)]:
        a, b = random((m, k)), random((k, n), seed=1)
        assert_close(launch(matmul, a, b, Blank((m, n)))[2], a.astype(np.float64) @ b)
    assert_refused("a.shape[1] === b.shape[0]", matmul, a, a, Blank((m, k)))


@devices
@pytest.mark.parametrize(
    ("tokens", "count", "k", "width"), [(0, 4, 2, 8), (9, 70, 3, 2100), (1030, 3, 2, 5), (2, 32, 32, 0)]
)
def test_routing(place, tokens, count, k, width):
    kernels, scores, x = library(place), np.round(random((tokens, count)) * 2), random((tokens, width), "bf16")
    _, experts, weights = launch(kernels.moeTopK.f32, scores, Blank((tokens, k), "i32"), Blank((tokens, k)))
    chosen = np.argsort(-scores, axis=1, kind="stable")[:, :k].astype(np.int32)
    powers = np.exp(np.take_along_axis(scores, chosen, 1).astype(np.float64))
    powers /= powers.sum(1, keepdims=True)
    assert_equal(experts, chosen)
    assert_close(weights, powers)

    chosen[::4, 0], chosen[1::4, 1] = -1, count
    _, slots, offsets = launch(kernels.moeAssign, chosen, Blank((tokens, k), "i32"), Blank(count + 1, "i32"))
    kept = (chosen >= 0) & (chosen < count)
    order = np.argsort(np.where(kept, chosen, count).ravel(), kind="stable")
    assert_equal(slots, np.where(kept, np.argsort(order).reshape(tokens, k), -1).astype(np.int32))
    assert_equal(offsets, np.cumsum([0, *np.bincount(chosen[kept], minlength=count)], dtype=np.int32))

    grouped = launch(kernels.moeDispatch.bf16, x, slots, Blank((int(kept.sum()), width), "bf16"))[2]
    assert_equal(grouped, x[order[: kept.sum()] // k])
    y = random(tsuba.gather(grouped).shape, "bf16", 1)
    out = launch(kernels.moeCombine.bf16, y, slots, weights, Blank((tokens, width), "bf16"))[3]
    assert_close(out, ((powers * kept)[..., None] * y[tsuba.gather(slots)].astype(np.float64)).sum(1), "bf16")
