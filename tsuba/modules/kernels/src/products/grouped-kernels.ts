// The kernels for products whose rows come in groups. Only the device knows where a group starts.

import { blockIdxX, clamp, kernel, threadIdxX } from "@tsuba/gpu/lang.js";
import { startNext } from "@tsuba/gpu/tensorcore.js";
import type { const_view, i32, u32, view } from "@tsuba/gpu/types.js";
import { corner, productDepth, store, stream, type Tile, tileKernel, tileOf, zeros } from "@tsuba/tiles/index.js";
import { clearRowsFrom } from "@tsuba/tiles/clearing.js";
import { withAnythingPastEdge } from "@tsuba/tiles/region.js";
import { blockReduce, blockScan, greater, plus } from "../collectives.js";

export interface GroupedForm {
  readonly rows: number;
  readonly columns: number;
}

const THREADS = 256;

/**
 * Offsets cut the rows into runs: the rows before the first group, each group, and the rows after the last. This gives
 * each thread the ends of one run after another, up to run `last`. An offset that is out of order or out of range
 * counts as the nearest that is not.
 */
function forEachRun(
  offsets: const_view<i32, 1>,
  rows: u32,
  last: u32,
  visit: (run: u32, start: u32, end: u32) => void,
): void {
  let reached: u32 = 0;
  for (let first = 0; first <= last; first += THREADS) {
    const run = (first + threadIdxX()) as u32;
    const given = (run < offsets.shape[0] ? clamp(offsets.get(run), 0, rows) : rows) as u32;
    const { before, total } = blockScan(given, greater, 0 as u32, THREADS);
    const start = Math.max(before, reached);
    visit(run, start, Math.max(start, given));
    reached = Math.max(reached, total);
  }
}

/** The numbers that describe a tile: its run, its first row, the end of its rows, and its first column. */
export const TILE_FIELDS = 4;

/**
 * Lists the tiles of the result in the order in which they are best taken, and fills the list up with tiles that have
 * no rows. A block takes a run. Its tiles go down the columns of bands, so those in work share their operands in L2.
 */
export const listTiles = kernel(
  {
    name: "grouped_list_tiles",
    block: THREADS,
    grid: (offsets) => offsets.shape[0] + 1,
    expects: (_offsets, tiles, _rows, _across, height, _width, band) =>
      tiles.shape[1] === TILE_FIELDS && height > 0 && band > 0,
  },
  (offsets: const_view<i32, 1>, tiles: view<u32, 2>, rows: u32, across: u32, height: u32, width: u32, band: u32) => {
    startNext();
    const own = blockIdxX();
    let [earlier, ownStart, ownEnd] = [0 as u32, 0 as u32, 0 as u32];
    forEachRun(offsets, rows, own, (run, start, end) => {
      if (run < own) earlier += ceilDiv(end - start, height);
      if (run === own) [ownStart, ownEnd] = [start, end];
    });
    const [above, start, end] = [earlier, ownStart, ownEnd].map((share) => blockReduce(share, plus, THREADS));
    const [first, down] = [above * across, ceilDiv(end - start, height) as u32];
    // Bands of about equal height, since a thin one would read all of the group's weights for a few rows.
    const inBand = Math.max(ceilDiv(down, Math.max(ceilDiv(down, band), 1)), 1);
    const count = own === offsets.shape[0] ? tiles.shape[0] - first : down * across;
    for (let number = threadIdxX(); number < count && first + number < tiles.shape[0]; number += THREADS) {
      const size = Math.max(inBand * across, 1);
      const [whole, place] = [Math.floor(number / size), number % size];
      const tall = clamp(down - whole * inBand, 1, inBand);
      const [top, along] = [start + (whole * inBand + (place % tall)) * height, Math.floor(place / tall)];
      const left = (whole % 2 === 0 ? along : across - 1 - along) * width;
      const isThere = number < down * across;
      tiles.storeVec(first + number, 0, [own, isThere ? top : 0, isThere ? end : 0, isThere ? left : 0]);
    }
  },
);

