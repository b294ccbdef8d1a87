"""Rings of stages are proved for any number of rounds, and no ring with a flaw is."""

import pytest

from tests.ir.support import checked_kernel
from tests.sources import IMPORTS
from tsuba.races.groups import group_barriers
from tsuba.races.protocol import Protocol, late_visit
from tsuba.races.subject import Subject
from tsuba.target import Target

TOP = f"""{IMPORTS}
import {{
  bulkLoad, clusterLoad, clusterRank, clusterSync, clusterSyncRelaxed, cpAsync, cpAsyncCommit, cpAsyncWait, electOne,
  mbarrierArrive, mbarrierInit, mbarriers, mbarrierTest, mbarrierWait, namedBarrierArrive, namedBarrierSync,
  sharedTiles, subtile, tileAddr, tmaLoad, tmaStore, tmaStoreCommit, tmaStoreWait, transposed, wgmma, wgmmaCommit,
  wgmmaWait,
}} from "@tsuba/gpu/tensorcore.js";
"""
STAGES = "const s = sharedArray<f32>(3 * 64, { align: 16 }), [full, empty] = [mbarriers(3), mbarriers(3)];"
INIT = "if (t === 0) for (let i = 0; i < 3; i++) { mbarrierInit(full[i], FULL); mbarrierInit(empty[i], EMPTY); }"


def init(full, empty):
    return INIT.replace("FULL", full).replace("EMPTY", empty)


