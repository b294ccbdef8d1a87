// Attention for Hopper. Each block stays on its multiprocessor, and takes one tile of queries after another.
//
// The producer's warpgroup keeps the copy engine filling rings of queries, keys and values. Two consumers have 64
// queries each, and take turns: one weighs its scores while the other has the tensor cores. A turn computes one slice's
// scores and adds the values of the slice before, even where that belongs to the tile before.

import {
  blockIdxX, gridDimX, laneId, localArray, multiprocessorCount, sharedArray, shfl, staticAssert, syncthreads, syncwarp,
  unroll, warpId,
} from "@tsuba/gpu/lang.js";
import {
  type const_tensor_map, electOne, fenceProxyAsync, namedBarrierArrive, namedBarrierSync, type Packed, setmaxnreg,
  type Several, sharedTile, sharedTiles, stmatrix, type Tile, tileAddr, tmaLoad, tmaStore, tmaStoreCommit, tmaStoreWait,
  transposed, warpgroupId, wgmma, wgmmaCommit, wgmmaWait,
} from "@tsuba/gpu/tensorcore.js";
import type { f32, u32 } from "@tsuba/gpu/types.js";
import {
  type AttentionOptions, countTasks, type Form, mask, runningSoftmax, type Task, taskOf,
} from "./attention-parts.js";
import { fragmentOfRows } from "./fragments.js";
import { pipeline } from "./pipeline.js";

const STAGES = 2;

export function formForSm90a<T extends number>(size: number, options: AttentionOptions): Form<T> {
  const { causal = false, rows = 128, keys = 128 } = options;
  const [groups, warps] = [rows / 64, rows / 16];
  staticAssert(groups === 1 || groups === 2, "a tile has 64 or 128 queries");
  staticAssert(keys % 16 === 0, "a slice has a multiple of 16 keys");

  return {
    block: 128 * (groups + 1),
    grid: (q) => Math.min(countTasks(q, rows), multiprocessorCount()),

    run(operands) {
      const { q, k, v, out, scale } = operands;
      const [ofQ, ofOut] = [sharedTile<T>(rows, size), sharedTiles<T>(warps, 16, size)];
      const [ofK, ofV] = [sharedTiles<T>(STAGES, keys, size), sharedTiles<T>(STAGES, keys, size)];
      const [queryRing, keyRing, valueRing] = [pipeline(1, warps), pipeline(STAGES, warps), pipeline(STAGES, warps)];
      const tasks = sharedArray<Task>(2);
      syncthreads();
      // After a shuffle the compiler knows that a warp agrees on a number, as the copy engine's operands must.
      const [group, warp] = [warpgroupId(), shfl(warpId(), 0)];

      /** Tiles are dealt to the blocks forwards and backwards in turn, which evens out their work. */
      const indexIn = (round: u32): u32 =>
        round * gridDimX() + (round % 2 === 0 ? blockIdxX() : gridDimX() - 1 - blockIdxX());
      const hasTask = (round: u32) => indexIn(round) < countTasks(q, rows);
      const taskIn = (round: u32) => taskOf(indexIn(round), operands, { causal, rows, keys });

      /** The task goes with its queries, which spares the consumers its divisions. */
      function fetchQueries(): void {
        for (let round: u32 = 0; hasTask(round); round++) {
          const task = taskIn(round);
          tasks[round % 2] = task;
          queryRing.fill(ofQ.bytes, (_, barrier) => tmaLoad(ofQ, q, [task.batch, task.head, task.top, 0], barrier));
        }
      }

      function fetchSlices(ring: typeof keyRing, tiles: Several<Tile<T>>, from: const_tensor_map<T, 4>): void {
        for (let round: u32 = 0; hasTask(round); round++) {
          const { batch, keyHead, slices } = taskIn(round);
          for (let key: u32 = 0; key < slices * keys; key += keys) {
            const at = [batch, keyHead, key, 0];
            ring.fill(tiles[0].bytes, (stage, barrier) => tmaLoad(tiles[stage], from, at, barrier));
          }
        }
      }

      // Each consumer waits at a barrier of its own, which the other opens.
      const awaitTurn = () => groups === 2 && namedBarrierSync(1 + group, 256);
      const passTurn = () => groups === 2 && namedBarrierArrive(2 - group, 256);

      /** Each warp sends its own rows, once the copy engine has taken its last ones. */
      function store({ batch, head, top }: Task, results: Packed<T>[]): void {
        if (electOne()) tmaStoreWait(0);
        syncwarp();
        for (const at of unroll(0, size, 16)) {
          stmatrix(tileAddr(ofOut[warp], laneId() % 16, at + (laneId() >> 4) * 8), results.slice(at / 4, at / 4 + 4));
        }
        fenceProxyAsync();
        syncwarp();
        if (electOne()) {
          tmaStore(out, [batch, head, top + 16 * warp, 0], ofOut[warp]);
          tmaStoreCommit();
        }
      }

      function consume(): void {
        const scores = localArray<f32>(keys / 2);
        const { weights, sums, weigh, finish } = runningSoftmax<T>(scale, keys, size);
        let last: Task = { batch: 0, head: 0, keyHead: 0, top: 0, slices: 0 };

        function addValues(stage: u32): void {
          wgmma(sums, weights, ofV[stage]);
          wgmmaCommit();
        }

        if (group === 1) passTurn();
        for (let round: u32 = 0; hasTask(round); round++) {
          // Queries stay in registers, which frees their tile for the next ones and spares shared memory's bandwidth.
          queryRing.take();
          const task = tasks[round % 2];
          const queries = unroll(0, size, 16).flatMap((at) => fragmentOfRows(ofQ, 16 * warp, at));
          syncwarp();
          queryRing.release();

          for (let slice: u32 = 0; slice < task.slices; slice++) {
            const hasWeights = round > 0 || slice > 0;
            const [keyStage, valueStage] = [keyRing.take(), hasWeights ? valueRing.take() : 0];
            awaitTurn();
            wgmma(scores, queries, transposed(ofK[keyStage]), { accumulate: false });
            wgmmaCommit();
            if (hasWeights) addValues(valueStage);
            passTurn();
            wgmmaWait(0);
            keyRing.release();
            if (hasWeights) valueRing.release();
            if (round > 0 && slice === 0) store(last, finish());
            mask(scores, operands, task.top + 16 * warp, slice * keys, causal);
            weigh(scores, slice === 0);
          }
          last = task;
        }

        awaitTurn();
        addValues(valueRing.take());
        if (group === 0) passTurn();
        wgmmaWait(0);
        store(last, finish());
        if (electOne()) tmaStoreWait(0);
      }

      if (group === groups) {
        if (groups === 2) setmaxnreg("dec", 40);
        // With a thread for each ring, one that is full holds no other up.
        if (warp === warps && electOne()) fetchQueries();
        if (warp === warps + 1 && electOne()) fetchSlices(keyRing, ofK, k);
        if (warp === warps + 2 && electOne()) fetchSlices(valueRing, ofV, v);
      } else {
        if (groups === 2) setmaxnreg("inc", 232);
        if (hasTask(0)) consume();
      }
    },
  };
}
