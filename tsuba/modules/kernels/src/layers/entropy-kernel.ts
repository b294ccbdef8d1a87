// Cross-entropy and its gradient, with one read of the logits and one write.
//
// A row's gradient needs the sum over the whole row, so the row waits on the chip until that is known. A long one
// waits in shared memory, where each thread has slots of its own. As soon as a slot's gradient is written, the block's
// next row starts to arrive in it. So reads, writes and arithmetic go on together. What has no slot is read again, from
// the cache.

import {
  addr, bitcast, blockDimX, blockDimY, blockIdxX, gridDimX, isAligned, kernel, type KernelSpec, loadVec, reinterpret,
  sharedArray, sizeOf, targetHas, targetSharedBytes, threadIdxX, threadIdxY, unroll,
} from "@tsuba/gpu/lang.js";
import { cpAsync, cpAsyncCommit, cpAsyncWait, prefetch } from "@tsuba/gpu/tensorcore.js";
import type { const_view, f32, i64, u32, view } from "@tsuba/gpu/types.js";
import { greater, plus } from "../collectives.js";
import { expFor } from "../rows/common.js";
import { elementsBeforeVector, inBlock, insistOnTeams } from "../rows/team.js";
import { sameShape, vectorWidth } from "../runs.js";
import { pairwise, widenedFor } from "../summing.js";
import { countIs, indexAt, type Indices } from "./indices.js";

/** The vectors that a thread has on their way from memory. */
export const IN_FLIGHT = 4;
/** The threads of a multiprocessor, when rows wait in shared memory. */
export const RESIDENT = 1024;

export interface Targets {
  readonly labels: Indices;
  readonly ignored: i64;
  readonly losses: view<f32, 1> | null;
}

export interface Weighting {
  readonly weights: const_view<f32, 1>;
  /** It multiplies all weights. If it is 1, the gradient is already there, and the kernel does nothing. */
  readonly factor: const_view<f32, 1> | null;
}

/** What is known of a row once all of it is read. */
interface Summary {
  label: i64;
  weight: f32;
  peak: f32;
  logTotal: f32;
  /** The weight over the total. */
  scale: f32;
}

/** The slots of each thread, in a block of that many. A little is left for the reductions and the driver. */
export const slotsFor = (threads: number | undefined): number =>
  threads && targetHas(80) ? Math.floor(((targetSharedBytes() * threads) / RESIDENT - 1024) / (threads * 16)) : 0;

const valuesOf = <T extends number>(words: u32[]): f32[] =>
  words.flatMap((word) => (sizeOf<T>() === 4 ? [bitcast<T>(word)] : bitcast<[T, T]>(word))).map((x) => x as f32);

/** The sum of the powers of values, relative to the greatest so far. */
class Powers<T> {
  peak: f32 = -Infinity;
  total: f32 = 0;

  /** The sum relative to a peak that is no lower. While all are -Infinity, it is 0. */
  below(peak: f32, more: f32[] = []): f32 {
    const base = peak === -Infinity ? 0 : peak;
    const added = more.length > 0 ? pairwise(more.map((value) => expFor<T>(value - base)), plus) : 0;
    return this.total * expFor<T>(this.peak - base) + added;
  }

  add(values: f32[]): void {
    const peak = Math.max(this.peak, pairwise(values, greater));
    this.total = this.below(peak, values);
    this.peak = peak;
  }
}

