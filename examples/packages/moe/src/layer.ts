// A mixture-of-experts layer. The library routes the tokens, and one kernel of our own runs the experts.

import type { const_view, f32, i32, view } from "@tsuba/gpu/types.js";
import { blockIdxX, blockIdxY, ceilDiv, deviceMalloc, kernel, threadIdxX } from "@tsuba/gpu/lang.js";
import { region, toGpu } from "@tsuba/gpu/host.js";
import { moeAssign, moeCombine, moeDispatch, moeTopK, tiledMatmul } from "@tsuba/kernels/index.js";

const THREADS = 64;

export interface Layer {
  /** A token's length, which is a multiple of 4. */
  width: number;
  experts: number;
  /** How many experts each token goes to. */
  k: number;
  /** `width` by `experts`: it scores the experts for a token. */
  router: Float32Array;
  /** For each expert, `width` by `width`. */
  matrices: Float32Array;
}

/** Multiplies each row by its expert's matrix. Expert `e` has the rows from `offsets[e]` up to `offsets[e + 1]`. */
export const runExperts = kernel(
  { name: "run_experts", block: THREADS, grid: (x) => [x.shape[0], ceilDiv(x.shape[1], THREADS)] },
  (x: const_view<f32, 2>, offsets: const_view<i32, 1>, matrices: const_view<f32, 3>, y: view<f32, 2>): void => {
    const [row, column] = [blockIdxX(), blockIdxY() * THREADS + threadIdxX()];
    if (column >= y.shape[1]) return;
    let expert = 0;
    while (row >= offsets.get(expert + 1)) expert++;
    let sum = 0;
    for (let i = 0; i < x.shape[1]; i++) sum += x.get(row, i) * matrices.get(expert, i, column);
    y.set(row, column, sum);
  },
);

/** Gives a row for each token, and how many tokens each expert took. Nothing comes back to the host before the end. */
export function forward({ width, experts, k, router, matrices }: Layer, input: Float32Array) {
  const tokens = input.length / width;
  const floats = (rows: number, columns: number) => deviceMalloc<f32>(rows * columns).reshape(rows, columns);
  const choices = () => deviceMalloc<i32>(tokens * k).reshape(tokens, k);

  return region(() => {
    const x = toGpu(input).reshape(tokens, width);
    const [scores, weights, output] = [floats(tokens, experts), floats(tokens, k), floats(tokens, width)];
    const [chosen, slots, offsets] = [choices(), choices(), deviceMalloc<i32>(experts + 1)];
    const [grouped, results] = [floats(tokens * k, width), floats(tokens * k, width)];

    tiledMatmul.launch({}, x, toGpu(router).reshape(width, experts), scores);
    moeTopK.f32.launch({}, scores, chosen, weights);
    moeAssign.launch({}, chosen, slots, offsets);
    moeDispatch.f32.launch({}, x, slots, grouped);
    runExperts.launch({}, grouped, offsets, toGpu(matrices).reshape(experts, width, width), results);
    moeCombine.f32.launch({}, results, slots, weights, output);

    const starts = offsets.toHost();
    return { output: output.toHost(), loads: starts.slice(1).map((end, expert) => end - starts[expert]) };
  });
}
