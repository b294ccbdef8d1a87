"""The types and places of what is computed from a tile's elements, and its slices. Runs on the CPU are checked."""

import numpy as np
import pytest

import tsuba
from tests.modules.tiles.forms import build, forms, launch, whole_numbers
from tests.modules.tiles.trials import Trial, assert_same, blank, trials


@forms(80)
def test_results_keep_their_fraction_sign_and_row(device, sm):
    """The threads have more slots than the tile has elements, and those hold divisors of 0."""
    body = """const tile = load(x), first = (at: number) => tileOf(c, [at, top, 0]);
    store(first(0), tile.div(4));
    store(first(1), tile.map((value) => (value > 1 ? 0.5 : 0)));
    store(first(2), tile.map((value) => (value > 1 ? 1 : -1)));
    store(first(3), tile.map((value) => Math.trunc(12 / value)));
    store(first(4), load(x.row(0)).zip(tile, (_a, _b, row) => row));
    store(first(5), tile.zip(full<u32>(x, 2), Math.max));"""
    kernel = build(device, sm, ["x: const_view<u32, 2>", "c: view<f32, 3>"], body, (1, 50), over="x.shape")
    x = np.random.default_rng(0).integers(1, 4, (3, 50), np.uint32)
    expected = [x / 4, (x > 1) / 2, np.where(x > 1, 1, -1), 12 // x, np.indices(x.shape)[0], np.maximum(x, 2)]
    assert_same(launch(kernel, x, np.zeros((6, 3, 50), np.float32)), expected)


@forms(80)
def test_half_of_a_warps_rows_can_be_sliced(device, sm):
    """The variable holds a tile with no edge, and then one with edges."""
    body = """const x = fetch(tileOf(a, [0, 0], [16, 16]));
    let sums = zeros([16, 16]);
    for (let round = 0; round < 1; round++) sums = dot(x, x).add(sums);
    store(c, sums.slice([8, 0], [8, 16]));"""
    kernel = build(device, sm, ["a: const_view<f16, 2>", "c: view<f32, 2>"], body, (8, 16), "threads: 32")
    a = whole_numbers(np.random.default_rng(1), "f16", 16, 16)
    assert_same(launch(kernel, a, np.zeros((8, 16), np.float32)), (a.astype("f8") @ a)[8:])


@forms(80)
def test_a_sum_counts_nothing_from_past_the_edge_of_an_earlier_term(device, sm):
    body = """const [plain, padded] = [zeros(x), zeros([4, 16])];
    for (let at = 0; at < x.shape[1]; at += 16) {
      const ones = load(tileOf(x, [top, at])).map((value) => value + 1);
      plain.set(plain.add(ones));
      padded.set(padded.add(ones.padded(0)));
    }
    store(tileOf(c, [top, 0], [4, 1]), sum(padded, 1));
    if (c.shape[1] > 1) store(tileOf(c, [top, 1], [4, 1]), sum(plain, 1));"""
    kernel = build(device, sm, ["x: const_view<f32, 2>", "c: view<f32, 2>"], body, (4, 16), over="[x.shape[0], 1]")
    for length, totals in [(32, 2), (5, 2), (20, 1)]:
        assert (launch(kernel, np.zeros((3, length), "f4"), np.zeros((3, totals), "f4")) == length).all()
    if device == "cpu":  # On a GPU a guard ends the context.
        with pytest.raises(tsuba.TsubaError, match="past the edge of a tile") as caught:
            launch(kernel, np.zeros((3, 20), "f4"), np.zeros((3, 2), "f4"))
        assert caught.value.file == "source.ts"


@trials(cpu=[])
def test_slices(device, seed):
    trial = Trial(device, seed, "slices", [(3, 50), (16, 24), (33, 7), (48, 40), (64, 64), (100, 1), (96, 80)])
    unit = trial.pick([1, 8, 16])
    sizes = [min(size, unit * int(trial.random.integers(1, size // unit + 2))) for size in trial.tile]
    start = [
        unit * int(trial.random.integers((whole - size) // unit + 1))
        for whole, size in zip(trial.tile, sizes, strict=True)
    ]
    trial.compile(
        "x: const_view<T, 2>, out: view<T, 2>",
        f"store(tileOf(out, [top + {start[0]}, left + {start[1]}], {sizes}), load(x).slice({start}, {sizes}));",
    )
    for shape in trial.shapes():
        x, out = trial.launch(trial.numbers(*shape), blank(*shape, kind=trial.kind))
        places = [
            along % whole - first for along, whole, first in zip(np.indices(shape), trial.tile, start, strict=True)
        ]
        is_in = np.all([(place >= 0) & (place < size) for place, size in zip(places, sizes, strict=True)], 0)
        assert_same(out, np.where(is_in, x.astype("f8"), 99))
