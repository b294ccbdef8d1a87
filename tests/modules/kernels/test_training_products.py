"""A layer's products for training, against NumPy in f64. The CPU device has 8 multiprocessors, and a GPU many more."""

import math

import numpy as np
import pytest

import tsuba
from tests.modules.kernels.running import TYPES, assert_close, library, placed, random

ON_GPU = [pytest.param("cuda", kind, marks=pytest.mark.gpu) for kind in ("bf16", "f16", "f32")]
everywhere = pytest.mark.parametrize(("place", "kind"), [("cpu", "bf16"), *ON_GPU])

FUSED = {"cpu": [(520, 72, 264), (130, 520, 264)], "cuda": [(9000, 72, 1032), (4229, 776, 3080), (20000, 8, 256)]}
"""Tokens, inputs and outputs that get the fused kernels: ragged, with few steps and many, and several tiles a block."""
PLAIN = {"cpu": [], "cuda": [(1, 1, 1), (7, 13, 5), (300, 64, 100), (9000, 70, 1030), (0, 8, 8), (5, 0, 8), (5, 8, 0)]}


def call(place, name, *arguments):
    routine = getattr(library(place), name)
    return routine(*(placed(tsuba.device(place), argument) for argument in arguments))


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def gelu(x, is_tanh):
    if is_tanh:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    erf = np.vectorize(math.erf, otypes=[float])
    return x / 2 * (1 + erf(x / math.sqrt(2)))


def weights_of(outputs, inputs, kind, spread):
    return (random((outputs, inputs), seed=1) * spread).astype(TYPES[kind])


@everywhere
def test_gelu_and_its_slopes(place, kind):
    for tokens, inputs, outputs in FUSED[place] + PLAIN[place]:
        x, bias = random((tokens, inputs), kind), random(outputs, kind, 2)
        weights = weights_of(outputs, inputs, kind, max(inputs, 1) ** -0.5)
        sums = wide(x)[0] @ wide(weights)[0].T + wide(bias)[0]
        for is_tanh in [True, *[False] * (place == "cuda" and sums.size < 6e6)]:
            out, slopes = call(place, "linearGeluWithSlopes", x, weights, bias, is_tanh)
            assert_close(out, gelu(sums, is_tanh), kind)
            assert_close(slopes, (gelu(sums + 1e-5, is_tanh) - gelu(sums - 1e-5, is_tanh)) / 2e-5, kind)


@everywhere
def test_the_inputs_gradient(place, kind):
    for tokens, outputs, inputs in FUSED[place] + PLAIN[place]:
        dy, slopes = random((tokens, outputs), kind), random((tokens, inputs), kind, 2)
        weights = weights_of(outputs, inputs, kind, max(outputs, 1) ** -0.5)
        dx = call(place, "linearInputGradient", dy, weights, slopes)
        assert_close(dx, np.matmul(*wide(dy, weights)) * wide(slopes)[0], kind)


@everywhere
def test_the_parameters_gradients(place, kind):
    fused = {"cpu": [(2100, 264, 136)], "cuda": [(9000, 760, 776), (4100, 3072, 768), (4100, 768, 2304)]}
    for tokens, inputs, outputs in fused[place] + PLAIN[place]:
        dy, x = random((tokens, outputs), kind), random((tokens, inputs), kind, 1)
        dweights, dbias = call(place, "linearParameterGradients", dy, x)
        assert_close(dweights, wide(dy)[0].T @ wide(x)[0], kind, math.sqrt(tokens) / 4)
        assert_close(dbias, wide(dy)[0].sum(0), kind, math.sqrt(tokens) / 4)


@pytest.mark.gpu
@pytest.mark.parametrize("is_tanh", [False, True])
def test_gelu_is_flat_far_from_zero(is_tanh):
    x = np.array([[-3e38], [-1e5], [-30], [30], [1e5], [3e38], [np.nan]], np.float32)
    out, slopes = call("cuda", "linearGeluWithSlopes", x, np.ones((1, 1), np.float32), np.zeros(1, np.float32), is_tanh)
    assert_close(out, np.maximum(wide(x)[0], 0))
    assert_close(slopes, np.heaviside(wide(x)[0], 0))


@everywhere
def test_a_last_layers_cross_entropy(place, kind):
    """Small whole numbers make every logit exact. The first tokens have losses that are huge, tiny, or not defined."""
    fused = {"cpu": [(140, 24, 320)], "cuda": [(300, 776, 8256), (2100, 24, 1088)]}
    for tokens, inputs, classes in fused[place] + [(7, 13, 5), (9, 24, 1000)] * (place == "cuda"):
        chance = np.random.default_rng(0)
        x, weights = (chance.integers(-1, 2, (rows, inputs)) / 2 for rows in (tokens, classes))
        labels = chance.integers(0, classes, tokens).astype(np.int32 if tokens == 9 else np.int64)
        x[:2], labels[:6] = 64 * weights[0], [1, 0, -100, classes, -1, classes - 1]
        given = x.astype(TYPES[kind]), weights.astype(TYPES[kind]), labels, -100
        losses, gradient, factors = map(tsuba.gather, call(place, "linearCrossEntropyWithGradient", *given))

        logits = wide((x @ weights.T).astype(TYPES[kind]))[0]
        logits -= logits.max(1, keepdims=True)
        logs, is_label = logits - np.log(np.exp(logits).sum(1, keepdims=True)), np.arange(classes) == labels[:, None]
        counts = np.where(is_label.any(1), 1, np.where(labels == -100, 0, np.nan))
        np.testing.assert_allclose(losses, -(logs * is_label).sum(1) * counts, rtol=1e-5, atol=4e-3)
        expected = (np.exp(logs) - is_label) * counts[:, None]
        np.testing.assert_allclose(wide(gradient)[0] * factors[:, None], expected, rtol=1.2e-2, atol=1e-6)
        if place == "cuda":
            np.testing.assert_array_equal(tsuba.gather(call(place, "linearCrossEntropy", *given)), losses)
