// webgpu_sum.wgsl has the same algorithm. The matrix product is that of parity.ts.

import type { const_ptr, f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { blockIdxX, gridDimX, kernel, sharedArray, syncthreads, threadIdxX } from "@tsuba/gpu/lang.js";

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
