// A kernel's launch on lists of arrays. Each item is checked as a launch of its own, and then all start together.

import type { Launch } from "./device.js";
import { TsubaError } from "./errors.js";
import type { Triple } from "./manifest.js";
import type { Plan } from "./plan.js";
import { extent } from "./span.js";

/** About this many blocks can start and end in the time that another launch takes. */
const IDLE_BLOCKS = 4096;

/** Checks every item. A list gives each its own value, and all share any other argument. A tuple is never taken for one. */
export function launchesOf(plan: Plan, args: readonly unknown[], prepare: (item: unknown[]) => Launch): Launch[] {
  const { parameters } = plan.variant;
  if (!plan.variant.lists) {
    throw new TsubaError("launch-config", `\`launchEach\` needs \`lists: true\` in the spec of ${plan.whose}.`);
  }
  const lists = args.map((value, at) => (Array.isArray(value) && parameters[at]?.kind !== "tuple" ? value : undefined));
  const counts = new Set(lists.flatMap((list) => list?.length ?? []));
  if (counts.size !== 1) {
    const got = lists.flatMap((list, at) => (list ? `${list.length} in \`${parameters[at]?.name}\`` : [])).join(", ");
    const message = `\`launchEach\` of ${plan.whose} takes one or more lists of the same length, and got ${got || "none"}.`;
    throw new TsubaError("launch-config", message);
  }
  const launches = Array.from({ length: [...counts][0] }, (_, item) => {
    try {
      return prepare(args.map((value, at) => (lists[at] ? lists[at][item] : value)));
    } catch (error) {
      if (error instanceof TsubaError) error.message = `In item ${item}: ${error.message}`;
      throw error;
    }
  });
  requireApart(plan, launches);
  return launches.filter(({ grid }) => !grid.includes(0));
}

/** Items run side by side, so none may write what another uses. */
function requireApart(plan: Plan, launches: readonly Launch[]): void {
  const uses = launches.flatMap(({ pointers }, item) =>
    pointers.flatMap(({ argument, span }) => (span ? { argument, item, ends: extent(span) } : [])),
  );
  let [readers, writers, reach] = [[] as typeof uses, [] as typeof uses, 0];
  for (const use of uses.sort((one, other) => one.ends[0] - other.ends[0])) {
    const { argument, item, ends: [start, end] } = use;
    if (start === end) continue;
    if (start >= reach) [readers, writers] = [[], []];
    const rivals = argument.written ? [...readers, ...writers] : writers;
    const other = rivals.find((earlier) => earlier.ends[1] > start && earlier.item !== item);
    if (other) {
      const pair = `\`${argument.path[0]}\` of item ${item} overlaps \`${other.argument.path[0]}\` of item ${other.item}`;
      throw new TsubaError("aliasing", `${pair}, and ${plan.whose} writes there. Give each item memory of its own.`);
    }
    (argument.written ? writers : readers).push(use);
    reach = Math.max(reach, end);
  }
}

/** Each launch has a layer of the grid, in which the blocks that it does not need end at once. */
export interface Batch {
  readonly launches: Launch[];
  grid: Triple;
  used: number;
}

/** Puts launches of about one size together. Each has the same block, and one layer of blocks. */
export function batchesOf(launches: readonly Launch[], most: number): Batch[] {
  const batches: Batch[] = [];
  const blocksOf = ({ grid: [x, y] }: Launch) => x * y;
  for (const launch of [...launches].sort((one, other) => blocksOf(other) - blocksOf(one))) {
    const last = batches.at(-1);
    const [x, y, count] = last?.grid ?? [0, 0, most];
    const grid: Triple = [Math.max(x, launch.grid[0]), Math.max(y, launch.grid[1]), count + 1];
    if (last && count < most && grid[0] * grid[1] * grid[2] - last.used - blocksOf(launch) <= IDLE_BLOCKS + last.used / 4) {
      last.launches.push(launch);
      [last.grid, last.used] = [grid, last.used + blocksOf(launch)];
    } else batches.push({ launches: [launch], grid: [...launch.grid], used: blocksOf(launch) });
  }
  return batches;
}
