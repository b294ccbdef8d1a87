"""The transpose and the matrix products."""

import pytest
import torch
from torch.nn import functional

from tests.modules.kernels.hard_inputs.support import (
    SUMMABLE,
    Draw,
    assert_accurate,
    assert_same_bits,
    places,
    shapes_for,
)
from tests.modules.kernels.running import library


@places(["f16"])
def test_transpose_keeps_every_bit(place, kind):
    cases = [(name, (70, 64)) for name in ("nan", "both infinities", "tiny", "zero")]
    for name, shape in cases + [("normal", shape) for shape in shapes_for(place, (72, 72))]:
        draw = Draw(place, kind, name, shape)
        x, out = draw.hard(name, *shape), draw.blank(*shape[::-1])
        library(place).transpose[kind].launch(x, out)
        assert_same_bits(out, x.T, (name, shape))


def product_cases(place, kind, usual, empty_or_long):
    """Each gives its name, its source of further values, `a`, and the transpose of `b`."""
    for name, (m, n, k) in [*((name, usual) for name in SUMMABLE), *(("normal", shape) for shape in empty_or_long)]:
        draw = Draw(place, kind, name, m, n, k)
        yield (name, m, n, k), draw, draw.hard(name, m, k), draw.hard(name if name == "positive" else "normal", n, k)


@places(["f32"], ["f32"])
def test_tiled_matmul(place, kind):
    for case, draw, a, b in product_cases(place, kind, (30, 30, 300), shapes_for(place, (40, 40, 8))):
        library(place).tiledMatmul.launch(a, b.T, c := draw.blank(len(a), len(b)))
        assert_accurate(c, lambda a, b: a @ b.T, a, b, case=case)


def with_aligned_rows(x):
    """A copy whose rows are a multiple of 16 bytes apart."""
    return functional.pad(x, (0, -x.shape[1] % 8)).contiguous()[:, : x.shape[1]]


def gelu(x):
    """PyTorch gives NaN for -inf, and the library the limit, which is 0."""
    return functional.gelu(x.clamp(min=-100))


@places([], ["f16", "bf16"])
@pytest.mark.parametrize("family", ["matmul", "linear", "linearGelu"])
def test_products_on_tensor_cores(place, kind, family):
    kernel = getattr(library(place), family)[kind]
    for case, draw, a, b in product_cases(place, kind, (130, 264, 1000), shapes_for(place, (40, 40, 40))):
        c, bias = with_aligned_rows(draw.blank(len(a), len(b))), draw.normal(len(b))
        if family.startswith("linear"):
            kernel.launch(with_aligned_rows(a), with_aligned_rows(b), bias, c)
            activation = gelu if family == "linearGelu" else torch.clone
            assert_accurate(c, lambda *inputs, f=activation: f(functional.linear(*inputs)), a, b, bias, case=case)
        else:
            kernel.launch(with_aligned_rows(a), with_aligned_rows(b.T), c)
            assert_accurate(c, lambda a, b: a @ b.T, a, b, case=case)
