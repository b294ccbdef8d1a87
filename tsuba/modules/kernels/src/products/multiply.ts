// The body of the library's matrix products. It takes any sizes, strides and batches, and launches the fastest kernels.

import { canJoinAxes, sizeOf } from "@tsuba/gpu/lang.js";
import type { bool, const_view, f64, view } from "@tsuba/gpu/types.js";
import type { Rank } from "../copy.js";
import { isDense, isEmpty, paddedWidth, staged, writePadded } from "../staging.js";
import { hasRuns } from "../runs.js";
import { type Arrays, type Family, launchChosen, launchLargest } from "./families.js";
import { AS_IN_A_LAYER, type Form, isBuilt, type Turns } from "./forms.js";
import { COSTS, planFor, type Problem } from "./model.js";
import {
  asBatch, BATCH_AXES, COLUMN, isBatch, isOneMatrix, isSkewed, liesTurned, ROW, stacked, turned, withoutRepeats,
} from "./operands.js";
import { MOST_VECTOR_ROWS, VECTOR } from "./vectors.js";

type Matrices<T> = const_view<T, Rank>;
type Vector<T> = const_view<T, 1>;
/** Which arrays the copy engine can reach where they lie, and whether the result's rows are at least contiguous. */
type Fitness = { readonly a: bool; readonly b: bool; readonly c: bool; readonly hasRuns: bool };

/** A result with at most so many columns is computed as its transpose, which the kernels for few rows suit. */
const FEW_COLUMNS = 32;

const needsAlignedOperands = ({ kind }: Form): bool => kind !== "loose";

function takesResult({ kind, isSplit = false, isUnaligned = false }: Form, fitness: Fitness): bool {
  if (isUnaligned) return fitness.hasRuns;
  return (kind !== "rounds" && kind !== "wide") || isSplit || fitness.c;
}

/** For each form: the time of the copies that it needs, or infinity if it cannot be used. */
function copyingFor({ batches, rows, columns, inner, bytes }: Problem, turns: Turns, fitness: Fitness) {
  const timeFor = (elements: f64): f64 => COSTS.launch + elements * (bytes * COSTS.copy);
  const allRows = (batches as f64) * rows;
  const ofOperands = (fitness.a ? 0 : timeFor(allRows * inner)) + (fitness.b ? 0 : timeFor((inner as f64) * columns));
  const ofResult = timeFor(allRows * columns);
  const suitsVectors = batches === 1 && inner % VECTOR === 0 && rows <= MOST_VECTOR_ROWS;
  return (form: Form): f64 => {
    if (!isBuilt(form, turns) || (form.kind === "vector" && !suitsVectors)) return Infinity;
    return (needsAlignedOperands(form) ? ofOperands : 0) + (takesResult(form, fitness) ? 0 : ofResult);
  };
}

/** Along the inner dimension a step copies one line's worth of a row, and along the others several. */
const skewOf = <T>(operand: Matrices<T>, hasDepthInRows: bool): f64 =>
  isSkewed<T>(operand) ? (hasDepthInRows ? 0.5 : 0.15) : 0;

/** The operand itself, or else a copy whose rows are aligned. */
function usable<T>(operand: Matrices<T>, suits: bool, batch: readonly number[]): const_view<T, 3> {
  const shape = [...BATCH_AXES.map((axis) => (isOneMatrix(operand) ? 1 : batch[axis])), ...operand.shape.slice(ROW)];
  return asBatch(staged<T>(operand, suits && isBatch(operand, batch), shape));
}

/** What gives the result's rows from `top` to `bottom`, and its columns from `left` to `right`. */
const partOf = <T>({ a, b, bias, c }: Arrays<T>, turns: Turns, [top, left, bottom, right]: number[]): Arrays<T> => ({
  a: turns.a ? a.slice(top, bottom, 2) : a.slice(top, bottom, 1),
  b: turns.b ? b.slice(left, right, 1) : b.slice(left, right, 2),
  bias: bias.slice(left),
  c: c.slice(top, bottom, 1).slice(left, right, 2),
});

function multiplyAsGiven<T>(family: Family, x: Matrices<T>, y: Matrices<T>, bias: Vector<T>, c: view<T, Rank>) {
  const turns: Turns = family.isForLayers ? AS_IN_A_LAYER : { a: liesTurned(x), b: liesTurned(y) };
  const [a, b, rows, columns] = [turned(x, turns.a), turned(y, turns.b), c.shape[ROW], c.shape[COLUMN]];
  const batches = BATCH_AXES.reduce((count, axis) => count * c.shape[axis], 1);
  const skew = skewOf<T>(a, !turns.a) + skewOf<T>(b, turns.b);
  const problem: Problem = { batches, rows, columns, inner: x.shape[COLUMN], bytes: sizeOf<T>(), skew };
  const endsAligned = paddedWidth<T>(columns) === columns;
  const fitness = { a: isDense<T>(a), b: isDense<T>(b), c: isDense<T>(c) && endsAligned, hasRuns: hasRuns(c) };

  const { top, left, choice } = planFor(family.forms, problem, copyingFor(problem, turns, fitness));
  const hasCorner = top + left > 0;
  const anyChosen = (holds: (form: Form) => bool) =>
    family.forms.some((form, at) => holds(form) && (at === choice.index || (at === 0 && hasCorner)));

  const takesAny = !anyChosen(needsAlignedOperands);
  const isDirect = isBatch(c, c.shape) && !anyChosen((form) => !takesResult(form, fitness));
  const operands = { a: usable<T>(a, fitness.a || takesAny, c.shape), b: usable<T>(b, fitness.b || takesAny, c.shape) };
  writePadded<T>(c, isDirect, (to) => {
    const arrays: Arrays<T> = { ...operands, bias, c: asBatch(to) };
    const width = arrays.c.shape[2];
    if (hasCorner) launchLargest<T>(family, turns, partOf(arrays, turns, [0, 0, top || rows, left || width]));
    launchChosen<T>(family, choice, turns, partOf(arrays, turns, [top, left, rows, width]));
  });
}

/** `out = activation(x * y + bias)`, where an empty `bias` is none. */
export function multiply<T>(family: Family, x: Matrices<T>, y: Matrices<T>, bias: Vector<T>, out: view<T, Rank>) {
  if (isEmpty(out)) return;
  const shift = staged<T>(bias, bias.shape[0] <= 1 || bias.strides[0] === 1);

  // One tall product fills the card better than a batch of them.
  const b = withoutRepeats<T>(y);
  const sharesOne = isOneMatrix(b) && !isOneMatrix(x) && isBatch(x, out.shape);
  const stacks = sharesOne && canJoinAxes(x, 0, ROW) && canJoinAxes(out, 0, ROW);
  const a: Matrices<T> = stacks ? stacked(x) : withoutRepeats<T>(x);
  const c: view<T, Rank> = stacks ? stacked(out) : out;

  const [rows, columns] = c.shape.slice(ROW);
  const gains = columns <= FEW_COLUMNS ? columns < rows : liesTurned(c) && rows > FEW_COLUMNS;
  const swaps = gains && !family.isForLayers && bias.shape[0] === 0;
  multiplyAsGiven<T>(family, swaps ? turned(b) : a, swaps ? turned(a) : b, shift, turned(c, swaps));
}
