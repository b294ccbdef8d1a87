"""What the compiler, the launch and a checked run refuse. The line to blame ends in `// here`."""

import numpy as np
import pytest

import tsuba
from tests.sources import DEVICES, marked_lines, run
from tests.tensorcore.support import build_for_cuda, probe, source_of

PARAMS = "x: const_tensor_map<f16, 2>, y: tensor_map<f16, 2>, out: global_ptr<f32>, n: u32"
START = """
const a = sharedTile<f16>(64, 64), b = sharedTile<f16>(64, 32), bytes = sharedTile<i8>(64, 64), ready = mbarriers(2);
const sums = localArray<f32>(16), pair = pack<f16>(1, 2), four = [pair, pair, pair, pair];
"""
REFUSED = [
    ("type-mismatch", "wgmma(sums, a, transposed(b));"),
    ("type-mismatch", "wgmma(localArray<f32>(32), a, b);"),
    ("type-mismatch", "wgmma(localArray<i32>(16), a, b);"),
    ("type-mismatch", "wgmma(sums, sharedTile<bf16>(64, 64), b);"),
    ("type-mismatch", "wgmma(sums, sharedTile<f16>(64, 64, { swizzle: 0 }), b);"),
    ("type-mismatch", "wgmma(localArray<i32>(32), bytes, bytes);"),
    ("type-mismatch", "wgmma(sums, four, b);"),
    ("type-mismatch", "wgmma(sums, a, out);"),
    ("address-space", "wgmma(sharedArray<f32>(16), a, b);"),
    ("type-mismatch", "mma(sums, [pair, pair], four);"),
    ("type-mismatch", "mma(sums, four, four, 12);"),
    ("type-mismatch", "mma(sums, four, [pair, pack<bf16>(1, 2)]);"),
    ("type-mismatch", "mma(sums, [n, n, n, n], four);"),
    ("type-mismatch", "stmatrix(tileAddr(bytes, 0, 0), four);"),
    ("type-mismatch", "ldmatrix(tileAddr(bytes, 0, 0), 4, { transposed: true });"),
    ("address-space", "ldmatrix(out, 4);"),
    ("type-mismatch", "out[0] = pair + 1;"),
    ("type-mismatch", "out[0] = pair as f32;"),
    ("type-mismatch", "if (pair) out[0] = 1;"),
    ("type-mismatch", "if (pair === four[n]) out[0] = 1;"),
    ("type-mismatch", "let p = pair; p = 0;"),
    ("type-mismatch", "let p = 0; p = pair;"),
    ("type-mismatch", "console.log(-pair);"),
    ("type-mismatch", "packedAdd(pair, pack<bf16>(1, 2));"),
    ("type-mismatch", "pack<f64>(1);"),
    ("type-mismatch", "((t: Tile<bf16>) => {})(a);"),
    ("misaligned", "sharedTile<f16>(8, 4);"),
    ("misaligned", "sharedTile<f16>(8, 16, { swizzle: 64 });"),
    ("misaligned", "subtile(a, 4, 0, 8, 64);"),
    ("out-of-bounds", "subtile(a, 8, 0, 64, 64);"),
    ("out-of-bounds", "tileAddr(b, 0, 32);"),
    ("out-of-bounds", "mbarrierInit(ready[2], 1);"),
    ("not-constant", "sharedTile<f16>(n, 64);"),
    ("type-mismatch", "tmaLoad(bytes, x, [0, 0], ready[0]);"),
    ("type-mismatch", "tmaLoad(a, x, [0], ready[0]);"),
    ("type-mismatch", "tmaLoad(a, x, [0, 0], ready);"),
    ("type-mismatch", "tmaLoad(transposed(a), x, [0, 0], ready[0]);"),
    ("misaligned", "tmaLoad(a, x, [0, 4], ready[0]);"),
    ("misaligned", "tmaLoad(subtile(a, 0, 16, 64, 16), x, [0, 0], ready[0]);"),
    ("not-constant", "tmaLoad(a, n ? x : y, [0, 0], ready[0]);"),
    ("read-only", "tmaStore(x, [0, 0], a);"),
    ("type-mismatch", "tmaStore(y, [0, 0], a, { add: true });"),
    ("type-mismatch", "cpAsync(a.data, x.data, 3);"),
    ("literal-range", "const e: f8e4m3 = 500;"),
    ("literal-range", "namedBarrierSync(0, 128);"),
    ("literal-range", 'setmaxnreg("inc", 100);'),
    ("divergent-barrier", "if (laneId() === 0) clusterSync();"),
    ("race", "wgmma(sums, a, b); wgmmaCommit();\nout[0] = sums[0];"),
    ("race", "wgmma(sums, a, b); wgmmaWait(0);\nsums[0] = 1;"),
    ("race", "for (let i = 0; i < n; i++) { wgmma(sums, a, b); wgmmaCommit(); wgmmaWait(1); }\nout[0] = sums[0];"),
    ("type-mismatch", 'intrinsic({ ptx: "mov.b32 %0, %2;" }, (v: u32): u32 => v)(n);'),
    ("type-mismatch", 'intrinsic({ ptx: "mov.b32 %0, %1;" }, (v) => v)(n);'),
    ("capability", 'intrinsic({ ptx: "mov.b32 %0, %1;", sm: 100 }, (v: u32): u32 => v)(n);'),
    ("syntax", 'out[0] = intrinsic({ ptx: "move %0, %1;" }, (v: u32): u32 => v)(n);'),
]


