// The matrix product from Ampere on. A block computes one tile of the result, and each of its four warps a quarter.
//
// All threads copy slices of `a` and `b` several steps ahead of the one that they multiply.

import { blockIdxX, localArray, sizeOf, staticAssert, syncthreads, unroll, warpId } from "@tsuba/gpu/lang.js";
import { cpAsyncCommit, cpAsyncWait, mma, sharedTiles } from "@tsuba/gpu/tensorcore.js";
import type { f32, u32 } from "@tsuba/gpu/types.js";
import {
  columnOfSum, copyTile, fragmentOfColumns, fragmentOfRows, fragmentOfTransposed, rowOfSum, stepOf,
} from "./fragments.js";
import { cornerOf, countTiles, finish, type Form, type MatmulOptions } from "./matmul-parts.js";

const THREADS = 128;

export function formForSm80<T extends number, Out extends number>(options: MatmulOptions): Form<T, Out> {
  const { transposedB = false, rows = 128, columns = 128, stages = 4 } = options;
  staticAssert(rows % 32 === 0 && columns % 32 === 0, "a warp's quarter is a multiple of 16 by 16");
  staticAssert(stages >= 2, "one slice is copied while another is multiplied");

  return {
    spec: { block: THREADS },
    grid: (c) => countTiles(c, rows, columns),

    run(a, b, result, epilogue?) {
      // Asked for here, a wrong layout is refused before anything is written.
      const c = result.withAlignedRows(2);
      if (blockIdxX() >= countTiles(c, rows, columns)) return;
      const depth = 64 / sizeOf<T>();
      const ofA = sharedTiles<T>(stages, rows, depth);
      const ofB = transposedB ? sharedTiles<T>(stages, columns, depth) : sharedTiles<T>(stages, depth, columns);
      const [top, left] = cornerOf(blockIdxX(), c, rows, columns);
      const [row, column] = [(warpId() >> 1) * (rows / 2), (warpId() & 1) * (columns / 2)];
      const slices = ceilDiv(a.shape[1], depth);

      /** Past the last slice the group is empty, which keeps the count of pending groups the same. */
      function fetch(slice: u32): void {
        if (slice < slices) {
          copyTile(ofA[slice % stages], a, top, slice * depth, THREADS);
          if (transposedB) copyTile(ofB[slice % stages], b, left, slice * depth, THREADS);
          else copyTile(ofB[slice % stages], b, slice * depth, left, THREADS);
        }
        cpAsyncCommit();
      }

      const sums = unroll(rows / 32).map(() => localArray<f32>(columns / 4));
      const fragmentOfB = transposedB ? fragmentOfTransposed : fragmentOfColumns;
      for (const slice of unroll(stages - 1)) fetch(slice);
      for (let slice: u32 = 0; slice < slices; slice++) {
        cpAsyncWait(stages - 2);
        // After this, all threads have this slice, and have finished with the one that is overwritten next.
        syncthreads();
        const stage = slice % stages;
        for (const k of unroll(0, depth, stepOf<T>())) {
          const ofColumns = unroll(0, columns / 2, 16).flatMap((at) => fragmentOfB(ofB[stage], column + at, k));
          sums.forEach((band, i) => mma(band, fragmentOfRows(ofA[stage], row + 16 * i, k), ofColumns));
          if (k === 0) fetch(slice + stages - 1);
        }
      }

      const [m, n] = c.shape;
      sums.forEach((band, at) => {
        const values = finish(band, [top + row + 16 * at, left + column], c, epilogue, (results) => results);
        for (const i of unroll(0, values.length, 2)) {
          const [y, x] = [top + row + 16 * at + rowOfSum(i), left + column + columnOfSum(i)];
          if (y < m && x + 1 < n) c.storeVec(y, x, values.slice(i, i + 2));
          else if (y < m && x < n) c.set(y, x, values[i]);
        }
      });
    },
  };
}
