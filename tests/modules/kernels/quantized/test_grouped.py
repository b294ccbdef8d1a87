"""Grouped products. Values are small integers, so every sum is exact."""

import random
from itertools import accumulate, pairwise

import pytest
import torch

from tests.modules.kernels.quantized.support import Place, assert_refused, places

KINDS = ["bf16", "f16", "f32"]


def integers(place, *shape):
    return torch.randint(-1, 2, shape, generator=torch.Generator().manual_seed(sum(shape))).to(place.dtype)


def groups_of(offsets, rows):
    """An offset that is out of order or out of range counts as the nearest that is not."""
    return [slice(*ends) for ends in pairwise(accumulate((min(max(at, 0), rows) for at in offsets), max))]


def multiplied(x, matrices, offsets):
    out = x.new_zeros(len(x), matrices.shape[2], dtype=torch.float32)
    for group, matrix in zip(groups_of(offsets, len(x)), matrices, strict=True):
        out[group] = x[group].float() @ matrix.float()
    return out.to(x.dtype)


def outer(a, b, offsets):
    return torch.stack([a[group].float().T @ b[group].float() for group in groups_of(offsets, len(a))]).to(a.dtype)


def cases_for(place, chance):
    """The rows, the inner size, the columns, and the offsets."""
    yield 150, 72, 136, [0, 1, 1, 66, 130, 150]
    yield 90, 16, 8, [7, 50, 20, -(2**31), 70, 80]
    yield 40, 16, 8, [-5, 2**31 - 1, 3]
    yield 30, 8, 8, sorted(chance.randint(0, 30) for _ in range(300 if place.is_thorough else 4))
    if place.is_thorough:
        yield from [
            (0, 8, 8, [0, 0]),
            (5, 0, 8, [0, 5]),
            (5, 8, 0, [0, 5]),
            (1, 1, 1, [0, 1]),
            (77, 13, 29, [0, 9, 77]),
        ]
        yield 520, 40, 264, [3, 200, 200, 456, 515]
    if place.device == "cuda":
        for rows, inner, columns, groups in [(9000, 520, 1000, 7), (70_001, 64, 264, 3), (3000, 264, 4099, 64)]:
            yield rows, inner, columns, [0, *sorted(chance.randint(0, rows) for _ in range(groups - 1)), rows]
            yield rows, inner, columns, [chance.randint(-100, rows + 100) for _ in range(groups + 1)]


@places(KINDS)
def test_each_group_gets_its_matrix_and_other_rows_zeros(place):
    chance, library = random.Random(1), place.library
    for rows, inner, columns, offsets in cases_for(place, chance):
        x, matrices = integers(place, rows, inner), integers(place, len(offsets) - 1, inner, columns)
        x[rows // 2 :: 61, :1] = torch.inf
        exact, starts = multiplied(x, matrices, offsets), place.placed(chance, torch.tensor(offsets, dtype=torch.int32))
        layouts = [(library.groupedLinear, matrices.mT.contiguous()), (library.groupedMatmul, matrices)]
        for routine, weights in layouts[: 1 + place.is_thorough]:
            inputs = [place.placed(chance, x), place.placed(chance, weights), starts]
            found = place.result_of(chance, routine, inputs, (rows, columns))
            torch.testing.assert_close(found, exact, rtol=0, atol=0, equal_nan=True)


@places(KINDS)
def test_a_groups_outer_product_sees_no_other_rows(place):
    chance = random.Random(2)
    for rows, inner, columns, offsets in cases_for(place, chance):
        a, b = integers(place, rows, inner), integers(place, rows, columns)
        a[66:67], b[70:71], b[-1:] = torch.nan, torch.inf, torch.nan
        inputs = [place.placed(chance, given) for given in (a, b, torch.tensor(offsets, dtype=torch.int32))]
        found = place.result_of(chance, place.library.groupedOuter, inputs, (len(offsets) - 1, inner, columns))
        torch.testing.assert_close(found, outer(a, b, offsets), rtol=0, atol=0, equal_nan=True)


@places(KINDS[:1], usual_sm=None)
@pytest.mark.parametrize("name", ["groupedMatmul", "groupedLinear", "groupedOuter"])
def test_gradients_also_when_compiled(place, name):
    offsets, routine = [2, 9, 9, 80, 95], getattr(place.library, name)
    reference = {"groupedMatmul": multiplied, "groupedOuter": outer}.get(name, lambda x, w, at: multiplied(x, w.mT, at))
    other = {"groupedMatmul": (4, 24, 40), "groupedLinear": (4, 40, 24), "groupedOuter": (100, 40)}[name]
    inputs = [integers(place, *shape).to(place.device).requires_grad_() for shape in [(100, 24), other]]
    exact = reference(*inputs, offsets)
    gradient = integers(place, *exact.shape).to(place.device)
    expected = torch.autograd.grad(exact, inputs, gradient)
    for function in (routine, torch.compile(lambda *given: routine(*given), fullgraph=True, backend="aot_eager")):
        out = function(*inputs, torch.tensor(offsets, dtype=torch.int32, device=place.device))
        assert torch.equal(out, exact) and all(map(torch.equal, torch.autograd.grad(out, inputs, gradient), expected))


@pytest.mark.gpu
def test_a_cuda_graph_follows_new_offsets():
    place = Place("cuda", None, "bf16")
    x, matrices = integers(place, 3000, 256).cuda(), integers(place, 3, 256, 2048).cuda()
    offsets, graph = torch.zeros(4, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    place.library.groupedMatmul(x, matrices, offsets)
    with torch.cuda.graph(graph):
        out = place.library.groupedMatmul(x, matrices, offsets)
    for given in ([0, 1000, 2000, 3000], [0, 0, 2999, 3000], [5, 6, 7, 8]):
        offsets.copy_(torch.tensor(given))
        graph.replay()
        assert torch.equal(out, multiplied(x, matrices, given))


def test_sizes_that_disagree_are_refused():
    place = Place("cpu", "90a", "bf16")
    for weights, count in [((2, 8, 16), 2), ((2, 16, 8), 3), ((0, 8, 16), 1)]:
        given = integers(place, 4, 16), integers(place, *weights), torch.zeros(count, dtype=torch.int32)
        assert_refused(place.library.groupedLinear, *given)
