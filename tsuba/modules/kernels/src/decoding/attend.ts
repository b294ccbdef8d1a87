// A warp's attention for a few queries, over keys and values that go from memory straight into its registers.
//
// Memory is the limit, so the aim is to read the cache only once. The keys are split among warps, and each warp serves
// all the queries that share its keys. Each warp's partial result, its part, is merged at the end.

import { bitcast, fast, laneId, reinterpret, sizeOf, staticAssert, unroll } from "@tsuba/gpu/lang.js";
import { loadCached, mma, pack } from "@tsuba/gpu/tensorcore.js";
import type { bool, const_ptr, f32, u32 } from "@tsuba/gpu/types.js";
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

/** A query, a key or a value. Where it has no vector, it counts as zeros. */
export interface Token<T> {
  has(column: u32): bool;
  addressOf(column: u32): const_ptr<T>;
}

/** Loads this lane's vectors of a token. `lanes` lanes share it, and this is number `lane` of them. */
function loadToken<T extends number>(size: number, token: Token<T>, lane: u32, lanes: number): T[] {
  // Halves are loaded in pairs, so that choosing between a load and zeros does not wait for the load.
  const pairs = unroll(0, size, lanes * VECTOR).flatMap((first) =>
    token.has(lane * VECTOR + first)
      ? loadCached(reinterpret<u32>(token.addressOf(lane * VECTOR + first)), 0, VECTOR / 2, "streaming")
      : unroll(VECTOR / 2).map((): u32 => 0),
  );
  return pairs.flatMap((pair) => bitcast<[T, T]>(pair));
}

/** Adds a product to two sums of each band. The instruction has two bands, so a second that is lacking is zeros. */
function addProduct<T extends number>(start: f32[][], left: number[][], right: T[]): f32[][] {
  const sums: f32[] = [...start[0], ...(start[1] ?? [0, 0])];
  const [upper, lower] = [left[0], left[1] ?? [0, 0, 0, 0]];
  const rows = [0, 2].flatMap((i) => [pack<T>(upper[i], upper[i + 1]), pack<T>(lower[i], lower[i + 1])]);
  mma(sums, rows, [pack<T>(right[0], right[1]), pack<T>(right[2], right[3])]);
  return start.map((_, band) => [sums[2 * band], sums[2 * band + 1]]);
}

/** Starts a part. `given` has this lane's query of each band: that of the band's row `ownRow()`. */
export function startPart<T extends number>(size: number, given: Token<T>[]) {
  staticAssert(sizeOf<T>() === 2, "it takes f16 or bf16");
  staticAssert(size % (BAND * VECTOR) === 0, "the size of a head is a multiple of 64");
  const queries = given.map((query) => loadToken<T>(size, query, inQuad(), QUAD));
  const [peaks, totals] = [given.map((): f32 => -Infinity), given.map((): f32 => 0)];
  const sums = unroll(size / VECTOR).map(() => given.map((): f32[] => [0, 0]));

  return {
    /**
     * Takes one step of keys, which the closures get by their numbers in the step. Keys and values past the end must be
     * zeros. A weight of 0 would not hide a real value, as 0 * Infinity is NaN.
     */
    add(keyAt: (key: u32) => Token<T>, valueAt: typeof keyAt, scoreOf: (dot: f32, key: u32, band: number) => f32) {
      // The order of a dot product's terms does not matter, so vectors go from memory into fragments with no shuffles.
      const own = [0, 1, 8, 9].map((key) => 2 * inQuad() + key);
      const keys = [0, 8].map((key) => loadToken<T>(size, keyAt(ownRow() + key), inQuad(), QUAD));
      const values = own.map((key) => loadToken<T>(size, valueAt(key), ownRow(), WARP / QUAD));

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
        return { shrink, weights };
      });
      sums.forEach((pairs, i) => {
        const shrunk = pairs.map((pair, band) => pair.map((sum) => sum * bands[band].shrink));
        const added = addProduct<T>(shrunk, bands.map(({ weights }) => weights), values.map((value) => value[i]));
        added.forEach((pair, band) => pair.forEach((sum, j) => (pairs[band][j] = sum)));
      });
    },

    /** Passes the part of each of the first `count` queries to `write`, in vectors. */
    finish(count: u32, write: (query: u32, column: u32, values: f32[]) => void): void {
      const ofQuads = totals.map((total) => warpReduce(total, plus, QUAD));
      ofQuads.forEach((total, band) => {
        const query = band * BAND + ownRow();
        if (query >= count) return;
        // A lane's two columns of each product came from the vectors of rows `2 * inQuad()` and the next.
        for (const i of unroll(0, sums.length, 4)) {
          for (const next of [0, 1]) {
            const column = (Math.floor(i / VECTOR) * BAND + next) * VECTOR + (i % VECTOR);
            write(query, 2 * inQuad() * VECTOR + column, sums.slice(i, i + 4).map((pairs) => pairs[band][next]));
          }
        }
        if (inQuad() === 0) write(query, size, [peaks[band], total]);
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
