import { fast, targetHas } from "@tsuba/gpu/lang.js";
import type { const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import {
  corner, dot, fetch, forRowsWhere, full, max, store, stream, sum, tileKernel, tileOf, zeros,
} from "@tsuba/tiles/index.js";

/** `[batch, heads, tokens, 128]` */
type Heads = const_view<f16, 4>;

const KEYS = targetHas("90a") ? 128 : 64;

export function makeAttention(name: string, isCausal: boolean) {
  return tileKernel(
    {
      name,
      tile: [128, 128],
      order: isCausal ? "triangle" : "rows",
      over: (q) => q.shape,
      expects: (q, k, v, out, scale) =>
        q.shape[3] === 128 && scale > 0 && [k, v, out].every((x) => x.shape.every((size, i) => size === q.shape[i])),
    },
    (q: Heads, k: Heads, v: Heads, out: view<f16, 4>, scale: f32) => {
      const [batch, head, top] = corner();
      const queries = fetch(q).load();
      const [sums, totals, peaks] = [zeros(out), zeros([128, 1]), full([128, 1], -1e30)];
      const toPower = scale * Math.LOG2E;
      const reach = isCausal ? Math.min(top + 128, k.shape[2]) : k.shape[2];
      const slice = (of: Heads, step: number) => tileOf(of, [batch, head, step * KEYS, 0], [KEYS, 128]);

      stream(ceilDiv(reach, KEYS), (step) => [slice(k, step), slice(v, step)]).forEach(([keys, values], step) => {
        const scores = dot(queries, keys.transposed()).padded(-Infinity, 1);
        if (isCausal && step * KEYS >= top) {
          scores.update((score, query, key) => (key <= query ? score : -Infinity));
        }
        const powers = () => scores.zip(peaks, (score, peak) => fast.exp2(score * toPower - peak));
        const raised = () => peaks.zip(max(scores, 1), (peak, most) => Math.max(peak, most * toPower));
        if (step === 0) peaks.set(raised());
        const tried = powers();
        const [weights, added] = [tried.to<f16>(), sum(tried, 1)];
        // Any peak will do that keeps the weights in range, so it is raised only when they come out too heavy.
        forRowsWhere(added.map((total) => total > 2 ** 15), () => {
          const higher = raised();
          const factors = peaks.sub(higher).map((power) => fast.exp2(power));
          for (const earlier of [sums, totals]) earlier.set(earlier.mul(factors));
          peaks.set(higher);
          const again = powers();
          weights.set(again);
          added.set(sum(again, 1));
        });
        totals.set(totals.add(added));
        sums.addDot(weights, values);
      });
      store(out, sums.mul(totals.map((total) => 1 / total)));
    },
  );
}

export const attention = makeAttention("attention", false);
export const causalAttention = makeAttention("causal_attention", true);
