// The kernels for products of 8-bit floats, which have a scale for each row or for each block.

import { laneId, shfl, unroll } from "@tsuba/gpu/lang.js";
import type { f8e4m3 } from "@tsuba/gpu/tensorcore.js";
import type { const_view, f32, view } from "@tsuba/gpu/types.js";
import {
  columnOf, corner, fetch, load, store, stream, type Tile, tileKernel, tileOf, zeros,
} from "@tsuba/tiles/index.js";
import { withAnythingPastEdge } from "@tsuba/tiles/region.js";

/** The side of a block that has one scale. It is also how many terms the tensor cores add before f32 takes over. */
export const BLOCK = 128;

export interface ScaledForm {
  readonly rows: number;
  /** A multiple of half a block. */
  readonly columns: number;
}

type Bytes = const_view<f8e4m3, 2>;

/** The warpgroups fall out of step by themselves, and turns would only make each wait longer. */
const specOf = (name: string, { rows, columns }: ScaledForm) =>
  ({ name, tile: [rows, columns], cluster: 1, turns: false }) as const;

function stepsOf({ rows, columns }: ScaledForm, x: Bytes, weights: Bytes) {
  const [top, left] = corner();
  return stream(ceilDiv(x.shape[1], BLOCK), (step) => [
    withAnythingPastEdge(tileOf(x, [top, step * BLOCK], [rows, BLOCK]), 0),
    withAnythingPastEdge(tileOf(weights, [left, step * BLOCK], [columns, BLOCK]), 0),
  ]);
}

/** A bias with no elements is none. */
function finish<T extends number>(sums: Tile, bias: const_view<T, 1>, out: view<T, 2>): void {
  if (bias.shape[0] > 0) sums.set(sums.add(load(bias.withUnitStride())));
  store(out, sums);
}

export function makeRowScaled<T extends number>(name: string, form: ScaledForm) {
  return tileKernel(
    { ...specOf(name, form), over: (_x, _xScales, _weights, _scales, _bias, out) => out.shape },
    (
      x: Bytes,
      xScales: const_view<f32, 1>,
      weights: Bytes,
      scales: const_view<f32, 1>,
      bias: const_view<T, 1>,
      out: view<T, 2>,
    ) => {
      const [sums, ofRows] = [zeros(out), load(columnOf(xScales))];
      stepsOf(form, x, weights).forEach(([a, b]) => sums.addDot(a, b.transposed(), { promote: true }));
      sums.set(sums.mul(fetch(scales).load()).mul(ofRows));
      finish<T>(sums, bias, out);
    },
  );
}

export function makeBlockScaled<T extends number>(name: string, form: ScaledForm) {
  return tileKernel(
    {
      ...specOf(name, form),
      over: (_x, _xScales, _weights, _scales, _bias, out) => out.shape,
      expects: (_x, xScales, _weights, scales) => [...xScales.shape, ...scales.shape].every((size) => size > 0),
    },
    (
      x: Bytes,
      xScales: const_view<f32, 2>,
      weights: Bytes,
      scales: const_view<f32, 2>,
      bias: const_view<T, 1>,
      out: view<T, 2>,
    ) => {
      const [[top, left], sums, column] = [corner(), zeros(out), zeros([form.rows, 1])];
      // The four lanes that share a row load a step's scales each, four steps ahead, so that no product waits for them.
      function within(from: const_view<f32, 2>, row: number, step: number): f32 {
        const line = from.withUnitStride().row(Math.min(row, from.shape[0] - 1));
        return line.get(Math.min(step + (laneId() & 3), from.shape[1] - 1));
      }
      const parts = unroll(0, form.columns, form.columns % BLOCK === 0 ? BLOCK : BLOCK / 2);
      const loadFrom = (step: number) => [
        column.map((_, row) => within(xScales, top + row, step)),
        ...parts.map((right) => column.map(() => within(scales, Math.floor((left + right) / BLOCK), step))),
      ];

      const [loaded, both] = [loadFrom(0), parts.map(() => zeros([form.rows, 1]))];
      stepsOf(form, x, weights).forEach(([a, b], step) => {
        if (step % 4 === 0) {
          both.forEach((tile, part) => tile.set(loaded[0].mul(loaded[part + 1])));
          loadFrom(step + 4).forEach((tile, i) => loaded[i].set(tile));
        }
        const own = both.map((tile) => tile.map((scale) => shfl(scale, step % 4, { width: 4 })));
        sums.addDot(a, b.transposed(), { scales: own });
      });
      finish<T>(sums, bias, out);
    },
  );
}
