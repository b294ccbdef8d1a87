import { fast, targetHas } from "@tsuba/gpu/lang.js";
import type { const_view, f16, f32, u32, view } from "@tsuba/gpu/types.js";
import {
  corner, dot, fetch, forRowsWhere, full, max, store, stream, sum, tileKernel, tileOf, zeros,
} from "@tsuba/tiles/index.js";

/** `[batch, heads, tokens, 128]` */
type Heads = const_view<f16, 4>;

const KEYS = targetHas("90a") ? 128 : 64;

/** Attention in which a query sees the last `window` keys up to its own, and a score is `cap * tanh(score / cap)`. */
export const windowAttention = tileKernel(
  {
    name: "window_attention",
    tile: [128, 128],
    over: (q) => q.shape,
    expects: (q, k, v, out, _scale, window, cap) =>
      q.shape[3] === 128 && window > 0 && cap > 0 &&
      [k, v, out].every((x) => x.shape.every((size, i) => size === q.shape[i])),
  },
  (q: Heads, k: Heads, v: Heads, out: view<f16, 4>, scale: f32, window: u32, cap: f32) => {
    const [batch, head, top] = corner();
    const queries = fetch(q).load();
    const [sums, totals, peaks] = [zeros(out), zeros([128, 1]), full([128, 1], -1e30)];
    const [toRatio, toPower] = [scale / cap, cap * Math.LOG2E];
    const first = Math.max(top - window, 0);
    const steps = ceilDiv(Math.min(top + 128, k.shape[2]) - first, KEYS);
    const slice = (of: Heads, step: number) => tileOf(of, [batch, head, first + step * KEYS, 0], [KEYS, 128]);

    stream(steps, (step) => [slice(k, step), slice(v, step)]).forEach(([keys, values], step) => {
      const capped = dot(queries, keys.transposed()).map((score) => fast.tanh(score * toRatio));
      const [scores, left] = [capped.padded(-Infinity, 1), first + step * KEYS];
      if (left + KEYS > top || left + window < top + 128) {
        scores.update((score, query, key) => (key <= query && query < key + window ? score : -Infinity));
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
