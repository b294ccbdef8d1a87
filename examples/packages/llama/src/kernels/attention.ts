// Attention for one token. Several blocks share each head's keys, and the next kernel merges their parts as it reads them.

import type { bf16, const_view, f32, i32, view } from "@tsuba/gpu/types.js";
import {
  blockIdxX, blockIdxY, fast, kernel, laneId, sharedArray, shflXor, syncthreads, threadIdxX, unroll, warpId,
} from "@tsuba/gpu/lang.js";
import { prefetch, startNext } from "@tsuba/gpu/tensorcore.js";
import { greater, plus, warpReduce } from "@tsuba/kernels/index.js";
import { dot, RUN, runOf } from "./rows.js";

const [WARPS, KEYS_AT_ONCE] = [8, 2];
/** A part has the weighted sums of its values, then its greatest score, its total weight, and two numbers of padding. */
export const [PARTS, EXTRA] = [4, 4];
/** The peak of no scores. Unlike -Infinity, it can be subtracted from itself. */
const LOWEST = -1e30;

/** Tokens by key heads by the size of a head. */
export type Cache = const_view<bf16, 3>;

/** Weights are relative to `peak`, the greatest score, so that none overflows. */
interface Part {
  peak: f32;
  total: f32;
  sums: f32[];
}

function merge(parts: Part[]): Part {
  const peak = parts.map((part) => part.peak).reduce(greater);
  const scales = parts.map((part) => fast.exp(part.peak - peak));
  const weighted = (pick: (part: Part) => f32) => dot(scales, parts.map(pick));
  return { peak, total: weighted((part) => part.total), sums: parts[0].sums.map((_, i) => weighted((part) => part.sums[i])) };
}

/** A run of attention's result, with the heads side by side. */
export function attended(parts: const_view<f32, 3>, size: number, column: number): f32[] {
  const ofHead = parts.withAlignedRows(4).row(Math.floor(column / size));
  const { total, sums } = merge(
    unroll(PARTS).map((i) => {
      const [peak, total] = ofHead.loadVec(i, size, 2);
      return { peak, total, sums: runOf(ofHead.row(i), column % size) };
    }),
  );
  return sums.map((sum) => fast.div(sum, total));
}

export function makeAttend(size: number) {
  // A team of neighbouring lanes takes a key, and each lane has a run of it.
  const lanes = size / RUN;
  const teams = (32 * WARPS) / lanes;
  return kernel(
    {
      name: `attend_${size}`,
      block: 32 * WARPS,
      // With more blocks in mind, the compiler would save registers by waiting for each load before it starts the next.
      minBlocks: 2,
      early: true,
      grid: (queries) => [queries.shape[0], PARTS],
      expects: (queries, keys) => keys.shape[1] > 0 && queries.shape[0] % keys.shape[1] === 0,
    },
    (queries: const_view<f32, 2>, keys: Cache, values: Cache, length: const_view<i32, 1>, parts: view<f32, 3>) => {
      const [head, team, column] = [blockIdxX(), Math.floor(threadIdxX() / lanes), (threadIdxX() % lanes) * RUN];
      const keyHead = Math.min(Math.floor((head * keys.shape[1]) / queries.shape[0]), keys.shape[1] - 1);
      const keysFrom = (start: number) => unroll(KEYS_AT_ONCE).map((i) => start + i * PARTS * teams + team);
      startNext();
      for (const key of keysFrom(blockIdxY() * teams)) {
        if (key < keys.shape[0]) [keys, values].forEach((cache) => prefetch(cache.addr(key, keyHead, column)));
      }

      const count = Math.min(length.get(0), keys.shape[0]);
      const query = runOf(queries.row(head), column).map((value) => value * size ** -0.5);
      let own: Part = { peak: LOWEST, total: 0, sums: query.map((): f32 => 0) };
      for (let start = blockIdxY() * teams; start < count; start += KEYS_AT_ONCE * PARTS * teams) {
        const runIn = (cache: Cache, key: number) => cache.loadVec(Math.min(key, count - 1), keyHead, column, RUN);
        const tokens = keysFrom(start).map((at) => ({ isReal: at < count, key: runIn(keys, at), value: runIn(values, at) }));
        const news = tokens.map(({ isReal, key, value }): Part => {
          const score = warpReduce(dot(query, key), plus, lanes);
          return { peak: isReal ? score : 2 * LOWEST, total: 1, sums: value.map((half) => half as f32) };
        });
        own = merge([own, ...news]);
      }

      // The teams of a warp merge their parts by shuffles, and then the warps in shared memory.
      for (const distance of [8, 16].filter((distance) => distance >= lanes)) {
        const across = (value: f32) => shflXor(value, distance);
        own = merge([own, { peak: across(own.peak), total: across(own.total), sums: own.sums.map(across) }]);
      }
      const [peaks, totals, sums] = [WARPS, WARPS, WARPS * size].map((count) => sharedArray<f32>(count));
      if (laneId() === 0) [peaks[warpId()], totals[warpId()]] = [own.peak, own.total];
      if (laneId() < lanes) own.sums.forEach((sum, i) => (sums[warpId() * size + column + i] = sum));
      syncthreads();
      const thread = threadIdxX();
      if (thread >= size) return;
      const all = merge(unroll(WARPS).map((warp) => ({ peak: peaks[warp], total: totals[warp], sums: [sums[warp * size + thread]] })));
      parts.set(head, blockIdxY(), thread, all.sums[0]);
      if (thread === 0) parts.storeVec(head, blockIdxY(), size, [all.peak, all.total]);
    },
  );
}
