// Chooses kernels for a matrix product, by a model of how long each would take on the card.

import { multiprocessorCount, targetHas } from "@tsuba/gpu/lang.js";
import type { bool, f64 } from "@tsuba/gpu/types.js";
import type { Form } from "./kernels.js";

export interface Candidate extends Form {
  /** It leaves parts of the inner dimension to different blocks, and a second launch adds them. */
  readonly isSplit?: boolean;
  /** It is also built for a left operand that lies transposed. */
  readonly takesTurned?: boolean;
}

export interface Problem {
  readonly batches: number;
  readonly rows: number;
  readonly columns: number;
  readonly inner: number;
  /** Of an element. */
  readonly bytes: number;
}

export interface Choice {
  readonly index: number;
  readonly parts: number;
  readonly time: f64;
}

const wide = (rows: number, columns: number, more?: Partial<Candidate>): Candidate => ({
  kind: "wide",
  rows,
  columns,
  ...more,
});
const [ANY_TURN, SPLIT] = [{ takesTurned: true }, { takesTurned: true, isSplit: true }];

const LOOSE: Candidate = { kind: "loose", rows: 64, columns: 64, ...ANY_TURN };
const VECTORS: Candidate[] = [
  { kind: "vector", rows: 8, columns: 16, depth: 128, warps: 16 },
  { kind: "vector", rows: 16, columns: 16, depth: 128, warps: 8 },
];
const FOR_MMA = [wide(128, 128, ANY_TURN), wide(64, 64, ANY_TURN), wide(64, 64, SPLIT)];
const FOR_WGMMA: Candidate[] = [
  ...[256, 224, 192, 160, 128, 64].map((columns) => wide(128, columns, ANY_TURN)),
  wide(128, 96),
  wide(64, 256),
  wide(64, 128, ANY_TURN),
  wide(64, 96),
  wide(64, 64, { depth: 128, ...ANY_TURN }),
  wide(64, 32, { depth: 128 }),
  wide(128, 256, SPLIT),
  wide(128, 128, SPLIT),
  wide(64, 64, { depth: 128, ...SPLIT }),
  { kind: "thin", rows: 8, columns: 64, depth: 256 },
  { kind: "thin", rows: 16, columns: 64, depth: 128 },
  { kind: "thin", rows: 32, columns: 64, depth: 128 },
  { kind: "thin", rows: 32, columns: 64, depth: 128, isSplit: true },
];

/** The first is for large products. */
export function candidatesFor(type: string): Candidate[] {
  if (!targetHas(80)) return [LOOSE, { ...LOOSE, ...SPLIT }];
  if (type === "f32") return [...FOR_MMA, LOOSE];
  return [...(targetHas("90a") ? FOR_WGMMA : FOR_MMA), ...VECTORS, LOOSE];
}

/** In nanoseconds, as fitted to an H200 with cold caches. Other cards differ, but in much the same proportions. */
export const COSTS = {
  launch: 2660,
  /** What the copy engine's kernels take longer to start than the one for vectors. */
  start: 1140,
  /** For a byte from memory, from the L2 cache, and on its way into one multiprocessor. */
  memory: 2.36e-4,
  cache: 1.66e-4,
  feed: 6.95e-3,
  /** For a byte that is copied to or from rows that are not aligned. */
  copy: 1e-3,
  /** For a multiplication in one multiprocessor. */
  wgmma: 2.71e-4,
  mma: 7e-4,
  plain: 7e-3,
  /** At least, for a step along the inner dimension. */
  step: { wide: 95, thin: 95, vector: 1600, loose: 3000 },
  /** For a tile, and for each of its results. */
  tile: 680,
  result: { wide: 0.05, thin: 0.21, vector: 0, loose: 0.3 },
  /** For each part of a split product, and for each of its sums. */
  part: 81,
  partialSum: 1.28e-3,
};
/** An idle multiprocessor leaves power and bandwidth to the others, so a round that is not full ends sooner. */
const SHARED = 0.44;
/** The time of two things that run at once, where some of the shorter is not hidden by the longer. */
const together = (one: number, other: number, exposed: number) => Math.max(one, other) + exposed * Math.min(one, other);
const [SHORTEST_PART, MOST_PARTS, VECTOR_WARPS] = [256, 48, 16];

