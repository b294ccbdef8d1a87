"""Each operation against NumPy. On a GPU the same cases show that the CPU's layouts are the hardware's."""

import numpy as np
import pytest

from tests.sources import DEVICES, run
from tests.tensorcore.support import DTYPES, build_for_cuda, probe, product, source_of, whole_numbers

pytestmark = pytest.mark.parametrize("device", DEVICES)

FILL = """
function fill<T>(tile: Tile<T>, from: const_ptr<T>): void {
  for (let i = threadIdxX(); i < tile.rows * tile.columns; i += blockDimX()) {
    tileAddr(tile, Math.trunc(i / tile.columns), i % tile.columns)[0] = from[i];
  }
}
function write<T>(out: global_ptr<T>, sums: T[]): void {
  for (const i of unroll(sums.length)) {
    const row = warpId() * 16 + (laneId() >> 2) + (i & 2) * 4;
    out[row * sums.length * 2 + (i >> 2) * 8 + (laneId() & 3) * 2 + (i & 1)] = sums[i];
  }
}"""
PAIRS = [("f16", "f16"), ("bf16", "bf16"), ("f32", "f32"), ("i8", "u8"), ("f8e4m3", "f8e5m2")]


def total_of(name):
    return ("i32", np.int32) if name in ("i8", "u8") else ("f32", np.float32)


@pytest.mark.parametrize(("left", "right"), PAIRS)
def test_mma_multiplies_what_ldmatrix_loads(device, left, right):
    depth, (total, dtype) = 32 // np.dtype(DTYPES[left]).itemsize, total_of(left)
    body = f"""
      const x = sharedTile<{left}>(16, {depth}), y = sharedTile<{right}>(16, {depth}), lane = laneId();
      fill(x, a); fill(y, b); syncthreads();
      const sums = localArray<{total}>(8).fill(1);
      const rows = ldmatrix(tileAddr(x, lane % 16, (lane >> 4) * {depth // 2}), 4);
      mma(sums, rows, ldmatrix(tileAddr(y, lane % 8 + (lane >> 4) * 8, (lane >> 3 & 1) * {depth // 2}), 4));
      write(out, sums);"""
    kernel = probe(
        f"a: const_ptr<{left}>, b: const_ptr<{right}>, out: global_ptr<{total}>", body, 32, FILL, None, device
    )
    a, b = whole_numbers((16, depth), left), whole_numbers((16, depth), right, 1)
    np.testing.assert_array_equal(run(kernel, a, b, np.zeros((16, 16), dtype))[2], product(a, b.T) + 1)


@pytest.mark.parametrize(("loads", "stores"), [("true", "false"), ("false", "true")])
def test_matrices_are_transposed_on_the_way_in_or_out(device, loads, stores):
    body = f"""
      const x = sharedTile<f16>(32, 8), y = sharedTile<f16>(32, 8), lane = laneId();
      fill(x, a); syncthreads();
      const held = ldmatrix(tileAddr(x, lane, 0), 4, {{ transposed: {loads} }});
      stmatrix(tileAddr(y, lane, 0), held, {{ transposed: {stores} }});
      syncthreads();
      storeVec(out, lane * 8, loadVec(tileAddr(y, lane, 0), 0, 8));"""
    a = np.arange(256, dtype=np.float16).reshape(4, 8, 8)
    out = run(probe("a: const_ptr<f16>, out: global_ptr<f16>", body, 32, FILL, None, device), a, a * 0)[1]
    np.testing.assert_array_equal(out, a.transpose(0, 2, 1))


