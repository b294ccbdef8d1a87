// Normalisation of rows, computed in f32. As in softmax.ts, a block takes a row and keeps its first tile in registers.

import {
  blockIdxX, gridDimX, kernel, rsqrt, sharedArray, syncthreads, threadIdxX, threadIdxY, unroll,
} from "@tsuba/gpu/lang.js";
import type { bf16, const_ptr, const_view, f16, f32, u32, view } from "@tsuba/gpu/types.js";
import { blockReduce, plus } from "./collectives.js";
import {
  hasRuns, leftIn, loadTile, placeOf, rowOf, type Run, runOf, sameShape, storeTile, type TileOptions, type Tiling,
  tilingOf,
} from "./runs.js";

function loadFloats<T extends number>(tiling: Tiling, run: Run<const_ptr<T>>, tile: u32): f32[] {
  return loadTile(tiling, run, tile, 0).map((value) => value as f32);
}

/** Calls `visit` for each tile of a row, given the first, which is in registers already. */
function forEachTile<Tile>(
  tiling: Tiling,
  columns: u32,
  first: Tile,
  load: (tile: u32) => Tile,
  visit: (values: Tile, tile: u32) => void,
): void {
  visit(first, 0);
  for (let tile: u32 = 1; tile < ceilDiv(columns, tiling.size); tile++) visit(load(tile), tile);
}

const dot = (a: f32[], b: f32[]): f32 => a.reduce((sum, value, i) => sum + value * b[i], 0 as f32);
const spans = <T>(vector: const_view<T, 1>, x: const_view<T, 2>) => vector.shape[0] === x.shape[1] && hasRuns(vector);

/** `out = x / sqrt(mean(x * x) + epsilon) * weight`. */
export function makeRmsNorm<T extends number>(
  name: string,
  { threads = 256, items = 16, minBlocks }: TileOptions = {},
) {
  const tiling = tilingOf<T>(threads, items);
  return kernel(
    {
      name,
      block: threads,
      minBlocks,
      grid: (x) => x.shape[0],
      expects: (x, weight, out) => sameShape(x, out) && spans(weight, x) && hasRuns(x) && hasRuns(out),
    },
    (x: const_view<T, 2>, weight: const_view<T, 1>, out: view<T, 2>, epsilon: f32) => {
      const [row, columns] = [blockIdxX(), x.shape[1]];
      const load = (tile: u32) => loadFloats(tiling, rowOf(x, row), tile);
      const first = load(0);

      let squares: f32 = 0;
      forEachTile(tiling, columns, first, load, (values) => (squares += dot(values, values)));
      const scale = rsqrt(blockReduce(squares, plus, threads) / columns + epsilon);

      forEachTile(tiling, columns, first, load, (values, tile) => {
        const weights = loadFloats(tiling, runOf(weight), tile);
        storeTile(
          tiling,
          rowOf(out, row),
          tile,
          values.map((value, i) => value * scale * weights[i]),
        );
      });
    },
  );
}

/** `out = (x - mean(x)) / sqrt(variance(x) + epsilon) * weight + bias`. */
export function makeLayerNorm<T extends number>(
  name: string,
  { threads = 256, items = 16, minBlocks }: TileOptions = {},
) {
  const tiling = tilingOf<T>(threads, items);
  return kernel(
    {
      name,
      block: threads,
      minBlocks,
      grid: (x) => x.shape[0],
      expects: (x, weight, bias, out) =>
        sameShape(x, out) && spans(weight, x) && spans(bias, x) && hasRuns(x) && hasRuns(out),
    },
    (x: const_view<T, 2>, weight: const_view<T, 1>, bias: const_view<T, 1>, out: view<T, 2>, epsilon: f32) => {
      const [row, columns] = [blockIdxX(), x.shape[1]];
      const source = rowOf(x, row);
      const load = (tile: u32) => loadFloats(tiling, source, tile);
      const first = load(0);

      let sum: f32 = 0;
      forEachTile(tiling, columns, first, load, (values) => (sum += values.reduce(plus)));
      const mean = blockReduce(sum, plus, threads) / columns;

      // Summing squares around the mean, in a second step, loses nothing when the mean is large.
      let squares: f32 = 0;
      forEachTile(tiling, columns, first, load, (values, tile) => {
        const [offsets, left] = [values.map((value) => value - mean), leftIn(tiling, source, tile)];
        if (left < tiling.size) for (const i of unroll(items)) if (placeOf(tiling, i) >= left) offsets[i] = 0;
        squares += dot(offsets, offsets);
      });
      const scale = rsqrt(blockReduce(squares, plus, threads) / columns + epsilon);

      forEachTile(tiling, columns, first, load, (values, tile) => {
        const [weights, biases] = [loadFloats(tiling, runOf(weight), tile), loadFloats(tiling, runOf(bias), tile)];
        storeTile(
          tiling,
          rowOf(out, row),
          tile,
          values.map((value, i) => (value - mean) * scale * weights[i] + biases[i]),
        );
      });
    },
  );
}

