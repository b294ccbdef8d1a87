// Chooses kernels for a matrix product, by a model of how long each would take on the card.

import { multiprocessorCount, targetHas } from "@tsuba/gpu/lang.js";
import type { bool, f64 } from "@tsuba/gpu/types.js";
import type { Form } from "./forms.js";

export interface Problem {
  readonly batches: number;
  readonly rows: number;
  readonly columns: number;
  readonly inner: number;
  /** Of an element. */
  readonly bytes: number;
  /** From 0 to 1: how much of the operands comes in pieces that straddle the cache's lines. */
  readonly skew: f64;
}

export interface Choice {
  readonly index: number;
  readonly parts: number;
  readonly time: f64;
}

/** In nanoseconds, as fitted to an H200 with cold caches. Other cards differ, but in much the same proportions. */
export const COSTS = {
  launch: 2660,
  /** What a kernel takes longer to start than the one for vectors. */
  start: { wide: 1100, rounds: 500, parts: 500, loose: 0 },
  /** For a byte from memory, from the L2 cache, and on its way into one multiprocessor. */
  memory: 2.25e-4,
  cache: 1.22e-4,
  feed: 4.6e-3,
  /** That way takes so many times as long where neighbouring blocks read different parts of the inner dimension. */
  apart: 1.75,
  /** How much longer that way takes, if both operands are skewed. */
  skew: { wide: 2.6, rounds: 2.6, parts: 1.5, loose: 0 },
  /** For a byte that is copied to or from rows that are not aligned. */
  copy: 7e-4,
  /** For a multiplication in one multiprocessor. */
  wgmma: 2.82e-4,
  mma: 7e-4,
  plain: 7e-3,
  /** At least, for a step along the inner dimension. */
  step: { wide: 127, rounds: 127, parts: 127, vector: 1600, loose: 3000 },
  /** For a tile, and for each of its results. */
  tile: 400,
  result: { wide: 0.016, rounds: 0.034, parts: 0.033, loose: 0.3 },
  /** More for a tile that its threads store, for one that a cluster adds up, and for a sum that changes blocks. */
  unaligned: 1500,
  cluster: 730,
  exchange: 0.12,
  /** For each further round of blocks that do not stay, and so must fill their stages anew. */
  refill: 900,
  /** For each part of a split product, and for each of its sums. */
  part: 81,
  partialSum: 1.28e-3,
};
/** An idle multiprocessor leaves power and bandwidth to the others, so a round that is not full ends sooner. */
const SHARED = 0.37;
/** A cluster lies in one group of multiprocessors, so large ones can use only this share of the card. */
const IN_LARGE_CLUSTERS = 0.91;
/** Of the time for memory or that for the work, whichever is shorter. */
const EXPOSED = 0.24;
/** The time of two things that run at once, where some of the shorter is not hidden by the longer. */
const together = (one: number, other: number, exposed: number) => Math.max(one, other) + exposed * Math.min(one, other);
const [SHORTEST_PART, MOST_PARTS, VECTOR_WARPS] = [256, 48, 16];

const slotsFor = ({ cluster = 1 }: Form): f64 => multiprocessorCount() * (cluster > 2 ? IN_LARGE_CLUSTERS : 1);

function timeOfVectors({ rows, columns, depth = 64, warps = 1 }: Form, problem: Problem, blocks: f64): f64 {
  const { inner, bytes } = problem;
  const waits = Math.ceil((blocks * warps) / (multiprocessorCount() * VECTOR_WARPS)) * ceilDiv(inner, warps * depth);
  const read = blocks * inner * (columns + Math.min(problem.rows, rows));
  return Math.max(waits * COSTS.step.vector, read * (bytes * COSTS.cache));
}

