// Copies between views of any strides. A routine uses it to give a fast kernel the layout that it needs.

import { splitAxis, unroll } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { corner, load, store, tileKernel, tileOf } from "@tsuba/tiles/index.js";

/** The most dimensions that the library's routines take. */
export const RANK = 6;
export type Rank = 6;

/** In a routine: the view with as many leading dimensions of size 1 as give it that rank. */
export function withRank<View extends const_view<unknown, any>>(given: View, rank: number): any {
  return given.shape.length < rank ? withRank<any>(splitAxis(given, 0, 1), rank) : given;
}

/** A dimension of `from` that has a size of 1 is repeated, unless it is one of the last two. */
export function makeCopy<T extends number>(name: string) {
  return tileKernel(
    {
      name,
      tile: [8, 256],
      over: (_from, to) => to.shape,
      expects: (from, to) =>
        unroll(RANK).every(
          (axis) => from.shape[axis] === to.shape[axis] || (axis < RANK - 2 && from.shape[axis] === 1),
        ),
    },
    (from: const_view<T, Rank>, to: view<T, Rank>) => {
      const start = corner().map((at, axis) => (axis < RANK - 2 ? Math.min(at, from.shape[axis] - 1) : at));
      store(to, load(tileOf(from, start)));
    },
  );
}

export const copy = {
  f32: makeCopy<f32>("copy_f32"),
  f16: makeCopy<f16>("copy_f16"),
  bf16: makeCopy<bf16>("copy_bf16"),
};
