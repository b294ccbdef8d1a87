// A warp's attention for a few queries, over steps of keys and values that are in its registers.
//
// Memory is the limit, so the aim is to read the cache only once. The keys are split among warps, and each warp serves
// all the queries that share its keys. Each warp's partial result, its part, is merged at the end.

import { bitcast, fast, laneId, reinterpret, shfl, sizeOf, staticAssert, unroll } from "@tsuba/gpu/lang.js";
import { loadCached, mma, pack } from "@tsuba/gpu/tensorcore.js";
import type { const_ptr, f32, u32 } from "@tsuba/gpu/types.js";
import { greater, plus, WARP, warpReduce } from "../collectives.js";

/** A warp takes this many keys at a time, for one or two bands of this many queries. */
export const [KEYS, BAND] = [16, 8];
/** The elements in 16 bytes, and the lanes that share a row of a product. */
export const [VECTOR, QUAD] = [8, 4];
/** A part has a query's weighted sums of values, then its greatest score, its total weight and two of padding. */
export const EXTRA = 4;

/** The weight of a score. Subtracting comes first, so the peak's weight is exactly 1 however large it is. */
export const weightOf = (score: f32, peak: f32): f32 => fast.exp2((score - peak) * Math.LOG2E);

/** In a product's fragments a lane has a row, which here is a query or a key, and a place in that row's quad. */
export const ownRow = (): u32 => Math.floor(laneId() / QUAD);
const inQuad = (): u32 => laneId() % QUAD;
/** The keys of a step whose scores this lane gets. */
const ownKeys = (): u32[] => [0, 1, 8, 9].map((key) => 2 * inQuad() + key);

/** The first columns of this lane's vectors of a token. `lanes` lanes share it, and this is number `lane` of them. */
const columnsOf = (size: number, lane: u32, lanes: number): u32[] =>
  unroll(0, size, lanes * VECTOR).map((first) => lane * VECTOR + first);

/**
 * What this lane needs of a step: vectors of two keys and four values, each by its number in the step. The order of a
 * dot product's terms does not matter, so vectors go from memory into fragments with no shuffles.
 */
export const needsOf = (size: number) => [
  ...[0, 8].map((key) => ({ isValue: false, key: ownRow() + key, columns: columnsOf(size, inQuad(), QUAD) })),
  ...ownKeys().map((key) => ({ isValue: true, key, columns: columnsOf(size, ownRow(), WARP / QUAD) })),
];

/** A vector. Halves are loaded in pairs, so that choosing between a load and zeros does not wait for the load. */
export type Pairs = u32[];
export const noPairs = (): Pairs => unroll(VECTOR / 2).map((): u32 => 0);
export const loadPairs = <T>(at: const_ptr<T>): Pairs => loadCached(reinterpret<u32>(at), 0, VECTOR / 2, "streaming");
const elementsOf = <T extends number>(vectors: Pairs[]): T[] => vectors.flat().flatMap((pair) => bitcast<[T, T]>(pair));

/** Adds a product to two sums of each band. The instruction has two bands, so a second that is lacking is zeros. */
function addProduct<T extends number>(start: f32[][], left: number[][], right: T[]): f32[][] {
  const sums: f32[] = [...start[0], ...(start[1] ?? [0, 0])];
  const [upper, lower] = [left[0], left[1] ?? [0, 0, 0, 0]];
  const rows = [0, 2].flatMap((i) => [pack<T>(upper[i], upper[i + 1]), pack<T>(lower[i], lower[i + 1])]);
  mma(sums, rows, [pack<T>(right[0], right[1]), pack<T>(right[2], right[3])]);
  return start.map((_, band) => [sums[2 * band], sums[2 * band + 1]]);
}

