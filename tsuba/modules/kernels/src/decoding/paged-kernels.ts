// Attention over a cache that lies in pages.
//
// Lengths are known only on the device, so the warps share out the work themselves. They lay the steps of all sequences
// end to end, and cut that line into equal stretches. A stretch has a warp for each share: a key head, and some of the
// queries that use it. So the warps that read one page do so at about the same time.

import {
  addr, ballot, blockDimY, blockIdxX, kernel, laneId, loadVec, popcount, reinterpret, sharedArray, shfl, storeVec,
  syncthreads, syncwarp, threadIdxX, threadIdxY, unroll, warpAny,
} from "@tsuba/gpu/lang.js";
import { cpAsync, cpAsyncCommit, cpAsyncWait } from "@tsuba/gpu/tensorcore.js";
import type { const_view, f32, i32, i64, u32, view } from "@tsuba/gpu/types.js";
import { greater, plus, WARP, warpReduce, warpScan } from "../collectives.js";
import { hasWholeGroups, sameShape } from "../runs.js";
import {
  BAND, EXTRA, KEYS, loadPairs, merged, needsOf, noPairs, ownRow, startPart, VECTOR, weightOf,
} from "./attend.js";

/** Each sequence's pages, and how many keys it has. */
export interface Sequences {
  readonly table: const_view<i32, 2>;
  readonly lengths: const_view<i32, 1>;
}

/** Starting a sequence takes about as long as this many steps. So even an empty one has a place in the line. */
const OVERHEAD = 1;
/** A shorter stretch would spend more on its part than it saves. */
export const SHORTEST = 2;

/** The steps that a warp has in shared memory: the one that it works on, and the next. */
const STAGES = 2;
/** The vectors of a cache line. Copies are slow unless so many neighbouring lanes take a whole one. */
const LINE = 8;

const keyOf = (step: u32, place: u32) => (step * KEYS + place) as u32;

/** The queries of one key head in one sequence. They are counted by head, and then by token. */
export const queriesOf = (q: const_view<unknown, 4>, k: const_view<unknown, 4>): u32 =>
  Math.floor(q.shape[1] / Math.max(k.shape[1], 1)) * q.shape[2];

export const sharesOf = (q: const_view<unknown, 4>, k: const_view<unknown, 4>, bands: number): u32 =>
  k.shape[1] * ceilDiv(queriesOf(q, k), bands * BAND);

/** The page of a sequence's key, which may be no page of the cache. */
export function pageOf({ table }: Sequences, batch: u32, key: u32, pageSize: u32): i32 {
  const place = Math.floor(key / pageSize);
  return place < table.shape[1] ? table.get(batch, place) : -1;
}

export const areOf = ({ table, lengths }: Sequences, { shape }: const_view<unknown, 4>) =>
  table.shape[0] === shape[0] && lengths.shape[0] === shape[0];

/** The sequence in which the line's place `at` lies, and where that starts. Every lane makes the call. */
function locate(sequences: u32, costOf: (batch: u32) => u32, at: i64): { batch: u32; start: i64 } {
  let [batch, start]: [u32, i64] = [0, 0];
  for (let first: u32 = 0; first < sequences && batch === first; first += WARP) {
    const cost: i64 = first + laneId() < sequences ? costOf(first + laneId()) : 0;
    const end = (start + warpScan<i64>(cost, plus, 0).before + cost) as i64;
    const passed = popcount(ballot(end <= at));
    if (passed > 0) start = shfl(end, passed - 1);
    batch += passed;
  }
  return { batch, start };
}

/**
 * A head has up to `size` elements, in whole vectors. `parts` is `[stretches + batch, heads * tokens, size + EXTRA]`.
 * What a stretch finds for a sequence is at the sum of their numbers. `spans` gets each sequence's first and last part.
 */
