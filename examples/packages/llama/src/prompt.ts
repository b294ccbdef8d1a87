// Reads many tokens at once. That is work for the tensor cores, and the library has every operation for it.

import type { bf16, i32 } from "@tsuba/gpu/types.js";
import { deviceMalloc, region, toGpu } from "@tsuba/gpu/host.js";
import { causalAttention, embedding, linear, residualRmsNorm, rotary, swiglu } from "@tsuba/kernels/index.js";
import type { Config } from "./config.js";
import type { Weights } from "./weights.js";

/** Puts the keys and values of these tokens in the cache, after those of the first `start`. */
export function fillCache(config: Config, weights: Weights, tokens: number[], start: number): void {
  const { width, hiddenWidth, heads, keyHeads, headSize, epsilon } = config;
  const [count, end, queryWidth, keyWidth] = [tokens.length, start + tokens.length, heads * headSize, keyHeads * headSize];
  type Buffer = Weights["embeddings"] | ReturnType<Weights["embeddings"]["subarray"]>;

  /** `rows` rows of a matrix of weights, from the row `first` on, and `step` apart. */
  const rowsOf = (matrix: Weights["intoLogits"]["weights"], first = 0, rows = matrix.height, step = 1) =>
    ({ data: matrix.values, shape: [rows, matrix.width], strides: [step * matrix.width, 1], offset: first * matrix.width });
  const byToken = (data: Buffer) => data.reshape(count, data.length / count / headSize, headSize);
  const byHead = (data: Buffer, many: number, rows: number) =>
    ({ data, shape: [many, rows, headSize], strides: [headSize, many * headSize, 1] });
  const newRowsOf = (cache: Buffer) => cache.subarray(start * keyWidth, end * keyWidth).reshape(count, keyWidth);
  const angles = [weights.cos, weights.sin].map((table) => table.subarray((start * headSize) / 2, (end * headSize) / 2).reshape(count, headSize / 2));

  region(() => {
    const rowsWith = (columns: number) => deviceMalloc<bf16>(count * columns).reshape(count, columns);
    // `x` and `middle` are the sums before attention and after it, and `change` is what has yet to be added.
    const [x, middle, change, normed] = [width, width, width, width].map(rowsWith);
    const [plainQueries, queries, attended, plainKeys] = [queryWidth, queryWidth, queryWidth, keyWidth].map(rowsWith);
    const [gates, ups, hidden] = [hiddenWidth, hiddenWidth, hiddenWidth].map(rowsWith);

    embedding.launch({}, weights.embeddings, toGpu<i32>(tokens), middle);
    change.fill(0);
    for (const { intoAttention, outOfAttention, intoHidden, outOfHidden, keys, values } of weights.layers) {
      residualRmsNorm.launch({}, middle, change, intoAttention.scales, x, normed, epsilon);
      linear.bf16.launch({}, normed, rowsOf(intoAttention.weights, 0, queryWidth), null, plainQueries);
      linear.bf16.launch({}, normed, rowsOf(intoAttention.weights, queryWidth, keyWidth), null, plainKeys);
      linear.bf16.launch({}, normed, rowsOf(intoAttention.weights, queryWidth + keyWidth, keyWidth), null, newRowsOf(values));
      rotary.launch({}, byToken(plainQueries), angles[0], angles[1], null, byToken(queries), true);
      rotary.launch({}, byToken(plainKeys), angles[0], angles[1], null, byToken(newRowsOf(keys)), true);
      const [allKeys, allValues] = [keys, values].map((cache) => byHead(cache, keyHeads, end));
      causalAttention.launch({}, byHead(queries, heads, count), allKeys, allValues, byHead(attended, heads, count));
      linear.bf16.launch({}, attended, rowsOf(outOfAttention), null, change);

      residualRmsNorm.launch({}, x, change, intoHidden.scales, middle, normed, epsilon);
      linear.bf16.launch({}, normed, rowsOf(intoHidden.weights, 0, hiddenWidth, 2), null, gates);
      linear.bf16.launch({}, normed, rowsOf(intoHidden.weights, 1, hiddenWidth, 2), null, ups);
      swiglu.launch({}, gates, ups, hidden);
      linear.bf16.launch({}, hidden, rowsOf(outOfHidden), null, change);
    }
  });
}
