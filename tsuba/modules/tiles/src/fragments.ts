// Multiplies tiles with `mma`. Each warp loads the fragments for its own part of the sums.

import { laneId, targetHas, unroll } from "@tsuba/gpu/lang.js";
import { ldmatrix, mma, type Packed } from "@tsuba/gpu/tensorcore.js";
import { copyAhead } from "./copies.js";
import { elementOf } from "./elements.js";
import type { Held } from "./held.js";
import { type Axis, countOf, slotOf, slotsOf, valueOf, WARP } from "./layout.js";
import { addressIn, hasWholeChunks, type SharedTile } from "./shared.js";
import { currentPlan } from "./team.js";
import { widened } from "./widening.js";

/** Where the warp's first lane has this slot. */
export function firstOfWarp(axis: Axis, slot: number): number {
  return axis.digits.reduce((place, digit, i) => {
    const faster = axis.digits.slice(0, i);
    if (digit.stride >= WARP) return place + valueOf(digit) * countOf(faster);
    const below = slotsOf({ size: 0, digits: faster });
    return digit.stride > 0 ? place : place + (Math.floor(slot / below) % digit.size) * countOf(faster);
  }, 0);
}

/**
 * Loads matrices of 8 rows by 16 bytes, one into each register. Matrix `i` lies `down(i)` times 8 rows and `along(i)`
 * times 16 bytes from `top` and `left`. Rows past the tile's last give some other row, and their sums are never used.
 */
function matricesOf(
  tile: SharedTile,
  [top, left]: number[],
  count: 2 | 4,
  placeOfMatrix: (matrix: number) => [down: number, along: number],
): Packed<any>[] {
  const { bytes, pack } = elementOf(tile.type);
  const [chunk, rows] = [16 / bytes, tile.shape[0]];
  const [down, along] = placeOfMatrix(Math.floor(laneId() / 8) % count);
  if (hasWholeChunks(tile) && !tile.isTransposed) {
    return ldmatrix(addressIn(tile, Math.min(top + 8 * down + (laneId() % 8), rows - 1), left + chunk * along), count);
  }
  if (hasWholeChunks(tile) && bytes === 2) {
    const row = addressIn(tile, Math.min(top + 8 * down, rows - 8), left + 8 * along + (laneId() % 8));
    return ldmatrix(row, count, { transposed: true });
  }
  return unroll(count).map((matrix) => {
    const [below, right] = placeOfMatrix(matrix);
    const row = Math.min(top + 8 * below + Math.floor(laneId() / 4), rows - 1);
    const first = left + chunk * right + (laneId() % 4) * (chunk / 4);
    return pack(unroll(chunk / 4).map((i) => addressIn(tile, row, first + i)[0]));
  });
}

/** The left operand of one instruction: 16 rows of 32 bytes. */
export const fragmentsOfRows = (tile: SharedTile, top: number, left: number): Packed<any>[] =>
  matricesOf(tile, [top, left], 4, (matrix) => [matrix % 2, Math.floor(matrix / 2)]);

/** `left` is a shared tile, or a thread's packed halves. */
export function addByMma({ layout, values }: Held, left: SharedTile | Packed<any>[], right: SharedTile): void {
  const [[rows, columns], depth] = [layout.axes, right.shape[0]];
  const [step, turned] = [32 / elementOf(right.type).bytes, right.transposed()];
  for (const k of unroll(0, depth, step)) {
    const ofColumns = unroll(0, slotsOf(columns), 4).flatMap((slot) =>
      matricesOf(turned, [firstOfWarp(columns, slot), k], slot + 2 < slotsOf(columns) ? 4 : 2, (matrix) => [
        Math.floor(matrix / 2),
        matrix % 2,
      ]));
    const ofRows = unroll(0, slotsOf(rows), 2).map((slot) => {
      const first = (slot * depth) / 8 + k / 4;
      return Array.isArray(left) ? left.slice(first, first + 4) : fragmentsOfRows(left, firstOfWarp(rows, slot), k);
    });
    // The first fragments arrive while the copies are started.
    if (k === 0) copyAhead();
    const add = (lefts: Packed<any>[][], rights: Packed<any>[]) =>
      lefts.forEach((fragment, strip) => mma(values, fragment, rights, slotOf(layout, 2 * strip, 0)));
    if (!right.type.startsWith("f8") || (targetHas(89) && currentPlan().maxSm >= 89)) add(ofRows, ofColumns);
    else {
      for (const half of [0, 1]) {
        const lefts = ofRows.map((fragment) => widened(fragment, (left as SharedTile).type, half));
        add(lefts, widened(ofColumns, right.type, half));
      }
    }
  }
}