/** A block is `[lanes, rows]`. With a fixed number of `threads`, it has slots, and one row at a time. */
function goThrough<T extends number>(
  threads: number | undefined,
  logits: const_view<T, 2>,
  { labels, ignored, losses }: Targets,
  gradient?: { out: view<T, 2>; weighting: Weighting },
): void {
  insistOnTeams();
  const [[rows, classes], width, lane, lanes] = [logits.shape, vectorWidth<T>(), threadIdxX(), blockDimX()];
  const given = gradient ? gradient.weighting.factor : null;
  const factor: f32 = given !== null ? given.get(0) : 1;
  if (given !== null && factor === 1) return;
  const slots = slotsFor(threads);
  const waiting = slots > 0 ? sharedArray<T>(slots * threads! * width, { align: 16 }) : undefined;

  /** This thread's row of a group, which is empty if there is none. Its vectors are aligned in the gradient. */
  function rowOf(group: u32) {
    const wanted = group * blockDimY() + threadIdxY();
    const [index, isThere] = [Math.min(wanted, rows - 1), wanted < rows];
    const [source, target] = [logits, gradient?.out ?? logits].map((matrix): any =>
      matrix.withUnitStride().row(index).slice(0, isThere ? classes : 0),
    );
    const head = elementsBeforeVector(target);
    const [body, targetBody] = [source.slice(head), target.slice(head)];
    const vectors = Math.floor(body.shape[0] / width);
    const kept = slots > 0 && isAligned(body, 16) ? Math.min(vectors, slots * lanes) : 0;
    return { index, isThere, source, target, head, body, targetBody, vectors, kept };
  }
  type Row = ReturnType<typeof rowOf>;

  /** Halves stay in pairs until they are used, because splitting a pair waits for its load. */
  function fetch({ body, vectors }: Row, vector: u32): u32[] {
    if (vector >= vectors) return [0, 0, 0, 0];
    if (isAligned(body, 16)) return loadVec(reinterpret<u32>(body.addr(vector * width, width)), 0, 4);
    const values = unroll(width).map((i) => body.get(vector * width + i));
    return unroll(0, width, width / 4).map((i) => bitcast<u32>(values.slice(i, i + width / 4)));
  }

  /** Reads this thread's share of what has no slot. */
  function forEachUnkept(row: Row, inVector: (vector: u32, values: f32[]) => void, alone: typeof inVector): void {
    for (let first = row.kept + lane; first < row.vectors; first += IN_FLIGHT * lanes) {
      const batch = unroll(IN_FLIGHT).map((i) => fetch(row, first + i * lanes));
      batch.forEach((words, i) => {
        if (first + i * lanes < row.vectors) inVector(first + i * lanes, valuesOf<T>(words));
      });
    }
    for (let at = lane; at < row.source.shape[0] - row.vectors * width; at += lanes) {
      const column = at < row.head ? at : at + row.vectors * width;
      alone(column, [row.source.get(column) as f32]);
    }
  }

  function tellLoss({ index }: Row, loss: f32): void {
    if (losses !== null) losses.set(index, loss);
  }

  /** The gradient of the values from `column` on. The thread that meets the label also writes the loss. */
  function slopesOf(row: Row, { label, weight, peak, logTotal, scale }: Summary, column: u32, values: f32[]): f32[] {
    if (label === ignored) return values.map((): f32 => 0);
    const slopes = values.map((value): f32 => expFor<T>(value - peak) * scale);
    if (label >= column && label < column + values.length) {
      const place = (label - column) as u32;
      slopes.forEach((slope, i) => (slopes[i] = place === i ? slope - weight : slope));
      tellLoss(row, logTotal - (values.reduce((found, value, i) => (place === i ? value : found)) - peak));
    }
    return slopes;
  }

  function writeVector(row: Row, summary: Summary, vector: u32, values: f32[]): void {
    const slopes = slopesOf(row, summary, row.head + vector * width, values);
    if (isAligned(row.targetBody, 16)) row.targetBody.storeVec(vector * width, slopes);
  }

  /** Writes the gradient of the row that is in the slots, and reads the next into them. */
  function exchange(last: Row, summary: Summary, next: Row, powers: Powers<T>): void {
    const slotOf = (vector: u32) => addr(waiting!, vector * width);
    const read = (vector: u32) => valuesOf<T>(loadVec(reinterpret<u32>(slotOf(vector)), 0, 4));
    for (let vector = lane; vector < Math.max(last.kept, next.kept + IN_FLIGHT * lanes); vector += lanes) {
      if (vector < last.kept) writeVector(last, summary, vector, read(vector));
      if (vector < next.kept && isAligned(next.body, 16))
        cpAsync(slotOf(vector), next.body.addr(vector * width, width), width);
      else if (vector < next.vectors) prefetch(next.body.addr(vector * width));
      cpAsyncCommit();
      cpAsyncWait(IN_FLIGHT);
      const arrived = vector - IN_FLIGHT * lanes;
      if (arrived >= 0 && arrived < next.kept) powers.add(read(arrived));
    }
  }

  const groups = ceilDiv(rows, blockDimY());
  let summary: Summary = { label: 0, weight: 0, peak: 0, logTotal: 0, scale: 0 };
  // With slots, one more round writes the last row.
  for (let group = blockIdxX(); group < groups + (slots > 0 ? gridDimX() : 0); group += gridDimX()) {
    const [row, powers] = [rowOf(group), new Powers<T>()];
    const label = indexAt(labels, [row.index]);
    const ownWeight: f32 = gradient ? gradient.weighting.weights.get(row.index) : 0;
    if (slots > 0) exchange(rowOf(group >= gridDimX() ? group - gridDimX() : groups), summary, row, powers);
    forEachUnkept(row, (_, values) => powers.add(values), (_, values) => powers.add(values));

    const [peak] = inBlock<f32>([powers.peak], greater, -Infinity);
    const total = inBlock([widenedFor<T>(powers.below(peak))], plus, 0)[0] as f32;
    const [isClass, weight] = [label >= 0 && label < classes, ownWeight * factor];
    summary = { label, weight, peak, logTotal: Math.log(total), scale: isClass ? weight / total : NaN };
    if (lane === 0 && row.isThere) {
      if (label === ignored || !isClass) tellLoss(row, label === ignored ? 0 : NaN);
      else if (!gradient) tellLoss(row, summary.logTotal - (row.source.get(label) - peak));
    }
    if (!gradient) continue;
    forEachUnkept(
      row,
      (vector, values) => writeVector(row, summary, vector, values),
      (column, values) => row.target.set(column, slopesOf(row, summary, column, values)[0]),
    );
  }
}

