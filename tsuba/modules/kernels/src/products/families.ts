// All the kernels for one type and one activation: each candidate, for each way in which its operands may lie.

import { type Kernel, scratch } from "@tsuba/gpu/lang.js";
import type { bool, const_view, f32, view } from "@tsuba/gpu/types.js";
import { paddedWidth } from "../staging.js";
import { type Activation, makeJoin, makeSplitProduct, makeWholeProduct, type Turns } from "./kernels.js";
import { type Candidate, candidatesFor, type Choice } from "./model.js";
import { makeVectorProduct } from "./vectors.js";

export const AS_IN_A_LAYER: Turns = { a: false, b: true };
const ALL_TURNS: Turns[] = [false, true].flatMap((a) => [false, true].map((b) => ({ a, b })));

export const isBuilt = ({ kind, takesTurned = false }: Candidate, turns: Turns): bool =>
  kind === "vector" ? !turns.a && turns.b : takesTurned || !turns.a;

function makeKernel<T extends number>(family: string, form: Candidate, turns: Turns, activation: Activation): Kernel {
  const layout = `${turns.a ? "t" : "n"}${turns.b ? "t" : "n"}`;
  const name = `${family}_${form.kind}_${form.rows}x${form.columns}_${layout}`;
  if (form.kind === "vector") return makeVectorProduct<T>(name, form, activation);
  if (form.isSplit) return makeSplitProduct<T>(`${name}_split`, form, turns);
  return makeWholeProduct<T>(name, form, turns, activation);
}

/** With an activation there are kernels only for a layer's layout, and operands that lie otherwise are copied. */
export function makeFamily<T extends number>(name: string, type: string, activation?: Activation) {
  const [candidates, finish] = [candidatesFor(type), activation ?? ((sum: f32) => sum)];
  const products = candidates.flatMap((candidate, index) =>
    (activation ? [AS_IN_A_LAYER] : ALL_TURNS)
      .filter((turns) => isBuilt(candidate, turns))
      .map((turns) => ({ index, turns, kernel: makeKernel<T>(name, candidate, turns, finish) })),
  );
  const join: Kernel = makeJoin<T>(`${name}_join`, finish);
  return { candidates, products, join, isForLayers: activation !== undefined };
}

export type Family = ReturnType<typeof makeFamily>;

export interface Arrays<T> {
  readonly a: const_view<T, 3>;
  readonly b: const_view<T, 3>;
  readonly bias: const_view<T, 1>;
  readonly c: view<T, 3>;
}

/** In a routine: launches the chosen candidate. */
export function launchChosen<T>(family: Family, { index, parts }: Choice, turns: Turns, arrays: Arrays<T>): void {
  const [{ candidates, products, join }, { a, b, bias, c }] = [family, arrays];
  const isSplit = candidates.some((candidate, at) => candidate.isSplit === true && at === index);
  const sums = scratch<f32, 4>([c.shape[0], isSplit ? parts : 0, c.shape[1], paddedWidth<f32>(c.shape[2])]);
  for (const made of products) {
    if (made.index !== index || made.turns.a !== turns.a || made.turns.b !== turns.b) continue;
    if (candidates[made.index].kind === "vector") made.kernel.launch({}, a.row(0), b.row(0), bias, c.row(0));
    else if (candidates[made.index].isSplit) made.kernel.launch({}, a, b, sums);
    else made.kernel.launch({}, a, b, bias, c);
  }
  if (isSplit) join.launch({}, sums, bias, c);
}

/** In a routine: launches the candidate with the largest tiles. */
export function launchLargest<T>({ products }: Family, turns: Turns, { a, b, bias, c }: Arrays<T>): void {
  for (const made of products.filter(({ index }) => index === 0)) {
    if (made.turns.a === turns.a && made.turns.b === turns.b) made.kernel.launch({}, a, b, bias, c);
  }
}
