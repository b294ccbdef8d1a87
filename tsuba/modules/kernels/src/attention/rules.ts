// What makes one kind of attention differ from another, and what that means for a tile. Both passes use this.

import { clamp, derivative, staticAssert } from "@tsuba/gpu/lang.js";
import type { bool, const_view, f32, i32, u32, u64 } from "@tsuba/gpu/types.js";
import { full, keepLower, keepUpper, type Tile } from "@tsuba/tiles/index.js";
import { philox } from "../random.js";

/** Packed sequences: where each one's queries start, and where its keys do. Both end with the last one's end. */
export interface Offsets {
  readonly queries: const_view<i32, 1>;
  readonly keys: const_view<i32, 1>;
  /** As the rule of that name, for a choice at the launch. */
  readonly causal?: bool;
}

/** `Given` is one more parameter of the kernels, such as a view or a record of views, which each closure gets last. */
export interface Rules<Given> {
  /** The queries are the last tokens of their sequence, and each sees the keys up to its own. */
  readonly causal?: boolean;
  /** Changes a score, which is already scaled. */
  readonly score?: (score: f32, batch: u32, head: u32, query: u32, key: u32, given: Given) => f32;
  /** Whether the query sees the key. */
  readonly mask?: (batch: u32, head: u32, query: u32, key: u32, given: Given) => bool;
  /** A mask of `[batch, heads, queries, keys]`, if there is one. A stride of 0 repeats it. */
  readonly seen?: (given: Given) => const_view<bool, 4> | null;
  /** The same for numbers that are added to the scores, after `score`. */
  readonly bias?: (given: Given) => const_view<f32, 4> | null;
  readonly offsets?: (given: Given) => Offsets;
  /** Drops each weight with this probability, and scales the others up to make good the loss. */
  readonly dropout?: (given: Given) => { readonly probability: f32; readonly seed: u64 };
}

/** A tile has `rows` of the queries or of the keys, and goes through the others in slices of `columns`. */
export interface Tiling {
  readonly side: "queries" | "keys";
  readonly rows: number;
  readonly columns: number;
}

export interface Place extends Tiling {
  readonly batch: number;
  /** That of the queries. */
  readonly head: number;
  readonly top: number;
  readonly queries: number;
  readonly keys: number;
}

/**
 * `[batch, heads, tiles, 1 + slices]`: how many slices a tile sees anything of, and then twice the number of each,
 * plus 1 if a mask or a bias changes it. Rules with neither have no list.
 */
export type Blocks = const_view<u32, 4> | null;

export const hasBlocks = ({ mask, seen, bias }: Rules<any>): boolean => (mask ?? seen ?? bias) !== undefined;

/** The last offset that is at most `token`, or else the first. */
function sequenceOf(offsets: const_view<i32, 1>, token: number): u32 {
  let low: u32 = 0;
  for (let width: u32 = offsets.shape[0]; width > 1; width -= width >> 1) {
    const middle = Math.min(low + (width >> 1), offsets.shape[0] - 1);
    if (offsets.get(middle) <= token) low = middle;
  }
  return low;
}

/** The columns that `causal` and `offsets` leave a row, from `first` up to `end`. Neither falls from row to row. */
function rangeOf<Given>(rules: Rules<Given>, given: Given, { side, queries, keys }: Place, at: number) {
  const { causal = false, offsets } = rules;
  const [rows, columns] = side === "queries" ? [queries, keys] : [keys, queries];
  const row = Math.min(at, rows - 1);
  function within(first: number, end: number, endOfRows: number, isCausal: bool) {
    if (!isCausal) return { first, end };
    const own = row + end - endOfRows;
    return side === "queries" ? { first, end: clamp(own + 1, first, end) } : { first: clamp(own, first, end), end };
  }
  if (offsets === undefined) return within(0, columns, rows, causal);
  const packed = offsets(given);
  const [ofRows, ofColumns] = side === "queries" ? [packed.queries, packed.keys] : [packed.keys, packed.queries];
  const sequence = sequenceOf(ofRows, row);
  const offsetAt = (of: const_view<i32, 1>, index: number) => of.get(Math.min(index, of.shape[0] - 1));
  // A row before the first sequence or after the last has an empty range.
  const next = row < ofRows.get(0) ? 0 : sequence + 1;
  const first = clamp(offsetAt(ofColumns, sequence), 0, columns);
  const end = clamp(offsetAt(ofColumns, next), first, columns);
  return within(first, end, offsetAt(ofRows, next), causal || (packed.causal ?? false));
}

/** The columns that any row of the tile has in its range. */
export function reachOf<Given>(rules: Rules<Given>, given: Given, place: Place) {
  const [upper, lower] = [0, place.rows - 1].map((row) => rangeOf<Given>(rules, given, place, place.top + row));
  return { first: upper.first, end: lower.end, firstOfAll: lower.first, endOfAll: upper.end };
}

/** One call of Philox serves the corners of a square with this side, which one thread holds in either pass. */
const SQUARE = 8;

