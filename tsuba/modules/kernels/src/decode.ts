// Attention for one new token of each sequence, over its cache of keys and values.
//
// Memory is the limit, so the aim is to read the cache only once. The keys are split among warps, and each warp serves
// all the query heads that share its keys. Each warp's partial result, its part, is merged at the end.

import {
  bitcast, blockIdxX, clamp, fast, joinAxes, type Kernel, kernel, laneId, multiprocessorCount, overloads, reinterpret,
  routine, scratch, sharedArray, sizeOf, staticAssert, storeVec, syncthreads, threadIdxX, unroll, warpId,
} from "@tsuba/gpu/lang.js";
import { loadCached, mma, pack } from "@tsuba/gpu/tensorcore.js";
import type { bf16, const_view, f16, f32, i32, u32, view } from "@tsuba/gpu/types.js";
import { greater, plus, WARP, warpReduce } from "./collectives.js";
import { makeFill } from "./fill.js";
import { hasWholeGroups, sameShape } from "./runs.js";
import { hasAlignedRows, isEmpty, move, usualScale, withColumns } from "./staging.js";

/** A warp takes this many keys at a time, for up to this many query heads. */
const [KEYS, HEADS] = [16, 8];
/** The elements in 16 bytes, and the lanes that share a row of a product. */
const [VECTOR, QUAD] = [8, 4];
/** A part has a head's weighted sums of values, then its greatest score, its total weight and two of padding. */
const EXTRA = 4;

/** The weight of a score. Subtracting comes first, so the peak's weight is exactly 1 however large it is. */
const weightOf = (score: f32, peak: f32): f32 => fast.exp2((score - peak) * Math.LOG2E);

/** What a warp or a block works on: one sequence, one key head, and `count` query heads from `first` on. */
interface Share {
  readonly batch: u32;
  readonly keyHead: u32;
  readonly first: u32;
  readonly count: u32;
}

/** Adds a product of 8 rows to two sums of each lane. The instruction has 16 rows, so the other 8 are zeros. */
function addProduct<T extends number>(start: f32[], left: number[], right: T[]): f32[] {
  const sums: f32[] = [start[0], start[1], 0, 0];
  const rows = [pack<T>(left[0], left[1]), pack<T>(0, 0), pack<T>(left[2], left[3]), pack<T>(0, 0)];
  mma(sums, rows, [pack<T>(right[0], right[1]), pack<T>(right[2], right[3])]);
  return [sums[0], sums[1]];
}

