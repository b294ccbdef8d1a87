"""The rest of a layer, on hard values, ragged sizes and random layouts."""

import math
from functools import partial

import pytest
import torch
from torch.nn import functional

import tsuba
from tests.modules.kernels.hard_inputs.layouts import Layouts, random_rows
from tests.modules.kernels.hard_inputs.support import (
    EPSILON,
    FINITE,
    HARD,
    Draw,
    assert_accurate,
    assert_same_bits,
    same,
    sweep,
)
from tests.modules.kernels.running import library
from tsuba.runtime import Routine

IGNORED = -100


def gradients_of(operation, count=1):
    """A function of the operation's inputs and then its `count` results' gradients."""

    def gradients(*given):
        inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in given[:-count]]
        return torch.autograd.grad(operation(*inputs), [x for x in inputs if x.requires_grad], given[-count:])

    return gradients


def nth(operation, index):
    return lambda *given: operation(*given)[index]


def test_every_operation_has_a_plan():
    """The CPU runs only some of them. This finds what keeps any other from compiling."""
    stems, kernels = ("cross_entropy", "residual", "exact_gelu", "rms_norm_gra", "layer_norm_gra"), library("cpu")
    found = [kernels[name] for name in kernels if name.startswith(stems) and "_f16" in name and "i64" not in name]
    routines = [routine for routine in found if isinstance(routine, Routine)]
    assert len(routines) >= 12 and all(routine._plan_on(routine.device) for routine in routines)


# Cross-entropy


def losses_of(logits, labels):
    wide = logits if logits.dtype == torch.float64 else logits.float()
    return functional.cross_entropy(wide, labels.long(), reduction="none")


def slopes_of(logits, labels, weights):
    (slopes,) = gradients_of(losses_of)(logits, labels, weights)
    return slopes.masked_fill((labels == IGNORED)[:, None], 0)


def labels_for(draw, logits, dtype=torch.int64):
    labels = draw.integers(0, logits.shape[1], len(logits)).to(dtype)
    labels[1::7], labels[2::7], labels[3::7] = IGNORED, 0, logits.shape[1] - 1
    return labels


def assert_entropy(losses, gradient, logits, labels, weights, case):
    assert_accurate(losses, losses_of, logits, labels, case=case, size=1)
    assert_accurate(gradient, slopes_of, logits, labels, weights, case=case, size=weights.abs().max())
    if logits.isfinite().all():  # The label's large slope must not hide a fault in the others.
        exact = slopes_of(logits.double(), labels, weights.double())
        others = torch.arange(logits.shape[1], device=labels.device) != labels[:, None]
        info = torch.finfo(logits.dtype)
        tolerances = {"rtol": max(info.eps, 3e-5), "atol": 8 * info.tiny}
        torch.testing.assert_close(gradient[others].double(), exact[others], **tolerances)


@sweep(["bf16"])
def test_cross_entropy_of_any_layout(place, kind):
    kernels, draw = library(place), Draw(place, kind)
    shapes = [(math.prod(shape[:-1]), shape[-1]) for _, shape in random_rows(place, draw, "entropy")]
    # With more rows than blocks, one row takes another's place in shared memory.
    shapes += [(700, 50257), (300, 128256), (300, 151936), (70_001, 3)] if place == "cuda" else [(9, 120_003)]
    for case, shape in enumerate(shapes):
        layouts = Layouts(draw, "entropy", case)
        logits, weights = layouts.normal(*shape), layouts.place(draw.normal(shape[0]).float())
        labels = layouts.place(labels_for(draw, logits, torch.int32 if place == "cuda" and case % 2 else torch.int64))
        if place == "cpu" and shape[1] > 100_000:  # One call takes long enough.
            assert_entropy(
                *kernels.crossEntropyWithGradient(logits, labels, weights, IGNORED), logits, labels, weights, shape
            )
            continue
        losses, gradient = layouts.results(kernels.crossEntropyWithGradient, [logits, labels, weights], [IGNORED])
        assert_entropy(losses, gradient, logits, labels, weights, shape)
        assert_accurate(kernels.crossEntropy(logits, labels, IGNORED), losses_of, logits, labels, case=shape, size=1)


