// Changes which threads hold a tile's elements.

import { localArray, recall, remember, sharedArray, sizeOf, typeName } from "@tsuba/gpu/lang.js";
import type { shared_ptr } from "@tsuba/gpu/types.js";
import { isFirstCopy, isSameAxis, isWithin, type Layout, placeOf, slotOf, slotsOf, times, valuesOf } from "./layout.js";
import { team } from "./team.js";

/** The most shared memory that a change takes. A larger tile goes through it in several passes. */
export const SCRATCH_BYTES = 8192;

/** Shared memory for one operation, which must end with a barrier. Later ones take the same array if it is enough. */
export function scratch<T>(length: number): shared_ptr<T> {
  const key = `scratch of ${typeName<T>()}`;
  const last = recall<{ array: shared_ptr<T>; length: number }>(key);
  if (last !== undefined && last.length >= length) return last.array;
  const array = sharedArray<T>(length);
  remember(key, { array, length });
  return array;
}

/** Calls `visit` for each element of the tile that this thread holds. */
export function forEachElement(layout: Layout, visit: (slot: number, row: number, column: number) => void): void {
  const [rows, columns] = layout.axes;
  times(slotsOf(rows), (i) =>
    times(slotsOf(columns), (j) => {
      const [row, column] = [placeOf(rows, i), placeOf(columns, j)];
      if (isWithin(rows, row) && isWithin(columns, column)) visit(slotOf(layout, i, j), row, column);
    }),
  );
}

/** This thread's values in the layout `to`, of a tile of the same shape. */
export function rearranged<T>(values: T[], from: Layout, to: Layout): T[] {
  if (!from.axes.every((axis, i) => isSameAxis(axis, to.axes[i]))) return movedPart(values, from, to, [0, 0]);
  if (from.isPaired === to.isPaired) return values;
  const [results, [rows, columns]] = [localArray<T>(valuesOf(to)), from.axes];
  times(slotsOf(rows), (i) => times(slotsOf(columns), (j) => (results[slotOf(to, i, j)] = values[slotOf(from, i, j)])));
  return results;
}

/** This thread's values of the part that has the layout `to`, and starts at `start`. It goes through shared memory. */
export function movedPart<T>(values: T[], from: Layout, to: Layout, start: readonly number[]): T[] {
  const [results, [rows, columns]] = [localArray<T>(valuesOf(to)), to.axes];
  // An odd pitch spreads a column over the banks.
  const pitch = rows.size === 1 ? columns.size : columns.size | 1;
  const passes = Math.ceil((rows.size * pitch * sizeOf<T>()) / SCRATCH_BYTES);
  const length = Math.ceil((rows.size * pitch) / passes);
  const band = scratch<T>(length);
  times(passes, (pass) => {
    const forEachInBand = (layout: Layout, first: readonly number[], visit: (slot: number, index: number) => void) =>
      forEachElement(layout, (slot, row, column) => {
        const places = [row - first[0], column - first[1]];
        const isInPart = to.axes.every(
          ({ size }, axis) => size === layout.axes[axis].size || (places[axis] >= 0 && places[axis] < size),
        );
        const index = places[0] * pitch + places[1] - pass * length;
        if (isInPart && (passes === 1 || (index >= 0 && index < length))) visit(slot, index);
      });
    if (isFirstCopy(from)) forEachInBand(from, start, (slot, index) => (band[index] = values[slot]));
    team().sync();
    forEachInBand(to, [0, 0], (slot, index) => (results[slot] = band[index]));
    team().sync();
  });
  return results;
}

/** The same elements in the same threads, with rows and columns exchanged. */
export function exchanged<T>(values: T[], from: Layout): { layout: Layout; values: T[] } {
  const [rows, columns] = from.axes;
  const [layout, results] = [{ axes: [columns, rows], isPaired: false } as const, localArray<T>(valuesOf(from))];
  times(slotsOf(rows), (i) =>
    times(slotsOf(columns), (j) => (results[slotOf(layout, j, i)] = values[slotOf(from, i, j)])),
  );
  return { layout, values: results };
}
