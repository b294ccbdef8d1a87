"""The kernels of the pages on Triton and on rows compute what those say."""

import math

import ml_dtypes
import numpy as np
import pytest

import tsuba
from tests.docs.pages import block, blocks
from tests.sources import DEVICES, run

pytestmark = pytest.mark.parametrize("device", DEVICES)
ALIASES = "type Matrix = const_view<f32, 2>; type Vector = const_view<f32, 1>;"


def compiled(device, key):
    text = "".join(blocks(key))
    source = block("from-triton.md#coming-from-triton ts") + ("" if "type Matrix" in text else ALIASES) + text
    return tsuba.compile(source, device=device)


def normal(*shape, kind="f4"):
    return np.random.default_rng(shape).standard_normal(shape).astype(kind)


def launch(kernel, *arguments):
    return run(kernel, *arguments, grid=None)


def assert_close(found, expected, tolerance=1e-5):
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def test_add(device):
    x = normal(5001)
    assert_close(launch(compiled(device, "from-triton.md#adding-vectors ts").add, x, 2 * x, 0 * x)[2], 3 * x)


def test_softmax(device):
    x = normal(3, 5001)
    assert_close(launch(compiled(device, "from-triton.md#softmax ts").softmax, x, x)[1], softmax(x))


def test_matmul(device):
    a, b, kernel = (
        normal(130, 72, kind="f2"),
        normal(72, 40, kind="f2"),
        compiled(device, "from-triton.md#a-matrix-product ts"),
    )
    product = a.astype("f8") @ b
    assert_close(launch(kernel.matmul, a, b, np.zeros((130, 40), "f2"))[2], np.maximum(product, product / 100), 1e-3)


def test_dropout(device):
    kernel, x = compiled(device, "from-triton.md#dropout ts").dropout, normal(9001)
    out, again, other = (launch(kernel, x, x, 0.25, seed)[1] for seed in (7, 7, 8))
    assert_close(out, np.where(out == 0, 0, x / 0.75))
    assert abs((out == 0).mean() - 0.25) < 0.02 and (out == again).all() and (out != other).mean() > 0.3


def test_layer_norm(device):
    kernels, x, dy = compiled(device, "from-triton.md#layernorm ts"), normal(11, 1100) + 1, normal(11, 1100) ** 2
    weight, bias, rows = *normal(2, 1100), np.zeros(11, "f4")
    *_, out, means, scales = launch(kernels.layerNorm, x, weight, bias, x, rows, rows)
    *_, dx, dw, db = launch(kernels.layerNormBackward, x, dy, weight, means, scales, x, 0 * bias, 0 * bias)

    def forward(x):
        return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)

    x, nudge = x.astype("f8"), normal(1100).astype("f8") * 1e-6
    assert_close(out, forward(x) * weight + bias)
    assert_close(dx @ nudge, ((forward(x + nudge) - forward(x)) * weight * dy).sum(1), 1e-4)
    assert_close(dw, (dy * forward(x)).sum(0))
    assert_close(db, dy.sum(0))


def test_attention(device):
    q, k, v = normal(3, 2, 150, 64, kind="f2")
    out = launch(compiled(device, "from-triton.md#attention ts").attention, q, k, v, q, 0.125)[3]
    scores = np.where(np.tri(150), q.astype("f8") @ k.swapaxes(1, 2) / 8, -np.inf)
    assert_close(out, softmax(scores) @ v, 2e-3)


def test_derivative(device):
    x, kernel = normal(3001), compiled(device, "from-triton.md#functions-from-libdevice ts").geluBackward
    slopes = (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2 + x * np.exp(-x * x / 2) / (2 * math.pi) ** 0.5
    assert_close(launch(kernel, x, x + 1, x)[2], slopes * (x + 1))


def test_grouped_matmul(device):
    kernel, starts = compiled(device, "from-triton.md#a-grouped-product ts").groupedMatmul, np.uint32([0, 70, 70, 75])
    a, b = normal(75, 72, kind="f2"), normal(3, 72, 136, kind="f2")
    expected = np.vstack([a[:70].astype("f8") @ b[0], a[70:].astype("f8") @ b[2]])
    assert_close(launch(kernel, a, b, np.zeros((75, 136), "f2"), starts, 70)[2], expected, 1e-3)


def test_block_scales(device):
    a, b = (normal(rows, 256, kind=ml_dtypes.float8_e4m3fn) for rows in (70, 136))
    kernel, scales = compiled(device, "from-triton.md#block-scales ts").scaledMatmul, (normal(70, 2), normal(2, 2))
    left, right = (
        a.astype("f8") * scales[0].repeat(128, 1),
        b.astype("f8") * np.kron(scales[1], np.ones((128, 128)))[:136],
    )
    assert_close(launch(kernel, a, b, np.zeros((70, 136), "f2"), *scales)[2], left @ right.T, 2e-3)


def test_cross_entropy(device):
    kernel = tsuba.compile(block("tile-rows.md#rows-reductions-and-indices ts"), device=device).crossEntropy
    logits, labels = normal(5, 2501), np.uint32([0, 2500, 7, 1024, 1023])
    *_, losses, guesses, slopes = launch(kernel, logits, labels, np.zeros(5, "f4"), labels, logits)
    assert_close(losses, -np.log(softmax(logits)[range(5), labels]))
    assert_close(slopes, softmax(logits) - np.eye(2501)[labels])
    assert (guesses == logits.argmax(1)).all()


def test_a_reduction_of_tuples(device):
    source = f"""
    import type {{ f32, view }} from "@tsuba/gpu/types.js";
    import {{ load, reduce, store, tileKernel }} from "@tsuba/tiles/index.js";
    export const stretch = tileKernel({{ name: "stretch", tile: [64], over: (x) => x.shape }}, (x: view<f32, 1>) => {{
      const tile = load(x);
      {block("tile-rows.md#reductions-and-scans ts")}
      store(x, tile.sub(least).div(most - least));
    }});"""
    assert_close(launch(tsuba.compile(source, device=device).stretch, np.float32([3, 5, 4]))[0], [0, 1, 0.5])