@sweep([])
def test_cross_entropy_in_place_on_padded_rows(place, kind):
    draw = Draw(place, kind)
    for rows, classes in [(5, 77), (300 if place == "cuda" else 18, 50257), (9, 128256)]:
        padded, weights = draw.normal(rows, classes + 47), draw.normal(rows).float()
        logits, before, losses = padded[:, :classes], padded.clone(), draw.blank(rows, kind="f32")
        labels = labels_for(draw, logits)
        library(place).crossEntropyInPlace.launch(logits, labels, weights, losses, IGNORED)
        assert_entropy(losses, logits, before[:, :classes], labels, weights, classes)
        assert_same_bits(padded[:, classes:], before[:, classes:])


@sweep(["bf16"])
@pytest.mark.parametrize("name", HARD)
def test_cross_entropy_of_hard_values(place, kind, name):
    draw = Draw(place, kind, name)
    for classes in [1, 77, *([50257, 128256] if place == "cuda" else [])]:
        logits, weights = draw.hard(name, 16, classes), draw.normal(16).float()
        labels = labels_for(draw, logits)
        found = library(place).crossEntropyWithGradient(logits, labels, weights, IGNORED)
        assert_entropy(*found, logits, labels, weights, (name, classes))


@sweep(["bf16"])
def test_a_label_of_no_class_gives_nan(place, kind):
    draw, kernels = Draw(place, kind), library(place)
    labels = torch.tensor([9, -1, 2**32 + 1, -(2**63), 8, IGNORED], device=draw.device)
    logits, weights = draw.normal(6, 9), draw.normal(6).float()
    losses, gradient = kernels.crossEntropyWithGradient(logits, labels, weights, IGNORED)
    for found in (losses, kernels.crossEntropy(logits, labels, IGNORED), *gradient.T):
        assert found.isnan().tolist() == [True] * 4 + [False] * 2
    assert kernels.crossEntropy(logits[:, :0], labels, IGNORED).isnan().tolist() == [True] * 5 + [False]
    assert kernels.crossEntropy(logits[:0], labels[:0], IGNORED).shape == (0,)


# Norms with a residual


def normed(summed, weight, *bias):
    norm = functional.layer_norm if bias else functional.rms_norm
    return norm(summed, weight.shape, weight, *bias, eps=EPSILON)


def check_residual_norm(place, layouts, x, residual, vectors):
    name = "residualLayerNorm" if vectors == 2 else "residualRmsNorm"
    affine = [layouts.normal(x.shape[-1]) for _ in range(vectors)]
    summed, out = layouts.results(library(place)[name], [x, residual, *affine], [EPSILON])
    assert_same_bits(summed, (x + residual).contiguous(), x.shape)
    assert_accurate(out, normed, summed, *affine, case=x.shape)

    dy, dsummed = layouts.normal(*x.shape), layouts.normal(*x.shape)
    found = layouts.results(library(place)[f"{name}Backward"], [summed, affine[0], dy, dsummed], [EPSILON])
    expected = gradients_of(lambda summed, *affine: (normed(summed, *affine), summed.clone()), 2)
    # The sums over rows have terms of random signs, which cancel.
    sizes = [dy.abs().max() * affine[0].abs().max(), *[2 * math.sqrt(x.numel() / x.shape[-1])] * 2]
    for index, gradient in enumerate(found if x.shape[-1] > 4 else []):
        assert_accurate(gradient, nth(expected, index), summed, *affine, dy, dsummed, case=x.shape, size=sizes[index])


@sweep([])
@pytest.mark.parametrize("vectors", [1, 2])
def test_residual_norms_of_any_layout(place, kind, vectors):
    for layouts, shape in random_rows(place, Draw(place, kind), "residual", 40_000, most_rows=4000):
        check_residual_norm(place, layouts, layouts.normal(*shape), layouts.normal(*shape), vectors)


@sweep(["f32"])
@pytest.mark.parametrize("name", ["normal", "wide", "a mean of 5", "a large mean", "outliers", "tiny"])
def test_residual_layer_norm_of_hard_values(place, kind, name):
    draw = Draw(place, kind, name)
    layouts, shape = Layouts(draw), (1100 if place == "cuda" else 19, 768 if place == "cuda" else 72)
    layouts.place = lambda values: values
    check_residual_norm(place, layouts, draw.hard(name, *shape), draw.hard(name, *shape), 2)