/** Of one block, for so much of the inner dimension. */
function timeOfTile(form: Form, problem: Problem, inner: number): f64 {
  const { rows, columns, depth = 64, cluster = 1, isUnaligned = false } = form;
  const kind = form.kind as Exclude<Form["kind"], "vector">;
  const perProduct = problem.bytes > 2 || !targetHas(80) ? COSTS.plain : targetHas("90a") ? COSTS.wgmma : COSTS.mma;
  // Zeros past the edge take twice as long as data.
  const copied = (rows + columns + Math.max(rows - problem.rows, 0)) * (1 + problem.skew * COSTS.skew[kind]);
  const feed = COSTS.feed * (cluster > 1 ? COSTS.apart : 1);
  const pace = together(rows * columns * perProduct, copied * (problem.bytes * feed), 0.3);
  const perResult = COSTS.result[kind] + COSTS.exchange * (1 - 1 / cluster);
  const once = COSTS.tile + (isUnaligned ? COSTS.unaligned : 0) + (cluster > 1 ? COSTS.cluster : 0);
  return ceilDiv(inner, depth) * Math.max(pace * depth, COSTS.step[kind]) + (once + rows * columns * perResult);
}

/** The last round counts apart, since the time that memory takes in the others cannot hide it. */
function timeOfRounds(load: f64, tile: f64, memory: f64): f64 {
  const full = Math.max(Math.ceil(load) - 1, 0);
  const [last, perRound] = [load - full, memory / Math.max(load, 1e-9)];
  const ofLast = together(tile * (1 - SHARED + SHARED * last), perRound * last, EXPOSED);
  return full * together(tile, perRound, EXPOSED) + ofLast;
}

function timeOf(form: Form, problem: Problem): Omit<Choice, "index"> {
  const [{ batches, rows, columns, inner, bytes }, { kind, cluster = 1 }] = [problem, form];
  const tiles = batches * ceilDiv(rows, form.rows) * ceilDiv(columns, form.columns);
  const results = (batches as f64) * rows * columns;
  const memory = ((batches as f64) * inner * (rows + columns) + results) * (bytes * COSTS.memory);
  if (kind === "vector") {
    return { parts: 1, time: together(timeOfVectors(form, problem, tiles as f64), memory, EXPOSED) };
  }
  const spare = Math.floor(multiprocessorCount() / Math.max(tiles, 1));
  const parts = form.isSplit ? Math.max(Math.min(spare, Math.floor(inner / SHORTEST_PART), MOST_PARTS), 1) : cluster;
  const load = ((tiles * parts) as f64) / slotsFor(form);
  const work = timeOfRounds(load, timeOfTile(form, problem, ceilDiv(inner, parts)), memory);
  const joining = form.isSplit ? COSTS.launch + parts * (COSTS.part + results * COSTS.partialSum) : 0;
  const refilling = kind === "parts" ? Math.max(Math.ceil(load) - 1, 0) * COSTS.refill : 0;
  return { parts, time: COSTS.start[kind] + work + refilling + joining };
}

/** `extraOf` gives what else a form would cost, which is infinite if it cannot be used. */
function choose(forms: readonly Form[], problem: Problem, extraOf: (form: Form) => f64): Choice {
  const choices = forms.map((form, index): Choice => {
    const { parts, time } = timeOf(form, problem);
    return { index, parts, time: time + extraOf(form) };
  });
  return choices.reduce((best, choice) => (choice.time < best.time ? choice : best));
}

/**
 * The largest tiles may take the result's first `top` rows, or its first `left` columns, in rounds that keep every
 * multiprocessor busy. The `choice` is for the rest, which is all if one kernel is better off alone.
 */
export function planFor(forms: readonly Form[], problem: Problem, extraOf: (form: Form) => f64) {
  const [large, { batches, rows, columns }] = [forms[0], problem];
  const [down, across] = [ceilDiv(rows, large.rows), ceilDiv(columns, large.columns)];
  const inRounds = Math.floor((batches * down * across) / multiprocessorCount()) * multiprocessorCount();
  const height = Math.min(Math.floor(inRounds / Math.max(batches * across, 1)) * large.rows, rows);
  const width = Math.min(Math.floor(inRounds / Math.max(batches * down, 1)) * large.columns, columns);
  const byRows: bool = (height as f64) * columns >= (width as f64) * rows;
  const [top, left] = [byRows ? height : 0, byRows ? 0 : width];
  const corner = timeOf(large, { ...problem, rows: byRows ? height : rows, columns: byRows ? columns : width });
  const rest = choose(forms, { ...problem, rows: rows - top, columns: columns - left }, extraOf);
  const whole = choose(forms, problem, extraOf);
  const isCut: bool = corner.time + extraOf(large) + COSTS.launch + rest.time < whole.time;
  return { top: isCut ? top : 0, left: isCut ? left : 0, choice: isCut ? rest : whole };
}
