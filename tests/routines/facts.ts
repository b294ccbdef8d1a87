// A routine that writes what its plan can see. WebGPU has no u64.

import type { const_ptr, f32, global_ptr, u32, u64, view } from "@tsuba/gpu/types.js";
import { assert, isAligned, kernel, multiprocessorCount, routine } from "@tsuba/gpu/lang.js";

const put = kernel({ name: "put", block: 1, grid: () => 1 }, (out: global_ptr<u64>, value: u64) => {
  out[0] = value;
});

export const facts = routine(
  { name: "facts" },
  (out: view<u64, 1>, other: const_ptr<f32> | null, options: { seed: u64; step: u32 }) => {
    assert(options.step !== 13, "that step is unlucky");
    put.launch({}, out.slice(0, 1).data, options.seed);
    put.launch({}, out.slice(1, 2).data, other === null ? 0 : other.length + (isAligned(other, 16) ? 100 : 200));
    put.launch({}, out.slice(2, 3).data, [10, 20, 30][options.step % 3]);
    put.launch({}, out.slice(3, 4).data, 60 / options.step);
    put.launch({}, out.slice(4, 5).data, multiprocessorCount());
  },
);
