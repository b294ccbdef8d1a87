// A mixture-of-experts layer. The library sorts the tokens by expert, and one grouped product runs all the experts.

import type { f32, i32 } from "@tsuba/gpu/types.js";
import { deviceMalloc } from "@tsuba/gpu/lang.js";
import { region, toGpu } from "@tsuba/gpu/host.js";
import { groupedMatmul, moeAssign, moeCombine, moeDispatch, moeTopK, tiledMatmul } from "@tsuba/kernels/index.js";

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
    groupedMatmul.f32.launch({}, grouped, toGpu(matrices).reshape(experts, width, width), offsets, results);
    moeCombine.f32.launch({}, results, slots, weights, output);

    const starts = offsets.toHost();
    return { output: output.toHost(), loads: starts.slice(1).map((end, expert) => end - starts[expert]) };
  });
}
