"""The operations at their edges: ragged, negative, empty and out of range.

Each case has one expected value for both devices, so on a GPU it shows that the CPU device does what the card does.
"""

import itertools

import numpy as np
import pytest

import tsuba
from tests.sources import DEVICES, run
from tests.tensorcore.support import DTYPES, probe

pytestmark = pytest.mark.parametrize("device", DEVICES)

LEAST, MOST = -(2**31), 2**31 - 1
WORDS = {"u8": np.uint8, "u16": np.uint16, "u32": np.uint32, "u64": np.uint64}
ROWS, MARGIN, UNTOUCHED = 8, 64, 255

# One launch loads a tile, shows it in `seen`, fills it from `fresh`, and stores it in the same place of `to`.
COPY = """
  const tile = sharedTile<T>(ROWS, COLUMNS, { swizzle: SWIZZLE }), ready = mbarriers(1)[0];
  if (laneId() === 0) mbarrierInit(ready, 1);
  syncthreads();
  if (electOne()) {
    mbarrierArrive(ready, { bytes: tile.bytes });
    tmaLoad(tile, from, AT, ready, OPTIONS);
  }
  mbarrierWait(ready, 0);
  for (let i = laneId(); i < tile.rows * tile.columns; i += 32) {
    const element = tileAddr(tile, Math.trunc(i / tile.columns), i % tile.columns);
    seen[i] = element[0];
    element[0] = fresh[i];
  }
  syncthreads();
  if (electOne()) tmaStore(to, AT, tile, OPTIONS);"""


def copier(device, name, rank, box, swizzle, row_axis=None, index="i32", checked=None):
    names = [f"at{axis}" for axis in range(rank)]
    params = f"from: const_tensor_map<T, {rank}>, to: tensor_map<T, {rank}>, seen: global_ptr<T>, fresh: const_ptr<T>"
    params += "".join(f", {coordinate}: {index}" for coordinate in names)
    options = "{}" if row_axis is None else f"{{ rowAxis: {row_axis} }}"
    top = f"type T = {name}; const ROWS = {box[0]}, COLUMNS = {box[1]}, SWIZZLE = {swizzle}, OPTIONS = {options};"
    return probe(params, COPY.replace("AT", f"[{', '.join(names)}]"), top=top, device=device, checked=checked)