/** Starts a part. For each band, `given` loads vectors of this lane's query: that of the band's row `ownRow()`. */
export function startPart<T extends number>(size: number, given: ((column: u32) => Pairs)[]) {
  staticAssert(sizeOf<T>() === 2, "it takes f16 or bf16");
  staticAssert(size % (BAND * VECTOR) === 0, "the size of a head is a multiple of 64");
  const queries = given.map((load) => elementsOf<T>(columnsOf(size, inQuad(), QUAD).map((column) => load(column))));
  const [peaks, totals] = [given.map((): f32 => -Infinity), given.map((): f32 => 0)];
  // The sums are transposed, so that a band fills a product. Each four are for two of the lane's elements of a value,
  // and for the queries `2 * inQuad()` and the next.
  const sums = given.map(() => unroll(size / VECTOR / 2).map((): f32[] => [0, 0, 0, 0]));

  return {
    /**
     * Takes one step, with the vectors that `needsOf` names. Keys and values past the end must be zeros. A weight of 0
     * would not hide a real value, as 0 * Infinity is NaN.
     */
    add(needed: Pairs[][], scoreOf: (dot: f32, key: u32, band: number) => f32): void {
      const [own, tokens] = [ownKeys(), needed.map((vectors) => elementsOf<T>(vectors))];
      const [keys, values] = [tokens.slice(0, 2), tokens.slice(2)];
      const dots = keys.map((key) =>
        unroll(0, key.length, 4).reduce(
          (pairs, i) => addProduct<T>(pairs, queries.map((query) => query.slice(i, i + 4)), key.slice(i, i + 4)),
          given.map((): f32[] => [0, 0]),
        ),
      );
      const bands = given.map((_, band) => {
        const scores = dots.flatMap((pairs) => pairs[band]).map((dot, i) => scoreOf(dot, own[i], band));
        // Weights are relative to the greatest score so far, so what was summed before shrinks when that grows.
        const higher = Math.max(peaks[band], warpReduce(scores.reduce(greater), greater, QUAD));
        const base = higher === -Infinity ? 0 : higher;
        const [shrink, weights] = [weightOf(peaks[band], base), scores.map((score) => weightOf(score, base))];
        peaks[band] = higher;
        totals[band] = totals[band] * shrink + weights.reduce(plus);
        const shrinks = [0, 1].map((next) => shfl(shrink, (2 * inQuad() + next) * QUAD));
        return { shrinks, weights: [0, 2].map((i) => pack<T>(weights[i], weights[i + 1])) };
      });
      for (const i of unroll(0, size / VECTOR, 2)) {
        const elements = [0, 2].flatMap((key) => [i, i + 1].map((j) => pack<T>(values[key][j], values[key + 1][j])));
        bands.forEach(({ shrinks, weights }, band) => {
          const own = sums[band][i / 2];
          own.forEach((sum, j) => (own[j] = sum * shrinks[j % 2]));
          mma(own, elements, weights);
        });
      }
    },

    /** Passes the part of each of the first `count` queries to `write`, in vectors. */
    finish(count: u32, write: (query: u32, column: u32, values: f32[]) => void): void {
      const ofQuads = totals.map((total) => warpReduce(total, plus, QUAD));
      ofQuads.forEach((total, band) => {
        if (inQuad() === 0 && band * BAND + ownRow() < count) write(band * BAND + ownRow(), size, [peaks[band], total]);
        for (const next of [0, 1]) {
          const query = band * BAND + 2 * inQuad() + next;
          const own = sums[band].flatMap((four) => [four[next], four[2 + next]]);
          if (query >= count) continue;
          columnsOf(size, ownRow(), WARP / QUAD).forEach((column, vector) => {
            for (const i of [0, 4]) write(query, column + i, own.slice(vector * VECTOR + i, vector * VECTOR + i + 4));
          });
        }
      });
    },
  };
}

/** One column of a query's result, from its parts. A query with no keys gives zeros. */
export function merged(parts: u32, size: u32, column: u32, read: (part: u32, column: u32) => f32): f32 {
  let peak: f32 = -Infinity;
  for (let part: u32 = 0; part < parts; part++) peak = Math.max(peak, read(part, size));
  let sum: f32 = 0;
  let total: f32 = 0;
  for (let part: u32 = 0; part < parts; part++) {
    const weight = weightOf(read(part, size), peak);
    sum += weight * read(part, column);
    total += weight * read(part, size + 1);
  }
  return peak === -Infinity ? 0 : sum / total;
}
