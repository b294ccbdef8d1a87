// The kernels for products of 8-bit floats, which have a scale for each row or for each block.

import { unroll } from "@tsuba/gpu/lang.js";
import type { f8e4m3 } from "@tsuba/gpu/tensorcore.js";
import type { const_view, f32, view } from "@tsuba/gpu/types.js";
import { columnOf, corner, load, store, stream, type Tile, tileKernel, tileOf, zeros } from "@tsuba/tiles/index.js";
import { withAnythingPastEdge } from "@tsuba/tiles/region.js";

/** The side of a block that has one scale. It is also how many terms the tensor cores add before f32 takes over. */
export const BLOCK = 128;

export interface ScaledForm {
  readonly rows: number;
  /** A multiple of half a block. */
  readonly columns: number;
  readonly cluster?: number;
}

type Bytes = const_view<f8e4m3, 2>;

/** The warpgroups fall out of step by themselves, and turns would only make each wait longer. */
const specOf = (name: string, { rows, columns, cluster = 1 }: ScaledForm) =>
  ({ name, tile: [rows, columns], cluster, turns: false }) as const;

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
      sums.set(sums.mul(load(scales.withUnitStride())).mul(ofRows));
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
      const within = (from: const_view<f32, 2>, row: number, step: number) =>
        from.withUnitStride().row(Math.min(row, from.shape[0] - 1)).get(Math.min(step, from.shape[1] - 1));
      const ofRowsAt = (step: number) => column.map((_, row) => within(xScales, top + row, step));
      const ofBlocksAt = (step: number) =>
        unroll(0, form.columns, form.columns % BLOCK === 0 ? BLOCK : BLOCK / 2).map((right) =>
          column.map(() => within(scales, Math.floor((left + right) / BLOCK), step)));

      // Each step loads the next one's scales, so that no product waits for them.
      const [ofRows, ofBlocks] = [ofRowsAt(0), ofBlocksAt(0)];
      stepsOf(form, x, weights).forEach(([a, b], step) => {
        const both = ofBlocks.map((ofBlock) => ofRows.mul(ofBlock));
        ofRows.set(ofRowsAt(step + 1));
        ofBlocksAt(step + 1).forEach((next, i) => ofBlocks[i].set(next));
        sums.addDot(a, b.transposed(), { scales: both });
      });
      finish<T>(sums, bias, out);
    },
  );
}
