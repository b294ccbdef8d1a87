// What softmax and the norms share.

import { fast, rsqrt } from "@tsuba/gpu/lang.js";
import type { bool, const_view, f32 } from "@tsuba/gpu/types.js";
import { preciseSum, type Strip, sum } from "@tsuba/tiles/index.js";
import { isPortable } from "../collectives.js";
import type { TileOptions } from "../runs.js";
import { isHalf } from "../summing.js";

export const rowSpec = ({ threads = 256, items = isPortable() ? 4 : 16, minBlocks }: TileOptions) => ({
  tile: [1, threads * items],
  threads,
  minBlocks,
});

export const expFor = <T>(x: f32): f32 => (isHalf<T>() ? fast.exp2(x * Math.LOG2E) : Math.exp(x));

/** A row's sum, as accurate as a result of type `T` needs it. */
export const sumFor = <T>(terms: Strip): number => (isHalf<T>() ? sum(terms) : preciseSum(terms));

export const spans = <T>(vector: const_view<T, 1>, { shape }: const_view<T, any>) =>
  vector.shape[0] === shape[shape.length - 1];

/** Whether no square overflowed, and those that vanished do not matter. `radicand` is their mean plus epsilon. */
export const isInRange = (radicand: f32): bool => radicand >= 2 ** -100 && radicand < Infinity;

/** `rsqrt` may be two units off in the last place. */
export const scaleFor = <T>(radicand: f32): f32 => (isHalf<T>() ? rsqrt(radicand) : 1 / Math.sqrt(radicand));

export const isFilled = ({ shape }: const_view<unknown, 2>): bool => shape[0] > 0 && shape[1] > 0;
