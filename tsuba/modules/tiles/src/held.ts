// A tile's values, as one thread holds them.

import { staticAssert } from "@tsuba/gpu/lang.js";
import type { Packed } from "@tsuba/gpu/tensorcore.js";
import type { bool } from "@tsuba/gpu/types.js";
import { elementOf } from "./elements.js";
import {
  type Axis, type Digit, isPadded, type Layout, own, placeOf, runsLayout, SINGLE, slotOf, slotsOf, times, valuesOf,
  WARP, withAxis,
} from "./layout.js";
import { registersOf } from "./plan.js";
import { asMatrix, shown } from "./region.js";
import { hasEdge, type Spans, WHOLE } from "./spans.js";
import { currentPass, currentPlan } from "./team.js";

export interface Held {
  readonly layout: Layout;
  readonly type: string;
  /** A local array. */
  readonly values: any[];
  readonly spans: Spans;
}

/** The layout of every tile of this shape in the kernel. With products it is that of the tensor cores' sums. */
export function layoutFor([rows, columns]: readonly number[]): Layout {
  const { warps, widest, threads } = currentPlan();
  if (warps === undefined) {
    // A row or a column of the block's tile lies where that tile needs it.
    const [height, width] = asMatrix(currentPass().tile);
    if (rows === 1 && columns === width) return withAxis(runsLayout(height, width, widest, threads), 0, SINGLE);
    if (columns === 1 && rows === height) return withAxis(runsLayout(height, width, widest, threads), 1, SINGLE);
    return runsLayout(rows, columns, widest, threads);
  }
  const axisOf = (size: number, digits: Digit[]): Axis =>
    size === 1 ? SINGLE : { size, digits: digits.filter((digit) => digit.size > 1) };
  const [strips, pieces] = [Math.ceil(rows / (16 * warps.down)), Math.ceil(columns / (8 * warps.across))];
  return {
    axes: [
      axisOf(rows, [{ size: 8, stride: 4 }, own(2), { size: warps.down, stride: WARP * warps.across }, own(strips)]),
      axisOf(columns, [own(2), { size: 4, stride: 1 }, own(pieces), { size: warps.across, stride: WARP }]),
    ],
    isPaired: rows > 1 && columns > 1,
  };
}

/** What a thread needs for addresses and counters. */
const SPARE_REGISTERS = 24;

/** Zeros for a tile of this layout. */
export function newValues(layout: Layout, type: string): any[] {
  const [{ threads, hasProducer }, element] = [currentPlan(), elementOf(type)];
  const needed = Math.ceil((valuesOf(layout) * element.bytes) / 4);
  const registers = hasProducer ? registersOf(threads / 128) : Math.min(255, Math.floor(65536 / threads));
  const limit = registers - SPARE_REGISTERS;
  staticAssert(
    needed <= limit,
    `a tile of ${shown(layout.axes.map(({ size }) => size))} ${type} does not fit in registers: each of ${threads} ` +
      `threads would need ${needed}, and has ${limit}`,
    "make the tile smaller, and go over the rest in a loop",
  );
  return element.array(valuesOf(layout));
}

/** Calls `visit` with the slots along both axes of each of this thread's values. */
export function forEachSlot({ axes }: Layout, visit: (row: number, column: number) => void): void {
  times(slotsOf(axes[0]), (row) => times(slotsOf(axes[1]), (column) => visit(row, column)));
}

/** The value at these slots. An axis of size 1 is repeated. */
export const valueAt = ({ layout, values }: Held, row: number, column: number): any =>
  values[slotOf(layout, layout.axes[0].size === 1 ? 0 : row, layout.axes[1].size === 1 ? 0 : column)];

/** Whether the slots lie past the tile's size. */
export const isSpareSlot = ({ axes }: Layout, row: number, column: number): bool =>
  [row, column].some((slot, axis) => isPadded(axes[axis]) && placeOf(axes[axis], slot) >= axes[axis].size);

/** A slot's place in the tile, or the last place if the slot lies past that. */
export const boundedPlaceOf = (axis: Axis, slot: number): number =>
  isPadded(axis) ? Math.min(placeOf(axis, slot), axis.size - 1) : placeOf(axis, slot);

/** Whether the tensor has all of the tile. */
export const isWhole = (layout: Layout, spans: Spans): bool =>
  spans.every((span, axis) => !hasEdge(span) || span.start + layout.axes[axis].size <= span.end);

/**
 * Like `forEachSlot`, and also gives each value's coordinates in the tensor. Past an edge they stay at the edge, so
 * they are safe to read other tensors at.
 */
export function forEachPlace(
  layout: Layout,
  spans: Spans,
  visit: (row: number, column: number, coordinates: number[]) => void,
): void {
  const lasts = spans.map((span) => (hasEdge(span) ? Math.max(span.end - 1, 0) : undefined));
  forEachSlot(layout, (row, column) => {
    const coordinates = [row, column].map((slot, axis) => {
      const index = spans[axis].start + boundedPlaceOf(layout.axes[axis], slot);
      return lasts[axis] === undefined ? index : Math.min(index, lasts[axis]);
    });
    visit(row, column, coordinates);
  });
}

/** A copy of the values, with `filler` where the tensor has none. */
export function paddedValues({ layout, type, values, spans }: Held, filler: number): any[] {
  const [copy, { convert }] = [newValues(layout, type), elementOf(type)];
  times(values.length, (index) => (copy[index] = values[index]));
  if (!isWhole(layout, spans)) {
    forEachSlot(layout, (row, column) => {
      const isOutside = [row, column].some((slot, axis) => {
        const span = spans[axis];
        return hasEdge(span) && span.start + placeOf(layout.axes[axis], slot) >= span.end;
      });
      const index = slotOf(layout, row, column);
      copy[index] = isOutside ? convert(filler) : copy[index];
    });
  }
  return copy;
}

/** Paired values as registers of two halves. Past the tensor's last column they are zero, as a product needs. */
export function packHalves(held: Held, type: string, into: Packed<any>[]): Packed<any>[] {
  const values = hasEdge(held.spans[1]) ? paddedValues({ ...held, spans: [WHOLE, held.spans[1]] }, 0) : held.values;
  times(into.length, (pair) => (into[pair] = elementOf(type).pack([values[2 * pair], values[2 * pair + 1]])));
  return into;
}
