// Embeddings, and their backward pass.
//
// That pass sorts the tokens by their index, so that each row of the table has a run of them, and adds a run in order.
// So it needs no atomics. Chunks that lie wholly in one run are added first, side by side, so a long run is quick too.

import {
  blockIdxX, isAligned, kernel, overloads, routine, scratch, threadIdxX, threadIdxY, unroll,
} from "@tsuba/gpu/lang.js";
import type { bf16, const_view, f16, f32, i32, i64, u32, view } from "@tsuba/gpu/types.js";
import { corner, gather, store, tileKernel, zeros } from "@tsuba/tiles/index.js";
import { plus, WARP } from "../collectives.js";
import { RANK, withRank } from "../copy.js";
import { hasRuns, vectorWidth } from "../runs.js";
import { sortU32Pairs } from "../sort.js";
import { isEmpty, paddedWidth, staged, writeStaged } from "../staging.js";
import { pairwise, widenedFor } from "../summing.js";
import { countIs, indexAt, type Indices, indicesOf } from "./indices.js";

const THREADS = 256;
/** The tokens of a chunk, and the rows that a thread has on their way from memory. */
const [CHUNK, IN_FLIGHT] = [64, 4];
/** The warps of a block. Each has a strip of one row. */
const WARPS = 4;

type Numbers = const_view<u32, 1>;

const makeLookUp = <T extends number>(name: string) =>
  tileKernel(
    {
      name,
      tile: [8, 256],
      threads: 128,
      over: (_table, _indices, out) => out.shape,
      expects: (table, indices, out) =>
        table.shape[0] > 0 && table.shape[1] === out.shape[1] && countIs(indices, out.shape[0]),
    },
    (table: const_view<T, 2>, indices: Indices, out: view<T, 2>) => {
      const named = zeros([8, 1]).map((_, row) => indexAt(indices, [Math.min(corner()[0] + row, out.shape[0] - 1)]));
      const isRow = (index: i64) => index >= 0 && index < table.shape[0];
      const rows = gather(table, named.map((index) => (isRow(index) ? index : 0) as u32));
      store(out, rows.zip(named, (value, index) => (isRow(index) ? value : (NaN as T))));
    },
  );

/** Gives each token its key, and its own number to carry through the sort. An index of no row sorts last. */
const listTokens = kernel(
  {
    name: "embedding_list",
    block: THREADS,
    grid: (_indices, keys) => ceilDiv(keys.shape[0], THREADS),
    expects: (indices, keys, tokens) => countIs(indices, keys.shape[0]) && tokens.shape[0] === keys.shape[0],
  },
  (indices: Indices, keys: view<u32, 1>, tokens: view<u32, 1>, rows: u32) => {
    const token = blockIdxX() * THREADS + threadIdxX();
    if (token >= keys.shape[0]) return;
    const index = indexAt(indices, [token]);
    keys.set(token, index >= 0 && index < rows ? (index as u32) : rows);
    tokens.set(token, token);
  },
);

/** Row `r` has the sorted tokens from `starts[r]` up to `starts[r + 1]`. */
const findRuns = kernel(
  { name: "embedding_runs", block: THREADS, grid: (_keys, starts) => ceilDiv(starts.shape[0], THREADS) },
  (keys: Numbers, starts: view<u32, 1>) => {
    const row = blockIdxX() * THREADS + threadIdxX();
    if (row >= starts.shape[0]) return;
    let [low, high]: [u32, u32] = [0, keys.shape[0]];
    while (low < high) {
      const middle = low + ((high - low) >>> 1);
      if (keys.get(middle) < row) low = middle + 1;
      else high = middle;
    }
    starts.set(row, low);
  },
);