export function makePagedParts<T extends number>(name: string, size: number, bands: number, minBlocks: number) {
  type Heads = const_view<T, 4>;
  return kernel(
    {
      name,
      block: WARP,
      minBlocks,
      grid: (q, k, _v, _sequences, parts) => (parts.shape[0] - q.shape[0]) * sharesOf(q, k, bands),
      expects: (q, k, v, sequences, parts, spans) =>
        sameShape(k, v) && hasWholeGroups(q, k) && areOf(sequences, q) && q.shape.every((length) => length > 0) &&
        k.shape[1] > 0 && k.shape[2] > 0 && k.shape[3] === q.shape[3] && q.shape[3] <= size &&
        q.shape[3] % VECTOR === 0 && parts.shape[0] > q.shape[0] && parts.shape[1] === q.shape[1] * q.shape[2] &&
        parts.shape[2] === size + EXTRA && spans.shape[0] === q.shape[0] && spans.shape[1] === 2,
    },
    (q: Heads, k: Heads, v: Heads, sequences: Sequences, parts: view<f32, 3>, spans: view<u32, 2>, scale: f32) => {
      const [[batches, , tokens, width], [pages, keyHeads, pageSize]] = [q.shape, k.shape];
      const [queries, keys, values] = [q, k, v].map((array) => array.withAlignedRows(VECTOR));
      const [targets, shares] = [parts.withAlignedRows(4), Math.max(sharesOf(q, k, bands), 1)];
      const [stretch, share] = [Math.floor(blockIdxX() / shares), blockIdxX() % shares];
      const [keyHead, skipped] = [share % keyHeads, Math.floor(share / keyHeads) * bands * BAND];
      const [first, count] = [keyHead * queriesOf(q, k) + skipped, queriesOf(q, k) - skipped];

      // A length past the table's end keeps one key that has no page.
      const room = Math.min(sequences.table.shape[1] * pageSize, 2 ** 31 - 1);
      const lengthOf = (batch: u32) => Math.min(Math.max(sequences.lengths.get(batch), 0), room + 1) as u32;
      const costOf = (batch: u32): u32 => ceilDiv(lengthOf(batch), KEYS) + OVERHEAD;
      let ownCosts: i64 = 0;
      for (let batch = laneId(); batch < batches; batch += WARP) ownCosts += costOf(batch);
      const line = warpReduce<i64>(ownCosts, plus);
      const reach: i64 = Math.max(ceilDiv(line, Math.max(parts.shape[0] - batches, 1)), SHORTEST);
      const [from, to]: [i64, i64] = [(stretch * reach) as i64, Math.min(((stretch + 1) * reach) as i64, line)];
      if (from >= to) return;

      const stages = sharedArray<T>(STAGES * 2 * KEYS * size, { align: 16 });
      /** The vectors of a line change places by their key, so that neither keys nor values are read with conflicts. */
      function slotOf(step: u32, isValue: boolean, key: u32, column: u32) {
        const row = ((step % STAGES) * 2 + (isValue ? 1 : 0)) * KEYS + key;
        const vector = (Math.floor(column / VECTOR) ^ (key & 6) ^ ((key & 1) * 4)) % (size / VECTOR);
        return addr(stages, row * size + vector * VECTOR);
      }

      function attend(batch: u32, firstStep: u32, endStep: u32): void {
        const length = lengthOf(batch);
        // Each lane looks up one key of a step.
        const ownKey = (step: u32) => keyOf(step, laneId() % KEYS);
        const isWanted = (step: u32) => step < endStep && ownKey(step) < length;
        const lookUp = (step: u32) => (isWanted(step) ? pageOf(sequences, batch, ownKey(step), pageSize) : -1) as u32;
        let [nextPage, lacksPage] = [lookUp(firstStep), length > room];
        function fetch(step: u32): void {
          const [page, place] = [nextPage, ownKey(step) % pageSize];
          nextPage = lookUp((step + 1) as u32);
          lacksPage ||= isWanted(step) && page >= pages;
          for (const top of unroll(0, KEYS, WARP / LINE)) {
            const key = top + Math.floor(laneId() / LINE);
            const [itsPage, itsPlace] = [shfl(page, key), Math.min(shfl(place as u32, key), pageSize - 1)];
            [keys, values].forEach((cache, which) => {
              for (const left of unroll(0, size, LINE * VECTOR)) {
                const column = left + (laneId() % LINE) * VECTOR;
                const slot = slotOf(step, which === 1, key, column);
                if (itsPage < pages && column + VECTOR <= width)
                  cpAsync(slot, cache.addr(itsPage, keyHead, itsPlace, column, VECTOR), VECTOR);
                else storeVec(reinterpret<u32>(slot), 0, noPairs());
              }
            });
          }
        }
        function fetchAny(step: u32): void {
          if (step < endStep) fetch(step);
          cpAsyncCommit();
        }

        // The rows past `count` repeat other queries, and their results are dropped.
        const own = unroll(bands).map((band) => first + band * BAND + ownRow());
        const part = startPart<T>(size, own.map((query) => {
          const head = queries.row(batch).row(Math.min(Math.floor(query / tokens), q.shape[1] - 1)).row(query % tokens);
          return (column: u32) => (column + VECTOR <= width ? loadPairs(head.addr(column, VECTOR)) : noPairs());
        }));
        const seen = own.map((query) => Math.max(length - (tokens - 1 - (query % tokens)), 0) as u32);

        for (const ahead of unroll(STAGES - 1)) fetchAny((firstStep + ahead) as u32);
        for (let step: u32 = firstStep; step < endStep; step++) {
          fetchAny((step + STAGES - 1) as u32);
          cpAsyncWait(STAGES - 1);
          syncwarp();
          const needed = needsOf(size).map(({ isValue, key, columns }) =>
            columns.map((column) => loadVec(reinterpret<u32>(slotOf(step, isValue, key, column)), 0, VECTOR / 2)),
          );
          const factor: f32 = warpAny(lacksPage) ? NaN : scale;
          part.add(needed, (dot, key, band) => (keyOf(step, key) < seen[band] ? dot * factor : -Infinity));
          // The next round fills this stage again.
          syncwarp();
        }
        part.finish(count, (query, column, sums) => targets.storeVec(stretch + batch, first + query, column, sums));
      }

      let { batch, start } = locate(batches, costOf, from);
      for (; batch < batches && start < to; batch++) {
        const end = (start + costOf(batch)) as i64;
        if (share === 0 && laneId() === 0) {
          if (start >= from) spans.set(batch, 0, stretch + batch);
          if (end <= to) spans.set(batch, 1, stretch + batch);
        }
        const stepAt = (place: i64) => Math.max((place - start - OVERHEAD) as i64, 0) as u32;
        attend(batch, stepAt(from), stepAt(Math.min(to, end)));
        start = end;
      }
    },
  );
}

