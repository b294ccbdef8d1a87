// A matrix product on Hopper whose warps do other work while the tensor cores run.
//
// It is what a tile kernel compiles to, written thread by thread, since a tile kernel keeps nothing from tile to tile.
// Blocks form no clusters, in which each would also wait for the other's work.

import { blockIdxX, gridDimX, localArray, multiprocessorCount, shfl, syncthreads, warpId } from "@tsuba/gpu/lang.js";
import {
  electOne, setmaxnreg, sharedTiles, subtile, type Tile, tmaLoad, transposed, warpgroupId, wgmma, wgmmaCommit,
  wgmmaWait,
} from "@tsuba/gpu/tensorcore.js";
import type { const_view, f32, u32 } from "@tsuba/gpu/types.js";
import { cover } from "@tsuba/tiles/schedule.js";
import { pipeline } from "../../pipeline.js";

export interface Form {
  /** The tile of the result. Each 64 rows take a warpgroup. */
  readonly rows: 128 | 192;
  readonly columns: number;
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

const tilesOf = ({ rows, columns }: Form, extent: Extent) => cover(extent, [rows, columns], "bands");

/** The last warpgroup has the thread that drives the copy engine. */
export const blockOf = ({ rows }: Form): number => 2 * rows + 128;

/** Each block stays on its multiprocessor, and takes one tile after another. */
export const gridOf = (form: Form, extent: Extent): number =>
  Math.min(tilesOf(form, extent).count, multiprocessorCount());

/** A kernel's whole body. `workOf` gets the number of a warp among those that multiply. */
export function multiply<T>(
  form: Form,
  [a, b]: const_view<T, 2>[],
  extent: Extent,
  workOf: (warp: u32) => Work<T>,
): void {
  const { rows, columns, turns } = form;
  const [groups, tiles] = [rows / GROUP_ROWS, tilesOf(form, extent)];
  if (extent.some((size) => size <= 0)) return;
  const ofA = turns.a ? sharedTiles<T>(STAGES, DEPTH, rows) : sharedTiles<T>(STAGES, rows, DEPTH);
  const ofB = turns.b ? sharedTiles<T>(STAGES, columns, DEPTH) : sharedTiles<T>(STAGES, DEPTH, columns);
  const ring = pipeline(STAGES, warpsOf(form));
  // After a shuffle the compiler knows that a warp agrees on a number, as the copy engine's operands must.
  const [group, warp] = [warpgroupId(), shfl(warpId(), 0)];
  const work = workOf(warp % warpsOf(form));
  syncthreads();

  function forEachTile(visit: (corner: u32[], first: u32, steps: u32) => void): void {
    const all = ceilDiv(a.shape[turns.a ? 0 : 1], DEPTH);
    const share = ceilDiv(all, extent[0]);
    for (let number = blockIdxX(); number < tiles.count; number += gridDimX()) {
      const [part, top, left] = tiles.cornerOf(number);
      const first = Math.min(part * share, all);
      visit([part as u32, top as u32, left as u32], first as u32, Math.min(share, all - first) as u32);
    }
  }

  function fill([_part, top, left]: u32[], first: u32, steps: u32): void {
    for (let step: u32 = 0; step < steps; step++) {
      const along = ((first + step) * DEPTH) as u32;
      ring.fill(ofA[0].bytes + ofB[0].bytes, (stage, barrier) => {
        tmaLoad(ofA[stage], a, turns.a ? [along, top] : [top, along], barrier);
        tmaLoad(ofB[stage], b, turns.b ? [left, along] : [along, left], barrier);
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
}
