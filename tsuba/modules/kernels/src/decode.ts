// Attention for one new token of each sequence, over its cache of keys and values.

import {
  blockIdxX, clamp, type Kernel, kernel, multiprocessorCount, overloads, routine, scratch, sharedArray, staticAssert,
  storeVec, syncthreads, threadIdxX, warpId,
} from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, i32, u32, view } from "@tsuba/gpu/types.js";
import { WARP } from "./collectives.js";
import {
  BAND, EXTRA, KEYS, loadPairs, merged, needsOf, noPairs, ownRow, startPart, VECTOR,
} from "./decoding/attend.js";
import { widened } from "./decoding/widening.js";
import { makeFill } from "./fill.js";
import { hasWholeGroups, sameShape } from "./runs.js";
import { isEmpty, move, usualScale, withColumns } from "./staging.js";

/** What a warp or a block works on: one sequence, one key head, and `count` query heads from `first` on. */
interface Share {
  readonly batch: u32;
  readonly keyHead: u32;
  readonly first: u32;
  readonly count: u32;
}

/**
 * `q` and `out` are `[batch, heads, size]`, and `k` and `v` are `[batch, key heads, keys, size]`. Sequence `b` has its
 * first `lengths[b]` keys. `whole` splits them among the warps of one block. Where too few blocks would leave the
 * device idle, `split` gives them to as many warps as `parts` has room for, and `merge` finishes.
 */
export function makeDecode<T extends number>(name: string, size: number, warps = 6) {
  staticAssert(size % (BAND * VECTOR) === 0, "the size of a head is a multiple of 64");
  type Heads = const_view<T, 3>;
  type Cache = const_view<T, 4>;
  type Lengths = const_view<i32, 1>;

  /** How many query heads share each key head. */
  const groupOf = (q: Heads, k: Cache): u32 => Math.floor(q.shape[1] / Math.max(k.shape[1], 1));
  /** How many shares each sequence has. */
  const sharesOf = (q: Heads, k: Cache): u32 => k.shape[1] * ceilDiv(groupOf(q, k), BAND);
  const isCacheOf = (q: Heads, k: Cache) => k.shape[0] === q.shape[0] && k.shape[3] === size;
  const arePartsOf = (parts: const_view<f32, 4>, { shape }: Heads) =>
    parts.shape[0] === shape[0] && parts.shape[1] === shape[1] && parts.shape[2] > 0 && parts.shape[3] === size + EXTRA;

  /** The share with this index, counted over the whole batch. Grids run along x alone, as y and z end at 65,535. */
  function shareAt(index: u32, q: Heads, k: Cache): Share {
    const [batch, inSequence] = [Math.floor(index / sharesOf(q, k)), index % sharesOf(q, k)];
    const [keyHead, skipped] = [inSequence % k.shape[1], Math.floor(inSequence / k.shape[1]) * BAND];
    const count = Math.min(groupOf(q, k) - skipped, BAND);
    return { batch, keyHead, first: keyHead * groupOf(q, k) + skipped, count };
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
    const [queries, allKeys, allValues] = [
      q.withAlignedRows(VECTOR).row(batch),
      k.withAlignedRows(VECTOR).row(batch).row(keyHead),
      v.withAlignedRows(VECTOR).row(batch).row(keyHead),
    ];
    // The rows past `count` repeat other heads, and their results are dropped.
    const head = Math.min(first + ownRow(), q.shape[1] - 1);
    const sums = startPart<T>(size, [(column) => loadPairs(queries.addr(head, column, VECTOR))]);
    const length = Math.min(Math.max(lengths.get(batch), 0) as u32, k.shape[2]);
    for (let step = part; step < ceilDiv(length, KEYS); step += parts) {
      const needed = needsOf(size).map(({ isValue, key, columns }) => {
        const [tokens, at] = [isValue ? allValues : allKeys, step * KEYS + key];
        return columns.map((column) => (at < length ? loadPairs(tokens.addr(at, column, VECTOR)) : noPairs()));
      });
      sums.add(needed, (dot, key) => (step * KEYS + key < length ? dot * scale : -Infinity));
    }
    sums.finish(count, write);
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
      const parts = sharedArray<f32>(BAND * warps * (size + EXTRA));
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

/** In a routine. A block has each share if those fill the card evenly, or are too short to be worth two launches. */
function launchDecode<T>(kernels: Launches, inputs: const_view<any, any>[], out: view<T, 3>, scale: f32): void {
  const [[batch, heads, size], [, keyHeads, keys]] = [out.shape, inputs[1].shape];
  const shares = batch * keyHeads * ceilDiv(Math.floor(heads / keyHeads), BAND);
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
