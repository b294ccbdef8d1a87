// The products that are written with tiles, for every target. Each takes batches, and trusts its routine's shapes.

import { targetHas, unroll } from "@tsuba/gpu/lang.js";
import { prefetch } from "@tsuba/gpu/tensorcore.js";
import type { const_view, f32, u32, view } from "@tsuba/gpu/types.js";
import {
  corner,
  inThreads,
  load,
  productDepth,
  store,
  stream,
  type Tile,
  tileKernel,
  tileOf,
  zeros,
} from "@tsuba/tiles/index.js";
import { withAnythingPastEdge } from "@tsuba/tiles/region.js";
import type { Form, Turns } from "./forms.js";

export type Activation = (sum: f32) => f32;

type Operand<T> = const_view<T, 3>;

const specOf = (name: string, { rows, columns, kind }: Form) => ({
  name,
  tile: [rows, columns],
  // A cluster would need an even number of tiles, and these tiles gain nothing by one.
  cluster: 1,
  aligned: kind !== "loose",
});

/** The block's tile of one part of the sums, where the inner dimension is split in `parts`. */
function multiply<T>(form: Form, turns: Turns, a: Operand<T>, b: Operand<T>, part: number, parts: number): Tile {
  const { rows, columns, depth = productDepth<T>() } = form;
  const [batch, [top, left]] = [corner()[0], corner().slice(-2)];
  const steps = ceilDiv(a.shape[turns.a ? 1 : 2], depth);
  const share = ceilDiv(steps, parts);
  const first = Math.min(part * share, steps);

  /** An operand with one matrix serves every batch. */
  function slice(operand: Operand<T>, hasDepthInRows: boolean, start: number, size: number, step: number) {
    const [own, along] = [Math.min(batch, operand.shape[0] - 1), (first + step) * depth];
    return hasDepthInRows
      ? withAnythingPastEdge(tileOf(operand, [own, start, along], [size, depth]), 0)
      : withAnythingPastEdge(tileOf(operand, [own, along, start], [depth, size]), 1);
  }

  const sums = zeros([rows, columns]);
  stream(Math.min(share, steps - first), (step) => [
    slice(a, !turns.a, top, rows, step),
    slice(b, turns.b, left, columns, step),
  ]).forEach(([x, y]) => sums.addDot(turns.a ? x.transposed() : x, turns.b ? y.transposed() : y));
  return sums;
}

/** Brings a tile's part of the bias to the cache, so that the end of the tile does not wait for memory. */
function askForBias<T>(bias: const_view<T, 1>, left: number, columns: number): void {
  if (!targetHas(80)) return;
  inThreads(({ thread }) => {
    if (thread < columns && left + thread < bias.shape[0]) prefetch(bias.addr(left + thread));
  });
}

/** A bias with no elements is none. It may be shorter than a result whose rows are padded. */
function finish<T extends number>(sums: Tile, bias: const_view<T, 1>, activation: Activation, left: number): void {
  sums.inThreads(({ values, forEach }) => {
    if (bias.shape[0] === 0) return;
    const at = (column: u32) => Math.min(left + column, bias.shape[0] - 1);
    forEach((index, _row, column) => (values[index] += bias.withUnitStride().get(at(column))));
  });
  sums.update(activation);
}

const haveMatrices = <T>(a: Operand<T>, b: Operand<T>): boolean => a.shape[0] > 0 && b.shape[0] > 0;

/** `c = activation(a * b + bias)`. */
export function makeWholeProduct<T extends number>(name: string, form: Form, turns: Turns, activation: Activation) {
  return tileKernel(
    { ...specOf(name, form), over: (_a, _b, _bias, c) => c.shape, expects: haveMatrices },
    (a: Operand<T>, b: Operand<T>, bias: const_view<T, 1>, c: view<T, 3>) => {
      const left = corner()[2];
      askForBias<T>(bias, left, form.columns);
      const sums = multiply<T>(form, turns, a, b, 0, 1);
      finish<T>(sums, bias, activation, left);
      store(c, sums);
    },
  );
}

/** `parts` is `[batch, parts, rows, columns]`, and gets the sums over each part of the inner dimension. */
export function makeSplitProduct<T extends number>(name: string, form: Form, turns: Turns) {
  return tileKernel(
    { ...specOf(name, form), over: (_a, _b, parts) => parts.shape, expects: haveMatrices },
    (a: Operand<T>, b: Operand<T>, parts: view<f32, 4>) =>
      store(parts, multiply<T>(form, turns, a, b, corner()[1], parts.shape[1])),
  );
}

/** So many parts are loaded before the first is added. */
const PARTS_AT_ONCE = 8;

/** Adds the parts in their order, so that every run rounds alike. */
export function makeJoin<T extends number>(name: string, activation: Activation) {
  return tileKernel(
    {
      name,
      tile: [4, 128],
      early: true,
      threads: 128,
      over: (_parts, _bias, c) => c.shape,
      expects: (parts, _bias, c) => parts.shape[0] === c.shape[0] && parts.shape[1] > 0,
    },
    (parts: const_view<f32, 4>, bias: const_view<T, 1>, c: view<T, 3>) => {
      const [[batch, top, left], count, sums] = [corner(), parts.shape[1], zeros([4, 128])];
      for (let first = 0; first < count; first += PARTS_AT_ONCE) {
        const some = unroll(PARTS_AT_ONCE).map((i) =>
          load(tileOf(parts, [batch, Math.min(first + i, count - 1), top, left])),
        );
        some.forEach((part, i) => sums.set(sums.zip(part, (sum, value) => (first + i < count ? sum + value : sum))));
      }
      finish<T>(sums, bias, activation, left);
      store(c, sums);
    },
  );
}
