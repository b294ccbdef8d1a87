"""What a build refuses in shared memory, where more than the barriers of a block order the threads."""

import re
from pathlib import Path

import pytest

import tsuba
from tests.races.corpus import imports_for
from tests.races.random_kernels import IMPORTS
from tsuba.build.passes import check_unit
from tsuba.build.unit import Unit
from tsuba.workspace import parse_target

PIPELINE = (Path(tsuba.__file__).parent / "modules/kernels/src/pipeline.ts").read_text(encoding="utf-8")
MORE = """import { blockDimY, blockDimZ, insist, unroll } from "@tsuba/gpu/lang.js";
import { type Mbarrier, type tensor_map, tmaLoad, tmaStore, tmaStoreCommit,
  tmaStoreWait } from "@tsuba/gpu/tensorcore.js";
"""
RING = """
const s = sharedArray<u32>(3 * 64, { align: 16 }), ring = pipeline(3, 2);
syncthreads();
if (warpId() === 2) {
  if (electOne()) {
    for (let k = 0; k < n; k++) ring.fill(256, (at, full) => bulkLoad(addr(s, at * 64), addr(x, k * 64), 64, full));
  }
} else {
  for (let k = 0; k < n; k++) {
    v += s[ring.take() * 64 + 63 - t];
    ring.release();
  }
}"""
PRODUCTS = """
const tiles = sharedTiles<f16>(2, 64, 64), sums = localArray<f32>(32), ring = pipeline(2, 4);
syncthreads();
if (t === 128) for (let k = 0; k < n; k++) ring.fill(8192, (stage, full) => tmaLoad(tiles[stage], map, [0, 0], full));
if (t < 128) {
  for (let k = 0; k < n; k++) {
    const tile = tiles[ring.take()];
    wgmma(sums, tile, transposed(tile));
    wgmmaCommit();
    wgmmaWait(|0|1|);
    ring.release();
  }
  wgmmaWait(0);
  v = sums[0] as u32;
}"""


def checked(body, spec, pipeline=PIPELINE):
    code = re.sub(r"^import .*\n", "", pipeline, flags=re.MULTILINE) * ("pipeline(" in body)
    code += f"""export const probe = kernel({{ name: "probe", {spec} }},
      (x: const_ptr<u32>, map: tensor_map<f16, 2>, out: global_ptr<u32>, n: u32): void => {{
      const t = threadIdxX(); let v: u32 = 0; {body}
      out[blockIdxX() * 256 + t] = v; }});"""
    unit = Unit.of_text(imports_for(code, IMPORTS + MORE) + code, "probe")
    check_unit(unit, [parse_target("90a")])
    return unit


def error_in(body, spec, pipeline=PIPELINE):
    return next((found for found in checked(body, spec, pipeline).report if found.severity == "error"), None)


@pytest.mark.parametrize(
    "old, new, code, fix",
    [
        ("", "", None, None),
        ("mbarrierWait(empty[stage], parity ^ 1);", "", "race", "wait until this memory is free"),
        ("mbarrierWait(empty[stage], parity ^ 1);", "mbarrierWait(empty[stage], 1);", "race", "is free"),
        ("mbarrierWait(full[stage], parity);", "", "race", "call `mbarrierWait` on the copy's mbarrier"),
        ("mbarrierWait(full[stage], parity);", "mbarrierWait(full[stage], parity ^ 1);", "race", "parity"),
        ("return stage;", "return (stage + 1) % stages;", "race", "`mbarrierWait`"),
        ("syncwarp();", "", "race", "each thread that uses it arrives"),
        ("warps * blocks", "1", "race", "each thread that uses it arrives"),
        ("if (laneId() < blocks) mbarrierArrive(empty", "// (", "deadlock", "`mbarrierArrive`"),
        ("mbarrierInit(full[stage], Math.max(writers, 1));", "", "uninitialized", "`mbarrierInit`"),
    ],
)
def test_a_broken_ring_is_refused_with_its_fix(old, new, code, fix):
    assert old in PIPELINE
    error = error_in(RING, "block: 96", PIPELINE.replace(old, new))
    assert (error and error.code) == code
    assert error is None or fix in error.help, error


def test_the_message_names_the_copy_the_threads_the_index_and_the_values():
    error = error_in(RING, "block: 96", PIPELINE.replace("syncwarp();", ""))
    assert re.fullmatch(
        r"thread \(\d+, 0, 0\) reads index \d+ of the shared array `s` on line \d+, and the `bulkLoad` of thread "
        r"\(64, 0, 0\) writes it on line \d+, with nothing to order them, when `n` is \d+",
        error.message,
    )


