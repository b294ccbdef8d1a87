// Keeps track of the products that run in the background, on Hopper.
//
// A `dot` only starts its product. The team waits when it next needs a result, so products that follow each other run
// with no gap. If it waits in every step, two warpgroups take turns: each works on its own during the other's products.

import { flowPath } from "@tsuba/gpu/lang.js";
import { fenceProxyAsync, namedBarrierArrive, namedBarrierSync, wgmmaWait } from "@tsuba/gpu/tensorcore.js";
import { comesAfter, isLevelWith, keep, kept, note, notesOf, type Path, repeatsAfter } from "./tracing.js";

const BOTH_GROUPS = 256;
/** The most products that a wait can leave running. */
const MOST_RUNNING = 7;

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
  // Turns pass in branches, and the compiler would give each of those a fence of its own.
  if (kept("turns") !== undefined && kept("has read a stage")) fenceProxyAsync();
  keep("has read a stage", false);
  kept("turns")?.take();
  keep("settled", undefined);
}

export const markSettled = (): void => keep("settled", flowPath());

/** Whether every way here leads through the place, and through no other round of a loop since. */
const isJustAfter = (place: Path | undefined): boolean =>
  place !== undefined && comesAfter(place) && !repeatsAfter(place);

interface Start {
  readonly path: Path;
  /** Nothing uses its sums yet: it comes from `startDot`, or runs in the background. */
  readonly isPending: boolean;
}

const topicOf = (name: string): string => `${kept("pass").role} ${name}`;
export const productsSoFar = (): number => notesOf(topicOf("starts")).length;

export function noteStart(isPending: boolean): void {
  note(topicOf("starts"), { path: flowPath(), isPending });
  if (!isPending) keep(topicOf("only pending"), undefined);
}

/** Waits for this many of the kernel's products, and lets the later ones run on. */
export function awaitProducts(count: number, since: Path): void {
  const { role, plan } = kept("pass");
  const later: Start[] = notesOf(topicOf("starts")).slice(count);
  const running = later.filter(({ path }) => comesAfter(path)).length;
  if (running === 0 || repeatsAfter(since)) return settle();
  if (role === "compute" && plan.hasProducer && !isJustAfter(kept("settled"))) {
    kept("turns")?.pass();
    wgmmaWait(Math.min(running, MOST_RUNNING));
  }
  if (later.every(({ isPending }) => isPending)) keep(topicOf("only pending"), flowPath());
}

/** Waits for the products that may add to a tile, or read registers that are about to be filled again. */
export function settleTiles(): void {
  if (!isJustAfter(kept(topicOf("only pending")))) settle();
}

/** Waits for all products that may be running, and frees the stages that they read. */
export function settle(): void {
  const { role, plan, rings } = kept("pass");
  if (role === "plan") {
    const step = kept("step");
    if (step !== undefined && isLevelWith(step.path)) note("streams that settle", step.stream);
  }
  if (role !== "compute" || !plan.hasProducer) return;
  if (isJustAfter(kept("settled"))) return;
  kept("turns")?.pass();
  wgmmaWait(0);
  for (const ring of rings) ring.productsEnded();
  markSettled();
}