function addersOf<T extends number>(name: string) {
  const stripsOf = (columns: u32): u32 => ceilDiv(columns, WARP * vectorWidth<T>());
  const gridFor = ({ shape }: const_view<unknown, 2>): u32 => ceilDiv(shape[0] * stripsOf(shape[1]), WARPS);

  /** Calls `work` with this thread's row of `out` and the first of its columns, and stores the sums that it makes. */
  function sumsInto<Out>(out: view<Out, 2>, work: (row: u32, add: Adder) => void): void {
    const [width, strips] = [vectorWidth<T>(), Math.max(stripsOf(out.shape[1]), 1)];
    const strip = blockIdxX() * WARPS + threadIdxY();
    const [row, column] = [Math.floor(strip / strips), ((strip % strips) * WARP + threadIdxX()) * width];
    if (row >= out.shape[0] || column >= out.shape[1]) return;
    const sums = unroll(width).map(() => widenedFor<T>(0));
    work(row, (matrix, from, to, rowAt) => {
      for (let first = from; first < to; first += IN_FLIGHT) {
        const places = unroll(IN_FLIGHT).map((i) => rowAt(Math.min(first + i, to - 1)));
        const batch = places.map((place) => loadFloats(matrix.withUnitStride().row(place).slice(column), width));
        const termsOf = (j: number) => batch.map((values, i): f32 => (first + i < to ? values[j] : 0));
        sums.forEach((sum, j) => (sums[j] = sum + pairwise(termsOf(j), plus)));
      }
    });
    const [target, step] = [out.withUnitStride().row(row).slice(column), vectorWidth<Out>()];
    if (target.shape[0] >= width && isAligned(target, 16))
      for (const j of unroll(0, width, step)) target.storeVec(j, sums.slice(j, j + step));
    else for (const j of unroll(width)) if (j < target.shape[0]) target.set(j, sums[j]);
  }

  const chunks = kernel(
    { name: `${name}_chunks`, block: [WARP, WARPS], grid: (_dy, _keys, _tokens, parts) => gridFor(parts) },
    (dy: const_view<T, 2>, keys: Numbers, tokens: Numbers, parts: view<f32, 2>) =>
      sumsInto<f32>(parts, (chunk, add) => {
        const [from, to] = [chunk * CHUNK, (chunk + 1) * CHUNK];
        if (keys.get(from) === keys.get(to - 1)) add(dy, from, to, (at) => tokens.get(at));
      }),
  );
  const runs = kernel(
    { name: `${name}_runs`, block: [WARP, WARPS], grid: (_dy, _starts, _tokens, _parts, out) => gridFor(out) },
    (dy: const_view<T, 2>, starts: Numbers, tokens: Numbers, parts: const_view<f32, 2>, out: view<T, 2>) =>
      sumsInto<T>(out, (row, add) => {
        const [from, to] = [starts.get(row), starts.get(row + 1)];
        const [first, last] = [ceilDiv(from, CHUNK), Math.floor(to / CHUNK)];
        add(dy, from, first < last ? first * CHUNK : to, (at) => tokens.get(at));
        if (first >= last) return;
        add(parts, first, last, (chunk) => chunk);
        add(dy, last * CHUNK, to, (at) => tokens.get(at));
      }),
  );
  return { chunks, runs };
}

/** Adds this thread's columns of the rows that `rowAt` gives for the numbers from `from` up to `to`. */
type Adder = (matrix: const_view<any, 2>, from: u32, to: u32, rowAt: (at: u32) => u32) => void;

/** The first `count` elements of a run, with zeros past its end. */
function loadFloats<T extends number>(run: const_view<T, 1>, count: number): f32[] {
  if (run.shape[0] >= count && isAligned(run, 16))
    return unroll(0, count, vectorWidth<T>()).flatMap((j) => run.loadVec(j, vectorWidth<T>()).map((x) => x as f32));
  return unroll(count).map((j): f32 => (j < run.shape[0] ? run.get(j) : 0));
}

function embeddingsOf<T extends number>(type: string) {
  const lookUp = makeLookUp<T>(`embedding_${type}_rows`);
  const { chunks, runs } = addersOf<T>(`embedding_backward_${type}`);

  function withIndices<I>(kind: string) {
    const forward = routine(
      {
        name: `embedding_${kind}`,
        results: (table, indices) => ({ out: [indices.shape[0], table.shape[1]] }),
        expects: (table, indices) => table.shape[0] > 0 || indices.shape[0] === 0,
      },
      (table: const_view<T, 2>, indices: const_view<I, 1>, out: view<T, 2>) => {
        if (!isEmpty(out)) lookUp.launch({}, table, indicesOf<I>(indices), out);
      },
    );
    const backward = routine(
      {
        name: `embedding_backward_${kind}`,
        results: (dy, _indices, _dtable, rows) => ({ dtable: [rows, dy.shape[1]] }),
        expects: (dy, indices) => dy.shape[0] === indices.shape[0],
      },
      (dy: const_view<T, 2>, indices: const_view<I, 1>, dtable: view<T, 2>, rows: u32) => {
        if (isEmpty(dtable)) return;
        const [count, columns] = dy.shape;
        const [unsorted, numbers, keys, tokens] = unroll(4).map(() => scratch<u32>([count]));
        const starts = scratch<u32>([rows + 1]);
        const parts = scratch<f32, 2>([Math.floor(count / CHUNK), paddedWidth<T>(columns)]).slice(0, columns, 1);
        const slopes = staged(dy, hasRuns(dy));
        listTokens.launch({}, indicesOf<I>(indices), unsorted, numbers, rows);
        sortU32Pairs.launch({}, ...[unsorted, numbers, keys, tokens].map((vector) => withRank(vector, RANK)));
        findRuns.launch({}, keys, starts);
        chunks.launch({}, slopes, keys, tokens, parts);
        writeStaged(dtable, hasRuns(dtable), (to) => runs.launch({}, slopes, starts, tokens, parts, to));
      },
    );
    return { forward, backward };
  }
  return [withIndices<i64>(`${type}_i64`), withIndices<i32>(`${type}_i32`)];
}

const all = [...embeddingsOf<bf16>("bf16"), ...embeddingsOf<f16>("f16"), ...embeddingsOf<f32>("f32")];

export const embedding = overloads(all.map(({ forward }) => forward));
export const embeddingBackward = overloads(all.map(({ backward }) => backward));
