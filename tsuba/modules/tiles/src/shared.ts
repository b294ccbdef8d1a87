// A tile in shared memory. It cannot be changed, and is zero past the edges of its tensor.

import { addr, flowPath, laneId, staticAssert, targetHas, typeName, unroll } from "@tsuba/gpu/lang.js";
import { stmatrix, subtile, type Tile as Swizzled, tileAddr, transposed, unpack } from "@tsuba/gpu/tensorcore.js";
import { elementOf, isHalf } from "./elements.js";
import { firstOfWarp, fragmentsOfRows } from "./fragments.js";
import { boundedPlaceOf, forEachSlot, layoutFor, newValues, paddedValues } from "./held.js";
import { isFirstCopy, isPadded, type Layout, placeOf, slotOf, slotsOf, times } from "./layout.js";
import { claimShared, type Feed, SHARED, stageBytesOf, type Use } from "./plan.js";
import { settle, settleTiles } from "./products.js";
import { planeOf, type Region } from "./region.js";
import type { Ring } from "./rings.js";
import { hasEdge, movedBy, type Spans } from "./spans.js";
import { currentPass, currentPlan, needWholeTeam, roleIs, team } from "./team.js";
import { awaitValues, checkSlice, makeTile, type Tile } from "./tile.js";
import { asThread, comesAfter, countSoFar, isLevelWith, keep, kept, nextNumber, note, type Path } from "./tracing.js";

/** Where a shared tile's elements are. The team has either the `memory` itself or the `ring` that it is a stage of. */
export interface Home {
  /** Its number in the plan, or -1 if the team wrote it outside any stream. */
  readonly feed: number;
  readonly path: Path;
  readonly ring: Ring | undefined;
  readonly memory: any;
  /** With no tensor cores a tile is not copied, but read from here as it is used. So it may have any size. */
  readonly region?: Region;
}

export interface SharedTile<T = any, Rows extends number = any, Columns extends number = any> {
  readonly type: string;
  readonly shape: readonly [Rows, Columns];
  readonly spans: Spans;
  readonly home: Home;
  /** The rows and columns of what lies in memory, and how this tile is cut from that. */
  readonly stored: readonly number[];
  readonly start: readonly number[];
  readonly isTransposed: boolean;

  /** Copies it to registers. */
  load(): Tile<T, Rows, Columns>;
  /** These two move nothing. */
  transposed(): SharedTile<T, Columns, Rows>;
  slice<const R extends number, const C extends number>(
    start: readonly [number, number],
    shape: readonly [R, C],
  ): SharedTile<T, R, C>;
  /** Runs ordinary kernel code in each thread, which may read the tile as `@tsuba/gpu/tensorcore.js` has it. */
  inThreads(work: (memory: Swizzled<T>) => void): void;
}

export function sharedTile(type: string, shape: readonly number[], spans: Spans, home: Home): any {
  return { ...METHODS, type, shape, spans, home, stored: shape, start: [0, 0], isTransposed: false };
}

/** Waits for the tiles' copies. Call the result after their use, to free those that nothing uses later. */
export function open(tiles: readonly SharedTile[], mayRunOn = false): (isRunning: boolean) => void {
  needWholeTeam("the use of a shared tile");
  const operation = nextNumber("operation");
  for (const { home } of tiles) {
    staticAssert(comesAfter(home.path), "a shared tile lasts only until the end of the step or branch that made it");
    const use: Use = { feed: home.feed, operation, isCertain: isLevelWith(home.path), mayRunOn };
    if (roleIs("plan")) note("uses", use);
  }
  const rings = tiles.flatMap(({ home: { ring } }, i) =>
    !roleIs("compute") || ring === undefined || tiles.findIndex(({ home }) => home.ring === ring) < i ? [] : [ring]);
  for (const ring of rings) if (ring.plan.first === operation) ring.take();
  return (isRunning) => rings.forEach((ring) => ring.plan.last === operation && ring.retire(isRunning));
}

