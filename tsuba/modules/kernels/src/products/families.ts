// All the kernels for one type and one activation: each form, for each way in which its operands may lie.

import { type Kernel, scratch } from "@tsuba/gpu/lang.js";
import type { const_view, f32, view } from "@tsuba/gpu/types.js";
import { paddedWidth } from "../staging.js";
import { AS_IN_A_LAYER, type Form, formsFor, isBuilt, LAYOUTS, type Turns } from "./forms.js";
import { makePartsProduct } from "./hopper/parts.js";
import { makeRoundsProduct } from "./hopper/rounds.js";
import { type Activation, makeJoin, makeSplitProduct, makeWholeProduct } from "./kernels.js";
import type { Choice } from "./model.js";
import { makeVectorProduct } from "./vectors.js";

function makeKernel<T extends number>(family: string, form: Form, turns: Turns, activation: Activation): Kernel {
  const layout = `${turns.a ? "t" : "n"}${turns.b ? "t" : "n"}`;
  const cluster = form.cluster === undefined ? "" : `_${form.cluster}`;
  const name = `${family}_${form.kind}_${form.rows}x${form.columns}_${layout}${cluster}`;
  if (form.kind === "vector") return makeVectorProduct<T>(name, form, activation);
  if (form.kind === "parts") return makePartsProduct<T>(name, form, turns, activation);
  if (form.isUnaligned) return makeRoundsProduct<T>(`${name}_unaligned`, form, turns, activation);
  if (form.kind === "rounds") return makeRoundsProduct<T>(name, form, turns, activation);
  if (form.isSplit) return makeSplitProduct<T>(`${name}_split`, form, turns);
  return makeWholeProduct<T>(name, form, turns, activation);
}

/** With an activation there are kernels only for a layer's layout, and operands that lie otherwise are copied. */
export function makeFamily<T extends number>(name: string, type: string, activation?: Activation) {
  const finish = activation ?? ((sum: f32) => sum);
  const forms = formsFor(type);
  const products = forms.flatMap((form, index) =>
    (activation ? [AS_IN_A_LAYER] : LAYOUTS)
      .filter((turns) => isBuilt(form, turns))
      .map((turns) => ({ index, turns, kernel: makeKernel<T>(name, form, turns, finish) })),
  );
  const join: Kernel = makeJoin<T>(`${name}_join`, finish);
  return { forms, products, join, isForLayers: activation !== undefined };
}

export type Family = ReturnType<typeof makeFamily>;

export interface Arrays<T> {
  readonly a: const_view<T, 3>;
  readonly b: const_view<T, 3>;
  readonly bias: const_view<T, 1>;
  readonly c: view<T, 3>;
}

/** In a routine: launches the chosen form. */
export function launchChosen<T>(family: Family, { index, parts }: Choice, turns: Turns, arrays: Arrays<T>): void {
  const [{ forms, products, join }, { a, b, bias, c }] = [family, arrays];
  const isSplit = forms.some((form, at) => form.isSplit === true && at === index);
  const sums = scratch<f32, 4>([c.shape[0], isSplit ? parts : 0, c.shape[1], paddedWidth<f32>(c.shape[2])]);
  for (const made of products) {
    if (made.index !== index || made.turns.a !== turns.a || made.turns.b !== turns.b) continue;
    if (forms[made.index].kind === "vector") made.kernel.launch({}, a.row(0), b.row(0), bias, c.row(0));
    else if (forms[made.index].isSplit) made.kernel.launch({}, a, b, sums);
    else made.kernel.launch({}, a, b, bias, c);
  }
  if (isSplit) join.launch({}, sums, bias, c);
}

/** In a routine: launches the form with the largest tiles. */
export function launchLargest<T>({ products }: Family, turns: Turns, { a, b, bias, c }: Arrays<T>): void {
  for (const made of products.filter(({ index }) => index === 0)) {
    if (made.turns.a === turns.a && made.turns.b === turns.b) made.kernel.launch({}, a, b, bias, c);
  }
}
