// Normalisation of rows, computed in f32.
//
// The routines launch the kernels of rows/. A factory makes one kernel for rows of any length, in which a block takes a
// row as a strip. It checks its statistics, and does the rare row for which f32 is not enough again in f64.

import { fast, routine, rsqrt } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, f64, u32, view } from "@tsuba/gpu/types.js";
import { corner, type Region, store, type Strip, strip, sum, tileKernel, tileOf } from "@tsuba/tiles/index.js";
import type { Rank } from "./copy.js";
import { isInRange, rowSpec, scaleFor, spans, sumFor } from "./rows/common.js";
import { makeTeamLayerNorm, makeTeamRmsNorm } from "./rows/kernels.js";
import { launchTeams, teamsFor } from "./rows/plan.js";
import { scalarsFor } from "./rows/statistics.js";
import { hasRuns, sameShape, type TileOptions } from "./runs.js";
import { byType, isEmpty, rowsOf, staged, writeRows } from "./staging.js";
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

function rmsNormOf<T extends number>(name: string) {
  const teams = teamsFor(name, (stem, form) => makeTeamRmsNorm<T>(stem, form));
  return routine(
    {
      name,
      padded: ["x", "out"],
      results: (x) => ({ out: x.shape }),
      expects: (x, weight, out) => sameShape(x, out) && spans(weight, x),
    },
    (x: const_view<T, Rank>, weight: const_view<T, 1>, out: view<T, Rank>, epsilon: f32) => {
      if (isEmpty(out)) return;
      const inputs = [rowsOf(x), staged(weight, hasRuns(weight))];
      writeRows(out, (to) => launchTeams<T>(teams, inputs, to, [scalarsFor(to, epsilon)]));
    },
  );
}

function layerNormOf<T extends number>(name: string) {
  const teams = teamsFor(name, (stem, form) => makeTeamLayerNorm<T>(stem, form));
  return routine(
    {
      name,
      padded: ["x", "out"],
      results: (x) => ({ out: x.shape }),
      expects: (x, weight, bias, out) => sameShape(x, out) && spans(weight, x) && spans(bias, x),
    },
    (x: const_view<T, Rank>, weight: const_view<T, 1>, bias: const_view<T, 1>, out: view<T, Rank>, epsilon: f32) => {
      if (isEmpty(out)) return;
      const inputs = [rowsOf(x), staged(weight, hasRuns(weight)), staged(bias, hasRuns(bias))];
      writeRows(out, (to) => launchTeams<T>(teams, inputs, to, [scalarsFor(to, epsilon)]));
    },
  );
}

export const rmsNorm = byType({
  f32: rmsNormOf<f32>("rms_norm_f32"),
  f16: rmsNormOf<f16>("rms_norm_f16"),
  bf16: rmsNormOf<bf16>("rms_norm_bf16"),
});

export const layerNorm = byType({
  f32: layerNormOf<f32>("layer_norm_f32"),
  f16: layerNormOf<f16>("layer_norm_f16"),
  bf16: layerNormOf<bf16>("layer_norm_bf16"),
});
