// The core of Hopper's products: one thread feeds a ring of stages through the copy engine, and warpgroups multiply.
//
// They compute the result's transpose. `wgmma` takes rows in 64s and columns in 8s, and so a tile can fit any number of
// tokens closely, while a layer's features come in 64s anyway.

import { localArray, unchecked, unroll } from "@tsuba/gpu/lang.js";
import { sharedTiles, subtile, tmaLoad, transposed, wgmma, wgmmaCommit, wgmmaWait } from "@tsuba/gpu/tensorcore.js";
import type { const_view, f32, u32 } from "@tsuba/gpu/types.js";
import { rowOfSum } from "../../fragments.js";
import { pipeline } from "../../pipeline.js";
import { hasRuns } from "../../runs.js";
import type { Form, Turns } from "../forms.js";

export type Operand<T> = const_view<T, 3>;

/** The result's columns that one `wgmma` gives. As halves, they also fill a line of the cache. */
export const PANEL = 64;
export const [WARP, GROUP] = [32, 128];
const [MOST_STAGES, BARRIER_BYTES] = [12, 1024];
/** The tiles in work at one time lie in a band of so many rows, and share their operands in L2. */
const BAND_ROWS = 2048;

/** The warpgroups that multiply, each of which takes as many panels. */
export const groupsOf = ({ columns }: Form): number => (columns === 3 * PANEL ? 3 : Math.min(columns / PANEL, 2));

/** The copy engine takes as long for a short row as for a whole panel's, so a turned `a` is copied in those. */
const copiedRows = ({ rows }: Form, turns: Turns): number => (turns.a ? ceilDiv(rows, PANEL) * PANEL : rows);

export function stagesIn(bytes: number, form: Form, turns: Turns): number {
  const stageBytes = 2 * (form.depth ?? 64) * (copiedRows(form, turns) + form.columns);
  return Math.min(Math.floor((bytes - BARRIER_BYTES) / stageBytes), MOST_STAGES);
}

/** A tile's matrix, and its first row and column. */
export type Corner = readonly [batch: number, top: number, left: number];

/** The copy engine's coordinates have 31 bits. Saying so spares each copy a test. */
const asCoordinate = (index: number): u32 => (index as u32) & 0x7fffffff;

export const countTiles = ([batches, m, n]: readonly number[], rows: number, columns: number): number =>
  batches * ceilDiv(m, rows) * ceilDiv(n, columns);

/** The first copy waits for its tile's divisions, so those that give 0 are skipped. */
function divided(number: u32, by: u32): [u32, u32] {
  let quotient: u32 = 0;
  if (number >= by) quotient = Math.floor(number / Math.max(by, 1));
  return [quotient, (number - quotient * by) as u32];
}

/** Tiles are numbered down the columns of each band. Every other band runs backwards, from what is cached. */
export function cornerOf(number: u32, [, m, n]: readonly number[], rows: number, columns: number): Corner {
  const [down, across, inBand] = [ceilDiv(m, rows), ceilDiv(n, columns), ceilDiv(BAND_ROWS, rows)];
  const [batch, own] = divided(number, (down * across) as u32);
  // A low band would read all of `b` for little work, so the last band takes in a rest of less than half a band.
  const lastBand = (Math.max(Math.floor((down + (inBand >> 1)) / inBand), 1) - 1) as u32;
  const band = lastBand === 0 ? lastBand : Math.min(divided(own, (inBand * across) as u32)[0], lastBand);
  const height = (band === lastBand ? down - band * inBand : inBand) as u32;
  const [along, row] = divided((own - ((band * inBand) as u32) * across) as u32, height);
  const column = band % 2 === 0 ? along : ((across - 1 - along) as u32);
  return [asCoordinate(batch), asCoordinate((band * inBand + row) * rows), asCoordinate(column * columns)];
}

/**
 * Where a tile is computed from. The copy engine takes twice as long for zeros past an edge as for data, so a tile at
 * the edge is moved back over its neighbour's results, which it must not store.
 */