/** Zeroes the dropped elements of tiles whose corners, in the tensor, are multiples of 16. */
function dropIn(tiles: readonly Tile<f32>[], place: Place, left: number, probability: f32, seed: u64): void {
  const [stream, least] = [(place.batch * 2 ** 32 + place.head) as u64, (probability * 2 ** 32) as u32];
  tiles[0].inThreads(({ values, forEach }) =>
    forEach((index, row, column) => {
      // The next register has the next column. Two further on is the row below, and four on the column beside.
      if (index % 8 >= 2) return;
      const [down, across] = [place.top + row, left + column];
      const [query, key] = place.side === "queries" ? [down, across] : [across, down];
      const words = philox(seed, (query * 2 ** 32 + key) as u64, stream);
      const ordered = place.side === "queries" ? words : [words[0], words[2], words[1], words[3]];
      ordered.forEach((word, corner) => {
        const slot = (index + 2 * corner) % values.length;
        for (const tile of tiles) tile.values[slot] = word < least ? 0 : tile.values[slot];
      });
    }));
}

/** The slices that a tile goes through, and their scores. */
export function sightOf<Given>(rules: Rules<Given>, given: Given, blocks: Blocks, place: Place & { scale: f32 }) {
  const { causal = false, score, mask, seen, bias, offsets, dropout } = rules;
  const { side, rows, columns, batch, head, top, scale } = place;
  const [reach, width] = [reachOf<Given>(rules, given, place), side === "queries" ? place.keys : place.queries];
  const unit = offsets === undefined ? columns : 2 * SQUARE;
  const start = offsets === undefined && !(causal && side === "keys") ? 0 : Math.floor(reach.first / unit) * unit;

  const listed = (index: number) =>
    blocks!.get(batch, head, Math.floor(top / rows), Math.min(index, blocks!.shape[3] - 1));
  // The bound holds anyway. Saying so keeps the coordinates in 32 bits.
  const sliceAt = (step: number) => Math.min(listed(step + 1) >> 1, Math.floor(width / columns));
  const startOf = (step: number) => (hasBlocks(rules) ? sliceAt(step) * columns : start + step * columns);
  const ordered = (row: u32, column: u32): [u32, u32] => (side === "queries" ? [row, column] : [column, row]);
  const changed = (scaled: f32, row: u32, column: u32): f32 =>
    score === undefined ? scaled : score(scaled, batch, head, ...ordered(row, column), given);
  const isScaled = score !== undefined || bias !== undefined;
  const bounds = offsets && [0, 1].map((side) =>
    full<u32>([rows, 1], 0).map((_, row, _column) => {
      const { first, end } = rangeOf<Given>(rules, given, place, top + row);
      return (side === 0 ? first : end) as u32;
    }));

  function applyMasks(scores: Tile<f32>): void {
    const [flags, terms] = [seen?.(given), bias?.(given)];
    const hideUnless = (sees: (query: u32, key: u32) => bool) =>
      scores.update((value, row, column) => (sees(...ordered(row, column)) ? value : -Infinity));
    if (terms) {
      const plane = terms.row(batch).row(head);
      scores.update((value, row, column) => value + plane.get(...ordered(row, column)));
    }
    if (flags) {
      const plane = flags.row(batch).row(head);
      hideUnless((query, key) => plane.get(query, key));
    }
    if (mask !== undefined) hideUnless((query, key) => mask(batch, head, query, key, given));
  }

  function hideOutsideRanges(scores: Tile<f32>, left: number): void {
    const earlierKeys = place.keys - place.queries;
    if (bounds !== undefined) {
      if (left >= reach.firstOfAll && left + columns <= reach.endOfAll) return;
      scores.set(scores.zip(bounds[0], (value, first, _row, column) => (column >= first ? value : -Infinity)));
      scores.set(scores.zip(bounds[1], (value, end, _row, column) => (column < end ? value : -Infinity)));
    } else if (side === "queries") keepLower(scores, earlierKeys, -Infinity);
    else keepUpper(scores, -earlierKeys, -Infinity);
  }

  return {
    steps: hasBlocks(rules)
      ? Math.min(listed(0), ceilDiv(width, columns))
      : ceilDiv(Math.max(reach.end - start, 0), columns),
    startOf,
    /** What `scores` gives, times this, is the final score. */
    factor: isScaled ? (1 as f32) : scale,
    /** For the weights that are not dropped. */
    keptScale: dropout === undefined ? 1 : keptScaleOf(dropout(given).probability),

    /** From a slice's products. What is hidden, or lies past the last column, is -Infinity. */
    scores(products: Tile<number>, step: number): Tile<f32> {
      const scaled = () => products.map((product, row, column) => changed(product * scale, row, column));
      const values = (isScaled ? scaled() : products) as Tile<f32>;
      if (hasBlocks(rules) && (listed(step + 1) & 1) === 1) applyMasks(values);
      const scores = values.padded(-Infinity, 1);
      if (causal || offsets !== undefined) hideOutsideRanges(scores, startOf(step));
      return scores;
    },

    /** The derivative of each final score by the scaled product. */
    slopes: (products: Tile<number>) =>
      products.map((product, row, column) => derivative(changed)(product * scale, row, column)),

    /** Zeroes the dropped elements of each of a slice's tiles. */
    drop(tiles: readonly Tile<f32>[], step: number): void {
      if (dropout === undefined) return;
      staticAssert(rows % (2 * SQUARE) === 0 && columns % (2 * SQUARE) === 0, "dropout needs tiles of multiples of 16");
      const { probability, seed } = dropout(given);
      dropIn(tiles, place, startOf(step), probability, seed);
    },
  };
}

const keptScaleOf = (probability: f32): f32 => (probability < 1 ? 1 / (1 - probability) : 0);
