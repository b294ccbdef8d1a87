// Indices of either width, for one kernel. An instance for each width would double the library's kernels.

import { typeName } from "@tsuba/gpu/lang.js";
import type { const_view, i32, i64, u32 } from "@tsuba/gpu/types.js";

/** At most one of the two is given. */
export interface Indices<Rank extends number = 1> {
  readonly wide: const_view<i64, Rank> | null;
  readonly narrow: const_view<i32, Rank> | null;
}

/** In a routine. */
export const indicesOf = <I>(given: const_view<I, any> | null): Indices<any> =>
  typeName<I>() === "i64" ? { wide: given as any, narrow: null } : { wide: null, narrow: given as any };

/** It gives `otherwise` if there are no indices. */
export function indexAt({ wide, narrow }: Indices<any>, at: u32[], otherwise: i64 = -1): i64 {
  if (wide !== null) return (wide as any).get(...at);
  return narrow !== null ? (narrow as any).get(...at) : otherwise;
}

export const countIs = ({ wide, narrow }: Indices, count: u32) =>
  (wide === null || wide.shape[0] === count) && (narrow === null || narrow.shape[0] === count);
