// Reductions and scans work on tuples. A list of tuples is kept as one array for each member, so each has its own type.

import { localArray, sharedArray } from "@tsuba/gpu/lang.js";
import { type Axis, type Digit, WARP } from "./layout.js";

export type Tuple = readonly any[];
export type Tuples = readonly { [index: number]: any }[];

/** An associative way to combine tuples, and the tuple that changes nothing. */
export interface Monoid {
  readonly combine: (a: Tuple, b: Tuple) => Tuple;
  readonly identity: Tuple;
  /** Whether `combine(a, b)` has the very bits of `combine(b, a)`. */
  readonly isSymmetric?: boolean;
}

const localLike = <T>(_model: T, count: number) => localArray<T>(count);
const sharedLike = <T>(_model: T, count: number) => sharedArray<T>(count);

export const localTuples = (model: Tuples, count: number): Tuples => model.map((array) => localLike(array[0], count));
export const sharedTuples = (model: Tuples, count: number): Tuples => model.map((array) => sharedLike(array[0], count));

export const tupleAt = (tuples: Tuples, index: number): Tuple => tuples.map((array) => array[index]);

export function setTuple(tuples: Tuples, index: number, tuple: Tuple): void {
  tuples.forEach((array, member) => (array[index] = tuple[member]));
}

export const choose = (condition: boolean, a: Tuple, b: Tuple): Tuple =>
  a.map((value, member) => (condition ? value : b[member]));

export const countsLanes = ({ stride }: Digit): boolean => stride > 0 && stride < WARP;
export const countsWarps = ({ stride }: Digit): boolean => stride >= WARP;

/** The axis' digits, split so that each counts registers, lanes or warps alone. */
export function levelsOf({ digits }: Axis): Digit[] {
  return digits.flatMap(({ size, stride }) =>
    stride < WARP && size * stride > WARP
      ? [
          { size: WARP / stride, stride },
          { size: (size * stride) / WARP, stride: WARP },
        ]
      : [{ size, stride }],
  );
}

/** 1, 2, 4 and so on, while they are less than `end`. */
export const doublings = (end: number): number[] =>
  Array.from({ length: Math.ceil(Math.log2(end)) }, (_, power) => 2 ** power);
