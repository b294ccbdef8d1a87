// A ring of stages in shared memory, which one thread fills through the copy engine while other warps use them.
//
// Each stage has two mbarriers. `full` opens when its copies have landed, and `empty` when every warp that reads it, in
// every block that the copies go to, has let go of it.

import { laneId, threadIdxX, unroll } from "@tsuba/gpu/lang.js";
import { type Mbarrier, mbarrierArrive, mbarrierInit, mbarriers, mbarrierWait } from "@tsuba/gpu/tensorcore.js";
import type { u32 } from "@tsuba/gpu/types.js";

/** A place in the ring. A barrier tells one lap from the next by its parity. */
function cursor(stages: number) {
  const at = { stage: 0 as u32, parity: 0 as u32 };
  function advance(): void {
    if (++at.stage < stages) return;
    at.stage = 0;
    at.parity ^= 1;
  }
  return { at, advance };
}

/** `warps` read each stage in each of a cluster's `blocks`. A barrier of the whole block or cluster must follow. */
export function pipeline(stages: number, warps: number, blocks = 1) {
  const [full, empty] = [mbarriers(stages), mbarriers(stages)];
  if (threadIdxX() === 0) {
    for (const stage of unroll(stages)) {
      mbarrierInit(full[stage], 1);
      mbarrierInit(empty[stage], warps * blocks);
    }
  }
  const [filled, taken, released] = [cursor(stages), cursor(stages), cursor(stages)];

  return {
    /** For the producer's thread. Waits for the next stage to be free, and has `copy` start to bring it `bytes`. */
    fill(bytes: number, copy: (stage: u32, barrier: Mbarrier) => void): void {
      const { stage, parity } = filled.at;
      mbarrierWait(empty[stage], parity ^ 1);
      mbarrierArrive(full[stage], { bytes });
      copy(stage, full[stage]);
      filled.advance();
    },

    /** For a whole warp. Waits for the next stage's data. */
    take(): u32 {
      const { stage, parity } = taken.at;
      mbarrierWait(full[stage], parity);
      taken.advance();
      return stage;
    },

    /** For a whole warp, whose products have finished with the oldest stage that it took. */
    release(): void {
      if (laneId() < blocks) mbarrierArrive(empty[released.at.stage], blocks > 1 ? { block: laneId() } : {});
      released.advance();
    },
  };
}
