// The softmax of attention's forward pass, which sees a row's scores one slice at a time.

import { fast } from "@tsuba/gpu/lang.js";
import type { bool, f32 } from "@tsuba/gpu/types.js";
import { forRowsWhere, full, max, type SharedTile, sum, type Tile, zeros } from "@tsuba/tiles/index.js";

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
export function runningSoftmax<T extends number>(sums: Tile<f32>, scale: f32) {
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
    add(scores: Tile<number>, values: SharedTile<T>, isFirst: bool, drop?: (weights: Tile<f32>) => void): void {
      forRowsWhere(wary.map((slices) => slices > 0), () => {
        const [greatest, room] = [max(scores, 1), headroom - Math.log2(scores.shape[1])];
        wary.update((slices) => slices - 1);
        forRowsWhere(peaks.zip(greatest, (peak, most) => (most - peak) * toPower > room), () => raisePeaks(greatest));
      });
      const quick = scores.zip(offsets, (score, offset) => fast.exp2(score * toPower - offset));
      const [weights, added] = [drop ? quick : quick.to<T>(), sum(quick, 1)];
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
      drop?.(quick);
      sums.addDot(drop ? quick.to<T>() : (weights as Tile<T>), values);
    },

    /** A row of scores of -Infinity gives zeros. */
    finish: (factor: number) => sums.mul(totals.map((total): f32 => (total === 0 ? 0 : fast.rcp(total) * factor))),

    logSumExp: () =>
      totals.zip(peaks, (total, peak) => (total === 0 ? -Infinity : peak * scale + Math.log(total * 2 ** lowered))),
  };
}
