// What the forms of attention share: the order of the work, and the softmax that runs along the keys.

import { clamp, fast, localArray, unroll, warpAny } from "@tsuba/gpu/lang.js";
import { type const_tensor_map, pack, type Packed, type tensor_map } from "@tsuba/gpu/tensorcore.js";
import type { bool, const_view, f32, u32 } from "@tsuba/gpu/types.js";
import { greater, plus, warpReduce } from "./collectives.js";
import { columnOfSum, rowOfSum } from "./fragments.js";

export interface AttentionOptions {
  /** The queries are the last tokens of the sequence, and each sees the keys up to its own. */
  readonly causal?: boolean;
  /** The queries in a tile. A block computes one tile at a time. */
  readonly rows?: number;
  /** The keys in a slice. A block goes through a tile's keys one slice at a time. */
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

/** An implementation of attention for one generation of GPU. */
export interface Form<T> {
  readonly block: number;
  readonly grid: (q: const_view<T, 4>) => u32;
  readonly run: (operands: Operands<T>) => void;
}

/** The work of one tile. It has the queries of one head from `top` on, and they see the first `slices` of `keyHead`. */
export interface Task {
  batch: u32;
  head: u32;
  keyHead: u32;
  top: u32;
  slices: u32;
}

export const countTasks = ({ shape }: const_view<unknown, 4>, rows: number): u32 =>
  shape[0] * shape[1] * ceilDiv(shape[2], rows);

/** Whether each key head serves the same number of query heads. The heads are the second dimension of both. */
export function hasWholeGroups(q: const_view<unknown, number>, k: const_view<unknown, 4>): bool {
  return k.shape[1] === 0 ? q.shape[1] === 0 : q.shape[1] % k.shape[1] === 0;
}

/** How many keys a query sees. */
function reachOf<T>({ q, k }: Operands<T>, query: u32, causal: bool): u32 {
  return causal ? k.shape[2] - q.shape[2] + Math.min(query + 1, q.shape[2]) : k.shape[2];
}

/** About how many tiles a band has. More tiles even the work out better, but the band's keys must stay in L2. */
const BAND = 512;

/**
 * The tile with this index. Without a mask, the tiles come in the order in which they lie.
 *
 * With a causal mask, later tiles see more keys and take longer. So heads are grouped in bands, and a band's tiles are
 * sorted by their work. The last band starts with its heaviest tiles, so that all blocks end at about the same time.
 * Bands alternate in direction, so that neighbouring tiles always have similar work.
 */
export function taskOf<T>(index: u32, operands: Operands<T>, { causal, rows, keys }: Required<AttentionOptions>): Task {
  const [batches, heads, queries] = operands.q.shape;
  const tiles = ceilDiv(queries, rows);
  // `flatHead` counts the heads of the whole batch.
  let [flatHead, tile] = [Math.floor(index / tiles), index % tiles];
  if (causal) {
    const bandHeads = ceilDiv(BAND, tiles);
    const [band, place] = [Math.floor(index / (bandHeads * tiles)), index % (bandHeads * tiles)];
    const headsLeft = batches * heads - band * bandHeads;
    const width = clamp(headsLeft, 1, bandHeads);
    const level = Math.floor(place / width);
    flatHead = band * bandHeads + (place % width);
    tile = ceilDiv(headsLeft, bandHeads) % 2 === 1 ? tiles - 1 - level : level;
  }
  const [batch, head, top] = [Math.floor(flatHead / heads), flatHead % heads, tile * rows];
  const keyHead = Math.floor(head / Math.floor(heads / operands.k.shape[1]));
  return { batch, head, keyHead, top, slices: ceilDiv(reachOf(operands, top + rows - 1, causal), keys) };
}

// A lane's sums lie in two rows of a product, called its sides. Four neighbouring lanes, a quad, share those rows.
const [ROWS, QUAD] = [[0, 1], 4];
const sideOf = (i: number) => (i >> 1) & 1;
const inRow = (sums: f32[], side: number) => unroll(2 * side, sums.length, 4).flatMap((i) => sums.slice(i, i + 2));

/** Sets a score to -Infinity where its query does not see its key. The warp has the 16 queries from `top` on. */
export function mask<T>(scores: f32[], operands: Operands<T>, top: u32, firstKey: u32, causal: bool): void {
  if (firstKey + 2 * scores.length <= reachOf(operands, top, causal)) return;
  const ownKey: u32 = firstKey + columnOfSum(0);
  const reaches = ROWS.map((side) => reachOf(operands, top + rowOfSum(2 * side), causal));
  const seen = reaches.map((reach): u32 => reach - Math.min(ownKey, reach));
  for (let i = 0; i < scores.length; i++) scores[i] = 8 * (i >> 2) + (i & 1) < seen[sideOf(i)] ? scores[i] : -Infinity;
}

/** The lowest finite f32. A row's peak starts here, so that a score of -Infinity minus the peak is not NaN. */
const LOWEST = -3.4028234663852886e38;
/** A lane's weights for one row of a slice may add up to 2 to this power times the peak's weight. */
const HEADROOM = 15;
/** Rounding an offset up to this size changes a weight by less than 1 part in 65,536. */
const LARGE_OFFSET = 512;

/**
 * The softmax of a warp's 16 queries, a slice of keys at a time. The caller adds `weights` times the values to `sums`.
 *
 * A weight is `2 ** ((score - peak) * toPower)`, and any peak will do that keeps the weights in range. So a row takes
 * the greatest score of its first slice, and looks for a greater one only when a slice comes out too heavy.
 *
 * The exponent is usually one instruction, `score * toPower - offset`, where the offset is `peak * toPower`. Rounding
 * that offset would ruin the weights of huge scores. So once a peak is large, each slice looks for the greatest score
 * and subtracts it before scaling.
 */
export function runningSoftmax<T extends number>(scale: f32, keys: number, size: number) {
  const [weights, sums] = [localArray<Packed<T>>(keys / 4), localArray<f32>(size / 2)];
  const [peaks, offsets, totals] = [localArray<f32>(2).fill(LOWEST), localArray<f32>(2), localArray<f32>(2)];
  const toPower = scale * Math.LOG2E;
  // An f16 has that headroom above 1. With bf16 all weights are lowered by it, so that huge values do not overflow.
  const lowered = Number.isFinite((2 ** 20) as T) ? HEADROOM : 0;
  const heaviest = 2 ** (HEADROOM - lowered);
  let hasLargePeak = false;

  /** Raises the peaks to these scores, and shrinks what was summed before to match. */
  function raisePeaks(scores: f32[], isFirst: bool): void {
    const raised = ROWS.map((side) => warpReduce(inRow(scores, side).reduce(greater, peaks[side]), greater, QUAD));
    const factors = ROWS.map((side) => fast.exp2((peaks[side] - raised[side]) * toPower));
    for (const side of ROWS) {
      [peaks[side], offsets[side]] = [raised[side], raised[side] * toPower + lowered];
      totals[side] *= factors[side];
    }
    hasLargePeak = warpAny(Math.abs(offsets[0]) > LARGE_OFFSET || Math.abs(offsets[1]) > LARGE_OFFSET);
    if (!isFirst) for (let i = 0; i < sums.length; i++) sums[i] *= factors[sideOf(i)];
    if (!hasLargePeak) return;
    for (let i = 0; i < scores.length; i++) scores[i] -= peaks[sideOf(i)];
    offsets.fill(lowered);
  }

  return {
    weights,
    sums,

    /**
     * Turns a slice's scores into `weights`, which are laid out as the left operand of the product with the values.
     * The previous slice's product must have ended. It may overwrite `scores`.
     */
    weigh(scores: f32[], isFirst: bool): void {
      for (let raises = isFirst || hasLargePeak; ; raises = true) {
        if (raises) raisePeaks(scores, isFirst);
        const added = localArray<f32>(2);
        for (let pair = 0; pair < weights.length; pair++) {
          const [left, right] = [0, 1].map((i) => fast.exp2(scores[2 * pair + i] * toPower - offsets[pair & 1]));
          weights[pair] = pack<T>(left, right);
          added[pair & 1] += left + right;
        }
        if (!raises && warpAny(added[0] > heaviest || added[1] > heaviest)) continue;
        for (const side of ROWS) totals[side] += added[side];
        return;
      }
    },

    /** Gives the results in pairs, and resets for the next queries. A row of scores of -Infinity gives zeros. */
    finish(): Packed<T>[] {
      const rowTotals = totals.map((total) => warpReduce(total, plus, QUAD));
      const factors = rowTotals.map((total): f32 => (total === 0 ? 0 : fast.rcp(total)));
      const results = localArray<Packed<T>>(size / 4);
      for (let pair = 0; pair < results.length; pair++) {
        results[pair] = pack<T>(sums[2 * pair] * factors[pair & 1], sums[2 * pair + 1] * factors[pair & 1]);
      }
      sums.fill(0);
      totals.fill(0);
      peaks.fill(LOWEST);
      return results;
    },
  };
}
