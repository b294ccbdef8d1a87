// A linear layer in training: the forward pass with GELU, and the two halves of the backward pass.

import { type Kernel, multiprocessorCount, routine, scratch, swapAxes, targetHas } from "@tsuba/gpu/lang.js";
import type { bf16, bool, const_view, f16, f32, f64, view } from "@tsuba/gpu/types.js";
import { RANK, type Rank, withRank } from "../../copy.js";
import { sumRows } from "../../norm-gradients.js";
import { byType, hasAlignedRows, hasShape, isEmpty, rowsOf, staged, withColumns, writeRows } from "../../staging.js";
import { linear, matmul } from "../index.js";
import { withEpilogues } from "./epilogues.js";
import { DEPTH } from "./hopper.js";
import { passes, SUMMED } from "./passes.js";
import { fillsCard, suitEngine } from "./suits.js";
import { forWeights, type Size, SIZES } from "./weights.js";

type Type = keyof typeof passes;
type Rows<T> = const_view<T, Rank>;
type Matrix<T> = const_view<T, 2>;
type Vector<T> = const_view<T, 1>;

const LAST = RANK - 1;

const hasFused = (type: Type): boolean => type !== "f32" && targetHas("90a");

function multiplyPlainly<T>(type: Type, a: Matrix<T>, b: Matrix<T>, c: view<T, 2>): void {
  (matmul[type] as any).launch({}, withRank(a, RANK), withRank(b, RANK), withRank(c, RANK));
}

function makeGeluLayer<T extends number>(type: Type) {
  function launch(x: Matrix<T>, weights: Matrix<T>, bias: Vector<T>, [out, slopes]: view<T, 2>[], isTanh: bool) {
    const fuses = hasFused(type) && suitEngine<T>(x, weights, out, slopes) && fillsCard(out);
    const shift = staged<T>(bias, !fuses || hasAlignedRows<T>(bias));
    if (!fuses) (linear[type] as any).launch({}, withRank(x, RANK), weights, bias, withRank(slopes, RANK));
    passes[type].gelus.forEach((pass, form) => {
      if (isTanh !== (form === 1)) return;
      if (!fuses) pass.launch({}, out, slopes);
      else if (hasFused(type)) withEpilogues[type].gelus[form].launch({}, x, weights, shift, out, slopes);
    });
  }

  return routine(
    {
      name: `linear_gelu_slopes_${type}`,
      padded: ["x", "out", "slopes"],
      results: (x, weights) => ({ out: withColumns(x, weights.shape[0]), slopes: withColumns(x, weights.shape[0]) }),
      expects: (x, weights, bias) => x.shape[LAST] === weights.shape[1] && bias.shape[0] === weights.shape[0],
    },
    (x: Rows<T>, weights: Matrix<T>, bias: Vector<T>, out: view<T, Rank>, slopes: view<T, Rank>, isTanh: bool) => {
      if (isEmpty(out)) return;
      writeRows(out, (to) => writeRows(slopes, (kept) => launch(rowsOf(x), weights, bias, [to, kept], isTanh)));
    },
  );
}

function makeInputGradient<T extends number>(type: Type) {
  function launch(dy: Matrix<T>, weights: Matrix<T>, slopes: Matrix<T>, dx: view<T, 2>) {
    if (hasFused(type) && suitEngine<T>(dy, weights, slopes, dx) && fillsCard(dx)) {
      return withEpilogues[type].scaled.launch({}, dy, weights, slopes, dx);
    }
    multiplyPlainly<T>(type, dy, weights, dx);
    passes[type].scaling.launch({}, slopes, dx);
  }

  return routine(
    {
      name: `linear_input_gradient_${type}`,
      padded: ["dy", "slopes", "dx"],
      results: (dy, weights) => ({ dx: withColumns(dy, weights.shape[1]) }),
      expects: (dy, weights, slopes) =>
        dy.shape[LAST] === weights.shape[0] && hasShape(slopes, withColumns(dy, weights.shape[1])),
    },
    (dy: Rows<T>, weights: Matrix<T>, slopes: Rows<T>, dx: view<T, Rank>) => {
      if (!isEmpty(dx)) writeRows(dx, (to) => launch(rowsOf(dy), weights, rowsOf(slopes), to));
    },
  );
}

/** A part of fewer steps would not pay for writing and joining its sums. */
const FEWEST_STEPS = 16;
const BLOCKS_FOR_SUMS = 8;

/** One round of the card, with as many parts of the rows as fit in it. `time` is in no particular unit. */
function roundOf({ rows, columns }: Size, [outputs, inputs]: readonly number[], tokens: number) {
  const across = ceilDiv(inputs, columns);
  const tiles = Math.max(ceilDiv(outputs, rows) * across, 1);
  const parts = Math.min(Math.floor(multiprocessorCount() / tiles), Math.floor(tokens / (FEWEST_STEPS * DEPTH)));
  const isFull = 4 * tiles * parts >= 3 * multiprocessorCount();
  return { parts, across, time: isFull ? ((rows * columns) as f64) / Math.max(parts, 1) : Infinity };
}

function makeParameterGradients<T extends number>(type: Type) {
  function launch(dy: Matrix<T>, x: Matrix<T>, dweights: view<T, 2>, dbias: view<T, 1>) {
    const [tokens, [outputs, inputs]] = [dy.shape[0], dweights.shape];
    const rounds = SIZES.map((size, at) => ({ at, ...roundOf(size, dweights.shape, tokens) }));
    const best = rounds.reduce((one, other) => (other.time < one.time ? other : one));
    const fuses = hasFused(type) && best.time < Infinity && suitEngine<T>(dy, x);
    const parts = scratch<f32, 4>([1, fuses ? best.parts : 0, outputs, inputs]);
    const blocks = ceilDiv(BLOCKS_FOR_SUMS * multiprocessorCount(), ceilDiv(outputs, SUMMED.columns));
    const totals = scratch<f32, 2>([
      fuses ? best.parts * best.across : Math.min(ceilDiv(tokens, SUMMED.rows), blocks),
      outputs,
    ]);
    if (hasFused(type) && fuses) {
      forWeights[type].products.forEach((product, at) => {
        if (at === best.at) product.launch({}, dy, x, parts.row(0), totals);
      });
      forWeights[type].join.launch({}, parts, scratch<T>([0]), withRank(dweights, 3));
    } else {
      multiplyPlainly<T>(type, swapAxes(dy, 0, 1), x, dweights);
      passes[type].columnSums.launch({}, dy, totals);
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