export function movedInside([batch, top, left]: Corner, [, m, n]: readonly number[], form: Form, turns: Turns): Corner {
  function moved(start: number, size: number, end: number, unit: number): u32 {
    const last = (Math.max(ceilDiv(end, unit), size / unit) - size / unit) as u32;
    return asCoordinate(Math.min(Math.floor(start / unit), last) * unit);
  }
  const rowUnit = turns.a && form.rows % PANEL === 0 ? PANEL : Math.min(form.rows, 16);
  return [batch, moved(top, form.rows, m, rowUnit), moved(left, form.columns, n, PANEL)];
}

/** Every thread calls this, and then `syncthreads()`. */
export function makeStages<T>(form: Form, turns: Turns, a: Operand<T>, b: Operand<T>, stages: number) {
  const [{ rows, columns, depth = 64 }, groups] = [form, groupsOf(form)];
  const lefts = turns.a ? sharedTiles<T>(stages, depth, copiedRows(form, turns)) : sharedTiles<T>(stages, rows, depth);
  const rights = turns.b ? sharedTiles<T>(stages, columns, depth) : sharedTiles<T>(stages, depth, columns);
  const ring = pipeline(stages, (groups * GROUP) / WARP);
  const panels = columns / PANEL / groups;

  return {
    steps: ceilDiv(a.shape[turns.a ? 1 : 2], depth),
    /** The larger of the two operands' memories. */
    memory: (rows > columns ? lefts : rights)[0].data,

    /** One thread calls this. An operand with one matrix serves every batch. */
    feed([batch, top, left]: Corner, first: number, end: number): void {
      const [ofA, ofB] = [a, b].map((operand) => asCoordinate(Math.min(batch, operand.shape[0] - 1)));
      for (let step = first; step < end; step++) {
        const along = asCoordinate(step * depth);
        ring.fill(lefts[0].bytes + rights[0].bytes, (stage, full) => {
          tmaLoad(rights[stage], b, turns.b ? [ofB, left, along] : [ofB, along, left], full);
          tmaLoad(lefts[stage], a, turns.a ? [ofA, along, top] : [ofA, top, along], full);
        });
      }
    },

    /** Gives the sums of each of the warpgroup's panels. `meanwhile` runs in each step, beside its products. */
    multiply(group: u32, steps: number, meanwhile = () => {}) {
      const sums = unroll(panels).map(() => localArray<f32>(rows / 2));
      for (let step = 0; step < steps; step++) {
        const stage = ring.take();
        const tokens = turns.a ? subtile(lefts[stage], 0, 0, depth, rows) : transposed(lefts[stage]);
        const features = turns.b ? rights[stage] : transposed(rights[stage]);
        sums.forEach((own, i) => wgmma(own, subtile(features, (group * panels + i) * PANEL, 0, PANEL, depth), tokens));
        wgmmaCommit();
        // The next product is queued before the last one ends, so the tensor cores never wait.
        wgmmaWait(1);
        if (step > 0) ring.release();
        meanwhile();
      }
      wgmmaWait(0);
      if (steps > 0) ring.release();
      return sums;
    },
  };
}

/** The bias of the two columns that a thread has in each panel. It may be short, and `areFit` has it contiguous. */
export function biasOf<T extends number>(bias: const_view<T, 1>, first: number, panels: number): T[][] {
  return unroll(panels).map((panel) =>
    [0, 2].map((i) => {
      const column = (first + panel * PANEL + rowOfSum(i)) as u32;
      return column < bias.shape[0] ? unchecked(bias.data)[column] : (0 as T);
    }));
}

/** What these kernels need of every launch. */
export const areFit = <T>(a: Operand<T>, b: Operand<T>, bias: const_view<T, 1>, c: Operand<T>, form: Form): boolean =>
  hasRuns(bias) && a.shape[0] > 0 && b.shape[0] > 0 && countTiles(c.shape, form.rows, form.columns) < 2 ** 31 &&
  [a, b, c].every(({ shape }) => shape.every((size) => size <= 2 ** 31));
