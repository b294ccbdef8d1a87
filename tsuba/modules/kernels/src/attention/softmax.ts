// The softmax of attention's forward pass, which sees a row's scores one slice at a time.

import { fast, shflXor, unroll } from "@tsuba/gpu/lang.js";
import { pack, packedMul } from "@tsuba/gpu/tensorcore.js";
import type { bf16, bool, f32 } from "@tsuba/gpu/types.js";
import { forRowsWhere, full, type SharedTile, type Tile, zeros } from "@tsuba/tiles/index.js";
import { greater, plus } from "../collectives.js";

/** The lowest finite f32. A row's peak starts here, so that a score of -Infinity minus the peak is not NaN. */
const LOWEST = -3.4028234663852886e38;
/** After a row's peak has had to be raised, this many slices look for their greatest score first. */
const WARY_SLICES = 8;
/** Rounding an offset up to this size changes a weight by less than 1 part in 65,536. */
const LARGE_OFFSET = 512;
/** Weights that add up to no more than this can be scaled down by one factor of bf16. */
const HEAVIEST_SCALABLE = 2 ** 90;

type Operator = (a: f32, b: f32) => f32;

/** Four lanes share a row of a product. This column has each lane's own part of the result, which takes no shuffle. */
function byLanes(tile: Tile<number>, operator: Operator): Tile<f32> {
  const [parts, pieces] = [zeros([tile.shape[0], 1]), tile.shape[1] / 8];
  tile.inThreads(({ values }) => {
    for (const row of unroll(parts.values.length)) {
      const first = (row >> 1) * 4 * pieces + (row & 1) * 2;
      const [even, odd] = [first, first + 1].map((start) =>
        unroll(1, pieces).reduce((part: f32, piece) => operator(part, values[start + 4 * piece]), values[start]));
      parts.values[row] = operator(even, odd);
    }
  });
  return parts;
}

/** The lanes' parts combined. */
function joined(parts: Tile<f32>, operator: Operator): Tile<f32> {
  const whole = parts.to<f32>();
  whole.inThreads(({ values }) => {
    for (const row of unroll(values.length)) {
      for (const distance of [1, 2]) values[row] = operator(values[row], shflXor(values[row], distance));
    }
  });
  return whole;
}

/** Multiplies each row by a power of two. Weights that are ready for the tensor cores go two at a time. */
function scaleWeights({ packed, shape }: Tile<number>, factors: Tile<f32>): void {
  factors.inThreads(({ values }) => {
    for (const pair of unroll(packed!.length)) {
      const factor = values[Math.floor(pair / (shape[1] / 4)) * 2 + (pair & 1)];
      packed![pair] = packedMul<bf16>(packed![pair], pack<bf16>(factor, factor));
    }
  });
}

/**
 * Adds up values by the softmax of their scores, a slice of keys at a time.
 *
 * A weight is `2 ** ((score - peak) * toPower)`, and any peak will do that keeps the weights in range. So a row takes
 * the greatest score of its first slice, and changes that only when a slice comes out too heavy. Weights of bf16 have
 * such a range that they can then be scaled down. Those of f16 have overflowed, and the slice is done again. So in f16,
 * a row whose scores are widely spread is wary for a while, and looks for its greatest score before it weighs.
 *
 * The exponent is usually one instruction, `score * toPower - offset`, where the offset is `peak * toPower`. Rounding
 * that offset would ruin the weights of huge scores, so a row with a large peak subtracts the peak before scaling.
 */