@pytest.mark.parametrize(
    ("left", "right", "a_form", "b_form", "swizzle"),
    [
        *((left, right, "rows", "columns", 128) for left, right in PAIRS[1:]),
        ("f16", "f16", "registers", "rows", 128),
        ("f16", "f16", "columns", "rows", 64),
        ("f16", "f16", "columns", "columns", 32),
        ("bf16", "bf16", "rows", "rows", 32),
        ("f8e5m2", "f8e4m3", "registers", "columns", 64),
    ],
)
def test_wgmma_takes_every_layout(device, left, right, a_form, b_form, swizzle):
    size, (total, dtype) = np.dtype(DTYPES[left]).itemsize, total_of(left)
    depth, columns = 256 // size, 128
    a, b = whole_numbers((64, depth), left), whole_numbers((depth, columns), right, 1)
    x, y = (np.ascontiguousarray(each.T if form == "columns" else each) for each, form in ((a, a_form), (b, b_form)))
    fragments = (
        f"unroll(0, {depth}, {32 // size}).flatMap((k) => "
        f"ldmatrix(tileAddr(x, warpId() * 16 + laneId() % 16, k + (laneId() >> 4) * {16 // size}), 4))"
    )
    first = {"rows": "x", "columns": "transposed(x)", "registers": fragments}[a_form]
    second = "y" if b_form == "rows" else "transposed(y)"
    body = f"""
      const x = sharedTile<{left}>({x.shape[0]}, {x.shape[1]}, {{ swizzle: {swizzle} }});
      const y = sharedTile<{right}>({y.shape[0]}, {y.shape[1]}, {{ swizzle: {swizzle} }});
      fill(x, a); fill(y, b); fenceProxyAsync(); syncthreads();
      const sums = localArray<{total}>({columns // 2}).fill(7);
      const left = {first};
      const right = {second};
      for (let round = 0; round < rounds; round++) {{
        wgmma(sums, left, right, {{ accumulate: round > 0 }});
        wgmmaCommit();
      }}
      wgmmaWait(0);
      write(out, sums);"""
    params = f"a: const_ptr<{left}>, b: const_ptr<{right}>, out: global_ptr<{total}>, rounds: u32"
    out = run(probe(params, body, 128, FILL, None, device), x, y, np.zeros((64, columns), dtype), 2)[2]
    np.testing.assert_array_equal(out, 2 * product(a, b))


def test_wgmma_takes_parts_of_tiles(device):
    body = """
      const x = sharedTile<f16>(128, 128), y = sharedTile<f16>(64, 128);
      fill(x, a); fill(y, b); fenceProxyAsync(); syncthreads();
      const sums = localArray<f32>(16);
      wgmma(sums, subtile(x, row, 48, 64, 32), subtile(y, 16, 96, 32, 32));
      wgmmaCommit(); wgmmaWait(0);
      write(out, sums);"""
    a, b = whole_numbers((128, 128), "f16"), whole_numbers((64, 128), "f16", 1)
    kernel = probe(
        "a: const_ptr<f16>, b: const_ptr<f16>, out: global_ptr<f32>, row: u32", body, 128, FILL, None, device
    )
    out = run(kernel, a, b, np.zeros((64, 32), np.float32), 24)[2]
    np.testing.assert_array_equal(out, product(a[24:88, 48:80], b[16:48, 96:]))


@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
def test_the_copy_engine_fills_edges_with_zeros_and_clips_stores(device, swizzle):
    body = f"""
      const tile = sharedTile<f16>(16, 128, {{ swizzle: {swizzle} }}), ready = mbarriers(1)[0];
      if (threadIdxX() === 0) mbarrierInit(ready, 1);
      syncthreads();
      if (electOne()) {{
        mbarrierArrive(ready, {{ bytes: tile.bytes }});
        tmaLoad(tile, from, [1, -2, 2, 8], ready, {{ rowAxis: 1, evict: "first" }});
      }}
      mbarrierWait(ready, 0);
      for (let i = laneId(); i < 16 * 128; i += 32) plain[i] = tileAddr(tile, i >> 7, i % 128)[0];
      if (electOne()) {{
        tmaStore(to, [3, 16], tile);
        tmaStoreCommit();
        tmaStoreWait(0);
      }}"""
    kernel = probe(
        "from: const_tensor_map<f16, 4>, to: tensor_map<f16, 2>, plain: global_ptr<f16>", body, device=device
    )
    tensor = np.random.default_rng(0).random((2, 11, 3, 104)).astype(np.float16)
    _, stored, plain = run(kernel, tensor, np.ones((12, 120), np.float16), np.ones((16, 128), np.float16))
    tile, expected = np.zeros((16, 128), np.float16), np.ones((12, 120), np.float16)
    tile[2:13, :96] = tensor[1, :, 2, 8:]
    expected[3:, 16:] = tile[:9, :104]
    np.testing.assert_array_equal(plain, tile)
    np.testing.assert_array_equal(stored, expected)


