// Converts weights to 4 bits and back. A weight is `(code - zero) * scale`, and a byte's low half is the earlier code.

import { bitcast, blockIdxX, clamp, kernel, laneId, reinterpret, threadIdxX, unroll, warpId } from "@tsuba/gpu/lang.js";
import type { bool, const_view, f32, u16, u32, u8, view } from "@tsuba/gpu/types.js";
import { greater, WARP, warpReduce } from "../collectives.js";

const GREATEST_CODE = 15;

type Sized = { readonly shape: readonly number[] };

export const describeSameGroups = (codes: Sized, scales: Sized, zeros: Sized): bool =>
  scales.shape[0] === codes.shape[0] && zeros.shape[0] === codes.shape[0] && zeros.shape[1] === scales.shape[1];

/** A scale that was rounded down would leave the ends of its range without codes. */
function roundedUp<T extends number>(exact: f32): T {
  const nearest = exact as T;
  return nearest < exact ? bitcast<T>((bitcast<u16>(nearest) + 1) as u16) : nearest;
}

/** A warp takes a group. Its range is widened to hold 0, so that the zero point is a code. */
export function makeQuantizeInt4<T extends number>(name: string, warps = 8) {
  return kernel(
    {
      name,
      block: warps * WARP,
      grid: (_weights, _codes, scales) => ceilDiv(scales.shape[0] * scales.shape[1], warps),
      expects: (weights, codes, scales, zeros, groupBytes) =>
        describeSameGroups(codes, scales, zeros) && weights.shape[0] === codes.shape[0] && groupBytes > 0 &&
        codes.shape[1] === ceilDiv(weights.shape[1], 2),
    },
    (weights: const_view<T, 2>, codes: view<u8, 2>, scales: view<T, 2>, zeros: view<u8, 2>, groupBytes: u32) => {
      const number = blockIdxX() * warps + warpId();
      if (scales.shape[1] === 0) return;
      const [row, group] = [Math.floor(number / scales.shape[1]), number % scales.shape[1]];
      if (row >= weights.shape[0]) return;
      function forEachPair(visit: (byte: number, pair: f32[]) => void): void {
        for (let at = laneId(); at < groupBytes; at += WARP) {
          const byte = group * groupBytes + at;
          if (byte >= codes.shape[1]) break;
          const columns = [2 * byte, 2 * byte + 1];
          visit(byte, columns.map((column) => (column < weights.shape[1] ? (weights.get(row, column) as f32) : 0)));
        }
      }

      let [below, above] = [0 as f32, 0 as f32];
      forEachPair((_, [one, other]) => {
        [below, above] = [Math.max(below, -one, -other), Math.max(above, one, other)];
      });
      [below, above] = [warpReduce(below, greater), warpReduce(above, greater)];
      const scale = roundedUp<T>(below / GREATEST_CODE + above / GREATEST_CODE);
      const stepsTo = (value: f32): f32 => (scale > 0 ? Math.round(value / scale) : 0);
      const zero = Math.min(stepsTo(below), GREATEST_CODE) as u8;
      if (laneId() === 0) {
        scales.set(row, group, scale);
        zeros.set(row, group, zero);
      }
      forEachPair((byte, pair) => {
        const [low, high] = pair.map((value) => clamp(stepsTo(value) + zero, 0, GREATEST_CODE) as u32);
        codes.set(row, byte, low | (high << 4));
      });
    },
  );
}

/** A thread takes a few runs of eight weights. The rows of `codes` and `out` are aligned. */
export function makeDequantizeInt4<T extends number>(name: string, threads = 128, runs = 4) {
  const width = 8 * threads * runs;
  return kernel(
    {
      name,
      block: threads,
      grid: (_codes, _scales, _zeros, out) => out.shape[0] * ceilDiv(out.shape[1], width),
      expects: (codes, scales, zeros, out, shift) =>
        describeSameGroups(codes, scales, zeros) && out.shape[0] === codes.shape[0] && shift < 32 &&
        codes.shape[1] === ceilDiv(out.shape[1], 2) && scales.shape[1] > 0 && out.shape[1] > 0,
    },
    (codes: const_view<u8, 2>, scales: const_view<T, 2>, zeros: const_view<u8, 2>, out: view<T, 2>, shift: u32) => {
      const [columns, across] = [out.shape[1], ceilDiv(out.shape[1], width)];
      const [row, left] = [Math.floor(blockIdxX() / across), (blockIdxX() % across) * width];
      if (row >= out.shape[0]) return;
      const [from, to] = [codes.withAlignedRows(4).row(row), out.withAlignedRows(8).row(row)];
      function weightsFrom(word: u32, column: number): f32[] {
        const group = Math.min((column as u32) >> shift, scales.shape[1] - 1);
        const [scale, zero] = [scales.get(row, group), zeros.get(row, group) & 15];
        return unroll(8).map((i) => (((word >> (4 * i)) & 15) - zero) * scale);
      }
      const wordAt = (run: number): u32 => reinterpret<u32>(from.addr(4 * run, 4))[0];
      const runAt = (index: number) => left / 8 + index * threads + threadIdxX();

      if (left + width <= columns) {
        // All loads start before the first store.
        const all = unroll(runs).map((index) => weightsFrom(wordAt(runAt(index)), 8 * runAt(index)));
        return all.forEach((weights, index) => to.storeVec(8 * runAt(index), weights));
      }
      for (let index = 0; index < runs; index++) {
        const run = runAt(index);
        if (8 * run + 8 <= columns) to.storeVec(8 * run, weightsFrom(wordAt(run), 8 * run));
        else if (8 * run < columns) {
          const bytes = unroll(4).map((i) => from.get(Math.min(4 * run + i, from.shape[0] - 1)));
          weightsFrom(bitcast<u32>(bytes), 8 * run).forEach((weight, i) => {
            if (8 * run + i < columns) to.set(8 * run + i, weight);
          });
        }
      }
    },
  );
}
