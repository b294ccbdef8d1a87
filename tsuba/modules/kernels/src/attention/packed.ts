// Attention within each of several sequences that lie end to end, as `[tokens, heads, size]`.
//
// The kernels see one long sequence. Their tiles take no notice of where a short one ends, so none is partly empty.

import { overloads, routine, splitAxis, swapAxes } from "@tsuba/gpu/lang.js";
import type { bf16, bool, const_view, f16, f32, i32, view } from "@tsuba/gpu/types.js";
import { sameShape } from "../runs.js";
import { hasShape, usualScale, withColumns } from "../staging.js";
import { launchBackward } from "./backward.js";
import { attend, gradientsOf, makePasses } from "./passes.js";

type Tokens<T> = const_view<T, 3>;
type Starts = const_view<i32, 1>;
type Logs = const_view<f32, 2>;

interface Given {
  readonly queries: Starts;
  readonly keys: Starts;
  readonly causal: bool;
}

const asBatch = (x: any): any => splitAxis(x, 0, 1);
const asHeads = (x: any): any => asBatch(swapAxes(x, 0, 1));
const shapeOfLogs = (q: Tokens<unknown>) => [q.shape[1], q.shape[0]];

function arePacked(q: Tokens<unknown>, k: Tokens<unknown>, v: Tokens<unknown>, queries: Starts, keys: Starts): bool {
  const areSizes = k.shape[2] === q.shape[2] && q.shape[2] <= 256 && v.shape[2] <= 256;
  return areSizes && hasShape(v, k.shape.slice(0, 2)) && sameShape(queries, keys) && keys.shape[0] > 0;
}

function routinesFor<T extends number>(name: string) {
  const passes = makePasses<T, Given>(name, { offsets: (given) => given }, [64, 128, 256]);

  function formsOf(name: string, causal: boolean) {
    const scaled = routine(
      {
        name: `${name}_scaled`,
        results: (q, _k, v) => ({ out: withColumns(q, v.shape[2]) }),
        expects: (q, k, v, queryOffsets, keyOffsets) => arePacked(q, k, v, queryOffsets, keyOffsets),
      },
      (
        q: Tokens<T>, k: Tokens<T>, v: Tokens<T>, queryOffsets: Starts, keyOffsets: Starts, out: view<T, 3>, scale: f32,
      ) => {
        const given = { queries: queryOffsets, keys: keyOffsets, causal };
        attend<T, Given>(passes.forward, [q, k, v].map(asHeads), asHeads(out), null, given, scale);
      },
    );
    const usual = routine(
      { name, results: (q, _k, v) => ({ out: withColumns(q, v.shape[2]) }) },
      (q: Tokens<T>, k: Tokens<T>, v: Tokens<T>, queryOffsets: Starts, keyOffsets: Starts, out: view<T, 3>) =>
        scaled.launch({}, q, k, v, queryOffsets, keyOffsets, out, usualScale(q)),
    );
    return [scaled, usual] as const;
  }

  const withLogSumExp = routine(
    {
      name: `${name}_with_log_sum_exp`,
      results: (q, _k, v) => ({ out: withColumns(q, v.shape[2]), logSumExp: shapeOfLogs(q) }),
      expects: (q, k, v, queryOffsets, keyOffsets) => arePacked(q, k, v, queryOffsets, keyOffsets),
    },
    (
      q: Tokens<T>, k: Tokens<T>, v: Tokens<T>, queryOffsets: Starts, keyOffsets: Starts,
      out: view<T, 3>, logSumExp: view<f32, 2>, scale: f32, causal: bool,
    ) => {
      const given = { queries: queryOffsets, keys: keyOffsets, causal };
      attend<T, Given>(passes.forward, [q, k, v].map(asHeads), asHeads(out), asBatch(logSumExp), given, scale);
    },
  );
  const backward = routine(
    {
      name: `${name}_backward`,
      results: gradientsOf,
      expects: (q, k, v, queryOffsets, keyOffsets, out, logSumExp, dOut, dLogSumExp) =>
        arePacked(q, k, v, queryOffsets, keyOffsets) && hasShape(out, withColumns(q, v.shape[2])) &&
        sameShape(out, dOut) && hasShape(logSumExp, shapeOfLogs(q)) &&
        (dLogSumExp === null || sameShape(logSumExp, dLogSumExp)),
    },
    (
      q: Tokens<T>, k: Tokens<T>, v: Tokens<T>, queryOffsets: Starts, keyOffsets: Starts,
      out: Tokens<T>, logSumExp: Logs, dOut: Tokens<T>, dLogSumExp: Logs | null,
      dq: view<T, 3>, dk: view<T, 3>, dv: view<T, 3>, scale: f32, causal: bool, deterministic: bool,
    ) => {
      const arrays = {
        q: asHeads(q), k: asHeads(k), v: asHeads(v), out: asHeads(out), dOut: asHeads(dOut),
        logSumExp: asBatch(logSumExp), dLogSumExp: dLogSumExp === null ? null : asBatch(dLogSumExp),
        dq: asHeads(dq), dk: asHeads(dk), dv: asHeads(dv),
      };
      const given = { queries: queryOffsets, keys: keyOffsets, causal };
      launchBackward<T, Given>(passes.backward, arrays, given, scale, deterministic);
    },
  );
  return { whole: formsOf(name, false), causal: formsOf(`causal_${name}`, true), withLogSumExp, backward };
}

const [ofF16, ofBf16] = [routinesFor<f16>("packed_attention_f16"), routinesFor<bf16>("packed_attention_bf16")];

export const packedAttention = overloads([...ofF16.whole, ...ofBf16.whole]);
export const causalPackedAttention = overloads([...ofF16.causal, ...ofBf16.causal]);
export const packedAttentionWithLogSumExp = overloads([ofF16.withLogSumExp, ofBf16.withLogSumExp]);
export const packedAttentionBackward = overloads([ofF16.backward, ofBf16.backward]);
