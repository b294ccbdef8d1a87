"""Streams and the order of tiles, under the control flow that a kernel may have. Runs on the CPU are checked."""

import numpy as np
import pytest

from tests.modules.tiles.forms import GPU_FORMS, build, forms, launch, ragged_sizes, whole_numbers
from tests.tensorcore.support import product

PARAMS = ["a: const_view<f16, 2>", "b: const_view<f16, 2>", "c: view<f32, 2>"]
START = """
const [sums, steps] = [zeros(c), ceilDiv(a.shape[1], 32)];
const ofA = (step: number) => tileOf(a, [top, 32 * step], [128, 32]);
const ofB = (step: number) => tileOf(b, [32 * step, left], [32, 32]);
const slices = (count: number, first = 0) => stream(count, (step) => [ofA(first + step), ofB(first + step)]);
"""
# Each adds up the whole product, and may have keys of a spec.
LOOPS = {
    "one stage": ("slices(steps).forEach(([x, y]) => sums.addDot(x, y));", "stages: 1"),
    "four blocks": ("slices(steps).forEach(([x, y]) => sums.addDot(x, y));", "cluster: 4, stages: 2"),
    "unaligned": ("slices(steps).forEach(([x, y]) => sums.addDot(x, y));", "aligned: false"),
    "turns": ("slices(steps).forEach(([x, y]) => sums.set(sums.add(dot(x, y))));", "cluster: 2"),
    "two streams with branches": (
        """slices(steps).forEach(([x, y], step) => { if (step % 3 === 0) sums.addDot(x, y); });
        slices(steps).forEach(([x, y], step) => { if (step % 3 === 0) return; sums.addDot(x, y); });""",
        "",
    ),
    "steps that differ by row": (
        """const some = Math.min(Math.floor(top / 128), steps);
        slices(some).forEach(([x, y]) => sums.addDot(x, y));
        slices(steps - some, some).forEach(([x, y]) => sums.addDot(x, y));""",
        "",
    ),
    "a stream in a loop": (
        "for (let first = 0; first < steps; first += 2) slices(2, first).forEach(([x, y]) => sums.addDot(x, y));",
        "",
    ),
    "nested streams": (
        """stream(steps, (step) => [ofA(step)]).forEach(([x], step) =>
          stream(2, (half) => [tileOf(b, [32 * step + 16 * half, left], [16, 32])]).forEach(([y], half) => {
            if (half === 0) sums.addDot(x.slice([0, 0], [128, 16]), y);
            else sums.addDot(x.slice([0, 16], [128, 16]), y);
          }));""",
        "",
    ),
    "fetches in a loop": (
        "for (let step = 0; step < steps; step++) sums.addDot(fetch(ofA(step)), fetch(ofB(step)));",
        "",
    ),
    "a fetch in a stream": (
        "stream(steps, (step) => [ofA(step)]).forEach(([x], step) => sums.addDot(x, fetch(ofB(step))));",
        "",
    ),
    "loads in a loop": ("for (let step = 0; step < steps; step++) sums.addDot(load(ofA(step)), load(ofB(step)));", ""),
    "through registers": ("slices(steps).forEach(([x, y]) => sums.addDot(x.load(), y.load()));", ""),
    "started products": (
        """slices(steps).forEach(([x, y]) => {
          const halves = [0, 16].map((k) => startDot(x.slice([0, k], [128, 16]), y.slice([k, 0], [16, 32])));
          for (const half of halves) sums.set(sums.add(half.wait()));
        });""",
        "",
    ),
    "a started product before one that adds": (
        """slices(steps).forEach(([x, y]) => {
          const first = startDot(x.slice([0, 0], [128, 16]), y.slice([0, 0], [16, 32]));
          sums.addDot(x.slice([0, 16], [128, 16]), y.slice([16, 0], [16, 32]));
          sums.set(first.wait().add(sums));
        });""",
        "",
    ),
    "tiles that are shared in each step": (
        "slices(steps).forEach(([x, y]) => sums.addDot(x.load().share(), y.load().share()));",
        "",
    ),
    "a tile that is shared in some steps": (
        """slices(steps).forEach(([x, y], step) => {
          if (step % 3 === 0) sums.addDot(x, y.load().share());
          else sums.addDot(x, y);
        });""",
        "",
    ),
    "two stages for a fetch": (
        """const first = fetch(ofA(0));
        stream(Math.min(steps, 1), () => [ofB(0)]).forEach(([y]) => sums.addDot(first, y));
        slices(Math.max(steps - 1, 0), 1).forEach(([x, y]) => sums.addDot(x, y));""",
        'stages: 2, order: "pairs", registers: 240',
    ),
    "a tile that is assigned": (
        "let total = zeros(c); slices(steps).forEach(([x, y]) => { total = total.add(dot(x, y)); }); sums.set(total);",
        "",
    ),
}
ON_CPU = [("steps that differ by row", "90a"), ("a fetch in a stream", 80)]


@pytest.mark.parametrize(
    ("name", "device", "sm"),
    [
        *((name, "cpu", sm) for name, sm in ON_CPU),
        *(pytest.param(name, *form, marks=pytest.mark.gpu) for name in LOOPS for form in GPU_FORMS),
    ],
)
def test_every_kind_of_loop_adds_up_the_product(name, device, sm):
    loop, spec = LOOPS[name]
    # With a producer, a few blocks take all the tiles in turn.
    grid = 4 if sm == "90a" and name != "unaligned" else None
    kernel, generator = (
        build(device, sm, PARAMS, f"{START}{loop} store(c, sums);", (128, 32), spec),
        np.random.default_rng(4),
    )
    for m, n, k in [*ragged_sizes(generator, device, 128, 32, 64), (5, 5, 0), (0, 5, 5)]:
        a, b = whole_numbers(generator, "f16", m, k), whole_numbers(generator, "f16", k, n)
        found = launch(kernel, a, b, np.full((m, n), 99, np.float32), grid=grid)
        np.testing.assert_array_equal(found, product(a, b))


