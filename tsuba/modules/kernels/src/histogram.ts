import {
  addr, atomicAdd, canJoinAxes, isAligned, joinAxes, type Kernel, kernel, multiprocessorCount, overloads, routine,
  scratch, sharedArray, sizeOf, staticAssert, syncthreads, threadIdxX, unroll,
} from "@tsuba/gpu/lang.js";
import type { const_view, i32, u32, u8, view } from "@tsuba/gpu/types.js";
import { isPortable, plus } from "./collectives.js";
import type { Rank } from "./copy.js";
import { fill } from "./fill.js";
import { forEachInRow, gridForRows, withRowOfGrid } from "./rows/grid.js";
import { forEachInGrid, hasRuns, tilingOf } from "./runs.js";
import { hasShape, isEmpty, move, rowsOf, withColumns } from "./staging.js";

/** The default bins of `makeHistogram`, and those that `makeRowHistogram` counts in shared memory. */
const [FEW_BINS, SHARED_BINS] = [256, 2048];

/**
 * Counters in shared memory, with several copies of each. With 32 copies, each lane of a warp has its own bank, so
 * lanes never wait for each other, even when all values are equal.
 */
export function sharedCounters(bins: number, copies: number, threads: number) {
  const counters = sharedArray<u32>(bins * copies);
  for (let i = threadIdxX(); i < bins * copies; i += threads) counters[i] = 0;
  syncthreads();
  return {
    count(bin: u32): void {
      atomicAdd(addr(counters, bin * copies + (threadIdxX() % copies)), 1, { scope: "block" });
    },
    /** Waits for the block, and adds the first `used` counts to those in global memory. */
    addTo(totals: view<u32, 1>, used: u32): void {
      syncthreads();
      for (let bin = threadIdxX(); bin < used; bin += threads) {
        // Each thread starts at a different copy, which avoids bank conflicts.
        const total = unroll(copies)
          .map((copy) => counters[bin * copies + ((bin + copy) % copies)])
          .reduce(plus);
        if (total !== 0) atomicAdd(totals.addr(bin), total);
      }
    },
  };
}

/** Adds 1 to `counts[value]` for each value of `x`. A value that is negative, or past the last count, is skipped. */
export function makeHistogram<T extends number>(
  name: string,
  { bins = FEW_BINS, copies = isPortable() ? 8 : 32, threads = isPortable() ? 256 : 512, items = 16 } = {},
) {
  const tiling = tilingOf<T>(threads, items);
  return kernel(
    {
      name,
      block: threads,
      grid: (x) => Math.min(ceilDiv(x.shape[0], tiling.size), ceilDiv(2048, threads) * multiprocessorCount()),
      expects: (_x, counts) => counts.shape[0] <= bins,
    },
    (x: const_view<T, 1>, counts: view<u32, 1>) => {
      staticAssert(sizeOf<T>() <= 4 && (0.5 as T) === 0, "values are integers of up to 32 bits");
      const counters = sharedCounters(bins, copies, threads);
      forEachInGrid(tiling, x, (values) => {
        for (const value of values) if ((value as u32) < bins) counters.count(value as u32);
      });
      counters.addTo(counts, counts.shape[0]);
    },
  );
}

/** The same for each row, with any alignment and any number of bins. */
function makeRowHistogram<T extends number>(name: string) {
  const tile = { threads: 256, items: 8 };
  return kernel(
    {
      name,
      block: tile.threads,
      grid: (x) => gridForRows(x, tile.threads * tile.items, 8 * multiprocessorCount()),
      expects: (x, counts) => counts.shape[0] === x.shape[0],
    },
    (x: const_view<T, 2>, counts: view<u32, 2>) =>
      withRowOfGrid(x, (row) => {
        const [totals, counters] = [counts.row(row), sharedCounters(SHARED_BINS, 1, tile.threads)];
        forEachInRow(tile, x.withUnitStride().row(row), (values) => {
          for (const value of values) {
            if (value < 0 || value >= totals.shape[0]) continue;
            if (value < SHARED_BINS) counters.count(value as u32);
            else atomicAdd(totals.addr(value), 1);
          }
        });
        counters.addTo(totals, Math.min(totals.shape[0], SHARED_BINS));
      }),
  );
}

function countsOf<T extends number>(name: string, ofVector: Kernel) {
  const ofRows = makeRowHistogram<T>(`${name}_rows`);
  return routine(
    {
      name,
      padded: ["x", "counts"],
      results: (x, _counts, bins) => ({ counts: withColumns(x, bins) }),
      expects: (x, counts, bins) => hasShape(counts, withColumns(x, bins)),
    },
    (x: const_view<T, Rank>, counts: view<u32, Rank>, bins: u32) => {
      if (isEmpty(counts)) return;
      // `fill` takes one aligned vector.
      const isReady = canJoinAxes(counts, 0, -1) && hasRuns(counts) && bins > 1 && isAligned(counts.data, 16);
      const spare = scratch<u32, Rank>(withColumns(x, isReady ? 0 : bins));
      const [rows, to] = [rowsOf(x), isReady ? counts : spare];
      const all = joinAxes(to, 0, -1);
      fill.u32.launch({}, all, 0);
      if (rows.shape[0] === 1 && bins <= FEW_BINS && isAligned(rows.data, 16)) ofVector.launch({}, rows.row(0), all);
      else ofRows.launch({}, rows, joinAxes(to, 0, -2));
      if (!isReady) move(spare, counts);
    },
  );
}

const ofVectors = {
  u8: makeHistogram<u8>("histogram_u8", { items: 64 }),
  i32: makeHistogram<i32>("histogram_i32"),
  u32: makeHistogram<u32>("histogram_u32"),
};

export const histogram = overloads(
  [
    countsOf<u8>("counts_u8", ofVectors.u8),
    countsOf<i32>("counts_i32", ofVectors.i32),
    countsOf<u32>("counts_u32", ofVectors.u32),
  ],
  ofVectors,
);
