// `out = softmax(scale * q * transposed(k)) * v` for each head, on the tensor cores. The scores stay in registers.

import { sizeOf, staticAssert, targetHas } from "@tsuba/gpu/lang.js";
import type { const_tensor_map, tensor_map } from "@tsuba/gpu/tensorcore.js";
import type { bool, const_view, f32, view } from "@tsuba/gpu/types.js";
import { columnOf, corner, dot, fetch, store, stream, tileKernel, tileOf, zeros } from "@tsuba/tiles/index.js";
import { hasLittleSharedMemory } from "../cards.js";
import { hasWholeGroups, sameShape } from "../runs.js";
import { type Blocks, hasBlocks, type Rules, sightOf } from "./rules.js";
import { runningSoftmax } from "./softmax.js";

export interface TileOptions {
  /** The queries in a tile. A block computes one tile at a time. */
  readonly rows?: number;
  /** The keys in a slice. A block goes through a tile's keys one slice at a time. */
  readonly keys?: number;
}

export interface AttentionOptions extends TileOptions {
  /** The queries are the last tokens of the sequence, and each sees the keys up to its own. */
  readonly causal?: boolean;
  /** Heads may also have fewer elements than the size. */
  readonly narrower?: boolean;
}

/** The sizes of head that a kernel can be made for. */
export const SIZES = [32, 64, 96, 128, 192, 256];

/** A tile's sizes on the target. */
export function tilingOf(size: number, options: TileOptions) {
  const isHopper = targetHas("90a");
  // Elsewhere a warp has 32 queries, and the default slice is as long as a thread's 255 registers allow beside those.
  const { rows = size > 128 && !isHopper ? 64 : 128 } = options;
  const { keys = isHopper ? (size > 128 ? 64 : 128) : size > 64 ? 32 : 64 } = options;
  return { side: "queries" as const, rows, columns: keys };
}

function specOf(name: string, size: number, rules: Rules<any>, options: TileOptions) {
  staticAssert(SIZES.includes(size), "it takes heads of 32, 64, 96, 128, 192 or 256");
  staticAssert(tilingOf(size, options).columns % 16 === 0, "a slice has a multiple of 16 keys");
  return {
    name,
    tile: [tilingOf(size, options).rows, size],
    // Most masks hide more of the earlier rows, and this order does the others no harm.
    order: (rules.causal || hasBlocks(rules)) && !rules.offsets ? ("triangle" as const) : ("rows" as const),
    // With little shared memory, there is room for two blocks only if each has one stage for heads of 128.
    ...(targetHas("90a") ? { cluster: 1 } : { threads: 128, stages: size > 64 && hasLittleSharedMemory() ? 1 : 2 }),
  };
}

/** Stores the block's tile of the result, and gives a function for its log-sum-exps. */
function attend<T extends number, Given>(
  size: number,
  rules: Rules<Given>,
  options: TileOptions,
  [q, k, v]: const_view<T, 4>[],
  out: view<T, 4>,
  scale: f32,
  blocks: Blocks,
  given: Given,
) {
  staticAssert(sizeOf<T>() === 2, "it takes f16 or bf16");
  const [[batch, head, top], tiling] = [corner(), tilingOf(size, options)];
  const group = Math.max(Math.floor(q.shape[1] / Math.max(k.shape[1], 1)), 1);
  const keyHead = Math.min(Math.floor(head / group), k.shape[1] - 1);
  const place = { ...tiling, batch, head, top, queries: q.shape[2], keys: k.shape[2], scale };
  const sight = sightOf<Given>(rules, given, blocks, place);
  // Keeping the queries in registers frees their tile early, and saves shared memory's bandwidth.
  const queries = targetHas("90a") && size <= 128 ? fetch(q).load() : fetch(q);
  const softmax = runningSoftmax<T>(zeros(out), sight.factor);
  const slice = (of: const_view<T, 4>, step: number) =>
    tileOf(of, [batch, keyHead, sight.startOf(step), 0], [tiling.columns, size]);

  stream(sight.steps, (step) => [slice(k, step), slice(v, step)]).forEach(([keys, values], step) => {
    const scores = sight.scores(dot(queries, keys.transposed()), step);
    softmax.add(scores, values, step === 0, rules.dropout && ((weights) => sight.drop([weights], step)));
  });
  const results = softmax.finish(sight.keptScale);
  store(out, results.out);
  return results.logSumExp;
}

/** Whether they agree in their batch, heads and tokens. */
export const haveSameRows = (a: const_view<unknown, any>, b: const_view<unknown, any>): bool =>
  [0, 1, 2].every((axis) => a.shape[axis] === b.shape[axis]);

/** The library's kernel, for any rules. Heads of queries and of values may each have fewer elements than the size. */
export function makeForwardKernel<T extends number, Given>(
  name: string,
  size: number,
  rules: Rules<Given>,
  options: TileOptions = {},
) {
  type Input = const_tensor_map<T, 4>;
  return tileKernel(
    {
      ...specOf(name, size, rules, options),
      over: (q) => [q.shape[0], q.shape[1], q.shape[2], size],
      expects: (q, k, v, out, logSumExp, scale) =>
        haveSameRows(q, out) && haveSameRows(k, v) && k.shape[0] === q.shape[0] && hasWholeGroups(q, k) &&
        q.shape[3] <= size && k.shape[3] === q.shape[3] && v.shape[3] <= size && out.shape[3] === v.shape[3] &&
        (logSumExp === null || haveSameRows(q, logSumExp)) &&
        scale > 0 && scale < 2e38, // `scale * LOG2E` must be finite.
    },
    (
      q: Input,
      k: Input,
      v: Input,
      out: tensor_map<T, 4>,
      logSumExp: view<f32, 3> | null,
      scale: f32,
      blocks: Blocks,
      given: Given,
    ) => {
      const logs = attend<T, Given>(size, rules, options, [q, k, v], out, scale, blocks, given);
      if (logSumExp !== null) store(columnOf(logSumExp), logs());
    },
  );
}

export function everyQuerySeesAKey(queries: number, keys: number, causal: boolean): bool {
  return keys >= (causal ? queries : Math.min(queries, 1));
}

/**
 * `q` and `out` are `[batch, heads, queries, size]`, and `k` and `v` are `[batch, key heads, keys, size]`. Neighbouring
 * heads share a key head. `scale` is usually `1 / Math.sqrt(size)`.
 */
export function makeAttention<T extends number>(name: string, size: number, options: AttentionOptions = {}) {
  const { causal = false, narrower = false } = options;
  type Input = const_tensor_map<T, 4>;
  return tileKernel(
    {
      ...specOf(name, size, { causal }, options),
      over: (q) => [q.shape[0], q.shape[1], q.shape[2], size],
      expects: (q, k, v, out, scale) =>
        sameShape(q, out) && sameShape(k, v) && k.shape[0] === q.shape[0] && hasWholeGroups(q, k) &&
        (narrower ? q.shape[3] <= size : q.shape[3] === size) && k.shape[3] === q.shape[3] &&
        everyQuerySeesAKey(q.shape[2], k.shape[2], causal) &&
        scale > 0 && scale < 2e38, // `scale * LOG2E` must be finite.
    },
    (q: Input, k: Input, v: Input, out: tensor_map<T, 4>, scale: f32) => {
      attend<T, bool>(size, { causal }, options, [q, k, v], out, scale, null, false);
    },
  );
}
