"""The operations on tiles in registers, against NumPy at random ragged sizes, strides, alignments and types."""

import numpy as np
import pytest

import tsuba
from tests.modules.support import ROOT
from tests.modules.tiles.forms import build, forms, imitated, launch, whole_numbers
from tests.modules.tiles.trials import TYPES, Trial, assert_same, blank, trials


def per_tile(x, size, axis, work):
    """Joins what `work` gives for each tile's worth of `x` along an axis, and its start."""
    parts = [
        work(np.take(x, range(at, min(at + size, x.shape[axis])), axis), at) for at in range(0, x.shape[axis], size)
    ]
    return np.concatenate(parts, axis) if parts else x.astype(np.float64)


@trials(cpu=[0])
def test_moves_and_broadcasts(device, seed):
    trial = Trial(device, seed, "moves")
    trial.compile(
        "x: const_view<T, 2>, row: const_view<f32, 1>, column: const_view<T, 1>, "
        "copy: view<T, 2>, mixed: view<f32, 2>, turned: view<T, 2>",
        """const tile = load(x);
        store(copy, tile);
        store(mixed, tile.mul(load(row)).zip(load(columnOf(column)), (a, b, i, j) => a + b + (i * 3 + j) as f32));
        store(tileOf(turned, [left, top], [C, R]), tile.transposed());""",
    )
    for m, n in trial.shapes():
        x, row, column = trial.numbers(m, n), trial.numbers(n, kind="f32"), trial.numbers(m)
        outputs = blank(m, n, kind=trial.kind), blank(m, n), blank(n, m, kind=trial.kind)
        *_, copy, mixed, turned = trial.launch(x, row, column, *outputs)
        assert_same(copy, x)
        assert_same(
            mixed, x.astype("f8") * row + column.astype("f8")[:, None] + np.arange(m)[:, None] * 3 + np.arange(n)
        )
        assert_same(turned, x.T)


