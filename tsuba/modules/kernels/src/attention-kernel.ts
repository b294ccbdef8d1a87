// `out = softmax(scale * q * transposed(k)) * v` for each head, on the tensor cores. The scores stay in registers.

import { fast, sizeOf, staticAssert, targetHas, targetSm } from "@tsuba/gpu/lang.js";
import type { const_tensor_map, tensor_map } from "@tsuba/gpu/tensorcore.js";
import type { bool, const_view, f32 } from "@tsuba/gpu/types.js";
import {
  corner, dot, fetch, forRowsWhere, full, max, type SharedTile, store, stream, sum, type Tile, tileKernel, tileOf,
  zeros,
} from "@tsuba/tiles/index.js";
import { hasWholeGroups, sameShape } from "./runs.js";

export interface AttentionOptions {
  /** The queries are the last tokens of the sequence, and each sees the keys up to its own. */
  readonly causal?: boolean;
  /** Heads may also have fewer elements than the size. */
  readonly narrower?: boolean;
  /** The queries in a tile. A block computes one tile at a time. */
  readonly rows?: number;
  /** The keys in a slice. A block goes through a tile's keys one slice at a time. */
  readonly keys?: number;
}

/** The lowest finite f32. A row's peak starts here, so that a score of -Infinity minus the peak is not NaN. */
const LOWEST = -3.4028234663852886e38;
/** After a row's peak has had to be raised, this many slices look for their greatest score first. */
const WARY_SLICES = 8;
/** Rounding an offset up to this size changes a weight by less than 1 part in 65,536. */
const LARGE_OFFSET = 512;

/**
 * Adds up values by the softmax of their scores, a slice of keys at a time.
 *
 * A weight is `2 ** ((score - peak) * toPower)`, and any peak will do that keeps the weights in range. So a row takes
 * the greatest score of its first slice, and looks for a greater one only when a slice comes out too heavy. That slice
 * is then done twice. So a row whose scores are widely spread is wary for a while, and looks before it weighs.
 *
 * The exponent is usually one instruction, `score * toPower - offset`, where the offset is `peak * toPower`. Rounding
 * that offset would ruin the weights of huge scores, so a row with a large peak subtracts the peak before scaling.
 */
function runningSoftmax<T extends number>(sums: Tile<f32>, scale: f32) {
  const column = [sums.shape[0], 1] as const;
  const [peaks, offsets, totals] = [full(column, LOWEST), full(column, Infinity), zeros(column)];
  // For how many more slices each row is wary.
  const wary = full(column, 1.0);
  const toPower = scale * Math.LOG2E;
  // A slice's weights may add up to 2 to this power times the peak's weight. An f16 has that headroom above 1. With bf16
  // all weights are lowered by it, so that huge values do not overflow.
  const [headroom, lowered] = Number.isFinite((2 ** 20) as T) ? [30, 30] : [15, 0];
  const heaviest = 2 ** (headroom - lowered);

  function raisePeaks(greatest: Tile<number>): void {
    const higher = peaks.zip(greatest, (peak, most) => Math.max(peak, most));
    const factors = peaks.zip(higher, (peak, most) => fast.exp2((peak - most) * toPower));
    for (const earlier of [sums, totals]) earlier.set(earlier.mul(factors));
    peaks.set(higher);
    offsets.set(peaks.map((peak) => peak * toPower + lowered));
    wary.update(() => WARY_SLICES);
  }

  return {
    add(scores: Tile<number>, values: SharedTile<T>, isFirst: bool): void {
      forRowsWhere(wary.map((slices) => slices > 0), () => {
        const [greatest, room] = [max(scores, 1), headroom - Math.log2(scores.shape[1])];
        wary.update((slices) => slices - 1);
        forRowsWhere(peaks.zip(greatest, (peak, most) => (most - peak) * toPower > room), () => raisePeaks(greatest));
      });
      const quick = scores.zip(offsets, (score, offset) => fast.exp2(score * toPower - offset));
      const [weights, added] = [quick.to<T>(), sum(quick, 1)];
      // Scores that are widely spread leave a first slice little weight beside its peak's.
      if (isFirst) wary.set(added.map((total): f32 => (total < 1.1 * 2 ** -lowered ? WARY_SLICES : 0)));
      const isOff = added.zip(offsets, (total, offset) => total > heaviest || Math.abs(offset) > LARGE_OFFSET);
      forRowsWhere(isOff, () => {
        raisePeaks(max(scores, 1));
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
  staticAssert([64, 128, 256].includes(size), "it takes heads of 64, 128 or 256");
  const isHopper = targetHas("90a");
  // Elsewhere a warp has 32 queries, and the default slice is as long as a thread's 255 registers allow beside those.
  const { causal = false, narrower = false, rows = size > 128 && !isHopper ? 64 : 128 } = options;
  const { keys = isHopper ? (size > 128 ? 64 : 128) : size > 64 ? 32 : 64 } = options;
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
        (narrower ? q.shape[3] <= size : q.shape[3] === size) && k.shape[3] === q.shape[3] &&
        everyQuerySeesAKey(q, k, causal) &&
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
      const queries = isHopper && size <= 128 ? fetch(q).load() : fetch(q);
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