# Each has its spec and its body. In «a¦b», `a` is sound and `b` is a flaw.
RINGS = {
    "a warp that copies, and two that read": (
        "block: 96",
        f"""{STAGES} {init("1", "«2¦1»")} «syncthreads();¦»
        for (let k = 0; k < n; k++) {{
          const [stage, lap] = [k % 3, Math.floor(k / 3)];
          if (warpId() === 2) {{
            if (electOne()) {{
              «if (lap > 0) mbarrierWait(empty[stage], lap - 1);¦if (lap > 1) mbarrierWait(empty[stage], lap - 1);»
              mbarrierArrive(full[stage], {{ bytes: «256¦128» }});
              if (k < m) bulkLoad(addr(s, stage * «64¦32»), addr(x, k * 64), 64, full[stage]);
              else for (const at of [0, «32¦64»]) bulkLoad(addr(s, stage * 64 + at), x, 32, full[stage]);
            }}
          }} else {{
            «¦if (k + 1 === n && n > 1000) break;»
            mbarrierWait(full[stage], «lap¦lap + 1»);
            v += s[«stage¦(stage + 1) % 3» * 64 + 63 - t];
            «syncwarp();¦»
            if (laneId() === 0) mbarrierArrive(empty[stage]);
            «¦v += s[stage * 64];»
          }}
        }}""",
    ),
    "cursors that run on through the tiles": (
        "block: 96",
        f"""{STAGES} {init("32", "64")} syncthreads();
        let stage = 0, parity = 0;
        const advance = () => {{ if (++stage === 3) {{ stage = 0; «parity ^= 1;¦» }} }};
        for (let tile = blockIdxX(); tile < m; tile += gridDimX()) {{
          «¦stage = 0;»
          for (let k = 0; k < n; k++) {{
            if (t >= 64) {{
              mbarrierWait(empty[stage], «parity ^ 1¦1»);
              for (let i = laneId(); i < «64¦65»; i += 32) s[stage * 64 + i] = k;
              mbarrierArrive(full[stage]);
            }} else {{
              «while (!mbarrierTest(full[stage], parity)) {{}}¦mbarrierTest(full[stage], parity);»
              v += s[stage * 64 + t];
              mbarrierArrive(empty[stage]); «¦mbarrierArrive(empty[stage]);»
            }}
            advance();
          }}
        }}""",
    ),
    "one thread that refills after a barrier of the block": (
        "block: 64",
        f"""{STAGES} {init("1", "1")} syncthreads();
        function fetch(k: number): void {{
          if (t !== 0 || k «>=¦>» n) return;
          mbarrierArrive(full[k % 3], {{ bytes: 256 }});
          bulkLoad(addr(s, (k % 3) * 64), addr(x, k * 64), 64, full[k % 3]);
        }}
        for (let k = 0; k < «3¦4»; k++) fetch(k);
        for (let k = 0; k < n; k++) {{
          «mbarrierWait(full[k % 3], Math.floor(k / 3));¦if (t === 0) mbarrierWait(full[k % 3], Math.floor(k / 3));»
          v += s[(k % 3) * 64 + 63 - t];
          «syncthreads();¦syncwarp();»
          fetch(k + 3);
        }}""",
    ),
    "products that are still running": (
        "block: 256",
        f"""const tiles = sharedTiles<f16>(3, 64, 64), [full, empty] = [mbarriers(3), mbarriers(3)];
        {init("1", "128")} syncthreads();
        if (t === 128) {{
          for (let k = 0; k < n; k++) {{
            mbarrierWait(empty[k % 3], Math.floor(k / 3) + 1);
            mbarrierArrive(full[k % 3], {{ bytes: 8192 }});
            tmaLoad(tiles[k % 3], map, [k * 64, 0], full[k % 3]);
          }}
        }} else if (t < 128) {{
          const sums = localArray<f32>(32);
          for (let k = 0; k < «n¦Math.min(n, 1000)»; k++) {{
            mbarrierWait(full[k % 3], Math.floor(k / 3));
            wgmma(sums, tiles[k % 3], transposed(tiles[k % 3]));
            wgmmaCommit();
            wgmmaWait(«1¦2»);
            «if (k > 0) mbarrierArrive(empty[(k - 1) % 3]);¦mbarrierArrive(empty[k % 3]);»
          }}
          wgmmaWait(0);
          v = sums[0];
        }}""",
    ),
    "two blocks that each fetch half for both": (
        "block: 64, cluster: 2",
        f"""const tiles = sharedTiles<f16>(3, 16, 64), [full, empty] = [mbarriers(3), mbarriers(3)];
        {init("1", "2")} «clusterSyncRelaxed();¦syncthreads();»
        for (let k = 0; k < n && t <= 32; k++) {{
          const [stage, lap, own] = [k % 3, Math.floor(k / 3), clusterRank() * «8¦0»];
          if (t === 32) {{
            mbarrierWait(empty[stage], lap + 1);
            mbarrierArrive(full[stage], {{ bytes: 2048 }});
            tmaLoad(subtile(tiles[stage], own, 0, 8, 64), map, [k * 16 + own, 0], full[stage], {{ multicast: 3 }});
          }} else if (t === 0) {{
            mbarrierWait(full[stage], lap);
            v += tileAddr(tiles[stage], 0, 0)[0] + tileAddr(tiles[stage], 15, 0)[0];
            for (const block of unroll(2)) mbarrierArrive(empty[stage], «{{ block }}¦{{}}»);
          }}
        }}
        «clusterSync();¦if (n < 1000) clusterSync();»""",
    ),
    "named barriers that hand two buffers over": (
        "block: 64",
        """const s = sharedArray<f32>(64);
        if (warpId() === 0) {
          for (let k = 0; k < n; k++) {
            if (k >= «2¦4») namedBarrierSync(3 + (k % 2), 64);
            s[(k % 2) * «32¦16» + laneId()] = k;
            namedBarrierArrive(1 + (k % 2), 64);
          }
        } else {
          for (let k = 0; k < n; k++) {
            namedBarrierSync(1 + (k % 2), «64¦32»);
            «¦namedBarrierArrive(3 + (k % 2), 64);»
            v += s[(k % 2) * 32 + 31 - laneId()];
            namedBarrierArrive(3 + (k % 2), 64);
          }
        }""",
    ),
    "copies that run ahead, tile after tile": (
        "block: 64",
        """const s = sharedArray<f32>(3 * 64);
        function fetch(k: number): void {
          «if (k < n)¦» cpAsync(addr(s, (k % 3) * 64 + t), addr(x, k * 64 + t), 1);
          cpAsyncCommit();
        }
        for (let tile = 0; tile < m; tile++) {
          for (const k of unroll(2)) fetch(k);
          for (let k = 0; k < n; k++) {
            cpAsyncWait(«1¦2»);
            syncthreads();
            fetch(k + «2¦3»);
            v += s[(k % 3) * 64 + 63 - t];
          }
          «syncthreads();¦»
        }""",
    ),
    "results that wait for the copy engine": (
        "block: 64",
        """const tiles = sharedTiles<f16>(4, 8, 64);
        for (let k = 0; k < n; k++) {
          const tile = tiles[«2 * warpId() +¦» (k % 2)];
          if (electOne()) tmaStoreWait(«1¦2»);
          «syncwarp();¦»
          for (const row of unroll(8)) storeVec(tileAddr(tile, row, 2 * laneId()), 0, [1, 2]);
          «syncwarp();¦»
          if (electOne()) { tmaStore(map, [k * 16 + warpId() * 8, 0], tile); «tmaStoreCommit();¦» }
        }""",
    ),
    "another block's memory": (
        "block: 32, cluster: 2",
        """const s = sharedArray<f32>(32);
        for (let k = 0; k < n; k++) {
          s[t] = k;
          «clusterSync();¦clusterSyncRelaxed();»
          v += clusterLoad(addr(s, t), 1 - clusterRank());
          «clusterSync();¦syncthreads();»
        }
        «¦v += clusterLoad(addr(s, t), 0);»""",
    ),
}


def form(body, flawed=None):
    first, *parts = body.split("«")
    choices = [part.split("»", 1) for part in parts]
    return first + "".join(both.split("¦")[place == flawed] + rest for place, (both, rest) in enumerate(choices))


def is_proved(spec, body):
    params = "x: const_ptr<f32>, map: view<f16, 2>, out: global_ptr<f32>, m: u32, n: u32"
    code = f"const t = threadIdxX(); let v: f32 = 0;\n{body}\nout[blockIdxX() * 256 + t] = v;"
    source = f'{TOP}export const probe = kernel({{ name: "probe", {spec} }}, ({params}) => {{\n{code}\n}});'
    subject = Subject(checked_kernel(source, Target("cuda", 90, True)))
    protocol = Protocol(subject, group_barriers(subject))
    return all(map(protocol.clears_all, subject.kernel.shared)) and not (protocol.late_copy() or late_visit(subject))


@pytest.mark.parametrize("name", RINGS)
def test_only_the_sound_ring_is_proved(name):
    spec, body = RINGS[name]
    assert is_proved(spec, form(body))
    assert [flaw for flaw in range(body.count("«")) if is_proved(spec, form(body, flaw))] == []
