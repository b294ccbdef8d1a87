// Reduces each row of a matrix, with a team of threads that the launch sizes, as in team.ts.

import {
  blockDimX, blockDimY, blockIdxX, clamp, isAligned, type Kernel, kernel, multiprocessorCount, scratch, threadIdxX,
  threadIdxY, unroll,
} from "@tsuba/gpu/lang.js";
import type { const_view, u32, view } from "@tsuba/gpu/types.js";
import { type Operator, WARP } from "../collectives.js";
import { vectorWidth } from "../runs.js";
import { pairwise } from "../summing.js";
import { isFilled } from "./common.js";
import { lanesFor } from "./plan.js";
import { elementsBeforeVector, inBlock, insistOnTeams } from "./team.js";

/** The vectors that a thread has in flight, and the threads of a block. */
const [VECTORS, THREADS] = [4, 256];

export interface Reduction {
  readonly operator: Operator<number>;
  readonly identity: number;
  /** Converts an element to the type in which a few are combined. */
  readonly read: (value: number) => number;
  /** Converts that to the type of a thread's running total. */
  readonly widen: (value: number) => number;
}

/** Each row has as many parts as `out` has columns, and a block takes one part of its rows. */
export function makeRowReduce<T extends number, Total extends number>(name: string, reduction: Reduction) {
  const { operator, identity, read, widen } = reduction;
  return kernel(
    { name, maxWarps: THREADS / WARP, expects: (x, out) => x.shape[0] === out.shape[0] && isFilled(out) },
    (x: const_view<T, 2>, out: view<Total, 2>) => {
      insistOnTeams();
      const [width, parts] = [vectorWidth<T>(), out.shape[1]];
      const [index, part] = [Math.floor(blockIdxX() / parts) * blockDimY() + threadIdxY(), blockIdxX() % parts];
      const [member, members] = [part * blockDimX() + threadIdxX(), parts * blockDimX()];
      // A thread past the last row repeats that row, as it must meet the others of its warp.
      const row = x.withUnitStride().row(Math.min(index, x.shape[0] - 1));
      const head = elementsBeforeVector(row);
      const body = row.slice(head);
      const vectors = Math.floor(body.shape[0] / width);

      // The single elements go first, so that a sum adds them while it is still small.
      let own = widen(read(identity));
      for (const end of [row.slice(0, head), body.slice(vectors * width)])
        for (let at = member; at < end.shape[0]; at += members) own = operator(own, widen(read(end.get(at))));
      const add = (batch: u32[]) => {
        const values = batch.flatMap((vector) => body.loadVec(vector * width, width));
        own = operator(own, widen(pairwise(values.map(read), operator)));
      };
      if (isAligned(body, 16)) {
        let vector = member;
        for (; vector + (VECTORS - 1) * members < vectors; vector += VECTORS * members)
          add(unroll(VECTORS).map((i) => vector + i * members));
        for (; vector < vectors; vector += members) add([vector]);
      }
      const [total] = inBlock([own], operator, identity);
      if (threadIdxX() === 0 && index < out.shape[0]) out.set(index, part, total);
    },
  );
}

function launchParts<T>(one: Kernel, x: const_view<T, 2>, out: view<any, 2>): void {
  const [[rows, parts], vectors] = [out.shape, Math.floor(x.shape[1] / vectorWidth<T>())];
  const lanes = lanesFor(clamp(Math.floor(vectors / (VECTORS * parts)), Math.min(Math.max(vectors, 1), 4), THREADS));
  const together = Math.floor(THREADS / lanes);
  one.launch({ grid: ceilDiv(rows, together) * parts, block: [lanes, together] }, x, out);
}

/** In a routine. If the rows are long and would not fill the card, `first` reduces their parts, and `second` those. */
export function reduceRows<T, Part>([first, second]: Kernel[], x: const_view<T, 2>, out: view<Part, 2>): void {
  const [rows, columns] = x.shape;
  if (rows === 0) return;
  const batches = Math.floor(columns / (THREADS * VECTORS * vectorWidth<T>()));
  const parts = Math.min(batches, Math.floor((8 * multiprocessorCount()) / rows));
  if (parts < 4) return launchParts<T>(first, x, out);
  const partial = scratch<Part, 2>([rows, parts]);
  launchParts<T>(first, x, partial);
  launchParts<Part>(second, partial, out);
}