export function runningSoftmax<T extends number>(sums: Tile<f32>, scale: f32) {
  const column = [sums.shape[0], 1] as const;
  const [peaks, offsets] = [full(column, LOWEST), full(column, Infinity)];
  // Both are by lanes. The second says for how many more slices a row is wary.
  const [totals, wary] = [zeros(column), zeros(column)];
  const toPower = scale * Math.LOG2E;
  const hasRange = Number.isFinite((2 ** 20) as T);
  // A slice's weights may add up to 2 to this power times the peak's weight. An f16 has that headroom above 1. With
  // bf16 all weights are lowered by it, so that huge values do not overflow.
  const [headroom, lowered] = hasRange ? [30, 30] : [15, 0];
  const heaviestOfLane = 2 ** (headroom - lowered) / 4;

  const raisedBy = (tops: Tile<f32>) => peaks.zip(joined(tops, greater), (peak, most): f32 => Math.max(peak, most));

  function setPeaks(higher: Tile<f32>): void {
    peaks.set(higher);
    offsets.set(peaks.map((peak) => peak * toPower + lowered));
  }

  function raisePeaks(tops: Tile<f32>): void {
    const higher = raisedBy(tops);
    const factors = peaks.zip(higher, (peak, most) => fast.exp2((peak - most) * toPower));
    for (const earlier of [sums, totals]) earlier.set(earlier.mul(factors));
    setPeaks(higher);
    if (!hasRange) wary.update(() => WARY_SLICES);
  }

  function lookAhead(scores: Tile<number>, isFirst: bool): void {
    const room = headroom - Math.log2(scores.shape[1]);
    if (isFirst) {
      const tops = byLanes(scores, greater);
      setPeaks(raisedBy(tops));
      // Scores that are widely spread leave some lane's greatest far below the row's.
      const slicesFor = (peak: f32, top: f32): f32 => ((peak - top) * toPower > 1.5 * room ? WARY_SLICES : 0);
      if (!hasRange) wary.set(peaks.zip(tops, slicesFor));
    } else if (!hasRange) {
      forRowsWhere(wary.map((slices) => slices > 0), () => {
        const tops = byLanes(scores, greater);
        wary.update((slices) => slices - 1);
        forRowsWhere(peaks.zip(tops, (peak, top) => (top - peak) * toPower > room), () => raisePeaks(tops));
      });
    }
  }

  /** Gives the factors. A slice that was weighed from its greatest score is too light to be changed. */
  function scaleDown(added: Tile<f32>): Tile<f32> {
    const steps = joined(added, greater).map((total): f32 =>
      total > 2 ** (7 - lowered) ? Math.floor(fast.log2(total)) + lowered : 0);
    const factors = steps.map((step): f32 => fast.exp2(-step));
    for (const earlier of [sums, totals, added]) earlier.set(earlier.mul(factors));
    offsets.set(offsets.add(steps));
    peaks.set(peaks.zip(steps, (peak, step) => (step > 0 ? Math.min(peak + step * fast.rcp(toPower), -LOWEST) : peak)));
    return factors;
  }

  return {
    /** `drop` may zero some weights, once they are counted. */
    add(scores: Tile<number>, values: SharedTile<T>, isFirst: bool, drop?: (weights: Tile<f32>) => void): void {
      lookAhead(scores, isFirst);
      const quick = scores.zip(offsets, (score, offset) => fast.exp2(score * toPower - offset));
      const [weights, added] = [drop ? quick : quick.to<T>(), byLanes(quick, plus)];
      const isOff = (most: number) =>
        added.zip(offsets, (total, offset) => total > most || Math.abs(offset) > LARGE_OFFSET);

      function weighAgain(): void {
        raisePeaks(byLanes(scores, greater));
        const exact = scores.zip(peaks, (score, peak) => fast.exp2((score - peak) * toPower - lowered));
        weights.set(exact);
        added.set(byLanes(exact, plus));
      }

      forRowsWhere(isOff(heaviestOfLane), () => {
        if (!hasRange) return weighAgain();
        forRowsWhere(isOff(HEAVIEST_SCALABLE), weighAgain);
        const factors = scaleDown(added);
        if (weights.packed === undefined) weights.set(weights.mul(factors));
        else scaleWeights(weights, factors);
      });
      totals.set(totals.add(added));
      drop?.(quick);
      sums.addDot(drop ? quick.to<T>() : (weights as Tile<T>), values);
    },

    /** A row of scores of -Infinity gives zeros. */
    finish(factor: number) {
      const whole = joined(totals, plus);
      return {
        out: sums.mul(whole.map((total): f32 => (total === 0 ? 0 : fast.rcp(total) * factor))),
        logSumExp: () =>
          whole.zip(peaks, (total, peak) => (total === 0 ? -Infinity : peak * scale + Math.log(total * 2 ** lowered))),
      };
    },
  };
}
