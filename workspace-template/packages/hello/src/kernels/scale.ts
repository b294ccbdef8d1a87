import type { f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { blockDimX, blockIdxX, gridDimX, kernel, threadIdxX } from "@tsuba/gpu/lang.js";

/** `x *= by`, in place. Each thread strides over the array, so any grid covers it. */
export const scale = kernel(
  { name: "scale", block: [256, 1, 1] } as const,
  (x: global_ptr<f32>, by: f32, n: u32): void => {
    const stride = gridDimX() * blockDimX();
    for (let i = blockIdxX() * blockDimX() + threadIdxX(); i < n; i += stride) x[i] *= by;
  },
);
