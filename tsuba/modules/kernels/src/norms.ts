// Normalisation of rows, computed in f32.
//
// f32 is not enough for the statistics of every row: squares may overflow or vanish, and a large mean hides a small
// variance. So each kernel checks its statistics, and does the rare row that needs it again in f64.

import { fast, routine, rsqrt } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, f64, u32, view } from "@tsuba/gpu/types.js";
import { corner, type Region, store, type Strip, strip, sum, tileKernel, tileOf } from "@tsuba/tiles/index.js";
import { copy, type Rank } from "./copy.js";
import { isInRange, rowSpec, scaleFor, spans, sumFor } from "./rows/common.js";
import { makeTeamLayerNorm, makeTeamRmsNorm } from "./rows/kernels.js";
import { teamsFor } from "./rows/plan.js";
import { sameShape, type TileOptions } from "./runs.js";
import { byType, type Float, isEmpty, stagingFor } from "./staging.js";
import { isHalf } from "./summing.js";

const meanFor = <T>(terms: Strip, columns: u32): f32 =>
  isHalf<T>() ? sumFor<T>(terms) * fast.rcp(columns) : (sumFor<T>(terms) as f32) / columns;

const squares = (values: Strip) => values.map((value) => value * value);

/** A row of a matrix, or a vector, with one column for each thread. That is slow, but leaves registers for f64. */
const narrow = (from: any, row: number, threads: number): Region<number> =>
  tileOf(from, from.shape.length === 1 ? [0] : [row, 0], [threads]);

/** `1 / sqrt(mean(x * x) + epsilon)`, in f64. */
const preciseScale = (x: Strip, columns: u32, epsilon: f32): f64 => rsqrt(sum(squares(x)) / columns + epsilon);

/** `out = x / sqrt(mean(x * x) + epsilon) * weight`. */
export function makeRmsNorm<T extends number>(name: string, options: TileOptions = {}) {
  const spec = rowSpec(options);
  return tileKernel(
    { name, ...spec, over: (x) => [x.shape[0], 1], expects: (x, weight, out) => sameShape(x, out) && spans(weight, x) },
    (x: const_view<T, 2>, weight: const_view<T, 1>, out: view<T, 2>, epsilon: f32) => {
      const [row, columns] = [strip(x), x.shape[1]];
      const radicand = meanFor<T>(squares(row), columns) + epsilon;
      if (isInRange(radicand)) return store(out, row.mul(scaleFor<T>(radicand)).mul(strip(weight)));

      const [source, weights, target] = [x, weight, out].map((whole) => narrow(whole, corner()[0], spec.threads));
      const precise = strip(source).to<f64>();
      store(target, precise.mul(preciseScale(precise, columns, epsilon)).mul(strip(weights)));
    },
  );
}

/** `out = (x - mean(x)) / sqrt(variance(x) + epsilon) * weight + bias`. */
export function makeLayerNorm<T extends number>(name: string, options: TileOptions = {}) {
  const spec = rowSpec(options);
  return tileKernel(
    {
      name,
      ...spec,
      over: (x) => [x.shape[0], 1],
      expects: (x, weight, bias, out) => sameShape(x, out) && spans(weight, x) && spans(bias, x),
    },
    (x: const_view<T, 2>, weight: const_view<T, 1>, bias: const_view<T, 1>, out: view<T, 2>, epsilon: f32) => {
      const [row, columns] = [strip(x), x.shape[1]];
      const mean = meanFor<T>(row, columns);
      const centred = row.sub(mean);
      const variance = meanFor<T>(squares(centred), columns);
      // The mean's rounding error shows in the result once the mean is this many standard deviations from 0.
      const farthest = isHalf<T>() ? 64 : 2;
      if (isInRange(variance + epsilon) && Math.abs(mean) <= farthest * fast.sqrt(variance))
        return store(
          out,
          centred
            .mul(scaleFor<T>(variance + epsilon))
            .mul(strip(weight))
            .add(strip(bias)),
        );

      const [source, weights, biases, target] = [x, weight, bias, out].map((whole) =>
        narrow(whole, corner()[0], spec.threads),
      );
      const precise = strip(source).to<f64>();
      const offsets = precise.sub(sum(precise) / columns);
      store(
        target,
        offsets
          .mul(preciseScale(offsets, columns, epsilon))
          .mul(strip(weights))
          .add(strip(biases)),
      );
    },
  );
}

const perColumn = (x: const_view<unknown, 2>): f64 => 1 / (x.shape[1] as f64);

function rmsNormOf<T extends number>(type: Float) {
  const [name, staged] = [`rms_norm_${type}`, stagingFor<T>(copy[type])];
  const launch = teamsFor<T>(name, (stem, form) => makeTeamRmsNorm<T>(stem, form), 4);
  return routine(
    {
      name,
      padded: ["x", "out"],
      results: (x) => ({ out: x.shape }),
      expects: (x, weight, out) => sameShape(x, out) && spans(weight, x),
    },
    (x: const_view<T, Rank>, weight: const_view<T, 1>, out: view<T, Rank>, epsilon: f32) => {
      if (isEmpty(out)) return;
      const inputs = [staged.rows(x), staged.vector(weight)];
      staged.toRows(out, (to) => launch(inputs, to, [epsilon, perColumn(to)]));
    },
  );
}

function layerNormOf<T extends number>(type: Float) {
  const [name, staged] = [`layer_norm_${type}`, stagingFor<T>(copy[type])];
  const launch = teamsFor<T>(name, (stem, form) => makeTeamLayerNorm<T>(stem, form), 4);
  return routine(
    {
      name,
      padded: ["x", "out"],
      results: (x) => ({ out: x.shape }),
      expects: (x, weight, bias, out) => sameShape(x, out) && spans(weight, x) && spans(bias, x),
    },
    (x: const_view<T, Rank>, weight: const_view<T, 1>, bias: const_view<T, 1>, out: view<T, Rank>, epsilon: f32) => {
      if (isEmpty(out)) return;
      const inputs = [staged.rows(x), staged.vector(weight), staged.vector(bias)];
      staged.toRows(out, (to) => launch(inputs, to, [epsilon, perColumn(to)]));
    },
  );
}

export const rmsNorm = byType({ f32: rmsNormOf<f32>("f32"), f16: rmsNormOf<f16>("f16"), bf16: rmsNormOf<bf16>("bf16") });

export const layerNorm = byType({
  f32: layerNormOf<f32>("f32"),
  f16: layerNormOf<f16>("f16"),
  bf16: layerNormOf<bf16>("bf16"),
});
