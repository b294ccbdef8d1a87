"""Softmax and the norms."""

from functools import partial

import pytest
import torch
from torch.nn import functional

from tests.modules.kernels.hard_inputs.support import (
    EPSILON,
    HARD,
    LONG,
    Draw,
    assert_accurate,
    places,
    shapes_for,
)
from tests.modules.kernels.running import library


def row_cases(place, kind, on_cpu=((6, 77), (2, 4099))):
    """Each gives its name, its source of further values, and a matrix.

    Rows of whole vectors, other rows and very long ones each have a kernel, and the CPU compiles those that it gets.
    """
    on_gpu = [
        (64, 77),
        (64, 1000),
        (64, 4096),
        (4100, 64),
        (600, 2048),
        (40, 16_384),
        (8, LONG),
        (40, 70_000),
        (2, 600_001),
    ]
    cases = [(name, shape) for name in HARD for shape in (on_gpu if place == "cuda" else on_cpu)]
    sizes = shapes_for(place, (5, on_cpu[0][1]))
    sizes = [shape for shape in sizes if place == "cuda" or shape[1] != 1 or on_cpu[0][1] % 8]
    for name, shape in cases + [("normal", shape) for shape in sizes]:
        draw = Draw(place, kind, name, shape)
        yield (name, shape), draw, draw.hard(name, *shape)


WHOLE_VECTORS = ((6, 40), (2, 4096))


@places(["f32", "bf16"], portable=["f32"])
def test_softmax(place, kind):
    for case, draw, x in row_cases(place, kind, WHOLE_VECTORS) if kind == "bf16" else row_cases(place, kind):
        library(place).softmax[kind].launch(x, out := draw.blank(*x.shape))
        assert_accurate(out, lambda x: x.softmax(1), x, case=case)


@places(["bf16"])
@pytest.mark.parametrize("shape", [(40, 4096), (4, 16_400), (4, 17_001), (4, 70_000), (4, 270_001)])
def test_softmax_in_each_form_with_rows_that_are_masked_or_spoilt(place, kind, shape):
    """The parts of a long row take turns at runs of columns, so most have none of the first."""
    x = Draw(place, kind).normal(*shape)
    x[1:3, 10:], x[2, :10], x[3, -1] = -torch.inf, -torch.inf, torch.inf
    assert_accurate(library(place).softmax(x), lambda x: x.softmax(1), x)


@places(["bf16"])
def test_softmax_backward(place, kind):
    for case, draw, x in row_cases(place, kind):
        y, dy = x.softmax(1), draw.normal(*x.shape)
        dx = library(place).softmaxBackward(y, dy)
        assert_accurate(dx, lambda y, dy: y * (dy - (y * dy).sum(1, keepdim=True)), y, dy, case=case)


def rms_norm(x, weight, epsilon=EPSILON):
    """On a GPU, what PyTorch makes of an infinity depends on the row's length. So in f64 this is the formula."""
    if x.dtype == torch.float64 or not x.numel():
        return x * (x.square().mean(-1, keepdim=True) + epsilon).rsqrt() * weight
    return functional.rms_norm(x, x.shape[-1:], weight, epsilon)


def layer_norm(x, weight, bias, epsilon=EPSILON):
    return functional.layer_norm(x, x.shape[-1:], weight, bias, epsilon)


@places(["f32", "f16"])
def test_rms_norm(place, kind):
    for case, draw, x in row_cases(place, kind, WHOLE_VECTORS) if kind == "f16" else row_cases(place, kind):
        weight, out = draw.normal(x.shape[1]), draw.blank(*x.shape)
        library(place).rmsNorm[kind].launch(x, weight, out, EPSILON)
        assert_accurate(out, rms_norm, x, weight, case=case)


@places(["f32", "bf16"])
def test_layer_norm(place, kind):
    for case, draw, x in row_cases(place, kind, WHOLE_VECTORS) if kind == "bf16" else row_cases(place, kind):
        weight, bias, out = draw.normal(x.shape[1]), draw.normal(x.shape[1]), draw.blank(*x.shape)
        library(place).layerNorm[kind].launch(x, weight, bias, out, EPSILON)
        assert_accurate(out, layer_norm, x, weight, bias, case=case)


