// A last layer together with its cross-entropy.

import { type Kernel, overloads, routine, scratch, targetHas } from "@tsuba/gpu/lang.js";
import type { bf16, bool, const_view, f16, f32, i32, i64, view } from "@tsuba/gpu/types.js";
import { RANK, withRank } from "../../copy.js";
import { fill } from "../../fill.js";
import { entropies } from "../../layers/entropy.js";
import { indicesOf } from "../../layers/indices.js";
import { hasAlignedRows, paddedWidth, writeStaged } from "../../staging.js";
import { linear } from "../index.js";
import { forEntropy } from "./exponentials.js";
import { TILE, WIDTH } from "./pieces.js";
import { fillsCard, suitEngine } from "./suits.js";

type Floats = view<f32, 1>;

const fits = (x: const_view<unknown, 2>, weights: const_view<unknown, 2>, labels: const_view<unknown, 1>): bool =>
  x.shape[1] === weights.shape[1] && labels.shape[0] === x.shape[0];

function makeEntropies<T extends number, I>(type: "f32" | "f16" | "bf16", indices: string) {
  type Matrix = const_view<T, 2>;
  type Labels = const_view<I, 1>;
  const hasFused = type === "bf16" && targetHas("90a");

  function launch(
    x: Matrix, weights: Matrix, labels: Labels, losses: Floats, gradient: view<T, 2>, factors: Floats, ignored: i64,
  ): void {
    const [tokens, classes] = gradient.shape;
    if (tokens === 0) return;
    const fuses = hasFused && suitEngine<T>(x, weights, gradient) && classes % WIDTH === 0 && fillsCard(gradient);
    const totals = scratch<f32, 2>([fuses ? ceilDiv(classes, TILE.columns) : 0, tokens]);
    const anchors = scratch<f32>([fuses ? tokens : 0]);
    if (hasFused && fuses) {
      const given = indicesOf<I>(labels);
      forEntropy.anchors.launch({}, x, weights, given, anchors, ignored);
      forEntropy.exponentials.launch({}, x, weights, anchors, gradient, totals);
      return forEntropy.losses.launch({}, x, weights, given, totals, gradient, { losses, factors }, ignored);
    }
    (linear[type] as any).launch({}, withRank(x, RANK), weights, null, withRank(gradient, RANK));
    writeStaged(factors, hasAlignedRows<f32>(factors), (ones) => (fill.f32 as Kernel).launch({}, ones, 1));
    const inPlace: any = entropies[type][indices === "i64" ? 0 : 1].inPlace;
    inPlace.launch({}, gradient, labels, factors, losses, ignored);
  }

  const plain = routine(
    { name: `linear_cross_entropy_${type}_${indices}`, results: (x) => ({ losses: [x.shape[0]] }), expects: fits },
    (x: Matrix, weights: Matrix, labels: Labels, losses: Floats, ignored: i64) => {
      const [tokens, classes] = [x.shape[0], weights.shape[0]];
      const gradient = scratch<T, 2>([tokens, paddedWidth<T>(classes)]).slice(0, classes, 1);
      launch(x, weights, labels, losses, gradient, scratch<f32>([tokens]), ignored);
    },
  );
  const withGradient = routine(
    {
      name: `linear_cross_entropy_with_gradient_${type}_${indices}`,
      results: ({ shape: [tokens] }, { shape: [classes] }) => ({
        losses: [tokens],
        gradient: [tokens, classes],
        factors: [tokens],
      }),
      expects: fits,
    },
    launch,
  );
  return { plain, withGradient };
}

const entropiesOf = <T extends number>(type: "f32" | "f16" | "bf16") => [
  makeEntropies<T, i64>(type, "i64"),
  makeEntropies<T, i32>(type, "i32"),
];
const all = [...entropiesOf<bf16>("bf16"), ...entropiesOf<f16>("f16"), ...entropiesOf<f32>("f32")];

export const linearCrossEntropy = overloads(all.map(({ plain }) => plain));
export const linearCrossEntropyWithGradient = overloads(all.map(({ withGradient }) => withGradient));
