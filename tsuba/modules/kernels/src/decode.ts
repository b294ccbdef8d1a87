// Attention for one new token of each sequence, over its cache of keys and values.
//
// The work is to read the cache once, at the speed of memory. So the keys are split among many warps, each of which
// serves all the query heads that share them, and a second launch merges what the warps found.

import { assert, blockIdxX, blockIdxY, blockIdxZ, fast, kernel, laneId, loadVec, addr, sizeOf, threadIdxX, unroll, storeVec } from "@tsuba/gpu/lang.js";
import { mma, pack } from "@tsuba/gpu/tensorcore.js";
import type { bf16, const_ptr, const_view, f16, f32, i32, u32, view } from "@tsuba/gpu/types.js";
import { greater, plus, WARP, warpReduce } from "./collectives.js";
import { hasRuns, sameShape, type Strided } from "./runs.js";

/** A warp takes this many keys at a time, for up to this many query heads. */
const [KEYS, HEADS] = [16, 8];
/** The elements in 16 bytes, and the lanes that share a row of a product. */
const [VECTOR, QUAD] = [8, 4];
/** After its sums, a part has its greatest score and its total weight, and is padded to whole vectors. */
const EXTRA = 4;

/** Whether every row starts at a multiple of `width` elements. */
function hasAlignedRows(x: Strided<unknown>, width: number): boolean {
  return hasRuns(x) && x.shape.slice(0, -1).every((size, axis) => size <= 1 || (x.strides[axis] & (width - 1)) === 0);
}

/**
 * `q` and `out` are `[batch, heads, size]`, and `k` and `v` are `[batch, key heads, keys, size]`. Sequence `b` has its
 * first `lengths[b]` keys. `parts` is scratch, of `[batch, heads, splits, size + 4]`.
 */