def gradients(count, x, weight, dy, epsilon=EPSILON):
    """RMSNorm has two, and LayerNorm three."""
    inputs = [given.detach().requires_grad_() for given in (x, weight, weight)[:count]]
    return torch.autograd.grad((rms_norm, layer_norm)[count - 2](*inputs, epsilon), inputs, dy)


def assert_gradients(found, x, weight, dy, case):
    # With few columns, the terms of `dx` cancel.
    spread = x.double() - x.double().mean(-1, keepdim=True) * (len(found) == 3)
    terms = weight * dy * (spread.square().mean(-1, keepdim=True) + EPSILON).rsqrt()
    size = terms.nan_to_num(0, 0, 0).abs().max() if 0 < x.shape[-1] < 8 and x.numel() else 0
    for at, one in enumerate(found):
        wanted = partial(lambda at, *inputs: gradients(len(found), *inputs)[at], at)
        assert_accurate(one, wanted, x, weight, dy, case=(case, at), size=0 if at else size)


@places(["f32"])
def test_rms_norm_backward(place, kind):
    for case, draw, x in row_cases(place, kind):
        inputs = x, draw.normal(x.shape[1]), draw.normal(*x.shape)
        assert_gradients(library(place).rmsNormBackward(*inputs, EPSILON), *inputs, case)


@places(["f32"])
def test_layer_norm_backward(place, kind):
    for case, draw, x in row_cases(place, kind, ((6, 77), (2, 4099), (20, 40), (2, 1000))):
        inputs = x, draw.normal(x.shape[1]), draw.normal(*x.shape)
        if x.shape[1]:
            assert_gradients(library(place).layerNormBackward(*inputs, EPSILON), *inputs, case)


@places(["f32"], ["f32", "bf16"])
@pytest.mark.parametrize(("size", "epsilon"), [(1e37, EPSILON), (1e20, EPSILON), (1e-30, 0.0)])
def test_norms_are_right_where_squares_leave_f32(place, kind, size, epsilon):
    """PyTorch's own results are 0, NaN or infinite here, so they set no bound."""
    draw, kernels = Draw(place, kind, size), library(place)
    for columns in (301, 304):
        x, dy = draw.normal(3, columns) * size, draw.normal(3, columns)
        weight, bias = draw.normal(columns), draw.normal(columns)
        precise = [given.double() for given in (x, weight, dy)]
        found, exact = [*kernels.layerNormBackward(x, weight, dy, epsilon)], [*gradients(3, *precise, epsilon)]
        if place == "cuda" or columns == 301:
            found += kernels.rmsNormBackward(x, weight, dy, epsilon)
            found += kernels.rmsNorm(x, weight, epsilon), kernels.layerNorm(x, weight, bias, epsilon)
            exact += gradients(2, *precise, epsilon)
            exact += rms_norm(*precise[:2], epsilon), layer_norm(*precise[:2], bias.double(), epsilon)
        for result, wanted in zip(found, exact, strict=True):
            assert (result - wanted).abs().max() <= 2 * torch.finfo(draw.dtype).eps * wanted.abs().max()


@places(["f32", "bf16"])
def test_layer_norm_of_a_constant_row_is_the_bias(place, kind):
    draw = Draw(place, kind)
    sizes = torch.logspace(-30, 38, 18, device=draw.device).clamp(max=torch.finfo(draw.dtype).max)
    columns = 777 if kind == "f32" else 776
    x, weight, bias = sizes[:, None].repeat(1, columns).to(draw.dtype), draw.normal(columns), draw.normal(columns)
    library(place).layerNorm[kind].launch(x, weight, bias, out := draw.blank(*x.shape), EPSILON)
    assert torch.equal(out, bias.expand_as(out))


@places(["f32"])
def test_sum_rows(place, kind):
    for case, draw, x in row_cases(place, "f32"):
        for parts in [x, x.T][: 1 + (place == "cuda" or x.numel() < 1000)]:
            library(place).sumRows[kind].launch(parts, out := draw.blank(parts.shape[1], kind=kind))
            dtype = out.dtype
            assert_accurate(out, lambda x, to=dtype: x.sum(0).to(to if x.itemsize == 4 else x.dtype), parts, case=case)
