// Masks along a diagonal, as causal attention needs them.

import { clamp } from "@tsuba/gpu/lang.js";
import type { i32 } from "@tsuba/gpu/types.js";
import { forEachSlot } from "./held.js";
import { firstPlaceOf, offsetOf, slotOf } from "./layout.js";
import type { Tile } from "./tile.js";

/** Keeps the elements for which `sign * (column - row - diagonal)` is not above 0. */
function keepTriangle(tile: Tile<any>, sign: number, diagonal: number, filler: number): void {
  const { layout, spans, shape } = tile;
  const room = sign * (diagonal + spans[0].start - spans[1].start);
  if (room >= shape[sign > 0 ? 1 : 0] - 1) return;
  tile.inThreads(({ values }) => {
    const [rows, columns] = layout.axes;
    // Each test compares a constant with this one register.
    const most = (clamp(room, -FAR, FAR) - sign * (firstPlaceOf(columns) - firstPlaceOf(rows))) as i32;
    forEachSlot(layout, (row, column) => {
      const [slot, lead] = [slotOf(layout, row, column), sign * (offsetOf(columns, column) - offsetOf(rows, row))];
      values[slot] = (lead as i32) <= most ? values[slot] : filler;
    });
  });
}

/** Further than any tile reaches. */
const FAR = 2 ** 24;

/** In place: puts `filler` where `column - row` is above `diagonal`. A tile that has no such element costs one test. */
export const keepLower = (tile: Tile<any>, diagonal: number, filler: number): void =>
  keepTriangle(tile, 1, diagonal, filler);

/** The same where it is below `diagonal`. */
export const keepUpper = (tile: Tile<any>, diagonal: number, filler: number): void =>
  keepTriangle(tile, -1, diagonal, filler);