/**
 * RMSNorm's gradient `dx`, given `dy`, that of its output. The weight's gradient is a sum over all rows: each block
 * adds up its own rows in one row of `parts`, and `sumRows` finishes it.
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
        sameShape(x, dy) &&
        sameShape(x, dx) &&
        spans(weight, x) &&
        parts.shape[0] > 0 &&
        parts.shape[1] === x.shape[1] &&
        hasRuns(x) &&
        hasRuns(dy) &&
        hasRuns(dx) &&
        hasRuns(parts),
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
      const [part, tiles] = [rowOf(parts, blockIdxX()), ceilDiv(columns, tiling.size)];
      const firstSums = unroll(items).map(() => 0 as f32);
      for (let tile: u32 = 1; tile < tiles; tile++) storeTile(tiling, part, tile, firstSums);

      for (let row = blockIdxX(); row < rows; row += gridDimX()) {
        const load = (tile: u32) => ({
          xs: loadFloats(tiling, rowOf(x, row), tile),
          dys: loadFloats(tiling, rowOf(dy, row), tile),
        });
        const weighted = (dys: f32[], tile: u32) =>
          loadFloats(tiling, runOf(weight), tile).map((each, i) => each * dys[i]);
        const first = load(0);

        let squares: f32 = 0;
        let products: f32 = 0;
        forEachTile(tiling, columns, first, load, ({ xs, dys }, tile) => {
          squares += dot(xs, xs);
          products += dot(xs, weighted(dys, tile));
        });
        const scale = rsqrt(blockReduce(squares, plus, threads) / columns + epsilon);
        const shared = (blockReduce(products, plus, threads) / columns) * scale * scale;

        forEachTile(tiling, columns, first, load, ({ xs, dys }, tile) => {
          storeTile(
            tiling,
            rowOf(dx, row),
            tile,
            weighted(dys, tile).map((each, i) => (each - xs[i] * shared) * scale),
          );
          const term = (i: number) => dys[i] * xs[i] * scale;
          if (tile === 0) for (const i of unroll(items)) firstSums[i] += term(i);
          else
            storeTile(
              tiling,
              part,
              tile,
              loadFloats(tiling, part, tile).map((sum, i) => sum + term(i)),
            );
        });
      }
      storeTile(tiling, part, 0, firstSums);
    },
  );
}

/** Adds the rows of `parts`, in a fixed order. A block takes 32 columns, and each of its warps some of the rows. */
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
      const sums = sharedArray<f32>(warps * 32);
      let sum: f32 = 0;
      if (column < columns) for (let row = threadIdxY(); row < rows; row += warps) sum += parts.get(row, column);
      sums[threadIdxY() * 32 + lane] = sum;
      syncthreads();
      if (threadIdxY() === 0 && column < columns)
        out.set(
          column,
          unroll(warps)
            .map((warp) => sums[warp * 32 + lane])
            .reduce(plus),
        );
    },
  );
}

export const rmsNorm = {
  f32: makeRmsNorm<f32>("rms_norm_f32"),
  f16: makeRmsNorm<f16>("rms_norm_f16"),
  bf16: makeRmsNorm<bf16>("rms_norm_bf16"),
};

export const layerNorm = {
  f32: makeLayerNorm<f32>("layer_norm_f32"),
  f16: makeLayerNorm<f16>("layer_norm_f16", { minBlocks: 5 }),
  bf16: makeLayerNorm<bf16>("layer_norm_bf16", { minBlocks: 6 }),
};

export const rmsNormBackward = {
  f32: makeRmsNormBackward<f32>("rms_norm_backward_f32"),
  f16: makeRmsNormBackward<f16>("rms_norm_backward_f16"),
  bf16: makeRmsNormBackward<bf16>("rms_norm_backward_bf16"),
};

export const sumRows = {
  f32: makeSumRows<f32>("sum_rows_f32"),
  f16: makeSumRows<f16>("sum_rows_f16"),
  bf16: makeSumRows<bf16>("sum_rows_bf16"),
};
