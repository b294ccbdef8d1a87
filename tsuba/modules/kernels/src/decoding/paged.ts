// The routines of a paged cache. `k` and `v` are `[pages, key heads, page size, size]`, and new tokens are
// `[batch, heads, tokens, size]`.

import {
  blockIdxX, clamp, isAligned, type Kernel, kernel, multiprocessorCount, overloads, routine, scratch, threadIdxX,
  unroll,
} from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, i32, i64, u32, view } from "@tsuba/gpu/types.js";
import { WARP } from "../collectives.js";
import { makeFill } from "../fill.js";
import { hasWholeGroups, sameShape } from "../runs.js";
import { isEmpty, paddedWidth, usualScale } from "../staging.js";
import { BAND, EXTRA, KEYS, VECTOR } from "./attend.js";
import {
  areOf, LARGEST, makePagedMerge, makePagedParts, MERGERS, pageOf, queriesOf, type Sequences, sharesOf, SHORTEST,
} from "./paged-kernels.js";
import { widened } from "./widening.js";

const THREADS = 128;

/** A thread copies one vector of a new key, and one of its value. */
function makeAppend<T extends number>(name: string) {
  type Tokens = const_view<T, 4>;
  return kernel(
    {
      name,
      early: true,
      block: THREADS,
      grid: ({ shape }) => ceilDiv(shape[0] * shape[1] * shape[2] * ceilDiv(shape[3], VECTOR), THREADS),
      expects: (keys, values, k, v, sequences) =>
        sameShape(keys, values) && sameShape(k, v) && areOf(sequences, keys) && !isEmpty(keys) && k.shape[2] > 0 &&
        keys.shape[1] === k.shape[1] && keys.shape[3] === k.shape[3],
    },
    (keys: Tokens, values: Tokens, k: view<T, 4>, v: view<T, 4>, sequences: Sequences) => {
      const [[batches, heads, tokens, size], thread] = [keys.shape, blockIdxX() * THREADS + threadIdxX()];
      const vectors = Math.max(ceilDiv(size, VECTOR), 1);
      const [column, ofHead] = [(thread % vectors) * VECTOR, Math.floor(thread / vectors)];
      const [head, ofToken] = [ofHead % heads, Math.floor(ofHead / heads)];
      const [token, batch] = [ofToken % tokens, Math.floor(ofToken / tokens)];
      if (batch >= batches) return;
      const key = (sequences.lengths.get(batch) as i64) - tokens + token;
      const page = key < 0 ? -1 : pageOf(sequences, batch, key as u32, k.shape[2]);
      if (page < 0 || page >= k.shape[0]) return;

      function copy(tokensOfBatch: Tokens, cache: view<T, 4>): void {
        const from = tokensOfBatch.row(batch).row(head).row(token).slice(column);
        const to = cache.row(page).row(head).row((key as u32) % k.shape[2]).slice(column);
        const isVector = from.shape[0] >= VECTOR && from.strides[0] === 1 && to.strides[0] === 1;
        if (isVector && isAligned(from, 16) && isAligned(to, 16)) to.storeVec(0, from.loadVec(0, VECTOR));
        else for (const i of unroll(VECTOR)) if (i < from.shape[0]) to.set(i, from.get(i));
      }
      copy(keys, k);
      copy(values, v);
    },
  );
}

function pagedOf<T extends number>(type: string) {
  type Heads = const_view<T, 4>;
  type Table = const_view<i32, 2>;
  type Lengths = const_view<i32, 1>;
  const name = `paged_decode_${type}`;
  /** `warps` is how many a multiprocessor of Hopper holds. */
  const formOf = (size: number, bands: number, warps: number) => {
    const attend: Kernel = makePagedParts<T>(`${name}_${size}_for_${bands * BAND}`, size, bands, warps);
    return { size, bands, warps, attend };
  };
  const [small, usual, large] = [formOf(64, 1, 16), formOf(128, 1, 12), formOf(LARGEST, 1, 6)];
  const [smallForMany, usualForMany] = [formOf(64, 2, 12), formOf(128, 2, 8)];
  const [merge, zero] = [makePagedMerge<T>(`${name}_merge`), makeFill<T>(`${name}_zero`)];
  const append = makeAppend<T>(`append_to_pages_${type}_copy`);

  const scaled = routine(
    {
      name: `${name}_scaled`,
      results: (q) => ({ out: q.shape }),
      expects: (q, k, v, table, lengths) =>
        sameShape(k, v) && hasWholeGroups(q, k) && areOf({ table, lengths }, q) && k.shape[2] > 0 &&
        k.shape[3] === q.shape[3] && q.shape[3] <= LARGEST,
    },
    (q: Heads, k: Heads, v: Heads, table: Table, lengths: Lengths, out: view<T, 4>, scale: f32) => {
      if (isEmpty(out)) return;
      const [[batch, heads, tokens, columns], multiprocessors] = [q.shape, multiprocessorCount()];
      const inputs = [q, k, v].map((x) => widened<T>(x, paddedWidth<T>(columns), zero));
      const spans = scratch<u32, 2>([batch, 2]);

      function launch({ size, bands, warps, attend }: typeof usual): void {
        const longest = batch * (ceilDiv(table.shape[1] * k.shape[2], KEYS) + 1);
        const atOnce = Math.floor((warps * multiprocessors) / sharesOf(q, k, bands));
        const stretches = clamp(atOnce, 1, ceilDiv(longest, SHORTEST));
        const parts = scratch<f32, 3>([stretches + batch, heads * tokens, size + EXTRA]);
        attend.launch({}, ...inputs, { table, lengths }, parts, spans, scale);
        const mergers = clamp(Math.floor((32 * multiprocessors) / (batch * heads * tokens)), 2, MERGERS);
        merge.launch({ block: [WARP, Math.min(mergers, stretches)] }, parts, spans, out);
      }
      const hasMany = queriesOf(q, k) > BAND;
      if (columns > usual.size) launch(large);
      else if (columns > small.size) hasMany ? launch(usualForMany) : launch(usual);
      else hasMany ? launch(smallForMany) : launch(small);
    },
  );
  const plain = routine(
    { name, results: (q) => ({ out: q.shape }) },
    (q: Heads, k: Heads, v: Heads, table: Table, lengths: Lengths, out: view<T, 4>) =>
      scaled.launch({}, q, k, v, table, lengths, out, usualScale(q)),
  );
  const appending = routine(
    { name: `append_to_pages_${type}` },
    (keys: Heads, values: Heads, k: view<T, 4>, v: view<T, 4>, table: Table, lengths: Lengths) => {
      if (!isEmpty(keys)) append.launch({}, keys, values, k, v, { table, lengths });
    },
  );
  return { scaled, plain, appending };
}

const [ofF16, ofBf16] = [pagedOf<f16>("f16"), pagedOf<bf16>("bf16")];

export const pagedDecode = overloads([ofF16.scaled, ofBf16.scaled, ofF16.plain, ofBf16.plain]);
export const appendToPages = overloads([ofF16.appending, ofBf16.appending]);