function workOf(
  { kind, rows, columns, depth = 64, warps = 1 }: Candidate,
  problem: Problem,
  blocks: f64,
  inner: number,
): f64 {
  const load = blocks / multiprocessorCount();
  if (kind === "vector") {
    const waits = Math.ceil((load * warps) / VECTOR_WARPS) * ceilDiv(inner, warps * depth) * COSTS.step.vector;
    return Math.max(waits, blocks * inner * (columns + Math.min(problem.rows, rows)) * (problem.bytes * COSTS.cache));
  }
  const perProduct = problem.bytes > 2 || !targetHas(80) ? COSTS.plain : targetHas("90a") ? COSTS.wgmma : COSTS.mma;
  // Below 16 rows, a wide tile's copies cannot avoid the zeros past the edge, which take twice as long.
  const copied = rows + columns + (kind === "wide" && problem.rows < 16 ? rows : 0);
  const pace = together(rows * columns * perProduct, copied * (problem.bytes * COSTS.feed), 0.25);
  const tile =
    ceilDiv(inner, depth) * Math.max(pace * depth, COSTS.step[kind]) +
    (COSTS.tile + rows * columns * COSTS.result[kind]);
  return (Math.ceil(load) * (1 - SHARED) + load * SHARED) * tile;
}

function timeOf(candidate: Candidate, problem: Problem): Omit<Choice, "index"> {
  const { batches, rows, columns, inner, bytes } = problem;
  const tiles = batches * ceilDiv(rows, candidate.rows) * ceilDiv(columns, candidate.columns);
  const spare = Math.floor(multiprocessorCount() / Math.max(tiles, 1));
  const parts = candidate.isSplit ? Math.max(Math.min(spare, Math.floor(inner / SHORTEST_PART), MOST_PARTS), 1) : 1;
  const work = workOf(candidate, problem, (tiles * parts) as f64, ceilDiv(inner, parts));
  const results = (batches as f64) * rows * columns;
  const memory = ((batches as f64) * inner * (rows + columns) + results) * (bytes * COSTS.memory);
  const joining = candidate.isSplit ? COSTS.launch + parts * (COSTS.part + results * COSTS.partialSum) : 0;
  const start = candidate.kind === "wide" || candidate.kind === "thin" ? COSTS.start : 0;
  return { parts, time: start + together(work, memory, 0.18) + joining };
}

/** `extraOf` gives what else a candidate would cost, which is infinite if it cannot be used. */
export function choose(
  candidates: readonly Candidate[],
  problem: Problem,
  extraOf: (candidate: Candidate) => f64,
): Choice {
  const choices = candidates.map((candidate, index): Choice => {
    const { parts, time } = timeOf(candidate, problem);
    return { index, parts, time: time + extraOf(candidate) };
  });
  return choices.reduce((best, choice) => (choice.time < best.time ? choice : best));
}

/**
 * The rows and columns of the result's corner that the largest tiles should take, in rounds that keep every
 * multiprocessor busy. Another kernel then takes the rest. If one kernel is better off alone, the corner is empty.
 */
export function cornerFor(candidates: readonly Candidate[], problem: Problem, extraOf: (candidate: Candidate) => f64) {
  const [large, { batches, rows, columns }] = [candidates[0], problem];
  const [down, across] = [ceilDiv(rows, large.rows), ceilDiv(columns, large.columns)];
  const inRounds = Math.floor((batches * down * across) / multiprocessorCount()) * multiprocessorCount();
  const height = Math.min(Math.floor(inRounds / Math.max(batches * across, 1)) * large.rows, rows);
  const width = Math.min(Math.floor(inRounds / Math.max(batches * down, 1)) * large.columns, columns);
  const timeWith = (corner: Problem, rest: Problem) =>
    timeOf(large, corner).time + extraOf(large) + COSTS.launch + choose(candidates, rest, extraOf).time;
  const byRows = timeWith({ ...problem, rows: height }, { ...problem, rows: rows - height });
  const byColumns = timeWith({ ...problem, columns: width }, { ...problem, columns: columns - width });
  const isCut: bool = Math.min(byRows, byColumns) < choose(candidates, problem, extraOf).time;
  return { top: isCut && byRows < byColumns ? height : 0, left: isCut && byRows >= byColumns ? width : 0 };
}