def test_a_cluster_shares_copies_barriers_and_memory(device):
    body = """
      const tile = sharedTile<f32>(16, 32), [ready, told] = mbarriers(2);
      const mail = sharedArray<f32>(64), rank = clusterRank(), lane = laneId();
      if (lane === 0) { mbarrierInit(ready, 1); mbarrierInit(told, 32); }
      clusterSync();
      if (lane === 0) {
        mbarrierArrive(ready, { bytes: tile.bytes });
        tmaLoad(subtile(tile, rank * 8, 0, 8, 32), from, [rank * 8, 0], ready, { multicast: 3 });
      }
      while (!mbarrierTest(ready, 0)) {}
      mbarrierArrive(told, { block: rank ^ 1 });
      mbarrierWait(told, 0);
      mail[lane] = tileAddr(tile, rank * 8, lane)[0];
      clusterStore(addr(mail, 32 + lane), rank ^ 1, tileAddr(tile, 15 - rank * 8, lane)[0]);
      clusterSync();
      out[blockIdxX() * 32 + lane] = clusterLoad(addr(mail, lane), rank ^ 1) * 1000 + mail[32 + lane];
      clusterSync();"""
    kernel = probe("from: const_tensor_map<f32, 2>, out: global_ptr<f32>", body, cluster=2, device=device)
    a = np.arange(512, dtype=np.float32).reshape(16, 32)
    out = run(kernel, a, np.zeros((4, 32), np.float32), grid=4)[1]
    np.testing.assert_array_equal(out, [a[8] * 1000 + a[7], a[0] * 1000 + a[15]] * 2)


def test_small_and_bulk_copies(device):
    body = """
      const near = sharedArray<f32>(256), ready = mbarriers(1)[0], i = threadIdxX() * 4;
      if (i === 0) mbarrierInit(ready, 1);
      syncthreads();
      if (i === 0) { mbarrierArrive(ready, { bytes: 64 }); bulkLoad(addr(near, 128), from, 16, ready); }
      prefetch(from);
      cpAsync(addr(near, i), addr(from, i), 4, { valid: clamp((n as i32) - (i as i32), 0, 4), evict: "last" });
      cpAsyncCommit(); cpAsyncWait(0); mbarrierWait(ready, 0); syncthreads();
      const fourth = loadCached(from, 2, 2, "l2")[1];
      storeCached(out, i, unroll(4).map((j) => near[127 - i - j] + near[128 + j] + fourth), "streaming");"""
    a = np.arange(1, 71, dtype=np.float32)
    out = run(
        probe("from: const_ptr<f32>, out: global_ptr<f32>, n: u32", body, device=device),
        a,
        np.zeros(128, np.float32),
        70,
    )
    np.testing.assert_array_equal(out[1], np.pad(a, (0, 58))[::-1] + np.tile(a[:4], 32) + a[3])


def test_a_small_copy_has_no_policy_for_the_assembler_to_miscompile(device):
    body = 'cpAsync(sharedArray<f32>(4), from, 4, { evict: "first" }); cpAsyncCommit(); cpAsyncWait(0);'
    files = build_for_cuda(source_of("from: const_ptr<f32>", body, block=1))
    ptx = b"".join(text for path, text in files.items() if path.endswith(".ptx"))
    assert b"cp.async.cg" in ptx and b"cache_hint" not in ptx


def test_warpgroups_take_roles_and_meet_at_named_barriers(device):
    body = """
      const mail = sharedArray<u32>(128), i = threadIdxX() % 128;
      if (warpgroupId() === 0) {
        setmaxnreg("dec", 40);
        for (let round = 0; round < 5; round++) {
          if (round > 0) namedBarrierSync(2, 256);
          mail[i] = i * round;
          namedBarrierArrive(1, 256);
        }
      } else if (warpgroupId() === 1) {
        setmaxnreg("inc", 232);
        for (let round = 0; round < 5; round++) {
          namedBarrierSync(1, 256);
          out[i] += mail[127 - i];
          if (round < 4) namedBarrierArrive(2, 256);
        }
      }"""
    out = run(probe("out: global_ptr<u32>", body, 384, device=device), np.zeros(128, np.uint32))[0]
    np.testing.assert_array_equal(out, np.arange(128)[::-1] * 10)


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_packed_arithmetic_rounds_once(device, name):
    body = f"""
      const i = threadIdxX(), [a, b, c] = unroll(3).map((at) => pack<{name}>(x[i * 6 + at * 2], x[i * 6 + at * 2 + 1]));
      let chosen: Packed<{name}> = packedMin(a, b);
      if (i % 2) chosen = i % 4 === 1 ? packedMax(a, b) : shflXor(packedMax(a, b), 0, {{ mask: 0x88888888 }});
      const all = [packedAdd(a, b), packedSub(a, b), packedMul(a, b), packedFma(a, b, c), chosen];
      for (let at = 0; at < 5; at++) storeVec(out, i * 10 + at * 2, unpack(all[at]));"""
    x = np.random.default_rng(0).normal(size=(32, 3, 2)).astype(np.float32)
    kernel = probe(f"x: const_ptr<f32>, out: global_ptr<{name}>", body, device=device)
    out = run(kernel, x, np.zeros((32, 5, 2), DTYPES[name]))[1]
    a, b, c = x.astype(DTYPES[name]).astype(np.float64).transpose(1, 0, 2)
    chosen = np.where(np.arange(32)[:, None] % 2, np.maximum(a, b), np.minimum(a, b))
    np.testing.assert_array_equal(out, np.stack([a + b, a - b, a * b, a * b + c, chosen], 1).astype(DTYPES[name]))


