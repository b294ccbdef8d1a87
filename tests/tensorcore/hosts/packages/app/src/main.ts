import { deepStrictEqual, throws } from "node:assert";
import { toGpu } from "@tsuba/gpu/host.js";
import { kernel, targetHas, threadIdxX } from "@tsuba/gpu/lang.js";
import {
  type const_tensor_map, mbarrierArrive, mbarrierInit, mbarriers, mbarrierWait, sharedTile, type tensor_map, tensorMap,
  tmaLoad, tmaStore, tmaStoreCommit, tmaStoreWait,
} from "@tsuba/gpu/tensorcore.js";
import type { f32, u32 } from "@tsuba/gpu/types.js";

export const copy = kernel({ name: "copy", block: 1 }, (row: u32, from: const_tensor_map<f32, 2>, to: tensor_map<f32, 2>) => {
  if (targetHas("90a")) {
    const [tile, ready] = [sharedTile<f32>(8, 8), mbarriers(1)[0]];
    mbarrierInit(ready, 1);
    mbarrierArrive(ready, { bytes: tile.bytes });
    tmaLoad(tile, from, [row, 0], ready);
    mbarrierWait(ready, threadIdxX());
    tmaStore(to, [0, 0], tile);
    tmaStoreCommit();
    tmaStoreWait(0);
  } else {
    for (let i = 0; i < 8; i++) to.set(i >> 2, i % 4, from.get(row + (i >> 2), i % 4));
  }
});

const from = toGpu(Float32Array.from({ length: 32 }, (_, i) => i));
for (const row of [0, 1, 2]) {
  const to = toGpu(new Float32Array(8));
  copy.launch({ grid: 1 }, row, from.reshape(4, 8), to.reshape(2, 4));
  deepStrictEqual([...to.toHost()], [0, 1, 2, 3, 8, 9, 10, 11].map((each) => each + 8 * row));
}
const to = toGpu(new Float32Array(8));
copy.launch({ grid: 1 }, 0, tensorMap(from, { shape: [2, 4], strides: [12, 1], offset: 4 }), to.reshape(2, 4));
deepStrictEqual([...to.toHost()], [4, 5, 6, 7, 16, 17, 18, 19]);
if (targetHas("90a")) {
  throws(() => copy.launch({ grid: 1 }, 0, from.reshape(16, 2), to.reshape(2, 4)), { code: "misaligned" });
}
console.log("copied");
