// A run is a stretch of neighbouring elements, such as a row. Threads move it through registers a tile at a time.
//
// Memory is fastest when each thread asks for 16 bytes, neighbouring threads ask for neighbouring bytes, and several
// requests are in flight at once. A vector that is unaligned, or crosses the run's end, is moved element by element.

import {
  bitcast, blockIdxX, gridDimX, loadVec, reinterpret, sizeOf, staticAssert, syncthreads, threadIdxX, unroll,
} from "@tsuba/gpu/lang.js";
import type { bool, const_view, i64, u32, view } from "@tsuba/gpu/types.js";
import { isPortable } from "./collectives.js";

/** How many elements the widest access takes. */
export const vectorWidth = <T>() => 16 / sizeOf<T>();

/** What a factory takes to size its tiles. */
export interface TileOptions {
  /** The threads of a block. */
  readonly threads?: number;
  /** The elements that each thread holds. */
  readonly items?: number;
  /** How many blocks should fit on a multiprocessor, as in a kernel's spec. */
  readonly minBlocks?: number | undefined;
}

/** Thread `t` holds vectors `t`, `t + threads`, `t + 2 * threads` and so on, of `width` elements each. */
export interface Tiling {
  readonly threads: number;
  readonly items: number;
  /** The elements in a vector. It is a function because factories also run on the host, which has no `sizeOf`. */
  readonly width: () => number;
  /** The elements in a tile. */
  readonly size: number;
}

export function tilingOf<T>(threads: number, items: number): Tiling {
  function width() {
    const elements = Math.min(vectorWidth<T>(), Math.max(items, 4));
    staticAssert(items % elements === 0, "a thread holds whole vectors");
    return elements;
  }
  return { threads, items, width, size: threads * items };
}

/** Where in its tile one of this thread's items lies. */
export function placeOf(tiling: Tiling, item: number): u32 {
  const [threads, width] = [tiling.threads, tiling.width()];
  return (threadIdxX() % threads) * width + (Math.floor(item / width) * threads * width + (item % width));
}

export interface Run<Vector extends const_view<unknown, 1>> {
  readonly elements: Vector;
  readonly data: Vector["data"];
  readonly length: u32;
  /** Its distance in elements from the start of its array, which the launch checks to be aligned. */
  readonly offset: i64;
}

export function runOf<Vector extends const_view<unknown, 1>>(vector: Vector): Run<Vector> {
  const elements = vector.withUnitStride() as Vector;
  return { elements, data: elements.data, length: elements.shape[0], offset: 0 };
}

export function rowOf<Matrix extends const_view<unknown, 2>>(matrix: Matrix, row: u32): Run<ReturnType<Matrix["row"]>> {
  const elements = matrix.withUnitStride().row(row) as ReturnType<Matrix["row"]>;
  return { ...runOf(elements), offset: row * matrix.strides[0] };
}

/** How many elements a run has from the start of a tile on. */
export function leftIn(tiling: Tiling, run: Run<const_view<unknown, 1>>, tile: u32): u32 {
  return run.elements.slice(tile * tiling.size).shape[0];
}

/** This thread's items of a tile. Those past the run's end are `padding`. */
export function loadTile<T extends number>(
  tiling: Tiling,
  run: Run<const_view<T, 1>>,
  tile: u32,
  padding: number,
): T[] {
  const from = run.elements.slice(tile * tiling.size);
  const [left, width] = [from.shape[0], Math.min(tiling.width(), vectorWidth<T>())];
  const isAligned = run.offset % width === 0;
  const places = unroll(0, tiling.items, width).map((item) => placeOf(tiling, item));
  const isWhole = (at: u32) => isAligned && at + width <= left;
  const orPadding = (at: u32) => (at < left ? from.get(at) : (padding as T));
  if (sizeOf<T>() !== 2) {
    return places.flatMap((at) =>
      isWhole(at) ? from.loadVec(at, width) : unroll(width).map((i) => orPadding(at + i)),
    );
  }
  // Halves stay in pairs until all loads have started, because splitting a pair waits for its load.
  const pairs = places.flatMap((at) =>
    isWhole(at)
      ? loadVec(reinterpret<u32>(from.addr(at, width)), 0, width / 2)
      : unroll(0, width, 2).map((i) => bitcast<u32>([orPadding(at + i), orPadding(at + i + 1)])),
  );
  return pairs.flatMap((pair) => bitcast<[T, T]>(pair));
}

/** Converts this thread's items, and stores those that lie in the run. */
export function storeTile<T extends number>(tiling: Tiling, run: Run<view<T, 1>>, tile: u32, items: number[]): void {
  const to = run.elements.slice(tile * tiling.size);
  const [left, width] = [to.shape[0], Math.min(tiling.width(), vectorWidth<T>())];
  const isAligned = run.offset % width === 0;
  for (const item of unroll(0, tiling.items, width)) {
    const [at, values] = [placeOf(tiling, item), items.slice(item, item + width)];
    if (isAligned && at + width <= left) to.storeVec(at, values);
    else for (const i of unroll(width)) if (at + i < left) to.set(at + i, values[i]);
  }
}

/** Shares a vector among the grid's threads. Each element reaches `visit` once, in a batch and in any order. */
export function forEachInGrid<T extends number>(
  tiling: Tiling,
  x: const_view<T, 1>,
  visit: (values: T[]) => void,
): void {
  const { elements, length } = runOf(x);
  const [whole, width] = [Math.floor(length / tiling.size), tiling.width()];
  // The ragged end goes first, so that a sum adds its single elements while it is still small.
  if (blockIdxX() === gridDimX() - 1) {
    const rest = elements.slice(whole * tiling.size);
    for (let i = threadIdxX(); i < rest.shape[0]; i += tiling.threads) visit([rest.get(i)]);
  }
  for (let tile = blockIdxX(); tile < whole; tile += gridDimX()) {
    const from = elements.slice(tile * tiling.size);
    visit(unroll(0, tiling.items, width).flatMap((item) => from.loadVec(placeOf(tiling, item), width)));
  }
}

/** A grid with one block for each piece of work, or the largest grid that the device allows. */
export const blocksFor = (pieces: u32) => Math.min(pieces, isPortable() ? 65535 : 2 ** 31 - 1);

/** Calls `work` for each of this block's pieces. With a grid of `blocksFor(pieces)`, it nearly always has just one. */
export function forEachPiece(pieces: u32, work: (piece: u32) => void): void {
  for (let piece = blockIdxX(); piece < pieces; piece += gridDimX()) {
    work(piece);
    if (pieces - piece <= gridDimX()) break;
    syncthreads();
  }
}

// Conditions for `expects`.

type Tensor = const_view<unknown, number>;

/** Whether the elements along the last dimension are neighbours in memory. */
export function hasRuns({ shape, strides }: Tensor): bool {
  return strides[shape.length - 1] === 1 || shape[shape.length - 1] === 1 || shape.some((size) => size === 0);
}

export const sameShape = (a: Tensor, b: Tensor): bool => a.shape.every((size, axis) => size === b.shape[axis]);

/** Whether each key head serves the same number of query heads. The heads are the second dimension of both. */
export function hasWholeGroups(q: Tensor, k: const_view<unknown, 4>): bool {
  return k.shape[1] === 0 ? q.shape[1] === 0 : q.shape[1] % k.shape[1] === 0;
}
