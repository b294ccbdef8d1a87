// The routines of cross-entropy. Logits are `[tokens, classes]`, and the other arrays have an element for each token.

import { clamp, type Kernel, multiprocessorCount, overloads, routine } from "@tsuba/gpu/lang.js";
import type { bf16, bool, const_view, f16, f32, i32, i64, view } from "@tsuba/gpu/types.js";
import { lanesFor } from "../rows/plan.js";
import { hasRuns, sameShape, vectorWidth } from "../runs.js";
import { move, staged, writeStaged } from "../staging.js";
import { IN_FLIGHT, makeGradient, makeGradientInPlace, makeLosses, RESIDENT, slotsFor } from "./entropy-kernel.js";
import { indicesOf } from "./indices.js";

/** Short rows share a block of this many threads. */
const BLOCK = 256;
const HALF = RESIDENT / 2;
/** With more vectors for each thread, one block on a multiprocessor is faster than two. */
const MOST_PAIRED = 10;

/** The kernels for short rows, for those of which a multiprocessor holds two, and for longer ones. */
const formsOf = (name: string, make: (name: string, threads: number | undefined) => Kernel) => ({
  short: make(`${name}_short`, undefined),
  paired: make(`${name}_paired`, HALF),
  long: make(`${name}_long`, RESIDENT),
});

type Forms = ReturnType<typeof formsOf>;

/** A kernel that `mayIdle` gets few blocks, as starting many would take longer than finding that there is no work. */
function launchShort<T>(short: Kernel, logits: any, rest: unknown[], mayIdle: bool = false): void {
  const [rows, vectors] = [logits.shape[0], Math.floor(logits.shape[1] / vectorWidth<T>())];
  const most = rows < 4 * multiprocessorCount() ? RESIDENT : BLOCK;
  const lanes = lanesFor(clamp(ceilDiv(vectors, IN_FLIGHT), clamp(vectors, 1, 4), most));
  const together = Math.max(Math.floor(BLOCK / lanes), 1);
  const grid = Math.min(ceilDiv(rows, together), mayIdle ? 8 * multiprocessorCount() : 2 ** 30);
  short.launch({ grid, block: [lanes, together] }, logits, ...rest);
}

function launchForm<T>(forms: Forms, logits: any, rest: unknown[], mayIdle = false): void {
  const [rows, vectors] = [logits.shape[0], Math.floor(logits.shape[1] / vectorWidth<T>())];
  if (vectors <= 2 * IN_FLIGHT * BLOCK) launchShort<T>(forms.short, logits, rest, mayIdle);
  else if (vectors <= Math.min(slotsFor(HALF), MOST_PAIRED) * HALF)
    forms.paired.launch({ grid: Math.min(rows, 2 * multiprocessorCount()) }, logits, ...rest);
  else forms.long.launch({ grid: Math.min(rows, multiprocessorCount()) }, logits, ...rest);
}

const haveTokensOf = (logits: const_view<unknown, 2>, vectors: const_view<unknown, 1>[]) =>
  vectors.every((vector) => vector.shape[0] === logits.shape[0]);

function entropiesOf<T extends number>(type: string) {
  type Logits = const_view<T, 2>;
  type Weights = const_view<f32, 1>;
  type Losses = view<f32, 1>;
  const lossesAlone = makeLosses<T>(`cross_entropy_${type}_losses`);
  const apart = formsOf(`cross_entropy_${type}_gradient`, (name, threads) => makeGradient<T>(name, threads));
  const over = formsOf(`cross_entropy_${type}_in_place`, (name, threads) => makeGradientInPlace<T>(name, threads));

  function withLabels<I>(kind: string) {
    type Labels = const_view<I, 1>;
    const plain = routine(
      {
        name: `cross_entropy_${kind}`,
        results: (logits) => ({ losses: [logits.shape[0]] }),
        expects: (logits, labels) => haveTokensOf(logits, [labels]),
      },
      (logits: Logits, labels: Labels, losses: Losses, ignored: i64) => {
        if (logits.shape[0] === 0) return;
        const targets = { labels: indicesOf<I>(labels), ignored, losses };
        launchShort<T>(lossesAlone, staged(logits, hasRuns(logits)), [targets]);
      },
    );
    const withGradient = routine(
      {
        name: `cross_entropy_with_gradient_${kind}`,
        results: (logits) => ({ losses: [logits.shape[0]], gradient: logits.shape }),
        expects: (logits, labels, weights) => haveTokensOf(logits, [labels, weights]),
      },
      (logits: Logits, labels: Labels, weights: Weights, losses: Losses, gradient: view<T, 2>, ignored: i64) => {
        if (logits.shape[0] === 0) return;
        const rows = staged(logits, hasRuns(logits));
        const rest = [{ labels: indicesOf<I>(labels), ignored, losses }, { weights, factor: null }];
        writeStaged(gradient, hasRuns(gradient), (to) => launchForm<T>(apart, rows, [...rest, to]));
      },
    );
    const inPlace = routine(
      {
        name: `cross_entropy_in_place_${kind}`,
        expects: (logits, labels, weights, losses) => haveTokensOf(logits, [labels, weights, losses]),
      },
      (logits: view<T, 2>, labels: Labels, weights: Weights, losses: Losses, ignored: i64) => {
        if (logits.shape[0] === 0) return;
        writeStaged(logits, hasRuns(logits), (to) => {
          if (!hasRuns(logits)) move(logits, to);
          launchForm<T>(over, to, [{ labels: indicesOf<I>(labels), ignored, losses }, { weights, factor: null }]);
        });
      },
    );
    const rescale = routine(
      {
        name: `cross_entropy_rescale_${kind}`,
        expects: (logits, labels, weights, factor, gradient) =>
          haveTokensOf(logits, [labels, weights]) && factor.shape[0] === 1 && sameShape(logits, gradient),
      },
      (logits: Logits, labels: Labels, weights: Weights, factor: Weights, gradient: view<T, 2>, ignored: i64) => {
        if (logits.shape[0] === 0) return;
        const rows = staged(logits, hasRuns(logits));
        const rest = [{ labels: indicesOf<I>(labels), ignored, losses: null }, { weights, factor }];
        writeStaged(gradient, hasRuns(gradient), (to) => {
          if (!hasRuns(gradient)) move(gradient, to);
          launchForm<T>(apart, rows, [...rest, to], true);
        });
      },
    );
    return { plain, withGradient, inPlace, rescale };
  }
  return [withLabels<i64>(`${type}_i64`), withLabels<i32>(`${type}_i32`)];
}

/** For other routines. Each type has those for labels of `i64`, and then of `i32`. */
export const entropies = {
  bf16: entropiesOf<bf16>("bf16"),
  f16: entropiesOf<f16>("f16"),
  f32: entropiesOf<f32>("f32"),
};
const all = [...entropies.bf16, ...entropies.f16, ...entropies.f32];

export const crossEntropy = overloads(all.map(({ plain }) => plain));
export const crossEntropyWithGradient = overloads(all.map(({ withGradient }) => withGradient));
export const crossEntropyInPlace = overloads(all.map(({ inPlace }) => inPlace));
export const crossEntropyRescale = overloads(all.map(({ rescale }) => rescale));
