// Keeps track of the products that run in the background, on Hopper.
//
// A `dot` only starts its product. The team waits when it next needs a result, so products that follow each other run
// with no gap. If it waits in every step, two warpgroups take turns: each works on its own during the other's products.

import { flowPath } from "@tsuba/gpu/lang.js";
import { namedBarrierArrive, namedBarrierSync, wgmmaWait } from "@tsuba/gpu/tensorcore.js";
import { comesAfter, isLevelWith, keep, kept, note, repeatsAfter } from "./tracing.js";

const BOTH_GROUPS = 256;

/** Each warpgroup waits for its turn at its own barrier, and the other arrives there to pass the turn. */
export function turnsOf(group: number) {
  let hasTurn = false;
  const handOver = () => namedBarrierArrive(2 - group, BOTH_GROUPS);
  const receive = () => namedBarrierSync(1 + group, BOTH_GROUPS);
  if (group === 1) handOver();
  return {
    take(): void {
      if (!hasTurn) receive();
      hasTurn = true;
    },
    pass(): void {
      if (hasTurn) handOver();
      hasTurn = false;
    },
    /** The last turn that is passed must be taken too. */
    finish(): void {
      if (group === 0) receive();
    },
  };
}

export function beforeProduct(): void {
  kept("turns")?.take();
  keep("settled", undefined);
}

export const markSettled = (): void => keep("settled", flowPath());

/** Waits for all products that may be running, and frees the stages that they read. */
export function settle(): void {
  const { role, plan, rings } = kept("pass");
  if (role === "plan") {
    const step = kept("step");
    if (step !== undefined && isLevelWith(step.path)) note("streams that settle", step.stream);
  }
  if (role !== "compute" || !plan.hasProducer) return;
  const last = kept("settled");
  if (last !== undefined && comesAfter(last) && !repeatsAfter(last)) return;
  kept("turns")?.pass();
  wgmmaWait(0);
  for (const ring of rings) ring.productsEnded();
  markSettled();
}