const specOf = (name: string, threads: number | undefined) =>
  (threads ? { name, block: threads, minBlocks: RESIDENT / threads } : { name, maxWarps: 32 }) as KernelSpec;

const areFor = ({ shape }: const_view<unknown, 2>, { labels, losses }: Targets) =>
  shape[0] > 0 && countIs(labels, shape[0]) && (losses === null || losses.shape[0] === shape[0]);

const canWeigh = ({ shape }: const_view<unknown, 2>, { weights, factor }: Weighting) =>
  weights.shape[0] === shape[0] && (factor === null || factor.shape[0] === 1);

export const makeLosses = <T extends number>(name: string) =>
  kernel(
    { ...specOf(name, undefined), expects: (logits, targets) => areFor(logits, targets) },
    (logits: const_view<T, 2>, targets: Targets) => goThrough<T>(undefined, logits, targets),
  );

/** Without `threads`, the launch gives the block, and no row waits in shared memory. */
export const makeGradient = <T extends number>(name: string, threads?: number) =>
  kernel(
    {
      ...specOf(name, threads),
      expects: (logits, targets, weighting, out) =>
        areFor(logits, targets) && canWeigh(logits, weighting) && sameShape(logits, out),
    },
    (logits: const_view<T, 2>, targets: Targets, weighting: Weighting, out: view<T, 2>) =>
      goThrough<T>(threads, logits, targets, { out, weighting }),
  );

export const makeGradientInPlace = <T extends number>(name: string, threads?: number) =>
  kernel(
    {
      ...specOf(name, threads),
      expects: (logits, targets, weighting) => areFor(logits, targets) && canWeigh(logits, weighting),
    },
    (logits: view<T, 2>, targets: Targets, weighting: Weighting) =>
      goThrough<T>(threads, logits, targets, { out: logits, weighting }),
  );