/** Writes the offsets as the products understand them: in order, and within the rows. */
export const orderOffsets = kernel(
  { name: "grouped_order_offsets", block: THREADS, grid: () => 1 },
  (offsets: const_view<i32, 1>, ordered: view<u32, 1>, rows: u32) =>
    forEachRun(offsets, rows, offsets.shape[0], (run, _start, end) => {
      if (run < ordered.shape[0]) ordered.set(run, end);
    }),
);

/** The copy engine cannot stop at a group's end, so the threads store such a tile. */
function storeUpTo<T>(out: view<T, 2>, sums: Tile, top: number, left: number, end: number): void {
  const own = out.withUnitStride().slice(top, end).slice(left, undefined, 1);
  sums.inThreads(({ values, forEach }) =>
    forEach((index, row, column) => {
      if (row < own.shape[0] && column < own.shape[1]) own.set(row, column, values[index]);
    }));
}

/** Multiplies each group's rows by its matrix, which is passed as its transpose if `isTurned`. Other rows get zeros. */
export function makeGroupedProduct<T extends number>(name: string, form: GroupedForm, isTurned: boolean) {
  const { rows, columns } = form;
  return tileKernel(
    {
      name,
      tile: [1],
      order: "rows",
      early: true,
      over: (_x, _matrices, tiles) => [tiles.shape[0]],
      expects: (_x, matrices, tiles) => matrices.shape[0] > 0 && tiles.shape[1] === TILE_FIELDS,
    },
    (x: const_view<T, 2>, matrices: const_view<T, 3>, tiles: const_view<u32, 2>, out: view<T, 2>) => {
      const [run, first, end, across] = tiles.loadVec(corner()[0], 0, TILE_FIELDS);
      // The bounds hold anyway. Saying so spares the kernel its guards.
      const top = Math.min(first, out.shape[0]);
      const left = Math.floor(Math.min(across, out.shape[1]) / columns) * columns;
      const [group, depth] = [clamp(run - 1, 0, matrices.shape[0] - 1), productDepth<T>()];
      const sums = zeros([rows, columns]);
      stream(run - 1 === group && top < end ? ceilDiv(x.shape[1], depth) : 0, (step) => [
        withAnythingPastEdge(tileOf(x, [top, step * depth], [rows, depth]), 0),
        isTurned
          ? withAnythingPastEdge(tileOf(matrices, [group, left, step * depth], [columns, depth]), 0)
          : withAnythingPastEdge(tileOf(matrices, [group, step * depth, left], [depth, columns]), 1),
      ]).forEach(([a, b]) => sums.addDot(a, isTurned ? b.transposed() : b));
      if (top + rows <= end) store(tileOf(out, [top, left], [rows, columns]), sums);
      else if (top < end) storeUpTo<T>(out, sums, top, left, end);
    },
  );
}

/** For each group, the transpose of its rows of `a` times its rows of `b`. */
export function makeGroupedOuter<T extends number>(name: string, form: GroupedForm) {
  const { rows, columns } = form;
  return tileKernel(
    {
      name,
      tile: [rows, columns],
      cluster: 1,
      over: (_a, _b, _offsets, out) => out.shape,
      expects: (_a, _b, offsets, out) => offsets.shape[0] === out.shape[0] + 1,
    },
    (a: const_view<T, 2>, b: const_view<T, 2>, offsets: const_view<u32, 1>, out: view<T, 3>) => {
      const [[group, top, left], depth, sums] = [corner(), productDepth<T>(), zeros(out)];
      const [start, end] = [0, 1].map((side) => Math.min(offsets.get(group + side), a.shape[0]));
      const count = Math.max(end - start, 0);
      stream(ceilDiv(count, depth), (step) => [
        tileOf(a, [start + step * depth, top], [depth, rows]),
        tileOf(b, [start + step * depth, left], [depth, columns]),
      ]).forEach(([x, y], step) => {
        // Both are cleared, since zero times another group's infinity would be NaN.
        clearRowsFrom([x, y], count - step * depth);
        sums.addDot(x.transposed(), y);
      });
      store(out, sums);
    },
  );
}
