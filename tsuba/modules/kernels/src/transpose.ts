import {
  canJoinAxes, isAligned, joinAxes, kernel, overloads, routine, sharedArray, staticAssert, swapAxes, syncthreads,
  threadIdxX, unroll,
} from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, i32, u32, view } from "@tsuba/gpu/types.js";
import { isPortable } from "./collectives.js";
import type { Rank } from "./copy.js";
import { gridOfRows, withRowOfGrid } from "./rows/grid.js";
import { blocksFor, forEachPiece, vectorWidth } from "./runs.js";
import { hasShape, isEmpty, move } from "./staging.js";

const usualSide = () => (isPortable() ? 32 : 64);

/** A square tile goes through shared memory, so that both the reads and the writes of global memory run along rows. */
function squareTiles<T extends number>(side: number, threads: number) {
  // One element of padding puts the elements of a column in different banks.
  const pitch = side + 1;
  const tilesOf = ([rows, columns]: readonly u32[]): u32 => ceilDiv(rows, side) * ceilDiv(columns, side);

  /** Whether a whole tile starts at the view's corner, and can be moved in vectors. */
  const hasVectors = (part: const_view<T, 2>): boolean =>
    part.shape[0] >= side && part.shape[1] >= side &&
    part.strides[1] === 1 && part.strides[0] % vectorWidth<T>() === 0 && isAligned(part, 16);

  /** Calls `move` for each vector that this thread moves in a whole tile. */
  function forEachVector(move: (row: u32, column: u32) => void): void {
    const width = vectorWidth<T>();
    staticAssert(side % width === 0, "a tile's side is whole vectors");
    for (const first of unroll(0, side * side, threads * width)) {
      const at = first + threadIdxX() * width;
      if (first + threads * width <= side * side || at < side * side) move(Math.floor(at / side), at % side);
    }
  }

  /** Calls `move` for each element that this thread moves in the tile at the view's corner. */
  function forEachElement({ shape }: const_view<T, 2>, move: (row: u32, column: u32) => void): void {
    for (let at = threadIdxX(); at < Math.min(shape[0], side) * side; at += threads) {
      if (at % side < shape[1]) move(Math.floor(at / side), at % side);
    }
  }

  function moveTile(x: const_view<T, 2>, out: view<T, 2>, piece: u32): void {
    const [tile, width, down] = [sharedArray<T>(side * pitch), vectorWidth<T>(), ceilDiv(x.shape[0], side)];
    const [top, left] = [(piece % down) * side, Math.floor(piece / down) * side];
    const [from, to] = [x.slice(top).slice(left, undefined, 1), out.slice(left).slice(top, undefined, 1)];

    if (hasVectors(from)) {
      forEachVector((i, j) => from.loadVec(i, j, width).forEach((value, k) => (tile[i * pitch + j + k] = value)));
    } else {
      forEachElement(from, (i, j) => (tile[i * pitch + j] = from.get(i, j)));
    }
    syncthreads();
    if (hasVectors(to)) {
      forEachVector((j, i) => to.storeVec(j, i, unroll(width).map((k) => tile[(i + k) * pitch + j])));
    } else {
      forEachElement(to, (j, i) => to.set(j, i, tile[i * pitch + j]));
    }
  }

  return { tilesOf, moveTile };
}

/** `out[j][i] = x[i][j]`, with any strides. */
export function makeTranspose<T extends number>(
  name: string,
  { side = usualSide(), threads = 256, minBlocks = 4 } = {},
) {
  const { tilesOf, moveTile } = squareTiles<T>(side, threads);
  return kernel(
    {
      name,
      block: threads,
      minBlocks,
      grid: (x) => blocksFor(tilesOf(x.shape)),
      expects: (x, out) => out.shape[0] === x.shape[1] && out.shape[1] === x.shape[0],
    },
    (x: const_view<T, 2>, out: view<T, 2>) => forEachPiece(tilesOf(x.shape), (piece) => moveTile(x, out, piece)),
  );
}

function makeBatchTranspose<T extends number>(name: string) {
  const { tilesOf, moveTile } = squareTiles<T>(usualSide(), 256);
  return kernel(
    {
      name,
      block: 256,
      minBlocks: 4,
      grid: (x) => gridOfRows(x.shape[0], blocksFor(tilesOf(x.shape.slice(1)))),
      expects: (x, out) => hasShape(out, turned(x)),
    },
    (x: const_view<T, 3>, out: view<T, 3>) =>
      withRowOfGrid(x, (at) =>
        forEachPiece(tilesOf(x.shape.slice(1)), (piece) => moveTile(x.row(at), out.row(at), piece)),
      ),
  );
}

/** The shape of `x` with its last two sizes exchanged. */
const turned = ({ shape }: const_view<unknown, any>): u32[] => [...shape.slice(0, -2), ...shape.slice(-2).reverse()];

function transposeOf<T extends number>(name: string) {
  const inTiles = makeBatchTranspose<T>(`${name}_tiles`);
  return routine(
    { name, padded: ["x", "out"], results: (x) => ({ out: turned(x) }), expects: (x, out) => hasShape(out, turned(x)) },
    (x: const_view<T, Rank>, out: view<T, Rank>) => {
      if (isEmpty(out)) return;
      if (!canJoinAxes(x, 0, -3) || !canJoinAxes(out, 0, -3)) return move(swapAxes(x, -2, -1), out);
      inTiles.launch({}, joinAxes(x, 0, -3), joinAxes(out, 0, -3));
    },
  );
}

export const transpose = overloads(
  [
    transposeOf<f32>("transposed_f32"),
    transposeOf<i32>("transposed_i32"),
    transposeOf<f16>("transposed_f16"),
    transposeOf<bf16>("transposed_bf16"),
  ],
  {
    f32: makeTranspose<f32>("transpose_f32"),
    i32: makeTranspose<i32>("transpose_i32"),
    f16: makeTranspose<f16>("transpose_f16"),
    bf16: makeTranspose<bf16>("transpose_bf16"),
  },
);
