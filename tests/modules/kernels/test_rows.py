"""Softmax and the norms."""

import numpy as np
import pytest

from tests.modules.kernels.running import (
    Blank,
    assert_close,
    assert_refused,
    devices,
    launch,
    library,
    portable_too,
    random,
)

# Empty, ragged, unaligned from the second row on, one whole tile, and several.
SHAPES = [(0, 8), (3, 0), (1, 1), (3, 77), (2, 1000), (2, 4096), (3, 8200), (2, 8203)]
EPSILON = 1e-5


def mean(x):
    return x.sum(1, keepdims=True) / max(x.shape[1], 1)


def softmax_of(x):
    powers = np.exp(x - x.max(1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(1, keepdims=True)


@portable_too
@pytest.mark.parametrize("kind", ["f32", "bf16"])
def test_softmax(place, kind):
    for shape in SHAPES:
        x = random(shape, kind)
        x[:, 1::7], x[:1] = -np.inf, x[:1] + 100
        _, out = launch(library(place).softmax[kind], x, Blank(shape, kind))
        assert_close(out, softmax_of(x.astype(np.float64)), kind, scale=1e-6)


def test_softmax_takes_any_strides_and_alignment():
    softmax, x = library("cpu").softmax.f32, random((4, 25))
    for source, columns in [(x[:, :10], slice(10)), (x[:, 1::2], slice(1, 13)), (x.T[:4], slice(3, 11, 2))]:
        out = np.zeros((4, 32), np.float32)
        softmax.launch(source, out[::-1, columns])
        assert_close(out[::-1, columns], softmax_of(source.astype(np.float64)))
        assert np.count_nonzero(out) == source.size
    assert_refused("sameShape(x, out)", softmax, x, out)


@devices
@pytest.mark.parametrize("kind", ["f32", "f16"])
def test_rms_norm(place, kind):
    for shape in SHAPES:
        x, weight = random(shape, kind), random(shape[1], kind, 1)
        out = launch(library(place).rmsNorm[kind], x, weight, Blank(shape, kind), EPSILON)[2]
        x, weight = x.astype(np.float64), weight.astype(np.float64)
        assert_close(out, x / np.sqrt(mean(x * x) + EPSILON) * weight, kind)


@devices
@pytest.mark.parametrize(("kind", "centre"), [("f32", 50), ("bf16", 0)])
def test_layer_norm(place, kind, centre):
    for shape in SHAPES:
        x, weight, bias = random(shape, kind), random(shape[1], kind, 1), random(shape[1], kind, 2)
        x += centre
        out = launch(library(place).layerNorm[kind], x, weight, bias, Blank(shape, kind), EPSILON)[3]
        x, weight, bias = (array.astype(np.float64) for array in (x, weight, bias))
        x -= mean(x)
        assert_close(out, x / np.sqrt(mean(x * x) + EPSILON) * weight + bias, kind, scale=2)


@devices
@pytest.mark.parametrize("kind", ["f32", "bf16"])
def test_rms_norm_backward(place, kind):
    kernels = library(place)
    for shape in [*SHAPES, (7, 40)]:
        x, weight, dy = random(shape, kind), random(shape[1], kind, 1), random(shape, kind, 2)
        outputs = Blank(shape, kind), Blank((2, shape[1]))
        *_, dx, parts, _ = launch(kernels.rmsNormBackward[kind], x, weight, dy, *outputs, EPSILON)
        _, dweight = launch(kernels.sumRows[kind], parts, Blank(shape[1], kind))
        x, weight, dy = (array.astype(np.float64) for array in (x, weight, dy))
        scale = 1 / np.sqrt(mean(x * x) + EPSILON)
        assert_close(dx, (dy * weight - x * scale**2 * mean(dy * weight * x)) * scale, kind)
        assert_close(dweight, (dy * x * scale).sum(0), kind)


@devices
def test_sum_rows_of_many(place):
    parts = random((70, 45))
    assert_close(launch(library(place).sumRows.f32, parts, Blank(45))[1], parts.sum(0, np.float64))
