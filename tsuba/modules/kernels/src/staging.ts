// For routines: arrays of any layout, as a fast kernel needs them. One that does not suit it goes through scratch.

import {
  canJoinAxes, isAligned, joinAxes, type Kernel, overloads, type Routine, scratch, typeName, unroll,
} from "@tsuba/gpu/lang.js";
import type { f8e4m3 } from "@tsuba/gpu/tensorcore.js";
import type { bool, const_view, f32, f64, i32, i64, u32, u8, view } from "@tsuba/gpu/types.js";
import { copy, makeCopy, RANK, withRank } from "./copy.js";
import { hasRuns, vectorWidth } from "./runs.js";

const copies: Record<string, Kernel> = {
  ...copy,
  f8e4m3: makeCopy<f8e4m3>("copy_f8e4m3"),
  u8: makeCopy<u8>("copy_u8"),
  i32: makeCopy<i32>("copy_i32"),
  u32: makeCopy<u32>("copy_u32"),
  i64: makeCopy<i64>("copy_i64"),
};

/** One name for routines that differ in their type, each of which is also a member. */
export const byType = <Members extends Record<string, Routine>>(members: Members) =>
  overloads(Object.values(members) as Members[keyof Members][], members);

export const isEmpty = (x: const_view<unknown, any>): bool => x.shape.some((size) => size === 0);

/** Whether its leading dimensions can be one, and its rows are contiguous. */
export const isRows = (x: const_view<unknown, any>): bool =>
  hasRuns(x) && (x.shape.length < 3 || canJoinAxes(x, 0, -2));

/** The same, and it starts at a multiple of 16 bytes. */
export const isAlignedMatrix = (x: const_view<unknown, any>): bool => isRows(x) && isAligned(x.data, 16);

/** Whether each row is contiguous, and starts at a multiple of 16 bytes. */
export function hasAlignedRows<T>(x: const_view<T, any>): bool {
  const isWhole = (size: number, axis: number) => size <= 1 || x.strides[axis] % vectorWidth<T>() === 0;
  return hasRuns(x) && isAligned(x.data, 16) && x.shape.slice(0, -1).every(isWhole);
}

/** The same, and no rows overlap or repeat. That is what the copy engine takes. */
export const isDense = <T>(x: const_view<T, any>): bool =>
  hasAlignedRows<T>(x) && x.shape.slice(0, -1).every((size, axis) => size <= 1 || x.strides[axis] >= x.shape.at(-1)!);

export function move<T>(from: const_view<T, any>, to: view<T, any>): void {
  copies[typeName<T>()].launch({}, withRank(from, RANK), withRank(to, RANK));
}

/** The length of a row of `columns` that ends at a multiple of 16 bytes. */
export const paddedWidth = <T>(columns: number): number => ceilDiv(columns, vectorWidth<T>()) * vectorWidth<T>();

/** Scratch of that shape, but with rows that are padded to be aligned. It takes no memory if `isReady`. */
const spareFor = <T>(shape: readonly number[], isReady: bool): view<T, any> =>
  scratch<T, any>([...shape.slice(0, -1), isReady ? 0 : paddedWidth<T>(shape.at(-1)!)]);

const unpadded = <T>(spare: view<T, any>, shape: readonly number[]): view<T, any> =>
  spare.slice(0, shape.at(-1)!, shape.length - 1);

/** `x` if it is ready, or else a copy whose rows are aligned and evenly apart. A larger `shape` repeats matrices. */
export function staged<T>(
  x: const_view<T, any>,
  isReady: bool,
  shape: readonly number[] = x.shape,
): const_view<T, any> {
  const spare = unpadded<T>(spareFor<T>(shape, isReady), shape);
  if (!isReady) move(x, spare);
  return isReady ? x : spare;
}

/** Has `write` fill `out` if that is ready, and otherwise scratch with padded rows, which is then copied to `out`. */
export function writePadded<T>(out: view<T, any>, isReady: bool, write: (to: view<T, any>) => void): void {
  const spare = spareFor<T>(out.shape, isReady);
  write(isReady ? out : spare);
  if (!isReady) move(unpadded<T>(spare, out.shape), out);
}

/** The same, but `write` does not see the padding. */
export function writeStaged<T>(out: view<T, any>, isReady: bool, write: (to: view<T, any>) => void): void {
  const spare = unpadded<T>(spareFor<T>(out.shape, isReady), out.shape);
  write(isReady ? out : spare);
  if (!isReady) move(spare, out);
}

/** `x` as a matrix with contiguous rows. */
export const rowsOf = <T>(x: const_view<T, any>, suits = isRows): const_view<T, 2> =>
  joinAxes(staged(x, suits(x)), 0, -2);

/** Has `write` fill `out` as a matrix with contiguous rows. */
export function writeRows<T>(out: view<T, any>, write: (to: view<T, 2>) => void, suits = isRows): void {
  writeStaged(out, suits(out), (to) => write(joinAxes(to, 0, -2)));
}

/** The scale of attention's scores, if a call gives none. A plan has no square root, so this takes Newton's steps. */
export function usualScale({ shape }: const_view<unknown, any>): f32 {
  const size = Math.max(shape[shape.length - 1], 1) as f64;
  return (1 / unroll(8).reduce((root: f64) => (root + size / root) / 2, 8 as f64)) as f32;
}

/** The shape of `x` with another last size. */
export const withColumns = ({ shape }: const_view<unknown, any>, columns: u32): u32[] =>
  shape.slice(0, -1).concat([columns]);

export const hasShape = (x: const_view<unknown, any>, shape: readonly u32[]): bool =>
  shape.every((size, axis) => x.shape[axis] === size);
