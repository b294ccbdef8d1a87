// For routines: sizes the team for each row by the row's length and by how much of the card the rows would fill.

import { type Kernel, multiprocessorCount, scratch, targetHas } from "@tsuba/gpu/lang.js";
import type { const_view, f64, u32, view } from "@tsuba/gpu/types.js";
import { WARP } from "../collectives.js";
import { vectorWidth } from "../runs.js";
import { hasAlignedRows, isEmpty } from "../staging.js";
import { type Form, NOTED } from "./team.js";

const MOST_THREADS = 1024;
/** Short rows share a block of about this many threads. */
const SMALL_BLOCK = 128;
/** The threads of each part of a row that has no cluster. */
const PART = 256;
const CLUSTER = 8;

/** The least team of at least this many threads: a power of two, or whole warps. */
export const lanesFor = (threads: u32): u32 =>
  [16, 8, 4, 2, 1].reduce((lanes, fewer) => (threads <= fewer ? fewer : lanes), ceilDiv(threads, WARP) * WARP);

/** Makes an operation's kernels, each of whose threads holds up to `most` vectors of an input, and their launcher. */
export function teamsFor<T extends number>(name: string, make: (name: string, form: Form) => Kernel, most: number) {
  const lean = make(`${name}_lean`, { vectors: most, isLean: true });
  const general = make(`${name}_general`, { vectors: most });
  const clustered = targetHas(90) ? make(`${name}_cluster`, { vectors: most, cluster: CLUSTER }) : undefined;

  /** All rows are contiguous. A kernel takes the `inputs`, `out`, the `scalars` and a meeting. */
  return (inputs: const_view<T, any>[], out: view<T, 2>, scalars: unknown[]): void => {
    if (isEmpty(out)) return;
    const [[rows, columns], width] = [out.shape, vectorWidth<T>()];
    const isAligned = columns % width === 0 && [...inputs, out].every((array) => hasAlignedRows<T>(array));
    const vectors = ceilDiv(columns, width);
    const needed = ceilDiv(vectors, most);
    // With few rows, more threads finish each sooner.
    const spread = Math.min(vectors, Math.floor((multiprocessorCount() * 512) / rows));
    const wanted = Math.max(needed, spread, isAligned ? Math.min(vectors, 4) : width);

    const isClustered = clustered !== undefined && needed > MOST_THREADS / 2 && needed <= CLUSTER * MOST_THREADS;
    const parts = isClustered ? CLUSTER : needed > MOST_THREADS ? ceilDiv(wanted, PART) : 1;
    const lanes = Math.min(lanesFor(ceilDiv(wanted, parts)), MOST_THREADS);
    const fewest = ceilDiv(WARP, lanes);
    const together = parts > 1 || rows * lanes < multiprocessorCount() * SMALL_BLOCK ? fewest : ceilDiv(SMALL_BLOCK, lanes);

    const isNoted = parts > 1 && !isClustered;
    const notes = scratch<f64, 3>([isNoted ? rows : 0, isNoted ? parts : 1, NOTED]);
    const config = { grid: ceilDiv(rows, together) * parts, block: [lanes, together] };
    const launch = (kernel: Kernel, isFirstLaunch = false) =>
      kernel.launch(config, ...inputs, out, ...scalars, { notes, isFirstLaunch });
    if (clustered && isClustered) return launch(clustered);
    if (isAligned && !isNoted) return launch(lean);
    if (isNoted) launch(general, true);
    launch(general);
  };
}
