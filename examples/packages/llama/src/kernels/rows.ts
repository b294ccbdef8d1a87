// A matrix of weights times one vector. Nearly all of a token's time goes into reading these weights.

import type { bf16, const_view, f32, u32 } from "@tsuba/gpu/types.js";
import { blockIdxX, ceilDiv, reinterpret, sharedArray, syncthreads, threadIdxX, unroll } from "@tsuba/gpu/lang.js";
import { loadCached, type Packed, startNext, unpack } from "@tsuba/gpu/tensorcore.js";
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

/** A block takes `rows` rows of the matrix, and its threads share out the columns. Each loads `depth` runs of a row at once. */
export interface Tile {
  readonly threads: number;
  readonly rows: number;
  readonly depth: number;
}

export const dot = (a: readonly number[], b: readonly number[], start: f32 = 0): f32 =>
  a.reduce((sum: f32, value, i) => sum + value * b[i], start);

export const runOf = (x: Vector, column: number): f32[] => [...x.loadVec(column, 4), ...x.loadVec(column + 4, 4)];

/** `weights` names the parameter that has them. */
export const specOf = (name: string, weights: string, { threads }: Tile) =>
  ({ name, block: threads, minBlocks: 512 / threads, early: { reads: [weights] } });
export const blocksFor = (weights: Matrix, { rows }: Tile) => ceilDiv(weights.height, rows);

/** Call this first. It starts to load the block's weights, which arrive while earlier kernels still work on the vector. */
export function takeRows({ values: weights, height, width }: Matrix, { threads, rows, depth }: Tile) {
  const [thread, lanes, runs] = [threadIdxX(), threads / rows, Math.floor(width / RUN)];
  // The last block may repeat some rows of the one before, so that it has as many as the others.
  const top = Math.min(blockIdxX() * rows, height - rows);
  const row = top + Math.floor(thread / lanes);

  /** A run past the row's end repeats the last, so that no branch comes between the loads. */
  const runsFrom = (first: number) => unroll(depth).map((step) => Math.min(first + step * threads, runs - 1));
  const load = (first: number) =>
    runsFrom(first).map((run) =>
      unroll(rows).map((i) => {
        const start = weights.addr(((top + i) * runs + run) * RUN, RUN);
        return [...loadCached(reinterpret<Packed<bf16>>(start), 0, RUN / 2, "streaming")];
      }),
    );
  startNext();
  let loaded = load(thread);

  return {
    /** In the end, so many neighbouring lanes have the sum of each row. */
    lanes,
    row,
    /** True in one of them. */
    writes: thread % lanes === 0 && row >= blockIdxX() * rows,

    /** The product of this thread's `row` with the vector whose runs `input` gives. */
    times(input: (column: number) => f32[]): f32 {
      const sums = unroll(rows).map((): f32 => 0);
      for (let first = thread; first < runs; first += depth * threads) {
        if (first > thread) loaded = load(first);
        runsFrom(first).forEach((run, step) => {
          const values = input(run * RUN).map((value) => (first + step * threads < runs ? value : 0));
          loaded[step].forEach((pairs, i) => (sums[i] = dot(pairs.flatMap((pair) => unpack(pair)), values, sums[i])));
        });
      }

      const parts = sharedArray<f32>(rows * threads);
      sums.forEach((sum, i) => (parts[i * threads + thread] = sum));
      syncthreads();
      const first = Math.floor(thread / lanes) * threads + (thread % lanes);
      return warpReduce(unroll(rows).map((i) => parts[first + i * lanes]).reduce(plus), plus, lanes);
    },
  };
}
