// The product of a few tokens and 4-bit weights, whose time all goes into reading those.
//
// The weights are the left operand of `mma`, as it can take few columns but not few rows. Each is multiplied as the
// exact integer `code - zero`, and a group's sum is scaled afterwards, in f32.

import {
  bitcast, blockIdxX, kernel, laneId, loadVec, localArray, reinterpret, sharedArray, sizeOf, storeVec, syncthreads,
  threadIdxX, typeName, unroll, warpId,
} from "@tsuba/gpu/lang.js";
import {
  cpAsync, cpAsyncCommit, cpAsyncWait, intrinsic, mma, pack, type Packed, packedFma, packedSub, prefetch,
  sharedTiles, type Tile, tileAddr,
} from "@tsuba/gpu/tensorcore.js";
import type { const_view, f32, shared_ptr, u32, u8, view } from "@tsuba/gpu/types.js";
import { fragmentOfRows } from "../fragments.js";

export interface Int4Form {
  /** The tokens that a block takes: up to 8, or a multiple of that. */
  readonly tokens: number;
  /** A warp takes `strips` of 16 rows of the weights, and `span` of their columns in each step. */
  readonly strips: number;
  readonly span: number;
  /** A block's warps, along the weights' rows and along their columns. */
  readonly down: number;
  readonly along: number;
  readonly stages: number;
}

/** The compiler would take two instructions for this. */
const maskAndSet = intrinsic(
  { ptx: "lop3.b32 %0, %1, %2, %3, 0xea;", sm: 75 },
  (word: u32, mask: u32, bits: u32): u32 => (word & mask) | bits,
);

/** The pair of halves whose last place is worth 1. A code in its lowest bits is added to it. */
const baseOf = <T>(): u32 => (typeName<T>() === "f16" ? 0x64006400 : 0x43004300);

/** A word's eight weights less their zero point, as the pairs 0 and 4, 1 and 5, and so on. */
function weightsOf<T extends number>(word: u32, zero: Packed<T>): Packed<T>[] {
  const pairAt = (from: u32, mask: u32) => bitcast<Packed<T>>(maskAndSet(from, mask, baseOf<T>()));
  if (typeName<T>() !== "f16") {
    return unroll(0, 16, 4).map((shift) => packedSub(pairAt(word >> shift, 0x000f000f), zero));
  }
  // An f16 has room for a code that is 16 times too large, which saves two shifts.
  const offset = packedSub(pack<T>(960, 960), zero);
  return [word, word >> 8].flatMap((half) => [
    packedSub(pairAt(half, 0x000f000f), zero),
    packedFma(pairAt(half, 0x00f000f0), pack<T>(1 / 16, 1 / 16), offset),
  ]);
}

const lowHalves = intrinsic(
  { ptx: "prmt.b32 %0, %1, %2, 0x5410;", sm: 75 },
  (a: u32, b: u32): u32 => (a & 0xffff) | (b << 16),
);
const highHalves = intrinsic(
  { ptx: "prmt.b32 %0, %1, %2, 0x7632;", sm: 75 },
  (a: u32, b: u32): u32 => (a >> 16) | (b & 0xffff0000),
);

/** Eight values of a token, paired as `weightsOf` pairs the weights. */
function valuesOf<T>(tile: Tile<T>, row: number, column: number): Packed<T>[] {
  const words = loadVec(reinterpret<u32>(tileAddr(tile, row, column)), 0, 4);
  return [0, 1].flatMap((i) =>
    [lowHalves, highHalves].map((halves) => bitcast<Packed<T>>(halves(words[i], words[i + 2]))));
}

/** The token in a column of `mma`. Neighbouring columns lie four rows apart, where their banks differ. */
const tokenIn = (column: number) => Math.floor(column / 2) + (column % 2) * 4;

/** The shared memory that a form takes: its stages, and the table of scales. */
export function sharedBytesOf({ tokens, strips, span, down, along, stages }: Int4Form, granule: number): number {
  const [rows, depth] = [16 * strips * down, span * along];
  return stages * depth * (rows / 2 + 2 * tokens) + (16 * (rows + 2) * depth) / granule;
}

