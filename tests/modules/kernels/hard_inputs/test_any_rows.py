"""The plain forms that work along rows, on random shapes and layouts."""

from tests.modules.kernels.hard_inputs.layouts import random_rows
from tests.modules.kernels.hard_inputs.support import EPSILON, Draw, assert_accurate, places
from tests.modules.kernels.hard_inputs.test_rows import assert_gradients, layer_norm, rms_norm
from tests.modules.kernels.running import library


@places(["bf16"])
def test_softmax(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "softmax"):
        x = layouts.normal(*shape)
        (y,) = layouts.results(library(place).softmax, [x])
        assert_accurate(y, lambda x: x.softmax(-1), x, case=shape)


@places([])
def test_softmax_backward(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "softmax backward"):
        y, dy = layouts.place(layouts.draw.normal(*shape).softmax(-1)), layouts.normal(*shape)
        (dx,) = layouts.results(library(place).softmaxBackward, [y, dy])
        assert_accurate(dx, lambda y, dy: y * (dy - (y * dy).sum(-1, keepdim=True)), y, dy, case=shape)


@places([])
def test_rms_norm(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "rms"):
        inputs = layouts.normal(*shape), layouts.normal(shape[-1])
        assert_accurate(*layouts.results(library(place).rmsNorm, inputs, [EPSILON]), rms_norm, *inputs, case=shape)


@places(["bf16"])
def test_layer_norm(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "layer"):
        inputs = layouts.normal(*shape), layouts.normal(shape[-1]), layouts.normal(shape[-1])
        assert_accurate(*layouts.results(library(place).layerNorm, inputs, [EPSILON]), layer_norm, *inputs, case=shape)


@places(["bf16"])
def test_rms_norm_backward(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "rms backward", 30_000):
        inputs = layouts.normal(*shape), layouts.normal(shape[-1]), layouts.normal(*shape)
        assert_gradients(layouts.results(library(place).rmsNormBackward, inputs, [EPSILON]), *inputs, case=shape)


@places([])
def test_layer_norm_backward(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "layer backward", 30_000):
        inputs = layouts.normal(*shape), layouts.normal(shape[-1]), layouts.normal(*shape)
        assert_gradients(layouts.results(library(place).layerNormBackward, inputs, [EPSILON]), *inputs, case=shape)
