// Inclusive scans: `out[i]` is the elements up to `x[i]`, combined in order. The operator need not commute.

import {
  assert, atomicAdd, atomicLoad, atomicStore, ballot, bitcast, blockIdxX, gridDimX, type Kernel, kernel, laneId,
  multiprocessorCount, overloads, routine, scratch, sharedArray, sizeOf, staticAssert, syncthreads, threadIdxX, unroll,
  warpAny, warpId,
} from "@tsuba/gpu/lang.js";
import type { const_view, f32, i32, u32, u64, view } from "@tsuba/gpu/types.js";
import { blockScan, isPortable, type Operator, plus, type Scanned, scanWarps, WARP, warpScan } from "./collectives.js";
import type { Rank } from "./copy.js";
import { fill } from "./fill.js";
import { gridOfRows, withRowOfGrid } from "./rows/grid.js";
import {
  loadTile, rowOf, type Run, runOf, sameShape, storeTile, type TileOptions, type Tiling, tilingOf,
} from "./runs.js";
import { isAlignedMatrix, isEmpty, rowsOf, writeRows } from "./staging.js";

/** Scans the `count` values from `first` on, in place, and gives the last. */
function scanItems<T extends number>(values: T[], first: number, count: number, operator: Operator<T>): T {
  for (const i of unroll(first + 1, first + count)) values[i] = operator(values[i - 1], values[i]);
  return values[first + count - 1];
}

// A tile publishes its OWN total first, and later the RUNNING total of all tiles up to it. A tag says which it is, and
// shares a word with the value, so the two arrive together without a fence. Each launch uses higher tags than the last,
// so what earlier launches left in the scratch reads as not yet published.
const [OWN, RUNNING] = [1, 2];
const TAGS_PER_LAUNCH = 2;
const RELAXED = { order: "relaxed" } as const;

function publish<T extends number>(states: view<u64, 1>, tile: u32, tag: u32, value: T): void {
  if (laneId() === 0) atomicStore(states.addr(tile), bitcast<u64>([bitcast<u32>(value), tag]), RELAXED);
}

/** Combines all the tiles before this one. A warp reads 32 of them at a time, until it finds a running total. */
function lookBack<T extends number>(states: view<u64, 1>, tile: u32, tags: u32, operator: Operator<T>, identity: T): T {
  let before = identity;
  for (let end = tile; end >= 0; end -= WARP) {
    const other = end - WARP + laneId();
    let [bits, kind]: [u32, u32] = [bitcast<u32>(identity), RUNNING];
    do {
      if (other >= 0) {
        const [value, tag] = bitcast<[u32, u32]>(atomicLoad(states.addr(other), RELAXED));
        [bits, kind] = [value, tag - tags];
      }
    } while (warpAny(kind !== OWN && kind !== RUNNING));
    const running = ballot(kind === RUNNING);
    // The latest running total includes the tiles before it.
    const isNeeded = running >>> laneId() <= 1;
    before = operator(warpScan(isNeeded ? bitcast<T>(bits) : identity, operator, identity).total, before);
    if (running !== 0) break;
  }
  return before;
}

const ONE_PASS_TILE = 256 * 64;

/**
 * One pass with decoupled look-back, so each element is read once and written once. `scratch` has one element for each
 * tile and one more. It is zeroed once, and then serves any number of launches, one at a time.
 */
