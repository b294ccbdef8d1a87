// Moves a tile of any layout between registers and a view of any strides.
//
// Each row goes in the widest vectors that its layout and address allow, and otherwise element by element.

import {
  atomicAddVec, bitcast, isAligned, loadVec, localArray, reinterpret, sizeOf, typeName, unroll,
} from "@tsuba/gpu/lang.js";
import type { bool, const_view, u32, view } from "@tsuba/gpu/types.js";
import {
  firstPlaceOf, inRuns, isFirstCopy, isWithin, type Layout, offsetOf, placeOf, runOf, slotOf, slotsOf, times, valuesOf,
  VECTOR_BYTES,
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

/** What to do with a run of columns: its slot, its place, and whether the row has the element this far into it. */
type Visit = (run: number, column: number, has: (index: number) => bool) => void;

/** Hands each of this thread's runs that the row has some of to `whole` if it is one vector, and else to `ragged`. */
function forEachRun<T>(layout: Layout, row: const_view<T, 1>, whole: Visit, ragged: Visit): void {
  const width = widthOf<T>(layout);
  const runs = inRuns(layout.axes[1], width);
  const first = firstPlaceOf(runs) * width;
  // Tests compare constants with this one register, where each place would take its own.
  const left = row.shape[0] - first;
  const visitAll = (visit: Visit) =>
    times(slotsOf(runs), (run) => {
      const offset = offsetOf(runs, run) * width;
      visit(run, first + offset, (index) => offset + index < left);
    });
  const hasVectors = width > 1 && row.strides[0] === 1 && isAligned(row, width * sizeOf<T>());
  if (hasVectors) {
    visitAll((run, column, has) => {
      if (has(width - 1)) whole(run, column, has);
    });
  }
  if (!hasVectors || row.shape[0] % width !== 0) {
    visitAll((run, column, has) => {
      if (!hasVectors || !has(width - 1)) ragged(run, column, has);
    });
  }
}

const forEachThere = (width: number, has: (index: number) => bool, visit: (index: number) => void): void =>
  times(width, (index) => {
    if (has(index)) visit(index);
  });

/** This thread's values of a tile. Those that the view lacks are zero. */
export function read<T extends number>(layout: Layout, rows: Rows<const_view<T, 1>>): T[] {
  const [values, width] = [localArray<T>(valuesOf(layout)), widthOf<T>(layout)];
  if (sizeOf<T>() < 4 && width * sizeOf<T>() >= 4) return readPacked<T>(layout, rows, values);
  rows((slot, row) => {
    const put = (run: number, i: number, value: T) => (values[slotOf(layout, slot, run * width + i)] = value);
    forEachRun<T>(
      layout,
      row,
      (run, column) => row.loadVec(column, width).forEach((value, i) => put(run, i, value)),
      (run, column, has) => forEachThere(width, has, (i) => put(run, i, row.get(column + i))),
    );
  });
  return values;
}

/** Narrow elements stay in words until all loads have started, because splitting a word waits for its load. */
function readPacked<T extends number>(layout: Layout, rows: Rows<const_view<T, 1>>, values: T[]): T[] {
  const [width, perWord] = [widthOf<T>(layout), 4 / sizeOf<T>()];
  const [words, across] = [localArray<u32>(values.length / perWord), slotsOf(layout.axes[1]) / perWord];
  const perRun = width / perWord;
  rows((slot, row) => {
    const put = (run: number, i: number, word: u32) => (words[slot * across + run * perRun + i] = word);
    forEachRun<T>(
      layout,
      row,
      (run, column) =>
        loadVec(reinterpret<u32>(row.addr(column, width)), 0, perRun).forEach((word, i) => put(run, i, word)),
      (run, column, has) =>
        times(perRun, (word) => {
          const places = unroll(perWord).map((i) => word * perWord + i);
          put(run, word, bitcast<u32>(places.map((i) => (has(i) ? row.get(column + i) : (0 as T)))));
        }),
    );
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

/** Hands the values that lie in the view to `put`, a vector or an element at a time, and each in one thread. */
function send<T>(
  layout: Layout,
  values: readonly number[],
  rows: Rows<view<T, 1>>,
  put: (row: view<T, 1>, column: number, run: number[]) => void,
): void {
  if (!isFirstCopy(layout)) return;
  const width = widthOf<T>(layout);
  rows((slot, row) => {
    const valueAt = (run: number, i: number) => values[slotOf(layout, slot, run * width + i)];
    const putPart = (run: number, column: number, start: number, count: number) =>
      put(
        row,
        column + start,
        unroll(count).map((i) => valueAt(run, start + i)),
      );
    // Memory takes as long for a part of a vector as for all of it, so an unaligned run goes in pairs.
    function sendUnaligned(run: number, column: number, has: (index: number) => bool): void {
      const pairsFrom = (start: number) =>
        width >= 4 && has(width - 1) && row.strides[0] === 1 && isAligned(row.slice(start), 2 * sizeOf<T>());
      if (pairsFrom(0)) return times(width / 2, (pair) => putPart(run, column, 2 * pair, 2));
      const isOdd = pairsFrom(1);
      if (isOdd) times(width / 2 - 1, (pair) => putPart(run, column, 2 * pair + 1, 2));
      forEachThere(
        width,
        (i) => has(i) && (!isOdd || i === 0 || i === width - 1),
        (i) => putPart(run, column, i, 1),
      );
    }
    forEachRun<T>(layout, row, (run, column) => putPart(run, column, 0, width), sendUnaligned);
  });
}

/** Converts the values and stores those that lie in the view. */
export function write<T>(layout: Layout, values: readonly number[], rows: Rows<view<T, 1>>): void {
  send<T>(layout, values, rows, (row, column, run) =>
    run.length > 1 ? row.storeVec(column, run) : row.set(column, run[0]),
  );
}

/** Adds the values to the view's elements, atomically. */
export function accumulate<T extends number>(layout: Layout, values: readonly number[], rows: Rows<view<T, 1>>): void {
  send<T>(layout, values, rows, (row, column, run) => atomicAddVec(row.addr(column, run.length), run));
}