CLUSTER = "block: 64, cluster: 2"
ARRAY = "const s = sharedArray<u32>(64); "
FLAG = ARRAY + "const flag = addr(sharedArray<u32>(1), 0); if (t === 0) flag[0] = 0; syncthreads(); "
WAIT = "while (atomicLoad(flag) === 0) {}"
NEIGHBOURS = "v = clusterLoad(addr(s, t), clusterRank() ^ 1);"
# Each is sound with the first text between the bars, and races with the second.
ORDERED = {
    "mbarriers that are set up": (RING.replace("syncthreads();", "|syncthreads();||"), "block: 96"),
    "a product's wait": (PRODUCTS, "block: 256"),
    "a copy that lands in time": (RING.replace("k < n; k++) ring", "k < |n|n + 1|; k++) ring"), "block: 96"),
    "a store's wait": (
        "const tile = sharedTiles<f16>(1, 8, 8)[0]; for (let k = 0; k < n; k++) { "
        "tileAddr(tile, t >> 3, t & 7)[0] = 1; syncthreads(); "
        "if (t === 0) { tmaStore(map, [k * 8, 0], tile); tmaStoreCommit(); tmaStoreWait(|0|1|); } syncthreads(); }",
        "block: 64",
    ),
    "an arrival": (
        ARRAY + "if (t < 32) { |s[t] = 1; namedBarrierArrive(1, 64);|namedBarrierArrive(1, 64); s[t] = 1;| } "
        "else { namedBarrierSync(1, 64); v = s[63 - t]; }",
        "block: 64",
    ),
    "another block's memory": (f"{ARRAY} s[t] = 1; |clusterSync|syncthreads|(); {NEIGHBOURS} clusterSync();", CLUSTER),
    "a block that stays": (f"{ARRAY} s[t] = 1; clusterSync(); {NEIGHBOURS} |clusterSync();||", CLUSTER),
    "a fence": (
        FLAG + "if (t === 0) { s[0] = 1; |threadfenceBlock();|| atomicAdd(flag, 1); } "
        f"if (t === 40) {{ {WAIT} v = s[0]; }}",
        "block: 64",
    ),
    "a barrier beside a flag": (
        f"{FLAG} if (t === 0) atomicStore(flag, 1); {WAIT} s[t] = 1; |syncthreads();|| v = s[63 - t];",
        "block: 64",
    ),
    "a barrier before an index from data": (
        ARRAY + "s[t] = 0; |syncthreads|syncwarp|(); atomicAdd(addr(s, x[t] & 63), 1);",
        "block: 64",
    ),
    "an index from a shuffle": (ARRAY + "s[t] = 0; |syncwarp();|| v = s[shflXor(t, 1)];", "block: 64"),
}


@pytest.mark.parametrize("name", ORDERED)
def test_only_the_form_that_races_is_refused(name):
    text, spec = ORDERED[name]
    before, right, wrong, after = text.split("|")
    sound = checked(before + right + after, spec)
    assert not sound.report.failed
    assert not any(found.unknown and "block may" in found.unknown.reason for found in sound.verdicts.by_kernel.values())
    assert error_in(before + wrong + after, spec).code == "race"


@pytest.mark.parametrize(
    "slot, barrier, is_proved",
    [
        ("clusterRank()", "clusterSync()", True),
        ("0", "clusterSync()", False),
        ("clusterRank()", "syncthreads()", False),
    ],
)
def test_blocks_of_any_size_that_tell_each_other_a_value(slot, barrier, is_proved):
    body = f"""{ARRAY} insist(blockDimX() === 32 && blockDimY() * blockDimZ() === 1, "one warp"); clusterSync();
      if (t < 2) clusterStore(addr(s, {slot}), t, n); {barrier}; v = s[t % 2]; clusterSync();"""
    (found,) = checked(body, "cluster: 2").verdicts.by_kernel.values()
    assert (found.verdict == "none") == is_proved


def test_a_copy_that_outlasts_its_block_only_in_large_launches_is_not_proved():
    ring = RING.replace("k < n; k++) ring", "k < n + (n >> 20); k++) ring")
    unit = checked(ring, "block: 96")
    (found,) = unit.verdicts.by_kernel.values()
    assert found.verdict == "unknown" and "a block may end" in found.unknown.reason


@pytest.mark.parametrize(
    "writes, code",
    [
        ("for (let at = t; at < 128; at += 64) s[at] = 1;", None),
        ("for (let at = t; at < 128; at += 64) s[at ^ 1] = 1;", None),
        ("for (let w: u32 = 32; w < 128; w *= 2) if (t < w) s[w + t] = 1;", "uninitialized"),
        ("s[x[t] & 127] = 1; syncthreads(); s[x[t + 64] & 127] = 1;", None),
    ],
)
def test_a_read_of_what_no_data_could_have_written(writes, code):
    error = error_in(f"const s = sharedArray<u32>(128); {writes} syncthreads(); v = s[t] + s[t + 64];", "block: 64")
    assert (error and error.code) == code