def assert_refused(code, source, sm="90a"):
    with pytest.raises(tsuba.TsubaError) as caught:
        build_for_cuda(source, sm)
    assert (caught.value.code, [caught.value.line]) == (code, marked_lines(source)), str(caught.value)


@pytest.mark.parametrize(("code", "line"), REFUSED)
@pytest.mark.usefixtures("no_race_prover")
def test_a_wrong_shape_layout_or_type_is_a_compile_error(code, line):
    assert_refused(code, source_of(PARAMS, f"{START}{line} // here", 128))


@pytest.mark.parametrize(
    ("sm", "line"),
    [(89, "wgmmaCommit();"), (100, "wgmmaCommit();"), (89, "fenceProxyAsync();"), (75, "mma(sums, four, four);")],
)
def test_each_operation_needs_its_target(sm, line):
    assert_refused("capability", source_of(PARAMS, f"{START}{line} // here", 128), sm)


def test_a_warpgroup_needs_a_block_of_whole_ones():
    assert_refused("launch-config", source_of(PARAMS, f"{START}wgmma(sums, a, b); // here", 160))


@pytest.mark.parametrize(("sm", "expected"), [(80, 1), (90, 7), ("90a", 7), (100, 3)])
def test_a_kernel_can_ask_what_its_target_has(sm, expected):
    body = 'out[0] = [80, "sm_90", "90a"].reduce((all, sm, at) => all + (targetHas(sm) ? 2 ** at : 0), 0);'
    assert run(probe("out: global_ptr<u32>", body, 1, sm=sm), np.zeros(1, np.uint32))[0] == expected


def test_the_assemblers_complaint_about_products_is_passed_on():
    body = f"{START}wgmma(sums, a, b); wgmmaCommit(); console.log(n); wgmma(sums, a, b); wgmmaCommit(); wgmmaWait(0);"
    with pytest.raises(AssertionError, match="serialized"):
        build_for_cuda(source_of(PARAMS, f"{body} out[threadIdxX()] = sums[0];", 128))


@pytest.mark.parametrize("again", [False, True], ids=["once", "in a loop"])
@pytest.mark.usefixtures("no_race_prover")
def test_a_loop_that_may_have_no_rounds_does_not_serialize_its_products(again):
    body = """
      for (let k = 0; k < n; k++) {
        mbarrierWait(ready[0], k);
        wgmma(sums, a, b); wgmmaCommit(); wgmmaWait(1);
        if (k > 0 && laneId() === 0) mbarrierArrive(ready[1]);
      }
      wgmmaWait(0);
      for (const i of unroll(16)) if (threadIdxX() + i < x.shape[0]) out[threadIdxX() * n + i] = sums[i];"""
    body = f"for (let tile = 0; tile < x.shape[1]; tile++) {{ sums.fill(tile); {body} }}" if again else body
    files = build_for_cuda(source_of(PARAMS, START + body, 128))  # It fails on a warning.
    assert any(b"wgmma.mma_async" in text for text in files.values())


