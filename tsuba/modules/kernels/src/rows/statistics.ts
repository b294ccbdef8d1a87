// The statistics of a row that a team holds, for the norms and their backward passes.
//
// f32 is not enough for every row: squares may overflow or vanish, and a large mean hides a small variance. So a thread
// whose own sums leave f32's range does them again in f64, and a team adds in f64.

import { fast, rsqrt } from "@tsuba/gpu/lang.js";
import type { bool, const_view, f32, f64 } from "@tsuba/gpu/types.js";
import { plus } from "../collectives.js";
import { dot, pairwise } from "../summing.js";
import { isInRange, scaleFor } from "./common.js";
import type { Share, Team } from "./team.js";

/** What a launch gives. `perColumn` is 1 over the number of columns. */
export interface Scalars {
  readonly epsilon: f32;
  readonly perColumn: f64;
}

/** In a routine. */
export const scalarsFor = ({ shape }: const_view<unknown, 2>, epsilon: f32): Scalars => ({
  epsilon,
  perColumn: 1 / (Math.max(shape[1], 1) as f64),
});

export interface Statistics {
  /** An element of the row, before it is weighted. */
  normalise(value: f32): f32;
  /** The gradient of an element, from the normalised element and the slope at that. */
  gradient(normalised: f32, slope: f32): f32;
}

/** `1 / Math.sqrt(radicand)` as two factors, of which the first is a power of two that keeps a row within f32. */
function scalesFor<T>(radicand: f64): [f32, f32] {
  if (isInRange(radicand as f32)) return [1, scaleFor<T>(radicand as f32)];
  const shift = radicand > 1 ? 2 ** -32 : radicand < 2 ** -200 ? 2 ** 32 : 1;
  return [shift, rsqrt(radicand * shift * shift) as f32];
}

const areSound = ([squares, ...others]: f32[], epsilon: f32): bool =>
  isInRange(squares + epsilon) && others.every((sum) => Number.isFinite(sum));
const asType = <S extends number>(values: number[]): S[] => values.map((value) => value as S);

/** `slopes` are the gradients of the normalised elements. */
export function rmsOf<T>(row: Team, xs: Share, { epsilon, perColumn }: Scalars, slopes?: Share): Statistics {
  function sums<S extends number>(): S[] {
    const factors = slopes ? [xs, slopes] : [xs];
    const ofPiece = (i: number) => factors.map((factor) => dot(asType<S>(factor(i)), asType<S>(xs(i))));
    return row.fold<S>(ofPiece, plus, factors.map(() => 0 as S));
  }
  const quick = sums<f32>();
  const own = areSound(quick, epsilon) ? asType<f64>(quick) : sums<f64>();
  const [square, product = 0] = row.total<f64>(own).map((total) => total * perColumn);
  const [shift, scale] = scalesFor<T>(square + epsilon);
  // How much of the slopes points along the normalised row. The norm cancels that part.
  const along = (product * shift * scale) as f32;
  return {
    normalise: (value) => value * shift * scale,
    gradient: (normalised, slope) => (slope - normalised * along) * scale * shift,
  };
}

/** A thread's sums are around its own mean, and the team's around `first`, the row's first element. So little cancels. */
export function momentsOf<T>(row: Team, xs: Share, first: f32, scalars: Scalars, slopes?: Share): Statistics {
  /** For the offsets and then the slopes: the sum of their products with the offsets, and their own sum. */
  function sumsAround<S extends number>(centre: S): S[] {
    function ofPiece(i: number): S[] {
      const offsets = xs(i).map((value) => (value - centre) as S);
      const factors = slopes ? [offsets, asType<S>(slopes(i))] : [offsets];
      return factors.flatMap((factor) => [dot(factor, offsets), pairwise(factor, plus)]);
    }
    return row.fold<S>(ofPiece, plus, asType<S>(slopes ? [0, 0, 0, 0] : [0, 0]));
  }
  const centre = row.fold<f32>((i) => [pairwise(xs(i), plus)], plus, [0])[0] * fast.rcp(Math.max(row.count, 1));
  const [quick, origin] = [sumsAround<f32>(centre), first as f64];
  const [[squares, sum, products = 0, slopeSum = 0], moved] = [quick, centre - origin];
  const movedSum = sum + moved * row.count;
  const ofOffsets = [squares + moved * (movedSum + sum), movedSum];
  const own = areSound(quick, scalars.epsilon)
    ? [...ofOffsets, ...(slopes ? [products + moved * slopeSum, slopeSum as f64] : [])]
    : sumsAround<f64>(origin);

  const [square, offset, product = 0, meanSlope = 0] = row.total<f64>(own).map((total) => total * scalars.perColumn);
  const [shift, scale] = scalesFor<T>(Math.max(square - offset * offset, 0) + scalars.epsilon);
  // The mean takes two floats, as it may be far larger than the deviations from it.
  const mean = (origin + offset) * shift;
  const [high, low] = [mean as f32, ((mean - (mean as f32)) as f32) * scale];
  const [along, common] = [((product - offset * meanSlope) * shift * scale) as f32, meanSlope as f32];
  return {
    normalise: (value) => (value * shift - high) * scale - low,
    gradient: (normalised, slope) => (slope - common - normalised * along) * scale * shift,
  };
}
