import { routine } from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, view } from "@tsuba/gpu/types.js";
import { max, store, strip, tileKernel } from "@tsuba/tiles/index.js";
import { isPortable } from "./collectives.js";
import type { Rank } from "./copy.js";
import { expFor, rowSpec, sumFor } from "./rows/common.js";
import { makeTeamSoftmax, makeTeamSoftmaxBackward } from "./rows/kernels.js";
import { launchTeams, teamsFor } from "./rows/plan.js";
import { sameShape, type TileOptions } from "./runs.js";
import { byType, rowsOf, writeRows } from "./staging.js";

/** The softmax of each row, computed in f32. A block takes one row as a strip. */
export function makeSoftmax<T extends number>(name: string, options: TileOptions = {}) {
  return tileKernel(
    { name, ...rowSpec(options), over: (x) => [x.shape[0], 1], expects: (x, out) => sameShape(x, out) },
    (x: const_view<T, 2>, out: view<T, 2>) => {
      const row = strip(x).to<f32>();
      // The peak is subtracted before anything is rounded, so its power is exactly 1 and no power is greater.
      const peak = max(row);
      const powers = row.map((value) => expFor<T>(value - peak));
      store(out, powers.mul((1 / sumFor<T>(powers)) as f32));
    },
  );
}

function softmaxOf<T extends number>(name: string) {
  const teams = teamsFor(name, (stem, form) => makeTeamSoftmax<T>(stem, form));
  const portable = makeSoftmax<T>(`${name}_portable`);
  return routine(
    { name, padded: ["x", "out"], results: (x) => ({ out: x.shape }), expects: (x, out) => sameShape(x, out) },
    (x: const_view<T, Rank>, out: view<T, Rank>) => {
      const rows = rowsOf(x);
      writeRows(out, (to) => (isPortable() ? portable.launch({}, rows, to) : launchTeams<T>(teams, [rows], to, [])));
    },
  );
}

/** The gradient `dx` of the input, from the result `y` and its gradient `dy`. */
function softmaxBackwardOf<T extends number>(name: string) {
  const teams = teamsFor(name, (stem, form) => makeTeamSoftmaxBackward<T>(stem, form), 4);
  return routine(
    {
      name,
      padded: ["y", "dy", "dx"],
      results: (y) => ({ dx: y.shape }),
      expects: (y, dy, dx) => sameShape(y, dy) && sameShape(y, dx),
    },
    (y: const_view<T, Rank>, dy: const_view<T, Rank>, dx: view<T, Rank>) => {
      const inputs = [rowsOf(y), rowsOf(dy)];
      writeRows(dx, (to) => launchTeams<T>(teams, inputs, to, []));
    },
  );
}

export const softmax = byType({
  f32: softmaxOf<f32>("softmax_f32"),
  f16: softmaxOf<f16>("softmax_f16"),
  bf16: softmaxOf<bf16>("softmax_bf16"),
});

export const softmaxBackward = byType({
  f32: softmaxBackwardOf<f32>("softmax_backward_f32"),
  f16: softmaxBackwardOf<f16>("softmax_backward_f16"),
  bf16: softmaxBackwardOf<bf16>("softmax_backward_bf16"),
});
