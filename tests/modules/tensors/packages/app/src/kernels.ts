import type { const_ptr, const_view, f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { blockIdxX, kernel, threadIdxX } from "@tsuba/gpu/lang.js";

/** `out = a * b * by`. */
export const multiply = kernel(
  { name: "multiply", block: [64, 1, 1] } as const,
  (a: const_ptr<f32>, b: const_ptr<f32>, out: global_ptr<f32>, by: f32, n: u32): void => {
    const i = blockIdxX() * 64 + threadIdxX();
    if (i < n) out[i] = a[i] * b[i] * by;
  },
);

export const increment = kernel(
  { name: "increment", block: [64, 1, 1] } as const,
  (x: global_ptr<f32>, n: u32): void => {
    if (threadIdxX() < n) x[threadIdxX()] += 1;
  },
);

export const firstRow = kernel(
  { name: "first_row", block: [64, 1, 1] } as const,
  (x: const_view<f32, 2>, out: global_ptr<f32>): void => {
    if (threadIdxX() < x.shape[1]) out[threadIdxX()] = x.get(0, threadIdxX());
  },
);
