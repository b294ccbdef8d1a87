// A radix sort of 32-bit keys, a byte at a time from the lowest, in the manner of Onesweep (Adinets and Merrill, 2022).
//
// One launch counts the digits of all four places. Each pass then reads and writes every key once: a block ranks the
// keys of its tile, learns from the tiles before it where each digit's keys go, and writes them there in runs.

import {
  addr, assert, atomicAdd, atomicLoad, atomicStore, ballot, bitcast, kernel, laneId, multiprocessorCount, popcount,
  sharedArray, sizeOf, staticAssert, syncthreads, syncwarp, threadIdxX, unroll, warpId,
} from "@tsuba/gpu/lang.js";
import type { const_view, shared_ptr, u32, view } from "@tsuba/gpu/types.js";
import { blockScan, plus, WARP } from "./collectives.js";
import { sharedCounters } from "./histogram.js";
import { forEachInRow, gridForRows, withRowOfGrid } from "./rows/grid.js";
import { forEachInGrid, sameShape, type TileOptions, tilingOf } from "./runs.js";

const [BITS, DIGITS, PASSES] = [8, 256, 4];

// The scratch holds each pass's counts, each pass's next tile, and then a state for each pass, tile and digit.
const [TICKETS, STATES] = [PASSES * DIGITS, (PASSES + 1) * DIGITS];

// A state is zero until its tile publishes it. It then holds OWN plus the tile's count of that digit, and later RUNNING
// plus the index in the output that follows the tile's last key with that digit.
const [OWN, RUNNING] = [2 ** 30, 2 ** 31];
const RELAXED = { order: "relaxed" } as const;
/** How many earlier tiles' states a thread asks for at once. */
const WINDOW = 4;

/** How to order a type's keys, given as bits. Keys that it makes equal stay in their order. */
export interface KeyOrder {
  /** Maps a key to an unsigned integer that compares as the key does. */
  readonly ordered: (bits: u32) => u32;
  /** A key that `ordered` maps to 0xffffffff. It pads the last tile. */
  readonly last: number;
}

/** The lanes of this warp that have the same digit as this one. */
function lanesWith(bits: u32, place: u32): u32 {
  let lanes: u32 = 0xffffffff;
  for (const bit of unroll(BITS)) {
    const isSet = (bits & ((1 << bit) << (place * BITS))) !== 0;
    const set = ballot(isSet);
    lanes &= isSet ? set : ~set;
  }
  return lanes;
}

/** How many of the warp's earlier keys have this digit. `lanes` have it now, and the last of them updates the count. */
function rankInWarp(digit: u32, lanes: u32, counts: shared_ptr<u32>): u32 {
  const rank = counts[digit] + popcount(lanes & ((1 << laneId()) - 1));
  syncwarp();
  if (lanes >>> laneId() === 1) counts[digit] = rank + 1;
  syncwarp();
  return rank;
}

/** Where in the output this tile's keys of one digit start. `states` starts at the first tile's state for it. */
function lookBack(states: view<u32, 1>, tile: u32): u32 {
  let start: u32 = 0;
  for (let end = tile; end > 0; end -= WINDOW) {
    const places = unroll(WINDOW).map((back) => states.addr(Math.max(end - 1 - back, 0) * DIGITS));
    const seen = places.map((at) => atomicLoad(at, RELAXED));
    for (const i of unroll(WINDOW)) {
      let state = seen[i];
      while (state === 0) state = atomicLoad(places[i], RELAXED);
      start += state % OWN;
      if (state >= RUNNING) return start;
    }
  }
  return start;
}

const digitAt = (order: u32, place: u32): u32 => (order >>> (place * BITS)) % DIGITS;

const THREADS = 256;
/** The elements of scratch that a row needs. */
export const notesFor = (length: u32, items: number, threads = THREADS): u32 =>
  STATES + PASSES * DIGITS * ceilDiv(length, threads * items);

/** Moves values with their keys, through a place `at` in the sorted tile. */
interface Carrier {
  take(at: u32, from: u32): void;
  put(at: u32, to: u32): void;
}