/** One column of a head's result, from its parts. A sequence with no keys gives zeros. */
function merged(parts: u32, size: number, column: u32, read: (part: u32, column: u32) => f32): f32 {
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

/**
 * `q` and `out` are `[batch, heads, size]`, and `k` and `v` are `[batch, key heads, keys, size]`. Sequence `b` has its
 * first `lengths[b]` keys. `whole` splits them among the warps of one block. Where too few blocks would leave the
 * device idle, `split` gives them to as many warps as `parts` has room for, and `merge` finishes.
 */
export function makeDecode<T extends number>(name: string, size: number, warps = 6) {
  staticAssert(size % (HEADS * VECTOR) === 0, "the size of a head is a multiple of 64");
  type Heads = const_view<T, 3>;
  type Cache = const_view<T, 4>;
  type Lengths = const_view<i32, 1>;

  /** How many query heads share each key head. */
  const groupOf = (q: Heads, k: Cache): u32 => Math.floor(q.shape[1] / Math.max(k.shape[1], 1));
  /** How many shares each sequence has. */
  const sharesOf = (q: Heads, k: Cache): u32 => k.shape[1] * ceilDiv(groupOf(q, k), HEADS);
  const isCacheOf = (q: Heads, k: Cache) => k.shape[0] === q.shape[0] && k.shape[3] === size;
  const arePartsOf = (parts: const_view<f32, 4>, { shape }: Heads) =>
    parts.shape[0] === shape[0] && parts.shape[1] === shape[1] && parts.shape[2] > 0 && parts.shape[3] === size + EXTRA;

  /** The share with this index, counted over the whole batch. Grids run along x alone, as y and z end at 65,535. */
  function shareAt(index: u32, q: Heads, k: Cache): Share {
    const [batch, inSequence] = [Math.floor(index / sharesOf(q, k)), index % sharesOf(q, k)];
    const [keyHead, skipped] = [inSequence % k.shape[1], Math.floor(inSequence / k.shape[1]) * HEADS];
    const count = Math.min(groupOf(q, k) - skipped, HEADS);
    return { batch, keyHead, first: keyHead * groupOf(q, k) + skipped, count };
  }

  /** Loads this lane's vectors of a row. `lanes` lanes share the row, and this is number `lane` of them. */
  function loadRow(rows: const_view<T, 2>, row: u32, lane: u32, lanes: number, isPadding = false): T[] {
    // Halves are loaded in pairs, so that choosing between a load and zeros does not wait for the load.
    const loadPairs = (first: number) =>
      loadCached(reinterpret<u32>(rows.addr(row, lane * VECTOR + first, VECTOR)), 0, VECTOR / 2, "streaming");
    const pairs = unroll(0, size, lanes * VECTOR).flatMap((first) =>
      isPadding ? unroll(VECTOR / 2).map((): u32 => 0) : loadPairs(first),
    );
    return pairs.flatMap((pair) => bitcast<[T, T]>(pair));
  }

  /** A warp computes part number `part` of `parts` for each head of a share, and passes it to `write` in vectors. */
  function attend(
    q: Heads,
    k: Cache,
    v: Cache,
    lengths: Lengths,
    scale: f32,
    { batch, keyHead, first, count }: Share,
    part: u32,
    parts: u32,
    write: (head: u32, column: u32, values: f32[]) => void,
  ): void {
    staticAssert(sizeOf<T>() === 2, "it takes f16 or bf16");
    // In a product's fragments a lane has a row, which here is a head or a key, and a place in that row's quad.
    const [row, inQuad] = [Math.floor(laneId() / QUAD), laneId() % QUAD];
    const [queries, allKeys, allValues] = [
      q.withAlignedRows(VECTOR).row(batch),
      k.withAlignedRows(VECTOR).row(batch).row(keyHead),
      v.withAlignedRows(VECTOR).row(batch).row(keyHead),
    ];
    // The rows past `count` repeat other heads, and their results are dropped.
    const query = loadRow(queries, Math.min(first + row, q.shape[1] - 1), inQuad, QUAD);
    const length = Math.min(Math.max(lengths.get(batch), 0) as u32, k.shape[2]);
    // Keys and values past the end are zeros. A weight of 0 would not hide a real value, as 0 * Infinity is NaN.
    const loadToken = (tokens: const_view<T, 2>, key: u32, lane: u32, lanes: number) =>
      loadRow(tokens, key, lane, lanes, key >= length);

    let peak: f32 = -Infinity;
    let total: f32 = 0;
    const sums = unroll(size / VECTOR).map((): f32[] => [0, 0]);
    for (let step = part; step < ceilDiv(length, KEYS); step += parts) {
      // The order of a dot product's terms does not matter, so vectors go from memory into fragments with no shuffles.
      const own = [0, 1, 8, 9].map((key) => step * KEYS + 2 * inQuad + key);
      const keys = [0, 8].map((key) => loadToken(allKeys, step * KEYS + row + key, inQuad, QUAD));
      const values = own.map((key) => loadToken(allValues, key, row, WARP / QUAD));

      const dots = keys.flatMap((key) => {
        const add = (pair: f32[], i: number) => addProduct(pair, query.slice(i, i + 4), key.slice(i, i + 4));
        return unroll(0, key.length, 4).reduce(add, [0, 0]);
      });
      const scores = dots.map((dot, i): f32 => (own[i] < length ? dot * scale : -Infinity));

      // Weights are relative to the greatest score so far, so what was summed before shrinks when that grows.
      const higher = Math.max(peak, warpReduce(scores.reduce(greater), greater, QUAD));
      const base = higher === -Infinity ? 0 : higher;
      const [shrink, weights] = [weightOf(peak, base), scores.map((score) => weightOf(score, base))];
      peak = higher;
      total = total * shrink + weights.reduce(plus);
      sums.forEach((pair, i) => {
        [pair[0], pair[1]] = addProduct(pair.map((sum) => sum * shrink), weights, values.map((value) => value[i]));
      });
    }

    total = warpReduce(total, plus, QUAD);
    if (row >= count) return;
    // A lane's two columns of each product came from the vectors of rows `2 * inQuad` and the next.
    for (const i of unroll(0, sums.length, 4)) {
      for (const next of [0, 1]) {
        const column = (Math.floor(i / VECTOR) * HEADS + next) * VECTOR + (i % VECTOR);
        write(row, 2 * inQuad * VECTOR + column, sums.slice(i, i + 4).map((pair) => pair[next]));
      }
    }
    if (inQuad === 0) write(row, size, [peak, total]);
  }

  const whole = kernel(
    {
      name: `${name}_whole`,
      block: warps * WARP,
      minBlocks: Math.max(Math.floor(12 / warps), 1),
      grid: (q, k) => q.shape[0] * sharesOf(q, k),
      expects: (q, k, v, lengths, out) =>
        q.shape[2] === size &&
        isCacheOf(q, k) &&
        sameShape(k, v) &&
        hasWholeGroups(q, k) &&
        lengths.shape[0] === q.shape[0] &&
        sameShape(q, out),
    },
    (q: Heads, k: Cache, v: Cache, lengths: Lengths, out: view<T, 3>, scale: f32) => {
      const parts = sharedArray<f32>(HEADS * warps * (size + EXTRA));
      const start = (head: u32, part: u32) => (head * warps + part) * (size + EXTRA);
      const share = shareAt(blockIdxX(), q, k);
      if (share.batch >= q.shape[0]) return;
      attend(q, k, v, lengths, scale, share, warpId(), warps, (head, column, values) => {
        storeVec(parts, start(head, warpId()) + column, values);
      });
      syncthreads();
      for (let i = threadIdxX(); i < share.count * size; i += warps * WARP) {
        const [head, column] = [Math.floor(i / size), i % size];
        const result = merged(warps, size, column, (part, at) => parts[start(head, part) + at]);
        out.set(share.batch, share.first + head, column, result);
      }
    },
  );

  const split = kernel(
    {
      name: `${name}_split`,
      block: WARP,
      grid: (q, k, _v, _lengths, parts) => q.shape[0] * sharesOf(q, k) * parts.shape[2],
      expects: (q, k, v, lengths, parts) =>
        q.shape[2] === size &&
        isCacheOf(q, k) &&
        sameShape(k, v) &&
        hasWholeGroups(q, k) &&
        lengths.shape[0] === q.shape[0] &&
        arePartsOf(parts, q),
    },
    (q: Heads, k: Cache, v: Cache, lengths: Lengths, parts: view<f32, 4>, scale: f32) => {
      const [targets, { shape }] = [parts.withAlignedRows(4), parts];
      const [share, part] = [shareAt(Math.floor(blockIdxX() / shape[2]), q, k), blockIdxX() % shape[2]];
      if (share.batch >= q.shape[0]) return;
      attend(q, k, v, lengths, scale, share, part, shape[2], (head, column, values) => {
        // The minimum changes nothing, but shows that the head exists, so no guard is needed.
        targets.storeVec(share.batch, Math.min(share.first + head, shape[1] - 1), part, column, values);
      });
    },
  );

  const merge = kernel(
    {
      name: `${name}_merge`,
      block: size,
      grid: (_, out) => out.shape[0] * out.shape[1],
      expects: (parts, out) => out.shape[2] === size && arePartsOf(parts, out),
    },
    (parts: const_view<f32, 4>, out: view<T, 3>) => {
      const [batch, head, column] = [Math.floor(blockIdxX() / out.shape[1]), blockIdxX() % out.shape[1], threadIdxX()];
      const result = merged(parts.shape[2], size, column, (part, at) => parts.get(batch, head, part, at));
      out.set(batch, head, column, result);
    },
  );
  return { whole, split, merge };
}

type Launches = Record<"whole" | "split" | "merge", Kernel>;

/** In a routine: `x`, or else a copy with aligned rows that zeros widen to `size`. */
function widened<T>(x: const_view<T, any>, size: u32, zero: Kernel): const_view<T, any> {
  const last = x.shape.length - 1;
  const isReady = x.shape[last] === size && hasAlignedRows<T>(x);
  const spare = scratch<T, any>(withColumns(x, isReady ? 0 : size));
  if (x.shape[last] < size) zero.launch({}, joinAxes(spare, 0, -1), 0);
  if (!isReady) move(x, spare.slice(0, x.shape[last], last));
  return isReady ? x : spare;
}

/** In a routine. A block has each share if those fill the card evenly, or have too few keys to be worth two launches. */
function launchDecode<T>(kernels: Launches, inputs: const_view<any, any>[], out: view<T, 3>, scale: f32): void {
  const [[batch, heads, size], [, keyHeads, keys]] = [out.shape, inputs[1].shape];
  const shares = batch * keyHeads * ceilDiv(Math.floor(heads / keyHeads), HEADS);
  const atOnce = 2 * multiprocessorCount();
  const isEven = 4 * shares >= 3 * atOnce * ceilDiv(shares, atOnce);
  if (isEven || keys <= 16 * KEYS) return kernels.whole.launch({}, ...inputs, out, scale);
  const splits = clamp(Math.floor((12 * multiprocessorCount()) / shares), 4, Math.min(ceilDiv(keys, 4 * KEYS), 64));
  const parts = scratch<f32, 4>([batch, heads, splits, size + EXTRA]);
  kernels.split.launch({}, ...inputs, parts, scale);
  kernels.merge.launch({}, parts, out);
}

function decodersOf<T extends number>(name: string) {
  type Heads = const_view<T, 3>;
  type Cache = const_view<T, 4>;
  type Lengths = const_view<i32, 1>;
  const bySize = { 64: makeDecode<T>(`${name}_64`, 64), 128: makeDecode<T>(`${name}_128`, 128) };
  const zero = makeFill<T>(`${name}_zero`);
  const scaled = routine(
    {
      name: `${name}_scaled`,
      results: (q) => ({ out: q.shape }),
      expects: (q, k, v, _lengths, out) =>
        sameShape(q, out) && sameShape(k, v) && hasWholeGroups(q, k) && k.shape[3] === q.shape[2] && q.shape[2] <= 128,
    },
    (q: Heads, k: Cache, v: Cache, lengths: Lengths, out: view<T, 3>, scale: f32) => {
      if (isEmpty(out)) return;
      const size = q.shape[2] <= 64 ? 64 : 128;
      const inputs = [...[q, k, v].map((x) => widened<T>(x, size, zero)), lengths];
      const spare = scratch<T, 3>(withColumns(q, q.shape[2] < size ? size : 0));
      const to = q.shape[2] < size ? spare : out;
      if (size === 64) launchDecode<T>(bySize[64], inputs, to, scale);
      else launchDecode<T>(bySize[128], inputs, to, scale);
      if (q.shape[2] < size) move(spare.slice(0, q.shape[2], 2), out);
    },
  );
  const usual = routine(
    { name, results: (q) => ({ out: q.shape }) },
    (q: Heads, k: Cache, v: Cache, lengths: Lengths, out: view<T, 3>) =>
      scaled.launch({}, q, k, v, lengths, out, usualScale(q)),
  );
  return { bySize, scaled, usual };
}

const [ofF16, ofBf16] = [decodersOf<f16>("decode_f16"), decodersOf<bf16>("decode_bf16")];

export const decode = overloads([ofF16.scaled, ofBf16.scaled, ofF16.usual, ofBf16.usual], {
  f16: ofF16.bySize,
  bf16: ofBf16.bySize,
});
