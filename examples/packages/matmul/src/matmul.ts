// The classic tiled product. For speed, use `@tsuba/kernels`, whose products run on tensor cores.

import type { const_view, f32, FixedArray, u32, view } from "@tsuba/gpu/types.js";
import { blockIdxX, blockIdxY, ceilDiv, kernel, sharedArray, syncthreads, threadIdxX, threadIdxY } from "@tsuba/gpu/lang.js";

const TILE = 16;

function orZero(matrix: const_view<f32, 2>, row: u32, column: u32): f32 {
  return row < matrix.shape[0] && column < matrix.shape[1] ? matrix.get(row, column) : 0;
}

/** `c = a * b`. A block computes a tile of `c`, and reads each value that it needs from global memory only once. */
export const matmul = kernel(
  {
    name: "matmul",
    block: [TILE, TILE],
    grid: (_a, _b, c) => [ceilDiv(c.shape[1], TILE), ceilDiv(c.shape[0], TILE)],
    expects: (a, b, c) => a.shape[1] === b.shape[0] && c.shape[0] === a.shape[0] && c.shape[1] === b.shape[1],
  },
  (a: const_view<f32, 2>, b: const_view<f32, 2>, c: view<f32, 2>): void => {
    const tileOfA = sharedArray<FixedArray<f32, typeof TILE>>(TILE);
    const tileOfB = sharedArray<FixedArray<f32, typeof TILE>>(TILE);
    const [x, y] = [threadIdxX(), threadIdxY()];
    const [row, column] = [blockIdxY() * TILE + y, blockIdxX() * TILE + x];

    let sum = 0;
    for (let start = 0; start < a.shape[1]; start += TILE) {
      tileOfA[y][x] = orZero(a, row, start + x);
      tileOfB[y][x] = orZero(b, start + y, column);
      syncthreads();
      for (let k = 0; k < TILE; k++) sum += tileOfA[y][k] * tileOfB[k][x];
      syncthreads();
    }
    if (row < c.shape[0] && column < c.shape[1]) c.set(row, column, sum);
  },
);