/** One block's work in the pass for one place. */
function sweepTile<T extends number>(
  { ordered, last }: KeyOrder,
  { threads, items }: { threads: number; items: number },
  [keys, out]: [const_view<T, 1>, view<T, 1>],
  scratch: view<u32, 1>,
  place: u32,
  carrier?: Carrier,
): void {
  staticAssert(sizeOf<T>() === 4, "keys have 32 bits");
  const [size, warps] = [threads * items, threads / WARP];
  const digitOf = (bits: u32, place: u32): u32 => digitAt(ordered(bits), place);
  const [source, target, notes] = [keys.withUnitStride(), out.withUnitStride(), scratch.withUnitStride()];
  const [thread, length] = [threadIdxX(), keys.shape[0]];
  const counts = sharedArray<u32>(warps * DIGITS);
  const ownCounts = addr(counts, warpId() * DIGITS);
  const ticket = sharedArray<u32>(1);
  if (thread === 0) ticket[0] = atomicAdd(notes.addr(TICKETS + place), 1);
  for (const first of unroll(0, warps * DIGITS, threads)) counts[first + thread] = 0;
  syncthreads();
  const tile = ticket[0];
  assert(tile < ceilDiv(length, size), "the scratch is zeroed before each sort");
  if (tile >= ceilDiv(length, size)) return;

  // Each warp takes a stretch of the tile, 32 keys at a time. The padding sorts last, and is never written.
  const from = source.slice(tile * size);
  const [left, own] = [from.shape[0], warpId() * WARP * items + laneId()];
  const steps = unroll(0, items * WARP, WARP);
  const bitsAt = (step: number) => bitcast<u32>(from.get(own + step));
  const held = left >= size ? steps.map(bitsAt) : steps.map((at): u32 => (own + at < left ? bitsAt(at) : last));
  const ranks = held.map((bits) => rankInWarp(digitOf(bits, place), lanesWith(ordered(bits), place), ownCounts));
  syncthreads();

  // From here each of the first threads looks after one digit.
  const hasDigit = thread < DIGITS;
  const states = notes.slice(STATES + place * DIGITS * ceilDiv(length, size) + (thread % DIGITS));
  const warpCounts = unroll(warps).map((warp): u32 => (hasDigit ? counts[warp * DIGITS + thread] : 0));
  const total = warpCounts.reduce(plus);
  if (hasDigit && tile > 0) atomicStore(states.addr(tile * DIGITS), OWN + total, RELAXED);
  const inTile = blockScan(total, plus, 0, threads).before;
  let next = inTile;
  for (const warp of unroll(warps)) {
    if (hasDigit) counts[warp * DIGITS + thread] = next;
    next += warpCounts[warp];
  }
  syncthreads();

  const sorted = sharedArray<u32>(size);
  // Neither this remainder nor the test in `write` changes anything. They spare each key two guards, which cost 7%.
  held.forEach((bits, i) => {
    const at = (ownCounts[digitOf(bits, place)] + ranks[i]) % size;
    sorted[at] = bits;
    carrier?.take(at, tile * size + own + steps[i]);
  });

  let start: u32 = 0;
  if (tile === 0) start = blockScan(hasDigit ? notes.get(place * DIGITS + thread) : 0, plus, 0, threads).before;
  const shifts = sharedArray<u32>(DIGITS);
  if (hasDigit) {
    if (tile > 0) start = lookBack(states, tile);
    atomicStore(states.addr(tile * DIGITS), RUNNING + start + total, RELAXED);
    shifts[thread] = start - inTile;
  }
  syncthreads();

  function write(at: u32): void {
    const bits = sorted[at];
    const to: u32 = shifts[digitOf(bits, place)] + at;
    if (to >= length) return;
    target.set(to, bitcast<T>(bits));
    carrier?.put(at, to);
  }
  if (left >= size) for (const first of unroll(0, size, threads)) write(first + thread);
  else for (let at = thread; at < left; at += threads) write(at);
}

const COUNTING = { threads: 512, items: 16 };

/** `forEachBatch` goes through this block's share of the keys. */
function countDigits<T extends number>(
  { ordered }: KeyOrder,
  scratch: view<u32, 1>,
  forEachBatch: (visit: (batch: T[]) => void) => void,
): void {
  const counters = sharedCounters(PASSES * DIGITS, 8, COUNTING.threads);
  forEachBatch((batch) => {
    for (const order of batch.map((key) => ordered(bitcast<u32>(key)))) {
      for (const place of unroll(PASSES)) counters.count(place * DIGITS + digitAt(order, place));
    }
  });
  counters.addTo(scratch, PASSES * DIGITS);
}

