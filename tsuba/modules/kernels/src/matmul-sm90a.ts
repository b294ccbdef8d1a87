// The matrix product for Hopper. Each block stays on its multiprocessor, and takes one tile of the result after another.
//
// One thread, the producer, keeps the copy engine filling a ring of slices of `a` and `b`. It runs ahead, into the next
// tile too. Each of the other warpgroups multiplies 64 rows, and hands its results back to the copy engine.

import {
  assert, blockIdxX, gridDimX, localArray, multiprocessorCount, shfl, sizeOf, syncthreads, syncwarp, unroll, warpId,
} from "@tsuba/gpu/lang.js";
import {
  clusterRank, clusterSyncRelaxed, electOne, fenceProxyAsync, setmaxnreg, sharedTiles, subtile, tmaLoad, tmaStore,
  tmaStoreCommit, tmaStoreWait, transposed, warpgroupId, wgmma, wgmmaCommit, wgmmaWait,
} from "@tsuba/gpu/tensorcore.js";
import type { f32, u32 } from "@tsuba/gpu/types.js";
import { storeSums } from "./fragments.js";
import { cornerOf, countTiles, finish, type Form, type MatmulOptions } from "./matmul-parts.js";
import { pipeline } from "./pipeline.js";

export function formForSm90a<T extends number, Out extends number>(options: MatmulOptions): Form<T, Out> {
  const { transposedB = false, rows = 128, columns = 256, stages = 4, cluster = 2 } = options;
  // A slice's rows, and those of a piece of the result, are as long as the widest swizzle.
  const [depth, piece] = [128 / sizeOf<T>(), 128 / sizeOf<Out>()];
  const [groups, warps, share] = [rows / 64, rows / 16, columns / cluster];
  assert(rows % 64 === 0 && columns % piece === 0, "a tile has 64 rows for each warpgroup, and whole pieces");

  return {
    spec: cluster > 1 ? { block: 128 * (groups + 1), cluster } : { block: 128 * (groups + 1) },
    grid: (c) => cluster * Math.min(countTiles(c, rows * cluster, columns), ceilDiv(multiprocessorCount(), cluster)),

    run(a, b, c, epilogue?) {
      const ofA = sharedTiles<T>(stages, rows, depth);
      const ofB = transposedB ? sharedTiles<T>(stages, columns, depth) : sharedTiles<T>(stages, depth, columns);
      const ofC = sharedTiles<Out>(2 * warps, 16, piece);
      const ring = pipeline(stages, warps, cluster);
      const [rank, slices] = [cluster > 1 ? clusterRank() : 0, ceilDiv(a.shape[1], depth)];
      cluster > 1 ? clusterSyncRelaxed() : syncthreads();

      function forEachTile(work: (top: u32, left: u32) => void): void {
        const [first, step] = [Math.floor(blockIdxX() / cluster), Math.floor(gridDimX() / cluster)];
        for (let tile = first; tile < countTiles(c, rows * cluster, columns); tile += step) {
          const [top, left] = cornerOf(tile, c, rows * cluster, columns);
          work(top + rank * rows, left);
        }
      }

      /** Each block of the cluster fetches its share of `b`, for all of them. */
      function produce(top: u32, left: u32): void {
        const [own, toAll] = [rank * share, cluster > 1 ? { multicast: 2 ** cluster - 1 } : {}];
        for (let slice: u32 = 0; slice < slices; slice++) {
          ring.fill((rows + columns) * 128, (stage, barrier) => {
            const k = slice * depth;
            tmaLoad(ofA[stage], a, [top, k], barrier);
            if (transposedB) tmaLoad(subtile(ofB[stage], own, 0, share, depth), b, [left + own, k], barrier, toAll);
            else tmaLoad(subtile(ofB[stage], 0, own, depth, share), b, [k, left + own], barrier, toAll);
          });
        }
      }

      /** A slice's product is started before the one before it is awaited, so the tensor cores always have work. */
      function multiply(sums: f32[], row: u32): void {
        for (let slice: u32 = 0; slice < slices; slice++) {
          const stage = ring.take();
          const right = transposedB ? transposed(ofB[stage]) : ofB[stage];
          wgmma(sums, subtile(ofA[stage], row, 0, 64, depth), right, { accumulate: slice > 0 });
          wgmmaCommit();
          wgmmaWait(1);
          if (slice > 0) ring.release();
        }
        wgmmaWait(0);
        if (slices > 0) ring.release();
      }

      /** Each warp has two pieces of shared memory, and fills one while the copy engine empties the other. */
      function store(sums: f32[], warp: u32, top: u32, left: u32): void {
        for (const at of unroll(columns / piece)) {
          const values = finish(sums.slice((at * piece) / 2, ((at + 1) * piece) / 2), top, left + at * piece, c, epilogue);
          const tile = ofC[2 * warp + (at % 2)];
          if (electOne()) tmaStoreWait(at === 0 && (columns / piece) % 2 === 1 ? 0 : 1);
          syncwarp();
          storeSums(tile, values);
          fenceProxyAsync();
          syncwarp();
          if (electOne()) {
            tmaStore(c, [top, left + at * piece], tile);
            tmaStoreCommit();
          }
        }
      }

      // After a shuffle the compiler knows that a warp agrees on a number, as the copy engine's operands must.
      const [group, warp] = [warpgroupId(), shfl(warpId(), 0)];
      if (group === groups) {
        if (groups === 2) setmaxnreg("dec", 40);
        if (warp === warps && electOne()) forEachTile(produce);
      } else {
        if (groups === 2) setmaxnreg("inc", 232);
        const sums = localArray<f32>(columns / 2);
        forEachTile((top, left) => {
          multiply(sums, group * 64);
          store(sums, warp, top + warp * 16, left);
        });
        if (electOne()) tmaStoreWait(0);
      }
      // The other blocks still arrive at this one's barriers.
      if (cluster > 1) clusterSyncRelaxed();
    },
  };
}
