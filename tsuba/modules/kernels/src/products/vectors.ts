// A product with a few rows, whose time all goes into reading the weights. They go from memory straight to registers.

import {
  blockIdxX,
  blockIdxY,
  kernel,
  laneId,
  loadVec,
  localArray,
  reinterpret,
  sharedArray,
  syncthreads,
  threadIdxX,
  unroll,
  warpId,
} from "@tsuba/gpu/lang.js";
import { loadCached, mma, pack, type Packed } from "@tsuba/gpu/tensorcore.js";
import type { const_view, f32, view } from "@tsuba/gpu/types.js";
import { columnOfSum, rowOfSum } from "../fragments.js";
import type { Form } from "./forms.js";
import type { Activation } from "./kernels.js";

/** The rows of the weights that a block takes, and the elements of a row that one lane and four lanes load at once. */
export const [FEATURES, VECTOR, RUN] = [16, 8, 32];
/** Each further block of rows reads the weights again. */
export const MOST_VECTOR_ROWS = 256;

/**
 * `out = activation(x * transposed(weights) + bias)`, for halves. The rows of `x` and `weights` are whole, aligned
 * vectors. A block's warps share out the inner dimension, so that even a small result keeps the card busy.
 */
export function makeVectorProduct<T extends number>(
  name: string,
  { rows, warps = 8, depth = 128 }: Form,
  activation: Activation,
) {
  const results = FEATURES * rows;
  return kernel(
    {
      name,
      block: 32 * warps,
      // Left to itself, the compiler saves registers by waiting for each load before it starts the next.
      minBlocks: Math.max(16 / warps, 1),
      grid: (_x, _weights, _bias, out) => [ceilDiv(out.shape[1], FEATURES), ceilDiv(out.shape[0], rows)],
      expects: (x, weights) => x.shape[1] === weights.shape[1] && x.shape[1] % VECTOR === 0,
    },
    (x: const_view<T, 2>, weights: const_view<T, 2>, bias: const_view<T, 1>, out: view<T, 2>) => {
      const [left, top, inner] = [blockIdxX() * FEATURES, blockIdxY() * rows, x.shape[1]];
      if (x.shape[0] === 0 || weights.shape[0] === 0) return;
      const [row, place] = [laneId() >> 2, (laneId() & 3) * VECTOR];
      // The bias is loaded first, so that nothing waits for it at the end.
      const feature = left + (threadIdxX() % FEATURES);
      const shift = feature < bias.shape[0] ? bias.get(feature) : (0 as T);

      /** A row past the end repeats the last, and its results are dropped. */
      const rowsOf = (from: const_view<T, 2>, first: number, count: number) =>
        unroll(0, count, 8).map((down) =>
          from.withAlignedRows(VECTOR).row(Math.min(first + down + row, from.shape[0] - 1)),
        );
      const [features, tokens, sums] = [
        rowsOf(weights, left, FEATURES),
        rowsOf(x, top, rows),
        localArray<f32>(rows / 2),
      ];

      function addStep(first: number, length: number, has: (at: number) => boolean): void {
        function vectorOf(from: const_view<T, 1>, at: number, isReadOnce: boolean): Packed<T>[] {
          if (!has(at)) return unroll(4).map(() => pack<T>(0, 0));
          const start = reinterpret<Packed<T>>(from.addr(at, VECTOR));
          return [...(isReadOnce ? loadCached(start, 0, 4, "streaming") : loadVec(start, 0, 4))];
        }
        const vectorsOf = (from: const_view<T, 1>[], isReadOnce: boolean) =>
          unroll(0, length, RUN).map((run) => from.map((one) => vectorOf(one, first + run + place, isReadOnce)));
        const [lefts, rights] = [vectorsOf(features, true), vectorsOf(tokens, false)];
        // A sum may take its terms in any order, so a lane's vector stands for the places that `mma` gives that lane.
        lefts.forEach(([upper, lower], run) => {
          for (const i of [0, 2]) {
            mma(
              sums,
              [upper[i], lower[i], upper[i + 1], lower[i + 1]],
              rights[run].flatMap((one) => one.slice(i, i + 2)),
            );
          }
        });
      }

      const whole = inner - (inner % depth);
      for (let first = warpId() * depth; first + depth <= inner; first += warps * depth)
        addStep(first, depth, () => true);
      // The last warps take the rest, as they have had the fewest steps.
      for (let first = whole + (warps - 1 - warpId()) * RUN; first < inner; first += warps * RUN)
        addStep(first, RUN, (at) => at + VECTOR <= inner);

      const parts = sharedArray<f32>(warps * results);
      for (const i of unroll(rows / 2)) parts[warpId() * results + columnOfSum(i) * FEATURES + rowOfSum(i)] = sums[i];
      syncthreads();
      for (let result = threadIdxX(); result < results; result += 32 * warps) {
        const token = top + Math.floor(result / FEATURES);
        const sum = unroll(warps).reduce((total, warp) => total + parts[warp * results + result], 0 as f32);
        if (token < out.shape[0] && feature < out.shape[1]) out.set(token, feature, activation(sum + shift));
      }
    },
  );
}