@forms()
def test_a_block_with_no_tile_of_its_own_changes_nothing(device, sm):
    """A cluster has two rows of tiles, and there are three."""
    body = f"{START} slices(steps).forEach(([x, y]) => sums.addDot(x, y)); store(c, sums.add(load(c)));"
    generator = np.random.default_rng(5)
    a, b, c = (whole_numbers(generator, *given) for given in [("f16", 300, 70), ("f16", 70, 40), ("f32", 300, 40)])
    np.testing.assert_array_equal(launch(build(device, sm, PARAMS, body, (128, 32)), a, b, c), product(a, b) + c)


@forms()
def test_a_leading_dimension_splits_the_inner_one(device, sm):
    body = f"""{START.replace("zeros(c)", "zeros([128, 32])")}
    slices(2, 2 * corner()[0]).forEach(([x, y]) => sums.addDot(x, y));
    storeAdd(c, sums);"""
    kernel = build(device, sm, PARAMS, body, (128, 32), over="[ceilDiv(a.shape[1], 64), ...c.shape]")
    generator = np.random.default_rng(6)
    a, b = whole_numbers(generator, "f16", 300, 1000), whole_numbers(generator, "f16", 1000, 70)
    np.testing.assert_array_equal(launch(kernel, a, b, np.zeros((300, 70), np.float32)), product(a, b))


@forms()
def test_each_step_adds_its_product_through_the_copy_engine(device, sm):
    body = f"{START} slices(steps).forEach(([x, y]) => storeAdd(c, dot(x, y), {{ aligned: true }}));"
    kernel, generator = build(device, sm, PARAMS, body, (128, 32)), np.random.default_rng(6)
    a, b = whole_numbers(generator, "f16", 300, 200), whole_numbers(generator, "f16", 200, 70)
    np.testing.assert_array_equal(launch(kernel, a, b, np.ones((300, 70), np.float32)), product(a, b) + 1)


@forms(80)
def test_a_band_between_two_diagonals(device, sm):
    body = "const tile = load(c); keepUpper(tile, low, -1); keepLower(tile, high, -2); store(c, tile);"
    kernel = build(device, sm, ["low: i64", "high: i64", PARAMS[2]], body, (16, 32))
    leads = np.arange(70) - np.arange(50)[:, None]
    for low, high in [(0, 0), (-17, 31), (-15, 32), (5, 2**40), (-(2**40), -3), (2**40, 2**41)]:
        expected = np.where(leads > high, -2, np.where(leads < low, -1, 3))
        np.testing.assert_array_equal(launch(kernel, low, high, np.full((50, 70), 3, np.float32)), expected)


@forms()
def test_threads_can_work_on_both_kinds_of_tile(device, sm):
    body = """
    const [x, sums] = [fetch(tileOf(a, [0, 0], [64, 64])), zeros(c)];
    sums.addDot(x, x);
    x.inThreads((memory) => sums.inThreads(({ values, forEach }) =>
      forEach((index, row, column) => { values[index] += tileAddr(memory, column, row)[0]; })));
    store(c, sums);
    inThreads(({ thread, sync }) => { sync(); if (thread === 0) c.set(63, 63, c.get(62, 62)); });"""
    a = whole_numbers(np.random.default_rng(7), "f16", 64, 64)
    expected = product(a, a) + a.T
    expected[63, 63] = expected[62, 62]
    kernel = build(device, sm, [PARAMS[0], PARAMS[2]], body, (64, 64))
    np.testing.assert_array_equal(launch(kernel, a, np.zeros((64, 64), np.float32)), expected)


@forms(80)
@pytest.mark.parametrize("order", ["bands", "triangle", "pairs"])
def test_each_tile_comes_once(device, sm, order):
    kernel = build(device, sm, ["c: view<i32, 3>"], "store(c, load(c).add(1));", (256, 1), f'order: "{order}"')
    for shape in [(1, 1, 1), (3, 2500, 5), (70, 2100, 1)]:
        assert (launch(kernel, np.zeros(shape, np.int32)) == 1).all()


@forms()
def test_data_may_choose_the_tiles(device, sm):
    """Each group of rows has weights of its own, and its last tile must leave the next group's rows alone."""
    params = ["ends: const_ptr<u32>", "given: { a: const_view<f16, 2>; by: f32 }", "b: const_view<f16, 3>", PARAMS[2]]
    body = """
    const group = corner()[0];
    const [first, end] = [(group > 0 ? ends[group - 1] : 0) + top, ends[group]];
    if (first >= end) return;
    const sums = zeros([128, 32]);
    stream(ceilDiv(b.shape[1], 32), (step) => [
      tileOf(given.a, [first, 32 * step], [128, 32]),
      tileOf(b, [group, 32 * step, left], [32, 32]),
    ]).forEach(([x, y]) => sums.addDot(x, y));
    store(tileOf(c.slice(0, end), [first, left]), sums.mul(given.by));"""
    kernel = build(device, sm, params, body, (128, 32), over="[b.shape[0], ...c.shape]")
    generator, ends = np.random.default_rng(8), np.array([100, 100, 401, 700], np.uint32)
    a, b = whole_numbers(generator, "f16", 700, 72), whole_numbers(generator, "f16", 4, 72, 40)
    given = {"a": kernel.device.upload(a), "by": 2}
    found = launch(kernel, kernel.device.upload(ends), given, b, np.zeros((700, 40), np.float32))
    np.testing.assert_array_equal(found, 2 * np.concatenate(list(map(product, np.split(a, ends[:-1]), b))))
