// `out = softmax(scale * q * transposed(k)) * v` for each head, on the tensor cores. The scores stay in registers.

import { fast, sizeOf, staticAssert, targetHas, targetSm } from "@tsuba/gpu/lang.js";
import type { const_tensor_map, tensor_map } from "@tsuba/gpu/tensorcore.js";
import type { bf16, bool, const_view, f16, f32 } from "@tsuba/gpu/types.js";
import {
  corner, dot, fetch, forRowsWhere, full, max, type SharedTile, store, stream, sum, type Tile, tileKernel, tileOf,
  zeros,
} from "@tsuba/tiles/index.js";
import { hasWholeGroups, sameShape } from "./runs.js";

export interface AttentionOptions {
  /** The queries are the last tokens of the sequence, and each sees the keys up to its own. */
  readonly causal?: boolean;
  /** The queries in a tile. A block computes one tile at a time. */
  readonly rows?: number;
  /** The keys in a slice. A block goes through a tile's keys one slice at a time. */
  readonly keys?: number;
}

/** The lowest finite f32. A row's peak starts here, so that a score of -Infinity minus the peak is not NaN. */
const LOWEST = -3.4028234663852886e38;
/** A row's weights in one slice may add up to 2 to this power times the peak's weight. */
const HEADROOM = 15;
/** Rounding an offset up to this size changes a weight by less than 1 part in 65,536. */
const LARGE_OFFSET = 512;

/**
 * Adds up values by the softmax of their scores, a slice of keys at a time.
 *
 * A weight is `2 ** ((score - peak) * toPower)`, and any peak will do that keeps the weights in range. So a row takes
 * the greatest score of its first slice, and looks for a greater one only when a slice comes out too heavy.
 *
 * The exponent is usually one instruction, `score * toPower - offset`, where the offset is `peak * toPower`. Rounding
 * that offset would ruin the weights of huge scores, so a row with a large peak subtracts the peak before scaling.
 */
function runningSoftmax<T extends number>(sums: Tile<f32>, scale: f32) {
  const column = [sums.shape[0], 1] as const;
  const [peaks, offsets, totals] = [full(column, LOWEST), zeros(column), zeros(column)];
  const toPower = scale * Math.LOG2E;
  // An f16 has that headroom above 1. With bf16 all weights are lowered by it, so that huge values do not overflow.
  const lowered = Number.isFinite((2 ** 20) as T) ? HEADROOM : 0;
  const heaviest = 2 ** (HEADROOM - lowered);

  function setPeaks(higher: Tile<number>): void {
    peaks.set(higher);
    offsets.set(peaks.map((peak) => peak * toPower + lowered));
  }

  return {
    add(scores: Tile<number>, values: SharedTile<T>, isFirst: bool): void {
      const raised = () => peaks.zip(max(scores, 1), (peak, most) => Math.max(peak, most));
      if (isFirst) setPeaks(raised());
      const quick = scores.zip(offsets, (score, offset) => fast.exp2(score * toPower - offset));
      const [weights, added] = [quick.to<T>(), sum(quick, 1)];
      const isOff = added.zip(offsets, (total, offset) => total > heaviest || Math.abs(offset) > LARGE_OFFSET);
      forRowsWhere(isOff, () => {
        const higher = raised();
        const factors = peaks.zip(higher, (peak, most) => fast.exp2((peak - most) * toPower));
        for (const earlier of [sums, totals]) earlier.set(earlier.mul(factors));
        setPeaks(higher);
        const exact = scores.zip(peaks, (score, peak) => fast.exp2((score - peak) * toPower - lowered));
        weights.set(exact);
        added.set(sum(exact, 1));
      });
      totals.set(totals.add(added));
      sums.addDot(weights, values);
    },

    /** A row of scores of -Infinity gives zeros. */
    finish: () => sums.mul(totals.map((total): f32 => (total === 0 ? 0 : fast.rcp(total)))),
  };
}

/** These cards have room for two blocks only if each has one stage for heads of 128. */
const hasLittleSharedMemory = (): boolean => [86, 88, 89, 120, 121].includes(targetSm());

type Heads = const_view<unknown, 4>;

function everyQuerySeesAKey(q: Heads, k: Heads, causal = false): bool {
  return k.shape[2] >= (causal ? q.shape[2] : Math.min(q.shape[2], 1));
}

/**
 * `q` and `out` are `[batch, heads, queries, size]`, and `k` and `v` are `[batch, key heads, keys, size]`. Neighbouring
 * heads share a key head. `scale` is usually `1 / Math.sqrt(size)`.
 */
export function makeAttention<T extends number>(name: string, size: number, options: AttentionOptions = {}) {
  staticAssert(size === 64 || size === 128, "it takes heads of 64 or 128");
  const isHopper = targetHas("90a");
  // Elsewhere a warp has 32 queries, and the default slice is as long as a thread's 255 registers allow beside those.
  const { causal = false, rows = 128, keys = isHopper ? 128 : size > 64 ? 32 : 64 } = options;
  type Input = const_tensor_map<T, 4>;
  return tileKernel(
    {
      name,
      tile: [rows, size],
      order: causal ? "triangle" : "rows",
      ...(isHopper ? {} : { threads: 128, stages: size > 64 && hasLittleSharedMemory() ? 1 : 2 }),
      over: (q) => [q.shape[0], q.shape[1], q.shape[2], size],
      expects: (q, k, v, out, scale) =>
        sameShape(q, out) && sameShape(k, v) && k.shape[0] === q.shape[0] && hasWholeGroups(q, k) &&
        q.shape[3] === size && k.shape[3] === size && everyQuerySeesAKey(q, k, causal) &&
        scale > 0 && scale < 2e38, // `scale * LOG2E` must be finite.
    },
    (q: Input, k: Input, v: Input, out: tensor_map<T, 4>, scale: f32) => {
      staticAssert(sizeOf<T>() === 2, "it takes f16 or bf16");
      const [batch, head, top] = corner();
      const earlierKeys = k.shape[2] - q.shape[2];
      const group = Math.max(Math.floor(q.shape[1] / Math.max(k.shape[1], 1)), 1);
      const keyHead = Math.min(Math.floor(head / group), k.shape[1] - 1);
      const reach = causal ? Math.min(earlierKeys + top + rows, k.shape[2]) : k.shape[2];
      // Keeping the queries in registers frees their tile early, and saves shared memory's bandwidth.
      const queries = isHopper ? fetch(q).load() : fetch(q);
      const softmax = runningSoftmax<T>(zeros(out), scale);
      const slice = (of: Input, step: number) => tileOf(of, [batch, keyHead, step * keys, 0], [keys, size]);

      stream(ceilDiv(reach, keys), (step) => [slice(k, step), slice(v, step)]).forEach(([ofKeys, values], step) => {
        const scores = dot(queries, ofKeys.transposed()).padded(-Infinity, 1);
        if (causal && (step + 1) * keys > earlierKeys + top + 1) {
          scores.update((score, query, key) => (key <= earlierKeys + query ? score : -Infinity));
        }
        softmax.add(scores, values, step === 0);
      });
      store(out, softmax.finish());
    },
  );
}

function forHeads(name: string, options?: AttentionOptions) {
  const bySize = <T extends number>(stem: string) => ({
    64: makeAttention<T>(`${stem}_64`, 64, options),
    128: makeAttention<T>(`${stem}_128`, 128, options),
  });
  return { f16: bySize<f16>(`${name}_f16`), bf16: bySize<bf16>(`${name}_bf16`) };
}

export const attention = forHeads("attention");
export const causalAttention = forHeads("causal_attention", { causal: true });