/** Starts to fill a tile from `[top, left]` on. Rows past the view's end repeat its last, or are skipped. */
function copy<T>(tile: Tile<T>, from: const_view<T, 2>, [top, left]: number[], threads: number, skips: boolean): void {
  const [{ rows, columns }, chunk] = [tile, 16 / sizeOf<T>()];
  // A thread has few rows, so that most of its addresses differ by constants.
  const lanes = Math.min(Math.max(2 ** Math.floor(Math.log2(threads / rows)), 8), columns / chunk);
  const [first, column] = [Math.floor(threadIdxX() / lanes), (threadIdxX() % lanes) * chunk];
  function forEachChunk(start: (to: shared_ptr<T>, rest: const_view<T, 1>, right: number) => void): void {
    for (let down: u32 = 0; down < rows; down += threads / lanes) {
      const row = first + down;
      const rest = from.withAlignedRows(chunk).row(Math.min(top + row, from.shape[0] - 1)).slice(left + column);
      // With a count of at most `rows`, the compiler can bound the addresses.
      if (row >= (skips ? Math.min(from.shape[0] - top, rows) : rows)) continue;
      for (let right: u32 = 0; right < columns; right += lanes * chunk) {
        start(tileAddr(tile, row, column + right), rest, right);
      }
    }
  }
  if (left + columns <= from.shape[1]) forEachChunk((to, rest, right) => cpAsync(to, rest.addr(right, chunk), chunk));
  else forEachChunk((to, rest, right) => cpAsync(to, rest, [right], chunk));
}

