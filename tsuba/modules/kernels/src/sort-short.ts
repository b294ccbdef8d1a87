// A sort of short rows: a block sorts a tile of one or more rows in shared memory, with a bitonic network.

import { bitcast, blockIdxX, kernel, sharedArray, syncthreads, threadIdxX, unroll } from "@tsuba/gpu/lang.js";
import type { const_view, u32, u64, view } from "@tsuba/gpu/types.js";
import { sameShape } from "./runs.js";

const THREADS = 512;
/** The longest row. */
export const SHORT = 2048;

/** A row takes 2 to this power places of a tile. */
const levelsFor = (columns: u32): u32 =>
  unroll(Math.log2(SHORT)).reduce((levels: u32, level) => (columns > 2 ** level ? level + 1 : levels), 0);
const tilesOf = ({ shape }: const_view<unknown, 2>): u32 =>
  ceilDiv(shape[0], Math.max(SHORT >>> levelsFor(shape[1]), 1));

/** Calls `move` for each element of this block's rows, with the column from which it comes. */
function sortTile<T extends number>(
  keys: const_view<T, 2>,
  ordered: (bits: u32) => u32,
  move: (row: u32, column: u32, from: u32) => void,
): void {
  const [[rows, columns], levels] = [keys.shape, levelsFor(keys.shape[1])];
  function forEachPlace(visit: (place: u32, row: u32, column: u32, isThere: boolean) => void): void {
    for (const place of unroll(0, SHORT, THREADS).map((first) => first + threadIdxX())) {
      const [row, column] = [blockIdxX() * (SHORT >>> levels) + (place >>> levels), place & ((1 << levels) - 1)];
      visit(place, row, column, row < rows && column < columns);
    }
  }

  // A key's column decides among equal keys, which makes the sort stable, and puts the padding last.
  const entries = sharedArray<u64>(SHORT);
  forEachPlace((place, row, column, isThere) => {
    const order: u32 = isThere ? ordered(bitcast<u32>(keys.get(row, column))) : 0xffffffff;
    entries[place] = bitcast<u64>([column as u32, order]);
  });
  syncthreads();
  for (let level: u32 = 0; level < levels; level++) {
    for (let step: u32 = 0; step <= level; step++) {
      // Two sorted runs are first compared from opposite ends, so every exchange puts the lesser entry first.
      const distance: u32 = 1 << (level - step);
      for (const pair of unroll(0, SHORT / 2, THREADS).map((first) => first + threadIdxX())) {
        const low = ((2 * pair - (pair & (distance - 1))) as u32) % SHORT;
        const high = (low ^ (step === 0 ? 2 * distance - 1 : distance)) % SHORT;
        const [a, b] = [entries[low], entries[high]];
        if (b < a) [entries[low], entries[high]] = [b, a];
      }
      syncthreads();
    }
  }
  forEachPlace((place, row, column, isThere) => {
    const from = bitcast<[u32, u32]>(entries[place])[0];
    if (isThere && from < columns) move(row, column, from);
  });
}

const isShort = (keys: const_view<unknown, 2>, out: const_view<unknown, 2>) =>
  sameShape(keys, out) && keys.shape[1] <= SHORT;

export function makeShortSort<T extends number>(name: string, ordered: (bits: u32) => u32) {
  return kernel(
    { name, block: THREADS, grid: (keys) => tilesOf(keys), expects: (keys, out) => isShort(keys, out) },
    (keys: const_view<T, 2>, out: view<T, 2>) =>
      sortTile<T>(keys, ordered, (row, column, from) => out.set(row, column, keys.get(row, from))),
  );
}

export function makeShortSortOfPairs<T extends number, V>(name: string, ordered: (bits: u32) => u32) {
  return kernel(
    {
      name,
      block: THREADS,
      grid: (keys) => tilesOf(keys),
      expects: (keys, out, values, moved) => isShort(keys, out) && sameShape(keys, values) && sameShape(keys, moved),
    },
    (keys: const_view<T, 2>, out: view<T, 2>, values: const_view<V, 2>, moved: view<V, 2>) =>
      sortTile<T>(keys, ordered, (row, column, from) => {
        out.set(row, column, keys.get(row, from));
        moved.set(row, column, values.get(row, from));
      }),
  );
}
