// Lists the slices that each tile sees anything of. It asks the mask about every pair, so it is exact for any mask.

import {
  askIfAllAgree, ballot, blockIdxX, gridDimX, gridDimY, gridDimZ, kernel, laneId, popcount, recall, rehearse,
  remember, scratch, sharedArray, syncthreads, threadIdxX, unroll, warpAny, warpId,
} from "@tsuba/gpu/lang.js";
import type { bool, const_view, f32, u32, view } from "@tsuba/gpu/types.js";
import { WARP } from "../collectives.js";
import { type Blocks, hasBlocks, type Place, reachOf, type Rules, type Tiling } from "./rules.js";

/** What a slice has: pairs that are seen, and pairs that are hidden or have a bias. */
const [SEEN, CHANGED] = [2, 1];
/** A warp looks at this many queries before it asks whether it knows enough. */
const AT_A_TIME = 8;

type Span = readonly [first: number, end: number];

/** By one warp, whose lanes lie along the keys. */
function kindOfSlice(kindAt: (query: u32, key: u32) => u32, [top, bottom]: Span, [left, right]: Span): u32 {
  let found: u32 = 0;
  for (let query = top; query < bottom && found !== (SEEN | CHANGED); query += AT_A_TIME) {
    let own: u32 = 0;
    for (let key = left + laneId(); key < right; key += WARP) {
      for (const i of unroll(AT_A_TIME)) own |= kindAt(Math.min(query + i, bottom - 1), key);
    }
    for (const kind of [SEEN, CHANGED]) found |= warpAny((own & kind) !== 0) ? kind : 0;
  }
  return found;
}

/** Each mask is asked in a loop of its own, whose loads can then all start together. */
function kindUnder<Given>(rules: Rules<Given>, given: Given, batch: u32, head: u32, queries: Span, keys: Span): u32 {
  const [mask, flags, terms] = [rules.mask, rules.seen?.(given), rules.bias?.(given)];
  let found: u32 = SEEN;
  function ask(kindAt: (query: u32, key: u32) => u32, down: Span, across: Span): void {
    if (found < SEEN) return;
    const kind = kindOfSlice(kindAt, down, across);
    found = kind < SEEN ? CHANGED : found | kind;
  }
  function askArray<T>(array: const_view<T, 4>, kindOf: (element: T) => u32): void {
    const part = array.row(batch).row(head).slice(queries[0], queries[1]).slice(keys[0], keys[1], 1);
    ask((row, column) => kindOf(part.get(row, column)), [0, part.shape[0]], [0, part.shape[1]]);
  }
  if (mask !== undefined) ask((query, key) => (mask(batch, head, query, key, given) ? SEEN : CHANGED), queries, keys);
  if (flags) askArray<bool>(flags, (flag) => (flag ? SEEN : CHANGED));
  if (terms) askArray<f32>(terms, (term) => (term === -Infinity ? CHANGED : term === 0 ? SEEN : SEEN | CHANGED));
  return found;
}

/** Whether the code of the mask uses the batch, and the head. */
function usesOf<Given>({ mask }: Rules<Given>, given: Given): boolean[] {
  return [0, 1].map((axis) => {
    if (mask === undefined) return false;
    // The question looks only at the code of its rehearsal, so the block's number must be read there.
    rehearse(() => {
      const [batch, head] = [0, 1].map((other) => (other === axis ? blockIdxX() : gridDimX()));
      remember("agrees", askIfAllAgree((mask(batch, head, gridDimY(), gridDimZ(), given) ? 1 : 0) as u32));
    });
    return !recall<() => boolean>("agrees")!();
  });
}

/** How many batches and heads may have lists that differ. Each of those is worked out once, and copied to the rest. */
function differing<Given>({ seen, bias }: Rules<Given>, given: Given, lists: const_view<u32, 4>): u32[] {
  const varies = (array: const_view<unknown, 4> | null | undefined, axis: number) =>
    !!array && array.strides[axis] !== 0;
  return recall<boolean[]>("spec.uses")!.map((isUsed, axis) =>
    isUsed || varies(seen?.(given), axis) || varies(bias?.(given), axis) ? lists.shape[axis] : 1);
}

