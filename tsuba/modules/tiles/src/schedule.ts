// The order in which blocks take the tiles of a result. A tile's number gives its corner.

import { clamp, typeName } from "@tsuba/gpu/lang.js";

/**
 * - `rows`: as the tiles lie.
 * - `bands`: so that the tiles in work at one time make a square, and share the most of a product's operands in L2.
 * - `triangle`: for work that grows with the row, as under a causal mask.
 * - `pairs`: for work that grows or shrinks with the row. A block takes the first and the last, or the next two inwards.
 */
export type Order = "rows" | "bands" | "triangle" | "pairs";

/** The rows of the result that one band of tiles covers. */
const BAND_ROWS = 2048;
/** About how many tiles of a triangle make a band. More even the work out better, but must share L2. */
const BAND_TILES = 512;

/** Tiles are counted down the columns of each band. Every other band runs backwards, from what is cached. */
function inBands(number: number, down: number, across: number, rows: number): [number, number] {
  const inBand = Math.ceil(BAND_ROWS / rows);
  const [band, place] = [Math.floor(number / (inBand * across)), number % (inBand * across)];
  const height = clamp(down - band * inBand, 1, inBand);
  const along = Math.floor(place / height);
  return [band * inBand + (place % height), band % 2 === 0 ? along : across - 1 - along];
}

/**
 * Gives a tile's row, and which of the `stacks` of tiles above each other has it. Stacks are grouped in bands, whose
 * tiles are sorted by their work. The last band starts with its heaviest, so that all blocks end at about the same
 * time. Bands alternate in direction, so that neighbouring tiles always have similar work.
 */
function inTriangle(number: number, down: number, stacks: number): [number, number] {
  const inBand = ceilDiv(BAND_TILES, down);
  const [band, place] = [Math.floor(number / (inBand * down)), number % (inBand * down)];
  const left = Math.max(stacks - band * inBand, 1);
  const width = Math.min(left, inBand);
  const level = Math.floor(place / width);
  return [ceilDiv(left, inBand) % 2 === 1 ? down - 1 - level : level, band * inBand + (place % width)];
}

/** The indices of the leading dimensions, from a number that counts through them all. */
function indicesOf(number: number, sizes: readonly number[]): number[] {
  if (sizes.length <= 1) return sizes.map(() => number);
  return [...indicesOf(Math.floor(number / sizes.at(-1)!), sizes.slice(0, -1)), number % sizes.at(-1)!];
}

/** The tiles of `rows` by `columns` that cover a shape. */
export function cover(shape: readonly number[], [rows, columns]: readonly number[], order: Order) {
  const leading = shape.slice(0, -2);
  const planes = leading.reduce((count, size) => count * size, 1);
  const [down, across] = [shape.length > 1 ? ceilDiv(shape.at(-2)!, rows) : 1, ceilDiv(shape.at(-1)!, columns)];

  // Only a constant has no type.
  const isOneColumn = typeName(shape.at(-1)) === "" && shape.at(-1) === 1;

  function placeOf(number: number): [plane: number, row: number, column: number] {
    if (order === "triangle") {
      const [row, stack] = inTriangle(number, down, planes * across);
      return [Math.floor(stack / across), row, stack % across];
    }
    if (order === "pairs") {
      const [stack, place] = [Math.floor(number / down), number % down];
      const inwards = Math.floor(place / 2);
      return [Math.floor(stack / across), place % 2 === 0 ? inwards : down - 1 - inwards, stack % across];
    }
    const [plane, own] =
      leading.length > 0 ? [Math.floor(number / (down * across)), number % (down * across)] : [0, number];
    if (order === "bands") return [plane, ...inBands(own, down, across, rows)];
    return [plane, Math.floor(own / across), own % across];
  }

  return {
    count: planes * down * across,
    cornerOf(number: number): number[] {
      if (shape.length === 1) return [number * columns];
      if (shape.length === 2 && order === "rows" && isOneColumn) return [number * rows, 0];
      const [plane, row, column] = placeOf(number);
      // The bounds hold anyway. Saying so proves a kernel's own reads at its corner.
      const bounded = (index: number, count: number) => Math.max(Math.min(index, count - 1), 0);
      const indices = indicesOf(plane, leading).map((index, axis) => bounded(index, leading[axis]));
      return [...indices, bounded(row, down) * rows, bounded(column, across) * columns];
    },
  };
}
