// A ring of stages in shared memory, which one thread fills through the copy engine while other warps use them.
//
// Each stage has two mbarriers. `full` opens when the stage's copies have landed. `empty` opens when every warp that
// reads the stage has released it, in every block that the copies go to.

import { laneId, syncwarp, threadIdxX, unroll } from "@tsuba/gpu/lang.js";
import { type Mbarrier, mbarrierArrive, mbarrierInit, mbarriers, mbarrierWait } from "@tsuba/gpu/tensorcore.js";
import type { u32 } from "@tsuba/gpu/types.js";

/** A place in the ring. The parity flips on each lap, which is how a barrier tells one lap from the next. */
function cursor(stages: number) {
  let stage: u32 = 0, parity: u32 = 0;
  function advance(): void {
    if (++stage < stages) return;
    stage = 0;
    parity ^= 1;
  }
  return { at: () => ({ stage, parity }), advance };
}

/**
 * A ring of `stages`, each of which is read by `warps` warps in each of a cluster's `blocks`.
 * Every thread calls this, and then `syncthreads()`, or `clusterSync()` if there are several blocks.
 * With `writers`, that many warps `write` each stage, and nothing `fill`s it.
 */
export function pipeline(stages: number, warps: number, blocks = 1, writers = 0) {
  const [full, empty] = [mbarriers(stages), mbarriers(stages)];
  if (threadIdxX() === 0) {
    for (const stage of unroll(stages)) {
      mbarrierInit(full[stage], Math.max(writers, 1));
      mbarrierInit(empty[stage], warps * blocks);
    }
  }
  const [filled, taken, released] = [cursor(stages), cursor(stages), cursor(stages)];

  return {
    /** Waits until the next stage is free. Then `copy` must start copies of `bytes` in all. One thread calls this. */
    fill(bytes: number, copy: (stage: u32, barrier: Mbarrier) => void): void {
      const { stage, parity } = filled.at();
      mbarrierWait(empty[stage], parity ^ 1);
      mbarrierArrive(full[stage], { bytes });
      copy(stage, full[stage]);
      filled.advance();
    },

    /** Waits until the next stage is free. Then `store` puts this warp's part in it. Every lane calls this. */
    write(store: (stage: u32) => void): void {
      const { stage, parity } = filled.at();
      mbarrierWait(empty[stage], parity ^ 1);
      store(stage);
      syncwarp();
      if (laneId() === 0) mbarrierArrive(full[stage]);
      filled.advance();
    },

    /** Waits until the next stage's data has landed, and gives the stage's number. Every lane of a warp calls this. */
    take(): u32 {
      const { stage, parity } = taken.at();
      mbarrierWait(full[stage], parity);
      taken.advance();
      return stage;
    },

    /** Frees the oldest stage that the warp holds. Every lane calls this, after any `wgmma` on the stage has ended. */
    release(): void {
      // One lane speaks for the warp, so the others must have finished their reads.
      syncwarp();
      if (laneId() < blocks) mbarrierArrive(empty[released.at().stage], blocks > 1 ? { block: laneId() } : {});
      released.advance();
    },
  };
}
