import { blockIdxX, kernel, threadIdxX } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, i32, u32, view } from "@tsuba/gpu/types.js";
import { blockReduce, greater, lesser, type Operator, plus } from "./collectives.js";
import { forEachInGrid, hasRuns, runOf, tilingOf, type TileOptions } from "./runs.js";

/**
 * Reduces `x` to as many parts as `out` has elements, one for each block. A second launch reduces those to one.
 * It needs no atomics and no zeroed memory, and the same sizes always give the same bits.
 */
export function makeReduce<T extends number, Total extends number = T>(
  name: string,
  operator: Operator<Total>,
  identity: number,
  { threads = 256, items = 16, minBlocks }: TileOptions = {},
) {
  const tiling = tilingOf<T>(threads, items);
  return kernel(
    { name, block: threads, minBlocks, grid: (_, out) => out.shape[0], expects: (x) => hasRuns(x) },
    (x: const_view<T, 1>, out: view<Total, 1>) => {
      let own = identity as Total;
      forEachInGrid(tiling, runOf(x), (value) => {
        own = operator(own, value as number as Total);
      });
      const total = blockReduce(own, operator, threads);
      if (threadIdxX() === 0) out.set(blockIdxX(), total);
    },
  );
}

export const sum = {
  f32: makeReduce<f32>("sum_f32", plus, 0),
  f16: makeReduce<f16, f32>("sum_f16", plus, 0, { items: 32 }),
  bf16: makeReduce<bf16, f32>("sum_bf16", plus, 0, { items: 32 }),
  i32: makeReduce<i32>("sum_i32", plus, 0),
  u32: makeReduce<u32>("sum_u32", plus, 0),
};

export const max = {
  f32: makeReduce<f32>("max_f32", greater, -Infinity),
  i32: makeReduce<i32>("max_i32", greater, -(2 ** 31)),
};

export const min = {
  f32: makeReduce<f32>("min_f32", lesser, Infinity),
  i32: makeReduce<i32>("min_i32", lesser, 2 ** 31 - 1),
};
