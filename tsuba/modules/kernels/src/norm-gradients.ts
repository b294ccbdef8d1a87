// The backward pass of RMSNorm. It is written thread by thread, to make two sums and two results in one pass over a row
// each, which strips cannot. As in norms.ts, the rare row that needs it is done again in f64.

import {
  blockIdxX, fast, gridDimX, kernel, rsqrt, sharedArray, syncthreads, threadIdxX, threadIdxY, uniform, unroll,
} from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, f64, u32, view } from "@tsuba/gpu/types.js";
import { blockReduce, plus } from "./collectives.js";
import { isInRange, scaleFor, spans } from "./rows/common.js";
import {
  loadTile, rowOf, type Run, runOf, sameShape, storeTile, type TileOptions, type Tiling, tilingOf,
} from "./runs.js";
import { isHalf, pairwise, widenedFor } from "./summing.js";

function loadFloats<T extends number>(tiling: Tiling, run: Run<const_view<T, 1>>, tile: u32): f32[] {
  return loadTile(tiling, run, tile, 0).map((value) => value as f32);
}

function dot<T>(a: f32[], b: f32[]): f32 {
  if (isHalf<T>()) return a.reduce((sum, value, i) => sum + value * b[i], 0 as f32);
  return pairwise(
    a.map((value, i): f32 => value * b[i]),
    plus,
  );
}

/** A row that the whole block goes through a tile at a time. `load` reads this thread's part of a tile. */
function tiledRow<T, Tile>(tiling: Tiling, { length }: Run<const_view<T, 1>>, load: (tile: u32) => Tile) {
  const [first, tiles] = [load(0), ceilDiv(length, tiling.size)];
  const perColumn = fast.rcp(length);
  const meanOf = (total: f32): f32 => (isHalf<T>() ? total * perColumn : total / length);
  return {
    forEachTile(visit: (values: Tile, tile: u32) => void): void {
      visit(first, 0);
      for (let tile: u32 = 1; tile < tiles; tile++) visit(load(tile), tile);
    },

    /** The means of some terms over the row. `sumsOf` gives this thread's sum of each term in one tile. */
    means(sumsOf: (values: Tile, tile: u32) => f32[]): f32[] {
      const sums = sumsOf(first, 0).map((sum) => widenedFor<T>(sum));
      for (let tile: u32 = 1; tile < tiles; tile++) sumsOf(load(tile), tile).forEach((sum, i) => (sums[i] += sum));
      return sums.map((sum) => uniform(meanOf(blockReduce(sum, plus, tiling.threads) as f32)));
    },
  };
}

/** Visits this thread's share of a row, one column at a time. That is slower than tiles, but needs few registers. */
function forEachColumn({ threads }: Tiling, columns: u32, visit: (column: u32) => void): void {
  // The compiler unrolls a loop whose rounds are counted, which keeps several loads in flight.
  const rounds = threadIdxX() < columns ? ceilDiv(columns - threadIdxX(), threads) : 0;
  for (let round: u32 = 0; round < rounds; round++) visit(round * threads + threadIdxX());
}

/** The mean of `term` over a row, in f64. The whole block makes the call. */
function preciseMean(tiling: Tiling, columns: u32, term: (column: u32) => f64): f64 {
  let sum: f64 = 0;
  forEachColumn(tiling, columns, (column) => (sum += term(column)));
  return blockReduce(sum, plus, tiling.threads) / columns;
}

/** `1 / sqrt(mean(x * x) + epsilon)`, in f64. */
function preciseScale<T extends number>(tiling: Tiling, x: Run<const_view<T, 1>>, epsilon: f32): f64 {
  return rsqrt(preciseMean(tiling, x.length, (column) => (x.elements.get(column) as f64) ** 2) + epsilon);
}

/**
 * The gradient `dx` of RMSNorm's input, given the gradient `dy` of its output. The weight's gradient is a sum over all
 * rows. Each block adds up its own rows in one row of `parts`, and `sumRows` then adds those.
 */
