import { blockIdxX, type Kernel, kernel, overloads, routine, threadIdxX } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, i32, u32, view } from "@tsuba/gpu/types.js";
import { blockReduce, greater, lesser, type Operator, plus } from "./collectives.js";
import type { Rank } from "./copy.js";
import { makeRowReduce, reduceRows, type Reduction } from "./rows/reduce.js";
import { forEachInGrid, tilingOf, type TileOptions } from "./runs.js";
import { hasShape, rowsOf, withColumns, writeRows } from "./staging.js";
import { isHalf, pairwise, widenedFor } from "./summing.js";

/** Each thread starts from `start()`, and folds in its batches of elements with `operator`. */
function makeReduction<T extends number, Total extends number>(
  name: string,
  operator: Operator<number>,
  start: () => number,
  { threads = 256, items = 16, minBlocks }: TileOptions,
) {
  const tiling = tilingOf<T>(threads, items);
  return kernel(
    { name, block: threads, minBlocks, grid: (_, out) => out.shape[0] },
    (x: const_view<T, 1>, out: view<Total, 1>) => {
      let own = start();
      forEachInGrid(tiling, x, (values) => {
        own = operator(own, pairwise(values.map((value) => value as number as Total), operator));
      });
      const total = blockReduce(own, operator, threads);
      if (threadIdxX() === 0) out.set(blockIdxX(), total);
    },
  );
}

/**
 * Reduces `x` to as many parts as `out` has elements, one for each block. A second launch reduces those to one.
 * It needs no atomics and no zeroed memory, and the same sizes always give the same bits.
 */
export function makeReduce<T extends number, Total extends number = T>(
  name: string,
  operator: Operator<Total>,
  identity: number,
  options: TileOptions = {},
) {
  const combine = (a: number, b: number) => operator(a as Total, b as Total);
  return makeReduction<T, Total>(name, combine, () => identity as Total, options);
}

/** A thread may add thousands of batches, so its running sum is wider than the result. */
function makeFloatSum<T extends number>(name: string, items: number) {
  const add = (a: number, b: number) => a + b;
  return makeReduction<T, f32>(name, add, () => widenedFor<f32>(0), { items });
}

/** `kernels` reduce rows of `T` and of `Total`. */
function alongRows<T extends number, Total extends number>(name: string, kernels: Kernel[]) {
  return routine(
    {
      name,
      padded: ["x", "out"],
      results: (x) => ({ out: withColumns(x, 1) }),
      expects: (x, out) => hasShape(out, withColumns(x, 1)),
    },
    (x: const_view<T, Rank>, out: view<Total, Rank>) => {
      const rows = rowsOf(x);
      writeRows(out, (to) => reduceRows<T, Total>(kernels, rows, to));
    },
  );
}

const asF32 = (value: number) => value as f32;
const same = (value: number) => value;

/** For an operation whose result has the type of its elements. */
function exactly<T extends number>(name: string, operator: Operator<number>, identity: number) {
  const read = (value: number) => (isHalf<T>() ? asF32(value) : (value as T));
  const combine = (a: number, b: number) => read(operator(a, b));
  const rows = makeRowReduce<T, T>(`${name}_rows`, { operator: combine, identity, read, widen: same });
  return alongRows<T, T>(`${name}_along`, [rows, rows]);
}

const FLOAT_SUM: Reduction = {
  operator: (a, b) => a + b,
  identity: 0,
  read: asF32,
  widen: (value) => widenedFor<f32>(value),
};
const sumOfFloats = makeRowReduce<f32, f32>("sum_f32_rows", FLOAT_SUM);

export const sum = overloads(
  [
    alongRows<f32, f32>("sum_f32_along", [sumOfFloats, sumOfFloats]),
    alongRows<f16, f32>("sum_f16_along", [makeRowReduce<f16, f32>("sum_f16_rows", FLOAT_SUM), sumOfFloats]),
    alongRows<bf16, f32>("sum_bf16_along", [makeRowReduce<bf16, f32>("sum_bf16_rows", FLOAT_SUM), sumOfFloats]),
    exactly<i32>("sum_i32", plus, 0),
    exactly<u32>("sum_u32", plus, 0),
  ],
  {
    f32: makeFloatSum<f32>("sum_f32", 16),
    f16: makeFloatSum<f16>("sum_f16", 32),
    bf16: makeFloatSum<bf16>("sum_bf16", 32),
    i32: makeReduce<i32>("sum_i32", plus, 0),
    u32: makeReduce<u32>("sum_u32", plus, 0),
  },
);

/** `float`, `signed` and `unsigned` are the identities. */
function extremeOf(name: string, operator: Operator<any>, [float, signed, unsigned]: number[]) {
  return overloads(
    [
      exactly<f32>(`${name}_f32`, operator, float),
      exactly<f16>(`${name}_f16`, operator, float),
      exactly<bf16>(`${name}_bf16`, operator, float),
      exactly<i32>(`${name}_i32`, operator, signed),
      exactly<u32>(`${name}_u32`, operator, unsigned),
    ],
    { f32: makeReduce<f32>(`${name}_f32`, operator, float), i32: makeReduce<i32>(`${name}_i32`, operator, signed) },
  );
}

export const max = extremeOf("max", greater, [-Infinity, -(2 ** 31), 0]);
export const min = extremeOf("min", lesser, [Infinity, 2 ** 31 - 1, 2 ** 32 - 1]);
