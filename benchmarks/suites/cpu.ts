import type { const_ptr, f32, global_ptr, u32 } from "@tsuba/gpu/types.js";
import { blockIdxX, blockIdxY, kernel, sharedArray, syncthreads, threadIdxX, threadIdxY } from "@tsuba/gpu/lang.js";

const TILE = 16;

/** The product of two square matrices, whose size is a multiple of the tile's. */
export const tiled = kernel(
  { name: "tiled", block: [TILE, TILE, 1] } as const,
  (a: const_ptr<f32>, b: const_ptr<f32>, c: global_ptr<f32>, n: u32): void => {
    const left = sharedArray<f32>(TILE * TILE);
    const right = sharedArray<f32>(TILE * TILE);
    const x = threadIdxX();
    const y = threadIdxY();
    const row = blockIdxY() * TILE + y;
    const column = blockIdxX() * TILE + x;
    let sum = 0;
    for (let start = 0; start < n; start += TILE) {
      left[y * TILE + x] = a[row * n + start + x];
      right[y * TILE + x] = b[(start + y) * n + column];
      syncthreads();
      for (let k = 0; k < TILE; k++) sum += left[y * TILE + k] * right[k * TILE + x];
      syncthreads();
    }
    c[row * n + column] = sum;
  },
);

export const add = kernel(
  { name: "add", block: [256, 1, 1] } as const,
  (a: const_ptr<f32>, b: const_ptr<f32>, out: global_ptr<f32>, n: u32): void => {
    const i = blockIdxX() * 256 + threadIdxX();
    if (i < n) out[i] = a[i] + b[i];
  },
);
