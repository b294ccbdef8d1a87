// What the two forms of attention share: the order of the work, and the softmax that runs along the keys.

import { fast, localArray, unroll, warpAny } from "@tsuba/gpu/lang.js";
import { type const_tensor_map, pack, type Packed, type tensor_map } from "@tsuba/gpu/tensorcore.js";
import type { bool, const_view, f32, i32, u32 } from "@tsuba/gpu/types.js";
import { greater, plus, warpReduce } from "./collectives.js";
import { columnOfSum, rowOfSum } from "./fragments.js";

export interface AttentionOptions {
  /** The queries are the last tokens of the sequence, and each sees the keys up to its own. */
  readonly causal?: boolean;
  /** How many queries make a tile, which a block computes at a time. */
  readonly rows?: number;
  /** How many keys make a slice, which one step takes. */
  readonly keys?: number;
}

/** A launch's arguments. Each tensor is `[batch, heads, tokens, size]`. */
export interface Operands<T> {
  readonly q: const_tensor_map<T, 4>;
  readonly k: const_tensor_map<T, 4>;
  readonly v: const_tensor_map<T, 4>;
  readonly out: tensor_map<T, 4>;
  readonly scale: f32;
}

/** One way to attend, for one generation of GPU. */
export interface Form<T> {
  readonly block: number;
  readonly grid: (q: const_view<T, 4>) => u32;
  readonly run: (operands: Operands<T>) => void;
}

/** A tile: the queries of one head from `top` on, which see this many `slices` of their key head. */
export interface Task {
  batch: u32;
  head: u32;
  keyHead: u32;
  top: u32;
  slices: u32;
}

export const countTasks = ({ shape }: const_view<unknown, 4>, rows: number): u32 =>
  shape[0] * shape[1] * ceilDiv(shape[2], rows);

/** How many keys a query sees. */
function reachOf<T>({ q, k }: Operands<T>, query: u32, causal: bool): u32 {
  return causal ? Math.min(k.shape[2] - q.shape[2] + query + 1, k.shape[2]) : k.shape[2];
}

/** About how many tiles a band of causal heads has: enough to even the work out, and few enough to stay in L2. */
const BAND = 512;

/**
 * Causal tiles differ in their work, so those of a band of heads are sorted by it. The last band has its heavy tiles
 * first, and all blocks end together. Bands alternate in direction, so that neighbouring tiles are always alike.
 */
export function taskOf<T>(index: u32, operands: Operands<T>, { causal, rows, keys }: Required<AttentionOptions>): Task {
  const [batches, heads, queries] = operands.q.shape;
  const down = ceilDiv(queries, rows);
  let [ofAll, tile] = [Math.floor(index / down), index % down];
  if (causal) {
    const inBand = ceilDiv(BAND, down);
    const [band, place] = [Math.floor(index / (inBand * down)), index % (inBand * down)];
    const left = batches * heads - band * inBand;
    const width = Math.min(inBand, left);
    const level = Math.floor(place / width);
    ofAll = band * inBand + (place % width);
    tile = ceilDiv(left, inBand) % 2 === 1 ? down - 1 - level : level;
  }
  const [batch, head, top] = [Math.floor(ofAll / heads), ofAll % heads, tile * rows];
  const keyHead = Math.floor(head / Math.floor(heads / operands.k.shape[1]));
  return { batch, head, keyHead, top, slices: ceilDiv(reachOf(operands, top + rows - 1, causal), keys) };
}

/** A lane's sums lie in two rows, which it shares with the other lanes of its quad. */
const [ROWS, QUAD] = [[0, 1], 4];
const sideOf = (i: number) => (i >> 1) & 1;
const inRow = (sums: f32[], side: number) => unroll(2 * side, sums.length, 4).flatMap((i) => sums.slice(i, i + 2));

/** Hides from a warp's 16 queries, from `top` on, the keys that they do not see. Most slices have none of those. */
export function mask<T>(scores: f32[], operands: Operands<T>, top: u32, firstKey: u32, causal: bool): void {
  if (firstKey + 2 * scores.length <= reachOf(operands, top, causal)) return;
  const ownKey = (firstKey + columnOfSum(0)) as i32;
  const seen = ROWS.map((side) => (reachOf(operands, top + rowOfSum(2 * side), causal) as i32) - ownKey);
  for (let i = 0; i < scores.length; i++) scores[i] = 8 * (i >> 2) + (i & 1) < seen[sideOf(i)] ? scores[i] : -Infinity;
}

/** Below any score, but finite, so that the difference of two is never NaN. */
const LOWEST = -3e38;
/** What a lane's weights in one row of a slice may add up to. Each then fits an f16. */
const HEAVIEST = 2 ** 15;

/**
 * The softmax of a warp's 16 queries, a slice of keys at a time. The caller adds `weights` times the values to `sums`.
 *
 * A weight is `2 ** (score - base)`, and any base will do that keeps the weights in range. So a row takes the greatest
 * score of its first slice, and looks for a greater one only where a slice has come out too heavy.
 */
export function runningSoftmax<T extends number>(scale: f32, keys: number, size: number) {
  const [weights, sums] = [localArray<Packed<T>>(keys / 4), localArray<f32>(size / 2)];
  const [bases, totals] = [localArray<f32>(2).fill(LOWEST), localArray<f32>(2)];
  const toPower = scale * Math.LOG2E;

  /** What was summed before shrinks to match. */
  function raiseBases(scores: f32[]): void {
    const peaks = ROWS.map((side) => inRow(scores, side).reduce(greater) * toPower);
    const raised = ROWS.map((side) => Math.max(bases[side], warpReduce(peaks[side], greater, QUAD)));
    const factors = ROWS.map((side) => fast.exp2(bases[side] - raised[side]));
    for (const side of ROWS) [bases[side], totals[side]] = [raised[side], totals[side] * factors[side]];
    for (let i = 0; i < sums.length; i++) sums[i] *= factors[sideOf(i)];
  }

  return {
    weights,
    sums,

    /** The product of the last weights must have ended. Pairs of weights, in order, are the A of the next. */
    weigh(scores: f32[], isFirst: bool): void {
      for (let raises = isFirst; ; raises = true) {
        if (raises) raiseBases(scores);
        const added = localArray<f32>(2);
        for (let pair = 0; pair < weights.length; pair++) {
          const [left, right] = [0, 1].map((i) => fast.exp2(scores[2 * pair + i] * toPower - bases[pair & 1]));
          weights[pair] = pack<T>(left, right);
          added[pair & 1] += left + right;
        }
        if (!raises && warpAny(added[0] > HEAVIEST || added[1] > HEAVIEST)) continue;
        for (const side of ROWS) totals[side] += added[side];
        return;
      }
    },

    /** Gives the results, in pairs, and starts afresh. */
    finish(): Packed<T>[] {
      const factors = ROWS.map((side) => fast.rcp(warpReduce(totals[side], plus, QUAD)));
      const results = localArray<Packed<T>>(size / 4);
      for (let pair = 0; pair < results.length; pair++) {
        results[pair] = pack<T>(sums[2 * pair] * factors[pair & 1], sums[2 * pair + 1] * factors[pair & 1]);
      }
      sums.fill(0);
      totals.fill(0);
      bases.fill(LOWEST);
      return results;
    },
  };
}
