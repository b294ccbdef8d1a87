// The statistics of a row that a team holds, for the norms and their backward passes.
//
// f32 is not enough for every row: squares may overflow or vanish, and a large mean hides a small variance. So a thread
// whose own sums leave f32's range does them again in f64, and a team adds in f64.

import { fast, rsqrt, syncthreadsOr, unroll } from "@tsuba/gpu/lang.js";
import type { bool, const_view, f32, f64 } from "@tsuba/gpu/types.js";
import { plus } from "../collectives.js";
import { dot, isHalf, pairwise } from "../summing.js";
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
  /** A power of two that keeps the row within f32. */
  shift: f32;
  /** The mean takes two floats, as it may be far larger than the deviations from it. `low` is already scaled. */
  high: f32;
  low: f32;
  scale: f32;
  /** What the norm cancels of the slopes: their mean, and their part along the normalised row. */
  common: f32;
  along: f32;
}

/** An element of the row, before it is weighted. */
export const normalise = ({ shift, high, low, scale }: Statistics, value: f32): f32 =>
  (value * shift - high) * scale - low;

export const gradientOf = ({ shift, scale, common, along }: Statistics, normalised: f32, slope: f32): f32 =>
  (slope - common - normalised * along) * scale * shift;

/** `1 / Math.sqrt(radicand)` as a shift and a scale. */
function scalesFor<T>(radicand: f64): [f32, f32] {
  if (isInRange(radicand as f32)) return [1, scaleFor<T>(radicand as f32)];
  const shift = radicand > 1 ? 2 ** -32 : radicand < 2 ** -200 ? 2 ** 32 : 1;
  return [shift, rsqrt(radicand * shift * shift) as f32];
}

const areSound = ([squares, ...others]: f32[], epsilon: f32): bool =>
  isInRange(squares + epsilon) && others.every((sum) => Number.isFinite(sum));
const asType = <S extends number>(values: number[]): S[] => values.map((value) => value as S);

interface Norm {
  readonly first?: (() => f32) | undefined;
  /** In a backward pass: the gradients of the normalised elements. */
  readonly slopes?: Share;
}

/** A rare row has all its sums in f64, which takes less code. */
function rmsOf<T>(row: Team, xs: Share, scalars: Scalars, slopes: Share | undefined, isRare: boolean): Statistics {
  const { epsilon, perColumn } = scalars;
  function sums<S extends number>(): S[] {
    const factors = slopes ? [xs, slopes] : [xs];
    const ofPiece = (i: number) => factors.map((factor) => dot(asType<S>(factor(i)), asType<S>(xs(i))));
    return row.fold<S>(ofPiece, plus, factors.map(() => 0 as S));
  }
  const quick = isRare ? [] : sums<f32>();
  const own = !isRare && areSound(quick, epsilon) ? asType<f64>(quick) : sums<f64>();
  const [square, product = 0] = row.total<f64>(own).map((total) => total * perColumn);
  const [shift, scale] = scalesFor<T>(square + epsilon);
  return { shift, high: 0, low: 0, scale, common: 0, along: (product * shift * scale) as f32 };
}

/** A thread's sums are around its own mean, and the team's around the row's first element. So little cancels. */
function momentsOf<T>(
  row: Team,
  xs: Share,
  origin: f64,
  scalars: Scalars,
  slopes: Share | undefined,
  isRare: boolean,
): Statistics {
  /** For the offsets and then the slopes: the sum of their products with the offsets, and their own sum. */
  function sumsAround<S extends number>(centre: S): S[] {
    function ofPiece(i: number): S[] {
      const offsets = xs(i).map((value) => (value - centre) as S);
      const factors = slopes ? [offsets, asType<S>(slopes(i))] : [offsets];
      return factors.flatMap((factor) => [dot(factor, offsets), pairwise(factor, plus)]);
    }
    return row.fold<S>(ofPiece, plus, asType<S>(slopes ? [0, 0, 0, 0] : [0, 0]));
  }
  function mostlyInF32(): f64[] {
    const centre = row.fold<f32>((i) => [pairwise(xs(i), plus)], plus, [0])[0] * fast.rcp(Math.max(row.count, 1));
    const quick = sumsAround<f32>(centre);
    if (!areSound(quick, scalars.epsilon)) return sumsAround<f64>(origin);
    const [[squares, sum, products = 0, slopeSum = 0], moved] = [quick, centre - origin];
    const movedSum = sum + moved * row.count;
    const ofSlopes = slopes ? [products + moved * slopeSum, slopeSum as f64] : [];
    return [squares + moved * (movedSum + sum), movedSum, ...ofSlopes];
  }

  const own = isRare ? sumsAround<f64>(origin) : mostlyInF32();
  const [square, offset, product = 0, meanSlope = 0] = row.total<f64>(own).map((total) => total * scalars.perColumn);
  const [shift, scale] = scalesFor<T>(Math.max(square - offset * offset, 0) + scalars.epsilon);
  const mean = (origin + offset) * shift;
  const [high, low] = [mean as f32, ((mean - (mean as f32)) as f32) * scale];
  const along = ((product - offset * meanSlope) * shift * scale) as f32;
  return { shift, high, low, scale, common: meanSlope as f32, along };
}

/** The mean's rounding errors show in a half once the mean is this many standard deviations from 0. */
const FARTHEST = 8;

/**
 * `first` reads the row's first element, if the norm is centred. Halves leave less time for each element and need less
 * accuracy, so for them plain sums in f32 are tried first.
 */
export function statisticsOf<T>(row: Team, xs: Share, scalars: Scalars, { first, slopes }: Norm): Statistics {
  const careful = (isRare: boolean) =>
    first ? momentsOf<T>(row, xs, first(), scalars, slopes, isRare) : rmsOf<T>(row, xs, scalars, slopes, isRare);
  if (!isHalf<T>() || row.hasNotes) return careful(false);

  const factors = slopes ? [xs, slopes] : [xs];
  const ofPiece = (i: number) => [
    ...factors.map((factor) => dot(factor(i), xs(i))),
    ...(first ? factors.map((factor) => pairwise(factor(i), plus)) : []),
  ];
  const own = row.fold<f32>(ofPiece, plus, unroll(factors.length * (first ? 2 : 1)).map(() => 0));
  const means = row.total<f32>(own).map((total) => total * (scalars.perColumn as f32));
  const [[square, product = 0], [mean = 0, common = 0]] = [means.slice(0, factors.length), means.slice(factors.length)];
  const variance = first ? square - mean * mean : square;
  const scale = fast.rsqrt(variance + scalars.epsilon);
  const found: Statistics = { shift: 1, high: mean, low: 0, scale, common, along: (product - mean * common) * scale };
  const isSound =
    isInRange(variance + scalars.epsilon) &&
    (!first || Math.abs(mean) <= FARTHEST * fast.sqrt(variance)) &&
    (!slopes || Number.isFinite(found.along));
  // The blocks of a cluster have the same sums, so they agree on this.
  if (syncthreadsOr(!isSound)) {
    const again = careful(true);
    if (!isSound) [found.shift, found.scale] = [again.shift, again.scale];
    if (first && !isSound) [found.high, found.low] = [again.high, again.low];
    if (slopes && !isSound) [found.common, found.along] = [again.common, again.along];
  }
  return found;
}
