// For routines: arrays of any layout, as a fast kernel needs them. One that does not suit it goes through scratch.

import { canJoinAxes, isAligned, joinAxes, type Kernel, overloads, type Routine, scratch } from "@tsuba/gpu/lang.js";
import type { bool, const_view, view } from "@tsuba/gpu/types.js";
import { RANK, withRank } from "./copy.js";
import { hasRuns, vectorWidth } from "./runs.js";

type Tensor<T> = const_view<T, any>;

export type Float = "f32" | "f16" | "bf16";

/** One name for routines that differ in their type, each of which is also a member. */
export const byType = <Members extends Record<string, Routine>>(members: Members) =>
  overloads(Object.values(members), members);

/** Whether its leading dimensions can be one, and its rows are contiguous. */
export const isRows = (x: Tensor<unknown>): bool =>
  hasRuns(x) && (x.shape.length < 3 || canJoinAxes(x, 0, x.shape.length - 2));

/** Whether each row is contiguous, and starts at a multiple of 16 bytes. */
export function hasAlignedRows<T>(x: const_view<T, any>): bool {
  const isWhole = (size: number, axis: number) => size <= 1 || x.strides[axis] % vectorWidth<T>() === 0;
  return hasRuns(x) && isAligned(x.data, 16) && x.shape.slice(0, -1).every(isWhole);
}

export const isEmpty = (x: Tensor<unknown>): bool => x.shape.some((size) => size === 0);

/** `copy` is the kernel that copies arrays of `T`. */
export function stagingFor<T extends number>(copy: Kernel) {
  const spareFor = (x: Tensor<T>, isReady: bool): view<T, any> => scratch<T, any>(x.shape.map((size) => (isReady ? 0 : size)));
  const move = (from: Tensor<T>, to: view<T, any>) => copy.launch({}, withRank(from, RANK), withRank(to, RANK));

  /** `x` if it is ready, and otherwise a contiguous copy. */
  function input(x: Tensor<T>, isReady: bool): Tensor<T> {
    const spare = spareFor(x, isReady);
    if (!isReady) move(x, spare);
    return isReady ? x : spare;
  }

  /** Has `write` fill `out` if that is ready, and otherwise a contiguous array that is then copied to it. */
  function output(out: view<T, any>, isReady: bool, write: (to: view<T, any>) => void): void {
    const spare = spareFor(out, isReady);
    write(isReady ? out : spare);
    if (!isReady) move(spare, out);
  }

  return {
    input,
    output,
    vector: (x: const_view<T, 1>): const_view<T, 1> => input(x, hasRuns(x)),
    rows: (x: Tensor<T>): const_view<T, 2> => joinAxes(input(x, isRows(x)), 0, -2),
    toRows: (out: view<T, any>, write: (to: view<T, 2>) => void): void =>
      output(out, isRows(out), (to) => write(joinAxes(to, 0, -2))),
  };
}