export function makeScan<T extends number>(
  name: string,
  operator: Operator<T>,
  identity: number,
  { threads = 256, items = 64, minBlocks }: TileOptions = {},
) {
  const size = threads * items;
  // Each warp takes its own stretch of the tile.
  const stretch = tilingOf<T>(WARP, items);
  return kernel(
    {
      name,
      block: threads,
      minBlocks,
      grid: (x) => ceilDiv(x.shape[0], size),
      expects: (x, out, scratch) => sameShape(x, out) && scratch.shape[0] > ceilDiv(x.shape[0], size),
    },
    (x: const_view<T, 1>, out: view<T, 1>, scratch: view<u64, 1>) => {
      staticAssert(sizeOf<T>() === 4, "a total shares a 64-bit word with its tag");
      const [source, target, tiles] = [runOf(x), runOf(out), ceilDiv(x.shape[0], size)];
      const [counter, states] = [scratch.addr(0), scratch.withUnitStride().slice(1)];
      // Tiles go to blocks in the order in which they start, so a block only ever waits for one that is running.
      const ticket = sharedArray<u64>(1);
      if (threadIdxX() === 0) ticket[0] = atomicAdd(counter, 1);
      syncthreads();
      const [tile, tags] = bitcast<[u32, u32]>(ticket[0]);
      // This test leaves the kernel with no guard. With one, its spin would also look for faults, which costs 4%.
      assert(tile < tiles, "the scratch is zeroed before its first scan");
      if (tile >= tiles) return;
      if (threadIdxX() === 0 && tile === gridDimX() - 1)
        atomicStore(counter, bitcast<u64>([0, tags + TAGS_PER_LAUNCH]), RELAXED);

      const own = tile * (threads / WARP) + warpId();
      const values = loadTile(stretch, source, own, identity);
      const width = stretch.width();
      let warpTotal = identity as T;
      for (const first of unroll(0, items, width)) {
        const { before, total } = warpScan(scanItems(values, first, width, operator), operator, identity as T);
        const start = operator(warpTotal, before);
        for (const i of unroll(first, first + width)) values[i] = operator(start, values[i]);
        warpTotal = operator(warpTotal, total);
      }
      const inTile = scanWarps(warpTotal, operator, identity as T, threads);

      const earlier = sharedArray<T>(1);
      if (warpId() === 0) {
        publish(states, tile, tags + OWN, inTile.total);
        const before = lookBack(states, tile, tags, operator, identity as T);
        publish(states, tile, tags + RUNNING, operator(before, inTile.total));
        if (laneId() === 0) earlier[0] = before;
      }
      syncthreads();
      const start = operator(earlier[0], inTile.before);
      storeTile(stretch, target, own, values.map((value) => operator(start, value)));
    },
  );
}

/** The two passes over a run that is cut into a chunk for each block along x, each of which has one of the `totals`. */
function twoPasses<T extends number>(operator: Operator<T>, identity: number, tiling: Tiling) {
  const { threads } = tiling;
  const scanBlock = (value: T): Scanned<T> => blockScan(value, operator, identity as T, threads);

  /** Scans this block's chunk by itself, gives each scanned tile to `use`, and returns the chunk's total. */
  function scanChunk(source: Run<const_view<T, 1>>, use: (tile: u32, values: T[]) => void): T {
    const tiles = ceilDiv(source.length, tiling.size);
    const share = ceilDiv(tiles, gridDimX());
    let earlier = identity as T;
    for (let tile = blockIdxX() * share; tile < Math.min(tiles, (blockIdxX() + 1) * share); tile++) {
      const values = loadTile(tiling, source, tile, identity);
      const { before, total } = scanBlock(scanItems(values, 0, tiling.items, operator));
      use(tile, values.map((value) => operator(earlier, operator(before, value))));
      earlier = operator(earlier, total);
    }
    return earlier;
  }

  return {
    first(source: Run<const_view<T, 1>>, totals: view<T, 1>): void {
      const total = scanChunk(source, () => {});
      if (threadIdxX() === 0) totals.set(blockIdxX(), total);
    },
    second(source: Run<const_view<T, 1>>, totals: const_view<T, 1>, target: Run<view<T, 1>>): void {
      let start = identity as T;
      for (let chunk: u32 = 0; chunk < blockIdxX(); chunk += threads) {
        const own = chunk + threadIdxX();
        start = operator(start, scanBlock(own < blockIdxX() ? totals.get(own) : (identity as T)).total);
      }
      // `start` may be far larger than the chunk's sums. Adding it last rounds each result at that size only once.
      const withStart = (value: T) => operator(start, value);
      scanChunk(source, (tile, values) => storeTile(tiling, target, tile, values.map(withStart)));
    },
  };
}

/**
 * Two launches in which no block waits for another, so it runs on WebGPU too, and always gives the same bits. `x` is
 * cut into one chunk for each element of `totals`. `first` combines each chunk, and `second` scans them.
 */
export function makeTwoPassScan<T extends number>(
  name: string,
  operator: Operator<T>,
  identity: number,
  threads = 256,
) {
  const passes = twoPasses<T>(operator, identity, tilingOf<T>(threads, 4));
  const first = kernel(
    { name: `${name}_first`, block: threads, grid: (_, totals) => totals.shape[0] },
    (x: const_view<T, 1>, totals: view<T, 1>) => passes.first(runOf(x), totals),
  );
  const second = kernel(
    {
      name: `${name}_second`,
      block: threads,
      grid: (_, totals) => totals.shape[0],
      expects: (x, totals, out) => sameShape(x, out) && totals.shape[0] > 0,
    },
    (x: const_view<T, 1>, totals: const_view<T, 1>, out: view<T, 1>) => passes.second(runOf(x), totals, runOf(out)),
  );
  return { first, second };
}