/** The largest head, the most warps that merge one query's parts, and the parts that each has in flight. */
export const [LARGEST, MERGERS, IN_FLIGHT] = [256, 16, 4];

/** A block has one query. Its warps share the parts, and then their results are merged. */
export function makePagedMerge<T extends number>(name: string) {
  return kernel(
    {
      name,
      early: true,
      maxWarps: MERGERS,
      grid: (parts, _spans, out) => out.shape[0] * parts.shape[1],
      expects: (parts, spans, out) =>
        parts.shape[1] === out.shape[1] * out.shape[2] && out.shape[2] > 0 && spans.shape[0] === out.shape[0] &&
        spans.shape[1] === 2 && parts.shape[2] % 4 === 0 && out.shape[3] + EXTRA <= parts.shape[2] &&
        parts.shape[2] <= LARGEST + EXTRA,
    },
    (parts: const_view<f32, 3>, spans: const_view<u32, 2>, out: view<T, 4>) => {
      const [size, sources] = [parts.shape[2] - EXTRA, parts.withAlignedRows(4)];
      const [batch, query] = [Math.floor(blockIdxX() / parts.shape[1]), blockIdxX() % parts.shape[1]];
      const ofWarps = sharedArray<f32>(MERGERS * (LARGEST + EXTRA), { align: 16 });
      const startOf = (warp: u32) => (warp % MERGERS) * (LARGEST + EXTRA);
      const [firstPart, lastPart] = [spans.get(batch, 0), spans.get(batch, 1)];

      for (let column = (threadIdxX() % WARP) * 4; column + 4 <= Math.min(size, LARGEST); column += WARP * 4) {
        let peak: f32 = -Infinity;
        // Four columns, and the total weight.
        const sums = unroll(5).map((): f32 => 0);
        for (let first = firstPart + threadIdxY(); first <= lastPart; first += IN_FLIGHT * blockDimY()) {
          const found = unroll(IN_FLIGHT).map((i) => {
            const part = Math.min(first + i * blockDimY(), lastPart);
            const [itsPeak, total] = sources.loadVec(part, query, size, 2);
            const terms = [...sources.loadVec(part, query, column, 4), total];
            return { peak: (first + i * blockDimY() <= lastPart ? itsPeak : -Infinity) as f32, terms };
          });
          const higher = found.map((part) => part.peak).reduce(greater, peak);
          const base = higher === -Infinity ? 0 : higher;
          const [shrink, weights] = [weightOf(peak, base), found.map((part) => weightOf(part.peak, base))];
          sums.forEach((sum, j) => {
            sums[j] = found.reduce((sofar: f32, { terms }, i) => sofar + terms[j] * weights[i], sum * shrink);
          });
          peak = higher;
        }
        storeVec(ofWarps, startOf(threadIdxY()) + column, sums.slice(0, 4));
        if (column === 0) storeVec(ofWarps, startOf(threadIdxY()) + LARGEST, [peak, sums[4]]);
      }
      syncthreads();
      const [head, token] = [Math.floor(query / out.shape[2]), query % out.shape[2]];
      const read = (warp: u32, at: u32) => ofWarps[startOf(warp) + at];
      for (let column = threadIdxY() * WARP + threadIdxX(); column < out.shape[3]; column += blockDimY() * WARP)
        out.set(batch, head, token, column, merged(blockDimY(), LARGEST, column, read));
    },
  );
}
