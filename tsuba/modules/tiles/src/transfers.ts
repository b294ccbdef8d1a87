// Moves tiles between registers and tensors.

import { staticAssert } from "@tsuba/gpu/lang.js";
import type { const_view, view } from "@tsuba/gpu/types.js";
import { outbox, trayFor } from "@tsuba/kernels/outbox.js";
import { elementOf } from "./elements.js";
import { layoutFor, newValues } from "./held.js";
import { inRuns, isPadded, type Layout, placeOf, slotOf, slotsOf, times } from "./layout.js";
import { read, rowsAt, write } from "./memory.js";
import { type Access, type Feed, pieceBytesOf, type Plan, SHARED } from "./plan.js";
import { isParameter, planeOf, type Region, regionOf, shown, type Source, spansOf, tensorOf } from "./region.js";
import { READ_AHEAD } from "./stream.js";
import { isStrip, sendStrip, type Strip } from "./strip.js";
import { currentPass, currentPlan, needWholeTeam, roleIs, team } from "./team.js";
import { awaitValues, makeTile, type Tile } from "./tile.js";
import { countSoFar, isLevelWith, kept, nextNumber, note, notesOf, repeatsAfter } from "./tracing.js";

const mayRace = (a: Access, b: Access): boolean =>
  (a.writes || b.writes) && !(a.adds && b.adds) && a.tensor === b.tensor;

/** Orders an access after those of the team that it could race with. Gives its number in the plan. */
export function beginAccess(
  { view, corner, type, shape }: Region,
  writes: boolean,
  isPlainStore = false,
  adds = false,
): number {
  if (writes) needWholeTeam("a store");
  const number = nextNumber("access");
  if (roleIs("plan")) {
    const feeds: Feed[] = notesOf("feeds");
    const isFed = feeds.some((feed) => feed.tensor === tensorOf(view));
    staticAssert(!writes || !isFed, READ_AHEAD, "use `load` for it");
    const access: Access = {
      view: isParameter(view) ? view : undefined,
      tensor: tensorOf(view),
      type,
      shape,
      writes,
      isPlainStore,
      adds,
      repeats: repeatsAfter(currentPass().path),
      isCertain: isLevelWith(currentPass().path),
      isParameter: isParameter(view) && corner.length <= 5,
      streamsBefore: notesOf("certain streams").length,
    };
    note("accesses", access);
  } else if (roleIs("compute")) {
    const accesses: Access[] = notesOf("accesses");
    const mayComeFirst = (other: Access, i: number) => i < number || (other.repeats && accesses[number].repeats);
    if (accesses.some((other, i) => mayComeFirst(other, i) && mayRace(other, accesses[number]))) team().sync();
  }
  return number;
}

/** A spare block's region lies past the tensor's last row, or a vector's last element, where nothing is written. */
function cornerOf({ view, corner }: Region): number[] {
  const moved = Math.max(corner.length - 2, 0);
  return corner.map((start, axis) => (axis === moved && currentPass().isSpare ? view.shape[axis] : start));
}

export function rowsOf(layout: Layout, region: Region): any {
  const [{ view }, corner] = [region, cornerOf(region)];
  const [top, left] = region.isColumn ? [corner[0], 0] : [0, ...corner].slice(-2);
  return rowsAt(layout, planeOf(view, corner), top, left);
}

const readAs = <T extends number>(_view: const_view<T, any>, layout: Layout, region: Region) =>
  read<T>(layout, rowsOf(layout, region));

/** Reads a tile into registers. What lies past the tensor's edge is zero, and reductions leave it out. */
export function load<T, Rows extends number = any, Columns extends number = any>(
  source: Source<T, Rows, Columns>,
): Tile<T, Rows, Columns>;
export function load(source: Source) {
  const region = regionOf(source);
  beginAccess(region, false);
  return makeTile(region.type, region.shape, spansOf({ ...region, corner: cornerOf(region) }), () => {
    const layout = layoutFor(region.shape);
    newValues(layout, region.type);
    return { layout, values: readAs(region.view, layout, region) };
  });
}

const writeAs = <T>(_view: view<T, any>, tile: Tile<any>, region: Region) =>
  write<T>(tile.layout, tile.values, rowsOf(tile.layout, region));

