// The peer of `tile_gemm_sm80`: the same product, written thread by thread. Each of four warps has a quarter of a tile.

import { blockIdxX, kernel, localArray, syncthreads, unroll, warpId } from "@tsuba/gpu/lang.js";
import { cpAsyncCommit, cpAsyncWait, mma, sharedTiles } from "@tsuba/gpu/tensorcore.js";
import type { bf16, const_view, f32, u32, view } from "@tsuba/gpu/types.js";
import { columnOfSum, copyTile, fragmentOfColumns, fragmentOfRows, rowOfSum } from "@tsuba/kernels/fragments.js";

const [THREADS, SIDE, DEPTH, STAGES, BAND] = [128, 128, 32, 4, 16];

/** Tiles are counted down the columns of one band after another, and every other band runs backwards. */
function cornerOf(tile: u32, c: const_view<bf16, 2>): [u32, u32] {
  const [down, across] = [ceilDiv(c.shape[0], SIDE), ceilDiv(c.shape[1], SIDE)];
  const [band, place] = [Math.floor(tile / (BAND * across)), tile % (BAND * across)];
  const height: u32 = Math.min(BAND, down - band * BAND);
  const along = Math.floor(place / height);
  return [(band * BAND + (place % height)) * SIDE, (band % 2 === 0 ? along : across - 1 - along) * SIDE];
}

export const gemm = kernel(
  {
    name: "gemm",
    block: THREADS,
    grid: (_a, _b, c) => ceilDiv(c.shape[0], SIDE) * ceilDiv(c.shape[1], SIDE),
    expects: (a, b, c) => a.shape[1] === b.shape[0] && c.shape[0] === a.shape[0] && c.shape[1] === b.shape[1],
  },
  (a: const_view<bf16, 2>, b: const_view<bf16, 2>, result: view<bf16, 2>) => {
    const c = result.withAlignedRows(2);
    const [ofA, ofB] = [sharedTiles<bf16>(STAGES, SIDE, DEPTH), sharedTiles<bf16>(STAGES, DEPTH, SIDE)];
    const [top, left] = cornerOf(blockIdxX(), c);
    const [row, column] = [(warpId() >> 1) * (SIDE / 2), (warpId() & 1) * (SIDE / 2)];
    const slices = ceilDiv(a.shape[1], DEPTH);

    function fetch(slice: u32): void {
      if (slice < slices) {
        copyTile(ofA[slice % STAGES], a, top, slice * DEPTH, THREADS);
        copyTile(ofB[slice % STAGES], b, slice * DEPTH, left, THREADS);
      }
      cpAsyncCommit();
    }

    const sums = unroll(SIDE / 32).map(() => localArray<f32>(SIDE / 4));
    for (const slice of unroll(STAGES - 1)) fetch(slice);
    for (let slice: u32 = 0; slice < slices; slice++) {
      cpAsyncWait(STAGES - 2);
      syncthreads();
      const stage = slice % STAGES;
      for (const k of unroll(0, DEPTH, 16)) {
        const ofColumns = unroll(0, SIDE / 2, 16).flatMap((at) => fragmentOfColumns(ofB[stage], column + at, k));
        sums.forEach((band, i) => mma(band, fragmentOfRows(ofA[stage], row + 16 * i, k), ofColumns));
        if (k === 0) fetch(slice + STAGES - 1);
      }
    }

    const [m, n] = c.shape;
    sums.forEach((band, at) => {
      for (const i of unroll(0, band.length, 2)) {
        const [y, x] = [top + row + 16 * at + rowOfSum(i), left + column + columnOfSum(i)];
        if (y < m && x + 1 < n) c.storeVec(y, x, band.slice(i, i + 2));
        else if (y < m && x < n) c.set(y, x, band[i]);
      }
    });
  },
);
