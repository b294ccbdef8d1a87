// The kernels that read one token. Each product also does the small work before and after it, so a layer takes only five.

import type { bf16, const_view, f32, i32, view } from "@tsuba/gpu/types.js";
import { blockIdxX, kernel, rsqrt, shflXor, syncthreads, threadIdxX } from "@tsuba/gpu/lang.js";
import { prefetch } from "@tsuba/gpu/tensorcore.js";
import { blockReduce, plus } from "@tsuba/kernels/index.js";
import { attended, makeAttend } from "./attention.js";
import { blocksFor, dot, type Matrix, RUN, runOf, specOf, takeRows, type Tile, type Vector } from "./rows.js";

const TILE: Tile = { threads: 256, rows: 16, depth: 1 };
const WIDE_TILE: Tile = { threads: 256, rows: 8, depth: 2 };

type Table = const_view<f32, 2>;

/** The weights of an RMSNorm, and of the product that follows it. */
interface Normed {
  scales: const_view<bf16, 1>;
  epsilon: f32;
  weights: Matrix;
}

/** The norm divides all of `x` by one number, so that can wait until the product is done. */
function takeNormedRows({ scales, epsilon, weights }: Normed, tile: Tile) {
  if (blockIdxX() === 0 && threadIdxX() === 0) prefetch(scales);
  const share = takeRows(weights, tile);
  function times(x: Vector): f32 {
    let squares: f32 = 0;
    const sum = share.times((column) => {
      const [values, factors] = [runOf(x, column), scales.loadVec(column, RUN)];
      squares = dot(values, values, squares);
      return values.map((value, i) => value * factors[i]);
    });
    return sum * rsqrt(blockReduce(squares, plus, tile.threads) / x.shape[0] + epsilon);
  }
  return { ...share, times };
}

/**
 * Starts a step: the sequence grows by the token, and `x` becomes its embedding. `turns` gets the rotation for its
 * position: for each number of a head, the factors of that number and of its partner.
 */
export const embed = kernel(
  { name: "embed", block: 256, early: true, grid: () => 1 },
  (table: const_view<bf16, 2>, cos: Table, sin: Table, token: const_view<i32, 1>, length: view<i32, 1>, x: view<f32, 1>, turns: view<f32, 2>) => {
    const [thread, position] = [threadIdxX(), length.get(0)];
    const row = table.row(Math.max(token.get(0), 0));
    for (let column = thread * RUN; column + RUN <= x.shape[0]; column += 256 * RUN) {
      row.loadVec(column, RUN).forEach((value, i) => x.set(column + i, value));
    }
    if (thread < turns.shape[0]) {
      const pair = Math.floor(thread / 2);
      turns.storeVec(thread, 0, [cos.get(position, pair), sin.get(position, pair) * (thread % 2 === 0 ? -1 : 1)]);
    }
    syncthreads();
    if (thread === 0) length.set(0, position + 1);
  },
);

/** Where the token's query, key and value go. The last two are caches of tokens by columns. */
interface Projections {
  queries: view<f32, 1>;
  keys: view<bf16, 2>;
  values: view<bf16, 2>;
}

/** The rows of the weights give the queries, the keys and the values. Each two neighbours of the first two are rotated. */
export const project = kernel(
  { ...specOf("project", "layer", TILE), grid: (_x, { weights }) => blocksFor(weights, TILE) },
  (x: Vector, layer: Normed, turns: Table, length: const_view<i32, 1>, to: Projections) => {
    const { row, lanes, writes, times } = takeNormedRows(layer, TILE);
    const [turn, count] = [turns.loadVec(row % turns.shape[0], 0, 2), length.get(0)];
    const sum = times(x);
    const rotated = dot([sum, shflXor(sum, lanes)], turn);
    if (!writes || count < 1 || count > to.keys.shape[0]) return;
    const [firstKey, firstValue] = [to.queries.shape[0], to.queries.shape[0] + to.keys.shape[1]];
    if (row < firstKey) to.queries.set(row, rotated);
    else if (row < firstValue) to.keys.set(count - 1, row - firstKey, rotated);
    else to.values.set(count - 1, row - firstValue, sum);
  },
);

/** Adds a product to `x`. */
function addProduct(x: view<f32, 1>, weights: Matrix, tile: Tile, input: (column: number) => f32[]): void {
  const share = takeRows(weights, tile);
  const before = share.writes ? x.get(share.row) : 0;
  const sum = share.times(input);
  if (share.writes) x.set(share.row, before + sum);
}

function attentionFor(size: number) {
  const addAttended = kernel(
    { ...specOf(`add_attended_${size}`, "weights", TILE), grid: (_parts, weights) => blocksFor(weights, TILE) },
    (parts: const_view<f32, 3>, weights: Matrix, x: view<f32, 1>) => addProduct(x, weights, TILE, (column) => attended(parts, size, column)),
  );
  return { attend: makeAttend(size), addAttended };
}

/** By the size of a head. */
export const attention = { 64: attentionFor(64), 128: attentionFor(128) };

/** SwiGLU. The rows of the weights give a gate and the value that it lets through, in turns. */
export const expand = kernel(
  { ...specOf("expand", "layer", TILE), grid: (_x, { weights }) => blocksFor(weights, TILE) },
  (x: Vector, layer: Normed, hidden: view<f32, 1>) => {
    const share = takeNormedRows(layer, TILE);
    const gate = share.times(x);
    const value = shflXor(gate, share.lanes);
    if (share.writes && share.row % 2 === 0) hidden.set(Math.floor(share.row / 2), (value * gate) / (1 + Math.exp(-gate)));
  },
);

export const addHidden = kernel(
  { ...specOf("add_hidden", "weights", WIDE_TILE), grid: (_hidden, weights) => blocksFor(weights, WIDE_TILE) },
  (hidden: Vector, weights: Matrix, x: view<f32, 1>) => addProduct(x, weights, WIDE_TILE, (column) => runOf(hidden, column)),
);

export const unembed = kernel(
  { ...specOf("unembed", "layer", TILE), grid: (_x, { weights }) => blocksFor(weights, TILE) },
  (x: Vector, layer: Normed, logits: view<f32, 1>) => {
    const share = takeNormedRows(layer, TILE);
    const logit = share.times(x);
    if (share.writes) logits.set(share.row, logit);
  },
);
