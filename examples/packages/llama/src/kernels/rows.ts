// A matrix of weights times one vector. Nearly all of a token's time goes into reading these weights.

import type { bf16, const_view, f32, u32 } from "@tsuba/gpu/types.js";
import { blockIdxX, ceilDiv, reinterpret, sharedArray, syncthreads, threadIdxX, unroll } from "@tsuba/gpu/lang.js";
import { loadCached, type Packed, prefetch, startNext, unpack } from "@tsuba/gpu/tensorcore.js";
import { plus, warpReduce } from "@tsuba/kernels/index.js";

export type Vector = const_view<f32, 1>;

/** Its rows follow each other in `values`. */
export interface Matrix {
  values: const_view<bf16, 1>;
  height: u32;
  width: u32;
}

/** The weights in one load of 16 bytes. */
export const RUN = 8;

/** A block takes `rows` rows of the matrix, and its threads share out the columns. */
export interface Tile {
  readonly threads: number;
  readonly rows: number;
}

export const dot = (a: readonly number[], b: readonly number[], start: f32 = 0): f32 =>
  a.reduce((sum: f32, value, i) => sum + value * b[i], start);

export const runOf = (x: Vector, column: number): f32[] => [...x.loadVec(column, 4), ...x.loadVec(column + 4, 4)];

export const specOf = (name: string, { threads, rows }: Tile) => ({ name, block: threads, minBlocks: (rows > 8 ? 512 : 768) / threads, early: true });
export const blocksFor = (weights: Matrix, { rows }: Tile) => ceilDiv(weights.height, rows);

/** Call this first. It asks for the block's weights, which then arrive while earlier kernels still work on the vector. */
export function takeRows({ values: weights, height, width }: Matrix, { threads, rows }: Tile) {
  const [thread, lanes, runs] = [threadIdxX(), threads / rows, Math.floor(width / RUN)];
  // The last block may repeat some rows of the one before, so that it has as many as the others.
  const top = Math.min(blockIdxX() * rows, height - rows);
  startNext();
  if (thread === 0) prefetch(weights.slice(top * width, (top + rows) * width));

  const load = (run: number) =>
    unroll(rows).map((i) => {
      const start = weights.addr(((top + i) * runs + run) * RUN, RUN);
      return [...loadCached(reinterpret<Packed<bf16>>(start), 0, RUN / 2, "streaming")];
    });
  const firstRuns = load(Math.min(thread, runs - 1));
  const row = top + Math.floor(thread / lanes);

  return {
    /** In the end, so many neighbouring lanes have the sum of each row. */
    lanes,
    row,
    /** True in one of them. */
    writes: thread % lanes === 0 && row >= blockIdxX() * rows,

    /** The product of this thread's `row` with the vector whose runs `input` gives. */
    times(input: (column: number) => f32[]): f32 {
      const sums = unroll(rows).map((): f32 => 0);
      function add(loaded: Packed<bf16>[][], column: number): void {
        const values = input(column);
        loaded.forEach((pairs, i) => (sums[i] = dot(pairs.flatMap((pair) => unpack(pair)), values, sums[i])));
      }
      if (thread < runs) add(firstRuns, thread * RUN);
      for (let run = thread + threads; run < runs; run += threads) add(load(run), run * RUN);

      const parts = sharedArray<f32>(rows * threads);
      sums.forEach((sum, i) => (parts[i * threads + thread] = sum));
      syncthreads();
      const first = Math.floor(thread / lanes) * threads + (thread % lanes);
      return warpReduce(unroll(rows).map((i) => parts[first + i * lanes]).reduce(plus), plus, lanes);
    },
  };
}
