import { fast, targetHas } from "@tsuba/gpu/lang.js";
import type { const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { corner, dot, fetch, full, max, store, stream, sum, tileKernel, tileOf, zeros } from "@tsuba/tiles/index.js";

/** `[batch, heads, tokens, 128]` */
type Heads = const_view<f16, 4>;

export function makeAttention(name: string, isCausal: boolean) {
  const keysPerStep = targetHas("90a") ? 128 : 64;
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
      const slice = (of: Heads, step: number) => tileOf(of, [batch, head, step * keysPerStep, 0], [keysPerStep, 128]);

      stream(ceilDiv(reach, keysPerStep), (step) => [slice(k, step), slice(v, step)]).forEach(([keys, values], step) => {
        const scores = dot(queries, keys.transposed()).padded(-Infinity);
        if (isCausal && step * keysPerStep >= top) {
          scores.update((score, query, key) => (key <= query ? score : -Infinity));
        }
        // A peak may lag by 2 ** 8, so the factors are nearly always 1.
        const raised = peaks.zip(max(scores, 1).mul(toPower), (peak, most) => (most > peak + 8 ? most : peak));
        const factors = peaks.sub(raised).map((power) => fast.exp2(power));
        sums.scale(factors);
        peaks.set(raised);
        const weights = scores.zip(peaks, (score, peak) => fast.exp2(score * toPower - peak));
        totals.set(totals.mul(factors).add(sum(weights, 1)));
        sums.addDot(weights.to<f16>(), values);
      });
      store(out, sums.mul(totals.map((total) => 1 / total)));
    },
  );
}

export const attention = makeAttention("attention", false);
export const causalAttention = makeAttention("causal_attention", true);