/** All that the tile is cut from, turned as the tile is. Call it only while the tile is `open`. */
export function memoryOf({ home, isTransposed }: SharedTile): Swizzled<any> {
  const memory = home.ring === undefined ? home.memory : home.ring.tileOf(home.feed);
  return isTransposed ? transposed(memory) : memory;
}

/** The tile alone. It must start at a multiple of 8 rows and of 16 bytes. */
export const partOf = (tile: SharedTile): Swizzled<any> =>
  subtile(memoryOf(tile), tile.start[0], tile.start[1], tile.shape[0], tile.shape[1]);

export const addressIn = (tile: SharedTile, row: number, column: number) =>
  tileAddr(memoryOf(tile), tile.start[0] + row, tile.start[1] + column);

export function elementIn(tile: SharedTile, row: number, column: number): any {
  const { home: { region }, start, isTransposed } = tile;
  if (region === undefined) return addressIn(tile, row, column)[0];
  const places = isTransposed ? [start[1] + column, start[0] + row] : [start[0] + row, start[1] + column];
  const plane = planeOf(region.view, region.corner);
  const at = region.corner.slice(-2).map((first, axis, both) => first + places[axis + 2 - both.length]);
  return at.every((index, axis) => index < plane.shape[axis]) ? plane.get(...at) : elementOf(tile.type).convert(0);
}

/** Whether the tile starts and ends on whole chunks of 16 bytes. */
export function hasWholeChunks({ type, start, shape, isTransposed }: SharedTile): boolean {
  const axis = isTransposed ? 0 : 1;
  return [start[axis], shape[axis]].every((size) => (size * elementOf(type).bytes) % 16 === 0);
}

function readShared(tile: SharedTile, layout: Layout): any[] {
  const values = newValues(layout, tile.type);
  forEachSlot(layout, (row, column) => {
    const [down, along] = [row, column].map((slot, axis) => boundedPlaceOf(layout.axes[axis], slot));
    values[slotOf(layout, row, column)] = elementIn(tile, down, along);
  });
  return values;
}

/** Whether a warp holds whole matrices of 16 by 16 halves. */
const holdsMatrices = (layout: Layout, type: string): boolean =>
  isHalf(type) && layout.isPaired && !layout.axes.some((axis) => isPadded(axis)) && slotsOf(layout.axes[1]) % 4 === 0;

function readRegisters(tile: SharedTile) {
  const layout = layoutFor(tile.shape);
  if (!holdsMatrices(layout, tile.type) || !hasWholeChunks(tile) || !targetHas(80)) {
    return { layout, values: readShared(tile, layout) };
  }
  const values = newValues(layout, tile.type);
  const packed = elementOf(tile.type).packedArray(values.length / 2);
  const fragments = unroll(0, slotsOf(layout.axes[0]), 2).flatMap((row) =>
    unroll(0, slotsOf(layout.axes[1]), 4).flatMap((column) =>
      fragmentsOfRows(tile, firstOfWarp(layout.axes[0], row), firstOfWarp(layout.axes[1], column))));
  fragments.forEach((fragment, i) => (packed[i] = fragment));
  times(packed.length, (pair) => ([values[2 * pair], values[2 * pair + 1]] = unpack(packed[pair])));
  return { layout, values, packed };
}