export function makeRmsNormBackward<T extends number>(
  name: string,
  { threads = 256, items = 16, minBlocks }: TileOptions = {},
) {
  const tiling = tilingOf<T>(threads, items);
  return kernel(
    {
      name,
      block: threads,
      minBlocks,
      grid: (_x, _weight, _dy, _dx, parts) => parts.shape[0],
      expects: (x, weight, dy, dx, parts) =>
        sameShape(x, dy) && sameShape(x, dx) && spans(weight, x) && parts.shape[0] > 0 && parts.shape[1] === x.shape[1],
    },
    (
      x: const_view<T, 2>,
      weight: const_view<T, 1>,
      dy: const_view<T, 2>,
      dx: view<T, 2>,
      parts: view<f32, 2>,
      epsilon: f32,
    ) => {
      const [rows, columns] = x.shape;
      const [weights, part, tiles] = [runOf(weight), rowOf(parts, blockIdxX()), ceilDiv(columns, tiling.size)];
      // The sums of the first tile stay in registers, and the others in `parts`.
      const firstSums = unroll(items).map(() => 0 as f32);
      for (let tile: u32 = 1; tile < tiles; tile++) storeTile(tiling, part, tile, firstSums);

      for (let index = blockIdxX(); index < rows; index += gridDimX()) {
        const [source, gradient, target] = [rowOf(x, index), rowOf(dy, index), rowOf(dx, index)];
        const row = tiledRow(tiling, source, (tile) => ({
          xs: loadFloats(tiling, source, tile),
          dys: loadFloats(tiling, gradient, tile),
        }));
        const weighted = (dys: f32[], tile: u32) =>
          loadFloats(tiling, weights, tile).map((factor, i) => factor * dys[i]);

        const [square, product] = row.means(({ xs, dys }, tile) => [dot<T>(xs, xs), dot<T>(xs, weighted(dys, tile))]);
        let scale = scaleFor<T>(square + epsilon);
        // How much of the weighted gradient points along the normalised row. The norm cancels that part.
        let along = product * scale;
        if (!isInRange(square + epsilon) || !Number.isFinite(along)) {
          const term = (column: u32) =>
            (source.elements.get(column) as f64) * gradient.elements.get(column) * weights.elements.get(column);
          const precise = preciseScale(tiling, source, epsilon);
          [scale, along] = [precise as f32, (preciseMean(tiling, columns, term) * precise) as f32];
        }

        row.forEachTile(({ xs, dys }, tile) => {
          const normalised = xs.map((value) => value * scale);
          const results = weighted(dys, tile).map((value, i) => (value - normalised[i] * along) * scale);
          storeTile(tiling, target, tile, results);
          const add = (sum: f32, i: number) => sum + dys[i] * normalised[i];
          if (tile === 0) for (const i of unroll(items)) firstSums[i] = add(firstSums[i], i);
          else storeTile(tiling, part, tile, loadFloats(tiling, part, tile).map(add));
        });
      }
      storeTile(tiling, part, 0, firstSums);
    },
  );
}

/** Adds the rows of `parts` in f64, in a fixed order. A block takes 32 columns, and its warps share the rows. */
export function makeSumRows<T extends number>(name: string, warps = 32) {
  return kernel(
    {
      name,
      block: [32, warps],
      grid: (parts) => ceilDiv(parts.shape[1], 32),
      expects: (parts, out) => out.shape[0] === parts.shape[1],
    },
    (parts: const_view<f32, 2>, out: view<T, 1>) => {
      const [rows, columns] = parts.shape;
      const [lane, column] = [threadIdxX(), blockIdxX() * 32 + threadIdxX()];
      const sums = sharedArray<f64>(warps * 32);
      let sum: f64 = 0;
      if (column < columns) for (let row = threadIdxY(); row < rows; row += warps) sum += parts.get(row, column);
      sums[threadIdxY() * 32 + lane] = sum;
      syncthreads();
      if (threadIdxY() > 0 || column >= columns) return;
      out.set(
        column,
        unroll(warps)
          .map((warp) => sums[warp * 32 + lane])
          .reduce(plus),
      );
    },
  );
}

export const rmsNormBackward = {
  f32: makeRmsNormBackward<f32>("rms_norm_backward_f32", { minBlocks: 2 }),
  f16: makeRmsNormBackward<f16>("rms_norm_backward_f16"),
  bf16: makeRmsNormBackward<bf16>("rms_norm_backward_bf16"),
};

export const sumRows = {
  f32: makeSumRows<f32>("sum_rows_f32"),
  f16: makeSumRows<f16>("sum_rows_f16"),
  bf16: makeSumRows<bf16>("sum_rows_bf16"),
};
