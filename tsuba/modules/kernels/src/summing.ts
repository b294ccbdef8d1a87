// Ways to add many floats that round less than one long chain of additions does.

import { sizeOf } from "@tsuba/gpu/lang.js";
import type { f32, f64 } from "@tsuba/gpu/types.js";
import { isPortable, type Operator } from "./collectives.js";

/** A result in halves hides the last bits of f32, so a kernel can take cheaper steps to it than to an f32 result. */
export const isHalf = <T>() => sizeOf<T>() === 2;

/** Combines values as a balanced tree. */
export function pairwise<T extends number>(values: T[], operator: Operator<T>): T {
  if (values.length === 1) return values[0];
  const half = values.length >> 1;
  return operator(pairwise(values.slice(0, half), operator), pairwise(values.slice(half), operator));
}

/** `value` in the type that a running sum needs for a result of type `T`: f64 for an f32, if the device has it. */
export const widenedFor = <T>(value: f32): number => (isHalf<T>() || isPortable() ? value : (value as f64));

export const dot = <S extends number>(a: S[], b: S[]): S =>
  a.slice(1).reduce((sum, value, i) => (sum + value * b[i + 1]) as S, (a[0] * b[0]) as S);