function makeListKernel<Given>(name: string, rules: Rules<Given>) {
  return kernel(
    {
      name,
      block: WARP * WARP,
      grid: (lists, _queries, _keys, _byKeys, _rows, _columns, given) =>
        differing<Given>(rules, given, lists).reduce((count, size) => count * size, lists.shape[2]),
      expects: (lists, _queries, _keys, _byKeys, rows, columns) => rows > 0 && columns > 0 && lists.shape[3] > 0,
    },
    (lists: view<u32, 4>, queries: u32, keys: u32, byKeys: bool, rows: u32, columns: u32, given: Given) => {
      remember("spec.uses", usesOf<Given>(rules, given));
      if (lists.shape.some((size) => size === 0)) return;
      const [[batches, heads], tile] = [differing<Given>(rules, given, lists), blockIdxX() % lists.shape[2]];
      const plane = Math.floor(blockIdxX() / lists.shape[2]);
      const [batch, head] = [Math.floor(plane / heads) % batches, plane % heads];
      const own: Span = [tile * rows, Math.min((tile + 1) * rows, byKeys ? keys : queries)];
      const reachOn = (side: Place["side"]) =>
        reachOf<Given>(rules, given, { side, rows, columns, batch, head, top: own[0], queries, keys });
      const { first, end } = byKeys ? reachOn("keys") : reachOn("queries");
      const [copiesDown, copiesAcross] = [batches > 1 ? 1 : lists.shape[0], heads > 1 ? 1 : lists.shape[1]];

      function write(index: number, value: u32, firstCopy: number, step: number): void {
        for (let copy = firstCopy; copy < copiesDown * copiesAcross; copy += step) {
          lists.set(batch + Math.floor(copy / copiesAcross), head + (copy % copiesAcross), tile, index, value);
        }
      }

      const kinds = sharedArray<u32>(WARP);
      let count: u32 = 0;
      for (let slice = Math.floor(first / columns); slice * columns < end; slice += WARP) {
        const left = (slice + warpId()) * columns;
        const other: Span = [left, left < end ? Math.min(left + columns, byKeys ? queries : keys) : left];
        const found = kindUnder<Given>(rules, given, batch, head, byKeys ? other : own, byKeys ? own : other);
        if (laneId() === 0) kinds[warpId()] = found;
        syncthreads();
        const kind = kinds[laneId()];
        const seen = ballot(kind >= SEEN);
        const index = 1 + count + popcount(seen & (((1 as u32) << laneId()) - 1));
        if (kind >= SEEN) write(index, 2 * (slice + laneId()) + (kind & CHANGED), warpId(), WARP);
        count += popcount(seen);
        syncthreads();
      }
      write(0, count, threadIdxX(), WARP * WARP);
    },
  );
}

type Heads = const_view<unknown, 4>;

export function makeLister<Given>(name: string, rules: Rules<Given>) {
  return { rules, listing: hasBlocks(rules) ? makeListKernel<Given>(`${name}_blocks`, rules) : undefined };
}

export type Lister<Given> = ReturnType<typeof makeLister<Given>>;

/** In a routine. */
export function listBlocks<Given>(lister: Lister<Given>, q: Heads, k: Heads, given: Given, tiling: Tiling): Blocks {
  const { listing } = lister;
  if (listing === undefined) return null;
  const { side, rows, columns } = tiling;
  const [own, other] = side === "queries" ? [q, k] : [k, q];
  const [tiles, slices] = [ceilDiv(own.shape[2], rows), ceilDiv(other.shape[2], columns)];
  const lists = scratch<u32, 4>([q.shape[0], q.shape[1], tiles, 1 + slices]);
  listing.launch({}, lists, q.shape[2], k.shape[2], side === "keys", rows, columns, given as any);
  return lists;
}
