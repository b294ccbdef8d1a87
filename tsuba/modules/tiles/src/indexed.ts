// Reads and writes at places that a tile of indices names, and atomic sums.

import { atomicAddVec, staticAssert } from "@tsuba/gpu/lang.js";
import type { const_view, view } from "@tsuba/gpu/types.js";
import { isInteger } from "./elements.js";
import { layoutFor, newValues, valueAt } from "./held.js";
import { isFirstCopy, isWithin, type Layout, placeOf, slotOf, slotsOf, times } from "./layout.js";
import { accumulate, read, type Rows, write } from "./memory.js";
import { type AnyView, type Region, regionOf, shown, type Source, spansOf, tileOf } from "./region.js";
import { hasEdge, type Spans } from "./spans.js";
import { isStrip, sendStrip, type Strip } from "./strip.js";
import { currentPass, currentPlan, roleIs } from "./team.js";
import { awaitValues, conformed, makeTile, type Tile } from "./tile.js";
import { beginAccess, beginWrite, rowsOf, send } from "./transfers.js";

/** Whether the tensor that the indices came from has this slot of an axis. */
function isThere(layout: Layout, spans: Spans, axis: number, slot: number): boolean {
  const [place, span] = [placeOf(layout.axes[axis], slot), spans[axis]];
  return isWithin(layout.axes[axis], place) && (!hasEdge(span) || span.start + place < span.end);
}

function forEachIndex(layout: Layout, indices: Tile<any>, visit: (slot: number, index: number) => void): void {
  const held = conformed(indices, layout);
  times(slotsOf(layout.axes[0]), (row) =>
    times(slotsOf(layout.axes[1]), (column) => {
      if (isThere(layout, held.spans, 0, row) && isThere(layout, held.spans, 1, column))
        visit(slotOf(layout, row, column), valueAt(held, row, column));
    }),
  );
}

function rowsNamedBy(layout: Layout, indices: Tile<any>, { view, corner, shape }: Region): Rows<any> {
  const held = conformed(indices, layout);
  return (visit) =>
    times(slotsOf(layout.axes[0]), (slot) => {
      if (isThere(layout, held.spans, 0, slot))
        visit(slot, view.row(valueAt(held, slot, 0)).slice(corner[1], corner[1] + shape[1]));
    });
}

/** The shape that the indices pick from a table, and for a matrix the first column. */
function pickedBy(table: AnyView, indices: Tile<any>, left: number | undefined, columns: number | undefined): Region {
  awaitValues(indices);
  const [rank, { corner, tile }] = [table.shape.length, currentPass()];
  staticAssert(isInteger(indices.type), `indices are integers, and these are ${indices.type}`);
  staticAssert(rank <= 2, `a table has one or two dimensions, not ${rank}`, "take a `row` of it first");
  if (rank === 1) return { ...tileOf(table, [0], [1]), shape: indices.shape };
  staticAssert(
    indices.shape[1] === 1,
    `the rows of a matrix are named by a tile of one column, and this one is ${shown(indices.shape)}`,
    "load the indices from `columnOf(view)`",
  );
  return tileOf(table, [0, left ?? corner.at(-1)!], [indices.shape[0], columns ?? tile.at(-1)!]);
}

const readRows = <T extends number>(_table: const_view<T, any>, layout: Layout, rows: Rows<any>) =>
  read<T>(layout, rows);
const writeRows = <T>(_table: view<T, any>, tile: Tile<any>, rows: Rows<any>) =>
  write<T>(tile.layout, tile.values, rows);
const addRows = <T extends number>(_table: view<T, any>, tile: Tile<any>, rows: Rows<any>) =>
  accumulate<T>(tile.layout, tile.values, rows);

/** The elements of a vector at these indices. An index that the vector lacks is an error. */
export function gather<T, Rows extends number, Columns extends number>(
  table: const_view<T, 1>,
  indices: Tile<any, Rows, Columns>,
): Tile<T, Rows, Columns>;
/** The rows that a column of indices names: `columns` of each from `left` on, by default the block's own. */
export function gather<T, Rows extends number, const Columns extends number = number>(
  table: const_view<T, 2>,
  indices: Tile<any, Rows, 1>,
  left?: number,
  columns?: Columns,
): Tile<T, Rows, Columns>;
export function gather(table: any, indices: Tile<any>, left?: number, columns?: number) {
  const region = pickedBy(table, indices, left, columns);
  const isVector = table.shape.length === 1;
  beginAccess(region, false);
  return makeTile(region.type, region.shape, isVector ? indices.spans : [indices.spans[0], spansOf(region)[1]], () => {
    const layout = isVector ? indices.layout : layoutFor(region.shape);
    const values = newValues(layout, region.type);
    if (!isVector) return { layout, values: readRows(table, layout, rowsNamedBy(layout, indices, region)) };
    forEachIndex(layout, indices, (slot, index) => (values[slot] = table.get(index)));
    return { layout, values };
  });
}

function sendByIndex(table: any, indices: Tile<any>, tile: Tile<any>, left: number | undefined, adds: boolean): void {
  const region = pickedBy(table, indices, left, tile.shape[1]);
  beginWrite(region, tile);
  if (!roleIs("compute") || currentPass().isSpare) return;
  if (table.shape.length === 2) {
    (adds ? addRows : writeRows)(table, tile, rowsNamedBy(tile.layout, indices, region));
  } else if (isFirstCopy(tile.layout)) {
    forEachIndex(tile.layout, indices, (slot, index) =>
      adds ? atomicAddVec(table.addr(index), [tile.values[slot]]) : table.set(index, tile.values[slot]),
    );
  }
}

/** The reverse of `gather`. No two indices of a launch may be equal, which only a checked run tests. */
export function scatter(table: view<any, 1> | view<any, 2>, indices: Tile<any>, tile: Tile<any>, left?: number): void {
  sendByIndex(table, indices, tile, left, false);
}

/** Like `scatter`, but adds atomically, so indices may repeat. */
export function scatterAdd(
  table: view<any, 1> | view<any, 2>,
  indices: Tile<any>,
  tile: Tile<any>,
  left?: number,
): void {
  sendByIndex(table, indices, tile, left, true);
}

export interface AddOptions {
  /** The target's rows are contiguous, and they and the region start at multiples of 16 bytes. That is faster. */
  readonly aligned?: boolean;
}

/** Like `store`, but adds atomically, so many blocks may add to one place. */
export function storeAdd<Rows extends number, Columns extends number>(
  target: Source<any, Rows, Columns>,
  tile: Tile<any, NoInfer<Rows>, NoInfer<Columns>> | Strip<any, NoInfer<Rows>, NoInfer<Columns>>,
  options?: AddOptions,
): void;
export function storeAdd(target: Source, tile: any, { aligned = false }: AddOptions = {}): void {
  if (isStrip(tile)) return sendStrip(target, tile, addTile);
  const region = regionOf(target);
  const number = beginWrite(region, tile, aligned && region.type === "f32", true);
  if (roleIs("compute") && currentPlan().sent.includes(number)) send(number, region, tile);
  else addTile(region, tile);
}

function addTile(region: Region, tile: Tile<any>): void {
  if (roleIs("compute")) addRows(region.view, tile, rowsOf(tile.layout, region));
}
