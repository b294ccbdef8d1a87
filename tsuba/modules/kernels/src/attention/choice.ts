// Which tile suits a shape of attention's forward pass.

import { multiprocessorCount, targetHas } from "@tsuba/gpu/lang.js";
import type { bool } from "@tsuba/gpu/types.js";

export const TILES = {
  usual: {},
  /** Slower, but it fills more multiprocessors. Under a mask it also shares the work out more evenly. */
  short: { rows: 64 },
  /** With small heads, the tensor cores wait for the softmax. A third warpgroup keeps them busier. */
  tall: { rows: 192, keys: 96 },
  /** So do fewer and longer slices. */
  long: { keys: 208 },
};

export type TileKind = keyof typeof TILES;

/** In the order in which to try them. */
export function otherTilesFor(size: number, causal: boolean): TileKind[] {
  if (size !== 64 || !targetHas("90a")) return size === 64 || size === 128 ? ["short"] : [];
  return causal ? ["short", "tall"] : ["short", "tall", "long"];
}

interface Work {
  /** The batch times the heads. */
  readonly stacks: number;
  readonly queries: number;
  readonly keys: number;
  readonly causal: boolean;
}

/** For heads of 64 on Hopper: the times of a slice and of a tile's start and end, where a usual slice takes 100. */
const COSTS = {
  usual: { rows: 128, keys: 128, slice: 100, ends: 130 },
  tall: { rows: 192, keys: 96, slice: 101, ends: 190 },
  long: { rows: 128, keys: 208, slice: 154, ends: 140 },
};

function timeOf(kind: keyof typeof COSTS, { stacks, queries, keys }: Work): number {
  const cost = COSTS[kind];
  const waves = ceilDiv(stacks * ceilDiv(queries, cost.rows), multiprocessorCount());
  return waves * (ceilDiv(keys, cost.keys) * cost.slice + cost.ends);
}

/** With fewer, tall tiles lose more along the diagonal than they gain. */
const FEWEST_CAUSAL_QUERIES = 4096;

/** In a routine: whether this kind beats the usual one, and those that follow it. */
export function isBetter(kind: TileKind, work: Work): bool {
  const { stacks, queries, causal } = work;
  const [tilesOf, all] = [(rows: number) => stacks * ceilDiv(queries, rows), multiprocessorCount()];
  if (kind === "usual") return false;
  if (kind === "short") return queries <= 64 || 2 * tilesOf(64) <= (causal ? 3 : 2) * all;
  if (causal) return queries >= FEWEST_CAUSAL_QUERIES && tilesOf(COSTS.tall.rows) >= 6 * all;
  return timeOf(kind, work) < timeOf("usual", work) && timeOf(kind, work) <= timeOf("long", work);
}
