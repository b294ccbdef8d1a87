// Attention with no mask, or a causal one.

import { canJoinAxes, joinAxes, overloads, routine, unroll } from "@tsuba/gpu/lang.js";
import type { bf16, bool, const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { RANK, type Rank } from "../copy.js";
import { staged, usualScale, withColumns, writeStaged } from "../staging.js";
import { everyQuerySeesAKey, SIZES } from "./forward.js";
import { areHeads, attend, type Heads, makeForward, resultsOf } from "./passes.js";

const [TOKENS, COLUMNS] = [RANK - 2, RANK - 1];

type Batches<T> = const_view<T, Rank>;

function areBatches(q: Batches<unknown>, k: Batches<unknown>, v: Batches<unknown>): bool {
  const agree = (a: Batches<unknown>, axes: number) => unroll(axes).every((axis) => a.shape[axis] === k.shape[axis]);
  return agree(q, RANK - 3) && agree(v, COLUMNS);
}

function routinesFor<T extends number>(name: string, causal: boolean) {
  const forward = makeForward<T, bool>(name, { causal }, SIZES, true);
  const scaled = routine(
    {
      name: `${name}_scaled`,
      padded: ["q", "k", "v", "out"],
      results: (q, _k, v) => ({ out: withColumns(q, v.shape[COLUMNS]) }),
      expects: (q, k, v, out) =>
        areBatches(q, k, v) && q.shape[COLUMNS] <= 256 && v.shape[COLUMNS] <= 256 &&
        (out.shape.includes(0) || everyQuerySeesAKey(q.shape[TOKENS], k.shape[TOKENS], causal)),
    },
    (q: Batches<T>, k: Batches<T>, v: Batches<T>, out: view<T, Rank>, scale: f32) => {
      const joins = (x: Batches<T>) => canJoinAxes(x, 0, -4);
      const inputs = [q, k, v].map((x) => joinAxes(staged(x, joins(x)), 0, -4));
      writeStaged(out, joins(out), (to) => attend<T, bool>(forward, inputs, joinAxes(to, 0, -4), null, false, scale));
    },
  );
  const usual = routine(
    { name, padded: ["q", "k", "v", "out"], results: (q, _k, v) => ({ out: withColumns(q, v.shape[COLUMNS]) }) },
    (q: Batches<T>, k: Batches<T>, v: Batches<T>, out: view<T, Rank>) => scaled.launch({}, q, k, v, out, usualScale(q)),
  );
  const withLogSumExp = routine(
    {
      name: `${name}_with_log_sum_exp`,
      results: (q, _k, v) => resultsOf(q, v),
      expects: (q, k, v) => areHeads(q, k, v) && q.shape[3] <= 256 && v.shape[3] <= 256,
    },
    (q: Heads<T>, k: Heads<T>, v: Heads<T>, out: view<T, 4>, logSumExp: view<f32, 3>, scale: f32) =>
      attend<T, bool>(forward, [q, k, v], out, logSumExp, false, scale),
  );
  return { scaled, usual, withLogSumExp };
}

function formsOf(name: string, causal: boolean) {
  const [ofF16, ofBf16] = [routinesFor<f16>(`${name}_f16`, causal), routinesFor<bf16>(`${name}_bf16`, causal)];
  return {
    plain: overloads([ofF16.scaled, ofBf16.scaled, ofF16.usual, ofBf16.usual], {
      f16: { 64: ofF16.scaled, 128: ofF16.scaled },
      bf16: { 64: ofBf16.scaled, 128: ofBf16.scaled },
    }),
    withLogSumExp: overloads([ofF16.withLogSumExp, ofBf16.withLogSumExp]),
  };
}

const [whole, causal] = [formsOf("attention", false), formsOf("causal_attention", true)];

export const attention = whole.plain;
export const attentionWithLogSumExp = whole.withLogSumExp;
export const causalAttention = causal.plain;
export const causalAttentionWithLogSumExp = causal.withLogSumExp;