# Activations

ACTIVATIONS = {
    "exactGelu": (functional.gelu, 1),
    "tanhGelu": (partial(functional.gelu, approximate="tanh"), 1),
    "swiglu": (lambda gate, up: functional.silu(gate) * up, 2),
}


def check_activation(place, name, layouts, inputs):
    operation, case = ACTIVATIONS[name][0], inputs[0].shape
    assert_accurate(*layouts.results(library(place)[name], inputs), operation, *inputs, case=case)
    dy = layouts.normal(*case)
    for index, found in enumerate(layouts.results(library(place)[f"{name}Backward"], [*inputs, dy])):
        size = (dy * inputs[-1]).nan_to_num(0, 0, 0).abs().max() if len(inputs) > 1 else dy.abs().max()
        assert_accurate(found, nth(gradients_of(operation), index), *inputs, dy, case=case, size=size)


@sweep([])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_of_any_layout(place, kind, name):
    for layouts, shape in random_rows(place, Draw(place, kind), name):
        check_activation(place, name, layouts, [layouts.normal(*shape) for _ in range(ACTIVATIONS[name][1])])


def check_hard_activation(place, kind, name):
    draw = Draw(place, kind, name)
    layouts = Layouts(draw)
    layouts.place = lambda values: values
    for values in [*FINITE, "nan"]:
        # The halves of one projection, as in Llama.
        both = torch.cat([draw.hard(values, 5, 333), draw.normal(5, 333).clamp(-1, 1)], 1)
        check_activation(place, name, layouts, both.chunk(2, 1)[: ACTIVATIONS[name][1]])
    assert library(place)[name](*[both[:0]] * ACTIVATIONS[name][1]).shape == (0, 666)


@sweep(["bf16"])
def test_swiglu_of_hard_values(place, kind):
    check_hard_activation(place, kind, "swiglu")


@sweep(["bf16"])
def test_tanh_gelu_of_hard_values(place, kind):
    check_hard_activation(place, kind, "tanhGelu")


@sweep([])
def test_exact_gelu_of_hard_values(place, kind):
    check_hard_activation(place, kind, "exactGelu")


# Rotary embeddings


def rotated(x, cos, sin, positions, is_interleaved):
    pairs, dtype = cos.shape[1], x.dtype
    cos, sin, x = cos[positions][..., None, :], sin[positions][..., None, :], x.to(cos.dtype)
    halves = (slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)), (slice(pairs), slice(pairs, 2 * pairs))
    (one, other), out = halves[not is_interleaved], x.clone()
    out[..., one], out[..., other] = x[..., one] * cos - x[..., other] * sin, x[..., other] * cos + x[..., one] * sin
    return out.to(dtype)


def check_rotary(place, layouts, shape, pairs, case):
    draw, is_interleaved = layouts.draw, case % 2 == 1
    angles = 10 * draw.normal(shape[1] + 3, pairs).float()
    x, cos, sin = layouts.normal(*shape), layouts.place(angles.cos()), layouts.place(angles.sin())
    positions = draw.integers(0, len(cos), shape[0] if case % 3 else 1, shape[1]).long()
    given = layouts.place(positions.int() if place == "cuda" and case % 4 > 1 else positions)
    if case % 5 == 0:
        given, positions = None, torch.arange(shape[1], device=x.device)
    for name, sign in [("rotary", 1), ("rotaryBackward", -1)]:
        (found,) = layouts.results(library(place)[name], [x, cos, sin, given], [is_interleaved])
        assert_accurate(
            found, partial(rotated, is_interleaved=is_interleaved), x, cos, sign * sin, positions, case=case
        )


@sweep([])
def test_rotary_of_any_layout(place, kind):
    for case in range(40):
        layouts = Layouts(Draw(place, kind, case), case)
        pairs = layouts.length(64)
        shape = (*(layouts.length(most, 1) for most in (3, 20, 9)), 2 * pairs + layouts.random.choice([0, 0, 5, 16]))
        check_rotary(place, layouts, shape, pairs, case)


