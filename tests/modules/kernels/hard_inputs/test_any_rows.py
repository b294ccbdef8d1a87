"""The plain forms that work along rows, on random shapes and layouts."""

import math

import torch

from tests.modules.kernels.hard_inputs.layouts import random_rows
from tests.modules.kernels.hard_inputs.support import EPSILON, Draw, assert_accurate, assert_same_bits, places, same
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


@places([])
def test_layer_norm(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "layer"):
        inputs = layouts.normal(*shape), layouts.normal(shape[-1]), layouts.normal(shape[-1])
        assert_accurate(*layouts.results(library(place).layerNorm, inputs, [EPSILON]), layer_norm, *inputs, case=shape)


@places([])
def test_rms_norm_backward(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "rms backward", 30_000, most_rows=4000):
        inputs = layouts.normal(*shape), layouts.normal(shape[-1]), layouts.normal(*shape)
        assert_gradients(layouts.results(library(place).rmsNormBackward, inputs, [EPSILON]), *inputs, case=shape)


@places(["f32"])
def test_layer_norm_backward(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "layer backward", 30_000, most_rows=4000):
        inputs = layouts.normal(*shape), layouts.normal(shape[-1]), layouts.normal(*shape)
        assert_gradients(layouts.results(library(place).layerNormBackward, inputs, [EPSILON]), *inputs, case=shape)


def integers(layouts, shape, low=-(2**31), high=2**31):
    return layouts.place(layouts.draw.integers(low, high, *shape))


@places(["f32"])
def test_sum(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "sum", 3_000_000, on_cpu=40_000):
        x = layouts.normal(*shape)
        (found,) = layouts.results(library(place).sum, [x])
        # Random signs cancel, and leave partial sums of about this size.
        size = x.double().norm(dim=-1).max()
        assert_accurate(found, lambda x: x.sum(-1, keepdim=True), x.float(), case=shape, size=size)


@places(["bf16"], ["f32", "bf16", "i32"])
def test_max_and_min(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "max", 3_000_000):
        x = integers(layouts, shape) if kind == "i32" else layouts.normal(*shape)
        for name, operation in [("max", torch.amax), ("min", torch.amin)][: 1 + (place == "cuda")]:
            (found,) = layouts.results(getattr(library(place), name), [x])
            assert_same_bits(found, operation(x, -1, keepdim=True), shape)


@places(["bf16"], ["f32", "bf16"])
def test_max_of_nan_and_of_nothing(place, kind):
    x = Draw(place, kind).hard("nan", 40, 77)
    assert same(library(place).max(x), x.amax(1, keepdim=True)).all()
    assert library(place).max(x[:, :0]).tolist() == [[-torch.inf]] * 40
    assert library(place).max(x[:0]).shape == (0, 1)


@places(["i32"], ["f32", "i32"])
def test_scan(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "scan", 3_000_000, on_cpu=40_000):
        # Small whole numbers add exactly in any order.
        x = layouts.place(layouts.draw.integers(-3, 5, *shape).to(layouts.draw.dtype))
        assert torch.equal(*layouts.results(library(place).scan, [x]), x.cumsum(-1).to(x.dtype)), shape


@places(["f32"], ["f32", "i32"])
def test_sort(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "sort", 1_000_000, on_cpu=12_000):
        if kind == "i32":
            keys = integers(layouts, shape, *layouts.random.choice([(-(2**31), 2**31), (2**31 - 9, 2**31)]))
        else:
            keys = layouts.place(layouts.draw.hard(layouts.random.choice(["ties", "nan", "a mask"]), *shape))
        wanted, order = keys.cpu().sort(dim=-1, stable=True)
        places = layouts.place(torch.arange(shape[-1], device=keys.device).expand(shape))
        found, moved = layouts.results(library(place).sort, [keys, places])
        assert_same_bits(found.cpu(), wanted, shape)
        assert torch.equal(moved.cpu(), order), shape
        if place == "cuda":
            assert_same_bits(layouts.results(library(place).sort, [keys])[0], found, shape)


@places(["i32"], ["i32"])
def test_histogram(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "histogram", 3_000_000):
        bins = min(layouts.length(50_000), 10**7 // math.prod(shape[:-1]) if place == "cuda" else 2500)
        x = integers(layouts, shape, -2, bins + 2)
        wanted = x.new_zeros(*shape[:-1], bins + 4).scatter_add_(-1, x.long() + 2, torch.ones_like(x))[..., 2:-2]
        (found,) = layouts.results(library(place).histogram, [x], [bins])
        assert found.dtype == torch.uint32 and torch.equal(found.view(torch.int32), wanted), (shape, bins)


@places(["bf16"], ["f32", "bf16"])
def test_transpose(place, kind):
    for layouts, shape in random_rows(place, Draw(place, kind), "transpose", 3000):
        x = layouts.normal(*(min(size, 3) for size in shape[:-1]), shape[-1], layouts.length(150))
        assert_same_bits(*layouts.results(library(place).transpose, [x]), x.mT, x.shape)
