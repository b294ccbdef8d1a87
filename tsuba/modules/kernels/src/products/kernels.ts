// The kernels among which the library's matrix products choose. Each takes batches, and trusts its routine's shapes.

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

export type Activation = (sum: f32) => f32;

export interface Form {
  /** The tile of the result. */
  readonly rows: number;
  readonly columns: number;
  /** How far one step goes along the inner dimension. */
  readonly depth?: number;
  /**
   * - `wide` needs all its arrays' rows contiguous and aligned.
   * - `thin` computes the result's transpose, since the tensor cores can take few columns but not few rows. Its result
   *   may have any strides.
   * - `vector` is [the kernel for a few rows](./vectors.ts).
   * - `loose` takes any strides, and is slow.
   */
  readonly kind: "wide" | "thin" | "vector" | "loose";
  /** Of a `vector` form's block. */
  readonly warps?: number;
  readonly cluster?: number;
  readonly stages?: number;
  readonly takesAnyResult?: boolean;
  readonly down?: number;
  readonly early?: boolean;
  readonly defers?: boolean;
  readonly relaxed?: boolean;
  readonly residents?: number;
}

/** A turned operand is passed as its transpose, so that its rows are contiguous. */
export interface Turns {
  readonly a: boolean;
  readonly b: boolean;
}

type Operand<T> = const_view<T, 3>;

const specOf = (name: string, { rows, columns, kind }: Form) => ({
  name,
  tile: kind === "thin" ? [columns, rows] : [rows, columns],
  // A cluster would need an even number of tiles, and these tiles gain nothing by one.
  cluster: 1,
  aligned: kind !== "loose",
});

/** A thin form's tiles cover the result's transpose. */
const coveredBy = ({ kind }: Form, shape: readonly number[]): number[] =>
  kind === "thin" ? [...shape.slice(0, -2), shape.at(-1)!, shape.at(-2)!] : [...shape];

/** The copy engine takes as long for a short row as for one of 64 halves, so a tile of `b` is copied in those. */
const copiedColumns = ({ columns }: Form, turns: Turns): number =>
  turns.b || columns < 64 ? columns : ceilDiv(columns, 64) * 64;

/** The block's tile of one part of the sums, where the inner dimension is split in `parts`. */
function multiply<T>(form: Form, turns: Turns, a: Operand<T>, b: Operand<T>, part: number, parts: number): Tile {
  const { rows, columns, depth = productDepth<T>() } = form;
  const [batch, [top, left]] = [corner()[0], coveredBy(form, corner().slice(-2))];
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

  const sums = zeros(coveredBy(form, [rows, columns]) as [number, number]);
  stream(Math.min(share, steps - first), (step) => [
    slice(a, !turns.a, top, rows, step),
    slice(b, turns.b, left, copiedColumns(form, turns), step),
  ]).forEach(([x, y]) => {
    if (form.kind === "thin") sums.addDot(turns.b ? y : y.transposed(), turns.a ? x : x.transposed());
    else sums.addDot(turns.a ? x.transposed() : x, turns.b ? y.transposed() : y.slice([0, 0], [depth, columns]));
  });
  return sums;
}

/** The threads store a thin form's few results themselves, each to its own place. */
function storeTurned<T>(to: view<T, 2>, sums: Tile): void {
  const [left, top] = corner().slice(-2);
  sums.inThreads(({ values, forEach }) =>
    forEach((index, column, row) => {
      if (top + row < to.shape[0] && left + column < to.shape[1]) to.set(top + row, left + column, values[index]);
    }),
  );
}

/** Brings a tile's part of the bias to the cache, so that the end of the tile does not wait for memory. */
function askForBias<T>(bias: const_view<T, 1>, left: number, columns: number): void {
  if (!targetHas(80)) return;
  inThreads(({ thread }) => {
    if (thread < columns && left + thread < bias.shape[0]) prefetch(bias.addr(left + thread));
  });
}

/** A bias with no elements is none. It may be shorter than a result whose rows are padded. */
function finish<T extends number>(
  sums: Tile,
  bias: const_view<T, 1>,
  activation: Activation,
  isTurned: boolean,
  start: number,
): void {
  sums.inThreads(({ values, forEach }) => {
    if (bias.shape[0] === 0) return;
    const at = (row: u32, column: u32) => Math.min(start + (isTurned ? row : column), bias.shape[0] - 1);
    forEach((index, row, column) => (values[index] += bias.withUnitStride().get(at(row, column))));
  });
  sums.update(activation);
}

const haveMatrices = <T>(a: Operand<T>, b: Operand<T>): boolean => a.shape[0] > 0 && b.shape[0] > 0;

/** `c = activation(a * b + bias)`. */
export function makeWholeProduct<T extends number>(name: string, form: Form, turns: Turns, activation: Activation) {
  return tileKernel(
    { ...specOf(name, form), over: (_a, _b, _bias, c) => coveredBy(form, c.shape), expects: haveMatrices },
    (a: Operand<T>, b: Operand<T>, bias: const_view<T, 1>, c: view<T, 3>) => {
      const isThin = form.kind === "thin";
      const left = corner()[isThin ? 1 : 2];
      askForBias<T>(bias, left, form.columns);
      const sums = multiply<T>(form, turns, a, b, 0, 1);
      finish<T>(sums, bias, activation, isThin, left);
      if (isThin) storeTurned<T>(c.row(corner()[0]), sums);
      else store(c, sums);
    },
  );
}

/** `parts` is `[batch, parts, rows, columns]`, and gets the sums over each part of the inner dimension. */
export function makeSplitProduct<T extends number>(name: string, form: Form, turns: Turns) {
  return tileKernel(
    { ...specOf(name, form), over: (_a, _b, parts) => coveredBy(form, parts.shape), expects: haveMatrices },
    (a: Operand<T>, b: Operand<T>, parts: view<f32, 4>) => {
      const [batch, part] = corner();
      const sums = multiply<T>(form, turns, a, b, part, parts.shape[1]);
      if (form.kind === "thin") storeTurned<f32>(parts.row(batch).row(part), sums);
      else store(parts, sums);
    },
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
      finish<T>(sums, bias, activation, false, left);
      store(c, sums);
    },
  );
}
