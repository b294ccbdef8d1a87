// Softmax and the norms for a team of threads, computed in f32.

import { fast, kernel } from "@tsuba/gpu/lang.js";
import type { const_view, f32, f64, view } from "@tsuba/gpu/types.js";
import { greater, plus } from "../collectives.js";
import { sameShape } from "../runs.js";
import { dot, isHalf, pairwise, widenedFor } from "../summing.js";
import { expFor, isFilled, spans } from "./common.js";
import { normalise, type Scalars, statisticsOf } from "./statistics.js";
import { type Form, joinTeam, type Meeting, specOf } from "./team.js";

export function makeTeamSoftmax<T extends number>(name: string, form: Form) {
  return kernel(
    { ...specOf(name, form), expects: (x, out) => sameShape(x, out) && isFilled(out) },
    (x: const_view<T, 2>, out: view<T, 2>, meeting: Meeting) => {
      const row = joinTeam<T>(out, form, meeting);
      const xs = row.load(x);
      row.awaitParts();
      const ownPeak = row.fold<f32>((i) => [pairwise(xs(i), greater)], greater, [-Infinity]);
      const [peak] = row.inBlock<f32>(ownPeak, greater, -Infinity);
      // The peak is subtracted before anything is rounded, so its power is exactly 1 and no power is greater. A part
      // that has only -Infinity must not spoil the others.
      const base = row.isSplit && peak === -Infinity ? 0 : peak;
      const powers = row.keep((i) => xs(i).map((value) => expFor<T>(value - base)));
      const [ownTotal] = row.fold<f32>((i) => [pairwise(powers(i), plus)], plus, [0]);
      let [total] = row.inBlock([widenedFor<T>(ownTotal)], plus, 0);
      let weight: f32 = 1;
      if (row.isSplit) {
        const overParts = row.tell([peak, total]);
        const [highest] = overParts<f32>(1, (told) => told(0) as f32, greater, -Infinity);
        const weighted = (told: (which: number) => f64) => told(1) * expFor<T>((told(0) as f32) - highest);
        total = overParts<f64>(1, weighted, plus, 0)[0] as typeof total;
        weight = expFor<T>(peak - highest);
      }
      const factor = isHalf<T>() ? weight * fast.rcp(total) : weight / (total as f32);
      row.store((i) => powers(i).map((power) => power * factor));
    },
  );
}

/** `dx = y * (dy - sum(y * dy))`. */
export function makeTeamSoftmaxBackward<T extends number>(name: string, form: Form) {
  return kernel(
    { ...specOf(name, form), expects: (y, dy, dx) => sameShape(y, dx) && sameShape(dy, dx) && isFilled(dx) },
    (y: const_view<T, 2>, dy: const_view<T, 2>, dx: view<T, 2>, meeting: Meeting) => {
      const row = joinTeam<T>(dx, form, meeting);
      const [ys, dys] = [row.load(y), row.load(dy)];
      row.awaitParts();
      const [own] = row.fold<f32>((i) => [dot(ys(i), dys(i))], plus, [0]);
      const along = row.total([widenedFor<T>(own)])[0] as f32;
      row.store((i) => ys(i).map((share, j) => share * (dys(i)[j] - along)));
    },
  );
}

/** How many vectors of a weight are loaded with the row's, if the registers have `room` for that many of both. */
const earlyOf = ({ vectors, isLean }: Form, room: number) =>
  isLean ? Math.min(vectors, Math.max(room - vectors, 0)) : 0;

export function makeTeamRmsNorm<T extends number>(name: string, form: Form) {
  return kernel(
    { ...specOf(name, form), expects: (x, weight, out) => sameShape(x, out) && spans(weight, out) && isFilled(out) },
    (x: const_view<T, 2>, weight: const_view<T, 1>, out: view<T, 2>, scalars: Scalars, meeting: Meeting) => {
      const row = joinTeam<T>(out, form, meeting);
      const [xs, weights] = [row.load(x), row.loadVector(weight, earlyOf(form, 8))];
      row.awaitParts();
      const norm = statisticsOf<T>(row, xs, scalars, {});
      row.store((i) => weights(i).map((factor, j) => normalise(norm, xs(i)[j]) * factor));
    },
  );
}

export function makeTeamLayerNorm<T extends number>(name: string, form: Form) {
  const early = earlyOf(form, 5);
  return kernel(
    {
      ...specOf(name, form),
      expects: (x, weight, bias, out) => sameShape(x, out) && spans(weight, out) && spans(bias, out) && isFilled(out),
    },
    (
      x: const_view<T, 2>,
      weight: const_view<T, 1>,
      bias: const_view<T, 1>,
      out: view<T, 2>,
      scalars: Scalars,
      meeting: Meeting,
    ) => {
      const row = joinTeam<T>(out, form, meeting);
      const [xs, weights, biases] = [row.load(x), row.loadVector(weight, early), row.loadVector(bias, early)];
      row.awaitParts();
      const norm = statisticsOf<T>(row, xs, scalars, { first: () => x.get(row.index, 0) });
      row.store((i) => {
        const [values, added] = [xs(i), biases(i)];
        return weights(i).map((factor, j) => normalise(norm, values[j]) * factor + added[j]);
      });
    },
  );
}