function writeRegisters(tile: Tile<any>, to: Swizzled<any>): void {
  const [{ layout, type }, values] = [tile, paddedValues(tile, 0)];
  if (holdsMatrices(layout, type) && targetHas(90) && currentPlan().maxSm >= 90) {
    const isWhole = !hasEdge(tile.spans[0]) && tile.packed !== undefined;
    const pairAt = (index: number) =>
      isWhole ? tile.packed![index / 2] : elementOf(type).pack(values.slice(index, index + 2));
    for (const row of unroll(0, slotsOf(layout.axes[0]), 2)) {
      for (const column of unroll(0, slotsOf(layout.axes[1]), 4)) {
        const [top, left] = [firstOfWarp(layout.axes[0], row), firstOfWarp(layout.axes[1], column)];
        const pairs = unroll(0, 8, 2).map((index) => pairAt(slotOf(layout, row, column) + index));
        // A place is the same in every panel, so later panels take no registers for their addresses.
        const skipped = typeName(left) === "" && to.swizzle > 0 ? left - (left % (to.swizzle / 2)) : 0;
        const place = tileAddr(to, top + (laneId() % 16), left - skipped + (laneId() >> 4) * 8);
        stmatrix(skipped > 0 ? addr(place, skipped * to.rows) : place, pairs);
      }
    }
  } else if (isFirstCopy(layout)) {
    forEachSlot(layout, (row, column) => {
      const places = [row, column].map((slot, axis) => placeOf(layout.axes[axis], slot));
      if (places.every((place, axis) => !isPadded(layout.axes[axis]) || place < tile.shape[axis])) {
        tileAddr(to, places[0], places[1])[0] = values[slotOf(layout, row, column)];
      }
    });
  }
}

export function share(tile: Tile<any>): SharedTile {
  awaitValues(tile);
  const chunk = 16 / elementOf(tile.type).bytes;
  const stored = [tile.shape[0], Math.ceil(tile.shape[1] / chunk) * chunk];
  if (roleIs("plan")) claimShared(stageBytesOf({ type: tile.type, shape: stored }));
  settle();
  const feed = kept("step") === undefined ? -1 : nextNumber("feed");
  if (roleIs("plan") && feed >= 0) {
    const shape = [stored[0], stored[1]] as const;
    const own: Feed = { tensor: "", type: tile.type, shape, stream: SHARED, suitsEngine: true, isCommon: () => false };
    note("feeds", own);
  }
  const ring = currentPass().rings?.find(({ plan }) => plan.feeds.includes(feed));
  const hasMemory = roleIs("compute") && ring === undefined;
  const memory = hasMemory ? elementOf(tile.type).sharedTiles(1, stored[0], stored[1])[0] : undefined;
  if (roleIs("compute") && ring !== undefined) {
    ring.write((to) => writeRegisters(tile, to));
    keep("has read a stage", false);
  }
  if (hasMemory) {
    // The first barrier ends the reads of the last time that the team was here.
    team().sync();
    writeRegisters(tile, memory!);
    team().sync();
  }
  const home = { feed, path: flowPath(), ring, memory };
  return { ...sharedTile(tile.type, tile.shape, tile.spans, home), stored };
}

const METHODS = {
  load(this: SharedTile) {
    // A running product may read the registers that this filled in the last step.
    settleTiles();
    const close = open([this]);
    const loaded = makeTile(this.type, this.shape, this.spans, () => readRegisters(this));
    const { ring } = this.home;
    const isFreedLater = ring !== undefined && ring.plan.last >= countSoFar("operation");
    if (roleIs("compute") && isFreedLater) keep("has read a stage", true);
    close(false);
    return loaded;
  },

  transposed(this: SharedTile) {
    const [shape, start, spans] = [this.shape, this.start, this.spans].map(([first, second]) => [second, first]);
    return { ...this, shape, start, spans, isTransposed: !this.isTransposed };
  },

  slice(this: SharedTile, start: readonly number[], shape: readonly number[]) {
    checkSlice(this.shape, start, shape);
    return { ...this, shape, start: this.start.map((at, axis) => at + start[axis]), spans: movedBy(this.spans, start) };
  },

  inThreads(this: SharedTile, work: (memory: Swizzled<any>) => void): void {
    if (this.home.region !== undefined) return share(this.load()).inThreads(work);
    settle();
    const close = open([this]);
    if (roleIs("compute") && !currentPass().isSpare) asThread(() => work(partOf(this)));
    close(false);
  },
};
