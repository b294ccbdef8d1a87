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
/** A multiprocessor runs two such blocks, so one can load while the other computes. */
const LARGE_BLOCK = MOST_THREADS / 2;
/** The threads of each part of a row that has no cluster. */
const PART = 256;
const CLUSTER = 8;

/** The least team of at least this many threads: a power of two, or whole warps. */
export const lanesFor = (threads: u32): u32 =>
  [16, 8, 4, 2, 1].reduce((lanes, fewer) => (threads <= fewer ? fewer : lanes), ceilDiv(threads, WARP) * WARP);

/** The launch that gives each row `parts` teams of `lanes`. */
export function blocksOf(rows: u32, lanes: u32, parts: u32 = 1) {
  const isSparse = parts > 1 || rows * lanes < multiprocessorCount() * SMALL_BLOCK;
  const together = Math.max(Math.floor((isSparse ? WARP : SMALL_BLOCK) / lanes), 1);
  return { grid: ceilDiv(rows, together) * parts, block: [lanes, together] };
}

/** Makes an operation's kernels. A thread can hold up to `most` vectors of each input. */
export function teamsFor(name: string, make: (name: string, form: Form) => Kernel, most = 8) {
  const formOf = (kind: string, form: Form) => ({ ...form, kernel: make(`${name}_${kind}_${form.vectors}`, form) });
  const inCluster = (kind: string, form: Form) =>
    targetHas(90) ? formOf(kind, { ...form, cluster: CLUSTER }) : undefined;
  const lean = formOf("lean", { vectors: 4, isLean: true });
  return {
    short: formOf("lean", { vectors: 2, isLean: true }),
    lean,
    long: most > 4 ? formOf("lean", { vectors: most, isLean: true }) : lean,
    general: formOf("general", { vectors: 4 }),
    cluster: inCluster("cluster", { vectors: 4 }),
    longCluster: inCluster("lean_cluster", { vectors: most, isLean: true }),
    noted: formOf("noted", { vectors: 4, hasNotes: true }),
  };
}

type Teams = ReturnType<typeof teamsFor>;

/**
 * In a routine: launches the kernel that suits the rows, which are contiguous. It takes the `inputs`, `out`, the
 * `scalars` and a meeting.
 *
 * Four vectors a thread suit most rows. Fewer give a thread too little to do beside its overhead, but finish sooner when
 * rows are few. More keep a long row's block so small that a multiprocessor can run others while it reduces.
 */
export function launchTeams<T>(teams: Teams, inputs: const_view<T, any>[], out: view<T, 2>, scalars: unknown[]): void {
  if (isEmpty(out)) return;
  const [[rows, columns], width, multiprocessors] = [out.shape, vectorWidth<T>(), multiprocessorCount()];
  const isLean = columns % width === 0 && [...inputs, out].every((array) => hasAlignedRows<T>(array));
  const vectors = Math.max(Math.floor(columns / width), 1);
  const lanesWith = (each: number, parts: u32 = 1): u32 =>
    lanesFor(Math.max(ceilDiv(vectors, each * parts), isLean ? 1 : width));

  const noNotes = scratch<f64, 3>([0, 1, NOTED]);
  function launch({ kernel, hasNotes }: Teams["lean"], lanes: u32, parts: u32 = 1): void {
    const config = blocksOf(rows, lanes, parts);
    const notes = hasNotes ? scratch<f64, 3>([rows, parts, NOTED]) : noNotes;
    for (const isFirstLaunch of hasNotes ? [true, false] : [false])
      kernel.launch(config, ...inputs, out, ...scalars, { notes, isFirstLaunch });
  }

  const [few, usual, fewest] = [lanesWith(2), lanesWith(4), lanesWith(teams.long.vectors)];
  // A row's share of the threads that the card runs at once.
  const share = Math.floor((multiprocessors * MOST_THREADS) / rows);
  // Memory is slow if fewer than four lanes of a row read together.
  if (isLean && (vectors < 16 || few <= Math.min(share, LARGE_BLOCK)))
    return launch(teams.short, lanesWith(1) <= Math.min(Math.floor(share / 4), LARGE_BLOCK) ? lanesWith(1) : few);

  // With so few rows, parts bring more multiprocessors to bear.
  const isIdle = rows * CLUSTER <= multiprocessors && usual > LARGE_BLOCK / 2;
  const [block, { cluster, longCluster }] = [isLean ? fewest : usual, teams];
  if (cluster && longCluster && (block > LARGE_BLOCK || isIdle) && block <= CLUSTER * MOST_THREADS) {
    // Clusters start slowly, so their blocks should not be small.
    const isLong = isLean && lanesWith(4, CLUSTER) > (isIdle ? LARGE_BLOCK : SMALL_BLOCK);
    if (isLong) launch(longCluster, lanesWith(longCluster.vectors, CLUSTER), CLUSTER);
    else launch(cluster, lanesWith(4, CLUSTER), CLUSTER);
  } else if (block > MOST_THREADS) launch(teams.noted, PART, ceilDiv(vectors, 4 * PART));
  else if (!isLean) launch(teams.general, usual);
  else if (usual <= LARGE_BLOCK / 2) launch(teams.lean, usual);
  else launch(teams.long, fewest);
}
