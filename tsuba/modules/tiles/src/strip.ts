// A strip is some whole rows of a tensor, however long: a tile, and all the tiles to the right of it.
//
// Its first tile stays in registers, so rows that fit in that are read once. The others are read and computed again
// each time that the strip is reduced or stored, usually from the cache.

import { staticAssert } from "@tsuba/gpu/lang.js";
import type { u32 } from "@tsuba/gpu/types.js";
import type { Access } from "./plan.js";
import { hasField, type Region, regionOf, shown, type Source, tensorOf } from "./region.js";
import { roleIs, team } from "./team.js";
import { isTile, type Tile } from "./tile.js";
import { nextNumber, notesOf } from "./tracing.js";
import { beginWrite, load } from "./transfers.js";

/** A strip of the same rows or of one, or a tile of one column. */
type Beside<T, Rows extends number, Columns extends number> = Strip<T, Rows | 1, Columns> | Tile<T, Rows | 1, 1>;

/** A tensor that a strip reads, and how many accesses the kernel had before the strip was made. */
interface Origin {
  readonly tensor: string;
  readonly after: number;
}

export interface Strip<T = number, Rows extends number = any, Columns extends number = any> {
  readonly first: Tile<T, Rows, Columns>;
  /** How many tiles cover the rows. */
  readonly count: number;
  /** Reads and computes one of the tiles, counted from 0. */
  readonly tileAt: (index: number) => Tile<T, Rows, Columns>;
  readonly origins: readonly Origin[];

  /** These are as for a tile. `f` may be called again later, so what it reads must not change. */
  map<U>(f: (value: T, row: u32, column: u32) => U): Strip<U, Rows, Columns>;
  zip<Other, U>(
    other: Beside<Other, Rows, Columns>,
    f: (value: T, other: Other, row: u32, column: u32) => U,
  ): Strip<U, Rows, Columns>;
  add(other: Beside<number, Rows, Columns> | number): Strip<number, Rows, Columns>;
  sub(other: Beside<number, Rows, Columns> | number): Strip<number, Rows, Columns>;
  mul(other: Beside<number, Rows, Columns> | number): Strip<number, Rows, Columns>;
  div(other: Beside<number, Rows, Columns> | number): Strip<number, Rows, Columns>;
  to<U extends number>(): Strip<U, Rows, Columns>;
}

type AnyStrip = Strip<any, any, any>;
type AnyTile = Tile<any, any, any>;

export const isStrip = (value: any): boolean => hasField(value, "tileAt");

/** The tile may be changed in place before a strip's later tiles are computed. */
function copyOfColumn(tile: AnyTile): AnyTile {
  staticAssert(
    tile.shape[1] === 1,
    `a strip goes with another strip or with a tile of one column, and this tile is ${shown(tile.shape)}`,
    "read it with `strip` instead of `load`",
  );
  return tile.map((value) => value);
}

function lifted(strip: AnyStrip, other: any, work: (tile: AnyTile, other: any) => AnyTile): any {
  if (isStrip(other)) {
    const tileAt = (index: number) => work(strip.tileAt(index), other.tileAt(index));
    return { ...strip, first: work(strip.first, other.first), tileAt, origins: [...strip.origins, ...other.origins] };
  }
  const kept = isTile(other) ? copyOfColumn(other) : other;
  return { ...strip, first: work(strip.first, kept), tileAt: (index: number) => work(strip.tileAt(index), kept) };
}

const METHODS = {
  map(this: AnyStrip, f: any) {
    return lifted(this, undefined, (tile) => tile.map(f));
  },
  zip(this: AnyStrip, other: any, f: any) {
    return lifted(this, other, (tile, part) => tile.zip(part, f));
  },
  add(this: AnyStrip, other: any) {
    return lifted(this, other, (tile, part) => tile.add(part));
  },
  sub(this: AnyStrip, other: any) {
    return lifted(this, other, (tile, part) => tile.sub(part));
  },
  mul(this: AnyStrip, other: any) {
    return lifted(this, other, (tile, part) => tile.mul(part));
  },
  div(this: AnyStrip, other: any) {
    return lifted(this, other, (tile, part) => tile.div(part));
  },
  to<U extends number>(this: AnyStrip) {
    return lifted(this, undefined, (tile) => tile.to<U>());
  },
};

/** The region that lies `index` tiles to the right. */
function rightOf(region: Region, index: number): Region {
  const { corner, shape } = region;
  return { ...region, corner: [...corner.slice(0, -1), corner.at(-1)! + index * shape[1]] };
}

/** The source's rows, from its first column to the tensor's last. */
export function strip<T, Rows extends number = any, Columns extends number = any>(
  source: Source<T, Rows, Columns>,
): Strip<T, Rows, Columns>;
export function strip(source: Source) {
  const region = regionOf(source);
  const { view, corner, shape } = region;
  staticAssert(!region.isColumn, "a strip runs along rows, and this is a column", "use `load`");
  return {
    ...METHODS,
    origins: [{ tensor: tensorOf(view), after: notesOf("accesses").length }],
    first: load(region),
    count: ceilDiv(Math.max(view.shape.at(-1)! - corner.at(-1)!, 0), shape[1]),
    tileAt: (index: number) => load(rightOf(region, index)),
  };
}

/** Visits each tile but the first. Passes go forwards and backwards in turn, to start on what is cached. */
export function forEachLater({ count }: AnyStrip, visit: (index: number) => void): void {
  const isBackwards = nextNumber("pass over a strip") % 2 === 1;
  for (let step = 1; step < count; step++) visit(isBackwards ? count - step : step);
}

/** Call this before going through a strip's later tiles. */
export function checkUnchanged({ origins }: AnyStrip): void {
  if (!roleIs("plan")) return;
  const accesses: Access[] = notesOf("accesses");
  staticAssert(
    origins.every(({ tensor, after }) =>
      accesses.slice(after).every((access) => !access.writes || access.tensor !== tensor),
    ),
    "this strip would be read again from a tensor that the kernel has stored to since",
    "finish with the strip before that store",
  );
}

/** The strips of what `work` makes of each set of these strips' tiles. */
export function stripsOf(strips: readonly AnyStrip[], work: (tiles: AnyTile[]) => AnyTile[]): AnyStrip[] {
  const origins = strips.flatMap((strip) => strip.origins);
  const tilesAt = (index: number) => work(strips.map((strip) => strip.tileAt(index)));
  return work(strips.map(({ first }) => first)).map((first, member) => ({
    ...strips[0],
    origins,
    first,
    tileAt: (index) => tilesAt(index)[member],
  }));
}

/** Has `send` write a strip's tiles, from the target's corner on. */
export function sendStrip(target: Source, strip: AnyStrip, send: (region: Region, tile: AnyTile) => void): void {
  const region = regionOf(target);
  checkUnchanged(strip);
  const isInPlace = strip.origins.some(({ tensor }) => tensor === tensorOf(region.view));
  // The tiles do not overlap each other, so they count as one access.
  beginWrite(region, strip.first);
  send(region, strip.first);
  forEachLater(strip, (index) => {
    const tile = strip.tileAt(index);
    if (isInPlace && roleIs("compute")) team().sync();
    send(rightOf(region, index), tile);
  });
}
