// Attention for Hopper. Each block stays on its multiprocessor, and takes one tile of queries after another.
//
// One warpgroup, the producer, keeps the copy engine filling rings of queries, keys and values. Two others, the
// consumers, have 64 queries each. They take turns on the tensor cores, and each does its softmax during the other's
// turn. A turn computes one slice's scores and adds the previous slice's values, which may be the previous tile's.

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
      const [queryTile, outTiles] = [sharedTile<T>(rows, size), sharedTiles<T>(groups, 64, size)];
      const [keyTiles, valueTiles] = [sharedTiles<T>(STAGES, keys, size), sharedTiles<T>(STAGES, keys, size)];
      const [queryRing, keyRing, valueRing] = [pipeline(1, warps), pipeline(STAGES, warps), pipeline(STAGES, warps)];
      const tasks = sharedArray<Task>(2);
      syncthreads();
      // The copy engine's operands must be the same in all lanes. The shuffle tells the compiler that `warp` is.
      const [group, warp] = [warpgroupId(), shfl(warpId(), 0)];

      /** Tiles are dealt to the blocks forwards and backwards in turn, which evens out their work. */
      const indexIn = (round: number) =>
        round * gridDimX() + (round % 2 === 0 ? blockIdxX() : gridDimX() - 1 - blockIdxX());
      const hasTask = (round: number) => indexIn(round) < countTasks(q, rows);
      const taskIn = (round: number) => taskOf(indexIn(round), operands, { causal, rows, keys });

      /** The producer passes each task on with its queries, so that the consumers need not do its divisions. */
      function fetchQueries(): void {
        for (let round = 0; hasTask(round); round++) {
          const task = taskIn(round);
          tasks[round % 2] = task;
          const at = [task.batch, task.head, task.top, 0];
          queryRing.fill(queryTile.bytes, (_, barrier) => tmaLoad(queryTile, q, at, barrier));
        }
      }

      function fetchSlices(ring: typeof keyRing, tiles: Several<Tile<T>>, from: const_tensor_map<T, 4>): void {
        for (let round = 0; hasTask(round); round++) {
          const { batch, keyHead, slices } = taskIn(round);
          for (let key: u32 = 0; key < slices * keys; key += keys) {
            const at = [batch, keyHead, key, 0];
            ring.fill(tiles[0].bytes, (stage, barrier) => tmaLoad(tiles[stage], from, at, barrier));
          }
        }
      }

      // Each consumer waits for its turn at its own barrier, and the other consumer arrives there to pass the turn.
      const awaitTurn = () => groups === 2 && namedBarrierSync(1 + group, 256);
      const passTurn = () => groups === 2 && namedBarrierArrive(2 - group, 256);

      // A consumer hands its results to a warp of the producer, so that it spends no time on the copy engine.
      const [emptied, filled, HANDOVER] = [(of: u32) => 3 + of, (of: u32) => 5 + of, 128 + 32];

      function handOver(results: Packed<T>[]): void {
        namedBarrierSync(emptied(group), HANDOVER);
        for (const at of unroll(0, size, 16)) {
          const row = tileAddr(outTiles[group], 16 * (warp % 4) + (laneId() % 16), at + (laneId() >> 4) * 8);
          stmatrix(row, results.slice(at / 4, at / 4 + 4));
        }
        fenceProxyAsync();
        namedBarrierArrive(filled(group), HANDOVER);
      }

      function storeResults(): void {
        for (let round = 0; hasTask(round); round++) {
          const { batch, head, top } = taskIn(round);
          for (const of of unroll(0, groups)) namedBarrierArrive(emptied(of), HANDOVER);
          for (const of of unroll(0, groups)) {
            namedBarrierSync(filled(of), HANDOVER);
            if (electOne()) {
              tmaStore(out, [batch, head, top + 64 * of, 0], outTiles[of]);
              tmaStoreCommit();
            }
          }
          if (electOne()) tmaStoreWait(0);
          syncwarp();
        }
      }

      function consume(): void {
        const scores = localArray<f32>(keys / 2);
        const { weights, sums, weigh, finish } = runningSoftmax<T>(scale, keys, size);

        function addValues(stage: u32): void {
          wgmma(sums, weights, valueTiles[stage]);
          wgmmaCommit();
        }

        if (group === 1) passTurn();
        for (let round = 0; hasTask(round); round++) {
          // Keeping the queries in registers frees their tile early, and saves shared memory's bandwidth.
          queryRing.take();
          const task = tasks[round % 2];
          const queries = unroll(0, size, 16).flatMap((at) => fragmentOfRows(queryTile, 16 * warp, at));
          syncwarp();
          queryRing.release();

          for (let slice: u32 = 0; slice < task.slices; slice++) {
            const hasWeights = round > 0 || slice > 0;
            const [keyStage, valueStage] = [keyRing.take(), hasWeights ? valueRing.take() : 0];
            awaitTurn();
            wgmma(scores, queries, transposed(keyTiles[keyStage]), { accumulate: false });
            wgmmaCommit();
            if (hasWeights) addValues(valueStage);
            passTurn();
            wgmmaWait(0);
            keyRing.release();
            if (hasWeights) valueRing.release();
            if (round > 0 && slice === 0) handOver(finish());
            mask(scores, operands, task.top + 16 * warp, slice * keys, causal);
            weigh(scores, slice === 0);
          }
        }

        awaitTurn();
        addValues(valueRing.take());
        if (group === 0) passTurn();
        wgmmaWait(0);
        handOver(finish());
      }

      if (group === groups) {
        if (groups === 2) setmaxnreg("dec", 40);
        // Each ring has its own thread, so that a full ring does not delay the others.
        if (warp === warps && electOne()) fetchQueries();
        if (warp === warps + 1 && electOne()) fetchSlices(keyRing, keyTiles, k);
        if (warp === warps + 2 && electOne()) fetchSlices(valueRing, valueTiles, v);
        if (warp === warps + 3) storeResults();
      } else {
        if (groups === 2) setmaxnreg("inc", 232);
        if (hasTask(0)) consume();
      }
    },
  };
}
