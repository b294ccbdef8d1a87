// The threads that hold a block's tiles, and the pass that is being compiled.

import { staticAssert, syncthreads, threadIdxX } from "@tsuba/gpu/lang.js";
import { namedBarrierSync } from "@tsuba/gpu/tensorcore.js";
import type { Plan } from "./plan.js";
import { settle } from "./products.js";
import type { Ring } from "./rings.js";
import { kept, type Path, repeatsAfter } from "./tracing.js";

/**
 * - `plan` takes notes, and its code is dropped.
 * - `compute` is the team. In all other roles a tile has a shape and no values.
 * - `produce` is the thread that runs ahead of the team, and drives the copy engine.
 */
export type Role = "plan" | "compute" | "produce";

export interface Pass {
  readonly role: Role;
  /** The spec's `tile`, and where this block's tile starts. */
  readonly tile: readonly number[];
  readonly corner: readonly number[];
  /** Its cluster has no tile for this block, which repeats another's to keep in step, and must write nothing. */
  readonly isSpare: boolean;
  /** The start of the body. */
  readonly path: Path;
  /** Neither is there while the plan is made. */
  readonly plan?: Plan;
  readonly rings?: readonly Ring[];
}

export function currentPass(): Pass {
  const pass = kept("pass");
  staticAssert(pass !== undefined, "tiles can be used only in the body of a `tileKernel`");
  return pass;
}

export const roleIs = (role: Role): boolean => currentPass().role === role;
export const currentPlan = (): Plan => currentPass().plan!;

/** For an operation that takes the whole team, which `forRowsWhere` may have split. */
export function needWholeTeam(what: string): void {
  staticAssert(kept("in rows") !== true, `${what} takes all rows, so it cannot be in \`forRowsWhere\``, "move it out");
}

/** Named barriers 1 and 2 are the turns of `products.ts`. */
const TEAM_BARRIER = 3;

/** Waits for the whole team, and for the products that it has started. */
function sync(): void {
  const { hasProducer, threads, warps } = currentPlan();
  if (warps?.across === 1) needWholeTeam("this");
  settle();
  if (hasProducer) namedBarrierSync(TEAM_BARRIER, threads);
  else syncthreads();
}

/** Whether the team may come here again, and overwrite the shared memory that it is reading now. */
export const mayRepeat = (): boolean => repeatsAfter([]);

/** The team is the block's first threads. */
export function team() {
  const { threads, hasProducer } = currentPlan();
  return { threads, thread: hasProducer ? threadIdxX() % threads : threadIdxX(), sync };
}
