// Hides an epilogue behind the products on Hopper.
//
// A layer's inner dimension is short, so an epilogue at the end of each tile would idle the tensor cores for a quarter
// of the time. Here a warp rounds its sums to halves, and finishes them a piece at a time during its next tile.

import { laneId, localArray, unroll } from "@tsuba/gpu/lang.js";
import { pack, type Packed, type Tile, tileAddr } from "@tsuba/gpu/tensorcore.js";
import type { u32 } from "@tsuba/gpu/types.js";
import type { Work } from "./hopper.js";

export const TILE = { rows: 128, columns: 256 } as const;
export const WIDTH = 64;
export const [PIECES, WORDS] = [TILE.columns / WIDTH, WIDTH / 4];

/** A piece has a warp's 16 rows and 64 columns. */
interface Epilogue<T> {
  /** Starts to load what the piece needs, some steps before `send`. */
  prepare(top: u32, left: u32, piece: u32): void;
  send(sums: Packed<T>[], top: u32, left: u32, piece: u32): void;
}

export function duringNextTile<T extends number>(warp: u32, epilogue: Epilogue<T>): Work<T> {
  const held = localArray<Packed<T>>(PIECES * WORDS);
  let next: u32 = PIECES, due: u32 = 0, top: u32 = 0, left: u32 = 0;

  function sendOne(): void {
    epilogue.send(held.slice(0, WORDS), top, (left + next * WIDTH) as u32, next);
    // Registers can only be named by constants, so the other pieces move up.
    for (const i of unroll(held.length - WORDS)) held[i] = held[i + WORDS];
    if (++next < PIECES) epilogue.prepare(top, (left + next * WIDTH) as u32, next);
  }

  function sendAll(): void {
    while (next < PIECES) sendOne();
  }

  return {
    inStep(step, steps) {
      if (next === PIECES || step < due) return;
      sendOne();
      due = (step + (steps >> 2)) as u32;
    },
    beforeSums(place) {
      sendAll();
      epilogue.prepare(place.top, place.left, 0);
    },
    withSums(sums, place) {
      for (const i of unroll(held.length)) held[i] = pack<T>(sums[2 * i], sums[2 * i + 1]);
      // The warpgroups start in different steps, so that one of them always feeds the tensor cores.
      [next, due, top, left] = [0, (1 + (warp >> 2)) as u32, place.top, place.left];
    },
    atEnd: sendAll,
  };
}

/** Where this lane's row of the 16 columns from word number `first` starts. */
export const addressOf = <T>(tile: Tile<T>, first: number) =>
  tileAddr(tile, laneId() % 16, 4 * first + (laneId() >> 4) * 8);