def assert_copies(kernel, dtype, box, shape, at, row_axis=None):
    """The tensors lie in padded rows between two margins, all of which must stay as they were."""
    chunk, row_axis = 16 // np.dtype(dtype).itemsize, len(shape) - 2 if row_axis is None else row_axis
    padded = (*(max(size, 1) for size in shape[:-1]), (shape[-1] // chunk + 2) * chunk)
    strides = [int(np.prod(padded[axis + 1 :])) for axis in range(len(shape))]
    length = int(np.prod(padded)) + 2 * MARGIN
    source, fresh = (np.random.default_rng(0).integers(1, UNTOUCHED, size).astype(dtype) for size in (length, box))
    loaded, stored = np.zeros(box, dtype), np.full(length, UNTOUCHED, dtype)
    buffers = [kernel.device.upload(array) for array in (source, stored, loaded + 1, fresh)]
    kernel.launch(*(tsuba.tensor_map(part, shape, strides, MARGIN) for part in buffers[:2]), *buffers[2:], *at, grid=1)
    for row, column in np.ndindex(box):
        place = [start + row * (axis == row_axis) + column * (axis == len(at) - 1) for axis, start in enumerate(at)]
        if all(0 <= index < size for index, size in zip(place, shape, strict=True)):
            offset = MARGIN + np.dot(place, strides)
            loaded[row, column], stored[offset] = source[offset], fresh[row, column]
    np.testing.assert_array_equal(tsuba.gather(buffers[2]), loaded, f"a load at {at} of {shape}")
    np.testing.assert_array_equal(tsuba.gather(buffers[1]), stored, f"a store at {at} of {shape}")


def test_blocks_add_tiles_to_one_place(device):
    """The second tensor's rows do not end at 16 bytes, so the thread adds its last tile itself."""
    body = """
      const tile = sharedTile<f32>(8, 32);
      for (const row of unroll(8)) tileAddr(tile, row, laneId())[0] = row + laneId() / 4.0;
      syncthreads();
      if (electOne()) for (const left of [0, 32]) tmaStore(to, [1, left], tile, { add: true });"""
    kernel = probe("to: tensor_map<f32, 2>", body, device=device)
    for columns in (44, 41):
        buffer, expected = kernel.device.upload(np.ones((8, 48), np.float32)), np.ones((8, 48), np.float32)
        kernel.launch(tsuba.tensor_map(buffer, (7, columns), (48, 1)), grid=5)
        expected[1:7, :columns] += 5 * (np.arange(6)[:, None] + np.arange(columns) % 32 / 4)
        np.testing.assert_array_equal(tsuba.gather(buffer), expected)


@pytest.mark.parametrize(("name", "swizzle"), [("u8", 32), ("u16", 128), ("u32", 0), ("u64", 64)])
def test_copies_of_matrices(device, name, swizzle):
    chunk = 16 // np.dtype(WORDS[name]).itemsize
    box = ROWS, 2 * (swizzle or 32) // 16 * chunk
    kernel = copier(device, name, 2, box, swizzle)
    shapes = [(11, width) for width in (1, chunk, chunk + 1, box[1] - 1, box[1], box[1] + chunk + 1)]
    places = [(0, 0), (5, chunk), (-2, 0), (0, -chunk), (-7, chunk - box[1]), (-8, 0), (11, 0), (0, 4 * box[1])]
    places += [(LEAST, 0), (MOST, 0), (0, LEAST), (0, MOST + 1 - chunk)]
    for shape, at in itertools.product([*shapes, (1, chunk + 1), (0, chunk), (3, 0), (0, 0)], places):
        assert_copies(kernel, WORDS[name], box, shape, at)


def test_copies_of_a_vector(device):
    kernel = copier(device, "u16", 1, (1, 32), 0, checked=False)
    for length, start in itertools.product([0, 1, 13, 32, 45], [-32, -8, 0, 8, 40, 48]):
        assert_copies(kernel, np.uint16, (1, 32), (length,), (start,))


def test_copies_in_five_dimensions_by_a_checked_kernel(device):
    kernel = copier(device, "u32", 5, (ROWS, 8), 32, row_axis=1, checked=True)
    shapes = [(2, 9, 3, 2, 8), (2, 5, 1, 2, 7), (2, 5, 0, 2, 8)]
    places = [(1, 2, 0, 1, 0), (0, -3, 0, 1, 4), (-1, 0, 0, 0, 0), (0, 0, 3, 0, 0), (1, 0, 0, -1, 0), (1, 1, 0, 0, -4)]
    for shape, at in itertools.product(shapes, places):
        assert_copies(kernel, np.uint32, (ROWS, 8), shape, at, row_axis=1)


def test_a_coordinate_of_64_bits_does_not_wrap_into_the_tensor(device):
    kernel = copier(device, "u32", 2, (ROWS, 8), 0, index="i64")
    for at in [(1, 4), (-1, -4), (2**32, 0), (0, 2**32), (1 - 2**32, 0), (2**62, -(2**62))]:
        assert_copies(kernel, np.uint32, (ROWS, 8), (9, 8), at)


def test_a_load_takes_rows_that_share_memory(device):
    kernel, row = copier(device, "u32", 2, (ROWS, 8), 0, index="i64"), np.arange(1, 9, dtype=np.uint32)
    source, to, seen, fresh = map(kernel.device.upload, (row, *np.ones((3, ROWS, 8), np.uint32)))
    kernel.launch(tsuba.tensor_map(source, (5, 7), (0, 1)), to, seen, fresh, 0, 0, grid=1)
    np.testing.assert_array_equal(tsuba.gather(seen), np.pad(np.tile(row[:7], (5, 1)), ((0, 3), (0, 1))))


def test_a_multicast_reaches_only_the_blocks_of_its_mask(device):
    body = """
      const tile = sharedTile<u32>(8, 8), ready = mbarriers(1)[0], isNamed = (mask >> clusterRank() & 1) !== 0;
      tileAddr(tile, 0, 0)[0] = 7;
      mbarrierInit(ready, 1);
      mbarrierArrive(ready, { bytes: isNamed ? tile.bytes : 0 });
      clusterSync();
      if (clusterRank() === 1) tmaLoad(tile, from, [0, 0], ready, { multicast: mask });
      mbarrierWait(ready, 0);
      out[blockIdxX()] = tileAddr(tile, 0, 0)[0];
      clusterSync();"""
    kernel = probe("from: const_tensor_map<u32, 2>, out: global_ptr<u32>, mask: u32", body, 1, cluster=4, device=device)
    for rows, mask, expected in [(8, 0b1101, [1, 7, 1, 1]), (8, 0b0010, [7, 1, 7, 7]), (0, 0b0110, [7, 0, 0, 7])]:
        out = run(kernel, np.ones((rows, 8), np.uint32), np.zeros(4, np.uint32), mask, grid=4)[1]
        assert list(out) == expected


def test_a_small_copy_reads_only_what_is_valid(device):
    body = """
      const near = sharedArray<u8>(48), start = addr(from, valid > 0 ? 0 : 2 ** 30);
      for (const i of unroll(48)) near[i] = 9;
      prefetch(start);
      for (const at of unroll(3)) cpAsync(addr(near, 16 * at), start, 4 << at, { valid: Math.min(valid, 4 << at) });
      cpAsyncCommit(); cpAsyncCommit(); cpAsyncWait(1);
      for (const i of unroll(48)) out[i] = near[i];"""
    kernel = probe("from: const_ptr<u8>, out: global_ptr<u8>, valid: u32", body, 1, device=device)
    for valid in range(17):
        source, expected = np.arange(10, 10 + max(valid, 1), dtype=np.uint8), np.full((3, 16), 9)
        for row, size in zip(expected, (4, 8, 16), strict=True):
            row[:size] = np.pad(source[:valid], (0, 16))[:size]
        np.testing.assert_array_equal(run(kernel, source, np.zeros((3, 16), np.uint8), valid)[1], expected)


def test_an_mbarrier_counts_phases_and_bytes_that_come_early(device):
    body = """
      const [barrier, near] = [mbarriers(1)[0], sharedArray<u32>(4)];
      const ended = () => (mbarrierTest(barrier, 0) ? 1 : 0) + (mbarrierTest(barrier, 3) ? 2 : 0);
      mbarrierInit(barrier, 2);
      out[0] = ended();
      mbarrierArrive(barrier, { bytes: 0 });
      out[1] = ended();
      mbarrierArrive(barrier);
      out[2] = ended();
      bulkLoad(near, from, 4, barrier);
      mbarrierArrive(barrier);
      out[3] = ended();
      mbarrierArrive(barrier, { bytes: 16, block: 0 });
      mbarrierWait(barrier, 1);
      out[4] = ended() + 10 * near[3];
      tmaStoreWait(0); cpAsyncWait(0);"""
    kernel = probe("from: const_ptr<u32>, out: global_ptr<u32>", body, 1, device=device)
    assert list(run(kernel, np.uint32([1, 2, 3, 4]), np.zeros(5, np.uint32))[1]) == [2, 2, 1, 1, 42]


def test_each_warp_elects_its_first_live_lane(device):
    body = "if (threadIdxX() < gone) return; if (electOne()) out[warpId()] = laneId();"
    kernel = probe("out: global_ptr<u32>, gone: u32", body, 40, device=device)
    for gone, expected in [(0, [0, 0]), (5, [5, 0]), (35, [99, 3])]:
        assert list(run(kernel, np.full(2, 99, np.uint32), gone)[0]) == expected


@pytest.mark.parametrize("count", [1, 2])
def test_fewer_matrices_take_the_rows_of_the_first_lanes_alone(device, count):
    body = f"""
      const [from, to] = [sharedTile<f16>(32, 8), sharedTile<f16>(32, 8)], lane = laneId();
      for (const tile of [from, to]) storeVec(tileAddr(tile, lane, 0), 0, loadVec(data, lane * 8, 8));
      syncwarp();
      stmatrix(tileAddr(to, lane, 0), ldmatrix(tileAddr(from, 31 - lane, 0), {count}));
      syncwarp();
      storeVec(data, lane * 8, loadVec(tileAddr(to, lane, 0), 0, 8));"""
    data = np.arange(256, dtype=np.float16).reshape(32, 8)
    expected = np.concatenate([data[::-1][: 8 * count], data[8 * count :]])
    np.testing.assert_array_equal(run(probe("data: global_ptr<f16>", body, device=device), data)[0], expected)


# Every element of A is `a` and every one of B is `b`, so each sum is `start + K * a * b`. Both instructions compute it.
PRODUCTS = """
  const tile = sharedTile<T>(8, 32 / sizeOf<T>()), left = unroll(4).map(() => pack<T>(...all(a[0])));
  for (let i = threadIdxX(); i < tile.rows * tile.columns; i += 128) tile.data[i] = b[0];
  syncthreads();
  const [byWarp, byGroup, fresh] = unroll(3).map(() => localArray<Sum>(4).fill(start[0]));
  mma(byWarp, left, unroll(2).map(() => pack<T>(...all(b[0]))));
  wgmma(byGroup, left, transposed(tile));
  wgmma(fresh, left, transposed(tile), { accumulate: false });
  wgmmaCommit(); wgmmaCommit(); wgmmaWait(1);
  if (threadIdxX() === 127) [out[0], out[1], out[2]] = [byWarp[3], byGroup[3], fresh[3]];"""
INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    ("name", "types", "cases"),
    [
        ("i8", (np.int8, np.int32), [(-128, -128, MOST, LEAST + 2**19 - 1, 2**19), (127, -128, 0, -520192, -520192)]),
        (
            "f16",
            (np.float16, np.float32),
            [
                (65504, 1024, 0, 65504 * 2**14, 65504 * 2**14),
                (2**-24, 2**-24, 0, 2**-44, 2**-44),
                (0, 0, 2**-140, 2**-140, 0),
                (INF, 0, 1, NAN, NAN),
                (INF, -1, INF, NAN, -INF),
                (1, 1, NAN, NAN, 16),
            ],
        ),
        (
            "f32",
            (np.float32, np.float32),
            [(2**127, 2, 0, INF, INF), (2**-130, 2**100, 0, 2**-27, 2**-27), (NAN, 1, 0, NAN, NAN)],
        ),
    ],
)
def test_products_of_extreme_values(device, name, types, cases):
    element, total = types
    top = f"type T = {name}; type Sum = {'i32' if name == 'i8' else 'f32'};"
    top += "const all = (x: T) => unroll(4 / sizeOf<T>()).map(() => x);"
    params = "a: const_ptr<T>, b: const_ptr<T>, start: const_ptr<Sum>, out: global_ptr<Sum>"
    kernel = probe(params, PRODUCTS, 128, top, device=device)
    for a, b, start, added, fresh in cases:
        out = run(kernel, element([a]), element([b]), total([start]), np.ones(3, total))[3]
        np.testing.assert_array_equal(out, total([added, added, fresh]), f"{start} + K * {a} * {b}")


@pytest.mark.parametrize(("name", "least", "most"), [("f16", 2**-24, 65504), ("bf16", 2**-133, 255 * 2**120)])
def test_packed_arithmetic_on_extreme_values(device, name, least, most):
    body = f"""
      const i = threadIdxX(), [a, b] = [0, 1].map((at) => pack<{name}>(x[2 * i + at], 0));
      const all = [packedAdd(a, b), packedSub(a, b), packedMul(a, b), packedFma(a, b, a),
        packedMin(a, b), packedMax(a, b)];
      for (const at of unroll(6)) out[6 * i + at] = unpack(all[at])[0];"""
    pairs = np.float32(list(itertools.product([0.0, -0.0, least, -1, most, -most, INF, NAN], repeat=2)))
    kernel = probe("x: const_ptr<f32>, out: global_ptr<f32>", body, 64, device=device)
    out = run(kernel, pairs, np.zeros((64, 6), np.float32))[1]
    a, b = pairs.astype(np.float64).T
    with np.errstate(all="ignore"):
        lesser = np.where((a == b) & np.signbit(a), a, np.where(a == b, b, np.minimum(a, b)))
        greater = np.where((a == b) & np.signbit(a), b, np.where(a == b, a, np.maximum(a, b)))
        exact = np.stack([a + b, a - b, a * b, a * b + a, lesser, greater], 1)
        expected = exact.astype(DTYPES[name]).astype(np.float32)
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(np.signbit(out) | np.isnan(out), np.signbit(expected) | np.isnan(expected))


def test_tf32_at_the_ends_of_its_range(device):
    body = "x[laneId()] = bitcast<u32>(unpack(pack<f32>(bitcast<f32>(x[laneId()])))[0]);"
    given = np.uint32([0x7F7FFFFF, 0xFF800000, 0x7FFFFFFF, 0xFFC00000, 0x7F800001, 0x1000, 0xFFF, 0x80000000])
    expected = np.uint32([0x7F800000, 0xFF800000, 0x7FFFE000, 0xFFC00000, 0x7F800000, 0x2000, 0, 0x80000000])
    np.testing.assert_array_equal(run(probe("x: global_ptr<u32>", body, 8, device=device), given)[0], expected)
