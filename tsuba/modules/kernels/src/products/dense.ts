// In a routine: arrays as the copy engine takes them.

import { canJoinAxes, joinAxes, scratch } from "@tsuba/gpu/lang.js";
import type { bool, const_view, view } from "@tsuba/gpu/types.js";
import { isDense, paddedWidth, staged, writePadded } from "../staging.js";

/** `x`, or a copy of it, whose rows are aligned. */
export const dense = <T>(x: const_view<T, any>): const_view<T, any> => staged<T>(x, isDense<T>(x));

const isMatrix = (x: const_view<unknown, any>): bool => x.shape.length < 3 || canJoinAxes(x, 0, -2);

/** The same, with all its rows as one matrix. */
export const denseRows = <T>(x: const_view<T, any>): const_view<T, 2> =>
  joinAxes(staged<T>(x, isDense<T>(x) && isMatrix(x)), 0, -2);

/** A vector whose elements are neighbours. None gives an empty one. */
export function denseVector<T>(given: const_view<T, 1> | null): const_view<T, 1> {
  const vector = given ?? scratch<T>([0]);
  return staged<T>(vector, vector.shape[0] <= 1 || vector.strides[0] === 1);
}

/** Has `write` fill `out`, or else scratch whose rows are padded to end at a multiple of 16 bytes. */
export function writeDense<T>(out: view<T, any>, write: (to: view<T, any>) => void, suits: bool = true): void {
  const columns = out.shape.at(-1)!;
  writePadded<T>(out, suits && isDense<T>(out) && paddedWidth<T>(columns) === columns, write);
}

export const writeDenseRows = <T>(out: view<T, any>, write: (to: view<T, 2>) => void): void =>
  writeDense<T>(out, (to) => write(joinAxes(to, 0, -2)), isMatrix(out));