@pytest.mark.parametrize(("small_stores", "large_stores"), [(1, 0), (0, 1), (1, 1)])
@pytest.mark.usefixtures("no_race_prover")
def test_any_role_can_store_whatever_its_registers(small_stores, large_stores):
    store = "if (electOne()) { tmaStore(y, [k, n * 64], a); tmaStoreCommit(); }"
    body = f"""
      const a = sharedTile<f16>(64, 64), b = sharedTile<f16>(64, 256);
      if (warpgroupId() === 2) {{
        setmaxnreg("dec", 24);
        for (let k = 0; k < n; k++) {{ {store * small_stores} }}
      }} else {{
        setmaxnreg("inc", 232);
        const sums = localArray<f32>(128);
        for (let k = 0; k < n; k++) {{ wgmma(sums, a, b); wgmmaCommit(); wgmmaWait(1); {store * large_stores} }}
        wgmmaWait(0);
        for (const i of unroll(128)) out[i * 256 + threadIdxX()] = sums[i];
      }}"""
    files = build_for_cuda(source_of(PARAMS, body, 384))  # It fails on a warning.
    assert any(b"setmaxnreg.dec" in text for text in files.values())


def test_a_role_keeps_its_registers_beside_a_guard():
    body = """
      const b = sharedTile<f16>(64, 192), a = sharedTile<f16>(64, 64);
      if (warpgroupId() === 2) setmaxnreg("dec", 24);
      else {
        setmaxnreg("inc", 232);
        const [sums, others] = [localArray<f32>(96), localArray<f32>(96)];
        for (let k = 0; k < n; k++) { wgmma(sums, a, b); wgmma(others, a, b); wgmmaCommit(); wgmmaWait(0); }
        const first = out[0] as u32;
        for (const i of unroll(96)) out[first + i * 256 + threadIdxX()] = sums[i] * others[i];
      }"""
    files = build_for_cuda(source_of(PARAMS, body, 384))  # It fails on a warning.
    assert any(b"ts::guard_" in text for text in files.values())


def test_sums_that_no_thread_has_room_for_are_a_limit():
    body = """const sums = localArray<f32>(128);
    wgmma(sums, sharedTile<f16>(64, 64), sharedTile<f16>(64, 256)); wgmmaCommit(); wgmmaWait(0);
    out[threadIdxX()] = sums[0];"""
    with pytest.raises(tsuba.TsubaError, match=r"needs \d+ registers at once, and its threads have 128") as raised:
        build_for_cuda(source_of(PARAMS, body, 512))
    assert raised.value.code == "limit"


RING = """
const tiles = sharedTiles<f16>(2, 64, 64), [full, empty] = [mbarriers(2), mbarriers(2)], first = threadIdxX() === 0;
if (first) for (const i of unroll(2)) { mbarrierInit(full[i], n === 1 ? 2 : 1); mbarrierInit(empty[i], 128); }
if (n !== 2) syncthreads();
const sums = localArray<f32>(32);
for (let round = 0; round < 4; round++) {
  const [stage, parity] = [round % 2, round >> 1], tile = tiles[stage];
  if (threadIdxX() === 128) {
    if (n !== 3) mbarrierWait(empty[stage], parity ^ 1);
    mbarrierArrive(full[stage], { bytes: n === 4 ? tile.bytes * 2 : n === 5 ? tile.bytes / 2 : tile.bytes });
    for (const half of [0, 32]) tmaLoad(subtile(tile, half, 0, 32, 64), x, [half, 0], full[stage]);
  } else if (threadIdxX() < 128) {
    if (n !== 6) mbarrierWait(full[stage], n === 7 ? 0 : parity);
    wgmma(sums, tile, tile);
    wgmmaCommit();
    if (n === 8) { mbarrierArrive(empty[stage]); namedBarrierSync(1, 128); }
    wgmmaWait(0);
    if (n !== 8) mbarrierArrive(empty[stage]);
  }
}
if (first) out[0] = sums[0];"""
COPIES = """
const tile = sharedTile<f16>(8, 64), [row, column] = [threadIdxX() >> 3, threadIdxX() % 8 * 8];
cpAsync(tileAddr(tile, row, column), addr(x.data, n === 5 ? 4090 + row * 6 : row * 64 + column), 8);
if (n !== 1) cpAsyncCommit();
if (n === 2) cpAsyncWait(1); else cpAsyncWait(0);
if (n !== 3) syncthreads();
out[threadIdxX()] = tileAddr(tile, 7 - row, column)[0];
fenceProxyAsync(); syncthreads();
if (threadIdxX() === 0) { tmaStore(y, [0, n === 6 ? n : 0], tile); tmaStoreCommit(); if (n !== 4) tmaStoreWait(0); }
syncthreads();
tileAddr(tile, row, column)[0] = 0;
if (threadIdxX() === 0 && n === 7) out[0] = y.get(0, 0);
if (n === 8) mbarrierArrive(mbarriers(1)[0], { block: n });"""