/** The same for the sums along each row of a matrix, which has a row of `totals`. */
function makeRowSums<T extends number>(name: string, threads: number) {
  const passes = twoPasses<T>(plus, 0, tilingOf<T>(threads, 4));
  const gridFor = ({ shape }: const_view<T, 2>) => gridOfRows(shape[0], shape[1]);
  const first = kernel(
    {
      name: `${name}_first`,
      block: threads,
      grid: (_, totals) => gridFor(totals),
      expects: (x, totals) => totals.shape[0] === x.shape[0],
    },
    (x: const_view<T, 2>, totals: view<T, 2>) => withRowOfGrid(x, (row) => passes.first(rowOf(x, row), totals.row(row))),
  );
  const second = kernel(
    {
      name: `${name}_second`,
      block: threads,
      grid: (_, totals) => gridFor(totals),
      expects: (x, totals, out) => sameShape(x, out) && totals.shape[0] === x.shape[0] && totals.shape[1] > 0,
    },
    (x: const_view<T, 2>, totals: const_view<T, 2>, out: view<T, 2>) =>
      withRowOfGrid(x, (row) => passes.second(rowOf(x, row), totals.row(row), rowOf(out, row))),
  );
  return { first, second };
}

/** The longest row that a warp scans alone, and the least length that is worth a second launch. */
const [SHORT, LONG] = [512, 16384];

/** `onePass` is for integers, whose sums do not depend on their order. */
function runningSumsOf<T extends number>(name: string, onePass?: Kernel) {
  const [inWarps, inBlocks] = [makeRowSums<T>(`${name}_warps`, WARP), makeRowSums<T>(`${name}_blocks`, 256)];

  function launch(x: const_view<T, 2>, out: view<T, 2>): void {
    const [rows, columns] = x.shape;
    if (onePass && !isPortable() && rows === 1 && columns > LONG) {
      const states = scratch<u64>([ceilDiv(columns, ONE_PASS_TILE) + 1]);
      fill.u64.launch({}, states, 0);
      return onePass.launch({}, x.row(0), out.row(0), states);
    }
    const wanted = Math.min(ceilDiv(columns, 4096), Math.floor((8 * multiprocessorCount()) / rows));
    const chunks = columns <= LONG || wanted < 4 ? 1 : wanted;
    const totals = scratch<T, 2>([rows, chunks]);
    if (columns <= SHORT) return inWarps.second.launch({}, x, totals, out);
    if (chunks > 1) inBlocks.first.launch({}, x, totals);
    inBlocks.second.launch({}, x, totals, out);
  }

  return routine(
    { name, padded: ["x", "out"], results: (x) => ({ out: x.shape }), expects: (x, out) => sameShape(x, out) },
    (x: const_view<T, Rank>, out: view<T, Rank>) => {
      if (isEmpty(out)) return;
      const rows = rowsOf(x, isAlignedMatrix);
      writeRows(out, (to) => launch(rows, to), isAlignedMatrix);
    },
  );
}

// A few registers more would leave room for only two blocks on a multiprocessor.
const inOnePass = {
  f32: makeScan<f32>("scan_f32", plus, 0, { minBlocks: 3 }),
  i32: makeScan<i32>("scan_i32", plus, 0, { minBlocks: 3 }),
  u32: makeScan<u32>("scan_u32", plus, 0, { minBlocks: 3 }),
};

export const scan = overloads(
  [
    runningSumsOf<f32>("running_sums_f32"),
    runningSumsOf<i32>("running_sums_i32", inOnePass.i32),
    runningSumsOf<u32>("running_sums_u32", inOnePass.u32),
  ],
  inOnePass,
);

export const twoPassScan = {
  f32: makeTwoPassScan<f32>("two_pass_scan_f32", plus, 0),
  i32: makeTwoPassScan<i32>("two_pass_scan_i32", plus, 0),
  u32: makeTwoPassScan<u32>("two_pass_scan_u32", plus, 0),
};
