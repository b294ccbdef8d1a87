"""Softmax and the norms, where PyTorch is not needed. hard_inputs/ has their accuracy and every form."""

import numpy as np
import pytest

import tsuba
from tests.modules.kernels.running import Blank, assert_close, assert_refused, devices, launch, library, random

# Empty, ragged, unaligned from the second row on, and more than one tile.
SHAPES = [(0, 9), (3, 0), (1, 1), (3, 77), (2, 4099), (7, 41)]
EPSILON = 1e-5


def mean(x):
    return x.sum(1, keepdims=True) / max(x.shape[1], 1)


def softmax_of(x):
    powers = np.exp(x - x.max(1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(1, keepdims=True)


def test_softmax_takes_any_strides_and_alignment():
    softmax, x = library("cpu").softmax.bf16, random((4, 25), "bf16")
    for source, columns in [(x[:, :10], slice(10)), (x[:, 1::2], slice(1, 13)), (x.T[:4], slice(3, 11, 2))]:
        out = np.zeros((4, 32), x.dtype)
        softmax.launch(source, out[::-1, columns])
        assert_close(out[::-1, columns], softmax_of(source.astype(np.float64)), "bf16")
        assert np.count_nonzero(out) == source.size
    assert_refused("sameShape(x, out)", softmax, x, out)


@devices
def test_plain_forms_give_arrays_of_the_input_s_shape(place):
    kernels, device = library(place), tsuba.device(place)
    for shape in [(77,), (2, 3, 77), (2, 0, 77), (2, 1, 2, 1, 2, 5)]:
        x, weight = random(shape), random(shape[-1], seed=1)
        rows = x.reshape(-1, shape[-1]).astype(np.float64)
        assert_close(kernels.softmax(device.upload(x)), softmax_of(rows).reshape(shape))
        normed = kernels.rmsNorm(device.upload(x), device.upload(weight), EPSILON)
        assert_close(normed, (rows / np.sqrt(mean(rows * rows) + EPSILON) * weight).reshape(shape))
    assert_refused("spans(weight, x)", kernels.rmsNorm.f32, x, weight[1:], x, EPSILON)


@devices
def test_a_factory_s_kernel_takes_rows_of_any_length(place):
    source = """
        import type { f32 } from "@tsuba/gpu/types.js";
        import { makeLayerNorm } from "@tsuba/kernels/norms.js";
        export const layer = makeLayerNorm<f32>("layer", { threads: 32, items: 4 });
    """
    kernels = tsuba.compile(source, device=place, checked=place == "cpu")
    for shape, centre, size in [((3, 77), 0, 1), ((2, 300), 50, 1), ((2, 300), 0, 1e30), ((3, 0), 0, 1)]:
        x, weight, bias = (random(shape) + centre) * size, random(shape[1], seed=1), random(shape[1], seed=2)
        layer = launch(kernels.layer, x, weight, bias, Blank(shape), EPSILON)[3]
        x = x.astype(np.float64)
        x -= mean(x)
        assert_close(layer, x / np.sqrt(mean(x * x) + EPSILON) * weight + bias)


@devices
def test_rms_norm_backward_in_two_launches(place):
    kernels, kind = library(place), "f32"
    for shape in SHAPES:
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


@devices
@pytest.mark.parametrize("block", [(8, 3), (1024, 2)])
def test_a_spec_s_max_warps_refuses_partial_warps_and_too_many(place, block):
    device = tsuba.device(place)
    x, out = device.upload(random((3, 77))), device.alloc((3, 77), "f32")
    meeting = {"notes": device.alloc((1, 1, 2), "f64"), "isFirstLaunch": False}
    with pytest.raises(tsuba.TsubaError, match="whole warps of 32, and at most 32") as raised:
        library(place)["softmax_f32_general_4"].launch(x, out, meeting, grid=1, block=block)
    assert raised.value.code == "launch-config"