@trials(cpu=[2], webgpu=[1])
def test_reductions(device, seed):
    trial = Trial(device, seed, "reductions")
    trial.compile(
        "x: const_view<T, 2>, sums: view<f32, 2>, best: view<u32, 2>, least: view<f32, 2>, most: view<f32, 2>",
        """const [tile, down, across] = [load(x), Math.floor(top / R), Math.floor(left / C)];
        store(tileOf(sums, [top, across], [R, 1]), sum(tile, 1));
        store(tileOf(best, [down, left], [1, C]), argmax(tile, 0));
        store(tileOf(least, [top, across], [R, 1]), min(tile.add(20), 1));
        store(tileOf(most, [down, across], [1, 1]), full([1, 1], max(tile.to<f32>().sub(20))));""",
    )
    rows, columns = trial.tile
    for m, n in trial.shapes()[:-1]:
        x, down, across = trial.numbers(m, n), -(-m // rows), -(-n // columns)
        outputs = blank(m, across), blank(down, n, kind="u32"), blank(m, across), blank(down, across)
        _, sums, best, least, most = trial.launch(x, *outputs)
        x = x.astype("f8")
        assert_same(sums, per_tile(x, columns, 1, lambda part, _: part.sum(1, keepdims=True)))
        assert_same(best, per_tile(x, rows, 0, lambda part, at: part.argmax(0, keepdims=True) + at))
        assert_same(least, per_tile(x, columns, 1, lambda part, _: part.min(1, keepdims=True)) + 20)
        tops = per_tile(x, rows, 0, lambda part, _: part.max(0, keepdims=True))
        assert_same(most, per_tile(tops, columns, 1, lambda part, _: part.max(1, keepdims=True)) - 20)


def last_positive(part, axis):
    """For each element, the latest positive one up to it, or 0."""
    places = np.where(part > 0, np.indices(part.shape)[axis], -1)
    latest = np.maximum.accumulate(places, axis)
    return np.where(latest < 0, 0, np.take_along_axis(part, np.maximum(latest, 0), axis))


@trials(cpu=[0])
def test_scans(device, seed):
    """Keeping the latest of a kind is not commutative."""
    trial, axis = Trial(device, seed, "scans"), seed // 2 % 2
    trial.compile(
        "x: const_view<T, 2>, sums: view<f32, 2>, latest: view<f32, 2>",
        f"""const tile = load(x);
        store(sums, scan(tile, (a, b) => a + b, 0, {axis}));
        const keep = (a: any, b: any) => [a[0] || b[0], b[0] ? b[1] : a[1]];
        const isKept = tile.map((value) => value > 0), kept = tile.map((value) => (value > 0 ? value : 0) as T);
        store(latest, scan([isKept, kept], keep, [false, 0], {1 - axis})[1]);""",
    )
    for shape in trial.shapes():
        x, sums, latest = trial.launch(trial.numbers(*shape), blank(*shape), blank(*shape))
        x, other = x.astype("f8"), 1 - axis
        assert_same(sums, per_tile(x, trial.tile[axis], axis, lambda part, _: part.cumsum(axis)))
        assert_same(latest, per_tile(x, trial.tile[other], other, lambda part, _, to=other: last_positive(part, to)))


WELFORD = """(a: any, b: any) => {
  const [count, step] = [a[0] + b[0], b[1] - a[1]];
  const share = b[0] / Math.max(count, 1);
  return [count, a[1] + step * share, a[2] + b[2] + step * step * a[0] * share];
}"""


@trials(cpu=[0])
def test_strips(device, seed):
    trial = Trial(device, seed, "strips")
    trial.compile(
        "x: const_view<T, 2>, weight: const_view<T, 1>, out: view<f32, 2>, least: view<u32, 1>, variance: view<f32, 1>",
        f"""const rows = strip(x), floats = rows.to<f32>();
        store(out, floats.sub(preciseSum(floats, 1).to<f32>()).mul(strip(weight).to<f32>()));
        store(columnOf(least), argmin(rows, 1));
        const singles = [floats.map((_) => 1.0), floats, floats.map((_) => 0.0)];
        const [count, , squares] = reduce(singles, {WELFORD}, [0, 0, 0], 1);
        store(columnOf(variance), squares.div(count));""",
        over="[x.shape[0], 1]",
    )
    for m, n in trial.shapes():
        inputs = trial.numbers(m, n), trial.numbers(n)
        x, weight, out, least, variance = trial.launch(*inputs, blank(m, n), blank(m, kind="u32"), blank(m))
        x = x.astype("f8")
        assert_same(out, (x - x.sum(1, keepdims=True)) * weight.astype("f8"))
        assert_same(least, x.argmin(1))
        np.testing.assert_allclose(variance, x.var(1), rtol=1e-5, atol=1e-5)


@trials(cpu=[0])
def test_gathers_and_scatters(device, seed):
    trial = Trial(device, seed, "indices")
    trial.compile(
        "x: const_view<i32, 2>, ids: const_view<u32, 1>, vector: const_view<T, 1>, table: const_view<T, 2>, "
        "picked: view<T, 2>, rows: view<T, 2>, back: view<T, 2>",
        """const named = load(columnOf(ids));
        store(picked, gather(vector, load(x).sub(100)));
        const tile = gather(table, named);
        store(rows, tile);
        scatter(back, named, tile);""",
    )
    for m, n in trial.shapes():
        x, ids = trial.random.integers(0, 13, (m, n), "i4"), trial.random.permutation(m + 3)[:m].astype("u4")
        vector, table = trial.numbers(13), trial.numbers(m + 3, n)
        outputs = [blank(count, n, kind=trial.kind) for count in (m, m, m + 3)]
        *_, picked, rows, back = trial.launch(x + 100, ids, vector, table, *outputs)
        assert_same(picked, vector[x])
        assert_same(rows, table[ids])
        assert_same(back, np.where(np.isin(np.arange(m + 3), ids)[:, None], table.astype("f8"), 99))
    with pytest.raises(tsuba.TsubaError) as raised:
        one = [blank(1, 1, kind=trial.kind)] * 4
        trial.launch(np.int32([[113]]), np.uint32([0]), trial.numbers(13), *one)
    assert raised.value.code == "out-of-bounds"


@trials(cpu=[0])
def test_atomic_sums(device, seed):
    trial = Trial(device, seed, "atomics", kinds=["f32", "i32"] + ["f16", "bf16", "f64"] * (device != "webgpu"))
    trial.compile(
        "x: const_view<T, 2>, ids: const_view<u32, 1>, twice: view<T, 2>, sums: view<f32, 1>, groups: view<f32, 2>, "
        "counts: view<u32, 1>",
        """const tile = load(x);
        storeAdd(twice, tile);
        storeAdd(sums, sum(tile, 0));
        scatterAdd(groups, load(columnOf(ids)), tile);
        scatterAdd(counts, tile.map((value) => (value + 9) as u32), full<u32>([R, C], 1));""",
    )
    for m, n in trial.shapes():
        x, ids = trial.numbers(m, n), trial.random.integers(0, 3, m, "u4")
        *_, twice, sums, groups, counts = trial.launch(x, ids, x, blank(n), blank(3, n), blank(19, kind="u32"))
        x = x.astype("f8")
        assert_same(twice, 2 * x)
        assert_same(sums, 99 + x.sum(0))
        assert_same(groups, [99 + x[ids == group].sum(0) for group in range(3)])
        assert_same(counts, 99 + np.bincount((x + 9).astype(int).ravel(), minlength=19))


def philox(seed, counter):
    """Philox 4x32-10 of four arrays of words."""
    (a, b, c, d), low = (np.asarray(word, np.uint64) for word in counter), 2**32 - 1
    for step in range(10):
        keys = [(word + step * by) & low for word, by in [(seed, 0x9E3779B9), (seed >> 32, 0xBB67AE85)]]
        first, third = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (third >> 32) ^ b ^ keys[0], third & low, (first >> 32) ^ d ^ keys[1], first & low
    return a, b, c, d


@trials(cpu=[0])
def test_random_numbers_depend_only_on_their_place(device, seed):
    trial = Trial(device, seed, "random")
    trial.compile(
        "x: view<u32, 3>, uniform: view<f32, 3>, seed: u64",
        "store(x, randomBits(x, seed)); store(uniform, random(zeros(x), seed));",
    )
    for shape in trial.shapes():
        bits, uniform, key = trial.launch(blank(2, *shape, kind="u32"), blank(2, *shape), 2**40 + seed)
        plane, row, column = np.indices(bits.shape)
        assert_same(bits, np.choose(column % 4, philox(key, [column // 4, row, plane, 0 * plane])))
        assert_same(uniform, (bits >> 8) / 2**24)


@trials(cpu=[], webgpu=[1])
def test_products_by_plain_arithmetic(device, seed):
    """No tensor core takes these types whole, and on WebGPU there is none."""
    kinds = ["f32", "i32"] + (["f16", "bf16", "i8"] if device == "webgpu" else ["f64"])
    trial = Trial(device, seed, "products", [(16, 32), (48, 80), (64, 64), (5, 48)], kinds)
    total = {"i8": "i32", "f16": "f32", "bf16": "f32"}.get(trial.kind, trial.kind)
    trial.compile(
        "x: view<f32, 2>, a: const_view<T, 2>, b: const_view<T, 2>, again: view<f32, 2>",
        f"""const sums = zeros<{total}>(x);
        stream(ceilDiv(a.shape[1], 16), (step) => [
          tileOf(a, [top, step * 16], [R, 16]),
          tileOf(b, [step * 16, left], [16, C]),
        ]).forEach(([p, q]) => sums.addDot(p, q));
        store(x, sums);
        store(again, dot(load(tileOf(a, [top, 0], [R, 16])), fetch(tileOf(b, [0, left], [16, C]))));""",
    )
    for m, n in trial.shapes():
        k = trial.pick([1, 16, 37])
        c, a, b, again = trial.launch(blank(m, n), trial.numbers(m, k), trial.numbers(k, n), blank(m, n))
        a, b = a.astype("f8"), b.astype("f8")
        assert_same(c, a @ b)
        assert_same(again, a[:, :16] @ b[:16])


@pytest.mark.parametrize(
    ("device", "sm"), [*(("cpu", sm) for sm in imitated(80)), pytest.param("cuda", None, marks=pytest.mark.gpu)]
)
def test_the_softmax_example(device, sm):
    source = (ROOT / "examples/packages/tiles/src/softmax.ts").read_text("utf-8")
    assert len(source.rpartition('.js";')[2].strip().splitlines()) <= 10
    trial = Trial(device, 0, "softmax", [(1, 4096)], ["bf16"])
    trial.kernel = tsuba.compile(source, sm=sm, device=device, checked=device == "cpu").softmax
    for shape in trial.shapes():
        x, out = trial.launch(trial.numbers(*shape) - TYPES["bf16"](100), blank(*shape, kind="bf16"))
        powers = np.exp(x.astype("f8"))
        np.testing.assert_allclose(out.astype("f8"), powers / powers.sum(1, keepdims=True), rtol=5e-3)


@forms("90a")
def test_a_products_stages_leave_room_for_work_on_its_sums(device, sm):
    """On Hopper this has a cluster."""
    body = """const sums = zeros([128, 256]);
    stream(1, () => [tileOf(a, [top, 0], [128, 64]), tileOf(b, [0, left], [64, 256])])
      .forEach(([x, y]) => sums.addDot(x, y));
    sums.inThreads(({ values, forEach }) => forEach((index) => { values[index] *= 2; }));
    storeAdd(c, sum(sums, 0));"""
    params = ["a: const_view<f16, 2>", "b: const_view<f16, 2>", "c: view<f32, 1>"]
    kernel = build(device, sm, params, body, (128, 256), over="[a.shape[0], b.shape[1]]")
    a, b = (whole_numbers(np.random.default_rng(0), "f16", *shape) for shape in [(130, 40), (40, 200)])
    assert_same(launch(kernel, a, b, np.zeros(200, "f4")), 2 * (a.astype("f8") @ b).sum(0))
