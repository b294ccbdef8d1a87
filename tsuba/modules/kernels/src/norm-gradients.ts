// The backward passes of the norms. Ordinary rows go to the kernel of rows/gradients.ts, and those here take any. They
// are written thread by thread, to make several sums and results in one pass over a row each, which strips cannot.
// As in norms.ts, the rare row that needs it is done again in f64.

import {
  blockIdxX, clamp, fast, gridDimX, type Kernel, kernel, multiprocessorCount, overloads, routine, rsqrt, scratch,
  sharedArray, syncthreads, threadIdxX, threadIdxY, typeName, uniform, unroll,
} from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, f64, u32, view } from "@tsuba/gpu/types.js";
import { blockReduce, plus, WARP } from "./collectives.js";
import type { Rank } from "./copy.js";
import { add, mapElements } from "./layers/elementwise.js";
import { isInRange, scaleFor, spans } from "./rows/common.js";
import { LONG, makeTeamNormBackward, SHORT } from "./rows/gradients.js";
import { lanesFor } from "./rows/plan.js";
import { scalarsFor } from "./rows/statistics.js";
import {
  leftIn, loadTile, placeOf, rowOf, type Run, runOf, sameShape, storeTile, type TileOptions, type Tiling, tilingOf,
  vectorWidth,
} from "./runs.js";
import { byType, hasAlignedRows, isAlignedMatrix, isEmpty, rowsOf, staged, writeRows } from "./staging.js";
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
      const totals = blockReduce(sums, (a, b) => a.map((sum, i) => sum + b[i]), tiling.threads);
      return totals.map((total) => uniform(meanOf(total as f32)));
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

/** Each column's sum over this block's rows. The first tile's stay in registers, and the others in `parts`. */
function columnSums(tiling: Tiling, parts: view<f32, 2>) {
  const [part, first] = [rowOf(parts, blockIdxX()), unroll(tiling.items).map(() => 0 as f32)];
  for (let tile: u32 = 1; tile < ceilDiv(part.length, tiling.size); tile++) storeTile(tiling, part, tile, first);
  return {
    update(tile: u32, add: (sum: f32, item: number) => f32): void {
      if (tile === 0) for (const i of unroll(tiling.items)) first[i] = add(first[i], i);
      else storeTile(tiling, part, tile, loadFloats(tiling, part, tile).map(add));
    },
    finish: () => storeTile(tiling, part, 0, first),
  };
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
      const [weights, sums] = [runOf(weight), columnSums(tiling, parts)];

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
          sums.update(tile, (sum, i) => sum + dys[i] * normalised[i]);
        });
      }
      sums.finish();
    },
  );
}

/** The same for LayerNorm, with partial sums for the bias too. */
function makeLayerNormBackward<T extends number>(name: string) {
  const tiling = tilingOf<T>(512, 8);
  return kernel(
    {
      name,
      block: tiling.threads,
      grid: (_x, _weight, _dy, _dx, parts) => parts.shape[0],
      expects: (x, weight, dy, dx, parts, biasParts) =>
        sameShape(x, dy) && sameShape(x, dx) && spans(weight, x) &&
        parts.shape[0] > 0 && parts.shape[1] === x.shape[1] && sameShape(parts, biasParts),
    },
    (
      x: const_view<T, 2>,
      weight: const_view<T, 1>,
      dy: const_view<T, 2>,
      dx: view<T, 2>,
      parts: view<f32, 2>,
      biasParts: view<f32, 2>,
      epsilon: f32,
    ) => {
      const [rows, columns] = x.shape;
      const [weights, sums, biasSums] = [runOf(weight), columnSums(tiling, parts), columnSums(tiling, biasParts)];

      for (let index = blockIdxX(); index < rows; index += gridDimX()) {
        const [source, gradient, target] = [rowOf(x, index), rowOf(dy, index), rowOf(dx, index)];
        const row = tiledRow(tiling, source, (tile) => ({
          xs: loadFloats(tiling, source, tile),
          dys: loadFloats(tiling, gradient, tile),
        }));
        const weighted = (dys: f32[], tile: u32) =>
          loadFloats(tiling, weights, tile).map((factor, i) => factor * dys[i]);

        // The mean is `centre + offset`, where the offset is what rounding the centre has left.
        let [centre, slope] = row.means(({ xs, dys }, tile) =>
          [xs, weighted(dys, tile)].map((terms) => pairwise(terms, plus)),
        );
        const centred = (xs: f32[], tile: u32) =>
          xs.map((value, i): f32 => (placeOf(tiling, i) < leftIn(tiling, source, tile) ? value - centre : 0));
        let [offset, square, along] = row.means(({ xs, dys }, tile) => {
          const offsets = centred(xs, tile);
          return [pairwise(offsets, plus), dot<T>(offsets, offsets), dot<T>(offsets, weighted(dys, tile))];
        });
        const radicand = Math.max(square - offset * offset, 0) + epsilon;
        let scale = scaleFor<T>(radicand);
        along = (along - offset * slope) * scale;
        if (!isInRange(radicand) || !Number.isFinite(along) || offset * offset > square / 2) {
          const meanOf = (term: (column: u32) => f64) => preciseMean(tiling, columns, term);
          const mean = meanOf((column) => source.elements.get(column) as f64);
          const deviation = (column: u32) => (source.elements.get(column) as f64) - mean;
          const precise = rsqrt(meanOf((column) => deviation(column) ** 2) + epsilon);
          const product = meanOf((at) => deviation(at) * gradient.elements.get(at) * weights.elements.get(at));
          [centre, offset] = [mean as f32, (mean - (mean as f32)) as f32];
          [scale, along] = [precise as f32, (product * precise) as f32];
        }

        row.forEachTile(({ xs, dys }, tile) => {
          const normalised = xs.map((value) => (value - centre - offset) * scale);
          const results = weighted(dys, tile).map((value, i) => (value - slope - normalised[i] * along) * scale);
          storeTile(tiling, target, tile, results);
          sums.update(tile, (sum, i) => sum + dys[i] * normalised[i]);
          biasSums.update(tile, (sum, i) => sum + dys[i]);
        });
      }
      sums.finish();
      biasSums.finish();
    },
  );
}