/** `granule` columns of the weights have one scale, and `2 ** shift` granules make a group. An empty bias is none. */
export function makeInt4Product<T extends number>(name: string, form: Int4Form, granule: number) {
  const { tokens, strips, span, down, along, stages } = form;
  const [rows, depth, threads, eights] = [16 * strips * down, span * along, 32 * down * along, Math.ceil(tokens / 8)];
  const granules = depth / granule;
  return kernel(
    {
      name,
      block: threads,
      grid: (x, weights) => ceilDiv(x.shape[0], tokens) * ceilDiv(weights.shape[0], rows),
      expects: (x, weights, scales, zeros, _bias, out, shift) =>
        [scales.shape[0], zeros.shape[0], out.shape[1]].every((size) => size === weights.shape[0]) &&
        out.shape[0] === x.shape[0] && scales.shape[1] > 0 && zeros.shape[1] === scales.shape[1] && shift < 32,
    },
    (
      x: const_view<T, 2>,
      weights: const_view<u8, 2>,
      scales: const_view<T, 2>,
      zeros: const_view<u8, 2>,
      bias: const_view<T, 1>,
      out: view<T, 2>,
      shift: u32,
    ) => {
      if (x.shape[0] === 0) return;
      const batches = ceilDiv(x.shape[0], tokens);
      const [firstToken, top] = [(blockIdxX() % batches) * tokens, Math.floor(blockIdxX() / batches) * rows];
      if (top >= weights.shape[0] || firstToken >= x.shape[0]) return;
      const [codes, values] = [sharedTiles<u8>(stages, rows, depth / 2), sharedTiles<T>(stages, tokens, depth)];
      const steps = ceilDiv(x.shape[1], depth);

      function startCopies(step: number, stage: number): void {
        if (step < steps) {
          copy<u8>(codes[stage], weights, [top, step * (depth / 2)], threads, false);
          copy<T>(values[stage], x, [firstToken, step * depth], threads, true);
        }
        cpAsyncCommit();
      }

      // Scales and zero points may lie anywhere, so they come through registers, two steps ahead. In the table, the
      // rows that a lane multiplies are neighbours.
      const pitch = 2 * rows + 4;
      const table = sharedArray<u32>(2 * granules * pitch, { align: 16 });
      const entries = unroll(0, rows * granules, threads).map((first) => {
        const at = first + threadIdxX();
        const [row, column] = [Math.floor(at / granules) % rows, at % granules];
        const feature = Math.min(top + row, weights.shape[0] - 1);
        const place = column * pitch + Math.floor(row / 16) * 32 + (row % 8) * 4 + (Math.floor(row / 8) % 2) * 2;
        const isOwn = first + threads <= rows * granules || at < rows * granules;
        const lines = { scales: scales.withUnitStride().row(feature), zeros: zeros.withUnitStride().row(feature) };
        return { isOwn, column, place, ...lines };
      });
      const [nextScales, nextZeros] = [localArray<T>(entries.length), localArray<u8>(entries.length)];
      const groupAt = (column: number) => Math.min((column as u32) >> shift, scales.shape[1] - 1);
      const loadEntries = (step: number) =>
        entries.forEach((entry, i) => {
          const group = groupAt(step * granules + entry.column);
          [nextScales[i], nextZeros[i]] = [entry.scales.get(group), entry.zeros.get(group)];
        });
      const storeEntries = (step: number) =>
        entries.forEach(({ isOwn, place }, i) => {
          const entry = [bitcast<u32>(nextScales[i] as f32), (nextZeros[i] & 15) * 0x10001 + baseOf<T>()];
          if (isOwn) storeVec(table, (step % 2) * granules * pitch + place, entry);
        });

      loadEntries(0);
      for (let step: u32 = 0; step < stages - 1; step++) startCopies(step, step);
      for (const entry of entries) {
        for (let group = 16 * entry.column; group < scales.shape[1]; group += 16 * granules) {
          prefetch(entry.scales.addr(group));
          prefetch(entry.zeros.addr(group));
        }
      }
      if (threadIdxX() < rows && top + threadIdxX() < bias.shape[0]) prefetch(bias.addr(top + threadIdxX()));
      storeEntries(0);
      loadEntries(1);

      const [firstRow, part] = [Math.floor(warpId() / along) * 16 * strips, warpId() % along];
      const [quad, inQuad] = [laneId() >> 2, laneId() & 3];
      const ownTokens = Math.min(x.shape[0] - firstToken, tokens);
      const tokenRows = unroll(eights).map((eight) => Math.min(8 * eight + tokenIn(quad), ownTokens - 1));
      const sums = unroll(strips).map(() => localArray<f32>(4 * eights));

      function addStep(step: number, stage: number): void {
        const words = unroll(strips).map(() => localArray<u32>(span / 16));
        for (let at: u32 = 0; at < span / 64; at++) {
          for (const strip of unroll(strips)) {
            const fragment = fragmentOfRows(codes[stage], firstRow + 16 * strip, part * (span / 2) + 32 * at);
            fragment.forEach((word, i) => (words[strip][4 * at + i] = bitcast<u32>(word as any)));
          }
        }
        for (let index: u32 = 0; index < span / granule; index++) {
          const line = ((step % 2) * granules + part * (span / granule) + index) * pitch;
          const own = unroll(strips).map((strip) => loadVec(table, line + 2 * firstRow + 32 * strip + 4 * quad, 4));
          const parts = unroll(strips).map(() => localArray<f32>(4 * eights));
          for (let within: u32 = 0; within < granule / 32; within++) {
            const run = index * (granule / 32) + within;
            const right = tokenRows.map((row) => valuesOf<T>(values[stage], row, part * span + 32 * run + 8 * inQuad));
            for (const strip of unroll(strips)) {
              const [upper, lower] = [0, 1].map((half) =>
                weightsOf<T>(words[strip][2 * run + half], bitcast<Packed<T>>(own[strip][2 * half + 1])));
              for (const i of [0, 2]) {
                const left = [upper[i], lower[i], upper[i + 1], lower[i + 1]];
                mma(parts[strip], left, right.flatMap((pairs) => pairs.slice(i, i + 2)));
              }
            }
          }
          for (const strip of unroll(strips)) {
            for (const i of unroll(4 * eights)) sums[strip][i] += parts[strip][i] * bitcast<f32>(own[strip][i & 2]);
          }
        }
      }

      // With remainders for stages, the compiler could not bound the addresses, and would choose the general form.
      let [used, filled] = [0 as u32, (stages - 1) as u32];
      for (let step = 0; step < steps; step++) {
        cpAsyncWait(stages - 2);
        syncthreads();
        storeEntries(step + 1);
        loadEntries(step + 2);
        startCopies(step + stages - 1, Math.min(filled, stages - 1));
        addStep(step, Math.min(used, stages - 1));
        [used, filled] = [used + 1 < stages ? used + 1 : 0, used];
      }

      // Each warp leaves its sums where its own codes were, and the first of those along a row adds them up.
      const slotOf = (warp: number, strip: number, eight: number) =>
        reinterpret<f32>(
          tileAddr(codes[eight >> 1], firstRow + 16 * strip + 8 * (eight & 1) + quad, warp * (span / 2) + 16 * inQuad),
        );
      const forEachSlot = (visit: (strip: number, eight: number) => void) =>
        unroll(strips).forEach((strip) => unroll(eights).forEach((eight) => visit(strip, eight)));
      if (along > 1) {
        cpAsyncWait(0);
        syncthreads();
        forEachSlot((strip, eight) =>
          storeVec(slotOf(part, strip, eight), 0, sums[strip].slice(4 * eight, 4 * eight + 4)));
        syncthreads();
        if (part > 0) return;
      }
      forEachSlot((strip, eight) => {
        for (let warp: u32 = 1; warp < along; warp++) {
          loadVec(slotOf(warp, strip, eight), 0, 4).forEach((sum, i) => (sums[strip][4 * eight + i] += sum));
        }
        for (const i of unroll(4)) {
          const token = firstToken + 8 * eight + tokenIn(2 * inQuad + (i & 1));
          const feature = top + firstRow + 16 * strip + quad + 4 * (i & 2);
          if (token >= Math.min(firstToken + tokens, out.shape[0]) || feature >= out.shape[1]) continue;
          const sum = sums[strip][4 * eight + i];
          out.set(token, feature, feature < bias.shape[0] ? sum + bias.get(feature) : sum);
        }
      });
    },
  );
}
