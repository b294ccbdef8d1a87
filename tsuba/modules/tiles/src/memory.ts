// Moves a tile of any layout between registers and a view of any strides.
//
// Each row goes in the widest vectors that its layout and address allow, and otherwise element by element.

import {
  atomicAddVec, bitcast, isAligned, loadVec, localArray, reinterpret, sizeOf, typeName, unroll,
} from "@tsuba/gpu/lang.js";
import type { bool, const_view, u32, view } from "@tsuba/gpu/types.js";
import {
  inRuns, isFirstCopy, isWithin, type Layout, placeOf, runOf, slotOf, slotsOf, times, valuesOf, VECTOR_BYTES,
} from "./layout.js";
import { currentPlan } from "./team.js";

/** Calls `visit` for each of this thread's rows that the view has, with its slot and the part that the tile covers. */
export type Rows<Vector> = (visit: (slot: number, row: Vector) => void) => void;

/** The rows of the tile at `top` and `left`. A view of rank 1 lies along a tile of one row or of one column. */
export function rowsAt<View extends const_view<any, any>>(
  { axes: [rows, columns] }: Layout,
  from: View,
  top: number,
  left: number,
): Rows<any> {
  const isVector = from.shape.length === 1;
  // Addresses for any stride cost several instructions and registers each, but a product's speed lies elsewhere.
  if (columns.size > 1 && currentPlan().warps === undefined) from.preferUnitStride();
  if (isVector && rows.size === 1) return (visit) => visit(0, from.slice(top + left, top + left + columns.size));
  return (visit) =>
    times(slotsOf(rows), (slot) => {
      const place = placeOf(rows, slot);
      const row = top + place;
      if (isWithin(rows, place) && row < from.shape[0])
        visit(slot, isVector ? from.slice(row, row + 1) : from.row(row).slice(left, left + columns.size));
    });
}

/** How many elements of `T` one access takes. */
function widthOf<T>({ axes }: Layout): number {
  const run = runOf(axes[1]);
  return typeName<T>() === "bool" ? 1 : Math.min(run & -run, VECTOR_BYTES / sizeOf<T>());
}

/** Whether the row is made of whole vectors. */
const hasVectors = <T>(row: const_view<T, 1>, width: number): bool =>
  row.strides[0] === 1 && row.shape[0] % width === 0 && isAligned(row, width * sizeOf<T>());

/** Calls `visit` with the slot and the place of each run of `width` columns that this thread holds. */
function forEachRun({ axes }: Layout, width: number, visit: (run: number, column: number) => void): void {
  const runs = inRuns(axes[1], width);
  times(slotsOf(runs), (run) => visit(run, placeOf(runs, run) * width));
}

/** This thread's values of a tile. Those that the view lacks are zero. */
export function read<T extends number>(layout: Layout, rows: Rows<const_view<T, 1>>): T[] {
  const [values, width] = [localArray<T>(valuesOf(layout)), widthOf<T>(layout)];
  if (sizeOf<T>() < 4 && width * sizeOf<T>() >= 4) return readPacked<T>(layout, rows, values);
  rows((slot, row) => {
    if (width > 1 && hasVectors(row, width)) {
      forEachRun(layout, width, (run, column) => {
        if (column + width <= row.shape[0])
          row.loadVec(column, width).forEach((value, i) => (values[slotOf(layout, slot, run * width + i)] = value));
      });
    } else {
      forEachRun(layout, 1, (run, column) => {
        if (column < row.shape[0]) values[slotOf(layout, slot, run)] = row.get(column);
      });
    }
  });
  return values;
}

/** Narrow elements stay in words until all loads have started, because splitting a word waits for its load. */
function readPacked<T extends number>(layout: Layout, rows: Rows<const_view<T, 1>>, values: T[]): T[] {
  const [width, perWord] = [widthOf<T>(layout), 4 / sizeOf<T>()];
  const [words, across] = [localArray<u32>(values.length / perWord), slotsOf(layout.axes[1]) / perWord];
  rows((slot, row) => {
    if (hasVectors(row, width)) {
      forEachRun(layout, width, (run, column) => {
        if (column + width > row.shape[0]) return;
        const loaded = loadVec(reinterpret<u32>(row.addr(column, width)), 0, width / perWord);
        loaded.forEach((word, i) => (words[slot * across + run * loaded.length + i] = word));
      });
    } else {
      forEachRun(layout, perWord, (run, column) => {
        const parts = unroll(perWord).map((i) => (column + i < row.shape[0] ? row.get(column + i) : (0 as T)));
        words[slot * across + run] = bitcast<u32>(parts);
      });
    }
  });
  times(slotsOf(layout.axes[0]), (slot) =>
    times(across, (run) => {
      const word = words[slot * across + run];
      const parts = perWord === 2 ? bitcast<[T, T]>(word) : bitcast<[T, T, T, T]>(word);
      parts.forEach((value, i) => (values[slotOf(layout, slot, run * perWord + i)] = value));
    }),
  );
  return values;
}

/** Hands each run of values that lies in the view to `put`, in one thread. */
function send<T>(
  layout: Layout,
  values: readonly number[],
  rows: Rows<view<T, 1>>,
  put: (row: view<T, 1>, column: number, run: number[]) => void,
): void {
  if (!isFirstCopy(layout)) return;
  rows((slot, row) => {
    const inRunsOf = (width: number) =>
      forEachRun(layout, width, (run, column) => {
        if (column + width <= row.shape[0])
          put(row, column, unroll(width).map((i) => values[slotOf(layout, slot, run * width + i)]));
      });
    if (widthOf<T>(layout) > 1 && hasVectors(row, widthOf<T>(layout))) inRunsOf(widthOf<T>(layout));
    else inRunsOf(1);
  });
}

/** Converts the values and stores those that lie in the view. */
export function write<T>(layout: Layout, values: readonly number[], rows: Rows<view<T, 1>>): void {
  send<T>(layout, values, rows, (row, column, run) => (run.length > 1 ? row.storeVec(column, run) : row.set(column, run[0])));
}

/** Adds the values to the view's elements, atomically. */
export function accumulate<T extends number>(layout: Layout, values: readonly number[], rows: Rows<view<T, 1>>): void {
  send<T>(layout, values, rows, (row, column, run) => atomicAddVec(row.addr(column, run.length), run));
}
