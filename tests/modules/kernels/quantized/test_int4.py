"""Layers with 4-bit weights, and the routines that convert those."""

import random

import pytest
import torch

import tsuba
from tests.modules.kernels.hard_inputs.support import FINITE, SUMMABLE, Draw, same
from tests.modules.kernels.quantized.support import Place, assert_refused, assert_sums, places

KINDS = ["bf16", "f16"]


def restored(codes, scales, zeros, columns, size):
    """The layout as the manual has it, in f64."""
    codes, groups = codes.cpu(), torch.arange(columns) // size
    nibbles = torch.stack([codes & 15, codes >> 4], -1).flatten(1)[:, :columns]
    return (nibbles.double() - (zeros.cpu() & 15)[:, groups]) * scales.cpu()[:, groups]


def drawn(draw, rows, columns, size):
    groups = -(-columns // size)
    codes, zeros = (draw.integers(0, 256, rows, count).to(torch.uint8) for count in (-(-columns // 2), groups))
    return codes, draw.normal(rows, groups) / 16, zeros


@places(KINDS)
def test_each_weight_comes_back_within_half_a_step(place):
    chance, draw, library = random.Random(1), Draw("cpu", place.kind), place.library
    shapes = [(3, 96), (2, 4160), *[(1, 1), (9, 333), (0, 64), (4, 0)] * place.is_thorough]
    for name in FINITE:
        (rows, columns), size = chance.choice(shapes), chance.choice([32, 64, 128, 2**20])
        weights = draw.hard(name, rows, columns)
        parts = library.quantizeInt4(place.placed(chance, weights), size)
        exact, steps = restored(*parts, columns, size), parts[1].cpu().double()[:, torch.arange(columns) // size]
        assert ((exact - weights).abs() <= 0.50001 * steps).all() and (parts[2] < 16).all(), name
        for group, scale in zip(weights.double().split(size, 1), parts[1].cpu().T, strict=False):
            width = group.amax(1).clamp(min=0) - group.amin(1).clamp(max=0)
            assert (scale <= 1.01 * width / 15 + torch.finfo(place.dtype).tiny).all(), name
        inputs = [place.placed(chance, part) for part in parts]
        found = place.result_of(chance, library.dequantizeInt4, inputs, (rows, columns), columns)
        assert torch.equal(found, exact.float().to(place.dtype)), name


@places(KINDS)
def test_a_weight_that_is_not_finite_spoils_its_group_alone(place):
    weights = torch.ones(2, 64, dtype=place.dtype, device=place.device)
    weights[0, 5], weights[1, 40] = torch.nan, -torch.inf
    back = place.library.dequantizeInt4(*place.library.quantizeInt4(weights, 32), 64)
    assert back.isfinite().view(4, 32).sum(1).tolist() == [0, 32, 32, 0]


def shapes_for(place):
    """The tokens, the rows and columns of the weights, and the size of a group."""
    yield from [(7, 40, 4256, 128), (2, 3, 96, 256)]
    if place.is_thorough:
        yield from [
            (1, 1, 1, 32),
            (1, 20, 6400, 128),
            (0, 5, 64, 32),
            (3, 0, 64, 32),
            (3, 8, 0, 32),
            (8, 70, 1111, 64),
            (13, 400, 1600, 128),
        ]
        yield from [(33, 65, 600, 32), (300, 24, 200, 64)]
    if place.device == "cuda":
        yield from ((tokens, 4099, 4128, 128) for tokens in (1, 5, 9, 16, 31, 64, 1000))
        yield from ((tokens, 70_001, 544, size) for tokens in (2, 16, 40) for size in (32, 128))


@places(KINDS)
def test_layers_of_ragged_sizes_in_any_layout(place):
    chance, draw = random.Random(2), Draw("cpu", place.kind)
    for tokens, rows, columns, size in shapes_for(place):
        x, parts = draw.normal(tokens, columns), drawn(draw, rows, columns, size)
        bias = chance.choice([None, place.placed(chance, draw.normal(rows))])
        inputs = [*(place.placed(chance, given) for given in (x, *parts)), bias]
        found = place.result_of(chance, place.library.int4Linear, inputs, (tokens, rows))
        weights = restored(*parts, columns, size)
        # For many tokens the weights are rounded to their type first.
        weights = weights.to(place.dtype) if tokens > 64 else weights
        assert_sums(found, x, weights.T, bias, case=(tokens, rows, columns, size))


@places(KINDS)
def test_hard_activations(place):
    draw = Draw("cpu", place.kind)
    parts = drawn(draw, 20, 160, 128)
    for name in SUMMABLE:
        x = draw.hard(name, 4, 160)
        found = place.library.int4Linear(*(given.to(place.device) for given in (x, *parts)), None)
        assert_sums(found, x, restored(*parts, 160, 128).T, case=name)


@places(KINDS[:1], usual_sm=None)
def test_gradients_also_when_compiled(place):
    draw, routine = Draw("cpu", place.kind), place.library.int4Linear
    parts, gradient = [part.to(place.device) for part in drawn(draw, 24, 192, 64)], draw.normal(2, 3, 24)
    x, bias = (draw.normal(*shape).to(place.device).requires_grad_() for shape in [(2, 3, 192), (24,)])
    for function in (routine, torch.compile(lambda *given: routine(*given), fullgraph=True, backend="aot_eager")):
        out = function(x, *parts, bias)
        dx, dbias = torch.autograd.grad(out, (x, bias), gradient.to(place.device))
        assert same(out, routine(x.detach(), *parts, bias.detach())).all()
        assert_sums(dx, gradient, restored(*parts, 192, 64).to(place.dtype))
        assert_sums(dbias[None], torch.ones(1, 6), gradient.flatten(0, 1))
    with pytest.raises(tsuba.TsubaError, match="no gradient for its weights or their scales"):
        routine(x, parts[0], parts[1].requires_grad_(), parts[2])


def test_groups_that_are_no_power_of_two_are_refused():
    library, draw = Place("cpu", "90a", "bf16").library, Draw("cpu", "bf16")
    for size in (0, 16, 96):
        assert_refused(library.quantizeInt4, draw.normal(2, 960), size)
    assert_refused(library.int4Linear, draw.normal(1, 960), *drawn(draw, 2, 960, 96), None)
    assert_refused(library.int4Linear, draw.normal(1, 950), *drawn(draw, 2, 960, 128), None)
