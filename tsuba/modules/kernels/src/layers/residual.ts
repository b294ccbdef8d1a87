// Norms that first add a residual. They give the sum, rounded to its type, and the norm of that.

import { type Kernel, kernel, overloads, routine, typeName } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { type Rank, RANK, withRank } from "../copy.js";
import { layerNorm, rmsNorm } from "../norms.js";
import { isFilled, spans } from "../rows/common.js";
import { blocksOf, lanesFor } from "../rows/plan.js";
import { normalise, type Scalars, scalarsFor, statisticsOf } from "../rows/statistics.js";
import { joinTeam, specOf } from "../rows/team.js";
import { sameShape, vectorWidth } from "../runs.js";
import { hasAlignedRows, isEmpty, rowsOf, staged } from "../staging.js";
import { add, mapElements, writeAllRows } from "./elementwise.js";

const MOST_THREADS = 1024;

/** For rows of whole, aligned vectors. `affine` has the weight, and for LayerNorm the bias. */
function makeTeamNorm<T extends number, Affine extends const_view<T, 1>[]>(name: string, vectors: number) {
  type Rows = const_view<T, 2>;
  const form = { vectors, isLean: true };
  return kernel(
    {
      ...specOf(name, form),
      expects: (x, residual, affine, summed, out) =>
        [x, residual, summed].every((matrix) => sameShape(matrix, out)) && isFilled(out) &&
        affine.every((vector) => spans(vector, out)),
    },
    (x: Rows, residual: Rows, affine: Affine, summed: view<T, 2>, out: view<T, 2>, scalars: Scalars) => {
      const [row, isCentred] = [joinTeam<T>(out, form), affine.length > 1];
      const [xs, residuals] = [row.load(x), row.load(residual)];
      const [weights, ...biases] = affine.map((vector) => row.loadVector(vector, vectors > 2 ? 0 : vectors));
      const rounded = (a: f32, b: f32) => (a + b) as T as f32;
      const sums = row.keep((i) => xs(i).map((value, j) => rounded(value, residuals(i)[j])));
      joinTeam<T>(summed, form).store(sums);
      const first = isCentred ? () => rounded(x.get(row.index, 0), residual.get(row.index, 0)) : undefined;
      const norm = statisticsOf<T>(row, sums, scalars, { first });
      row.store((i) => {
        const [values, added] = [sums(i), biases.map((bias) => bias(i))];
        return weights(i).map((factor, j) =>
          isCentred ? normalise(norm, values[j]) * factor + added[0][j] : normalise(norm, values[j]) * factor,
        );
      });
    },
  );
}

/** In a routine. Rows that no team takes get two launches: the sum, and then the `plain` norm. */
function launchNorm<T extends number>(
  [short, long, plain]: Kernel[],
  inputs: const_view<T, Rank>[],
  affine: const_view<T, 1>[],
  results: view<T, Rank>[],
  epsilon: f32,
): void {
  if (isEmpty(results[0])) return;
  const [x, residual] = inputs.map((input) => rowsOf(input));
  const vectors = affine.map((vector) => staged(vector, hasAlignedRows<T>(vector)));
  writeAllRows<T>(results, ([summed, out]) => {
    const [[rows, columns], width] = [out.shape, vectorWidth<T>()];
    const [few, usual] = [2, 4].map((held) => lanesFor(ceilDiv(columns, held * width)));
    const isLean = columns % width === 0 && [x, residual, summed, out].every((matrix) => hasAlignedRows<T>(matrix));
    const given = [x, residual, vectors, summed, out, scalarsFor(out, epsilon)];
    if (!isLean || usual > MOST_THREADS) {
      mapElements<T>(add[typeName<T>() as "f32"], [x, residual], [summed]);
      plain.launch({}, withRank(summed, RANK), ...vectors, withRank(out, RANK), epsilon);
    } else if (few <= MOST_THREADS / 2) short.launch(blocksOf(rows, few), ...given);
    else long.launch(blocksOf(rows, usual), ...given);
  });
}

const teamsOf = <T extends number, Affine extends const_view<T, 1>[]>(name: string): Kernel[] => [
  makeTeamNorm<T, Affine>(`${name}_lean_2`, 2),
  makeTeamNorm<T, Affine>(`${name}_lean_4`, 4),
];

function normsOf<T extends number>(type: string, plainRms: any, plainLayer: any) {
  type Given = const_view<T, Rank>;
  type Result = view<T, Rank>;
  type Vector = const_view<T, 1>;
  const [rmsName, layerName] = [`residual_rms_norm_${type}`, `residual_layer_norm_${type}`];
  const ofRms = [...teamsOf<T, [Vector]>(rmsName), plainRms];
  const ofLayer = [...teamsOf<T, [Vector, Vector]>(layerName), plainLayer];
  const padded = ["x", "residual", "summed", "out"] as const;
  return {
    rms: routine(
      {
        name: rmsName,
        padded,
        results: (x) => ({ summed: x.shape, out: x.shape }),
        expects: (x, residual, weight) => sameShape(x, residual) && spans(weight, x),
      },
      (x: Given, residual: Given, weight: Vector, summed: Result, out: Result, epsilon: f32) =>
        launchNorm<T>(ofRms, [x, residual], [weight], [summed, out], epsilon),
    ),
    layer: routine(
      {
        name: layerName,
        padded,
        results: (x) => ({ summed: x.shape, out: x.shape }),
        expects: (x, residual, weight, bias) => sameShape(x, residual) && spans(weight, x) && spans(bias, x),
      },
      (x: Given, residual: Given, weight: Vector, bias: Vector, summed: Result, out: Result, epsilon: f32) =>
        launchNorm<T>(ofLayer, [x, residual], [weight, bias], [summed, out], epsilon),
    ),
  };
}

const all = [
  normsOf<bf16>("bf16", rmsNorm.bf16, layerNorm.bf16),
  normsOf<f16>("f16", rmsNorm.f16, layerNorm.f16),
  normsOf<f32>("f32", rmsNorm.f32, layerNorm.f32),
];

export const residualRmsNorm = overloads(all.map(({ rms }) => rms));
export const residualLayerNorm = overloads(all.map(({ layer }) => layer));
