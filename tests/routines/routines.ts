// The routines that every host's tests call.

import type { const_view, f32, i32, view } from "@tsuba/gpu/types.js";
import {
  blockIdxX, canJoinAxes, joinAxes, kernel, overloads, routine, scratch, splitAxis, swapAxes, threadIdxX, unroll,
} from "@tsuba/gpu/lang.js";

function makeTotal<T extends number>(name: string) {
  const rowSums = kernel(
    {
      name: `${name}_rows`,
      block: 32,
      early: true,
      grid: (x) => ceilDiv(x.shape[0], 32),
      expects: (x, out) => x.shape[0] === out.shape[0],
    },
    (x: const_view<T, 2>, out: view<T, 1>) => {
      const row = blockIdxX() * 32 + threadIdxX();
      if (row >= x.shape[0]) return;
      let total = 0 as T;
      for (let column = 0; column < x.shape[1]; column++) total = (total + x.get(row, column)) as T;
      out.set(row, total);
    },
  );
  /** Long vectors take two launches. */
  return routine({ name, results: () => ({ out: [1] }) }, (x: const_view<T, 1>, out: view<T, 1>) => {
    const parts = x.shape[0] % 8 === 0 && x.shape[0] > 64 ? 8 : 1;
    if (parts === 1) return rowSums.launch({}, splitAxis(x, 0, 1), out);
    const sums = scratch<T, 2>([1, parts]);
    rowSums.launch({}, splitAxis(x, 0, parts), sums.row(0));
    rowSums.launch({}, sums, out);
  });
}

const sums = { f32: makeTotal<f32>("total_f32"), i32: makeTotal<i32>("total_i32") };

const scaleRows = kernel(
  { name: "scale_rows", block: 32, expects: (x, out) => x.shape[0] === out.shape[0] && x.shape[1] === out.shape[1] },
  (x: const_view<f32, 2>, out: view<f32, 2>, by: f32) => {
    for (let column = threadIdxX(); column < x.shape[1]; column += 32)
      out.set(blockIdxX(), column, x.get(blockIdxX(), column) * by);
  },
);

/** Up to three dimensions, with the result between the inputs. */
export const scale = routine(
  { name: "scale", padded: ["x", "out"], results: (x) => ({ out: x.shape }), expects: (x) => x.shape[0] <= 3 },
  (x: const_view<f32, 3>, out: view<f32, 3>, by: f32) => {
    if (canJoinAxes(x, 0, 1) && canJoinAxes(out, 0, 1))
      return scaleRows.launch({ grid: x.shape[0] * x.shape[1] }, joinAxes(x, 0, 1), joinAxes(out, 0, 1), by);
    for (const batch of unroll(3))
      if (batch < x.shape[0]) scaleRows.launch({ grid: x.shape[1] }, x.row(batch), out.row(batch), by);
  },
);

/** Launches other routines, and has two results. */
export const turnAndTotal = routine(
  { name: "turn_and_total", results: (x) => ({ turned: [x.shape[1], x.shape[0]], total: [1] }) },
  (x: const_view<f32, 2>, turned: view<f32, 2>, total: view<f32, 1>) => {
    scale.launch({}, swapAxes(x, 0, 1), turned, 1);
    sums.f32.launch({}, joinAxes(turned, 0, 1), total);
  },
);

export const total = overloads([sums.f32, sums.i32, turnAndTotal], sums);

/** Hands on views that start inside their arrays. */
export const scaleCorner = routine({ name: "scale_corner" }, (x: const_view<f32, 2>, out: view<f32, 2>) => {
  const [from, to] = [x.slice(1).slice(1, x.shape[1], 1), out.slice(0, x.shape[0] - 1).slice(1, x.shape[1], 1)];
  scaleRows.launch({ grid: from.shape[0] }, from, to, 2);
});
