// Brings tiles of tensors to shared memory, ahead of their use.

import { askIfAllAgree, askIfForeseeable, flowPath, staticAssert, targetHas } from "@tsuba/gpu/lang.js";
import { copyEachStep, copyOnce } from "./copies.js";
import { elementOf } from "./elements.js";
import { type Access, claimShared, type Feed, stageBytesOf } from "./plan.js";
import { settle } from "./products.js";
import { isParameter, type Region, regionOf, type Source, spansOf, tensorOf } from "./region.js";
import type { Ring } from "./rings.js";
import { type SharedTile, sharedTile } from "./shared.js";
import { currentPass, currentPlan, needWholeTeam, roleIs } from "./team.js";
import { isLevelWith, keep, kept, nextNumber, note, notesOf, refuse } from "./tracing.js";

export const READ_AHEAD = "a kernel cannot `stream` or `fetch` a tensor that it also stores to, as those read ahead";

const copiesTiles = (): boolean => targetHas(80);

function noteFeed(region: Region, stream: number, steps: number): void {
  const { view, corner, type, shape } = region;
  const rowBytes = shape[1] * elementOf(type).bytes;
  staticAssert(
    rowBytes % 16 === 0,
    `the rows of a tile in shared memory are multiples of 16 bytes, and ${shape[1]} of ${type} are ${rowBytes}`,
    "make the tile wider; it may reach past the tensor's edge",
  );
  const accesses: Access[] = notesOf("accesses");
  const tensor = tensorOf(view);
  staticAssert(!accesses.some((access) => access.writes && access.tensor === tensor), READ_AHEAD, "use `load`");
  if (copiesTiles()) claimShared(stageBytesOf(region) * (stream < 0 ? 1 : (kept("stages") ?? 1)));
  const hasSwizzle = rowBytes % 32 === 0 && shape[0] % 8 === 0;
  const suitsEngine = isParameter(view) && corner.length <= 5 && (hasSwizzle || Math.max(...shape) <= 256);
  const feed: Feed = { tensor, type, shape, stream, suitsEngine, isCommon: askIfAllAgree(steps, ...corner) };
  note("feeds", feed);
}

/** Starts one copy of each region. Gives their tiles, and the rings that hold them. */
function begin(regions: readonly Region[], stream: number, steps: number) {
  needWholeTeam("a copy to shared memory");
  const numbers = regions.map(() => nextNumber("feed"));
  if (roleIs("plan")) regions.forEach((region) => noteFeed(region, stream, steps));
  const rings: Ring[] = (currentPass().rings ?? []).filter((ring) => numbers.includes(ring.plan.feeds[0]));
  // With one stage, the producer can go on only when the last copy has been freed.
  if (stream < 0 || (rings.length > 0 && currentPlan().stages === 1)) settle();
  for (const ring of rings) {
    if (roleIs("produce")) ring.fill(ring.plan.feeds.map((feed) => regions[numbers.indexOf(feed)]));
    else {
      if (stream < 0) ring.drop();
      if (ring.plan.first < 0) ring.take();
    }
  }
  const path = flowPath();
  const tiles = regions.map((region, i) => {
    const ring = rings.find(({ plan }) => plan.feeds.includes(numbers[i]));
    const home = { feed: numbers[i], path, ring, memory: undefined };
    return sharedTile(region.type, region.shape, spansOf(region), copiesTiles() ? home : { ...home, region });
  });
  return { tiles, rings };
}

const withMemory = (tile: SharedTile, memory: unknown): SharedTile => ({ ...tile, home: { ...tile.home, memory } });

/** Copies one tile to shared memory. What lies past the tensor's edge is zero. */
export function fetch<T, Rows extends number = any, Columns extends number = any>(
  source: Source<T, Rows, Columns>,
): SharedTile<T, Rows, Columns>;
export function fetch(source: Source): SharedTile {
  const region = regionOf(source);
  const [tile] = begin([region], -1, 1).tiles;
  return roleIs("compute") && copiesTiles() && !currentPlan().hasProducer ? withMemory(tile, copyOnce(region)) : tile;
}

type Copied<Regions> = {
  [Index in keyof Regions]: Regions[Index] extends Region<infer T, infer Rows, infer Columns>
    ? SharedTile<T, Rows, Columns>
    : never;
};

export interface Stream<Regions> {
  /** Runs the steps in order. A step's tiles last until it ends. */
  forEach(visit: (tiles: Copied<Regions>, step: number) => void): void;
}

/**
 * A loop of `steps`, each of which gets some tiles in shared memory. `regionsOf` is called several steps ahead, so it
 * must depend only on the step and on what stays the same throughout the loop.
 */
export function stream<const Regions extends readonly Region[]>(
  steps: number,
  regionsOf: (step: number) => Regions,
): Stream<Regions>;
export function stream(steps: number, regionsOf: (step: number) => readonly Region[]) {
  function regionsAt(step: number): Region[] {
    const regions = regionsOf(step);
    return Array.isArray(regions) ? regions.map(regionOf) : refuse("a stream's step gives an array of regions");
  }
  return { forEach: (visit: (tiles: any, step: number) => void) => run(steps, regionsAt, visit) };
}

function run(steps: number, regionsOf: (step: number) => Region[], visit: (tiles: any, step: number) => void): void {
  const [number, outer, isCertain] = [nextNumber("stream"), kept("step"), isLevelWith(currentPass().path)];
  // The last tile's results are sent during the first stream that is certain to run.
  const isFirstCertain = isCertain && nextNumber("certain stream") === 0;
  const sendsResults = isFirstCertain && roleIs("compute") && currentPlan().defersStore;
  if (isCertain && roleIs("plan")) note("certain streams", number);

  staticAssert(
    roleIs("plan") || kept(`stream ${number} is foreseeable`)(),
    "a stream's regions are worked out several steps ahead, so they cannot depend on what its steps change",
    "compute their corners from the number of the step",
  );

  function runStep(step: number, memories?: readonly unknown[]): void {
    keep("step", { stream: number, path: flowPath() });
    const regions = regionsOf(step);
    if (roleIs("plan")) {
      const places = regions.flatMap(({ view, corner }) => [...corner, ...view.shape]);
      keep(`stream ${number} is foreseeable`, askIfForeseeable(steps, ...places));
    }
    const { tiles, rings } = begin(regions, number, steps);
    visit(memories ? tiles.map((tile, i) => withMemory(tile, memories[i])) : tiles, step);
    if (roleIs("compute")) for (const ring of rings) ring.drop();
    if (sendsResults) kept("outboxes")[0].sendOne();
  }

  if (roleIs("compute") && copiesTiles() && !currentPlan().hasProducer) {
    const feeds = currentPlan().feeds.filter((feed) => feed.stream === number);
    copyEachStep(feeds, steps, regionsOf, (memories, step) => runStep(step, memories));
  } else {
    for (let step = 0; step < steps; step++) runStep(step);
  }
  if (sendsResults) kept("outboxes")[0].sendAll();
  keep("step", outer);
}
