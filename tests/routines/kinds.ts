// A routine whose launches take every kind of argument: a tensor map, narrow floats, and pointers into scratch.

import type { bf16, bool, const_ptr, f16, f32, global_ptr, i64, i8, u32, view } from "@tsuba/gpu/types.js";
import { kernel, routine, scratch, syncthreads, threadIdxX } from "@tsuba/gpu/lang.js";
import {
  type const_tensor_map, mbarrierArrive, mbarrierInit, mbarriers, mbarrierWait, sharedTile, tmaLoad,
} from "@tsuba/gpu/tensorcore.js";

const fetchTile = kernel({ name: "fetch_tile", block: 32, grid: () => 1 }, (x: const_tensor_map<f32, 2>) => {
  const [tile, ready] = [sharedTile<f32>(8, 32), mbarriers(1)[0]];
  if (threadIdxX() === 0) mbarrierInit(ready, 1);
  syncthreads();
  if (threadIdxX() === 0) {
    mbarrierArrive(ready, { bytes: tile.bytes });
    tmaLoad(tile, x, [0, 0], ready);
  }
  mbarrierWait(ready, 0);
});

const pickOne = kernel(
  { name: "pick_one" },
  (from: const_ptr<u32>, to: global_ptr<f32>, half: f16, brain: bf16, small: i8, at: i64, isOn: bool) => {
    if (threadIdxX() === 0 && isOn) to[at] = from[from[0]] + half + brain + small;
  },
);

export const kinds = routine(
  { name: "kinds" },
  (x: view<f32, 2>, one: f16, other: f16, brain: bf16, small: i8, at: i64, blocks: u32) => {
    const [ids, more] = [scratch<u32>([x.shape[1] + 3]), scratch<f32, 2>([2, 100])];
    if (blocks % 2 === 0) fetchTile.launch({}, x);
    pickOne.launch({ grid: blocks % 2, block: 7 }, ids.slice(2).data, more.row(1).data, small < 0 ? one : other, brain, small, at, small > -9);
    pickOne.launch({ grid: 1, block: blocks }, ids.data, x.data, one, brain, small, -small, true);
  },
);
