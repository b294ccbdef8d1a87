"""Products of 8-bit floats, and the routines that quantise for them."""

import random

import pytest
import torch

from tests.modules.kernels.hard_inputs.support import HARD, Draw, same
from tests.modules.kernels.quantized.support import Place, assert_refused, assert_sums, places

FP8, KINDS = torch.float8_e4m3fn, ["bf16", "f16", "f32"]
BLOCKS = {"Rows": (1, 2**40), "Groups": (1, 128), "Blocks": (128, 128)}


def spread(scales, shape, kind):
    """A scale for each element."""
    rows, columns = (torch.arange(size) // block for size, block in zip(shape, BLOCKS[kind], strict=True))
    return scales.cpu()[rows][:, columns]


def quantized(x, kind):
    height, width = BLOCKS[kind]
    peaks = [[block.abs().max() for block in band.split(width, 1)] for band in x.float().split(height)]
    scales = (torch.tensor(peaks) / 448).clamp(min=2**-126)
    return (x.float() / spread(scales, x.shape, kind)).to(FP8), scales


def restored(codes, scales, kind):
    return codes.cpu().double() * spread(scales, codes.shape, kind)


def slack_of(place):
    """A card's tensor cores keep about 14 bits while they add 128 terms."""
    return 2**-11 if place.device == "cuda" else 2**-20


@places(KINDS)
def test_quantising_gives_pytorchs_bits(place):
    chance, draw = random.Random(1), Draw("cpu", place.kind)
    for kind in BLOCKS if place.is_thorough else ["Groups"]:
        for name in HARD:
            shape = chance.choice([(1, 1), (3, 128), (33, 300), *[(130, 257), (5, 4500)] * place.is_thorough])
            x = draw.hard(name, *shape)
            found = getattr(place.library, f"quantizeFp8{kind}")(place.placed(chance, x))
            for ours, theirs in zip(found, quantized(x, kind), strict=True):
                assert ours.shape == theirs.shape and same(ours.cpu().float(), theirs.float()).all(), (kind, name)


def shapes_for(place):
    if not place.is_thorough:
        return [(70, 136, 272)]
    small = [(1, 1, 1), (70, 136, 272), (3, 129, 127), (0, 8, 16), (5, 0, 16), (130, 1, 260)]
    return small + (
        [(1100, 1800, 1000), (4099, 4104, 528), (17, 70_001, 48)] if place.device == "cuda" else [(250, 1000, 144)]
    )


@places(KINDS)
def test_products_of_ragged_sizes_in_any_layout(place):
    chance, draw = random.Random(2), Draw("cpu", place.kind)
    for kinds in [("Groups", "Blocks"), ("Rows", "Rows")][: 1 + place.is_thorough]:
        for m, n, k in shapes_for(place):
            factors, exact = [], []
            for rows, kind in zip((m, n), kinds, strict=True):
                codes = (40 * draw.normal(rows, k).float()).to(FP8)
                shape = [-(-size // block) for size, block in zip((rows, k), BLOCKS[kind], strict=True)]
                scales = 2 ** (draw.normal(*shape).float() - 6)
                if rows > 2:
                    codes.view(torch.uint8)[1, -1], codes.view(torch.uint8)[2] = 255, torch.arange(k) % 127
                factors += [place.placed(chance, codes), place.placed(chance, scales)]
                exact.append(restored(codes, scales, kind))
            for bias in (None, place.placed(chance, draw.normal(n))):
                found = place.result_of(chance, place.library.scaledLinear, [*factors, bias], (m, n))
                assert_sums(found, exact[0], exact[1].T, bias, slack_of(place), (kinds, m, n, k))


@places(KINDS[:1], usual_sm=None)
def test_an_empty_sum_is_the_bias(place):
    x, weights, bias = (torch.ones(shape, device=place.device, dtype=place.dtype) for shape in [(3, 0), (8, 0), (8,)])
    for quantize in (place.library.quantizeFp8Rows, place.library.quantizeFp8Blocks):
        assert torch.equal(place.library.fp8Linear(x, *quantize(weights), bias), bias.expand(3, 8))


@pytest.mark.gpu
@pytest.mark.parametrize("values", [torch.randn, torch.rand])
def test_long_sums_are_as_accurate_as_pytorchs_default(values):
    library = Place("cuda", None, "f32").library
    x, weights = ((50 * values(2048, 16384, device="cuda")).to(FP8) for _ in range(2))
    ones, exact = torch.ones(2048, 1, device="cuda"), x.double() @ weights.double().T
    theirs = torch._scaled_mm(x, weights.T, ones[0], ones[0], out_dtype=torch.float32)
    ours = library.scaledLinear.f32(x, ones, weights, ones, None)
    assert (ours - exact).norm() <= 1.01 * (theirs - exact).norm()


@places(KINDS[:1])
def test_a_layer_quantises_its_input_and_passes_the_gradient_through(place):
    draw, library = Draw("cpu", place.kind), place.library
    for kinds in [("Groups", "Blocks"), ("Rows", "Rows")][: 1 + place.is_thorough]:
        x, bias = (draw.normal(*shape).to(place.device).requires_grad_() for shape in [(2, 5, 144), (136,)])
        weights, gradient = quantized(draw.normal(136, 144), kinds[1]), draw.normal(2, 5, 136)
        layer = lambda *given: library.fp8Linear(*given)  # noqa: E731
        compiled = torch.compile(layer, fullgraph=True, backend="aot_eager") if place.is_thorough else layer
        out = compiled(x, *(part.to(place.device) for part in weights), bias)
        rounded = restored(*quantized(x.detach().cpu().flatten(0, 1), kinds[0]), kinds[0])
        assert_sums(out.flatten(0, 1), rounded, restored(*weights, kinds[1]).T, bias, slack_of(place))
        if place.is_thorough:
            out.backward(gradient.to(place.device))
            assert_sums(x.grad, gradient, restored(*weights, kinds[1]), slack=2**-8)
            assert_sums(bias.grad[None], torch.ones(1, 10), gradient.flatten(0, 1))


def test_scales_of_another_shape_are_refused():
    library = Place("cpu", "90a", "bf16").library
    x, weights = torch.zeros(4, 256, dtype=FP8), torch.zeros(256, 256, dtype=FP8)
    for of_x, of_weights in [((4, 1), (2, 2)), ((4, 2), (256, 1)), ((4, 2), (256, 2)), ((1, 1), (256, 1))]:
        assert_refused(library.scaledLinear, x, torch.ones(of_x), weights, torch.ones(of_weights), None)