@pytest.mark.parametrize(("name", "largest"), [("f8e4m3", 448), ("f8e5m2", 57344)])
def test_eight_bit_floats_round_to_even_and_saturate(device, name, largest):
    every = np.arange(256, dtype=np.uint8).view(DTYPES[name])
    finite = np.sort(every[np.isfinite(every)].astype(np.float32))
    halves = (finite[1:] + finite[:-1]) / 2
    x = np.concatenate(
        [finite, halves, *(np.nextafter(halves, np.float32(to)) for to in (-1e9, 1e9)), [np.inf, -1e30, np.nan]]
    )
    x = np.resize(x, 1024).astype(np.float32)
    body = f"""
      const i = threadIdxX();
      narrow[i] = x[i]; narrow[1024 + i] = x[i] as f64; narrow[2048 + i] = unpack(pack<{name}>(0, x[i], 0.3, 1))[1];
      if (i < 256) wide[i] = every[i];
      if (i === 0) wide[256] = (0.3 as {name}) + shfl(every[60], 0, {{ mask: 1 }});"""
    params = f"x: const_ptr<f32>, narrow: global_ptr<{name}>, every: const_ptr<{name}>, wide: global_ptr<f32>"
    _, narrow, _, wide = run(
        probe(params, body, 1024, device=device), x, np.zeros((3, 1024), DTYPES[name]), every, np.zeros(257, np.float32)
    )
    expected = np.clip(x, -largest, largest).astype(DTYPES[name]).astype(np.float32)
    np.testing.assert_array_equal(narrow.astype(np.float32), [expected] * 3)
    np.testing.assert_array_equal(wide, [*every.astype(np.float32), float(DTYPES[name](0.3)) + float(every[60])])


def test_tf32_rounds_ties_away_from_zero(device):
    x = np.float32([1 + 2**-11, -1 - 2**-11, 1 + 2**-12, np.inf])
    kernel = probe("x: global_ptr<f32>", "x[laneId()] = unpack(pack<f32>(x[laneId()]))[0];", 4, device=device)
    np.testing.assert_array_equal(run(kernel, x)[0], [1 + 2**-10, -1 - 2**-10, 1, np.inf])


def test_a_declared_intrinsic_runs_its_ptx_or_its_body(device):
    top = """
      const reversed = intrinsic({ ptx: "brev.b32 %0, %1; // all 32" }, (x: u32): u32 =>
        unroll(32).reduce((all, bit) => all | ((x >> bit & 1) << (31 - bit)), 0 as u32));
      const halves = intrinsic({ ptx: "mov.b64 {%0, %1}, %2;", sm: 80 }, (x: u64): [u32, u32] =>
        [x as u32, (x >> 32) as u32]);
      const lane = intrinsic({ ptx: "mov.u32 %0, %laneid;" }, (): u32 => laneId());
      const put = intrinsic({ ptx: "st.global.u32 [%0], %1;" }, (p: global_ptr<u32>, x: u32): void => { p[0] = x; });"""
    body = "const [low, high] = halves(x); put(addr(out, lane()), reversed(low + lane()) + high);"
    out = run(probe("out: global_ptr<u32>, x: u64", body, 2, top, device=device), np.zeros(2, np.uint32), 5 << 32 | 2)
    assert list(out[0]) == [0x40000005, 0xC0000005]