/** Zero the scratch, launch `count`, and then `sweep` for places 0 to 3, with the two buffers changing roles. */
export function makeSort<T extends number>(
  name: string,
  order: KeyOrder,
  { threads = THREADS, items = 32, minBlocks = 2 }: TileOptions = {},
) {
  staticAssert(threads >= DIGITS, "each digit has a thread");
  const scratchFor = (keys: const_view<T, 1>): u32 => notesFor(keys.shape[0], items, threads);
  const counting = tilingOf<u32>(COUNTING.threads, COUNTING.items);

  const count = kernel(
    {
      name: `${name}_count`,
      block: counting.threads,
      grid: (keys) => Math.min(ceilDiv(keys.shape[0], counting.size), 4 * multiprocessorCount()),
      expects: (keys, scratch) => scratch.shape[0] >= scratchFor(keys),
    },
    (keys: const_view<T, 1>, scratch: view<u32, 1>) =>
      countDigits<T>(order, scratch, (visit) => forEachInGrid(counting, keys, visit)),
  );

  const sweep = kernel(
    {
      name: `${name}_sweep`,
      block: threads,
      minBlocks,
      grid: (keys) => ceilDiv(keys.shape[0], threads * items),
      expects: (keys, out, scratch, place) =>
        sameShape(keys, out) && keys.shape[0] < OWN && place < PASSES && scratch.shape[0] >= scratchFor(keys),
    },
    (keys: const_view<T, 1>, out: view<T, 1>, scratch: view<u32, 1>, place: u32) =>
      sweepTile<T>(order, { threads, items }, [keys, out], scratch, place),
  );
  return { count, sweep };
}

// The same for each row of a matrix, which has its own row of scratch. A row's blocks lie along x.

type Keys = const_view<unknown, 2>;

export function makeRowCount<T extends number>(name: string, order: KeyOrder) {
  return kernel(
    {
      name,
      block: COUNTING.threads,
      grid: (keys) => gridForRows(keys, COUNTING.threads * COUNTING.items, 4 * multiprocessorCount()),
      expects: (keys, scratch) => scratch.shape[0] === keys.shape[0] && scratch.shape[1] >= STATES,
    },
    (keys: const_view<T, 2>, scratch: view<u32, 2>) =>
      withRowOfGrid(keys, (row) =>
        countDigits<T>(order, scratch.row(row), (visit) =>
          forEachInRow(COUNTING, keys.withUnitStride().row(row), visit),
        ),
      ),
  );
}

const canSweep = (keys: Keys, out: Keys, scratch: Keys, items: number): boolean =>
  sameShape(keys, out) && scratch.shape[0] === keys.shape[0] && scratch.shape[1] >= notesFor(keys.shape[1], items);

export function makeRowSweep<T extends number>(name: string, order: KeyOrder, items: number) {
  return kernel(
    {
      name,
      block: THREADS,
      minBlocks: 2,
      grid: (keys) => gridForRows(keys, THREADS * items),
      expects: (keys, out, scratch, place) =>
        canSweep(keys, out, scratch, items) && keys.shape[1] < OWN && place < PASSES,
    },
    (keys: const_view<T, 2>, out: view<T, 2>, scratch: view<u32, 2>, place: u32) =>
      withRowOfGrid(keys, (row) =>
        sweepTile<T>(order, { threads: THREADS, items }, [keys.row(row), out.row(row)], scratch.row(row), place),
      ),
  );
}

export function makeSweepOfPairs<T extends number, V>(name: string, order: KeyOrder, items: number) {
  return kernel(
    {
      name,
      block: THREADS,
      minBlocks: 2,
      grid: (keys) => gridForRows(keys, THREADS * items),
      expects: (keys, out, values, moved, scratch, place) =>
        canSweep(keys, out, scratch, items) && sameShape(keys, values) && sameShape(keys, moved) &&
        keys.shape[1] < OWN && place < PASSES,
    },
    (
      keys: const_view<T, 2>,
      out: view<T, 2>,
      values: const_view<V, 2>,
      moved: view<V, 2>,
      scratch: view<u32, 2>,
      place: u32,
    ) =>
      withRowOfGrid(keys, (row) => {
        const [source, target] = [values.withUnitStride().row(row), moved.withUnitStride().row(row)];
        const sorted = sharedArray<V>(THREADS * items);
        sweepTile<T>(order, { threads: THREADS, items }, [keys.row(row), out.row(row)], scratch.row(row), place, {
          take(at, from) {
            if (from < source.shape[0]) sorted[at] = source.get(from);
          },
          put: (at, to) => target.set(to, sorted[at]),
        });
      }),
  );
}
