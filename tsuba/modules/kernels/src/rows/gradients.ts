// The backward passes of the norms, for rows of whole, aligned vectors.
//
// A team takes one row after another, and loads the next while it works on this one. Each thread keeps the sums of its
// own columns, for the gradients of the weight and the bias, in registers.

import {
  blockDimX, blockDimY, blockIdxX, gridDimX, kernel, sharedArray, syncthreads, threadIdxX, threadIdxY, unroll,
} from "@tsuba/gpu/lang.js";
import type { const_view, f32, u32, view } from "@tsuba/gpu/types.js";
import { WARP } from "../collectives.js";
import { sameShape, vectorWidth } from "../runs.js";
import { isFilled, spans } from "./common.js";
import { gradientOf, normalise, type Scalars, statisticsOf } from "./statistics.js";
import { joinTeam, type Share } from "./team.js";

/** The most threads of a block, and the vectors that each holds of a row. */
interface Size {
  readonly threads: number;
  readonly vectors: number;
}

/** More vectors are faster where they save a row a warp, as each warp pays for the reductions. */
export const SHORT: Size = { threads: 512, vectors: 2 };
export const LONG: Size = { threads: 384, vectors: 3 };

/** Adds the sums of the block's teams in a fixed order. `sums` has those of this thread's vectors. */
function addTeams(threads: number, sums: f32[][], to: view<f32, 1>): void {
  const [width, across] = [sums[0].length, blockDimX() * sums[0].length];
  const [all, own] = [sharedArray<f32>(threads * width), threadIdxY() * blockDimX() + threadIdxX()];
  sums.forEach((values, vector) => {
    values.forEach((value, i) => (all[(own % threads) * width + i] = value));
    syncthreads();
    for (let column = own; column < across; column += blockDimX() * blockDimY()) {
      let total: f32 = 0;
      for (let team: u32 = 0; team < blockDimY(); team++) total += all[(team * across + column) % all.length];
      if (vector * across + column < to.shape[0]) to.set(vector * across + column, total);
    }
    syncthreads();
  });
}

/**
 * `parts` gets each block's sums: for the weight, and if the norm is centred, as LayerNorm is, for the bias. `bypass`
 * is the gradient that reaches `x` by another way than the norm, and is added to `dx`.
 */
export function makeTeamNormBackward<T extends number>(name: string, isCentred: boolean, { threads, vectors }: Size) {
  const gradients = isCentred ? 2 : 1;
  return kernel(
    {
      name,
      maxWarps: threads / WARP,
      grid: (_x, _weight, _dy, _bypass, _dx, parts) => parts.shape[1],
      expects: (x, weight, dy, bypass, dx, parts) =>
        sameShape(x, dx) && sameShape(dy, dx) && (bypass === null || sameShape(bypass, dx)) &&
        spans(weight, dx) && isFilled(dx) && parts.shape[0] === gradients,
    },
    (
      x: const_view<T, 2>,
      weight: const_view<T, 1>,
      dy: const_view<T, 2>,
      bypass: const_view<T, 2> | null,
      dx: view<T, 2>,
      parts: view<f32, 3>,
      scalars: Scalars,
    ) => {
      const teamOf = (group: u32) => joinTeam<T>(dx, { vectors, isLean: true }, undefined, group);
      function fetch(group: u32) {
        const row = teamOf(group);
        return { x: row.fetch(x), dy: row.fetch(dy), first: isCentred ? x.get(row.index, 0) : (0 as T) };
      }
      const weights = teamOf(blockIdxX()).loadVector(weight, vectors);
      const zeros = () => unroll(vectors).map(() => unroll(vectorWidth<T>()).map((): f32 => 0));
      const [weightSums, biasSums] = [zeros(), zeros()];

      let next = fetch(blockIdxX());
      for (let group = blockIdxX(); group < ceilDiv(dx.shape[0], blockDimY()); group += gridDimX()) {
        const row = teamOf(group);
        const [xs, dys, first] = [row.shareOf([...next.x]), row.shareOf([...next.dy]), next.first];
        const passed = row.shareOf(bypass !== null ? row.fetch(bypass) : next.x.map((): u32 => 0));
        next = fetch(group + gridDimX());
        // The registers have no room for more, so what comes after is only brought to the cache.
        for (const matrix of [x, dy]) teamOf(group + 2 * gridDimX()).prefetch(matrix);
        if (bypass !== null) teamOf(group + gridDimX()).prefetch(bypass);
        const slopes: Share = (i) => dys(i).map((slope, j) => slope * weights(i)[j]);
        const norm = statisticsOf<T>(row, xs, scalars, { slopes, first: isCentred ? () => first : undefined });
        row.store((i) => {
          const normalised = xs(i).map((value) => normalise(norm, value));
          dys(i).forEach((slope, j) => {
            weightSums[i][j] += slope * normalised[j];
            if (isCentred) biasSums[i][j] += slope;
          });
          return slopes(i).map((slope, j) => gradientOf(norm, normalised[j], slope) + passed(i)[j]);
        });
        // The next row's sums go to the same shared memory.
        if (blockDimX() > WARP) syncthreads();
      }
      for (const i of unroll(gradients)) addTeams(threads, [weightSums, biasSums][i], parts.row(i).row(blockIdxX()));
    },
  );
}
