// webgpu_sum.wgsl has the algorithm of `sum`. The matrix product is that of parity.ts.

import type { const_ptr, f16, f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { blockIdxX, gridDimX, kernel, sharedArray, syncthreads, threadIdxX } from "@tsuba/gpu/lang.js";
import { blockReduce, plus } from "@tsuba/kernels/collectives.js";

/** One sum for each block. */
export const sum = kernel({ name: "sum", block: 256 }, (x: const_ptr<f32>, sums: global_ptr<f32>, n: u32): void => {
  const partial = sharedArray<f32>(256), t = threadIdxX();
  let own = 0;
  for (let i = blockIdxX() * 256 + t; i < n; i += gridDimX() * 256) own += x[i];
  partial[t] = own;
  syncthreads();
  for (let step: u32 = 128; step > 0; step >>= 1) {
    if (t < step) partial[t] += partial[t + step];
    syncthreads();
  }
  if (t === 0) sums[blockIdxX()] = partial[0];
});

/** The sum of each 1,024 elements. */
export const rows = kernel(
  { name: "rows", block: 256, grid: (_, sums) => sums.length },
  (x: const_ptr<f32>, sums: global_ptr<f32>): void => {
    let own = 0;
    for (let part = 0; part < 4; part++) own += x[(4 * blockIdxX() + part) * 256 + threadIdxX()];
    const total = blockReduce(own, plus, 256);
    if (threadIdxX() === 0) sums[blockIdxX()] = total;
  },
);

export const halves = kernel(
  { name: "halves", block: 256, grid: (x) => x.length / 1024 },
  (x: const_ptr<f32>, out: global_ptr<f16>): void => {
    for (let part = 0; part < 4; part++) {
      const i = (4 * blockIdxX() + part) * 256 + threadIdxX();
      out[i] = x[i];
    }
  },
);
