// Softmax and the norms for a team of threads, computed in f32.
//
// f32 is not enough for the statistics of every row: squares may overflow or vanish, and a large mean hides a small
// variance. So a thread whose own sums leave f32's range does them again in f64, and a team adds in f64.

import { fast, kernel, rsqrt } from "@tsuba/gpu/lang.js";
import type { const_view, f32, f64, view } from "@tsuba/gpu/types.js";
import { greater, plus } from "../collectives.js";
import { expFor, isInRange, scaleFor, spans } from "./common.js";
import { sameShape } from "../runs.js";
import { isHalf, pairwise, widenedFor } from "../summing.js";
import { type Form, joinTeam, type Meeting, specOf } from "./team.js";

const dot = <S extends number>(a: S[], b: S[]): S =>
  a.slice(1).reduce((sum, value, i) => (sum + value * b[i + 1]) as S, (a[0] * b[0]) as S);
const widened = (values: f32[]): f64[] => values.map((value) => value as f64);
const isFilled = ({ shape }: const_view<unknown, 2>) => shape[0] > 0 && shape[1] > 0;

export function makeTeamSoftmax<T extends number>(name: string, form: Form) {
  return kernel(
    { ...specOf(name, form), expects: (x, out) => sameShape(x, out) && isFilled(out) },
    (x: const_view<T, 2>, out: view<T, 2>, meeting: Meeting) => {
      const row = joinTeam<T>(out, meeting, form);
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
        row.tell([peak, total]);
        const [highest] = row.overParts<f32>(1, (told) => told(0) as f32, greater, -Infinity);
        const weighted = (told: (which: number) => f64) => told(1) * expFor<T>((told(0) as f32) - highest);
        total = row.overParts<f64>(1, weighted, plus, 0)[0] as typeof total;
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
      const row = joinTeam<T>(dx, meeting, form);
      const [ys, dys] = [row.load(y), row.load(dy)];
      row.awaitParts();
      const [own] = row.fold<f32>((i) => [dot(ys(i), dys(i))], plus, [0]);
      const along = row.total([widenedFor<T>(own)])[0] as f32;
      row.store((i) => ys(i).map((share, j) => share * (dys(i)[j] - along)));
    },
  );
}

/** `1 / Math.sqrt(radicand)` as two factors, of which the first is a power of two that keeps a row within f32. */
function scalesFor<T>(radicand: f64): [f32, f32] {
  if (isInRange(radicand as f32)) return [1, scaleFor<T>(radicand as f32)];
  const shift = radicand > 1 ? 2 ** -32 : radicand < 2 ** -200 ? 2 ** 32 : 1;
  return [shift, rsqrt(radicand * shift * shift) as f32];
}

/** `perColumn` is 1 over the number of columns. */
export function makeTeamRmsNorm<T extends number>(name: string, form: Form, early = form.vectors) {
  return kernel(
    { ...specOf(name, form), expects: (x, weight, out) => sameShape(x, out) && spans(weight, out) && isFilled(out) },
    (x: const_view<T, 2>, weight: const_view<T, 1>, out: view<T, 2>, epsilon: f32, perColumn: f64, meeting: Meeting) => {
      const row = joinTeam<T>(out, meeting, form);
      const [xs, weights] = [row.load(x), row.loadVector(weight, early)];
      row.awaitParts();
      const [quick] = row.fold<f32>((i) => [dot(xs(i), xs(i))], plus, [0]);
      const own = isInRange(quick + epsilon)
        ? widened([quick])
        : row.fold<f64>((i) => [dot(widened(xs(i)), widened(xs(i)))], plus, [0]);
      const [shift, scale] = scalesFor<T>(row.total<f64>(own)[0] * perColumn + epsilon);
      row.store((i) => weights(i).map((factor, j) => xs(i)[j] * shift * scale * factor));
    },
  );
}

export function makeTeamLayerNorm<T extends number>(name: string, form: Form, early = 1) {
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
      epsilon: f32,
      perColumn: f64,
      meeting: Meeting,
    ) => {
      const row = joinTeam<T>(out, meeting, form);
      const [xs, first] = [row.load(x), x.get(row.index, 0)];
      const [weights, biases] = [row.loadVector(weight, early), row.loadVector(bias, early)];
      row.awaitParts();
      function momentsAround<S extends number>(centre: S): S[] {
        const of = (offsets: S[]) => [pairwise(offsets, plus), dot(offsets, offsets)];
        return row.fold<S>((i) => of(xs(i).map((value) => (value - centre) as S)), plus, [0, 0] as S[]);
      }

      // A thread's moments are around its own mean, and the team's around the row's first element. So little cancels.
      const centre = row.fold<f32>((i) => [pairwise(xs(i), plus)], plus, [0])[0] * fast.rcp(Math.max(row.count, 1));
      const [[sum, squares], origin] = [momentsAround<f32>(centre), first as f32 as f64];
      const moved = sum + (centre - origin) * row.count;
      const own = isInRange(squares + epsilon)
        ? [moved, squares + (centre - origin) * (moved + sum)]
        : momentsAround<f64>(origin);
      const [offset, square] = row.total<f64>(own).map((total) => total * perColumn);
      const [shift, scale] = scalesFor<T>(Math.max(square - offset * offset, 0) + epsilon);
      // The mean takes two floats, as it may be far larger than the deviations from it.
      const mean = (origin + offset) * shift;
      const [high, low] = [mean as f32, ((mean - (mean as f32)) as f32) * scale];
      row.store((i) => {
        const [values, added] = [xs(i), biases(i)];
        return weights(i).map((factor, j) => ((values[j] * shift - high) * scale - low) * factor + added[j]);
      });
    },
  );
}
