// A linear layer in training: the forward pass with GELU, and the two halves of the backward pass.

import {
  type Kernel, multiprocessorCount, routine, scratch, swapAxes, targetHas,
} from "@tsuba/gpu/lang.js";
import type { bf16, bool, const_view, f16, f32, f64, view } from "@tsuba/gpu/types.js";
import { RANK, type Rank, withRank } from "../../copy.js";
import { sumRows } from "../../norm-gradients.js";
import { vectorWidth } from "../../runs.js";
import {
  byType, hasAlignedRows, hasShape, isEmpty, rowsOf, staged, withColumns, writeRows,
} from "../../staging.js";
import { linear, matmul } from "../index.js";
import { makeJoin } from "../kernels.js";
import { makeActivatedProduct, makeScaledProduct, TILE } from "./epilogues.js";
import { DEPTH } from "./hopper.js";
import { makeActivation, makeColumnSums, makeScaling } from "./passes.js";
import { exactGeluWithSlope, tanhGeluWithSlope } from "./slopes.js";
import { makeWeightsProduct, type Size } from "./weights.js";

type Type = "f32" | "f16" | "bf16";
type Rows<T> = const_view<T, Rank>;

const LAST = RANK - 1;
const GELUS = [["exact", exactGeluWithSlope], ["tanh", tanhGeluWithSlope]] as const;

const hasFused = (type: Type): boolean => type !== "f32" && targetHas("90a");

/** Whether the copy engine can move all of it, in whole vectors. */
const suitsEngine = <T>(x: const_view<T, 2>): bool =>
  hasAlignedRows<T>(x) && !isEmpty(x) && x.shape[1] % vectorWidth<T>() === 0 && x.strides[0] >= x.shape[1];

/** With fewer of the fused products' large tiles, a plain product of smaller ones and a second pass are faster. */
const fillsCard = ({ shape }: const_view<unknown, 2>): bool =>
  2 * ceilDiv(shape[0], TILE.rows) * ceilDiv(shape[1], TILE.columns) >= multiprocessorCount();

function makeGeluLayer<T extends number>(type: Type) {
  const fused = hasFused(type) ? GELUS.map(([form, gelu]) => makeActivatedProduct<T>(`product_${form}_gelu_slopes_${type}`, gelu)) : [];
  const passes = GELUS.map(([form, gelu]) => makeActivation<T>(`${form}_gelu_slopes_${type}`, gelu));

  function launch(x: const_view<T, 2>, weights: const_view<T, 2>, bias: const_view<T, 1>, results: view<T, 2>[], isTanh: bool) {
    const [out, slopes] = results;
    const fuses = hasFused(type) && [x, weights, out, slopes].every((matrix) => suitsEngine<T>(matrix)) && fillsCard(out);
    const shift = staged<T>(bias, !fuses || hasAlignedRows<T>(bias));
    if (!fuses) (linear[type] as any).launch({}, withRank(x, RANK), weights, bias, withRank(slopes, RANK));
    GELUS.forEach(([form], at) => {
      if (isTanh !== (form === "tanh")) return;
      if (!fuses) passes[at].launch({}, out, slopes);
      else if (hasFused(type)) fused[at].launch({}, x, weights, shift, out, slopes);
    });
  }

  return routine(
    {
      name: `linear_gelu_slopes_${type}`,
      padded: ["x", "out", "slopes"],
      results: (x, weights) => ({ out: withColumns(x, weights.shape[0]), slopes: withColumns(x, weights.shape[0]) }),
      expects: (x, weights, bias) => x.shape[LAST] === weights.shape[1] && bias.shape[0] === weights.shape[0],
    },
    (x: Rows<T>, weights: const_view<T, 2>, bias: const_view<T, 1>, out: view<T, Rank>, slopes: view<T, Rank>, isTanh: bool) => {
      if (isEmpty(out)) return;
      writeRows(out, (to) => writeRows(slopes, (kept) => launch(rowsOf(x), weights, bias, [to, kept], isTanh)));
    },
  );
}

function makeInputGradient<T extends number>(type: Type) {
  const fused = hasFused(type) ? [makeScaledProduct<T>(`product_times_slopes_${type}`)] : [];
  const pass = makeScaling<T>(`times_slopes_${type}`);

  function launch(dy: const_view<T, 2>, weights: const_view<T, 2>, slopes: const_view<T, 2>, dx: view<T, 2>) {
    if (hasFused(type) && [dy, weights, slopes, dx].every((matrix) => suitsEngine<T>(matrix)) && fillsCard(dx)) {
      return fused[0].launch({}, dy, weights, slopes, dx);
    }
    (matmul[type] as any).launch({}, withRank(dy, RANK), withRank(weights, RANK), withRank(dx, RANK));
    pass.launch({}, slopes, dx);
  }

  return routine(
    {
      name: `linear_input_gradient_${type}`,
      padded: ["dy", "slopes", "dx"],
      results: (dy, weights) => ({ dx: withColumns(dy, weights.shape[1]) }),
      expects: (dy, weights, slopes) => dy.shape[LAST] === weights.shape[0] && hasShape(slopes, withColumns(dy, weights.shape[1])),
    },
    (dy: Rows<T>, weights: const_view<T, 2>, slopes: Rows<T>, dx: view<T, Rank>) => {
      if (!isEmpty(dx)) writeRows(dx, (to) => launch(rowsOf(dy), weights, rowsOf(slopes), to));
    },
  );
}