/** A product's sums lie in pairs. Their tensor is aligned, as the copy engine needs on Hopper, so no row is tested. */
function writePairs({ layout, values }: Tile<any>, region: Region): void {
  const [[rows, columns], corner] = [layout.axes, cornerOf(region)];
  const [top, left] = corner.slice(-2);
  const plane = planeOf(region.view.withAlignedRows(2), corner);
  const own = plane.slice(top, top + rows.size).slice(left, left + columns.size, 1);
  const forEachPair = (visit: (row: number, column: number, pair: number[]) => void) =>
    times(slotsOf(rows), (slot) =>
      times(slotsOf(columns) / 2, (pair) => {
        const both = [0, 1].map((i) => values[slotOf(layout, slot, 2 * pair + i)]);
        visit(placeOf(rows, slot), placeOf(inRuns(columns, 2), pair) * 2, both);
      }));
  if (!isPadded(rows) && !isPadded(columns) && own.shape[0] >= rows.size && own.shape[1] >= columns.size) {
    return forEachPair((row, column, pair) => own.storeVec(row, column, pair));
  }
  forEachPair((row, column, pair) => {
    if (row < own.shape[0] && column + 1 < own.shape[1]) own.storeVec(row, column, pair);
    else if (row < own.shape[0] && column < own.shape[1]) own.set(row, column, pair[0]);
  });
}

/** Stores a tile whose access has begun. */
function writeTile(region: Region, tile: Tile<any>): void {
  if (roleIs("compute")) writeAs(region.view, tile, region);
}

/** `beginAccess` for a write of this tile. */
export function beginWrite(region: Region, tile: Tile<any>, isPlainStore = false, adds = false): number {
  awaitValues(tile);
  staticAssert(
    tile.shape.join() === region.shape.join(),
    `a tile of ${shown(tile.shape)} cannot be stored in a region of ${shown(region.shape)}`,
    "name the region with `tileOf(view, corner, shape)`, or a vector with `columnOf(view)`",
  );
  freeFetchedTiles();
  return beginAccess(region, true, isPlainStore, adds);
}

/** Lets the producer fetch for the next tile while this one's results are stored. */
function freeFetchedTiles(): void {
  const { rings = [], path } = currentPass();
  if (!roleIs("compute") || !isLevelWith(path)) return;
  for (const ring of rings) if (ring.plan.stream === -1 && ring.plan.latest < countSoFar("operation")) ring.drop();
}

/** Converts a tile to the tensor's type and writes it. What lies past the tensor's edge is dropped. */
export function store<Rows extends number = any, Columns extends number = any>(
  target: Source<any, Rows, Columns>,
  tile: Tile<any, NoInfer<Rows>, NoInfer<Columns>> | Strip<any, NoInfer<Rows>, NoInfer<Columns>>,
): void;
export function store(target: Source, tile: any): void {
  if (isStrip(tile)) return sendStrip(target, tile, writeTile);
  const region = regionOf(target);
  const number = beginWrite(region, tile, true);
  if (!roleIs("compute")) return;
  const { sent, copiesAsync, feeds } = currentPlan();
  if (!sent.includes(number)) {
    const isAligned = copiesAsync && feeds.some(({ stream }) => stream !== SHARED) && isParameter(region.view);
    return isAligned && tile.layout.isPaired ? writePairs(tile, region) : writeAs(region.view, tile, region);
  }
  send(number, region, tile);
}

/** Hands the copy engine an access that the plan gives it. */
export function send(number: number, region: Region, tile: Tile<any>): void {
  const { sent, defersStore } = currentPlan();
  const [results, corner] = [kept("outboxes")[sent.indexOf(number)], cornerOf(region)];
  results.put(tile.values, ...corner.slice(0, -2), corner.at(-2)! + 16 * kept("warp"), corner.at(-1)!);
  if (!defersStore) results.sendAll();
}

/** One for each store that goes through the copy engine. */
export function makeOutboxes(plan: Plan, warp: number) {
  const accesses: Access[] = notesOf("accesses");
  const stores = plan.sent.map((number) => accesses[number]);
  const warps = plan.threads / 32;
  const tiles = stores.length > 1 ? trayFor(warps) : undefined;
  const pieces = stores.map((store) => (store.shape[1] * elementOf(store.type).bytes) / pieceBytesOf(store));
  const parityAt = (end: number) => pieces.slice(0, end).reduce((sum, count) => sum + count, 0) % 2;
  // A store that may be skipped or repeated must end in the other tile than the one it starts in.
  const alternates =
    parityAt(stores.length) === 0 && stores.every(({ isCertain }, i) => isCertain || pieces[i] % 2 === 0);
  return stores.map(({ view, shape, adds }, i) => {
    const tray = tiles && { tiles, first: parityAt(i), alternates };
    return outbox(view as any, warp, warps, shape[1], { add: adds, tray });
  });
}
