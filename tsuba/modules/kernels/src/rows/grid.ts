// For kernels that give each row of a matrix its own blocks. Those lie along x, and the rows along y and then z.

import { blockIdxX, blockIdxY, blockIdxZ, gridDimX, gridDimY, threadIdxX, unroll } from "@tsuba/gpu/lang.js";
import type { const_view, u32 } from "@tsuba/gpu/types.js";

const MOST_ALONG_Y = 65535;

/** A grid with `blocks` for each of the rows. */
export function gridOfRows(rows: u32, blocks: u32): u32[] {
  const layers = Math.max(ceilDiv(rows, MOST_ALONG_Y), 1);
  return [blocks, ceilDiv(rows, layers), layers];
}

/** A grid with a block for each tile of a row, but with no more of those than it takes to make `enough` in all. */
export function gridForRows({ shape }: const_view<unknown, 2>, tile: number, enough?: u32): u32[] {
  const tiles = ceilDiv(shape[1], tile);
  return gridOfRows(shape[0], enough === undefined ? tiles : Math.min(tiles, ceilDiv(enough, Math.max(shape[0], 1))));
}

/** Calls `work` with this block's row, if it has one. */
export function withRowOfGrid(matrix: const_view<unknown, any>, work: (row: u32) => void): void {
  const row = blockIdxZ() * gridDimY() + blockIdxY();
  if (row < matrix.shape[0]) work(row);
}

/** Shares a row of any alignment among the threads of its blocks. Each element reaches `visit` once, in a batch. */
export function forEachInRow<T>(
  { threads, items }: { threads: number; items: number },
  row: const_view<T, 1>,
  visit: (values: T[]) => void,
): void {
  for (let tile = blockIdxX(); tile < ceilDiv(row.shape[0], threads * items); tile += gridDimX()) {
    const from = row.slice(tile * threads * items);
    if (from.shape[0] >= threads * items) visit(unroll(items).map((item) => from.get(item * threads + threadIdxX())));
    else for (let at = threadIdxX(); at < from.shape[0]; at += threads) visit([from.get(at)]);
  }
}