const SIZES: Size[] = [
  { rows: 128, columns: 256, cluster: 2 },
  { rows: 192, columns: 192, cluster: 2 },
];
/** A part of fewer steps would not pay for writing and joining its sums. */
const FEWEST_STEPS = 16;

/** One round of the card, with as many parts of the rows as fit in it. `time` is in no particular unit. */
function roundOf({ rows, columns, cluster }: Size, [outputs, inputs]: readonly number[], tokens: number) {
  const tiles = Math.max(cluster * ceilDiv(outputs, cluster * rows) * ceilDiv(inputs, columns), 1);
  const parts = Math.min(Math.floor(multiprocessorCount() / tiles), Math.floor(tokens / (FEWEST_STEPS * DEPTH)));
  const isFull = 4 * tiles * parts >= 3 * multiprocessorCount();
  return { parts, time: isFull ? ((rows * columns) as f64) / Math.max(parts, 1) : Infinity };
}

function makeParameterGradients<T extends number>(type: Type) {
  const fused = hasFused(type) ? SIZES.map((size) => makeWeightsProduct<T>(`product_weights_${type}_${size.rows}x${size.columns}`, size)) : [];
  const join: Kernel[] = hasFused(type) ? [makeJoin<T>(`product_weights_${type}_join`, (sum) => sum)] : [];
  const pass = makeColumnSums<T>(`column_sums_${type}`);

  function launch(dy: const_view<T, 2>, x: const_view<T, 2>, dweights: view<T, 2>, dbias: view<T, 1>) {
    const [tokens, [outputs, inputs]] = [dy.shape[0], dweights.shape];
    const rounds = fused.map((_, at) => ({ at, ...roundOf(SIZES[at], dweights.shape, tokens) }));
    const best = rounds.reduce((one, other) => (other.time < one.time ? other : one), { at: -1, parts: 0, time: Infinity as f64 });
    const fuses = hasFused(type) && best.at >= 0 && suitsEngine<T>(dy) && suitsEngine<T>(x);
    const parts = scratch<f32, 4>([1, fuses ? best.parts : 0, outputs, inputs]);
    const across = SIZES.reduce((count, { columns }, at) => (at === best.at ? ceilDiv(inputs, columns) : count), 0);
    const alone = Math.min(ceilDiv(tokens, 32), ceilDiv(8 * multiprocessorCount(), ceilDiv(outputs, 128)));
    const totals = scratch<f32, 2>([fuses ? best.parts * across : alone, outputs]);
    fused.forEach((product, at) => {
      if (fuses && at === best.at) product.launch({}, dy, x, parts.row(0), totals);
    });
    if (hasFused(type) && fuses) join[0].launch({}, parts, scratch<T>([0]), withRank(dweights, 3));
    else {
      (matmul[type] as any).launch({}, withRank(swapAxes(dy, 0, 1), RANK), withRank(x, RANK), withRank(dweights, RANK));
      pass.launch({}, dy, totals);
    }
    (sumRows[type] as Kernel).launch({}, totals, dbias);
  }

  return routine(
    {
      name: `linear_parameter_gradients_${type}`,
      padded: ["dy", "x"],
      results: (dy, x) => ({ dweights: [dy.shape[LAST], x.shape[LAST]], dbias: [dy.shape[LAST]] }),
      expects: (dy, x) => hasShape(dy, withColumns(x, dy.shape[LAST])),
    },
    (dy: Rows<T>, x: Rows<T>, dweights: view<T, 2>, dbias: view<T, 1>) => {
      if (!isEmpty(dbias)) launch(rowsOf(dy), rowsOf(x), dweights, dbias);
    },
  );
}

export const linearGeluWithSlopes = byType({
  f32: makeGeluLayer<f32>("f32"),
  f16: makeGeluLayer<f16>("f16"),
  bf16: makeGeluLayer<bf16>("bf16"),
});
export const linearInputGradient = byType({
  f32: makeInputGradient<f32>("f32"),
  f16: makeInputGradient<f16>("f16"),
  bf16: makeInputGradient<bf16>("bf16"),
});
export const linearParameterGradients = byType({
  f32: makeParameterGradients<f32>("f32"),
  f16: makeParameterGradients<f16>("f16"),
  bf16: makeParameterGradients<bf16>("bf16"),
});