@sweep(["bf16"])
def test_rotary(place, kind):
    draw = Draw(place, kind)
    layouts = Layouts(draw)
    layouts.place = lambda values: values
    for case in range(6):
        check_rotary(place, layouts, (2, 7, 5, 48), 24 if case < 3 else 16, case)
    table, positions = draw.normal(4, 8).float(), torch.tensor([3, 4, -1, 2**32], device=draw.device)
    out = library(place).rotary(draw.normal(4, 2, 16), table, table, positions, False)
    assert out.shape == (4, 2, 16) and out.isnan().sum((1, 2)).tolist() == [0, 32, 32, 32]
    for shape, given, text in [
        ((5, 2, 16), None, "more tokens"),
        ((4, 2, 8), None, "half"),
        ((2, 4, 16), positions, "is .b"),
    ]:
        with pytest.raises(tsuba.TsubaError, match=text):
            library(place).rotary(draw.normal(*shape), table, table, given, False)


# Embeddings


def summed_by(dy, indices, rows):
    wide = dy if dy.dtype == torch.float64 else dy.float()
    return wide.new_zeros(rows, dy.shape[1]).index_add_(0, indices, wide).to(dy.dtype)


def check_embedding(place, layouts, count, rows, columns, dtype=torch.int64):
    # A few indices come very often, as the commonest words do.
    indices = (layouts.draw.integers(0, 1000, count) / 1000).pow(6).mul(rows).long()
    table, given, dy = layouts.normal(rows, columns), layouts.place(indices.to(dtype)), layouts.normal(count, columns)
    assert_same_bits(*layouts.results(library(place).embedding, [table, given]), table[indices])
    (found,) = layouts.results(library(place).embeddingBackward, [dy, given], [rows])
    assert_accurate(found, partial(summed_by, rows=rows), dy, indices, case=(count, rows, columns))


@sweep([])
def test_embedding_of_any_layout(place, kind):
    for case in range(20):
        layouts = Layouts(Draw(place, kind, case), case)
        sizes = [layouts.length(most) for most in ((70_000, 70_000, 800) if place == "cuda" else (500, 100, 300))]
        check_embedding(place, layouts, *sizes, dtype=[torch.int64, torch.int32][case % 2])


@sweep(["bf16"])
def test_embedding(place, kind):
    draw, kernels = Draw(place, kind), library(place)
    layouts = Layouts(draw)
    layouts.place = lambda values: values
    for sizes in [(700, 40, 264), (65, 3, 13), (0, 2, 8)]:
        check_embedding(place, layouts, *sizes)
    # A sum in the table's type would stop growing long before this.
    ones, zeros = torch.ones_like(draw.normal(2000, 8)), torch.zeros(2000, dtype=torch.int64, device=draw.device)
    assert kernels.embeddingBackward(ones, zeros, 2).tolist() == [[2000] * 8, [0] * 8]
    strays = torch.tensor([1, 2, -1, 2**32], device=draw.device)
    assert kernels.embedding(ones[:2], strays).isnan().sum(1).tolist() == [0, 8, 8, 8]
    assert kernels.embeddingBackward(ones[:4], strays, 2).tolist() == [[0] * 8, [1] * 8]


# Dropout


@sweep(["bf16"])
def test_dropout(place, kind):
    draw, dropout = Draw(place, kind), library(place).dropout
    x, (seed, other) = draw.normal(7, 3, 999), torch.tensor([[-5], [2**40]], device=draw.device)
    is_kept = dropout(torch.ones_like(x), seed, 0.25) != 0
    assert_accurate(dropout(x, seed, 0.25), lambda x, is_kept: x * is_kept / 0.75, x, is_kept)
    is_kept_too = dropout(torch.ones_like(x), other, 0.25) != 0
    neighbours = is_kept[..., 1:] & is_kept[..., :-1]
    for mask, chance in [(is_kept, 0.75), (is_kept & is_kept_too, 0.75**2), (neighbours, 0.75**2)]:
        assert abs(mask.double().mean() - chance) < 0.02
    assert_same_bits(dropout(x, seed, 0.0), x)
    assert not dropout(x, seed, 1.0).any()
    for layout in (x.mT.contiguous().mT, torch.cat([x, x], 2)[..., 999:], x[:1].expand(x.shape)):
        assert same(dropout(layout, seed, 0.25), dropout(layout.contiguous(), seed, 0.25)).all()
    with pytest.raises(tsuba.TsubaError, match="probability"):
        dropout(x, seed, 1.5)