export function makeDecode<T extends number>(name: string, size: number) {
  assert(sizeOf<T>() === 2 && size % (HEADS * VECTOR) === 0, "it takes f16 or bf16, and heads of a multiple of 64");
  const groupOf = (q: const_view<T, 3>, k: const_view<T, 4>): u32 => Math.floor(q.shape[1] / k.shape[1]);

  /** This lane's vectors of a row, where `lanes` neighbours take turns and this is number `lane` of them. */
  const loadShare = (row: const_ptr<T>, lane: u32, lanes: number): T[] =>
    unroll(0, size, lanes * VECTOR).flatMap((first) => loadVec(row, lane * VECTOR + first, VECTOR));

  const split = kernel(
    {
      name: `${name}_split`,
      block: WARP,
      grid: (q, k, _v, _lengths, parts) => [parts.shape[2], k.shape[1] * ceilDiv(groupOf(q, k), HEADS), q.shape[0]],
      expects: (q, k, v, lengths, parts) =>
        q.shape[2] === size && k.shape[3] === size && sameShape(k, v) &&
        k.shape[0] === q.shape[0] && lengths.shape[0] === q.shape[0] && k.shape[1] > 0 && q.shape[1] % k.shape[1] === 0 &&
        parts.shape[0] === q.shape[0] && parts.shape[1] === q.shape[1] && parts.shape[2] > 0 && parts.shape[3] === size + EXTRA &&
        hasAlignedRows(q, VECTOR) && hasAlignedRows(k, VECTOR) && hasAlignedRows(v, VECTOR) && hasAlignedRows(parts, 4),
    },
    (q: const_view<T, 3>, k: const_view<T, 4>, v: const_view<T, 4>, lengths: const_view<i32, 1>, parts: view<f32, 4>, scale: f32) => {
      const [part, batch, group] = [blockIdxX(), blockIdxZ(), groupOf(q, k)];
      const keyHead = blockIdxY() % k.shape[1];
      // In a product's fragments a lane has a row, which here is a head or a key, and a place in that row's quad.
      const [row, inQuad] = [Math.floor(laneId() / QUAD), laneId() % QUAD];
      const inGroup = Math.floor(blockIdxY() / k.shape[1]) * HEADS + row;
      const head = keyHead * group + (inGroup < group ? inGroup : 0);
      const length = Math.min(Math.max(lengths.get(batch), 0) as u32, k.shape[2]);

      // A key past the end reads the first one again, and gets no weight.
      const cached = (x: const_view<T, 4>, key: u32) =>
        addr(x.data, batch * x.strides[0] + keyHead * x.strides[1] + (key < length ? key : 0) * x.strides[2]);
      const query = loadShare(addr(q.data, batch * q.strides[0] + head * q.strides[1]), inQuad, QUAD);
      // A product has 16 rows, of which the last 8 stay empty.
      const asRows = ([a, b, c, d]: number[]) => [pack<T>(a, b), pack<T>(0, 0), pack<T>(c, d), pack<T>(0, 0)];
      const times = (start: f32[], rows: number[], [a, b, c, d]: T[]): f32[] => {
        const sums: f32[] = [start[0], start[1], 0, 0];
        mma(sums, asRows(rows), [pack<T>(a, b), pack<T>(c, d)]);
        return [sums[0], sums[1]];
      };

      let peak: f32 = -Infinity;
      let total: f32 = 0;
      const sums = unroll(size / VECTOR).map((): f32[] => [0, 0]);
      for (let step = part; step < ceilDiv(length, KEYS); step += parts.shape[2]) {
        // A sum does not mind the order of its terms, so whole vectors go from memory straight into the fragments.
        const own = [0, 1, 8, 9].map((key) => step * KEYS + 2 * inQuad + key);
        const keys = [0, 8].map((first) => loadShare(cached(k, step * KEYS + first + row), inQuad, QUAD));
        const values = own.map((key) => loadShare(cached(v, key), row, WARP / QUAD));

        const scores = keys
          .flatMap((key) => unroll(0, key.length, 4).reduce((dots, i) => times(dots, query.slice(i, i + 4), key.slice(i, i + 4)), [0, 0] as f32[]))
          .map((dot, i): f32 => (own[i] < length ? dot * (scale * Math.LOG2E) : -Infinity));

        // Weights are relative to the greatest score so far, so what was summed before shrinks when that grows.
        const higher = Math.max(peak, warpReduce(scores.reduce(greater), greater, QUAD));
        const base = higher === -Infinity ? 0 : higher;
        const [shrink, weights] = [fast.exp2(peak - base), scores.map((score) => fast.exp2(score - base))];
        peak = higher;
        total = total * shrink + weights.reduce(plus);
        sums.forEach((pair, i) => {
          [pair[0], pair[1]] = times(pair.map((sum) => sum * shrink), weights, values.map((value) => value[i]));
        });
      }

      total = warpReduce(total, plus, QUAD);
      if (inGroup >= group) return;
      const to = addr(parts.data, batch * parts.strides[0] + head * parts.strides[1] + part * parts.strides[2]);
      // Columns `2 * inQuad` and the next came from those lanes' vectors.
      for (const first of unroll(0, sums.length, 4)) {
        for (const column of [0, 1]) {
          const at = Math.floor(first / VECTOR) * HEADS * VECTOR + column * VECTOR + (first % VECTOR);
          storeVec(to, 2 * inQuad * VECTOR + at, sums.slice(first, first + 4).map((pair) => pair[column]));
        }
      }
      if (inQuad === 0) storeVec(to, size, [peak, total]);
    },
  );

  const merge = kernel(
    {
      name: `${name}_merge`,
      block: size,
      grid: (_, out) => [out.shape[1], out.shape[0]],
      expects: (parts, out) =>
        out.shape[2] === size && parts.shape[0] === out.shape[0] && parts.shape[1] === out.shape[1] && parts.shape[3] === size + EXTRA,
    },
    (parts: const_view<f32, 4>, out: view<T, 3>) => {
      const [head, batch, column] = [blockIdxX(), blockIdxY(), threadIdxX()];
      let most: f32 = -Infinity;
      for (let part = laneId(); part < parts.shape[2]; part += WARP) most = Math.max(most, parts.get(batch, head, part, size));
      const peak = warpReduce(most, greater);
      let sum: f32 = 0;
      let total: f32 = 0;
      for (let part: u32 = 0; part < parts.shape[2]; part++) {
        const weight = fast.exp2(parts.get(batch, head, part, size) - peak);
        sum += weight * parts.get(batch, head, part, column);
        total += weight * parts.get(batch, head, part, size + 1);
      }
      // A sequence with no keys gives zeros.
      out.set(batch, head, column, peak === -Infinity ? 0 : sum / total);
    },
  );
  return { split, merge };
}

export const decode = {
  f16: { 64: makeDecode<f16>("decode_f16_64", 64), 128: makeDecode<f16>("decode_f16_128", 128) },
  bf16: { 64: makeDecode<bf16>("decode_bf16_64", 64), 128: makeDecode<bf16>("decode_bf16_128", 128) },
};
