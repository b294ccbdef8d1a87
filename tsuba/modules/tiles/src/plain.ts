// Products by plain arithmetic, for targets and types that have no tensor cores.

import { localArray, sizeOf, targetHas } from "@tsuba/gpu/lang.js";
import type { u32 } from "@tsuba/gpu/types.js";
import { boundedPlaceOf } from "./held.js";
import { type Axis, countOf, isFirstCopy, type Layout, slotOf, slotsOf, times } from "./layout.js";
import { forEachElement, scratch } from "./relayout.js";
import { team } from "./team.js";

/** A factor: in registers, or a function that reads any element and gives 0 past the edges. */
export type Factor =
  { readonly layout: Layout; readonly values: readonly number[] } | ((row: number, column: number) => number);

/** The most shared memory that a product takes. A WebGPU adapter may have only 16 KiB, and others need some of that. */
export const sliceBytes = (): number => (targetHas(75) ? 24576 : 8192);

/** Adds `a` times `b` to the sums. Thin slices of both go through shared memory, in the type of the sums. */
export function addPlainProduct<T extends number>(
  { layout, values: sums }: { readonly layout: Layout; readonly values: T[] },
  a: Factor,
  b: Factor,
  depth: number,
): void {
  const [rows, columns] = layout.axes;
  const [height, width] = [countOf(rows.digits), countOf(columns.digits)];
  const pitch = height + width + 4;
  const most = sliceBytes() / sizeOf<T>() / pitch;
  const thickness = [16, 8, 4, 2, 1].find((size) => size <= Math.max(most, 1) && depth % size === 0)!;
  const slices = scratch<T>(thickness * pitch);

  /** Copies a slice of a factor, whose inner dimension is `inner`, so that the other dimension runs along memory. */
  function stage(factor: Factor, inner: number, size: number, first: u32, offset: number): void {
    if (typeof factor === "function") {
      const { thread, threads } = team();
      for (let at = thread; at < thickness * size; at += threads) {
        const [k, place] =
          inner === 1 ? [at % thickness, Math.floor(at / thickness)] : [Math.floor(at / size), at % size];
        slices[k * pitch + offset + place] = (inner === 1 ? factor(place, first + k) : factor(first + k, place)) as T;
      }
    } else if (isFirstCopy(factor.layout)) {
      forEachElement(factor.layout, (slot, row, column) => {
        const [k, place] = inner === 1 ? [column - first, row] : [row - first, column];
        if (k >= 0 && k < thickness) slices[k * pitch + offset + place] = factor.values[slot] as T;
      });
    }
  }

  for (let first: u32 = 0; first < depth; first += thickness) {
    stage(a, 1, rows.size, first, 0);
    stage(b, 0, columns.size, first, height);
    team().sync();
    for (let k: u32 = 0; k < thickness; k++) {
      const along = (axis: Axis, offset: number) => {
        const values = localArray<T>(slotsOf(axis));
        times(values.length, (i) => (values[i] = slices[k * pitch + offset + boundedPlaceOf(axis, i)]));
        return values;
      };
      const [xs, ys] = [along(rows, 0), along(columns, height)];
      times(xs.length, (i) =>
        times(ys.length, (j) => (sums[slotOf(layout, i, j)] = (sums[slotOf(layout, i, j)] + xs[i] * ys[j]) as T)),
      );
    }
    team().sync();
  }
}
