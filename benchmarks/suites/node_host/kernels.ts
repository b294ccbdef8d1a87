import type { const_ptr, f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { blockDimX, blockIdxX, kernel, threadIdxX } from "@tsuba/gpu/lang.js";

export const add = kernel(
  { name: "add", block: [256, 1, 1] } as const,
  (a: const_ptr<f32>, b: const_ptr<f32>, out: global_ptr<f32>, n: u32): void => {
    const i = blockIdxX() * blockDimX() + threadIdxX();
    if (i < n) out[i] = a[i] + b[i];
  },
);
