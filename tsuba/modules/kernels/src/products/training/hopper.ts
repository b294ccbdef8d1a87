// A matrix product on Hopper whose warps do other work while the tensor cores run.
//
// It is what a tile kernel compiles to, written thread by thread, since a tile kernel keeps nothing from tile to tile.

import {
  blockIdxX, gridDimX, localArray, multiprocessorCount, shfl, sizeOf, syncthreads, warpId,
} from "@tsuba/gpu/lang.js";
import {
  clusterRank, clusterSyncRelaxed, electOne, type Mbarrier, setmaxnreg, sharedTiles, subtile, type Tile, tmaLoad,
  transposed, warpgroupId, wgmma, wgmmaCommit, wgmmaWait,
} from "@tsuba/gpu/tensorcore.js";
import type { const_view, f32, u32 } from "@tsuba/gpu/types.js";
import { cover } from "@tsuba/tiles/schedule.js";
import { pipeline } from "../../pipeline.js";

export interface Form {
  /** The tile of the result. Each 64 rows take a warpgroup. */
  readonly rows: 128 | 192;
  readonly columns: number;
  /** How many blocks, one above the other, share each slice of `b`. */
  readonly cluster: 1 | 2;
  /** A turned operand is passed as its transpose. */
  readonly turns: { readonly a: boolean; readonly b: boolean };
}

/** The parts into which the inner dimension is split, and the result's rows and columns. */
export type Extent = readonly [parts: number, rows: number, columns: number];

export interface Place {
  readonly part: u32;
  /** Of the warp's 16 rows. They may lie past the result's edge. */
  readonly top: u32;
  readonly left: u32;
}

/** What each warp does beside multiplying. Every lane makes each call. */
export interface Work<T> {
  /** While the products of a step run. `slice` is the step's tile of `a`, as it lies in memory. */
  inStep(step: u32, steps: u32, slice: Tile<T>, place: Place): void;
  /** While the last products of a tile run. */
  beforeSums(place: Place): void;
  withSums(sums: f32[], place: Place): void;
  atEnd(): void;
}

export const [DEPTH, WARP_ROWS] = [64, 16];
const [GROUP_ROWS, STAGES] = [64, 4];

export const warpsOf = ({ rows }: Form): number => rows / WARP_ROWS;

const tilesOf = ({ rows, columns, cluster }: Form, extent: Extent) => cover(extent, [rows * cluster, columns], "bands");

export const specOf = (name: string, form: Form) => ({
  name,
  block: 2 * form.rows + 128,
  ...(form.cluster > 1 ? { cluster: form.cluster } : {}),
});

/** Each block stays on its multiprocessor, and takes one tile after another. */
export const gridOf = (form: Form, extent: Extent): number =>
  form.cluster * Math.min(tilesOf(form, extent).count, Math.max(Math.floor(multiprocessorCount() / form.cluster), 1));

/** Each block of a cluster copies its part of the tile, for all of them. */
function copyCommon<T>(to: Tile<T>, from: const_view<T, 2>, corner: u32[], blocks: number, barrier: Mbarrier): void {
  if (blocks === 1) return tmaLoad(to, from, corner, barrier);
  const hasPanels = (to.columns * sizeOf<T>()) % (128 * blocks) === 0;
  const [rows, columns] = hasPanels ? [to.rows, to.columns / blocks] : [to.rows / blocks, to.columns];
  const [top, left] = hasPanels ? [0, (clusterRank() % blocks) * columns] : [(clusterRank() % blocks) * rows, 0];
  const part = subtile(to, top, left, rows, columns);
  tmaLoad(part, from, [corner[0] + top, corner[1] + left], barrier, { multicast: 2 ** blocks - 1 });
}

/** A kernel's whole body. `workOf` gets the number of a warp among those that multiply. */
export function multiply<T>(
  form: Form,
  [a, b]: const_view<T, 2>[],
  extent: Extent,
  workOf: (warp: u32) => Work<T>,
): void {
  const { rows, columns, cluster, turns } = form;
  const [groups, tiles] = [rows / GROUP_ROWS, tilesOf(form, extent)];
  if (extent.some((size) => size <= 0)) return;
  const ofA = turns.a ? sharedTiles<T>(STAGES, DEPTH, rows) : sharedTiles<T>(STAGES, rows, DEPTH);
  const ofB = turns.b ? sharedTiles<T>(STAGES, columns, DEPTH) : sharedTiles<T>(STAGES, DEPTH, columns);
  const ring = pipeline(STAGES, warpsOf(form), cluster);
  // After a shuffle the compiler knows that a warp agrees on a number, as the copy engine's operands must.
  const [group, warp] = [warpgroupId(), shfl(warpId(), 0)];
  const work = workOf(warp % warpsOf(form));
  if (cluster > 1) clusterSyncRelaxed();
  else syncthreads();

  function forEachTile(visit: (corner: u32[], first: u32, steps: u32) => void): void {
    const all = ceilDiv(a.shape[turns.a ? 0 : 1], DEPTH);
    const share = ceilDiv(all, extent[0]);
    const clusters = Math.floor(gridDimX() / cluster);
    for (let number = Math.floor(blockIdxX() / cluster); number < tiles.count; number += clusters) {
      const [part, top, left] = tiles.cornerOf(number);
      const first = Math.min(part * share, all);
      const corner = [part as u32, (top + (blockIdxX() % cluster) * rows) as u32, left as u32];
      visit(corner, first as u32, Math.min(share, all - first) as u32);
    }
  }

  function fill([_part, top, left]: u32[], first: u32, steps: u32): void {
    for (let step: u32 = 0; step < steps; step++) {
      const along = ((first + step) * DEPTH) as u32;
      ring.fill(ofA[0].bytes + ofB[0].bytes, (stage, barrier) => {
        tmaLoad(ofA[stage], a, turns.a ? [along, top] : [top, along], barrier);
        copyCommon(ofB[stage], b, turns.b ? [left, along] : [along, left], cluster, barrier);
      });
    }
  }

  function compute([part, top, left]: u32[], _first: u32, steps: u32): void {
    const sums = localArray<f32>(columns / 2);
    const place = { part, top: (top + (warp % warpsOf(form)) * WARP_ROWS) as u32, left };
    for (let step: u32 = 0; step < steps; step++) {
      const stage = ring.take();
      const slice = turns.a ? transposed(ofA[stage]) : ofA[stage];
      const own = subtile(slice, (group % groups) * GROUP_ROWS, 0, GROUP_ROWS, DEPTH);
      wgmma(sums, own, turns.b ? transposed(ofB[stage]) : ofB[stage]);
      wgmmaCommit();
      wgmmaWait(1);
      if (step > 0) ring.release();
      work.inStep(step, steps, ofA[stage], place);
    }
    work.beforeSums(place);
    wgmmaWait(0);
    if (steps > 0) ring.release();
    work.withSums(sums, place);
  }

  const [registers, producerRegisters] = groups === 2 ? [232, 40] : [152, 56];
  if (group === groups) {
    setmaxnreg("dec", producerRegisters);
    if (warp === warpsOf(form) && electOne()) forEachTile(fill);
  } else {
    setmaxnreg("inc", registers);
    forEachTile(compute);
    work.atEnd();
  }
  // The other blocks still arrive at this one's barriers.
  if (cluster > 1) clusterSyncRelaxed();
}