/** Adds the rows of `parts` in f64, in a fixed order. A block takes 32 columns, and its warps share the rows. */
export function makeSumRows<T extends number>(name: string, warps = 32) {
  return kernel(
    {
      name,
      early: true,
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

export const sumRows = {
  f32: makeSumRows<f32>("sum_rows_f32"),
  f16: makeSumRows<f16>("sum_rows_f16"),
  bf16: makeSumRows<bf16>("sum_rows_bf16"),
};

/** In a routine: a backward pass. `anyRows` is the kernel for the rows that no team takes. */
function launchBackward<T extends number>(
  [ofShort, ofLong, anyRows]: Kernel[],
  [x, weight, dy, ...bypass]: const_view<T, any>[],
  dx: view<T, Rank>,
  gradients: view<T, 1>[],
  epsilon: f32,
): void {
  const [rows, slopes] = [rowsOf(x, isAlignedMatrix), rowsOf(dy, isAlignedMatrix)];
  const passed = bypass.map((given) => rowsOf(given, isAlignedMatrix));
  const [weights, [count, columns]] = [staged(weight, isAlignedMatrix(weight)), rows.shape];
  const type = typeName<T>() as "f32";
  const [many, few] = [SHORT, LONG].map(({ vectors }) => lanesFor(ceilDiv(columns, vectors * vectorWidth<T>())));
  const isShort = many <= WARP || many === few;
  const [lanes, threads] = [isShort ? many : few, isShort ? SHORT.threads : LONG.threads];

  function launch(to: view<T, 2>): void {
    const isLean =
      !isEmpty(to) && lanes <= threads && columns % vectorWidth<T>() === 0 &&
      [rows, slopes, to, ...passed].every((matrix) => hasAlignedRows<T>(matrix));
    // A multiprocessor has one block of as many teams as fit, unless that leaves others idle.
    const [fewest, multiprocessors] = [ceilDiv(WARP, lanes), multiprocessorCount()];
    const together = Math.min(ceilDiv(count, fewest * multiprocessors) * fewest, Math.floor(threads / lanes));
    const blocks = isLean ? Math.min(ceilDiv(count, together), multiprocessors) : clamp(count, 1, 4 * multiprocessors);
    // Each matrix of sums starts at a multiple of 16 bytes.
    const parts = scratch<f32, 3>([gradients.length, blocks, ceilDiv(columns, 4) * 4]).slice(0, columns, 2);
    const [sums, scalars] = [gradients.map((_, i) => parts.row(i)), scalarsFor(to, epsilon)];
    const inTeams = (teams: Kernel) =>
      teams.launch({ block: [lanes, together] }, rows, weights, slopes, passed[0] ?? null, to, parts, scalars);
    if (isLean && isShort) inTeams(ofShort);
    else if (isLean) inTeams(ofLong);
    else if (passed.length === 0) anyRows.launch({}, rows, weights, slopes, to, ...sums, epsilon);
    else {
      const throughNorm = scratch<T, 2>(to.shape);
      anyRows.launch({}, rows, weights, slopes, throughNorm, ...sums, epsilon);
      mapElements<T>(add[type], [throughNorm, passed[0]], [to]);
    }
    gradients.forEach((gradient, i) => (sumRows[type] as Kernel).launch({}, sums[i], gradient));
  }
  writeRows(dx, launch, isAlignedMatrix);
}

const teamsOf = <T extends number>(name: string, isCentred: boolean): Kernel[] => [
  makeTeamNormBackward<T>(`${name}_short`, isCentred, SHORT),
  makeTeamNormBackward<T>(`${name}_long`, isCentred, LONG),
];

function rmsNormBackwardOf<T extends number>(name: string, anyRows: Kernel) {
  type Given = const_view<T, Rank>;
  const kernels = [...teamsOf<T>(name, false), anyRows];
  const plain = routine(
    {
      name,
      padded: ["x", "dy", "dx"],
      results: (x, weight) => ({ dx: x.shape, dweight: weight.shape }),
      expects: (x, weight, dy, dx, dweight) =>
        sameShape(x, dy) && sameShape(x, dx) && spans(weight, x) && spans(dweight, x),
    },
    (x: Given, weight: const_view<T, 1>, dy: Given, dx: view<T, Rank>, dweight: view<T, 1>, epsilon: f32) =>
      launchBackward<T>(kernels, [x, weight, dy], dx, [dweight], epsilon),
  );
  const residual = routine(
    {
      name: `residual_${name}`,
      padded: ["summed", "dy", "dsummed", "dx"],
      results: (summed, weight) => ({ dx: summed.shape, dweight: weight.shape }),
      expects: (summed, weight, dy, dsummed) =>
        sameShape(summed, dy) && sameShape(summed, dsummed) && spans(weight, summed),
    },
    (
      summed: Given,
      weight: const_view<T, 1>,
      dy: Given,
      dsummed: Given,
      dx: view<T, Rank>,
      dweight: view<T, 1>,
      epsilon: f32,
    ) => launchBackward<T>(kernels, [summed, weight, dy, dsummed], dx, [dweight], epsilon),
  );
  return { plain, residual };
}

function layerNormBackwardOf<T extends number>(name: string) {
  type Given = const_view<T, Rank>;
  const kernels = [...teamsOf<T>(name, true), makeLayerNormBackward<T>(`${name}_general`)];
  const plain = routine(
    {
      name,
      padded: ["x", "dy", "dx"],
      results: (x, weight) => ({ dx: x.shape, dweight: weight.shape, dbias: weight.shape }),
      expects: (x, weight, dy, dx, dweight, dbias) =>
        sameShape(x, dy) && sameShape(x, dx) && spans(weight, x) && spans(dweight, x) && spans(dbias, x),
    },
    (
      x: Given,
      weight: const_view<T, 1>,
      dy: Given,
      dx: view<T, Rank>,
      dweight: view<T, 1>,
      dbias: view<T, 1>,
      epsilon: f32,
    ) => launchBackward<T>(kernels, [x, weight, dy], dx, [dweight, dbias], epsilon),
  );
  const residual = routine(
    {
      name: `residual_${name}`,
      padded: ["summed", "dy", "dsummed", "dx"],
      results: (summed, weight) => ({ dx: summed.shape, dweight: weight.shape, dbias: weight.shape }),
      expects: (summed, weight, dy, dsummed) =>
        sameShape(summed, dy) && sameShape(summed, dsummed) && spans(weight, summed),
    },
    (
      summed: Given,
      weight: const_view<T, 1>,
      dy: Given,
      dsummed: Given,
      dx: view<T, Rank>,
      dweight: view<T, 1>,
      dbias: view<T, 1>,
      epsilon: f32,
    ) => launchBackward<T>(kernels, [summed, weight, dy, dsummed], dx, [dweight, dbias], epsilon),
  );
  return { plain, residual };
}

const inParts = {
  f32: makeRmsNormBackward<f32>("rms_norm_backward_f32", { minBlocks: 2 }),
  f16: makeRmsNormBackward<f16>("rms_norm_backward_f16"),
  bf16: makeRmsNormBackward<bf16>("rms_norm_backward_bf16"),
};

const ofRms = [
  rmsNormBackwardOf<f32>("rms_norm_gradients_f32", inParts.f32),
  rmsNormBackwardOf<f16>("rms_norm_gradients_f16", inParts.f16),
  rmsNormBackwardOf<bf16>("rms_norm_gradients_bf16", inParts.bf16),
] as const;

const ofLayer = {
  f32: layerNormBackwardOf<f32>("layer_norm_gradients_f32"),
  f16: layerNormBackwardOf<f16>("layer_norm_gradients_f16"),
  bf16: layerNormBackwardOf<bf16>("layer_norm_gradients_bf16"),
};

export const rmsNormBackward = overloads([ofRms[0].plain, ofRms[1].plain, ofRms[2].plain], inParts);
export const layerNormBackward = byType({ f32: ofLayer.f32.plain, f16: ofLayer.f16.plain, bf16: ofLayer.bf16.plain });
export const residualRmsNormBackward = overloads(ofRms.map(({ residual }) => residual));
export const residualLayerNormBackward = overloads(Object.values(ofLayer).map(({ residual }) => residual));