@pytest.mark.usefixtures("no_race_prover")
@pytest.mark.parametrize(
    ("body", "block", "codes"),
    [
        (RING, 256, ["deadlock", "race", "race", "deadlock", "race", "race", "deadlock", "race"]),
        (COPIES, 64, ["race", "race", "race", "race", "out-of-bounds", "misaligned", "race", "out-of-bounds"]),
    ],
    ids=["ring", "copies"],
)
def test_a_checked_run_finds_each_slip_in_a_pipeline(body, block, codes):
    kernel = probe(PARAMS, body.replace("if (n !== 2) syncthreads", "if (uniform(n) !== 2) syncthreads"), block)
    arguments = np.ones((64, 64), np.float16), np.zeros((8, 64), np.float16), np.zeros(64, np.float32)
    assert run(kernel, *arguments, 0)[2][0] in (1, 256)
    found = []
    for slip in range(1, len(codes) + 1):
        with pytest.raises(tsuba.TsubaError) as caught:
            run(kernel, *arguments, slip)
        found.append(caught.value.code)
    assert found == codes


@pytest.mark.usefixtures("no_race_prover")
def test_a_block_must_outlast_what_reaches_its_shared_memory():
    body = """
      const [tile, [landed, told], other] = [sharedTile<f16>(8, 64), mbarriers(2), clusterRank() ^ 1];
      mbarrierInit(landed, 1); mbarrierInit(told, 1);
      clusterSync();
      mbarrierArrive(landed, { bytes: tile.bytes });
      tmaLoad(tile, x, [0, 0], landed);
      mbarrierArrive(told, { block: other });
      if (n !== 1) mbarrierWait(landed, 0);
      if (n < 2) mbarrierWait(told, 0);
      if (n === 2) clusterSyncRelaxed();"""
    kernel, arguments = probe(PARAMS, body, 1, cluster=2), [*np.ones((2, 8, 64), np.float16), np.ones(1, np.float32)]
    for right in (0, 2):
        run(kernel, *arguments, right, grid=2)
    for wrong, culprit in [(1, "tmaLoad"), (3, "mbarrierArrive")]:
        with pytest.raises(tsuba.TsubaError, match=f"may have ended when a `{culprit}`") as caught:
            run(kernel, *arguments, wrong, grid=2)
        assert caught.value.code == "race"


@pytest.mark.parametrize("device", DEVICES)
def test_a_fault_ends_the_threads_that_wait_for_its_thread(device):
    body = RING.replace("if (n !== 3)", "out[n] = 0; if (n !== 3)")
    with pytest.raises(tsuba.TsubaError) as caught:
        kernel = probe(PARAMS, body, 256, device=device, checked=True)
        run(kernel, *[np.ones((64, 64), np.float16)] * 2, np.zeros(64, np.float32), 64)
    assert caught.value.code == "out-of-bounds"


@pytest.mark.parametrize("device", DEVICES)
def test_the_launch_checks_a_tensor_map(device):
    without_slips = f"{{ const n: u32 = 0; {COPIES} }}"
    kernel = probe(PARAMS, without_slips, 64, device=device)
    x, y, out = map(
        kernel.device.upload, (np.ones((64, 64), np.float16), np.zeros(1024, np.float16), np.zeros(64, np.float32))
    )
    for _ in range(2):
        kernel.launch(x, tsuba.tensor_map(y, (3, 24), (32, 1), 8), out, 0, grid=1)
    expected = np.zeros(1024)
    expected[8:104].reshape(3, 32)[:, :24] = 1
    np.testing.assert_array_equal(tsuba.gather(y), expected)
    for code, layout in [
        ("misaligned", ((8, 12),)),
        ("misaligned", ((8, 8), (8, 1), 4)),
        ("not-contiguous", ((8, 8), (16, 2))),
        ("out-of-range", ((8, 8), (-8, 1), 64)),
        ("out-of-bounds", ((8, 8), (8, 1), 1000)),
        ("type-mismatch", ((64,),)),
    ]:
        with pytest.raises(tsuba.TsubaError, match="`y`") as caught:
            kernel.launch(x, tsuba.tensor_map(y, *layout), out, 0, grid=1)
        assert caught.value.code == code
